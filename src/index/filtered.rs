//! Making a filter quick: searching only the rows that it selects.
//!
//! The collectors' [`RowFilter`](crate::collect::RowFilter) alone decides the answer. But where
//! many queries share a small *selection* of the rows, it pays to give them a *restricted* index,
//! which holds those rows alone. The queries of one batch may have different selections.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use super::{Batch, FilteredWork, Index, Info, Plan, Segment, Sharing, Task};
use crate::collect::{Collector, Request};
use crate::data::StoredRows;
use crate::parallel::Lazy;
use crate::prelude::*;
use crate::select::counting_sort;

/// Counts the queries that have shared a selection.
#[derive(Default)]
pub struct Usage {
    queries: AtomicU64,
    calls: AtomicU64,
}

impl Usage {
    /// All the work so far, with a request to an index of so many rows.
    pub fn after(&self, request: Request, rows: usize) -> FilteredWork {
        let count = request.queries.shape().map_or(rows, |shape| shape.0) as u64;
        FilteredWork {
            share: request.filter.share.into(),
            queries: (self.queries.fetch_add(count, Relaxed) + count) as f64,
            calls: (self.calls.fetch_add(1, Relaxed) + 1) as f64,
            k: request.goal.k().unwrap_or(10),
        }
    }
}

/// Some rows of one index, which hold all that pass the filters of some queries.
#[derive(Default)]
pub struct Selection {
    pub count: usize,
    /// Ascending. `None` stands for those that the filter's flags leave.
    rows: Option<Vec<u32>>,
    usage: Usage,
    restricted: Lazy<Segment>,
}

impl Selection {
    pub fn unflagged(count: usize) -> Self {
        Self { count, ..Self::default() }
    }

    pub fn listed(rows: Vec<u32>) -> Self {
        Self { count: rows.len(), rows: Some(rows), ..Self::default() }
    }

    pub fn last_row(&self) -> Option<u32> {
        self.rows.as_ref()?.last().copied()
    }

    /// Searches the whole index, until enough queries have come to pay for a restricted one.
    fn batch<'a>(
        &'a self,
        whole: &'a Segment,
        mut request: Request<'a>,
        job: &Job,
    ) -> Result<Box<dyn Batch + 'a>> {
        let rows = whole.info().rows;
        let share = self.count as f64 / rows as f64;
        request.filter.share = share as f32;
        let pays = || self.count == 0 || whole.restricting_pays(self.usage.after(request, rows));
        if share >= FilteredWork::MOST_COPIED || !pays() {
            return whole.batch(request, job);
        }
        let make = || match &self.rows {
            Some(listed) => restricted(whole, listed, job),
            None => restricted(whole, &unflagged(request.filter.excluded, rows)?, job),
        };
        self.restricted.get_or_make(job, make)?.batch(request, job)
    }
}

/// The rows below `count` that have no flag.
fn unflagged(flags: &[u8], count: usize) -> Result<Vec<u32>> {
    let mut rows = Vec::new();
    for (chunk, first) in flags.chunks(64).zip((0..).step_by(64)) {
        rows.try_reserve(64)?;
        let lanes = chunk.iter().rev().fold(0, |lanes, &flag| lanes << 1 | u64::from(flag == 0));
        rows.extend(set_bits(lanes).map(|lane| first + lane as u32));
    }
    rows.try_reserve_exact(count - flags.len())?;
    rows.extend(flags.len() as u32..count as u32);
    Ok(rows)
}

/// [`Index::only`], for any number of rows, as an index that still describes the whole.
pub fn restricted(whole: &Segment, rows: &[u32], job: &Job) -> Result<Segment> {
    let only = || Result::Ok(Arc::clone(whole).only(rows, job)?.unwrap_or(Arc::clone(whole)));
    let part = (!rows.is_empty()).then(only).transpose()?;
    Ok(Arc::new(Restricted { whole: Arc::clone(whole), part }))
}

struct Restricted {
    whole: Segment,
    part: Option<Segment>,
}

struct NoRows;

impl Index for Restricted {
    fn info(&self) -> Info {
        Info { needs_own_rows: true, ..self.whole.info() }
    }

    fn rows(&self) -> Result<StoredRows> {
        self.whole.rows()
    }

    fn batch<'a>(&'a self, request: Request<'a>, job: &Job) -> Result<Box<dyn Batch + 'a>> {
        self.part.as_ref().map_or(Ok(Box::new(NoRows)), |part| part.batch(request, job))
    }
}

