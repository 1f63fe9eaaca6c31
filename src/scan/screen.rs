//! One pass of a tile over a table, for a block of queries.

use std::ops::Range;

use super::Table;
use super::frame::Frame;
use super::panels::{self, Panels};
use super::shortlist::{Shortlist, rank_in_sample};
use super::tile::{GROUP, Hit, Hits, PANEL_ROWS, Probe, Stripe, TILE_ROWS, Tile, sweep};
use crate::collect::Collector;
use crate::data::filled;
use crate::error::Result;
use crate::parallel::Job;
use crate::select::first_lanes;
use crate::simd::*;

/// Words in a stripe: it stays in the second-level cache while every query passes over it.
const STRIPE_WORDS: usize = 48 << 10;
const STRIPE_ROWS: usize = 4096;
/// Bytes of rows that stay in the last-level cache while their true distances are worked out.
const SETTLE_BYTES: usize = 4 << 20;
/// A shortlist longer than this, plus a few times `k`, is settled at once.
const LONG_SHORTLIST: usize = 2048;

pub struct Screen<'a> {
    pub table: Table<'a>,
    pub frame: &'a Frame,
    pub places: Range<usize>,
    /// The queries' points, end to end.
    pub queries: &'a [f64],
    pub job: &'a Job<'a>,
}

/// One query on its way through the screen.
pub struct Passage<'a, 'h> {
    number: usize,
    point: &'a [f64],
    words: &'a [u32],
    probe: Probe,
    pub shortlist: Shortlist,
    pub collector: &'a mut Collector<'h>,
    pub given_up: bool,
}

impl Passage<'_, '_> {
    /// From then on, nothing more is shortlisted.
    pub fn give_up_if(&mut self, hopeless: bool) {
        if hopeless {
            self.shortlist.clear();
            (self.given_up, self.shortlist.guessed) = (true, f32::NEG_INFINITY);
        }
    }

    /// Whether, once settled, the k-th distance has turned out to be above a limit that was used.
    pub fn guessed_too_low(&self) -> bool {
        self.shortlist.proven > self.shortlist.guessed
    }

    /// Hands the query on to the next scan if it has `failed`, and returns whether it has.
    pub fn leaves_if(&mut self, failed: bool, open: &mut Vec<usize>) -> bool {
        if failed {
            self.collector.restart(self.collector.bound());
            open.push(self.number);
        }
        failed
    }
}

/// The most rows in a stripe of a table with this many.
pub fn longest_stripe<T: Tile>(axes: usize, rows: usize) -> usize {
    (STRIPE_WORDS / panels::depth::<T>(axes))
        .clamp(1, STRIPE_ROWS.min(rows.max(1)))
        .next_multiple_of(TILE_ROWS)
}

pub fn room_for_hits(queries: usize, rows: usize) -> Vec<Hits> {
    let hits = || Hits { panels: vec![Hit::default(); rows / PANEL_ROWS], len: 0 };
    std::iter::repeat_with(hits).take(if queries > 1 { GROUP } else { 1 }).collect()
}

/// Runs up to a group of queries over a stripe, with the smallest tile that holds them.
#[inline(always)]
pub fn sweep_group<'a, S: Isa, T: Tile>(
    simd: S,
    tile: T,
    stripe: Stripe,
    count: usize,
    member: impl Fn(usize) -> (&'a [u32], Probe),
    hits: &mut [Hits],
) {
    // Spare places are filled with copies of the last query.
    let member = |q: usize| member(q.min(count - 1));
    match count {
        1 => sweep::<S, T, 1>(simd, tile, stripe, std::array::from_fn(member), hits),
        2 | 3 => sweep::<S, T, 3>(simd, tile, stripe, std::array::from_fn(member), hits),
        _ => sweep::<S, T, GROUP>(simd, tile, stripe, std::array::from_fn(member), hits),
    }
}

