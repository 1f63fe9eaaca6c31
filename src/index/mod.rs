//! Indexes: each proposes rows to the collectors of a block of queries. None ever changes.

mod cached;
mod choice;
mod cost;
mod external;
mod flat;
mod groups;
pub mod inverted;
pub mod kd;
pub mod partitioned;
mod recall;

use std::any::Any;
use std::ops::Range;

pub use cached::CachedNeighbors;
pub use choice::prefers_tree;
pub use external::{ExternalDistances, Measure};
pub use flat::Flat;
pub use groups::OtherGroups;

use crate::collect::{Collector, Request};
use crate::data::{Domain, Matrix, Sparse, StoredRows};
use crate::error::{Error, Result};
use crate::metric::Metric;
use crate::parallel::Job;

#[derive(Clone, Copy)]
pub enum Queries<'a> {
    /// The index's own rows, each without itself.
    Training,
    /// Rows of the index's width.
    Dense(Matrix<'a>),
    Sparse(&'a Sparse),
}

impl<'a> From<&'a StoredRows> for Queries<'a> {
    fn from(rows: &'a StoredRows) -> Self {
        match rows {
            StoredRows::Dense(rows) => Self::Dense(rows.matrix()),
            StoredRows::Sparse(rows) => Self::Sparse(rows),
        }
    }
}

impl<'a> Queries<'a> {
    /// The number of rows and of columns, unless they are the index's own.
    pub fn shape(self) -> Option<(usize, usize)> {
        match self {
            Self::Training => None,
            Self::Dense(matrix) => Some((matrix.rows(), matrix.width())),
            Self::Sparse(rows) => Some((rows.rows(), rows.width)),
        }
    }

    pub fn check(self, domain: Domain, job: &Job) -> Result<()> {
        match self {
            Self::Training => Ok(()),
            Self::Dense(matrix) => domain.check(matrix, job),
            Self::Sparse(rows) => domain.check_sparse(rows, job),
        }
    }

    /// The rows that a dense index was given, if any.
    fn dense(self) -> Result<Option<Matrix<'a>>> {
        match self {
            Self::Training => Ok(None),
            Self::Dense(matrix) => Ok(Some(matrix)),
            Self::Sparse(_) => Err(Error::Invalid("a dense index takes dense queries".into())),
        }
    }
}

/// What an index's metric allows.
#[derive(Clone, Copy)]
pub struct QueryRules {
    /// Of the queries.
    pub domain: Domain<'static>,
    /// Whether a distance can be below 0.
    pub is_signed: bool,
}

impl QueryRules {
    const NAME: &str = "the query array";

    fn of(metric: &Metric) -> Self {
        Self { domain: metric.domain.named(Self::NAME), is_signed: metric.is_signed }
    }
}

pub trait Index: Any + Send + Sync {
    /// The number of rows and of columns.
    fn shape(&self) -> (usize, usize);

    fn rules(&self) -> QueryRules;

    /// The rows as they were given.
    fn rows(&self) -> Result<StoredRows>;

    /// Whether [`Index::batch`] needs its own rows passed in, in place of [`Queries::Training`].
    fn needs_own_rows(&self) -> bool {
        false
    }

    /// Why a query found fewer than the `k` rows that it needs.
    fn shortage(&self, _k: usize, _found: usize) -> String {
        "an array changed during the search, or after an index borrowed it (copy=False)".into()
    }

    /// Gets ready to search for `queries`.
    fn batch<'a>(
        &'a self,
        queries: Queries<'a>,
        request: Request<'a>,
        job: &Job,
    ) -> Result<Box<dyn Batch + 'a>>;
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

/// One of several equal shares of an index's rows.
#[derive(Clone, Copy)]
pub struct Part {
    pub number: usize,
    pub count: usize,
}

impl Part {
    pub const WHOLE: Self = Self { number: 0, count: 1 };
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
