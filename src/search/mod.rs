//! The batch driver: divides queries between threads, and hands on each finished list.

mod lists;
mod merge;

use std::ops::Range;

pub use lists::Lists;
pub use merge::{Answers, merge};

use crate::collect::{Collector, Goal, Neighbors, Request, RowFilter};
use crate::data::NO_ROW;
use crate::index::{Batch, Index, Info, Plan, Queries, Sharing, Task};
use crate::parallel::Output;
use crate::prelude::*;
use crate::select::Scratch;

/// The most neighbours that one block of queries may hold, which bounds scratch space.
const BLOCK_NEIGHBORS: usize = 1 << 20;
/// The same for radius queries, counting as if every row matched.
const BLOCK_MATCHES: usize = 1 << 26;
/// With fewer queries than this for each thread, the threads share out the rows instead.
const FEW_QUERIES: usize = 48;
/// A task is at least this long, so that handing it out costs nothing.
const TASK_NANOSECONDS: f64 = 1_000_000.0;

/// Is given the numbers of some queries, and their neighbours.
pub type Deliver<'a> = &'a (dyn Fn(&Block) -> Result<()> + Sync);

/// Some queries that one thread searches together, and their collectors.
#[derive(Default)]
pub struct Block<'a> {
    queries: Vec<u32>,
    collectors: Vec<Collector<'a>>,
    spare: Scratch,
}

impl Block<'_> {
    /// Each query's number and its neighbours.
    #[inline(always)]
    pub fn each(&self) -> impl ExactSizeIterator<Item = (usize, Neighbors<'_>)> + Clone {
        self.queries
            .iter()
            .zip(&self.collectors)
            .map(|(&query, found)| (query as usize, found.neighbors()))
    }
}

/// A request that has been checked against an index and its queries.
#[derive(Clone, Copy)]
pub struct Search<'a> {
    index: &'a dyn Index,
    info: Info,
    request: Request<'a>,
    /// The rows that a query must find.
    needed: usize,
    /// Whether a training row is left out of its own list.
    without_self: bool,
    /// A rough time for what is done with each list.
    extra_nanoseconds: f64,
}

impl<'a> Search<'a> {
    pub fn new(index: &'a dyn Index, request: Request<'a>) -> Result<Self> {
        let search = Self::padded(index, request)?;
        let (k, most) = (request.goal.k(), search.info.rows - usize::from(search.without_self));
        let needed = k.unwrap_or(0);
        ensure!(
            needed <= most,
            "k = {needed}, but a query has only {most} rows to choose from: lower k"
        );
        Ok(Self { needed, request, ..search })
    }

    /// A search in which a query may find fewer than `k` rows.
    pub fn padded(index: &'a dyn Index, mut request: Request<'a>) -> Result<Self> {
        let (Request { queries, radii, filter, .. }, info) = (request, index.info());
        let width = info.width;
        if let Some((_, given)) = queries.shape() {
            ensure!(
                given == width,
                "the queries have {given} columns, but the index has {width}: pass the same columns"
            );
        }
        let without_self = matches!(queries, Queries::Training);
        ensure!(request.goal.k() != Some(0), "k must be at least 1");
        if let Goal::Nearest(k) = &mut request.goal {
            *k = info.rows.min(*k);
        }
        let search = Self { index, info, request, needed: 0, without_self, extra_nanoseconds: 0.0 };
        let (given, count) = (radii.len(), search.len());
        let fits = |keys: &[i64]| keys.len() == 1 || keys.len() == count;
        ensure!(filter.conditions.iter().all(|one| fits(&one.queries)), "each query needs a key");
        let advice = "give one radius, or one for each query";
        ensure!(
            given == 1 || given == count,
            "there are {given} radii for {count} queries: {advice}"
        );
        let bad = radii.iter().find(|r| r.is_nan() || (**r < 0.0 && !info.is_signed));
        ensure!(bad.is_none(), "a radius must be 0 or more, not {}", bad.unwrap_or(&0.0));
        Ok(search)
    }

    /// Tells the driver that each list will take about this long to use.
    pub fn costing(self, extra_nanoseconds: f64) -> Self {
        Self { extra_nanoseconds, ..self }
    }

    /// The same search for one more neighbour, which a query does without if there is none.
    pub fn one_further(mut self) -> Self {
        if let Goal::Nearest(k) = &mut self.request.goal {
            *k += 1;
        }
        self
    }

    /// The number of queries.
    #[allow(clippy::len_without_is_empty)]
    pub fn len(&self) -> usize {
        self.request.queries.shape().map_or(self.info.rows, |shape| shape.0)
    }

