//! Which rows a query may have as neighbours.

use std::ops::Range;

use crate::prelude::*;

/// How a row's key must compare with the query's.
#[derive(Clone, Copy, PartialEq)]
pub enum Relation {
    Same,
    Other,
    Before,
}

/// A test of each row's key against a key of the query.
pub struct Condition {
    pub relation: Relation,
    pub rows: Buffer<i64>,
    /// One key, or one for each query.
    pub queries: Buffer<i64>,
}

/// Says which rows may be neighbours. The others keep their numbers.
#[derive(Clone, Copy)]
pub struct RowFilter<'a> {
    /// Is not 0 for a row that no query may have. Rows past its end may be had.
    pub excluded: &'a [u8],
    pub conditions: &'a [Condition],
    /// The flags and so many of the first conditions *select* rows, which many queries share. The
    /// other conditions thin those for each query.
    pub selecting: u32,
    /// The numbers by which the flags and the conditions know the query, and the index's first row.
    pub query: u32,
    pub first: u32,
    /// The share of the rows that are selected, which sets how far an approximate index looks.
    pub share: f32,
}

impl Default for RowFilter<'_> {
    fn default() -> Self {
        Self { excluded: &[], conditions: &[], selecting: 0, query: 0, first: 0, share: 1.0 }
    }
}

impl Condition {
    #[inline(always)]
    fn holds(&self, row: usize, query: u32) -> bool {
        let (row, query) =
            (self.rows[row], self.queries[(query as usize).min(self.queries.len() - 1)]);
        match self.relation {
            Relation::Same => row == query,
            Relation::Other => row != query,
            Relation::Before => row < query,
        }
    }
}

impl RowFilter<'_> {
    /// The filter for an index of these rows alone, which numbers them from 0.
    pub fn part(self, rows: Range<usize>) -> Self {
        Self { first: self.first + rows.start as u32, ..self }
    }

    /// The part that selects.
    pub fn selection(self) -> Self {
        Self { conditions: &self.conditions[..self.selecting as usize], ..self }
    }

    /// What is left to test of rows that are known to be selected.
    pub fn after_selection(self) -> Self {
        let conditions = &self.conditions[self.selecting as usize..];
        Self { excluded: &[], conditions, selecting: 0, ..self }
    }

    #[inline(always)]
    pub fn passes_all(&self) -> bool {
        self.excluded.len() <= self.first as usize && self.conditions.is_empty()
    }

    #[inline(always)]
    pub fn passes(&self, row: u32) -> bool {
        let row = self.first as usize + row as usize;
        let is_left = self.excluded.get(row).is_none_or(|&flag| flag == 0);
        self.conditions.iter().fold(is_left, |passes, one| passes & one.holds(row, self.query))
    }

    /// Those bits of `lanes` whose rows pass.
    #[inline(always)]
    pub fn passing(&self, lanes: u64, row: impl Fn(usize) -> u32) -> u64 {
        if self.passes_all() {
            return lanes;
        }
        self.test_each(lanes, row)
    }

    /// It is kept out of the kernels, whose loops it would slow even where there is no filter.
    #[inline(never)]
    fn test_each(&self, lanes: u64, row: impl Fn(usize) -> u32) -> u64 {
        set_bits(lanes).fold(0, |kept, lane| kept | u64::from(self.passes(row(lane))) << lane)
    }
}
