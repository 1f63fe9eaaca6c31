//! The order in which a table's rows are scanned.

use std::collections::hash_map::Entry;

use foldhash::{HashMap, HashSet};

use crate::collect::Collector;
use crate::data::{Matrix, NO_ROW, filled, scattered};
use crate::error::Result;
use crate::parallel::Job;
use crate::simd::Isa;

/// Rows sampled to see whether repeats are common.
const SAMPLE: usize = 512;

/// Maps places in a scan to rows.
pub struct Lineup {
    len: usize,
    /// Empty if place and row are the same.
    rows: Vec<u32>,
    /// The next row with the same values. Only the first of a kind has a place. May be empty.
    next_twin: Vec<u32>,
    shuffled: bool,
    /// Whether a row may have several places.
    pub(super) repeats: bool,
}

impl Lineup {
    pub fn in_order(len: usize) -> Self {
        Self { len, rows: Vec::new(), next_twin: Vec::new(), shuffled: false, repeats: false }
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
    pub fn new(matrix: Matrix, shuffled: bool, seeks_twins: bool, job: &Job) -> Result<Self> {
        let count = matrix.rows();
        let sample = scattered(count).take(SAMPLE.min(count / 8));
        let size = sample.len();
        let distinct: HashSet<_> = sample.map(|row| matrix.row_bytes(row)).collect();
        let mut lineup = Self { shuffled, ..Self::in_order(count) };
        if seeks_twins && size - distinct.len() > size / 100 {
            lineup.link_twins(matrix, job)?;
        }
        if shuffled {
            let mut rows = Vec::new();
            rows.try_reserve_exact(lineup.len)?;
            rows.extend(scattered(lineup.len).map(|place| lineup.row(place) as u32));
            lineup.rows = rows;
        }
        Ok(lineup)
    }

    fn link_twins(&mut self, matrix: Matrix, job: &Job) -> Result<()> {
        let mut latest: HashMap<&[u8], u32> = HashMap::default();
        self.next_twin = filled(NO_ROW, self.len)?;
        self.rows.try_reserve_exact(self.len)?;
        for row in 0..self.len as u32 {
            if row % 1024 == 0 {
                job.check()?;
                latest.try_reserve(1024)?;
            }
            match latest.entry(matrix.row_bytes(row as usize)) {
                Entry::Occupied(mut twin) => self.next_twin[twin.insert(row) as usize] = row,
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

    pub fn is_shuffled(&self) -> bool {
        self.shuffled
    }

    #[inline(always)]
    pub fn row(&self, place: usize) -> usize {
        self.rows.get(place).map_or(place, |&row| row as usize)
    }

    /// Offers the rows that are identical to `row` and follow it.
    #[inline(always)]
    pub fn offer_twins<S: Isa>(
        &self,
        simd: S,
        distance: f64,
        row: usize,
        collector: &mut Collector,
    ) {
        let next = |row: usize| self.next_twin.get(row).copied().filter(|&twin| twin != NO_ROW);
        if let Some(first) = next(row) {
            let twins = std::iter::successors(Some(first), |&twin| next(twin as usize));
            collector.offer_twins(simd, distance, twins);
        }
    }
}
