//! Dividing the rows into buckets, once for each table or tree.

use foldhash::HashMap;

use super::hashing::{Hashes, Linear, Scratch, map_points};
use crate::data::{Buffer, Matrix, filled};
use crate::error::Result;
use crate::index::kd::{Split, median_partition};
use crate::metric::formula::{Euclidean, Formula};
use crate::metric::{Metric, Norm, Points};
use crate::parallel::Job;
use crate::simd::*;

/// How to divide the rows.
pub enum Scheme {
    Hashing(Hashes),
    /// Each tree splits at medians, in its own rotation of the leading principal components.
    Trees {
        reduction: Linear,
        rotations: Vec<Linear>,
        leaf_size: usize,
    },
}

/// Finds a point's own bucket in one table.
enum Finder {
    Keys(HashMap<u64, u32>),
    Splits(Vec<Split>),
}

/// The buckets of all tables, numbered in one sequence.
pub struct Partition {
    scheme: Scheme,
    finders: Vec<Finder>,
    /// The first bucket of each table, and the number of all.
    pub firsts: Vec<usize>,
}

/// Which rows are in which bucket.
pub struct Members {
    /// The rows of each bucket in turn.
    pub rows: Vec<u32>,
    pub starts: Vec<u32>,
    /// For each table, each row's bucket.
    pub buckets: Vec<Vec<u32>>,
}

impl Scheme {
    pub fn tables(&self) -> usize {
        match self {
            Self::Hashing(hashes) => hashes.tables,
            Self::Trees { rotations, .. } => rotations.len(),
        }
    }

    /// For each table, its finder, its number of buckets, and each row's bucket within it.
    fn divide(&self, points: Points, job: &Job) -> Result<Vec<(Finder, usize, Vec<u32>)>> {
        let (rows, tables) = (points.matrix.rows(), self.tables());
        match self {
            Self::Hashing(hashes) => {
                let mut keys = Buffer::zeroed(rows * tables)?;
                map_points(points, &mut keys, hashes.nanoseconds(), job, |point, out, scratch| {
                    hashes.keys(job.level, point, out, scratch)
                })?;
                let table = |table: usize| {
                    let (mut known, mut buckets) = (HashMap::default(), filled(0, rows)?);
                    for (row, bucket) in buckets.iter_mut().enumerate() {
                        if row % 4096 == 0 {
                            job.check()?;
                            known.try_reserve(4096.min(rows))?;
                        }
                        let next = known.len() as u32;
                        *bucket = *known.entry(keys[row * tables + table]).or_insert(next);
                    }
                    let count = known.len();
                    Ok((Finder::Keys(known), count, buckets))
                };
                (0..tables).map(table).collect()
            }
            Self::Trees { reduction, rotations, leaf_size } => {
                let transform = |map: &Linear, points: Points| {
                    let mut out = Buffer::<f32>::zeroed(rows * map.outputs)?;
                    map_points(
                        points,
                        &mut out,
                        30.0 + points.width() as f64,
                        job,
                        |point, out, spare| {
                            map.apply(job.level, point, spare);
                            out.iter_mut()
                                .zip(spare.iter())
                                .for_each(|(out, &value)| *out = value.clamp(-1e30, 1e30) as f32);
                        },
                    )?;
                    Result::Ok(out)
                };
                let reduced = transform(reduction, points)?;
                let plain = Points {
                    matrix: Matrix::new(&reduced, reduction.outputs),
                    metric: &Metric::Minkowski(Norm::Euclidean),
                };
                let tree = |rotation: &Linear| {
                    let (leaves, splits) = median_partition(
                        &transform(rotation, plain)?,
                        rotation.outputs,
                        *leaf_size,
                        job,
                    )?;
                    let count = splits.len();
                    Ok((Finder::Splits(splits), count, leaves))
                };
                rotations.iter().map(tree).collect()
            }
        }
    }
}

impl Partition {
    pub fn new(scheme: Scheme, points: Points, job: &Job) -> Result<(Self, Members)> {
        let (mut finders, mut firsts, mut buckets) = (Vec::new(), vec![0], Vec::new());
        for (finder, count, mut own) in scheme.divide(points, job)? {
            let first = firsts[finders.len()];
            own.iter_mut().for_each(|bucket| *bucket += first as u32);
            finders.push(finder);
            firsts.push(first + count);
            buckets.push(own);
        }
        let mut starts = filled(0u32, firsts[finders.len()] + 1)?;
        buckets.iter().flatten().for_each(|&bucket| starts[bucket as usize + 1] += 1);
        (1..starts.len()).for_each(|bucket| starts[bucket] += starts[bucket - 1]);
        let (mut next, mut rows) =
            (starts.clone(), filled(0, finders.len() * points.matrix.rows())?);
        for table in &buckets {
            job.check()?;
            for (row, &bucket) in table.iter().enumerate() {
                rows[next[bucket as usize] as usize] = row as u32;
                next[bucket as usize] += 1;
            }
        }
        Ok((Self { scheme, finders, firsts }, Members { rows, starts, buckets }))
    }

