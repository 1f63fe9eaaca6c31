//! The rows that a distance is learnt from, and the loss of an embedding on a sample of them.

use super::Loss;
use super::all_pairs::{AllPairs, Scratch};
use super::embedding::Embedding;
use super::real::Real;
use crate::prelude::*;

/// The tables hold one row after another.
#[derive(Clone, Copy)]
pub struct Examples<'a> {
    pub embedding: Embedding<'a>,
    /// How many of a point's values count in the distance.
    pub axes: usize,
    /// Whether the next values are a trend for each target.
    pub has_trends: bool,
    pub places: &'a [f32],
    pub targets: &'a [f32],
    pub weights: &'a [f32],
    pub groups: &'a [f32],
    pub loss: Loss,
}

/// Some examples, side by side, as [`AllPairs`] takes them.
pub struct Sample<'a> {
    examples: Examples<'a>,
    places: Buffer<f32>,
    points: Buffer<f32>,
    targets: Buffer<f32>,
    weights: Buffer<f32>,
    groups: Buffer<f32>,
    /// By the points.
    gradient: Buffer<f32>,
    scratch: Scratch<f32>,
}

impl Examples<'_> {
    pub fn outputs(&self) -> usize {
        self.targets.len() / self.weights.len()
    }

    /// The mean loss of the first `queries` of some `rows`, each predicted from all of them.
    pub fn loss(&self, rows: &[u32], queries: usize, table: &[f32], job: &Job) -> Result<f64> {
        Sample::new(*self, rows.len())?.evaluate(rows, queries, table, &mut [], job)
    }
}

impl<'a> Sample<'a> {
    pub fn new(examples: Examples<'a>, count: usize) -> Result<Self> {
        let (rows, Embedding { spans, width }) =
            (count.next_multiple_of(f32::STRIP), examples.embedding);
        Ok(Self {
            examples,
            places: Buffer::zeroed(count * spans.len())?,
            points: Buffer::zeroed(rows * width)?,
            targets: Buffer::zeroed(rows * examples.outputs())?,
            weights: Buffer::zeroed(rows)?,
            groups: Buffer::zeroed(rows)?,
            gradient: Buffer::zeroed(rows * width)?,
            scratch: Scratch::new(rows, width)?,
        })
    }

    fn gather(&mut self, rows: &[u32]) {
        let Examples { places, targets, weights, groups, .. } = self.examples;
        let (features, outputs) = (self.examples.embedding.spans.len(), self.examples.outputs());
        for (at, row) in rows.iter().map(|&row| row as usize).enumerate() {
            (self.weights[at], self.groups[at]) = (weights[row], groups[row]);
            for (output, &target) in targets[row * outputs..][..outputs].iter().enumerate() {
                self.targets[output * self.weights.len() + at] = target;
            }
            self.places[at * features..][..features]
                .copy_from_slice(&places[row * features..][..features]);
        }
    }

    /// [`Examples::loss`]. Its gradient by the vectors is added to `slopes`, unless that is empty.
    pub fn evaluate(
        &mut self,
        rows: &[u32],
        queries: usize,
        table: &[f32],
        slopes: &mut [f32],
        job: &Job,
    ) -> Result<f64> {
        self.gather(rows);
        let Self { examples, places, points, targets, weights, groups, gradient, scratch } = self;
        let Examples { embedding, axes, has_trends, loss, .. } = *examples;
        dispatch!(job.level, |simd| embedding.embed(simd, places, table, points));
        let queries = queries.min(rows.len());
        // With these weights the sum of the losses is their mean.
        let total: f32 = weights[..queries].iter().sum();
        weights.iter_mut().for_each(|weight| *weight /= total);
        let gradient = if slopes.is_empty() { &mut [] } else { &mut gradient[..] };
        gradient.fill(0.0);
        let (width, is_squared) = (embedding.width, false);
        let pairs = AllPairs::<f32> {
            points,
            width,
            axes,
            has_trends,
            targets,
            weights,
            groups,
            loss,
            is_squared,
        };
        let mean = pairs.evaluate(0..queries, gradient, scratch, job)?;
        dispatch!(job.level, |simd| embedding.spread(simd, places, gradient, slopes));
        Ok(mean)
    }
}
