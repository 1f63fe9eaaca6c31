//! What cross-validation needs.

use pyo3::prelude::*;

use super::arrays::{Fresh, check_rows, matrix, optional, slice};
use super::call::Options;
use super::index::PyIndex;
use super::predict::{PySummary, PyWeighting};
use super::{Array, Object};
use crate::collect::Goal;
use crate::predict::{self, Series, Truth};

/// See [`predict::losses`]. Each series is a weighting, a summary and its ascending values of `k`.
#[pyfunction]
pub fn losses(
    index: &PyIndex,
    queries: &Object,
    series: Vec<(Py<PyWeighting>, Py<PySummary>, Vec<usize>)>,
    truth: &Object,
    weights: Option<Array>,
    options: &Options,
) -> PyResult<Array> {
    let py = queries.py();
    let largest = series.iter().flat_map(|series| &series.2).copied().max().unwrap_or(0);
    let search = index.search(queries, Goal::Nearest(largest), &[])?;
    let all = series.iter().map(|(weighting, summary, ks)| {
        Ok(Series { weighting: weighting.get().get(py)?, summary: summary.get().get(py)?.0, ks })
    });
    let (all, table) = (all.collect::<PyResult<Vec<_>>>()?, matrix(truth)?);
    check_rows("targets", table.rows(), search.len())?;
    let truth =
        Truth { values: slice(truth)?, outputs: table.width(), weights: optional(py, &weights)? };
    let sums = options.run(py, |job| predict::losses(search, &all, truth, job))?;
    Fresh::of(py, sums.into_iter())
}