    pub fn tables(&self) -> usize {
        self.finders.len()
    }

    pub fn keep_tables(&mut self, tables: usize) {
        self.finders.truncate(tables);
        self.firsts.truncate(tables + 1);
    }

    /// Sets the key of the point's own bucket in each table to 0, so that it is probed first.
    pub fn favour_own(
        &self,
        level: Level,
        point: &[f64],
        keys: &mut [u32],
        (scratch, own, rotated): &mut (Scratch, Vec<u64>, Vec<f64>),
    ) {
        own.resize(self.tables(), 0);
        match &self.scheme {
            Scheme::Hashing(hashes) => hashes.keys(level, point, own, scratch),
            Scheme::Trees { reduction, .. } => {
                reduction.apply(level, point, &mut scratch.reduced);
                // Rounded as the rows were, so that a row finds its own leaf.
                scratch.reduced.iter_mut().for_each(|value| *value = (*value as f32).into());
            }
        }
        for (table, finder) in self.finders.iter().enumerate() {
            let bucket = match (finder, &self.scheme) {
                (Finder::Keys(known), _) => known.get(&own[table]).map(|&bucket| bucket as usize),
                (Finder::Splits(splits), Scheme::Trees { rotations, .. }) => {
                    rotations[table].apply(level, &scratch.reduced, rotated);
                    let mut node = 1;
                    while let Some(split) = splits.get(node) {
                        node = 2 * node
                            + usize::from(
                                f64::from(rotated[split.axis as usize] as f32) >= split.value,
                            );
                    }
                    Some(node - splits.len())
                }
                _ => None,
            };
            if let Some(bucket) = bucket {
                keys[self.firsts[table] + bucket] = 0;
            }
        }
    }
}

/// Rows of a bucket that its centre is taken from.
const CENTRE_ROWS: usize = 192;

impl Members {
    pub fn size(&self, bucket: usize) -> usize {
        (self.starts[bucket + 1] - self.starts[bucket]) as usize
    }

    /// The mean of each bucket's points, or for categories their majority; and under Euclid's norm
    /// their mean squared distance from it.
    pub fn centres(&self, points: Points, job: &Job) -> Result<(Buffer<f64>, Vec<f64>)> {
        let (width, axes, count) = (points.width(), points.axes(), self.starts.len() - 1);
        let by_vote = matches!(points.metric, Metric::Hamming(_));
        let (mut centres, mut spreads) = (Buffer::zeroed(count * axes)?, filled(0.0, count)?);
        let threads = job.threads_for(0.2 * (self.rows.len() * width) as f64);
        job.for_each(threads, centres.chunks_mut(16 * axes).zip(spreads.chunks_mut(16)).enumerate(), |(task, (centres, spreads))| {
            let (mut point, mut leads) = (vec![0.0; width], vec![0.0; axes]);
            for ((bucket, centre), spread) in (16 * task..).zip(centres.chunks_mut(axes)).zip(spreads) {
                let rows = &self.rows[self.starts[bucket] as usize..][..self.size(bucket)];
                let step = rows.len().div_ceil(CENTRE_ROWS).max(1);
                let share = (rows.len().div_ceil(step) as f64).recip();
                leads.fill(0.0);
                dispatch!(job.level, simd => {
                    for at in (0..rows.len()).step_by(step) {
                        if let Some(&later) = rows.get(at + 4 * step) {
                            points.matrix.prefetch(later as usize);
                        }
                        points.read(simd, rows[at] as usize, &mut point);
                        for ((centre, lead), &value) in centre.iter_mut().zip(&mut leads).zip(&point) {
                            if by_vote {
                                *centre = if *lead == 0.0 { value } else { *centre };
                                *lead += if *centre == value { 1.0 } else { -1.0 };
                            } else {
                                *centre += share * value;
                            }
                        }
                    }
                    if points.metric.norm() == Norm::Euclidean {
                        for &row in rows.iter().step_by(step) {
                            points.read(simd, row as usize, &mut point);
                            *spread += share * Euclidean.along_row(simd, centre, &point);
                        }
                    }
                });
            }
            Ok(())
        })?;
        Ok((centres, spreads))
    }
}
