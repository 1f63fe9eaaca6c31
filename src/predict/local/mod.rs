//! Locally weighted regression.

mod fit;
mod line;
mod solve;
mod vectors;

pub use fit::{Extra, Polynomial, terms};
use fit::{Fit, How, Neighborhood};
pub use line::Window;
pub use solve::Solver;
use vectors::{Lanes, ZEROS, flat, load, multiply};

use super::{Contribution, Predictions, Targets, Weighting};
use crate::collect::Neighbors;
use crate::data::{Matrix, with_values};
use crate::prelude::*;
use crate::search::Search;

/// Replaces distances by weights.
pub type CustomKernel<'a> = &'a (dyn Fn(&mut [f64]) -> Result<()> + Sync);

/// Training data, and how to fit it.
#[derive(Clone, Copy)]
pub struct LocalModel<'a> {
    pub rows: Matrix<'a>,
    pub targets: Targets<'a>,
    /// For each column, a power of two near its range: offsets in these units can be squared.
    pub units: &'a [f64],
    pub weighting: Weighting<'a>,
    /// Takes the place of the weighting's kernel.
    pub custom: Option<CustomKernel<'a>>,
    /// Cleveland's robustness weight of each target of each row. Empty if all are 1.
    pub robustness: &'a [f64],
    pub polynomial: Polynomial,
    pub extra: Extra,
}

#[derive(Default)]
struct Scratch {
    around: Neighborhood,
    /// Distances, then weights.
    weights: Vec<Lanes>,
    row_weights: Vec<Lanes>,
    robustness: Vec<Lanes>,
    query: Vec<f64>,
    fit: Fit,
}

impl Scratch {
    /// Those of the last fit, to its last target, given its members and their distances.
    #[cold]
    fn contributions(
        &self,
        members: impl ExactSizeIterator<Item = (u32, f64)>,
    ) -> Result<Vec<Contribution>> {
        let mut list = Vec::new();
        list.try_reserve(members.len())?;
        list.extend(
            members
                .enumerate()
                .map(|(at, (row, distance))| (row, distance, self.fit.coefficient(at))),
        );
        Ok(list)
    }
}

/// The rows of a neighbourhood.
#[derive(Clone, Copy)]
enum Members<'a> {
    Listed(&'a [u32]),
    /// The first row and the count.
    Run(usize, usize),
}

impl Members<'_> {
    #[inline(always)]
    fn len(self) -> usize {
        match self {
            Self::Listed(rows) => rows.len(),
            Self::Run(_, count) => count,
        }
    }

    /// Copies these rows of a table into columns, through `convert`. Padding is 0.
    #[inline(always)]
    fn gather<T: Copy + Into<f64>>(
        self,
        table: &[T],
        width: usize,
        out: &mut Vec<Lanes>,
        convert: impl Fn(usize, f64) -> f64,
    ) -> Result<()> {
        let (count, height) = (self.len(), self.len().div_ceil(8));
        out.try_reserve((height * width).saturating_sub(out.len()))?;
        out.resize(height * width, ZEROS);
        for (number, column) in out.chunks_exact_mut(height).enumerate() {
            column[height - 1] = ZEROS;
            let (column, table) = (flat(column)[..count].iter_mut(), &table[number..]);
            let read = |row: usize| convert(number, table[row * width].into());
            match self {
                Self::Listed(rows) => {
                    column.zip(rows).for_each(|(out, &at)| *out = read(at as usize))
                }
                Self::Run(first, _) if width == 1 => {
                    column.zip(&table[first..]).for_each(|(out, &x)| *out = convert(0, x.into()))
                }
                Self::Run(first, _) => column.zip(first..).for_each(|(out, row)| *out = read(row)),
            }
        }
        Ok(())
    }
}

