//! What a batch of queries asks for.

use std::ops::Range;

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

/// Says which rows may be neighbours. The others keep their numbers.
#[derive(Clone, Copy, Default)]
pub struct RowFilter<'a> {
    /// A flag for each row, or none at all if every row passes.
    pub excluded: &'a [bool],
    /// The number of rows that don't pass. In a [`RowFilter::part`] it is only an upper bound.
    pub count: usize,
}

impl<'a> RowFilter<'a> {
    /// The filter for an index of these rows alone, which numbers them from 0.
    pub fn part(self, rows: Range<usize>) -> Self {
        let count = self.count.min(rows.len());
        Self { count, excluded: self.excluded.get(rows).unwrap_or_default() }
    }

    #[inline(always)]
    pub fn passes_all(self) -> bool {
        self.excluded.is_empty()
    }

    #[inline(always)]
    pub fn passes(self, row: u32) -> bool {
        !self.excluded.get(row as usize).is_some_and(|&excluded| excluded)
    }

    /// Those bits of `lanes` whose rows pass.
    #[inline(always)]
    pub fn passing(self, lanes: u64, row: impl Fn(usize) -> u32) -> u64 {
        if self.passes_all() {
            return lanes;
        }
        set_bits(lanes).fold(0, |kept, lane| kept | u64::from(self.passes(row(lane))) << lane)
    }
}

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub queries: Queries<'a>,
    pub goal: Goal,
    /// One radius, or one for each query. They matter to the radius goals alone.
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
