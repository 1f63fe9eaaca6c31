//! Sums that several families of metrics are made from.

use super::Formula;
use crate::prelude::*;

/// The inner product, negated.
#[derive(Clone, Copy)]
pub struct Product;

impl Formula for Product {
    #[inline(always)]
    fn term<S: Simd>(self, query: f64x8<S>, row: f64x8<S>) -> f64x8<S> {
        -query * row
    }

    /// Adding 0 turns -0 into 0, so that the two tie.
    #[inline(always)]
    fn finish(self, sum: f64) -> f64 {
        sum + 0.0
    }
}

/// The sum of the query's values.
#[derive(Clone, Copy)]
pub struct Total;

impl Formula for Total {
    #[inline(always)]
    fn term<S: Simd>(self, query: f64x8<S>, _: f64x8<S>) -> f64x8<S> {
        query
    }
}

/// The sizes of both values.
#[derive(Clone, Copy)]
pub struct Sizes;

impl Formula for Sizes {
    #[inline(always)]
    fn term<S: Simd>(self, query: f64x8<S>, row: f64x8<S>) -> f64x8<S> {
        query.abs() + row.abs()
    }
}

/// One sum over another.
#[derive(Clone, Copy)]
pub struct Ratio<Top, Bottom> {
    pub top: Top,
    pub bottom: Bottom,
    pub factor: f64,
    /// The value where the bottom is 0.
    pub empty: f64,
}

impl<Top: Formula, Bottom: Formula> Ratio<Top, Bottom> {
    #[inline(always)]
    fn divide<S: Simd>(self, top: f64x8<S>, bottom: f64x8<S>) -> f64x8<S> {
        bottom.simd_eq(0.0).select(f64x8::splat(top.simd, self.empty), top * self.factor / bottom)
    }
}

impl<Top: Formula, Bottom: Formula> Formula for Ratio<Top, Bottom> {
    #[inline(always)]
    fn term<S: Simd>(self, query: f64x8<S>, row: f64x8<S>) -> f64x8<S> {
        self.top.term(query, row)
    }

    #[inline(always)]
    fn finish(self, sum: f64) -> f64 {
        self.top.finish(sum)
    }

    #[inline(always)]
    fn sum_bound(self, distance: f64) -> f64 {
        self.top.sum_bound(distance)
    }

    #[inline(always)]
    fn along_row<S: Simd, T: Element>(self, simd: S, query: &[f64], row: &[T]) -> f64 {
        let top = f64x8::splat(simd, self.top.along_row(simd, query, row));
        self.divide(top, f64x8::splat(simd, self.bottom.along_row(simd, query, row)))[0]
    }

    #[inline(always)]
    fn down_columns<S: Simd, const N: usize>(
        self,
        simd: S,
        width: usize,
        pair: impl Fn(usize, usize) -> (f64x8<S>, f64x8<S>) + Copy,
    ) -> [f64x8<S>; N] {
        let mut tops: [_; N] = self.top.down_columns(simd, width, pair);
        let bottoms: [_; N] = self.bottom.down_columns(simd, width, pair);
        for (top, &bottom) in tops.iter_mut().zip(&bottoms) {
            *top = self.divide(*top, bottom);
        }
        tops
    }
}

/// A value for each column, padded to whole vectors for [`Formula::weigh`].
pub fn padded(values: &[f64]) -> std::sync::Arc<[f64]> {
    let zeros = std::iter::repeat_n(&0.0, values.len().next_multiple_of(8) - values.len());
    values.iter().chain(zeros).copied().collect()
}

/// The most that any of these factors enlarges a value, or 1.
pub fn gain(factors: &[f64]) -> f64 {
    factors.iter().fold(1.0, |gain, factor| factor.abs().max(gain))
}
