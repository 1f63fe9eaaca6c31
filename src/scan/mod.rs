//! Comparing queries with many rows.
//!
//! There are three speeds. The 8-bit screen and the `f32` screen only prove that rows are too far,
//! and pass the rest on to the metric. The exact scan works in `f64` throughout. A query that one
//! speed can't serve well falls to the next.

mod block;
mod exact;
mod pairwise;
mod ranges;
mod rerank;
mod screen;
mod shortlist;

use std::ops::Range;

pub use block::{BLOCK_ROWS, Block, flatten};
pub use pairwise::pairwise_distances;
pub use screen::Screen;

use crate::codec::{MOST_AXES, Normalization, Panels, bits, tile, with_byte_tile, with_float_tile};
use crate::collect::Collector;
use crate::data::ScanOrder;
use crate::data::built::{Export, Import};
use crate::metric::{Bound, Norm, Points, Table};
use crate::prelude::*;

/// With fewer queries than this, laying rows out for a tile costs more than it saves.
const TILE_QUERIES: usize = 4;

#[cfg(test)]
mod tests;

/// What the screens keep of a table.
pub struct Codes {
    scaler: Normalization,
    bytes: Option<Panels>,
    /// Whether the codes are made afresh for each block of queries, and not kept.
    pub is_streamed: bool,
}

impl Codes {
    /// Whether screening so many rows of a table can be right, and beat the exact scan.
    pub fn suit(points: Points, rows: usize, k: usize) -> bool {
        let width = points.matrix.width();
        let has_bound = points.metric.bound != Bound::None;
        has_bound && points.axes() <= MOST_AXES && rows >= 8 * k + 128 && rows * width >= 8192
    }

    pub fn new(table: Table, is_streamed: bool, job: &Job) -> Result<Self> {
        let scaler = Normalization::fit(table.points, job)?;
        let metric = table.points.metric;
        let bytes = match metric.bound {
            _ if is_streamed => None,
            Bound::Bits(sets) => Some(Panels::new(bits::Common(sets), table, &scaler, job)?),
            bound => with_byte_tile!(bound, |tile| Panels::new(tile, table, &scaler, job)?),
        };
        Ok(Self { scaler, bytes, is_streamed })
    }

    pub fn export<'a>(&'a self, name: &str, out: &mut Export<'a>) {
        self.scaler.export(name, out);
        self.bytes.iter().for_each(|panels| panels.export(name, out));
    }

    pub fn import(name: &str, table: Table, from: &mut Import) -> Result<Self> {
        let shape = [table.order.len(), table.points.axes()];
        let bytes = match table.points.metric.bound {
            Bound::Bits(sets) => Some(Panels::import(bits::Common(sets), name, shape, from)?),
            bound => with_byte_tile!(bound, |tile| Panels::import(tile, name, shape, from)?),
        };
        Ok(Self { scaler: Normalization::import(name, shape[1], from)?, bytes, is_streamed: false })
    }

    /// Those at some ascending places.
    pub fn only(&self, places: &[u32], job: &Job) -> Result<Self> {
        let bytes =
            self.bytes.as_ref().map(|panels| Panels::gather(&[panels], places, job)).transpose()?;
        Ok(Self { scaler: self.scaler.clone(), bytes, ..*self })
    }
}

/// Offers the rows at `places` of the order to one fresh collector for each point of `queries`.
pub fn scan(
    table: Table,
    codes: Option<&Codes>,
    places: Range<usize>,
    queries: &[f64],
    collectors: &mut [Collector],
    job: &Job,
) -> Result<()> {
    let mut open: Vec<usize> = (0..collectors.len()).collect();
    let codes = codes.filter(|codes| !codes.is_streamed || open.len() >= TILE_QUERIES);
    if let Some(Codes { scaler, bytes, is_streamed }) = codes {
        let screen = Screen { table, scaler, places: places.clone(), queries, job };
        let bound = table.points.metric.bound;
        if let Bound::Bits(sets) = bound {
            screen.run(bits::Common(sets), bytes.as_ref(), &mut open, collectors)?;
        }
        with_byte_tile!(bound, |tile| screen.run(tile, bytes.as_ref(), &mut open, collectors)?);
        if open.len() >= TILE_QUERIES || (bytes.is_none() && !is_streamed) {
            with_float_tile!(bound, |tile| screen.run(tile, None, &mut open, collectors)?);
        }
    }
    exact::scan(table, places, queries, &open, collectors, job)
}

/// Divides an order into `parts` ranges that start on tile boundaries, and gives one of them.
pub fn part_of(order: &ScanOrder, part: usize, parts: usize) -> Range<usize> {
    let size = order.len().div_ceil(parts).next_multiple_of(tile::TILE_ROWS);
    part * size..order.len().min((part + 1) * size)
}
