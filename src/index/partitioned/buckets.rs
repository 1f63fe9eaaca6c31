//! Screening only some of the rows for each query.
//!
//! A bucket's codes lie together, and all the queries that probe it pass over it together. So an
//! approximate index runs the same tile as brute force, at nearly the same speed for each row.

use std::ops::Range;

use super::centroids::{Centroids, unsupported};
use super::kmeans::Lists;
use crate::codec::{Panels, with_byte_tile};
use crate::collect::{Collector, RowFilter};
use crate::data::built::{Export, Import, fits};
use crate::data::{NO_ROW, ScanOrder};
use crate::metric::{Bound, Norm, Points, Table};
use crate::prelude::*;
use crate::scan::Screen;
use crate::select::counting_sort;

/// The codes of every bucket of every table.
pub struct Buckets {
    order: ScanOrder,
    panels: Panels,
    /// Where each bucket starts in the order, and where the last ends.
    starts: Buffer<u32>,
}

fn packed(table: Table, centroids: &Centroids, job: &Job) -> Result<Panels> {
    with_byte_tile!(centroids.bound, |tile| Panels::new(tile, table, &centroids.scaler, job))
        .ok_or_else(unsupported)?
}

impl Buckets {
    /// With several tables, each row is in several lists.
    pub fn new(points: Points, centroids: &Centroids, lists: Lists, job: &Job) -> Result<Self> {
        let order = ScanOrder::listed(lists.rows, points.matrix.rows());
        let panels = packed(Table { points, order: &order }, centroids, job)?;
        Ok(Self { panels, order, starts: lists.starts.into() })
    }

    /// The buckets of other `points`. `numbers` gives each of our rows' number among those, if it
    /// is still there. Each of the `arrivals` is a bucket, and a new row for it.
    pub fn refreshed(
        &self,
        numbers: &[u32],
        arrivals: impl Iterator<Item = (u32, u32)> + Clone,
        points: Points,
        centroids: &Centroids,
        job: &Job,
    ) -> Result<Self> {
        let (mut bounds, mut new) =
            (filled(0, self.starts.len())?, filled(0, arrivals.clone().count())?);
        counting_sort(arrivals, &mut bounds[1..], |slot, row| new[slot] = row);
        let new = ScanOrder::listed(new, usize::MAX);
        let panels = packed(Table { points, order: &new }, centroids, job)?;
        let (mut rows, mut places, mut starts) = (Vec::new(), Vec::new(), vec![0]);
        rows.try_reserve_exact(self.order.len() + new.len())?;
        places.try_reserve_exact(self.order.len() + new.len())?;
        for (bucket, arrived) in (0..).zip(bounds.windows(2)) {
            let old = self.places(bucket).map(|place| (numbers[self.order.row(place)], place));
            let arrived = arrived[0] as usize..arrived[1] as usize;
            let arrived = arrived.map(|at| (new.row(at) as u32, self.panels.room() + at));
            for (row, place) in old.filter(|old| old.0 != NO_ROW).chain(arrived) {
                rows.push(row);
                places.push(place as u32);
            }
            starts.push(rows.len() as u32);
        }
        let order = ScanOrder::listed(rows, points.matrix.rows());
        let panels = Panels::gather(&[&self.panels, &panels], &places, job)?;
        Ok(Self { panels, order, starts: starts.into() })
    }

