//! Distances between distributions.

use std::f64::consts::LN_2;

use super::{Formula, Product, SLACK};
use crate::simd::*;

/// The sum of the query's values.
#[derive(Clone, Copy)]
pub struct Total;

impl Formula for Total {
    #[inline(always)]
    fn term<S: Simd>(self, query: f64x8<S>, _: f64x8<S>) -> f64x8<S> {
        query
    }
}

/// Between a query's shares and the logarithms of a row's.
#[derive(Clone, Copy)]
pub struct CrossEntropy;

impl Formula for CrossEntropy {
    #[inline(always)]
    fn term<S: Simd>(self, query: f64x8<S>, row: f64x8<S>) -> f64x8<S> {
        query.simd_eq(0.0).select(query, Product.term(query, row))
    }
}

/// The divergence of Kullback and Leibler: the cross-entropy, less the query's entropy in its note.
#[derive(Clone, Copy)]
pub struct Divergence;

impl Formula for Divergence {
    const NOTED: bool = true;

    #[inline(always)]
    fn term<S: Simd>(self, query: f64x8<S>, row: f64x8<S>) -> f64x8<S> {
        CrossEntropy.term(query, row)
    }

    #[inline(always)]
    fn with_notes<S: Simd>(self, sum: f64x8<S>, own: f64x8<S>, _: f64x8<S>) -> f64x8<S> {
        (sum - own).max(0.0) + 0.0
    }
}

#[derive(Clone, Copy)]
pub struct JensenShannon;

impl Formula for JensenShannon {
    #[inline(always)]
    fn term<S: Simd>(self, query: f64x8<S>, row: f64x8<S>) -> f64x8<S> {
        let total = query + row;
        let lean = (query - row).abs() / total.max(f64::MIN_POSITIVE);
        let (more, less, square) = (lean + 1.0, -lean + 1.0, lean * lean);
        let logs = (more * math::log2(more) + less * math::log2(less)) * LN_2;
        // For nearly equal shares the logarithms cancel, and their series does not.
        let mut series = f64x8::splat(query.simd, 0.0);
        for n in [8.0, 7.0, 6.0, 5.0, 4.0, 3.0, 2.0, 1.0f64] {
            series = (series + (n * (2.0 * n - 1.0)).recip()) * square;
        }
        total * lean.simd_lt(0.1).select(series, logs)
    }

    #[inline(always)]
    fn finish(self, sum: f64) -> f64 {
        0.5 * sum.sqrt()
    }

    #[inline(always)]
    fn sum_bound(self, distance: f64) -> f64 {
        4.0 * distance * distance * SLACK
    }
}
