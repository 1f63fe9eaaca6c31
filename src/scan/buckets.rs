//! Screening only some of the rows for each query.
//!
//! A bucket's codes lie together, and all the queries that probe it pass over it together. So an
//! approximate index runs the same tile as brute force, at nearly the same speed for each row.

use std::ops::Range;

use super::frame::Frame;
use super::panels::{self, Panels};
use super::screen::{self, Screen};
use super::tile::{GROUP, PANEL_ROWS, Probe, TILE_ROWS, Tile};
use super::{SCREEN_AXES, ScanOrder, Table, bytes, with, with_byte_tile};
use crate::collect::Collector;
use crate::data::{Matrix, filled};
use crate::error::{Error, Result};
use crate::metric::{Bound, Metric, Norm, Points};
use crate::parallel::Job;
use crate::select::counting_sort;
use crate::simd::*;

fn unsupported() -> Error {
    Error::Invalid(format!(
        "approximate search takes hamming, and the metrics that reduce to p = 1, 2 or inf, on at \
         most {SCREEN_AXES} columns: use an exact index"
    ))
}

/// One point for each bucket, which stands for it when a query chooses where to look.
pub struct Centres {
    frame: Frame,
    bound: Bound,
    panels: Panels,
    /// The mean squared distance from each centre to its bucket's rows, in the frame.
    spreads: Vec<f32>,
    pub count: usize,
}

impl Centres {
    /// Smaller keys are free for buckets that must be probed first.
    pub const LEAST_KEY: u32 = 1024;

    pub fn check(metric: &Metric) -> Result<()> {
        let has_tile = with_byte_tile!(metric.bound, |_tile| ()).is_some();
        if has_tile && metric.layout.axes <= SCREEN_AXES { Ok(()) } else { Err(unsupported()) }
    }

    /// `centres` has a column for each axis of `points`.
    pub fn new(points: Points, centres: Matrix, spreads: &[f64], job: &Job) -> Result<Self> {
        let (frame, bound, count) = (Frame::fit(points, job)?, points.metric.bound, centres.rows());
        let points =
            Points { matrix: centres, metric: &Metric::plain(Norm::Euclidean, centres.width()) };
        let table = Table { points, order: &ScanOrder::in_order(count) };
        let panels = with_byte_tile!(bound, |tile| Panels::of_table(tile, table, &frame, job)?);
        let spreads = spreads
            .iter()
            .map(|spread| frame.length(spread.sqrt()).powi(2).min(1e30) as f32)
            .collect();
        Ok(Self { frame, bound, panels: panels.ok_or_else(unsupported)?, spreads, count })
    }

    /// Makes keys that sort as the `squares` of [`Centres::measure`] do, once each has had
    /// a `share` of its bucket's spread added. A diffuse bucket's rows are farther than its centre.
    #[inline(always)]
    pub fn keys(&self, squares: &[f32], share: f32, keys: &mut Vec<u32>) {
        keys.clear();
        keys.extend(squares.iter().zip(&self.spreads).map(|(square, spread)| {
            (square + share * spread).to_bits().saturating_add(Self::LEAST_KEY)
        }));
    }

    /// Shows `each` every query's number, and its rough squared distances to the centres.
    pub fn measure(
        &self,
        queries: &[f64],
        width: usize,
        job: &Job,
        each: &mut dyn FnMut(usize, &[f32]),
    ) -> Result<()> {
        with_byte_tile!(self.bound, |tile| self.measure_with(tile, queries, width, job, each))
            .ok_or_else(unsupported)?
    }

    fn measure_with<T: Tile>(
        &self,
        tile: T,
        queries: &[f64],
        width: usize,
        job: &Job,
        each: &mut dyn FnMut(usize, &[f32]),
    ) -> Result<()> {
        let (axes, padded) = (self.frame.axes(), self.count.next_multiple_of(TILE_ROWS));
        let (size, depth, most) =
            (panels::words::<T>(axes), panels::depth::<T>(axes), GROUP.min(queries.len() / width));
        let (mut coordinates, mut words) = (self.frame.coordinates(), vec![0; most * size]);
        let longest = screen::longest_stripe::<T>(axes, padded);
        let (mut hits, mut keys) =
            (screen::room_for_hits(most, longest), filled(0.0, most * padded)?);
        for (number, group) in queries.chunks(GROUP * width).enumerate() {
            job.check()?;
            let count = group.len() / width;
            dispatch!(job.level, |simd| {
                let mut probes = [Probe::default(); GROUP];
                for ((point, words), probe) in
                    group.chunks(width).zip(words.chunks_mut(size)).zip(&mut probes)
                {
                    self.frame.place(simd, point, &mut coordinates);
                    (probe.note, probe.start) =
                        tile.encode::<_, true>(simd, &coordinates, axes, words);
                    probe.cut = f32::INFINITY;
                }
                for start in (0..padded).step_by(longest) {
                    let stripe = self.panels.stripe(start..padded.min(start + longest));
                    screen::sweep_group(
                        simd,
                        tile,
                        stripe,
                        count,
                        |q| (&words[q * size..][..depth], probes[q]),
                        &mut hits,
                    );
                    for ((hits, keys), probe) in
                        hits.iter().zip(keys.chunks_mut(padded)).zip(&probes[..count])
                    {
                        for hit in &hits.panels[..hits.len] {
                            let [lower, guess] = tile.estimate(
                                hit.values.simd_into(simd),
                                &stripe.notes[hit.panel as usize],
                                probe,
                            );
                            let out =
                                &mut keys[start + hit.panel as usize * PANEL_ROWS..][..PANEL_ROWS];
                            let distance = (lower + guess) * 0.5;
                            (distance * distance).store_slice(out);
                        }
                    }
                }
            });
            for (member, keys) in keys.chunks_mut(padded).take(count).enumerate() {
                each(number * GROUP + member, &keys[..self.count]);
            }
        }
        Ok(())
    }
}

