//! A distance as a term for each column, a fold, and a last step.
//!
//! Column `c` goes into partial sum `c % 8`, the eight partial sums are added in order, and
//! nothing is fused. So the row-wise and column-wise loops agree to the bit, on every CPU.

use crate::prelude::*;

mod norms;
mod sums;

pub(crate) use norms::with_norm;
pub use norms::*;
pub use sums::*;

/// A sum of powers below this may have lost terms to underflow.
pub const TINY: f64 = 1e-290;
/// Covers the rounding between a bound and a sum, for a few million columns.
pub const SLACK: f64 = 1.0 + 1e-10;
/// What [`Formula::finish`] returns for a sum that has lost the distance.
pub const IMPRECISE: f64 = f64::NAN;

pub trait Formula: Copy {
    /// Whether terms are combined by their maximum, rather than their sum.
    const MAXIMUM: bool = false;

    /// Whether the last column is no term, but a note for [`Formula::with_notes`].
    const NOTED: bool = false;

    /// Once weighed, must be 0 where both values are 0, which is how rows are padded.
    fn term<S: Simd>(self, query: f64x8<S>, row: f64x8<S>) -> f64x8<S>;

    /// `column` looks the term's column up in a table, which is padded to whole vectors.
    #[inline(always)]
    fn weigh<S: Simd>(self, term: f64x8<S>, _column: impl Fn(&[f64]) -> f64x8<S>) -> f64x8<S> {
        term
    }

    #[inline(always)]
    fn with_notes<S: Simd>(self, sum: f64x8<S>, _query: f64x8<S>, _row: f64x8<S>) -> f64x8<S> {
        sum
    }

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
        let width = query.len() - usize::from(Self::NOTED);
        let (queries, query_tail) = query[..width].as_chunks::<8>();
        let (rows, row_tail) = row[..width].as_chunks::<8>();
        let mut partial = f64x8::splat(simd, 0.0);
        for (vector, (query, row)) in queries.iter().zip(rows).enumerate() {
            let term = self.term(f64::load(simd, query), T::load(simd, row));
            partial = self.fold(partial, weigh_columns(self, term, 8 * vector));
        }
        if !query_tail.is_empty() {
            let term =
                self.term(f64::load_padded(simd, query_tail), T::load_padded(simd, row_tail));
            partial = self.fold(partial, weigh_columns(self, term, 8 * queries.len()));
        }
        let partial = partial.to_array();
        let mut sum = partial[0];
        for &next in &partial[1..] {
            sum = if Self::MAXIMUM { if next > sum { next } else { sum } } else { sum + next };
        }
        if Self::NOTED {
            let (query, row) =
                (f64x8::splat(simd, query[width]), f64x8::splat(simd, row[width].into()));
            sum = self.with_notes(f64x8::splat(simd, sum), query, row)[0];
        }
        sum
    }

    /// The sums for `8 * N` rows at once. `pair` gives the query's and the rows' values in a
    /// column.
    #[inline(always)]
    fn down_columns<S: Simd, const N: usize>(
        self,
        simd: S,
        width: usize,
        pair: impl Fn(usize, usize) -> (f64x8<S>, f64x8<S>) + Copy,
    ) -> [f64x8<S>; N] {
        let (width, mut sums) = (width - usize::from(Self::NOTED), [f64x8::splat(simd, 0.0); N]);
        for first in 0..width.min(8) {
            let mut partials = sums;
            for (vector, partial) in partials.iter_mut().enumerate() {
                *partial = column_term(self, pair(first, vector), first);
            }
            let mut column = first + 8;
            while column < width {
                for (vector, partial) in partials.iter_mut().enumerate() {
                    *partial = self.fold(*partial, column_term(self, pair(column, vector), column));
                }
                column += 8;
            }
            for (sum, &partial) in sums.iter_mut().zip(&partials) {
                *sum = if first == 0 { partial } else { self.fold(*sum, partial) };
            }
        }
        if Self::NOTED {
            for (vector, sum) in sums.iter_mut().enumerate() {
                let (query, rows) = pair(width, vector);
                *sum = self.with_notes(*sum, query, rows);
            }
        }
        sums
    }
}

/// Weighs the terms of eight columns of one row, from the `first` on.
#[inline(always)]
fn weigh_columns<S: Simd>(formula: impl Formula, terms: f64x8<S>, first: usize) -> f64x8<S> {
    formula.weigh(
        terms,
        #[inline(always)]
        |table| f64::load(terms.simd, &table[first..]),
    )
}

/// The weighed terms of one column of eight rows.
#[inline(always)]
fn column_term<S: Simd>(
    formula: impl Formula,
    (query, rows): (f64x8<S>, f64x8<S>),
    column: usize,
) -> f64x8<S> {
    formula.weigh(
        formula.term(query, rows),
        #[inline(always)]
        |table| f64x8::splat(rows.simd, table[column]),
    )
}
