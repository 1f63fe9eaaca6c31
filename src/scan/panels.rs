//! Packing rows into the panels that a tile reads.

use std::ops::Range;

use super::Table;
use super::frame::Frame;
use super::tile::{Line, Notes, PANEL_ROWS, Stripe, TILE_ROWS, Tile};
use crate::data::Buffer;
use crate::error::Result;
use crate::metric::Role;
use crate::parallel::Job;
use crate::simd::*;

pub struct Panels {
    words: Buffer<u32>,
    notes: Buffer<f32>,
    /// Words in a row.
    depth: usize,
}

/// Words in a row of `axes` coordinates.
pub fn depth<T: Tile>(axes: usize) -> usize {
    axes.div_ceil(T::PACKING)
}

/// Room for the words of one point, in whole vectors.
pub fn words<T: Tile>(axes: usize) -> usize {
    axes.next_multiple_of(16) / T::PACKING
}

impl Panels {
    pub fn with_room<T: Tile>(rows: usize, axes: usize) -> Result<Self> {
        let (rows, depth) = (rows.next_multiple_of(TILE_ROWS), depth::<T>(axes));
        Ok(Self { words: Buffer::zeroed(rows * depth)?, notes: Buffer::zeroed(rows * 3)?, depth })
    }

    /// Packs a whole table.
    pub fn of_table<T: Tile>(tile: T, table: Table, frame: &Frame, job: &Job) -> Result<Self> {
        let (rows, axes) = (table.order.len(), frame.axes());
        // A stripe may start at any panel, so the last one needs a whole tile after it.
        let mut panels = Self::with_room::<T>(rows + TILE_ROWS, axes)?;
        let size = ((1 << 18) / (axes + 64)).max(1).next_multiple_of(TILE_ROWS);
        let words = panels.words.chunks_mut(size * panels.depth);
        let tasks = words.zip(panels.notes.chunks_mut(size * 3)).enumerate();
        let threads = job.threads_for(0.3 * (rows * (axes + 64)) as f64);
        job.for_each(threads, tasks, |(task, (words, notes))| {
            let places = task * size..rows.min((task + 1) * size);
            pack(tile, table, frame, places, words, notes, job.level);
            Ok(())
        })?;
        Ok(panels)
    }

    /// Packs some rows over the first ones here.
    pub fn refill(
        &mut self,
        tile: impl Tile,
        table: Table,
        frame: &Frame,
        places: Range<usize>,
        level: Level,
    ) {
        pack(tile, table, frame, places, &mut self.words, &mut self.notes, level);
    }

    /// The tiles that hold `rows`, which start on a panel's edge.
    pub fn stripe(&self, rows: Range<usize>) -> Stripe<'_> {
        let (start, end) = (rows.start, rows.start + rows.len().next_multiple_of(TILE_ROWS));
        Stripe {
            lines: bytemuck::cast_slice(&self.words[start * self.depth..end * self.depth]),
            notes: bytemuck::cast_slice(&self.notes[start * 3..end * 3]),
        }
    }
}

fn pack<T: Tile>(
    tile: T,
    table: Table,
    frame: &Frame,
    places: Range<usize>,
    lines: &mut [u32],
    notes: &mut [f32],
    level: Level,
) {
    let lines: &mut [Line] = bytemuck::cast_slice_mut(lines);
    let notes: &mut [Notes] = bytemuck::cast_slice_mut(notes);
    let (axes, depth) = (frame.axes(), depth::<T>(frame.axes()));
    let (mut point, mut coordinates) = (vec![0.0; table.points.width()], frame.coordinates());
    let mut words = vec![0; words::<T>(axes)];
    dispatch!(level, |simd| {
        for (number, place) in places.enumerate() {
            table.read(simd, place, &mut point, Role::Row);
            frame.place(simd, &point, &mut coordinates);
            let (note, _) = tile.encode::<_, false>(simd, &coordinates, axes, &mut words);
            let (panel, lane) = (number / PANEL_ROWS, number % PANEL_ROWS);
            for (line, &word) in lines[panel * depth..][..depth].iter_mut().zip(&words) {
                line[lane] = word;
            }
            for (notes, value) in notes[panel].iter_mut().zip(note) {
                notes[lane] = value;
            }
        }
    });
}
