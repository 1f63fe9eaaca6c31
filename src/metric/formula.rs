//! The definition of each distance: a term for each column, a fold, and a last step.
//!
//! Column `c` goes into partial sum `c % 8`, the eight partial sums are added in order, and
//! nothing is fused. So the row-wise and column-wise loops agree to the bit, on every CPU.

use crate::data::Element;
use crate::simd::*;

/// A sum of powers below this may have lost terms to underflow.
const TINY: f64 = 1e-290;
/// Covers the rounding between a bound and a sum, for a few million columns.
pub const SLACK: f64 = 1.0 + 1e-10;
/// What [`Formula::finish`] returns for a sum that has lost the distance.
const IMPRECISE: f64 = f64::NAN;

pub trait Formula: Copy {
    /// Whether terms are combined by their maximum, rather than their sum.
    const MAXIMUM: bool = false;

    /// Must be 0 where both values are 0, which is how rows are padded.
    fn term<S: Simd>(self, query: f64x8<S>, row: f64x8<S>) -> f64x8<S>;

    /// The distance, or NaN if it has to be worked out with more care.
    #[inline(always)]
    fn finish(self, sum: f64) -> f64 {
        sum
    }

    /// No row within `distance` has a greater sum than this.
    #[inline(always)]
    fn sum_bound(self, distance: f64) -> f64 {
        distance
    }

    #[inline(always)]
    fn fold<S: Simd>(self, a: f64x8<S>, b: f64x8<S>) -> f64x8<S> {
        if Self::MAXIMUM { a.max(b) } else { a + b }
    }

    /// The sum for one row.
    #[inline(always)]
    fn along_row<S: Simd, T: Element>(self, simd: S, query: &[f64], row: &[T]) -> f64 {
        let (queries, query_tail) = query.as_chunks::<8>();
        let (rows, row_tail) = row[..query.len()].as_chunks::<8>();
        let mut partial = f64x8::splat(simd, 0.0);
        for (query, row) in queries.iter().zip(rows) {
            partial = self.fold(partial, self.term(f64::load(simd, query), T::load(simd, row)));
        }
        if !query_tail.is_empty() {
            let term =
                self.term(f64::load_padded(simd, query_tail), T::load_padded(simd, row_tail));
            partial = self.fold(partial, term);
        }
        let partial = partial.to_array();
        let mut sum = partial[0];
        for &next in &partial[1..] {
            sum = if Self::MAXIMUM { if next > sum { next } else { sum } } else { sum + next };
        }
        sum
    }

    /// The sums for `8 * N` rows at once. `pair` gives the query's and the rows' values in a column.
    #[inline(always)]
    fn down_columns<S: Simd, const N: usize>(
        self,
        simd: S,
        width: usize,
        pair: impl Fn(usize, usize) -> (f64x8<S>, f64x8<S>),
    ) -> [f64x8<S>; N] {
        let mut sums = [f64x8::splat(simd, 0.0); N];
        for first in 0..width.min(8) {
            let mut partials = sums;
            for (vector, partial) in partials.iter_mut().enumerate() {
                let (query, rows) = pair(first, vector);
                *partial = self.term(query, rows);
            }
            let mut column = first + 8;
            while column < width {
                for (vector, partial) in partials.iter_mut().enumerate() {
                    let (query, rows) = pair(column, vector);
                    *partial = self.fold(*partial, self.term(query, rows));
                }
                column += 8;
            }
            for (sum, &partial) in sums.iter_mut().zip(&partials) {
                *sum = if first == 0 { partial } else { self.fold(*sum, partial) };
            }
        }
        sums
    }
}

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
        if in_range(sum) { sum.powf(self.0.recip()) } else { IMPRECISE }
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
    #[inline(always)]
    fn term<S: Simd>(self, query: f64x8<S>, row: f64x8<S>) -> f64x8<S> {
        self.norm.term((query - row) / self.largest, f64x8::splat(query.simd, 0.0))
    }

    #[inline(always)]
    fn finish(self, sum: f64) -> f64 {
        self.largest * self.norm.finish(sum)
    }
}

/// The share of this many columns that differ.
#[derive(Clone, Copy)]
pub struct Hamming(pub f64);

impl Formula for Hamming {
    #[inline(always)]
    fn term<S: Simd>(self, query: f64x8<S>, row: f64x8<S>) -> f64x8<S> {
        query.simd_eq(row).select(f64x8::splat(query.simd, 0.0), f64x8::splat(query.simd, 1.0))
    }

    #[inline(always)]
    fn finish(self, sum: f64) -> f64 {
        sum / self.0
    }

    #[inline(always)]
    fn sum_bound(self, distance: f64) -> f64 {
        distance * self.0 * SLACK
    }
}

/// The cosine distance between unit vectors.
#[derive(Clone, Copy)]
pub struct Cosine;

impl Formula for Cosine {
    #[inline(always)]
    fn term<S: Simd>(self, query: f64x8<S>, row: f64x8<S>) -> f64x8<S> {
        -query * row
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
        if sum < 1e-4 { IMPRECISE } else { 2.0 * (0.5 * sum.sqrt()).min(1.0).asin() }
    }

    #[inline(always)]
    fn sum_bound(self, distance: f64) -> f64 {
        Euclidean.sum_bound(Self::chord_bound(distance))
    }
}
