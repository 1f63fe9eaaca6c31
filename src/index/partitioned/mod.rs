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
mod probe;
mod refresh;
mod tune;

use std::sync::Arc;

use buckets::Buckets;
pub use centroids::Centroids;
pub use hashing::{Family, Hashes, map_points};
use kmeans::{Clusters, Lists};
use partition::Partition;
pub use partition::Scheme;
use probe::ProbingBatch;
pub use refresh::refresh;
use tune::Tuner;

use super::filtered::Usage;
use super::{Batch, FilteredWork, Flat, Index, Info, Queries, Segment};
use crate::collect::Request;
use crate::data::built::{Export, Import};
use crate::data::{Matrix, NO_ROW, Rows, StoredRows};
use crate::metric::{Metric, Points};
use crate::parallel::Lazy;
use crate::prelude::*;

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

impl Tuned {
    /// For one that was stored. `buckets` gives their number, if rows have so many copies.
    fn check(&self, most_copies: usize, buckets: impl Fn(usize) -> usize) -> Result<()> {
        ensure!((1..=most_copies).contains(&self.copies), "the tuning does not fit the tables");
        let allowed = 1..=buckets(self.copies);
        let fits = self.probes.iter().all(|&[k, probes]| k > 0 && allowed.contains(&probes));
        ensure!(fits, "the tuning does not fit the buckets");
        Ok(())
    }

    /// The largest `k` that has probes.
    fn most_k(&self) -> usize {
        self.probes.last().map_or(0, |step| step[0])
    }

    /// The probes for `k` neighbours that lie as far out as the `rank`-th nearest of all rows.
    fn probes_for(&self, k: usize, rank: f64) -> Option<usize> {
        let usual = self.probes.iter().find(|step| step[0] >= k)?[1];
        let after = self.probes.iter().position(|step| step[0] as f64 >= rank)?;
        let [low, high] =
            [after.saturating_sub(1), after].map(|at| self.probes[at].map(|n| n as f64));
        let part = ((rank - low[0]) / (high[0] - low[0]).max(1.0)).clamp(0.0, 1.0);
        let between = (low[1] + part * (high[1] - low[1])).ceil() as usize;
        Some(if rank > k as f64 { between.max(usual) } else { usual })
    }
}

/// What chooses among the buckets. It stays the same while rows come and go.
struct Tables {
    partition: Partition,
    centroids: Centroids,
    target: RecallTarget,
    tuned: Tuned,
}

struct Partitioned {
    exact: Arc<Flat>,
    metric: Metric,
    tables: Arc<Tables>,
    all_buckets: Arc<Buckets>,
    /// If `exact` looks at only some rows, the buckets of those, once they pay.
    restricted: Option<(Lazy<Buckets>, Usage)>,
}

impl Partitioned {
    fn points(&self) -> Points<'_> {
        Points { matrix: self.exact.matrix(), metric: &self.metric }
    }

    /// Those that hold the selected rows alone, if there are such for this request.
    fn selected_buckets(&self, request: Request, job: &Job) -> Result<Option<&Buckets>> {
        let (all, count) = (&*self.all_buckets, self.info().rows);
        let pay = |(_, usage): &&(_, Usage)| usage.after(request, count).favours_copied_buckets();
        let Some((own, _)) = self.restricted.as_ref().filter(pay) else { return Ok(None) };
        own.get_or_make(job, || all.only(self.exact.listed(), count, job)).map(Some)
    }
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
    if let Some(tuned) = &tuned {
        tuned.check(homes.len(), |copies| target.storage.buckets(&partition, copies))?;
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
    let all_buckets = Arc::new(Buckets::new(points, &centroids, lists, job)?);
    let tables = Arc::new(Tables { partition, centroids, target, tuned: tuned.clone() });
    let index =
        Partitioned { exact: Arc::new(exact), metric, tables, all_buckets, restricted: None };
    Ok((Arc::new(index), Some(tuned)))
}

/// The index that [`build`] or [`refresh`] made of these rows. The `metric` need not have been
/// fitted.
pub fn import(
    rows: Arc<dyn Rows>,
    metric: &Metric,
    scheme: Scheme,
    (target, tuned): (RecallTarget, Tuned),
    from: &mut Import,
) -> Result<Segment> {
    Centroids::check(metric)?;
    let exact = Arc::new(Flat::import(rows, metric, from)?);
    let (metric, partition) =
        (metric.with_largest_size(exact.largest_size()), Partition::import(scheme, from)?);
    let count = partition.firsts[partition.tables()];
    tuned.check(partition.tables().min(count), |_| count)?;
    let centroids = Centroids::import(&metric, count, from)?;
    let points = Points { matrix: exact.matrix(), metric: &metric };
    let all_buckets = Arc::new(Buckets::import(points, count, from)?);
    let tables = Arc::new(Tables { partition, centroids, target, tuned });
    Ok(Arc::new(Partitioned { exact, metric, tables, all_buckets, restricted: None }))
}

impl Index for Partitioned {
    fn info(&self) -> Info {
        self.exact.info()
    }

    fn rows(&self) -> Result<StoredRows> {
        self.exact.rows()
    }

    fn distances(
        &self,
        queries: Queries,
        pairs: &[[u32; 2]],
        out: &mut [f64],
        job: &Job,
    ) -> Result<()> {
        self.exact.distances(queries, pairs, out, job)
    }

    fn warm(&self, job: &Job) -> Result<()> {
        self.exact.warm(job)
    }

    fn export<'a>(&'a self, out: &mut Export<'a>) {
        self.exact.export(out);
        self.tables.partition.export(out);
        self.tables.centroids.export(out);
        self.all_buckets.export(out);
    }

    fn restricting_pays(&self, work: FilteredWork) -> bool {
        // The restricted index copies each kind of code only when it first needs it.
        work.favours_copied_codes()
    }

    fn only(self: Arc<Self>, rows: &[u32], _: &Job) -> Result<Option<Segment>> {
        let exact = Arc::new(Arc::clone(&self.exact).restricted(rows)?);
        let (metric, tables) = (self.metric.clone(), Arc::clone(&self.tables));
        let (all_buckets, restricted) = (Arc::clone(&self.all_buckets), Some(Default::default()));
        Ok(Some(Arc::new(Self { exact, metric, tables, all_buckets, restricted })))
    }

    fn batch<'a>(&'a self, request: Request<'a>, job: &Job) -> Result<Box<dyn Batch + 'a>> {
        match ProbingBatch::new(self, request, job)? {
            Some(batch) => Ok(Box::new(batch)),
            None => self.exact.batch(request, job),
        }
    }
}
