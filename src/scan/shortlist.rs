//! The rows that a screen has not yet ruled out for one query.
//!
//! True distances are worked out as late as possible, when few rows are left. Until then the limit
//! is a guess, made from the screen's estimates. The guess needs no proof: at the end the true k-th
//! distance is compared with it, and a query whose guess was too low is searched again.

use crate::codec::tile::Hit;
use crate::prelude::*;
use crate::select::Smallest16;

const LANES: usize = 16;
const FIRST_ROOM: usize = 160;

pub struct Shortlist {
    /// Three lists of `room` words: lower bounds, guesses, and ascending places.
    words: Vec<u32>,
    room: usize,
    len: usize,
    /// The bits of the smallest guesses, at most one from each panel.
    smallest: Smallest16,
    /// The smallest guess that has been used as a limit.
    pub guessed: f32,
    /// The limit that the collector's bound proves.
    pub proven: f32,
    prune_at: usize,
    /// True distances worked out in vain.
    pub wasted: usize,
    /// Whether a row may come several times. Each time it has the same guess.
    repeats: bool,
}

/// How many of the `k` nearest rows a fair sample with this share of the rows could hold, plus one.
/// About one query in 10,000 has more.
pub fn rank_in_sample(k: usize, share: f64) -> usize {
    let expected = k as f64 * share;
    k.min((expected + 4.2 * expected.sqrt() + 3.0) as usize)
}

impl Shortlist {
    pub fn new(proven: f32, repeats: bool) -> Self {
        Self {
            words: vec![0; 3 * FIRST_ROOM],
            room: FIRST_ROOM,
            len: 0,
            smallest: Smallest16::EMPTY,
            guessed: f32::INFINITY,
            proven,
            prune_at: FIRST_ROOM / 2,
            wasted: 0,
            repeats,
        }
    }

