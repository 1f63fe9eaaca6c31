//! Turning rows into points, and distances into lengths between points.

use std::f64::consts::LN_2;

use super::formula::{self, Arc, CrossEntropy, Euclidean, Formula, Product, SLACK, Sets, TINY};
use super::{Extent, Metric, Norm};
use crate::data::{Element, Matrix, Values, with_values};
use crate::simd::*;

/// The parts of a point. Between the axes and the tail, a query may note what its reach depends on.
#[derive(Clone, Copy)]
pub struct Layout {
    /// The number of leading coordinates that indexes prune by.
    pub axes: usize,
    /// Where the tail starts.
    pub tail: usize,
    pub width: usize,
}

/// What a row is prepared as.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Query,
    /// A row whose axes are wanted. Under a symmetric metric with a norm, it is the same as a query.
    Row,
    /// A row of which only the tail is wanted.
    Tail,
}

impl Extent {
    /// Rows are made equally long by one more coordinate, after which the nearest has the largest
    /// product. That is spread over several, so that it does not dominate a row's 8-bit step.
    #[inline(always)]
    fn axes(self) -> usize {
        self.width + (self.width / 8).clamp(1, 32)
    }

    /// Places `point[..width]` on the unit sphere. A query notes the `a` and `b` with which a row
    /// at the distance `offset - product` lies at the chord `sqrt(a + b * distance)`. `size`
    /// is that of the terms that the distance was summed from, besides the product.
    #[inline(always)]
    fn onto_sphere<S: Isa>(self, simd: S, point: &mut [f64], role: Role, [offset, size]: [f64; 2]) {
        let (values, rest) = point.split_at_mut(self.width);
        let (spare, notes) = rest.split_at_mut(self.axes() - self.width);
        let length = length(simd, values);
        let divisor = if role == Role::Query { length.max(LEAST_LENGTH) } else { self.largest };
        values.iter_mut().for_each(|value| *value *= divisor.recip());
        if role == Role::Query {
            spare.fill(0.0);
            let slope = 2.0 / (self.largest * divisor);
            let slack = (SLACK - 1.0) * (4.0 + slope * size) + slope * TINY;
            notes[..2].copy_from_slice(&[2.0 - slope * offset + slack, slope]);
        } else {
            let left = (1.0 - (length / divisor).powi(2)).max(0.0);
            spare.fill((left / spare.len() as f64).sqrt());
        }
    }
}

/// Shorter vectors count as this long, because their squares have lost digits.
const LEAST_LENGTH: f64 = 1e-140;

impl Metric {
    /// For rows of `width` columns.
    #[inline(always)]
    pub fn layout(&self, width: usize) -> Layout {
        let words = width.div_ceil(Sets::BITS);
        let (axes, tail, tail_len) = match self {
            Self::Weighted(..) => (width, width + 1, width),
            Self::Mahalanobis(whitening, _) => {
                (whitening.map.outputs, 0, whitening.map.outputs + 1 + width)
            }
            Self::InnerProduct(extent) => (extent.axes(), extent.axes() + 2, width),
            Self::Kl(_, extent) => (extent.axes(), extent.axes() + 2, width + 1),
            Self::JensenShannon => (width, width, width),
            Self::Haversine => (3, 0, 6),
            Self::Boolean(_) => (words, 0, words + 1),
            Self::Flags(_) => (words, words, width),
            _ => (width, 0, width),
        };
        Layout { axes, tail, width: tail + tail_len }
    }

    /// Whether a point is just its row.
    #[inline(always)]
    pub fn is_plain(&self) -> bool {
        matches!(
            self,
            Self::Minkowski(_)
                | Self::Squared
                | Self::Hamming(_)
                | Self::Canberra
                | Self::BrayCurtis
                | Self::NanEuclidean(_)
                | Self::Gower(_)
        )
    }

    /// Whether a point's tail is just its row.
    #[inline(always)]
    pub(super) fn has_plain_tail(&self) -> bool {
        self.is_plain()
            || matches!(self, Self::Weighted(..) | Self::InnerProduct(_) | Self::Flags(_))
    }

