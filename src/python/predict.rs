//! Votes and weighted summaries of neighbours.

use numpy::{PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;

use super::arrays::{Fresh, check_rows, matrix, optional, slice};
use super::call::Options;
use super::index::Neighborhoods;
use super::{Array, Object, named};
use crate::collect::Goal;
use crate::error::{Result, invalid};
use crate::parallel::Job;
use crate::predict::{
    self as core, Contribution, Kernel, Labels, Predictions, Summary, Targets, Weighting,
};

#[pyclass(frozen, name = "Weighting", module = "knnrs._knnrs")]
pub struct PyWeighting {
    kernel: Kernel,
    bandwidth: Option<f64>,
    row_weights: Option<Array>,
}

#[pymethods]
impl PyWeighting {
    #[new]
    fn new(kernel: &str, bandwidth: Option<f64>, row_weights: Option<Array>) -> PyResult<Self> {
        use Kernel::*;
        let kernels = [
            ("uniform", Uniform),
            ("distance", Distance),
            ("inverse", Inverse),
            ("subtraction", Subtraction),
            ("gaussian", Gaussian),
            ("quadratic", Quadratic),
            ("tricube", Tricube),
            ("exponential", Exponential),
        ];
        Ok(Self { kernel: named("weights", kernel, &kernels)?, bandwidth, row_weights })
    }

    /// The weights of the first `k` in each row of ascending distances, which may have one more.
    fn weigh(&self, distances: &Object, k: usize, options: &Options) -> PyResult<Array> {
        let (py, width, distances) =
            (distances.py(), matrix(distances)?.width(), slice(distances)?);
        let (weighting, shape) = (self.get(py)?, [distances.len() / width, k.clamp(1, width)]);
        options
            .fill(py, &shape, |out, job| core::weigh_lists(distances, width, &weighting, out, job))
    }

    /// How far the kernel reaches for queries whose nearest rows are so far away.
    fn radii(&self, nearest: &Object) -> PyResult<Array> {
        let radius = |&at: &f64| Weighting::radius(self.kernel, self.bandwidth.unwrap_or(0.0), at);
        Fresh::of(nearest.py(), slice(nearest)?.iter().map(radius))
    }
}

impl PyWeighting {
    pub fn get<'a>(&'a self, py: Python<'a>) -> PyResult<Weighting<'a>> {
        let Self { kernel, bandwidth, .. } = *self;
        Ok(Weighting { kernel, bandwidth, row_weights: optional(py, &self.row_weights)? })
    }
}

/// What to make of the neighbours. `table` has a row of labels or targets for each training row,
/// and `numbers` are the class weights or the quantiles' levels.
#[pyclass(frozen, name = "Summary", module = "knnrs._knnrs")]
pub struct PySummary {
    kind: String,
    table: Array,
    numbers: Option<Array>,
    left_out: Option<Array>,
}

#[pymethods]
impl PySummary {
    #[new]
    #[pyo3(signature = (kind, table, numbers=None, left_out=None))]
    fn new(kind: String, table: Array, numbers: Option<Array>, left_out: Option<Array>) -> Self {
        Self { kind, table, numbers, left_out }
    }
}

impl PySummary {
    /// The summary, and the number of rows in its table.
    pub fn get<'a>(&'a self, py: Python<'a>) -> PyResult<(Summary<'a>, usize)> {
        let (table, numbers) = (self.table.bind(py), optional(py, &self.numbers)?);
        let outputs = table.cast::<PyUntypedArray>()?.shape().iter().skip(1).product();
        let (class_weights, left_out) = (numbers, optional(py, &self.left_out)?);
        let labels =
            || slice(table).map(|classes| Labels { classes, outputs, class_weights, left_out });
        let targets = || slice(table).map(|values| Targets { values, outputs });
        let summary = match self.kind.as_str() {
            "first" => Summary::Winner(labels()?, false),
            "nearest" => Summary::Winner(labels()?, true),
            "shares" => Summary::Shares(labels()?),
            "mean" => Summary::Mean(targets()?),
            "median" => Summary::Median(targets()?),
            "mean and spread" => Summary::WithSpread(targets()?, false),
            "median and spread" => Summary::WithSpread(targets()?, true),
            "quantiles" => Summary::Quantiles(targets()?, numbers),
            kind => return Err(invalid(format!("unknown summary {kind:?}")).into()),
        };
        Ok((summary, table.len()?))
    }
}

