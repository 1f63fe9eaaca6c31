//! Large allocations, which fail with an error rather than abort.

use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use bytemuck::Pod;

use crate::error::{Error, Result, invalid};

const CACHE_LINE: usize = 64;

/// Values of our own, or values that are lent to us, such as those of a mapped file.
pub struct Buffer<T> {
    values: NonNull<[T]>,
    owner: Owner<T>,
}

/// Keeps a buffer's values alive and in place.
#[allow(dead_code)]
enum Owner<T> {
    Own(Vec<T>),
    Lender(Box<dyn Send + Sync>),
}

// SAFETY: a buffer is used as a `Vec<T>` would be, or else as a `&[T]`.
unsafe impl<T: Send + Sync> Send for Buffer<T> {}
// SAFETY: as above.
unsafe impl<T: Send + Sync> Sync for Buffer<T> {}

impl<T: Pod> Buffer<T> {
    /// It starts on a cache line and, if large, lies on huge pages.
    pub fn zeroed(len: usize) -> Result<Self> {
        let padded = len.checked_add(CACHE_LINE.div_ceil(size_of::<T>())).ok_or(Error::Memory)?;
        let mut storage: Vec<T> = bytemuck::try_zeroed_vec(padded).map_err(|()| Error::Memory)?;
        advise_huge_pages(&mut storage);
        let start = storage.as_ptr().addr().wrapping_neg() % CACHE_LINE / size_of::<T>();
        Ok(Self { values: (&mut storage[start..start + len]).into(), owner: Owner::Own(storage) })
    }

    /// A buffer that can only be read.
    ///
    /// # Safety
    ///
    /// `lender` must keep `values` alive and in place.
    pub unsafe fn lent(values: &[T], lender: impl Send + Sync + 'static) -> Self {
        Self { values: values.into(), owner: Owner::Lender(Box::new(lender)) }
    }

    /// The same bytes as values of another type, which can only be read.
    pub fn cast<U: Pod>(self) -> Result<Buffer<U>>
    where
        T: Send + Sync,
    {
        let cast = if self.is_empty() { Ok(&[][..]) } else { bytemuck::try_cast_slice(&self) };
        let values = cast.map_err(|_| invalid("an array is cut or out of line"))?.into();
        Ok(Buffer { values, owner: Owner::Lender(Box::new(self)) })
    }

    pub fn truncate(&mut self, len: usize) {
        self.values = NonNull::slice_from_raw_parts(self.values.cast(), self.len().min(len));
    }
}

impl<T> From<Vec<T>> for Buffer<T> {
    fn from(mut storage: Vec<T>) -> Self {
        Self { values: (&mut storage[..]).into(), owner: Owner::Own(storage) }
    }
}

impl<T> Default for Buffer<T> {
    fn default() -> Self {
        Vec::new().into()
    }
}

impl<T> Deref for Buffer<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        // SAFETY: the owner keeps the values alive, and moving it does not move them.
        unsafe { self.values.as_ref() }
    }
}

impl<T> DerefMut for Buffer<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        assert!(matches!(self.owner, Owner::Own(_)), "lent values can only be read");
        // SAFETY: as above, and nothing else can reach values of our own.
        unsafe { self.values.as_mut() }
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

/// Gives freed memory back to the system. glibc would keep old segments of up to 32 MB for ever.
pub fn release_freed() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it touches no memory that is in use, and any thread may call it.
    unsafe {
        libc::malloc_trim(0);
    }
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
