//! What a batch of queries asks for.

use std::ops::Range;

use crate::simd::set_bits;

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
    excluded: &'a [bool],
    /// The number of rows that don't pass. In a [`RowFilter::part`] it is only an upper bound.
    pub count: usize,
}

impl<'a> RowFilter<'a> {
    pub fn excluding(excluded: &'a [bool], count: usize) -> Self {
        Self { excluded, count }
    }

    /// The filter for an index of these rows alone, which numbers them from 0.
    pub fn part(self, rows: Range<usize>) -> Self {
        Self {
            count: self.count.min(rows.len()),
            excluded: self.excluded.get(rows).unwrap_or_default(),
        }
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
        let tested = set_bits(if self.passes_all() { 0 } else { lanes });
        tested
            .filter(|&lane| !self.passes(row(lane)))
            .fold(lanes, |lanes, lane| lanes & !(1 << lane))
    }
}

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub goal: Goal,
    /// One radius, or one for each query. They matter to the radius goals alone.
    pub radii: &'a [f64],
    pub filter: RowFilter<'a>,
}

impl From<Goal> for Request<'_> {
    fn from(goal: Goal) -> Self {
        Self { goal, radii: &[f64::INFINITY], filter: RowFilter::default() }
    }
}