/// Where a prediction's neighbours come from.
#[derive(FromPyObject)]
pub enum Found<'py> {
    Searched(Neighborhoods<'py>),
    /// Lists of rows end to end, their weights, and where each list starts.
    Weighed(Object<'py>, Object<'py>, Object<'py>),
}

impl Found<'_> {
    /// A row for each query, and whether any query lacks a voter. If there are `lists`, each query
    /// gets one.
    fn predict(
        &self,
        py: Python,
        (weighting, summary): (&PyWeighting, &PySummary),
        lists: Option<&mut Vec<Vec<Contribution>>>,
        options: &Options,
    ) -> PyResult<(Array, bool)> {
        let (weighting, (summary, rows)) = (&weighting.get(py)?, &summary.get(py)?);
        let run = |count, work: &(dyn Fn(Predictions, &Job) -> Result<()> + Sync)| {
            let (lists, mut any_lacks) = (one_each(lists, count)?, false);
            let table = options.fill(py, &[count, summary.width()], |out, job| {
                work((out, lists), job).map(|()| any_lacks = lacks_voters(summary, out))
            });
            Ok((table?, any_lacks))
        };
        match self {
            Self::Searched(near) => {
                let search = near.search(Goal::Nearest)?;
                check_rows("targets", *rows, near.0.shape().0)?;
                run(search.len(), &|out, job| core::predict(search, weighting, summary, out, job))
            }
            Self::Weighed(rows, weights, starts) => {
                let given = (slice(rows)?, slice(weights)?, slice(starts)?);
                run(given.2.len().saturating_sub(1), &|out, job| {
                    core::predict_from_weights(given, weighting, summary, out, job)
                })
            }
        }
    }
}

/// A list for each of `count` queries, if any are wanted.
pub fn one_each(
    lists: Option<&mut Vec<Vec<Contribution>>>,
    count: usize,
) -> Result<&mut [Vec<Contribution>]> {
    let Some(lists) = lists else { return Ok(&mut []) };
    lists.try_reserve(count)?;
    lists.resize_with(count, Vec::new);
    Ok(lists)
}

/// The rows, distances and weights of some lists, end to end, and where each list starts.
pub fn end_to_end(py: Python, lists: &[Vec<Contribution>]) -> PyResult<[Array; 4]> {
    let mut starts = Fresh::<i64>::new(py, &[lists.len() + 1])?;
    let (ends, mut total) = (starts.values()[1..].iter_mut(), 0);
    for (end, list) in ends.zip(lists) {
        total += list.len();
        *end = total as i64;
    }
    let mut rows = Fresh::<i64>::new(py, &[total])?;
    let (mut distances, mut weights) = (Fresh::new(py, &[total])?, Fresh::new(py, &[total])?);
    let outs = rows.values().iter_mut().zip(distances.values()).zip(weights.values());
    for (((row, distance), weight), voter) in outs.zip(lists.iter().flatten()) {
        (*row, *distance, *weight) = (voter.0.into(), voter.1, voter.2);
    }
    Ok([rows.done(), distances.done(), weights.done(), starts.done()])
}

/// A row for each query, and whether any query lacks a voter.
#[pyfunction]
pub fn predict(
    py: Python,
    found: Found,
    weighting: &PyWeighting,
    summary: &PySummary,
    options: &Options,
) -> PyResult<(Array, bool)> {
    found.predict(py, (weighting, summary), None, options)
}

/// What goes into those predictions: see [`end_to_end`].
#[pyfunction]
pub fn contributions(
    py: Python,
    found: Found,
    weighting: &PyWeighting,
    summary: &PySummary,
    options: &Options,
) -> PyResult<[Array; 4]> {
    let mut lists = Vec::new();
    found.predict(py, (weighting, summary), Some(&mut lists), options)?;
    end_to_end(py, &lists)
}

fn lacks_voters(summary: &Summary, table: &[f64]) -> bool {
    match summary {
        Summary::Shares(labels) => {
            let short = |shares: &[f64]| shares.iter().sum::<f64>() < labels.outputs as f64 - 0.5;
            table.chunks_exact(summary.width()).any(short)
        }
        _ => table.iter().any(|value| value.is_nan()),
    }
}
