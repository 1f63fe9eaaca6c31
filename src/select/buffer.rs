//! A list of candidates that keeps a bound on its k-th smallest value.
//!
//! Candidates are appended a vector at a time and pruned now and then, which is cheaper than a
//! heap at any `k`. The bound is always a little too high, so values that tie, or nearly, all stay.

use super::{GROUP, Smallest16, first_lanes, lanes_within, load_group, ordered};
use crate::data::check_headroom;
use crate::prelude::*;

/// Room after `full_at`: for the group that fills the buffer, and for loads that run past it.
const SPARE: usize = 2 * GROUP;
const FIRST_SIZE: usize = 2 * GROUP + SPARE;
/// No bound is taken to be below this: down there, sums of powers have lost their order.
const FLOOR: f64 = 1e-290;

#[derive(Clone)]
pub struct CandidateBuffer {
    /// Both lists have room for [`GROUP`] more entries after `len`.
    pub values: Vec<f64>,
    pub tags: Vec<u32>,
    pub len: usize,
    /// Zero if every candidate within the bound is wanted.
    k: usize,
    pub bound: f64,
    /// The high halves of the smallest values.
    smallest: Smallest16,
    /// The length at which the list is next pruned.
    full_at: usize,
    pub out_of_memory: bool,
}

impl Default for CandidateBuffer {
    fn default() -> Self {
        Self {
            // Not zeros, because `calloc` is several times slower than `malloc` at this size.
            values: vec![f64::INFINITY; FIRST_SIZE],
            tags: vec![u32::MAX; FIRST_SIZE],
            len: 0,
            k: 0,
            bound: f64::INFINITY,
            smallest: Smallest16::EMPTY,
            full_at: 0,
            out_of_memory: false,
        }
    }
}

impl CandidateBuffer {
    /// Empties the buffer. With `k = 0`, the bound stays where it is put.
    #[inline(always)]
    pub fn restart(&mut self, k: usize, bound: f64) {
        (self.len, self.k, self.bound, self.smallest) = (0, k, bound, Smallest16::EMPTY);
        let room = self.values.len() - SPARE;
        self.full_at = if k > Smallest16::LEN { k.min(room) } else { room };
    }

    #[inline(always)]
    pub fn is_fixed(&self) -> bool {
        self.k == 0
    }

    /// Keeps all that is appended from now on.
    #[inline(always)]
    pub fn keep_all(&mut self) {
        (self.k, self.full_at) = (0, self.values.len() - SPARE);
    }

    /// NaN tightens nothing.
    #[inline(always)]
    pub fn tighten(&mut self, bound: f64) {
        self.bound = if bound < self.bound { bound } else { self.bound };
    }

    /// The values and their tags, each followed by [`GROUP`] entries that mean nothing.
    #[inline(always)]
    pub fn padded(&mut self) -> (&mut [f64], &mut [u32]) {
        (&mut self.values[..self.len + GROUP], &mut self.tags[..self.len + GROUP])
    }

    /// Takes those `lanes` of a group that are within the bound, and updates the bound.
    #[inline(always)]
    pub fn take<S: Isa>(&mut self, values: [f64x8<S>; 4], tags: [u32x16<S>; 2], mut lanes: u64) {
        lanes &= lanes_within(&values, self.bound);
        if lanes == 0 {
            return;
        }
        if (1..=Smallest16::LEN).contains(&self.k) {
            self.track_smallest(values, lanes);
            lanes &= lanes_within(&values, self.bound);
        }
        self.append(values, tags, lanes);
        self.make_room(values[0].simd);
    }

    #[inline(always)]
    fn track_smallest<S: Isa>(&mut self, values: [f64x8<S>; 4], lanes: u64) {
        let simd = values[0].simd;
        let mut keys = [i32x16::splat(simd, i32::MAX); 2];
        for (half, keys) in keys.iter_mut().enumerate() {
            let first: i32x16<S> = values[2 * half].bitcast();
            let high = ordered!(first.unzip_high(values[2 * half + 1].bitcast::<i32x16<S>>()), i32);
            *keys = mask32x16::from_bitmask(simd, lanes >> (16 * half)).select(high, *keys);
        }
        let kth = if self.k == 1 {
            keys[0].min(keys[1]).reduce_min()
        } else {
            if lanes.count_ones() > 12 {
                self.smallest.merge(keys);
            } else {
                let keys: [i32; GROUP] = bytemuck::cast([keys[0].to_array(), keys[1].to_array()]);
                self.smallest.insert(simd, set_bits(lanes).map(|lane| keys[lane % GROUP]));
            }
            self.smallest.kth(self.k).unwrap_or(i32::MAX)
        };
        // Two steps up: over the low half that was cut off, and one more. An empty place is NaN.
        let bound = f64::from_bits((ordered!(kth.saturating_add(2), i32) as u64) << 32);
        self.tighten(bound + FLOOR);
    }

