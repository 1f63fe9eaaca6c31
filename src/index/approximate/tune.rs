//! Tuning to a recall.
//!
//! Some rows are searched for exactly, and for each of their neighbours we note at which probe it
//! would first be reached. That one pass gives the recall for every number of probes and tables,
//! and every `k`. The cheapest setting is chosen by a cost model, so a seed fixes the index.

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use super::members::sizes;
use super::partition::Partition;
use super::{Promise, Storage, Tuned, search_exactly};
use crate::collect::{Collector, Goal, Scratch};
use crate::data::{NO_ROW, filled};
use crate::error::Result;
use crate::index::BruteForce;
use crate::metric::{Points, Role};
use crate::parallel::Job;
use crate::scan::Centres;
use crate::simd::dispatch;

/// Probing is used if it costs less than this share of an exact scan.
const WORTHWHILE: f64 = 0.7;
const SAMPLE: usize = 1800;
/// Recall is measured up to the index's `k`, kept between these, and one more for adaptive kernels.
const MEASURED_K: (usize, usize) = (100, 2000);
/// The sample's recall must be this many standard errors above the target, and then this many
/// above the promise, which is the target less 0.01.
const STANDARD_ERRORS: (f64, f64) = (1.8, 3.3);

/// A choice that tuning makes.
#[derive(Clone, Copy)]
struct Setting {
    /// How many of its buckets each row is stored in.
    copies: usize,
    /// The number of buckets that can then hold a row.
    buckets: usize,
    /// See [`Centres::keys`]. Unit vectors do best near a third, and most other data at 0.
    spread_share: f32,
}

/// What one setting achieves on the sample.
struct Curves {
    /// For each sample row and each of its neighbours, the number of probes that reaches it.
    needed: Vec<u32>,
    most_k: usize,
    /// The mean number of rows in the first 1, 2, 3 … probes.
    scanned: Vec<f64>,
}

impl Curves {
    /// The mean recall, and its standard error.
    fn recall(&self, k: usize, probes: usize) -> (f64, f64) {
        let (mut sum, mut squares, k) = (0.0, 0.0, k.min(self.most_k));
        for needed in self.needed.chunks(self.most_k) {
            let share = needed[..k].iter().filter(|&&needed| needed as usize <= probes).count()
                as f64
                / k as f64;
            (sum, squares) = (sum + share, squares + share * share);
        }
        let count = (self.needed.len() / self.most_k) as f64;
        (sum / count, ((squares / count - (sum / count).powi(2)).max(0.0) / count).sqrt())
    }

    /// The fewest probes that keep the promise.
    fn probes_for(&self, k: usize, target: f64) -> usize {
        let (mut low, mut high) = (0, self.scanned.len());
        while high - low > 1 {
            let middle = (low + high) / 2;
            let (recall, error) = self.recall(k, middle);
            let is_enough = recall - STANDARD_ERRORS.0 * error >= target
                && recall - STANDARD_ERRORS.1 * error >= target - 0.01;
            (low, high) = if is_enough { (low, middle) } else { (middle, high) };
        }
        high
    }

    /// The work of a query in a large batch, counted in rows of an exact scan.
    fn cost(&self, probes: usize, copies: usize, rows: usize, axes: usize) -> f64 {
        let for_each_row = 120.0 / (axes + 14) as f64;
        // Each copy is read from memory once for a block of queries, however few use it.
        let reading = 0.012 * (copies * rows) as f64;
        let choosing = self.scanned.len() as f64 * (1.0 + 5.0 * for_each_row);
        let probing = probes as f64 * (64.0 + 50.0 * for_each_row);
        1.15 * self.scanned[probes - 1] + reading + choosing + probing + 4000.0 * for_each_row
    }
}

/// The cheapest setting that keeps the promise, or none if exact search is cheaper.
pub fn choose(
    exact: &BruteForce,
    points: Points,
    buckets @ (partition, homes, _): (&Partition, &[Vec<u32>], &Centres),
    promise: Promise,
    job: &Job,
) -> Result<Option<Tuned>> {
    let setting = |copies: usize, spread_share| Setting {
        copies,
        buckets: promise.storage.buckets(partition, copies),
        spread_share,
    };
    let fewest = if promise.storage == Storage::AllTables { partition.tables() } else { 1 };
    let options: Vec<_> = (fewest..=homes.len())
        .flat_map(|copies| [setting(copies, 0.0), setting(copies, 0.35)])
        .collect();
    let (all, count) = (
        measure(exact, points, buckets, &options, promise.k, promise.seed, job)?,
        points.matrix.rows(),
    );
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
    let most_k = all[best].most_k;
    let mut steps = vec![1, 2, 3, 5, 7, 10, 15, 20, 30, 50, 70, 100, promise.k, most_k];
    steps.retain(|&k| k <= most_k);
    steps.sort_unstable();
    let mut probes: Vec<_> = steps.into_iter().map(|k| (k, probes_for(best, k))).collect();
    match promise.probes {
        Some(_) => probes = vec![(NO_ROW as usize, probes_for(best, 1))],
        None => probes.retain(|&(_, probes)| cost(best, probes) < WORTHWHILE * count as f64),
    }
    let own = probes.iter().find(|step| step.0 >= promise.k.min(most_k)).map(|step| step.1);
    let Setting { copies, spread_share, .. } = options[best];
    Ok(own.map(|own| Tuned {
        copies,
        spread_share,
        probes,
        recall: all[best].recall(promise.k, own).0,
    }))
}

