//! Running the core from Python: without the GIL, but still answering Ctrl-C.

use std::sync::OnceLock;

use pyo3::prelude::*;

use super::Array;
use super::arrays::Fresh;
use crate::error::{Error, Result};
use crate::parallel::Job;
use crate::simd::Level;

/// Runs Python code from inside the core. What it raises ends the call.
pub fn call_back(work: impl FnOnce(Python) -> PyResult<()>) -> Result<()> {
    // No interpreter to attach to means that it is shutting down.
    Python::try_attach(work)
        .ok_or(Error::Interrupted)?
        .map_err(|error| Error::Foreign(Box::new(error)))
}

/// What applies to a call besides its data.
#[pyclass(frozen, module = "knnrs._knnrs")]
pub struct Options {
    n_jobs: Option<isize>,
    /// Is called now and then with the number of queries done.
    progress: Option<Py<PyAny>>,
}

#[pymethods]
impl Options {
    #[new]
    #[pyo3(signature = (n_jobs, progress=None))]
    fn new(n_jobs: Option<isize>, progress: Option<Py<PyAny>>) -> Self {
        Self { n_jobs, progress }
    }
}

impl Options {
    /// Runs `work` without the GIL. An exception from a signal handler or the progress bar stops
    /// it.
    pub fn run<R: Send>(
        &self,
        py: Python,
        work: impl FnOnce(&Job) -> Result<R> + Send,
    ) -> PyResult<R> {
        let raised = OnceLock::new();
        let watcher = |done: usize| {
            let outcome = Python::try_attach(|py| {
                py.check_signals()?;
                self.progress.as_ref().map_or(Ok(()), |bar| bar.call1(py, (done,)).map(drop))
            });
            // No interpreter to attach to means that it is shutting down.
            outcome.is_some_and(|outcome| outcome.map_err(|error| raised.set(error)).is_ok())
        };
        let job = Job::new(Level::chosen()?, self.n_jobs, Some(&watcher));
        let result = py.detach(|| work(&job));
        raised.into_inner().map_or_else(|| Ok(result?), Err)
    }

    /// A new array, which `work` fills.
    pub fn fill<T: numpy::Element>(
        &self,
        py: Python,
        shape: &[usize],
        work: impl FnOnce(&mut [T], &Job) -> Result<()> + Send,
    ) -> PyResult<Array> {
        let mut table = Fresh::new(py, shape)?;
        let out = table.values();
        self.run(py, |job| work(out, job))?;
        Ok(table.done())
    }
}
