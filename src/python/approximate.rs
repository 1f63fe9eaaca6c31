//! Building LSH tables and k-d forests.

use pyo3::prelude::*;

use super::arrays::{matrix, slice};
use super::call::Options;
use super::index::PyIndex;
use super::metric::PyMetric;
use super::rows::NewRows;
use super::saved;
use super::{Array, Object, named};
use crate::data::Linear;
use crate::index::partitioned::{self, *};
use crate::metric::Bound;

/// Weights with a row for each output, and offsets.
type Map<'py> = (Object<'py>, Object<'py>);
/// An index, and its tuning unless it is exact.
type Built = (PyIndex, Option<PyTuned>);

fn linear((weights, offsets): &Map) -> PyResult<Linear> {
    Ok(Linear::new(slice(weights)?, slice(offsets)?)?)
}

/// [`Tuned`] as the dict that is stored.
#[derive(Clone, FromPyObject, IntoPyObject)]
#[pyo3(from_item_all)]
pub struct PyTuned {
    copies: usize,
    spread_share: f32,
    probes: Vec<[usize; 2]>,
    recall: f64,
    #[pyo3(default)]
    ignores_copies: bool,
}

impl From<Tuned> for PyTuned {
    fn from(Tuned { copies, spread_share, probes, recall, ignores_copies }: Tuned) -> Self {
        Self { copies, spread_share, probes, recall, ignores_copies }
    }
}

impl From<PyTuned> for Tuned {
    fn from(PyTuned { copies, spread_share, probes, recall, ignores_copies }: PyTuned) -> Self {
        Self { copies, spread_share, probes, recall, ignores_copies }
    }
}

/// Rows to divide, a recall to tune for, and any tuning that was stored.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Training<'py> {
    rows: Object<'py>,
    metric: PyRef<'py, PyMetric>,
    recall: f64,
    k: usize,
    probes: Option<usize>,
    storage: String,
    random_state: u64,
    tuned: Option<PyTuned>,
    built: Option<saved::Built<'py>>,
}

fn build(training: Training, scheme: Scheme, options: &Options) -> PyResult<Built> {
    use Storage::*;
    let Training { rows, metric, recall, k, probes, storage, random_state: seed, tuned, built } =
        training;
    let new = NewRows::of(&rows)?;
    let choices = [("all", AllTables), ("first", FirstTables), ("nearest", Nearest)];
    let (matrix, metric, storage) =
        (matrix(&rows)?, &*metric, named("storage", &storage, &choices)?);
    let target = RecallTarget { recall, k, probes, storage, seed };
    if let (Some(built), Some(tuned)) = (built, &tuned) {
        let (own, mut arrays, metric) = (built.rows(&rows)?, built.arrays()?, metric.0.dense()?);
        let import = || {
            partitioned::import(own, metric, scheme, (target, tuned.clone().into()), &mut arrays)
        };
        let index = rows.py().detach(import)?;
        return Ok((PyIndex::of(index), Some(tuned.clone())));
    }
    let (index, tuned) = options.run(rows.py(), |job| {
        let metric = metric.fitted(matrix, job)?;
        let rows = new.kept(metric.domain.without_limits(), job)?;
        partitioned::build(rows, metric, scheme, (target, tuned.map(Into::into)), job)
    })?;
    Ok((PyIndex::of(index), tuned.map(Into::into)))
}

#[pyclass(frozen, name = "Hashes", module = "knnrs._knnrs")]
pub struct PyHashes(Hashes);

#[pymethods]
impl PyHashes {
    /// `width` is that of a p-stable slab. `shape` is the tables, and the outputs of one hash.
    #[new]
    fn new(
        maps: (Option<Map>, Map),
        family: &str,
        width: f64,
        shape: [usize; 2],
    ) -> PyResult<Self> {
        let choices = [
            ("hyperplane", Family::Hyperplane),
            ("pstable", Family::Stable(width)),
            ("coordinate", Family::Coordinate),
            ("cross_polytope", Family::CrossPolytope(shape[1].max(1))),
        ];
        let maps = (maps.0.as_ref().map(linear).transpose()?, linear(&maps.1)?);
        Ok(Self(Hashes::new(maps, named("family", family, &choices)?, shape[0])?))
    }

    fn hash(&self, rows: &Object, metric: &PyMetric, options: &Options) -> PyResult<Array> {
        let (hashes, points) = (&self.0, metric.points(rows)?);
        let shape = [points.matrix.rows(), hashes.tables, hashes.per_table];
        options.fill(rows.py(), &shape, |out, job| {
            points.metric.domain.without_limits().check(points.matrix, job)?;
            map_points(points, out, hashes.nanoseconds(), job, |point, out, scratch| {
                hashes.hash(job.level, point, out, scratch)
            })
        })
    }

    fn build(&self, training: Training, options: &Options) -> PyResult<Built> {
        build(training, Scheme::Hashing(self.0.clone()), options)
    }
}

/// `trees` are the reduction, each tree's rotation, and the most rows in a leaf.
#[pyfunction]
pub fn forest_index(
    training: Training,
    trees: (Map, Vec<Map>, usize),
    options: &Options,
) -> PyResult<Built> {
    let (reduction, rotations) = (linear(&trees.0)?, trees.1.iter().map(linear));
    let rotations = rotations.collect::<PyResult<_>>()?;
    build(training, Scheme::Trees { reduction, rotations, leaf_size: trees.2 }, options)
}

/// The coordinates in which the metric compares some rows. Fails if probing can't serve the metric.
#[pyfunction]
pub fn coordinates(rows: &Object, metric: &PyMetric, options: &Options) -> PyResult<Array> {
    let points = metric.points(rows)?;
    if !matches!(points.metric.bound, Bound::Bits(_)) {
        partitioned::Centroids::check(points.metric)?;
    }
    options.fill(rows.py(), &[points.matrix.rows(), points.axes()], |out, job| {
        map_points(points, out, 10.0 + points.width() as f64, job, |point, out, _: &mut ()| {
            out.copy_from_slice(&point[..out.len()])
        })
    })
}
