//! Cosine and correlation distances, and the inner product.

use super::formula::*;
use super::*;
use crate::data::Domain;
use crate::prelude::*;

pub const ENTRIES: &[Entry] = &[
    Entry::new(&["cosine"], |p| cosine(p.width, false).into()).unscaled(Growth::Quadratic),
    Entry::new(&["correlation"], |p| cosine(p.width, true).into()).unscaled(Growth::Quadratic),
    Entry::new(&["inner_product"], |p| inner_product(p.width).into()).unscaled(Growth::Score),
];

/// Shorter vectors count as this long, because their squares have lost digits.
const LEAST_LENGTH: f64 = 1e-140;

/// A point is the row at unit length. The correlation distance centres the row first.
#[derive(Clone, Copy)]
pub struct Cosine {
    is_centred: bool,
}

pub fn cosine(width: usize, is_centred: bool) -> Metric {
    let usual = Traits::new(width, Form::Prepared, Bound::Norm(Norm::Euclidean));
    let sparse = (!is_centred).then_some(SparseMetric::Cosine);
    Metric::new(Cosine { is_centred }, Traits { sparse, ..usual })
}

impl Distance for Cosine {
    #[inline(always)]
    fn formula(&self) -> impl Formula {
        OneLessProduct
    }

    #[inline(always)]
    fn pruning_radius(&self, _: &[f64], distance: f64) -> f64 {
        (2.0 * distance.max(0.0)).sqrt() * SLACK + 1e-14
    }

    #[inline(always)]
    fn prepare<S: Isa>(&self, simd: S, source: Source, point: &mut [f64]) {
        source.read(point);
        if self.is_centred {
            // After the first step, a constant row is exactly 0.
            let first = point[0];
            point.iter_mut().for_each(|value| *value -= first);
            let mean = Total.along_row(simd, point, point) / point.len() as f64;
            point.iter_mut().for_each(|value| *value -= mean);
        }
        normalise(simd, point);
    }

    #[inline(always)]
    fn precise_distance<S: Isa, T: Element>(&self, simd: S, query: &[f64], tail: &[T]) -> f64 {
        // Parallel rows differ by the rounding of their unit vectors alone.
        let distance = 0.5 * Euclidean.along_row(simd, query, tail);
        if distance < 1e-30 { 0.0 } else { distance }
    }
}

/// The cosine distance between unit vectors.
#[derive(Clone, Copy)]
pub struct OneLessProduct;

impl Formula for OneLessProduct {
    #[inline(always)]
    fn term<S: Simd>(self, query: f64x8<S>, row: f64x8<S>) -> f64x8<S> {
        Product.term(query, row)
    }

    /// The product form is exact at right angles, but cancels at small ones.
    #[inline(always)]
    fn finish(self, sum: f64) -> f64 {
        let distance = 1.0 + sum;
        let distance = if distance > 2.0 { 2.0 } else { distance };
        if distance < 1e-3 { IMPRECISE } else { distance }
    }

    #[inline(always)]
    fn sum_bound(self, distance: f64) -> f64 {
        distance - 1.0 + (SLACK - 1.0)
    }
}

/// Scales a point to unit length. A zero point stays zero, and so is at 1 from everything.
pub(super) fn normalise<S: Isa>(simd: S, point: &mut [f64]) {
    outlined!(simd, while !divide_by_length(simd, point) {})
}

/// Where the length is out of range, it divides by the largest value instead, and returns false.
#[inline(always)]
fn divide_by_length(simd: impl Isa, point: &mut [f64]) -> bool {
    let length = Euclidean.finish(-Product.along_row(simd, point, point));
    let largest = || point.iter().fold(0.0, |largest, value| value.abs().max(largest));
    let divisor = if length.is_nan() { largest() } else { length };
    // Infinity and NaN get here only if a borrowed array was changed after its check.
    if divisor == 0.0 || !divisor.is_finite() {
        return true;
    }
    point.iter_mut().for_each(|value| *value /= divisor);
    !length.is_nan() || point.iter().any(|value| value.is_nan())
}

