//! Run-time dispatch, and the few primitives that differ between instruction sets.
//!
//! A kernel is an `#[inline(always)]` function, generic over [`Isa`], entered through
//! [`dispatch!`]. Only that entry point enables CPU features, so wheels run on any CPU.
//!
//! Iterate over arrays of vectors by reference: by value, they are copied through memory.

mod isa;
pub mod math;

use std::sync::LazyLock;

pub use fearless_simd::prelude::*;
pub use fearless_simd::{f32x16, f64x8, i32x16, mask32x16, mask64x8, u8x64, u16x32, u32x16, u64x8};
pub use isa::{Isa, prefetch, prefetch_at};

use crate::error::{Error, Result};

/// An instruction set that this CPU has. Each variant holds the proof of that.
#[derive(Clone, Copy, Debug)]
pub enum Level {
    #[cfg(target_arch = "x86_64")]
    Avx512(fearless_simd::Avx512),
    #[cfg(target_arch = "x86_64")]
    Avx2(fearless_simd::Avx2),
    /// NEON with the dot-product extension.
    #[cfg(target_arch = "aarch64")]
    Neon(fearless_simd::Neon),
    Portable(isa::Baseline),
}

impl Level {
    /// The levels of this CPU, best first.
    pub fn available() -> Vec<Self> {
        [
            #[cfg(target_arch = "x86_64")]
            fearless_simd::Level::new().as_avx512().map(Self::Avx512),
            #[cfg(target_arch = "x86_64")]
            fearless_simd::Level::new().as_avx2().map(Self::Avx2),
            #[cfg(target_arch = "aarch64")]
            fearless_simd::Level::new()
                .as_neon()
                .filter(|_| std::arch::is_aarch64_feature_detected!("dotprod"))
                .map(Self::Neon),
            isa::baseline().map(Self::Portable),
        ]
        .into_iter()
        .flatten()
        .collect()
    }

    /// The level that `KNNRS_SIMD` names, or else the best one.
    pub fn chosen() -> Result<Self> {
        static CHOSEN: LazyLock<std::result::Result<Level, String>> = LazyLock::new(|| {
            let levels = Level::available();
            let name = std::env::var("KNNRS_SIMD").unwrap_or_default().to_lowercase();
            let found = levels.iter().find(|level| name.is_empty() || level.name() == name);
            found.copied().ok_or_else(|| {
                let names: Vec<_> = levels.iter().map(|level| level.name()).collect();
                format!("KNNRS_SIMD={name} is not a level of this CPU: use one of {names:?}")
            })
        });
        CHOSEN.clone().map_err(Error::Invalid)
    }

    /// Whether one instruction multiplies and sums bytes.
    pub fn has_dot_product(self) -> bool {
        matches!(self.name(), "avx512" | "neon")
    }

    pub fn name(self) -> &'static str {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(_) => "avx512",
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(_) => "avx2",
            #[cfg(target_arch = "aarch64")]
            Self::Neon(_) => "neon",
            Self::Portable(_) => "portable",
        }
    }
}

/// Evaluates the body with `$simd` bound to the level's token and its CPU features enabled.
macro_rules! dispatch {
    ($level:expr, |$simd:ident| $body:expr) => {
        match $level {
            #[cfg(target_arch = "x86_64")]
            $crate::simd::Level::Avx512($simd) => $crate::simd::outlined!($simd, $body),
            #[cfg(target_arch = "x86_64")]
            $crate::simd::Level::Avx2($simd) => $crate::simd::outlined!($simd, $body),
            #[cfg(target_arch = "aarch64")]
            $crate::simd::Level::Neon($simd) => $crate::simd::outlined!($simd, $body),
            $crate::simd::Level::Portable($simd) => $crate::simd::outlined!($simd, $body),
        }
    };
}
pub(crate) use dispatch;

/// Evaluates the body as a function of its own, with the token's CPU features enabled.
macro_rules! outlined {
    ($simd:expr, $body:expr) => {
        $crate::simd::enter(
            $simd,
            #[inline(always)]
            || $body,
        )
    };
}
pub(crate) use outlined;

#[inline(never)]
pub fn enter<S: Isa, R>(simd: S, body: impl FnOnce() -> R) -> R {
    simd.vectorize(body)
}

/// The indices of the set bits of a mask, lowest first.
#[inline(always)]
pub fn set_bits(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let bit = (mask != 0).then(|| mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        bit
    })
}

/// A value that starts on a cache line, so that no vector in it straddles two.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub struct Aligned<T>(pub T);

impl<T> std::ops::Deref for Aligned<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> std::ops::DerefMut for Aligned<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

/// Evaluates the body with a name bound to a value. In each arm of a `match`, its type may differ.
macro_rules! bind {
    ($name:ident = $value:expr, $body:expr) => {{
        let $name = $value;
        $body
    }};
}
pub(crate) use bind;
