//! The arithmetic of a perfectly balanced tree, which needs no pointers.
//!
//! Nodes of the eight-way tree are numbered level by level from the root, 0. Every leaf is on the
//! last level, so the root may have only 1, 2 or 4 children; they take its highest lanes.

use std::ops::Range;

use crate::prelude::*;

/// More than the levels of an eight-way tree of 2^32 leaves.
pub const MAX_LEVELS: usize = 12;

#[derive(Clone, Copy)]
pub struct Shape {
    rows: usize,
    /// Levels of the binary tree.
    pub depth: usize,
    root_children: usize,
    /// The number of inner nodes, which is also the first leaf's number as a node.
    pub inner: usize,
}

impl Shape {
    pub fn new(rows: usize, leaf_size: usize, max_depth: usize) -> Self {
        let depth =
            (rows.div_ceil(leaf_size.max(1)).next_power_of_two().ilog2() as usize).min(max_depth);
        let root_children = if depth == 0 { 1 } else { 2 << ((depth - 1) % 3) };
        Self { rows, depth, root_children, inner: 1 + ((1 << depth) - root_children) / 7 }
    }

    #[inline(always)]
    pub fn leaves(self) -> usize {
        1 << self.depth
    }

    /// Where the points of some leaves lie among all points.
    #[inline(always)]
    pub fn places(self, leaves: Range<usize>) -> Range<usize> {
        (leaves.start * self.rows) >> self.depth..(leaves.end * self.rows) >> self.depth
    }

    #[inline(always)]
    pub fn leaf_at(self, place: usize) -> usize {
        (((place + 1) << self.depth) - 1) / self.rows
    }

    /// The leaf of each row, given the row at each place.
    pub fn leaves_of(self, rows: &[u32]) -> Result<Vec<u32>> {
        let mut leaves = filled(0, rows.len())?;
        for leaf in 0..self.leaves() {
            rows[self.places(leaf..leaf + 1)]
                .iter()
                .for_each(|&at| leaves[at as usize] = leaf as _);
        }
        Ok(leaves)
    }

    /// The lanes of a node that hold a child.
    #[inline(always)]
    pub fn lanes(self, node: usize) -> u64 {
        if node == 0 { 0xff00 >> self.root_children & 0xff } else { 0xff }
    }

    #[inline(always)]
    pub fn child(self, node: usize, lane: usize) -> usize {
        8 * node + lane + self.root_children - 7
    }

    /// The parent of any node but the root, and the node's lane in it.
    #[inline(always)]
    pub fn parent(self, node: usize) -> (usize, usize) {
        let slot = node + 7 - self.root_children;
        (slot / 8, slot % 8)
    }

    /// The leaves under any node but the root.
    #[inline(always)]
    pub fn leaves_under(self, mut node: usize) -> Range<usize> {
        let mut count = 1;
        while node < self.inner {
            (node, count) = (self.child(node, 0), 8 * count);
        }
        node - self.inner..node - self.inner + count
    }
}
