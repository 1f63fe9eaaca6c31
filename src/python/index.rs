//! Growing and searching a collection.

use std::sync::Arc;

use numpy::{PyArray1, PyUntypedArray};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use super::arrays::{Fresh, as_matrix, check_rows, matrix, optional, slice, values_if};
use super::call::Options;
use super::rows::{show_rows, stored_rows};
use super::sparse::PySparse;
use super::{Array, Object};
use crate::collect::{Goal, Request, RowFilter};
use crate::collection::Collection;
use crate::index::{Index, OtherGroups, Queries, Segment, kd};
use crate::parallel::Job;
use crate::search::Search;

#[pyclass(frozen, name = "Index", module = "knnrs._knnrs")]
#[derive(Clone)]
pub struct PyIndex {
    collection: Collection,
    /// The collection, or its only segment.
    searched: Segment,
    /// A flag for each row that is nobody's neighbour, and the number of those.
    excluded: Option<Arc<(Py<PyAny>, usize)>>,
}

/// A query and its `k`.
type Traced = Option<(Vec<f64>, usize)>;
/// Each split's axis and value, each row's leaf, and the visited leaves.
type TreeParts = (Vec<(u32, f64)>, Vec<u32>, Vec<usize>);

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

impl PyIndex {
    pub fn of(segment: Segment) -> Self {
        Self { collection: Collection::of(Arc::clone(&segment)), searched: segment, excluded: None }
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
        let radii = if goal.k().is_some() { &[f64::INFINITY] } else { radii };
        self.checked(queries.py(), Request { queries: as_queries(queries)?, radii, ..goal.into() })
    }

    fn checked<'a>(&'a self, py: Python<'a>, mut request: Request<'a>) -> PyResult<Search<'a>> {
        if let Some((flags, count)) = self.excluded.as_deref() {
            request.filter = RowFilter { excluded: slice(flags.bind(py))?, count: *count };
        }
        Ok(Search::new(&*self.searched, request)?)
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

    fn segments_to_keep(&self, more: usize, pinned: usize) -> usize {
        self.collection.segments_to_keep(more, pinned)
    }

    /// The rows of the segments after the first `kept`, and then any `more`.
    #[pyo3(signature = (kept=0, more=None))]
    fn rows(&self, py: Python, kept: usize, more: Option<Object>) -> PyResult<Array> {
        let more = more.as_ref().map(stored_rows).transpose()?;
        show_rows(py, py.detach(|| self.collection.rows_after(kept, more))?).map(Bound::unbind)
    }

    fn followed_by(&self, kept: usize, later: &Self) -> PyResult<Self> {
        let collection = self.collection.followed_by(kept, &later.collection)?;
        Ok(Self { searched: collection.simplest(), collection, excluded: None })
    }

    /// This index, without the `count` rows that are flagged.
    fn excluding(&self, flags: Object, count: usize) -> PyResult<Self> {
        check_rows("flags", flags.len()?, self.shape().0)?;
        let excluded = Some(Arc::new((flags.unbind(), count)));
        Ok(Self { excluded, ..self.clone() })
    }

    /// This index, for training rows as queries, each without the rows of its own group.
    fn other_groups(&self, groups: &Object, largest: usize) -> PyResult<Self> {
        let groups = slice::<i64>(groups)?.to_vec();
        check_rows("groups", groups.len(), self.shape().0)?;
        let (index, largest) = (Arc::clone(&self.searched), largest.max(1));
        Ok(self.wrapped(OtherGroups { index, groups, largest }))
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
        let search = self.checked(py, Request { queries, ..Goal::Nearest(k).into() })?;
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

    fn count(&self, queries: &Object, radii: &Object, options: &Options) -> PyResult<Array> {
        let search = self.search(queries, Goal::Count, slice(radii)?)?;
        options.fill(queries.py(), &[search.len()], |out, job| search.counts(out, job))
    }

    fn pairs(&self, py: Python, radius: f64, options: &Options) -> PyResult<Array> {
        let radii = [radius];
        let search = self.checked(py, Request { radii: &radii, ..Goal::WithinByRow.into() })?;
        let lists = options.run(py, |job| search.lists(false, true, job))?;
        let write = |out: &mut [i64], job: &Job| lists.write_pairs(out.as_chunks_mut().0, job);
        options.fill(py, &[lists.total(), 2], write)
    }
}
