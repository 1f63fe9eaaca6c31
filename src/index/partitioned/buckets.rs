//! Screening only some of the rows for each query.
//!
//! A bucket's codes lie together, and all the queries that probe it pass over it together. So an
//! approximate index runs the same tile as brute force, at nearly the same speed for each row.

use super::centroids::{Centroids, unsupported};
use crate::codec::{Panels, with_byte_tile};
use crate::collect::Collector;
use crate::data::{ScanOrder, filled};
use crate::error::Result;
use crate::metric::{Bound, Norm, Points, Table};
use crate::parallel::Job;
use crate::scan::Screen;
use crate::select::counting_sort;

/// The codes of every bucket of every table.
pub struct Buckets {
    pub centroids: Centroids,
    order: ScanOrder,
    panels: Panels,
    /// Where each bucket starts in the order, and where the last ends.
    starts: Vec<u32>,
}

impl Buckets {
    /// `rows` are those of each bucket in turn. With several tables, each row is there several times.
    pub fn new(
        points: Points,
        centroids: Centroids,
        rows: Vec<u32>,
        starts: Vec<u32>,
        job: &Job,
    ) -> Result<Self> {
        let order = ScanOrder::listed(rows, points.matrix.rows());
        let table = Table { points, order: &order };
        let panels = with_byte_tile!(centroids.bound, |tile| Panels::of_table(
            tile,
            table,
            &centroids.scaler,
            job
        )?);
        Ok(Self { panels: panels.ok_or_else(unsupported)?, centroids, order, starts })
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
        let screen = Screen {
            table,
            scaler: &self.centroids.scaler,
            places: 0..self.order.len(),
            queries,
            job,
        };
        let visits = visits.filter(|visit| !visit.1.is_empty());
        with_byte_tile!(self.centroids.bound, |tile| screen.run_ranges(
            tile,
            &self.panels,
            visits,
            collectors
        ))
        .ok_or_else(unsupported)?
    }
}
