//! Half precision.

use std::cmp::Ordering;

use bytemuck::{Pod, Zeroable};
use half::f16;

/// An `f16` that widens without a branch or a call, so that loops over many are vectorised.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
pub struct Half(pub f16);

impl Half {
    #[inline(always)]
    fn widened(self) -> f32 {
        // The step between the exponents' biases, and the exponent of infinity and NaN.
        const REBIAS: u32 = (127 - 15) << 23;
        const SPECIAL: u32 = 31 << 23;
        let bits = u32::from(self.0.to_bits());
        let size = (bits & 0x7fff) << 13;
        let normal = size + if size >= SPECIAL { 2 * REBIAS } else { REBIAS };
        // Given the least exponent, a subnormal number gains a leading one, which is taken off.
        let subnormal = f32::from_bits(normal + (1 << 23)) - f32::from_bits(REBIAS + (1 << 23));
        let size = if size < 1 << 23 { subnormal.to_bits() } else { normal };
        f32::from_bits(size | (bits & 0x8000) << 16)
    }
}

impl From<Half> for f64 {
    #[inline(always)]
    fn from(value: Half) -> Self {
        value.widened().into()
    }
}

impl PartialEq for Half {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        self.widened() == other.widened()
    }
}

impl PartialOrd for Half {
    #[inline(always)]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        self.widened().partial_cmp(&other.widened())
    }

    #[inline(always)]
    fn le(&self, other: &Self) -> bool {
        self.widened() <= other.widened()
    }

    #[inline(always)]
    fn lt(&self, other: &Self) -> bool {
        self.widened() < other.widened()
    }

    #[inline(always)]
    fn ge(&self, other: &Self) -> bool {
        other <= self
    }

    #[inline(always)]
    fn gt(&self, other: &Self) -> bool {
        other < self
    }
}

#[test]
fn every_value_widens_exactly() {
    for value in (0..=u16::MAX).map(f16::from_bits) {
        let (ours, theirs) = (f64::from(Half(value)), value.to_f64());
        assert!(ours.to_bits() == theirs.to_bits() || (ours.is_nan() && theirs.is_nan()));
    }
}
