//! Selecting and sorting numbers, a vector at a time. Nothing here knows what they stand for.

use crate::prelude::*;

mod buffer;
mod rank;
mod smallest16;
mod sort;
#[cfg(test)]
mod tests;

pub use buffer::CandidateBuffer;
pub use rank::{places_of_smallest, split_at_rank};
pub use smallest16::Smallest16;
pub use sort::{Scratch, counting_sort, sort};

/// Candidates are handled this many at a time, with a bit of a mask for each.
pub const GROUP: usize = 32;

/// Maps the bits of a float, as a signed integer or a vector of those, to an integer that sorts as
/// the float does. Applied again, it gives the bits back.
macro_rules! ordered {
    ($bits:expr, $type:ty) => {{
        let bits = $bits;
        bits ^ ((bits >> (<$type>::BITS - 1)) & <$type>::MAX)
    }};
}
pub(crate) use ordered;

/// The lanes of a group that are at most `bound`.
#[inline(always)]
pub fn lanes_within<S: Simd>(values: &[f64x8<S>; 4], bound: f64) -> u64 {
    let mut lanes = 0;
    for (vector, values) in values.iter().enumerate() {
        lanes |= values.simd_le(bound).to_bitmask() << (8 * vector);
    }
    lanes
}

/// The first `count` lanes of a group.
#[inline(always)]
pub fn first_lanes(count: usize) -> u64 {
    (1 << count.min(GROUP)) - 1
}

/// Values, and their tags.
type Group<S> = ([f64x8<S>; 4], [u32x16<S>; 2]);

/// The first [`GROUP`] entries of two lists.
#[inline(always)]
pub fn load_group<S: Simd>(simd: S, values: &[f64], tags: &[u32]) -> Group<S> {
    let (x, tags) = (values[..GROUP].as_chunks::<8>().0, tags[..GROUP].as_chunks::<16>().0);
    let low = [x[0].simd_into(simd), x[1].simd_into(simd)];
    let values = [low[0], low[1], x[2].simd_into(simd), x[3].simd_into(simd)];
    (values, [tags[0].simd_into(simd), tags[1].simd_into(simd)])
}
