//! The collector: indexes propose rows, and it alone decides which are neighbours.

mod filter;
mod request;

use std::ops::Range;

pub use filter::{Condition, Relation, RowFilter};
pub use request::{Goal, Queries, Request};

use crate::data::NO_ROW;
use crate::prelude::*;
use crate::select::*;

/// Distances, and the rows that they belong to.
type Offered<'a> = (&'a [f64], &'a [u32]);

/// One query's neighbours, in their final order.
#[derive(Clone, Copy)]
pub struct Neighbors<'a> {
    pub rows: &'a [u32],
    /// Their distances, followed by at least a vector of values that mean nothing.
    pub padded_distances: &'a [f64],
    /// The number of neighbours. Under [`Goal::Count`], their rows are not kept.
    pub count: usize,
}

impl<'a> Neighbors<'a> {
    #[inline(always)]
    pub fn distances(self) -> &'a [f64] {
        &self.padded_distances[..self.rows.len()]
    }

    /// How many are at a finite distance. Only those have a vote.
    #[inline(always)]
    pub fn voters(self) -> usize {
        match self.distances() {
            all @ [.., f64::INFINITY] => all.partition_point(|distance| distance.is_finite()),
            all => all.len(),
        }
    }
}

/// Gathers the neighbours of one query, and orders them by distance, then by row number.
#[derive(Clone)]
pub struct Collector<'a> {
    goal: Goal,
    /// Distances, tagged with their rows.
    buffer: CandidateBuffer,
    /// Rows that were counted and let go.
    counted: usize,
    /// The query's own row, if it is a training row.
    own_row: u32,
    pub filter: RowFilter<'a>,
}

impl<'a> Collector<'a> {
    /// A collector for a query that is no training row, with no bound yet.
    pub fn new(Request { goal, filter, .. }: Request<'a>) -> Self {
        let buffer = CandidateBuffer::default();
        let mut new = Self { goal, buffer, counted: 0, own_row: NO_ROW, filter };
        new.restart(f64::INFINITY);
        new
    }

    /// Turns to a new query.
    #[inline(always)]
    pub fn start(&mut self, radius: f64, own_row: u32) {
        self.own_row = own_row;
        self.restart(radius);
    }

    /// Forgets the rows offered so far, so that they can be offered again.
    #[inline(always)]
    pub fn restart(&mut self, bound: f64) {
        self.buffer.restart(self.goal.k().unwrap_or(0), bound);
        self.counted = 0;
    }

    #[inline(always)]
    pub fn goal(&self) -> Goal {
        self.goal
    }

    /// The number of rows that a screen must let through, or 0 for all within the bound. A query's
    /// own row looks like a neighbour until it gets here.
    #[inline(always)]
    pub fn rows_needed(&self) -> usize {
        self.goal.k().map_or(0, |k| k + usize::from(self.own_row != NO_ROW))
    }

    /// An index may skip any row that is provably farther than this.
    #[inline(always)]
    pub fn bound(&self) -> f64 {
        self.buffer.bound
    }

    /// Offers `lanes` of the first [`GROUP`] distances and rows. If no more will follow, `last`
    /// spares the work of updating the bound.
    #[inline(always)]
    pub fn offer(&mut self, simd: impl Isa, (distances, rows): Offered, lanes: u64, last: bool) {
        let (values, tags) = load_group(simd, distances, rows);
        let own = tags[0].simd_eq(self.own_row).to_bitmask()
            | tags[1].simd_eq(self.own_row).to_bitmask() << 16;
        let mut lanes = lanes & !own;
        if !self.filter.passes_all() {
            lanes &= lanes_within(&values, self.buffer.bound);
            lanes = self.filter.passing(lanes, |lane| rows[lane]);
        }
        if self.goal == Goal::Count {
            self.counted +=
                (lanes & lanes_within(&values, self.buffer.bound)).count_ones() as usize;
        } else if last {
            self.buffer.append(values, tags, lanes & lanes_within(&values, self.buffer.bound));
            self.buffer.make_room(simd);
        } else {
            self.buffer.take(values, tags, lanes);
            if matches!(self.goal, Goal::Nearest(k) if self.buffer.len > 4 * k + 1024) {
                self.break_ties(simd);
            }
        }
    }

    /// Offers a row that has passed the filter, and leaves the bound as it is.
    #[inline(always)]
    pub fn offer_one<S: Isa>(&mut self, simd: S, distance: f64, row: u32) {
        if row != self.own_row && distance <= self.buffer.bound {
            self.buffer.push(simd, distance, row);
        }
    }

    /// Says that just about the right rows are coming, so that none need be dropped on the way.
    #[inline(always)]
    pub fn expect_final(&mut self) {
        self.buffer.keep_all();
    }

