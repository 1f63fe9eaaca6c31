//! Packing rows into the panels that a tile reads.

use std::ops::Range;

use super::Normalization;
use super::tile::{Line, Notes, PANEL_ROWS, Probe, Stripe, TILE_ROWS, Tile};
use crate::data::built::{Export, Import};
use crate::metric::{Role, Table};
use crate::prelude::*;

/// Words in a stripe: it stays in the second-level cache while every query passes over it.
const STRIPE_WORDS: usize = 48 << 10;
const STRIPE_ROWS: usize = 4096;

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

/// The most rows in a stripe of a table with this many.
pub fn longest_stripe<T: Tile>(axes: usize, rows: usize) -> usize {
    let most = STRIPE_ROWS.min(rows.max(1));
    (STRIPE_WORDS / depth::<T>(axes)).clamp(1, most).next_multiple_of(TILE_ROWS)
}

impl Panels {
    pub fn with_room<T: Tile>(rows: usize, axes: usize) -> Result<Self> {
        let (rows, depth) = (rows.next_multiple_of(TILE_ROWS), depth::<T>(axes));
        Ok(Self { words: Buffer::zeroed(rows * depth)?, notes: Buffer::zeroed(rows * 3)?, depth })
    }

    /// Packs a whole table.
    pub fn new<T: Tile>(tile: T, table: Table, scaler: &Normalization, job: &Job) -> Result<Self> {
        let (rows, axes) = (table.order.len(), scaler.axes());
        // A stripe may start at any panel, so the last one needs a whole tile after it.
        let mut panels = Self::with_room::<T>(rows + TILE_ROWS, axes)?;
        let size = ((1 << 18) / (axes + 64)).max(1).next_multiple_of(TILE_ROWS);
        let words = panels.words.chunks_mut(size * panels.depth);
        let tasks = words.zip(panels.notes.chunks_mut(size * 3)).enumerate();
        let threads = job.threads_for(0.3 * (rows * (axes + 64)) as f64);
        job.for_each(threads, tasks, |(task, (words, notes))| {
            let places = task * size..rows.min((task + 1) * size);
            pack(tile, table, scaler, places, words, notes, job.level);
            Ok(())
        })?;
        Ok(panels)
    }

    /// A row's codes mean the same on every instruction set.
    pub fn export<'a>(&'a self, name: &str, out: &mut Export<'a>) {
        out.put(format!("{name}.words"), &self.words);
        out.put(format!("{name}.notes"), &self.notes);
    }

    /// What [`Panels::new`] made of so many rows and axes.
    pub fn import<T: Tile>(
        _: T,
        name: &str,
        [rows, axes]: [usize; 2],
        from: &mut Import,
    ) -> Result<Self> {
        let (rows, depth) = ((rows + TILE_ROWS).next_multiple_of(TILE_ROWS), depth::<T>(axes));
        let words = from.take_exactly(&format!("{name}.words"), rows * depth)?;
        Ok(Self { words, notes: from.take_exactly(&format!("{name}.notes"), rows * 3)?, depth })
    }

    /// The number of places, with those that pad the end.
    pub fn room(&self) -> usize {
        self.notes.len() / 3
    }

    /// The codes at some places of the `sources`, whose places are numbered in one sequence.
    /// Copying codes is several times quicker than packing them again.
    pub fn gather(sources: &[&Self], places: &[u32], job: &Job) -> Result<Self> {
        let (rows, depth) =
            ((places.len() + TILE_ROWS).next_multiple_of(TILE_ROWS), sources[0].depth);
        let (mut words, mut notes) = (Buffer::zeroed(rows * depth)?, Buffer::zeroed(rows * 3)?);
        let size = ((1 << 17) / depth).max(1).next_multiple_of(TILE_ROWS);
        let tasks = words.chunks_mut(size * depth).zip(notes.chunks_mut(size * 3));
        let threads = job.threads_for((rows * depth) as f64);
        job.for_each(threads, tasks.zip(places.chunks(size)), |((words, notes), places)| {
            for (to, &place) in places.iter().enumerate() {
                let (mut source, mut from) = (0, place as usize);
                while from >= sources[source].room() {
                    (source, from) = (source + 1, from - sources[source].room());
                }
                copy_row(depth, (&sources[source].words, from), (words, to));
                copy_row(3, (&sources[source].notes, from), (notes, to));
            }
            Ok(())
        })?;
        Ok(Self { words, notes, depth })
    }

    /// Packs some rows over the first ones here.
    pub fn refill(
        &mut self,
        tile: impl Tile,
        table: Table,
        scaler: &Normalization,
        places: Range<usize>,
        level: Level,
    ) {
        pack(tile, table, scaler, places, &mut self.words, &mut self.notes, level);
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

/// Copies from a place in one set of panels, each of `depth` lines, to a place in another.
#[inline(always)]
fn copy_row<T: Copy>(depth: usize, (all, from): (&[T], usize), (out, to): (&mut [T], usize)) {
    let source = &all.as_chunks::<PANEL_ROWS>().0[from / PANEL_ROWS * depth..][..depth];
    let target = &mut out.as_chunks_mut::<PANEL_ROWS>().0[to / PANEL_ROWS * depth..][..depth];
    for (line, source) in target.iter_mut().zip(source) {
        line[to % PANEL_ROWS] = source[from % PANEL_ROWS];
    }
}

fn pack<T: Tile>(
    tile: T,
    table: Table,
    scaler: &Normalization,
    places: Range<usize>,
    lines: &mut [u32],
    notes: &mut [f32],
    level: Level,
) {
    let lines: &mut [Line] = bytemuck::cast_slice_mut(lines);
    let notes: &mut [Notes] = bytemuck::cast_slice_mut(notes);
    let (axes, depth) = (scaler.axes(), depth::<T>(scaler.axes()));
    let (mut point, mut coordinates) = (vec![0.0; table.points.width()], scaler.coordinates());
    let mut words = vec![0; words::<T>(axes)];
    dispatch!(level, |simd| {
        for (number, place) in places.enumerate() {
            table.read(simd, place, &mut point, Role::Row);
            scaler.place(simd, &point, &mut coordinates);
            let Probe { note, .. } = tile.encode::<_, false>(simd, &coordinates, &mut words);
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
