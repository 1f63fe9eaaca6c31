//! Tuning to a recall.
//!
//! For each true neighbour of some test queries, we note at which probe it would first be reached.
//! That one pass gives the recall for every number of probes and tables, and every `k`. The cheapest
//! setting is chosen by a cost model, so a seed fixes the index.

use super::members::sizes;
use super::partition::Partition;
use super::test_queries::{self, BLOCK, TestQuery};
use super::{Promise, Storage, Tuned};
use crate::data::{NO_ROW, filled};
use crate::error::Result;
use crate::index::BruteForce;
use crate::metric::{Points, Role};
use crate::parallel::Job;
use crate::scan::Centres;

/// Probing is used if it costs less than this share of an exact scan.
const WORTHWHILE: f64 = 0.7;
/// Recall is measured up to the index's `k`, kept between these, and one more for adaptive kernels.
const MEASURED_K: (usize, usize) = (100, 2000);
/// The recall on new queries may be this far below the target.
const TOLERANCE: f64 = 0.01;
/// The sample's recall must be this many standard errors above the target, and then this many
/// above the target less the tolerance.
const STANDARD_ERRORS: (f64, f64) = (1.8, 3.3);
/// A row's copies pull the buckets' centres towards it. On embeddings and images with 2 to 100 copies
/// of each row, a new query's odds of a miss were up to this share higher than a row's.
const COPY_BIAS: f64 = 0.15;

/// An index that is built, but for the choices that tuning makes.
#[derive(Clone, Copy)]
pub struct Tuner<'a> {
    pub exact: &'a BruteForce,
    pub points: Points<'a>,
    pub partition: &'a Partition,
    /// For each copy that a row may be stored in, each row's bucket.
    pub homes: &'a [Vec<u32>],
    pub centres: &'a Centres,
    pub promise: Promise,
}

/// A choice that tuning makes.
#[derive(Clone, Copy)]
struct Setting {
    /// How many of its buckets each row is stored in.
    copies: usize,
    /// The number of buckets that can then hold a row.
    buckets: usize,
    /// See [`Centres::keys`]. Unit vectors do best near a third, and most other data at 0.
    spread_share: f32,
    /// The most probes that are given, or that could cost less than exact search.
    most_probes: usize,
}

/// What one setting achieves on the test queries.
struct Curves<'a> {
    setting: Setting,
    queries: &'a [TestQuery],
    /// For each query and each of its neighbours, the number of probes that reaches it.
    needed: Vec<Vec<u32>>,
    /// The mean number of rows in the first 1, 2, 3 … probes.
    scanned: Vec<f64>,
}

/// The weighted mean of some `(weight, value)` pairs, and its standard error.
fn mean_and_error(pairs: &[(f64, f64)]) -> Option<(f64, f64)> {
    let total: f64 = pairs.iter().map(|pair| pair.0).sum();
    let mean = pairs.iter().map(|(weight, value)| weight * value).sum::<f64>() / total;
    let squares: f64 = pairs.iter().map(|(weight, value)| (weight * (value - mean)).powi(2)).sum();
    (total > 0.0).then(|| (mean, squares.sqrt() / total))
}

impl Curves<'_> {
    /// The mean recall and its standard error: for queries that have copies among the rows as the
    /// rows do, and for queries that have none.
    fn recalls(&self, k: usize, probes: usize) -> impl Iterator<Item = (f64, f64)> {
        let recall = |needed: &[u32]| {
            let wanted = &needed[..k.min(needed.len())];
            let found = wanted.iter().filter(|&&needed| needed as usize <= probes).count();
            found as f64 / wanted.len() as f64
        };
        let with_copies = Vec::from_iter(self.needed.iter().map(|needed| (1.0, recall(needed))));
        let each = self.queries.iter().zip(&self.needed);
        let without = Vec::from_iter(each.map(|(q, all)| (q.weight, recall(&all[q.copies..]))));
        let has_copies = self.queries.iter().map(|q| (q.weight, f64::from(q.copies > 0)));
        let bias = mean_and_error(&Vec::from_iter(has_copies)).map_or(0.0, |m| COPY_BIAS * m.0);
        let unbiased = |(mean, error): (f64, f64)| (mean - bias * mean * (1.0 - mean), error);
        mean_and_error(&with_copies).into_iter().chain(mean_and_error(&without).map(unbiased))
    }

    fn recall(&self, k: usize, probes: usize) -> f64 {
        self.recalls(k, probes).map(|(recall, _)| recall).fold(1.0, f64::min)
    }

    /// The fewest probes that keep the promise, unless they are too many.
    fn probes_for(&self, k: usize, target: f64) -> Option<usize> {
        let is_enough = |(recall, error): (f64, f64)| {
            recall - STANDARD_ERRORS.0 * error >= target
                && recall - STANDARD_ERRORS.1 * error >= target - TOLERANCE
        };
        let (mut low, mut high) = (0, self.scanned.len() + 1);
        while high - low > 1 {
            let middle = (low + high) / 2;
            let is_kept = self.recalls(k, middle).all(is_enough);
            (low, high) = if is_kept { (low, middle) } else { (middle, high) };
        }
        (high <= self.scanned.len()).then_some(high)
    }
}

