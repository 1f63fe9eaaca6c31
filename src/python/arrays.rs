//! NumPy arrays in and out.
//!
//! Inputs are read without the GIL, as NumPy's own functions read them. A Python thread that
//! writes to one meanwhile spoils the answer, but values are never trusted as positions.

use numpy::npyffi::{NPY_ARRAY_WRITEABLE, NpyTypes, PY_ARRAY_API, get_type_object, npy_intp};
use numpy::prelude::*;
use numpy::{PyArray1, PyArrayDyn, PyUntypedArray};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

use super::{Array, Object};
use crate::data::{Buffer, Half, Matrix};
use crate::error::{Error, ensure, invalid};

// SAFETY: it has the layout of `f16`, and holds no Python object.
unsafe impl numpy::Element for Half {
    const IS_COPY: bool = true;

    fn get_dtype(py: Python<'_>) -> Bound<'_, numpy::PyArrayDescr> {
        half::f16::get_dtype(py)
    }

    fn clone_ref(&self, _: Python) -> Self {
        *self
    }
}

/// The values of a C-ordered array of `T`.
pub fn slice<'a, T: numpy::Element>(array: &'a Object) -> PyResult<&'a [T]> {
    as_slice(array)
        .ok_or_else(|| PyTypeError::new_err("expected a C-ordered array of another type"))
}

/// The same, for as long as they are needed.
pub fn lent<T: numpy::Element + bytemuck::Pod>(array: &Object) -> PyResult<Buffer<T>> {
    // SAFETY: a reference keeps the memory alive, and makes NumPy refuse to resize it.
    Ok(unsafe { Buffer::lent(slice(array)?, array.clone().unbind()) })
}

fn as_slice<'a, T: numpy::Element>(array: &'a Object) -> Option<&'a [T]> {
    let array = array.cast::<PyArrayDyn<T>>().ok().filter(|array| array.is_c_contiguous())?;
    // SAFETY: Rust code never writes to an input; for Python code, see the top of this file.
    unsafe { array.as_slice() }.ok()
}

/// An array as rows, if it needs no conversion. A 1-D array is one row.
pub fn as_matrix<'a>(array: &'a Object) -> Option<(Matrix<'a>, bool)> {
    let (width, is_vector) = match *array.cast::<PyUntypedArray>().ok()?.shape() {
        [width] if width > 0 => (width, true),
        [_, width] if width > 0 => (width, false),
        _ => return None,
    };
    let matrix = as_slice::<f64>(array)
        .map(|values| Matrix::new(values, width))
        .or_else(|| as_slice::<f32>(array).map(|values| Matrix::new(values, width)))
        .or_else(|| as_slice::<u8>(array).map(|values| Matrix::new(values, width)))
        .or_else(|| as_slice::<Half>(array).map(|values| Matrix::new(values, width)))
        .or_else(|| as_slice::<i8>(array).map(|values| Matrix::new(values, width)))?;
    Some((matrix, is_vector))
}

pub fn matrix<'a>(array: &'a Object) -> PyResult<Matrix<'a>> {
    let message = "expected a C-ordered array of floats or of bytes";
    Ok(as_matrix(array).ok_or_else(|| PyTypeError::new_err(message))?.0)
}

/// A new array of zeros, which Python sees only when it is complete.
pub struct Fresh<'py, T>(Bound<'py, PyArrayDyn<T>>);

impl<'py, T: numpy::Element> Fresh<'py, T> {
    /// rust-numpy's own constructors panic when memory runs out.
    pub fn new(py: Python<'py>, shape: &[usize]) -> PyResult<Self> {
        let bytes = shape.iter().try_fold(size_of::<T>(), |bytes, &n| bytes.checked_mul(n.max(1)));
        bytes.and_then(|bytes| isize::try_from(bytes).ok()).ok_or(Error::Memory)?;
        // SAFETY: each length fits `npy_intp`, which has the layout of `usize`, and NumPy only
        // reads them. It returns a new array of `T`, or null with an exception set.
        unsafe {
            let (dims, dtype) =
                (shape.as_ptr().cast_mut().cast(), T::get_dtype(py).into_dtype_ptr());
            let array = PY_ARRAY_API.PyArray_Zeros(py, shape.len() as i32, dims, dtype, 0);
            Ok(Self(Bound::from_owned_ptr_or_err(py, array)?.cast_into_unchecked()))
        }
    }

