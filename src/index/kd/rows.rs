//! Getting rows back out of a tree, which keeps its points in its own order.

use std::sync::Arc;

use super::KdTree;
use crate::data::{Owned, Rows, StoredRows};
use crate::prelude::*;

impl<T: Element> KdTree<T> {
    pub(super) fn as_rows(&self, values: Buffer<T>) -> Result<StoredRows> {
        let points = Owned { values, width: self.width };
        match self.narrow {
            Some(narrow) => narrow(&[points.matrix()]),
            None => Ok(StoredRows::Dense(Arc::new(points))),
        }
    }

    /// The place of each row.
    pub(super) fn places(&self, job: &Job) -> Result<&Vec<u32>> {
        self.places.get_or_make(job, || {
            let mut places = filled(0, self.rows.len())?;
            self.rows.iter().zip(0..).for_each(|(&row, place)| places[row as usize] = place);
            Ok(places)
        })
    }

    /// The points of some rows, row-major.
    pub(super) fn points_of(&self, rows: &[u32], job: &Job) -> Result<Buffer<T>> {
        let places = self.places(job)?;
        let (width, mut values) = (self.width, Buffer::zeroed(rows.len() * self.width)?);
        let tasks = values.chunks_mut(4096 * width).zip(rows.chunks(4096));
        job.for_each(job.threads_for(20.0 * rows.len() as f64), tasks, |(values, rows)| {
            for (point, &row) in values.chunks_exact_mut(width).zip(rows) {
                let place = places[row as usize] as usize;
                let (block, first) = self.leaf(self.shape.leaf_at(place));
                let own = block.values[place - first..].iter().step_by(block.stride);
                point.iter_mut().zip(own).for_each(|(out, &value)| *out = value);
            }
            Ok(())
        })?;
        Ok(values)
    }

    /// The points of many rows, and their numbers, in the tree's order. One pass over the leaves is
    /// quicker than looking each row up, and points that are nearly in order are quicker to split.
    pub(super) fn sweep_for(&self, rows: &[u32]) -> Result<(Buffer<T>, Vec<u32>)> {
        let mut flags = filled(false, self.rows.len())?;
        rows.iter().for_each(|&row| flags[row as usize] = true);
        let (mut values, mut numbers) =
            (Buffer::zeroed(rows.len() * self.width)?, filled(0, rows.len())?);
        let mut outs = values.chunks_exact_mut(self.width).zip(&mut numbers);
        for (block, first) in (0..self.shape.leaves()).map(|leaf| self.leaf(leaf)) {
            for (own, start) in self.rows[first..][..block.len].chunks(64).zip((0..).step_by(64)) {
                let lanes =
                    own.iter().rfold(0, |lanes, &row| lanes << 1 | u64::from(flags[row as usize]));
                for (lane, (point, number)) in set_bits(lanes).zip(&mut outs) {
                    let columns = block.values[start + lane..].iter().step_by(block.stride);
                    point.iter_mut().zip(columns).for_each(|(out, &value)| *out = value);
                    *number = own[lane];
                }
            }
        }
        Ok((values, numbers))
    }
}
