//! The Minkowski distances, with or without a weight for each column.

use std::sync::Arc;

use super::formula::*;
use super::*;
use crate::data::Domain;
use crate::prelude::*;

pub const ENTRIES: &[Entry] = &[
    entry(&["euclidean", "l2"], |params| with_p(2.0, params)),
    entry(&["manhattan", "cityblock", "l1"], |params| with_p(1.0, params)),
    entry(&["chebyshev", "infinity"], |params| with_p(f64::INFINITY, params)),
    entry(&["minkowski", "p"], |params| with_p(params.number("p", 2.0), params))
        .taking(&[("w", Shape::PerColumn), ("p", Shape::Number)]),
    Entry { learns: Some("variances"), ..Entry::new(&["seuclidean"], standardised) }
        .taking(&[("V", Shape::PerColumn)]),
    Entry::new(&["sqeuclidean"], |p| squared(p.width).into()).unscaled(Growth::Quadratic),
];

const fn entry(names: &'static [&str], build: fn(&Params) -> Result<AnyMetric>) -> Entry {
    Entry::new(names, build).unscaled(Growth::Linear).taking(&[("w", Shape::PerColumn)])
}

/// A weight may hide that its term left the range of `f64`, by up to this factor.
const WEIGHT_RANGE: f64 = 1e100;

/// The most that a length can exceed its largest coordinate by, or `width` if that is more.
fn growth(norm: Norm, width: usize) -> f64 {
    if let Norm::Power(p @ ..1.0) = norm { (width as f64).powf(p.recip()) } else { width as f64 }
}

fn with_p(p: f64, params: &Params) -> Result<AnyMetric> {
    ensure!(p > 0.0, "p must be greater than 0, not {p}");
    let norm = match p {
        1.0 => Norm::Manhattan,
        2.0 => Norm::Euclidean,
        f64::INFINITY => Norm::Chebyshev,
        p => Norm::Power(p),
    };
    let width = params.width;
    let fits = growth(norm, width) < 1e290;
    ensure!(fits, "with p = {p}, distances over {width} columns would overflow: raise p");
    match params.array("w") {
        None => Metric::plain(norm, width).into(),
        Some(_) => weighted(norm, &params.per_column("w")?),
    }
}

fn standardised(params: &Params) -> Result<AnyMetric> {
    let weight = |variance: &f64| if *variance > 0.0 { variance.recip() } else { 0.0 };
    weighted(Norm::Euclidean, &Vec::from_iter(params.per_column("V")?.iter().map(weight)))
}

fn traits(norm: Norm, width: usize, gain: f64) -> Traits {
    Traits {
        domain: Domain::for_sums(growth(norm, width) * gain),
        column_cost: if let Norm::Power(_) = norm { 0.6 } else { 0.05 },
        ..Traits::new(width, Form::Row, Bound::Norm(norm))
    }
}

impl Metric {
    /// A norm of the gaps between the rows as they are.
    pub fn plain(norm: Norm, width: usize) -> Self {
        let sparse = match norm {
            Norm::Manhattan => Some(SparseMetric::Manhattan),
            Norm::Euclidean => Some(SparseMetric::Euclidean),
            Norm::Chebyshev | Norm::Power(_) => None,
        };
        let traits = Traits { is_norm: true, sparse, ..traits(norm, width, 1.0) };
        let has_root = matches!(norm, Norm::Power(_));
        with_norm!(norm, |norm| Self::new(Plain { norm, has_root }, traits))
    }
}

#[derive(Clone)]
pub struct Plain<F> {
    norm: F,
    /// A general root is not rounded correctly, and may fall below the largest gap.
    has_root: bool,
}

impl<F: Formula> Distance for Plain<F> {
    #[inline(always)]
    fn formula(&self) -> impl Formula {
        self.norm
    }

    #[inline(always)]
    fn pruning_radius(&self, _: &[f64], distance: f64) -> f64 {
        if self.has_root { distance * SLACK + f64::MIN_POSITIVE } else { distance }
    }

