//! A running k-th smallest value for small `k`, without branches.

use crate::simd::*;

/// The 16 smallest keys seen, in order.
#[derive(Clone, Copy)]
pub struct Leaders([i32; Self::LEN]);

/// [`Leaders`] in a vector register.
pub struct LoadedLeaders<S: Simd>(i32x16<S>);

impl Leaders {
    pub const LEN: usize = 16;
    pub const EMPTY: Self = Self([i32::MAX; Self::LEN]);

    #[inline(always)]
    pub fn load<S: Simd>(self, simd: S) -> LoadedLeaders<S> {
        LoadedLeaders(self.0.simd_into(simd))
    }

    /// The `k`-th smallest key, counting from 1, if the list reaches that far.
    #[inline(always)]
    pub fn kth(&self, k: usize) -> Option<i32> {
        self.0.get(k.wrapping_sub(1)).copied()
    }
}

impl<S: Simd> LoadedLeaders<S> {
    #[inline(always)]
    pub fn insert(&mut self, key: i32) {
        let shifted = i32x16::splat(self.0.simd, i32::MIN).slide::<15>(self.0);
        self.0 = shifted.max(self.0.min(key));
    }

    #[inline(always)]
    pub fn store(&self) -> Leaders {
        Leaders(self.0.to_array())
    }
}
