//! Short codes for points, and the kernels that bound distances from them.
//!
//! A [`Normalization`] brings points to `f32` near the origin. A [`Tile`] encodes those as bits,
//! bytes or floats, and proves from the codes that a row is too far. [`Panels`] store the codes.

pub mod bits;
pub mod bytes;
pub mod floats;
mod normalization;
pub mod panels;
pub mod tile;

pub use normalization::Normalization;
pub use panels::Panels;
pub use tile::Tile;

/// Wider rows would overflow the 32-bit sums of the tiles, or their rounding slack.
pub const MOST_AXES: usize = 100_000;

/// Evaluates the body with the packed tile of a [`Bound`], if it has one.
macro_rules! with_byte_tile {
    ($bound:expr, |$tile:ident| $body:expr) => {{
        use $crate::codec::bytes::{Dot, Gaps, Mismatches};
        match $bound {
            Bound::Norm(Norm::Euclidean) => Some(bind!($tile = Dot, $body)),
            Bound::Norm(Norm::Manhattan) => Some(bind!($tile = Gaps::<false>, $body)),
            Bound::Norm(Norm::Chebyshev) => Some(bind!($tile = Gaps::<true>, $body)),
            Bound::Mismatches => Some(bind!($tile = Mismatches, $body)),
            Bound::Norm(Norm::Power(_)) | Bound::Bits(_) | Bound::None => None,
        }
    }};
}

/// The same for its `f32` tile.
macro_rules! with_float_tile {
    ($bound:expr, |$tile:ident| $body:expr) => {{
        use $crate::codec::floats::{Gaps, Powers, Squares};
        match $bound {
            Bound::Norm(Norm::Euclidean) => Some(bind!($tile = Squares, $body)),
            Bound::Norm(Norm::Manhattan) => Some(bind!($tile = Gaps::<false>, $body)),
            Bound::Norm(Norm::Chebyshev) => Some(bind!($tile = Gaps::<true>, $body)),
            Bound::Norm(Norm::Power(p)) if Powers::suit(p) => {
                Some(bind!($tile = Powers::new(p), $body))
            }
            Bound::Norm(Norm::Power(_)) | Bound::Mismatches | Bound::Bits(_) | Bound::None => None,
        }
    }};
}
pub(crate) use {with_byte_tile, with_float_tile};