    #[inline(always)]
    fn precise_distance<S: Isa, T: Element>(&self, simd: S, query: &[f64], tail: &[T]) -> f64 {
        rescaled(simd, self.norm, query, tail)
    }
}

/// A point is the scaled row, a bound on the rounding of that, and the row itself.
#[derive(Clone)]
pub struct Weighted<F> {
    norm: F,
    weights: Arc<[f64]>,
    /// What to multiply each column by instead, so that the plain norm gives the distance.
    scales: Arc<[f64]>,
}

fn weighted(norm: Norm, given: &[f64]) -> Result<AnyMetric> {
    let p = norm.p();
    let scale = |&weight: &f64| if weight == 0.0 { 0.0 } else { libm::pow(weight, p.recip()) };
    let (scales, width) = (Arc::from_iter(given.iter().map(scale)), given.len());
    let range = WEIGHT_RANGE.recip()..=WEIGHT_RANGE;
    for (column, (weight, scale)) in given.iter().zip(scales.iter()).enumerate() {
        ensure!(
            *weight == 0.0 || (range.contains(weight) && range.contains(scale)),
            "column {column} has a weight of {weight:e}, which is out of range: rescale it"
        );
    }
    let traits = Traits {
        layout: Layout::new(width, width + 1, width),
        form: Form::RowAsTail,
        // Below p = 1, no triangle inequality covers the rounding of the scaled columns.
        bound: if p < 1.0 { Bound::None } else { Bound::Norm(norm) },
        ..traits(norm, width, gain(&scales))
    };
    // The largest gap is taken over the columns that have any weight.
    let weights = padded(if p.is_finite() { given } else { &scales });
    with_norm!(norm, |norm| Metric::new(Weighted { norm, weights, scales }, traits)).into()
}

impl<F: Formula> Distance for Weighted<F> {
    #[inline(always)]
    fn formula(&self) -> impl Formula {
        WeightedSum(self.norm, &self.weights)
    }

    #[inline(always)]
    fn pruning_radius(&self, query: &[f64], distance: f64) -> f64 {
        distance * SLACK + query[self.scales.len()]
    }

    #[inline(always)]
    fn prepare<S: Isa>(&self, simd: S, source: Source, point: &mut [f64]) {
        let (axes, rest) = point.split_at_mut(self.scales.len());
        let (rounding, row) = rest.split_at_mut(1);
        source.read(row);
        for ((out, value), scale) in axes.iter_mut().zip(&*row).zip(&*self.scales) {
            *out = value * scale;
        }
        rounding[0] = 4.0 * f64::EPSILON * Sizes.along_row(simd, axes, axes) + TINY;
    }

    #[inline(always)]
    fn precise_distance<S: Isa, T: Element>(&self, simd: S, query: &[f64], tail: &[T]) -> f64 {
        let mut gaps = gaps(query, tail, query.len());
        gaps.iter_mut().zip(&*self.scales).for_each(|(gap, scale)| *gap *= scale);
        norm_of(simd, self.norm, &gaps)
    }
}

#[derive(Clone, Copy)]
struct WeightedSum<'a, F>(F, &'a [f64]);

impl<F: Formula> Formula for WeightedSum<'_, F> {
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

pub fn squared(width: usize) -> Metric {
    let traits = Traits {
        domain: Domain::for_products(width),
        sparse: Some(SparseMetric::Squared),
        ..Traits::new(width, Form::Row, Bound::Norm(Norm::Euclidean))
    };
    Metric::new(Squared, traits)
}

#[derive(Clone, Copy)]
pub struct Squared;

impl Formula for Squared {
    #[inline(always)]
    fn term<S: Simd>(self, query: f64x8<S>, row: f64x8<S>) -> f64x8<S> {
        Euclidean.term(query, row)
    }
}

impl Distance for Squared {
    #[inline(always)]
    fn formula(&self) -> impl Formula {
        Self
    }

    #[inline(always)]
    fn pruning_radius(&self, _: &[f64], distance: f64) -> f64 {
        (distance.max(0.0) + TINY).sqrt() * SLACK
    }
}