    /// Appends `lanes` of a group, whatever their values. Call [`CandidateBuffer::make_room`] next.
    #[inline(always)]
    pub fn append<S: Isa>(&mut self, values: [f64x8<S>; 4], tags: [u32x16<S>; 2], lanes: u64) {
        let simd = values[0].simd;
        let before = |lane: usize| (lanes & ((1 << lane) - 1)).count_ones() as usize;
        let out = &mut self.values[self.len..][..GROUP];
        for (vector, values) in values.iter().enumerate() {
            let packed = values.compress(mask64x8::from_bitmask(simd, lanes >> (8 * vector)));
            packed.store_slice(&mut out[before(8 * vector)..][..8]);
        }
        let out = &mut self.tags[self.len..][..GROUP];
        for (vector, tags) in tags.iter().enumerate() {
            let packed = tags.compress(mask32x16::from_bitmask(simd, lanes >> (16 * vector)));
            packed.store_slice(&mut out[before(16 * vector)..][..16]);
        }
        self.len += before(GROUP);
    }

    /// Appends one candidate, whatever its value.
    #[inline(always)]
    pub fn push<S: Isa>(&mut self, simd: S, value: f64, tag: u32) {
        (self.values[self.len], self.tags[self.len]) = (value, tag);
        self.len += 1;
        self.make_room(simd);
    }

    #[inline(always)]
    pub fn make_room<S: Isa>(&mut self, simd: S) {
        if self.len >= self.full_at {
            self.overflow(simd);
        }
    }

    fn overflow<S: Isa>(&mut self, simd: S) {
        if self.k > 0 {
            outlined!(simd, self.prune(simd));
        }
        // Pruning pays again after a fair share of `k` more, and must not come round too often.
        let wanted = if self.len < self.k { self.k } else { self.len + self.len / 3 + 8 };
        let (size, room) = (wanted + SPARE, self.values.len());
        let more = if size > room { size.max(2 * room) - room } else { 0 };
        let reserved = self.values.try_reserve_exact(more).and(self.tags.try_reserve_exact(more));
        if reserved.is_err() || (more > 1 << 14 && check_headroom().is_err()) {
            // Nothing more is taken, and whoever finishes the buffer reports the failure.
            (self.out_of_memory, self.bound, self.len) = (true, f64::NEG_INFINITY, 0);
            return;
        }
        self.values.resize(self.values.len() + more, 0.0);
        self.tags.resize(self.values.len(), 0);
        self.full_at = if self.k > Smallest16::LEN { wanted } else { self.values.len() - SPARE };
    }

    /// Brings the bound up to date, and drops what lies beyond it.
    #[inline(always)]
    pub fn prune<S: Isa>(&mut self, simd: S) {
        if self.k > 0 && self.len >= self.k && (self.k > Smallest16::LEN || self.len >= 2 * GROUP) {
            self.bisect(simd);
        }
        let len = std::mem::take(&mut self.len);
        for start in (0..len).step_by(GROUP) {
            let (values, tags) = load_group(simd, &self.values[start..], &self.tags[start..]);
            self.append(values, tags, lanes_within(&values, self.bound) & first_lanes(len - start));
        }
    }

    /// Finds a bound with little more than `k` values under it, by counting.
    fn bisect<S: Isa>(&mut self, simd: S) {
        outlined!(simd, {
            let (first, len) = (self.values[0], self.len);
            self.values[len..len + 8].fill(first);
            let vectors = self.values[..len.next_multiple_of(8)].as_chunks::<8>().0;
            let (mut low, mut high) = (f64x8::splat(simd, first), f64x8::splat(simd, first));
            for &values in vectors {
                (low, high) = (low.min(values), high.max(values));
            }
            let (mut low, mut high) = (low.reduce_min(), high.reduce_max());
            self.values[len..len + 8].fill(f64::NAN);
            let vectors = self.values[..len.next_multiple_of(8)].as_chunks::<8>().0;
            // Each round tries three cuts, and keeps a quarter of the range.
            let (mut under_high, enough) = (len, self.k + self.k / 32 + 1);
            for _ in 0..8 {
                if under_high <= enough || high == f64::INFINITY {
                    break;
                }
                let step = 0.25 * (high - low);
                let cuts = [low, low + step, low + 2.0 * step, low + 3.0 * step, high];
                let mut counts = [0, 0, 0, 0, under_high];
                for &values in vectors {
                    for cut in 1..4 {
                        let under = f64x8::simd_from(simd, values).simd_le(cuts[cut]);
                        counts[cut] += under.to_bitmask().count_ones() as usize;
                    }
                }
                let short = counts[1..4].iter().filter(|&&count| count < self.k).count();
                (low, high, under_high) = (cuts[short], cuts[short + 1], counts[short + 1]);
            }
            if under_high > 2 * enough + GROUP {
                // Ties, or values of very different sizes.
                let mut copy = Vec::new();
                if copy.try_reserve_exact(len).is_ok() {
                    copy.extend_from_slice(&self.values[..len]);
                    high = *copy.select_nth_unstable_by(self.k - 1, f64::total_cmp).1;
                }
            }
            self.tighten(high + 1e-6 * high.abs() + FLOOR);
        })
    }
}
