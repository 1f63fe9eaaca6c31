//! The scan that works out every distance in `f64`.

use std::ops::Range;

use super::block::{BLOCK_ROWS, Block, flatten};
use super::{TILE_QUERIES, Table};
use crate::collect::Collector;
use crate::metric::formula::Formula;
use crate::metric::{Distance, Role, with_kind};
use crate::prelude::*;
use crate::select::{GROUP, first_lanes, lanes_within};

/// Values in a stripe of blocks: it stays in the first-level cache while the queries pass over it.
const STRIPE_VALUES: usize = 3 << 10;

/// Is given a stripe's blocks, and the place of its first row.
type Visit<'a> = &'a mut dyn FnMut(&[Block<f64>], usize);

impl Table<'_> {
    /// Lays the tails at `places` out in blocks, a stripe at a time, and visits each stripe.
    pub(super) fn stripes(self, places: Range<usize>, job: &Job, visit: Visit) -> Result<()> {
        let layout = self.points.metric.layout;
        let width = layout.width - layout.tail;
        let length =
            (STRIPE_VALUES / width).clamp(1, places.len().max(1)).next_multiple_of(BLOCK_ROWS);
        let (mut values, mut point) = (Buffer::zeroed(length * width)?, vec![0.0; layout.width]);
        for start in places.clone().step_by(length) {
            job.check()?;
            let rows = length.min(places.end - start);
            dispatch!(job.level, |simd| {
                for number in 0..rows {
                    self.read(simd, start + number, &mut point, Role::Tail);
                    let block = &mut values[number / BLOCK_ROWS * BLOCK_ROWS * width..];
                    let columns = block.as_chunks_mut::<BLOCK_ROWS>().0;
                    for (column, &value) in columns.iter_mut().zip(&point[layout.tail..]) {
                        column[number % BLOCK_ROWS] = value;
                    }
                }
            });
            let block = |first: usize| Block {
                values: &values[first * width..],
                stride: BLOCK_ROWS,
                len: BLOCK_ROWS.min(rows - first),
            };
            visit(&(0..rows).step_by(BLOCK_ROWS).map(block).collect::<Vec<_>>(), start);
        }
        Ok(())
    }
}

/// Offers the rows at `places` to the collectors whose numbers are in `open`.
pub fn scan(
    table: Table,
    places: Range<usize>,
    queries: &[f64],
    open: &[usize],
    collectors: &mut [Collector],
    job: &Job,
) -> Result<()> {
    let (width, tail, metric) =
        (table.points.width(), table.points.metric.layout.tail, table.points.metric);
    let query = |number: usize| &queries[number * width..][..width];
    let mut spare = vec![0.0; width];
    if open.len() < TILE_QUERIES {
        let mut chunk = Vec::new();
        for &number in open {
            for start in places.clone().step_by(512) {
                chunk.clear();
                chunk.extend(start as u32..places.end.min(start + 512) as u32);
                let collector = &mut collectors[number];
                table.rerank(&mut chunk, query(number), collector, &mut spare, job)?;
            }
        }
        return Ok(());
    }
    table.stripes(places, job, &mut |blocks, start| {
        with_kind!(metric, |kind| dispatch!(job.level, |simd| {
            let formula = kind.formula();
            for &number in open {
                let (query, collector) = (&query(number)[tail..], &mut collectors[number]);
                let compared = &query[..metric.layout.compared];
                for (block, first) in blocks.iter().zip((start..).step_by(BLOCK_ROWS)) {
                    let sums = block.sums(simd, formula, compared, |_, q, x| (q, x));
                    let near = lanes_within(&sums, formula.sum_bound(collector.bound()))
                        & first_lanes(block.len);
                    if near == 0 {
                        continue;
                    }
                    let (mut distances, mut rows) = (flatten(sums), [0; GROUP]);
                    for lane in set_bits(near).map(|lane| lane % GROUP) {
                        let (mut distance, row) =
                            (formula.finish(distances[lane]), table.order.row(first + lane));
                        if distance.is_nan() {
                            distance =
                                block.precise_distance(simd, metric, query, lane, &mut spare);
                        }
                        (distances[lane], rows[lane]) = (distance, row as u32);
                        if let Some(duplicates) = table.order.duplicates_of(row) {
                            collector.offer_duplicates(simd, distance, duplicates);
                        }
                    }
                    collector.offer(simd, (&distances, &rows), near, false);
                }
            }
        }))
    })
}
