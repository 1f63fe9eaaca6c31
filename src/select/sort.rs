//! Sorts that seldom branch on the data: comparison sorts spend their time on wrong predictions.

use super::{CandidateBuffer, first_lanes, ordered};
use crate::prelude::*;

type Unsorted<'a> = &'a mut CandidateBuffer;

#[derive(Default)]
pub struct Scratch {
    items: Vec<(f64, u32)>,
    /// A key for each item, and a count for each item or bucket.
    keys: Vec<u32>,
    counts: Vec<u32>,
}

/// Sorts by tag, or by value and then by tag.
#[inline(always)]
pub fn sort<S: Isa, const BY_TAG: bool>(
    simd: S,
    buffer: Unsorted,
    scratch: &mut Scratch,
) -> Result<()> {
    let (len, mut descents) = (buffer.len, 0);
    for start in (0..len.saturating_sub(1)).step_by(16) {
        let (values, tags) = (&buffer.values[start..][..17], &buffer.tags[start..][..17]);
        let mut falls =
            u32x16::from_slice(simd, &tags[..16]).simd_gt(u32x16::from_slice(simd, &tags[1..]));
        if !BY_TAG {
            let (a, b) = (f64::load(simd, values), f64::load(simd, &values[8..]));
            let (c, d) = (f64::load(simd, &values[1..]), f64::load(simd, &values[9..]));
            falls = a.simd_gt(c).narrow(b.simd_gt(d)) | (falls & a.simd_eq(c).narrow(b.simd_eq(d)));
        }
        descents += (falls.to_bitmask() & first_lanes(len - 1 - start)).count_ones() as usize;
    }
    if descents == 0 || (descents <= 1 + len / 8 && by_insertion::<BY_TAG>(buffer, 2 * len)) {
        Ok(())
    } else if len <= if S::WIDE { 320 } else { 128 } {
        by_counting::<S, BY_TAG>(simd, buffer, scratch);
        Ok(())
    } else {
        by_buckets::<S, BY_TAG>(simd, buffer, scratch)
    }
}

#[inline(always)]
fn precedes<const BY_TAG: bool>(a: (f64, u32), b: (f64, u32)) -> bool {
    if BY_TAG { a.1 < b.1 } else { (a.0 < b.0) | ((a.0 == b.0) & (a.1 < b.1)) }
}

/// For lists that are nearly in order. Gives up after about `moves` moves, and says if it is done.
fn by_insertion<const BY_TAG: bool>(buffer: &mut CandidateBuffer, mut moves: usize) -> bool {
    let (values, tags) = (&mut buffer.values[..buffer.len], &mut buffer.tags[..buffer.len]);
    for index in 1..values.len() {
        let (item, mut place) = ((values[index], tags[index]), index);
        while place > 0 && precedes::<BY_TAG>(item, (values[place - 1], tags[place - 1])) {
            (values[place], tags[place]) = (values[place - 1], tags[place - 1]);
            place -= 1;
        }
        (values[place], tags[place]) = item;
        let Some(left) = moves.checked_sub(index - place) else { return false };
        moves = left;
    }
    true
}

/// An item's place is the number of items before it.
#[inline(always)]
fn by_counting<S: Isa, const BY_TAG: bool>(simd: S, buffer: Unsorted, scratch: &mut Scratch) {
    let (len, padded) = (buffer.len, buffer.len.next_multiple_of(16));
    // A lone query should not have to allocate for its one short list.
    let mut short = ([(0.0, 0); 16], [0; 16], [0; 16]);
    let (items, keys, counts) = if padded == 16 {
        (&mut short.0[..], &mut short.1[..], &mut short.2[..])
    } else {
        let Scratch { items, keys, counts } = scratch;
        items.resize(padded.max(items.len()), (0.0, 0));
        keys.resize(padded.max(keys.len()), 0);
        counts.resize(padded.max(counts.len()), 0);
        (&mut items[..], &mut keys[..], &mut counts[..])
    };
    let (values, tags) = (&mut buffer.values[..padded], &mut buffer.tags[..padded]);
    let (items, keys, counts) = (&mut items[..padded], &mut keys[..padded], &mut counts[..padded]);
    for index in 0..padded {
        let high = (values[index].to_bits() >> 32) as u32;
        keys[index] =
            if BY_TAG { tags[index] } else { ordered!(high as i32, i32) as u32 ^ 1 << 31 };
        items[index] = (values[index], tags[index]);
    }
    for (own, counts) in keys.as_chunks::<16>().0.iter().zip(counts.as_chunks_mut::<16>().0) {
        let (own, mut count) = (u32x16::simd_from(simd, *own), [i32x16::splat(simd, 0); 2]);
        for others in keys[..len].chunks(2) {
            count[0] -= own.simd_gt(others[0]).to_vector();
            count[1] -= own.simd_gt(others.get(1).copied().unwrap_or(u32::MAX)).to_vector();
        }
        *counts = (count[0] + count[1]).cast_unsigned().to_array();
    }
    // The high halves of the values usually decide. Two items in one place show that they did not.
    if !BY_TAG && counts[..len].iter().sum::<u32>() as usize != len * (len - 1) / 2 {
        for start in (0..padded).step_by(16) {
            let own = [f64::load(simd, &values[start..]), f64::load(simd, &values[start + 8..])];
            let (own_tags, mut count) =
                (u32x16::from_slice(simd, &tags[start..][..16]), i32x16::splat(simd, 0));
            for &(value, tag) in &items[..len] {
                let above = own[0].simd_gt(value).narrow(own[1].simd_gt(value));
                let level = own[0].simd_eq(value).narrow(own[1].simd_eq(value));
                count -= (above | (level & own_tags.simd_gt(tag))).to_vector();
            }
            count.cast_unsigned().store_slice(&mut counts[start..][..16]);
        }
    }
    for (&item, &place) in items[..len].iter().zip(counts.iter()) {
        (values[place as usize], tags[place as usize]) = item;
    }
}

