//! The kernels, which turn distances into weights.

use std::f64::consts::LOG2_E;

use crate::prelude::*;

/// Past this many bandwidths squared, a Gaussian weight is below 2e-22 of the nearest row's.
const GAUSSIAN_REACH: f64 = 50.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kernel {
    Uniform,
    Distance,
    Inverse,
    Subtraction,
    Gaussian,
    Quadratic,
    Tricube,
    /// `exp(-d / bandwidth)`, which learnt distances are trained for.
    Exponential,
}

#[derive(Clone, Copy)]
pub struct Weighting<'a> {
    pub kernel: Kernel,
    /// `None` adapts to each query.
    pub bandwidth: Option<f64>,
    /// Multiplies each row's weight. Empty if all are 1.
    pub row_weights: &'a [f64],
}

impl Weighting<'_> {
    /// Whether weights depend on the `reach` given to [`Weighting::weigh`].
    pub fn is_adaptive(&self) -> bool {
        self.bandwidth.is_none() && !matches!(self.kernel, Kernel::Uniform | Kernel::Distance)
    }

    /// How far a kernel with this bandwidth reaches, for a query whose nearest row is so far away.
    pub fn radius(kernel: Kernel, bandwidth: f64, nearest: f64) -> f64 {
        nearest.max(match kernel {
            Kernel::Inverse | Kernel::Exponential => f64::INFINITY,
            Kernel::Gaussian => libm::hypot(nearest, GAUSSIAN_REACH.sqrt() * bandwidth),
            Kernel::Quadratic => 0.5 * bandwidth,
            _ => bandwidth,
        })
    }

    /// Sets the start of `out` to the weights of the first `count` of some ascending distances,
    /// which must go on to a whole number of vectors.
    #[inline]
    pub fn weigh(&self, from: &[f64], count: usize, reach: f64, out: &mut Vec<f64>, level: Level) {
        let padded = count.next_multiple_of(8);
        out.resize(padded.max(out.len()), 1.0);
        if self.kernel == Kernel::Uniform || count == 0 {
            return out[..count].fill(1.0);
        }
        let (weights, source) = (out[..padded].as_chunks_mut().0, from.as_chunks::<8>().0);
        dispatch!(level, |simd| {
            for (weights, source) in weights.iter_mut().zip(source) {
                *weights = f64::load(simd, source).to_array();
            }
            self.weigh_with(simd, weights, from[0], reach);
        });
    }

    /// Replaces whole vectors of distances, of which `nearest` is the least, by their weights. An
    /// infinite distance gets none.
    ///
    /// Weights are scaled so that they can neither vanish nor overflow. Returns the factor that
    /// turns them back into the kernel's own values.
    pub fn weigh_in_place(&self, all: &mut [f64], nearest: f64, reach: f64, level: Level) -> f64 {
        dispatch!(level, |simd| self.weigh_with(simd, all.as_chunks_mut().0, nearest, reach))
    }

    #[inline(always)]
    fn weigh_with(&self, simd: impl Isa, values: &mut [[f64; 8]], nearest: f64, reach: f64) -> f64 {
        let splat = |value: f64| f64x8::splat(simd, value);
        macro_rules! each {
            (|$distance:ident| $weight:expr) => {
                for values in values.iter_mut() {
                    let $distance = f64::load(simd, values);
                    *values =
                        $distance.simd_lt(f64::INFINITY).select($weight, splat(0.0)).to_array();
                }
            };
        }
        // The distance at which the weight of a compact kernel ends.
        let width = match (self.kernel, self.bandwidth) {
            (Kernel::Quadratic, Some(bandwidth)) => 0.5 * bandwidth,
            (_, bandwidth) => bandwidth.unwrap_or(reach),
        };
        // A power of two near `size`, or 1 if that is ordinary, which leaves weights to the bit.
        let unit = |size: f64| {
            if (1e-30..1e30).contains(&size) { 1.0 } else { libm::exp2(libm::log2(size).floor()) }
        };
        match self.kernel {
            Kernel::Uniform => each!(|d| splat(1.0)),
            Kernel::Distance if nearest > 0.0 => {
                let unit = unit(nearest);
                each!(|d| splat(unit) / d);
                return unit.recip();
            }
            // An infinite radius: in the limit, every kernel is flat.
            _ if width == f64::INFINITY && self.kernel != Kernel::Distance => each!(|d| splat(1.0)),
            Kernel::Inverse if width > 0.0 => {
                let unit = unit(nearest + width);
                each!(|d| splat(unit) / (d + width));
                return unit.recip();
            }
            Kernel::Gaussian if width > 0.0 => {
                each!(|d| {
                    let exponent = (d - nearest) / width * ((d + nearest) / width) * -LOG2_E;
                    d.simd_eq(nearest).select(splat(1.0), math::exp2(exponent))
                });
                return libm::exp(-(nearest / width).powi(2));
            }
            Kernel::Exponential if width > 0.0 => {
                each!(|d| math::exp2((d - nearest) * (-LOG2_E / width)));
                return libm::exp(-nearest / width);
            }
            Kernel::Subtraction if nearest < width => {
                let unit = unit(width);
                each!(|d| (-d + width).max(0.0) / unit);
                return unit;
            }
            Kernel::Quadratic | Kernel::Tricube if nearest < width * (1.0 - 4.0 * f64::EPSILON) => {
                // A product is quicker than a quotient, but may round to either side of 1.
                let (unit, tricube) =
                    (unit(width).recip().min(1e300), self.kernel == Kernel::Tricube);
                let inverse = (width * unit).recip();
                each!(|d| {
                    let share = d * unit * inverse;
                    let inner = -share * share * if tricube { share } else { splat(1.0) } + 1.0;
                    let inner = d.simd_lt(width).select(inner.max(0.0), splat(0.0));
                    if tricube { inner * inner * inner } else { inner }
                });
            }
            // The kernel has no width, or leaves no weight: the nearest rows share it.
            _ => each!(|d| d.simd_eq(nearest).select(splat(1.0), splat(0.0))),
        }
        1.0
    }

    #[inline]
    pub fn apply_row_weights(&self, rows: &[u32], weights: &mut [f64]) {
        if !self.row_weights.is_empty() {
            for (weight, &row) in weights.iter_mut().zip(rows) {
                *weight *= self.row_weights[row as usize];
            }
        }
    }
}
