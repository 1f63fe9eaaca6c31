//! Merging the answers of indexes that each hold some of the rows.

use crate::error::Result;
use crate::parallel::Job;

/// Each query's ascending distances and their rows, `width` of each.
#[derive(Clone, Copy)]
pub struct Answers<'a> {
    pub distances: &'a [f64],
    pub rows: &'a [i64],
    pub width: usize,
}

/// Fills in each query's first `k` by distance and then by row, and for each its column in the parts
/// laid side by side. A distance of NaN comes last. The parts must hold at least `k` in all.
pub fn merge(
    parts: &[Answers],
    k: usize,
    (distances, rows, places): (&mut [f64], &mut [i64], &mut [i64]),
    job: &Job,
) -> Result<()> {
    let firsts: Vec<usize> = parts
        .iter()
        .scan(0, |total, part| Some(std::mem::replace(total, *total + part.width)))
        .collect();
    let mut taken = vec![0; parts.len()];
    job.in_steps(rows.len(), |slots| {
        for slot in slots {
            if slot % k == 0 {
                taken.fill(0);
            }
            let heads = parts
                .iter()
                .zip(&taken)
                .enumerate()
                .filter(|(_, (part, taken))| **taken < part.width);
            let heads = heads.map(|(number, (part, taken))| {
                let at = slot / k * part.width + taken;
                (part.distances[at], part.rows[at], number)
            });
            let key = |head: &(f64, i64, usize)| (head.0.min(f64::INFINITY), head.1);
            if let Some((distance, row, number)) =
                heads.reduce(|best, head| if key(&head) < key(&best) { head } else { best })
            {
                (distances[slot], rows[slot], places[slot]) =
                    (distance, row, (firsts[number] + taken[number]) as i64);
                taken[number] += 1;
            }
        }
    })
}
