//! What cross-validation and feature weighting need.

use numpy::PyArray1;
use pyo3::prelude::*;

use super::Object;
use super::arrays::{Fresh, check_rows, matrix, slice};
use super::call::Options;
use super::index::PyIndex;
use super::predict::{PySummary, PyWeighting, optional};
use crate::collect::Goal;
use crate::learn::SoftLoss;
use crate::predict::{self, Series, Targets, Truth};

/// See [`predict::losses`]. Each series is a weighting, a summary and its ascending values of `k`.
#[pyfunction]
pub fn losses<'py>(
    index: &PyIndex,
    queries: &Object<'py>,
    series: Vec<(Py<PyWeighting>, Py<PySummary>, Vec<usize>)>,
    truth: &Object,
    weights: Option<Py<PyAny>>,
    options: &Options,
) -> PyResult<Object<'py>> {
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
    Ok(PyArray1::from_vec(py, sums).into_any())
}

/// See [`SoftLoss`]. `point` is the scales, then the sharpness. Returns the losses and the gradient.
#[pyfunction]
pub fn soft_loss<'py>(
    rows: &Object<'py>,
    targets: &Object,
    are_classes: bool,
    anchors: &Object,
    lists: &Object,
    point: &Object,
    options: &Options,
) -> PyResult<(Object<'py>, Object<'py>)> {
    let (py, rows, point) = (rows.py(), matrix(rows)?, slice::<f64>(point)?);
    check_rows("scales", point.len(), rows.width() + 1)?;
    let targets = Targets { values: slice(targets)?, outputs: matrix(targets)?.width() };
    let (scales, sharpness) = (&point[..rows.width()], point[rows.width()]);
    let loss = SoftLoss {
        rows,
        targets,
        are_classes,
        anchors: slice(anchors)?,
        lists: slice(lists)?,
        scales,
        sharpness,
    };
    let mut losses = Fresh::new(py, &[loss.anchors.len()])?;
    let out = losses.values();
    let gradient = options.run(py, |job| loss.evaluate(out, job))?;
    Ok((losses.done(), PyArray1::from_vec(py, gradient).into_any()))
}
