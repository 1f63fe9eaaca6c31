//! What nearly every module needs: errors, vectors, the job, and allocations that can fail.

pub use crate::data::{Buffer, Element, filled};
pub(crate) use crate::error::ensure;
pub use crate::error::{Error, Result, invalid};
pub use crate::parallel::Job;
pub use crate::simd::*;
