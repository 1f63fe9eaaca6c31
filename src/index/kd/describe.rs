//! What a tree looks like, and where one search goes in it: for pictures.

use std::any::Any;

use super::{KdTree, Split, walk};
use crate::collect::{Collector, Goal};
use crate::data::{Element, filled};
use crate::error::{Error, Result, ensure};
use crate::index::Index;
use crate::parallel::Job;

pub struct Description {
    /// In heap order, from 1. Leaf `i` is node `splits.len() + i`.
    pub splits: Vec<Split>,
    /// The leaf of each row.
    pub leaves: Vec<u32>,
    /// The leaves that the search visited, in order.
    pub visited: Vec<usize>,
}

/// `search` is a query and its `k`.
pub fn describe(
    index: &dyn Index,
    search: Option<(&[f64], usize)>,
    job: &Job,
) -> Result<Description> {
    let index: &dyn Any = index;
    (index.downcast_ref().map(|tree: &KdTree<f64>| tree.description(search, job)))
        .or_else(|| index.downcast_ref().map(|tree: &KdTree<f32>| tree.description(search, job)))
        .or_else(|| index.downcast_ref().map(|tree: &KdTree<u8>| tree.description(search, job)))
        .unwrap_or_else(|| {
            let advice = "as after `add`: build a KDTree on its data";
            Err(Error::Invalid(format!("this index is not a single k-d tree, {advice}")))
        })
}

impl<T: Element> KdTree<T> {
    fn description(&self, search: Option<(&[f64], usize)>, job: &Job) -> Result<Description> {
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
            let (homes, mut collectors) =
                (self.homes([query]), [Collector::new(Goal::Nearest(k).into())]);
            walk::search(self, query, &homes, &[], &mut collectors, Some(&mut nodes), job)?;
        }
        let (mut visited, mut seen) = (Vec::new(), filled(false, shape.leaves())?);
        // A search that is repeated with a fixed radius comes to some leaves twice.
        for leaf in nodes.into_iter().flat_map(|node| shape.leaves_under(node)) {
            if !std::mem::replace(&mut seen[leaf], true) {
                visited.push(leaf);
            }
        }
        let mut leaves = filled(0, self.rows.len())?;
        for (place, &row) in self.rows.iter().enumerate() {
            leaves[row as usize] = shape.leaf_at(place) as u32;
        }
        Ok(Description { splits: self.splits.clone(), leaves, visited })
    }
}
