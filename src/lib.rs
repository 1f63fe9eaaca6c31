//! The core of knnrs. A module imports only from those listed before it:
//!
//! `error`, `simd`, `parallel`, `data`, `prelude`, `select`, `collect`, `metric`, `codec`, `scan`,
//! `index`, `collection`, `search`, `predict`, `learn`, `python`. See `docs/architecture.md`.

pub mod codec;
pub mod collect;
pub mod collection;
pub mod data;
pub mod error;
pub mod index;
pub mod learn;
pub mod metric;
pub mod parallel;
pub mod predict;
mod prelude;
pub mod scan;
pub mod search;
pub mod select;
pub mod simd;

#[cfg(feature = "python")]
mod python;
