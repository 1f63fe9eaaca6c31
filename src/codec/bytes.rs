//! The 8-bit tiles.
//!
//! A point is rounded to codes, and the norm of its rounding error is noted. By the triangle
//! inequality, two points are no nearer than their rounded forms, less both errors.

use super::tile::{Notes, Probe, Scaled, Tile, UNDERFLOW};
use crate::prelude::*;

/// Covers the dozen `f32` roundings between the integer sum and the comparison.
const SLACK: f32 = 16.0 * f32::EPSILON;
/// Stands for an infinite limit: beyond any length in normalised units, and its square is finite.
const FAR: f32 = 1e18;

/// Stores codes as bytes: a row's with 128 added, a query's as they are.
#[inline(always)]
fn store<S: Simd>(codes: i32x16<S>, offset: i32, words: &mut [u32]) {
    let (codes, mut bytes) = ((codes + offset).to_array(), [0u8; 16]);
    for lane in 0..16 {
        bytes[lane] = codes[lane] as u8;
    }
    words.copy_from_slice(&bytemuck::cast::<_, [u32; 4]>(bytes));
}

#[inline(always)]
fn floats<S: Simd>(sums: u32x16<S>) -> f32x16<S> {
    sums.cast_signed().to_float()
}

/// Euclidean lengths from a dot product. Each point has its own step.
///
/// A note is the step, the squared length less the squared error, and the error.
#[derive(Clone, Copy)]
pub struct Dot;

impl Tile for Dot {
    const PACKING: usize = 4;
    const FALLBACK_CYCLES: f32 = 1.0 / 24.0;

    #[inline(always)]
    fn encode<S: Isa, const QUERY: bool>(self, simd: S, point: &Scaled, out: &mut [u32]) -> Probe {
        let mut largest = f32x16::splat(simd, 1e-12);
        for &values in &point.vectors {
            largest = largest.max(f32x16::simd_from(simd, values).abs());
        }
        let step = largest.reduce_max() / if QUERY { S::QUERY_CODE_MAX } else { 127.0 };
        let mut errors = f32x16::splat(simd, 0.0);
        let [mut sum, mut squares] = [i32x16::splat(simd, 0); 2];
        for (&values, words) in point.vectors.iter().zip(out.chunks_exact_mut(4)) {
            let values = f32x16::simd_from(simd, values);
            let rounded = (values * step.recip()).round_ties_even();
            let error = rounded.mul_add(-step, values);
            errors = error.mul_add(error, errors);
            let codes: i32x16<S> = rounded.to_int();
            (sum, squares) = (sum + codes, squares + codes * codes);
            store(codes, if QUERY { 0 } else { 128 }, words);
        }
        let square = step * step * squares.reduce_sum() as f32;
        let error = errors.reduce_sum().sqrt()
            * (1.0 + SLACK + point.axes as f32 * f32::EPSILON / 16.0)
            + SLACK * square.sqrt()
            + UNDERFLOW;
        let base = square * (1.0 - SLACK) - if QUERY { 0.0 } else { error * error * (1.0 + SLACK) };
        Probe::new([step, base, error], sum.reduce_sum().wrapping_mul(-S::ROW_BIAS) as u32)
    }

    #[inline(always)]
    fn aim(self, probe: &mut Probe, limit: f32) {
        let [_, base, error] = probe.note;
        let reach = (limit.min(FAR) + error) * (1.0 + SLACK);
        (probe.aim, probe.cut) = (-2.0 * reach, reach * reach - base);
    }

    #[inline(always)]
    fn step<S: Isa>(self, sums: u32x16<S>, rows: u32x16<S>, word: u32, _: &Probe) -> u32x16<S> {
        sums.simd.dot4(sums.bitcast(), rows.bitcast(), word).bitcast()
    }

    /// `|q - x|² <= (reach + error)²`, with all that depends on the row moved to the left.
    #[inline(always)]
    fn score<S: Isa>(self, sums: u32x16<S>, notes: &Notes, probe: &Probe) -> f32x16<S> {
        let errors = f32x16::simd_from(sums.simd, notes[2]);
        let dot = floats(sums) * f32x16::simd_from(sums.simd, notes[0]);
        dot.mul_add(-2.0 * probe.note[0], errors.mul_add(probe.aim, notes[1]))
    }

    #[inline(always)]
    fn estimate<S: Isa>(self, sums: u32x16<S>, notes: &Notes, probe: &Probe) -> [f32x16<S>; 2] {
        let errors = f32x16::simd_from(sums.simd, notes[2]);
        let squares = errors.mul_add(errors, notes[1]) + probe.note[1];
        let dot = floats(sums) * f32x16::simd_from(sums.simd, notes[0]);
        let square = dot.mul_add(-2.0 * probe.note[0], squares).max(0.0);
        let errors = errors + probe.note[2];
        [square.sqrt() - errors, squares.abs().mul_add(4.0 * SLACK, square).sqrt() + errors]
    }
}

/// Manhattan lengths, or with `MAXIMUM` Chebyshev's. All points share one step, and coordinates
/// are clamped to ±1, which only shortens distances.
///
/// A note is the sum of the codes, the length that clamping took, and the rounding error in steps.
#[derive(Clone, Copy)]
pub struct Gaps<const MAXIMUM: bool>;

const STEPS: f32 = 127.0;

