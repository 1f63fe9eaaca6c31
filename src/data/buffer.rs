//! Large allocations, which fail with an error rather than abort.

use std::ops::{Deref, DerefMut};

use bytemuck::Pod;

use crate::error::{Error, Result};

const CACHE_LINE: usize = 64;

/// A slice that starts on a cache line and, if large, lies on huge pages.
#[derive(Default)]
pub struct Buffer<T> {
    storage: Vec<T>,
    start: usize,
    len: usize,
}

impl<T: Pod> Buffer<T> {
    pub fn zeroed(len: usize) -> Result<Self> {
        let padded = len.checked_add(CACHE_LINE.div_ceil(size_of::<T>())).ok_or(Error::Memory)?;
        let mut storage: Vec<T> = bytemuck::try_zeroed_vec(padded).map_err(|()| Error::Memory)?;
        advise_huge_pages(&mut storage);
        let start = storage.as_ptr().addr().wrapping_neg() % CACHE_LINE / size_of::<T>();
        Ok(Self { storage, start, len })
    }

    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }
}

impl<T> Deref for Buffer<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        &self.storage[self.start..self.start + self.len]
    }
}

impl<T> DerefMut for Buffer<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.storage[self.start..self.start + self.len]
    }
}

/// `vec![value; len]` that can fail.
pub fn filled<T: Clone>(value: T, len: usize) -> Result<Vec<T>> {
    let mut values = Vec::new();
    values.try_reserve_exact(len)?;
    values.resize(len, value);
    Ok(values)
}

/// Fails when memory is nearly gone. Whatever grows without limit calls this as it does, so that
/// there is room left for scratch space, whose allocation would abort.
pub fn check_headroom() -> Result<()> {
    let mut room = Vec::<u8>::new();
    Ok(std::hint::black_box(&mut room).try_reserve_exact(64 << 20)?)
}

/// Huge pages make the first touch several times cheaper, and spare random reads the TLB.
#[cfg(target_os = "linux")]
fn advise_huge_pages<T>(values: &mut [T]) {
    const HUGE_PAGE: usize = 2 << 20;
    let skip = values.as_ptr().addr().wrapping_neg() % HUGE_PAGE;
    let length = size_of_val(values).saturating_sub(skip) / HUGE_PAGE * HUGE_PAGE;
    if length > 0 {
        // SAFETY: the range lies inside `values`, and this advice changes no contents.
        unsafe {
            libc::madvise(values.as_mut_ptr().byte_add(skip).cast(), length, libc::MADV_HUGEPAGE)
        };
    }
}

#[cfg(not(target_os = "linux"))]
fn advise_huge_pages<T>(_: &mut [T]) {}
