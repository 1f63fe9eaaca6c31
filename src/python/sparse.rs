//! Sparse rows, in and out.

use std::sync::Arc;

use pyo3::prelude::*;

use super::Object;
use super::arrays::{Fresh, slice};
use super::call::Options;
use crate::data::Sparse;

/// A checked copy of a CSR matrix.
#[pyclass(frozen, name = "Sparse", module = "knnrs._knnrs")]
pub struct PySparse(pub Arc<Sparse>);

fn array<'py, T: Copy, U: numpy::Element>(
    py: Python<'py>,
    values: &[T],
    convert: impl Fn(T) -> U,
) -> PyResult<Object<'py>> {
    let mut array = Fresh::new(py, &[values.len()])?;
    array.values().iter_mut().zip(values).for_each(|(out, &value)| *out = convert(value));
    Ok(array.done())
}

#[pymethods]
impl PySparse {
    /// `starts` and `columns` are both int32 or both int64.
    #[new]
    fn new(
        values: &Object,
        columns: &Object,
        starts: &Object,
        width: usize,
        is_graph: bool,
        options: &Options,
    ) -> PyResult<Self> {
        let (py, values) = (values.py(), slice(values)?);
        let rows = if let (Ok(starts), Ok(columns)) = (slice::<i32>(starts), slice(columns)) {
            options.run(py, |job| Sparse::new((starts, columns, values), width, is_graph, job))
        } else {
            let parts = (slice::<i64>(starts)?, slice(columns)?, values);
            options.run(py, |job| Sparse::new(parts, width, is_graph, job))
        };
        Ok(Self(Arc::new(rows?)))
    }

    #[getter]
    fn shape(&self) -> (usize, usize) {
        (self.0.rows(), self.0.width)
    }

    fn __len__(&self) -> usize {
        self.0.rows()
    }

    /// Copies of the values, the columns and the starts.
    fn arrays<'py>(&self, py: Python<'py>) -> PyResult<(Object<'py>, Object<'py>, Object<'py>)> {
        let Sparse { starts, columns, values, .. } = &*self.0;
        Ok((
            array(py, values, f64::from)?,
            array(py, columns, i64::from)?,
            array(py, starts, |start| start as i64)?,
        ))
    }
}

/// The values and the columns of one row.
pub fn show_row<'py>(
    py: Python<'py>,
    rows: &Sparse,
    row: usize,
) -> PyResult<(Object<'py>, Object<'py>)> {
    let (columns, values) = rows.row(row);
    Ok((array(py, values, f64::from)?, array(py, columns, i64::from)?))
}
