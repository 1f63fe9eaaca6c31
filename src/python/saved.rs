//! What an index has built, to and from Python's arrays of bytes.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use numpy::PyArray1;
use pyo3::prelude::*;

use super::Object;
use super::arrays::{lent, slice, view};
use super::rows::BorrowedRows;
use crate::data::Rows;
use crate::data::built::{Export, Import};
use crate::index::Segment;

/// Keeps a segment alive for the arrays that show it.
#[pyclass(frozen, module = "knnrs._knnrs")]
struct SegmentOwner(Segment);

/// Read-only arrays by name. The large ones are not copied.
pub fn export(py: Python, segment: Segment) -> PyResult<HashMap<String, Object>> {
    let (owner, mut out) = (Bound::new(py, SegmentOwner(segment))?, Export::default());
    owner.get().0.export(&mut out);
    let shown = |(name, bytes)| match bytes {
        Cow::Owned(bytes) => Ok((name, PyArray1::from_vec(py, bytes).into_any())),
        Cow::Borrowed(bytes) => {
            // SAFETY: the owner holds the segment, whose arrays never move.
            Ok((name, unsafe { view(bytes, &[<[u8]>::len(bytes)], &owner, false) }?))
        }
    };
    out.0.into_iter().map(shown).collect()
}

/// The arrays that [`export`] gave, and whether they and their rows lie in a mapped file.
#[derive(FromPyObject)]
pub struct Built<'py>(HashMap<String, Object<'py>>, bool);

impl Built<'_> {
    pub fn arrays(&self) -> PyResult<Import> {
        let each = self.0.iter().map(|(name, bytes)| Ok((name.clone(), lent(bytes)?)));
        each.collect::<PyResult<_>>().map(Import)
    }

    /// The rows that were stored with them, which are kept and not copied. Their values were checked
    /// when they first came, and a bad one could only spoil an answer.
    pub fn rows(&self, rows: &Object) -> PyResult<Arc<dyn Rows>> {
        Ok(Arc::new(BorrowedRows::new(rows)?.on_disk(self.1)))
    }
}

/// The checksum of a zip file, carried on over some more bytes.
#[pyfunction]
pub fn crc32(bytes: &Object, so_far: u32) -> PyResult<u32> {
    let (py, bytes) = (bytes.py(), slice(bytes)?);
    let mut hasher = crc32fast::Hasher::new_with_initial(so_far);
    py.detach(|| hasher.update(bytes));
    Ok(hasher.finalize())
}
