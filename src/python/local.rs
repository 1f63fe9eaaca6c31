//! Locally weighted regression.

use numpy::PyArray1;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use super::arrays::{check_rows, matrix, optional, slice};
use super::call::{Options, call_back};
use super::index::Neighborhoods;
use super::predict::{PyWeighting, end_to_end, one_each};
use super::{Array, Object, named};
use crate::collect::Goal;
use crate::data::Matrix;
use crate::error::{Result, ensure};
use crate::metric::{Metric, Norm};
use crate::parallel::Job;
use crate::predict::local::{CustomKernel, Extra, LocalModel, Polynomial, Solver, Window};
use crate::predict::{Predictions, Targets};

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Parts {
    rows: Array,
    targets: Array,
    units: Array,
    weighting: Py<PyWeighting>,
    /// Maps a 1-D array of distances to a checked array of weights.
    custom: Option<Array>,
    robustness: Option<Array>,
    degree: usize,
    ridge: f64,
    extrapolate: bool,
    solver: String,
    extra: String,
}

#[pyclass(frozen, name = "LocalModel", module = "knnrs._knnrs")]
pub struct PyLocalModel(Parts);

#[pymethods]
impl PyLocalModel {
    #[new]
    fn new(parts: Parts) -> Self {
        Self(parts)
    }

    /// `points` are the queries' coordinates in the fit. Rows that tie with the k-th take part too.
    fn predict(&self, near: Neighborhoods, points: &Object, options: &Options) -> PyResult<Array> {
        let (py, search, rows) =
            (points.py(), near.search(Goal::NearestWithTies)?, near.0.shape().0);
        let points = matrix(points)?;
        check_rows("points", points.rows(), search.len())?;
        self.run(py, search.len(), options, |model, out, job| {
            check_rows("targets", model.rows.rows(), rows)?;
            model.predict(search, points, out, job)
        })
    }

    /// The same for a model with one ascending column. With no `k`, the bandwidth sets the window.
    fn predict_on_line(
        &self,
        queries: &Object,
        k: Option<usize>,
        own: Option<Object>,
        options: &Options,
    ) -> PyResult<Array> {
        let (py, queries) = (queries.py(), slice::<f64>(queries)?);
        let (xs, own) = (slice(self.0.rows.bind(py))?, own.as_ref().map_or(Ok(&[][..]), slice)?);
        self.run(py, queries.len(), options, |model, out, job| {
            Metric::plain(Norm::Manhattan, 1).domain.check(Matrix::new(queries, 1), job)?;
            let window = k
                .map_or(Window::Bandwidth(model.weighting.bandwidth.unwrap_or(0.0)), Window::Count);
            model.predict_on_line(xs, window, queries, own, out, job)
        })
    }
}

impl PyLocalModel {
    /// Returns the array of shape (queries, outputs, values) that `work` fills, or if the `extra`
    /// is "contributions", those: see [`end_to_end`].
    fn run(
        &self,
        py: Python,
        queries: usize,
        options: &Options,
        work: impl FnOnce(LocalModel, Predictions, &Job) -> Result<()> + Send,
    ) -> PyResult<Array> {
        let parts = &self.0;
        let custom = parts.custom.as_ref().map(|function| {
            |values: &mut [f64]| {
                call_back(|py| {
                    let weights = function.call1(py, (PyArray1::from_slice(py, values),))?;
                    let each = values.iter_mut().zip(slice(weights.bind(py))?);
                    each.for_each(|(value, &weight)| *value = weight);
                    Ok(())
                })
            }
        });
        let (rows, targets) = (matrix(parts.rows.bind(py))?, matrix(parts.targets.bind(py))?);
        let &Parts { degree, ridge, extrapolate, .. } = parts;
        let solvers = [("direct", Solver::Direct), ("gradient", Solver::Gradient)];
        let solver = named("solver", &parts.solver, &solvers)?;
        let model = LocalModel {
            rows,
            targets: Targets { values: slice(parts.targets.bind(py))?, outputs: targets.width() },
            units: slice(parts.units.bind(py))?,
            weighting: parts.weighting.get().get(py)?,
            custom: custom.as_ref().map(|custom| custom as CustomKernel),
            robustness: optional(py, &parts.robustness)?,
            polynomial: Polynomial { degree, ridge, extrapolate, solver },
            extra: match parts.extra.as_str() {
                "std" => Extra::StandardError,
                "slopes" => Extra::Slopes,
                _ => Extra::Nothing,
            },
        };
        let (mut lists, wants_lists) = (Vec::new(), parts.extra == "contributions");
        let each = one_each(wants_lists.then_some(&mut lists), queries)?;
        let fits = options.fill(py, &[queries, targets.width(), model.depth()], |out, job| {
            ensure!(degree <= 2, "degree must be 0, 1 or 2, not {degree}");
            work(model, (out, each), job)
        })?;
        if wants_lists { end_to_end(py, &lists)?.into_py_any(py) } else { Ok(fits) }
    }
}