    pub fn export<'a>(&'a self, out: &mut Export<'a>) {
        self.order.export("buckets", out);
        self.panels.export("buckets", out);
        out.put("buckets.starts", &self.starts);
    }

    /// Of so many buckets.
    pub fn import(points: Points, count: usize, from: &mut Import) -> Result<Self> {
        let order = ScanOrder::import("buckets", points.matrix.rows(), from)?;
        let starts = from.take_exactly::<u32>("buckets.starts", count + 1)?;
        fits("buckets.starts", starts.is_sorted() && starts[count] as usize == order.len())?;
        let (bound, shape) = (points.metric.bound, [order.len(), points.axes()]);
        let panels = with_byte_tile!(bound, |tile| Panels::import(tile, "buckets", shape, from)?);
        Ok(Self { order, panels: panels.ok_or_else(unsupported)?, starts })
    }

    /// The buckets of only some of the `count` rows.
    pub fn only(&self, rows: &[u32], count: usize, job: &Job) -> Result<Self> {
        let (places, order) = self.order.only(rows, count)?;
        let moved = |&start: &u32| places.partition_point(|&place| place < start) as u32;
        let starts = Vec::from_iter(self.starts.iter().map(moved)).into();
        Ok(Self { panels: Panels::gather(&[&self.panels], &places, job)?, order, starts })
    }

    /// For each of the copies that each of `count` rows has, each row's bucket.
    pub fn homes(&self, copies: usize, count: usize) -> Result<Vec<Vec<u32>>> {
        let mut homes = (0..copies).map(|_| filled(0, count)).collect::<Result<Vec<_>>>()?;
        let mut seen = filled(0u16, count)?;
        for bucket in 0..self.starts.len() as u32 - 1 {
            for row in self.places(bucket).map(|place| self.order.row(place)) {
                homes[usize::from(seen[row]) % copies][row] = bucket;
                seen[row] = seen[row].wrapping_add(1);
            }
        }
        Ok(homes)
    }

    fn places(&self, bucket: u32) -> Range<usize> {
        self.starts[bucket as usize] as usize..self.starts[bucket as usize + 1] as usize
    }

    /// The share of some buckets' rows that pass a filter, in an even sample of about this size.
    pub fn share(&self, buckets: &[u32], filter: RowFilter, sample: usize) -> f64 {
        if filter.passes_all() {
            return 1.0;
        }
        let places = buckets.iter().map(|&bucket| self.places(bucket));
        let step = 1 + places.clone().map(|own| own.len()).sum::<usize>() / sample.max(1);
        let (mut skip, mut passing, mut seen) = (0, 0, 0);
        for own in places {
            let mut place = own.start + skip;
            while place < own.end {
                passing += u32::from(filter.passes(self.order.row(place) as u32));
                (place, seen) = (place + step, seen + 1);
            }
            skip = place - own.end;
        }
        f64::from(passing) / f64::from(seen.max(1))
    }

    /// A screen for some queries' points.
    pub fn screen<'a>(
        &'a self,
        points: Points<'a>,
        centroids: &'a Centroids,
        queries: &'a [f64],
        job: &'a Job,
    ) -> Screen<'a> {
        let (table, scaler) = (Table { points, order: &self.order }, &centroids.scaler);
        Screen { table, scaler, places: 0..self.order.len(), queries, job }
    }

    /// Offers each of some queries the nearest rows of the buckets that `probes` names for it: the
    /// same number for each. See [`Screen::run_ranges`].
    pub fn scan(
        &self,
        screen: &Screen,
        probes: &[u32],
        open: (&[usize], usize),
        collectors: &mut [Collector],
    ) -> Result<Vec<usize>> {
        // A counting sort turns each query's buckets into each bucket's queries.
        let (mut ends, mut visitors) = (filled(0u32, self.starts.len())?, filled(0, probes.len())?);
        let lists = probes.chunks(probes.len() / open.0.len()).zip(0..);
        let keyed =
            lists.flat_map(|(buckets, query)| buckets.iter().map(move |&bucket| (bucket, query)));
        counting_sort(keyed, &mut ends, |slot, query| visitors[slot] = query);
        let firsts = std::iter::once(&0).chain(&ends);
        let visitors = firsts.zip(&ends).map(|(&first, &end)| &visitors[first as usize..end as _]);
        let places = self.starts.windows(2).map(|ends| ends[0] as usize..ends[1] as usize);
        let visits = places.zip(visitors).filter(|at| !(at.0.is_empty() || at.1.is_empty()));
        let (bound, panels) = (screen.table.points.metric.bound, &self.panels);
        with_byte_tile!(bound, |tile| screen.run_ranges(tile, panels, visits, open, collectors))
            .ok_or_else(unsupported)?
    }
}
