//! The rows that an index keeps.

use std::mem::discriminant;
use std::sync::Arc;

use super::{Buffer, Element, Half, Matrix, Sparse, Values, with_values};
use crate::error::{Result, invalid};

/// Whatever keeps an index's rows alive: our own copy, or the caller's array.
pub trait Rows: Send + Sync {
    fn matrix(&self) -> Matrix<'_>;

    /// Whether the rows may be on disk, where only reading in order is fast.
    fn is_borrowed(&self) -> bool {
        true
    }
}

/// Rows that we own.
pub struct Owned<T> {
    pub values: Buffer<T>,
    pub width: usize,
}

impl<T: Element> Rows for Owned<T> {
    fn matrix(&self) -> Matrix<'_> {
        Matrix::new(&self.values, self.width)
    }

    fn is_borrowed(&self) -> bool {
        false
    }
}

#[derive(Clone)]
pub enum StoredRows {
    Dense(Arc<dyn Rows>),
    Sparse(Arc<Sparse>),
}

impl StoredRows {
    /// Copies of some rows.
    pub fn of_dense(matrix: Matrix, rows: &[u32]) -> Result<Self> {
        fn gather<T: Element>(all: &[T], width: usize, rows: &[u32]) -> Result<StoredRows> {
            let mut values = Buffer::<T>::zeroed(rows.len() * width)?;
            for (out, &row) in values.chunks_exact_mut(width).zip(rows) {
                out.copy_from_slice(&all[row as usize * width..][..width]);
            }
            Ok(StoredRows::Dense(Arc::new(Owned { values, width })))
        }
        with_values!(matrix, |values| gather(values, matrix.width(), rows))
    }

    /// Copies of some rows.
    pub fn of_sparse(all: &Sparse, rows: &[u32]) -> Result<Self> {
        Ok(Self::Sparse(Arc::new(all.take(rows)?)))
    }

    /// The parts, one after another, in a type that holds them all. One part is not copied.
    pub fn join(parts: &[Self]) -> Result<Self> {
        let (mut dense, mut sparse) = (Vec::new(), Vec::new());
        for part in parts {
            match part {
                Self::Dense(rows) => dense.push(rows.matrix()),
                Self::Sparse(rows) => sparse.push(&**rows),
            }
        }
        fn size<T>(_: &[T]) -> usize {
            size_of::<T>()
        }
        let widest = dense.iter().max_by_key(|matrix| with_values!(matrix, |values| size(values)));
        let has = |test: fn(Values) -> bool| dense.iter().any(|matrix| test(matrix.values()));
        let has_both_bytes = has(|values| matches!(values, Values::U8(_)))
            && has(|values| matches!(values, Values::I8(_)));
        match (parts, widest.map(|matrix| matrix.values()), sparse.last()) {
            ([whole], ..) => Ok(whole.clone()),
            (_, Some(Values::U8(_) | Values::I8(_)), None) if has_both_bytes => {
                converted::<Half>(&dense)
            }
            (_, Some(Values::U8(_)), None) => converted::<u8>(&dense),
            (_, Some(Values::I8(_)), None) => converted::<i8>(&dense),
            (_, Some(Values::F16(_)), None) => converted::<Half>(&dense),
            (_, Some(Values::F32(_)), None) => converted::<f32>(&dense),
            (_, Some(Values::F64(_)), None) => converted::<f64>(&dense),
            (_, None, Some(last)) => {
                let rows = sparse.iter().flat_map(|part| (0..part.rows()).map(|row| part.row(row)));
                Ok(Self::Sparse(Arc::new(Sparse::of(rows, last.width)?)))
            }
            _ => Err(invalid("the rows must be all dense or all sparse")),
        }
    }
}

/// Some tables, one after another, in a type that holds their values.
#[allow(clippy::useless_conversion)]
pub fn converted<T: Element>(parts: &[Matrix]) -> Result<StoredRows> {
    let mut values = Buffer::<T>::zeroed(parts.iter().map(|part| part.len()).sum())?;
    let mut rest = &mut values[..];
    for part in parts {
        let out = rest.split_off_mut(..part.len()).unwrap_or_default();
        let is_same = discriminant(&part.values()) == discriminant(&T::values(&[]));
        with_values!(part, |values| match is_same {
            true => out.copy_from_slice(bytemuck::cast_slice(values)),
            false => out.iter_mut().zip(values).for_each(|(out, &x)| *out = T::rounded(x.into())),
        });
    }
    Ok(StoredRows::Dense(Arc::new(Owned { values, width: parts[0].width() })))
}
