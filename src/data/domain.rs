//! Checking the values of a table.

use std::sync::Arc;

use super::{Buffer, Element, Matrix, NO_ROW, Owned, Rows, Sparse, with_values};
use crate::error::{Result, ensure, invalid};
use crate::parallel::Job;
use crate::simd::dispatch;

/// Values in one task of a pass over the data: about a tenth of a millisecond.
const TASK_VALUES: usize = 1 << 18;

/// What the values of a table must satisfy, and what to call it when they don't.
#[derive(Clone, Copy)]
pub struct Domain<'a> {
    pub name: &'a str,
    /// Above this size a distance could overflow.
    pub largest: f64,
    pub has_negatives: bool,
    /// Whether values may be NaN. Then so may distances, which are infinite until they are
    /// reported.
    pub has_missing: bool,
    pub limits: Option<&'static ColumnLimits>,
}

/// For rows of two columns: the sizes beyond which their values can only be in the wrong unit.
pub struct ColumnLimits {
    pub largest: [f64; 2],
    pub advice: &'static str,
}

impl Domain<'_> {
    /// Any number up to this size.
    pub fn up_to(largest: f64) -> Self {
        Self { name: "X", largest, has_negatives: true, has_missing: false, limits: None }
    }

    /// For a distance that can be `growth` times the largest gap.
    pub fn for_sums(growth: f64) -> Self {
        Self::up_to(0.25 * f64::MAX / growth)
    }

    /// For a sum of `width` squares or products.
    pub fn for_products(width: usize) -> Self {
        Self::up_to(0.5 * Self::for_sums(width as f64).largest.sqrt())
    }

    pub fn named(self, name: &str) -> Domain<'_> {
        Domain { name, ..self }
    }

    /// For building an index. New rows are checked against the limits before that, and stored rows
    /// are not, so that a stored index always opens.
    pub fn without_limits(self) -> Self {
        Self { limits: None, ..self }
    }

    /// Turns the distances that stand for none into NaN.
    #[inline]
    pub fn report(self, distances: &mut [f64]) {
        if self.has_missing {
            distances.iter_mut().for_each(|d| *d = if d.is_finite() { *d } else { f64::NAN });
        }
    }

    pub fn check_sparse(self, rows: &Sparse, job: &Job) -> Result<()> {
        self.check_size(rows.rows())?;
        self.check_values(&rows.values, |at| rows.position(at), job)
    }

    pub fn check(self, matrix: Matrix, job: &Job) -> Result<()> {
        self.check_size(matrix.rows())?;
        let threads = job.threads_for(0.05 * matrix.len() as f64);
        with_values!(matrix, |values| {
            job.for_each(threads, values.chunks(TASK_VALUES).enumerate(), |(task, values)| {
                self.check_values(values, |at| matrix.position(task * TASK_VALUES + at), job)
            })
        })
    }

    /// Checks the rows while it copies them.
    pub fn copy(self, matrix: Matrix, job: &Job) -> Result<Arc<dyn Rows>> {
        self.check_size(matrix.rows())?;
        let (threads, width) = (job.threads_for(0.2 * matrix.len() as f64), matrix.width());
        with_values!(matrix, |source| {
            let mut values = Buffer::zeroed(source.len())?;
            // Tasks of whole huge pages, so that two threads seldom fault on the same one.
            let size = 8 * TASK_VALUES;
            let tasks = values.chunks_mut(size).zip(source.chunks(size)).enumerate();
            job.for_each(threads, tasks, |(task, (copy, source))| {
                let pieces = copy.chunks_mut(4096).zip(source.chunks(4096));
                pieces.enumerate().try_for_each(|(piece, (copy, source))| {
                    copy.copy_from_slice(source);
                    let first = task * size + piece * 4096;
                    self.check_values(copy, |at| matrix.position(first + at), job)
                })
            })?;
            Ok(Arc::new(Owned { values, width }))
        })
    }

    fn check_size(self, rows: usize) -> Result<()> {
        let name = self.name;
        ensure!(rows < NO_ROW as usize, "{name} has {rows} rows; the limit is {}", NO_ROW - 1);
        Ok(())
    }

    fn check_values<T: Element>(
        self,
        values: &[T],
        position: impl Fn(usize) -> (usize, usize),
        job: &Job,
    ) -> Result<()> {
        let limit = self.largest.min(T::LARGEST);
        // Integers reach further below 0 than above it.
        let least = if self.has_negatives { -self.largest.min(T::LARGEST + 1.0) } else { 0.0 };
        let (least, largest) = (T::rounded(least), T::rounded(limit));
        let is_fine = |value: &T| {
            let outside = (*value < least) | (*value > largest);
            ((*value >= least) & (*value <= largest)) | (self.has_missing & !outside)
        };
        // No early exit, so that the loop is vectorised.
        if dispatch!(job.level, |_simd| {
            let mut fine = true;
            for value in values {
                fine &= is_fine(value);
            }
            fine
        }) {
            return self.check_limits(values, |at| position(at).0);
        }
        let at = values.iter().take_while(|value| is_fine(value)).count();
        let value: f64 = values.get(at).map_or(f64::NAN, |&value| value.into());
        let (what, remedy) = if value.is_nan() {
            ("NaN".into(), "fill in or drop missing values, or use metric='nan_euclidean'")
        } else if value.is_infinite() {
            ("infinity".into(), "replace or drop it")
        } else if value < 0.0 && !self.has_negatives {
            // scikit-learn's words, which programs match.
            (format!("{value}"), "Negative values in data don't suit this metric")
        } else {
            (format!("{value:e}"), "distances would overflow, so scale the data down")
        };
        let (name, (row, column)) = (self.name, position(at));
        Err(invalid(format!("{name} contains {what} at row {row}, column {column}: {remedy}")))
    }
    /// `values` are finite, and are whole rows. `row` gives the row of a value.
    fn check_limits<T: Element>(self, values: &[T], row: impl Fn(usize) -> usize) -> Result<()> {
        let Some(ColumnLimits { largest, advice }) = self.limits else { return Ok(()) };
        let rows = values.as_chunks::<2>().0.iter().map(|row| row.map(Into::<f64>::into));
        let is_bad = |[a, b]: [f64; 2]| (a.abs() > largest[0]) | (b.abs() > largest[1]);
        let Some((at, [a, b])) = rows.enumerate().find(|row| is_bad(row.1)) else { return Ok(()) };
        let (name, row) = (self.name, row(2 * at));
        Err(invalid(format!("{name} contains ({a}, {b}) at row {row}, but {advice}")))
    }
}
