//! One pass of a tile over a table, for a block of queries.

use std::ops::Range;

use super::shortlist::{Shortlist, rank_in_sample};
use crate::codec::panels::{self, longest_stripe};
use crate::codec::tile::*;
use crate::codec::{Normalization, Panels};
use crate::collect::{Collector, RowFilter};
use crate::metric::Table;
use crate::prelude::*;
use crate::select::first_lanes;

/// A shortlist longer than this, plus a few times `k`, is re-ranked at once.
const LONG_SHORTLIST: usize = 2048;

pub struct Screen<'a> {
    pub table: Table<'a>,
    pub scaler: &'a Normalization,
    pub places: Range<usize>,
    /// The queries' points, end to end.
    pub queries: &'a [f64],
    pub job: &'a Job<'a>,
}

/// One query on its way through the screen.
pub(super) struct State<'a, 'h> {
    number: usize,
    pub point: &'a [f64],
    words: &'a [u32],
    probe: Probe,
    pub shortlist: Shortlist,
    pub collector: &'a mut Collector<'h>,
    pub given_up: bool,
}

impl State<'_, '_> {
    /// From then on, nothing more is shortlisted.
    pub fn give_up_if(&mut self, hopeless: bool) {
        if hopeless {
            self.shortlist.clear();
            (self.given_up, self.shortlist.guessed) = (true, f32::NEG_INFINITY);
        }
    }

    /// Whether, after re-ranking, the k-th distance has turned out to be above a limit that was
    /// used.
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
        let (axes, level) = (self.scaler.axes(), self.job.level);
        let k = collectors[0].rows_needed();
        let allowance = self.allowance::<T>(k, open.len());
        let mut words = filled(0, open.len() * panels::words::<T>(axes))?;
        let mut states = self.enter(tile, &std::mem::take(open), &mut words, collectors);
        let longest = longest_stripe::<T>(axes, self.places.len());
        let mut spare_panels = Panels::with_room::<T>(packed.map_or(longest, |_| 0), axes)?;
        let (mut hits, mut spare) = (room_for_hits(states.len(), longest), Vec::new());

