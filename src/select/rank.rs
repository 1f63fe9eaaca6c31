//! Selecting integers by rank: quickselect with vector partitions, and bisection on the keys.

use crate::prelude::*;

type List<'a> = &'a mut [u64];

/// Lists this short are ranked by counting.
const SHORT: usize = 24;

/// Moves the `rank` smallest entries to the front, and returns the next. Both sides keep their
/// order, so that rows are later read in the order in which they lie in memory.
///
/// `spare` must be twice as long as `entries`.
#[inline(always)]
pub fn split_at_rank(
    simd: impl Simd,
    entries: List,
    rank: usize,
    spare: List,
    job: &Job,
) -> Result<u64> {
    let (len, (copy, other)) = (entries.len(), spare.split_at_mut(entries.len()));
    job.in_steps(len, |step| copy[step.clone()].copy_from_slice(&entries[step]))?;
    let pivot = select(simd, copy, rank, other, job)?;
    partition(simd, entries, pivot, copy, job)?;
    job.in_steps(len - rank, |step| entries[rank..][step.clone()].copy_from_slice(&copy[step]))?;
    Ok(pivot)
}

/// The entry with `rank` smaller ones. Both lists are overwritten.
#[inline(always)]
fn select<'a, S: Simd>(
    simd: S,
    mut list: &'a mut [u64],
    mut rank: usize,
    mut other: &'a mut [u64],
    job: &Job,
) -> Result<u64> {
    // Far more rounds than fair pivots need; beyond them the standard library's guarantee takes
    // over.
    for _ in 0..64 {
        let len = list.len();
        if len <= SHORT {
            return Ok(by_counting(simd, list, rank));
        }
        let pivot = if len < 512 {
            let (a, b, c) = (list[len / 6], list[len / 2], list[len - len / 6]);
            a.max(b).min(a.min(b).max(c))
        } else {
            // Aim a little towards the middle, so that the entry lands on the shorter side.
            let sample: [u64; SHORT] =
                std::array::from_fn(|at| list[(2 * at + 1) * len / (2 * SHORT)]);
            by_counting(simd, &sample, 2 + rank * (SHORT - 4) / len)
        };
        let below = partition(simd, list, pivot, other, job)?;
        if rank < below {
            list = &mut list[..below];
        } else {
            (list, other, rank) = (&mut other[..len - below], list, rank - below);
        }
    }
    Ok(*list.select_nth_unstable(rank).1)
}

/// Packs the entries below `pivot` to the front and the others into `above`. Returns the first
/// count.
#[inline(always)]
fn partition(simd: impl Simd, list: List, pivot: u64, above: List, job: &Job) -> Result<usize> {
    let (whole, mut below) = (list.len() / 8 * 8, 0);
    job.in_steps(
        whole,
        #[inline(always)]
        |step| {
            for start in step.step_by(8) {
                let entries = u64x8::from_slice(simd, &list[start..start + 8]);
                let is_below = entries.simd_lt(pivot);
                entries.compress(is_below).store_slice(&mut list[below..below + 8]);
                let out = &mut above[start - below..start - below + 8];
                entries.compress(!is_below).store_slice(out);
                below += is_below.to_bitmask().count_ones() as usize;
            }
        },
    )?;
    for index in whole..list.len() {
        let entry = list[index];
        (list[below], above[index - below]) = (entry, entry);
        below += usize::from(entry < pivot);
    }
    Ok(below)
}

#[inline(always)]
fn by_counting<S: Simd>(simd: S, list: &[u64], rank: usize) -> u64 {
    let mut padded = [u64::MAX; SHORT];
    padded[..list.len()].copy_from_slice(list);
    let mut found = 0;
    for (vector, own) in padded.as_chunks::<8>().0.iter().enumerate() {
        let (own, mut smaller) = (u64x8::simd_from(simd, *own), u64x8::splat(simd, 0));
        for &other in list {
            smaller = own.simd_gt(other).select(smaller + 1, smaller);
        }
        found |= smaller.simd_eq(rank as u64).to_bitmask() << (8 * vector);
    }
    padded[found.trailing_zeros() as usize]
}

/// Fills `out` with the places of the smallest keys, in any order. Ties go to the first.
/// A few keys may be far below the others, and so below `usual`.
#[inline(always)]
pub fn places_of_smallest(keys: &[u32], usual: u32, out: &mut [u32], entries: &mut Vec<u64>) {
    // Counting is vectorised, so it narrows the field before anything is moved.
    let mut high = keys.iter().copied().max().unwrap_or(0);
    let mut low = keys.iter().map(|&key| key.wrapping_sub(usual)).min().unwrap_or(0).min(high);
    for _ in 0..10 {
        let middle = low + (high - low) / 2;
        let count = keys.iter().map(|&key| u32::from(key <= middle)).sum::<u32>() as usize;
        (low, high) = if count < out.len() { (middle, high) } else { (low, middle) };
        if (out.len()..out.len() + out.len() / 4 + 8).contains(&count) {
            break;
        }
    }
    entries.clear();
    for (number, chunk) in keys.chunks(32).enumerate() {
        let lanes = chunk.iter().enumerate();
        let mask = lanes.fold(0, |mask, (lane, &key)| mask | u32::from(key <= high) << lane);
        let entry = |lane: usize| u64::from(chunk[lane]) << 32 | (32 * number + lane) as u64;
        entries.extend(set_bits(mask.into()).map(entry));
    }
    entries.select_nth_unstable(out.len() - 1);
    out.iter_mut().zip(entries.iter()).for_each(|(out, &entry)| *out = entry as u32);
}
