//! The inverted index, for sparse rows.
//!
//! A query's overlaps with a block of rows are summed column by column, in `f64`. They give the true
//! distances, also of the rows that share nothing with the query.

mod postings;
mod query;

use std::cell::Cell;
use std::ops::Range;
use std::sync::Arc;

use postings::{BLOCK_ROWS, PostingBlock, STRETCH};
use query::QueryState;

use super::{Batch, Index, Part, Plan, Queries, QueryRules, Sharing};
use crate::collect::{Collector, Request};
use crate::data::{Buffer, Sparse, StoredRows};
use crate::error::{Error, Result};
use crate::metric::SparseMetric;
use crate::parallel::Job;
use crate::select::{GROUP, first_lanes};
use crate::simd::*;

/// Queries that pass over a stretch together, while its common columns are in cache.
const BLOCK_QUERIES: usize = 64;

thread_local! {
    /// A zero for each row of a block. Clearing them afresh would take longer than a short query.
    static ZEROS: Cell<Option<Buffer<f64>>> = const { Cell::new(None) };
}

pub struct Inverted {
    rows: Arc<Sparse>,
    metric: SparseMetric,
    blocks: Vec<PostingBlock>,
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
        Ok(Self { rows, metric, blocks })
    }

    fn states<'a>(
        &'a self,
        queries: &'a Sparse,
        slots: Range<usize>,
        job: &Job,
    ) -> Result<Vec<QueryState<'a>>> {
        slots.map(|slot| QueryState::new(self, queries.row(slot), job.level)).collect()
    }

    /// Fills `out`, which has a row for each query, with the same distances that a search reports.
    pub fn pairwise_distances(&self, queries: &Sparse, out: &mut [f64], job: &Job) -> Result<()> {
        self.metric.domain(queries.width).named("X").check_sparse(queries, job)?;
        let rows = self.rows.rows();
        let size = ((1 << 20) / rows.max(1)).clamp(1, BLOCK_QUERIES);
        let tasks = out.chunks_mut((size * rows).max(1)).enumerate();
        job.for_each(job.threads_for(2.0 * (queries.rows() * rows) as f64), tasks, |(task, out)| {
            let mut states =
                self.states(queries, task * size..task * size + out.len() / rows, job)?;
            let mut sums = Aligned([0.0; STRETCH]);
            for block in &self.blocks {
                states.iter_mut().for_each(|state| _ = state.enter(block));
                for start in (0..block.rows.len()).step_by(STRETCH) {
                    job.check()?;
                    dispatch!(job.level, |simd| {
                        for (state, out) in states.iter_mut().zip(out.chunks_mut(rows)) {
                            block.add_stretch(
                                simd,
                                &self.metric,
                                &mut state.terms,
                                start,
                                &mut sums,
                            );
                            let groups = sums
                                .as_chunks_mut()
                                .0
                                .iter_mut()
                                .zip(block.sizes[start..].as_chunks().0);
                            let firsts = (block.rows.start + start..).step_by(GROUP);
                            let outs =
                                out[block.rows.clone()][start..].chunks_mut(GROUP).zip(firsts);
                            for ((sums, sizes), (out, first)) in groups.zip(outs) {
                                let distances = state.distances(
                                    simd,
                                    sums,
                                    sizes,
                                    first_lanes(out.len()),
                                    |lane| first + lane,
                                );
                                out.copy_from_slice(&distances[..out.len()]);
                                *sums = [0.0; GROUP];
                            }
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
    fn shape(&self) -> (usize, usize) {
        (self.rows.rows(), self.rows.width)
    }

    fn rules(&self) -> QueryRules {
        let domain = self.metric.domain(self.rows.width).named(QueryRules::NAME);
        QueryRules { domain, is_signed: matches!(self.metric, SparseMetric::Product) }
    }

    fn rows(&self) -> Result<StoredRows> {
        Ok(StoredRows::Sparse(Arc::clone(&self.rows)))
    }

    fn batch<'a>(
        &'a self,
        queries: Queries<'a>,
        _: Request,
        _: &Job,
    ) -> Result<Box<dyn Batch + 'a>> {
        let queries = match queries {
            Queries::Training => &self.rows,
            Queries::Sparse(rows) => rows,
            Queries::Dense(_) => {
                return Err(Error::Invalid("a sparse index takes sparse queries".into()));
            }
        };
        Ok(Box::new(InvertedBatch { index: self, queries }))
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

    fn search(
        &self,
        slots: Range<usize>,
        part: Part,
        collectors: &mut [Collector],
        job: &Job,
    ) -> Result<()> {
        let mut states = self.index.states(self.queries, slots, job)?;
        let mut zeros = ZEROS.take().map_or_else(|| Buffer::zeroed(BLOCK_ROWS), Ok)?;
        let sums = &mut zeros.as_chunks_mut::<BLOCK_ROWS>().0[0];
        // Each query that has stretches to sweep, and whether only for the rows without an overlap.
        let mut sweeping = Vec::new();
        for block in self.index.blocks.iter().skip(part.number).step_by(part.count) {
            job.check()?;
            sweeping.clear();
            dispatch!(job.level, |simd| {
                for (number, (state, collector)) in
                    states.iter_mut().zip(&mut *collectors).enumerate()
                {
                    let is_selective = state.enter(block);
                    if is_selective {
                        state.visit_overlaps(simd, block, sums, collector)?;
                    }
                    if !is_selective
                        || state.wants_disjoint(simd, block, block.rows.start, collector)
                    {
                        sweeping.push((number, is_selective));
                    }
                }
                let sums = &mut sums.as_chunks_mut::<STRETCH>().0[0];
                for start in (0..block.rows.len()).step_by(STRETCH).filter(|_| !sweeping.is_empty())
                {
                    job.check()?;
                    for &(number, only_disjoint) in &sweeping {
                        states[number].sweep(
                            simd,
                            (block, start),
                            only_disjoint,
                            sums,
                            &mut collectors[number],
                        )?;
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
