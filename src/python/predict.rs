//! Votes and weighted summaries of neighbours.

use pyo3::prelude::*;

use super::Object;
use super::arrays::{Fresh, check_rows, matrix, slice};
use super::call::Options;
use super::index::PyIndex;
use crate::collect::Goal;
use crate::error::Error;
use crate::predict::{self as core, Kernel, Labels, Summary, Targets, Weighting};

/// The values of an array that may be `None`.
pub fn optional<'a>(py: Python<'a>, array: &'a Option<Py<PyAny>>) -> PyResult<&'a [f64]> {
    array.as_ref().map_or(Ok(&[]), |array| slice(array.bind(py)))
}

#[pyclass(frozen, name = "Weighting", module = "knnrs._knnrs")]
pub struct PyWeighting {
    kernel: Kernel,
    bandwidth: Option<f64>,
    row_weights: Option<Py<PyAny>>,
}

#[pymethods]
impl PyWeighting {
    #[new]
    fn new(kernel: &str, bandwidth: Option<f64>, row_weights: Option<Py<PyAny>>) -> PyResult<Self> {
        Ok(Self { kernel: Kernel::named(kernel)?, bandwidth, row_weights })
    }

    /// The weights of the first `k` in each row of ascending distances, which may have one more.
    fn weigh<'py>(
        &self,
        distances: &Object<'py>,
        k: usize,
        options: &Options,
    ) -> PyResult<Object<'py>> {
        let (py, width) = (distances.py(), matrix(distances)?.width());
        let (distances, weighting, k) =
            (slice::<f64>(distances)?, self.get(py)?, k.clamp(1, width));
        let mut table = Fresh::new(py, &[distances.len() / width, k])?;
        let out = table.values();
        options.run(py, |job| core::weigh_lists(distances, width, &weighting, out, job))?;
        Ok(table.done())
    }

    /// How far the kernel reaches for queries whose nearest rows are so far away.
    fn radii<'py>(&self, nearest: &Object<'py>) -> PyResult<Object<'py>> {
        let distances = slice::<f64>(nearest)?;
        let mut radii = Fresh::new(nearest.py(), &[distances.len()])?;
        for (radius, &nearest) in radii.values().iter_mut().zip(distances) {
            *radius = Weighting::radius(self.kernel, self.bandwidth.unwrap_or(0.0), nearest);
        }
        Ok(radii.done())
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
    table: Py<PyAny>,
    outputs: usize,
    numbers: Option<Py<PyAny>>,
    left_out: Option<Py<PyAny>>,
}

#[pymethods]
impl PySummary {
    #[new]
    #[pyo3(signature = (kind, table, outputs, numbers=None, left_out=None))]
    fn new(
        kind: String,
        table: Py<PyAny>,
        outputs: usize,
        numbers: Option<Py<PyAny>>,
        left_out: Option<Py<PyAny>>,
    ) -> Self {
        Self { kind, table, outputs, numbers, left_out }
    }
}

impl PySummary {
    /// The summary, and the number of rows in its table.
    pub fn get<'a>(&'a self, py: Python<'a>) -> PyResult<(Summary<'a>, usize)> {
        let (table, outputs, numbers) =
            (self.table.bind(py), self.outputs, optional(py, &self.numbers)?);
        let left_out = optional(py, &self.left_out)?;
        let labels = || {
            slice(table).map(|classes| Labels {
                classes,
                outputs,
                class_weights: numbers,
                left_out,
            })
        };
        let targets = || slice(table).map(|values| Targets { values, outputs });
        let summary = match self.kind.as_str() {
            "first" => Summary::Winner { labels: labels()?, nearest_wins: false },
            "nearest" => Summary::Winner { labels: labels()?, nearest_wins: true },
            "shares" => Summary::Shares(labels()?),
            "mean" => Summary::Mean(targets()?),
            "median" => Summary::Median(targets()?),
            "mean and spread" => Summary::WithSpread { targets: targets()?, median: false },
            "median and spread" => Summary::WithSpread { targets: targets()?, median: true },
            "quantiles" => Summary::Quantiles(targets()?, numbers),
            kind => return Err(Error::Invalid(format!("unknown summary {kind:?}")).into()),
        };
        Ok((summary, table.len()?))
    }
}

/// A row for each query, from its `k` nearest rows, or if `k` is `None` from those within `radii`.
/// Also says whether any value is NaN, which marks a query without a voter.
#[pyfunction]
pub fn predict<'py>(
    index: &PyIndex,
    queries: &Object<'py>,
    k: Option<usize>,
    radii: Option<Py<PyAny>>,
    weighting: &PyWeighting,
    summary: &PySummary,
    options: &Options,
) -> PyResult<(Object<'py>, bool)> {
    let py = queries.py();
    let search =
        index.search(queries, k.map_or(Goal::Within, Goal::Nearest), optional(py, &radii)?)?;
    let (weighting, (summary, rows)) = (weighting.get(py)?, summary.get(py)?);
    check_rows("targets", rows, index.shape().0)?;
    let mut table = Fresh::new(py, &[search.len(), summary.width()])?;
    let out = table.values();
    let any_nan = options.run(py, |job| {
        core::predict(search, &weighting, &summary, out, job)?;
        Ok(lacks_voters(&summary, out))
    })?;
    Ok((table.done(), any_nan))
}

/// The same from lists, end to end, whose weights are given.
#[pyfunction]
pub fn predict_from_weights<'py>(
    rows: &Object<'py>,
    weights: &Object,
    starts: &Object,
    weighting: &PyWeighting,
    summary: &PySummary,
    options: &Options,
) -> PyResult<(Object<'py>, bool)> {
    let (py, rows, weights, starts) = (rows.py(), slice(rows)?, slice(weights)?, slice(starts)?);
    let (weighting, (summary, _)) = (weighting.get(py)?, summary.get(py)?);
    let mut table = Fresh::new(py, &[starts.len().saturating_sub(1), summary.width()])?;
    let out = table.values();
    let any_nan = options.run(py, |job| {
        core::predict_from_weights(rows, weights, starts, &weighting, &summary, out, job)?;
        Ok(lacks_voters(&summary, out))
    })?;
    Ok((table.done(), any_nan))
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
