//! Linear maps.

use super::{Element, filled};
use crate::error::{Result, ensure};
use crate::simd::*;

/// Outputs that are summed together, in registers.
const STRIP: usize = 32;

/// `x -> weights * x + offsets`. Nothing is fused, so every instruction set gives the same bits.
#[derive(Clone)]
pub struct Linear {
    /// For each strip of outputs, the offsets and then each input's weights.
    strips: Vec<Aligned<[f64; STRIP]>>,
    pub inputs: usize,
    pub outputs: usize,
}

impl Linear {
    /// `weights` has a row for each output.
    pub fn new(weights: &[f64], offsets: &[f64]) -> Result<Self> {
        let (outputs, inputs) = (offsets.len(), weights.len() / offsets.len().max(1));
        let fits = inputs > 0 && inputs * outputs == weights.len();
        ensure!(fits, "the projections and the offsets don't match");
        let mut strips = filled(Aligned([0.0; STRIP]), outputs.div_ceil(STRIP) * (inputs + 1))?;
        for (output, (row, offset)) in weights.chunks(inputs).zip(offsets).enumerate() {
            let lines = strips[output / STRIP * (inputs + 1)..].iter_mut();
            let values = std::iter::once(offset).chain(row);
            lines.zip(values).for_each(|(line, &value)| line[output % STRIP] = value);
        }
        Ok(Self { strips, inputs, outputs })
    }

    /// Sets `out` to the outputs, then padding.
    pub fn apply(&self, level: Level, input: &[f64], out: &mut Vec<f64>) {
        out.resize(self.outputs.next_multiple_of(STRIP), 0.0);
        dispatch!(level, |simd| self.apply_with(simd, input, out));
    }

    /// The same into a slice, as far as that goes.
    #[inline(always)]
    pub fn apply_with<S: Isa>(&self, simd: S, input: &[f64], out: &mut [f64]) {
        for (lines, out) in self.strips.chunks_exact(self.inputs + 1).zip(out.chunks_mut(STRIP)) {
            let (mut sums, mut strip) = ([f64x8::splat(simd, 0.0); 4], [0.0; STRIP]);
            for (line, &value) in lines[1..].iter().zip(input) {
                for (vector, sum) in sums.iter_mut().enumerate() {
                    *sum += f64::load(simd, &line[8 * vector..]) * value;
                }
            }
            for (vector, &sum) in sums.iter().enumerate() {
                (sum + f64::load(simd, &lines[0][8 * vector..]))
                    .store_slice(&mut strip[8 * vector..][..8]);
            }
            match out.first_chunk_mut() {
                Some(whole) => *whole = strip,
                None => out.copy_from_slice(&strip[..out.len()]),
            }
        }
    }
}
