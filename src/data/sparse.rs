//! Rows that are mostly zeros.

use super::built::are_below;
use super::{Buffer, filled};
use crate::error::{Result, ensure};
use crate::parallel::Job;

/// Compressed rows. Each has distinct columns, which ascend unless the rows are those of a graph.
pub struct Sparse {
    /// Where each row starts, and where the last ends.
    pub starts: Buffer<usize>,
    pub columns: Buffer<u32>,
    pub values: Buffer<f64>,
    pub width: usize,
}

/// The columns and the values of one row.
pub type Entries<'a> = (&'a [u32], &'a [f64]);

const MALFORMED: &str = "the sparse matrix is malformed";
/// Entries that one thread checks and copies at a time.
const TASK_ENTRIES: usize = 1 << 16;

/// Room for one row's sort keys and values.
type Spare = (Vec<u64>, Vec<f64>);

/// Sorts a row, and sums the values of repeated columns. Returns its new length.
fn tidy(columns: &mut [u32], values: &mut [f64], (keys, copy): &mut Spare) -> Result<usize> {
    keys.clear();
    copy.clear();
    keys.try_reserve(columns.len())?;
    copy.try_reserve(columns.len())?;
    keys.extend(columns.iter().zip(0..).map(|(&column, place)| u64::from(column) << 32 | place));
    copy.extend_from_slice(values);
    keys.sort_unstable();
    let mut len = 0;
    for (column, value) in keys.iter().map(|&key| ((key >> 32) as u32, copy[key as u32 as usize])) {
        if len > 0 && columns[len - 1] == column {
            values[len - 1] += value;
        } else {
            (columns[len], values[len], len) = (column, value, len + 1);
        }
    }
    Ok(len)
}

/// `seen` has a clear bit for each column, and is left so.
fn has_repeats(columns: &[u32], seen: &mut [u64]) -> bool {
    let mut repeats = 0;
    for &column in columns {
        let (word, bit) = (&mut seen[column as usize / 64], 1 << (column % 64));
        (repeats, *word) = (repeats | *word & bit, *word | bit);
    }
    columns.iter().for_each(|&column| seen[column as usize / 64] = 0);
    repeats != 0
}

impl Sparse {
    /// Checks and copies SciPy's three arrays. Repeated columns are summed. Stored zeros are
    /// dropped, except from a graph, where they are distances.
    pub fn new<I: Copy + Into<i64> + Sync>(
        (starts, columns, values): (&[I], &[I], &[f64]),
        width: usize,
        is_graph: bool,
        job: &Job,
    ) -> Result<Self> {
        ensure!(width <= u32::MAX as usize, "{width} columns are too many: the limit is 2^32 - 1");
        let starts = checked_starts(starts, columns.len().min(values.len()))?;
        let (count, stored) = (starts.len() - 1, starts[starts.len() - 1]);
        let (mut own_columns, mut own_values) = (Buffer::zeroed(stored)?, Buffer::zeroed(stored)?);
        let (mut lengths, size) =
            (filled(0, count)?, (count * TASK_ENTRIES / (stored + count + 1)).max(1));
        let mut rest = (&mut own_columns[..], &mut own_values[..]);
        let tasks = lengths.chunks_mut(size).zip((0..).step_by(size)).map(|(lengths, first)| {
            let len = starts[first + lengths.len()] - starts[first];
            let own = rest.0.split_off_mut(..len).zip(rest.1.split_off_mut(..len));
            (first, lengths, own.unwrap_or_default())
        });
        job.for_each(job.threads_for(2.0 * stored as f64), tasks, |(first, lengths, own)| {
            let (offset, mut spare) = (starts[first], Default::default());
            let mut seen = filled(0, if is_graph { width.div_ceil(64) } else { 0 })?;
            own.1.copy_from_slice(&values[offset..][..own.0.len()]);
            for (length, row) in lengths.iter_mut().zip(first..) {
                let (span, mut outside) = (starts[row] - offset..starts[row + 1] - offset, None);
                let (given, width) = (&columns[starts[row]..], width as u64);
                let (columns, values) = (&mut own.0[span.clone()], &mut own.1[span]);
                for (out, column) in columns.iter_mut().zip(given.iter().map(|&at| at.into())) {
                    *out = column as u32;
                    outside = if column as u64 >= width { Some(column) } else { outside };
                }
                let column = outside.unwrap_or(0);
                ensure!(
                    outside.is_none(),
                    "{MALFORMED}: row {row} names column {column}, of {width}"
                );
                let is_tidy = match is_graph {
                    true => !has_repeats(columns, &mut seen),
                    false => columns.is_sorted_by(|a, b| a < b),
                };
                *length = if is_tidy { columns.len() } else { tidy(columns, values, &mut spare)? };
                if !is_graph && values[..*length].contains(&0.0) {
                    for at in 0..std::mem::take(length) {
                        (columns[*length], values[*length]) = (columns[at], values[at]);
                        *length += usize::from(values[at] != 0.0);
                    }
                }
            }
            Ok(())
        })?;
        let mut rows =
            Self { starts: starts.into(), columns: own_columns, values: own_values, width };
        rows.shorten(&lengths, job)?;
        Ok(rows)
    }

