//! Merging the answers of indexes that each hold some of the rows.

use crate::prelude::*;

/// Each query's ascending distances and their rows, `width` of each.
#[derive(Clone, Copy)]
pub struct Answers<'a> {
    pub distances: &'a [f64],
    pub rows: &'a [i64],
    pub width: usize,
}

/// Fills in each query's first `k` by distance and then by row, and for each its column in the
/// parts laid side by side. A distance of NaN comes last. The parts must hold at least `k` in all.
pub fn merge(
    parts: &[Answers],
    k: usize,
    (distances, rows, places): (&mut [f64], &mut [i64], &mut [i64]),
    job: &Job,
) -> Result<()> {
    let before = |number: usize| parts[..number].iter().map(|part| part.width).sum::<usize>();
    let firsts = Vec::from_iter((0..parts.len()).map(before));
    let mut taken = vec![0; parts.len()];
    job.in_steps(rows.len(), |slots| {
        for slot in slots {
            if slot % k == 0 {
                taken.fill(0);
            }
            let heads = parts.iter().zip(&taken).enumerate();
            let heads = heads.filter(|(_, (part, taken))| **taken < part.width).map(
                |(number, (part, taken))| {
                    let at = slot / k * part.width + taken;
                    (part.distances[at], part.rows[at], number)
                },
            );
            let key = |head: &(f64, i64, usize)| (head.0.min(f64::INFINITY), head.1);
            let best = heads.reduce(|best, head| if key(&head) < key(&best) { head } else { best });
            if let Some((distance, row, number)) = best {
                (distances[slot], rows[slot], places[slot]) =
                    (distance, row, (firsts[number] + taken[number]) as i64);
                taken[number] += 1;
            }
        }
    })
}