    /// Offers the first `count` distances and rows of lists that have [`GROUP`] entries to spare.
    /// The bound is left as it is.
    #[inline(always)]
    pub fn offer_all(&mut self, simd: impl Isa, (distances, rows): Offered, count: usize) {
        for start in (0..count).step_by(GROUP) {
            let group = (&distances[start..], &rows[start..]);
            self.offer(simd, group, first_lanes(count - start), true);
        }
    }

    /// How many of a run of identical rows, not counting filtered ones, could be neighbours.
    pub fn duplicates_needed(&self) -> usize {
        if let Goal::Nearest(_) = self.goal { self.rows_needed() } else { usize::MAX }
    }

    /// Offers identical rows, given in ascending order.
    pub fn offer_duplicates(
        &mut self,
        simd: impl Isa,
        distance: f64,
        mut all: impl Iterator<Item = u32>,
    ) {
        let mut needed = self.duplicates_needed();
        while needed > 0 && distance <= self.bound() {
            let passing = all.by_ref().filter(|&row| self.filter.passes(row)).take(needed);
            let (distances, mut rows) = ([distance; GROUP], [0; GROUP]);
            let count = rows.iter_mut().zip(passing).map(|(out, row)| *out = row).count();
            outlined!(simd, self.offer(simd, (&distances, &rows), first_lanes(count), false));
            needed = if count < GROUP { 0 } else { needed - count };
        }
    }

    /// A fresh collector for the same query, for an index of some `rows`, which it numbers from 0.
    pub fn fork(&self, goal: Goal, rows: Range<usize>) -> Self {
        // All the queries of a block must agree on whether they have a row of their own.
        let shifted = self.own_row.checked_sub(rows.start as u32).unwrap_or(NO_ROW - 1);
        let mut other = Self::new(Request { filter: self.filter.part(rows), ..goal.into() });
        other.start(self.bound(), if self.own_row == NO_ROW { NO_ROW } else { shifted });
        other
    }

    /// Takes over what a collector of the same query found among other rows, which it numbered
    /// from `first`.
    pub fn merge<S: Isa>(&mut self, simd: S, other: &mut Self, first: u32) {
        other.buffer.tags[..other.buffer.len].iter_mut().for_each(|row| *row += first);
        self.buffer.tighten(other.buffer.bound);
        self.counted += other.counted;
        self.buffer.out_of_memory |= other.buffer.out_of_memory;
        let CandidateBuffer { values, tags, len, .. } = &other.buffer;
        let filter = std::mem::take(&mut self.filter);
        outlined!(simd, self.offer_all(simd, (values, tags), *len));
        self.filter = filter;
    }

    /// Keeps the buffer short where very many rows are equally far.
    #[cold]
    fn break_ties<S: Isa>(&mut self, simd: S) {
        self.buffer.out_of_memory |= self.conclude(simd, &mut Scratch::default()).is_err();
    }

    /// Brings the bound up to date. For a small `k`, [`Collector::offer`] has done so.
    pub fn update_bound<S: Isa>(&mut self, simd: S) {
        if self.goal.k().is_some_and(|k| k > Smallest16::LEN) {
            outlined!(simd, self.buffer.prune(simd));
        }
    }

    /// [`Collector::finish`], after which the bound is the k-th distance itself.
    pub fn conclude<S: Isa>(&mut self, simd: S, spare: &mut Scratch) -> Result<()> {
        outlined!(simd, self.finish(simd, spare))?;
        if let Some(&kth) = self.goal.k().and_then(|k| self.neighbors().distances().get(k - 1)) {
            self.buffer.tighten(kth);
        }
        Ok(())
    }

    /// Puts the neighbours in their final order.
    #[inline(always)]
    pub fn finish<S: Isa>(&mut self, simd: S, spare: &mut Scratch) -> Result<()> {
        if self.buffer.out_of_memory {
            return Err(Error::Memory);
        } else if self.goal == Goal::WithinByRow {
            return sort::<S, true>(simd, &mut self.buffer, spare);
        }
        let k = self.goal.k().unwrap_or(self.buffer.len);
        if self.buffer.len > k + k / 8 + 4 {
            self.buffer.prune(simd);
        }
        sort::<S, false>(simd, &mut self.buffer, spare)?;
        if k < self.buffer.len {
            let (kept, rest) = self.neighbors().distances().split_at(k);
            let tied =
                |distance: &&f64| self.goal != Goal::Nearest(k) && kept.last() == Some(distance);
            self.buffer.len = k + rest.iter().take_while(tied).count();
        }
        Ok(())
    }

    /// What is held. It is in order after [`Collector::finish`].
    #[inline(always)]
    pub fn neighbors(&self) -> Neighbors<'_> {
        let CandidateBuffer { values, tags, len, .. } = &self.buffer;
        Neighbors { rows: &tags[..*len], padded_distances: values, count: self.counted + len }
    }
}
