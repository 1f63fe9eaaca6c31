//! Indexes: each proposes rows to the collectors of a block of queries.

pub mod approximate;
mod brute;
mod choice;
pub mod kd;
mod replay;

use std::ops::Range;
use std::sync::Arc;

pub use brute::BruteForce;
pub use choice::prefers_tree;
pub use replay::Replay;

use crate::collect::{Collector, Goal};
use crate::data::{Matrix, Rows};
use crate::error::Result;
use crate::metric::Metric;
use crate::parallel::Job;

#[derive(Clone, Copy)]
pub enum Queries<'a> {
    /// The index's own rows.
    Training,
    /// Rows of the index's width.
    Given(Matrix<'a>),
}

pub trait Index: Send + Sync {
    /// The number of rows and of columns.
    fn shape(&self) -> (usize, usize);

    fn metric(&self) -> &Metric;

    /// The rows as they were given.
    fn rows(&self) -> Result<Arc<dyn Rows>>;

    /// Gets ready to search for `queries`.
    fn batch<'a>(
        &'a self,
        queries: Queries<'a>,
        goal: Goal,
        job: &Job,
    ) -> Result<Box<dyn Batch + 'a>>;
}

/// How a batch would like to be divided.
pub struct Plan<'a> {
    /// The query to search in each slot, if not in the given order. Must be a permutation.
    pub order: Option<&'a [u32]>,
    /// The most queries that are worth searching together.
    pub block: usize,
    /// A rough time for one query.
    pub nanoseconds: f64,
    /// Whether threads can share out the rows, when queries are few.
    pub has_parts: bool,
}

/// One of several equal shares of an index's rows.
#[derive(Clone, Copy)]
pub struct Part {
    pub number: usize,
    pub count: usize,
}

/// An index and its queries.
pub trait Batch: Sync {
    fn plan(&self) -> Plan<'_>;

    /// Offers the rows of `part` to a fresh collector for each slot.
    fn search(
        &self,
        slots: Range<usize>,
        part: Part,
        collectors: &mut [Collector],
        job: &Job,
    ) -> Result<()>;
}
