//! The errors of many candidates, from one search.

use std::sync::{Mutex, PoisonError};

use super::{Scratch, Summary, Voters, Weighting};
use crate::collect::Neighbors;
use crate::prelude::*;
use crate::search::Search;

/// A query's number, and its neighbours.
type Found<'a> = (usize, Neighbors<'a>);

/// Candidates that differ only in `k`.
pub struct Series<'a> {
    pub weighting: Weighting<'a>,
    /// A winner, a mean or a median.
    pub summary: Summary<'a>,
    /// Ascending, and no more than the search finds.
    pub ks: &'a [usize],
}

/// What the predictions should have been.
#[derive(Clone, Copy)]
pub struct Truth<'a> {
    /// For each query, its targets, or the number of its class.
    pub values: &'a [f64],
    pub outputs: usize,
    /// For each query. Empty if all are 1.
    pub weights: &'a [f64],
}

/// Sums that carry their own rounding error, so that the order of their terms does not show.
#[derive(Clone)]
struct Sums {
    sums: Vec<f64>,
    errors: Vec<f64>,
}

impl Sums {
    #[inline(always)]
    fn add(&mut self, terms: &[f64]) {
        for ((sum, error), &term) in self.sums.iter_mut().zip(&mut self.errors).zip(terms) {
            let total = *sum + term;
            let taken = total - *sum;
            *error += (*sum - (total - taken)) + (term - taken);
            *sum = total;
        }
    }
}

impl Series<'_> {
    /// Writes one query's predictions, `k` after `k`.
    fn predict(&self, (query, found): Found, out: &mut [f64], scratch: &mut Scratch, level: Level) {
        let Self { weighting, summary, ks } = self;
        let (distances, rows) = (&found.distances()[..found.voters()], found.rows);
        let weigh = |k: usize, weights: &mut Vec<f64>| {
            let reach = distances.get(k).or(distances.last()).copied().unwrap_or(0.0);
            weighting.weigh(found.padded_distances, k, reach, weights, level);
            weighting.apply_row_weights(&rows[..k], weights);
        };
        if !weighting.is_adaptive() && ks[ks.len() - 1] <= distances.len() {
            weigh(ks[ks.len() - 1], &mut scratch.weights);
            let voters = Voters { query, rows, weights: &scratch.weights };
            return summary.write_each(voters, ks, out, &mut scratch.summary);
        }
        for (&k, out) in ks.iter().zip(out.chunks_exact_mut(summary.outputs())) {
            let k = k.min(distances.len());
            weigh(k, &mut scratch.weights);
            let voters = Voters { query, rows: &rows[..k], weights: &scratch.weights };
            summary.write(voters, out, &mut scratch.summary);
        }
    }
}

/// For each candidate and output, the weighted sum of squared errors; then the same of absolute
/// errors. A wrong class is an error of 1. A candidate that leaves a query without a voter gets
/// NaN.
pub fn losses(search: Search, all: &[Series], truth: Truth, job: &Job) -> Result<Vec<f64>> {
    let is_adaptive = all.iter().any(|series| series.weighting.is_adaptive());
    let search = if is_adaptive { search.one_further() } else { search };
    let are_classes = matches!(all[0].summary, Summary::Winner(..));
    let count = truth.outputs * all.iter().map(|series| series.ks.len()).sum::<usize>();
    let zeros = Sums { sums: vec![0.0; 2 * count], errors: vec![0.0; 2 * count] };
    let total = Mutex::new(zeros.clone());
    search.costing(20.0 * count as f64).run(job, &|finished| {
        let (mut sums, mut terms, mut scratch) =
            (zeros.clone(), vec![0.0; 2 * count], Scratch::default());
        let mut later = finished.each().skip(1);
        for (query, found) in finished.each() {
            if let Some((_, next)) = later.next() {
                all[0].summary.prefetch(next.rows);
            }
            if count > 1000 || found.count > 1000 {
                job.check()?;
            }
            let (squares, sizes) = terms.split_at_mut(count);
            let mut out = &mut sizes[..];
            for series in all {
                let own = out.split_off_mut(..series.ks.len() * truth.outputs).unwrap_or_default();
                series.predict((query, found), own, &mut scratch, job.level);
            }
            let wanted = &truth.values[query * truth.outputs..][..truth.outputs];
            squares.chunks_exact_mut(truth.outputs).for_each(|copy| {
                copy.iter_mut().zip(wanted).for_each(|(copy, &wanted)| *copy = wanted)
            });
            let weight = truth.weights.get(query).copied().unwrap_or(1.0);
            dispatch!(job.level, |_simd| {
                let (squares, sizes) = terms.split_at_mut(count);
                for (square, size) in squares.iter_mut().zip(sizes) {
                    let error = (*size - *square).abs();
                    let error = if are_classes && error > 1.0 { 1.0 } else { error };
                    (*square, *size) = (weight * error * error, weight * error);
                }
                sums.add(&terms);
            });
        }
        let mut total = total.lock().unwrap_or_else(PoisonError::into_inner);
        total.add(&sums.sums);
        total.add(&sums.errors);
        Ok(())
    })?;
    let Sums { sums, errors } = total.into_inner().unwrap_or_else(PoisonError::into_inner);
    Ok(sums.iter().zip(errors).map(|(sum, error)| sum + error).collect())
}