impl Tuner<'_> {
    /// The cheapest setting that keeps the promise, or none if exact search is cheaper.
    pub fn choose(self, job: &Job) -> Result<Option<Tuned>> {
        let Self { promise, partition, homes, .. } = self;
        let fewest = if promise.storage == Storage::AllTables { partition.tables() } else { 1 };
        let options: Vec<_> = (fewest..=homes.len())
            .flat_map(|copies| [self.setting(copies, 0.0), self.setting(copies, 0.35)])
            .filter(|setting| setting.most_probes > 0)
            .collect();
        if options.is_empty() {
            return Ok(None);
        }
        let queries = self.test_queries(job)?;
        let merit = |curves: &Curves| match self.probes_for(curves, promise.k) {
            Some(probes) if promise.probes.is_some() => -curves.recall(promise.k, probes),
            Some(probes) => self.cost(curves, probes),
            None => f64::INFINITY,
        };
        let all = self.measure(&queries, &options, job)?;
        let best = all.iter().map(|curves| (merit(curves), curves));
        Ok(best.min_by(|a, b| a.0.total_cmp(&b.0)).and_then(|(_, curves)| self.tuned(curves)))
    }

    /// Checks a tuning in which a row's copies counted as hits. It stays if it keeps the promise.
    pub fn verify(self, tuned: Tuned, job: &Job) -> Result<Option<Tuned>> {
        let Promise { recall: target, k, probes: given, .. } = self.promise;
        let most_probes = tuned.probes.iter().map(|step| step.1).max().unwrap_or(1);
        let setting = Setting { most_probes, ..self.setting(tuned.copies, tuned.spread_share) };
        let queries = self.test_queries(job)?;
        let curves = self.measure(&queries, &[setting], job)?.swap_remove(0);
        let falls_short = |&(k, probes): &_| curves.recall(k, probes) < target - TOLERANCE;
        if given.is_none() && tuned.probes.iter().any(falls_short) {
            return self.choose(job);
        }
        let own = tuned.probes.iter().find(|step| step.0 >= k).map_or(most_probes, |step| step.1);
        let measured = curves.recall(k, own);
        let recall = if measured < tuned.recall - TOLERANCE { measured } else { tuned.recall };
        Ok(Some(Tuned { recall, ignores_copies: true, ..tuned }))
    }

    fn most_k(self) -> usize {
        (self.promise.k.clamp(MEASURED_K.0, MEASURED_K.1) + 1).min(self.points.matrix.rows() - 1)
    }

    fn test_queries(self, job: &Job) -> Result<Vec<TestQuery>> {
        test_queries::draw(self.exact, self.points, self.most_k(), self.promise.seed, job)
    }

    fn setting(self, copies: usize, spread_share: f32) -> Setting {
        let buckets = self.promise.storage.buckets(self.partition, copies);
        let (fixed, for_each_probe) = self.overheads(copies, buckets);
        let affordable = ((self.budget() - fixed) / for_each_probe) as usize;
        let most_probes = self.promise.probes.unwrap_or(affordable).min(buckets);
        Setting { copies, buckets, spread_share, most_probes }
    }

    /// Costs are those of one query in a large batch, counted in rows of an exact scan.
    fn budget(self) -> f64 {
        WORTHWHILE * self.points.matrix.rows() as f64
    }

    /// The costs besides scanning: one that is fixed, and one for each probe.
    fn overheads(self, copies: usize, buckets: usize) -> (f64, f64) {
        let for_each_row = 120.0 / (self.points.axes() + 14) as f64;
        // Each copy is read from memory once for a block of queries, however few use it.
        let reading = 0.012 * (copies * self.points.matrix.rows()) as f64;
        let choosing = buckets as f64 * (1.0 + 5.0 * for_each_row);
        (reading + choosing + 4000.0 * for_each_row, 64.0 + 50.0 * for_each_row)
    }

    fn cost(self, curves: &Curves, probes: usize) -> f64 {
        let (fixed, for_each_probe) = self.overheads(curves.setting.copies, curves.setting.buckets);
        fixed + probes as f64 * for_each_probe + 1.15 * curves.scanned[probes - 1]
    }

    /// As given, or the fewest that keep the promise if they cost less than exact search.
    fn probes_for(self, curves: &Curves, k: usize) -> Option<usize> {
        if self.promise.probes.is_some() {
            return Some(curves.setting.most_probes);
        }
        let probes = curves.probes_for(k.min(self.most_k()), self.promise.recall);
        probes.filter(|&probes| self.cost(curves, probes) < self.budget())
    }

    fn tuned(self, curves: &Curves) -> Option<Tuned> {
        // Between two measured values of k, the larger's probes serve: more neighbours lie farther out.
        let (k, most_k) = (self.promise.k, self.most_k());
        let mut steps = vec![1, 2, 3, 5, 7, 10, 15, 20, 30, 50, 70, 100, k, most_k];
        steps.retain(|&k| k <= most_k);
        steps.sort_unstable();
        if self.promise.probes.is_some() {
            steps = vec![NO_ROW as usize];
        }
        let probes = steps.into_iter().filter_map(|k| Some((k, self.probes_for(curves, k)?)));
        let Setting { copies, spread_share, .. } = curves.setting;
        let recall = curves.recall(k, self.probes_for(curves, k)?);
        Some(Tuned { copies, spread_share, probes: probes.collect(), recall, ignores_copies: true })
    }

    /// Measures each of the `options`.
    fn measure<'a>(
        self,
        queries: &'a [TestQuery],
        options: &[Setting],
        job: &Job,
    ) -> Result<Vec<Curves<'a>>> {
        let sizes =
            options.iter().map(|option| sizes(&self.homes[..option.copies], option.buckets));
        let (sizes, blocks) =
            (sizes.collect::<Result<Vec<_>>>()?, Vec::from_iter(queries.chunks(BLOCK)));
        let threads = job.threads_for(20.0 * (queries.len() * self.centres.count) as f64);
        let mut parts = job.map(threads, blocks.len(), |number| {
            self.measure_block(blocks[number], options, &sizes, job)
        })?;
        let mut all = parts.remove(0);
        for (option, part) in parts.into_iter().flat_map(|part| part.into_iter().enumerate()) {
            all[option].needed.extend(part.needed);
            all[option].scanned.iter_mut().zip(&part.scanned).for_each(|(sum, part)| *sum += part);
        }
        for curves in &mut all {
            curves.queries = queries;
            curves.scanned.iter_mut().fold(0.0, |before, rows| {
                *rows = before + *rows / queries.len() as f64;
                *rows
            });
        }
        Ok(all)
    }

    /// The same for a few queries, with the rows in each probe summed over them.
    fn measure_block<'a>(
        self,
        queries: &'a [TestQuery],
        options: &[Setting],
        sizes: &[Vec<u32>],
        job: &Job,
    ) -> Result<Vec<Curves<'a>>> {
        let Self { points, partition, homes, centres, .. } = self;
        let mut all = Vec::new();
        for &setting in options {
            let scanned = filled(0.0, setting.most_probes)?;
            all.push(Curves { setting, queries, needed: Vec::new(), scanned });
        }
        let prepared = points.gather(job.level, queries.iter().map(|q| q.row), Role::Query)?;
        let (mut keys, mut order, mut spare) = (Vec::new(), Vec::new(), Default::default());
        let mut ranks = filled(u32::MAX, centres.count)?;
        centres.measure(&prepared, points.width(), job, &mut |number, squares| {
            for (curves, sizes) in all.iter_mut().zip(sizes) {
                let Setting { copies, buckets, spread_share, most_probes } = curves.setting;
                centres.keys(squares, spread_share, &mut keys);
                // Buckets of tables that are left out come last.
                keys[buckets..].fill(u32::MAX);
                let point = &prepared[number * points.width()..];
                partition.favour_own(job.level, point, &mut keys, copies, &mut spare);
                order.clear();
                order.extend(keys[..buckets].iter().zip(0..).map(|(&k, b)| u64::from(k) << 32 | b));
                order.select_nth_unstable(most_probes - 1);
                order[..most_probes].sort_unstable();
                let probed = order[..most_probes].iter().map(|&entry| entry as u32 as usize);
                for (rank, bucket) in probed.clone().enumerate() {
                    ranks[bucket] = rank as u32 + 1;
                    curves.scanned[rank] += f64::from(sizes[bucket]);
                }
                let needed = |&row: &u32| {
                    let own = homes[..copies].iter().map(|homes| homes[row as usize]);
                    own.map(|bucket| ranks[bucket as usize]).min().unwrap_or(0)
                };
                curves.needed.push(queries[number].neighbors.iter().map(needed).collect());
                probed.for_each(|bucket| ranks[bucket] = u32::MAX);
            }
        })?;
        Ok(all)
    }
}
