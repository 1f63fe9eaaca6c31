//! Building and searching indexes.

use std::sync::Arc;

use numpy::{PyArray1, PyUntypedArray};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use super::Object;
use super::arrays::{
    BorrowedRows, Fresh, as_matrix, check_rows, matrix, show_rows, slice, values_if,
};
use super::call::{Options, call_back};
use super::metric::PyMetric;
use super::sparse::{PySparse, show_row};
use crate::collect::{Goal, Request};
use crate::data::{Domain, Rows};
use crate::error::Error;
use crate::index::inverted::Inverted;
use crate::index::kd::{self, SplitRule, TreeOptions};
use crate::index::{BruteForce, Distances, Given, Index, Queries, Stack, Whole};
use crate::metric::Points;
use crate::search::Search;

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct PyTreeOptions {
    leaf_size: Option<usize>,
    max_depth: Option<usize>,
    split: String,
    seed: u64,
    max_leaves: Option<usize>,
    eps: f64,
    periods: Vec<f64>,
}

#[pyclass(frozen, name = "Index", module = "knnrs._knnrs")]
pub struct PyIndex(pub Arc<dyn Index>);

/// Dense or sparse rows, or for `None` the index's own.
fn as_queries<'a>(queries: &'a Object) -> PyResult<Queries<'a>> {
    Ok(match queries.cast::<PySparse>() {
        Ok(rows) => Queries::Sparse(&rows.get().0),
        Err(_) if queries.is_none() => Queries::Training,
        Err(_) => Queries::Dense(matrix(queries)?),
    })
}

/// Asks a Python function for one query's distances. It is given the number of a training row, or
/// a dense row, or a sparse row's values and columns.
fn measure(
    py: Python,
    function: &Py<PyAny>,
    queries: Queries,
    query: usize,
    out: &mut [f64],
) -> PyResult<()> {
    let query = match queries {
        Queries::Training => query.into_bound_py_any(py)?,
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

impl PyIndex {
    /// A search for the rows of `queries`, or if that is `None` for the index's own.
    pub fn search<'a>(
        &'a self,
        queries: &'a Object,
        goal: Goal,
        radii: &'a [f64],
        options: &'a Options,
    ) -> PyResult<Search<'a>> {
        self.checked(queries.py(), as_queries(queries)?, goal, radii, options)
    }

    fn checked<'a>(
        &'a self,
        py: Python<'a>,
        queries: Queries<'a>,
        goal: Goal,
        radii: &'a [f64],
        options: &'a Options,
    ) -> PyResult<Search<'a>> {
        let radii = if goal.k().is_some() { &[f64::INFINITY] } else { radii };
        Ok(Search::new(&*self.0, queries, Request { goal, radii, filter: options.hidden(py)? })?)
    }
}

