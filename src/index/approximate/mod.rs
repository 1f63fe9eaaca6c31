//! Approximate search: LSH and the k-d forest, which differ only in how they divide the rows.
//!
//! A query probes its own buckets, then the others of all tables in one order, by the distance to
//! their centres. The nearest rows in the probed buckets get their true distances.
//! Whatever that can't serve, or can't serve cheaply, goes to the exact index.

mod hashing;
mod members;
mod partition;
mod tune;

use std::ops::Range;
use std::sync::Arc;

pub use hashing::{Family, Hashes, map_points};
use members::Members;
use partition::Partition;
pub use partition::Scheme;
use tune::Setting;

use super::{Batch, BruteForce, Index, Part, Plan, Queries, Rules, Sharing};
use crate::collect::{Collector, Goal};
use crate::data::{Matrix, NO_ROW, Rows, filled};
use crate::error::{Result, ensure};
use crate::metric::{Metric, Points, Role};
use crate::parallel::Job;
use crate::scan::{Buckets, Centres};
use crate::simd::*;

/// Probing is used if it costs less than this share of an exact scan.
const WORTHWHILE: f64 = 0.7;

/// Which of its buckets, one in each table, a row is stored in.
#[derive(Clone, Copy, PartialEq)]
pub enum Storage {
    AllTables,
    /// Those of the first tables, as many as is cheapest.
    FirstTables,
    /// The one or two whose centres are nearest. Many tables then make buckets tight, not large.
    Nearest,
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

/// What tuning chose. No probes means exact search.
#[derive(Clone, Copy)]
pub struct Tuned {
    pub tables: usize,
    pub probes: usize,
    pub recall: f64,
}

struct Approximate {
    exact: BruteForce,
    metric: Metric,
    partition: Partition,
    buckets: Buckets,
    /// The probes for each `k` up to a limit, in ascending order. A larger `k` is searched exactly.
    probes: Vec<(usize, usize)>,
    setting: Setting,
}

/// `rows` must have been checked against the metric's domain.
pub fn build(
    rows: Arc<dyn Rows>,
    metric: Metric,
    scheme: Scheme,
    promise: Promise,
    job: &Job,
) -> Result<(Box<dyn Index>, Tuned)> {
    let exact = BruteForce::new(Arc::clone(&rows), metric.clone());
    let points = Points { matrix: rows.matrix(), metric: &metric };
    let (count, most_tables) = (points.matrix.rows(), scheme.tables());
    Centres::check(points)?;
    ensure!(
        count.saturating_mul(most_tables) < NO_ROW as usize,
        "{most_tables} tables of {count} rows are too many"
    );
    let exactly = |exact| {
        Ok((
            Box::new(exact) as Box<dyn Index>,
            Tuned { tables: most_tables, probes: 0, recall: 1.0 },
        ))
    };
    if count == 1 {
        return exactly(exact);
    }
    let (mut partition, mut homes) = Partition::new(scheme, points, job)?;
    let total = partition.firsts[most_tables];
    let mut shapes = Members::new(&homes, 1, total, job)?.shapes(points, None, job)?;
    if promise.storage == Storage::Nearest {
        (homes, shapes) = members::keep_nearest(&homes, shapes, points, job)?;
    }
    let mut centres =
        Centres::new(points, Matrix::new(&shapes.centres, points.axes()), &shapes.spreads, job)?;

    let setting = |copies: usize, spread_share| {
        let buckets =
            if promise.storage == Storage::Nearest { total } else { partition.firsts[copies] };
        Setting { copies, buckets, spread_share }
    };
    let fewest = if promise.storage == Storage::AllTables { most_tables } else { 1 };
    let options: Vec<_> = (fewest..=homes.len())
        .flat_map(|copies| [setting(copies, 0.0), setting(copies, 0.35)])
        .collect();
    let all = tune::measure(
        &exact,
        points,
        (&partition, &homes, &centres),
        &options,
        promise.k,
        promise.seed,
        job,
    )?;
    let probes_for = |option: usize, k: usize| match promise.probes {
        Some(probes) => probes.min(options[option].buckets),
        None => all[option].probes_for(k, promise.recall),
    };
    let cost = |option: usize, probes: usize| {
        all[option].cost(probes, options[option].copies, count, points.axes())
    };
    let merit = |option: usize| match promise.probes {
        Some(_) => -all[option].recall(promise.k, probes_for(option, promise.k)).0,
        None => cost(option, probes_for(option, promise.k)),
    };
    let best = (0..options.len()).min_by(|&a, &b| merit(a).total_cmp(&merit(b))).unwrap_or(0);

    // Between two measured values of k, the larger's probes serve: more neighbours lie farther out.
    let most_k = all[best].most_k();
    let mut steps = vec![1, 2, 3, 5, 7, 10, 15, 20, 30, 50, 70, 100, promise.k, most_k];
    steps.retain(|&k| k <= most_k);
    steps.sort_unstable();
    let mut probes: Vec<_> = steps.into_iter().map(|k| (k, probes_for(best, k))).collect();
    match promise.probes {
        Some(_) => probes = vec![(usize::MAX, probes_for(best, 1))],
        None => probes.retain(|&(_, probes)| cost(best, probes) < WORTHWHILE * count as f64),
    }
    let Some(&(_, own)) = probes.iter().find(|step| step.0 >= promise.k.min(most_k)) else {
        return exactly(exact);
    };
    let setting = options[best];
    if promise.storage != Storage::Nearest {
        partition.keep_tables(setting.copies);
    }
    let tuned = Tuned {
        tables: partition.tables(),
        probes: own,
        recall: all[best].recall(promise.k, own).0,
    };
    centres.count = setting.buckets;
    let Members { rows, starts } = Members::new(&homes[..setting.copies], 1, setting.buckets, job)?;
    let buckets = Buckets::new(points, centres, rows, starts, job)?;
    Ok((Box::new(Approximate { exact, metric, partition, buckets, probes, setting }), tuned))
}

/// Searches the exact index for some rows of `queries`, on this thread.
fn search_exactly(
    exact: &BruteForce,
    queries: Matrix,
    rows: &[usize],
    collectors: &mut [Collector],
    job: &Job,
) -> Result<()> {
    let mut chosen = filled(0.0, rows.len() * queries.width())?;
    rows.iter()
        .zip(chosen.chunks_mut(queries.width()))
        .for_each(|(&row, out)| queries.read(row, out));
    let batch = exact.batch(
        Queries::Given(Matrix::new(&chosen, queries.width())),
        collectors[0].goal(),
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
        goal: Goal,
        job: &Job,
    ) -> Result<Box<dyn Batch + 'a>> {
        let Some(&(_, probes)) = goal.k().and_then(|k| self.probes.iter().find(|step| step.0 >= k))
        else {
            return self.exact.batch(queries, goal, job);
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
        let scanned = self.probes * rows * self.index.setting.copies / buckets + buckets;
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
        let Approximate { exact, metric, partition, buckets, .. } = self.index;
        let points = Points { matrix: exact.matrix(), metric };
        // Hidden rows push the neighbours farther out than the tuning allowed for.
        let mut open = Vec::from_iter(0..slots.len());
        if !collectors[0].hides_rows() {
            let queries = Points { matrix: self.queries, ..points }.gather(
                job.level,
                slots.clone(),
                Role::Query,
            )?;
            let (mut probes, mut spare, mut entries) =
                (filled(0, slots.len() * self.probes)?, Default::default(), Vec::new());
            let mut keys = Vec::new();
            buckets.centres.measure(&queries, points.width(), job, &mut |number, squares| {
                dispatch!(job.level, simd => {
                    buckets.centres.keys(squares, self.index.setting.spread_share, &mut keys);
                    partition.favour_own(job.level, &queries[number * points.width()..], &mut keys, self.index.setting.copies, &mut spare);
                    smallest(simd, &keys, &mut probes[number * self.probes..][..self.probes], &mut entries);
                });
            })?;
            open = buckets.scan(points, &queries, &probes, collectors, job)?;
        }
        for open in open.chunks(504) {
            let mut own: Vec<_> = open.iter().map(|&number| collectors[number].clone()).collect();
            let rows: Vec<_> = open.iter().map(|number| slots.start + number).collect();
            search_exactly(exact, self.queries, &rows, &mut own, job)?;
            open.iter().zip(own).for_each(|(&number, collector)| collectors[number] = collector);
        }
        Ok(())
    }
}

/// Fills `out` with the places of the smallest keys, in any order. Ties go to the first.
#[inline(always)]
fn smallest<S: Isa>(_: S, keys: &[u32], out: &mut [u32], entries: &mut Vec<u64>) {
    // Counting is vectorised, so it narrows the field before anything is moved.
    let mut high = keys.iter().copied().max().unwrap_or(0);
    // The least key that stands for a distance, not for one of the query's own buckets.
    let mut low =
        keys.iter().map(|&key| key.wrapping_sub(Centres::LEAST_KEY)).min().unwrap_or(0).min(high);
    for _ in 0..10 {
        let middle = low + (high - low) / 2;
        let count = keys.iter().map(|&key| u32::from(key <= middle)).sum::<u32>() as usize;
        (low, high) = if count < out.len() { (middle, high) } else { (low, middle) };
        if (out.len()..out.len() + out.len() / 4 + 8).contains(&count) {
            break;
        }
    }
    entries.clear();
    for (number, chunk) in keys.chunks(32).enumerate() {
        let mask = chunk
            .iter()
            .enumerate()
            .fold(0, |mask, (lane, &key)| mask | u32::from(key <= high) << lane);
        entries.extend(
            set_bits(mask.into())
                .map(|lane| u64::from(chunk[lane]) << 32 | (32 * number + lane) as u64),
        );
    }
    entries.select_nth_unstable(out.len() - 1);
    out.iter_mut().zip(entries.iter()).for_each(|(out, &entry)| *out = entry as u32);
}
