//! Exact distances to a few dozen points stored column by column: a tree's leaf, or part of a scan.

use crate::metric::Metric;
use crate::metric::formula::Formula;
use crate::prelude::*;

pub const BLOCK_ROWS: usize = crate::select::GROUP;

/// Up to [`BLOCK_ROWS`] points.
#[derive(Clone, Copy)]
pub struct Block<'a, T> {
    /// Starts at the first point's first coordinate. Loads run on past the last point, so
    /// [`BLOCK_ROWS`] values must follow the start of every column.
    pub values: &'a [T],
    /// The step from one column to the next.
    pub stride: usize,
    pub len: usize,
}

impl<T: Element> Block<'_, T> {
    /// The formula's sum for each point. `gap` may stand in other values for a query and a column.
    #[inline(always)]
    pub fn sums<S: Isa>(
        self,
        simd: S,
        formula: impl Formula,
        axes: &[f64],
        gap: impl Fn(usize, f64x8<S>, f64x8<S>) -> (f64x8<S>, f64x8<S>) + Copy,
    ) -> [f64x8<S>; 4] {
        formula.down_columns(
            simd,
            axes.len(),
            #[inline(always)]
            |axis, vector| {
                let column = &self.values[axis * self.stride..][..BLOCK_ROWS];
                gap(axis, f64x8::splat(simd, axes[axis]), T::load(simd, &column[8 * vector..]))
            },
        )
    }

    /// The distance to one point whose sum did not give it. `query` and the block hold tails.
    #[inline(never)]
    pub fn precise_distance(
        self,
        simd: impl Isa,
        metric: &Metric,
        query: &[f64],
        lane: usize,
        spare: &mut [f64],
    ) -> f64 {
        let spare = &mut spare[..query.len()];
        self.read(lane, spare);
        metric.precise_distance(simd, query, spare)
    }

    #[inline(always)]
    pub fn read(self, lane: usize, point: &mut [f64]) {
        for (axis, value) in point.iter_mut().enumerate() {
            *value = self.values[axis * self.stride + lane].into();
        }
    }
}

#[inline(always)]
pub fn flatten<S: Simd>([a, b, c, d]: [f64x8<S>; 4]) -> [f64; BLOCK_ROWS] {
    bytemuck::cast([a.to_array(), b.to_array(), c.to_array(), d.to_array()])
}
