//! Choosing between the k-d tree and brute force.
//!
//! What decides is how many leaves a query visits, and that depends on the shape of the data, not
//! on its number of columns. So two small trees are built on samples, and the growth from one to
//! the other is carried on to the full size. No clock is read: the same data gives the same choice.

use super::cost::{COPY_COST, ExactCosts, LEAF_ROWS};
use super::kd;
use crate::data::{Duplicates, scattered};
use crate::metric::{Metric, Points, Role};
use crate::prelude::*;

/// Sample trees have leaves, and queries for neighbours, a quarter of the real size.
const SHRINK: usize = 4;
const PROBES: usize = 24;

/// Whether a tree would find `k` neighbours sooner. The rows need not have been checked.
pub fn prefers_tree(points: Points, k: usize, job: &Job) -> Result<bool> {
    // A tree visits every copy of a row that ties, while a scan meets each distinct row once.
    let is_repetitive = |found: Duplicates| COPY_COST * found.copies > found.distinct;
    let is_small = points.matrix.rows() <= 2048;
    Ok(prunes_enough(points, k, job)?
        && (is_small || !Duplicates::estimate(points.matrix).is_some_and(is_repetitive)))
}

fn prunes_enough(points: Points, k: usize, job: &Job) -> Result<bool> {
    let (rows, width, axes) = (points.matrix.rows(), points.width(), points.axes());
    let Some(norm) = points.metric.tree_norm().filter(|_| rows > 64) else { return Ok(false) };
    let costs = ExactCosts::new(points, norm, k, job.level.has_dot_product());
    let leaves = rows as f64 / LEAF_ROWS;
    let fewest = (2.5 + k as f64 / LEAF_ROWS).min(leaves);
    if !costs.favour_tree(1.2 * fewest) {
        return Ok(false);
    } else if axes <= 4 || costs.favour_tree(leaves) {
        return Ok(true);
    }
    // A power of two, so that both trees have full leaves.
    let size = 1 << (rows / 32).min((1 << 18) / width).clamp(256, 8192).min(rows - PROBES).ilog2();
    let (leaf_size, small_k) =
        (LEAF_ROWS as usize / SHRINK, k.div_ceil(SHRINK).min(size / 16).max(1));
    let visits = |size: usize| {
        let probes = PROBES.min(4 + size / 32);
        let sample = points.gather(job.level, scattered(rows).take(probes + size), Role::Row)?;
        let sample = Vec::from_iter(sample.chunks(width).map(|point| &point[..axes])).concat();
        // Whichever index is built will report bad values.
        if sample.iter().fold(false, |bad, value| bad | value.is_nan() | (value.abs() > 1e300)) {
            return Ok(size as f64);
        }
        let (queries, sample) = sample.split_at(probes * axes);
        let options = kd::TreeOptions { leaf_size, ..Default::default() };
        let tree = kd::KdTree::new(sample, Metric::plain(norm, axes), options, job)?;
        Result::Ok(tree.visits(queries, small_k, None, job)? as f64 / probes as f64)
    };
    let small = visits(size / 4)?;
    let prunes_nothing = small >= 0.99 * (size / 4 / leaf_size) as f64;
    if prunes_nothing && !costs.favour_tree(leaves.powf(0.75)) {
        return Ok(false);
    }
    let large = visits(size)?;
    // Each doubling of the tree multiplies the visits by 2^growth. The growth dies away along a
    // logistic curve, as the cells become small beside the data.
    let growth = (0.5 * (large / small).log2()).clamp(0.02, 0.98);
    let (mut odds, mut expected) = (0.75 * growth / (1.0 - growth), large);
    for _ in 0..(leaves * leaf_size as f64 / size as f64).log2().round().max(0.0) as usize {
        odds *= 0.78;
        expected *= (odds / (1.0 + odds)).exp2();
    }
    let for_more_neighbors = (k as f64 / (SHRINK * small_k) as f64).max(1.0).sqrt();
    Ok(costs.favour_tree((expected * for_more_neighbors).max(fewest).min(leaves)))
}
