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

use std::ops::Range;
use std::sync::Arc;

use buckets::Buckets;
pub use centroids::Centroids;
pub use hashing::{Family, Hashes, map_points};
use kmeans::InvertedLists;
use partition::Partition;
pub use partition::Scheme;
use tune::Tuner;

use super::{Batch, Flat, Index, Part, Plan, Queries, QueryRules, Sharing};
use crate::collect::{Collector, Request};
use crate::data::{Matrix, NO_ROW, Rows, StoredRows, filled};
use crate::error::{Error, Result, ensure};
use crate::metric::{Metric, Points, Role};
use crate::parallel::Job;
use crate::select::places_of_smallest;
use crate::simd::*;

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
    pub fn named(name: &str) -> Result<Self> {
        match name {
            "all" => Ok(Self::AllTables),
            "first" => Ok(Self::FirstTables),
            "nearest" => Ok(Self::Nearest),
            _ => Err(Error::Invalid(format!("unknown storage {name:?}"))),
        }
    }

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
) -> Result<(Box<dyn Index>, Option<Tuned>)> {
    let exact = Flat::new(Arc::clone(&rows), metric.clone());
    let points = Points { matrix: rows.matrix(), metric: &metric };
    let (count, most_tables) = (points.matrix.rows(), scheme.tables());
    Centroids::check(points.metric)?;
    ensure!(
        count.saturating_mul(most_tables) < NO_ROW as usize,
        "{most_tables} tables of {count} rows are too many"
    );
    ensure!(most_tables > 0, "there must be at least one table");
    if count == 1 {
        return Ok((Box::new(exact), None));
    }
    let (mut partition, mut homes) = Partition::new(scheme, points, job)?;
    let total = partition.firsts[most_tables];
    let mut clusters = InvertedLists::new(&homes, 1, total, job)?.clusters(points, None, job)?;
    if target.storage == Storage::Nearest {
        (homes, clusters) = kmeans::keep_nearest(&homes, clusters, points, job)?;
    }
    let mut centroids = Centroids::new(
        points,
        Matrix::new(&clusters.centroids, points.axes()),
        &clusters.spreads,
        job,
    )?;
    if let Some(Tuned { copies, probes, .. }) = &tuned {
        ensure!((1..=homes.len()).contains(copies), "the tuning does not fit the tables");
        let allowed = 1..=target.storage.buckets(&partition, *copies);
        let fits = probes.iter().all(|&[k, probes]| k > 0 && allowed.contains(&probes));
        ensure!(fits, "the tuning does not fit the buckets");
    }
    let tuner = Tuner {
        exact: &exact,
        points,
        partition: &partition,
        homes: &homes,
        centroids: &centroids,
        target,
    };
    let tuned = match tuned {
        None => tuner.choose(job)?,
        Some(tuned) if !tuned.ignores_copies => tuner.verify(tuned, job)?,
        stored => stored,
    };
    let Some(tuned) = tuned else { return Ok((Box::new(exact), None)) };
    centroids.count = target.storage.buckets(&partition, tuned.copies);
    if target.storage != Storage::Nearest {
        partition.keep_tables(tuned.copies);
    }
    let InvertedLists { rows, starts } =
        InvertedLists::new(&homes[..tuned.copies], 1, centroids.count, job)?;
    let buckets = Buckets::new(points, centroids, rows, starts, job)?;
    Ok((
        Box::new(Partitioned { exact, metric, partition, buckets, tuned: tuned.clone() }),
        Some(tuned),
    ))
}

impl Index for Partitioned {
    fn shape(&self) -> (usize, usize) {
        self.exact.shape()
    }

    fn rules(&self) -> QueryRules {
        self.exact.rules()
    }

    fn rows(&self) -> Result<StoredRows> {
        self.exact.rows()
    }

    fn batch<'a>(
        &'a self,
        queries: Queries<'a>,
        request: Request<'a>,
        job: &Job,
    ) -> Result<Box<dyn Batch + 'a>> {
        let step =
            request.goal.k().and_then(|k| self.tuned.probes.iter().find(|step| step[0] >= k));
        // A filter pushes the neighbours farther out than the tuning allowed for.
        let Some(&[_, probes]) = step.filter(|_| request.filter.passes_all()) else {
            return self.exact.batch(queries, request, job);
        };
        let queries = queries.dense()?.unwrap_or(self.exact.matrix());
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
        let ((rows, width), buckets) = (self.index.shape(), self.index.buckets.centroids.count);
        let scanned = self.probes * rows * self.index.tuned.copies / buckets + buckets;
        // The more queries in a block, the more of them share each bucket.
        let block = ((1 << 21) / width.max(self.probes)).clamp(6, 6000);
        Plan {
            order: None,
            block,
            nanoseconds: 3000.0 + 0.004 * (scanned * width) as f64,
            sharing: Sharing::Queries,
        }
    }

    fn search(
        &self,
        slots: Range<usize>,
        _: Part,
        collectors: &mut [Collector],
        job: &Job,
    ) -> Result<()> {
        let Partitioned { exact, metric, partition, buckets, tuned } = self.index;
        let points = Points { matrix: exact.matrix(), metric };
        let queries = Points { matrix: self.queries, ..points }.gather(
            job.level,
            slots.clone(),
            Role::Query,
        )?;
        let mut probes = filled(0, slots.len() * self.probes)?;
        let (mut keys, mut spare, mut entries) = (Vec::new(), Default::default(), Vec::new());
        buckets.centroids.measure(&queries, points.width(), job, &mut |number, squares| {
            let (query, own) = (&queries[number * points.width()..], number * self.probes);
            dispatch!(job.level, |simd| {
                buckets.centroids.keys(squares, tuned.spread_share, &mut keys);
                partition.prioritise_own(job.level, query, &mut keys, tuned.copies, &mut spare);
                let chosen = &mut probes[own..own + self.probes];
                places_of_smallest(simd, &keys, Centroids::LEAST_KEY, chosen, &mut entries);
            });
        })?;
        let open = buckets.scan(points, &queries, &probes, collectors, job)?;
        for open in open.chunks(504) {
            let mut own: Vec<_> = open.iter().map(|&number| collectors[number].clone()).collect();
            let rows: Vec<_> = open.iter().map(|number| slots.start + number).collect();
            exact.search_rows(self.queries, &rows, &mut own, job)?;
            open.iter().zip(own).for_each(|(&number, collector)| collectors[number] = collector);
        }
        Ok(())
    }
}
