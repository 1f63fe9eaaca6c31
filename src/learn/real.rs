//! The two precisions that distances are learnt in, and a matrix product for both.

use bytemuck::Pod;

use crate::prelude::*;

pub trait Real: Pod + SimdFloatElement + Into<f64> + Send + Sync {
    type Vector<S: Isa>: SimdFloat<S, Element = Self>;
    /// The values in a [`Strip`].
    const STRIP: usize = 128 / size_of::<Self>();
    /// The distance to a row that takes no part.
    const FAR: f64;

    fn of(value: f64) -> Self;

    /// `e^x` for `x <= 0`. It never gets so small that products with it are subnormal, and slow.
    fn decay<S: Isa>(x: Self::Vector<S>) -> Self::Vector<S>;
}

impl Real for f32 {
    type Vector<S: Isa> = f32x16<S>;
    const FAR: f64 = 1e30;

    #[inline(always)]
    fn of(value: f64) -> Self {
        value as f32
    }

    /// Good to about 1 part in 10,000.
    #[inline(always)]
    fn decay<S: Isa>(x: f32x16<S>) -> f32x16<S> {
        // Adding this rounds to an integer, which lands in the low bits.
        const ROUNDER: f32 = (3 << 22) as f32;
        let power = x.max(-30.0) * std::f32::consts::LOG2_E;
        let rounded = power + ROUNDER;
        let rest = power - (rounded - ROUNDER);
        let series =
            rest.mul_add(0.055_17, 0.242_6).mul_add(rest, 0.693_26).mul_add(rest, 0.999_93);
        f32x16::from_bits(series.to_bits() + (rounded.to_bits() << 23))
    }
}

impl Real for f64 {
    type Vector<S: Isa> = f64x8<S>;
    const FAR: f64 = 1e300;

    #[inline(always)]
    fn of(value: f64) -> Self {
        value
    }

    #[inline(always)]
    fn decay<S: Isa>(x: f64x8<S>) -> f64x8<S> {
        math::exp2(x.max(-300.0) * std::f64::consts::LOG2_E)
    }
}

/// Two vectors: the width of a product's tile.
pub type Strip<T, S> = [<T as Real>::Vector<S>; 2];

#[inline(always)]
pub fn splat<T: Real, S: Isa>(simd: S, value: T) -> T::Vector<S> {
    T::Vector::<S>::splat(simd, value)
}

#[inline(always)]
pub fn load<T: Real, S: Isa>(simd: S, values: &[T]) -> Strip<T, S> {
    let (low, high) = values[..T::STRIP].split_at(T::STRIP / 2);
    [T::Vector::<S>::from_slice(simd, low), T::Vector::<S>::from_slice(simd, high)]
}

#[inline(always)]
pub fn store<T: Real, S: Isa>(strip: Strip<T, S>, out: &mut [T]) {
    let (low, high) = out[..T::STRIP].split_at_mut(T::STRIP / 2);
    strip[0].store_slice(low);
    strip[1].store_slice(high);
}

/// The left side of a product, which may be a transposed table.
#[derive(Clone, Copy)]
pub struct Factor<'a, T> {
    pub values: &'a [T],
    /// A multiple of [`ROWS`].
    pub rows: usize,
    pub columns: usize,
    /// The steps from one row to the next, and from one column to the next.
    pub steps: [usize; 2],
}

/// The most rows in a product's tile.
pub const ROWS: usize = 8;

/// Adds `left * right` to `out`, or without `ADDS` overwrites that. `right` and `out` are one strip
/// of tables whose rows are `width` apart.
#[inline(always)]
pub fn product<T: Real, S: Isa, const ADDS: bool>(
    simd: S,
    left: Factor<T>,
    (right, out): (&[T], &mut [T]),
    width: usize,
) {
    if S::WIDE {
        outlined!(simd, tiles::<T, S, ADDS, ROWS>(simd, left, right, out, width))
    } else {
        outlined!(simd, tiles::<T, S, ADDS, 2>(simd, left, right, out, width))
    }
}

#[inline(always)]
fn tiles<T: Real, S: Isa, const ADDS: bool, const N: usize>(
    simd: S,
    Factor { values, rows, columns, steps }: Factor<T>,
    right: &[T],
    out: &mut [T],
    width: usize,
) {
    assert!(rows.is_multiple_of(N) && rows > 0 && columns > 0);
    assert!((rows - 1) * steps[0] + (columns - 1) * steps[1] < values.len());
    for first in (0..rows).step_by(N) {
        let mut sums = [[splat(simd, T::default()); 2]; N];
        for column in 0..columns {
            let strip = load(simd, &right[column * width..]);
            for (row, sums) in sums.iter_mut().enumerate() {
                // SAFETY: the last row's last column was checked above.
                let value =
                    unsafe { *values.get_unchecked((first + row) * steps[0] + column * steps[1]) };
                *sums = [strip[0].mul_add(value, sums[0]), strip[1].mul_add(value, sums[1])];
            }
        }
        for (row, sums) in sums.iter().enumerate() {
            let out = &mut out[(first + row) * width..];
            let old = load(simd, out);
            store::<T, S>(if ADDS { [old[0] + sums[0], old[1] + sums[1]] } else { *sums }, out);
        }
    }
}
