//! The posting lists of a block of sparse rows, and the sums of their overlaps with a query.

use std::ops::Range;

use foldhash::HashMap;

use crate::data::Sparse;
use crate::data::built::{Export, Import, are_below, fits};
use crate::metric::{Role, SparseMetric};
use crate::prelude::*;

/// The most rows in a block. Their numbers fit 16 bits, and their sums the second-level cache.
pub const BLOCK_ROWS: usize = 1 << 16;
/// Rows whose sums fit the first-level cache, with a bit for each group of 32.
pub const STRETCH: usize = 2048;
/// A column that more than one row in this many has is quicker to add whole.
const COMMON: usize = 14;

/// Where a column's values are.
#[derive(Clone, Copy)]
pub enum List {
    /// The next of its postings, and their end.
    Postings(usize, usize),
    /// The start of a value for every row.
    Whole(usize),
}

/// A query's overlaps with the rows of one stretch.
pub type Sums = [f64; STRETCH];

/// A query's prepared values and their lists, in the order of their columns.
pub type Terms = Vec<(f64, List)>;

pub struct PostingBlock {
    pub rows: Range<usize>,
    /// See [`SparseMetric::takes_minimum`].
    takes_minimum: bool,
    /// Of the columns that occur, because a hashed vocabulary may have billions.
    numbers: HashMap<u32, u32>,
    lists: Vec<List>,
    /// For each column in turn, its ascending places in the block and their prepared values.
    places: Buffer<u16>,
    values: Buffer<f64>,
    wholes: Buffer<f64>,
    /// Of each row, then zeros to the end of the last stretch.
    pub sizes: Buffer<f64>,
    pub least_size: f64,
}

/// Evaluates the body with `$term` bound to what a column adds to an overlap.
macro_rules! with_term {
    ($block:expr, $simd:expr, |$term:ident| $body:expr) => {
        if $block.takes_minimum {
            let $term = SparseMetric::shared;
            outlined!($simd, $body)
        } else {
            let $term = |query: f64, row: f64| query * row;
            outlined!($simd, $body)
        }
    };
}

impl PostingBlock {
    pub fn new(all: &Sparse, rows: Range<usize>, metric: &SparseMetric, job: &Job) -> Result<Self> {
        let own = all.starts[rows.start]..all.starts[rows.end];
        let (mut numbers, mut counts) = (HashMap::<u32, u32>::default(), Vec::<usize>::new());
        let mut numbered = Buffer::<u32>::zeroed(own.len())?;
        let runs = all.columns[own.clone()].chunks(1 << 14);
        for (columns, out) in runs.zip(numbered.chunks_mut(1 << 14)) {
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
        let height = rows.len().next_multiple_of(STRETCH);
        let mut common: Vec<_> =
            counts.iter().copied().filter(|&count| count * COMMON > height).collect();
        common.sort_unstable_by(|a, b| b.cmp(a));
        let rare = common.get(3 * own.len() / (2 * height)).copied().unwrap_or(height / COMMON);
        let (mut listed, mut whole) = (0, 0);
        let mut lists = filled(List::Whole(0), counts.len())?;
        for (list, &count) in lists.iter_mut().zip(&counts) {
            if count > rare {
                (*list, whole) = (List::Whole(whole), whole + height);
            } else {
                (*list, listed) = (List::Postings(listed, listed), listed + count);
            }
        }
        let (mut places, mut values) = (Buffer::zeroed(listed)?, Buffer::zeroed(listed)?);
        let (mut wholes, mut sizes) = (Buffer::zeroed(whole)?, Buffer::<f64>::zeroed(height)?);
        let (mut prepared, outputs) =
            (Vec::new(), (&mut places[..], &mut values[..], &mut wholes[..]));
        dispatch!(job.level, |simd| {
            for (place, row) in rows.clone().enumerate() {
                if place % 256 == 255 {
                    job.check()?;
                }
                sizes[place] = metric.prepare(simd, all.row(row), Role::Row, &mut prepared);
                let columns = &numbered[all.starts[row] - own.start..];
                for (&number, &value) in columns.iter().zip(&prepared) {
                    match &mut lists[number as usize] {
                        List::Whole(start) => outputs.2[*start + place] = value,
                        List::Postings(_, end) => {
                            (outputs.0[*end], outputs.1[*end]) = (place as u16, value);
                            *end += 1;
                        }
                    }
                }
            }
            Result::Ok(())
        })?;
        let least_size = sizes[..rows.len()].iter().copied().fold(f64::INFINITY, f64::min);
        let takes_minimum = metric.takes_minimum();
        Ok(Self { rows, takes_minimum, numbers, lists, places, values, wholes, sizes, least_size })
    }

    pub fn export<'a>(&'a self, name: &str, out: &mut Export<'a>) {
        // For each column: its number, its start, and its end unless it is whole.
        let mut lists = vec![[0; 3]; self.lists.len()];
        for (&column, &number) in &self.numbers {
            lists[number as usize] = match self.lists[number as usize] {
                List::Postings(start, end) => [column as usize, start, end],
                List::Whole(start) => [column as usize, start, usize::MAX],
            };
        }
        out.put_copy(format!("{name}.rows"), &[self.rows.len()]);
        out.put_copy(format!("{name}.lists"), &lists);
        out.put(format!("{name}.places"), &self.places);
        out.put(format!("{name}.values"), &self.values);
        out.put(format!("{name}.wholes"), &self.wholes);
        out.put(format!("{name}.sizes"), &self.sizes);
    }

