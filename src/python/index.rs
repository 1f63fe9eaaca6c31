//! Growing and searching a collection.

use std::sync::Arc;

use numpy::{PyArray1, PyUntypedArray};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use super::Object;
use super::arrays::{Fresh, as_matrix, check_rows, matrix, slice, values_if};
use super::call::Options;
use super::rows::{show_rows, stored_rows};
use super::sparse::PySparse;
use crate::collect::{Goal, Request, RowFilter};
use crate::collection::Collection;
use crate::index::{Index, OtherGroups, Queries, kd};
use crate::search::Search;

#[pyclass(frozen, name = "Index", module = "knnrs._knnrs")]
pub struct PyIndex {
    collection: Collection,
    /// A flag for each row that is nobody's neighbour, and the number of those.
    excluded: Option<Arc<(Py<PyAny>, usize)>>,
}

/// Each split's axis and value, each row's leaf, and the visited leaves.
type TreeParts = (Vec<(u32, f64)>, Vec<u32>, Vec<usize>);

/// Dense or sparse rows, or for `None` the index's own.
fn as_queries<'a>(queries: &'a Object) -> PyResult<Queries<'a>> {
    Ok(match queries.cast::<PySparse>() {
        Ok(rows) => Queries::Sparse(&rows.get().0),
        Err(_) if queries.is_none() => Queries::Training,
        Err(_) => Queries::Dense(matrix(queries)?),
    })
}

impl PyIndex {
    pub fn of(segment: Arc<dyn Index>) -> Self {
        Self { collection: Collection::of(segment), excluded: None }
    }

    /// An index that wraps this one, with the same filter.
    fn wrapped(&self, wrapper: impl Index) -> Self {
        Self { excluded: self.excluded.clone(), ..Self::of(Arc::new(wrapper)) }
    }

    /// A search for the rows of `queries`, or if that is `None` for the index's own.
    pub fn search<'a>(
        &'a self,
        queries: &'a Object,
        goal: Goal,
        radii: &'a [f64],
    ) -> PyResult<Search<'a>> {
        self.checked(queries.py(), as_queries(queries)?, goal, radii)
    }

    fn checked<'a>(
        &'a self,
        py: Python<'a>,
        queries: Queries<'a>,
        goal: Goal,
        radii: &'a [f64],
    ) -> PyResult<Search<'a>> {
        let mut request = Request::from(goal);
        if goal.k().is_none() {
            request.radii = radii;
        }
        if let Some((flags, count)) = self.excluded.as_deref() {
            request.filter = RowFilter::excluding(slice(flags.bind(py))?, *count);
        }
        Ok(Search::new(self.collection.simplest(), queries, request)?)
    }
}

#[pymethods]
impl PyIndex {
    #[getter]
    pub fn shape(&self) -> (usize, usize) {
        self.collection.shape()
    }

    /// The number of rows in each segment.
    #[getter]
    fn sizes(&self) -> Vec<usize> {
        self.collection.sizes()
    }

    fn segments_to_keep(&self, more: usize, pinned: usize) -> usize {
        self.collection.segments_to_keep(more, pinned)
    }

    /// The rows of the segments after the first `kept`, and then any `more`.
    #[pyo3(signature = (kept=0, more=None))]
    fn rows<'py>(
        &self,
        py: Python<'py>,
        kept: usize,
        more: Option<Object>,
    ) -> PyResult<Object<'py>> {
        let more = more.as_ref().map(stored_rows).transpose()?;
        show_rows(py, py.detach(|| self.collection.rows_after(kept, more))?)
    }

    fn followed_by(&self, kept: usize, later: &Self) -> PyResult<Self> {
        Ok(Self {
            collection: self.collection.followed_by(kept, &later.collection)?,
            excluded: None,
        })
    }

    /// This index, without the `count` rows that are flagged.
    fn excluding(&self, flags: Object, count: usize) -> PyResult<Self> {
        check_rows("flags", flags.len()?, self.shape().0)?;
        let excluded = Some(Arc::new((flags.unbind(), count)));
        Ok(Self { collection: self.collection.clone(), excluded })
    }

    /// This index, for training rows as queries, each without the rows of its own group.
    fn other_groups(&self, groups: &Object, largest: usize) -> PyResult<Self> {
        let groups = slice::<i64>(groups)?.to_vec();
        check_rows("groups", groups.len(), self.shape().0)?;
        let (index, largest) = (Arc::new(self.collection.clone()), largest.max(1));
        Ok(self.wrapped(OtherGroups { index, groups, largest }))
    }

    /// This index, for these queries alone, with their `k` nearest rows and one more stored.
    fn cached(
        &self,
        queries: &Object,
        k: usize,
        with_ties: bool,
        options: &Options,
    ) -> PyResult<Self> {
        let goal = if with_ties { Goal::NearestWithTies(k) } else { Goal::Nearest(k) };
        let (search, index) = (self.search(queries, goal, &[])?, Arc::new(self.collection.clone()));
        Ok(self.wrapped(options.run(queries.py(), |job| search.one_further().cache(index, job))?))
    }

    /// A k-d tree's cells, and the leaves that it visits for a query and its `k`.
    fn describe_tree(
        &self,
        py: Python,
        search: Option<(Vec<f64>, usize)>,
        options: &Options,
    ) -> PyResult<TreeParts> {
        let search = search.as_ref().map(|(query, k)| (&query[..], *k));
        let tree = options.run(py, |job| kd::describe(self.collection.simplest(), search, job))?;
        let splits = tree.splits.iter().map(|split| (split.axis, split.value)).collect();
        Ok((splits, tree.leaves, tree.visited))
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
        let search = self.checked(py, queries, Goal::Nearest(k), &[])?;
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
        let search = self.search(queries, goal, slice(radii)?)?;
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

    fn count<'py>(
        &self,
        queries: &Object<'py>,
        radii: &Object,
        options: &Options,
    ) -> PyResult<Object<'py>> {
        let search = self.search(queries, Goal::Count, slice(radii)?)?;
        let mut counts = Fresh::new(queries.py(), &[search.len()])?;
        let out = counts.values();
        options.run(queries.py(), |job| search.counts(out, job))?;
        Ok(counts.done())
    }

    fn pairs<'py>(&self, py: Python<'py>, radius: f64, options: &Options) -> PyResult<Object<'py>> {
        let radii = [radius];
        let search = self.checked(py, Queries::Training, Goal::WithinByRow, &radii)?;
        let lists = options.run(py, |job| search.lists(false, true, job))?;
        let mut pairs = Fresh::<i64>::new(py, &[lists.total(), 2])?;
        let out = pairs.values().as_chunks_mut().0;
        options.run(py, |job| lists.write_pairs(out, job))?;
        Ok(pairs.done())
    }
}
