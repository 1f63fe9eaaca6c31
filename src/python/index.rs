//! Growing and searching a collection.

use std::collections::HashMap;
use std::sync::Arc;

use numpy::{PyArray1, PyUntypedArray};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use super::arrays::{Fresh, as_matrix, check_rows, matrix, optional, slice, values_if};
use super::call::Options;
use super::filter::{Conditions, Filter, PySelection, ascending, numbers};
use super::metric::PyMetric;
use super::rows::{show_rows, stored_rows};
use super::sparse::PySparse;
use super::{Array, Object, saved};
use crate::collect::{Goal, Request};
use crate::collection::Collection;
use crate::data::StoredRows;
use crate::index::{Filtered, Index, Queries, Segment, kd, partitioned};
use crate::parallel::Job;
use crate::search::Search;

#[pyclass(frozen, name = "Index", module = "knnrs._knnrs")]
#[derive(Clone)]
pub struct PyIndex {
    collection: Collection,
    /// The collection, or its only segment.
    searched: Segment,
    filter: Option<Arc<Filter>>,
}

/// A query and its `k`.
type Traced = Option<(Vec<f64>, usize)>;
/// Each split's axis and value, each row's leaf, and the visited leaves.
type TreeParts = (Vec<(u64, f64)>, Vec<u32>, Vec<usize>);

/// An index and its queries, with the number of neighbours that each gets, or else their radii.
#[derive(FromPyObject)]
pub struct Neighborhoods<'py>(pub PyRef<'py, PyIndex>, Object<'py>, Option<usize>, Option<Array>);

impl Neighborhoods<'_> {
    pub fn search(&self, goal: fn(usize) -> Goal) -> PyResult<Search<'_>> {
        let Self(index, queries, k, radii) = self;
        index.search(queries, k.map_or(Goal::Within, goal), optional(queries.py(), radii)?)
    }
}

/// Dense or sparse rows, or for `None` the index's own.
fn as_queries<'a>(queries: &'a Object) -> PyResult<Queries<'a>> {
    Ok(match queries.cast::<PySparse>() {
        Ok(rows) => Queries::Sparse(&rows.get().0),
        Err(_) if queries.is_none() => Queries::Training,
        Err(_) => Queries::Dense(matrix(queries)?),
    })
}

impl From<Collection> for PyIndex {
    fn from(collection: Collection) -> Self {
        Self { searched: collection.simplest(), collection, filter: None }
    }
}

impl PyIndex {
    pub fn of(segment: Segment) -> Self {
        Collection::of(segment).into()
    }

    /// An index that wraps this one, with the same filter.
    fn wrapped(&self, wrapper: impl Index) -> Self {
        Self { filter: self.filter.clone(), ..Self::of(Arc::new(wrapper)) }
    }

    /// A search for the rows of `queries`, or if that is `None` for the index's own.
    pub fn search<'a>(
        &'a self,
        queries: &'a Object,
        goal: Goal,
        radii: &'a [f64],
    ) -> PyResult<Search<'a>> {
        let radii = if goal.k().is_some() { &[f64::INFINITY] } else { radii };
        self.checked(Request { queries: as_queries(queries)?, radii, ..goal.into() })
    }

    fn with_filter<'a>(&'a self, request: Request<'a>) -> Request<'a> {
        Request {
            filter: self.filter.as_deref().map_or(request.filter, Filter::borrowed),
            ..request
        }
    }

    fn checked<'a>(&'a self, request: Request<'a>) -> PyResult<Search<'a>> {
        Ok(Search::new(&*self.searched, self.with_filter(request))?)
    }
}

#[pymethods]
impl PyIndex {
    #[getter]
    pub fn shape(&self) -> (usize, usize) {
        (self.collection.info().rows, self.collection.info().width)
    }

    /// The number of rows in each segment.
    #[getter]
    fn sizes(&self) -> Vec<usize> {
        self.collection.sizes()
    }

    #[getter]
    fn row_size(&self) -> usize {
        self.collection.row_size()
    }

    #[getter]
    fn is_logarithmic(&self) -> bool {
        self.collection.info().is_logarithmic
    }

    fn segments_to_keep(&self, more: usize, pinned: usize, most: usize) -> usize {
        self.collection.segments_to_keep(more, pinned, most)
    }