/// Spreads the items over evenly spaced buckets, which leaves little for an insertion sort to do.
fn by_buckets<S: Isa, const BY_TAG: bool>(
    simd: S,
    buffer: Unsorted,
    scratch: &mut Scratch,
) -> Result<()> {
    let (Scratch { items, keys: buckets, counts: starts }, len) = (scratch, buffer.len);
    let (values, tags) = (&mut buffer.values[..len], &mut buffer.tags[..len]);
    let count = (2 * len).min(1 << 30);
    for (list, len) in [(&mut *buckets, len), (&mut *starts, count)] {
        list.clear();
        list.try_reserve(len)?;
        list.resize(len, 0);
    }
    items.try_reserve(len.saturating_sub(items.len()))?;
    items.resize(len, (0.0, 0));
    outlined!(simd, {
        let key = |index: usize| {
            if BY_TAG { tags[index] as f32 } else { (values[index] - values[0]) as f32 }
        };
        // Integers, because their minimum and maximum are vectorised.
        let (mut low, mut high) = (i32::MAX, i32::MIN);
        for index in 0..len {
            let bits = ordered!(key(index).to_bits() as i32, i32);
            (low, high) = (low.min(bits), high.max(bits));
        }
        let [low, high] = [low, high].map(|bits| f32::from_bits(ordered!(bits, i32) as u32));
        let last = count as f32 * 0.999;
        let scale = last / (high - low);
        for (index, bucket) in buckets[..len].iter_mut().enumerate() {
            let position = (key(index) - low) * scale;
            *bucket = (if position < last { position } else { last }) as i32 as u32;
        }
    });
    let keyed = buckets.iter().copied().zip(values.iter().copied().zip(tags.iter().copied()));
    let fullest = counting_sort(keyed, starts, |slot, item| items[slot] = item);
    if fullest > 24 {
        items.sort_unstable_by_key(|&(value, tag)| {
            (if BY_TAG { 0 } else { ordered!(value.to_bits() as i64, i64) }, tag)
        });
    } else {
        // One pass of exchanges without branches mends most buckets.
        let mut carried = items[0];
        for index in 1..len {
            let (next, swap) = (items[index], precedes::<BY_TAG>(items[index], carried));
            items[index - 1] = std::hint::select_unpredictable(swap, next, carried);
            carried = std::hint::select_unpredictable(swap, carried, next);
        }
        items[len - 1] = carried;
    }
    for (index, &item) in items.iter().enumerate() {
        (values[index], tags[index]) = item;
    }
    by_insertion::<BY_TAG>(buffer, usize::MAX);
    Ok(())
}

/// A stable counting sort, which tells `place` each item's slot. `ends` comes with a zero for each
/// key, and is left with where that key's items end. Returns the most items that share a key.
#[inline(always)]
pub fn counting_sort<T>(
    keyed: impl Iterator<Item = (u32, T)> + Clone,
    ends: &mut [u32],
    mut place: impl FnMut(usize, T),
) -> u32 {
    keyed.clone().for_each(|(key, _)| ends[key as usize] += 1);
    let (mut total, mut most) = (0, 0);
    for count in ends.iter_mut() {
        (most, *count, total) = (most.max(*count), total, total + *count);
    }
    keyed.for_each(|(key, item)| {
        let slot = &mut ends[key as usize];
        place(*slot as usize, item);
        *slot += 1;
    });
    most
}
