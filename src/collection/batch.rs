//! Searching the segments in turn, each with the bound that the earlier ones have left.

use super::Collection;
use crate::collect::{Collector, Request};
use crate::index::{Batch, Plan, Task};
use crate::prelude::*;
use crate::select::Scratch;

/// The first segment plans the batch. The others take each block as a batch of its own.
pub struct SegmentBatch<'a> {
    pub collection: &'a Collection,
    pub request: Request<'a>,
    pub first: Box<dyn Batch + 'a>,
}

impl Batch for SegmentBatch<'_> {
    fn plan(&self) -> Plan<'_> {
        let plan = self.first.plan();
        let growth = self.collection.rows as f64 / self.collection.segments[0].info().rows as f64;
        let overhead = 200.0 * self.collection.segments.len() as f64;
        Plan { nanoseconds: plan.nanoseconds * growth + overhead, ..plan }
    }

    fn search(&self, task: Task, collectors: &mut [Collector], job: &Job) -> Result<()> {
        // A segment may drop the parts of the filter that it has applied itself.
        let filters = Vec::from_iter(collectors.iter().map(|collector| collector.filter));
        self.first.search(task.clone(), collectors, job)?;
        collectors
            .iter_mut()
            .zip(filters)
            .for_each(|(collector, filter)| collector.filter = filter);
        let plan = self.first.plan();
        let numbers: Vec<_> = task.slots.map(|slot| plan.query_in(slot) as u32).collect();
        let taken = self.request.queries.take(&numbers)?;
        let queries = (&taken).into();
        let (goal, mut scratch, mut start) = (collectors[0].goal(), Scratch::default(), 0);
        for (number, segment) in self.collection.segments.iter().enumerate() {
            let rows = start..start + segment.info().rows;
            start = rows.end;
            if number == 0 || number % task.parts != task.part {
                continue;
            }
            let filter = self.request.filter.part(rows.clone());
            let batch = segment.batch(Request { queries, filter, ..self.request }, job)?;
            let plan = batch.plan();
            let mut own = Vec::with_capacity(numbers.len());
            for slot in 0..numbers.len() {
                let collector = &mut collectors[plan.query_in(slot)];
                if goal.k().is_some() {
                    dispatch!(job.level, |simd| collector.conclude(simd, &mut scratch))?;
                }
                own.push(collector.fork(goal, rows.clone()));
            }
            batch.search(Task::whole(0..numbers.len()), &mut own, job)?;
            for (slot, found) in own.iter_mut().enumerate() {
                let collector = &mut collectors[plan.query_in(slot)];
                dispatch!(job.level, |simd| collector.merge(simd, found, rows.start as u32));
            }
        }
        Ok(())
    }
}
