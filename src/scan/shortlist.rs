//! The rows that a screen has not yet ruled out for one query.
//!
//! True distances are worked out as late as possible, when few rows are left. Until then the limit
//! is a guess, made from the screen's estimates. The guess needs no proof: at the end the true k-th
//! distance is compared with it, and a query whose guess was too low is searched again.

use crate::collect::Leaders;
use crate::simd::*;

#[derive(Clone, Copy)]
pub struct Candidate {
    pub lower: f32,
    pub guess: f32,
    pub place: u32,
}

pub struct Shortlist {
    pub candidates: Vec<Candidate>,
    /// The bits of the smallest guesses.
    leaders: Leaders,
    /// The smallest guess that has been used as a limit.
    pub guessed: f32,
    /// The limit that the collector's bound proves.
    pub proven: f32,
    /// The length at which the list is next pruned.
    pub prune_at: usize,
    /// True distances worked out in vain.
    pub wasted: usize,
}

/// How many of the `k` nearest rows a fair sample with this share of the rows could hold, plus one.
/// About one query in 10,000 has more.
pub fn rank_in_sample(k: usize, share: f64) -> usize {
    let expected = k as f64 * share;
    k.min((expected + 4.2 * expected.sqrt() + 3.0) as usize)
}

impl Shortlist {
    pub fn new(proven: f32) -> Self {
        Self {
            candidates: Vec::with_capacity(128),
            leaders: Leaders::EMPTY,
            guessed: f32::INFINITY,
            proven,
            prune_at: 96,
            wasted: 0,
        }
    }

    #[inline(always)]
    pub fn limit(&self) -> f32 {
        if self.guessed < self.proven { self.guessed } else { self.proven }
    }

    /// Takes those rows of a panel that may be within the limit, and guesses that the k-th distance
    /// is at most the `rank`-th guess. `counts` tells whether a place can be a neighbour at all.
    #[inline(always)]
    pub fn absorb<S: Isa>(
        &mut self,
        [lower, guess]: [f32x16<S>; 2],
        first_place: usize,
        lanes: u64,
        rank: usize,
        counts: impl Fn(usize) -> bool,
    ) {
        let mut leaders = self.leaders.load(lower.simd);
        let (lowers, guesses) = (lower.to_array(), guess.to_array());
        for lane in set_bits(lower.simd_le(self.limit()).to_bitmask() & lanes) {
            let (lane, place) = (lane % 16, first_place + lane);
            let guess = if counts(place) { guesses[lane] } else { f32::INFINITY };
            self.candidates.push(Candidate { lower: lowers[lane], guess, place: place as u32 });
            leaders.insert(guess.to_bits() as i32);
        }
        self.leaders = leaders.store();
        if let Some(bits) = self.leaders.kth(rank) {
            self.guessed = self.guessed.min(f32::from_bits(bits as u32));
        }
    }

    /// Drops the rows beyond the limit, and returns how many of the others are probably beyond it.
    pub fn prune(&mut self, rank: usize) -> usize {
        if rank > Leaders::LEN && rank <= self.candidates.len() {
            let kth = self.candidates.select_nth_unstable_by_key(rank - 1, |c| c.guess.to_bits()).1;
            self.guessed = self.guessed.min(kth.guess);
        }
        let (limit, mut kept, mut likely) = (self.limit(), 0, 0);
        let candidates = self.candidates.as_mut_slice();
        for index in 0..candidates.len() {
            let candidate = candidates[index];
            candidates[kept] = candidate;
            kept += usize::from(candidate.lower <= limit);
            likely += usize::from(candidate.guess <= limit);
        }
        self.candidates.truncate(kept);
        self.prune_at = kept + kept / 2 + 96;
        // Rows that tie with the k-th look likely too.
        kept.saturating_sub(if rank == 0 { likely } else { likely.min(rank) })
    }
}
