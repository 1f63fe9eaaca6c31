//! The order in which a table's rows are scanned.

use std::collections::hash_map::Entry;

use foldhash::HashMap;

use super::{Matrix, NO_ROW, filled, scattered};
use crate::error::Result;
use crate::parallel::Job;

/// Rows sampled to see whether repeats are common.
const SAMPLE: usize = 512;

/// How much a table repeats its rows.
pub struct Duplicates {
    /// The number of different rows.
    pub distinct: f64,
    /// How many copies a row has, on average over the rows.
    pub copies: f64,
}

impl Duplicates {
    /// From a sample. `None` if under 1% of the sample repeats.
    pub fn estimate(matrix: Matrix) -> Option<Self> {
        let (rows, size) = (matrix.rows(), SAMPLE.min(matrix.rows() / 8));
        let mut counts = HashMap::with_capacity_and_hasher(size, Default::default());
        for row in scattered(rows).take(size) {
            *counts.entry(matrix.row_bytes(row)).or_insert(0usize) += 1;
        }
        if size - counts.len() <= size / 100 {
            return None;
        }
        let seen = |times| counts.values().filter(|&&count| count == times).count() as f64;
        // Chao's estimate of the kinds that a sample has missed.
        let unseen = seen(1) * (seen(1) - 1.0) / (2.0 * (seen(2) + 1.0));
        let equal_pairs: usize = counts.values().map(|count| count * (count - 1)).sum();
        Some(Self {
            distinct: (counts.len() as f64 + unseen).min(rows as f64),
            copies: rows as f64 * equal_pairs as f64 / (size * (size - 1)) as f64,
        })
    }
}

/// Maps places in a scan to rows.
pub struct ScanOrder {
    len: usize,
    /// Empty if place and row are the same.
    rows: Vec<u32>,
    /// The next row with the same values. Only the first of a kind has a place. May be empty.
    next_duplicate: Vec<u32>,
    pub shuffled: bool,
    /// Whether a row may have several places.
    pub repeats: bool,
}

impl ScanOrder {
    pub fn in_order(len: usize) -> Self {
        Self { len, rows: Vec::new(), next_duplicate: Vec::new(), shuffled: false, repeats: false }
    }

    /// Some of the rows below `count`, in the order given.
    pub fn listed(rows: Vec<u32>, count: usize) -> Self {
        Self { repeats: rows.len() > count, len: rows.len(), rows, ..Self::in_order(0) }
    }

    /// Whether places next to each other may hold rows that are far apart in memory.
    pub fn is_scattered(&self) -> bool {
        !self.rows.is_empty()
    }

    /// Leaves out repeated rows where they are common, for no screen can tell them apart.
    /// Shuffling makes each prefix a fair sample, however the rows were sorted.
    pub fn new(matrix: Matrix, shuffled: bool, merges_duplicates: bool, job: &Job) -> Result<Self> {
        let count = matrix.rows();
        let mut order = Self { shuffled, ..Self::in_order(count) };
        if merges_duplicates && Duplicates::estimate(matrix).is_some() {
            order.link_duplicates(matrix, job)?;
        }
        if shuffled {
            let mut rows = Vec::new();
            rows.try_reserve_exact(order.len)?;
            rows.extend(scattered(order.len).map(|place| order.row(place) as u32));
            order.rows = rows;
        }
        Ok(order)
    }

    fn link_duplicates(&mut self, matrix: Matrix, job: &Job) -> Result<()> {
        let mut latest: HashMap<&[u8], u32> = HashMap::default();
        self.next_duplicate = filled(NO_ROW, self.len)?;
        self.rows.try_reserve_exact(self.len)?;
        for row in 0..self.len as u32 {
            if row % 1024 == 0 {
                job.check()?;
                latest.try_reserve(1024)?;
            }
            match latest.entry(matrix.row_bytes(row as usize)) {
                Entry::Occupied(mut last) => self.next_duplicate[last.insert(row) as usize] = row,
                Entry::Vacant(first) => self.rows.push(*first.insert(row)),
            }
        }
        self.len = self.rows.len();
        Ok(())
    }

    #[allow(clippy::len_without_is_empty)]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    pub fn row(&self, place: usize) -> usize {
        self.rows.get(place).map_or(place, |&row| row as usize)
    }

    /// The rows that are identical to `row` and follow it, if there are any.
    #[inline(always)]
    pub fn duplicates_of(&self, row: usize) -> Option<impl Iterator<Item = u32>> {
        let next = |row| self.next_duplicate.get::<usize>(row).copied().filter(|&at| at != NO_ROW);
        next(row).map(|first| std::iter::successors(Some(first), move |&row| next(row as usize)))
    }
}