    pub fn goal(&self) -> Goal {
        self.request.goal
    }

    pub fn radius(&self, query: usize) -> f64 {
        self.request.radii.get(query).copied().unwrap_or(self.request.radii[0])
    }

    /// Searches, and lets `write` fill each query's row of two tables from its neighbours.
    /// Either table may be empty. Each block of queries gets scratch space of its own, and is first
    /// shown to `ahead`, which may prefetch.
    pub fn fill<A: Send, B: Send, Spare: Default>(
        &self,
        first: &mut [A],
        second: &mut [B],
        job: &Job,
        ahead: impl Fn(Neighbors) + Sync,
        write: impl Fn(usize, Neighbors, &mut [A], &mut [B], &mut Spare) -> Result<()> + Sync,
    ) -> Result<()> {
        let (first, second) = (Output::new(first, self.len()), Output::new(second, self.len()));
        self.run(job, &|finished| {
            let mut spare = Spare::default();
            for (query, found) in finished.each() {
                ahead(found);
                first.prefetch(query);
                second.prefetch(query);
            }
            finished.each().try_for_each(|(query, found)| {
                // SAFETY: `run` delivers each query once.
                let (first, second) = unsafe { (first.row(query), second.row(query)) };
                write(query, found, first, second, &mut spare)
            })
        })
    }

    /// Fills a row of `k` row numbers for each query, and of distances unless that table is empty.
    /// Places that are left over get the row -1, at an infinite distance.
    pub fn nearest(&self, distances: &mut [f64], rows: &mut [i64], job: &Job) -> Result<()> {
        let domain = self.info.domain;
        let write = |_, found: Neighbors, distances: &mut [f64], rows: &mut [i64], _: &mut ()| {
            distances.iter_mut().zip(found.distances()).for_each(|(out, &found)| *out = found);
            domain.report(distances);
            rows.iter_mut().zip(found.rows).for_each(|(out, &found)| *out = found.into());
            if found.rows.len() < rows.len() {
                rows[found.rows.len()..].fill(-1);
                distances.iter_mut().skip(found.rows.len()).for_each(|out| *out = f64::INFINITY);
            }
            Ok(())
        };
        self.fill(distances, rows, job, |_| (), write)
    }

    /// Fills in each query's distances to its own run of `rows`. All runs have the same length.
    pub fn distances(&self, rows: &[u32], out: &mut [f64], job: &Job) -> Result<()> {
        const TASK: usize = 2048;
        let (queries, each) = (self.request.queries, (rows.len() / self.len().max(1)).max(1));
        queries.check(self.info.domain, job)?;
        let threads =
            job.threads_for(rows.len() as f64 * (30.0 + 0.1 * self.info.width.min(4096) as f64));
        let tasks = out.chunks_mut(TASK).zip(rows.chunks(TASK)).zip((0..).step_by(TASK));
        job.for_each(threads, tasks, |((out, rows), first): (_, usize)| {
            let pairs = rows.iter().zip(first..).map(|(&row, at)| [(at / each) as u32, row]);
            self.index.distances(queries, &Vec::from_iter(pairs), out, job)?;
            self.info.domain.report(out);
            Ok(())
        })
    }

    /// Fills in the number of neighbours of each query.
    pub fn counts(&self, counts: &mut [i64], job: &Job) -> Result<()> {
        let write = |_, found: Neighbors, count: &mut [i64], _: &mut [()], _: &mut ()| {
            count[0] = found.count as i64;
            Ok(())
        };
        self.fill(counts, &mut [], job, |_| (), write)
    }