/// Measures each of the `options`.
fn measure(
    exact: &BruteForce,
    points: Points,
    (partition, homes, centres): (&Partition, &[Vec<u32>], &Centres),
    options: &[Setting],
    k: usize,
    seed: u64,
    job: &Job,
) -> Result<Vec<Curves>> {
    let rows = points.matrix.rows();
    let (most_k, count) =
        ((k.clamp(MEASURED_K.0, MEASURED_K.1) + 1).min(rows - 1), SAMPLE.min(rows));
    // One row from each of equal stretches.
    let rng = &mut Pcg64Mcg::seed_from_u64(seed);
    let sample: Vec<usize> =
        (0..count).map(|n| rng.random_range(n * rows / count..(n + 1) * rows / count)).collect();
    exact.pack(job)?;

    let sizes = options.iter().map(|option| sizes(&homes[..option.copies], option.buckets));
    let (sizes, size) = (sizes.collect::<Result<Vec<_>>>()?, 300);
    let mut tasks: Vec<Vec<Curves>> = sample.chunks(size).map(|_| Vec::new()).collect();
    let threads = job.threads_for(0.002 * (count * rows * points.width()) as f64);
    job.for_each(threads, sample.chunks(size).zip(&mut tasks), |(sample, all)| {
        let mut collectors = vec![Collector::new(Goal::Nearest(most_k), &[]); sample.len()];
        collectors
            .iter_mut()
            .zip(sample)
            .for_each(|(collector, &row)| collector.start(f64::INFINITY, row as u32));
        search_exactly(exact, points.matrix, sample, &mut collectors, job)?;
        let mut scratch = Scratch::default();
        for collector in &mut collectors {
            dispatch!(job.level, simd => collector.conclude(simd, &mut scratch))?;
        }
        for &Setting { buckets, .. } in options {
            all.push(Curves { needed: Vec::new(), most_k, scanned: filled(0.0, buckets)? });
        }
        let queries = points.gather(job.level, sample.iter().copied(), Role::Query)?;
        let (mut order, mut ranks, mut spare) =
            (Vec::new(), filled(0, centres.count)?, Default::default());
        let mut keys = Vec::new();
        centres.measure(&queries, points.width(), job, &mut |number, squares| {
            for ((curves, option), sizes) in all.iter_mut().zip(options).zip(&sizes) {
                centres.keys(squares, option.spread_share, &mut keys);
                // Buckets of tables that are left out come last.
                keys[option.buckets..].fill(u32::MAX);
                let query = &queries[number * points.width()..];
                partition.favour_own(job.level, query, &mut keys, option.copies, &mut spare);
                order.clear();
                order.extend(
                    keys[..option.buckets]
                        .iter()
                        .zip(0..)
                        .map(|(&key, bucket)| u64::from(key) << 32 | bucket),
                );
                order.sort_unstable();
                for (rank, bucket) in order.iter().map(|&entry| entry as u32 as usize).enumerate() {
                    ranks[bucket] = rank as u32 + 1;
                    curves.scanned[rank] += f64::from(sizes[bucket]);
                }
                let needed = |&row: &u32| {
                    let own = homes[..option.copies]
                        .iter()
                        .map(|homes| ranks[homes[row as usize] as usize]);
                    own.min().unwrap_or(0)
                };
                curves.needed.extend(collectors[number].rows().iter().map(needed));
            }
        })
    })?;

    let mut all = tasks.swap_remove(0);
    for (whole, part) in tasks.iter().flat_map(|task| task.iter().enumerate()) {
        all[whole].needed.extend(&part.needed);
        all[whole].scanned.iter_mut().zip(&part.scanned).for_each(|(sum, part)| *sum += part);
    }
    for curves in &mut all {
        curves.scanned.iter_mut().fold(0.0, |before, rows| {
            *rows = before + *rows / count as f64;
            *rows
        });
    }
    Ok(all)
}
