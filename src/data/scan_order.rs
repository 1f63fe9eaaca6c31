//! The order in which a table's rows are scanned.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use foldhash::HashMap;

use super::built::{Export, Import, are_below, fits};
use super::{Buffer, Matrix, NO_ROW, filled, scattered};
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
    rows: Buffer<u32>,
    /// The next row with the same values. Only the first of a kind has a place. May be empty.
    next_duplicate: Arc<Buffer<u32>>,
    pub shuffled: bool,
    /// Whether a row may have several places.
    pub repeats: bool,
}

impl ScanOrder {
    pub fn in_order(len: usize) -> Self {
        let (rows, next_duplicate) = Default::default();
        Self { len, rows, next_duplicate, shuffled: false, repeats: false }
    }

    /// Some of the rows below `count`, in the order given.
    pub fn listed(rows: Vec<u32>, count: usize) -> Self {
        Self {
            repeats: rows.len() > count,
            len: rows.len(),
            rows: rows.into(),
            ..Self::in_order(0)
        }
    }

    /// The places whose row, or a duplicate of it, is among `rows`, and the order of those alone.
    /// The table has `count` rows.
    pub fn only(&self, rows: &[u32], count: usize) -> Result<(Vec<u32>, Self)> {
        let mut flags = filled(false, count)?;
        rows.iter().for_each(|&row| flags[row as usize] = true);
        let (mut places, mut kept, mut len) = (filled(0, self.len)?, filled(0, self.len)?, 0);
        for place in 0..self.len {
            let row = self.row(place);
            let any_duplicate =
                self.duplicates_of(row).is_some_and(|mut all| all.any(|row| flags[row as usize]));
            (places[len], kept[len]) = (place as u32, row as u32);
            len += usize::from(flags[row] | any_duplicate);
        }
        places.truncate(len);
        kept.truncate(len);
        kept.shrink_to_fit();
        let next_duplicate = Arc::clone(&self.next_duplicate);
        Ok((places, Self { len, rows: kept.into(), next_duplicate, ..*self }))
    }

    /// Whether places next to each other may hold rows that are far apart in memory.
    pub fn is_scattered(&self) -> bool {
        !self.rows.is_empty()
    }

    /// Leaves out repeated rows where they are common, for no screen can tell them apart.
    /// Shuffling makes each prefix a fair sample, however the rows were sorted.
    pub fn prepared(
        &self,
        matrix: Matrix,
        shuffled: bool,
        merges_duplicates: bool,
        job: &Job,
    ) -> Result<Self> {
        let mut order =
            Self { shuffled, rows: self.rows.to_vec().into(), ..Self::in_order(self.len) };
        if merges_duplicates && Duplicates::estimate(matrix).is_some() {
            order.link_duplicates(matrix, job)?;
        }
        if shuffled {
            let mut rows = Vec::new();
            rows.try_reserve_exact(order.len)?;
            rows.extend(scattered(order.len).map(|place| order.row(place) as u32));
            order.rows = rows.into();
        }
        Ok(order)
    }

    fn link_duplicates(&mut self, matrix: Matrix, job: &Job) -> Result<()> {
        let mut latest: HashMap<&[u8], u32> = HashMap::default();
        let (mut next_duplicate, mut firsts) = (filled(NO_ROW, matrix.rows())?, Vec::new());
        firsts.try_reserve_exact(self.len)?;
        for (place, row) in (0..self.len).map(|place| (place, self.row(place) as u32)) {
            if place % 1024 == 0 {
                job.check()?;
                latest.try_reserve(1024)?;
            }
            match latest.entry(matrix.row_bytes(row as usize)) {
                Entry::Occupied(mut last) => next_duplicate[last.insert(row) as usize] = row,
                Entry::Vacant(first) => firsts.push(*first.insert(row)),
            }
        }
        (self.len, self.rows) = (firsts.len(), firsts.into());
        self.next_duplicate = Arc::new(next_duplicate.into());
        Ok(())
    }

    pub fn export<'a>(&'a self, name: &str, out: &mut Export<'a>) {
        out.put(format!("{name}.order"), &self.rows);
        out.put(format!("{name}.duplicates"), &self.next_duplicate);
        out.put_copy(format!("{name}.shuffled"), &[u8::from(self.shuffled)]);
    }

    /// For a table of `count` rows.
    pub fn import(name: &str, count: usize, from: &mut Import) -> Result<Self> {
        let rows: Buffer<u32> = from.take(&format!("{name}.order"))?;
        let next: Buffer<u32> = from.take(&format!("{name}.duplicates"))?;
        let [shuffled]: [u8; 1] = from.take_array(&format!("{name}.shuffled"))?;
        // A chain of duplicates that only ascends has an end.
        let ascends =
            |(&next, row): (&u32, u32)| next == NO_ROW || (row < next && (next as usize) < count);
        let chains_end =
            next.is_empty() || (next.len() == count && next.iter().zip(0..).all(ascends));
        fits(name, chains_end && are_below(&rows, count) && rows.len() < NO_ROW as usize)?;
        let (len, next_duplicate) = (if rows.is_empty() { count } else { rows.len() }, next.into());
        Ok(Self { len, rows, next_duplicate, shuffled: shuffled != 0, repeats: len > count })
    }

    #[allow(clippy::len_without_is_empty)]
    pub fn len(&self) -> usize {
        self.len
    }

    /// The row at each place, unless place and row are the same.
    pub fn rows(&self) -> &[u32] {
        &self.rows
    }

    #[inline(always)]
    pub fn row(&self, place: usize) -> usize {
        self.rows.get(place).map_or(place, |&row| row as usize)
    }

    /// Whether a place may stand for several rows.
    #[inline(always)]
    pub fn has_duplicates(&self) -> bool {
        !self.next_duplicate.is_empty()
    }

    /// The rows that are identical to `row` and follow it, if there are any.
    #[inline(always)]
    pub fn duplicates_of(&self, row: usize) -> Option<impl Iterator<Item = u32>> {
        let next = |row| self.next_duplicate.get::<usize>(row).copied().filter(|&at| at != NO_ROW);
        next(row).map(|first| std::iter::successors(Some(first), move |&row| next(row as usize)))
    }
}
