//! Sparse rows, in and out.

use std::sync::Arc;

use pyo3::prelude::*;

use super::arrays::{Fresh, lent, slice, view};
use super::call::Options;
use super::{Array, Object};
use crate::data::{Entries, Sparse};

/// A checked copy of a CSR matrix.
#[pyclass(frozen, name = "Sparse", module = "knnrs._knnrs")]
pub struct PySparse(pub Arc<Sparse>);

#[pymethods]
impl PySparse {
    /// From the values, the columns and the starts. The last two are both int32 or both int64.
    #[new]
    fn new(parts: [Object; 3], width: usize, is_graph: bool, options: &Options) -> PyResult<Self> {
        let [values, columns, starts] = &parts;
        let (py, values) = (values.py(), slice(values)?);
        let rows = if let (Ok(starts), Ok(columns)) = (slice::<i32>(starts), slice(columns)) {
            options.run(py, |job| Sparse::new((starts, columns, values), width, is_graph, job))
        } else {
            let parts = (slice::<i64>(starts)?, slice(columns)?, values);
            options.run(py, |job| Sparse::new(parts, width, is_graph, job))
        };
        Ok(Self(Arc::new(rows?)))
    }

    /// From the arrays that `stored_arrays` gave, which are kept and not copied.
    #[staticmethod]
    fn stored(data: &Object, indices: &Object, indptr: &Object, width: usize) -> PyResult<Self> {
        let (starts, columns, values) = (lent(indptr)?, lent(indices)?, lent(data)?);
        Ok(Self(Arc::new(data.py().detach(|| Sparse::stored(starts, columns, values, width))?)))
    }

    /// Read-only views of the values, the columns and the starts.
    fn stored_arrays<'py>(own: &Bound<'py, Self>) -> PyResult<[Object<'py>; 3]> {
        let Sparse { starts, columns, values, .. } = &*own.get().0;
        // SAFETY: this object holds the arrays, which never move.
        unsafe {
            Ok([
                view(values, &[values.len()], own, false)?,
                view(columns, &[columns.len()], own, false)?,
                view(starts, &[starts.len()], own, false)?,
            ])
        }
    }

    /// The same rows with more columns.
    fn widened(&self, width: usize) -> PyResult<Self> {
        let rows = (0..self.0.rows()).map(|row| self.0.row(row));
        Ok(Self(Arc::new(Sparse::of(rows, width.max(self.0.width))?)))
    }

    #[getter]
    fn shape(&self) -> (usize, usize) {
        (self.0.rows(), self.0.width)
    }

    fn __len__(&self) -> usize {
        self.0.rows()
    }

    /// Copies of the values, the columns and the starts.
    fn arrays(&self, py: Python) -> PyResult<(Array, Array, Array)> {
        let (values, columns) = show_entries(py, (&self.0.columns, &self.0.values))?;
        Ok((values, columns, Fresh::of(py, self.0.starts.iter().map(|&start| start as i64))?))
    }
}

/// The values, and then the columns.
pub fn show_entries(py: Python, (columns, values): Entries) -> PyResult<(Array, Array)> {
    let columns = columns.iter().map(|&column| i64::from(column));
    Ok((Fresh::of(py, values.iter().copied())?, Fresh::of(py, columns)?))
}
