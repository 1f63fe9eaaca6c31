//! The distance along a sphere between two places, given as latitude and longitude in degrees.

use super::formula::*;
use super::haversine::{Haversine, place, small_angle, traits};
use super::*;
use crate::data::ColumnLimits;
use crate::prelude::*;

pub const ENTRIES: &[Entry] =
    &[Entry::new(&["great_circle"], build).taking(&[("radius", Shape::Number)])];

/// The Earth's mean radius in kilometres, as the IUGG defines it.
const EARTH: f64 = 6371.0088;
const DEGREE: f64 = std::f64::consts::PI / 180.0;
const DEGREES: ColumnLimits = ColumnLimits {
    largest: [90.0 * (1.0 + 1e-6), 720.0],
    advice: "great_circle takes a latitude up to 90 and then a longitude, in degrees",
};

#[derive(Clone, Copy)]
pub struct GreatCircle {
    radius: f64,
}

fn build(params: &Params) -> Result<AnyMetric> {
    let radius = params.number("radius", EARTH);
    let is_valid = (1e-100..=1e100).contains(&radius);
    ensure!(is_valid, "radius must be from 1e-100 to 1e100, not {radius}");
    Metric::new(GreatCircle { radius }, traits("great_circle", params.width, &DEGREES)?).into()
}

impl Distance for GreatCircle {
    #[inline(always)]
    fn formula(&self) -> impl Formula {
        *self
    }

    #[inline(always)]
    fn pruning_radius(&self, query: &[f64], distance: f64) -> f64 {
        Haversine.pruning_radius(query, distance / self.radius)
    }

    #[inline(always)]
    fn prepare<S: Isa>(&self, _: S, source: Source, point: &mut [f64]) {
        place(source, DEGREE, point);
    }

    #[inline(always)]
    fn precise_distance<S: Isa, T: Element>(&self, _: S, query: &[f64], tail: &[T]) -> f64 {
        self.radius * small_angle(query, tail, DEGREE)
    }
}

impl Formula for GreatCircle {
    #[inline(always)]
    fn term<S: Simd>(self, query: f64x8<S>, row: f64x8<S>) -> f64x8<S> {
        Haversine.term(query, row)
    }

    #[inline(always)]
    fn finish(self, sum: f64) -> f64 {
        self.radius * Haversine.finish(sum)
    }

    #[inline(always)]
    fn sum_bound(self, distance: f64) -> f64 {
        Haversine.sum_bound(distance / self.radius)
    }
}
