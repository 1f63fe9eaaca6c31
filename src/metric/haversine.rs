//! The angle between two places on a sphere, given as latitude and longitude in radians.
//!
//! A point is the place's unit vector, its latitude and longitude, and the cosine of its latitude.

use std::f64::consts::{FRAC_PI_2, PI};

use super::formula::*;
use super::*;
use crate::data::ColumnLimits;
use crate::prelude::*;

pub const ENTRIES: &[Entry] = &[Entry::new(&["haversine"], |params| {
    Metric::new(Haversine, traits("haversine", params.width, &RADIANS)?).into()
})];

/// There is room for float32's rounding, and for a longitude that has been unwrapped.
const RADIANS: ColumnLimits = ColumnLimits {
    largest: [FRAC_PI_2 * (1.0 + 1e-6), 4.0 * PI],
    advice: "haversine takes a latitude up to π/2 and then a longitude, in radians: convert \
             degrees with np.radians, or use metric='great_circle'",
};

const LATITUDE: usize = 3;
const LONGITUDE: usize = 4;
const COS_LATITUDE: usize = 5;

pub fn traits(name: &str, width: usize, limits: &'static ColumnLimits) -> Result<Traits> {
    ensure!(width == 2, "{name} takes 2 columns, latitude and longitude, not {width}");
    let mut traits = Traits::new(width, Form::Prepared, Bound::Norm(Norm::Euclidean));
    traits.layout = Layout { axes: 3, tail: 0, compared: 3, width: 6 };
    traits.domain.limits = Some(limits);
    Ok(traits)
}

/// Makes the point of a place whose angles are in a `unit` of so many radians.
#[inline(always)]
pub fn place(source: Source, unit: f64, point: &mut [f64]) {
    source.read(point);
    let (latitude, longitude) = (point[0], point[1]);
    let ((z, radius), (y, x)) = (libm::sincos(unit * latitude), libm::sincos(unit * longitude));
    point.copy_from_slice(&[radius * x, radius * y, z, latitude, longitude, radius]);
}

/// The angle between two such points by the haversine formula, which is precise when they are
/// close.
#[inline(always)]
pub fn small_angle<T: Element>(query: &[f64], point: &[T], unit: f64) -> f64 {
    let haversine = |at: usize| libm::sin(0.5 * unit * (query[at] - point[at].into())).powi(2);
    let cosines = query[COS_LATITUDE] * point[COS_LATITUDE].into();
    2.0 * libm::asin((haversine(LATITUDE) + cosines * haversine(LONGITUDE)).max(0.0).sqrt())
}

#[derive(Clone, Copy)]
pub struct Haversine;

impl Distance for Haversine {
    #[inline(always)]
    fn formula(&self) -> impl Formula {
        Self
    }

    /// The chord of the angle, or a little more: the sine's series is cut after a positive term.
    #[inline(always)]
    fn pruning_radius(&self, _: &[f64], angle: f64) -> f64 {
        let angle = angle.min(PI);
        let square = angle * angle;
        angle * (1.0 - square / 24.0 * (1.0 - square / 80.0)) * SLACK + 1e-14
    }

    #[inline(always)]
    fn prepare<S: Isa>(&self, _: S, source: Source, point: &mut [f64]) {
        place(source, 1.0, point);
    }

    #[inline(always)]
    fn precise_distance<S: Isa, T: Element>(&self, _: S, query: &[f64], tail: &[T]) -> f64 {
        small_angle(query, tail, 1.0)
    }
}

impl Formula for Haversine {
    #[inline(always)]
    fn term<S: Simd>(self, query: f64x8<S>, row: f64x8<S>) -> f64x8<S> {
        Euclidean.term(query, row)
    }

    /// A short chord has lost digits to the rounding of its ends.
    #[inline(always)]
    fn finish(self, sum: f64) -> f64 {
        if sum < 1e-4 { IMPRECISE } else { 2.0 * libm::asin((0.5 * sum.sqrt()).min(1.0)) }
    }

    #[inline(always)]
    fn sum_bound(self, distance: f64) -> f64 {
        Euclidean.sum_bound(self.pruning_radius(&[], distance))
    }
}
