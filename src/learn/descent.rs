//! Improving an embedding by Adam, on a fresh sample of the examples at each step.
//!
//! The parameters of ordered knots are the steps from one vector to the next. So moving one shifts
//! all larger values together, and shrinking one makes the map flat there.

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use super::embedding::{Embedding, Span};
use super::sample::{Examples, Sample};
use crate::prelude::*;

/// How much of Adam's running mean of the gradient, and of its square, a step replaces.
const FORGETTING: [f32; 2] = [0.1, 0.01];
/// Added to a length, which has no slope at 0.
const SHORTEST: f32 = 1e-3;

/// What is added to the mean loss, as factors of these sums.
#[derive(Clone, Copy)]
pub struct Penalties {
    /// The length of all of a feature's parameters: a group lasso, which drops useless features.
    pub feature: f32,
    /// The length of each knot's, which drops useless steps and categories.
    pub knot: f32,
    /// Half the squares of the axes' parameters, and of the trends'.
    pub ridge: f32,
    pub trend: f32,
    /// Half the squared changes from one step to the next.
    pub bend: f32,
}

#[derive(Clone, Copy)]
pub struct Descent {
    /// Each step predicts `queries` rows from a `sample` that includes them.
    pub queries: usize,
    pub sample: usize,
    pub rate: f32,
    /// How much of the running average of the parameters a step replaces.
    pub averaging: f32,
    pub penalties: Penalties,
    /// The steps that were taken before, and those to take now.
    pub done: usize,
    pub steps: usize,
}

/// Tables of the embedding's size.
struct State<'a> {
    parameters: &'a mut [f32],
    means: &'a mut [f32],
    squares: &'a mut [f32],
    average: &'a mut [f32],
}

impl Embedding<'_> {
    /// Turns parameters into vectors.
    #[inline(always)]
    pub fn accumulate(self, table: &mut [f32]) {
        for span in self.spans {
            for knot in span.first + 1..span.first + span.ordered {
                let (earlier, own) = table[(knot - 1) * self.width..].split_at_mut(self.width);
                own.iter_mut().zip(earlier).for_each(|(own, earlier)| *own += *earlier);
            }
        }
    }

    /// Turns a gradient by the vectors into one by the parameters. The first of some ordered knots
    /// stays at 0.
    #[inline(always)]
    fn accumulate_back(self, slopes: &mut [f32]) {
        for span in self.spans.iter().filter(|span| span.ordered > 0) {
            for knot in (span.first + 1..span.first + span.ordered - 1).rev() {
                let (own, later) = slopes[knot * self.width..].split_at_mut(self.width);
                own.iter_mut().zip(later).for_each(|(own, later)| *own += *later);
            }
            slopes[span.first * self.width..][..self.width].fill(0.0);
        }
    }
}

impl Descent {
    /// Learns from the examples that are numbered in `pool`, and returns the mean loss on the way.
    /// `state` is four tables: the parameters, Adam's two means, and the parameters' average.
    pub fn run(
        &self,
        examples: Examples,
        pool: &[u32],
        state: &mut [f32],
        seed: u64,
        job: &Job,
    ) -> Result<f64> {
        let (embedding, size) = (examples.embedding, examples.embedding.size());
        let (parameters, rest) = state.split_at_mut(size);
        let (means, rest) = rest.split_at_mut(size);
        let (squares, average) = rest.split_at_mut(size);
        let mut state = State { parameters, means, squares, average };
        let (count, mut rng) = (self.sample.min(pool.len()), Pcg64Mcg::seed_from_u64(seed));
        let (mut sample, mut order) = (Sample::new(examples, count)?, pool.to_vec());
        let (mut table, mut slopes, mut total) =
            (Buffer::zeroed(size)?, Buffer::zeroed(size)?, 0.0);
        for step in self.done + 1..=self.done + self.steps {
            (0..count).for_each(|at| order.swap(at, rng.random_range(at..pool.len())));
            table.copy_from_slice(state.parameters);
            dispatch!(job.level, |_simd| embedding.accumulate(&mut table));
            slopes.fill(0.0);
            total += sample.evaluate(&order[..count], self.queries, &table, &mut slopes, job)?;
            dispatch!(job.level, |simd| {
                embedding.accumulate_back(&mut slopes);
                for span in embedding.spans {
                    self.penalise(simd, examples, span, state.parameters, &mut slopes);
                }
                self.step(step, &slopes, &mut state);
            });
        }
        Ok(total / self.steps as f64)
    }

