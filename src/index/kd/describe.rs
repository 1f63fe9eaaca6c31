//! What a tree looks like, and where one search goes in it: for pictures.

use std::any::Any;

use super::{KdTree, Split};
use crate::index::Index;
use crate::prelude::*;

pub struct Description {
    /// In heap order, from 1. Leaf `i` is node `splits.len() + i`.
    pub splits: Vec<Split>,
    /// The leaf of each row.
    pub leaves: Vec<u32>,
    /// The leaves that the search visited, in order.
    pub visited: Vec<usize>,
}

/// A query and its `k`.
type Asked<'a> = Option<(&'a [f64], usize)>;

pub fn describe(index: &dyn Index, search: Asked, job: &Job) -> Result<Description> {
    let index: &dyn Any = index;
    let message = "this index is not a single k-d tree, as after `add`: call compact first";
    (index.downcast_ref().map(|tree: &KdTree<f64>| tree.description(search, job)))
        .or_else(|| index.downcast_ref().map(|tree: &KdTree<f32>| tree.description(search, job)))
        .or_else(|| index.downcast_ref().map(|tree: &KdTree<u8>| tree.description(search, job)))
        .unwrap_or_else(|| Err(invalid(message)))
}

impl<T: Element> KdTree<T> {
    fn description(&self, search: Asked, job: &Job) -> Result<Description> {
        ensure!(
            self.given.is_none(),
            "this tree splits transformed rows, so its cells are no boxes in the columns: use a \
             Minkowski distance, such as 'euclidean', without weights or boxsize"
        );
        let (shape, mut nodes) = (self.shape, Vec::new());
        if let Some((query, k)) = search {
            ensure!(query.len() == self.width, "the query must have {} columns", self.width);
            ensure!(query.iter().all(|value| value.is_finite()), "the query must be finite");
            ensure!((1..=self.rows.len()).contains(&k), "k must be from 1 to the number of rows");
            self.visits(query, k, Some(&mut nodes), job)?;
        }
        let (mut visited, mut seen) = (Vec::new(), filled(false, shape.leaves())?);
        // A search that is repeated with a fixed radius comes to some leaves twice.
        for leaf in nodes.into_iter().flat_map(|node| shape.leaves_under(node)) {
            if !std::mem::replace(&mut seen[leaf], true) {
                visited.push(leaf);
            }
        }
        Ok(Description {
            splits: self.splits.to_vec(),
            leaves: shape.leaves_of(&self.rows)?,
            visited,
        })
    }
}