impl LocalModel<'_> {
    /// The number of values for each target of each query.
    pub fn depth(&self) -> usize {
        match self.extra {
            Extra::Nothing => 1,
            Extra::StandardError => 2,
            Extra::Slopes => 1 + self.units.len(),
        }
    }

    /// A rough time for one fit.
    fn nanoseconds(&self, rows: usize) -> f64 {
        let terms = (1 + terms(self.units.len(), self.polynomial.degree)) as f64;
        (rows + 100) as f64 * (0.3 * terms + 0.05 * terms * terms)
    }

    /// Fits round each query of a search. `queries` are its rows.
    pub fn predict(
        &self,
        search: Search,
        queries: Matrix,
        (out, lists): Predictions,
        job: &Job,
    ) -> Result<()> {
        let cost = self.nanoseconds(search.goal().k().unwrap_or(200));
        let write = |query,
                     found: Neighbors,
                     out: &mut [f64],
                     list: &mut [Vec<_>],
                     scratch: &mut Scratch| {
            let voters = found.voters();
            let (distances, members) =
                (&found.distances()[..voters], Members::Listed(&found.rows[..voters]));
            let (Some(&nearest), Some(&reach)) = (distances.first(), distances.last()) else {
                out.fill(f64::NAN);
                return Ok(());
            };
            scratch.query.resize(self.units.len(), 0.0);
            queries.read(query, &mut scratch.query);
            Members::Run(0, voters).gather(distances, 1, &mut scratch.weights, |_, d| d)?;
            self.fit(members, nearest, reach, out, scratch, job)?;
            if let [list] = list {
                *list = scratch
                    .contributions(found.rows.iter().copied().zip(distances.iter().copied()))?;
            }
            Ok(())
        };
        search.costing(cost).fill(out, lists, job, |_| (), write)
    }

    /// Fits round `scratch.query`, given the members' distances in `scratch.weights`. A member at
    /// an infinite distance takes no part.
    fn fit(
        &self,
        members: Members,
        nearest: f64,
        reach: f64,
        out: &mut [f64],
        scratch: &mut Scratch,
        job: &Job,
    ) -> Result<()> {
        let Scratch { around, weights, row_weights, robustness, query, fit } = scratch;
        let (count, outputs, units) = (members.len(), self.targets.outputs, self.units);
        if self.nanoseconds(count) > 20_000.0 {
            job.check()?;
        }
        flat(weights)[count..].fill(f64::INFINITY);
        let mut scale = 1.0;
        if let Some(custom) = self.custom {
            let mut given: Vec<f64> =
                flat(weights).iter().copied().filter(|d| d.is_finite()).collect();
            custom(&mut given)?;
            let mut given = given.into_iter();
            let mut next = |d: f64| if d.is_finite() { given.next().unwrap_or(0.0) } else { 0.0 };
            flat(weights).iter_mut().for_each(|d| *d = next(*d));
        } else {
            scale = self.weighting.weigh_in_place(flat(weights), nearest, reach, job.level);
        }
        around.height = weights.len();
        dispatch!(job.level, |simd| {
            with_values!(self.rows, |rows| {
                members.gather(
                    rows,
                    units.len(),
                    &mut around.offsets,
                    #[inline(always)]
                    |axis, x| {
                        // Where a value is missing, the row counts as level with the query.
                        let offset = (x - query[axis]) * units[axis].recip();
                        if offset.is_nan() { 0.0 } else { offset }
                    },
                )?;
            });
            members.gather(self.targets.values, outputs, &mut around.targets, |_, y| y)?;
            if !self.weighting.row_weights.is_empty() {
                members.gather(self.weighting.row_weights, 1, row_weights, |_, weight| weight)?;
                multiply(simd, weights, row_weights);
            }
            robustness.clear();
            if !self.robustness.is_empty() {
                members.gather(self.robustness, outputs, robustness, |_, weight| weight)?;
            }
            let how = How { polynomial: self.polynomial, around, units, scale, extra: self.extra };
            let prepare =
                |fit: &mut Fit, own: &[Lanes]| outlined!(simd, fit.prepare(simd, how, own, job));
            let mut own_weights = robustness.chunks_exact_mut(around.height);
            let each_target =
                around.targets.chunks_exact(around.height).zip(out.chunks_exact_mut(self.depth()));
            for (number, (targets, out)) in each_target.enumerate() {
                let own = own_weights.next().map(|own| {
                    multiply(simd, own, weights);
                    if !has_more_weights_than(simd, own, self.polynomial.degree.min(1)) {
                        keep_nearest_ordinary(own, weights, targets);
                    }
                    &*own
                });
                if own.is_some() || number == 0 {
                    prepare(fit, own.unwrap_or(weights))?;
                }
                // Discounting outliers can leave a query outside the remaining rows. Cleveland's
                // algorithm follows the trend there, so only the kernel's own weights are judged.
                if let Some(own) = own.filter(|_| fit.is_extrapolation) {
                    prepare(fit, weights)?;
                    let is_extrapolation = fit.is_extrapolation;
                    prepare(fit, own)?;
                    fit.is_extrapolation = is_extrapolation || !fit.is_finite();
                }
                fit.evaluate(simd, how, targets, out, job)?;
            }
            Ok(())
        })
    }
}

#[inline(always)]
fn has_more_weights_than<S: Isa>(simd: S, weights: &[Lanes], limit: usize) -> bool {
    let mut count = 0;
    for weights in weights {
        count += load(simd, weights).simd_gt(1e-200).to_bitmask().count_ones() as usize;
        if count > limit {
            return true;
        }
    }
    false
}

/// Where robustness leaves too few rows for a line, LOWESS gives a row its own target. So `out`
/// gets the largest of the `kernel`'s weights. But a target beyond Tukey's outer fences is passed
/// over: it is what has spoilt the fits round it, and would vouch for itself.
fn keep_nearest_ordinary(out: &mut [Lanes], kernel: &[Lanes], targets: &[Lanes]) {
    let pairs = || kernel.iter().zip(targets).flat_map(|(w, y)| w.0.into_iter().zip(y.0));
    let mut sorted = Vec::from_iter(pairs().filter(|pair| pair.0 > 0.0).map(|pair| pair.1));
    sorted.sort_unstable_by(f64::total_cmp);
    let quarter = sorted.len() / 4;
    let (Some(low), Some(high)) = (sorted.get(quarter), sorted.iter().nth_back(quarter)) else {
        return out.copy_from_slice(kernel);
    };
    let fences = low - 3.0 * (high - low)..=high + 3.0 * (high - low);
    let ordinary = || pairs().map(|(weight, y)| if fences.contains(&y) { weight } else { 0.0 });
    let largest = ordinary().fold(0.0, f64::max);
    for (out, weight) in flat(out).iter_mut().zip(ordinary()) {
        *out = if weight == largest { weight } else { 0.0 };
    }
}