    pub fn import(
        name: &str,
        rows: Range<usize>,
        metric: &SparseMetric,
        from: &mut Import,
    ) -> Result<Self> {
        let count = rows.len();
        let places = from.take::<u16>(&format!("{name}.places"))?;
        fits(name, are_below(&places, count))?;
        let values = from.take_exactly(&format!("{name}.values"), places.len())?;
        let (wholes, height) =
            (from.take(&format!("{name}.wholes"))?, count.next_multiple_of(STRETCH));
        let sizes = from.take_exactly::<f64>(&format!("{name}.sizes"), height)?;
        let stored = from.take::<[usize; 3]>(&format!("{name}.lists"))?;
        let list = |&[_, start, end]: &[usize; 3]| match end {
            usize::MAX => fits(name, start.saturating_add(height) <= wholes.len())
                .map(|()| List::Whole(start)),
            _ => {
                fits(name, start <= end && end <= places.len()).map(|()| List::Postings(start, end))
            }
        };
        let lists = stored.iter().map(list).collect::<Result<Vec<_>>>()?;
        let numbers = HashMap::from_iter(stored.iter().map(|list| list[0] as u32).zip(0..));
        let least_size = sizes[..count].iter().copied().fold(f64::INFINITY, f64::min);
        let takes_minimum = metric.takes_minimum();
        Ok(Self { rows, takes_minimum, numbers, lists, places, values, wholes, sizes, least_size })
    }

    /// Sets `terms` to those of a query, and returns about how many sums they will touch.
    pub fn look_up(&self, columns: &[u32], prepared: &[f64], terms: &mut Terms) -> usize {
        terms.clear();
        let list = |column| self.numbers.get(column).map(|&number| self.lists[number as usize]);
        let entries = columns.iter().zip(prepared);
        terms.extend(entries.filter_map(|(column, &value)| Some((value, list(column)?))));
        let length = |term: &(f64, List)| match term.1 {
            List::Postings(start, end) => {
                prefetch(&self.places[start..end], 2);
                prefetch(&self.values[start..end], 4);
                end - start
            }
            List::Whole(_) => self.rows.len(),
        };
        terms.iter().map(length).sum()
    }

    /// The places in a list, unless it is whole.
    #[inline(always)]
    pub fn places(&self, list: List) -> &[u16] {
        if let List::Postings(start, end) = list { &self.places[start..end] } else { &[] }
    }

    /// Adds a query's overlaps with all the rows to `sums`. None of its columns may be whole.
    #[inline(always)]
    pub fn add_all(&self, simd: impl Isa, terms: &Terms, sums: &mut [f64; BLOCK_ROWS]) {
        with_term!(self, simd, |term| {
            for &(query, list) in terms {
                let List::Postings(start, end) = list else { continue };
                let (places, values) = (&self.places[start..end], &self.values[start..end]);
                for (&place, &value) in places.iter().zip(values) {
                    sums[usize::from(place)] += term(query, value);
                }
            }
        })
    }

    /// Adds a query's overlaps with the stretch at `start` to `sums`, and moves its lists past
    /// that. Returns a bit for each group of 32 sums that may have changed.
    #[inline(always)]
    pub fn add_stretch(
        &self,
        simd: impl Isa,
        terms: &mut Terms,
        start: usize,
        sums: &mut Sums,
    ) -> u64 {
        with_term!(self, simd, |term| {
            let (places, values, mut touched) = (&self.places[..], &self.values[..], 0);
            for (query, list) in terms.iter_mut() {
                let query = *query;
                match list {
                    List::Whole(first) => {
                        let values = &self.wholes[*first + start..][..STRETCH];
                        add_whole(sums, values, |value| term(query, value));
                        touched = u64::MAX;
                    }
                    List::Postings(next, end) => {
                        let mut taken = 0;
                        for (&place, &value) in places[*next..*end].iter().zip(&values[*next..*end])
                        {
                            let place = usize::from(place).wrapping_sub(start);
                            let Some(sum) = sums.get_mut(place) else { break };
                            *sum += term(query, value);
                            (touched, taken) = (touched | 1 << (place / 32), taken + 1);
                        }
                        *next += taken;
                    }
                }
            }
            touched
        })
    }
}

#[inline(always)]
fn add_whole(sums: &mut [f64; STRETCH], values: &[f64], term: impl Fn(f64) -> f64) {
    sums.iter_mut().zip(values).for_each(|(sum, &value)| *sum += term(value));
}
