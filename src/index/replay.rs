//! The stored answers to one batch, which serve the same batch again at any smaller `k`.

use std::ops::Range;

use super::{Batch, Index, Part, Plan, Queries, Rules, Sharing};
use crate::collect::{Collector, Goal, Request};
use crate::error::{Result, ensure};
use crate::parallel::Job;
use crate::simd::dispatch;

/// Cross-validation searches once, and lets each candidate search this instead.
pub struct Replay {
    /// The shape and the rules of the index that was searched.
    pub shape: (usize, usize),
    pub rules: Rules,
    /// The lists end to end, nearest first, and where each starts.
    pub distances: Vec<f64>,
    pub rows: Vec<u32>,
    pub starts: Vec<i64>,
}

impl Index for Replay {
    fn shape(&self) -> (usize, usize) {
        self.shape
    }

    fn rules(&self) -> Rules {
        self.rules
    }

    fn batch<'a>(
        &'a self,
        queries: Queries<'a>,
        request: Request<'a>,
        _: &Job,
    ) -> Result<Box<dyn Batch + 'a>> {
        let count = queries.shape().unwrap_or(self.shape).0;
        ensure!(
            count + 1 == self.starts.len() && request.goal.k().is_some(),
            "this search was not stored"
        );
        Ok(Box::new(self))
    }
}

impl Batch for &Replay {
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
