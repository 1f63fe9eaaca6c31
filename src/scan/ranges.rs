//! Screening some ranges of a table for each query, such as the buckets that it probes.

use std::ops::Range;

use super::Screen;
use crate::codec::Panels;
use crate::codec::panels::{self, longest_stripe};
use crate::codec::tile::*;
use crate::collect::Collector;
use crate::prelude::*;

impl Screen<'_> {
    /// Serves the queries in `open`, and returns those that it could not, whose collectors are
    /// empty. Each visit is a range of places, and the positions in `open` of the queries that look
    /// there. A query fails if the filter takes more than `most_failures` of its nearest places.
    pub fn run_ranges<'a, T: Tile>(
        &self,
        tile: T,
        packed: &Panels,
        visits: impl Iterator<Item = (Range<usize>, &'a [u32])>,
        (open, most_failures): (&[usize], usize),
        collectors: &mut [Collector],
    ) -> Result<Vec<usize>> {
        let (axes, k, count) = (self.scaler.axes(), collectors[0].rows_needed(), open.len());
        // Past this many rows that the codes can't tell apart, the exact index does better.
        let allowance = 256 + 8 * k + self.table.points.matrix.rows() / 64;
        let mut words = filled(0, count * panels::words::<T>(axes))?;
        let mut states = self.enter(tile, open, &mut words, collectors);
        let longest = longest_stripe::<T>(axes, self.table.order.len());
        let (mut hits, mut spare, mut since_check) = (room_for_hits(count, longest), Vec::new(), 0);
        for (places, visitors) in visits {
            for start in (places.start / PANEL_ROWS * PANEL_ROWS..places.end).step_by(longest) {
                let end = places.end.min(start + longest);
                let (stripe, wanted) = (packed.stripe(start..end), places.start.max(start)..end);
                since_check += (end - start) * axes * visitors.len();
                if since_check > 1 << 26 {
                    since_check = 0;
                    self.job.check()?;
                }
                for group in visitors.chunks(GROUP) {
                    self.screen_stripe(tile, stripe, &wanted, k, &mut states, group, &mut hits);
                    for &member in group {
                        let state = &mut states[member as usize];
                        if state.shortlist.is_due_for_pruning() {
                            state.shortlist.prune(self.job.level, k, &mut spare);
                            state.give_up_if(state.shortlist.len() > allowance);
                        }
                    }
                }
            }
        }
        for state in &mut states {
            state.shortlist.prune(self.job.level, k, &mut spare);
            let is_filtered = !state.collector.filter.conditions.is_empty();
            state.give_up_if(is_filtered && state.shortlist.failures() > most_failures);
        }
        self.rerank(tile, &mut states, 0)?;
        let mut open = Vec::new();
        for state in &mut states {
            let found = &state.collector;
            // Within a radius, there may be no more rows to find.
            let is_short = found.neighbors().count < found.goal().k().unwrap_or(0)
                && found.bound() == f64::INFINITY;
            state.leaves_if(state.given_up || is_short || state.guessed_too_low(), &mut open);
        }
        Ok(open)
    }
}
