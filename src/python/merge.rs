//! Merging the answers of shards.

use numpy::PyUntypedArray;
use numpy::prelude::*;
use pyo3::prelude::*;

use super::Object;
use super::arrays::{Fresh, check_rows, slice};
use super::call::Options;
use crate::search::{self, Answers};

/// See [`search::merge`]. Each part is a table of distances and one of rows.
#[pyfunction]
pub fn merge<'py>(
    py: Python<'py>,
    parts: Vec<(Bound<'py, PyUntypedArray>, Object<'py>)>,
    k: usize,
    options: &Options,
) -> PyResult<(Object<'py>, Object<'py>, Object<'py>)> {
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
