//! The shifted, scaled `f32` coordinates that the screens work in.

use super::tile::Scaled;
use crate::data::built::{Export, Import};
use crate::data::scattered;
use crate::metric::{Bound, Norm, Points, Role};
use crate::prelude::*;

/// Coordinates are clamped to this, so that no square overflows. Clamping only shortens distances.
const LARGEST: f64 = 1e12;
const SAMPLE: usize = 64;

/// Puts most coordinates between -1 and 1. A poor fit costs speed, never exactness.
#[derive(Clone)]
pub struct Normalization {
    centre: Vec<f64>,
    scale: f64,
}

impl Normalization {
    pub fn fit(points: Points, job: &Job) -> Result<Self> {
        let (width, axes) = (points.width(), points.axes());

        // Categories and bits must stay as they are.
        let Bound::Norm(norm) = points.metric.bound else {
            return Ok(Self { centre: vec![0.0; axes], scale: 1.0 });
        };
        let sample =
            points.gather(job.level, scattered(points.matrix.rows()).take(SAMPLE), Role::Row)?;
        let shares_step = norm != Norm::Euclidean && width == axes;
        if shares_step && let Some(scaler) = Self::of_small_integers(&sample, width) {
            return Ok(scaler);
        }
        let (mut centre, mut offsets, mut column) = (Vec::new(), Vec::new(), Vec::new());
        for axis in 0..axes {
            column.clear();
            column.extend(sample[axis..].iter().step_by(width));
            // The middle of the range suits bounded columns; trimming the ends suits the others.
            let trim = column.len() / 10;
            let low = *column.select_nth_unstable_by(trim, f64::total_cmp).1;
            let high = *column.select_nth_unstable_by(trim, |a, b| b.total_cmp(a)).1;
            let middle = 0.5 * low + 0.5 * high;
            centre.push(middle);
            offsets
                .extend(column.iter().map(|value| (value - middle).abs()).filter(|&gap| gap > 0.0));
        }
        // For a sum of gaps, rounding and clamping cost the same when 1 value in 500 is clamped.
        let clamped = if norm == Norm::Chebyshev { 0 } else { offsets.len() / 500 };
        offsets.resize(offsets.len().max(1), 1.0);
        let spread = *offsets.select_nth_unstable_by(clamped, |a, b| b.total_cmp(a)).1;
        Ok(Self { centre, scale: spread.max(f64::MIN_POSITIVE).recip() })
    }

    /// Where all points share one step, pixels and counts are best left as the codes they are.
    fn of_small_integers(sample: &[f64], width: usize) -> Option<Self> {
        let middle = |axis: usize| {
            let column = sample[axis..].iter().step_by(width).copied();
            let (low, high) = (column.clone().reduce(f64::min)?, column.reduce(f64::max)?);
            (high - low <= 255.0).then_some((0.5 * low + 0.5 * high).floor())
        };
        sample.iter().all(|value| value.fract() == 0.0).then_some(())?;
        Some(Self { centre: (0..width).map(middle).collect::<Option<_>>()?, scale: 1.0 / 127.0 })
    }

    pub fn export<'a>(&'a self, name: &str, out: &mut Export<'a>) {
        out.put(format!("{name}.centre"), &self.centre);
        out.put_copy(format!("{name}.scale"), &[self.scale]);
    }

    pub fn import(name: &str, axes: usize, from: &mut Import) -> Result<Self> {
        let centre = from.take_exactly(&format!("{name}.centre"), axes)?.to_vec();
        let [scale] = from.take_array(&format!("{name}.scale"))?;
        Ok(Self { centre, scale })
    }

    /// Room for one point.
    pub fn coordinates(&self) -> Scaled {
        Scaled { vectors: vec![[0.0; 16]; self.axes().div_ceil(16)], axes: self.axes() }
    }

    pub fn axes(&self) -> usize {
        self.centre.len()
    }

    /// Each coordinate is off by at most one rounding to `f32`, and a little more.
    #[inline(always)]
    pub fn place<S: Simd>(&self, _: S, point: &[f64], coordinates: &mut Scaled) {
        let outputs = coordinates.vectors.as_flattened_mut().iter_mut();
        for ((output, value), centre) in outputs.zip(point).zip(&self.centre) {
            *output = ((value - centre) * self.scale).clamp(-LARGEST, LARGEST) as f32;
        }
    }

    /// A length in normalised units that is no shorter than `length` outside it.
    pub fn length(&self, length: f64) -> f64 {
        length * self.scale * (1.0 + 1e-6)
    }
}
