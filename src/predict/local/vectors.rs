//! Sums over columns that are padded with zeros to whole vectors.
//!
//! The order of every sum is fixed and nothing is fused, so all instruction sets agree to the bit.

use crate::prelude::*;

pub type Lanes = Aligned<[f64; 8]>;
pub const ZEROS: Lanes = Aligned([0.0; 8]);

pub fn flat(column: &mut [Lanes]) -> &mut [f64] {
    // SAFETY: `Lanes` is eight `f64` and, being exactly as large as its alignment, has no padding.
    unsafe { std::slice::from_raw_parts_mut(column.as_mut_ptr().cast(), 8 * column.len()) }
}

#[inline(always)]
pub fn load<S: Simd>(simd: S, lanes: &Lanes) -> f64x8<S> {
    lanes.0.simd_into(simd)
}

/// The sum of `term` over `count` vectors. `term` may also store.
#[inline(always)]
pub fn sum<S: Simd>(simd: S, count: usize, mut term: impl FnMut(usize) -> f64x8<S>) -> f64 {
    let [mut even, mut odd] = [f64x8::splat(simd, 0.0); 2];
    for pair in 0..count / 2 {
        even += term(2 * pair);
        odd += term(2 * pair + 1);
    }
    if count % 2 == 1 {
        even += term(count - 1);
    }
    let (low, high) = (even + odd).split();
    let (low, high) = (low + high).split();
    let pair = low + high;
    pair[0] + pair[1]
}

/// [`sum`], with the term inlined, so that it has the CPU's features.
macro_rules! sum_over {
    ($simd:expr, $count:expr, |$at:ident| $term:expr) => {
        $crate::predict::local::vectors::sum(
            $simd,
            $count,
            #[inline(always)]
            |$at| $term,
        )
    };
}
pub(super) use sum_over;

#[inline(always)]
pub fn dot<S: Simd>(simd: S, a: &[Lanes], b: &[Lanes]) -> f64 {
    let b = &b[..a.len()];
    sum_over!(simd, a.len(), |at| load(simd, &a[at]) * load(simd, &b[at]))
}

/// Adds `factor * source` to `target`, and returns the result's squared length.
#[inline(always)]
pub fn add_multiple<S: Simd>(simd: S, target: &mut [Lanes], factor: f64, source: &[Lanes]) -> f64 {
    let source = &source[..target.len()];
    sum_over!(simd, target.len(), |at| {
        let value = load(simd, &target[at]) + load(simd, &source[at]) * factor;
        target[at].0 = value.to_array();
        value * value
    })
}

#[inline(always)]
pub fn multiply<S: Simd>(simd: S, target: &mut [Lanes], factors: &[Lanes]) {
    for (target, factors) in target.iter_mut().zip(factors) {
        target.0 = (load(simd, target) * load(simd, factors)).to_array();
    }
}

/// Sets `column` to `count` vectors of zeros.
pub fn reset(column: &mut Vec<Lanes>, count: usize) -> crate::error::Result<()> {
    column.clear();
    column.try_reserve(count)?;
    column.resize(count, ZEROS);
    Ok(())
}
