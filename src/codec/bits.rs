//! The tile for packed bits.

use super::tile::{Notes, Probe, Scaled, Tile};
use crate::metric::{SetRule, Sets};
use crate::prelude::*;

/// Covers the few roundings between the counts and the distance.
const SLACK: f32 = 8.0 * f32::EPSILON;

/// Counts the bits that two points share. A note is the number that one has, and a measure is the
/// distance itself.
#[derive(Clone, Copy)]
pub struct Common(pub Sets);

impl Tile for Common {
    const PACKING: usize = 2;
    const FALLBACK_CYCLES: f32 = 1.0 / 3.0;

    #[inline(always)]
    fn encode<S: Isa, const QUERY: bool>(self, simd: S, point: &Scaled, out: &mut [u32]) -> Probe {
        let mut size = u32x16::splat(simd, 0);
        for (&halves, words) in point.vectors.iter().zip(out.chunks_exact_mut(8)) {
            let halves: i32x16<S> = f32x16::simd_from(simd, halves).to_int();
            size += halves.cast_unsigned().count_ones();
            let halves = halves.to_array().map(|half| half as u16);
            words.copy_from_slice(&bytemuck::cast::<_, [u32; 8]>(halves));
        }
        Probe::new([size.reduce_sum() as f32, 0.0, 0.0], 0)
    }

    #[inline(always)]
    fn aim(self, probe: &mut Probe, limit: f32) {
        probe.cut = limit * (1.0 + SLACK);
    }

    #[inline(always)]
    fn step<S: Isa>(self, sums: u32x16<S>, rows: u32x16<S>, word: u32, _: &Probe) -> u32x16<S> {
        sums + (rows & word).count_ones()
    }

    #[inline(always)]
    fn score<S: Isa>(self, sums: u32x16<S>, notes: &Notes, probe: &Probe) -> f32x16<S> {
        let splat = |value: f32| f32x16::splat(sums.simd, value);
        let sizes = [splat(probe.note[0]), notes[0].simd_into(sums.simd)];
        let both: f32x16<S> = sums.cast_signed().to_float();
        if self.0.rule == SetRule::Matching {
            // The commonest rule needs no division.
            return both.mul_add(-2.0, sizes[0] + sizes[1]) * (self.0.width as f32).recip();
        }
        self.0.between(both, sizes, splat(self.0.width as f32), splat(1.0))
    }

    #[inline(always)]
    fn estimate<S: Isa>(self, sums: u32x16<S>, notes: &Notes, probe: &Probe) -> [f32x16<S>; 2] {
        let distances = self.score(sums, notes, probe);
        [distances * (1.0 - SLACK), distances * (1.0 + 4.0 * SLACK)]
    }
}