    /// No row within `distance` of the query has a point farther away than this, in [`Metric::norm`].
    #[inline(always)]
    pub fn reach(&self, query: &[f64], distance: f64) -> f64 {
        match self {
            // A root is not rounded correctly, and may fall below the largest gap.
            Self::Minkowski(Norm::Power(_)) => distance * SLACK + f64::MIN_POSITIVE,
            Self::Weighted(_, columns) => distance * SLACK + query[columns.scales.len()],
            Self::Mahalanobis(whitening, _) => distance * SLACK + query[whitening.map.outputs],
            Self::Squared => (distance.max(0.0) + TINY).sqrt() * SLACK,
            Self::Cosine | Self::Correlation => (2.0 * distance.max(0.0)).sqrt() * SLACK + 1e-14,
            Self::InnerProduct(extent) | Self::Kl(_, extent) => {
                (query[extent.axes()] + query[extent.axes() + 1] * distance).max(0.0).sqrt() * SLACK
            }
            Self::JensenShannon => distance * (2.0 / LN_2).sqrt() * SLACK + 1e-14,
            Self::Haversine => Arc::chord_bound(distance),
            Self::Hamming(width) => formula::Hamming(*width as f64).sum_bound(distance),
            _ => distance,
        }
    }

    /// The most that a row's own reach can exceed the length to its point, as a factor.
    pub fn looseness(&self) -> f32 {
        if let Self::JensenShannon = self { 1.202 } else { 1.0 }
    }

    /// The size of a row that [`Extent`] holds the greatest of. `point` is scratch space.
    pub(super) fn size<S: Isa>(
        &self,
        simd: S,
        matrix: Matrix,
        row: usize,
        point: &mut [f64],
    ) -> f64 {
        outlined!(simd, {
            let values = &mut point[..matrix.width()];
            matrix.read(row, values);
            match self {
                Self::Mahalanobis(whitening, _) => {
                    return whitened_size(simd, &whitening.sizes, values);
                }
                Self::Kl(smoothing, _) => {
                    to_shares(simd, values, *smoothing);
                    to_logs(simd, values);
                    let floor = log_floor(*smoothing, values.len());
                    values.iter_mut().for_each(|value| *value -= floor);
                }
                _ => {}
            }
            length(simd, values).max(LEAST_LENGTH)
        })
    }

    /// Makes the point of a row, under a metric that is not plain.
    pub(super) fn prepare<S: Isa>(
        &self,
        simd: S,
        matrix: Matrix,
        row: usize,
        point: &mut [f64],
        role: Role,
    ) {
        outlined!(simd, {
            let width = matrix.width();
            let (layout, point) = (self.layout(width), &mut point[..self.layout(width).width]);
            if let Self::Boolean(_) | Self::Flags(_) = self {
                let size = with_values!(matrix, |values| pack_bits(
                    simd,
                    &values[row * width..][..width],
                    point
                ));
                match self {
                    Self::Flags(_) if role == Role::Query => {
                        matrix.read(row, &mut point[layout.tail..])
                    }
                    Self::Flags(_) => {}
                    _ => point[layout.axes] = size,
                }
                return;
            }
            let start =
                if let Self::Mahalanobis(..) = self { layout.axes + 1 } else { layout.tail };
            let (head, tail) = point.split_at_mut(start);
            matrix.read(row, tail);
            match self {
                Self::Weighted(_, columns) => {
                    for ((out, value), scale) in head.iter_mut().zip(&*tail).zip(&columns.scales) {
                        *out = value * scale;
                    }
                    let size = formula::Sizes.along_row(simd, &head[..width], head);
                    head[width] = 4.0 * f64::EPSILON * size + TINY;
                }
                Self::Mahalanobis(whitening, extent) => {
                    whitening.map.apply_with(simd, tail, &mut head[..layout.axes]);
                    let size = extent.largest + whitened_size(simd, &whitening.sizes, tail);
                    head[layout.axes] = 2.0 * (width + 4) as f64 * f64::EPSILON * size + TINY;
                }
                Self::Cosine => normalise(simd, tail),
                Self::Correlation => {
                    // After the first step, a constant row is exactly 0.
                    let first = tail[0];
                    tail.iter_mut().for_each(|value| *value -= first);
                    let mean = total(simd, tail) / width as f64;
                    tail.iter_mut().for_each(|value| *value -= mean);
                    normalise(simd, tail);
                }
                Self::InnerProduct(extent) => {
                    head[..width].copy_from_slice(tail);
                    extent.onto_sphere(simd, head, role, [0.0; 2]);
                }
                Self::Kl(smoothing, extent) => {
                    let (floor, mut offset) = (log_floor(*smoothing, width), 0.0);
                    to_shares(simd, &mut tail[..width], *smoothing);
                    if role == Role::Query {
                        head[..width].copy_from_slice(&tail[..width]);
                        to_logs(simd, &mut head[..width]);
                        tail[width] = CrossEntropy.along_row(simd, &tail[..width], head);
                        offset = -tail[width] - floor * total(simd, &tail[..width]);
                        head[..width].copy_from_slice(&tail[..width]);
                    } else {
                        to_logs(simd, &mut tail[..width]);
                        head.iter_mut()
                            .zip(&tail[..width])
                            .for_each(|(out, log)| *out = log - floor);
                    }
                    if role != Role::Tail {
                        extent.onto_sphere(simd, head, role, [offset, 1.0 - floor]);
                    }
                }
                Self::JensenShannon => {
                    to_shares(simd, tail, 0.0);
                    if role != Role::Tail {
                        head.iter_mut().zip(&*tail).for_each(|(out, share)| *out = share.sqrt());
                    }
                }
                Self::Haversine => {
                    let (latitude, longitude) = (tail[0], tail[1]);
                    let ((height, radius), (y, x)) =
                        (libm::sincos(latitude), libm::sincos(longitude));
                    tail.copy_from_slice(&[
                        radius * x,
                        radius * y,
                        height,
                        latitude,
                        longitude,
                        radius,
                    ]);
                }
                _ => {}
            }
        })
    }
}