    /// The rows of the segments after the first `kept`, and then any `more`.
    #[pyo3(signature = (kept=0, more=None))]
    fn rows(&self, py: Python, kept: usize, more: Option<Object>) -> PyResult<Array> {
        let more = more.as_ref().map(stored_rows).transpose()?;
        show_rows(py, py.detach(|| self.collection.rows_after(kept, more))?).map(Bound::unbind)
    }

    #[pyo3(signature = (kept, later, skipped=0))]
    fn followed_by(&self, kept: usize, later: &Self, skipped: usize) -> PyResult<Self> {
        Ok(self.collection.followed_by(kept, &later.collection, skipped)?.into())
    }

    fn rescored(&self, metric: &PyMetric) -> PyResult<Self> {
        Ok(self.collection.rescored(metric.0.sparse()?)?.into())
    }

    /// One segment of some ascending rows, in the first segment's buckets, if that can be had.
    fn refreshed(&self, rows: &Object, options: &Options) -> PyResult<Option<Self>> {
        let (py, rows) = (rows.py(), ascending(rows, self.shape().0)?);
        let first = &*self.collection.segments()[0];
        let kept = &rows[..rows.partition_point(|&row| (row as usize) < first.info().rows)];
        options.run(py, |job| match self.collection.take(&rows, job)? {
            StoredRows::Dense(all) => {
                Ok(partitioned::refresh(first, kept, all, job)?.map(Self::of))
            }
            StoredRows::Sparse(_) => Ok(None),
        })
    }