/// The codes of every bucket of every table.
pub struct Buckets {
    pub centres: Centres,
    order: ScanOrder,
    panels: Panels,
    /// Where each bucket starts in the order, and where the last ends.
    starts: Vec<u32>,
}

impl Buckets {
    /// `rows` are those of each bucket in turn. With several tables, each row is there several times.
    pub fn new(
        points: Points,
        centres: Centres,
        rows: Vec<u32>,
        starts: Vec<u32>,
        job: &Job,
    ) -> Result<Self> {
        let order = ScanOrder::listed(rows, points.matrix.rows());
        let table = Table { points, order: &order };
        let panels = with_byte_tile!(centres.bound, |tile| Panels::of_table(
            tile,
            table,
            &centres.frame,
            job
        )?);
        Ok(Self { panels: panels.ok_or_else(unsupported)?, centres, order, starts })
    }

    /// Offers each query the nearest rows of the buckets that `probes` names for it: the same
    /// number for each. Returns the queries that could not be served, whose collectors are empty.
    pub fn scan(
        &self,
        points: Points,
        queries: &[f64],
        probes: &[u32],
        collectors: &mut [Collector],
        job: &Job,
    ) -> Result<Vec<usize>> {
        // A counting sort turns each query's buckets into each bucket's queries.
        let (mut ends, mut visitors) = (filled(0u32, self.starts.len())?, filled(0, probes.len())?);
        let lists = probes.chunks(probes.len() / collectors.len()).zip(0..);
        let keyed =
            lists.flat_map(|(buckets, query)| buckets.iter().map(move |&bucket| (bucket, query)));
        counting_sort(keyed, &mut ends, |slot, query| visitors[slot] = query);
        let firsts = std::iter::once(&0).chain(&ends);
        let visits =
            self.starts.windows(2).zip(firsts.zip(&ends)).map(|(places, (&first, &end))| {
                (places[0] as usize..places[1] as usize, &visitors[first as usize..end as usize])
            });
        let table = Table { points, order: &self.order };
        let screen =
            Screen { table, frame: &self.centres.frame, places: 0..self.order.len(), queries, job };
        let visits = visits.filter(|visit| !visit.1.is_empty());
        with_byte_tile!(self.centres.bound, |tile| self
            .scan_with(tile, &screen, visits, collectors))
        .ok_or_else(unsupported)?
    }

    fn scan_with<'a, T: Tile>(
        &self,
        tile: T,
        screen: &Screen,
        visits: impl Iterator<Item = (Range<usize>, &'a [u32])>,
        collectors: &mut [Collector],
    ) -> Result<Vec<usize>> {
        let (axes, k, count) = (screen.frame.axes(), collectors[0].rows_needed(), collectors.len());
        // Past this many rows that the codes can't tell apart, the exact index does better.
        let allowance = 256 + 8 * k + screen.table.points.matrix.rows() / 64;
        let mut words = filled(0, count * panels::words::<T>(axes))?;
        let mut passages = screen.enter(tile, &Vec::from_iter(0..count), &mut words, collectors);
        let longest = screen::longest_stripe::<T>(axes, self.order.len());
        let (mut hits, mut spare, mut since_check) =
            (screen::room_for_hits(count, longest), Vec::new(), 0);
        for (places, visitors) in visits {
            for start in (places.start / PANEL_ROWS * PANEL_ROWS..places.end).step_by(longest) {
                let end = places.end.min(start + longest);
                let (stripe, wanted) =
                    (self.panels.stripe(start..end), places.start.max(start)..end);
                since_check += (end - start) * axes * visitors.len();
                if since_check > 1 << 26 {
                    since_check = 0;
                    screen.job.check()?;
                }
                for group in visitors.chunks(GROUP) {
                    screen.cross(tile, stripe, &wanted, k, &mut passages, group, &mut hits);
                    for &member in group {
                        let passage = &mut passages[member as usize];
                        if passage.shortlist.is_due_for_pruning() {
                            passage.shortlist.prune(screen.job.level, k, &mut spare);
                            passage.give_up_if(passage.shortlist.len() > allowance);
                        }
                    }
                }
            }
        }
        for passage in &mut passages {
            passage.shortlist.prune(screen.job.level, k, &mut spare);
        }
        screen.settle(tile, &mut passages, 0)?;
        let mut open = Vec::new();
        for passage in &mut passages {
            let is_short =
                passage.collector.neighbors().count < passage.collector.goal().k().unwrap_or(0);
            passage.leaves_if(passage.given_up || is_short || passage.guessed_too_low(), &mut open);
        }
        Ok(open)
    }
}
