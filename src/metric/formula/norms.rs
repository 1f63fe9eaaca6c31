//! The p-norms.

use super::{Formula, IMPRECISE, SLACK, TINY};
use crate::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Norm {
    Manhattan,
    Euclidean,
    Chebyshev,
    /// Any other `p > 0`.
    Power(f64),
}

impl Norm {
    pub fn p(self) -> f64 {
        match self {
            Self::Manhattan => 1.0,
            Self::Euclidean => 2.0,
            Self::Chebyshev => f64::INFINITY,
            Self::Power(p) => p,
        }
    }
}

/// Evaluates the body with `$formula` bound to the [`Formula`] of a norm.
macro_rules! with_norm {
    ($norm:expr, |$formula:ident| $body:expr) => {{
        use $crate::metric::{Norm, formula as all};
        match $norm {
            Norm::Manhattan => bind!($formula = all::Manhattan, $body),
            Norm::Euclidean => bind!($formula = all::Euclidean, $body),
            Norm::Chebyshev => bind!($formula = all::Chebyshev, $body),
            Norm::Power(p) => bind!($formula = all::Power(p), $body),
        }
    }};
}
pub(crate) use with_norm;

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
struct Rescaled<F> {
    norm: F,
    largest: f64,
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

/// A norm of the gaps between two rows, at any scale.
#[inline(always)]
pub fn rescaled<S: Simd, T: Element>(simd: S, norm: impl Formula, query: &[f64], row: &[T]) -> f64 {
    let formula = Rescaled { norm, largest: Chebyshev.along_row(simd, query, row) };
    if formula.largest == 0.0 { 0.0 } else { formula.finish(formula.along_row(simd, query, row)) }
}

/// The same for gaps that have been taken already.
pub fn norm_of<S: Isa>(simd: S, norm: impl Formula, gaps: &[f64]) -> f64 {
    outlined!(simd, rescaled(simd, norm, gaps, &vec![0u8; gaps.len()]))
}

/// The gaps between the last `count` values of two tails.
#[inline(always)]
pub fn gaps<T: Element>(query: &[f64], tail: &[T], count: usize) -> Vec<f64> {
    let pairs = query[query.len() - count..].iter().zip(&tail[tail.len() - count..]);
    pairs.map(|(query, &row)| query - row.into()).collect()
}
