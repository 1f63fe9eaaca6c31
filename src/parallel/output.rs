//! A table whose rows are filled by many threads, in any order.

use std::marker::PhantomData;

use crate::simd::prefetch_at;

/// A row-major table, borrowed for writing.
pub struct Output<'a, T> {
    start: *mut T,
    len: usize,
    width: usize,
    borrow: PhantomData<&'a mut [T]>,
}

// SAFETY: threads get disjoint rows (see `row`), which amounts to sending each a `&mut [T]`.
unsafe impl<T: Send> Sync for Output<'_, T> {}

impl<'a, T> Output<'a, T> {
    /// Divides `values` evenly between `rows` rows. An empty slice gives empty rows.
    pub fn new(values: &'a mut [T], rows: usize) -> Self {
        let (len, width) = (values.len(), values.len() / rows.max(1));
        Self { start: values.as_mut_ptr(), len, width, borrow: PhantomData }
    }

    /// Starts to fetch the beginning of a row that will be written soon.
    #[inline]
    pub fn prefetch(&self, row: usize) {
        let bytes = (self.width * size_of::<T>()).min(256);
        prefetch_at(self.start.wrapping_add(row * self.width).cast(), bytes);
    }

    /// # Safety
    ///
    /// No two borrows of one row may be alive at once.
    #[allow(clippy::mut_from_ref)]
    #[inline]
    pub unsafe fn row(&self, row: usize) -> &mut [T] {
        assert!((row + 1) * self.width <= self.len);
        // SAFETY: the range is in bounds, and the caller promises that it is not shared.
        unsafe { std::slice::from_raw_parts_mut(self.start.add(row * self.width), self.width) }
    }
}
