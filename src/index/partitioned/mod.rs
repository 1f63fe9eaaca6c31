//! Approximate search: LSH and the k-d forest, which differ only in how they divide the rows.
//!
//! A query probes its own buckets, then the others of all tables in one order, by the distance to
//! their centroids. The nearest rows in the probed buckets get their true distances.
//! Whatever that can't serve, or can't serve cheaply, goes to the exact index.

mod buckets;
mod centroids;
mod hashing;
mod kmeans;
mod partition;
mod tune;

use std::sync::Arc;

use buckets::Buckets;
pub use centroids::Centroids;
pub use hashing::{Family, Hashes, map_points};
use kmeans::{Clusters, Lists};
use partition::Partition;
pub use partition::Scheme;
use tune::Tuner;

use super::{Batch, Flat, Index, Info, Plan, Segment, Sharing, Task};
use crate::collect::{Collector, Request};
use crate::data::{Matrix, NO_ROW, Rows, StoredRows};
use crate::metric::{Metric, Points, Role};
use crate::prelude::*;
use crate::select::places_of_smallest;

/// Which of its buckets, one in each table, a row is stored in.
#[derive(Clone, Copy, PartialEq)]
pub enum Storage {
    AllTables,
    /// Those of the first tables, as many as is cheapest.
    FirstTables,
    /// The one or two whose centroids are nearest. Many tables then make buckets tight, not large.
    Nearest,
}

impl Storage {
    /// The number of buckets that can hold a row, if each row is stored in `copies`.
    fn buckets(self, partition: &Partition, copies: usize) -> usize {
        partition.firsts[if self == Self::Nearest { partition.tables() } else { copies }]
    }
}

#[derive(Clone, Copy)]
pub struct RecallTarget {
    pub recall: f64,
    pub k: usize,
    /// Buckets to probe, in all tables together. `None` is tuned.
    pub probes: Option<usize>,
    pub storage: Storage,
    pub seed: u64,
}

/// What tuning chose. Given again, it rebuilds the same index.
#[derive(Clone)]
pub struct Tuned {
    /// How many of its buckets each row is stored in.
    pub copies: usize,
    /// See [`Centroids::keys`].
    pub spread_share: f32,
    /// The probes for each `k` up to a limit, in ascending order. A larger `k` is searched exactly.
    pub probes: Vec<[usize; 2]>,
    pub recall: f64,
    /// Whether recall was measured without each row's copies. If not, it is measured again.
    pub ignores_copies: bool,
}

struct Partitioned {
    exact: Flat,
    metric: Metric,
    partition: Partition,
    buckets: Buckets,
    tuned: Tuned,
}

/// `rows` must have been checked against the metric's domain. Tunes the index, unless that has been
/// done. Returns no tuning where exact search is cheaper, and is used instead.
pub fn build(
    rows: Arc<dyn Rows>,
    metric: Metric,
    scheme: Scheme,
    (target, tuned): (RecallTarget, Option<Tuned>),
    job: &Job,
) -> Result<(Segment, Option<Tuned>)> {
    let exact = Flat::new(Arc::clone(&rows), metric.clone());
    let points = Points { matrix: rows.matrix(), metric: &metric };
    let (count, most_tables) = (points.matrix.rows(), scheme.tables());
    Centroids::check(points.metric)?;
    let places = count.saturating_mul(most_tables);
    ensure!(places < NO_ROW as usize, "{most_tables} tables of {count} rows are too many");
    ensure!(most_tables > 0, "there must be at least one table");
    if count == 1 {
        return Ok((Arc::new(exact), None));
    }
    let (mut partition, mut homes) = Partition::new(scheme, points, job)?;
    let total = partition.firsts[most_tables];
    let (centroids, spreads) = (Buffer::zeroed(total * points.axes())?, filled(0.0, total)?);
    let mut clusters = Clusters { centroids, spreads };
    Lists::new(&homes, 1, total, job)?.centre(&mut clusters, points, job)?;
    if target.storage == Storage::Nearest {
        homes = kmeans::assign(&homes, &mut clusters, points, job)?;
    }
    let means = Matrix::new(&clusters.centroids, points.axes());
    let mut centroids = Centroids::new(points, means, &clusters.spreads, job)?;
    if let Some(Tuned { copies, probes, .. }) = &tuned {
        ensure!((1..=homes.len()).contains(copies), "the tuning does not fit the tables");
        let allowed = 1..=target.storage.buckets(&partition, *copies);
        let fits = probes.iter().all(|&[k, probes]| k > 0 && allowed.contains(&probes));
        ensure!(fits, "the tuning does not fit the buckets");
    }
    let tuner = {
        let (exact, partition, homes, centroids) = (&exact, &partition, &homes[..], &centroids);
        Tuner { exact, points, partition, homes, centroids, target }
    };
    let tuned = match tuned {
        None => tuner.choose(job)?,
        Some(tuned) if !tuned.ignores_copies => tuner.verify(tuned, job)?,
        stored => stored,
    };
    let Some(tuned) = tuned else { return Ok((Arc::new(exact), None)) };
    centroids.count = target.storage.buckets(&partition, tuned.copies);
    if target.storage != Storage::Nearest {
        partition.keep_tables(tuned.copies);
    }
    let lists = Lists::new(&homes[..tuned.copies], 1, centroids.count, job)?;
    let buckets = Buckets::new(points, centroids, lists, job)?;
    let index = Partitioned { exact, metric, partition, buckets, tuned: tuned.clone() };
    Ok((Arc::new(index), Some(tuned)))
}

