//! The stored answers to one batch, which serve the same batch again at any smaller `k`.

use std::ops::Range;
use std::sync::Arc;

use super::{Batch, Index, Part, Plan, Queries, QueryRules, Sharing};
use crate::collect::{Collector, Goal, Request};
use crate::data::StoredRows;
use crate::error::{Result, ensure};
use crate::parallel::Job;
use crate::simd::dispatch;

/// Cross-validation searches once, and lets each candidate search this instead. It must be given
/// the same queries and filter again. What the lists can't serve goes to the index.
pub struct CachedNeighbors {
    pub index: Arc<dyn Index>,
    /// What the lists were found for.
    pub goal: Goal,
    /// The lists end to end, nearest first, and where each starts.
    pub distances: Vec<f64>,
    pub rows: Vec<u32>,
    pub starts: Vec<i64>,
}

impl Index for CachedNeighbors {
    fn shape(&self) -> (usize, usize) {
        self.index.shape()
    }

    fn rules(&self) -> QueryRules {
        self.index.rules()
    }

    fn rows(&self) -> Result<StoredRows> {
        self.index.rows()
    }

    fn needs_own_rows(&self) -> bool {
        self.index.needs_own_rows()
    }

    fn batch<'a>(
        &'a self,
        queries: Queries<'a>,
        request: Request<'a>,
        job: &Job,
    ) -> Result<Box<dyn Batch + 'a>> {
        let count = queries.shape().unwrap_or(self.shape()).0;
        ensure!(count + 1 == self.starts.len(), "these queries were not stored");
        match (request.goal, self.goal) {
            (Goal::Nearest(k), Goal::Nearest(most) | Goal::NearestWithTies(most))
            | (Goal::NearestWithTies(k), Goal::NearestWithTies(most))
                if k <= most =>
            {
                Ok(Box::new(self))
            }
            _ => self.index.batch(queries, request, job),
        }
    }
}

impl Batch for &CachedNeighbors {
    fn plan(&self) -> Plan<'_> {
        Plan { order: None, block: 64, nanoseconds: 20.0, sharing: Sharing::Queries }
    }

    fn search(
        &self,
        slots: Range<usize>,
        _: Part,
        collectors: &mut [Collector],
        job: &Job,
    ) -> Result<()> {
        dispatch!(job.level, |simd| {
            for (ends, collector) in self.starts[slots.start..].windows(2).zip(collectors) {
                let (list, goal) = (ends[0] as usize..ends[1] as usize, collector.goal());
                let (k, mut last) = (goal.k().unwrap_or(0), 0.0);
                collector.expect_final();
                for (rank, (&distance, &row)) in
                    self.distances[list.clone()].iter().zip(&self.rows[list]).enumerate()
                {
                    if rank >= k && (goal == Goal::Nearest(k) || distance > last) {
                        break;
                    }
                    collector.offer_one(simd, distance, row);
                    last = distance;
                }
            }
        });
        Ok(())
    }
}
