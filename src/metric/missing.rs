//! Distances over the columns that both rows have. No index can prune under them.

use std::sync::Arc;

use super::formula::*;
use super::*;
use crate::data::Domain;
use crate::prelude::*;

pub const ENTRIES: &[Entry] = &[
    Entry::new(&["nan_euclidean"], nan_euclidean)
        .unscaled(Growth::Linear)
        .taking(&[("missing_values", Shape::Number)]),
    Entry { learns: Some("ranges"), ..Entry::new(&["gower"], gower) }
        .taking(&[("w", Shape::PerColumn)]),
];

fn nan_euclidean(&Params { width, .. }: &Params) -> Result<AnyMetric> {
    Metric::new(NanEuclidean { ones: padded(&vec![1.0; width]), width }, traits(width, 1.0)).into()
}

fn traits(width: usize, gain: f64) -> Traits {
    let domain = Domain { has_missing: true, ..Domain::for_sums(width as f64 * gain) };
    Traits { domain, column_cost: 0.1, ..Traits::new(width, Form::Row, Bound::None) }
}

/// Euclid's distance, scaled up to all the columns.
#[derive(Clone)]
pub struct NanEuclidean {
    ones: Arc<[f64]>,
    width: usize,
}

impl Distance for NanEuclidean {
    #[inline(always)]
    fn formula(&self) -> impl Formula {
        let (top, bottom) = (Present(Euclidean), SharedWeight(&self.ones));
        Ratio { top, bottom, factor: self.width as f64, empty: f64::INFINITY }
    }

    #[inline(always)]
    fn precise_distance<S: Isa, T: Element>(&self, simd: S, query: &[f64], tail: &[T]) -> f64 {
        let mut gaps = gaps(query, tail, self.width);
        gaps.retain(|gap| !gap.is_nan());
        let factor = (self.width as f64 / gaps.len() as f64).sqrt();
        if gaps.is_empty() { factor } else { factor * norm_of(simd, Euclidean, &gaps) }
    }
}

#[derive(Clone)]
pub struct Gower {
    /// Each weight over its column's range.
    scales: Arc<[f64]>,
    /// The most that each column adds: for categories, their weight.
    caps: Arc<[f64]>,
    weights: Arc<[f64]>,
}

fn gower(params: &Params) -> Result<AnyMetric> {
    let table = |name| params.per_column(name).map(|values| padded(&values));
    let (scales, caps, weights) = (table("scales")?, table("caps")?, table("w")?);
    let lightest = weights.iter().filter(|&&weight| weight > 0.0).fold(1.0, |a, &b| b.min(a));
    let traits = traits(params.width, gain(&scales) / lightest);
    Metric::new(Gower { scales, caps, weights }, traits).into()
}

impl Distance for Gower {
    #[inline(always)]
    fn formula(&self) -> impl Formula {
        let top = Present(CappedGaps { scales: &self.scales, caps: &self.caps });
        Ratio { top, bottom: SharedWeight(&self.weights), factor: 1.0, empty: f64::INFINITY }
    }
}

/// The weights of the columns in which neither value is missing.
#[derive(Clone, Copy)]
struct SharedWeight<'a>(&'a [f64]);

impl Formula for SharedWeight<'_> {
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
struct Present<F>(F);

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
struct CappedGaps<'a> {
    scales: &'a [f64],
    caps: &'a [f64],
}

impl Formula for CappedGaps<'_> {
    #[inline(always)]
    fn term<S: Simd>(self, query: f64x8<S>, row: f64x8<S>) -> f64x8<S> {
        Manhattan.term(query, row)
    }

    #[inline(always)]
    fn weigh<S: Simd>(self, gap: f64x8<S>, column: impl Fn(&[f64]) -> f64x8<S>) -> f64x8<S> {
        (gap * column(self.scales)).min(column(self.caps))
    }
}
