//! Each metric's formula, and the distance between two points' tails.

use super::formula::{Chebyshev, Euclidean, Formula, Rescaled};
use super::{Metric, Norm};
use crate::data::Element;
use crate::simd::*;

/// Evaluates the body with `$formula` bound to the [`Formula`] of a norm.
macro_rules! with_norm {
    ($norm:expr, |$formula:ident| $body:expr) => {{
        use $crate::metric::{Norm, formula as all};
        match $norm {
            Norm::Manhattan => {
                let $formula = all::Manhattan;
                $body
            }
            Norm::Euclidean => {
                let $formula = all::Euclidean;
                $body
            }
            Norm::Chebyshev => {
                let $formula = all::Chebyshev;
                $body
            }
            Norm::Power(p) => {
                let $formula = all::Power(p);
                $body
            }
        }
    }};
}
pub(crate) use with_norm;

/// Evaluates the body with `$formula` bound to the [`Formula`] of a metric.
macro_rules! with_formula {
    ($metric:expr, $formula:ident => $body:expr) => {{
        use $crate::metric::{Metric, formula as all};
        macro_rules! with {
            ($value:expr) => {{
                let $formula = $value;
                $body
            }};
        }
        match $metric {
            Metric::Minkowski(norm) => $crate::metric::with_norm!(*norm, |$formula| $body),
            Metric::Weighted(norm, columns) => {
                $crate::metric::with_norm!(*norm, |norm| with!(columns.formula(norm)))
            }
            Metric::Squared => with!(all::Squared),
            Metric::Mahalanobis(..) => with!(all::Blurred),
            Metric::Cosine | Metric::Correlation => with!(all::Cosine),
            Metric::InnerProduct(_) => with!(all::Product),
            Metric::Haversine => with!(all::Arc),
            Metric::Hamming(width) | Metric::Flags(width) => with!(all::Hamming(*width as f64)),
            Metric::Boolean(sets) => with!(*sets),
            Metric::Kl(..) => with!(all::Divergence),
            Metric::JensenShannon => with!(all::JensenShannon),
            Metric::Canberra => with!(all::Canberra),
            Metric::BrayCurtis => with!(all::BRAY_CURTIS),
            Metric::NanEuclidean(ones) => with!(ones.with_missing()),
            Metric::Gower(columns) => with!(columns.formula()),
        }
    }};
}
pub(crate) use with_formula;

impl Metric {
    /// The part of a tail that the formula reads.
    #[inline(always)]
    pub fn compared<'a>(&self, tail: &'a [f64]) -> &'a [f64] {
        match self {
            Self::Haversine => &tail[..3],
            Self::Mahalanobis(whitening, _) => &tail[..whitening.map.outputs + 1],
            _ => tail,
        }
    }

    /// The distance between the tails of two points.
    pub fn distance<S: Isa, T: Element>(&self, simd: S, query: &[f64], tail: &[T]) -> f64 {
        outlined!(simd, {
            let compared = self.compared(query);
            let distance = with_formula!(self, f => f.finish(f.along_row(simd, compared, tail)));
            if distance.is_nan() { self.careful_distance(simd, query, tail) } else { distance }
        })
    }

    /// The distance where [`Formula::finish`] declines to give it.
    pub fn careful_distance<S: Isa, T: Element>(&self, simd: S, query: &[f64], tail: &[T]) -> f64 {
        outlined!(simd, {
            // Those metrics that need the rows themselves keep them at the end.
            let gaps = |width: usize| -> Vec<f64> {
                let pairs = query[query.len() - width..].iter().zip(&tail[tail.len() - width..]);
                pairs.map(|(query, &row)| query - row.into()).collect()
            };
            match self {
                Self::Weighted(norm, columns) => {
                    let mut gaps = gaps(query.len());
                    gaps.iter_mut().zip(&columns.scales).for_each(|(gap, scale)| *gap *= scale);
                    length(simd, *norm, &gaps)
                }
                Self::Mahalanobis(whitening, _) => {
                    let mut whitened = vec![0.0; whitening.map.outputs];
                    whitening.map.apply_with(simd, &gaps(whitening.map.inputs), &mut whitened);
                    length(simd, Norm::Euclidean, &whitened)
                }
                Self::NanEuclidean(_) => {
                    let mut gaps = gaps(query.len());
                    gaps.retain(|gap| !gap.is_nan());
                    let factor = (query.len() as f64 / gaps.len() as f64).sqrt();
                    if gaps.is_empty() {
                        factor
                    } else {
                        factor * length(simd, Norm::Euclidean, &gaps)
                    }
                }
                Self::Cosine | Self::Correlation => {
                    // Parallel rows differ by the rounding of their unit vectors alone.
                    let distance = 0.5 * Euclidean.along_row(simd, query, tail);
                    if distance < 1e-30 { 0.0 } else { distance }
                }
                Self::Haversine => {
                    let haversine =
                        |axis: usize| libm::sin(0.5 * (query[axis] - tail[axis].into())).powi(2);
                    let square = haversine(3) + query[5] * tail[5].into() * haversine(4);
                    2.0 * libm::asin(square.max(0.0).sqrt())
                }
                _ => rescaled(simd, self.norm().unwrap_or(Norm::Euclidean), query, tail),
            }
        })
    }
}

fn length<S: Isa>(simd: S, norm: Norm, gaps: &[f64]) -> f64 {
    outlined!(simd, rescaled(simd, norm, gaps, &vec![0u8; gaps.len()]))
}

#[inline(always)]
fn rescaled<S: Simd, T: Element>(simd: S, norm: Norm, query: &[f64], tail: &[T]) -> f64 {
    let largest = Chebyshev.along_row(simd, query, tail);
    if largest == 0.0 {
        return 0.0;
    }
    with_norm!(norm, |norm| {
        let formula = Rescaled { norm, largest };
        formula.finish(formula.along_row(simd, query, tail))
    })
}
