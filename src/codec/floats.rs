//! The `f32` tiles, for data that 8 bits describe poorly.
//!
//! They subtract before they multiply, so nothing cancels: the error is a small share of the
//! distance, plus the rounding of the coordinates. A query's note holds that share, that rounding,
//! and its number of axes. Rows need no note: one that is near a query has much the same length.

use super::tile::{Notes, Probe, Scaled, Tile, UNDERFLOW};
use crate::prelude::*;
use crate::simd::math::{ROUGH_POWER_ERROR, ROUGH_POWER_RANGE, power, rough_power};

/// The part that differs between the `f32` tiles.
pub trait FloatSum: Copy + Sync {
    const FALLBACK_CYCLES: f32 = 1.0 / 5.0;

    fn add<S: Isa>(self, sums: f32x16<S>, gaps: f32x16<S>, probe: &Probe) -> f32x16<S>;

    /// The share of a measure that is uncertain, and the measure of a vector of equal coordinates.
    fn uncertainty(self, axes: f32, coordinate: f32) -> (f32, f32);

    fn measure(self, length: f64) -> f32 {
        length as f32
    }

    /// Sets the cut to the sum that stands for `measure`.
    #[inline(always)]
    fn cut_at(self, probe: &mut Probe, measure: f32) {
        probe.cut = measure;
    }

    /// The least and the greatest measure that each sum may stand for.
    #[inline(always)]
    fn measures<S: Isa>(self, sums: f32x16<S>, _: &Probe) -> [f32x16<S>; 2] {
        [sums; 2]
    }
}

impl<F: FloatSum> Tile for F {
    const PACKING: usize = 1;
    const FALLBACK_CYCLES: f32 = F::FALLBACK_CYCLES;

    #[inline(always)]
    fn encode<S: Isa, const QUERY: bool>(self, _: S, point: &Scaled, out: &mut [u32]) -> Probe {
        let coordinates = point.vectors.as_flattened();
        out.copy_from_slice(bytemuck::cast_slice(coordinates));
        if !QUERY {
            return Default::default();
        }
        let largest = coordinates.iter().fold(0.0, |largest, value| value.abs().max(largest));
        let axes = point.axes as f32;
        let (share, rounding) = self.uncertainty(axes, 2.0 * f32::EPSILON * largest + UNDERFLOW);
        Probe::new([share, rounding, axes], 0)
    }

    fn measure(self, length: f64) -> f32 {
        FloatSum::measure(self, length)
    }

    #[inline(always)]
    fn aim(self, probe: &mut Probe, limit: f32) {
        let [share, rounding, _] = probe.note;
        self.cut_at(probe, (limit + rounding) * (1.0 + share));
    }

    #[inline(always)]
    fn step<S: Isa>(self, sums: u32x16<S>, rows: u32x16<S>, word: u32, probe: &Probe) -> u32x16<S> {
        self.add(sums.bitcast(), rows.bitcast::<f32x16<S>>() - f32::from_bits(word), probe)
            .bitcast()
    }

    #[inline(always)]
    fn estimate<S: Isa>(self, sums: u32x16<S>, _: &Notes, probe: &Probe) -> [f32x16<S>; 2] {
        let [share, rounding, _] = probe.note;
        let [least, most] = self.measures(sums.bitcast(), probe);
        [least * (1.0 + share).recip() - rounding, (most + rounding) * (1.0 + share)]
    }
}

/// The relative error of an `f32` sum of `terms` terms, and of the steps around it.
fn summing_error(terms: f32) -> f32 {
    (terms + 32.0) * f32::EPSILON
}

/// Euclidean lengths.
#[derive(Clone, Copy)]
pub struct Squares;

impl FloatSum for Squares {
    #[inline(always)]
    fn add<S: Isa>(self, sums: f32x16<S>, gaps: f32x16<S>, _: &Probe) -> f32x16<S> {
        gaps.mul_add(gaps, sums)
    }

