//! Dividing the rows into buckets, once for each table or tree.

use foldhash::HashMap;

use super::hashing::{Hashes, Scratch, map_points};
use crate::data::built::{Export, Import, fits};
use crate::data::{Linear, Matrix};
use crate::index::kd::{self, Split};
use crate::metric::{Metric, Norm, Points};
use crate::prelude::*;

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
                job.map(job.threads_for(5.0 * (tables * rows) as f64), tables, table)
            }
            Self::Trees { reduction, rotations, leaf_size } => {
                let transform = |map: &Linear, points: Points| {
                    let mut out = Buffer::<f32>::zeroed(rows * map.outputs)?;
                    let nanoseconds = 30.0 + points.width() as f64;
                    map_points(points, &mut out, nanoseconds, job, |point, out, spare| {
                        map.apply(job.level, point, spare);
                        let each = out.iter_mut().zip(spare.iter());
                        each.for_each(|(out, &value)| *out = value.clamp(-1e30, 1e30) as f32);
                    })?;
                    Result::Ok(out)
                };
                let reduced = transform(reduction, points)?;
                let metric = &Metric::plain(Norm::Euclidean, reduction.outputs);
                let plain = Points { matrix: Matrix::new(&reduced, reduction.outputs), metric };
                let tree = |rotation: &Linear| {
                    let points = transform(rotation, plain)?;
                    let (leaves, splits) = kd::divide(&points, rotation.outputs, *leaf_size, job)?;
                    let count = splits.len();
                    Ok((Finder::Splits(splits), count, leaves))
                };
                rotations.iter().map(tree).collect()
            }
        }
    }
}

impl Partition {
    /// Also returns, for each table, each row's bucket.
    pub fn new(scheme: Scheme, points: Points, job: &Job) -> Result<(Self, Vec<Vec<u32>>)> {
        let (mut finders, mut firsts, mut homes) = (Vec::new(), vec![0], Vec::new());
        for (finder, count, mut own) in scheme.divide(points, job)? {
            let first = firsts[finders.len()];
            own.iter_mut().for_each(|bucket| *bucket += first as u32);
            finders.push(finder);
            firsts.push(first + count);
            homes.push(own);
        }
        Ok((Self { scheme, finders, firsts }, homes))
    }

    pub fn export<'a>(&'a self, out: &mut Export<'a>) {
        for (table, finder) in self.finders.iter().enumerate() {
            match finder {
                Finder::Splits(splits) => out.put(format!("table{table}"), splits),
                Finder::Keys(known) => {
                    let mut keys = vec![0; known.len()];
                    known.iter().for_each(|(&key, &bucket)| keys[bucket as usize] = key);
                    out.put_copy(format!("table{table}"), &keys);
                }
            }
        }
    }

    pub fn import(scheme: Scheme, from: &mut Import) -> Result<Self> {
        let (mut finders, mut firsts) = (Vec::new(), vec![0]);
        for table in 0..scheme.tables() {
            let name = &format!("table{table}");
            if table > 0 && !from.has(name) {
                break;
            }
            let (finder, count) = match &scheme {
                Scheme::Hashing(_) => {
                    let keys = from.take::<u64>(name)?;
                    let known = HashMap::from_iter(keys.iter().copied().zip(0..));
                    fits(name, known.len() == keys.len())?;
                    (Finder::Keys(known), keys.len())
                }
                Scheme::Trees { rotations, .. } => {
                    let (splits, axes) =
                        (from.take::<Split>(name)?, rotations[table].outputs as u64);
                    fits(name, !splits.is_empty() && splits.iter().all(|split| split.axis < axes))?;
                    (Finder::Splits(splits.to_vec()), splits.len())
                }
            };
            finders.push(finder);
            firsts.push(firsts[table] + count);
        }
        Ok(Self { scheme, finders, firsts })
    }

    pub fn tables(&self) -> usize {
        self.finders.len()
    }

    pub fn keep_tables(&mut self, tables: usize) {
        self.finders.truncate(tables);
        self.firsts.truncate(tables + 1);
    }

    /// Of the point's own buckets, one in each table, gives the `count` nearest the least keys
    /// of all, so that they are probed first.
    pub fn prioritise_own(
        &self,
        level: Level,
        point: &[f64],
        keys: &mut [u32],
        count: usize,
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
                        let value = f64::from(rotated[split.axis as usize] as f32);
                        node = 2 * node + usize::from(value >= split.value);
                    }
                    Some(node - splits.len())
                }
                _ => None,
            };
            own[table] = bucket.map_or(u64::MAX, |bucket| {
                let bucket = self.firsts[table] + bucket;
                u64::from(keys[bucket]) << 32 | bucket as u64
            });
        }
        own.sort_unstable();
        for (&entry, rank) in own.iter().take(count).filter(|&&entry| entry != u64::MAX).zip(0..) {
            keys[entry as u32 as usize] = rank;
        }
    }
}
