//! What a batch of queries asks for.

use super::RowFilter;
use crate::data::{Domain, Matrix, Sparse, StoredRows};
use crate::prelude::*;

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

    /// Copies of some of the rows, which must have been given.
    pub fn take(self, numbers: &[u32]) -> Result<StoredRows> {
        match self {
            Self::Training => unreachable!("see `needs_own_rows`"),
            Self::Dense(matrix) => StoredRows::of_dense(matrix, numbers),
            Self::Sparse(rows) => StoredRows::of_sparse(rows, numbers),
        }
    }

    /// The rows that a dense index was given, if any.
    pub fn dense(self) -> Result<Option<Matrix<'a>>> {
        match self {
            Self::Training => Ok(None),
            Self::Dense(matrix) => Ok(Some(matrix)),
            Self::Sparse(_) => Err(invalid("a dense index takes dense queries")),
        }
    }
}

/// What a query is after.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Goal {
    /// The `k` nearest rows, nearest first.
    Nearest(usize),
    /// The same, and every row as near as the last of them.
    NearestWithTies(usize),
    /// The rows inside the radius, nearest first.
    Within,
    /// The rows inside the radius, by row number.
    WithinByRow,
    /// The number of rows inside the radius.
    Count,
}

impl Goal {
    #[inline(always)]
    pub fn k(self) -> Option<usize> {
        match self {
            Self::Nearest(k) | Self::NearestWithTies(k) => Some(k),
            _ => None,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub queries: Queries<'a>,
    pub goal: Goal,
    /// One radius, or one for each query. No row beyond it is a neighbour.
    pub radii: &'a [f64],
    pub filter: RowFilter<'a>,
}

impl From<Goal> for Request<'_> {
    fn from(goal: Goal) -> Self {
        Self {
            queries: Queries::Training,
            goal,
            radii: &[f64::INFINITY],
            filter: RowFilter::default(),
        }
    }
}