#[pymethods]
impl PyIndex {
    #[staticmethod]
    fn brute(rows: &Object, metric: &PyMetric, copy: bool, options: &Options) -> PyResult<Self> {
        let py = rows.py();
        if let Ok(rows) = rows.cast::<PySparse>() {
            let (rows, metric) = (Arc::clone(&rows.get().0), metric.0.sparse()?.clone());
            return Ok(Self(Arc::new(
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
            Ok(Self(Arc::new(BruteForce::new(rows, metric))))
        })
    }

    #[staticmethod]
    fn kd_tree(
        rows: &Object,
        metric: &PyMetric,
        tree: PyTreeOptions,
        options: &Options,
    ) -> PyResult<Self> {
        let matrix = matrix(rows)?;
        let PyTreeOptions { leaf_size, max_depth, split, seed, max_leaves, eps, periods } = tree;
        let usual = TreeOptions::default();
        let tree = TreeOptions {
            leaf_size: leaf_size.unwrap_or(usual.leaf_size),
            max_depth: max_depth.unwrap_or(usual.max_depth),
            split: SplitRule::named(&split)?,
            seed,
            max_leaves,
            eps,
            periods,
        };
        Ok(Self(
            options
                .run(rows.py(), |job| kd::build(matrix, metric.fitted(matrix, job)?, tree, job))?
                .into(),
        ))
    }

    /// From the dense or sparse distances between the training rows.
    #[staticmethod]
    fn precomputed(table: &Object, options: &Options) -> PyResult<Self> {
        let (py, graph, domain) = (table.py(), table.cast::<PySparse>(), Given::domain("X"));
        let (shape, distances) = if let Ok(graph) = graph.map(|graph| &graph.get().0) {
            options.run(py, |job| domain.check_sparse(graph, job))?;
            ((graph.rows(), graph.width), Distances::Graph(Arc::clone(graph)))
        } else {
            let matrix = matrix(table)?;
            (
                (matrix.rows(), matrix.width()),
                Distances::Table(options.run(py, |job| domain.copy(matrix, job))?),
            )
        };
        if shape.0 != shape.1 {
            return Err(Error::Invalid(format!(
                "Precomputed matrix must be square, but X has the shape {shape:?}"
            ))
            .into());
        }
        Ok(Self(Arc::new(Given { shape, distances })))
    }

    /// An index whose distances come from `function`, as [`measure`] calls it.
    #[staticmethod]
    fn custom(
        rows: &Object,
        function: Py<PyAny>,
        has_missing: bool,
        options: &Options,
    ) -> PyResult<Self> {
        let measure = Box::new(move |queries: Queries, query, out: &mut [f64]| {
            call_back(|py| measure(py, &function, queries, query, out))
        });
        let queries = as_queries(rows)?;
        let shape = queries.shape().unwrap_or_default();
        let index = Given { shape, distances: Distances::Function { measure, has_missing } };
        let domain = Domain { name: "X", ..index.rules().domain };
        options.run(rows.py(), |job| queries.check(domain, job))?;
        Ok(Self(Arc::new(index)))
    }

    /// This index, for training rows as queries, each without the rows of its own group.
    fn other_groups(&self, groups: &Object, largest: usize) -> PyResult<Self> {
        let groups = slice::<i64>(groups)?.to_vec();
        check_rows("groups", groups.len(), self.0.shape().0)?;
        let (index, largest) = (Arc::clone(&self.0), largest.max(1));
        Ok(Self(Arc::new(crate::index::OtherGroups { index, groups, largest })))
    }

    /// The layers as one index. `rows` are all of theirs, if those are to be the queries.
    #[staticmethod]
    fn stack(layers: Vec<Py<Self>>, rows: &Object) -> PyResult<Self> {
        let whole = match rows.cast::<PySparse>() {
            Ok(rows) => Some(Whole::Sparse(Arc::clone(&rows.get().0))),
            Err(_) if rows.is_none() => None,
            Err(_) => Some(Whole::Dense(Arc::new(BorrowedRows::new(rows)?))),
        };
        Ok(Self(Arc::new(Stack::new(
            layers.iter().map(|layer| Arc::clone(&layer.get().0)).collect(),
            whole,
        )?)))
    }

    #[getter]
    pub fn shape(&self) -> (usize, usize) {
        self.0.shape()
    }

    fn rows<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        show_rows(py, py.detach(|| self.0.rows())?)
    }

    /// Returns `None` if the queries or `k` must be converted first. Checking that here, rather
    /// than in Python, matters to a call that takes a microsecond. A subclass may have a mask.
    fn nearest<'py>(
        &self,
        queries: &Object<'py>,
        k: &Object,
        with_distances: bool,
        options: &Options,
    ) -> PyResult<Option<Object<'py>>> {
        let py = queries.py();
        let (queries, is_vector) =
            match as_matrix(queries).filter(|_| queries.is_exact_instance_of::<PyUntypedArray>()) {
                Some((matrix, is_vector)) => (Queries::Dense(matrix), is_vector),
                None if queries.is_none() || queries.is_instance_of::<PySparse>() => {
                    (as_queries(queries)?, false)
                }
                None => return Ok(None),
            };
        let Ok(k) = k.extract() else { return Ok(None) };
        let search = self.checked(py, queries, Goal::Nearest(k), &[], options)?;
        let shape = &[search.len(), k][usize::from(is_vector)..];
        let mut distances = with_distances.then(|| Fresh::new(py, shape)).transpose()?;
        let mut rows = Fresh::new(py, shape)?;
        let outputs = (values_if(&mut distances), rows.values());
        options.run(py, |job| search.nearest(outputs.0, outputs.1, job))?;
        Ok(Some(match distances {
            Some(distances) => (distances.done(), rows.done()).into_bound_py_any(py)?,
            None => rows.done(),
        }))
    }

    /// The lists end to end, as in a CSR matrix: distances or `None`, rows, and starts.
    fn within<'py>(
        &self,
        queries: &Object<'py>,
        radii: &Object,
        with_distances: bool,
        nearest_first: bool,
        options: &Options,
    ) -> PyResult<(Option<Object<'py>>, Object<'py>, Object<'py>)> {
        let py = queries.py();
        let goal = if nearest_first { Goal::Within } else { Goal::WithinByRow };
        let search = self.search(queries, goal, slice(radii)?, options)?;
        let lists = options.run(py, |job| search.lists(with_distances, false, job))?;
        let mut distances = with_distances.then(|| Fresh::new(py, &[lists.total()])).transpose()?;
        let mut rows = Fresh::new(py, &[lists.total()])?;
        let outputs = (values_if(&mut distances), rows.values());
        options.run(py, |job| {
            if with_distances {
                lists.write_distances(outputs.0, job)?;
            }
            lists.write_rows(outputs.1, job)
        })?;
        let starts = PyArray1::from_vec(py, lists.starts).into_any();
        Ok((distances.map(Fresh::done), rows.done(), starts))
    }

    /// The `k` nearest rows, and one more if there is one, stored so as to stand in for this index.
    fn record(
        &self,
        queries: &Object,
        k: usize,
        with_ties: bool,
        options: &Options,
    ) -> PyResult<Self> {
        let goal = if with_ties { Goal::NearestWithTies(k) } else { Goal::Nearest(k) };
        let search = self.search(queries, goal, &[], options)?.one_further();
        Ok(Self(Arc::new(options.run(queries.py(), |job| search.record(job))?)))
    }

    fn count<'py>(
        &self,
        queries: &Object<'py>,
        radii: &Object,
        options: &Options,
    ) -> PyResult<Object<'py>> {
        let search = self.search(queries, Goal::Count, slice(radii)?, options)?;
        let mut counts = Fresh::new(queries.py(), &[search.len()])?;
        let out = counts.values();
        options.run(queries.py(), |job| search.counts(out, job))?;
        Ok(counts.done())
    }

    fn pairs<'py>(&self, py: Python<'py>, radius: f64, options: &Options) -> PyResult<Object<'py>> {
        let radii = [radius];
        let search = self.checked(py, Queries::Training, Goal::WithinByRow, &radii, options)?;
        let lists = options.run(py, |job| search.lists(false, true, job))?;
        let mut pairs = Fresh::<i64>::new(py, &[lists.total(), 2])?;
        let out = pairs.values().as_chunks_mut().0;
        options.run(py, |job| lists.write_pairs(out, job))?;
        Ok(pairs.done())
    }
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