    /// Keeps the first `lengths` entries of the rows.
    fn shorten(&mut self, lengths: &[usize], job: &Job) -> Result<()> {
        let mut end = 0;
        job.in_steps(lengths.len(), |rows| {
            for (start, &length) in self.starts[rows.clone()].iter_mut().zip(&lengths[rows]) {
                if *start != end {
                    self.columns.copy_within(*start..*start + length, end);
                    self.values.copy_within(*start..*start + length, end);
                }
                (*start, end) = (end, end + length);
            }
        })?;
        self.starts[lengths.len()] = end;
        self.columns.truncate(end);
        self.values.truncate(end);
        Ok(())
    }

    /// A table of rows that have been checked.
    pub fn of<'a>(rows: impl Iterator<Item = Entries<'a>> + Clone, width: usize) -> Result<Self> {
        let (count, stored) =
            rows.clone().fold((0, 0), |sums, row| (sums.0 + 1, sums.1 + row.0.len()));
        let mut starts = filled(0, count + 1)?;
        let (mut columns, mut values) = (Buffer::zeroed(stored)?, Buffer::zeroed(stored)?);
        for (number, row) in rows.enumerate() {
            let own = starts[number]..starts[number] + row.0.len();
            starts[number + 1] = own.end;
            columns[own.clone()].copy_from_slice(row.0);
            values[own].copy_from_slice(row.1);
        }
        Ok(Self { starts: starts.into(), columns, values, width })
    }

    /// Arrays that were once a table's own. All that could lead a reader astray is checked.
    pub fn stored(
        starts: Buffer<usize>,
        columns: Buffer<u32>,
        values: Buffer<f64>,
        width: usize,
    ) -> Result<Self> {
        let are_whole = starts.first() == Some(&0) && starts.last() == Some(&columns.len());
        let fit = are_whole && starts.is_sorted() && columns.len() == values.len();
        ensure!(fit && width <= u32::MAX as usize && are_below(&columns, width), "{MALFORMED}");
        Ok(Self { starts, columns, values, width })
    }

    pub fn take(&self, rows: &[u32]) -> Result<Self> {
        Self::of(rows.iter().map(|&row| self.row(row as usize)), self.width)
    }

    pub fn rows(&self) -> usize {
        self.starts.len() - 1
    }

    #[inline]
    pub fn row(&self, row: usize) -> Entries<'_> {
        let own = self.starts[row]..self.starts[row + 1];
        (&self.columns[own.clone()], &self.values[own])
    }

    /// The row and the column of a value.
    pub(super) fn position(&self, at: usize) -> (usize, usize) {
        (self.starts.partition_point(|&start| start <= at) - 1, self.columns[at] as usize)
    }
}

fn checked_starts<I: Copy + Into<i64>>(given: &[I], stored: usize) -> Result<Vec<usize>> {
    let mut starts = filled(0, given.len().max(1))?;
    for (at, start) in given.iter().map(|&start| start.into()).enumerate() {
        let allowed = if at == 0 { 0..=0 } else { starts[at - 1] as i64..=stored as i64 };
        ensure!(
            allowed.contains(&start),
            "{MALFORMED}: indptr[{at}] is {start}, not in {allowed:?}"
        );
        starts[at] = start as usize;
    }
    Ok(starts)
}
