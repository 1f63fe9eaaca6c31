//! The inverted index, for sparse rows.
//!
//! A query's overlaps with a block of rows are summed column by column, in `f64`. They give the
//! true distances, also of the rows that share nothing with the query.

mod postings;
mod query;

use std::cell::Cell;
use std::sync::Arc;

use postings::{BLOCK_ROWS, PostingBlock, STRETCH};
use query::QueryState;

use super::{Batch, FilteredWork, Index, Info, Plan, Queries, Segment, Sharing, Task, by_query};
use crate::collect::{Collector, Request};
use crate::data::built::{Export, Import, fits};
use crate::data::{Sparse, StoredRows};
use crate::metric::SparseMetric;
use crate::prelude::*;

/// Queries that pass over a stretch together, while its common columns are in cache.
const BLOCK_QUERIES: usize = 64;

thread_local! {
    /// A zero for each row of a block. Clearing them afresh would take longer than a short query.
    static ZEROS: Cell<Option<Buffer<f64>>> = const { Cell::new(None) };
}

pub struct Inverted {
    rows: Arc<Sparse>,
    metric: SparseMetric,
    blocks: Arc<[PostingBlock]>,
    /// The [`SparseMetric::mean_length`] that the postings were prepared under. If it has changed
    /// since, they only bound the distances, which then come from the rows.
    posted_length: f64,
    /// The numbers that the rows are offered under, unless they are their own.
    numbers: Vec<u32>,
}

impl Inverted {
    pub fn new(rows: Arc<Sparse>, metric: SparseMetric, name: &str, job: &Job) -> Result<Self> {
        metric.domain(rows.width).named(name).check_sparse(&rows, job)?;
        let (count, threads) = (rows.rows(), job.threads_for(10.0 * rows.values.len() as f64));
        // Each block costs a query some time, so threads get one each only if they are not small.
        let blocks =
            count.div_ceil(BLOCK_ROWS).next_multiple_of(threads.min(count / (4 * STRETCH)).max(1));
        let size = count.div_ceil(blocks.max(1)).next_multiple_of(STRETCH).max(1);
        let blocks = job.map(threads, count.div_ceil(size), |block| {
            PostingBlock::new(&rows, block * size..count.min((block + 1) * size), &metric, job)
        })?;
        let (blocks, posted_length) = (blocks.into(), metric.mean_length());
        Ok(Self { rows, metric, blocks, posted_length, numbers: Vec::new() })
    }

    pub fn mean_entries(&self) -> usize {
        self.rows.values.len() / self.rows.rows().max(1)
    }

    /// The same postings, under a metric that has learnt from other documents.
    pub fn rescored(&self, metric: SparseMetric) -> Self {
        let (rows, blocks) = (Arc::clone(&self.rows), Arc::clone(&self.blocks));
        Self { rows, metric, blocks, numbers: Vec::new(), ..*self }
    }

    #[inline(always)]
    fn is_stale(&self) -> bool {
        self.posted_length != self.metric.mean_length()
    }

    /// See [`SparseMetric::key_bound`]. A score has grown by no more than the mean length has.
    #[inline(always)]
    fn key_bound(&self, distance: f64) -> f64 {
        let bound = self.metric.key_bound(distance);
        let growth = (self.metric.mean_length() / self.posted_length).max(1.0) * (1.0 + 1e-9);
        if self.is_stale() { bound.max(bound / growth) } else { bound }
    }

    /// The reverse of [`Index::export`].
    pub fn import(
        rows: Arc<Sparse>,
        metric: SparseMetric,
        from: &mut Import,
        job: &Job,
    ) -> Result<Self> {
        let (mut parts, mut end) = (Vec::new(), 0usize);
        while end < rows.rows() {
            let name = format!("block{}", parts.len());
            let [count] = from.take_array(&format!("{name}.rows"))?;
            fits(&name, (1..=BLOCK_ROWS.min(rows.rows() - end)).contains(&count))?;
            parts.push((from.part(&name), name, end..end + count, None));
            end += count;
        }
        let threads = job.threads_for(rows.values.len() as f64);
        job.for_each(threads, parts.iter_mut(), |(from, name, rows, block)| {
            PostingBlock::import(name, rows.clone(), &metric, from).map(|made| *block = Some(made))
        })?;
        let blocks = Vec::from_iter(parts.into_iter().filter_map(|part| part.3));
        let (blocks, [posted_length]) = (blocks.into(), from.take_array("posted_length")?);
        Ok(Self { rows, metric, blocks, posted_length, numbers: Vec::new() })
    }

    fn queries<'a>(&'a self, queries: Queries<'a>) -> Result<&'a Sparse> {
        match queries {
            Queries::Training => Ok(&self.rows),
            Queries::Sparse(rows) => Ok(rows),
            Queries::Dense(_) => Err(invalid("a sparse index takes sparse queries")),
        }
    }

    #[inline(always)]
    fn number(&self, row: u32) -> u32 {
        self.numbers.get(row as usize).copied().unwrap_or(row)
    }

