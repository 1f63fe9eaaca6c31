//! The rows that an index keeps.

use std::sync::Arc;

use super::{Buffer, Element, Matrix, Sparse, with_values};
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

    /// The parts, one after another, in the widest of their types. One part is not copied.
    pub fn join(parts: &[Self]) -> Result<Self> {
        let (mut dense, mut sparse) = (Vec::new(), Vec::new());
        for part in parts {
            match part {
                Self::Dense(rows) => dense.push(rows.matrix()),
                Self::Sparse(rows) => sparse.push(&**rows),
            }
        }
        let size = |matrix: &Matrix| with_values!(matrix, |values| size_of_val(&values[0]));
        match (parts, dense.iter().map(size).max(), sparse.first()) {
            ([whole], ..) => Ok(whole.clone()),
            (_, Some(1), None) => join_as::<u8>(&dense),
            (_, Some(4), None) => join_as::<f32>(&dense),
            (_, Some(_), None) => join_as::<f64>(&dense),
            (_, None, Some(first)) => {
                let rows = sparse.iter().flat_map(|part| (0..part.rows()).map(|row| part.row(row)));
                Ok(Self::Sparse(Arc::new(Sparse::of(rows, first.width)?)))
            }
            _ => Err(invalid("the rows must be all dense or all sparse")),
        }
    }
}

#[allow(clippy::useless_conversion)]
fn join_as<T: Element>(parts: &[Matrix]) -> Result<StoredRows> {
    let mut values = Buffer::<T>::zeroed(parts.iter().map(|part| part.len()).sum())?;
    let mut rest = &mut values[..];
    for part in parts {
        let out = rest.split_off_mut(..part.len()).unwrap_or_default();
        with_values!(part, |values| {
            out.iter_mut().zip(values).for_each(|(out, &value)| *out = T::rounded(value.into()))
        });
    }
    Ok(StoredRows::Dense(Arc::new(Owned { values, width: parts[0].width() })))
}
