//! Merging the answers of shards.

use numpy::PyUntypedArray;
use numpy::prelude::*;
use pyo3::prelude::*;

use super::arrays::{Fresh, check_rows, slice};
use super::call::Options;
use super::{Array, Object};
use crate::search::{self, Answers};

/// A table of distances, and one of rows.
type Part<'py> = (Bound<'py, PyUntypedArray>, Object<'py>);

/// See [`search::merge`].
#[pyfunction]
pub fn merge(
    py: Python,
    parts: Vec<Part>,
    k: usize,
    options: &Options,
) -> PyResult<(Array, Array, Array)> {
    let count = parts.first().and_then(|part| part.0.shape().first().copied()).unwrap_or(0);
    let mut answers = Vec::new();
    for (table, rows) in &parts {
        let (distances, rows, width) =
            (slice(table)?, slice(rows)?, table.shape().last().copied().unwrap_or(0));
        check_rows("distances", distances.len(), count * width)?;
        check_rows("row numbers", rows.len(), count * width)?;
        answers.push(Answers { distances, rows, width });
    }
    let shape = [count, k.min(answers.iter().map(|part| part.width).sum())];
    let (mut distances, mut rows, mut places) =
        (Fresh::new(py, &shape)?, Fresh::new(py, &shape)?, Fresh::new(py, &shape)?);
    let out = (distances.values(), rows.values(), places.values());
    options.run(py, |job| search::merge(&answers, shape[1], out, job))?;
    Ok((distances.done(), rows.done(), places.done()))
}
