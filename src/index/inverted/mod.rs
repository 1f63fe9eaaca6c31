//! The inverted index, for sparse rows.
//!
//! A query's overlaps with a stretch of rows are summed column by column, in `f64`. They give the
//! true distances, also of the rows that share nothing with the query.

mod postings;

use std::ops::Range;
use std::sync::Arc;

use postings::{Cursor, Postings, STRETCH, Sums};

use super::{Batch, Index, Part, Plan, Queries, Rules, Sharing};
use crate::collect::{Collector, GROUP, Goal, Scratch, first_lanes};
use crate::data::{Element, Entries, Sparse};
use crate::error::{Error, Result};
use crate::metric::Overlap;
use crate::parallel::Job;
use crate::scan::flatten;
use crate::simd::*;

/// Queries that pass over a stretch together, while its common columns are in cache.
const BLOCK: usize = 64;

pub struct Inverted {
    rows: Arc<Sparse>,
    overlap: Overlap,
    postings: Postings,
}

impl Inverted {
    pub fn new(rows: Arc<Sparse>, overlap: Overlap, name: &str, job: &Job) -> Result<Self> {
        overlap.domain(name, rows.width).check_sparse(&rows, job)?;
        Ok(Self { postings: Postings::new(&rows, &overlap, job)?, rows, overlap })
    }

    fn cursors(
        &self,
        queries: &Sparse,
        slots: Range<usize>,
        first: usize,
        job: &Job,
    ) -> Result<Vec<Cursor>> {
        let mut spare = Vec::new();
        slots
            .map(|slot| {
                self.postings.cursor(&self.overlap, queries.row(slot), first, &mut spare, job.level)
            })
            .collect()
    }

    /// The distances of the group of rows at `first`, of which `lanes` must be right.
    #[inline(always)]
    fn distances<S: Isa>(
        &self,
        simd: S,
        (query, size): (Entries, f64),
        sums: &[f64],
        first: usize,
        lanes: u64,
    ) -> [f64; GROUP] {
        let (mut vectors, mut imprecise) = ([f64x8::splat(simd, 0.0); 4], 0);
        let sizes = &self.postings.sizes[first..][..GROUP];
        for (vector, out) in vectors.iter_mut().enumerate() {
            *out = self.overlap.distance(
                f64::load(simd, &sums[8 * vector..]),
                size,
                f64::load(simd, &sizes[8 * vector..]),
            );
            imprecise |= out.is_nan().to_bitmask() << (8 * vector);
        }
        let mut distances = flatten(vectors);
        for lane in set_bits(imprecise & lanes) {
            distances[lane % GROUP] =
                self.overlap.careful_distance(simd, query, self.rows.row(first + lane));
        }
        distances
    }

    /// Fills `out`, which has a row for each query, with the same distances that a search reports.
    pub fn pairwise_distances(&self, queries: &Sparse, out: &mut [f64], job: &Job) -> Result<()> {
        self.overlap.domain("X", queries.width).check_sparse(queries, job)?;
        let rows = self.rows.rows();
        let size = ((1 << 20) / rows.max(1)).clamp(1, BLOCK);
        let tasks = out.chunks_mut((size * rows).max(1)).enumerate();
        job.for_each(job.threads_for(2.0 * (queries.rows() * rows) as f64), tasks, |(task, out)| {
            let slots = task * size..task * size + out.len() / rows;
            let (mut cursors, mut sums) = (self.cursors(queries, slots.clone(), 0, job)?, Aligned([0.0; STRETCH]));
            for start in (0..rows).step_by(STRETCH) {
                job.check()?;
                dispatch!(job.level, simd => {
                    for ((slot, cursor), out) in slots.clone().zip(&mut cursors).zip(out.chunks_mut(rows)) {
                        self.postings.add(simd, &self.overlap, cursor, start, &mut sums);
                        for (group, (sums, out)) in sums.chunks_mut(GROUP).zip(out[start..].chunks_mut(GROUP)).enumerate() {
                            let query = (queries.row(slot), cursor.size);
                            let distances = self.distances(simd, query, sums, start + GROUP * group, first_lanes(out.len()));
                            out.copy_from_slice(&distances[..out.len()]);
                            sums.fill(0.0);
                        }
                    }
                });
            }
            job.advance(slots.len());
            Ok(())
        })
    }
}

impl Index for Inverted {
    fn shape(&self) -> (usize, usize) {
        (self.rows.rows(), self.rows.width)
    }

    fn rules(&self) -> Rules {
        let domain = self.overlap.domain(Rules::NAME, self.rows.width);
        Rules { domain, is_signed: matches!(self.overlap, Overlap::Product) }
    }