    /// Fills `out`, which has a row for each query, with the same distances that a search reports.
    pub fn pairwise_distances(&self, queries: &Sparse, out: &mut [f64], job: &Job) -> Result<()> {
        self.metric.domain(queries.width).named("X").check_sparse(queries, job)?;
        let rows = self.rows.rows();
        let size = ((1 << 20) / rows.max(1)).clamp(1, BLOCK_QUERIES);
        let tasks = out.chunks_mut((size * rows).max(1)).enumerate();
        job.for_each(job.threads_for(2.0 * (queries.rows() * rows) as f64), tasks, |(task, out)| {
            let slots = (task * size..).take(out.len() / rows);
            let states = slots.map(|slot| QueryState::new(self, queries.row(slot), job.level));
            let mut states = states.collect::<Result<Vec<_>>>()?;
            let mut sums = Aligned([0.0; STRETCH]);
            for block in self.blocks.iter() {
                states.iter_mut().for_each(|state| _ = state.enter(block));
                for start in (0..block.rows.len()).step_by(STRETCH) {
                    job.check()?;
                    dispatch!(job.level, |simd| {
                        for (state, out) in states.iter_mut().zip(out.chunks_mut(rows)) {
                            let out = &mut out[block.rows.clone()];
                            state.fill(simd, (block, start), &mut sums, out);
                        }
                    });
                }
            }
            job.advance(states.len());
            Ok(())
        })
    }
}

impl Index for Inverted {
    fn info(&self) -> Info {
        let (width, is_signed) = (self.rows.width, matches!(self.metric, SparseMetric::Product));
        Info::new(self.rows.rows(), width, self.metric.domain(width), is_signed)
    }

    fn rows(&self) -> Result<StoredRows> {
        Ok(StoredRows::Sparse(Arc::clone(&self.rows)))
    }

    fn distances(
        &self,
        queries: Queries,
        pairs: &[[u32; 2]],
        out: &mut [f64],
        job: &Job,
    ) -> Result<()> {
        let (queries, mut spare) = (self.queries(queries)?, Vec::new());
        for (query, each) in by_query(pairs, out) {
            let state = QueryState::new(self, queries.row(query), job.level)?;
            for (row, out) in each {
                *out = dispatch!(job.level, |simd| state.distance(simd, row as usize, &mut spare));
            }
        }
        Ok(())
    }

    fn export<'a>(&'a self, out: &mut Export<'a>) {
        out.put_copy("posted_length", &[self.posted_length]);
        for (number, block) in self.blocks.iter().enumerate() {
            block.export(&format!("block{number}"), out);
        }
    }

    fn restricting_pays(&self, work: FilteredWork) -> bool {
        work.favours_new_postings()
    }

    fn only(self: Arc<Self>, rows: &[u32], job: &Job) -> Result<Option<Segment>> {
        let part = Self::new(Arc::new(self.rows.take(rows)?), self.metric.clone(), "X", job)?;
        Ok(Some(Arc::new(Self { numbers: rows.to_vec(), ..part })))
    }

    fn batch<'a>(&'a self, request: Request<'a>, _: &Job) -> Result<Box<dyn Batch + 'a>> {
        Ok(Box::new(InvertedBatch { index: self, queries: self.queries(request.queries)? }))
    }
}

struct InvertedBatch<'a> {
    index: &'a Inverted,
    queries: &'a Sparse,
}

impl Batch for InvertedBatch<'_> {
    fn plan(&self) -> Plan<'_> {
        let (rows, terms) = (&self.index.rows, self.queries.values.len() / self.queries.rows());
        let postings = (terms * rows.values.len() / rows.width) as f64;
        let nanoseconds = 500.0 + 0.2 * rows.rows() as f64 + 0.5 * postings;
        let sharing =
            if self.index.blocks.len() > 1 { Sharing::QueriesOrRows } else { Sharing::Queries };
        Plan { order: None, block: BLOCK_QUERIES, nanoseconds, sharing }
    }

    fn search(&self, task: Task, collectors: &mut [Collector], job: &Job) -> Result<()> {
        let enter = |slot| QueryState::new(self.index, self.queries.row(slot), job.level);
        let mut states = task.slots.map(enter).collect::<Result<Vec<_>>>()?;
        let mut zeros = ZEROS.take().map_or_else(|| Buffer::zeroed(BLOCK_ROWS), Ok)?;
        let sums = &mut zeros.as_chunks_mut::<BLOCK_ROWS>().0[0];
        // Each query that has stretches to sweep, and whether only for the rows without an overlap.
        let mut sweeping = Vec::new();
        for block in self.index.blocks.iter().skip(task.part).step_by(task.parts) {
            job.check()?;
            sweeping.clear();
            dispatch!(job.level, |simd| {
                let each = states.iter_mut().zip(&mut *collectors);
                for (number, (state, collector)) in each.enumerate() {
                    let is_selective = state.enter(block);
                    if is_selective {
                        state.visit_overlaps(simd, block, sums, collector)?;
                    }
                    let start = (block, block.rows.start);
                    if !is_selective || state.wants_disjoint(simd, start, collector.bound()) {
                        sweeping.push((number, is_selective));
                    }
                }
                let sums = &mut sums.as_chunks_mut::<STRETCH>().0[0];
                let end = if sweeping.is_empty() { 0 } else { block.rows.len() };
                for start in (0..end).step_by(STRETCH) {
                    job.check()?;
                    for &(number, only_disjoint) in &sweeping {
                        let (state, collector) = (&mut states[number], &mut collectors[number]);
                        state.sweep(simd, (block, start), only_disjoint, sums, collector)?;
                    }
                }
                Result::Ok(())
            })?;
        }
        // After a failure they may not be zeros, and are dropped.
        ZEROS.set(Some(zeros));
        Ok(())
    }
}
