//! A borrowed row-major table of bytes or of floats.

use bytemuck::Pod;

use super::{Half, filled};
use crate::error::Result;
use crate::simd::*;

/// A type that rows are stored in. Each widens to `f64` exactly.
pub trait Element: Pod + Into<f64> + PartialOrd + Send + Sync {
    const LARGEST: f64;

    fn values(values: &[Self]) -> Values<'_>;

    /// The nearest value of this type. Beyond the range of `f32`, it is infinite.
    fn rounded(value: f64) -> Self;

    /// The first eight values, widened.
    #[inline(always)]
    fn load<S: Simd>(simd: S, values: &[Self]) -> f64x8<S> {
        let (values, mut wide) = (&values[..8], [0.0; 8]);
        for lane in 0..8 {
            wide[lane] = values[lane].into();
        }
        wide.simd_into(simd)
    }

    /// Fewer than eight values, widened, then zeros.
    #[inline(always)]
    fn load_padded<S: Simd>(simd: S, values: &[Self]) -> f64x8<S> {
        let mut wide = [0.0; 8];
        for (lane, wide) in wide.iter_mut().enumerate() {
            *wide = values.get(lane).map_or(0.0, |&value| value.into());
        }
        wide.simd_into(simd)
    }
}

macro_rules! element {
    ($type:ty, $variant:ident) => {
        impl Element for $type {
            const LARGEST: f64 = Self::MAX as f64;

            fn values(values: &[Self]) -> Values<'_> {
                Values::$variant(values)
            }

            #[inline(always)]
            fn rounded(value: f64) -> Self {
                value as Self
            }
        }
    };
}
element!(u8, U8);
element!(i8, I8);
element!(f32, F32);
element!(f64, F64);

impl Element for Half {
    const LARGEST: f64 = half::f16::MAX.to_f64_const();

    fn values(values: &[Self]) -> Values<'_> {
        Values::F16(values)
    }

    fn rounded(value: f64) -> Self {
        Self(half::f16::from_f64(value))
    }
}

#[derive(Clone, Copy)]
pub enum Values<'a> {
    U8(&'a [u8]),
    I8(&'a [i8]),
    F16(&'a [Half]),
    F32(&'a [f32]),
    F64(&'a [f64]),
}

/// Evaluates the body with `$values` bound to the matrix's values in their own type.
macro_rules! with_values {
    ($matrix:expr, |$values:ident| $body:expr) => {
        match $matrix.values() {
            $crate::data::Values::U8($values) => $body,
            $crate::data::Values::I8($values) => $body,
            $crate::data::Values::F16($values) => $body,
            $crate::data::Values::F32($values) => $body,
            $crate::data::Values::F64($values) => $body,
        }
    };
}

/// The same for a large body, which is compiled for three types alone. The others get `$other`.
macro_rules! with_common_values {
    ($matrix:expr, |$values:ident| $body:expr, $other:expr) => {
        match $matrix.values() {
            $crate::data::Values::U8($values) => $body,
            $crate::data::Values::F32($values) => $body,
            $crate::data::Values::F64($values) => $body,
            $crate::data::Values::I8(_) | $crate::data::Values::F16(_) => $other,
        }
    };
}
pub(crate) use {with_common_values, with_values};

#[derive(Clone, Copy)]
pub struct Matrix<'a> {
    values: Values<'a>,
    width: usize,
}

impl<'a> Matrix<'a> {
    pub fn new<T: Element>(values: &'a [T], width: usize) -> Self {
        debug_assert!(width > 0 && values.len().is_multiple_of(width));
        Self { values: T::values(values), width }
    }

    #[inline(always)]
    pub fn values(self) -> Values<'a> {
        self.values
    }

    #[inline(always)]
    pub fn width(self) -> usize {
        self.width
    }

    pub fn rows(self) -> usize {
        self.len() / self.width
    }

    /// Whether both are the same values in the same memory.
    pub fn is(self, other: Self) -> bool {
        std::mem::discriminant(&self.values) == std::mem::discriminant(&other.values)
            && (self.len(), self.width) == (other.len(), other.width)
            && (self.len() == 0 || std::ptr::eq(self.row_bytes(0), other.row_bytes(0)))
    }

    pub fn part(self, rows: std::ops::Range<usize>) -> Self {
        let own = rows.start * self.width..rows.end * self.width;
        with_values!(self, |values| Self::new(&values[own], self.width))
    }

    /// The row and the column of a value.
    pub(super) fn position(self, at: usize) -> (usize, usize) {
        (at / self.width, at % self.width)
    }

    pub(super) fn len(self) -> usize {
        with_values!(self, |values| values.len())
    }

    #[inline(always)]
    pub fn row_bytes(self, row: usize) -> &'a [u8] {
        with_values!(self, |values| bytemuck::cast_slice(&values[row * self.width..][..self.width]))
    }

    /// Widens a row into the start of `out`.
    #[inline(always)]
    #[allow(clippy::useless_conversion)]
    pub fn read(self, row: usize, out: &mut [f64]) {
        with_values!(self, |values| {
            for (wide, &value) in out.iter_mut().zip(&values[row * self.width..][..self.width]) {
                *wide = value.into();
            }
        })
    }

    /// Some rows, widened, end to end.
    pub fn take(self, rows: &[usize]) -> Result<Vec<f64>> {
        let mut values = filled(0.0, rows.len() * self.width)?;
        rows.iter().zip(values.chunks_mut(self.width)).for_each(|(&row, out)| self.read(row, out));
        Ok(values)
    }

    /// Starts to fetch a row that will be read soon.
    #[inline(always)]
    pub fn prefetch(self, row: usize) {
        prefetch(self.row_bytes(row), 64);
    }
}
