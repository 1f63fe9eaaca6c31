//! Distances between sparse rows.
//!
//! Each follows from the two rows' *sizes*, and from their *overlap*: a sum over the columns that
//! both have, in ascending order. So an inverted index can work it out a column at a time.

use std::sync::Arc;

use super::angular::{OneLessProduct, cosine, normalise};
use super::formula::{Euclidean, Formula, IMPRECISE, SLACK, TINY};
use super::*;
use crate::data::{Domain, Entries, Matrix};
use crate::prelude::*;

pub const ENTRIES: &[Entry] = &[Entry {
    parameters: &[("k1", Shape::Number), ("b", Shape::Number)],
    learns: Some("frequencies"),
    growth: Growth::Score,
    ..Entry::new(&["bm25"], bm25)
}];

/// A difference of sums that is below this share of them has lost too many digits.
const CANCELLED: f64 = 1e-2;

/// Lucene's scoring, and what it has learnt of the documents.
pub struct Bm25 {
    k1: f64,
    b: f64,
    mean_length: f64,
    documents: f64,
    /// The terms that occur, in ascending order, and how many documents hold each.
    terms: Vec<u32>,
    holders: Vec<f64>,
}

fn bm25(params: &Params) -> Result<AnyMetric> {
    let (k1, b) = (params.number("k1", 1.5), params.number("b", 0.75));
    let is_valid = (0.0..1e100).contains(&k1) && (0.0..=1.0).contains(&b);
    ensure!(is_valid, "bm25 needs k1 of 0 or more and b from 0 to 1, not {k1:?} and {b:?}");
    let [terms, holders] = ["terms", "holders"].map(|name| params.array(name).unwrap_or_default());
    ensure!(terms.len() == holders.len(), "each term needs a frequency");
    let (terms, holders) = (terms.iter().map(|&term| term as u32).collect(), holders.to_vec());
    let (mean_length, documents) = (params.number("mean_length", 1.0), params.number("count", 0.0));
    let scoring = Bm25 { k1, b, mean_length, documents, terms, holders };
    Ok(AnyMetric::Sparse(SparseMetric::Bm25(Arc::new(scoring))))
}

impl Bm25 {
    /// A term's inverse document frequency.
    fn idf(&self, term: u32) -> f64 {
        let holders = self.terms.binary_search(&term).map(|at| self.holders[at]);
        holders
            .map_or(0.0, |holders| libm::log1p((self.documents - holders + 0.5) / (holders + 0.5)))
    }
}

#[derive(Clone)]
pub enum SparseMetric {
    Cosine,
    Product,
    Bm25(Arc<Bm25>),
    Euclidean,
    Squared,
    Manhattan,
    Sets(Sets),
}

