//! Learning a distance.

use pyo3::prelude::*;

use super::arrays::{Fresh, check_rows, matrix, slice};
use super::call::Options;
use super::{Array, Object};
use crate::error::{Result, ensure};
use crate::learn::{self, Descent, Embedding, Examples, Loss, Penalties, SoftLoss, Span};
use crate::predict::Targets;

fn loss_of(are_classes: bool) -> Loss {
    if are_classes { Loss::Log } else { Loss::Squared }
}

#[pyclass(frozen, name = "Embedding", module = "knnrs._knnrs")]
pub struct PyEmbedding {
    spans: Vec<Span>,
    width: usize,
}

impl PyEmbedding {
    fn get(&self) -> Embedding<'_> {
        Embedding { spans: &self.spans, width: self.width }
    }
}

#[pymethods]
impl PyEmbedding {
    /// Each feature is given as its number of knots, and how many of those are in order.
    #[new]
    fn new(features: Vec<(usize, usize)>, width: usize) -> Result<Self> {
        let is_sound = features.iter().all(|&(len, ordered)| ordered <= len && len > 0);
        ensure!(is_sound && !features.is_empty(), "each feature needs a knot");
        ensure!(width > 0 && width.is_multiple_of(32), "the width must be a multiple of 32");
        let spans = features.iter().scan(0, |end, &(len, ordered)| {
            *end += len;
            Some(Span { first: *end - len, len, ordered })
        });
        Ok(Self { spans: spans.collect(), width })
    }

    /// The vectors that some parameters stand for.
    fn vectors(&self, parameters: &Object) -> PyResult<Array> {
        let (size, values) = (self.get().size(), slice(parameters)?);
        check_rows("parameters", values.len(), size)?;
        let mut table = Fresh::new(parameters.py(), &[size / self.width, self.width])?;
        table.values().copy_from_slice(values);
        self.get().accumulate(table.values());
        Ok(table.done())
    }

    fn points(&self, places: &Object, vectors: &Object, options: &Options) -> PyResult<Array> {
        let (py, rows, places, table) =
            (places.py(), places.len()?, slice(places)?, slice(vectors)?);
        check_rows("values", table.len(), self.get().size())?;
        check_rows("places", places.len(), rows * self.spans.len())?;
        options
            .fill(py, &[rows, self.width], |out, job| self.get().embed_all(places, table, out, job))
    }
}

/// See [`Examples`].
#[derive(FromPyObject)]
pub struct PyExamples<'py> {
    embedding: PyRef<'py, PyEmbedding>,
    axes: usize,
    has_trends: bool,
    places: Object<'py>,
    targets: Object<'py>,
    weights: Object<'py>,
    groups: Object<'py>,
    are_classes: bool,
}

impl PyExamples<'_> {
    fn get(&self) -> PyResult<Examples<'_>> {
        Ok(Examples {
            embedding: self.embedding.get(),
            axes: self.axes,
            has_trends: self.has_trends,
            places: slice(&self.places)?,
            targets: slice(&self.targets)?,
            weights: slice(&self.weights)?,
            groups: slice(&self.groups)?,
            loss: loss_of(self.are_classes),
        })
    }
}

/// See [`Descent`].
#[derive(FromPyObject)]
pub struct PyDescent {
    queries: usize,
    sample: usize,
    rate: f32,
    averaging: f32,
    penalties: [f32; 5],
    done: usize,
    steps: usize,
}

/// Runs a descent from each of some states, on its own pool of examples. Returns the new states,
/// and each one's mean loss.
#[pyfunction]
pub fn descend(
    examples: PyExamples,
    pools: Vec<Object>,
    states: &Object,
    descent: PyDescent,
    seed: u64,
    options: &Options,
) -> PyResult<(Array, Vec<f64>)> {
    let PyDescent { queries, sample, rate, averaging, penalties, done, steps } = descent;
    let [feature, knot, ridge, trend, bend] = penalties;
    let penalties = Penalties { feature, knot, ridge, trend, bend };
    let descent = Descent { queries, sample, rate, averaging, penalties, done, steps };
    let (examples, pools) =
        (examples.get()?, pools.iter().map(slice).collect::<PyResult<Vec<_>>>()?);
    let (size, width) = (examples.embedding.size(), examples.embedding.width);
    let (before, mut losses) = (slice(states)?, vec![0.0; pools.len()]);
    check_rows("values", before.len(), pools.len() * 4 * size)?;
    let after =
        options.fill(states.py(), &[pools.len(), 4, size / width, width], |states, job| {
            states.copy_from_slice(before);
            let tasks = states.chunks_mut(4 * size).zip(&pools).zip(losses.iter_mut().zip(seed..));
            job.for_each(
                job.threads_for(1e5 * (steps * pools.len()) as f64),
                tasks,
                |((state, pool), (loss, seed))| {
                    descent.run(examples, pool, state, seed, job).map(|mean| *loss = mean)
                },
            )
        })?;
    Ok((after, losses))
}

/// [`Examples::loss`] for each of some rows, numbers of queries, and vectors.
#[pyfunction]
pub fn sample_losses(
    py: Python,
    examples: PyExamples,
    samples: Vec<(Object, usize, Object)>,
    options: &Options,
) -> PyResult<Vec<f64>> {
    let each =
        samples.iter().map(|(rows, queries, table)| Ok((slice(rows)?, *queries, slice(table)?)));
    let (examples, samples) = (examples.get()?, each.collect::<PyResult<Vec<_>>>()?);
    options.run(py, |job| {
        job.map(job.threads_for(1e6 * samples.len() as f64), samples.len(), |number| {
            let (rows, queries, table) = samples[number];
            examples.loss(rows, queries, table, job)
        })
    })
}

/// See [`learn::component_objective`]. Returns the objective and its gradient.
#[pyfunction]
pub fn component_objective(
    points: &Object,
    classes: &Object,
    options: &Options,
) -> PyResult<(f64, Array)> {
    let (py, table, mut objective) = (points.py(), matrix(points)?, 0.0);
    let (points, classes) = (slice(points)?, slice(classes)?);
    check_rows("classes", classes.len(), table.rows())?;
    let gradient = options.fill(py, &[table.rows(), table.width()], |out, job| {
        learn::component_objective(points, classes, out, job).map(|sum| objective = sum)
    })?;
    Ok((objective, gradient))
}

/// See [`SoftLoss`]. `point` is the scales, then the sharpness. Returns the losses and the
/// gradient.
#[pyfunction]
pub fn soft_loss(
    rows: &Object,
    targets: &Object,
    are_classes: bool,
    anchors: &Object,
    lists: &Object,
    point: &Object,
    options: &Options,
) -> PyResult<(Array, Array)> {
    let (py, rows, point) = (rows.py(), matrix(rows)?, slice::<f64>(point)?);
    check_rows("scales", point.len(), rows.width() + 1)?;
    let targets = Targets { values: slice(targets)?, outputs: matrix(targets)?.width() };
    let (scales, sharpness) = (&point[..rows.width()], point[rows.width()]);
    let (anchors, lists, mut gradient) = (slice(anchors)?, slice(lists)?, Vec::new());
    let loss =
        SoftLoss { rows, targets, loss: loss_of(are_classes), anchors, lists, scales, sharpness };
    let losses = options
        .fill(py, &[anchors.len()], |out, job| loss.evaluate(out, job).map(|all| gradient = all))?;
    Ok((losses, Fresh::of(py, gradient.into_iter())?))
}