    #[inline(always)]
    pub fn limit(&self) -> f32 {
        if self.guessed < self.proven { self.guessed } else { self.proven }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_due_for_pruning(&self) -> bool {
        self.len >= self.prune_at
    }

    /// Guesses that the k-th distance is at most the `rank`-th guess, then takes the rows that may
    /// be within the limit. Nothing here branches on the data.
    #[inline(always)]
    pub fn absorb<S: Isa>(&mut self, simd: S, hits: &[Hit], first_place: usize, rank: usize) {
        let best = hits.iter().map(
            #[inline(always)]
            |hit| u32x16::simd_from(simd, hit.guesses).reduce_min() as i32,
        );
        if self.repeats {
            self.smallest.insert_distinct(simd, best)
        } else {
            self.smallest.insert(simd, best)
        }
        if let Some(bits) = self.smallest.kth(rank) {
            self.lower_guess(bits as u32);
        }
        let (limit, lanes) = (self.limit(), u32x16::from_fn(simd, |lane| lane as u32));
        for hit in hits {
            if self.len + LANES > self.room {
                self.grow();
            }
            let places = lanes + (first_place as u32 + hit.panel * LANES as u32);
            let lowers = u32x16::simd_from(simd, hit.values);
            let wanted = f32x16::from_bits(lowers).simd_le(limit);
            self.append([lowers, hit.guesses.simd_into(simd), places], wanted);
        }
    }

    /// An empty place among the smallest guesses is NaN, which changes nothing.
    #[inline(always)]
    fn lower_guess(&mut self, bits: u32) {
        let guess = f32::from_bits(bits);
        self.guessed = if guess < self.guessed { guess } else { self.guessed };
    }

    #[inline(always)]
    fn append<S: Isa>(&mut self, lists: [u32x16<S>; 3], wanted: mask32x16<S>) {
        for (list, values) in lists.iter().enumerate() {
            let out = &mut self.words[list * self.room + self.len..][..LANES];
            values.compress(wanted).store_slice(out);
        }
        self.len += wanted.to_bitmask().count_ones() as usize;
    }

    /// The candidates from `start` on, and which lanes hold one.
    #[inline(always)]
    fn load<S: Isa>(&self, simd: S, start: usize, len: usize) -> ([u32x16<S>; 3], mask32x16<S>) {
        let mut lists = [u32x16::splat(simd, 0); 3];
        for (list, values) in lists.iter_mut().enumerate() {
            *values = u32x16::from_slice(simd, &self.words[list * self.room + start..][..LANES]);
        }
        (lists, mask32x16::from_bitmask(simd, (1 << (len - start).min(LANES)) - 1))
    }

    #[cold]
    fn grow(&mut self) {
        self.words.resize(6 * self.room, 0);
        for list in [2, 1] {
            let start = list * self.room;
            self.words.copy_within(start..start + self.len, 2 * start);
        }
        self.room *= 2;
    }

    /// Drops the rows beyond the limit, and returns how many of the others are probably beyond it.
    pub fn prune(&mut self, level: Level, rank: usize, spare: &mut Vec<u32>) -> usize {
        dispatch!(level, |simd| self.prune_with(simd, rank, spare))
    }

    #[inline(always)]
    fn prune_with<S: Isa>(&mut self, simd: S, rank: usize, spare: &mut Vec<u32>) -> usize {
        let mut likely = self.keep_within_limit(simd);
        let is_loose = likely > if self.repeats { 3 * rank + 16 } else { rank + rank / 16 + 2 };
        if rank > 0 && is_loose {
            spare.clear();
            spare.extend_from_slice(&self.words[self.room..][..self.len]);
            if self.repeats {
                spare.sort_unstable();
                spare.dedup();
            }
            if rank <= spare.len() {
                self.lower_guess(*spare.select_nth_unstable(rank - 1).1);
            }
            self.keep_within_limit(simd);
            // Not those that tie with the last of them.
            likely = rank;
        }
        self.prune_at = self.len + self.len / 2 + FIRST_ROOM / 2;
        self.len.saturating_sub(likely)
    }

    /// Returns the number of guesses within the limit.
    #[inline(always)]
    fn keep_within_limit<S: Isa>(&mut self, simd: S) -> usize {
        let (len, limit, mut likely) = (std::mem::take(&mut self.len), self.limit(), 0);
        for start in (0..len).step_by(LANES) {
            let (lists, lanes) = self.load(simd, start, len);
            self.append(lists, f32x16::from_bits(lists[0]).simd_le(limit) & lanes);
            likely +=
                (f32x16::from_bits(lists[1]).simd_le(limit) & lanes).to_bitmask().count_ones();
        }
        likely as usize
    }

    /// The places within the limit whose guess is at most `guess`, or if not `likely` above it.
    #[inline(always)]
    pub fn places<S: Isa>(&self, simd: S, guess: f32, likely: bool, places: &mut Vec<u32>) {
        let (first, mut count) = (places.len(), 0);
        places.resize(first + self.len + LANES, 0);
        for start in (0..self.len).step_by(LANES) {
            let ([lowers, guesses, all], lanes) = self.load(simd, start, self.len);
            let side = f32x16::from_bits(guesses).simd_le(guess) ^ mask32x16::splat(simd, !likely);
            let wanted = f32x16::from_bits(lowers).simd_le(self.limit()) & lanes & side;
            all.compress(wanted).store_slice(&mut places[first + count..][..LANES]);
            count += wanted.to_bitmask().count_ones() as usize;
        }
        places.truncate(first + count);
    }

    /// How many of the rows failed the filter, and so have no guess.
    pub fn failures(&self) -> usize {
        let guesses = &self.words[self.room..][..self.len];
        guesses.iter().filter(|&&guess| guess == f32::INFINITY.to_bits()).count()
    }

    pub fn clear(&mut self) {
        (self.len, self.prune_at) = (0, FIRST_ROOM / 2);
    }
}