impl Index for Partitioned {
    fn info(&self) -> Info {
        self.exact.info()
    }

    fn rows(&self) -> Result<StoredRows> {
        self.exact.rows()
    }

    fn batch<'a>(&'a self, request: Request<'a>, job: &Job) -> Result<Box<dyn Batch + 'a>> {
        let step =
            request.goal.k().and_then(|k| self.tuned.probes.iter().find(|step| step[0] >= k));
        // A filter pushes the neighbours farther out than the tuning allowed for.
        let Some(&[_, probes]) = step.filter(|_| request.filter.passes_all()) else {
            return self.exact.batch(request, job);
        };
        let queries = request.queries.dense()?.unwrap_or(self.exact.matrix());
        Ok(Box::new(ProbingBatch { index: self, queries, probes }))
    }
}

struct ProbingBatch<'a> {
    index: &'a Partitioned,
    queries: Matrix<'a>,
    probes: usize,
}

impl Batch for ProbingBatch<'_> {
    fn plan(&self) -> Plan<'_> {
        let (Info { rows, width, .. }, buckets) =
            (self.index.info(), self.index.buckets.centroids.count);
        let scanned = self.probes * rows * self.index.tuned.copies / buckets + buckets;
        // The more queries in a block, the more of them share each bucket.
        let block = ((1 << 21) / width.max(self.probes)).clamp(6, 6000);
        let nanoseconds = 3000.0 + 0.004 * (scanned * width) as f64;
        Plan { order: None, block, nanoseconds, sharing: Sharing::Queries }
    }

    fn search(&self, task: Task, collectors: &mut [Collector], job: &Job) -> Result<()> {
        let (Partitioned { exact, metric, partition, buckets, tuned }, slots) =
            (self.index, task.slots);
        let points = Points { matrix: exact.matrix(), metric };
        let given = Points { matrix: self.queries, metric };
        let queries = given.gather(job.level, slots.clone(), Role::Query)?;
        let mut probes = filled(0, slots.len() * self.probes)?;
        let (mut keys, mut spare, mut entries) = (Vec::new(), Default::default(), Vec::new());
        buckets.centroids.measure(&queries, points.width(), job, &mut |number, squares| {
            let (query, own) = (&queries[number * points.width()..], number * self.probes);
            dispatch!(job.level, |_simd| {
                buckets.centroids.keys(squares, tuned.spread_share, &mut keys);
                partition.prioritise_own(job.level, query, &mut keys, tuned.copies, &mut spare);
                let chosen = &mut probes[own..own + self.probes];
                places_of_smallest(&keys, Centroids::LEAST_KEY, chosen, &mut entries);
            });
        })?;
        let open = buckets.scan(points, &queries, &probes, collectors, job)?;
        for open in open.chunks(504) {
            let mut own: Vec<_> = open.iter().map(|&number| collectors[number].clone()).collect();
            let rows: Vec<_> = open.iter().map(|number| slots.start + number).collect();
            exact.search_rows(&self.queries.take(&rows)?, &mut own, job)?;
            open.iter().zip(own).for_each(|(&number, collector)| collectors[number] = collector);
        }
        Ok(())
    }
}
