//! Distances.
//!
//! A row is first *prepared* as an `f64` point: cosine scales it to unit length, say. The point's
//! leading coordinates lie in a space whose p-norm bounds the distance, and indexes prune there.

pub mod formula;
mod points;

use formula::{Arc, Chebyshev, Euclidean, Formula, Power, Rescaled, SLACK};
pub use points::Points;

use crate::data::{Domain, Element};
use crate::error::{Error, Result, ensure};
use crate::simd::*;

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
}

#[derive(Clone, Debug, PartialEq)]
pub enum Metric {
    Minkowski(Norm),
    Cosine,
    /// On (latitude, longitude) in radians.
    Haversine,
    /// The share of this many columns that differ.
    Hamming(usize),
}

/// Evaluates the body with `$formula` bound to the [`Formula`] of a norm.
macro_rules! with_norm {
    ($norm:expr, $formula:ident => $body:expr) => {{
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
        match *$metric {
            Metric::Minkowski(norm) => $crate::metric::with_norm!(norm, $formula => $body),
            Metric::Cosine => { let $formula = all::Cosine; $body }
            Metric::Haversine => { let $formula = all::Arc; $body }
            Metric::Hamming(width) => { let $formula = all::Hamming(width as f64); $body }
        }
    }};
}
pub(crate) use with_formula;

impl Metric {
    /// The metric with a canonical name, for rows of `width` columns.
    pub fn named(name: &str, p: f64, width: usize) -> Result<Self> {
        match name {
            "minkowski" => {
                let norm = Norm::with_p(p)?;
                ensure!(
                    (width as f64).powf(p.recip()) < 1e290,
                    "with p = {p}, distances over {width} columns would overflow: raise p"
                );
                Ok(Self::Minkowski(norm))
            }
            "cosine" => Ok(Self::Cosine),
            "hamming" => Ok(Self::Hamming(width)),
            "haversine" => {
                ensure!(
                    width == 2,
                    "haversine takes 2 columns, latitude and longitude in radians, not {width}"
                );
                Ok(Self::Haversine)
            }
            _ => Err(Error::Invalid(format!("unknown metric {name:?}"))),
        }
    }

    /// The values that a table called `name` may hold, if no distance is to overflow.
    pub fn domain<'a>(&self, name: &'a str, width: usize) -> Domain<'a> {
        let growth = match *self {
            Self::Minkowski(Norm::Power(p)) if p < 1.0 => (width as f64).powf(p.recip()),
            _ => width as f64,
        };
        Domain { name, largest: 0.25 * f64::MAX / growth }
    }

    /// The norm in which points are compared.
    #[inline(always)]
    pub fn norm(&self) -> Norm {
        match *self {
            Self::Minkowski(norm) => norm,
            Self::Cosine | Self::Haversine => Norm::Euclidean,
            Self::Hamming(_) => Norm::Power(0.0),
        }
    }

    /// No row within `distance` has a point farther away than this, in [`Metric::norm`].
    #[inline(always)]
    pub fn reach(&self, distance: f64) -> f64 {
        match self {
            // A root is not rounded correctly, and may fall below the largest gap.
            Self::Minkowski(Norm::Power(_)) => distance * SLACK + f64::MIN_POSITIVE,
            Self::Minkowski(_) => distance,
            Self::Cosine => (2.0 * distance.max(0.0)).sqrt() * SLACK + 1e-14,
            Self::Haversine => Arc::chord_bound(distance),
            Self::Hamming(width) => formula::Hamming(*width as f64).sum_bound(distance),
        }
    }

    /// Whether a point is just its row.
    #[inline(always)]
    pub fn is_plain(&self) -> bool {
        matches!(self, Self::Minkowski(_) | Self::Hamming(_))
    }

    /// The length of a point, for rows of `width` columns.
    #[inline(always)]
    pub fn point_width(&self, width: usize) -> usize {
        if *self == Self::Haversine { 6 } else { width }
    }

    /// How many leading coordinates of a point the norm and the formula look at.
    #[inline(always)]
    pub fn axes(&self, point_width: usize) -> usize {
        if *self == Self::Haversine { 3 } else { point_width }
    }

    /// Turns the row at the start of `point` into its point.
    #[inline(always)]
    pub fn prepare<S: Isa>(&self, simd: S, point: &mut [f64]) {
        match self {
            Self::Minkowski(_) | Self::Hamming(_) => {}
            Self::Cosine => normalise(simd, point),
            Self::Haversine => {
                let (latitude, longitude) = (point[0], point[1]);
                let ((height, radius), (y, x)) = (latitude.sin_cos(), longitude.sin_cos());
                point.copy_from_slice(&[
                    radius * x,
                    radius * y,
                    height,
                    latitude,
                    longitude,
                    radius,
                ]);
            }
        }
    }

    /// The distance between two points.
    pub fn distance<S: Isa, T: Element>(&self, simd: S, query: &[f64], point: &[T]) -> f64 {
        outlined!(simd, {
            let axes = &query[..self.axes(query.len())];
            let distance = with_formula!(self, f => f.finish(f.along_row(simd, axes, point)));
            if distance.is_nan() { self.careful_distance(simd, query, point) } else { distance }
        })
    }

    /// The distance where [`Formula::finish`] declines to give it.
    pub fn careful_distance<S: Isa, T: Element>(&self, simd: S, query: &[f64], point: &[T]) -> f64 {
        outlined!(
            simd,
            match *self {
                Self::Minkowski(Norm::Power(p)) => rescaled(simd, Power(p), query, point),
                Self::Minkowski(_) | Self::Hamming(_) => rescaled(simd, Euclidean, query, point),
                Self::Cosine => {
                    // Parallel rows differ by the rounding of their unit vectors alone.
                    let distance = 0.5 * Euclidean.along_row(simd, query, point);
                    if distance < 1e-30 { 0.0 } else { distance }
                }
                Self::Haversine => {
                    let haversine =
                        |axis: usize| (0.5 * (query[axis] - point[axis].into())).sin().powi(2);
                    let square = haversine(3) + query[5] * point[5].into() * haversine(4);
                    2.0 * square.max(0.0).sqrt().asin()
                }
            }
        )
    }
}

#[inline(always)]
fn rescaled<S: Simd, T: Element>(simd: S, norm: impl Formula, query: &[f64], point: &[T]) -> f64 {
    let largest = Chebyshev.along_row(simd, query, point);
    if largest == 0.0 {
        return 0.0;
    }
    let formula = Rescaled { norm, largest };
    formula.finish(formula.along_row(simd, query, point))
}

/// Scales a point to unit length. A zero point stays zero, and so is at 1 from everything.
fn normalise<S: Isa>(simd: S, point: &mut [f64]) {
    outlined!(
        simd,
        loop {
            let length = Euclidean.finish(-formula::Cosine.along_row(simd, point, point));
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