/// Bachrach's reduction of the largest inner product to the nearest point: more coordinates put all
/// rows on the unit sphere. There are several, so that none dominates a row's 8-bit codes.
///
/// After its axes a query keeps the `a` and `b` for which a row at some distance is at the chord
/// `sqrt(a + b * distance)`.
#[derive(Clone, Copy)]
pub struct SphereEmbedding {
    pub width: usize,
    axes: usize,
}

impl SphereEmbedding {
    pub fn new(width: usize) -> Self {
        Self { width, axes: width + (width / 8).clamp(1, 32) }
    }

    /// For points whose tail has this length.
    pub fn traits(self, form: Form, tail: usize) -> Traits {
        Traits {
            layout: Layout::new(self.axes, self.axes + 2, tail),
            is_symmetric: false,
            needs_largest_size: true,
            ..Traits::new(self.width, form, Bound::Norm(Norm::Euclidean))
        }
    }

    /// The part of a point before its tail, and the tail.
    #[inline(always)]
    pub fn split(self, point: &mut [f64]) -> (&mut [f64], &mut [f64]) {
        point.split_at_mut(self.axes + 2)
    }

    #[inline(always)]
    pub fn length<S: Isa>(simd: S, values: &[f64]) -> f64 {
        (-Product.along_row(simd, values, values)).sqrt().max(LEAST_LENGTH)
    }

    #[inline(always)]
    pub fn chord(self, query: &[f64], distance: f64) -> f64 {
        (query[self.axes] + query[self.axes + 1] * distance).max(0.0).sqrt() * SLACK
    }

    /// Places the vector at the start of `head`, for the distance `offset - product`. `size` is
    /// that of the terms that the offset was summed from.
    #[inline(always)]
    pub fn place(self, simd: impl Isa, source: Source, head: &mut [f64], [offset, size]: [f64; 2]) {
        let (values, rest) = head.split_at_mut(self.width);
        let (spare, line) = rest.split_at_mut(self.axes - self.width);
        let length = (-Product.along_row(simd, values, values)).sqrt();
        let is_query = source.role == Role::Query;
        let divisor = if is_query { length.max(LEAST_LENGTH) } else { source.largest_size };
        values.iter_mut().for_each(|value| *value *= divisor.recip());
        if is_query {
            spare.fill(0.0);
            let slope = 2.0 / (source.largest_size * divisor);
            let slack = (SLACK - 1.0) * (4.0 + slope * size) + slope * TINY;
            line.copy_from_slice(&[2.0 - slope * offset + slack, slope]);
        } else {
            let left = (1.0 - (length / divisor).powi(2)).max(0.0);
            spare.fill((left / spare.len() as f64).sqrt());
        }
    }
}

#[derive(Clone)]
pub struct InnerProduct(SphereEmbedding);

fn inner_product(width: usize) -> Metric {
    let embedding = SphereEmbedding::new(width);
    let traits = Traits {
        is_signed: true,
        domain: Domain::for_products(width),
        sparse: Some(SparseMetric::Product),
        ..embedding.traits(Form::RowAsTail, width)
    };
    Metric::new(InnerProduct(embedding), traits)
}

impl Distance for InnerProduct {
    #[inline(always)]
    fn formula(&self) -> impl Formula {
        Product
    }

    #[inline(always)]
    fn pruning_radius(&self, query: &[f64], distance: f64) -> f64 {
        self.0.chord(query, distance)
    }

    #[inline(always)]
    fn prepare<S: Isa>(&self, simd: S, source: Source, point: &mut [f64]) {
        let (head, row) = self.0.split(point);
        source.read(row);
        head[..row.len()].copy_from_slice(row);
        self.0.place(simd, source, head, [0.0; 2]);
    }

    #[inline(always)]
    fn row_size<S: Isa>(&self, simd: S, row: &mut [f64]) -> f64 {
        SphereEmbedding::length(simd, row)
    }
}
