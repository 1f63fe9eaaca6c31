//! Local regression on one sorted column, where a neighbourhood is a run of rows and needs no
//! index.

use std::hint::select_unpredictable;
use std::ops::Range;

use super::vectors::flat;
use super::{LocalModel, Members, Scratch};
use crate::predict::{Predictions, Weighting};
use crate::prelude::*;

/// How far a neighbourhood extends.
#[derive(Clone, Copy)]
pub enum Window {
    /// To the row with this number in order of distance.
    Count(usize),
    /// As far as the kernel reaches with this bandwidth.
    Bandwidth(f64),
}

/// A query among ascending rows.
struct Place<'a> {
    xs: &'a [f64],
    query: f64,
    /// The number of rows below the query.
    below: usize,
}

impl Place<'_> {
    /// The `k` nearest rows, and the distance to the farthest of them.
    fn nearest(&self, k: usize) -> (Range<usize>, f64) {
        let Self { xs, query, below } = *self;
        // The run starts at the first row that is no farther than the one just after the run.
        let mut start = below.saturating_sub(k);
        let mut choices = below.min(xs.len() - k) + 1 - start;
        while choices > 1 {
            let (half, last) = (choices / 2, start + choices / 2 - 1);
            start =
                select_unpredictable(query - xs[last] > xs[last + k] - query, start + half, start);
            choices -= half;
        }
        (start..start + k, (query - xs[start]).abs().max((xs[start + k - 1] - query).abs()))
    }

    /// The rows within `radius`, which include `known`.
    fn within(&self, radius: f64, known: Range<usize>) -> Range<usize> {
        let (left, right) = (&self.xs[..known.start], &self.xs[known.end..]);
        let (too_low, in_reach) =
            (|x: &f64| self.query - x > radius, |x: &f64| x - self.query <= radius);
        let stops = left.last().is_none_or(too_low);
        let start = if stops { left.len() } else { left.partition_point(too_low) };
        let goes_on = right.first().is_some_and(in_reach);
        start..known.end + if goes_on { right.partition_point(in_reach) } else { 0 }
    }
}

impl LocalModel<'_> {
    /// Fits round each query. `xs` are the model's rows, which must ascend. `own` is empty, or has
    /// for each query the row that is left out of its fit, if not negative.
    pub fn predict_on_line(
        &self,
        xs: &[f64],
        window: Window,
        queries: &[f64],
        own: &[i64],
        (out, lists): Predictions,
        job: &Job,
    ) -> Result<()> {
        let k = if let Window::Count(k) = window { k } else { 1 };
        let most = xs.len() - usize::from(!own.is_empty());
        ensure!(k <= most, "k = {k}, but a query has only {most} rows to choose from: lower k");
        let (width, cost) = (self.targets.outputs * self.depth(), self.nanoseconds(k.max(200)));
        let size = ((200_000.0 / cost) as usize).min(queries.len() / 8).max(1);
        let lists = lists.chunks_mut(size).chain(std::iter::repeat_with(Default::default));
        let tasks = queries.chunks(size).zip(out.chunks_mut(size * width)).zip(lists).enumerate();
        let threads = job.threads_for(cost * queries.len() as f64);
        job.for_each(threads, tasks, |(task, ((queries, out), lists))| {
            let mut scratch = Scratch { query: vec![0.0], ..Scratch::default() };
            for (number, (&query, out)) in queries.iter().zip(out.chunks_mut(width)).enumerate() {
                // A query's own row is its nearest, so leaving it out moves every rank on by one.
                let own = own.get(task * size + number).and_then(|&row| usize::try_from(row).ok());
                let place = Place { xs, query, below: xs.partition_point(|&x| x < query) };
                let ranked = |k: usize| place.nearest(k + usize::from(own.is_some()));
                let (first, nearest) = ranked(1);
                let (known, reach) = match window {
                    Window::Count(k) => ranked(k),
                    Window::Bandwidth(bandwidth) => {
                        (first, Weighting::radius(self.weighting.kernel, bandwidth, nearest))
                    }
                };
                let run = place.within(reach, known);
                let members = Members::Run(run.start, run.len());
                let distance = |_, x: f64| (x - query).abs();
                dispatch!(job.level, |_simd| members.gather(
                    xs,
                    1,
                    &mut scratch.weights,
                    distance
                ))?;
                if let Some(own) = own {
                    flat(&mut scratch.weights)[own - run.start] = f64::INFINITY;
                }
                scratch.query[0] = query;
                self.fit(members, nearest, reach, out, &mut scratch, job)?;
                if let Some(list) = lists.get_mut(number) {
                    *list =
                        scratch.contributions(run.map(|row| (row as u32, distance(0, xs[row]))))?;
                }
            }
            job.advance(queries.len());
            Ok(())
        })
    }
}
