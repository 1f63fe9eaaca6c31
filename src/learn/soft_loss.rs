//! A smooth leave-one-out loss of column scales, and its gradient.
//!
//! Each anchor row is predicted from a short list of other rows, weighted by
//! `exp(-sharpness * d / mean(d))`, where `d` is the scaled squared distance and the mean is over
//! the list. Like a k-nearest vote, that adapts to the density, and only the scales' ratios matter.

use std::f64::consts::LOG2_E;

use super::Loss;
use crate::data::Matrix;
use crate::predict::Targets;
use crate::prelude::*;

/// Fixed, so that the sums don't depend on the number of threads.
const TASK_ANCHORS: usize = 128;

#[derive(Clone, Copy)]
pub struct SoftLoss<'a> {
    pub rows: Matrix<'a>,
    pub targets: Targets<'a>,
    pub loss: Loss,
    pub anchors: &'a [i64],
    /// The same number of rows for each anchor.
    pub lists: &'a [i64],
    /// What each column's squared gap is multiplied by.
    pub scales: &'a [f64],
    pub sharpness: f64,
}

struct Scratch {
    anchor: Vec<f64>,
    /// For each listed row, its squared gap in each column.
    gaps: Vec<f64>,
    distances: Vec<f64>,
    shares: Vec<f64>,
    /// The loss's derivative by each listed row's exponent.
    slopes: Vec<f64>,
}

impl SoftLoss<'_> {
    /// Fills in each anchor's loss, and returns the gradient of their sum: by each scale, and then
    /// by the sharpness.
    pub fn evaluate(&self, losses: &mut [f64], job: &Job) -> Result<Vec<f64>> {
        let (width, k) = (self.scales.len(), self.lists.len() / self.anchors.len());
        let mut gradients = filled(0.0, losses.len().div_ceil(TASK_ANCHORS) * (width + 1))?;
        let tasks =
            losses.chunks_mut(TASK_ANCHORS).zip(gradients.chunks_mut(width + 1)).enumerate();
        let threads = job.threads_for((self.lists.len() * (width + 20)) as f64);
        job.for_each(threads, tasks, |(task, (losses, gradient))| {
            let [distances, shares, slopes] = [(); 3].map(|()| vec![0.0; k]);
            let (anchor, gaps) = (vec![0.0; width], filled(0.0, k * width)?);
            let mut scratch = Scratch { anchor, gaps, distances, shares, slopes };
            dispatch!(job.level, |simd| {
                for (number, loss) in (task * TASK_ANCHORS..).zip(losses.iter_mut()) {
                    *loss = self.add(simd, number, gradient, &mut scratch);
                }
            });
            Ok(())
        })?;
        Ok((0..=width).map(|at| gradients[at..].iter().step_by(width + 1).sum()).collect())
    }

    #[inline(always)]
    fn add(&self, simd: impl Isa, at: usize, gradient: &mut [f64], room: &mut Scratch) -> f64 {
        let Scratch { anchor: centre, gaps, distances, shares, slopes } = room;
        let list = &self.lists[at * shares.len()..][..shares.len()];
        let (anchor, width, k) = (self.anchors[at] as u32, self.scales.len(), list.len() as f64);
        list.iter().for_each(|&row| self.rows.prefetch(row as usize));
        self.rows.read(anchor as usize, centre);
        let rows = list.iter().zip(gaps.chunks_exact_mut(width));
        for ((&row, gaps), distance) in rows.zip(distances.iter_mut()) {
            self.rows.read(row as usize, gaps);
            gaps.iter_mut().zip(&*centre).for_each(|(gap, centre)| *gap = (*gap - centre).powi(2));
            *distance = gaps.iter().zip(self.scales).map(|(gap, scale)| gap * scale).sum();
        }
        let mean = distances.iter().sum::<f64>() / k + 1e-30;
        let least = distances.iter().copied().fold(f64::INFINITY, f64::min);
        for (shares, distances) in shares.chunks_mut(8).zip(distances.chunks(8)) {
            let gaps = -f64::load_padded(simd, distances) + least;
            let powers = math::exp2(gaps * (self.sharpness / mean * LOG2_E)).to_array();
            shares.copy_from_slice(&powers[..shares.len()]);
        }
        let total: f64 = shares.iter().sum();
        shares.iter_mut().for_each(|share| *share /= total);

        let mut loss = 0.0;
        slopes.fill(0.0);
        for output in 0..self.targets.outputs {
            let own = self.targets.of(anchor, output);
            let value = |row: i64| match self.targets.of(row as u32, output) {
                value if self.loss.has_classes() => f64::from(value == own),
                value => value - own,
            };
            let fit: f64 =
                list.iter().zip(shares.iter()).map(|(&row, share)| share * value(row)).sum();
            let (cost, slope) = self.loss.cost_and_slope(fit);
            loss += cost;
            for ((out, &row), share) in slopes.iter_mut().zip(list).zip(shares.iter()) {
                *out += slope * share * (value(row) - fit);
            }
        }
        let overall: f64 = slopes.iter().zip(&*distances).map(|(slope, d)| slope * d / mean).sum();
        gradient[width] -= overall;
        for (slope, gaps) in slopes.iter().zip(gaps.chunks_exact(width)) {
            let by_distance = self.sharpness / mean * (overall / k - slope);
            gradient.iter_mut().zip(gaps).for_each(|(sum, gap)| *sum += by_distance * gap);
        }
        loss
    }
}
