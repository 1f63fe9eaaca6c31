//! Distances between distributions. Each row is first scaled to a sum of 1.

use std::f64::consts::LN_2;

use super::angular::SphereEmbedding;
use super::formula::*;
use super::*;
use crate::prelude::*;

pub const ENTRIES: &[Entry] = &[
    Entry { growth: Growth::Quadratic, ..Entry::new(&["kl"], kl) }
        .taking(&[("smoothing", Shape::Number)]),
    Entry::new(&["jensenshannon"], jensen_shannon),
];

/// The Kullback-Leibler divergence, which is the query's entropy less an inner product: that of its
/// shares with the logarithms of a row's. A query's tail ends with its entropy.
#[derive(Clone)]
pub struct Kl {
    smoothing: f64,
    /// The logarithm of an empty bin's share. Logarithms are embedded as their heights above it.
    floor: f64,
    embedding: SphereEmbedding,
}

fn kl(params: &Params) -> Result<AnyMetric> {
    let (smoothing, width) = (params.number("smoothing", 1e-6), params.width);
    let is_valid = smoothing == 0.0 || (1e-100..=1.0).contains(&smoothing);
    ensure!(is_valid, "smoothing must be 0, or from 1e-100 to 1, not {smoothing}");
    let embedding = SphereEmbedding::new(width);
    let mut traits = embedding.traits(Form::Prepared, width + 1);
    traits.domain.has_negatives = false;
    if smoothing == 0.0 {
        traits.bound = Bound::None;
    }
    let floor = libm::log(smoothing / (1.0 + smoothing * width as f64));
    Metric::new(Kl { smoothing, floor, embedding }, traits).into()
}

impl Distance for Kl {
    #[inline(always)]
    fn formula(&self) -> impl Formula {
        Divergence
    }

    #[inline(always)]
    fn pruning_radius(&self, query: &[f64], distance: f64) -> f64 {
        self.embedding.chord(query, distance)
    }

    #[inline(always)]
    fn prepare<S: Isa>(&self, simd: S, source: Source, point: &mut [f64]) {
        let ((head, tail), mut offset) = (self.embedding.split(point), 0.0);
        let (shares, entropy) = tail.split_at_mut(self.embedding.width);
        let vector = &mut head[..shares.len()];
        source.read(shares);
        to_shares(simd, shares, self.smoothing);
        if source.role == Role::Query {
            vector.copy_from_slice(shares);
            to_logs(simd, vector);
            entropy[0] = CrossEntropy.along_row(simd, shares, vector);
            offset = -entropy[0] - self.floor * Total.along_row(simd, shares, shares);
            vector.copy_from_slice(shares);
        } else {
            to_logs(simd, shares);
            vector.iter_mut().zip(&*shares).for_each(|(out, log)| *out = log - self.floor);
        }
        if source.role != Role::Tail {
            self.embedding.place(simd, source, head, [offset, 1.0 - self.floor]);
        }
    }

    #[inline(always)]
    fn row_size<S: Isa>(&self, simd: S, row: &mut [f64]) -> f64 {
        to_shares(simd, row, self.smoothing);
        to_logs(simd, row);
        row.iter_mut().for_each(|value| *value -= self.floor);
        SphereEmbedding::length(simd, row)
    }
}

/// Between a query's shares and the logarithms of a row's.
#[derive(Clone, Copy)]
struct CrossEntropy;

impl Formula for CrossEntropy {
    #[inline(always)]
    fn term<S: Simd>(self, query: f64x8<S>, row: f64x8<S>) -> f64x8<S> {
        query.simd_eq(0.0).select(query, Product.term(query, row))
    }
}

/// The cross-entropy, less the query's entropy.
#[derive(Clone, Copy)]
struct Divergence;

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

fn jensen_shannon(&Params { width, .. }: &Params) -> Result<AnyMetric> {
    let mut traits = Traits::new(width, Form::Prepared, Bound::Norm(Norm::Euclidean));
    traits.layout = Layout::new(width, width, width);
    (traits.looseness, traits.column_cost, traits.domain.has_negatives) = (1.202, 0.6, false);
    Metric::new(JensenShannon, traits).into()
}

/// The axes are the roots of the shares, because Hellinger's distance bounds this one.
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

impl Distance for JensenShannon {
    #[inline(always)]
    fn formula(&self) -> impl Formula {
        Self
    }

    #[inline(always)]
    fn pruning_radius(&self, _: &[f64], distance: f64) -> f64 {
        distance * (2.0 / LN_2).sqrt() * SLACK + 1e-14
    }

    #[inline(always)]
    fn prepare<S: Isa>(&self, simd: S, source: Source, point: &mut [f64]) {
        let (roots, shares) = point.split_at_mut(point.len() / 2);
        source.read(shares);
        to_shares(simd, shares, 0.0);
        if source.role != Role::Tail {
            roots.iter_mut().zip(&*shares).for_each(|(out, share)| *out = share.sqrt());
        }
    }
}

/// Scales values to a sum of 1, and smooths them. Zeros alone stay zeros until they are smoothed.
#[inline(always)]
fn to_shares<S: Isa>(simd: S, values: &mut [f64], smoothing: f64) {
    let (total, whole) =
        (Total.along_row(simd, values, values), 1.0 + smoothing * values.len() as f64);
    let (total, shrink) = (if total > 0.0 { total } else { 1.0 }, whole.recip());
    values.iter_mut().for_each(|value| *value = (*value / total + smoothing) * shrink);
}

#[inline(always)]
fn to_logs<S: Isa>(simd: S, values: &mut [f64]) {
    #[inline(always)]
    fn logs<S: Isa>(shares: f64x8<S>) -> [f64; 8] {
        let none = f64x8::splat(shares.simd, f64::NEG_INFINITY);
        shares.simd_eq(0.0).select(none, math::log2(shares) * LN_2).to_array()
    }
    let (whole, rest) = values.as_chunks_mut::<8>();
    for values in whole {
        *values = logs(f64::load(simd, values));
    }
    if !rest.is_empty() {
        let logs = logs(f64::load_padded(simd, rest));
        rest.iter_mut().zip(logs).for_each(|(value, log)| *value = log);
    }
}
