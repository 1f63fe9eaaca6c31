//! Building the exact indexes. Each function makes a collection of one segment.

use std::sync::Arc;

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use super::arrays::{Fresh, check_rows, matrix, slice};
use super::call::{Options, call_back};
use super::index::PyIndex;
use super::metric::PyMetric;
use super::rows::{BorrowedRows, NewRows, stored_rows};
use super::saved::Built;
use super::sparse::{PySparse, show_entries};
use super::{Object, named};
use crate::data::Rows;
use crate::index::inverted::Inverted;
use crate::index::kd::{self, SplitRule, TreeOptions};
use crate::index::{ExternalDistances, Flat, Queries};

/// Brute force for dense rows, and an inverted index for sparse ones.
#[pyfunction]
#[pyo3(signature = (rows, metric, copy, options, built=None))]
pub fn flat_index(
    rows: &Object,
    metric: &PyMetric,
    copy: bool,
    options: &Options,
    built: Option<Built>,
) -> PyResult<PyIndex> {
    let py = rows.py();
    if let Ok(rows) = rows.cast::<PySparse>() {
        let (rows, metric) = (Arc::clone(&rows.get().0), metric.0.sparse()?.clone());
        let arrays = built.map(|built| built.arrays()).transpose()?;
        let index = options.run(py, |job| match arrays {
            None => Inverted::new(rows, metric, "X", job),
            Some(mut arrays) => Inverted::import(rows, metric, &mut arrays, job),
        })?;
        return Ok(PyIndex::of(Arc::new(index)));
    }
    if let Some(built) = built {
        let (rows, mut arrays, metric) = (built.rows(rows)?, built.arrays()?, metric.0.dense()?);
        let import = || Flat::import(rows, metric, &mut arrays);
        return Ok(PyIndex::of(Arc::new(py.detach(import)?)));
    }
    let (matrix, new) = (matrix(rows)?, NewRows::of(rows)?);
    let borrowed = (!copy).then(|| BorrowedRows::new(rows)).transpose()?;
    options.run(py, |job| {
        let metric = metric.fitted(matrix, job)?;
        let domain = metric.domain.without_limits();
        let rows: Arc<dyn Rows> = match borrowed {
            Some(rows) => domain.check(matrix, job).map(|()| Arc::new(rows))?,
            None => new.kept(domain, job)?,
        };
        Ok(PyIndex::of(Arc::new(Flat::new(rows, metric))))
    })
}

/// The options of `knnrs.KDTree`.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct TreeParams {
    leaf_size: Option<usize>,
    max_depth: Option<usize>,
    max_leaves: Option<usize>,
    split: String,
    eps: f64,
    boxsize: Option<Vec<f64>>,
    random_state: u64,
}

#[pyfunction]
#[pyo3(signature = (rows, metric, given, options, built=None))]
pub fn tree_index(
    rows: &Object,
    metric: &PyMetric,
    given: TreeParams,
    options: &Options,
    built: Option<Built>,
) -> PyResult<PyIndex> {
    use SplitRule::*;
    let (matrix, rules) =
        (matrix(rows)?, [("spread", Spread), ("random", Random), ("cycle", Cycle)]);
    let tree = TreeOptions {
        leaf_size: given.leaf_size.unwrap_or(TreeOptions::default().leaf_size),
        max_depth: given.max_depth.unwrap_or(usize::MAX),
        split: named("split", &given.split, &rules)?,
        seed: given.random_state,
        max_leaves: given.max_leaves,
        eps: given.eps,
        periods: given.boxsize.unwrap_or_default(),
    };
    if let Some(built) = built {
        let (own, mut arrays, metric) = (built.rows(rows)?, built.arrays()?, metric.0.dense()?);
        let import = || kd::import(own, metric, tree, &mut arrays);
        return Ok(PyIndex::of(rows.py().detach(import)?));
    }
    options.run(rows.py(), |job| {
        kd::build(matrix, metric.fitted(matrix, job)?, tree, job).map(PyIndex::of)
    })
}

/// From the dense or sparse distances between the training rows.
#[pyfunction]
pub fn precomputed_index(table: &Object, options: &Options) -> PyResult<PyIndex> {
    let rows = stored_rows(table)?;
    let index = options.run(table.py(), |job| ExternalDistances::precomputed(rows, job))?;
    Ok(PyIndex::of(Arc::new(index)))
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
        call_back(|py| measure(function.bind(py), queries, query, out))
    });
    let (py, rows) = (rows.py(), stored_rows(rows)?);
    let index =
        options.run(py, |job| ExternalDistances::measured(rows, measure, has_missing, job))?;
    Ok(PyIndex::of(Arc::new(index)))
}

/// Asks a Python function for one query's distances. It is given a dense row,
/// or a sparse row's values and columns.
fn measure(function: &Object, queries: Queries, query: usize, out: &mut [f64]) -> PyResult<()> {
    let py = function.py();
    let query = match queries {
        Queries::Training => unreachable!("see `needs_own_rows`"),
        Queries::Sparse(rows) => show_entries(py, rows.row(query))?.into_py_any(py)?,
        Queries::Dense(matrix) => Fresh::of(py, matrix.take(&[query])?.into_iter())?,
    };
    let distances = function.call1((query,))?;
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
    let points = metric.points(rows)?;
    options.run(rows.py(), |job| crate::index::prefers_tree(points, k, job))
}
