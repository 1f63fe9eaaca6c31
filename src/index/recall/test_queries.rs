//! Rows of an index that stand in for future queries, with their true neighbours.
//!
//! A row's copies are trivial to find, and a new query has none. So each row's exact and near
//! copies are told apart from its other neighbours, by a gap in their distances.

use std::ops::Range;

use foldhash::HashSet;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use crate::collect::{Collector, Goal};
use crate::index::Flat;
use crate::metric::formula::{Euclidean, Formula};
use crate::metric::{Points, Role};
use crate::prelude::*;
use crate::select::Scratch;

/// Queries in one task.
pub const BLOCK: usize = 300;
/// The copies that the first search leaves room for, and the most that the second does.
const ROOM_FOR_COPIES: (usize, usize) = (12, 800);
/// Neighbours within this share of the data's width may all be copies.
const TIGHT: f64 = 0.1;

pub struct TestQuery {
    pub row: usize,
    /// Up to `k` of the row's copies, and then up to `k` other rows, nearest first.
    pub neighbors: Vec<u32>,
    /// How many of `neighbors` are copies.
    pub copies: usize,
    /// How many distinct rows this one stands for. It is 0 if a copy of it was drawn earlier.
    pub weight: f64,
}

/// One row's nearest rows, and the length from its point to each of theirs.
struct Nearby {
    rows: Vec<u32>,
    lengths: Vec<f64>,
}

impl Nearby {
    /// Copies are the rows before the last gap: those within the length that is returned. A large
    /// group needs a wider gap, because it may be a cluster that new queries will fall into.
    fn copy_length(&self) -> f64 {
        let mut sorted = self.lengths.clone();
        sorted.sort_unstable_by(f64::total_cmp);
        let ratio = |count: usize| (3.2 / (count as f64).sqrt()).clamp(0.3, 0.8);
        let ends_group = |&count: &usize| sorted[count - 1] < ratio(count) * sorted[count];
        (1..sorted.len()).rfind(ends_group).map_or(-1.0, |count| sorted[count - 1])
    }

    /// The copies, and the other rows.
    fn split(&self) -> (Vec<u32>, Vec<u32>) {
        let (limit, mut copies, mut others) = (self.copy_length(), Vec::new(), Vec::new());
        for (&row, &length) in self.rows.iter().zip(&self.lengths) {
            if length <= limit { copies.push(row) } else { others.push(row) }
        }
        (copies, others)
    }

    fn are_within(&self, limit: f64) -> bool {
        self.lengths.iter().all(|&length| length <= limit)
    }
}

/// Draws one row from each of `count` equal stretches of some rows, and finds `k` neighbours for it.
pub fn draw(
    flat: &Flat,
    points: Points,
    (among, count): (Range<usize>, usize),
    k: usize,
    seed: u64,
    job: &Job,
) -> Result<Vec<TestQuery>> {
    let (rows, rng) = (among.len(), &mut Pcg64Mcg::seed_from_u64(seed));
    let count = count.min(rows);
    let sample: Vec<usize> = (0..count)
        .map(|n| among.start + rng.random_range(n * rows / count..(n + 1) * rows / count))
        .collect();
    let tight = TIGHT * width_of_data(points, rng, job)?;
    flat.pack(job)?;

    let mut found = search(flat, points, &sample, k + ROOM_FOR_COPIES.0, job)?;
    let (mut short, mut room) = (Vec::new(), 0);
    for (number, list) in found.iter().enumerate() {
        let copies = if list.are_within(tight) { ROOM_FOR_COPIES.1 } else { list.split().0.len() };
        if copies > ROOM_FOR_COPIES.0 {
            short.push(number);
            room = room.max(copies);
        }
    }
    let again = Vec::from_iter(short.iter().map(|&number| sample[number]));
    for (number, list) in short.into_iter().zip(search(flat, points, &again, k + room, job)?) {
        found[number] = list;
    }

    let mut groups = HashSet::default();
    let each = sample.into_iter().zip(found).map(|(row, list)| {
        let (mut neighbors, others) = list.split();
        let is_first = groups.insert(neighbors.iter().copied().fold(row as u32, u32::min));
        // A group that is larger than the search says nothing about the rows outside it.
        let counts = is_first && !list.are_within(tight);
        // Horvitz and Thompson's weight: one over the chance that the group is drawn.
        let chance = (((neighbors.len() + 1) * count) as f64 / rows as f64).min(1.0);
        neighbors.truncate(k);
        let copies = neighbors.len();
        neighbors.extend(others.into_iter().take(k));
        TestQuery { row, neighbors, copies, weight: if counts { chance.recip() } else { 0.0 } }
    });
    Ok(each.collect())
}

/// A length that one pair of rows in twenty is beyond.
fn width_of_data(points: Points, rng: &mut Pcg64Mcg, job: &Job) -> Result<f64> {
    let (mut all, mut spare) = (Vec::new(), vec![0.0; points.width()]);
    for _ in 0..200 {
        let [first, second] = [(); 2].map(|()| rng.random_range(0..points.matrix.rows()));
        let query = points.gather(job.level, std::iter::once(first), Role::Query)?;
        let distance =
            dispatch!(job.level, |simd| points.distance(simd, &query, second, &mut spare));
        all.extend(lengths(points, first, (&[second as u32], &[distance]), job)?);
    }
    Ok(*all.select_nth_unstable_by(190, f64::total_cmp).1)
}

/// How far the points of some rows, `found` at some distances, are from the point of `row`. Unlike
/// distances, these lengths are never squared, and are 0 for a copy under any metric.
fn lengths(points: Points, row: usize, found: (&[u32], &[f64]), job: &Job) -> Result<Vec<f64>> {
    let (others, distances) = found;
    let own = points.gather(job.level, std::iter::once(row), Role::Row)?;
    if points.metric.is_symmetric {
        return Ok(distances.iter().map(|&d| points.metric.pruning_radius(&own, d)).collect());
    }
    let theirs = points.gather(job.level, others.iter().map(|&row| row as usize), Role::Row)?;
    let own = &own[..points.axes()];
    let length = |point| dispatch!(job.level, |simd| Euclidean.along_row(simd, own, point).sqrt());
    Ok(theirs.chunks(points.width()).map(length).collect())
}

/// The `k` nearest other rows of each of `rows`, or all if there are fewer.
fn search(flat: &Flat, points: Points, rows: &[usize], k: usize, job: &Job) -> Result<Vec<Nearby>> {
    let (goal, blocks) = (Goal::Nearest(k.min(points.matrix.rows() - 1)), rows.chunks(BLOCK));
    let threads =
        job.threads_for(0.002 * rows.len() as f64 * (points.matrix.rows() * points.width()) as f64);
    let blocks = Vec::from_iter(blocks);
    let found = job.map(threads, blocks.len(), |number| {
        let (rows, mut scratch) = (blocks[number], Scratch::default());
        let mut collectors = vec![Collector::new(goal.into()); rows.len()];
        for (collector, &row) in collectors.iter_mut().zip(rows) {
            collector.start(f64::INFINITY, row as u32);
        }
        flat.search_rows(&points.matrix.take(rows)?, &mut collectors, job)?;
        let each = collectors.iter_mut().zip(rows).map(|(collector, &row)| {
            dispatch!(job.level, |simd| collector.conclude(simd, &mut scratch))?;
            let found = collector.neighbors();
            let lengths = lengths(points, row, (found.rows, found.distances()), job)?;
            Ok(Nearby { rows: found.rows.to_vec(), lengths })
        });
        each.collect::<Result<Vec<_>>>()
    })?;
    Ok(found.into_iter().flatten().collect())
}