impl Screen<'_> {
    /// Serves the queries in `open`, and leaves there those that it could not serve.
    /// Without `packed` panels, each stripe is packed as it is reached.
    pub fn run<T: Tile>(
        &self,
        tile: T,
        packed: Option<&Panels>,
        open: &mut Vec<usize>,
        collectors: &mut [Collector],
    ) -> Result<()> {
        if open.is_empty() {
            return Ok(());
        }
        let (axes, level) = (self.frame.axes(), self.job.level);
        let k = collectors[0].rows_needed();
        let allowance = self.allowance::<T>(k, open.len());
        let mut words = filled(0, open.len() * panels::words::<T>(axes))?;
        let mut passages = self.enter(tile, &std::mem::take(open), &mut words, collectors);
        let longest = longest_stripe::<T>(axes, self.places.len());
        let mut spare_panels = Panels::with_room::<T>(packed.map_or(longest, |_| 0), axes)?;
        let (mut hits, mut spare) = (room_for_hits(passages.len(), longest), Vec::new());

        let (mut start, long) = (self.places.start, LONG_SHORTLIST + 4 * k);
        while start < self.places.end && !passages.is_empty() {
            // Short stripes at first, while the limits fall fast.
            let length = (2 * (start - self.places.start)).max(2 * TILE_ROWS).min(longest);
            if length == longest {
                self.job.check()?;
            }
            let places = start..self.places.end.min(start + length);
            let stripe = match packed {
                Some(panels) => panels.stripe(places.clone()),
                None => {
                    spare_panels.refill(tile, self.table, self.frame, places.clone(), level);
                    spare_panels.stripe(0..places.len())
                }
            };
            let share = (places.end - self.places.start) as f64 / self.places.len() as f64;
            let rank = if self.table.order.is_shuffled() { rank_in_sample(k, share) } else { k };
            let last = places.end == self.places.end;
            for group in passages.chunks_mut(GROUP) {
                let members = &[0, 1, 2, 3, 4, 5][..group.len()];
                self.cross(tile, stripe, &places, rank, group, members, &mut hits);
                for passage in group.iter_mut().filter(|p| last || p.shortlist.is_due_for_pruning())
                {
                    let wasted =
                        passage.shortlist.wasted + passage.shortlist.prune(level, rank, &mut spare);
                    passage.give_up_if(wasted > allowance);
                    if !last && passage.shortlist.len() > long {
                        passage.shortlist.wasted = wasted;
                        self.settle(tile, std::slice::from_mut(passage), 0)?;
                    }
                }
            }
            passages.retain_mut(|passage| !passage.leaves_if(passage.given_up, open));
            start = places.end;
        }
        self.settle(tile, &mut passages, k)?;
        for passage in &mut passages {
            passage.leaves_if(passage.guessed_too_low(), open);
        }
        open.sort_unstable();
        Ok(())
    }

    /// How many needless true distances cost a query as much as the next slower scan would.
    fn allowance<T: Tile>(&self, k: usize, queries: usize) -> usize {
        let axes = self.frame.axes() as f32;
        let distance_cycles = 80.0 + axes * (0.3 + T::FALLBACK_CYCLES);
        let packing_cycles = (40.0 + 0.5 * axes) / queries as f32;
        let pair_cycles = (axes + 4.0) * T::FALLBACK_CYCLES + packing_cycles;
        32 + k + (self.places.len() as f32 * pair_cycles / distance_cycles) as usize
    }

    /// Encodes the queries with the ascending numbers in `open`.
    pub fn enter<'a, 'h, T: Tile>(
        &'a self,
        tile: T,
        open: &[usize],
        words: &'a mut [u32],
        collectors: &'a mut [Collector<'h>],
    ) -> Vec<Passage<'a, 'h>> {
        let (axes, mut coordinates) = (self.frame.axes(), self.frame.coordinates());
        let points = self.queries.chunks_exact(self.table.points.width());
        let all = points.zip(collectors).enumerate();
        all.filter(|(number, _)| open.binary_search(number).is_ok())
            .zip(words.chunks_exact_mut(panels::words::<T>(axes)))
            .map(|((number, (point, collector)), words)| {
                let (note, start) = dispatch!(self.job.level, |simd| {
                    self.frame.place(simd, point, &mut coordinates);
                    tile.encode::<_, true>(simd, &coordinates, axes, words)
                });
                Passage {
                    number,
                    point,
                    words: &words[..panels::depth::<T>(axes)],
                    probe: Probe { start, note, ..Probe::default() },
                    shortlist: Shortlist::new(
                        self.proven_limit(tile, point, collector),
                        self.table.order.repeats,
                    ),
                    collector,
                    given_up: false,
                }
            })
            .collect()
    }

    fn proven_limit(&self, tile: impl Tile, query: &[f64], collector: &Collector) -> f32 {
        let reach = self.table.points.metric.pruning_radius(query, collector.bound());
        tile.measure(self.frame.length(reach.max(0.0)))
    }

    /// Takes a group of `members` across a stripe, and adds the survivors among `places` to their
    /// shortlists. The stripe starts at the panel that holds the first of the places.
    #[allow(clippy::too_many_arguments)]
    pub fn cross<T: Tile>(
        &self,
        tile: T,
        stripe: Stripe,
        places: &Range<usize>,
        rank: usize,
        passages: &mut [Passage],
        members: &[u32],
        hits: &mut [Hits],
    ) {
        let (start, looseness) =
            (places.start / PANEL_ROWS * PANEL_ROWS, self.table.points.metric.looseness);
        for &member in members {
            let passage = &mut passages[member as usize];
            tile.aim(&mut passage.probe, passage.shortlist.limit().max(0.0));
        }
        dispatch!(self.job.level, |simd| {
            let member = |q: usize| {
                (passages[members[q] as usize].words, passages[members[q] as usize].probe)
            };
            sweep_group(simd, tile, stripe, members.len(), member, hits);
            for (&member, hits) in
                members.iter().zip(hits.iter_mut()).filter(|(_, hits)| hits.len > 0)
            {
                let Passage { probe, shortlist, collector, .. } = &mut passages[member as usize];
                let hits = &mut hits.panels[..hits.len];
                for hit in hits.iter_mut() {
                    let first = start + hit.panel as usize * PANEL_ROWS;
                    let below =
                        |place: usize| first_lanes(place.saturating_sub(first).min(PANEL_ROWS));
                    let wanted = below(places.end) & !below(places.start);
                    // Keep a filtered-out row in the shortlist: it stands for its duplicates, and
                    // one of those may pass the filter. But it must not count towards the k.
                    let counted = collector
                        .filter
                        .passing(wanted, |lane| self.table.order.row(first + lane) as u32);
                    let [lower, guess] = tile.estimate(
                        hit.values.simd_into(simd),
                        &stripe.notes[hit.panel as usize],
                        probe,
                    );
                    hit.values = mask32x16::from_bitmask(simd, wanted)
                        .select(lower, f32x16::splat(simd, f32::NAN))
                        .to_bits()
                        .to_array();
                    hit.guesses = mask32x16::from_bitmask(simd, counted)
                        .select(guess * looseness, f32x16::splat(simd, f32::INFINITY))
                        .to_bits()
                        .to_array();
                }
                shortlist.absorb(simd, hits, start, rank);
            }
        });
    }

    /// Offers the shortlisted rows with their true distances: the likely ones first, because the
    /// bound that they set rules out many of the others.
    pub fn settle(&self, tile: impl Tile, passages: &mut [Passage], k: usize) -> Result<()> {
        // With a large k, queries share many rows. So they all take one stretch of places at a time.
        let row_bytes = self.table.points.matrix.row_bytes(0).len();
        let stretch = (SETTLE_BYTES / row_bytes).max(24 * self.places.len() / k.max(1)).max(1);
        let mut spare = vec![0.0; self.table.points.width()];
        let mut places = Vec::with_capacity(passages.iter().map(|p| p.shortlist.len() + 16).sum());
        let mut lists: Vec<_> = passages.iter().map(|p| (p.shortlist.limit(), 0..0)).collect();
        for likely in [true, false] {
            places.clear();
            dispatch!(self.job.level, |simd| {
                for (passage, (guess, list)) in passages.iter().zip(&mut lists) {
                    list.start = places.len();
                    passage.shortlist.places(simd, *guess, likely, &mut places);
                    list.end = places.len();
                }
            });
            for start in self.places.clone().step_by(stretch) {
                for (number, (passage, (_, list))) in
                    passages.iter_mut().zip(&mut lists).enumerate()
                {
                    if number % 16 == 15 {
                        self.job.check()?;
                    }
                    let left = &mut places[list.clone()];
                    let count = left.partition_point(|&place| (place as usize) < start + stretch);
                    self.table.offer(
                        &mut left[..count],
                        passage.point,
                        passage.collector,
                        &mut spare,
                        self.job,
                    )?;
                    list.start += count;
                }
            }
            for Passage { shortlist, collector, point, .. } in passages.iter_mut() {
                dispatch!(self.job.level, |simd| collector.update_bound(simd));
                shortlist.proven = self.proven_limit(tile, point, collector);
            }
        }
        passages.iter_mut().for_each(|passage| passage.shortlist.clear());
        Ok(())
    }
}
