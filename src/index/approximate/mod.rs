//! Approximate search: LSH and the k-d forest, which differ only in how they divide the rows.
//!
//! A query probes its own buckets, then the others of all tables in one order, by the distance to
//! their centres. The nearest rows in the probed buckets get their true distances.
//! Whatever that can't serve, or can't serve cheaply, goes to the exact index.

mod hashing;
mod members;
mod partition;
mod test_queries;
mod tune;

use std::ops::Range;
use std::sync::Arc;

pub use hashing::{Family, Hashes, map_points};
use members::Members;
use partition::Partition;
pub use partition::Scheme;
use tune::Tuner;

use super::{Batch, BruteForce, Index, Part, Plan, Queries, Rules, Sharing};
use crate::collect::{Collector, Request};
use crate::data::{Matrix, NO_ROW, Rows, filled};
use crate::error::{Result, ensure};
use crate::metric::{Metric, Points, Role};
use crate::parallel::Job;
use crate::scan::{Buckets, Centres};
use crate::select::places_of_smallest;
use crate::simd::*;

/// Which of its buckets, one in each table, a row is stored in.
#[derive(Clone, Copy, PartialEq)]
pub enum Storage {
    AllTables,
    /// Those of the first tables, as many as is cheapest.
    FirstTables,
    /// The one or two whose centres are nearest. Many tables then make buckets tight, not large.
    Nearest,
}

impl Storage {
    /// The number of buckets that can hold a row, if each row is stored in `copies`.
    fn buckets(self, partition: &Partition, copies: usize) -> usize {
        partition.firsts[if self == Self::Nearest { partition.tables() } else { copies }]
    }
}

#[derive(Clone, Copy)]
pub struct Promise {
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
    /// See [`Centres::keys`].
    pub spread_share: f32,
    /// The probes for each `k` up to a limit, in ascending order. A larger `k` is searched exactly.
    pub probes: Vec<(usize, usize)>,
    pub recall: f64,
    /// Whether recall was measured without each row's copies. If not, it is measured again.
    pub ignores_copies: bool,
}

struct Approximate {
    exact: BruteForce,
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
    (promise, tuned): (Promise, Option<Tuned>),
    job: &Job,
) -> Result<(Box<dyn Index>, Option<Tuned>)> {
    let exact = BruteForce::new(Arc::clone(&rows), metric.clone());
    let points = Points { matrix: rows.matrix(), metric: &metric };
    let (count, most_tables) = (points.matrix.rows(), scheme.tables());
    Centres::check(points.metric)?;
    ensure!(
        count.saturating_mul(most_tables) < NO_ROW as usize,
        "{most_tables} tables of {count} rows are too many"
    );
    if count == 1 {
        return Ok((Box::new(exact), None));
    }
    let (mut partition, mut homes) = Partition::new(scheme, points, job)?;
    let total = partition.firsts[most_tables];
    let mut shapes = Members::new(&homes, 1, total, job)?.shapes(points, None, job)?;
    if promise.storage == Storage::Nearest {
        (homes, shapes) = members::keep_nearest(&homes, shapes, points, job)?;
    }
    let mut centres =
        Centres::new(points, Matrix::new(&shapes.centres, points.axes()), &shapes.spreads, job)?;
    if let Some(Tuned { copies, probes, .. }) = &tuned {
        ensure!((1..=homes.len()).contains(copies), "the tuning does not fit the tables");
        let allowed = 1..=promise.storage.buckets(&partition, *copies);
        let fits = probes.iter().all(|&(k, probes)| k > 0 && allowed.contains(&probes));
        ensure!(fits, "the tuning does not fit the buckets");
    }
    let tuner = Tuner {
        exact: &exact,
        points,
        partition: &partition,
        homes: &homes,
        centres: &centres,
        promise,
    };
    let tuned = match tuned {
        None => tuner.choose(job)?,
        Some(tuned) if !tuned.ignores_copies => tuner.verify(tuned, job)?,
        stored => stored,
    };
    let Some(tuned) = tuned else { return Ok((Box::new(exact), None)) };
    centres.count = promise.storage.buckets(&partition, tuned.copies);
    if promise.storage != Storage::Nearest {
        partition.keep_tables(tuned.copies);
    }
    let Members { rows, starts } = Members::new(&homes[..tuned.copies], 1, centres.count, job)?;
    let buckets = Buckets::new(points, centres, rows, starts, job)?;
    Ok((
        Box::new(Approximate { exact, metric, partition, buckets, tuned: tuned.clone() }),
        Some(tuned),
    ))
}