    pub fn values(&mut self) -> &mut [T] {
        // SAFETY: the array is new and contiguous, and this is the only reference to it.
        unsafe { self.0.as_slice_mut() }.unwrap_or_default()
    }

    pub fn done(self) -> Array {
        self.0.into_any().unbind()
    }

    pub fn of(py: Python<'py>, values: impl ExactSizeIterator<Item = T>) -> PyResult<Array> {
        let mut array = Self::new(py, &[values.len()])?;
        array.values().iter_mut().zip(values).for_each(|(out, value)| *out = value);
        Ok(array.done())
    }
}

/// The values of an array that may not be wanted.
pub fn values_if<'a, T: numpy::Element>(array: &'a mut Option<Fresh<T>>) -> &'a mut [T] {
    array.as_mut().map(Fresh::values).unwrap_or_default()
}

/// An array over `values`.
///
/// # Safety
///
/// `owner` must keep `values` alive and in place. If `writable`, Python must be free to write them.
pub unsafe fn view<'py, T: numpy::Element>(
    values: &[T],
    shape: &[usize],
    owner: &Object<'py>,
    writable: bool,
) -> PyResult<Object<'py>> {
    let py = owner.py();
    assert_eq!(values.len(), shape.iter().product::<usize>());
    // SAFETY: the shape covers `values` exactly, and `owner` becomes the array's base.
    unsafe {
        let array = PY_ARRAY_API.PyArray_NewFromDescr(
            py,
            get_type_object(py, NpyTypes::PyArray_Type),
            T::get_dtype(py).into_dtype_ptr(),
            shape.len() as i32,
            shape.as_ptr().cast_mut().cast::<npy_intp>(),
            std::ptr::null_mut(),
            values.as_ptr().cast_mut().cast(),
            if writable { NPY_ARRAY_WRITEABLE } else { 0 },
            std::ptr::null_mut(),
        );
        let array = Bound::from_owned_ptr_or_err(py, array)?;
        PY_ARRAY_API.PyArray_SetBaseObject(py, array.as_ptr().cast(), owner.clone().into_ptr());
        Ok(array)
    }
}

/// Cuts a flat array of float64 or int64 at `starts`, into an object array of views.
#[pyfunction]
pub fn split<'py>(flat: &Object<'py>, starts: &Object) -> PyResult<Object<'py>> {
    // Both types are eight bytes wide, but a view must carry the right one.
    fn pieces<T: numpy::Element>(all: &[T], flat: &Object, starts: &[i64]) -> PyResult<Vec<Array>> {
        let mut pieces = Vec::new();
        pieces.try_reserve_exact(starts.len()).map_err(Error::from)?;
        for (number, ends) in starts.windows(2).enumerate() {
            if number % 65_536 == 0 {
                flat.py().check_signals()?;
            }
            let piece = all.get(ends[0] as usize..ends[1] as usize);
            let piece = piece.ok_or_else(|| invalid("the starts don't fit the array"))?;
            // SAFETY: `flat` owns the values, and is a result that Python may change.
            pieces.push(unsafe { view(piece, &[piece.len()], flat, true) }?.unbind());
        }
        Ok(pieces)
    }
    let pieces = match as_slice::<f64>(flat) {
        Some(values) => pieces(values, flat, slice(starts)?)?,
        None => pieces(slice::<i64>(flat)?, flat, slice(starts)?)?,
    };
    Ok(PyArray1::from_vec(flat.py(), pieces).into_any())
}

/// The values of an array that may be `None`.
pub fn optional<'a>(py: Python<'a>, array: &'a Option<Array>) -> PyResult<&'a [f64]> {
    array.as_ref().map_or(Ok(&[]), |array| slice(array.bind(py)))
}

/// Fails unless there is a value for each of an index's rows.
pub fn check_rows(name: &str, len: usize, rows: usize) -> crate::error::Result<()> {
    ensure!(len == rows, "there are {len} {name} for {rows} rows");
    Ok(())
}
