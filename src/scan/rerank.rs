//! Re-ranking: giving the rows that a screen has left their true distances.

use super::screen::{Screen, State};
use crate::codec::Tile;
use crate::collect::Collector;
use crate::metric::Table;
use crate::prelude::*;
use crate::select::{GROUP, first_lanes};

/// Bytes of rows that stay in the last-level cache while their true distances are worked out.
const STRETCH_BYTES: usize = 4 << 20;
/// How far ahead of its use a row is fetched.
const AHEAD: usize = 4;

/// Moves one of each run of equal values to the front, and returns their number.
fn keep_distinct(sorted: &mut [u32]) -> usize {
    let mut count = sorted.len().min(1);
    for index in 1..sorted.len() {
        sorted[count] = sorted[index];
        count += usize::from(sorted[count] != sorted[count - 1]);
    }
    count
}

impl Table<'_> {
    /// Offers the rows at some places, with their true distances. The places are overwritten.
    pub fn rerank(
        self,
        places: &mut [u32],
        query: &[f64],
        collector: &mut Collector,
        spare: &mut [f64],
        job: &Job,
    ) -> Result<()> {
        places.iter_mut().for_each(|place| *place = self.order.row(*place as usize) as u32);
        let mut count = places.len();
        if self.order.repeats {
            places.sort_unstable();
            count = keep_distinct(places);
        }
        let (rows, matrix) = (&places[..count], self.points.matrix);
        rows.iter().take(AHEAD).for_each(|&row| matrix.prefetch(row as usize));
        for (number, chunk) in rows.chunks(GROUP).enumerate() {
            if number % 16 == 15 {
                job.check()?;
            }
            dispatch!(job.level, |simd| {
                let (mut distances, mut group) = ([0.0; GROUP], [0; GROUP]);
                for (lane, &row) in chunk.iter().enumerate() {
                    if let Some(&later) = rows.get(GROUP * number + lane + AHEAD) {
                        matrix.prefetch(later as usize);
                    }
                    (distances[lane], group[lane]) =
                        (self.points.distance(simd, query, row as usize, spare), row);
                    if let Some(duplicates) = self.order.duplicates_of(row as usize) {
                        collector.offer_duplicates(simd, distances[lane], duplicates);
                    }
                }
                collector.offer(simd, (&distances, &group), first_lanes(chunk.len()), false);
            });
        }
        Ok(())
    }
}

impl Screen<'_> {
    /// Offers the shortlisted rows with their true distances: the likely ones first, because the
    /// bound that they set rules out many of the others.
    pub(super) fn rerank(&self, tile: impl Tile, states: &mut [State], k: usize) -> Result<()> {
        // With a large k, queries share many rows. So they all take one stretch of places at a
        // time.
        let row_bytes = self.table.points.matrix.row_bytes(0).len();
        let stretch = (STRETCH_BYTES / row_bytes).max(24 * self.places.len() / k.max(1)).max(1);
        let mut spare = vec![0.0; self.table.points.width()];
        let mut places = Vec::with_capacity(states.iter().map(|p| p.shortlist.len() + 16).sum());
        let mut lists: Vec<_> = states.iter().map(|p| (p.shortlist.limit(), 0..0)).collect();
        for likely in [true, false] {
            places.clear();
            dispatch!(self.job.level, |simd| {
                for (state, (guess, list)) in states.iter().zip(&mut lists) {
                    list.start = places.len();
                    state.shortlist.places(simd, *guess, likely, &mut places);
                    list.end = places.len();
                }
            });
            for start in self.places.clone().step_by(stretch) {
                for (number, (state, (_, list))) in states.iter_mut().zip(&mut lists).enumerate() {
                    if number % 16 == 15 {
                        self.job.check()?;
                    }
                    let left = &mut places[list.clone()];
                    let count = left.partition_point(|&place| (place as usize) < start + stretch);
                    let State { point, collector, .. } = state;
                    self.table.rerank(
                        &mut left[..count],
                        point,
                        collector,
                        &mut spare,
                        self.job,
                    )?;
                    list.start += count;
                }
            }
            for State { shortlist, collector, point, .. } in states.iter_mut() {
                dispatch!(self.job.level, |simd| collector.update_bound(simd));
                shortlist.proven = self.proven_limit(tile, point, collector.bound());
            }
        }
        states.iter_mut().for_each(|state| state.shortlist.clear());
        Ok(())
    }
}
