//! The hash families.

use crate::data::Linear;
use crate::metric::{Points, Role};
use crate::prelude::*;

/// Fills a row of `out` from each point, on all threads.
pub fn map_points<T: Send, Spare: Default>(
    points: Points,
    out: &mut [T],
    nanoseconds: f64,
    job: &Job,
    map: impl Fn(&[f64], &mut [T], &mut Spare) + Sync,
) -> Result<()> {
    let (rows, width) = (points.matrix.rows(), points.width());
    let (step, size) = ((out.len() / rows.max(1)).max(1), ((2e5 / nanoseconds) as usize).max(1));
    let threads = job.threads_for(rows as f64 * nanoseconds);
    job.for_each(threads, out.chunks_mut(size * step).enumerate(), |(task, out)| {
        let (own, mut spare) = (task * size..task * size + out.len() / step, Spare::default());
        let gathered = points.gather(job.level, own, Role::Row)?;
        let each = gathered.chunks(width).zip(out.chunks_mut(step));
        each.for_each(|(point, out)| map(point, out, &mut spare));
        Ok(())
    })
}

#[derive(Clone, Copy, PartialEq)]
pub enum Family {
    /// 1 on or above a plane, and 0 below it.
    Hyperplane,
    /// The number of the slab of this width.
    Stable(f64),
    /// The value itself.
    Coordinate,
    /// The nearest of the unit vectors and their opposites, among this many outputs.
    CrossPolytope(usize),
}

impl Family {
    fn outputs(self) -> usize {
        if let Self::CrossPolytope(outputs) = self { outputs } else { 1 }
    }

    #[inline(always)]
    fn hash(self, values: &[f64]) -> i64 {
        let first = values[0];
        match self {
            Self::Hyperplane => i64::from(first >= 0.0),
            Self::Stable(width) => (first / width).floor() as i64,
            Self::Coordinate if first as i64 as f64 == first => first as i64,
            Self::Coordinate => first.to_bits() as i64,
            Self::CrossPolytope(_) => {
                // The size, then the place and the sign in the low bits: the maximum has no branch.
                let key = |(place, value): (usize, &f64)| {
                    value.abs().to_bits() & !0xffff | (2 * place) as u64 | value.to_bits() >> 63
                };
                (values.iter().enumerate().map(key).max().unwrap_or(0) & 0xffff) as i64
            }
        }
    }
}

/// Any reduction, and the projections that follow it.
type Maps = (Option<Linear>, Linear);

/// The hash functions of all tables.
#[derive(Clone)]
pub struct Hashes {
    /// Takes a point to its leading principal components, before it is projected.
    reduction: Option<Linear>,
    projections: Linear,
    family: Family,
    pub tables: usize,
    pub per_table: usize,
}

#[derive(Default)]
pub struct Scratch {
    pub reduced: Vec<f64>,
    projected: Vec<f64>,
    hashes: Vec<i64>,
}

impl Hashes {
    pub fn new((reduction, projections): Maps, family: Family, tables: usize) -> Result<Self> {
        let per_table = projections.outputs / (tables * family.outputs()).max(1);
        ensure!(per_table > 0, "each table needs at least one hash");
        Ok(Self { reduction, projections, family, tables, per_table })
    }

    pub fn nanoseconds(&self) -> f64 {
        let cost = |map: &Linear| 20.0 + 0.6 * (map.inputs * map.outputs.div_ceil(32)) as f64;
        cost(&self.projections) + self.reduction.as_ref().map_or(0.0, cost)
    }

    /// Writes a point's hashes, table after table.
    pub fn hash(&self, level: Level, point: &[f64], out: &mut [i64], scratch: &mut Scratch) {
        let mut point = point;
        if let Some(reduction) = &self.reduction {
            reduction.apply(level, point, &mut scratch.reduced);
            point = &scratch.reduced;
        }
        self.projections.apply(level, point, &mut scratch.projected);
        let each = out.iter_mut().zip(scratch.projected.chunks_exact(self.family.outputs()));
        dispatch!(level, |_simd| {
            for (out, values) in each {
                *out = self.family.hash(values);
            }
        });
    }

    /// Writes one key for each of the first tables.
    pub fn keys(&self, level: Level, point: &[f64], out: &mut [u64], scratch: &mut Scratch) {
        let mut hashes = std::mem::take(&mut scratch.hashes);
        hashes.resize(out.len() * self.per_table, 0);
        self.hash(level, point, &mut hashes, scratch);
        for (key, hashes) in out.iter_mut().zip(hashes.chunks(self.per_table)) {
            // Files hold these keys, so no library's hash will do: it may change with its version.
            *key = hashes.iter().fold(0, |key, &hash| {
                let mixed = (key ^ hash as u64).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
                (mixed ^ mixed >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93).rotate_left(32)
            });
        }
        scratch.hashes = hashes;
    }
}