impl SparseMetric {
    /// The values that a table may hold, if no distance is to overflow.
    pub fn domain(&self, width: usize) -> Domain<'static> {
        match self {
            Self::Bm25(_) => Domain { has_negatives: false, ..Domain::up_to(1e100) },
            Self::Product | Self::Squared => Domain::for_products(width),
            Self::Cosine | Self::Euclidean | Self::Manhattan | Self::Sets(_) => {
                Domain::for_sums(width as f64)
            }
        }
    }

    /// Sets `out` to the values that go into an overlap, and returns the row's size.
    #[inline(always)]
    pub fn prepare(&self, simd: impl Isa, row: Entries, role: Role, out: &mut Vec<f64>) -> f64 {
        let (columns, values) = row;
        out.clear();
        out.extend_from_slice(values);
        match self {
            Self::Cosine => normalise(simd, out),
            Self::Bm25(scoring) if role == Role::Query => {
                for (value, column) in out.iter_mut().zip(columns) {
                    *value *= scoring.idf(*column);
                }
            }
            Self::Bm25(scoring) => {
                let length = values.iter().sum::<f64>() / scoring.mean_length;
                let damping = scoring.k1 * (1.0 - scoring.b + scoring.b * length);
                out.iter_mut().for_each(|count| *count /= *count + damping);
            }
            Self::Sets(_) => out.fill(1.0),
            Self::Product | Self::Euclidean | Self::Squared | Self::Manhattan => {}
        }
        match self {
            Self::Euclidean | Self::Squared => values.iter().fold(0.0, |sum, x| sum + x * x),
            Self::Manhattan | Self::Sets(_) => out.iter().fold(0.0, |sum, value| sum + value.abs()),
            Self::Cosine | Self::Product | Self::Bm25(_) => 0.0,
        }
    }

    /// The mean length of the documents, on which a row's prepared values depend; or else 1.
    pub fn mean_length(&self) -> f64 {
        if let Self::Bm25(scoring) = self { scoring.mean_length } else { 1.0 }
    }

    /// Whether any row's size is other than 0.
    pub fn has_sizes(&self) -> bool {
        !matches!(self, Self::Cosine | Self::Product | Self::Bm25(_))
    }

    /// Whether a column adds [`SparseMetric::shared`] to the overlap, rather than the product.
    pub fn takes_minimum(&self) -> bool {
        matches!(self, Self::Manhattan)
    }

    /// What a column adds to the overlap.
    #[inline(always)]
    pub fn term(&self, query: f64, row: f64) -> f64 {
        if self.takes_minimum() { Self::shared(query, row) } else { query * row }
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
            Self::Cosine => OneLessProduct.sum_bound(distance),
            Self::Bm25(_) => 1.0 - (distance.max(TINY) * SLACK).recip(),
            Self::Euclidean => Euclidean.sum_bound(distance),
            Self::Squared | Self::Manhattan => distance + TINY,
            Self::Product | Self::Sets(_) => distance,
        }
    }

    /// The distance, or NaN if it has to come from [`SparseMetric::precise_distance`].
    #[inline(always)]
    pub fn distance<S: Simd>(&self, overlap: f64x8<S>, query: f64, sizes: f64x8<S>) -> f64x8<S> {
        let splat = |value: f64| f64x8::splat(overlap.simd, value);
        match self {
            Self::Cosine => {
                let mut distances = overlap.to_array();
                distances.iter_mut().for_each(|value| *value = OneLessProduct.finish(-*value));
                distances.simd_into(overlap.simd)
            }
            Self::Product => splat(0.0) - overlap,
            Self::Bm25(_) => splat(1.0) / (overlap + 1.0),
            Self::Euclidean | Self::Squared | Self::Manhattan => {
                let both = sizes + query;
                let sum = both - overlap * 2.0;
                let is_precise = sum.simd_ge(both * CANCELLED + TINY) & sum.simd_lt(f64::INFINITY);
                let distance = if let Self::Euclidean = self { sum.sqrt() } else { sum };
                is_precise.select(distance, splat(IMPRECISE))
            }
            Self::Sets(_) => self.key(overlap, query, sizes),
        }
    }

    /// The dense metric's distance, over the columns that either row has.
    #[inline(never)]
    pub fn precise_distance<S: Isa>(&self, simd: S, query: Entries, row: Entries) -> f64 {
        let mut columns = [query.0, row.0].concat();
        columns.sort();
        columns.dedup();
        let width = columns.len().max(1);
        let metric = match self {
            Self::Cosine => cosine(width, false),
            Self::Squared => minkowski::squared(width),
            Self::Manhattan => Metric::plain(Norm::Manhattan, width),
            Self::Euclidean => Metric::plain(Norm::Euclidean, width),
            Self::Product | Self::Bm25(_) | Self::Sets(_) => return f64::NAN,
        };
        let mut dense = vec![0.0; 4 * width];
        for (out, (own, values)) in dense.chunks_mut(width).zip([query, row]) {
            let mut slots = columns.iter().zip(out);
            for (column, &value) in own.iter().zip(values) {
                slots.find(|slot| slot.0 == column).into_iter().for_each(|slot| *slot.1 = value);
            }
        }
        let (rows, spare) = dense.split_at_mut(2 * width);
        let (query, spare) = spare.split_at_mut(width);
        let points = Points { matrix: Matrix::new(rows, width), metric: &metric };
        points.read(simd, 0, query, Role::Query);
        points.distance(simd, query, 1, spare)
    }
}
