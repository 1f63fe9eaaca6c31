//! Sorting short lists of neighbours, where comparison sorts spend their time on wrong guesses.

use super::Neighbor;
use crate::error::Result;
use crate::simd::*;

/// Lists up to this long are sorted by counting.
const SHORT: usize = 32;

#[derive(Default)]
pub struct Scratch {
    sorted: Vec<Neighbor>,
    starts: Vec<u32>,
}

/// `retain`, without a branch on the outcome.
#[inline(always)]
pub fn keep_within(found: &mut Vec<Neighbor>, bound: f64) {
    let (items, mut kept) = (found.as_mut_slice(), 0);
    for index in 0..items.len() {
        let neighbor = items[index];
        items[kept] = neighbor;
        kept += usize::from(neighbor.distance <= bound);
    }
    found.truncate(kept);
}

/// Sorts by `key`, then by row.
#[inline(always)]
pub fn sort<S: Simd>(
    simd: S,
    found: &mut Vec<Neighbor>,
    scratch: &mut Scratch,
    key: impl Fn(&Neighbor) -> f64 + Copy,
) -> Result<()> {
    match found.len() {
        0 | 1 => {}
        2..=8 => by_counting::<S, 8>(simd, found, key),
        9..=16 => by_counting::<S, 16>(simd, found, key),
        17..=SHORT => by_counting::<S, SHORT>(simd, found, key),
        _ => by_buckets(found, scratch, key)?,
    }
    Ok(())
}

/// An item's place is the number of items before it.
#[inline(always)]
fn by_counting<S: Simd, const N: usize>(
    simd: S,
    found: &mut [Neighbor],
    key: impl Fn(&Neighbor) -> f64,
) {
    let (mut items, mut keys, mut rows) = ([Neighbor::default(); N], [0.0; N], [0.0; N]);
    let len = found.len().min(N);
    for index in 0..len {
        items[index] = found[index];
        (keys[index], rows[index]) = (key(&found[index]), f64::from(found[index].row));
    }
    let mut places = [0; N];
    for start in (0..N).step_by(8) {
        let own_keys = f64x8::from_slice(simd, &keys[start..start + 8]);
        let own_rows = f64x8::from_slice(simd, &rows[start..start + 8]);
        let mut count = u64x8::splat(simd, 0);
        for other in 0..len {
            let tied = own_keys.simd_eq(keys[other]) & own_rows.simd_gt(rows[other]);
            count = (own_keys.simd_gt(keys[other]) | tied).select(count + 1, count);
        }
        count.store_slice(&mut places[start..start + 8]);
    }
    for index in 0..len {
        found[places[index] as usize] = items[index];
    }
}

/// Spreads the items over evenly spaced buckets, which leaves little for an insertion sort to do.
#[inline(always)]
fn by_buckets(
    found: &mut Vec<Neighbor>,
    Scratch { sorted, starts }: &mut Scratch,
    key: impl Fn(&Neighbor) -> f64,
) -> Result<()> {
    let (mut low, mut high) = (f64::INFINITY, f64::NEG_INFINITY);
    for key in found.iter().map(&key) {
        low = if key < low { key } else { low };
        high = if key > high { key } else { high };
    }
    let buckets = 2 * found.len();
    let scale = (buckets - 1) as f64 / (high - low);
    let bucket = |item: &Neighbor| (((key(item) - low) * scale) as u32 as usize).min(buckets - 1);
    starts.clear();
    starts.try_reserve(buckets)?;
    starts.resize(buckets, 0);
    for item in found.iter() {
        starts[bucket(item)] += 1;
    }
    let (mut total, mut fullest) = (0, 0);
    for start in starts.iter_mut() {
        fullest = fullest.max(*start);
        (*start, total) = (total, total + *start);
    }
    if fullest as usize > SHORT {
        found.sort_unstable_by_key(|item| Neighbor { distance: key(item), row: item.row }.rank());
        return Ok(());
    }
    sorted.try_reserve(found.len().saturating_sub(sorted.len()))?;
    sorted.resize(found.len(), Neighbor::default());
    for item in found.iter() {
        let start = &mut starts[bucket(item)];
        sorted[*start as usize] = *item;
        *start += 1;
    }
    let items = sorted.as_mut_slice();
    for index in 1..items.len() {
        let (item, mut place) = (items[index], index);
        let follows = |other: &Neighbor| {
            (key(other) > key(&item)) | ((key(other) == key(&item)) & (other.row > item.row))
        };
        while place > 0 && follows(&items[place - 1]) {
            items[place] = items[place - 1];
            place -= 1;
        }
        items[place] = item;
    }
    std::mem::swap(found, sorted);
    Ok(())
}
