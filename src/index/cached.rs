//! The stored answers to one batch, which serve the same batch again at any smaller `k`.

use super::{Batch, Index, Info, Plan, Segment, Sharing, Task};
use crate::collect::{Collector, Goal, Request};
use crate::data::StoredRows;
use crate::prelude::*;

/// Cross-validation searches once, and lets each candidate search this instead. It must be given
/// the same queries and filter again. What the lists can't serve goes to the index.
pub struct CachedNeighbors {
    pub index: Segment,
    /// What the lists were found for.
    pub goal: Goal,
    /// The lists end to end, nearest first, and where each starts.
    pub distances: Vec<f64>,
    pub rows: Vec<u32>,
    pub starts: Vec<i64>,
}

impl Index for CachedNeighbors {
    fn info(&self) -> Info {
        self.index.info()
    }

    fn rows(&self) -> Result<StoredRows> {
        self.index.rows()
    }

    fn batch<'a>(&'a self, request: Request<'a>, job: &Job) -> Result<Box<dyn Batch + 'a>> {
        let count = request.queries.shape().map_or(self.info().rows, |shape| shape.0);
        ensure!(count + 1 == self.starts.len(), "these queries were not stored");
        let has_ties = |goal| matches!(goal, Goal::NearestWithTies(_));
        let is_stored = request.goal.k().is_some_and(|k| Some(k) <= self.goal.k())
            && (has_ties(self.goal) || !has_ties(request.goal));
        if is_stored { Ok(Box::new(self)) } else { self.index.batch(request, job) }
    }
}

impl Batch for &CachedNeighbors {
    fn plan(&self) -> Plan<'_> {
        Plan { order: None, block: 64, nanoseconds: 20.0, sharing: Sharing::Queries }
    }

    fn search(&self, task: Task, collectors: &mut [Collector], job: &Job) -> Result<()> {
        dispatch!(job.level, |simd| {
            for (ends, collector) in self.starts[task.slots.start..].windows(2).zip(collectors) {
                let (list, goal) = (ends[0] as usize..ends[1] as usize, collector.goal());
                let (k, mut last) = (goal.k().unwrap_or(0), 0.0);
                collector.expect_final();
                let stored = self.distances[list.clone()].iter().zip(&self.rows[list]);
                for (rank, (&distance, &row)) in stored.enumerate() {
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
