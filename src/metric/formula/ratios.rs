//! Distances that divide: by the size of the values, or by the columns that are not missing.

use super::{Formula, Manhattan};
use crate::data::Element;
use crate::simd::*;

#[derive(Clone, Copy)]
pub struct Canberra;

impl Formula for Canberra {
    #[inline(always)]
    fn term<S: Simd>(self, query: f64x8<S>, row: f64x8<S>) -> f64x8<S> {
        let sizes = Sizes.term(query, row);
        sizes.simd_eq(0.0).select(sizes, Manhattan.term(query, row) / sizes)
    }
}

pub const BRAY_CURTIS: Ratio<Manhattan, Sizes> =
    Ratio { top: Manhattan, bottom: Sizes, factor: 1.0, empty: 0.0 };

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

/// The sizes of both values.
#[derive(Clone, Copy)]
pub struct Sizes;

impl Formula for Sizes {
    #[inline(always)]
    fn term<S: Simd>(self, query: f64x8<S>, row: f64x8<S>) -> f64x8<S> {
        query.abs() + row.abs()
    }
}

/// The weights of the columns in which neither value is missing.
#[derive(Clone, Copy)]
pub struct Shared<'a>(pub &'a [f64]);

impl Formula for Shared<'_> {
    #[inline(always)]
    fn term<S: Simd>(self, query: f64x8<S>, row: f64x8<S>) -> f64x8<S> {
        query - row
    }

    #[inline(always)]
    fn weigh<S: Simd>(self, gap: f64x8<S>, column: impl Fn(&[f64]) -> f64x8<S>) -> f64x8<S> {
        gap.simd_eq(gap).select(column(self.0), f64x8::splat(gap.simd, 0.0))
    }
}

/// A formula over the columns in which neither value is missing.
#[derive(Clone, Copy)]
pub struct Present<F>(pub F);

impl<F: Formula> Formula for Present<F> {
    #[inline(always)]
    fn term<S: Simd>(self, query: f64x8<S>, row: f64x8<S>) -> f64x8<S> {
        let (term, zero) = (self.0.term(query, row), f64x8::splat(query.simd, 0.0));
        term.simd_gt(zero).select(term, zero)
    }

    #[inline(always)]
    fn weigh<S: Simd>(self, term: f64x8<S>, column: impl Fn(&[f64]) -> f64x8<S>) -> f64x8<S> {
        self.0.weigh(term, column)
    }

    #[inline(always)]
    fn finish(self, sum: f64) -> f64 {
        self.0.finish(sum)
    }

    /// A sum that overflowed stands for more than this distance.
    #[inline(always)]
    fn sum_bound(self, distance: f64) -> f64 {
        if distance < 1e140 { self.0.sum_bound(distance) } else { f64::INFINITY }
    }
}

/// Each gap times its column's scale, up to its column's cap.
#[derive(Clone, Copy)]
pub struct Mixed<'a> {
    pub scales: &'a [f64],
    pub caps: &'a [f64],
}

impl Formula for Mixed<'_> {
    #[inline(always)]
    fn term<S: Simd>(self, query: f64x8<S>, row: f64x8<S>) -> f64x8<S> {
        Manhattan.term(query, row)
    }

    #[inline(always)]
    fn weigh<S: Simd>(self, gap: f64x8<S>, column: impl Fn(&[f64]) -> f64x8<S>) -> f64x8<S> {
        (gap * column(self.scales)).min(column(self.caps))
    }
}
