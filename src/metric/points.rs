//! Rows as a metric sees them.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::{Layout, Metric, Role};
use crate::data::{Matrix, filled, with_values};
use crate::error::Result;
use crate::parallel::Job;
use crate::simd::*;

/// A table whose rows are prepared as they are read.
#[derive(Clone, Copy)]
pub struct Points<'a> {
    pub matrix: Matrix<'a>,
    pub metric: &'a Metric,
}

impl Points<'_> {
    #[inline(always)]
    pub fn layout(self) -> Layout {
        self.metric.layout(self.matrix.width())
    }

    /// The length of a point.
    #[inline(always)]
    pub fn width(self) -> usize {
        self.layout().width
    }

    /// How many of a point's coordinates indexes prune by.
    #[inline(always)]
    pub fn axes(self) -> usize {
        self.layout().axes
    }

    #[inline(always)]
    pub fn read<S: Isa>(self, simd: S, row: usize, point: &mut [f64], role: Role) {
        if self.metric.is_plain() {
            self.matrix.read(row, point);
        } else if role == Role::Tail && self.metric.has_plain_tail() {
            self.matrix.read(row, &mut point[self.layout().tail..]);
        } else {
            self.metric.prepare(simd, self.matrix, row, point, role);
        }
    }

    /// The points of some rows, end to end.
    pub fn gather(
        self,
        level: Level,
        rows: impl ExactSizeIterator<Item = usize>,
        role: Role,
    ) -> Result<Vec<f64>> {
        let mut points = filled(0.0, rows.len() * self.width())?;
        dispatch!(level, |simd| {
            for (row, point) in rows.zip(points.chunks_exact_mut(self.width())) {
                self.read(simd, row, point, role);
            }
        });
        Ok(points)
    }

    /// A rough time for [`Points::distance`], in nanoseconds.
    pub fn distance_cost(self) -> f64 {
        let outputs = if let Metric::Mahalanobis(..) = self.metric { self.axes() } else { 2 };
        5.0 + self.metric.column_cost() * (outputs * self.matrix.width()) as f64
    }

    /// The distance from a query's point to a row. `spare` is scratch space for one point.
    #[inline(always)]
    pub fn distance<S: Isa>(self, simd: S, query: &[f64], row: usize, spare: &mut [f64]) -> f64 {
        let (metric, width, tail) = (self.metric, self.matrix.width(), self.layout().tail);
        let own = row * width..(row + 1) * width;
        if metric.has_plain_tail() {
            with_values!(self.matrix, |values| metric.distance(simd, &query[tail..], &values[own]))
        } else if let Metric::Mahalanobis(..) = metric {
            with_values!(self.matrix, |values| metric.careful_distance(simd, query, &values[own]))
        } else {
            metric.prepare(simd, self.matrix, row, spare, Role::Tail);
            metric.distance(simd, &query[tail..], &spare[tail..])
        }
    }
}

impl Metric {
    /// The metric with its [`Extent`](super::Extent), if it has one, taken from these rows. They need
    /// not have been checked.
    pub fn fitted(&self, matrix: Matrix, job: &Job) -> Result<Self> {
        let mut fitted = self.clone();
        if let Self::Mahalanobis(_, extent) | Self::InnerProduct(extent) | Self::Kl(_, extent) =
            &mut fitted
        {
            let (rows, width, largest) = (matrix.rows(), matrix.width(), AtomicU64::new(0));
            let size = (1usize << 16).div_ceil(width);
            job.for_each(
                job.threads_for(0.5 * (rows * width) as f64),
                (0..rows).step_by(size),
                |start| {
                    let mut point = vec![0.0; width];
                    let sizes = (start..rows.min(start + size)).map(|row| {
                        dispatch!(job.level, |simd| self.size(simd, matrix, row, &mut point))
                    });
                    // The bits of a number that is not negative sort as it does.
                    largest.fetch_max(sizes.fold(0.0, f64::max).to_bits(), Relaxed);
                    Ok(())
                },
            )?;
            extent.largest = f64::from_bits(largest.into_inner());
        }
        Ok(fitted)
    }
}
