//! The objective of neighbourhood components analysis.

use super::Loss;
use super::all_pairs::{AllPairs, Scratch};
use super::real::Real;
use crate::prelude::*;

/// Each has a gradient of its own. They are fixed, so that sums don't depend on the threads.
const TASKS: usize = 8;

/// The expected number of points that draw a neighbour of their own class. Its gradient by the
/// points is added to `gradient`.
pub fn component_objective(
    points: &[f64],
    classes: &[f64],
    gradient: &mut [f64],
    job: &Job,
) -> Result<f64> {
    let (count, axes) = (classes.len(), points.len() / classes.len());
    let (rows, width) = (count.next_multiple_of(f64::STRIP), axes.next_multiple_of(f64::STRIP));
    let mut padded = Buffer::zeroed(rows * width)?;
    for (out, point) in padded.chunks_mut(width).zip(points.chunks(axes)) {
        out[..axes].copy_from_slice(point);
    }
    let (mut targets, mut weights) = (filled(0.0, rows)?, filled(0.0, rows)?);
    targets[..count].copy_from_slice(classes);
    weights[..count].fill(1.0);
    let pairs = AllPairs {
        points: &padded[..],
        width,
        axes,
        has_trends: false,
        targets: &targets,
        weights: &weights,
        groups: &Vec::from_iter((0..rows).map(|row| row as f64)),
        loss: Loss::Share,
        is_squared: true,
    };
    let size = rows.div_ceil(TASKS).next_multiple_of(f64::STRIP).max(128);
    let threads = job.threads_for((rows * rows) as f64 * (2.0 + 0.05 * width as f64));
    let parts = job.map(threads, rows.div_ceil(size), |task| {
        let (queries, mut own) =
            (task * size..rows.min((task + 1) * size), Buffer::zeroed(rows * width)?);
        Ok((pairs.evaluate(queries, &mut own, &mut Scratch::new(rows, width)?, job)?, own))
    })?;
    for (_, own) in &parts {
        for (out, slopes) in gradient.chunks_mut(axes).zip(own.chunks(width)) {
            out.iter_mut().zip(slopes).for_each(|(out, slope)| *out -= slope);
        }
    }
    Ok(-parts.iter().map(|part| part.0).sum::<f64>())
}