/// Searches the exact index for some rows of `queries`, on this thread.
fn search_exactly(
    exact: &BruteForce,
    queries: Matrix,
    rows: &[usize],
    collectors: &mut [Collector],
    job: &Job,
) -> Result<()> {
    let chosen = queries.take(rows)?;
    let batch = exact.batch(
        Queries::Dense(Matrix::new(&chosen, queries.width())),
        collectors[0].goal().into(),
        job,
    )?;
    batch.search(0..rows.len(), Part { number: 0, count: 1 }, collectors, job)
}

impl Index for Approximate {
    fn shape(&self) -> (usize, usize) {
        self.exact.shape()
    }

    fn rules(&self) -> Rules {
        self.exact.rules()
    }

    fn rows(&self) -> Result<Arc<dyn Rows>> {
        self.exact.rows()
    }

    fn batch<'a>(
        &'a self,
        queries: Queries<'a>,
        request: Request<'a>,
        job: &Job,
    ) -> Result<Box<dyn Batch + 'a>> {
        let step = request.goal.k().and_then(|k| self.tuned.probes.iter().find(|step| step.0 >= k));
        // A filter pushes the neighbours farther out than the tuning allowed for.
        let Some(&(_, probes)) = step.filter(|_| request.filter.passes_all()) else {
            return self.exact.batch(queries, request, job);
        };
        let queries = queries.dense()?.unwrap_or(self.exact.matrix());
        Ok(Box::new(Probing { index: self, queries, probes }))
    }
}

struct Probing<'a> {
    index: &'a Approximate,
    queries: Matrix<'a>,
    probes: usize,
}

impl Batch for Probing<'_> {
    fn plan(&self) -> Plan<'_> {
        let ((rows, width), buckets) = (self.index.shape(), self.index.buckets.centres.count);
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
        let Approximate { exact, metric, partition, buckets, tuned } = self.index;
        let points = Points { matrix: exact.matrix(), metric };
        let queries = Points { matrix: self.queries, ..points }.gather(
            job.level,
            slots.clone(),
            Role::Query,
        )?;
        let mut probes = filled(0, slots.len() * self.probes)?;
        let (mut keys, mut spare, mut entries) = (Vec::new(), Default::default(), Vec::new());
        buckets.centres.measure(&queries, points.width(), job, &mut |number, squares| {
            let (query, own) = (&queries[number * points.width()..], number * self.probes);
            dispatch!(job.level, |simd| {
                buckets.centres.keys(squares, tuned.spread_share, &mut keys);
                partition.favour_own(job.level, query, &mut keys, tuned.copies, &mut spare);
                let chosen = &mut probes[own..own + self.probes];
                places_of_smallest(simd, &keys, Centres::LEAST_KEY, chosen, &mut entries);
            });
        })?;
        let open = buckets.scan(points, &queries, &probes, collectors, job)?;
        for open in open.chunks(504) {
            let mut own: Vec<_> = open.iter().map(|&number| collectors[number].clone()).collect();
            let rows: Vec<_> = open.iter().map(|number| slots.start + number).collect();
            search_exactly(exact, self.queries, &rows, &mut own, job)?;
            open.iter().zip(own).for_each(|(&number, collector)| collectors[number] = collector);
        }
        Ok(())
    }
}
