//! Predictions from neighbour lists. Nothing here knows which index made them.

mod kernel;
pub mod local;
mod losses;
mod summary;

pub use kernel::{Kernel, Weighting};
pub use losses::{Series, Truth, losses};
pub use summary::{Labels, Summary, Targets, Voters};

use crate::collect::Neighbors;
use crate::prelude::*;
use crate::search::Search;

/// Scratch space for one thread.
#[derive(Default)]
pub struct Scratch {
    weights: Vec<f64>,
    summary: summary::Scratch,
}

/// A neighbour's row, its distance, and its share in the prediction of the first output.
pub type Contribution = (u32, f64, f64);

/// A row of values for each query; and unless the second is empty, what went into them.
pub type Predictions<'a> = (&'a mut [f64], &'a mut [Vec<Contribution>]);

/// A query without a voter gets NaN.
pub fn predict(
    search: Search,
    weighting: &Weighting,
    summary: &Summary,
    (out, lists): Predictions,
    job: &Job,
) -> Result<()> {
    let k = search.goal().k();
    let search = if weighting.is_adaptive() { search.one_further() } else { search };
    let cost = (k.unwrap_or(30) + 8) as f64 * (2.0 + summary.outputs() as f64);
    let ahead = |found: Neighbors| summary.prefetch(found.rows);
    let write =
        |query, found: Neighbors, out: &mut [f64], list: &mut [Vec<_>], scratch: &mut Scratch| {
            let (voters, rows) = (found.voters(), found.rows);
            let (rows, reach) = match k {
                Some(k) => (&rows[..k.min(voters)], found.distances()[voters.max(1) - 1]),
                None => (rows, search.radius(query)),
            };
            let Scratch { weights, summary: spare } = scratch;
            weighting.weigh(found.padded_distances, rows.len(), reach, weights, job.level);
            weighting.apply_row_weights(rows, weights);
            let voters = Voters { query, rows, weights };
            summary.write(voters, out, spare);
            if let [list] = list {
                *list = summary.contributions(voters, found.distances())?;
            }
            Ok(())
        };
    search.costing(cost).fill(out, lists, job, ahead, write)
}

/// The same from lists that have weights and no distances. List `i` starts at `starts[i]`.
pub fn predict_from_weights(
    (rows, weights, starts): (&[i64], &[f64], &[i64]),
    weighting: &Weighting,
    summary: &Summary,
    (out, lists): Predictions,
    job: &Job,
) -> Result<()> {
    let (width, size) =
        (summary.width(), (65_536 * starts.len() / (rows.len() + starts.len())).max(1));
    let threads = job.threads_for(3.0 * rows.len() as f64);
    let lists = lists.chunks_mut(size).chain(std::iter::repeat_with(Default::default));
    job.for_each(
        threads,
        out.chunks_mut(size * width).zip(lists).enumerate(),
        |(task, (out, lists))| {
            let (mut scratch, mut list) = (Scratch::default(), Vec::new());
            for (query, out) in (task * size..).zip(out.chunks_exact_mut(width)) {
                let places = starts[query] as usize..starts[query + 1] as usize;
                list.clear();
                list.extend(rows[places.clone()].iter().map(|&row| row as u32));
                scratch.weights.clear();
                scratch.weights.extend_from_slice(&weights[places]);
                weighting.apply_row_weights(&list, &mut scratch.weights);
                let voters = Voters { query, rows: &list, weights: &scratch.weights };
                summary.write(voters, out, &mut scratch.summary);
                if let Some(list) = lists.get_mut(query % size) {
                    *list = summary.contributions(voters, &[])?;
                }
            }
            Ok(())
        },
    )
}

/// Fills a row of `out` with the weights of the first of each `width` ascending distances.
pub fn weigh_lists(
    distances: &[f64],
    width: usize,
    weighting: &Weighting,
    out: &mut [f64],
    job: &Job,
) -> Result<()> {
    let count = distances.len() / width;
    let (k, mut padded, mut weights) = (out.len() / count.max(1), vec![0.0; width + 8], Vec::new());
    job.in_steps(count, |lists| {
        for list in lists {
            padded[..width].copy_from_slice(&distances[list * width..][..width]);
            let voters = padded[..width].partition_point(|distance| distance.is_finite());
            let count = voters.min(k);
            weighting.weigh(&padded, count, padded[voters.max(1) - 1], &mut weights, job.level);
            out[list * k..][..count].copy_from_slice(&weights[..count]);
        }
    })
}
