//! Leave-one-group-out: the rows of one group, such as one customer, are not each other's
//! neighbours.

use super::{Batch, Index, Info, Plan, Segment, Task};
use crate::collect::{Collector, Goal, Request};
use crate::data::StoredRows;
use crate::prelude::*;
use crate::select::{GROUP, Scratch};

/// Searches another index for enough more rows that a query's own group can be dropped.
pub struct OtherGroups {
    pub index: Segment,
    /// The group of each row.
    pub groups: Vec<i64>,
    /// The number of rows in the largest group.
    pub largest: usize,
}

struct GroupBatch<'a> {
    groups: &'a [i64],
    wider: Goal,
    batch: Box<dyn Batch + 'a>,
}

impl Index for OtherGroups {
    fn info(&self) -> Info {
        let shortage = |_, found| {
            format!("a row has only {found} neighbours outside its group: lower n_neighbors")
        };
        Info { shortage, ..self.index.info() }
    }

    fn rows(&self) -> Result<StoredRows> {
        self.index.rows()
    }

    fn batch<'a>(&'a self, request: Request<'a>, job: &Job) -> Result<Box<dyn Batch + 'a>> {
        let count = request.queries.shape().map_or(self.groups.len(), |shape| shape.0);
        ensure!(count == self.groups.len(), "only training rows have a group");
        let more = |k: usize| (k + self.largest - 1).min(self.groups.len());
        let wider = match request.goal {
            Goal::Nearest(k) => Goal::Nearest(more(k)),
            Goal::NearestWithTies(k) => Goal::NearestWithTies(more(k)),
            Goal::Within | Goal::WithinByRow | Goal::Count => Goal::Within,
        };
        let batch = self.index.batch(Request { goal: wider, ..request }, job)?;
        Ok(Box::new(GroupBatch { groups: &self.groups, wider, batch }))
    }
}

impl Batch for GroupBatch<'_> {
    fn plan(&self) -> Plan<'_> {
        let (plan, k) = (self.batch.plan(), self.wider.k().unwrap_or(1));
        let (block, nanoseconds) =
            (plan.block.min((1 << 20) / k), plan.nanoseconds + 10.0 * k as f64);
        Plan { block: block.max(1), nanoseconds, ..plan }
    }

    fn search(&self, task: Task, collectors: &mut [Collector], job: &Job) -> Result<()> {
        let mut wider =
            Vec::from_iter(collectors.iter().map(|own| own.fork(self.wider, 0..self.groups.len())));
        self.batch.search(task.clone(), &mut wider, job)?;
        let (plan, mut scratch) = (self.batch.plan(), Scratch::default());
        for ((slot, collector), found) in task.slots.zip(collectors).zip(&mut wider) {
            let group = self.groups[plan.query_in(slot)];
            dispatch!(job.level, |simd| found.conclude(simd, &mut scratch))?;
            let listed = found.neighbors().distances().iter().zip(found.neighbors().rows);
            let others = listed.filter(|(_, row)| self.groups[**row as usize] != group);
            let (mut distances, mut rows): (Vec<f64>, Vec<u32>) = others.unzip();
            let count = rows.len();
            distances.resize(count + GROUP, 0.0);
            rows.resize(count + GROUP, 0);
            dispatch!(job.level, |simd| collector.offer_all(simd, (&distances, &rows), count));
        }
        Ok(())
    }
}
