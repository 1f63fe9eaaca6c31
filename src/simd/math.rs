//! Vector logarithms, exponentials and powers.
//!
//! The `f64` functions use no fused multiply-add, so every instruction set gives the same bits.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

use super::*;

/// Adding this rounds a small number to an integer, which lands in the low mantissa bits.
const ROUNDER: f64 = (3u64 << 51) as f64;

/// Even and odd powers apart, which halves the wait for the result. `N` must be even.
#[inline(always)]
fn polynomial<S: Simd, const N: usize>(x: f64x8<S>, coefficients: [f64; N]) -> f64x8<S> {
    let (square, splat) = (x * x, |value: f64| f64x8::splat(x.simd, value));
    let (mut even, mut odd) = (splat(coefficients[N - 2]), splat(coefficients[N - 1]));
    for pair in (0..N / 2 - 1).rev() {
        even = even * square + coefficients[2 * pair];
        odd = odd * square + coefficients[2 * pair + 1];
    }
    even + odd * x
}

/// `log2(x)` for `x > 0`, good to a few units in the last place. Zero gives a finite value.
#[inline(always)]
pub fn log2<S: Simd>(x: f64x8<S>) -> f64x8<S> {
    const SERIES: [f64; 10] = {
        let (mut series, mut n) = ([0.0; 10], 0);
        while n < 10 {
            series[n] = 2.0 * LOG2_E / (2 * n + 1) as f64;
            n += 1;
        }
        series
    };
    let splat = |value: f64| f64x8::splat(x.simd, value);
    let subnormal = x.simd_lt(f64::MIN_POSITIVE);
    let bits = (x * subnormal.select(splat((1u64 << 60) as f64), splat(1.0))).to_bits();
    // Split into 2^exponent * mantissa, with the mantissa between sqrt(1/2) and sqrt(2).
    let shifted = bits + (1f64.to_bits() - FRAC_1_SQRT_2.to_bits());
    let exponent = f64x8::from_bits((shifted >> 52) | ROUNDER.to_bits()) - (ROUNDER + 1023.0);
    let mantissa = f64x8::from_bits((shifted & ((1 << 52) - 1)) + FRAC_1_SQRT_2.to_bits());
    let ratio = (mantissa - 1.0) / (mantissa + 1.0);
    exponent - subnormal.select(splat(60.0), splat(0.0)) + ratio * polynomial(ratio * ratio, SERIES)
}

/// `2^x`, good to a few units in the last place. Results below the normal range are 0.
#[inline(always)]
pub fn exp2<S: Simd>(x: f64x8<S>) -> f64x8<S> {
    const SERIES: [f64; 14] = {
        let (mut series, mut n) = ([1.0; 14], 1);
        while n < 14 {
            series[n] = series[n - 1] * LN_2 / n as f64;
            n += 1;
        }
        series
    };
    let x = x.max(-1023.0).min(1024.0);
    let rounded = x + ROUNDER;
    let power = f64x8::from_bits((rounded.to_bits() + 1023) << 52);
    polynomial(x - (rounded - ROUNDER), SERIES) * power
}

/// `x^p` for `x >= 0` and `p > 0`. Small whole powers are plain products, so that whole-number
/// data ties exactly where it should.
#[inline(always)]
pub fn power<S: Simd>(x: f64x8<S>, p: f64) -> f64x8<S> {
    let whole = p as u32;
    if f64::from(whole) == p && whole <= 8 {
        let mut product = x;
        for _ in 1..whole {
            product *= x;
        }
        product
    } else if p == 0.5 {
        x.sqrt()
    } else {
        x.simd_eq(0.0).select(x, exp2(log2(x) * p))
    }
}

/// The relative error of [`rough_power`], after the root is taken if `p > 1`.
pub const ROUGH_POWER_ERROR: f32 = 0.01;
/// [`rough_power`] keeps its result between 2 to the minus and plus this.
pub const ROUGH_POWER_RANGE: f32 = 90.0;

/// Roughly `x^p * 2^shift`: a float's bits are nearly its logarithm, and a parabola mends the rest.
#[inline(always)]
pub fn rough_power<S: Simd>(x: f32x16<S>, p: f32, shift: f32) -> f32x16<S> {
    const ONE: f32 = (1 << 23) as f32;
    let bits = x.to_bits();
    let mantissa = f32x16::from_bits((bits & 0x007f_ffff) | 1f32.to_bits());
    let linear: f32x16<S> = bits.cast_signed().to_float();
    let bend = mantissa.mul_add(-0.3466, 3.0 * 0.3466);
    let log = bend.mul_add(mantissa, linear.mul_add(1.0 / ONE, -127.0 - 2.0 * 0.3466));
    let exponent = log.mul_add(p, shift).max(-ROUGH_POWER_RANGE).min(ROUGH_POWER_RANGE);
    let fraction = exponent - exponent.floor();
    let bend = fraction.mul_add(0.34 * ONE, -0.34 * ONE);
    let bits: i32x16<S> = bend.mul_add(fraction, exponent.mul_add(ONE, 127.0 * ONE)).to_int();
    bits.bitcast()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn powers_match_the_standard_library_at_every_level() {
        for level in Level::available() {
            for p in [0.01, 0.5, 1.5, 3.0, 7.25, 20.0] {
                for step in -3000..3000 {
                    let x = 1.001f64.powi(step);
                    let (exact, rough) = dispatch!(level, |simd| (
                        power(f64x8::splat(simd, x), p)[0],
                        rough_power(f32x16::splat(simd, x as f32), p as f32, 0.0)[0],
                    ));
                    assert!((exact / x.powf(p) - 1.0).abs() < 2e-14, "{x}^{p}");
                    let ratio = (f64::from(rough) / exact).powf(1.0 / p.max(1.0));
                    assert!((ratio - 1.0).abs() < 0.9 * f64::from(ROUGH_POWER_ERROR), "{x}^{p}");
                }
            }
        }
    }

    #[test]
    fn the_ends_of_the_range_are_right() {
        let simd = fearless_simd::Fallback::new();
        assert_eq!(log2(f64x8::splat(simd, 5e-324))[0], -1074.0);
        assert_eq!(exp2(f64x8::splat(simd, -5000.0))[0], 0.0);
        assert_eq!(exp2(f64x8::splat(simd, 5000.0))[0], f64::INFINITY);
        assert_eq!(power(f64x8::splat(simd, 0.0), 0.01)[0], 0.0);
    }
}
