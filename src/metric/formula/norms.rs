//! The p-norms.

use super::{Formula, IMPRECISE, SLACK, TINY};
use crate::simd::*;

#[inline(always)]
fn in_range(sum: f64) -> bool {
    (TINY..f64::INFINITY).contains(&sum)
}

#[derive(Clone, Copy)]
pub struct Manhattan;

impl Formula for Manhattan {
    #[inline(always)]
    fn term<S: Simd>(self, query: f64x8<S>, row: f64x8<S>) -> f64x8<S> {
        (query - row).abs()
    }
}

#[derive(Clone, Copy)]
pub struct Chebyshev;

impl Formula for Chebyshev {
    const MAXIMUM: bool = true;

    #[inline(always)]
    fn term<S: Simd>(self, query: f64x8<S>, row: f64x8<S>) -> f64x8<S> {
        Manhattan.term(query, row)
    }
}

#[derive(Clone, Copy)]
pub struct Euclidean;

impl Formula for Euclidean {
    #[inline(always)]
    fn term<S: Simd>(self, query: f64x8<S>, row: f64x8<S>) -> f64x8<S> {
        let gap = query - row;
        gap * gap
    }

    #[inline(always)]
    fn finish(self, sum: f64) -> f64 {
        if in_range(sum) { sum.sqrt() } else { IMPRECISE }
    }

    #[inline(always)]
    fn sum_bound(self, distance: f64) -> f64 {
        distance * distance * SLACK + TINY
    }
}

/// Minkowski's distance with the given `p`.
#[derive(Clone, Copy)]
pub struct Power(pub f64);

impl Formula for Power {
    #[inline(always)]
    fn term<S: Simd>(self, query: f64x8<S>, row: f64x8<S>) -> f64x8<S> {
        math::power((query - row).abs(), self.0)
    }

    #[inline(always)]
    fn finish(self, sum: f64) -> f64 {
        if in_range(sum) { libm::pow(sum, self.0.recip()) } else { IMPRECISE }
    }

    #[inline(always)]
    fn sum_bound(self, distance: f64) -> f64 {
        (distance * SLACK).powf(self.0) * SLACK + TINY
    }
}

/// A norm in units of the largest gap, where no power overflows or vanishes.
#[derive(Clone, Copy)]
pub struct Rescaled<F> {
    pub norm: F,
    pub largest: f64,
}

impl<F: Formula> Formula for Rescaled<F> {
    const MAXIMUM: bool = F::MAXIMUM;

    #[inline(always)]
    fn term<S: Simd>(self, query: f64x8<S>, row: f64x8<S>) -> f64x8<S> {
        self.norm.term((query - row) / self.largest, f64x8::splat(query.simd, 0.0))
    }

    #[inline(always)]
    fn finish(self, sum: f64) -> f64 {
        self.largest * self.norm.finish(sum)
    }
}

#[derive(Clone, Copy)]
pub struct Squared;

impl Formula for Squared {
    #[inline(always)]
    fn term<S: Simd>(self, query: f64x8<S>, row: f64x8<S>) -> f64x8<S> {
        Euclidean.term(query, row)
    }
}

/// A norm whose terms each have a weight.
#[derive(Clone, Copy)]
pub struct Weighted<'a, F>(pub F, pub &'a [f64]);

/// A weight may hide that its term left the range of `f64`, by up to this factor.
pub const WEIGHT_RANGE: f64 = 1e100;

impl<F: Formula> Formula for Weighted<'_, F> {
    const MAXIMUM: bool = F::MAXIMUM;

    #[inline(always)]
    fn term<S: Simd>(self, query: f64x8<S>, row: f64x8<S>) -> f64x8<S> {
        self.0.term(query, row)
    }

    #[inline(always)]
    fn weigh<S: Simd>(self, term: f64x8<S>, column: impl Fn(&[f64]) -> f64x8<S>) -> f64x8<S> {
        let weight = column(self.1);
        weight.simd_eq(0.0).select(weight, weight * term)
    }

    #[inline(always)]
    fn finish(self, sum: f64) -> f64 {
        if sum < TINY * WEIGHT_RANGE { IMPRECISE } else { self.0.finish(sum) }
    }

    #[inline(always)]
    fn sum_bound(self, distance: f64) -> f64 {
        let bound = self.0.sum_bound(distance) * SLACK + TINY * WEIGHT_RANGE;
        if bound * WEIGHT_RANGE < 1e300 { bound } else { f64::INFINITY }
    }
}

/// Only a lower bound on Euclid's distance, for points that are off by up to the query's note.
#[derive(Clone, Copy)]
pub struct Blurred;

impl Formula for Blurred {
    const NOTED: bool = true;

    #[inline(always)]
    fn term<S: Simd>(self, query: f64x8<S>, row: f64x8<S>) -> f64x8<S> {
        Euclidean.term(query, row)
    }

    #[inline(always)]
    fn with_notes<S: Simd>(self, sum: f64x8<S>, blur: f64x8<S>, _: f64x8<S>) -> f64x8<S> {
        (sum.min(f64::MAX).sqrt() - blur).max(0.0)
    }

    #[inline(always)]
    fn finish(self, _: f64) -> f64 {
        IMPRECISE
    }

    #[inline(always)]
    fn sum_bound(self, distance: f64) -> f64 {
        distance * SLACK + TINY.sqrt()
    }
}
