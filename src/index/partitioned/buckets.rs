//! Screening only some of the rows for each query.
//!
//! A bucket's codes lie together, and all the queries that probe it pass over it together. So an
//! approximate index runs the same tile as brute force, at nearly the same speed for each row.

use super::centroids::{Centroids, unsupported};
use super::kmeans::Lists;
use crate::codec::{Panels, with_byte_tile};
use crate::collect::Collector;
use crate::data::ScanOrder;
use crate::metric::{Bound, Norm, Points, Table};
use crate::prelude::*;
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
    /// With several tables, each row is in several lists.
    pub fn new(points: Points, centroids: Centroids, lists: Lists, job: &Job) -> Result<Self> {
        let order = ScanOrder::listed(lists.rows, points.matrix.rows());
        let (table, scaler) = (Table { points, order: &order }, &centroids.scaler);
        let panels = with_byte_tile!(centroids.bound, |tile| Panels::new(tile, table, scaler, job));
        let panels = panels.ok_or_else(unsupported)??;
        Ok(Self { panels, centroids, order, starts: lists.starts })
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
        let visitors = firsts.zip(&ends).map(|(&first, &end)| &visitors[first as usize..end as _]);
        let places = self.starts.windows(2).map(|ends| ends[0] as usize..ends[1] as usize);
        let visits = places.zip(visitors).filter(|visit| !visit.1.is_empty());
        let (table, panels) = (Table { points, order: &self.order }, &self.panels);
        let Centroids { scaler, bound, .. } = &self.centroids;
        let screen = Screen { table, scaler, places: 0..self.order.len(), queries, job };
        with_byte_tile!(*bound, |tile| screen.run_ranges(tile, panels, visits, collectors))
            .ok_or_else(unsupported)?
    }
}