    /// The rows of each segment, and what it has built.
    fn export<'py>(
        &self,
        py: Python<'py>,
    ) -> PyResult<Vec<(Object<'py>, HashMap<String, Object<'py>>)>> {
        let each = |segment: &Segment| {
            let rows = show_rows(py, py.detach(|| segment.rows())?)?;
            Ok((rows, saved::export(py, Arc::clone(segment))?))
        };
        self.collection.segments().iter().map(each).collect()
    }

    /// Copies of some rows, given in ascending order.
    fn take(&self, rows: &Object, options: &Options) -> PyResult<Array> {
        let (py, rows) = (rows.py(), ascending(rows, self.shape().0)?);
        show_rows(py, options.run(py, |job| self.collection.take(&rows, job))?).map(Bound::unbind)
    }

    /// This index under a filter. `choices` gives the one of the `selections` that holds the rows
    /// which pass for each query, if there are several.
    #[pyo3(signature = (excluded, selections, choices=None, selecting=Vec::new(), thinning=Vec::new()))]
    fn filtered<'py>(
        &self,
        excluded: &Object,
        selections: Vec<PyRef<PySelection>>,
        choices: Option<Object>,
        selecting: Conditions<'py>,
        thinning: Conditions<'py>,
    ) -> PyResult<Self> {
        let (whole, rows) = (self.collection.simplest(), self.shape().0);
        let selections = Vec::from_iter(selections.iter().map(|one| Arc::clone(&one.0)));
        let last = selections.iter().filter_map(|one| one.last_row()).max().unwrap_or(0);
        check_rows("selected rows", rows.max(last as usize + 1), rows)?;
        let choices = choices.map_or(Ok(Vec::new()), |given| numbers(&given, selections.len()))?;
        let searched = Arc::new(Filtered::new(whole, selections, &choices)?);
        let filter = Some(Arc::new(Filter::new(excluded, [selecting, thinning], rows)?));
        Ok(Self { collection: self.collection.clone(), searched, filter })
    }

    /// This index, for these queries alone, with their `k` nearest rows and one more stored.
    fn cached(&self, queries: &Object, k: usize, ties: bool, options: &Options) -> PyResult<Self> {
        let goal = if ties { Goal::NearestWithTies(k) } else { Goal::Nearest(k) };
        let (search, index) = (self.search(queries, goal, &[])?, Arc::clone(&self.searched));
        Ok(self.wrapped(options.run(queries.py(), |job| search.one_further().cache(index, job))?))
    }

    /// A k-d tree's cells, and the leaves that it visits for a query and its `k`.
    fn describe_tree(&self, py: Python, search: Traced, options: &Options) -> PyResult<TreeParts> {
        let search = search.as_ref().map(|(query, k)| (&query[..], *k));
        let tree = options.run(py, |job| kd::describe(&*self.searched, search, job))?;
        let splits = tree.splits.iter().map(|split| (split.axis, split.value)).collect();
        Ok((splits, tree.leaves, tree.visited))
    }

    /// Returns `None` if the queries or `k` must be converted first. Checking that here, rather
    /// than in Python, matters to a call that takes a microsecond. A subclass may have a mask.
    fn nearest(
        &self,
        queries: &Object,
        k: &Object,
        with_distances: bool,
        options: &Options,
    ) -> PyResult<Option<Array>> {
        let py = queries.py();
        let is_plain = queries.is_exact_instance_of::<PyUntypedArray>();
        let (queries, is_vector) = match as_matrix(queries).filter(|_| is_plain) {
            Some((matrix, is_vector)) => (Queries::Dense(matrix), is_vector),
            None if queries.is_none() || queries.is_instance_of::<PySparse>() => {
                (as_queries(queries)?, false)
            }
            None => return Ok(None),
        };
        let Ok(k) = k.extract() else { return Ok(None) };
        let search = self.checked(Request { queries, ..Goal::Nearest(k).into() })?;
        let shape = &[search.len(), k][usize::from(is_vector)..];
        let mut distances = with_distances.then(|| Fresh::new(py, shape)).transpose()?;
        let mut rows = Fresh::new(py, shape)?;
        let outputs = (values_if(&mut distances), rows.values());
        options.run(py, |job| search.nearest(outputs.0, outputs.1, job))?;
        Ok(Some(match distances {
            Some(distances) => (distances.done(), rows.done()).into_py_any(py)?,
            None => rows.done(),
        }))
    }

    /// The distances and rows of the `k` nearest within the radii, padded where there are fewer.
    fn nearest_within(
        &self,
        queries: &Object,
        k: usize,
        radii: &Object,
        options: &Options,
    ) -> PyResult<(Array, Array)> {
        let (py, radii) = (queries.py(), slice(radii)?);
        let request = Request { queries: as_queries(queries)?, radii, ..Goal::Nearest(k).into() };
        let search = Search::padded(&*self.searched, self.with_filter(request))?;
        let shape = [search.len(), k];
        let (mut distances, mut rows) = (Fresh::new(py, &shape)?, Fresh::new(py, &shape)?);
        let outputs = (distances.values(), rows.values());
        options.run(py, |job| search.nearest(outputs.0, outputs.1, job))?;
        Ok((distances.done(), rows.done()))
    }

    /// The lists end to end, as in a CSR matrix: distances or `None`, rows, and starts.
    fn within(
        &self,
        queries: &Object,
        radii: &Object,
        with_distances: bool,
        nearest_first: bool,
        options: &Options,
    ) -> PyResult<(Option<Array>, Array, Array)> {
        let py = queries.py();
        let goal = if nearest_first { Goal::Within } else { Goal::WithinByRow };
        let search = self.search(queries, goal, slice(radii)?)?;
        let lists = options.run(py, |job| search.lists(with_distances, false, job))?;
        let shape = [lists.total()];
        let distances = || options.fill(py, &shape, |out, job| lists.write_distances(out, job));
        let distances = with_distances.then(distances).transpose()?;
        let rows = options.fill(py, &shape, |out, job| lists.write_rows(out, job))?;
        Ok((distances, rows, PyArray1::from_vec(py, lists.starts).into_any().unbind()))
    }

    /// Of the queries to their own runs of the `rows`, all end to end.
    fn distances(&self, queries: &Object, rows: &Object, options: &Options) -> PyResult<Array> {
        let search = self.search(queries, Goal::Count, &[0.0])?;
        let rows = numbers(rows, self.shape().0)?;
        check_rows("candidates", rows.len(), rows.len() / search.len().max(1) * search.len())?;
        options.fill(queries.py(), &[rows.len()], |out, job| search.distances(&rows, out, job))
    }

    fn warm(&self, py: Python, options: &Options) -> PyResult<()> {
        options.run(py, |job| self.collection.warm(job))
    }

    fn count(&self, queries: &Object, radii: &Object, options: &Options) -> PyResult<Array> {
        let search = self.search(queries, Goal::Count, slice(radii)?)?;
        options.fill(queries.py(), &[search.len()], |out, job| search.counts(out, job))
    }

    fn pairs(&self, py: Python, radius: f64, options: &Options) -> PyResult<Array> {
        let radii = [radius];
        let search = self.checked(Request { radii: &radii, ..Goal::WithinByRow.into() })?;
        let lists = options.run(py, |job| search.lists(false, true, job))?;
        let write = |out: &mut [i64], job: &Job| lists.write_pairs(out.as_chunks_mut().0, job);
        options.fill(py, &[lists.total(), 2], write)
    }
}
