//! Choosing the cheapest setting that reaches a recall. No clock is read, so a seed fixes the
//! index.

use std::ops::Range;

use super::kmeans::sizes;
use super::partition::Partition;
use super::{Centroids, RecallTarget, Storage, Tuned};
use crate::data::NO_ROW;
use crate::index::Flat;
use crate::index::cost::ProbingCosts;
use crate::index::recall::{self, BLOCK, RecallCurve, TOLERANCE, TestQuery};
use crate::metric::{Points, Role};
use crate::prelude::*;

/// The test queries that tune an index, and those that check it after new rows have come.
const QUERIES: (usize, usize) = (1800, 300);

/// An index that is built, but for the choices that tuning makes.
#[derive(Clone, Copy)]
pub struct Tuner<'a> {
    pub exact: &'a Flat,
    pub points: Points<'a>,
    pub partition: &'a Partition,
    /// For each copy that a row may be stored in, each row's bucket.
    pub homes: &'a [Vec<u32>],
    pub centroids: &'a Centroids,
    pub target: RecallTarget,
}

/// A choice that tuning makes.
#[derive(Clone, Copy)]
struct Setting {
    /// How many of its buckets each row is stored in.
    copies: usize,
    /// The number of buckets that can then hold a row.
    buckets: usize,
    /// See [`Centroids::keys`]. Unit vectors do best near a third, and most other data at 0.
    spread_share: f32,
    /// The most probes that are given, or that could cost less than exact search.
    most_probes: usize,
}

/// What one setting achieves on the test queries.
struct Trial<'a> {
    setting: Setting,
    curve: RecallCurve<'a>,
    /// The mean number of rows in the first 1, 2, 3 … probes.
    scanned: Vec<f64>,
}

