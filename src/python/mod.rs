//! The extension module `knnrs._knnrs`: conversion between Python and the core, and nothing else.

mod approximate;
mod arrays;
mod build;
mod call;
mod filter;
mod index;
mod learn;
mod local;
mod merge;
mod metric;
mod predict;
mod rows;
mod saved;
mod sparse;
mod tuning;

use std::ffi::c_int;

use pyo3::exceptions::{PyKeyboardInterrupt, PyMemoryError, PyValueError};
use pyo3::prelude::*;

use crate::error::Error;
use crate::parallel;
use crate::simd::Level;

type Object<'py> = Bound<'py, PyAny>;
/// An array that outlives the call.
type Array = Py<PyAny>;

/// The one of some `choices` that the parameter `what` names.
fn named<T: Copy>(what: &str, name: &str, choices: &[(&str, T)]) -> crate::error::Result<T> {
    let found = choices.iter().find(|choice| choice.0 == name).map(|choice| choice.1);
    found.ok_or_else(|| {
        let mut names = Vec::from_iter(choices.iter().map(|choice| format!("'{}'", choice.0)));
        let last = names.pop().unwrap_or_default();
        Error::Invalid(format!("{what} must be {} or {last}, not {name:?}", names.join(", ")))
    })
}

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        match error {
            Error::Invalid(message) => PyValueError::new_err(message),
            Error::Memory => PyMemoryError::new_err(error.to_string()),
            Error::Interrupted => PyKeyboardInterrupt::new_err(()),
            Error::Foreign(error) => error
                .downcast()
                .map_or_else(|error| PyValueError::new_err(error.to_string()), |error| *error),
        }
    }
}

/// The instruction set in use.
#[pyfunction]
fn simd_level() -> PyResult<&'static str> {
    Ok(Level::chosen()?.name())
}

#[pyfunction]
fn release_freed(py: Python) {
    py.detach(crate::data::release_freed);
}

/// The instruction sets of this CPU, best first.
#[pyfunction]
fn simd_levels() -> Vec<&'static str> {
    Level::available().into_iter().map(Level::name).collect()
}

// SAFETY: no other library exports these two names, which threadpoolctl looks up.
#[unsafe(no_mangle)]
extern "C" fn knnrs_get_num_threads() -> c_int {
    parallel::thread_limit() as c_int
}

// SAFETY: as above.
#[unsafe(no_mangle)]
extern "C" fn knnrs_set_num_threads(threads: c_int) {
    parallel::set_thread_limit(threads.max(0) as usize);
}

#[pymodule]
mod _knnrs {
    #[pymodule_export]
    use super::{
        approximate::{PyHashes, coordinates, forest_index},
        arrays::split,
        build::{flat_index, function_index, precomputed_index, prefers_tree, tree_index},
        call::Options,
        filter::{PySelection, find_keys},
        index::PyIndex,
        learn::{PyEmbedding, component_objective, descend, sample_losses, soft_loss},
        local::PyLocalModel,
        merge::merge,
        metric::{PyMetric, metrics},
        predict::{PySummary, PyWeighting, contributions, predict},
        release_freed,
        saved::crc32,
        simd_level, simd_levels,
        sparse::PySparse,
        tuning::losses,
    };

    #[pymodule_export]
    const LAYOUT: u32 = crate::data::built::LAYOUT;

    #[pymodule_export]
    #[allow(non_upper_case_globals)]
    const __version__: &str = env!("CARGO_PKG_VERSION");
}
