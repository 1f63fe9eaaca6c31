//! Distances. Each family of metrics has a file, and is registered below.
//!
//! A row is first *prepared* as an `f64` point: cosine scales it to unit length, say. A point's
//! leading coordinates, its *axes*, lie in a space where a simple [`Bound`] holds, and indexes
//! prune there. The distance itself comes from the point's *tail*, which may be all of it.

mod catalog;
mod definition;
pub mod formula;
mod points;

// The families.
mod angular;
mod discrete;
mod great_circle;
mod haversine;
mod histogram;
mod mahalanobis;
mod minkowski;
mod missing;
mod relative;
mod sparse;

pub use catalog::{AnyMetric, Entry, Growth, Params, Shape};
pub use definition::{Bound, Distance, Form, Layout, Metric, Role, Source, Traits};
pub use discrete::{SetRule, Sets};
pub use formula::Norm;
pub(crate) use formula::with_norm;
pub use points::{Points, Table};
pub use sparse::SparseMetric;

use formula::{Chebyshev, Euclidean, Manhattan, Power};

/// Makes [`Kind`], [`with_kind!`] and the catalog from each family's module and its distances.
macro_rules! register {
    ($d:tt $($family:ident { $($variant:ident($type:ty)),* })*) => {
        /// Every metric that has a name.
        pub fn catalog() -> impl Iterator<Item = &'static Entry> {
            [$($family::ENTRIES),*].into_iter().flatten()
        }

        #[derive(Clone)]
        pub enum Kind {
            $($($variant($type),)*)*
        }

        $($(impl From<$type> for Kind {
            fn from(distance: $type) -> Self {
                Self::$variant(distance)
            }
        })*)*

        /// Evaluates the body with the metric's [`Distance`], in its own type.
        macro_rules! with_kind {
            ($d metric:expr, |$d distance:ident| $d body:expr) => {
                match &$d metric.kind {
                    $($($crate::metric::Kind::$variant($d distance) => $d body,)*)*
                }
            };
        }
        pub(crate) use with_kind;
    };
}

// The `$` lets the macro above define a macro of its own.
register! { $
    minkowski {
        L1(minkowski::Plain<Manhattan>), WeightedL1(minkowski::Weighted<Manhattan>),
        L2(minkowski::Plain<Euclidean>), WeightedL2(minkowski::Weighted<Euclidean>),
        Max(minkowski::Plain<Chebyshev>), WeightedMax(minkowski::Weighted<Chebyshev>),
        Lp(minkowski::Plain<Power>), WeightedLp(minkowski::Weighted<Power>),
        Squared(minkowski::Squared)
    }
    mahalanobis { Mahalanobis(mahalanobis::Mahalanobis) }
    angular { Cosine(angular::Cosine), InnerProduct(angular::InnerProduct) }
    haversine { Haversine(haversine::Haversine) }
    great_circle { GreatCircle(great_circle::GreatCircle) }
    discrete { Hamming(discrete::Hamming), Sets(discrete::Sets) }
    histogram { Kl(histogram::Kl), JensenShannon(histogram::JensenShannon) }
    relative { Canberra(relative::Canberra), BrayCurtis(relative::BrayCurtis) }
    missing { NanEuclidean(missing::NanEuclidean), Gower(missing::Gower) }
    sparse {}
}
