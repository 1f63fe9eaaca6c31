//! Indexes: each proposes rows to the collectors of a block of queries. None ever changes.

mod cached;
mod choice;
mod cost;
mod external;
mod filtered;
mod flat;
pub mod inverted;
pub mod kd;
pub mod partitioned;
mod recall;

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

pub use cached::CachedNeighbors;
pub use choice::prefers_tree;
pub use cost::FilteredWork;
pub use external::{ExternalDistances, Measure};
pub use filtered::{Filtered, Selection, restricted};
pub use flat::Flat;

pub use crate::collect::Queries;
use crate::collect::{Collector, Request};
use crate::data::built::Export;
use crate::data::{Domain, StoredRows};
use crate::prelude::*;

/// What the driver needs to know of an index.
#[derive(Clone, Copy)]
pub struct Info {
    pub rows: usize,
    pub width: usize,
    /// The values that a query may hold.
    pub domain: Domain<'static>,
    /// Whether a distance can be below 0.
    pub is_signed: bool,
    /// Whether [`Index::batch`] must be given its own rows, in place of [`Queries::Training`].
    pub needs_own_rows: bool,
    /// Whether a search takes hardly longer among many rows than among few.
    pub is_logarithmic: bool,
    /// Says why a query that needs some number of rows found fewer.
    pub shortage: fn(usize, usize) -> String,
}

impl Info {
    pub fn new(rows: usize, width: usize, domain: Domain, is_signed: bool) -> Self {
        let shortage = |_, _| {
            "an array changed during the search, or after an index borrowed it (copy=False)".into()
        };
        let domain = domain.named("the query array");
        Self {
            rows,
            width,
            domain,
            is_signed,
            needs_own_rows: false,
            is_logarithmic: false,
            shortage,
        }
    }
}

/// An index that is shared by the collections that hold it.
pub type Segment = Arc<dyn Index>;

pub trait Index: Any + Send + Sync {
    fn info(&self) -> Info;

    /// The rows as they were given.
    fn rows(&self) -> Result<StoredRows>;

    /// Copies of some of those, given in ascending order.
    fn take(&self, rows: &[u32], _job: &Job) -> Result<StoredRows> {
        Queries::from(&self.rows()?).take(rows)
    }

    /// The distance of each pair of a query and a row. A query's pairs should lie together.
    fn distances(&self, _: Queries, _pairs: &[[u32; 2]], _out: &mut [f64], _: &Job) -> Result<()> {
        Err(invalid("this index has no formula for its distances"))
    }

    /// Makes now whatever the first queries would otherwise wait for.
    fn warm(&self, _job: &Job) -> Result<()> {
        Ok(())
    }

    /// Adds what has been built. With the rows, it gives the same index again at once.
    fn export<'a>(&'a self, _out: &mut Export<'a>) {}

    /// Whether [`Index::only`] would be quicker than skipping the rows that are not selected.
    fn restricting_pays(&self, _work: FilteredWork) -> bool {
        false
    }

    /// An index that need look at no more than these ascending rows, of which there is at least
    /// one. They keep their numbers. It serves only to search, under a filter that selects them.
    /// An index that has no such form gives `None`.
    fn only(self: Arc<Self>, _rows: &[u32], _job: &Job) -> Result<Option<Segment>> {
        Ok(None)
    }

    /// Gets ready to search for the request's queries.
    fn batch<'a>(&'a self, request: Request<'a>, job: &Job) -> Result<Box<dyn Batch + 'a>>;
}

/// How a batch is best divided.
pub struct Plan<'a> {
    /// The query to search in each slot, if not in the given order. Must be a permutation.
    pub order: Option<&'a [u32]>,
    /// The most queries that are worth searching together.
    pub block: usize,
    /// A rough time for one query.
    pub nanoseconds: f64,
    pub sharing: Sharing,
}

impl Plan<'_> {
    #[inline(always)]
    pub fn query_in(&self, slot: usize) -> usize {
        self.order.map_or(slot, |order| order[slot] as usize)
    }
}

/// What threads can share out.
#[derive(Clone, Copy, PartialEq)]
pub enum Sharing {
    Nothing,
    Queries,
    /// The rows instead, when queries are few.
    QueriesOrRows,
}

/// What one thread searches: some queries, among one of several equal parts of the rows.
#[derive(Clone)]
pub struct Task {
    pub slots: Range<usize>,
    pub part: usize,
    pub parts: usize,
}

impl Task {
    pub fn whole(slots: Range<usize>) -> Self {
        Self { slots, part: 0, parts: 1 }
    }
}

/// Cuts pairs of a query and a row, with their outputs, into the runs of each query.
fn by_query<'a>(
    pairs: &'a [[u32; 2]],
    mut out: &'a mut [f64],
) -> impl Iterator<Item = (usize, impl Iterator<Item = (u32, &'a mut f64)>)> {
    pairs.chunk_by(|a, b| a[0] == b[0]).map(move |run| {
        let own = out.split_off_mut(..run.len()).unwrap_or_default();
        (run[0][0] as usize, run.iter().map(|pair| pair[1]).zip(own))
    })
}

/// An index and its queries.
pub trait Batch: Send + Sync {
    fn plan(&self) -> Plan<'_>;

    /// Offers the task's rows to a fresh collector for each slot.
    fn search(&self, task: Task, collectors: &mut [Collector], job: &Job) -> Result<()>;
}