#[inline(always)]
fn length<S: Isa>(simd: S, values: &[f64]) -> f64 {
    (-Product.along_row(simd, values, values)).sqrt()
}

#[inline(always)]
fn total<S: Isa>(simd: S, values: &[f64]) -> f64 {
    formula::Total.along_row(simd, values, values)
}

/// Bounds the length of a whitened row, however its terms cancel.
#[inline(always)]
fn whitened_size<S: Isa>(_: S, sizes: &[f64], values: &[f64]) -> f64 {
    sizes.iter().zip(values).map(|(size, value)| size * value.abs()).sum()
}

/// Scales values to a sum of 1, and smooths them. Zeros alone stay zeros until they are smoothed.
#[inline(always)]
fn to_shares<S: Isa>(simd: S, values: &mut [f64], smoothing: f64) {
    let (total, whole) = (total(simd, values), 1.0 + smoothing * values.len() as f64);
    let (total, shrink) = (if total > 0.0 { total } else { 1.0 }, whole.recip());
    values.iter_mut().for_each(|value| *value = (*value / total + smoothing) * shrink);
}

/// The logarithm of an empty bin's share.
fn log_floor(smoothing: f64, width: usize) -> f64 {
    libm::log(smoothing / (1.0 + smoothing * width as f64))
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

/// Writes which values are not 0, [`Sets::BITS`] to a coordinate, and returns their number.
#[inline(always)]
fn pack_bits<S: Isa, T: Element>(simd: S, row: &[T], words: &mut [f64]) -> f64 {
    let (words, mut count) = (&mut words[..row.len().div_ceil(Sets::BITS)], 0);
    for (values, words) in row.chunks(64).zip(words.chunks_mut(64 / Sets::BITS)) {
        let bits = match T::values(values) {
            Values::U8(bytes) if bytes.len() == 64 => {
                u8x64::from_slice(simd, bytes).simd_ne(0).to_bitmask()
            }
            _ => values
                .iter()
                .zip(0..)
                .fold(0, |bits, (value, lane)| bits | u64::from(*value != T::zeroed()) << lane),
        };
        words
            .iter_mut()
            .zip(0..)
            .for_each(|(word, part)| *word = f64::from((bits >> (Sets::BITS * part)) as u16));
        count += bits.count_ones();
    }
    count.into()
}

/// Scales a point to unit length. A zero point stays zero, and so is at 1 from everything.
pub(super) fn normalise<S: Isa>(simd: S, point: &mut [f64]) {
    outlined!(
        simd,
        loop {
            let length = Euclidean.finish(-Product.along_row(simd, point, point));
            let divisor = match length.is_nan() {
                true => point.iter().fold(0.0, |largest, value| value.abs().max(largest)),
                false => length,
            };
            // Infinity and NaN get here only if a borrowed array was changed after its check.
            if divisor == 0.0 || !divisor.is_finite() {
                return;
            }
            for value in point.iter_mut() {
                *value /= divisor;
            }
            if !length.is_nan() || point.iter().any(|value| value.is_nan()) {
                return;
            }
        }
    )
}
