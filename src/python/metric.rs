//! Metrics, and the full table of distances.

use std::sync::Arc;

use pyo3::prelude::*;

use super::arrays::{matrix, slice};
use super::call::Options;
use super::sparse::PySparse;
use super::{Array, Object};
use crate::data::Matrix;
use crate::error::{Result, ensure};
use crate::index::inverted::Inverted;
use crate::index::partitioned::Centroids;
use crate::metric::{AnyMetric, Entry, Form, Metric, Norm, Params, Points, catalog};
use crate::parallel::Job;
use crate::scan;

/// What a metric takes and allows. `Capabilities` in `_metrics/catalog.py` explains each field.
#[derive(IntoPyObject)]
pub struct Capabilities {
    names: &'static [&'static str],
    parameters: Vec<(&'static str, usize)>,
    learns: Option<&'static str>,
    scale_matters: bool,
    growth: String,
    takes_dense: bool,
    takes_sparse: bool,
    takes_negative: bool,
    takes_missing: bool,
    has_limits: bool,
    is_signed: bool,
    p: Option<f64>,
    compares_rows: bool,
    suits_tree: bool,
    suits_buckets: bool,
    counts_mismatches: bool,
}

fn capabilities(entry: &Entry) -> Result<Capabilities> {
    let metric = (entry.build)(&Params { width: 2, values: &[] })?;
    let has = |test: fn(&Metric) -> bool| metric.dense().is_ok_and(test);
    let domain =
        metric.dense().map_or_else(|_| metric.sparse().map(|m| m.domain(2)), |m| Ok(m.domain))?;
    let norm = metric.dense().ok().filter(|metric| metric.is_norm);
    Ok(Capabilities {
        names: entry.names,
        parameters: entry.parameters.iter().map(|&(name, shape)| (name, shape as usize)).collect(),
        learns: entry.learns,
        scale_matters: entry.scale_matters,
        growth: format!("{:?}", entry.growth).to_lowercase(),
        takes_dense: has(|_| true),
        takes_sparse: metric.sparse().is_ok(),
        takes_negative: domain.has_negatives,
        takes_missing: domain.has_missing,
        has_limits: domain.limits.is_some(),
        is_signed: has(|metric| metric.is_signed),
        p: norm.and_then(Metric::tree_norm).map(Norm::p),
        compares_rows: has(|metric| metric.form == Form::Row),
        suits_tree: has(|metric| metric.tree_norm().is_some()),
        suits_buckets: has(|metric| Centroids::check(metric).is_ok()),
        counts_mismatches: has(|metric| metric.bound == crate::metric::Bound::Mismatches),
    })
}

#[pyfunction]
pub fn metrics() -> PyResult<Vec<Capabilities>> {
    Ok(catalog().map(capabilities).collect::<Result<_>>()?)
}

#[pyclass(frozen, name = "Metric", module = "knnrs._knnrs")]
pub struct PyMetric(pub AnyMetric);

#[pymethods]
impl PyMetric {
    /// `params` are pairs of a name and an array of float64.
    #[new]
    #[pyo3(signature = (name, width, params=Vec::new()))]
    fn new(name: &str, width: usize, params: Vec<(String, Object)>) -> PyResult<Self> {
        let values = params.iter().map(|(name, values)| Ok((&name[..], slice(values)?)));
        let values = &values.collect::<PyResult<Vec<_>>>()?;
        Ok(Self(AnyMetric::named(name, &Params { width, values })?))
    }

    /// The metric whose points are those of an index of these rows.
    #[pyo3(name = "fitted")]
    fn for_index(&self, rows: &Object, options: &Options) -> PyResult<Self> {
        let matrix = matrix(rows)?;
        Ok(Self(AnyMetric::Dense(options.run(rows.py(), |job| self.fitted(matrix, job))?)))
    }

    /// The same, from the largest size that an index has stored.
    fn with_largest_size(&self, size: f64) -> PyResult<Self> {
        Ok(Self(AnyMetric::Dense(self.0.dense()?.with_largest_size(size))))
    }

    /// Fails unless the metric takes these dense rows.
    fn check(&self, rows: &Object, name: &str, options: &Options) -> PyResult<()> {
        let (matrix, metric) = (matrix(rows)?, self.0.dense()?);
        options.run(rows.py(), |job| metric.domain.named(name).check(matrix, job))
    }

    fn pairwise(&self, x: &Object, y: &Object, options: &Options) -> PyResult<Array> {
        let (py, shape) = (x.py(), [x.len()?, y.len()?]);
        if let (Ok(x), Ok(y)) = (x.cast::<PySparse>(), y.cast::<PySparse>()) {
            let (x, y, metric) = (&x.get().0, Arc::clone(&y.get().0), self.0.sparse()?.clone());
            check_widths(x.width, y.width)?;
            return options.fill(py, &shape, |out, job| {
                Inverted::new(y, metric, "Y", job)?.pairwise_distances(x, out, job)
            });
        }
        let (x, y @ Points { metric, .. }) = (matrix(x)?, self.points(y)?);
        check_widths(x.width(), y.matrix.width())?;
        options.fill(py, &shape, |out, job| {
            metric.domain.check(x, job)?;
            metric.domain.named("Y").check(y.matrix, job)?;
            scan::pairwise_distances(x, y, out, job)?;
            job.in_steps(out.len(), |step| metric.domain.report(&mut out[step]))
        })
    }
}

impl PyMetric {
    pub fn points<'a>(&'a self, rows: &'a Object) -> PyResult<Points<'a>> {
        Ok(Points { matrix: matrix(rows)?, metric: self.0.dense()? })
    }

    /// See [`Metric::fitted`].
    pub fn fitted(&self, rows: Matrix, job: &Job) -> Result<Metric> {
        self.0.dense()?.fitted(rows, job)
    }
}

fn check_widths(x: usize, y: usize) -> Result<()> {
    ensure!(x == y, "X has {x} columns, but Y has {y}: pass the same columns");
    Ok(())
}