    /// Searches, and hands over each block of queries once, on the thread that searched it.
    pub fn run(&self, job: &Job, deliver: Deliver) -> Result<()> {
        let count = self.len();
        if count == 0 {
            return Ok(());
        }
        self.request.queries.check(self.info.domain, job)?;
        let needs_rows = self.without_self && self.info.needs_own_rows;
        let own_rows = needs_rows.then(|| self.index.rows()).transpose()?;
        let queries = own_rows.as_ref().map_or(self.request.queries, Into::into);
        let batch = self.index.batch(Request { queries, ..self.request }, job)?;
        let (batch, plan) = (&*batch, batch.plan());
        if let Some(order) = plan.order {
            let mut seen = filled(false, count)?;
            order.iter().for_each(|&query| seen[query as usize] = true);
            // The outputs are written without locks, so no query may come twice.
            ensure!(order.len() == count && !seen.contains(&false), "the index is damaged");
        }
        let nanoseconds = plan.nanoseconds
            + self.extra_nanoseconds
            + 10.0 * self.request.goal.k().unwrap_or(0) as f64;
        let may_share = plan.sharing != Sharing::Nothing;
        let threads = if may_share { job.threads_for(count as f64 * nanoseconds) } else { 1 };
        let most = match self.request.goal.k() {
            Some(k) => BLOCK_NEIGHBORS / k,
            None => BLOCK_MATCHES / self.info.rows,
        };
        let block = plan.block.min(most).max(1);
        let mostly_scanning = nanoseconds < 1.05 * plan.nanoseconds || count < threads;
        let are_few = threads > 1 && count < FEW_QUERIES * threads;
        if plan.sharing == Sharing::QueriesOrRows && are_few && mostly_scanning {
            let mut blocks = (0..count).step_by(block).map(|start| start..count.min(start + block));
            return blocks
                .try_for_each(|slots| self.share_rows(batch, slots, threads, job, deliver));
        }
        // Equal tasks, the same number for each thread, each of one or more blocks.
        let longest = block.max((TASK_NANOSECONDS / nanoseconds) as usize);
        let size = count.div_ceil(count.div_ceil(longest).next_multiple_of(threads));
        let size = if size > block { size.next_multiple_of(block) } else { size };
        job.for_each(threads, (0..count).step_by(size), |start| {
            let end = count.min(start + size);
            let mut own = Block::default();
            for start in (start..end).step_by(block) {
                let slots = start..end.min(start + block);
                self.start(&plan, slots.clone(), &mut own);
                batch.search(Task::whole(slots), &mut own.collectors, job)?;
                self.finish(&mut own, job, deliver)?;
                if start + block < end {
                    job.check()?;
                }
            }
            Ok(())
        })
    }

    fn share_rows(
        &self,
        batch: &dyn Batch,
        slots: Range<usize>,
        count: usize,
        job: &Job,
        deliver: Deliver,
    ) -> Result<()> {
        let mut block = Block::default();
        self.start(&batch.plan(), slots.clone(), &mut block);
        let mut parts = vec![block.collectors.clone(); count];
        job.for_each(count, parts.iter_mut().enumerate(), |(part, collectors)| {
            batch.search(Task { slots: slots.clone(), part, parts: count }, collectors, job)
        })?;
        for (whole, part) in parts.iter_mut().flat_map(|part| part.iter_mut().enumerate()) {
            dispatch!(job.level, |simd| block.collectors[whole].merge(simd, part, 0));
        }
        self.finish(&mut block, job, deliver)
    }

    fn start(&self, plan: &Plan, slots: Range<usize>, block: &mut Block<'a>) {
        let Block { queries, collectors, .. } = block;
        queries.clear();
        match plan.order {
            Some(order) => queries.extend(&order[slots]),
            None => queries.extend(slots.start as u32..slots.end as u32),
        }
        collectors.resize_with(queries.len(), || Collector::new(self.request));
        // A row without a distance is in no radius, but may be one of k.
        let most = if self.goal().k().is_some() { f64::INFINITY } else { f64::MAX };
        let shared = (self.request.radii.len() == 1).then(|| self.radius(0).min(most));
        for (collector, &query) in collectors.iter_mut().zip(queries.iter()) {
            let own_row = if self.without_self { query } else { NO_ROW };
            let radius = shared.unwrap_or_else(|| self.radius(query as usize).min(most));
            collector.start(radius, own_row);
        }
        if !self.request.filter.passes_all() {
            for (collector, &query) in collectors.iter_mut().zip(queries.iter()) {
                collector.filter = RowFilter { query, ..self.request.filter };
            }
        }
    }

    fn finish(&self, block: &mut Block, job: &Job, deliver: Deliver) -> Result<()> {
        let Block { queries, collectors, spare } = block;
        dispatch!(job.level, |simd| {
            for collector in collectors.iter_mut() {
                collector.finish(simd, spare)?;
            }
            Result::Ok(())
        })?;
        let fewest =
            collectors.iter().map(|found| found.neighbors().count).min().unwrap_or(usize::MAX);
        let wanted = self.needed + usize::from(self.without_self);
        ensure!(
            fewest >= self.needed || self.request.filter.conditions.is_empty(),
            "a row has only {fewest} neighbours outside its group: lower n_neighbors"
        );
        ensure!(fewest >= self.needed, "{}", (self.info.shortage)(wanted, fewest));
        job.advance(queries.len());
        deliver(block)
    }
}
