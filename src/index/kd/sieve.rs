//! A filter's flags in the tree's own order, so that a search can pass over whole nodes.

use super::KdTree;
use crate::collect::RowFilter;
use crate::prelude::*;

/// The empty sieve lets everything through.
#[derive(Default)]
pub struct Sieve {
    /// A bit for each place whose row has no flag, and a word to spare.
    places: Vec<u32>,
    /// For each inner node, the children that hold such a row.
    children: Vec<u8>,
}

impl Sieve {
    /// Making one takes about as long as a query for every so many rows.
    const ROWS_FOR_EACH_QUERY: usize = 500;

    /// It is empty where the `queries` are too few to pay for it.
    pub fn new<T>(tree: &KdTree<T>, filter: RowFilter, queries: usize, job: &Job) -> Result<Self> {
        let (flags, shape) = (RowFilter { conditions: &[], selecting: 0, ..filter }, tree.shape);
        if flags.passes_all() || queries * Self::ROWS_FOR_EACH_QUERY < tree.rows.len() {
            return Ok(Self::default());
        }
        let mut places = filled(0, tree.rows.len() / 32 + 2)?;
        let tasks = places.chunks_mut(1 << 10).zip(tree.rows.chunks(32 << 10));
        job.for_each(job.threads_for(tree.rows.len() as f64), tasks, |(words, rows)| {
            for (word, rows) in words.iter_mut().zip(rows.chunks(32)) {
                *word = rows.iter().rfold(0, |word, &row| word << 1 | u32::from(flags.passes(row)));
            }
            Ok(())
        })?;
        let mut sieve = Self { places, children: filled(0, shape.inner)? };
        for node in (1..shape.inner + shape.leaves()).rev() {
            let is_live = node.checked_sub(shape.inner).map_or_else(
                || sieve.children[node] != 0,
                |leaf| {
                    let own = shape.places(leaf..leaf + 1);
                    let lanes = |start: usize| crate::select::first_lanes(own.end - start);
                    own.clone().step_by(32).any(|start| sieve.lanes(start) & lanes(start) != 0)
                },
            );
            let (parent, lane) = shape.parent(node);
            sieve.children[parent] |= u8::from(is_live) << lane;
        }
        Ok(sieve)
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.places.is_empty()
    }

    /// A bit for each of the 32 places from `start` on.
    #[inline(always)]
    pub fn lanes(&self, start: usize) -> u64 {
        if self.is_empty() {
            return u64::MAX;
        }
        let [low, high] = [0, 1].map(|next| u64::from(self.places[start / 32 + next]));
        (high << 32 | low) >> (start % 32)
    }

    #[inline(always)]
    pub fn children(&self, node: usize) -> u64 {
        self.children.get(node).map_or(0xff, |&lanes| lanes.into())
    }
}
