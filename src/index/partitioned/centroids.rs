//! Choosing buckets by the distance to their centroids: faiss calls this the coarse quantiser.

use crate::codec::panels::{self, longest_stripe};
use crate::codec::tile::*;
use crate::codec::{MOST_AXES, Normalization, Panels, with_byte_tile};
use crate::data::built::{Export, Import, fits};
use crate::data::{Matrix, ScanOrder};
use crate::metric::{Bound, Metric, Norm, Points, Table};
use crate::prelude::*;

pub fn unsupported() -> Error {
    invalid(format!(
        "approximate search takes hamming, and the metrics that reduce to p = 1, 2 or inf, on at \
         most {MOST_AXES} columns: use an exact index"
    ))
}

type Visit<'a> = &'a mut dyn FnMut(usize, &[f32]);

/// One point for each bucket, which stands for it when a query chooses where to look.
pub struct Centroids {
    pub scaler: Normalization,
    pub bound: Bound,
    panels: Panels,
    /// The mean squared distance from each centroid to its bucket's rows, in normalised units.
    spreads: Vec<f32>,
    pub count: usize,
}

impl Centroids {
    /// Smaller keys are free for buckets that must be probed first.
    pub const LEAST_KEY: u32 = 1024;

    pub fn check(metric: &Metric) -> Result<()> {
        let has_tile = with_byte_tile!(metric.bound, |_tile| ()).is_some();
        if has_tile && metric.layout.axes <= MOST_AXES { Ok(()) } else { Err(unsupported()) }
    }

    /// `centroids` has a column for each axis of `points`.
    pub fn new(points: Points, centroids: Matrix, spreads: &[f64], job: &Job) -> Result<Self> {
        let (scaler, bound, count) =
            (Normalization::fit(points, job)?, points.metric.bound, centroids.rows());
        let metric = &Metric::plain(Norm::Euclidean, centroids.width());
        let points = Points { matrix: centroids, metric };
        let table = Table { points, order: &ScanOrder::in_order(count) };
        let panels = with_byte_tile!(bound, |tile| Panels::new(tile, table, &scaler, job)?);
        let scaled = |spread: &f64| scaler.length(spread.sqrt()).powi(2).min(1e30) as f32;
        let spreads = spreads.iter().map(scaled).collect();
        Ok(Self { scaler, bound, panels: panels.ok_or_else(unsupported)?, spreads, count })
    }

    pub fn export<'a>(&'a self, out: &mut Export<'a>) {
        self.scaler.export("centroids", out);
        self.panels.export("centroids", out);
        out.put("centroids.spreads", &self.spreads);
    }

    /// The first `count` are in use.
    pub fn import(metric: &Metric, count: usize, from: &mut Import) -> Result<Self> {
        let (name, bound, axes) = ("centroids", metric.bound, metric.layout.axes);
        let spreads = from.take::<f32>("centroids.spreads")?.to_vec();
        fits(name, (1..=spreads.len()).contains(&count))?;
        let panels =
            with_byte_tile!(bound, |tile| Panels::import(tile, name, [spreads.len(), axes], from)?);
        let scaler = Normalization::import(name, axes, from)?;
        Ok(Self { scaler, bound, panels: panels.ok_or_else(unsupported)?, spreads, count })
    }

    /// Makes keys that sort as the `squares` of [`Centroids::measure`] do, once each has had
    /// a `share` of its bucket's spread added. A diffuse bucket's rows are farther than its
    /// centroid.
    #[inline(always)]
    pub fn keys(&self, squares: &[f32], share: f32, keys: &mut Vec<u32>) {
        keys.clear();
        keys.extend(squares.iter().zip(&self.spreads).map(|(square, spread)| {
            (square + share * spread).to_bits().saturating_add(Self::LEAST_KEY)
        }));
    }

    /// Shows `each` every query's number, and its rough squared distances to the centroids.
    pub fn measure(&self, queries: &[f64], width: usize, job: &Job, each: Visit) -> Result<()> {
        with_byte_tile!(self.bound, |tile| self.measure_with(tile, queries, width, job, each))
            .ok_or_else(unsupported)?
    }

    fn measure_with<T: Tile>(
        &self,
        tile: T,
        queries: &[f64],
        width: usize,
        job: &Job,
        each: Visit,
    ) -> Result<()> {
        let (axes, padded) = (self.scaler.axes(), self.count.next_multiple_of(TILE_ROWS));
        let (size, depth, most) =
            (panels::words::<T>(axes), panels::depth::<T>(axes), GROUP.min(queries.len() / width));
        let (mut coordinates, mut words) = (self.scaler.coordinates(), vec![0; most * size]);
        let longest = longest_stripe::<T>(axes, padded);
        let (mut hits, mut keys) = (room_for_hits(most, longest), filled(0.0, most * padded)?);
        for (number, group) in queries.chunks(GROUP * width).enumerate() {
            job.check()?;
            let count = group.len() / width;
            dispatch!(job.level, |simd| {
                let mut probes = [Probe::default(); GROUP];
                let queries = group.chunks(width).zip(words.chunks_mut(size));
                for ((point, words), probe) in queries.zip(&mut probes) {
                    self.scaler.place(simd, point, &mut coordinates);
                    *probe = tile.encode::<_, true>(simd, &coordinates, words);
                    probe.cut = f32::INFINITY;
                }
                for start in (0..padded).step_by(longest) {
                    let stripe = self.panels.stripe(start..padded.min(start + longest));
                    let member = |q: usize| (&words[q * size..][..depth], probes[q]);
                    sweep_group(simd, tile, stripe, count, member, &mut hits);
                    let queries = hits.iter().zip(keys.chunks_mut(padded));
                    for ((hits, keys), probe) in queries.zip(&probes[..count]) {
                        for hit in &hits.panels[..hits.len] {
                            let (panel, sums) = (hit.panel as usize, hit.values.simd_into(simd));
                            let [lower, guess] = tile.estimate(sums, &stripe.notes[panel], probe);
                            let distance = (lower + guess) * 0.5;
                            let out = &mut keys[start + panel * PANEL_ROWS..][..PANEL_ROWS];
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
