//! Distances.
//!
//! A row is first *prepared* as an `f64` point: cosine scales it to unit length, say. For most
//! metrics the point's leading coordinates lie in a space whose p-norm bounds the distance, and
//! indexes prune there. The distance itself comes from the point's tail, which may be all of it.

mod columns;
mod distance;
pub mod formula;
mod overlap;
mod points;
mod prepare;

use std::sync::Arc;

pub use columns::{Gower, Weights, Whitening};
pub(crate) use distance::{with_formula, with_norm};
use formula::{SetRule, Sets};
pub use overlap::{Bm25, Overlap};
pub use points::Points;
pub use prepare::{Layout, Role};

use crate::data::Domain;
use crate::error::{Error, Result, ensure};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Norm {
    Manhattan,
    Euclidean,
    Chebyshev,
    /// Any other `p > 0`. With `p = 0`, the number of coordinates that are not 0.
    Power(f64),
}

impl Norm {
    pub fn with_p(p: f64) -> Result<Self> {
        ensure!(p > 0.0, "p must be greater than 0, not {p}");
        Ok(match p {
            1.0 => Self::Manhattan,
            2.0 => Self::Euclidean,
            f64::INFINITY => Self::Chebyshev,
            p => Self::Power(p),
        })
    }

    /// The most that a length over `width` columns can exceed its largest coordinate by, or `width`.
    fn growth(self, width: usize) -> f64 {
        match self {
            Self::Power(p) if p < 1.0 => (width as f64).powf(p.recip()),
            _ => width as f64,
        }
    }
}

/// The rows' width, and the greatest of some size that the metric gives them.
///
/// It is found by [`Metric::fitted`], and only bounds depend on it: no distance does.
#[derive(Clone, Copy, Debug)]
pub struct Extent {
    width: usize,
    largest: f64,
}

#[derive(Clone)]
pub enum Metric {
    Minkowski(Norm),
    Weighted(Norm, Arc<Weights>),
    Squared,
    Mahalanobis(Arc<Whitening>, Extent),
    Cosine,
    Correlation,
    InnerProduct(Extent),
    /// On (latitude, longitude) in radians.
    Haversine,
    /// The share of this many columns that differ.
    Hamming(usize),
    /// The same, where the rows are zeros and ones, and so are best screened as bits.
    Flags(usize),
    Boolean(Sets),
    /// With this smoothing.
    Kl(f64, Extent),
    JensenShannon,
    Canberra,
    BrayCurtis,
    /// Holds a 1 for each column.
    NanEuclidean(Arc<Weights>),
    Gower(Arc<Gower>),
}

impl Metric {
    /// The metric with a canonical name, for rows of `width` columns. `number` is `p` or the
    /// smoothing, and `table` has the weights, or whatever else belongs to the columns.
    pub fn named(name: &str, number: f64, table: &[f64], width: usize) -> Result<Self> {
        let extent = Extent { width, largest: f64::INFINITY };
        let sets = |rule| Self::Boolean(Sets { rule, width });
        Ok(match name {
            "minkowski" => {
                let norm = Norm::with_p(number)?;
                ensure!(
                    norm.growth(width) < 1e290,
                    "with p = {number}, distances over {width} columns would overflow: raise p"
                );
                match table {
                    [] => Self::Minkowski(norm),
                    _ => Self::Weighted(norm, Arc::new(Weights::new(table, number, width)?)),
                }
            }
            "sqeuclidean" => Self::Squared,
            "mahalanobis" => Self::Mahalanobis(Arc::new(Whitening::new(table, width)?), extent),
            "cosine" => Self::Cosine,
            "correlation" => Self::Correlation,
            "inner_product" => Self::InnerProduct(extent),
            "haversine" => {
                ensure!(
                    width == 2,
                    "haversine takes 2 columns, latitude and longitude in radians, not {width}"
                );
                Self::Haversine
            }
            "hamming" => Self::Hamming(width),
            "dice" => sets(SetRule::Dice),
            "jaccard" => sets(SetRule::Jaccard),
            "matching" => sets(SetRule::Matching),
            "rogerstanimoto" => sets(SetRule::RogersTanimoto),
            "russellrao" => sets(SetRule::RussellRao),
            "sokalsneath" => sets(SetRule::SokalSneath),
            "yule" => sets(SetRule::Yule),
            "kl" => {
                ensure!(
                    number == 0.0 || (1e-100..=1.0).contains(&number),
                    "smoothing must be 0, or from 1e-100 to 1, not {number}"
                );
                Self::Kl(number, extent)
            }
            "jensenshannon" => Self::JensenShannon,
            "canberra" => Self::Canberra,
            "braycurtis" => Self::BrayCurtis,
            "nan_euclidean" => {
                Self::NanEuclidean(Arc::new(Weights::new(&vec![1.0; width], 2.0, width)?))
            }
            "gower" => Self::Gower(Arc::new(Gower::new(table, width)?)),
            _ => return Err(Error::Invalid(format!("unknown metric {name:?}"))),
        })
    }

