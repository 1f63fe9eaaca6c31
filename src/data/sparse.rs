//! Rows that are mostly zeros.

use crate::error::{Result, ensure};
use crate::parallel::Job;

/// Compressed rows. Each has ascending, distinct columns.
pub struct Sparse {
    /// Where each row starts, and where the last ends.
    pub starts: Vec<usize>,
    pub columns: Vec<u32>,
    pub values: Vec<f64>,
    pub width: usize,
}

/// The columns and the values of one row.
pub type Entries<'a> = (&'a [u32], &'a [f64]);

impl Sparse {
    /// Checks and copies SciPy's three arrays. Repeated columns are summed. In a graph a stored 0 is
    /// a distance, so that `keep_zeros`.
    pub fn new<I: Copy + Into<i64>>(
        (starts, columns, values): (&[I], &[I], &[f64]),
        width: usize,
        keep_zeros: bool,
        job: &Job,
    ) -> Result<Self> {
        ensure!(width <= u32::MAX as usize, "{width} columns are too many: the limit is 2^32 - 1");
        let stored = columns.len().min(values.len());
        let mut rows = Self { starts: vec![0], columns: Vec::new(), values: Vec::new(), width };
        rows.starts.try_reserve_exact(starts.len())?;
        rows.columns.try_reserve_exact(stored)?;
        rows.values.try_reserve_exact(stored)?;
        let mut entries = Vec::new();
        for (row, ends) in starts.windows(2).enumerate() {
            if row % 1024 == 1023 {
                job.check()?;
            }
            let (start, end): (i64, i64) = (ends[0].into(), ends[1].into());
            ensure!(
                0 <= start && start <= end && end <= stored as i64 && (row > 0 || start == 0),
                "the sparse matrix is malformed: indptr gives row {row} the entries from {start} \
                 to {end}, of {stored}"
            );
            let own = start as usize..end as usize;
            entries.clear();
            entries.try_reserve(own.len())?;
            for (&column, &value) in columns[own.clone()].iter().zip(&values[own]) {
                let column: i64 = column.into();
                ensure!(
                    (0..width as i64).contains(&column),
                    "the sparse matrix is malformed: row {row} names column {column}, of {width}"
                );
                entries.push((column as u32, value));
            }
            if !entries.is_sorted_by(|a, b| a.0 < b.0) {
                entries.sort_by_key(|entry| entry.0);
                entries.dedup_by(|later, first| {
                    first.1 += if later.0 == first.0 { later.1 } else { 0.0 };
                    later.0 == first.0
                });
            }
            for &(column, value) in entries.iter().filter(|entry| keep_zeros || entry.1 != 0.0) {
                rows.columns.push(column);
                rows.values.push(value + 0.0);
            }
            rows.starts.push(rows.values.len());
        }
        Ok(rows)
    }

    pub fn rows(&self) -> usize {
        self.starts.len() - 1
    }

    #[inline]
    pub fn row(&self, row: usize) -> Entries<'_> {
        let own = self.starts[row]..self.starts[row + 1];
        (&self.columns[own.clone()], &self.values[own])
    }

    /// The row and the column of a value.
    pub(super) fn position(&self, at: usize) -> (usize, usize) {
        (self.starts.partition_point(|&start| start <= at) - 1, self.columns[at] as usize)
    }
}