impl<const MAXIMUM: bool> Gaps<MAXIMUM> {
    /// The distance between the codes.
    #[inline(always)]
    fn steps<S: Isa>(sums: u32x16<S>, notes: &Notes, probe: &Probe) -> f32x16<S> {
        if MAXIMUM {
            let pairs = sums.bitcast::<u8x64<S>>().max((sums >> 16).bitcast::<u8x64<S>>());
            let pairs: u32x16<S> = pairs.bitcast();
            floats((pairs & 0xff).max((pairs >> 8) & 0xff))
        } else {
            // |a - b| = 2 max(a, b) - a - b, and every number here is a whole one.
            let codes = u32x16::from_bytes(f32x16::simd_from(sums.simd, notes[0]).to_bytes());
            floats(sums + sums - codes - probe.note[0].to_bits())
        }
    }
}

impl<const MAXIMUM: bool> Tile for Gaps<MAXIMUM> {
    const PACKING: usize = 4;
    const FALLBACK_CYCLES: f32 = 1.0 / 16.0;

    #[inline(always)]
    fn encode<S: Isa, const QUERY: bool>(self, simd: S, point: &Scaled, out: &mut [u32]) -> Probe {
        let [mut errors, mut excess] = [f32x16::splat(simd, 0.0); 2];
        let mut sum = i32x16::splat(simd, 0);
        for (&values, words) in point.vectors.iter().zip(out.chunks_exact_mut(4)) {
            let values = f32x16::simd_from(simd, values) * STEPS;
            let clamped = values.max(-STEPS).min(STEPS);
            let rounded = clamped.round_ties_even();
            let (error, lost) = ((clamped - rounded).abs(), (values - clamped).abs());
            (errors, excess) = match MAXIMUM {
                true => (errors.max(error), excess.max(lost)),
                false => (errors + error, excess + lost),
            };
            let codes: i32x16<S> = rounded.to_int();
            sum += codes;
            store(codes, 128, words);
        }
        let (error, excess, terms) = match MAXIMUM {
            true => (errors.reduce_max(), excess.reduce_max(), 1.0),
            false => (errors.reduce_sum(), excess.reduce_sum(), point.axes as f32),
        };
        let error = error * (1.0 + terms * f32::EPSILON) + terms * STEPS * SLACK;
        let start = if MAXIMUM { 0 } else { -S::ROW_BIAS * point.axes.next_multiple_of(4) as i32 };
        Probe::new([f32::from_bits(sum.reduce_sum() as u32), excess, error], start as u32)
    }

    #[inline(always)]
    fn aim(self, probe: &mut Probe, limit: f32) {
        probe.cut = (limit * STEPS + probe.note[2]) * (1.0 + SLACK);
    }

    #[inline(always)]
    fn step<S: Isa>(self, sums: u32x16<S>, rows: u32x16<S>, word: u32, _: &Probe) -> u32x16<S> {
        let rows: u8x64<S> = rows.bitcast();
        let query: u8x64<S> = u32x16::splat(sums.simd, word).bitcast();
        if MAXIMUM {
            sums.bitcast::<u8x64<S>>().max(rows.max(query) - rows.min(query)).bitcast()
        } else {
            sums.simd.dot4(sums.bitcast(), rows.max(query), 0x0101_0101).bitcast()
        }
    }

    #[inline(always)]
    fn score<S: Isa>(self, sums: u32x16<S>, notes: &Notes, probe: &Probe) -> f32x16<S> {
        Self::steps(sums, notes, probe) - f32x16::simd_from(sums.simd, notes[2])
    }

    #[inline(always)]
    fn estimate<S: Isa>(self, sums: u32x16<S>, notes: &Notes, probe: &Probe) -> [f32x16<S>; 2] {
        let steps = Self::steps(sums, notes, probe);
        let errors = f32x16::simd_from(sums.simd, notes[2]) + probe.note[2];
        let excess = f32x16::simd_from(sums.simd, notes[1]) + probe.note[1];
        [(steps - errors) * STEPS.recip(), (steps + errors + excess) * ((1.0 + SLACK) / STEPS)]
    }
}

/// Counts the coordinates that differ. Equal values get equal codes, so the count is never too
/// high, and for category numbers up to 255 it is exact.
#[derive(Clone, Copy)]
pub struct Mismatches;

impl Tile for Mismatches {
    const PACKING: usize = 4;
    const FALLBACK_CYCLES: f32 = 1.0 / 5.0;

    #[inline(always)]
    fn encode<S: Isa, const QUERY: bool>(self, simd: S, point: &Scaled, out: &mut [u32]) -> Probe {
        for (&values, words) in point.vectors.iter().zip(out.chunks_exact_mut(4)) {
            let values = f32x16::simd_from(simd, values);
            let is_small = values.abs().simd_lt(1e6) & values.simd_eq(values.floor());
            let mixed = (values.to_bits() * 0x9e37_79b1) >> 24;
            store(is_small.select(values.to_int(), mixed.cast_signed()), 0, words);
        }
        Probe::new([0.0; 3], ((128 - S::ROW_BIAS) * point.axes.next_multiple_of(4) as i32) as u32)
    }

    #[inline(always)]
    fn aim(self, probe: &mut Probe, limit: f32) {
        probe.cut = limit;
    }

    #[inline(always)]
    fn step<S: Isa>(self, sums: u32x16<S>, rows: u32x16<S>, word: u32, _: &Probe) -> u32x16<S> {
        let differing = (rows ^ word).bitcast::<u8x64<S>>().min(1);
        sums.simd.dot4(sums.bitcast(), differing, 0x0101_0101).bitcast()
    }

    #[inline(always)]
    fn score<S: Isa>(self, sums: u32x16<S>, _: &Notes, _: &Probe) -> f32x16<S> {
        floats(sums)
    }

    #[inline(always)]
    fn estimate<S: Isa>(self, sums: u32x16<S>, _: &Notes, _: &Probe) -> [f32x16<S>; 2] {
        [floats(sums), floats(sums) + 0.5]
    }
}
