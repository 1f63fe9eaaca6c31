//! Distances between sparse rows.
//!
//! Each follows from the two rows' *sizes*, and from their *overlap*: a sum over the columns that
//! both have, in ascending order. So an inverted index can work it out a column at a time.

use std::sync::Arc;

use super::formula::{Cosine, Euclidean, Formula, IMPRECISE, SLACK, Sets, TINY};
use super::prepare::normalise;
use super::{Metric, Norm, Points, Role};
use crate::data::{Domain, Entries, Matrix};
use crate::error::{Error, Result, ensure};
use crate::simd::*;

/// A difference of sums that is below this share of them has lost too many digits.
const CANCELLED: f64 = 1e-2;

/// Lucene's scoring, and what it has learnt of the documents.
pub struct Bm25 {
    pub k1: f64,
    pub b: f64,
    pub mean_length: f64,
    /// The terms that occur, in ascending order, and the inverse document frequency of each.
    pub terms: Vec<u32>,
    pub rarities: Vec<f64>,
}

impl Bm25 {
    /// The inverse document frequency of a term that `holders` of `count` documents hold.
    pub fn idf(count: f64, holders: f64) -> f64 {
        libm::log1p((count - holders + 0.5) / (holders + 0.5))
    }
}

#[derive(Clone)]
pub enum Overlap {
    Cosine,
    Product,
    Bm25(Arc<Bm25>),
    Euclidean,
    Squared,
    Manhattan,
    Sets(Sets),
}

impl Overlap {
    pub fn of(metric: &Metric) -> Result<Self> {
        Ok(match metric {
            Metric::Cosine => Self::Cosine,
            Metric::InnerProduct(_) => Self::Product,
            Metric::Minkowski(Norm::Euclidean) => Self::Euclidean,
            Metric::Squared => Self::Squared,
            Metric::Minkowski(Norm::Manhattan) => Self::Manhattan,
            Metric::Boolean(sets) => Self::Sets(*sets),
            _ => return Err(Error::Invalid("this metric is not valid for sparse input".into())),
        })
    }

    pub fn bm25(scoring: Bm25) -> Result<Self> {
        ensure!(scoring.terms.len() == scoring.rarities.len(), "each term needs a frequency");
        Ok(Self::Bm25(Arc::new(scoring)))
    }

