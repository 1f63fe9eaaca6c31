//! Indexes: each proposes rows to the collectors of a block of queries.

mod brute;
mod choice;
mod cost;
mod given;
mod groups;
pub mod inverted;
pub mod kd;
pub mod partitioned;
mod recall;
mod replay;
mod stack;

use std::ops::Range;
use std::sync::Arc;

pub use brute::BruteForce;
pub use choice::prefers_tree;
pub use given::{Distances, Given, Measure};
pub use groups::OtherGroups;
pub use replay::Replay;
pub use stack::{Stack, Whole};

use crate::collect::{Collector, Request};
use crate::data::{Domain, Matrix, Rows, Sparse};
use crate::error::{Error, Result};
use crate::metric::Metric;
use crate::parallel::Job;

#[derive(Clone, Copy)]
pub enum Queries<'a> {
    /// The index's own rows.
    Training,
    /// Rows of the index's width.
    Dense(Matrix<'a>),
    Sparse(&'a Sparse),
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
pub struct Rules {
    /// Of the queries.
    pub domain: Domain<'static>,
    /// Whether a distance can be below 0.
    pub is_signed: bool,
}

impl Rules {
    const NAME: &str = "the query array";

    fn of(metric: &Metric) -> Self {
        Self { domain: metric.domain.named(Self::NAME), is_signed: metric.is_signed }
    }
}

pub trait Index: Send + Sync {
    /// The number of rows and of columns.
    fn shape(&self) -> (usize, usize);

    fn rules(&self) -> Rules;

    /// The rows as they were given, if they are dense and the index keeps them.
    fn rows(&self) -> Result<Arc<dyn Rows>> {
        Err(Error::Invalid("this index keeps no dense rows".into()))
    }

    /// Why a query found fewer than the `k` rows that it needs.
    fn shortage(&self, _k: usize, _found: usize) -> String {
        "an array changed during the search, or after an index borrowed it (copy=False)".into()
    }

    /// A k-d tree's cells, and the leaves that it visits for a query and its `k`.
    fn describe(&self, _search: Option<(&[f64], usize)>, _job: &Job) -> Result<kd::Description> {
        Err(Error::Invalid(
            "this index is not a single k-d tree, as after `add`: build a KDTree on its data"
                .into(),
        ))
    }

    /// Gets ready to search for `queries`.
    fn batch<'a>(
        &'a self,
        queries: Queries<'a>,
        request: Request<'a>,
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
    pub sharing: Sharing,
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
