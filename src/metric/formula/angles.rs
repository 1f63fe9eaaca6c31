//! Angles and inner products.

use super::{Euclidean, Formula, IMPRECISE, SLACK};
use crate::simd::*;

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

/// The cosine distance between unit vectors.
#[derive(Clone, Copy)]
pub struct Cosine;

impl Formula for Cosine {
    #[inline(always)]
    fn term<S: Simd>(self, query: f64x8<S>, row: f64x8<S>) -> f64x8<S> {
        Product.term(query, row)
    }

    /// The product form is exact at right angles, but cancels at small ones.
    #[inline(always)]
    fn finish(self, sum: f64) -> f64 {
        let distance = 1.0 + sum;
        if distance < 1e-3 {
            IMPRECISE
        } else if distance > 2.0 {
            2.0
        } else {
            distance
        }
    }

    #[inline(always)]
    fn sum_bound(self, distance: f64) -> f64 {
        distance - 1.0 + (SLACK - 1.0)
    }
}

/// The great-circle distance between points on the unit sphere in three dimensions.
#[derive(Clone, Copy)]
pub struct Arc;

impl Arc {
    /// No two points within `angle` are farther apart, in a straight line, than this.
    #[inline(always)]
    pub fn chord_bound(angle: f64) -> f64 {
        // The sine's series, cut after a positive term, is never too small.
        let square = angle * angle;
        let chord = angle * (1.0 - square / 24.0 * (1.0 - square / 80.0));
        chord * SLACK + 1e-14
    }
}

impl Formula for Arc {
    #[inline(always)]
    fn term<S: Simd>(self, query: f64x8<S>, row: f64x8<S>) -> f64x8<S> {
        Euclidean.term(query, row)
    }

    /// A short chord has lost digits to the rounding of its ends.
    #[inline(always)]
    fn finish(self, sum: f64) -> f64 {
        if sum < 1e-4 { IMPRECISE } else { 2.0 * libm::asin((0.5 * sum.sqrt()).min(1.0)) }
    }

    #[inline(always)]
    fn sum_bound(self, distance: f64) -> f64 {
        Euclidean.sum_bound(Self::chord_bound(distance))
    }
}
