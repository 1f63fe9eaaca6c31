//! Linear maps, and the hash families that are built on them.

use std::hash::BuildHasher;

use crate::data::{Element, filled};
use crate::error::{Error, Result, ensure};
use crate::metric::Points;
use crate::parallel::Job;
use crate::simd::*;

/// Outputs that are summed together, in registers.
const STRIP: usize = 32;

/// `x -> weights * x + offsets`. Nothing is fused, so every instruction set gives the same hash.
#[derive(Clone)]
pub struct Linear {
    /// For each strip of outputs, the offsets and then each input's weights.
    strips: Vec<Aligned<[f64; STRIP]>>,
    inputs: usize,
    pub outputs: usize,
}

impl Linear {
    /// `weights` has a row for each output.
    pub fn new(weights: &[f64], offsets: &[f64]) -> Result<Self> {
        let (outputs, inputs) = (offsets.len(), weights.len() / offsets.len().max(1));
        ensure!(
            inputs > 0 && inputs * outputs == weights.len(),
            "the projections and the offsets don't match"
        );
        let mut strips = filled(Aligned([0.0; STRIP]), outputs.div_ceil(STRIP) * (inputs + 1))?;
        for (output, (row, offset)) in weights.chunks(inputs).zip(offsets).enumerate() {
            let lines = strips[output / STRIP * (inputs + 1)..].iter_mut();
            lines
                .zip(std::iter::once(offset).chain(row))
                .for_each(|(line, &value)| line[output % STRIP] = value);
        }
        Ok(Self { strips, inputs, outputs })
    }

    /// Sets `out` to the outputs, then padding.
    pub fn apply(&self, level: Level, input: &[f64], out: &mut Vec<f64>) {
        out.resize(self.outputs.next_multiple_of(STRIP), 0.0);
        dispatch!(level, simd => {
            for (lines, out) in self.strips.chunks_exact(self.inputs + 1).zip(out.as_chunks_mut::<STRIP>().0) {
                let mut sums = [f64x8::splat(simd, 0.0); 4];
                for (line, &value) in lines[1..].iter().zip(input) {
                    for (vector, sum) in sums.iter_mut().enumerate() {
                        *sum += f64::load(simd, &line[8 * vector..]) * value;
                    }
                }
                for (vector, &sum) in sums.iter().enumerate() {
                    (sum + f64::load(simd, &lines[0][8 * vector..])).store_slice(&mut out[8 * vector..][..8]);
                }
            }
        });
    }
}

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
    job.for_each(
        job.threads_for(rows as f64 * nanoseconds),
        out.chunks_mut(size * step).enumerate(),
        |(task, out)| {
            let (gathered, mut spare) = (
                points.gather(job.level, task * size..task * size + out.len() / step)?,
                Spare::default(),
            );
            gathered
                .chunks(width)
                .zip(out.chunks_mut(step))
                .for_each(|(point, out)| map(point, out, &mut spare));
            Ok(())
        },
    )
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
    pub fn named(name: &str, width: f64, corners: usize) -> Result<Self> {
        match name {
            "hyperplane" => Ok(Self::Hyperplane),
            "pstable" => Ok(Self::Stable(width)),
            "coordinate" => Ok(Self::Coordinate),
            "cross_polytope" if corners > 0 => Ok(Self::CrossPolytope(corners)),
            _ => Err(Error::Invalid(format!("unknown family {name:?}"))),
        }
    }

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
    pub fn new(
        reduction: Option<Linear>,
        projections: Linear,
        family: Family,
        tables: usize,
    ) -> Result<Self> {
        let per_table = projections.outputs / (tables * family.outputs()).max(1);
        ensure!(per_table > 0, "each table needs at least one hash");
        Ok(Self { reduction, projections, family, tables, per_table })
    }

    pub fn nanoseconds(&self) -> f64 {
        let cost = |map: &Linear| 20.0 + 0.6 * map.strips.len() as f64;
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
        dispatch!(level, _simd => {
            for (out, values) in out.iter_mut().zip(scratch.projected.chunks_exact(self.family.outputs())) {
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
            *key = foldhash::quality::FixedState::default().hash_one(hashes);
        }
        scratch.hashes = hashes;
    }
}
