//! Distances that count columns: categories and bits.

use super::{Formula, SLACK};
use crate::simd::*;

/// The share of this many columns that differ.
#[derive(Clone, Copy)]
pub struct Hamming(pub f64);

impl Formula for Hamming {
    #[inline(always)]
    fn term<S: Simd>(self, query: f64x8<S>, row: f64x8<S>) -> f64x8<S> {
        query.simd_eq(row).select(f64x8::splat(query.simd, 0.0), f64x8::splat(query.simd, 1.0))
    }

    #[inline(always)]
    fn finish(self, sum: f64) -> f64 {
        sum / self.0
    }

    #[inline(always)]
    fn sum_bound(self, distance: f64) -> f64 {
        distance * self.0 * SLACK
    }
}

/// How a distance between two sets follows from their sizes and their overlap.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SetRule {
    Dice,
    Jaccard,
    Matching,
    RogersTanimoto,
    RussellRao,
    SokalSneath,
    Yule,
}

/// A distance between sets of up to `width` members.
///
/// As a formula it reads [`Sets::BITS`] members from each coordinate, and the size from the note.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sets {
    pub rule: SetRule,
    pub width: usize,
}

impl Sets {
    /// As many as an `f32` holds exactly, and two of which fill a word.
    pub const BITS: usize = 16;

    /// The distance, in either precision. `width` is `self.width` in every lane, and 0 / 0 is 0.
    #[inline(always)]
    pub fn between<S: Simd, V: SimdFloat<S>>(self, both: V, sizes: [V; 2], width: V, one: V) -> V {
        let (only_first, only_second) = (sizes[0] - both, sizes[1] - both);
        let either = only_first + only_second;
        let (top, bottom) = match self.rule {
            SetRule::Dice => (either, sizes[0] + sizes[1]),
            SetRule::Jaccard => (either, either + both),
            SetRule::Matching => (either, width),
            SetRule::RogersTanimoto => (either + either, width + either),
            SetRule::RussellRao => (width - both, width),
            SetRule::SokalSneath => (either + either, either + either + both),
            SetRule::Yule => {
                let crossed = only_first * only_second;
                (crossed + crossed, both * (width - either - both) + crossed)
            }
        };
        top / bottom.max(one)
    }
}

impl Formula for Sets {
    const NOTED: bool = true;

    #[inline(always)]
    fn term<S: Simd>(self, query: f64x8<S>, row: f64x8<S>) -> f64x8<S> {
        // With this added, a whole number is the low bits of the mantissa.
        const SHIFT: f64 = (1u64 << 52) as f64;
        let both = (query + SHIFT).to_bits() & (row + SHIFT).to_bits() & 0xffff;
        f64x8::from_bits(both.count_ones() | SHIFT.to_bits()) - SHIFT
    }

    #[inline(always)]
    fn with_notes<S: Simd>(self, both: f64x8<S>, query: f64x8<S>, row: f64x8<S>) -> f64x8<S> {
        let [width, one] =
            [f64x8::splat(both.simd, self.width as f64), f64x8::splat(both.simd, 1.0)];
        self.between(both, [query, row], width, one)
    }
}
