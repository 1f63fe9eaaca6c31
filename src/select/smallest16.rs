//! A running k-th smallest value for small `k`, without branches.

use crate::prelude::*;

/// The 16 smallest keys seen, in order.
#[derive(Clone, Copy)]
pub struct Smallest16([i32; Self::LEN]);

impl Smallest16 {
    pub const LEN: usize = 16;
    pub const EMPTY: Self = Self([i32::MAX; Self::LEN]);

    /// The `k`-th smallest key, counting from 1, if the list reaches that far.
    #[inline(always)]
    pub fn kth(&self, k: usize) -> Option<i32> {
        self.0.get(k.wrapping_sub(1)).copied()
    }

    /// Inserts keys one by one. The list stays in a register, provided that `keys` calls nothing.
    #[inline(always)]
    pub fn insert<S: Simd>(&mut self, simd: S, keys: impl Iterator<Item = i32>) {
        let mut list = i32x16::simd_from(simd, self.0);
        for key in keys {
            list = inserted(list, key);
        }
        self.0 = list.to_array();
    }

    /// The same, but a key that is there already is left out.
    #[inline(always)]
    pub fn insert_distinct<S: Simd>(&mut self, simd: S, keys: impl Iterator<Item = i32>) {
        let mut list = i32x16::simd_from(simd, self.0);
        for key in keys {
            let key = std::hint::select_unpredictable(list.simd_eq(key).any_true(), i32::MAX, key);
            list = inserted(list, key);
        }
        self.0 = list.to_array();
    }

    /// Inserts 32 keys with a sorting network: quicker than `insert` when most of them count.
    #[inline(always)]
    pub fn merge<S: Simd>(&mut self, [first, second]: [i32x16<S>; 2]) {
        let new = lower_half(sorted(first), sorted(second));
        let is_empty = self.0[0] == i32::MAX;
        self.0 =
            if is_empty { new } else { lower_half(self.0.simd_into(new.simd), new) }.to_array();
    }
}

#[inline(always)]
fn inserted<S: Simd>(list: i32x16<S>, key: i32) -> i32x16<S> {
    i32x16::splat(list.simd, i32::MIN).slide::<15>(list).max(list.min(key))
}

/// Puts each lane and lane `^ PARTNER` in order. `UPPER` is the bit that the later of the two has.
#[inline(always)]
fn exchange<S: Simd, const PARTNER: usize, const UPPER: usize>(keys: i32x16<S>) -> i32x16<S> {
    let (own, mut others) = (keys.to_array(), [0; 16]);
    for lane in 0..16 {
        others[lane] = own[lane ^ PARTNER];
    }
    let others = i32x16::simd_from(keys.simd, others);
    let upper = i32x16::from_fn(keys.simd, |lane| (lane & UPPER) as i32).simd_gt(0);
    upper.select(keys.max(others), keys.min(others))
}

/// A bitonic sort.
#[inline(always)]
fn sorted<S: Simd>(keys: i32x16<S>) -> i32x16<S> {
    let twos = exchange::<S, 1, 1>(keys);
    let fours = exchange::<S, 1, 1>(exchange::<S, 3, 2>(twos));
    let eights = exchange::<S, 1, 1>(exchange::<S, 2, 2>(exchange::<S, 7, 4>(fours)));
    sorted_halves(exchange::<S, 15, 8>(eights))
}

#[inline(always)]
fn sorted_halves<S: Simd>(keys: i32x16<S>) -> i32x16<S> {
    exchange::<S, 1, 1>(exchange::<S, 2, 2>(exchange::<S, 4, 4>(keys)))
}

/// The 16 smallest of two sorted lists, sorted.
#[inline(always)]
fn lower_half<S: Simd>(first: i32x16<S>, second: i32x16<S>) -> i32x16<S> {
    sorted_halves(exchange::<S, 8, 8>(first.min(second.reverse())))
}
