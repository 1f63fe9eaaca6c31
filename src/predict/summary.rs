//! What is made of weighted neighbours: votes, means, medians and quantiles.

use std::hint::select_unpredictable;

use super::Contribution;
use crate::prelude::*;

/// Sums of weights that differ by less than this share count as equal, in a median or a quantile.
const ROUNDING: f64 = 1e-12;

/// Class labels. The classes of all outputs are numbered in one sequence.
#[derive(Clone, Copy)]
pub struct Labels<'a> {
    /// For each row, its class in each output.
    pub classes: &'a [u32],
    pub outputs: usize,
    /// Multiplies the votes for each class.
    pub class_weights: &'a [f64],
    /// Where the queries are the rows themselves: for each row and output, what leaving it out
    /// multiplies the weight of its own class by. Empty if that is always 1.
    pub left_out: &'a [f64],
}

/// Numeric targets, row by row.
#[derive(Clone, Copy)]
pub struct Targets<'a> {
    pub values: &'a [f64],
    pub outputs: usize,
}

#[derive(Clone, Copy)]
pub enum Summary<'a> {
    /// The class with most votes. A tie goes to the first class, or if `true` to the nearest row's.
    Winner(Labels<'a>, bool),
    /// Each class's share of the votes.
    Shares(Labels<'a>),
    Mean(Targets<'a>),
    Median(Targets<'a>),
    /// The means, or if `true` the medians; then the standard deviations.
    WithSpread(Targets<'a>, bool),
    /// For each level, the quantile of each output.
    Quantiles(Targets<'a>, &'a [f64]),
}

/// One query's neighbours, nearest first, and at least as many weights.
#[derive(Clone, Copy)]
pub struct Voters<'a> {
    pub query: usize,
    pub rows: &'a [u32],
    pub weights: &'a [f64],
}

#[derive(Default)]
pub struct Scratch {
    /// The votes for each class: all zero between queries.
    tally: Vec<f64>,
    /// The place of each class's nearest row, for the classes that have votes.
    firsts: Vec<usize>,
    /// Targets in ascending order, each with the total weight up to and including it.
    ladder: Vec<(f64, f64)>,
}

impl Summary<'_> {
    pub fn outputs(&self) -> usize {
        self.table().2
    }

    /// Where the labels or targets start, the size of one, and how many a row has.
    #[inline(always)]
    fn table(&self) -> (*const i8, usize, usize) {
        match *self {
            Self::Winner(y, _) | Self::Shares(y) => (y.classes.as_ptr().cast(), 4, y.outputs),
            Self::Mean(y) | Self::Median(y) | Self::Quantiles(y, _) | Self::WithSpread(y, _) => {
                (y.values.as_ptr().cast(), 8, y.outputs)
            }
        }
    }

    /// The number of values for each query.
    pub fn width(&self) -> usize {
        match self {
            Self::Shares(labels) => labels.class_weights.len(),
            Self::WithSpread(..) => 2 * self.outputs(),
            Self::Quantiles(_, levels) => levels.len() * self.outputs(),
            _ => self.outputs(),
        }
    }

    /// Starts to fetch the labels or targets of the nearest rows.
    #[inline]
    pub fn prefetch(&self, rows: &[u32]) {
        let (table, size, outputs) = self.table();
        let place = |&row: &u32| table.wrapping_add(row as usize * size * outputs);
        rows.iter().take(16).for_each(|row| prefetch_at(place(row), 1));
    }

    /// `out` starts as zeros. An output without a voter gets NaN, or no shares.
    #[inline]
    pub fn write(&self, voters: Voters, out: &mut [f64], scratch: &mut Scratch) {
        let outputs = self.outputs();
        for output in 0..outputs {
            match *self {
                Self::Winner(labels, nearest_wins) => {
                    scratch.tally.resize(labels.class_weights.len(), 0.0);
                    out[output] = labels.winner(voters, output, nearest_wins, &mut scratch.tally);
                }
                Self::Shares(labels) => labels.shares(voters, output, out),
                Self::Mean(targets) => out[output] = targets.average(voters, output, |y| y),
                Self::Median(y) => out[output] = median(y.ladder(voters, output, scratch)),
                Self::WithSpread(targets, is_median) => {
                    let mean = targets.average(voters, output, |y| y);
                    let variance = targets.average(voters, output, |y| (y - mean).powi(2));
                    (out[output], out[outputs + output]) = (mean, variance.sqrt());
                    if is_median {
                        out[output] = median(targets.ladder(voters, output, scratch));
                    }
                }
                Self::Quantiles(targets, levels) => {
                    let ladder = targets.ladder(voters, output, scratch);
                    for (out, &level) in out[output..].iter_mut().step_by(outputs).zip(levels) {
                        *out = ladder.get(rung(ladder, level)).map_or(f64::NAN, |rung| rung.0);
                    }
                }
            }
        }
    }

    /// The voters' shares in the first output. Any that lack a distance get NaN for it.
    #[cold]
    pub fn contributions(&self, voters: Voters, distances: &[f64]) -> Result<Vec<Contribution>> {
        let mut list = filled((0, f64::NAN, 0.0), voters.rows.len())?;
        for ((out, &row), weight) in list.iter_mut().zip(voters.rows).zip(voters.weights) {
            let factor = match self {
                Self::Winner(y, _) | Self::Shares(y) => y.weight(y.of(row, 0), voters.query, 0),
                _ => 1.0,
            };
            (out.0, out.2) = (row, weight * factor);
        }
        list.iter_mut().zip(distances).for_each(|(out, &distance)| out.1 = distance);
        let total: f64 = list.iter().map(|voter| voter.2).sum();
        list.iter_mut().filter(|_| total != 0.0).for_each(|voter| voter.2 /= total);
        Ok(list)
    }

    /// [`Summary::write`] for the first `k` rows, for each of some ascending `ks`. Where it can, it
    /// carries on from one to the next, and then needs weights that are not negative.
    pub fn write_each(&self, all: Voters, ks: &[usize], out: &mut [f64], scratch: &mut Scratch) {
        let (Voters { query, rows, weights }, outputs, mut done) = (all, self.outputs(), 0);
        match *self {
            Self::Mean(targets) => {
                for output in 0..outputs {
                    let (mut sum, mut total, mut done) = (0.0, 0.0, 0);
                    for (&k, out) in ks.iter().zip(out.chunks_exact_mut(outputs)) {
                        while done < k {
                            sum += weights[done] * targets.of(rows[done], output);
                            (total, done) = (total + weights[done], done + 1);
                        }
                        out[output] = quotient(sum, total, k, || targets.of(rows[0], output));
                    }
                }
            }
            Self::Winner(labels, nearest_wins) if outputs == 1 => {
                let Scratch { tally, firsts, .. } = scratch;
                tally.resize(labels.class_weights.len(), 0.0);
                firsts.resize(tally.len(), usize::MAX);
                // Votes only grow, so the lead can pass only to the class that just got one.
                let (mut best, mut most, mut precedence) = (0, 0.0, usize::MAX);
                for (&k, out) in ks.iter().zip(out) {
                    while done < k {
                        let class = labels.of(rows[done], 0);
                        tally[class] += weights[done];
                        firsts[class] = firsts[class].min(done);
                        let votes = tally[class] * labels.weight(class, query, 0);
                        let own = if nearest_wins { firsts[class] } else { class };
                        let leads = (votes > most) | ((votes == most) & (own < precedence));
                        (best, precedence) =
                            select_unpredictable(leads, (class, own), (best, precedence));
                        (most, done) = (if votes > most { votes } else { most }, done + 1);
                    }
                    *out = if most > 0.0 { best as f64 } else { f64::NAN };
                }
                for class in rows[..done].iter().map(|&row| labels.of(row, 0)) {
                    (tally[class], firsts[class]) = (0.0, usize::MAX);
                }
            }
            _ => {
                for (&k, out) in ks.iter().zip(out.chunks_exact_mut(self.width())) {
                    self.write(Voters { rows: &rows[..k], ..all }, out, scratch);
                }
            }
        }
    }
}

impl Labels<'_> {
    #[inline(always)]
    pub fn of(self, row: u32, output: usize) -> usize {
        self.classes[row as usize * self.outputs + output] as usize
    }

    #[inline(always)]
    fn weight(self, class: usize, query: usize, output: usize) -> f64 {
        let factor = self.left_out.get(query * self.outputs + output);
        let factor = factor.filter(|_| self.of(query as u32, output) == class);
        factor.map_or(self.class_weights[class], |factor| self.class_weights[class] * factor)
    }

    /// Touches only the neighbours' classes, so that many classes cost nothing.
    #[inline(always)]
    fn winner(self, voters: Voters, output: usize, nearest_wins: bool, tally: &mut [f64]) -> f64 {
        let Voters { query, rows, weights } = voters;
        for (&row, &weight) in rows.iter().zip(weights) {
            tally[self.of(row, output)] += weight;
        }
        let (mut best, mut most) = (usize::MAX, 0.0);
        for &row in rows {
            let class = self.of(row, output);
            let votes = std::mem::take(&mut tally[class]) * self.weight(class, query, output);
            if (votes > most) | ((votes == most) & (class < best) & !nearest_wins) {
                (best, most) = (class, votes);
            }
        }
        if most > 0.0 { best as f64 } else { f64::NAN }
    }

    #[inline(always)]
    fn shares(self, Voters { query, rows, weights }: Voters, output: usize, out: &mut [f64]) {
        let (mut first, mut last) = (usize::MAX, 0);
        for (&row, &weight) in rows.iter().zip(weights) {
            let class = self.of(row, output);
            out[class] += weight;
            (first, last) = (first.min(class), last.max(class));
        }
        let Some(votes) = out.get_mut(first..=last) else { return };
        let each = votes.iter_mut().zip(first..);
        each.for_each(|(votes, class)| *votes *= self.weight(class, query, output));
        let total: f64 = votes.iter().sum();
        if total > 0.0 {
            votes.iter_mut().for_each(|votes| *votes /= total);
        }
    }
}

impl Targets<'_> {
    #[inline(always)]
    pub fn of(self, row: u32, output: usize) -> f64 {
        self.values[row as usize * self.outputs + output]
    }

    #[inline(always)]
    fn average(self, voters: Voters, output: usize, of: impl Fn(f64) -> f64) -> f64 {
        let Voters { rows, weights, .. } = voters;
        let (mut sum, mut total) = (0.0, 0.0);
        for (&row, &weight) in rows.iter().zip(weights) {
            (sum, total) = (sum + weight * of(self.of(row, output)), total + weight);
        }
        quotient(sum, total, rows.len(), || of(self.of(rows[0], output)))
    }

    fn ladder<'s>(self, all: Voters, output: usize, scratch: &'s mut Scratch) -> &'s [(f64, f64)] {
        let ladder = &mut scratch.ladder;
        ladder.clear();
        let voters = all.rows.iter().zip(all.weights).filter(|(_, weight)| **weight > 0.0);
        ladder.extend(voters.map(|(&row, &weight)| (self.of(row, output), weight)));
        ladder.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        ladder.iter_mut().fold(0.0, |total, rung| {
            rung.1 += total;
            rung.1
        });
        ladder
    }
}

/// A weighted mean of `count` values. One value is itself to the bit, so all kernels tie at k = 1.
#[inline(always)]
fn quotient(sum: f64, total: f64, count: usize, first: impl Fn() -> f64) -> f64 {
    match count {
        _ if total == 0.0 => f64::NAN,
        1 => first(),
        _ => sum / total,
    }
}

/// The first rung with at least this share of the weight at or below it.
fn rung(ladder: &[(f64, f64)], level: f64) -> usize {
    let Some(&(_, total)) = ladder.last() else { return 0 };
    match level < 1.0 {
        true => ladder.partition_point(|rung| rung.1 < level * total * (1.0 - ROUNDING)),
        false => ladder.len() - 1,
    }
}

/// Where a rung holds exactly half the weight, the median is midway to the next.
fn median(ladder: &[(f64, f64)]) -> f64 {
    let half = ladder.last().map_or(0.0, |top| 0.5 * top.1 * (1.0 + ROUNDING));
    match ladder[rung(ladder, 0.5)..] {
        [] => f64::NAN,
        [(low, weight), (high, _), ..] if weight <= half => 0.5 * (low + high),
        [(value, _), ..] => value,
    }
}
