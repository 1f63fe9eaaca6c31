//! Rows of numbers: views, checks and storage.

mod buffer;
pub mod built;
mod domain;
mod half;
mod linear;
mod matrix;
mod scan_order;
mod sparse;
mod stored;

pub use buffer::{Buffer, check_headroom, filled, release_freed};
pub use domain::{ColumnLimits, Domain};
pub use half::Half;
pub use linear::Linear;
pub use matrix::{Element, Matrix, Values};
pub(crate) use matrix::{with_common_values, with_values};
pub use scan_order::{Duplicates, ScanOrder};
pub use sparse::{Entries, Sparse};
pub use stored::{Owned, Rows, StoredRows, converted};

/// Row numbers are 32-bit inside the library, and the largest stands for "no row".
pub const NO_ROW: u32 = u32::MAX;

/// The numbers below `count` in an order whose every prefix is spread evenly over them.
pub fn scattered(count: usize) -> impl ExactSizeIterator<Item = usize> {
    fn gcd(a: usize, b: usize) -> usize {
        if b == 0 { a } else { gcd(b, a % b) }
    }
    let golden = (count as f64 * 0.618_033_988_749_895) as usize;
    let step = (golden.max(1)..count).find(|&step| gcd(count, step) == 1).unwrap_or(1);
    let mut next = 0;
    (0..count).map(move |_| {
        let current = next;
        next += step;
        next -= if next >= count { count } else { 0 };
        current
    })
}
