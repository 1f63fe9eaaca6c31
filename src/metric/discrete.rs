//! Distances that count columns: Hamming's for categories, and those between sets.

use super::formula::*;
use super::*;
use crate::data::{Matrix, Values, scattered, with_values};
use crate::prelude::*;

const PACKED: &[(&str, Shape)] = &[("packed", Shape::Number)];

pub const ENTRIES: &[Entry] = &[
    Entry::new(&["hamming"], hamming).taking(PACKED),
    Entry::new(&["dice"], |params| sets(SetRule::Dice, params)).taking(PACKED),
    Entry::new(&["jaccard"], |params| sets(SetRule::Jaccard, params)).taking(PACKED),
    Entry::new(&["matching"], |params| sets(SetRule::Matching, params)).taking(PACKED),
    Entry::new(&["rogerstanimoto", "sokalmichener"], |p| sets(SetRule::RogersTanimoto, p))
        .taking(PACKED),
    Entry::new(&["sokalsneath"], |params| sets(SetRule::SokalSneath, params)).taking(PACKED),
    Entry::new(&["yule"], |params| sets(SetRule::Yule, params)).taking(PACKED),
    Entry {
        growth: Growth::Score,
        ..Entry::new(&["russellrao"], |p| sets(SetRule::RussellRao, p)).taking(PACKED)
    },
];

fn is_packed(params: &Params) -> bool {
    params.number("packed", 0.0) != 0.0
}

fn hamming(params: &Params) -> Result<AnyMetric> {
    if is_packed(params) {
        return sets(SetRule::Matching, params);
    }
    let traits = Traits::new(params.width, Form::Row, Bound::Mismatches);
    Metric::new(Hamming(params.width as f64, false), traits).into()
}

/// The share of this many columns that differ, and whether a point starts with its packed bits.
#[derive(Clone, Copy)]
pub struct Hamming(f64, bool);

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

impl Distance for Hamming {
    #[inline(always)]
    fn formula(&self) -> impl Formula {
        *self
    }

    #[inline(always)]
    fn pruning_radius(&self, _: &[f64], distance: f64) -> f64 {
        if self.1 { distance } else { self.sum_bound(distance) }
    }

    #[inline(always)]
    fn prepare<S: Isa>(&self, simd: S, source: Source, point: &mut [f64]) {
        let (words, row) = point.split_at_mut(point.len() - source.matrix.width());
        pack_bits(simd, source, words);
        if source.role == Role::Query {
            source.read(row);
        }
    }

    /// Rows of zeros and ones are best screened as bits. Bits that differ bound any other rows too.
    fn for_scanning(&self, rows: Matrix) -> Option<Metric> {
        let (width, mut values) = (rows.width(), vec![0.0; rows.width()]);
        let look_binary = scattered(rows.rows()).take(64).all(|row| {
            rows.read(row, &mut values);
            values.iter().all(|&value| value == 0.0 || value == 1.0)
        });
        let (words, bits) =
            (width.div_ceil(Sets::BITS), Sets { rule: SetRule::Matching, width, is_packed: false });
        let usual = Traits::new(width, Form::RowAsTail, Bound::Bits(bits));
        let traits = Traits { layout: Layout::new(words, words, width), ..usual };
        look_binary.then(|| Metric::new(Self(self.0, true), traits))
    }
}

fn sets(rule: SetRule, params: &Params) -> Result<AnyMetric> {
    let width = params.width * if is_packed(params) { 8 } else { 1 };
    let (sets, words) =
        (Sets { rule, width, is_packed: is_packed(params) }, width.div_ceil(Sets::BITS));
    let traits = Traits {
        layout: Layout::new(words, 0, words + 1),
        sparse: Some(SparseMetric::Sets(sets)),
        ..Traits::new(params.width, Form::Prepared, Bound::Bits(sets))
    };
    Metric::new(sets, traits).into()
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
/// A point holds [`Sets::BITS`] members in each coordinate, and then the number of its members.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sets {
    pub rule: SetRule,
    pub width: usize,
    /// Whether each value of a row is a byte, which holds eight members.
    pub is_packed: bool,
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

impl Distance for Sets {
    #[inline(always)]
    fn formula(&self) -> impl Formula {
        *self
    }

    #[inline(always)]
    fn pruning_radius(&self, _: &[f64], distance: f64) -> f64 {
        distance
    }

    #[inline(always)]
    fn prepare<S: Isa>(&self, simd: S, source: Source, point: &mut [f64]) {
        let (words, size) = point.split_at_mut(point.len() - 1);
        size[0] =
            if self.is_packed { pair_bytes(source, words) } else { pack_bits(simd, source, words) };
    }
}

/// Writes a row's bytes, two to a coordinate, and returns the number of their bits.
#[inline(always)]
#[allow(clippy::useless_conversion)]
fn pair_bytes(Source { matrix, row, .. }: Source, words: &mut [f64]) -> f64 {
    let mut widened = Vec::new();
    let bytes = match matrix.values() {
        Values::U8(_) => matrix.row_bytes(row),
        _ => {
            let own = row * matrix.width()..(row + 1) * matrix.width();
            with_values!(matrix, |all| widened
                .extend(all[own].iter().map(|&x| f64::from(x) as u8)));
            &widened
        }
    };
    let (pairs, last) = bytes.as_chunks();
    let pairs = pairs.iter().map(|&pair| u16::from_le_bytes(pair));
    words.iter_mut().zip(pairs.clone()).for_each(|(word, pair)| *word = pair.into());
    last.iter().for_each(|&byte| words[words.len() - 1] = byte.into());
    let count: u32 = pairs.map(u16::count_ones).sum();
    f64::from(count + last.first().map_or(0, |byte| byte.count_ones()))
}

/// Writes which values are not 0, [`Sets::BITS`] to a coordinate, and returns their number.
#[inline(always)]
fn pack_bits<S: Isa>(simd: S, Source { matrix, row, .. }: Source, words: &mut [f64]) -> f64 {
    let own = row * matrix.width()..(row + 1) * matrix.width();
    with_values!(matrix, |values| pack(simd, &values[own], words))
}

#[inline(always)]
fn pack<S: Isa, T: Element>(simd: S, row: &[T], words: &mut [f64]) -> f64 {
    let mut count = 0;
    for start in (0..row.len()).step_by(64) {
        let (values, mut bits) = (&row[start..row.len().min(start + 64)], 0);
        if let Values::U8(bytes) = T::values(values)
            && bytes.len() == 64
        {
            bits = u8x64::from_slice(simd, bytes).simd_ne(0).to_bitmask();
        } else {
            for (lane, value) in values.iter().enumerate() {
                bits |= u64::from(*value != T::zeroed()) << lane;
            }
        }
        for (part, word) in words[start / Sets::BITS..].iter_mut().take(64 / Sets::BITS).enumerate()
        {
            *word = f64::from((bits >> (Sets::BITS * part)) as u16);
        }
        count += bits.count_ones();
    }
    count.into()
}
