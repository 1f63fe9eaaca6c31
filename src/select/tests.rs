//! Each selection and sort against the standard library's, at every instruction set.

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use super::*;
use crate::parallel::Job;

/// Lengths on both sides of each change of method, with values that are spread, tied, nearly equal,
/// of wild sizes, and already in either order.
fn each_case(mut check: impl FnMut(Level, &[f64], &mut Pcg64Mcg)) {
    let rng = &mut Pcg64Mcg::seed_from_u64(0);
    for len in [1, 2, 15, 16, 17, 24, 25, 33, 128, 129, 320, 321, 511, 513, 5000] {
        for kind in 0..6 {
            let value = |at: usize| match (kind, rng.random_range(-1.0..1.0f64)) {
                (0, value) => value,
                (1, value) => (3.0 * value).round() + 0.0,
                (2, value) => 1.0 + 1e-13 * value,
                (3, value) => (600.0 * value).exp(),
                (4, value) => at as f64 + value,
                (_, _) => -(at as f64) + 0.0,
            };
            let values = Vec::from_iter((0..len).map(value));
            Level::available().into_iter().for_each(|level| check(level, &values, rng));
        }
    }
}

fn scrambled(number: u32) -> u32 {
    number.wrapping_mul(0x9e37_79b1)
}

fn ascending(values: &[f64]) -> Vec<(f64, u32)> {
    let mut pairs = Vec::from_iter(values.iter().copied().zip((0..).map(scrambled)));
    pairs.sort_by(|a, b| a.partial_cmp(b).unwrap());
    pairs
}

/// Offers the values to a buffer that keeps `k`, and returns what it holds, sorted.
fn kept<const BY_TAG: bool>(level: Level, values: &[f64], k: usize) -> Vec<(f64, u32)> {
    let mut buffer = CandidateBuffer::default();
    buffer.restart(k, f64::INFINITY);
    let padded = [values, &[0.0; GROUP]].concat();
    let tags = Vec::from_iter((0..padded.len() as u32).map(scrambled));
    dispatch!(level, |simd| {
        for start in (0..values.len()).step_by(GROUP) {
            let (group, tags) = load_group(simd, &padded[start..], &tags[start..]);
            buffer.take(group, tags, first_lanes(values.len() - start));
        }
        buffer.prune(simd);
        sort::<_, BY_TAG>(simd, &mut buffer, &mut Scratch::default()).unwrap();
    });
    buffer.values.into_iter().zip(buffer.tags).take(buffer.len).collect()
}

#[test]
fn sorts_by_value_and_then_tag_or_by_tag_alone() {
    each_case(|level, values, _| {
        let mut expected = ascending(values);
        assert_eq!(kept::<false>(level, values, 0), expected);
        expected.sort_by_key(|pair| pair.1);
        assert_eq!(kept::<true>(level, values, 0), expected);
    });
}

#[test]
fn a_buffer_keeps_the_k_smallest_and_their_ties_and_little_more() {
    each_case(|level, values, _| {
        let all = ascending(values);
        for k in [1, 2, 16, 17, 100].into_iter().filter(|&k| k <= values.len()) {
            let (found, kth) = (kept::<false>(level, values, k), all[k - 1].0);
            assert_eq!(found, all[..found.len()]);
            assert!(found.len() >= all.partition_point(|pair| pair.0 <= kth));
            let limit = all[(3 * k + 2 * GROUP).min(all.len() - 1)].0;
            assert!(found[found.len() - 1].0 <= limit + 1e-5 * limit.abs());
        }
    });
}

#[test]
fn selection_by_rank_finds_the_first_of_a_full_sort() {
    each_case(|level, values, rng| {
        let key = |&value: &f64| ordered!((value as f32).to_bits() as i32, i32) as u32 ^ 1 << 31;
        let keys = Vec::from_iter(values.iter().map(key));
        let given =
            Vec::from_iter(keys.iter().zip(0..).map(|(&key, at)| u64::from(key) << 32 | at));
        let (mut sorted, rank) = (given.clone(), rng.random_range(0..values.len()));
        sorted.sort();
        assert!(sorted.is_sorted_by_key(|&entry| values[entry as u32 as usize] as f32));

        let (mut entries, mut spare) = (given.clone(), vec![0; 2 * given.len()]);
        let job = Job::new(level, Some(1), None);
        let pivot =
            dispatch!(level, |simd| split_at_rank(simd, &mut entries, rank, &mut spare, &job));
        let (below, above): (Vec<u64>, _) = given.iter().partition(|&&entry| entry < sorted[rank]);
        assert_eq!((pivot.unwrap(), entries), (sorted[rank], [below, above].concat()));

        let mut places = vec![0; rank + 1];
        dispatch!(level, |simd| places_of_smallest(&keys, 1024, &mut places, &mut spare));
        places.sort_by_key(|&place| given[place as usize]);
        assert!(places.into_iter().eq(sorted[..=rank].iter().map(|&entry| entry as u32)));
    });
}

#[test]
fn a_counting_sort_is_stable() {
    let (mut ends, mut out) = ([0; 4], [' '; 6]);
    let keyed = [2, 0, 2, 3, 0, 2].into_iter().zip("abcdef".chars());
    assert_eq!(counting_sort(keyed, &mut ends, |slot, item| out[slot] = item), 3);
    assert_eq!((ends, String::from_iter(out)), ([2, 2, 5, 6], "beacfd".into()));
}