impl Batch for NoRows {
    fn plan(&self) -> Plan<'_> {
        Plan { order: None, block: 256, nanoseconds: 20.0, sharing: Sharing::Queries }
    }

    fn search(&self, _: Task, _: &mut [Collector], _: &Job) -> Result<()> {
        Ok(())
    }
}

/// An index, and the selections of a batch's queries.
pub struct Filtered {
    whole: Segment,
    selections: Vec<Arc<Selection>>,
    /// Where there are several selections: the queries of each in turn, and where each one's end.
    numbers: Vec<u32>,
    ends: Vec<u32>,
    /// Copies of each selection's queries.
    queries: Vec<OnceLock<StoredRows>>,
}

impl Filtered {
    /// `choices` gives each query's selection. With one selection, it is not read, and the index
    /// serves any batch.
    pub fn new(whole: Segment, selections: Vec<Arc<Selection>>, choices: &[u32]) -> Result<Self> {
        let choices = if selections.len() > 1 { choices } else { &[] };
        let (mut numbers, mut ends) = (filled(0, choices.len())?, filled(0, selections.len())?);
        let keyed = choices.iter().copied().zip(0..);
        counting_sort(keyed, &mut ends, |slot, query| numbers[slot] = query);
        let queries = selections.iter().map(|_| OnceLock::new()).collect();
        Ok(Self { whole, selections, numbers, ends, queries })
    }

    /// The slots of a selection's queries.
    fn slots(&self, selection: usize) -> std::ops::Range<usize> {
        selection.checked_sub(1).map_or(0, |before| self.ends[before] as usize)
            ..self.ends[selection] as usize
    }
}

impl Index for Filtered {
    fn info(&self) -> Info {
        let info = self.whole.info();
        let is_plain = matches!(&self.selections[..], [only]
            if only.count as f64 / info.rows as f64 >= FilteredWork::MOST_COPIED);
        Info { needs_own_rows: info.needs_own_rows || !is_plain, ..info }
    }

    fn rows(&self) -> Result<StoredRows> {
        self.whole.rows()
    }

    fn batch<'a>(&'a self, request: Request<'a>, job: &Job) -> Result<Box<dyn Batch + 'a>> {
        if let [only] = &self.selections[..] {
            return only.batch(&self.whole, request, job);
        }
        let count = request.queries.shape().map_or(0, |shape| shape.0);
        ensure!(count == self.numbers.len(), "each query needs a selection");
        let rows: usize = self.selections.iter().map(|selection| selection.count).sum();
        let threads = job.threads_for(30.0 * rows as f64 + 1000.0 * self.selections.len() as f64);
        let batches = job.map(threads, self.selections.len(), |number| {
            let taken = request.queries.take(&self.numbers[self.slots(number)])?;
            let queries = self.queries[number].get_or_init(|| taken).into();
            self.selections[number].batch(&self.whole, Request { queries, ..request }, job)
        })?;
        let mut order = filled(0, count)?;
        let mut plan = Plan { order: None, block: 1, nanoseconds: 20.0, sharing: Sharing::Queries };
        for (number, own) in batches.iter().map(|batch| batch.plan()).enumerate() {
            let (numbers, slots) = (&self.numbers[self.slots(number)], self.slots(number));
            for (slot, query) in order[slots].iter_mut().enumerate() {
                *query = numbers[own.query_in(slot)];
            }
            plan.block = plan.block.max(own.block);
            plan.nanoseconds += own.nanoseconds * numbers.len() as f64 / count as f64;
            plan.sharing = if own.sharing == Sharing::Nothing { own.sharing } else { plan.sharing };
        }
        Ok(Box::new(FilteredBatch { index: self, batches, order, plan }))
    }
}

/// The batches of the selections, end to end.
struct FilteredBatch<'a> {
    index: &'a Filtered,
    batches: Vec<Box<dyn Batch + 'a>>,
    order: Vec<u32>,
    plan: Plan<'static>,
}

impl Batch for FilteredBatch<'_> {
    fn plan(&self) -> Plan<'_> {
        Plan { order: Some(&self.order), ..self.plan }
    }

    fn search(&self, task: Task, mut collectors: &mut [Collector], job: &Job) -> Result<()> {
        let mut slot = task.slots.start;
        while slot < task.slots.end {
            let number = self.index.ends.partition_point(|&end| end as usize <= slot);
            let (batch, own) = (&self.batches[number], self.index.slots(number));
            let end = own.end.min(task.slots.end).min(slot + batch.plan().block);
            let block = collectors.split_off_mut(..end - slot).unwrap_or_default();
            batch.search(Task::whole(slot - own.start..end - own.start), block, job)?;
            slot = end;
        }
        Ok(())
    }
}
