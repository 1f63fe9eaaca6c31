//! Sparse rows turned on their side, and the sums of their overlaps with a query.

use foldhash::HashMap;

use crate::data::{Buffer, Entries, Sparse, filled};
use crate::error::Result;
use crate::metric::{Overlap, Role};
use crate::parallel::Job;
use crate::simd::*;

/// Rows whose overlaps are summed together, in the first-level cache: a bit for each group of 32.
pub const STRETCH: usize = 2048;
/// A column that more than one row in this many has is quicker to add whole.
const COMMON: usize = 14;

/// The overlaps of a stretch of rows.
pub type Sums = Aligned<[f64; STRETCH]>;

/// Where a column's values are.
#[derive(Clone, Copy)]
enum List {
    /// The next of its postings, and their end.
    Postings(usize, usize),
    /// The start of a value for every row.
    Whole(usize),
}

pub struct Postings {
    lists: HashMap<u32, List>,
    /// For each column in turn, its ascending rows and their prepared values.
    rows: Buffer<u32>,
    values: Buffer<f64>,
    wholes: Buffer<f64>,
    /// Of each row, then zeros to the end of the last stretch.
    pub sizes: Buffer<f64>,
    /// The least size in each stretch.
    pub least_sizes: Vec<f64>,
}

/// A query on its way down the rows.
pub struct Cursor {
    /// Its prepared values, in the order of their columns.
    terms: Vec<(f64, List)>,
    pub size: f64,
}

impl Postings {
    pub fn new(source: &Sparse, overlap: &Overlap, job: &Job) -> Result<Self> {
        // Columns are numbered as they are met, because a hashed vocabulary may have billions.
        let (mut numbers, mut counts) = (HashMap::<u32, u32>::default(), Vec::<usize>::new());
        let mut numbered = Buffer::<u32>::zeroed(source.columns.len())?;
        for (columns, out) in source.columns.chunks(1 << 14).zip(numbered.chunks_mut(1 << 14)) {
            job.check()?;
            numbers.try_reserve(columns.len())?;
            counts.try_reserve(columns.len())?;
            for (&column, out) in columns.iter().zip(out) {
                *out = *numbers.entry(column).or_insert_with(|| {
                    counts.push(0);
                    counts.len() as u32 - 1
                });
                counts[*out as usize] += 1;
            }
        }
        // Whole columns may take as much memory again as the rows do.
        let (count, height) = (source.rows(), source.rows().next_multiple_of(STRETCH));
        let mut common: Vec<_> =
            counts.iter().copied().filter(|&own| own * COMMON > height).collect();
        common.sort_unstable_by(|a, b| b.cmp(a));
        let rare = common
            .get(3 * source.values.len() / (2 * height.max(1)))
            .copied()
            .unwrap_or(height / COMMON);
        let (mut listed, mut whole) = (0, 0);
        let mut lists = filled(List::Whole(0), counts.len())?;
        for (list, &own) in lists.iter_mut().zip(&counts) {
            if own > rare {
                (*list, whole) = (List::Whole(whole), whole + height);
            } else {
                (*list, listed) = (List::Postings(listed, listed), listed + own);
            }
        }
        let (mut rows, mut values) = (Buffer::zeroed(listed)?, Buffer::zeroed(listed)?);
        let (mut wholes, mut sizes) = (Buffer::zeroed(whole)?, Buffer::<f64>::zeroed(height)?);
        let mut prepared = Vec::new();
        for row in 0..count {
            if row % 256 == 255 {
                job.check()?;
            }
            sizes[row] = dispatch!(job.level, simd => overlap.prepare(simd, source.row(row), Role::Row, &mut prepared));
            for (&number, &value) in numbered[source.starts[row]..].iter().zip(&prepared) {
                match &mut lists[number as usize] {
                    List::Whole(start) => wholes[*start + row] = value,
                    List::Postings(_, end) => {
                        (rows[*end], values[*end]) = (row as u32, value);
                        *end += 1;
                    }
                }
            }
        }
        let least = |sizes: &[f64]| sizes.iter().copied().fold(f64::INFINITY, f64::min);
        let least_sizes = sizes[..count].chunks(STRETCH).map(least).collect();
        let mut by_column = HashMap::default();
        by_column.try_reserve(numbers.len())?;
        by_column
            .extend(numbers.into_iter().map(|(column, number)| (column, lists[number as usize])));
        Ok(Self { lists: by_column, rows, values, wholes, sizes, least_sizes })
    }

    /// Gets a query ready for the rows from `first` on. `spare` is scratch space.
    pub fn cursor(
        &self,
        overlap: &Overlap,
        query: Entries,
        first: usize,
        spare: &mut Vec<f64>,
        level: Level,
    ) -> Result<Cursor> {
        let size = dispatch!(level, simd => overlap.prepare(simd, query, Role::Query, spare));
        let mut terms = Vec::new();
        terms.try_reserve_exact(spare.len())?;
        terms.extend(query.0.iter().zip(spare).filter_map(|(column, &mut value)| {
            Some(match *self.lists.get(column)? {
                List::Postings(start, end) if first > 0 => {
                    let skipped =
                        self.rows[start..end].partition_point(|&row| (row as usize) < first);
                    (value, List::Postings(start + skipped, end))
                }
                list => (value, list),
            })
        }));
        Ok(Cursor { terms, size })
    }

    /// Adds the query's overlaps with the stretch at `start` to `sums`, and moves the cursor past it.
    /// Returns a bit for each group of 32 sums that may have changed.
    #[inline(always)]
    pub fn add<S: Isa>(
        &self,
        simd: S,
        overlap: &Overlap,
        cursor: &mut Cursor,
        start: usize,
        sums: &mut Sums,
    ) -> u64 {
        if overlap.takes_minimum() {
            outlined!(simd, self.add_with(Overlap::shared, cursor, start, sums))
        } else {
            outlined!(simd, self.add_with(|query, row| query * row, cursor, start, sums))
        }
    }

    #[inline(always)]
    fn add_with(
        &self,
        term: impl Fn(f64, f64) -> f64,
        cursor: &mut Cursor,
        start: usize,
        sums: &mut Sums,
    ) -> u64 {
        let (rows, values, mut touched) = (&self.rows[..], &self.values[..], 0);
        for (query, list) in &mut cursor.terms {
            let query = *query;
            match list {
                List::Whole(first) => {
                    for (sum, &value) in
                        sums.iter_mut().zip(&self.wholes[*first + start..][..STRETCH])
                    {
                        *sum += term(query, value);
                    }
                    touched = u64::MAX;
                }
                List::Postings(next, end) => {
                    let mut taken = 0;
                    for (&row, &value) in rows[*next..*end].iter().zip(&values[*next..*end]) {
                        let place = (row as usize).wrapping_sub(start);
                        let Some(sum) = sums.get_mut(place) else { break };
                        *sum += term(query, value);
                        (touched, taken) = (touched | 1 << (place / 32), taken + 1);
                    }
                    *next += taken;
                }
            }
        }
        touched
    }
}
