//! Building LSH tables and k-d forests.

use pyo3::prelude::*;

use super::Object;
use super::arrays::{Fresh, matrix, slice};
use super::call::Options;
use super::index::PyIndex;
use super::metric::PyMetric;
use crate::data::Linear;
use crate::index::partitioned::{
    self, Family, Hashes, RecallTarget, Scheme, Storage, Tuned, map_points,
};
use crate::metric::Points;

/// Weights with a row for each output, and offsets.
type Map<'py> = (Object<'py>, Object<'py>);
/// An index, and its tuning unless it is exact.
type Built = (PyIndex, Option<PyTuned>);

fn linear((weights, offsets): &Map) -> PyResult<Linear> {
    Ok(Linear::new(slice(weights)?, slice(offsets)?)?)
}

/// [`Tuned`] as the dict that is stored.
#[derive(FromPyObject, IntoPyObject)]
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

/// A recall to tune for, and any tuning that was stored.
#[pyclass(frozen, name = "RecallTarget", module = "knnrs._knnrs")]
pub struct PyRecallTarget(RecallTarget, Option<Tuned>);

#[pymethods]
impl PyRecallTarget {
    #[new]
    fn new(
        recall: f64,
        k: usize,
        probes: Option<usize>,
        storage: &str,
        seed: u64,
        tuned: Option<PyTuned>,
    ) -> PyResult<Self> {
        Ok(Self(
            RecallTarget { recall, k, probes, storage: Storage::named(storage)?, seed },
            tuned.map(Into::into),
        ))
    }
}

fn build(
    rows: &Object,
    metric: &PyMetric,
    scheme: Scheme,
    target: &PyRecallTarget,
    options: &Options,
) -> PyResult<Built> {
    let matrix = matrix(rows)?;
    let (index, tuned) = options.run(rows.py(), |job| {
        let metric = metric.fitted(matrix, job)?;
        let rows = metric.domain.without_limits().copy(matrix, job)?;
        partitioned::build(rows, metric, scheme, (target.0, target.1.clone()), job)
    })?;
    Ok((PyIndex::of(index.into()), tuned.map(Into::into)))
}

#[pyclass(frozen, name = "Hashes", module = "knnrs._knnrs")]
pub struct PyHashes(Hashes);

#[pymethods]
impl PyHashes {
    /// `width` is that of a p-stable slab, and `corners` the outputs in a cross-polytope hash.
    #[new]
    fn new(
        reduction: Option<Map>,
        projections: Map,
        family: &str,
        width: f64,
        corners: usize,
        tables: usize,
    ) -> PyResult<Self> {
        let (reduction, family) =
            (reduction.as_ref().map(linear).transpose()?, Family::named(family, width, corners)?);
        Ok(Self(Hashes::new(reduction, linear(&projections)?, family, tables)?))
    }

    fn hash<'py>(
        &self,
        rows: &Object<'py>,
        metric: &PyMetric,
        options: &Options,
    ) -> PyResult<Object<'py>> {
        let (hashes, points) =
            (&self.0, Points { matrix: matrix(rows)?, metric: metric.0.dense()? });
        let mut table =
            Fresh::new(rows.py(), &[points.matrix.rows(), hashes.tables, hashes.per_table])?;
        let out = table.values();
        options.run(rows.py(), |job| {
            points.metric.domain.without_limits().check(points.matrix, job)?;
            map_points(points, out, hashes.nanoseconds(), job, |point, out, scratch| {
                hashes.hash(job.level, point, out, scratch)
            })
        })?;
        Ok(table.done())
    }

    fn build(
        &self,
        rows: &Object,
        metric: &PyMetric,
        target: &PyRecallTarget,
        options: &Options,
    ) -> PyResult<Built> {
        build(rows, metric, Scheme::Hashing(self.0.clone()), target, options)
    }
}

#[pyfunction]
pub fn forest_index(
    rows: &Object,
    metric: &PyMetric,
    reduction: Map,
    rotations: Vec<Map>,
    leaf_size: usize,
    target: &PyRecallTarget,
    options: &Options,
) -> PyResult<Built> {
    let rotations = rotations.iter().map(linear).collect::<PyResult<_>>()?;
    build(
        rows,
        metric,
        Scheme::Trees { reduction: linear(&reduction)?, rotations, leaf_size },
        target,
        options,
    )
}

/// The coordinates in which the metric compares some rows. Fails if probing can't serve the metric.
#[pyfunction]
pub fn coordinates<'py>(
    rows: &Object<'py>,
    metric: &PyMetric,
    options: &Options,
) -> PyResult<Object<'py>> {
    let points = Points { matrix: matrix(rows)?, metric: metric.0.dense()? };
    crate::index::partitioned::Centroids::check(points.metric)?;
    let mut table = Fresh::<f64>::new(rows.py(), &[points.matrix.rows(), points.axes()])?;
    let out = table.values();
    options.run(rows.py(), |job| {
        map_points(points, out, 10.0 + points.width() as f64, job, |point, out, _: &mut ()| {
            out.copy_from_slice(&point[..out.len()])
        })
    })?;
    Ok(table.done())
}
