//! An index's stored rows, to and from Python, without a copy.

use std::sync::Arc;

use pyo3::prelude::*;

use super::arrays::{matrix, view};
use super::sparse::PySparse;
use crate::data::{Domain, Matrix, Rows, StoredRows, with_values};
use crate::parallel::Job;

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

/// Dense rows for a new index to keep.
pub struct NewRows<'a>(Matrix<'a>, Option<Arc<dyn Rows>>);

impl<'a> NewRows<'a> {
    pub fn of(array: &'a Bound<PyAny>) -> PyResult<Self> {
        let (matrix, base) = (matrix(array)?, array.getattr(pyo3::intern!(array.py(), "base"))?);
        let own = base.cast::<RowsOwner>().ok().map(|owner| Arc::clone(&owner.get().0));
        Ok(Self(matrix, own.filter(|own| !own.is_borrowed() && own.matrix().is(matrix))))
    }

    /// Checks and copies them. Rows that are ours already never change, and so are shared.
    pub fn kept(self, domain: Domain, job: &Job) -> crate::error::Result<Arc<dyn Rows>> {
        match self.1 {
            Some(own) => domain.check(self.0, job).map(|()| own),
            None => domain.copy(self.0, job),
        }
    }
}

/// The reverse of [`stored_rows`]: dense rows become a read-only array.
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
    is_on_disk: bool,
    _array: Py<PyAny>,
}

impl BorrowedRows {
    pub fn new(array: &Bound<PyAny>) -> PyResult<Self> {
        // SAFETY: the reference that we hold keeps the memory alive, and makes NumPy refuse to
        // resize it. `Rows::matrix` shortens the lifetime again.
        let matrix = unsafe { std::mem::transmute::<Matrix, Matrix<'static>>(matrix(array)?) };
        Ok(Self { matrix, is_on_disk: true, _array: array.clone().unbind() })
    }

    /// Unless it is known, they may be.
    pub fn on_disk(self, is_on_disk: bool) -> Self {
        Self { is_on_disk, ..self }
    }
}

impl Rows for BorrowedRows {
    fn matrix(&self) -> Matrix<'_> {
        self.matrix
    }

    fn is_borrowed(&self) -> bool {
        self.is_on_disk
    }
}
