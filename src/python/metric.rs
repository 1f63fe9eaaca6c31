//! Metrics, and the full table of distances.

use std::sync::Arc;

use numpy::PyArray1;
use pyo3::prelude::*;

use super::arrays::{Fresh, matrix, slice};
use super::call::Options;
use super::sparse::PySparse;
use crate::error::{Result, ensure};
use crate::index::inverted::Inverted;
use crate::metric::{Bm25, Metric, Overlap, Points};
use crate::scan;

type Object<'py> = Bound<'py, PyAny>;

/// A metric for dense rows.
#[pyclass(frozen, name = "Metric", module = "knnrs._knnrs")]
pub struct PyMetric(pub Metric);

#[pymethods]
impl PyMetric {
    /// See [`Metric::named`].
    #[new]
    #[pyo3(signature = (name, number, width, table=None))]
    fn new(name: &str, number: f64, width: usize, table: Option<Object>) -> PyResult<Self> {
        Ok(Self(Metric::named(name, number, table.as_ref().map_or(Ok(&[][..]), slice)?, width)?))
    }

    /// The metric that an index of these rows needs.
    fn fitted(&self, rows: &Object, options: &Options) -> PyResult<Self> {
        let matrix = matrix(rows)?;
        Ok(Self(options.run(rows.py(), |job| self.0.fitted(matrix, job))?))
    }

    fn check(&self, rows: &Object, name: &str, options: &Options) -> PyResult<()> {
        let matrix = matrix(rows)?;
        options.run(rows.py(), |job| self.0.input_domain(name, matrix.width()).check(matrix, job))
    }

    fn for_sparse(&self) -> PyResult<PyOverlap> {
        Ok(PyOverlap(Overlap::of(&self.0)?))
    }

    fn pairwise<'py>(
        &self,
        x: &Object<'py>,
        y: &Object,
        options: &Options,
    ) -> PyResult<Object<'py>> {
        let (py, x, y, metric) = (x.py(), matrix(x)?, matrix(y)?, &self.0);
        check_widths(x.width(), y.width())?;
        let mut distances = Fresh::new(py, &[x.rows(), y.rows()])?;
        let out = distances.values();
        options.run(py, |job| {
            metric.input_domain("X", x.width()).check(x, job)?;
            let domain = metric.domain("Y", y.width());
            domain.check(y, job)?;
            scan::pairwise_distances(x, Points { matrix: y, metric }, out, job)?;
            job.in_steps(out.len(), |step| domain.report(&mut out[step]))
        })?;
        Ok(distances.done())
    }
}

fn check_widths(x: usize, y: usize) -> Result<()> {
    ensure!(x == y, "X has {x} columns, but Y has {y}: pass the same columns");
    Ok(())
}

/// A metric for sparse rows.
#[pyclass(frozen, name = "Overlap", module = "knnrs._knnrs")]
pub struct PyOverlap(pub Overlap);

#[pymethods]
impl PyOverlap {
    #[staticmethod]
    fn bm25(
        k1: f64,
        b: f64,
        mean_length: f64,
        terms: &Object,
        rarities: &Object,
    ) -> PyResult<Self> {
        let (terms, rarities) = (slice(terms)?.to_vec(), slice(rarities)?.to_vec());
        Ok(Self(Overlap::bm25(Bm25 { k1, b, mean_length, terms, rarities })?))
    }

    /// BM25's inverse document frequency, for terms that `holders` of `count` documents hold.
    #[staticmethod]
    fn idf<'py>(count: f64, holders: &Object<'py>) -> PyResult<Bound<'py, PyArray1<f64>>> {
        let each = slice(holders)?.iter().map(|&holders| Bm25::idf(count, holders));
        Ok(PyArray1::from_iter(holders.py(), each))
    }

    fn pairwise<'py>(
        &self,
        py: Python<'py>,
        x: &PySparse,
        y: &PySparse,
        options: &Options,
    ) -> PyResult<Object<'py>> {
        check_widths(x.0.width, y.0.width)?;
        let mut distances = Fresh::new(py, &[x.0.rows(), y.0.rows()])?;
        let out = distances.values();
        options.run(py, |job| {
            Inverted::new(Arc::clone(&y.0), self.0.clone(), "Y", job)?
                .pairwise_distances(&x.0, out, job)
        })?;
        Ok(distances.done())
    }
}