    /// The values that a table called `name` may hold, if no distance is to overflow.
    pub fn domain<'a>(&self, name: &'a str, width: usize) -> Domain<'a> {
        let room = 0.25 * f64::MAX / width as f64;
        let largest = match self {
            Self::Minkowski(norm) => 0.25 * f64::MAX / norm.growth(width),
            Self::Weighted(norm, weights) => 0.25 * f64::MAX / norm.growth(width) / weights.gain,
            Self::Mahalanobis(whitening, _) => room / whitening.gain,
            Self::Gower(gower) => room / gower.gain,
            Self::Squared | Self::InnerProduct(_) => 0.5 * room.sqrt(),
            _ => room,
        };
        Domain {
            has_negatives: !matches!(self, Self::Kl(..) | Self::JensenShannon),
            has_missing: matches!(self, Self::NanEuclidean(_) | Self::Gower(_)),
            ..Domain::up_to(name, largest)
        }
    }

    /// [`Metric::domain`], less the values that can only be in the wrong unit. Queries and new rows
    /// must be in it. The rows of a stored index need not be, so that the index always opens.
    pub fn input_domain<'a>(&self, name: &'a str, width: usize) -> Domain<'a> {
        Domain { is_geographic: matches!(self, Self::Haversine), ..self.domain(name, width) }
    }

    /// Whether a distance can be below 0.
    pub fn is_signed(&self) -> bool {
        matches!(self, Self::InnerProduct(_))
    }

    /// Whether a row has the same point as a query that equals it.
    pub fn is_symmetric(&self) -> bool {
        !matches!(self, Self::InnerProduct(_) | Self::Kl(..))
    }

    /// The norm in which points are compared, if there is one.
    #[inline(always)]
    pub fn norm(&self) -> Option<Norm> {
        match *self {
            // Below p = 1, no triangle inequality covers the rounding of the scaled columns.
            Self::Weighted(Norm::Power(p), _) if p < 1.0 => None,
            Self::Minkowski(norm) | Self::Weighted(norm, _) => Some(norm),
            Self::Hamming(_) => Some(Norm::Power(0.0)),
            Self::Kl(0.0, _)
            | Self::Flags(_)
            | Self::Boolean(_)
            | Self::Canberra
            | Self::BrayCurtis
            | Self::NanEuclidean(_)
            | Self::Gower(_) => None,
            _ => Some(Norm::Euclidean),
        }
    }

    /// Where points are packed bits, the distance between them that bounds this one.
    pub fn sets(&self) -> Option<Sets> {
        match *self {
            Self::Boolean(sets) => Some(sets),
            Self::Flags(width) => Some(Sets { rule: SetRule::Matching, width }),
            _ => None,
        }
    }

    /// A rough time for each column of an exact distance, in nanoseconds.
    pub fn column_cost(&self) -> f64 {
        match self {
            Self::JensenShannon
            | Self::Minkowski(Norm::Power(_))
            | Self::Weighted(Norm::Power(_), _) => 0.6,
            Self::Canberra | Self::BrayCurtis | Self::NanEuclidean(_) | Self::Gower(_) => 0.1,
            _ => 0.05,
        }
    }
}