    fn uncertainty(self, axes: f32, coordinate: f32) -> (f32, f32) {
        (summing_error(0.5 * axes), axes.sqrt() * coordinate)
    }

    #[inline(always)]
    fn cut_at(self, probe: &mut Probe, measure: f32) {
        probe.cut = measure * measure;
    }

    #[inline(always)]
    fn measures<S: Isa>(self, sums: f32x16<S>, _: &Probe) -> [f32x16<S>; 2] {
        [sums.sqrt(); 2]
    }
}

/// Manhattan lengths, or with `MAXIMUM` Chebyshev's.
#[derive(Clone, Copy)]
pub struct Gaps<const MAXIMUM: bool>;

impl<const MAXIMUM: bool> FloatSum for Gaps<MAXIMUM> {
    #[inline(always)]
    fn add<S: Isa>(self, sums: f32x16<S>, gaps: f32x16<S>, _: &Probe) -> f32x16<S> {
        if MAXIMUM { sums.max(gaps.abs()) } else { sums + gaps.abs() }
    }

    fn uncertainty(self, axes: f32, coordinate: f32) -> (f32, f32) {
        let terms = if MAXIMUM { 1.0 } else { axes };
        (summing_error(terms), terms * coordinate)
    }
}

/// Lengths for any other `p`, in units of the limit so that the powers stay in range.
///
/// Below `p = 1` the measure is the sum of powers, without the root: that has a triangle
/// inequality.
#[derive(Clone, Copy)]
pub struct Powers {
    p: f32,
    /// The power of the measure that gives the sum.
    degree: f32,
}

impl Powers {
    pub fn new(p: f64) -> Self {
        Self { p: p as f32, degree: p.max(1.0) as f32 }
    }

    /// Whether `f32` can carry the exponents that this `p` leads to.
    pub fn suit(p: f64) -> bool {
        (0.01..=1000.0).contains(&p)
    }
}

impl FloatSum for Powers {
    const FALLBACK_CYCLES: f32 = 2.0;

    #[inline(always)]
    fn add<S: Isa>(self, sums: f32x16<S>, gaps: f32x16<S>, probe: &Probe) -> f32x16<S> {
        sums + rough_power(gaps.abs(), self.p, probe.aim)
    }

    fn uncertainty(self, axes: f32, coordinate: f32) -> (f32, f32) {
        let (share, rounding) =
            (ROUGH_POWER_ERROR + summing_error(axes), axes.powf(self.degree.recip()));
        let lower = self.p.min(1.0);
        (share + 2.0 * f32::EPSILON.powf(lower), rounding * coordinate.powf(lower))
    }

    fn measure(self, length: f64) -> f32 {
        length.powf(self.p.min(1.0).into()) as f32
    }

    #[inline(always)]
    fn cut_at(self, probe: &mut Probe, measure: f32) {
        (probe.aim, probe.cut) = match measure.is_finite() {
            true => (-self.degree * measure.log2(), 1.0),
            false => (0.0, f32::INFINITY),
        };
    }

    #[inline(always)]
    fn measures<S: Isa>(self, sums: f32x16<S>, probe: &Probe) -> [f32x16<S>; 2] {
        let (root, (low, high)) = (f64::from(self.degree).recip(), sums.widen());
        let unit = (-f64::from(probe.aim) * root).exp2();
        let measures = (power(low, root) * unit).narrow(power(high, root) * unit);
        // A sum at either end of the range says nothing about what lies beyond it.
        let floor = 1e4 * probe.note[2] * (-ROUGH_POWER_RANGE).exp2();
        let splat = |value| f32x16::splat(sums.simd, value);
        [
            sums.simd_lt(floor).select(splat(0.0), measures),
            sums.simd_gt(0.5 * ROUGH_POWER_RANGE.exp2()).select(splat(f32::INFINITY), measures),
        ]
    }
}
