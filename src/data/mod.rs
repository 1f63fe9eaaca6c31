//! Rows of numbers: views, checks and storage.

mod buffer;
mod matrix;

use std::sync::Arc;

pub use buffer::{Buffer, filled};
pub(crate) use matrix::with_values;
pub use matrix::{Element, Matrix, Values};

use crate::error::{Error, Result, ensure};
use crate::parallel::Job;
use crate::simd::dispatch;

/// Row numbers are 32-bit inside the library, and the largest stands for "no row".
pub const NO_ROW: u32 = u32::MAX;
/// Values in one task of a pass over the data: about a tenth of a millisecond.
const TASK_VALUES: usize = 1 << 18;

/// Whatever keeps an index's rows alive: our own copy, or the caller's array.
pub trait Rows: Send + Sync {
    fn matrix(&self) -> Matrix<'_>;

    /// Whether the rows may be on disk, where only reading in order is fast.
    fn is_borrowed(&self) -> bool {
        true
    }
}

/// Rows that we own.
pub struct Owned<T> {
    pub values: Buffer<T>,
    pub width: usize,
}

impl<T: Element> Rows for Owned<T> {
    fn matrix(&self) -> Matrix<'_> {
        Matrix::new(&self.values, self.width)
    }

    fn is_borrowed(&self) -> bool {
        false
    }
}

/// What the values of a table must satisfy, and what to call it when they don't.
#[derive(Clone, Copy)]
pub struct Domain<'a> {
    pub name: &'a str,
    /// Above this size a distance could overflow.
    pub largest: f64,
}

impl Domain<'_> {
    pub fn check(self, matrix: Matrix, job: &Job) -> Result<()> {
        self.check_size(matrix)?;
        let threads = job.threads_for(0.05 * matrix.len() as f64);
        with_values!(matrix, values => {
            job.for_each(threads, values.chunks(TASK_VALUES).enumerate(), |(task, values)| {
                self.check_values(values, task * TASK_VALUES, matrix.width(), job)
            })
        })
    }

    /// Checks the rows while it copies them.
    pub fn copy(self, matrix: Matrix, job: &Job) -> Result<Arc<dyn Rows>> {
        self.check_size(matrix)?;
        let (threads, width) = (job.threads_for(0.2 * matrix.len() as f64), matrix.width());
        with_values!(matrix, source => {
            let mut values = Buffer::zeroed(source.len())?;
            // Tasks of whole huge pages, so that two threads seldom fault on the same one.
            let size = 8 * TASK_VALUES;
            let tasks = values.chunks_mut(size).zip(source.chunks(size)).enumerate();
            job.for_each(threads, tasks, |(task, (copy, source))| {
                let pieces = copy.chunks_mut(4096).zip(source.chunks(4096));
                pieces.enumerate().try_for_each(|(piece, (copy, source))| {
                    copy.copy_from_slice(source);
                    self.check_values(copy, task * size + piece * 4096, width, job)
                })
            })?;
            Ok(Arc::new(Owned { values, width }))
        })
    }

    fn check_size(self, matrix: Matrix) -> Result<()> {
        let (name, rows) = (self.name, matrix.rows());
        ensure!(rows < NO_ROW as usize, "{name} has {rows} rows; the limit is {}", NO_ROW - 1);
        Ok(())
    }

    fn check_values<T: Element>(
        self,
        values: &[T],
        offset: usize,
        width: usize,
        job: &Job,
    ) -> Result<()> {
        let largest = T::at_most(self.largest);
        // No early exit, so that the loop is vectorised.
        if dispatch!(job.level, _simd => {
            let mut fine = true;
            for value in values {
                fine &= value.size() <= largest;
            }
            fine
        }) {
            return Ok(());
        }
        let at = values.iter().take_while(|value| value.size() <= largest).count();
        let value: f64 = values.get(at).map_or(f64::NAN, |&value| value.into());
        let (what, remedy) = if value.is_nan() {
            ("NaN".into(), "fill in or drop missing values")
        } else if value.is_infinite() {
            ("infinity".into(), "replace or drop it")
        } else {
            (format!("{value:e}"), "distances would overflow, so scale the data down")
        };
        let (name, row, column) = (self.name, (offset + at) / width, (offset + at) % width);
        Err(Error::Invalid(format!(
            "{name} contains {what} at row {row}, column {column}: {remedy}"
        )))
    }
}

/// The numbers below `count` in an order whose every prefix is spread evenly over them.
pub fn scattered(count: usize) -> impl ExactSizeIterator<Item = usize> {
    fn gcd(a: usize, b: usize) -> usize {
        if b == 0 { a } else { gcd(b, a % b) }
    }
    let golden = (count as f64 * 0.618_033_988_749_895) as usize;
    let step = (golden.max(1)..count).find(|&step| gcd(count, step) == 1).unwrap_or(1);
    let mut next = 0;
    (0..count).map(move |_| {
        let current = next;
        next += step;
        next -= if next >= count { count } else { 0 };
        current
    })
}
