//! An index's stored rows, to and from Python, without a copy.

use std::sync::Arc;

use pyo3::prelude::*;

use super::arrays::{matrix, view};
use super::sparse::PySparse;
use crate::data::{Matrix, Rows, StoredRows, with_values};

/// Keeps an index's rows alive for the arrays that show them.
#[pyclass(frozen, module = "knnrs._knnrs")]
struct RowsOwner(Arc<dyn Rows>);

/// Sparse rows, or dense ones that stay in their array.
pub fn stored_rows(rows: &Bound<PyAny>) -> PyResult<StoredRows> {
    Ok(match rows.cast::<PySparse>() {
        Ok(rows) => StoredRows::Sparse(Arc::clone(&rows.get().0)),
        Err(_) => StoredRows::Dense(Arc::new(BorrowedRows::new(rows)?)),
    })
}

/// The reverse: dense rows become a read-only array.
pub fn show_rows(py: Python, rows: StoredRows) -> PyResult<Bound<PyAny>> {
    let rows = match rows {
        StoredRows::Sparse(rows) => return Ok(Bound::new(py, PySparse(rows))?.into_any()),
        StoredRows::Dense(rows) => rows,
    };
    let owner = Bound::new(py, RowsOwner(rows))?;
    let matrix = owner.get().0.matrix();
    let shape = [matrix.rows(), matrix.width()];
    // SAFETY: the owner holds the rows, which never move.
    with_values!(matrix, |values| unsafe { view(values, &shape, owner.as_any(), false) })
}

/// Rows that stay in the caller's array.
pub struct BorrowedRows {
    matrix: Matrix<'static>,
    _array: Py<PyAny>,
}

impl BorrowedRows {
    pub fn new(array: &Bound<PyAny>) -> PyResult<Self> {
        // SAFETY: the reference that we hold keeps the memory alive, and makes NumPy refuse to
        // resize it. `Rows::matrix` shortens the lifetime again.
        let matrix = unsafe { std::mem::transmute::<Matrix, Matrix<'static>>(matrix(array)?) };
        Ok(Self { matrix, _array: array.clone().unbind() })
    }
}

impl Rows for BorrowedRows {
    fn matrix(&self) -> Matrix<'_> {
        self.matrix
    }
}
