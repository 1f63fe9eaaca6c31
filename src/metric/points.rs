//! Rows as a metric sees them.

use super::Metric;
use crate::data::{Matrix, filled, with_values};
use crate::error::Result;
use crate::simd::*;

/// A table whose rows are prepared as they are read.
#[derive(Clone, Copy)]
pub struct Points<'a> {
    pub matrix: Matrix<'a>,
    pub metric: &'a Metric,
}

impl Points<'_> {
    /// The length of a point.
    #[inline(always)]
    pub fn width(self) -> usize {
        self.metric.point_width(self.matrix.width())
    }

    /// How many of a point's coordinates are compared.
    #[inline(always)]
    pub fn axes(self) -> usize {
        self.metric.axes(self.width())
    }

    #[inline(always)]
    pub fn read<S: Isa>(self, simd: S, row: usize, point: &mut [f64]) {
        self.matrix.read(row, point);
        self.metric.prepare(simd, point);
    }

    /// The points of some rows, end to end.
    pub fn gather(
        self,
        level: Level,
        rows: impl ExactSizeIterator<Item = usize>,
    ) -> Result<Vec<f64>> {
        let mut points = filled(0.0, rows.len() * self.width())?;
        dispatch!(level, simd => {
            for (row, point) in rows.zip(points.chunks_exact_mut(self.width())) {
                self.read(simd, row, point);
            }
        });
        Ok(points)
    }

    /// The distance from a query's point to a row. `spare` is scratch space for one point.
    #[inline(always)]
    pub fn distance<S: Isa>(self, simd: S, query: &[f64], row: usize, spare: &mut [f64]) -> f64 {
        if self.metric.is_plain() {
            let start = row * self.matrix.width();
            with_values!(self.matrix, values => self.metric.distance(simd, query, &values[start..]))
        } else {
            self.read(simd, row, spare);
            self.metric.distance(simd, query, spare)
        }
    }
}