        let (mut start, long) = (self.places.start, LONG_SHORTLIST + 4 * k);
        while start < self.places.end && !states.is_empty() {
            // Short stripes at first, while the limits fall fast.
            let length = (2 * (start - self.places.start)).max(2 * TILE_ROWS).min(longest);
            if length == longest {
                self.job.check()?;
            }
            let places = start..self.places.end.min(start + length);
            let stripe = match packed {
                Some(panels) => panels.stripe(places.clone()),
                None => {
                    spare_panels.refill(tile, self.table, self.scaler, places.clone(), level);
                    spare_panels.stripe(0..places.len())
                }
            };
            let share = (places.end - self.places.start) as f64 / self.places.len() as f64;
            let rank = if self.table.order.shuffled { rank_in_sample(k, share) } else { k };
            let last = places.end == self.places.end;
            for group in states.chunks_mut(GROUP) {
                let members = &[0, 1, 2, 3, 4, 5][..group.len()];
                self.screen_stripe(tile, stripe, &places, rank, group, members, &mut hits);
                for state in group.iter_mut().filter(|p| last || p.shortlist.is_due_for_pruning()) {
                    let wasted =
                        state.shortlist.wasted + state.shortlist.prune(level, rank, &mut spare);
                    state.give_up_if(wasted > allowance);
                    if !last && state.shortlist.len() > long {
                        state.shortlist.wasted = wasted;
                        self.rerank(tile, std::slice::from_mut(state), 0)?;
                    }
                }
            }
            states.retain_mut(|state| !state.leaves_if(state.given_up, open));
            start = places.end;
        }
        self.rerank(tile, &mut states, k)?;
        for state in &mut states {
            state.leaves_if(state.guessed_too_low(), open);
        }
        open.sort_unstable();
        Ok(())
    }

    /// How many needless true distances cost a query as much as the next slower scan would.
    fn allowance<T: Tile>(&self, k: usize, queries: usize) -> usize {
        let axes = self.scaler.axes() as f32;
        let distance_cycles = 80.0 + axes * (0.3 + T::FALLBACK_CYCLES);
        let packing_cycles = (40.0 + 0.5 * axes) / queries as f32;
        let pair_cycles = (axes + 4.0) * T::FALLBACK_CYCLES + packing_cycles;
        32 + k + (self.places.len() as f32 * pair_cycles / distance_cycles) as usize
    }

    /// Encodes the queries with the ascending numbers in `open`.
    pub(super) fn enter<'a, 'h, T: Tile>(
        &'a self,
        tile: T,
        open: &[usize],
        words: &'a mut [u32],
        collectors: &'a mut [Collector<'h>],
    ) -> Vec<State<'a, 'h>> {
        let (axes, mut coordinates) = (self.scaler.axes(), self.scaler.coordinates());
        let points = self.queries.chunks_exact(self.table.points.width());
        let all = points.zip(collectors).enumerate();
        all.filter(|(number, _)| open.binary_search(number).is_ok())
            .zip(words.chunks_exact_mut(panels::words::<T>(axes)))
            .map(|((number, (point, collector)), words)| {
                let probe = dispatch!(self.job.level, |simd| {
                    self.scaler.place(simd, point, &mut coordinates);
                    tile.encode::<_, true>(simd, &coordinates, words)
                });
                let limit = self.proven_limit(tile, point, collector.bound());
                let shortlist = Shortlist::new(limit, self.table.order.repeats);
                let words = &words[..panels::depth::<T>(axes)];
                State { number, point, words, probe, shortlist, collector, given_up: false }
            })
            .collect()
    }

    pub(super) fn proven_limit(&self, tile: impl Tile, query: &[f64], bound: f64) -> f32 {
        let reach = self.table.points.metric.pruning_radius(query, bound);
        tile.measure(self.scaler.length(reach.max(0.0)))
    }

    /// Of some `lanes` of the panel at the place `first`: those to shortlist, and those that count
    /// towards the k. A row that fails is shortlisted if it may stand for a duplicate that passes,
    /// or if it is selected, so that an approximate search can see how many such rows are near.
    fn filtered(&self, filter: &RowFilter, first: usize, lanes: u64) -> [u64; 2] {
        let row = |lane| self.table.order.row(first + lane) as u32;
        let selected = filter.selection().passing(lanes, row);
        let counted = filter.after_selection().passing(selected, row);
        [if self.table.order.has_duplicates() { lanes } else { selected }, counted]
    }

    /// Takes a group of `members` across a stripe, and adds the survivors among `places` to their
    /// shortlists. The stripe starts at the panel that holds the first of the places.
    #[allow(clippy::too_many_arguments)]
    pub(super) fn screen_stripe<T: Tile>(
        &self,
        tile: T,
        stripe: Stripe,
        places: &Range<usize>,
        rank: usize,
        states: &mut [State],
        members: &[u32],
        hits: &mut [Hits],
    ) {
        let (start, looseness) =
            (places.start / PANEL_ROWS * PANEL_ROWS, self.table.points.metric.looseness);
        for &member in members {
            let state = &mut states[member as usize];
            tile.aim(&mut state.probe, state.shortlist.limit().max(0.0));
        }
        dispatch!(self.job.level, |simd| {
            let member =
                |q: usize| (states[members[q] as usize].words, states[members[q] as usize].probe);
            sweep_group(simd, tile, stripe, members.len(), member, hits);
            for (&member, hits) in members.iter().zip(hits.iter_mut()).filter(|at| at.1.len > 0) {
                let State { probe, shortlist, collector, .. } = &mut states[member as usize];
                let hits = &mut hits.panels[..hits.len];
                for hit in hits.iter_mut() {
                    let first = start + hit.panel as usize * PANEL_ROWS;
                    let below =
                        |place: usize| first_lanes(place.saturating_sub(first).min(PANEL_ROWS));
                    let wanted = below(places.end) & !below(places.start);
                    let notes = &stripe.notes[hit.panel as usize];
                    let [lower, guess] = tile.estimate(hit.values.simd_into(simd), notes, probe);
                    let [wanted, counted] = if collector.filter.passes_all() {
                        [wanted; 2]
                    } else {
                        let near = wanted & lower.simd_le(shortlist.limit()).to_bitmask();
                        self.filtered(&collector.filter, first, near)
                    };
                    let counted = mask32x16::from_bitmask(simd, counted);
                    let (none, far) =
                        (f32x16::splat(simd, f32::NAN), f32x16::splat(simd, f32::INFINITY));
                    let wanted = mask32x16::from_bitmask(simd, wanted);
                    hit.values = wanted.select(lower, none).to_bits().to_array();
                    hit.guesses = counted.select(guess * looseness, far).to_bits().to_array();
                }
                shortlist.absorb(simd, hits, start, rank);
            }
        });
    }
}
