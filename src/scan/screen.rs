//! One pass of a tile over a table, for a block of queries.

use std::ops::Range;

use super::Table;
use super::frame::Frame;
use super::panels::{self, Panels};
use super::shortlist::{Shortlist, rank_in_sample};
use super::tile::{GROUP, Hits, PANEL_ROWS, Probe, Stripe, TILE_ROWS, Tile, sweep};
use crate::collect::Collector;
use crate::data::filled;
use crate::error::Result;
use crate::parallel::Job;
use crate::simd::*;

/// Words in a stripe: it stays in the second-level cache while every query passes over it.
const STRIPE_WORDS: usize = 48 << 10;
const STRIPE_ROWS: usize = 4096;
/// A shortlist that pruning leaves longer than this, plus twice `k`, is settled at once.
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
struct Passage<'a, 'h> {
    number: usize,
    point: &'a [f64],
    words: &'a [u32],
    probe: Probe,
    shortlist: Shortlist,
    collector: &'a mut Collector<'h>,
    given_up: bool,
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
        let k = collectors[0].goal().k().unwrap_or(0);
        let allowance = self.allowance::<T>(k, open.len());
        let mut words = filled(0, open.len() * panels::words::<T>(axes))?;
        let mut passages = self.enter(tile, &std::mem::take(open), &mut words, collectors);
        let longest = (STRIPE_WORDS / panels::depth::<T>(axes))
            .clamp(1, STRIPE_ROWS.min(self.places.len().max(1)))
            .next_multiple_of(TILE_ROWS);
        let mut spare_panels = Panels::with_room::<T>(packed.map_or(longest, |_| 0), axes)?;
        let mut spare_point = vec![0.0; self.table.points.width()];
        let new_hits = || Hits { panels: vec![Default::default(); longest / PANEL_ROWS], len: 0 };
        let group_size = if passages.len() > 2 { GROUP } else { 1 };
        let mut hits: Vec<Hits> = std::iter::repeat_with(new_hits).take(group_size).collect();

        let mut start = self.places.start;
        while start < self.places.end && !passages.is_empty() {
            self.job.check()?;
            // Short stripes at first, while the limits fall fast.
            let length = (start - self.places.start).clamp(TILE_ROWS, longest);
            let places = start..self.places.end.min(start + length);
            let stripe = match packed {
                Some(panels) => panels.stripe(places.clone()),
                None => {
                    spare_panels.refill(tile, self.table, self.frame, places.clone(), level);
                    spare_panels.stripe(0..places.len())
                }
            };
            let share = (places.end - self.places.start) as f64 / self.places.len() as f64;
            let rank = if self.table.lineup.is_shuffled() { rank_in_sample(k, share) } else { k };
            let last = places.end == self.places.end;
            for group in passages.chunks_mut(GROUP) {
                dispatch!(level, simd => self.cross(simd, tile, stripe, &places, rank, group, &mut hits));
                for passage in group {
                    let shortlist = &mut passage.shortlist;
                    if last || shortlist.candidates.len() >= shortlist.prune_at {
                        let doubtful = shortlist.prune(rank);
                        passage.given_up = shortlist.wasted + doubtful > allowance;
                        let long = shortlist.candidates.len() > LONG_SHORTLIST + 2 * k;
                        if (last || long) && !passage.given_up {
                            shortlist.wasted += doubtful;
                            self.settle(tile, passage, &mut spare_point)?;
                        }
                    }
                }
            }
            passages.retain_mut(|passage| {
                let Shortlist { proven, guessed, .. } = passage.shortlist;
                let failed = passage.given_up || (last && proven > guessed);
                if failed {
                    passage.collector.restart(passage.collector.bound());
                    open.push(passage.number);
                }
                !failed
            });
            start = places.end;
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
    fn enter<'a, 'h, T: Tile>(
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
                let (note, start) = dispatch!(self.job.level, simd => {
                    self.frame.place(simd, point, &mut coordinates);
                    tile.encode::<_, true>(simd, &coordinates, axes, words)
                });
                Passage {
                    number,
                    point,
                    words: &words[..panels::depth::<T>(axes)],
                    probe: Probe { start, note, ..Probe::default() },
                    shortlist: Shortlist::new(self.proven_limit(tile, collector)),
                    collector,
                    given_up: false,
                }
            })
            .collect()
    }

    fn proven_limit(&self, tile: impl Tile, collector: &Collector) -> f32 {
        let reach = self.table.points.metric.reach(collector.bound());
        tile.measure(self.frame.length(reach.max(0.0)))
    }

    /// Takes a group of queries across a stripe, and adds its survivors to their shortlists.
    #[inline(always)]
    #[allow(clippy::too_many_arguments)]
    fn cross<S: Isa, T: Tile>(
        &self,
        simd: S,
        tile: T,
        stripe: Stripe,
        places: &Range<usize>,
        rank: usize,
        group: &mut [Passage],
        hits: &mut [Hits],
    ) {
        for passage in group.iter_mut() {
            tile.aim(&mut passage.probe, passage.shortlist.limit());
        }
        let together = if group.len() > 2 { GROUP } else { 1 };
        for group in group.chunks_mut(together) {
            if together == 1 {
                sweep(simd, tile, stripe, [(group[0].words, group[0].probe)], hits);
            } else {
                // A short group is filled up with copies of its last query.
                let member = |q: usize| &group[q.min(group.len() - 1)];
                let queries = std::array::from_fn(|q| (member(q).words, member(q).probe));
                sweep::<S, T, GROUP>(simd, tile, stripe, queries, hits);
            }
            for (passage, hits) in group.iter_mut().zip(hits.iter()) {
                let Passage { probe, shortlist, collector, .. } = passage;
                let choosy = !collector.admits_all();
                for &(sums, panel) in &hits.panels[..hits.len] {
                    let first = places.start + panel as usize * PANEL_ROWS;
                    let lanes = (1 << places.end.saturating_sub(first).min(PANEL_ROWS)) - 1;
                    let notes = &stripe.notes[panel as usize];
                    let estimates = tile.estimate(sums.simd_into(simd), notes, probe);
                    shortlist.absorb(
                        estimates,
                        first,
                        lanes,
                        rank,
                        #[inline(always)]
                        |place| !choosy || collector.admits(self.table.lineup.row(place) as u32),
                    );
                }
            }
        }
    }

    /// Offers a shortlist's rows with their true distances: the likely ones first, because the
    /// bound that they set rules out many of the others.
    fn settle(&self, tile: impl Tile, passage: &mut Passage, spare: &mut [f64]) -> Result<()> {
        let Passage { point, shortlist, collector, .. } = passage;
        let guessed = shortlist.limit();
        for likely in [true, false] {
            let limit = shortlist.limit();
            let mut rows = filled(0, shortlist.candidates.len())?;
            let mut count = 0;
            for candidate in &shortlist.candidates {
                rows[count] = candidate.place;
                count += usize::from(
                    ((candidate.guess <= guessed) == likely) & (candidate.lower <= limit),
                );
            }
            self.table.offer(&mut rows[..count], point, collector, spare, self.job)?;
            collector.sharpen();
            shortlist.proven = self.proven_limit(tile, collector);
        }
        shortlist.candidates.clear();
        shortlist.prune_at = 96;
        Ok(())
    }
}
