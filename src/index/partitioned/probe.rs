//! Taking a batch of queries through the buckets.
//!
//! A filter pushes a query's neighbours outwards: among a tenth of the rows, the 10 nearest lie
//! about as far out as the 100 nearest of all do. So it gets the probes that were tuned for a larger
//! `k`. That fails where the filter follows position, and takes more than its share of the rows near
//! the query. Such a query is noticed, and is searched exactly.

use super::buckets::Buckets;
use super::{Centroids, Partitioned, Tables};
use crate::collect::{Collector, Request};
use crate::data::Matrix;
use crate::index::cost::ProbingCosts;
use crate::index::{Batch, Index, Info, Plan, Sharing, Task};
use crate::metric::{Points, Role};
use crate::prelude::*;
use crate::select::places_of_smallest;

/// At first, a condition such as "another customer" may take this many of a query's nearest rows,
/// or half of `k`.
const EXPECTED_FAILURES: f64 = 6.0;
/// Of the rows in a query's buckets, at least this much of the filter's usual share must be left.
const LEAST_LOCAL_SHARE: f64 = 0.7;

/// One try at serving some queries.
#[derive(Clone, Copy)]
struct Round {
    probes: usize,
    /// The most of a query's nearest places that may be selected, but fail another condition.
    most_failures: usize,
}

pub struct ProbingBatch<'a> {
    index: &'a Partitioned,
    queries: Matrix<'a>,
    share: f64,
    /// The buckets of the selected rows alone, if those have been made.
    selected: Option<&'a Buckets>,
    /// At least one.
    rounds: Vec<Round>,
}

impl Tables {
    /// The first `count` buckets that each of some points, of this `width`, would probe.
    pub(super) fn choose(
        &self,
        points: &[f64],
        width: usize,
        count: usize,
        job: &Job,
    ) -> Result<Vec<u32>> {
        let mut probes = filled(0, points.len() / width * count)?;
        let (mut keys, mut spare, mut entries) = (Vec::new(), Default::default(), Vec::new());
        self.centroids.measure(points, width, job, &mut |number, squares| {
            let (point, chosen) =
                (&points[number * width..], &mut probes[number * count..][..count]);
            dispatch!(job.level, |_simd| {
                self.centroids.keys(squares, self.tuned.spread_share, &mut keys);
                let copies = self.tuned.copies;
                self.partition.prioritise_own(job.level, point, &mut keys, copies, &mut spare);
                places_of_smallest(&keys, Centroids::LEAST_KEY, chosen, &mut entries);
            });
        })?;
        Ok(probes)
    }
}

impl<'a> ProbingBatch<'a> {
    /// There is none if exact search is needed, or cheaper.
    pub fn new(index: &'a Partitioned, request: Request<'a>, job: &Job) -> Result<Option<Self>> {
        let (Some(k), tuned) = (request.goal.k(), &index.tables.tuned) else { return Ok(None) };
        let (share, copies) = (f64::from(request.filter.share), tuned.copies as f64);
        let (points, buckets) = (index.points(), index.tables.centroids.count);
        let costs = ProbingCosts::new(points, tuned.copies, buckets);
        let round = |failures: f64| {
            // On average, the `k` rows after some failures lie as far out as this many nearest do.
            let probes = tuned.probes_for(k, (k as f64 + 2.0 * failures) / share)?;
            let scanned = (probes * points.matrix.rows()) as f64 * copies * share / buckets as f64;
            let pays = share > 0.8 || costs.share_of_scan(probes, scanned) < share;
            pays.then_some(Round { probes, most_failures: (1.5 * failures * copies) as usize })
        };
        let most = (tuned.most_k().min(100 * k) as f64 * share - k as f64 - 0.5).max(0.0) / 2.0;
        let expected = EXPECTED_FAILURES.max(0.5 * k as f64);
        let failures = match request.filter.after_selection().conditions {
            [] => vec![0.0],
            _ if most > 2.0 * expected => vec![expected, most],
            _ => vec![most],
        };
        let rounds = Vec::from_iter(failures.into_iter().map_while(round));
        let queries = request.queries.dense()?.unwrap_or(points.matrix);
        if rounds.is_empty() {
            return Ok(None);
        }
        Ok(Some(Self {
            index,
            queries,
            share,
            selected: index.selected_buckets(request, job)?,
            rounds,
        }))
    }

