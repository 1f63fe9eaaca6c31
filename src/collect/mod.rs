//! The collector: indexes propose rows, and it alone decides which are neighbours.

mod leaders;
mod order;

pub use leaders::Leaders;
pub use order::Scratch;

use crate::data::NO_ROW;
use crate::error::{Error, Result};
use crate::simd::{Isa, set_bits};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Neighbor {
    pub distance: f64,
    pub row: u32,
}

impl Neighbor {
    /// The tie rule: by distance, then by row number.
    #[inline(always)]
    fn rank(&self) -> (i64, u32) {
        (mirror_negative(self.distance.to_bits() as i64), self.row)
    }
}

/// Maps a float's bits to an integer that sorts as the float does, and back.
#[inline(always)]
fn mirror_negative(bits: i64) -> i64 {
    bits ^ ((bits >> 63) as u64 >> 1) as i64
}

/// What a query is after.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Goal {
    /// The `k` nearest rows, nearest first.
    Nearest(usize),
    /// The same, and every row as near as the last of them.
    NearestWithTies(usize),
    /// The rows inside the radius, nearest first.
    Within,
    /// The rows inside the radius, by row number.
    WithinByRow,
    /// The number of rows inside the radius.
    Count,
}

impl Goal {
    #[inline(always)]
    pub fn k(self) -> Option<usize> {
        match self {
            Self::Nearest(k) | Self::NearestWithTies(k) => Some(k),
            _ => None,
        }
    }
}

/// Gathers the neighbours of one query.
///
/// Candidates are appended, and thinned out only now and then: cheaper than a heap at any `k`.
#[derive(Clone)]
pub struct Collector<'a> {
    goal: Goal,
    /// No row farther than this is wanted.
    bound: f64,
    found: Vec<Neighbor>,
    /// The high halves of the best distances, which give a bound without thinning `found`.
    leaders: Leaders,
    /// The length at which `found` is next thinned or grown.
    full_at: usize,
    /// Rows that were counted and let go.
    counted: usize,
    /// The query's own row, if it is a training row.
    own_row: u32,
    /// Rows that are nobody's neighbour. Empty if there are none.
    hidden: &'a [bool],
    out_of_memory: bool,
}

impl<'a> Collector<'a> {
    pub fn new(goal: Goal, hidden: &'a [bool]) -> Self {
        Self {
            goal,
            bound: f64::INFINITY,
            found: Vec::new(),
            leaders: Leaders::EMPTY,
            full_at: 0,
            counted: 0,
            own_row: NO_ROW,
            hidden,
            out_of_memory: false,
        }
    }

    /// Turns to a new query.
    #[inline]
    pub fn start(&mut self, radius: f64, own_row: u32) {
        self.own_row = own_row;
        self.restart(radius);
    }

    /// Forgets the rows offered so far, so that they can be offered again.
    #[inline]
    pub fn restart(&mut self, bound: f64) {
        self.found.clear();
        (self.bound, self.counted, self.leaders) = (bound, 0, Leaders::EMPTY);
        self.make_room();
    }

    #[inline(always)]
    pub fn goal(&self) -> Goal {
        self.goal
    }

    /// An index may skip any row that is provably farther than this.
    #[inline(always)]
    pub fn bound(&self) -> f64 {
        self.bound
    }

    /// Takes an index's word that enough rows within `bound` have been offered, or will be.
    #[inline(always)]
    pub fn tighten(&mut self, bound: f64) {
        self.bound = if bound < self.bound { bound } else { self.bound };
    }

    #[inline(always)]
    pub fn admits(&self, row: u32) -> bool {
        row != self.own_row && !self.hidden.get(row as usize).is_some_and(|&hidden| hidden)
    }

    #[inline(always)]
    pub fn admits_all(&self) -> bool {
        self.own_row == NO_ROW && self.hidden.is_empty()
    }

    /// Returns whether the row is a neighbour so far.
    #[inline(always)]
    pub fn offer(&mut self, distance: f64, row: u32) -> bool {
        let taken = distance <= self.bound && self.admits(row);
        if taken {
            self.found.push(Neighbor { distance, row });
            if self.found.len() >= self.full_at {
                self.overflow();
            }
        }
        taken
    }

