//! What cross-validation and feature weighting need.

use pyo3::prelude::*;

use super::arrays::{Fresh, check_rows, matrix, optional, slice};
use super::call::Options;
use super::index::PyIndex;
use super::predict::{PySummary, PyWeighting};
use super::{Array, Object};
use crate::collect::Goal;
use crate::learn::SoftLoss;
use crate::predict::{self, Series, Targets, Truth};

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

/// See [`SoftLoss`]. `point` is the scales, then the sharpness. Returns the losses and the
/// gradient.
#[pyfunction]
pub fn soft_loss(
    rows: &Object,
    targets: &Object,
    are_classes: bool,
    anchors: &Object,
    lists: &Object,
    point: &Object,
    options: &Options,
) -> PyResult<(Array, Array)> {
    let (py, rows, point) = (rows.py(), matrix(rows)?, slice::<f64>(point)?);
    check_rows("scales", point.len(), rows.width() + 1)?;
    let targets = Targets { values: slice(targets)?, outputs: matrix(targets)?.width() };
    let (scales, sharpness) = (&point[..rows.width()], point[rows.width()]);
    let (anchors, lists, mut gradient) = (slice(anchors)?, slice(lists)?, Vec::new());
    let loss = SoftLoss { rows, targets, are_classes, anchors, lists, scales, sharpness };
    let losses = options
        .fill(py, &[anchors.len()], |out, job| loss.evaluate(out, job).map(|all| gradient = all))?;
    Ok((losses, Fresh::of(py, gradient.into_iter())?))
}
