//! Mahalanobis's distance: Euclid's, after whitening.
//!
//! A point is the whitened row, a bound on the rounding of that, and the row itself. Whitened rows
//! may cancel, so the distance comes from whitening the gaps.

use std::sync::Arc;

use super::formula::*;
use super::*;
use crate::data::{Domain, Linear};
use crate::prelude::*;

pub const ENTRIES: &[Entry] = &[Entry {
    parameters: &[("V", Shape::Square), ("VI", Shape::Square)],
    learns: Some("covariance"),
    ..Entry::new(&["mahalanobis"], build)
}];

#[derive(Clone)]
pub struct Mahalanobis {
    whitening: Arc<Linear>,
    /// For each column, the sum of the sizes of its factors.
    sizes: Arc<[f64]>,
}

/// "factors" is the whitening matrix, with a row for each output.
fn build(params: &Params) -> Result<AnyMetric> {
    let (width, zeros) = (params.width, vec![0.0; params.width]);
    let factors = params.array("factors").unwrap_or(&zeros);
    let whitening = Arc::new(Linear::new(factors, &vec![0.0; factors.len() / width])?);
    ensure!(whitening.inputs == width, "the factors don't match the {width} columns");
    ensure!(factors.iter().all(|f| f.is_finite()), "the whitening is out of range: rescale it");
    let size = |column: usize| factors[column..].iter().step_by(width).map(|v| v.abs()).sum();
    let (sizes, axes) = (Arc::from_iter((0..width).map(size)), whitening.outputs);
    let traits = Traits {
        layout: Layout { axes, tail: 0, compared: axes + 1, width: axes + 1 + width },
        needs_largest_size: true,
        domain: Domain::for_sums(width as f64 * gain(&sizes)),
        ..Traits::new(width, Form::BoundOnly, Bound::Norm(Norm::Euclidean))
    };
    Metric::new(Mahalanobis { whitening, sizes }, traits).into()
}

impl Distance for Mahalanobis {
    #[inline(always)]
    fn formula(&self) -> impl Formula {
        WhitenedLowerBound
    }

    #[inline(always)]
    fn pruning_radius(&self, query: &[f64], distance: f64) -> f64 {
        distance * SLACK + query[self.whitening.outputs]
    }

    #[inline(always)]
    fn prepare<S: Isa>(&self, simd: S, source: Source, point: &mut [f64]) {
        let (axes, rest) = point.split_at_mut(self.whitening.outputs);
        let (rounding, row) = rest.split_at_mut(1);
        source.read(row);
        self.whitening.apply_with(simd, row, axes);
        let size = source.largest_size + self.row_size(simd, row);
        rounding[0] = 2.0 * (row.len() + 4) as f64 * f64::EPSILON * size + TINY;
    }

    #[inline(always)]
    fn precise_distance<S: Isa, T: Element>(&self, simd: S, query: &[f64], tail: &[T]) -> f64 {
        let mut whitened = vec![0.0; self.whitening.outputs];
        self.whitening.apply_with(simd, &gaps(query, tail, self.sizes.len()), &mut whitened);
        norm_of(simd, Euclidean, &whitened)
    }

    /// Bounds the length of a whitened row, however its terms cancel.
    #[inline(always)]
    fn row_size<S: Isa>(&self, _: S, row: &mut [f64]) -> f64 {
        self.sizes.iter().zip(row).map(|(size, value)| size * value.abs()).sum()
    }
}

/// Euclid's distance between whitened points, less the bound on their rounding.
#[derive(Clone, Copy)]
struct WhitenedLowerBound;

impl Formula for WhitenedLowerBound {
    const NOTED: bool = true;

    #[inline(always)]
    fn term<S: Simd>(self, query: f64x8<S>, row: f64x8<S>) -> f64x8<S> {
        Euclidean.term(query, row)
    }

    #[inline(always)]
    fn with_notes<S: Simd>(self, sum: f64x8<S>, rounding: f64x8<S>, _: f64x8<S>) -> f64x8<S> {
        (sum.min(f64::MAX).sqrt() - rounding).max(0.0)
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