    /// Offers a group of rows, and updates the bound after the last.
    #[inline(always)]
    pub fn offer_each<S: Isa>(
        &mut self,
        simd: S,
        mask: u64,
        mut candidate: impl FnMut(usize) -> (f64, u32),
    ) {
        let mut leaders = self.leaders.load(simd);
        for lane in set_bits(mask) {
            let (distance, row) = candidate(lane);
            if self.offer(distance, row) {
                leaders.insert((mirror_negative(distance.to_bits() as i64) >> 32) as i32);
            }
        }
        self.leaders = leaders.store();
        if let Some(high) = self.goal.k().and_then(|k| self.leaders.kth(k)) {
            // An empty place turns into NaN, which tightens nothing.
            self.tighten(f64::from_bits(
                mirror_negative(i64::from(high) << 32 | 0xffff_ffff) as u64
            ));
        }
    }

    /// Offers identical rows, in ascending order, and stops when no later one can matter.
    pub fn offer_twins(&mut self, distance: f64, rows: impl Iterator<Item = u32>) {
        let mut room = if let Goal::Nearest(k) = self.goal { k } else { usize::MAX };
        for row in rows {
            room -= usize::from(self.offer(distance, row));
            if room == 0 {
                return self.tighten(distance);
            } else if distance > self.bound {
                return;
            }
        }
    }

    /// Takes over what a collector of the same query found among other rows.
    pub fn merge(&mut self, other: &Self) {
        self.tighten(other.bound);
        self.counted += other.counted;
        self.out_of_memory |= other.out_of_memory;
        for neighbor in &other.found {
            self.offer(neighbor.distance, neighbor.row);
        }
    }

    /// The number of rows held or counted.
    #[inline(always)]
    pub fn count(&self) -> usize {
        self.counted + self.found.len()
    }

    /// Brings the bound up to date. For a small `k`, [`Collector::offer_each`] has done so.
    #[inline]
    pub fn sharpen(&mut self) {
        if self.goal.k().is_some_and(|k| k > Leaders::LEN) {
            self.trim();
        }
    }

    /// Drops all but the best `k` rows.
    fn trim(&mut self) {
        let Some(k) = self.goal.k().filter(|&k| k <= self.found.len()) else { return };
        let last = *self.found.select_nth_unstable_by_key(k - 1, Neighbor::rank).1;
        self.tighten(last.distance);
        if self.goal == Goal::Nearest(k) {
            self.found.truncate(k);
        } else {
            self.found.retain(|neighbor| neighbor.distance <= last.distance);
        }
    }

    #[cold]
    fn overflow(&mut self) {
        self.trim();
        if self.goal == Goal::Count {
            self.counted += self.found.len();
            self.found.clear();
        }
        self.make_room();
    }

    #[inline]
    fn make_room(&mut self) {
        let room = self.found.len().max(self.goal.k().unwrap_or(0)) + 64;
        self.full_at = self.found.len() + room;
        if self.found.try_reserve(room).is_err() {
            // Nothing more is taken, and `finish` reports the failure.
            (self.out_of_memory, self.bound) = (true, f64::NEG_INFINITY);
        }
    }

    /// Puts the neighbours in their final order. `spare` is scratch space.
    #[inline(always)]
    pub fn finish<S: Isa>(&mut self, simd: S, spare: &mut Scratch) -> Result<()> {
        if self.out_of_memory {
            return Err(Error::Memory);
        }
        match self.goal {
            Goal::Count => {}
            Goal::WithinByRow => order::sort(simd, &mut self.found, spare, |n| n.row.into())?,
            goal => {
                order::keep_within(&mut self.found, self.bound);
                order::sort(simd, &mut self.found, spare, |neighbor| neighbor.distance)?;
                if let Some(k) = goal.k().filter(|&k| k < self.found.len()) {
                    let tied = |neighbor: &&Neighbor| {
                        goal != Goal::Nearest(k) && neighbor.distance == self.found[k - 1].distance
                    };
                    self.found.truncate(k + self.found[k..].iter().take_while(tied).count());
                }
            }
        }
        Ok(())
    }

    /// The neighbours, after [`Collector::finish`].
    #[inline(always)]
    pub fn neighbors(&self) -> &[Neighbor] {
        &self.found
    }
}
