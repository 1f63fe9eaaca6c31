//! A tree's shape, for pictures.

use pyo3::prelude::*;

use super::call::Options;
use super::index::PyIndex;

/// Each split's axis and value, each row's leaf, and the visited leaves.
type Parts = (Vec<(u32, f64)>, Vec<u32>, Vec<usize>);

#[pyfunction]
pub fn describe_tree(
    py: Python,
    index: &PyIndex,
    search: Option<(Vec<f64>, usize)>,
    options: &Options,
) -> PyResult<Parts> {
    let search = search.as_ref().map(|(query, k)| (&query[..], *k));
    let tree = options.run(py, |job| index.0.describe(search, job))?;
    let splits = tree.splits.iter().map(|split| (split.axis, split.value)).collect();
    Ok((splits, tree.leaves, tree.visited))
}