    /// Serves the `open` ones of some queries, and returns those that it could not.
    fn run(
        &self,
        round: Round,
        (points, open): (&[f64], &[usize]),
        collectors: &mut [Collector],
        job: &Job,
    ) -> Result<Vec<usize>> {
        let (index, width) = (self.index, self.index.points().width());
        let mut probes = if open.len() == collectors.len() {
            index.tables.choose(points, width, round.probes, job)?
        } else {
            let own = open.iter().map(|&number| &points[number * width..][..width]);
            index.tables.choose(&Vec::from_iter(own).concat(), width, round.probes, job)?
        };
        let (mut tried, mut left) = (Vec::new(), Vec::new());
        for (at, &number) in open.iter().enumerate() {
            let (own, filter) =
                (at * round.probes..(at + 1) * round.probes, collectors[number].filter);
            let sample = (48.0 / self.share) as usize;
            let share = index.all_buckets.share(&probes[own.clone()], filter.selection(), sample);
            if share < LEAST_LOCAL_SHARE * self.share {
                left.push(number);
            } else {
                probes.copy_within(own, tried.len() * round.probes);
                tried.push(number);
            }
        }
        if !tried.is_empty() {
            let probes = &probes[..tried.len() * round.probes];
            let (buckets, centroids) =
                (self.selected.unwrap_or(&index.all_buckets), &index.tables.centroids);
            let filters = Vec::from_iter(collectors.iter().map(|collector| collector.filter));
            if self.selected.is_some() {
                collectors.iter_mut().for_each(|one| one.filter = one.filter.after_selection());
            }
            let screen = buckets.screen(index.points(), centroids, points, job);
            left.extend(buckets.scan(
                &screen,
                probes,
                (&tried, round.most_failures),
                collectors,
            )?);
            collectors.iter_mut().zip(filters).for_each(|(one, filter)| one.filter = filter);
            left.sort_unstable();
        }
        Ok(left)
    }
}

impl Batch for ProbingBatch<'_> {
    fn plan(&self) -> Plan<'_> {
        let (Info { rows, width, .. }, tables) = (self.index.info(), &self.index.tables);
        let (probes, buckets) = (self.rounds[0].probes, tables.centroids.count);
        let scanned = probes * rows * tables.tuned.copies / buckets + buckets;
        // The more queries in a block, the more of them share each bucket.
        let block = ((1 << 21) / width.max(probes)).clamp(6, 6000);
        let nanoseconds = 3000.0 + 0.004 * (scanned * width) as f64;
        Plan { order: None, block, nanoseconds, sharing: Sharing::Queries }
    }

    fn search(&self, task: Task, collectors: &mut [Collector], job: &Job) -> Result<()> {
        let given = Points { matrix: self.queries, ..self.index.points() };
        let points = given.gather(job.level, task.slots.clone(), Role::Query)?;
        let mut open = Vec::from_iter(0..collectors.len());
        for &round in &self.rounds {
            if !open.is_empty() {
                open = self.run(round, (&points, &open), collectors, job)?;
            }
        }
        for open in open.chunks(504) {
            let mut own: Vec<_> = open.iter().map(|&number| collectors[number].clone()).collect();
            let rows: Vec<_> = open.iter().map(|number| task.slots.start + number).collect();
            self.index.exact.search_rows(&self.queries.take(&rows)?, &mut own, job)?;
            open.iter().zip(own).for_each(|(&number, collector)| collectors[number] = collector);
        }
        Ok(())
    }
}