    /// The values that a table may hold, if no distance is to overflow.
    pub fn domain<'a>(&self, name: &'a str, width: usize) -> Domain<'a> {
        match self {
            Self::Bm25(_) => Domain { has_negatives: false, ..Domain::up_to(name, 1e100) },
            Self::Product | Self::Squared => Metric::Squared.domain(name, width),
            _ => Metric::Cosine.domain(name, width),
        }
    }

    /// Sets `out` to the values that go into an overlap, and returns the row's size.
    #[inline(always)]
    pub fn prepare<S: Isa>(
        &self,
        simd: S,
        (columns, values): Entries,
        role: Role,
        out: &mut Vec<f64>,
    ) -> f64 {
        out.clear();
        out.extend_from_slice(values);
        match self {
            Self::Cosine => normalise(simd, out),
            Self::Bm25(scoring) if role == Role::Query => {
                for (value, column) in out.iter_mut().zip(columns) {
                    *value *=
                        scoring.terms.binary_search(column).map_or(0.0, |at| scoring.rarities[at]);
                }
            }
            Self::Bm25(scoring) => {
                let length = values.iter().sum::<f64>() / scoring.mean_length;
                let damping = scoring.k1 * (1.0 - scoring.b + scoring.b * length);
                out.iter_mut().for_each(|count| *count /= *count + damping);
            }
            Self::Sets(_) => out.fill(1.0),
            _ => {}
        }
        match self {
            Self::Euclidean | Self::Squared => {
                values.iter().fold(0.0, |sum, value| sum + value * value)
            }
            Self::Manhattan | Self::Sets(_) => out.iter().fold(0.0, |sum, value| sum + value.abs()),
            _ => 0.0,
        }
    }

    /// Whether any row's size is other than 0.
    pub fn has_sizes(&self) -> bool {
        !matches!(self, Self::Cosine | Self::Product | Self::Bm25(_))
    }

    /// Whether a column adds [`Overlap::shared`] to the overlap, rather than the product.
    pub fn takes_minimum(&self) -> bool {
        matches!(self, Self::Manhattan)
    }

    /// The part that two values have in common: the smaller, if they have one sign.
    #[inline(always)]
    pub fn shared(query: f64, row: f64) -> f64 {
        let row = row * 1f64.copysign(query);
        let smaller = if row < query.abs() { row } else { query.abs() };
        if smaller > 0.0 { smaller } else { 0.0 }
    }

    /// A cheap stand-in for the distance. It may be NaN, which rules nothing out.
    #[inline(always)]
    pub fn key<S: Simd>(&self, overlap: f64x8<S>, query: f64, sizes: f64x8<S>) -> f64x8<S> {
        match self {
            Self::Cosine | Self::Product | Self::Bm25(_) => -overlap,
            Self::Euclidean | Self::Squared | Self::Manhattan => {
                let both = sizes + query;
                both - both * (SLACK - 1.0) - overlap * 2.0
            }
            Self::Sets(sets) => {
                let splat = |value: f64| f64x8::splat(overlap.simd, value);
                sets.between(overlap, [splat(query), sizes], splat(sets.width as f64), splat(1.0))
            }
        }
    }

    /// No row within `distance` has a greater key than this.
    #[inline(always)]
    pub fn key_bound(&self, distance: f64) -> f64 {
        match self {
            Self::Cosine => Cosine.sum_bound(distance),
            Self::Bm25(_) => 1.0 - (distance.max(TINY) * SLACK).recip(),
            Self::Euclidean => Euclidean.sum_bound(distance),
            Self::Squared | Self::Manhattan => distance + TINY,
            Self::Product | Self::Sets(_) => distance,
        }
    }

    /// The distance, or NaN if it has to come from [`Overlap::careful_distance`].
    #[inline(always)]
    pub fn distance<S: Simd>(&self, overlap: f64x8<S>, query: f64, sizes: f64x8<S>) -> f64x8<S> {
        let splat = |value: f64| f64x8::splat(overlap.simd, value);
        match self {
            Self::Cosine => {
                let mut distances = overlap.to_array();
                distances.iter_mut().for_each(|value| *value = Cosine.finish(-*value));
                distances.simd_into(overlap.simd)
            }
            Self::Product => splat(0.0) - overlap,
            Self::Bm25(_) => splat(1.0) / (overlap + 1.0),
            Self::Euclidean | Self::Squared | Self::Manhattan => {
                let both = sizes + query;
                let sum = both - overlap * 2.0;
                let is_precise = sum.simd_ge(both * CANCELLED + TINY) & sum.simd_lt(f64::INFINITY);
                is_precise.select(
                    if let Self::Euclidean = self { sum.sqrt() } else { sum },
                    splat(IMPRECISE),
                )
            }
            Self::Sets(_) => self.key(overlap, query, sizes),
        }
    }

    /// The dense metric's distance, over the columns that either row has.
    #[inline(never)]
    pub fn careful_distance<S: Isa>(&self, simd: S, query: Entries, row: Entries) -> f64 {
        let metric = match self {
            Self::Cosine => Metric::Cosine,
            Self::Squared => Metric::Squared,
            Self::Manhattan => Metric::Minkowski(Norm::Manhattan),
            _ => Metric::Minkowski(Norm::Euclidean),
        };
        let mut columns = [query.0, row.0].concat();
        columns.sort();
        columns.dedup();
        let width = columns.len().max(1);
        let mut dense = vec![0.0; 4 * width];
        for (out, (own, values)) in dense.chunks_mut(width).zip([query, row]) {
            let mut slots = columns.iter().zip(out);
            for (column, &value) in own.iter().zip(values) {
                slots.find(|slot| slot.0 == column).into_iter().for_each(|slot| *slot.1 = value);
            }
        }
        let (rows, spare) = dense.split_at_mut(2 * width);
        let ((query, spare), points) = (
            spare.split_at_mut(width),
            Points { matrix: Matrix::new(rows, width), metric: &metric },
        );
        points.read(simd, 0, query, Role::Query);
        points.distance(simd, query, 1, spare)
    }
}