    fn batch<'a>(&'a self, queries: Queries<'a>, _: Goal, _: &Job) -> Result<Box<dyn Batch + 'a>> {
        let queries = match queries {
            Queries::Training => &self.rows,
            Queries::Sparse(rows) => rows,
            Queries::Given(_) => {
                return Err(Error::Invalid("a sparse index takes sparse queries".into()));
            }
        };
        Ok(Box::new(Sweep { index: self, queries }))
    }
}

struct Sweep<'a> {
    index: &'a Inverted,
    queries: &'a Sparse,
}

impl Batch for Sweep<'_> {
    fn plan(&self) -> Plan<'_> {
        let (rows, terms) = (&self.index.rows, self.queries.values.len() / self.queries.rows());
        let postings = (terms * rows.values.len() / rows.width) as f64;
        let nanoseconds = 500.0 + 0.2 * rows.rows() as f64 + 0.5 * postings;
        Plan { order: None, block: BLOCK, nanoseconds, sharing: Sharing::QueriesOrRows }
    }

    fn search(
        &self,
        slots: Range<usize>,
        part: Part,
        collectors: &mut [Collector],
        job: &Job,
    ) -> Result<()> {
        let (index, rows) = (self.index, self.index.rows.rows());
        let share = rows.div_ceil(part.count).next_multiple_of(STRETCH);
        let first = part.number * share;
        let mut cursors = index.cursors(self.queries, slots.clone(), first, job)?;
        let (mut sums, mut scratch) = (Aligned([0.0; STRETCH]), Scratch::default());
        let mut ceilings = vec![f64::INFINITY; slots.len()];
        for start in (first..rows.min(first + share)).step_by(STRETCH) {
            job.check()?;
            dispatch!(job.level, simd => {
                for (number, (cursor, collector)) in cursors.iter_mut().zip(&mut *collectors).enumerate() {
                    let touched = index.postings.add(simd, &index.overlap, cursor, start, &mut sums);
                    let query = (self.queries.row(slots.start + number), cursor.size);
                    index.sweep(simd, query, (start, touched), &mut sums, (collector, &mut ceilings[number]), &mut scratch)?;
                }
                Result::Ok(())
            })?;
        }
        Ok(())
    }
}

impl Inverted {
    /// Offers the rows of a stretch, and clears their sums.
    ///
    /// Very many rows may tie, such as all that share nothing with the query. Rows come in order, so
    /// once `k` are no farther than some `ceiling`, a later one must be strictly nearer.
    #[inline(always)]
    fn sweep<S: Isa>(
        &self,
        simd: S,
        query: (Entries, f64),
        (start, touched): (usize, u64),
        sums: &mut Sums,
        (collector, ceiling): (&mut Collector, &mut f64),
        scratch: &mut Scratch,
    ) -> Result<()> {
        let (overlap, zero) = (&self.overlap, f64x8::splat(simd, 0.0));
        let count = STRETCH.min(self.rows.rows() - start);
        // A row that shares nothing is no nearer for being larger.
        let least = f64x8::splat(simd, self.postings.least_sizes[start / STRETCH]);
        let strangers = overlap.distance(zero, query.1, least)[0];
        let all = u64::MAX >> (64 - count.div_ceil(GROUP));
        let skips_strangers = strangers > collector.bound() || strangers >= *ceiling;
        let mut cut = overlap.key_bound(collector.bound());
        let sizes = self.postings.sizes[start..][..STRETCH].as_chunks::<GROUP>().0;
        for group in set_bits(if skips_strangers { touched & all } else { all }) {
            let (sums, mut beyond) =
                (&mut sums.as_chunks_mut::<GROUP>().0[group], mask64x8::splat(simd, true));
            for vector in 0..4 {
                let key = overlap.key(
                    f64::load(simd, &sums[8 * vector..]),
                    query.1,
                    f64::load(simd, &sizes[group][8 * vector..]),
                );
                beyond &= key.simd_gt(cut);
            }
            if beyond.all_true() {
                *sums = [0.0; GROUP];
                continue;
            }
            let own = std::mem::replace(sums, [0.0; GROUP]);
            let (first, lanes) = (start + GROUP * group, first_lanes(count - GROUP * group));
            let distances = self.distances(simd, query, &own, first, lanes);
            let mut nearer = 0;
            for vector in 0..4 {
                nearer |= f64::load(simd, &distances[8 * vector..]).simd_lt(*ceiling).to_bitmask()
                    << (8 * vector);
            }
            let rows: [u32; GROUP] = std::array::from_fn(|lane| (first + lane) as u32);
            collector.offer(simd, &distances, &rows, lanes & nearer, false);
            if matches!(collector.goal(), Goal::Nearest(k) if collector.count() > 2 * k + 20) {
                collector.conclude(simd, scratch)?;
                *ceiling = collector.bound();
            }
            cut = overlap.key_bound(collector.bound());
        }
        Ok(())
    }
}