impl Tuner<'_> {
    /// The cheapest setting that keeps the recall, or none if exact search is cheaper.
    pub fn choose(self, job: &Job) -> Result<Option<Tuned>> {
        let Self { target, partition, homes, .. } = self;
        let fewest = if target.storage == Storage::AllTables { partition.tables() } else { 1 };
        let options: Vec<_> = (fewest..=homes.len())
            .flat_map(|copies| [self.setting(copies, 0.0), self.setting(copies, 0.35)])
            .filter(|setting| setting.most_probes > 0)
            .collect();
        if options.is_empty() {
            return Ok(None);
        }
        let queries = self.draw(job)?;
        let merit = |trial: &Trial| match self.probes_for(trial, target.k) {
            Some(probes) if target.probes.is_some() => -trial.curve.recall(target.k, probes),
            Some(probes) => self.cost(trial, probes),
            None => f64::INFINITY,
        };
        let all = self.measure(&queries, &options, job)?;
        let best = all.iter().map(|trial| (merit(trial), trial));
        Ok(best.min_by(|a, b| a.0.total_cmp(&b.0)).and_then(|(_, trial)| self.tuned(trial)))
    }

    /// Checks a tuning in which a row's copies counted as hits. It stays if it keeps the recall.
    pub fn verify(self, tuned: Tuned, job: &Job) -> Result<Option<Tuned>> {
        let RecallTarget { recall: target, k, probes: given, .. } = self.target;
        let most_probes = tuned.probes.iter().map(|step| step[1]).max().unwrap_or(1);
        let setting = Setting { most_probes, ..self.setting(tuned.copies, tuned.spread_share) };
        let queries = self.draw(job)?;
        let trial = self.measure(&queries, &[setting], job)?.swap_remove(0);
        let falls_short =
            |&[k, probes]: &[usize; 2]| trial.curve.recall(k, probes) < target - TOLERANCE;
        if given.is_none() && tuned.probes.iter().any(falls_short) {
            return self.choose(job);
        }
        let own = tuned.probes.iter().find(|step| step[0] >= k).map_or(most_probes, |step| step[1]);
        let measured = trial.curve.recall(k, own);
        let recall = if measured < tuned.recall - TOLERANCE { measured } else { tuned.recall };
        Ok(Some(Tuned { recall, ignores_copies: true, ..tuned }))
    }

    /// Whether a tuning keeps the recall for queries like some `new` rows. Rows on a new topic may
    /// not suit the old buckets.
    pub fn suits(self, tuned: &Tuned, new: Range<usize>, job: &Job) -> Result<bool> {
        let RecallTarget { recall: target, k, probes: given, seed, .. } = self.target;
        let probes = tuned.probes_for(k, k as f64).filter(|_| given.is_none() && !new.is_empty());
        let Some(most_probes) = probes else { return Ok(true) };
        let queries = recall::draw(self.exact, self.points, (new, QUERIES.1), k, seed, job)?;
        let Tuned { copies, spread_share, .. } = *tuned;
        let setting = Setting { copies, buckets: self.centroids.count, spread_share, most_probes };
        let trial = self.measure(&queries, &[setting], job)?.swap_remove(0);
        Ok(!trial.curve.falls_short(k, most_probes, target - TOLERANCE / 2.0))
    }

    fn most_k(self) -> usize {
        recall::most_k(self.target.k, self.points.matrix.rows())
    }

    fn draw(self, job: &Job) -> Result<Vec<TestQuery>> {
        let sample = (0..self.points.matrix.rows(), QUERIES.0);
        recall::draw(self.exact, self.points, sample, self.most_k(), self.target.seed, job)
    }

    fn setting(self, copies: usize, spread_share: f32) -> Setting {
        let buckets = self.target.storage.buckets(self.partition, copies);
        let affordable = ProbingCosts::new(self.points, copies, buckets).most_probes();
        let most_probes = self.target.probes.unwrap_or(affordable).min(buckets);
        Setting { copies, buckets, spread_share, most_probes }
    }

    /// As a share of an exact scan's.
    fn cost(self, trial: &Trial, probes: usize) -> f64 {
        let costs = ProbingCosts::new(self.points, trial.setting.copies, trial.setting.buckets);
        costs.share_of_scan(probes, trial.scanned[probes - 1])
    }

    /// As given, or the fewest that keep the recall if they cost less than exact search.
    fn probes_for(self, trial: &Trial, k: usize) -> Option<usize> {
        if self.target.probes.is_some() {
            return Some(trial.setting.most_probes);
        }
        let probes =
            trial.curve.effort_for(k.min(self.most_k()), self.target.recall, trial.scanned.len());
        probes.filter(|&probes| self.cost(trial, probes) < ProbingCosts::WORTHWHILE)
    }

    fn tuned(self, trial: &Trial) -> Option<Tuned> {
        // Between two measured values of k, the larger's probes serve: more neighbours lie farther
        // out.
        let (k, most_k) = (self.target.k, self.most_k());
        let mut steps = vec![1, 2, 3, 5, 7, 10, 15, 20, 30, 50, 70, 100, k, most_k];
        steps.retain(|&k| k <= most_k);
        steps.sort_unstable();
        if self.target.probes.is_some() {
            steps = vec![NO_ROW as usize];
        }
        let probes = steps.into_iter().filter_map(|k| Some([k, self.probes_for(trial, k)?]));
        let Setting { copies, spread_share, .. } = trial.setting;
        let recall = trial.curve.recall(k, self.probes_for(trial, k)?);
        Some(Tuned { copies, spread_share, probes: probes.collect(), recall, ignores_copies: true })
    }

    /// Measures each of the `options`.
    fn measure<'a>(
        self,
        queries: &'a [TestQuery],
        options: &[Setting],
        job: &Job,
    ) -> Result<Vec<Trial<'a>>> {
        let sizes =
            options.iter().map(|option| sizes(&self.homes[..option.copies], option.buckets));
        let (sizes, blocks) =
            (sizes.collect::<Result<Vec<_>>>()?, Vec::from_iter(queries.chunks(BLOCK)));
        let threads = job.threads_for(20.0 * (queries.len() * self.centroids.count) as f64);
        let mut parts = job.map(threads, blocks.len(), |number| {
            self.measure_block(blocks[number], options, &sizes, job)
        })?;
        let mut all = parts.remove(0);
        for (option, part) in parts.into_iter().flat_map(|part| part.into_iter().enumerate()) {
            all[option].curve.needed.extend(part.curve.needed);
            all[option].scanned.iter_mut().zip(&part.scanned).for_each(|(sum, part)| *sum += part);
        }
        for trial in &mut all {
            trial.curve.queries = queries;
            trial.scanned.iter_mut().fold(0.0, |before, rows| {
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
    ) -> Result<Vec<Trial<'a>>> {
        let Self { points, partition, homes, centroids, .. } = self;
        let mut all = Vec::new();
        for &setting in options {
            let scanned = filled(0.0, setting.most_probes)?;
            let curve = RecallCurve { queries, needed: Vec::new() };
            all.push(Trial { setting, curve, scanned });
        }
        let prepared = points.gather(job.level, queries.iter().map(|q| q.row), Role::Query)?;
        let (mut keys, mut order, mut spare) = (Vec::new(), Vec::new(), Default::default());
        let mut ranks = filled(u32::MAX, centroids.count)?;
        centroids.measure(&prepared, points.width(), job, &mut |number, squares| {
            for (trial, sizes) in all.iter_mut().zip(sizes) {
                let Setting { copies, buckets, spread_share, most_probes } = trial.setting;
                centroids.keys(squares, spread_share, &mut keys);
                // Buckets of tables that are left out come last.
                keys[buckets..].fill(u32::MAX);
                let point = &prepared[number * points.width()..];
                partition.prioritise_own(job.level, point, &mut keys, copies, &mut spare);
                order.clear();
                order.extend(keys[..buckets].iter().zip(0..).map(|(&k, b)| u64::from(k) << 32 | b));
                order.select_nth_unstable(most_probes - 1);
                order[..most_probes].sort_unstable();
                let probed = order[..most_probes].iter().map(|&entry| entry as u32 as usize);
                for (rank, bucket) in probed.clone().enumerate() {
                    ranks[bucket] = rank as u32 + 1;
                    trial.scanned[rank] += f64::from(sizes[bucket]);
                }
                let needed = |&row: &u32| {
                    let own = homes[..copies].iter().map(|homes| homes[row as usize]);
                    own.map(|bucket| ranks[bucket as usize]).min().unwrap_or(0)
                };
                trial.curve.needed.push(queries[number].neighbors.iter().map(needed).collect());
                probed.for_each(|bucket| ranks[bucket] = u32::MAX);
            }
        })?;
        Ok(all)
    }
}
