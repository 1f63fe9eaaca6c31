//! The full table of distances between two sets of rows.

use super::block::{BLOCK_ROWS, flatten};
use super::{ScanOrder, TILE_QUERIES, Table};
use crate::data::Matrix;
use crate::metric::formula::Formula;
use crate::metric::{Distance, Form, Points, Role, with_kind};
use crate::prelude::*;

/// Fills `out`, which has a row for each query, with the same distances that a search reports.
pub fn pairwise_distances(from: Matrix, points: Points, out: &mut [f64], job: &Job) -> Result<()> {
    let queries = Points { matrix: from, ..points };
    let (count, rows, width) = (queries.matrix.rows(), points.matrix.rows(), points.width());
    if out.is_empty() {
        return Ok(());
    }
    let threads =
        job.threads_for(out.len() as f64 * (1.0 + points.metric.column_cost * width as f64));
    // Where the formula is only a bound, blocks would gain nothing.
    if count < TILE_QUERIES * threads || points.metric.form == Form::BoundOnly {
        return one_by_one(queries, points, out, job);
    }
    let (order, tail, metric) =
        (ScanOrder::in_order(rows), points.metric.layout.tail, points.metric);
    let most = ((1 << 17) / width).clamp(TILE_QUERIES, 256);
    let size = count.div_ceil(count.div_ceil(most).next_multiple_of(threads));
    job.for_each(threads, out.chunks_mut(size * rows).enumerate(), |(task, out)| {
        let queries =
            queries.gather(job.level, task * size..task * size + out.len() / rows, Role::Query)?;
        let mut spare = vec![0.0; width];
        Table { points, order: &order }.stripes(0..rows, job, &mut |blocks, start| {
            with_kind!(metric, |kind| dispatch!(job.level, |simd| {
                let formula = kind.formula();
                for (query, out) in queries.chunks_exact(width).zip(out.chunks_exact_mut(rows)) {
                    let (query, compared) =
                        (&query[tail..], &query[tail..][..metric.layout.compared]);
                    for (block, out) in blocks.iter().zip(out[start..].chunks_mut(BLOCK_ROWS)) {
                        let sums = flatten(block.sums(simd, formula, compared, |_, q, x| (q, x)));
                        let mut imprecise = false;
                        for (distance, &sum) in out.iter_mut().zip(&sums) {
                            *distance = formula.finish(sum);
                            imprecise |= distance.is_nan();
                        }
                        let lanes = out.iter_mut().enumerate().take_while(|_| imprecise);
                        for (lane, out) in lanes.filter(|(_, distance)| distance.is_nan()) {
                            *out = block.precise_distance(simd, metric, query, lane, &mut spare);
                        }
                    }
                }
            }))
        })?;
        job.advance(out.len() / rows);
        Ok(())
    })
}

/// For a few queries: the threads share out the rows.
fn one_by_one(queries: Points, points: Points, out: &mut [f64], job: &Job) -> Result<()> {
    let (rows, width) = (points.matrix.rows(), points.width());
    let cost = points.distance_cost();
    let size = ((1e5 / cost) as usize).max(1);
    let threads = job.threads_for(out.len() as f64 * cost);
    job.for_each(threads, out.chunks_mut(size).enumerate(), |(task, out)| {
        let (mut query, mut spare) = (vec![0.0; width], vec![0.0; width]);
        let (mut number, mut row) = (task * size / rows, task * size % rows);
        dispatch!(job.level, |simd| {
            for (index, distance) in out.iter_mut().enumerate() {
                if index == 0 || row == 0 {
                    queries.read(simd, number, &mut query, Role::Query);
                }
                *distance = points.distance(simd, &query, row, &mut spare);
                (number, row) = if row + 1 == rows { (number + 1, 0) } else { (number, row + 1) };
            }
        });
        Ok(())
    })
}
