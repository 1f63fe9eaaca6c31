//! Neighbour lists of any length, such as a radius gives.

use std::sync::{Mutex, PoisonError};

use super::Search;
use crate::data::check_headroom;
use crate::index::{CachedNeighbors, Segment};
use crate::prelude::*;

/// The lists of one block of queries, end to end.
struct Chunk {
    /// Each query and the length of its list.
    queries: Vec<(u32, u32)>,
    /// Empty if distances are not wanted.
    distances: Vec<f64>,
    rows: Vec<u32>,
}

/// The lists of all queries, held as the threads made them until their total length is known.
pub struct Lists {
    chunks: Vec<Chunk>,
    /// Each query's chunk, and its start in it.
    places: Vec<(u32, u32)>,
    /// Where each query's list starts in the whole, and where the last ends.
    pub starts: Vec<i64>,
}

impl Search<'_> {
    /// Keeps every list. With `later_only`, a list sorted by row keeps the rows after its query.
    pub fn lists(&self, with_distances: bool, later_only: bool, job: &Job) -> Result<Lists> {
        let chunks = Mutex::new(Vec::new());
        self.run(job, &|finished| {
            let lists = finished.each().map(|(query, found)| {
                let is_earlier = |&row: &u32| row as usize <= query;
                let skipped = if later_only { found.rows.partition_point(is_earlier) } else { 0 };
                (query as u32, &found.distances()[skipped..], &found.rows[skipped..])
            });
            let total = lists.clone().map(|(.., rows)| rows.len()).sum();
            let mut chunk = Chunk { queries: Vec::new(), distances: Vec::new(), rows: Vec::new() };
            chunk.queries.try_reserve_exact(lists.len())?;
            chunk.distances.try_reserve_exact(if with_distances { total } else { 0 })?;
            chunk.rows.try_reserve_exact(total)?;
            for (query, distances, rows) in lists {
                chunk.queries.push((query, rows.len() as u32));
                chunk.rows.extend_from_slice(rows);
                if with_distances {
                    chunk.distances.extend_from_slice(distances);
                }
            }
            let mut chunks = chunks.lock().unwrap_or_else(PoisonError::into_inner);
            chunks.try_reserve(1)?;
            chunks.push(chunk);
            if total > 1 << 14 || chunks.len() % 64 == 0 { check_headroom() } else { Ok(()) }
        })?;
        let chunks = chunks.into_inner().unwrap_or_else(PoisonError::into_inner);
        let (mut places, mut starts) = (filled((0, 0), self.len())?, filled(0, self.len() + 1)?);
        for (number, chunk) in chunks.iter().enumerate() {
            let mut start = 0;
            for &(query, len) in &chunk.queries {
                places[query as usize] = (number as u32, start);
                starts[query as usize + 1] = len.into();
                start += len;
            }
        }
        for query in 0..self.len() {
            starts[query + 1] += starts[query];
        }
        Ok(Lists { chunks, places, starts })
    }

    /// Searches, and stores the answers so that they can stand in for the `index`, which is ours.
    pub fn cache(&self, index: Segment, job: &Job) -> Result<CachedNeighbors> {
        let lists = self.lists(true, false, job)?;
        let (mut distances, mut rows) = (filled(0.0, lists.total())?, filled(0, lists.total())?);
        lists.write_distances(&mut distances, job)?;
        lists.write(&mut rows, |chunk| &chunk.rows, |_, row| row, job)?;
        Ok(CachedNeighbors { index, goal: self.goal(), distances, rows, starts: lists.starts })
    }
}

impl Lists {
    pub fn total(&self) -> usize {
        self.starts[self.places.len()] as usize
    }

    pub fn write_distances(&self, out: &mut [f64], job: &Job) -> Result<()> {
        self.write(out, |chunk| &chunk.distances, |_, distance| distance, job)
    }

    pub fn write_rows(&self, out: &mut [i64], job: &Job) -> Result<()> {
        self.write(out, |chunk| &chunk.rows, |_, row| row.into(), job)
    }

    /// Writes each neighbour's query and row.
    pub fn write_pairs(&self, out: &mut [[i64; 2]], job: &Job) -> Result<()> {
        self.write(out, |chunk| &chunk.rows, |query, row| [query as i64, row.into()], job)
    }

    fn write<T: Copy, U: Send>(
        &self,
        mut out: &mut [U],
        source: impl Fn(&Chunk) -> &Vec<T> + Sync,
        convert: impl Fn(usize, T) -> U + Sync,
        job: &Job,
    ) -> Result<()> {
        let (count, start) = (self.places.len(), |query: usize| self.starts[query] as usize);
        let size = (count * 65_536 / (out.len() + count + 1)).max(1);
        let threads = job.threads_for(out.len() as f64 + 10.0 * count as f64);
        let tasks = (0..count).step_by(size).map(|first| {
            let queries = first..count.min(first + size);
            let len = start(queries.end) - start(first);
            (queries, out.split_off_mut(..len).unwrap_or_default())
        });
        job.for_each(threads, tasks, |(queries, out)| {
            let offset = start(queries.start);
            for query in queries {
                let (chunk, first) = self.places[query];
                let list = &source(&self.chunks[chunk as usize])[first as usize..];
                let out = &mut out[start(query) - offset..start(query + 1) - offset];
                out.iter_mut().zip(list).for_each(|(out, &value)| *out = convert(query, value));
            }
            Ok(())
        })
    }
}
