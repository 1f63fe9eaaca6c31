//! The inverted index, for sparse rows.
//!
//! A query's overlaps with a band of rows are summed column by column, in `f64`. They give the true
//! distances, also of the rows that share nothing with the query.

mod band;
mod passage;

use std::cell::Cell;
use std::ops::Range;
use std::sync::Arc;

use band::{BAND, Band, STRETCH};
use passage::QueryState;

use super::{Batch, Index, Part, Plan, Queries, Rules, Sharing};
use crate::collect::{Collector, Request};
use crate::data::{Buffer, Sparse};
use crate::error::{Error, Result};
use crate::metric::SparseMetric;
use crate::parallel::Job;
use crate::select::{GROUP, first_lanes};
use crate::simd::*;

/// Queries that pass over a stretch together, while its common columns are in cache.
const BLOCK: usize = 64;

thread_local! {
    /// A zero for each row of a band. Clearing them afresh would take longer than a short query.
    static ZEROS: Cell<Option<Buffer<f64>>> = const { Cell::new(None) };
}

pub struct Inverted {
    rows: Arc<Sparse>,
    metric: SparseMetric,
    bands: Vec<Band>,
}

impl Inverted {
    pub fn new(rows: Arc<Sparse>, metric: SparseMetric, name: &str, job: &Job) -> Result<Self> {
        metric.domain(rows.width).named(name).check_sparse(&rows, job)?;
        let (count, threads) = (rows.rows(), job.threads_for(10.0 * rows.values.len() as f64));
        // Each band costs a query some time, so threads get one each only if they are not small.
        let bands =
            count.div_ceil(BAND).next_multiple_of(threads.min(count / (4 * STRETCH)).max(1));
        let size = count.div_ceil(bands.max(1)).next_multiple_of(STRETCH).max(1);
        let bands = job.map(threads, count.div_ceil(size), |band| {
            Band::new(&rows, band * size..count.min((band + 1) * size), &metric, job)
        })?;
        Ok(Self { rows, metric, bands })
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
        let size = ((1 << 20) / rows.max(1)).clamp(1, BLOCK);
        let tasks = out.chunks_mut((size * rows).max(1)).enumerate();
        job.for_each(job.threads_for(2.0 * (queries.rows() * rows) as f64), tasks, |(task, out)| {
            let mut states =
                self.states(queries, task * size..task * size + out.len() / rows, job)?;
            let mut sums = Aligned([0.0; STRETCH]);
            for band in &self.bands {
                states.iter_mut().for_each(|state| _ = state.enter(band));
                for start in (0..band.rows.len()).step_by(STRETCH) {
                    job.check()?;
                    dispatch!(job.level, |simd| {
                        for (state, out) in states.iter_mut().zip(out.chunks_mut(rows)) {
                            band.add_stretch(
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
                                .zip(band.sizes[start..].as_chunks().0);
                            let firsts = (band.rows.start + start..).step_by(GROUP);
                            let outs =
                                out[band.rows.clone()][start..].chunks_mut(GROUP).zip(firsts);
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

    fn rules(&self) -> Rules {
        let domain = self.metric.domain(self.rows.width).named(Rules::NAME);
        Rules { domain, is_signed: matches!(self.metric, SparseMetric::Product) }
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
        Ok(Box::new(Sweep { index: self, queries }))
    }
}

struct Sweep<'a> {
    index: &'a Inverted,
    queries: &'a Sparse,
}

impl Batch for Sweep<'_> {
    fn plan(&self) -> Plan<'_> {
        let (rows, terms) = (&self.index.rows, self.queries.values.len() / self.queries.rows());
        let postings = (terms * rows.values.len() / rows.width) as f64;
        let nanoseconds = 500.0 + 0.2 * rows.rows() as f64 + 0.5 * postings;
        let sharing =
            if self.index.bands.len() > 1 { Sharing::QueriesOrRows } else { Sharing::Queries };
        Plan { order: None, block: BLOCK, nanoseconds, sharing }
    }

    fn search(
        &self,
        slots: Range<usize>,
        part: Part,
        collectors: &mut [Collector],
        job: &Job,
    ) -> Result<()> {
        let mut states = self.index.states(self.queries, slots, job)?;
        let mut zeros = ZEROS.take().map_or_else(|| Buffer::zeroed(BAND), Ok)?;
        let sums = &mut zeros.as_chunks_mut::<BAND>().0[0];
        // Each query that has stretches to sweep, and whether only for the rows without an overlap.
        let mut sweeping = Vec::new();
        for band in self.index.bands.iter().skip(part.number).step_by(part.count) {
            job.check()?;
            sweeping.clear();
            dispatch!(job.level, |simd| {
                for (number, (state, collector)) in
                    states.iter_mut().zip(&mut *collectors).enumerate()
                {
                    let is_light = state.enter(band);
                    if is_light {
                        state.visit_overlaps(simd, band, sums, collector)?;
                    }
                    if !is_light || state.wants_strangers(simd, band, band.rows.start, collector) {
                        sweeping.push((number, is_light));
                    }
                }
                let sums = &mut sums.as_chunks_mut::<STRETCH>().0[0];
                for start in (0..band.rows.len()).step_by(STRETCH).filter(|_| !sweeping.is_empty())
                {
                    job.check()?;
                    for &(number, only_strangers) in &sweeping {
                        states[number].sweep(
                            simd,
                            (band, start),
                            only_strangers,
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