    /// Adds the gradient of one feature's penalties to `slopes`.
    #[inline(always)]
    fn penalise<S: Isa>(
        &self,
        simd: S,
        examples: Examples,
        span: &Span,
        all: &[f32],
        slopes: &mut [f32],
    ) {
        let (Penalties { feature, knot, ridge, trend, bend }, axes) =
            (self.penalties, examples.axes);
        let width = examples.embedding.width;
        let vector = |at: usize| &all[(span.first + at) * width..][..width];
        let mut squares = 0.0;
        for at in 0..span.len {
            squares += squared_length(simd, vector(at), axes);
        }
        let shared = feature / (squares.sqrt() + SHORTEST);
        for at in usize::from(span.ordered > 0)..span.len {
            // A feature with more steps has smaller ones, and must pay as much for the same line.
            let (steps, [before, after]) = match at < span.ordered {
                true => {
                    ((span.ordered - 1) as f32, [(at - 1).max(1), (at + 1).min(span.ordered - 1)])
                }
                false => (1.0, [at; 2]),
            };
            let length = squared_length(simd, vector(at), axes).sqrt();
            let pulls = [
                shared + knot / (length + SHORTEST) + ridge * steps,
                trend * steps * steps.sqrt().sqrt(),
            ];
            let own = slopes[(span.first + at) * width..][..width].iter_mut().zip(vector(at));
            let beside = vector(before).iter().zip(vector(after));
            for (axis, ((slope, value), (before, after))) in own.zip(beside).enumerate() {
                let pull = if axis < axes { pulls[0] } else { pulls[1] };
                *slope += pull * value + bend * steps * (2.0 * value - before - after);
            }
        }
    }

    #[inline(always)]
    fn step(&self, number: usize, slopes: &[f32], state: &mut State) {
        let seen = FORGETTING.map(|share| 1.0 - (1.0 - share).powi(number as i32));
        let (rate, averaging) =
            (self.rate * seen[1].sqrt() / seen[0], self.averaging.max(1.0 / number as f32));
        let moments = state.means.iter_mut().zip(&mut *state.squares);
        let values = state.parameters.iter_mut().zip(&mut *state.average);
        for ((slope, (mean, square)), (value, average)) in slopes.iter().zip(moments).zip(values) {
            // Without the two floors, these would decay to subnormal numbers, which are slow.
            let slope = if slope.abs() < 1e-15 { 0.0 } else { *slope };
            *mean = if mean.abs() < 1e-20 { 0.0 } else { *mean * (1.0 - FORGETTING[0]) }
                + FORGETTING[0] * slope;
            *square += FORGETTING[1] * (slope * slope + 1e-16 - *square);
            *value -= rate * *mean / square.sqrt();
            *average += averaging * (*value - *average);
        }
    }
}

/// That of the first `axes` values of a vector.
#[inline(always)]
fn squared_length<S: Isa>(simd: S, vector: &[f32], axes: usize) -> f32 {
    let lanes = f32x16::from_fn(simd, |lane| lane as f32);
    let mut sum = f32x16::splat(simd, 0.0);
    for (values, first) in vector.chunks_exact(16).zip((0..axes).step_by(16)) {
        let values = f32x16::from_slice(simd, values);
        sum = lanes.simd_lt((axes - first) as f32).select(values.mul_add(values, sum), sum);
    }
    sum.reduce_sum()
}
