//! Building the exact indexes. Each function makes a collection of one segment.

use std::sync::Arc;

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use super::Object;
use super::arrays::{Fresh, check_rows, matrix, slice};
use super::call::{Options, call_back};
use super::index::PyIndex;
use super::metric::PyMetric;
use super::rows::{BorrowedRows, stored_rows};
use super::sparse::{PySparse, show_row};
use crate::data::Rows;
use crate::index::inverted::Inverted;
use crate::index::kd::{self, SplitRule, TreeOptions};
use crate::index::{ExternalDistances, Flat, Queries};
use crate::metric::Points;

/// Brute force for dense rows, and an inverted index for sparse ones.
#[pyfunction]
pub fn flat_index(
    rows: &Object,
    metric: &PyMetric,
    copy: bool,
    options: &Options,
) -> PyResult<PyIndex> {
    let py = rows.py();
    if let Ok(rows) = rows.cast::<PySparse>() {
        let (rows, metric) = (Arc::clone(&rows.get().0), metric.0.sparse()?.clone());
        return Ok(PyIndex::of(Arc::new(
            options.run(py, |job| Inverted::new(rows, metric, "X", job))?,
        )));
    }
    let matrix = matrix(rows)?;
    let borrowed = (!copy).then(|| BorrowedRows::new(rows)).transpose()?;
    options.run(py, |job| {
        let metric = metric.fitted(matrix, job)?;
        let domain = metric.domain.without_limits();
        let rows: Arc<dyn Rows> = match borrowed {
            Some(rows) => domain.check(matrix, job).map(|()| Arc::new(rows))?,
            None => domain.copy(matrix, job)?,
        };
        Ok(PyIndex::of(Arc::new(Flat::new(rows, metric))))
    })
}

#[pyfunction]
#[pyo3(signature = (
    rows, metric, options, *, leaf_size=None, max_depth=None, max_leaves=None, split="spread",
    eps=0.0, boxsize=None, random_state=0
))]
#[allow(clippy::too_many_arguments)]
pub fn tree_index(
    rows: &Object,
    metric: &PyMetric,
    options: &Options,
    leaf_size: Option<usize>,
    max_depth: Option<usize>,
    max_leaves: Option<usize>,
    split: &str,
    eps: f64,
    boxsize: Option<Vec<f64>>,
    random_state: u64,
) -> PyResult<PyIndex> {
    let (matrix, usual) = (matrix(rows)?, TreeOptions::default());
    let tree = TreeOptions {
        leaf_size: leaf_size.unwrap_or(usual.leaf_size),
        max_depth: max_depth.unwrap_or(usual.max_depth),
        split: SplitRule::named(split)?,
        seed: random_state,
        max_leaves,
        eps,
        periods: boxsize.unwrap_or_default(),
    };
    let built =
        options.run(rows.py(), |job| kd::build(matrix, metric.fitted(matrix, job)?, tree, job));
    Ok(PyIndex::of(built?.into()))
}

/// From the dense or sparse distances between the training rows.
#[pyfunction]
pub fn precomputed_index(table: &Object, options: &Options) -> PyResult<PyIndex> {
    let rows = stored_rows(table)?;
    Ok(PyIndex::of(Arc::new(
        options.run(table.py(), |job| ExternalDistances::precomputed(rows, job))?,
    )))
}

/// An index whose distances come from `function`. Dense rows are borrowed.
#[pyfunction]
pub fn function_index(
    rows: &Object,
    function: Py<PyAny>,
    has_missing: bool,
    options: &Options,
) -> PyResult<PyIndex> {
    let measure = Box::new(move |queries: Queries, query, out: &mut [f64]| {
        call_back(|py| measure(py, &function, queries, query, out))
    });
    let (py, rows) = (rows.py(), stored_rows(rows)?);
    let index =
        options.run(py, |job| ExternalDistances::measured(rows, measure, has_missing, job))?;
    Ok(PyIndex::of(Arc::new(index)))
}

/// Asks a Python function for one query's distances. It is given a dense row,
/// or a sparse row's values and columns.
fn measure(
    py: Python,
    function: &Py<PyAny>,
    queries: Queries,
    query: usize,
    out: &mut [f64],
) -> PyResult<()> {
    let query = match queries {
        Queries::Training => unreachable!("see `needs_own_rows`"),
        Queries::Sparse(rows) => show_row(py, rows, query)?.into_bound_py_any(py)?,
        Queries::Dense(matrix) => {
            let mut row = Fresh::new(py, &[matrix.width()])?;
            matrix.read(query, row.values());
            row.done()
        }
    };
    let distances = function.bind(py).call1((query,))?;
    let distances = slice(&distances)?;
    check_rows("distances", distances.len(), out.len())?;
    out.copy_from_slice(distances);
    Ok(())
}

/// Whether a k-d tree would find `k` neighbours among these rows sooner than brute force.
#[pyfunction]
pub fn prefers_tree(
    rows: &Object,
    metric: &PyMetric,
    k: usize,
    options: &Options,
) -> PyResult<bool> {
    let points = Points { matrix: matrix(rows)?, metric: metric.0.dense()? };
    options.run(rows.py(), |job| crate::index::prefers_tree(points, k, job))
}
