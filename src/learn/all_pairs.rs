//! Predicting rows from all the others, with the weights `softmax(-distance)`, and the gradient of
//! the loss by the rows' points.
//!
//! A strip of queries is taken at a time, one in each lane, so memory is linear in the rows. The
//! distances and both gradients are matrix products.

use std::ops::Range;

use super::Loss;
use super::real::*;
use crate::prelude::*;

/// Added under the root, which has no slope at 0. It also covers the product's rounding errors.
const SOFTNESS: f64 = 1e-2;

/// Every table is padded to a whole number of strips of rows, with weight 0.
#[derive(Clone, Copy)]
pub struct AllPairs<'a, T> {
    /// Rows of `width`, a whole number of strips. Distances are between their first `axes` values.
    pub points: &'a [T],
    pub width: usize,
    pub axes: usize,
    /// Whether the axes are followed by a trend for each target, which is taken off that target.
    pub has_trends: bool,
    /// Output after output.
    pub targets: &'a [T],
    pub weights: &'a [T],
    /// Rows of one group, such as a row and itself, don't predict each other.
    pub groups: &'a [T],
    pub loss: Loss,
    /// Whether the distance is Euclid's squared.
    pub is_squared: bool,
}

/// Tables with a strip for each row, and one with a strip for each axis.
pub struct Scratch<T> {
    distances: Buffer<T>,
    shares: Buffer<T>,
    queries: Buffer<T>,
    /// Each row's squared length, and its targets less their trend.
    lengths: Vec<T>,
    residuals: Vec<T>,
    /// For each row, the sum of the loss's derivatives by its squared distances.
    pulls: Vec<T>,
}

impl<T: Real> Scratch<T> {
    pub fn new(rows: usize, width: usize) -> Result<Self> {
        let strips = |count: usize| Buffer::zeroed(count * T::STRIP);
        let (distances, shares, queries) = (strips(rows)?, strips(rows)?, strips(width)?);
        let [lengths, residuals, pulls] = Default::default();
        Ok(Self { distances, shares, queries, lengths, residuals, pulls })
    }
}

impl<T: Real> AllPairs<'_, T> {
    /// The weighted sum of the losses of some `queries`, which start on a strip's edge. Its
    /// gradient is added to `gradient`, unless that is empty.
    pub fn evaluate(
        &self,
        queries: Range<usize>,
        gradient: &mut [T],
        scratch: &mut Scratch<T>,
        job: &Job,
    ) -> Result<f64> {
        dispatch!(job.level, |simd| self.prepare(simd, scratch));
        let mut total = 0.0;
        for first in queries.clone().step_by(T::STRIP) {
            let own = first..queries.end.min(first + T::STRIP);
            job.check()?;
            total += dispatch!(job.level, |simd| self.strip(simd, own, gradient, scratch));
        }
        let rows = gradient.chunks_mut(self.width).zip(self.points.chunks(self.width));
        dispatch!(job.level, |_simd| {
            for ((gradient, point), &pull) in rows.zip(&scratch.pulls) {
                let axes = gradient[..self.axes].iter_mut().zip(point);
                axes.for_each(|(slope, &value)| *slope -= pull * value);
            }
        });
        Ok(total)
    }

    #[inline(always)]
    fn prepare<S: Isa>(&self, simd: S, Scratch { lengths, residuals, pulls, .. }: &mut Scratch<T>) {
        let (rows, zero) = (self.weights.len(), T::default());
        lengths.clear();
        for (point, &weight) in self.points.chunks(self.width).zip(self.weights) {
            let mut sum = splat(simd, zero);
            for first in (0..self.axes).step_by(T::STRIP) {
                let (strip, kept) = (load(simd, &point[first..]), self.axis_lanes(simd, first));
                sum += strip[0] * strip[0] * kept[0] + strip[1] * strip[1] * kept[1];
            }
            lengths.push(if weight > zero { sum.reduce_sum() } else { T::of(T::FAR * 1e3) });
        }
        pulls.clear();
        pulls.resize(rows, zero);
        residuals.clear();
        residuals.extend_from_slice(self.targets);
        for (output, own) in residuals.chunks_mut(rows).enumerate().filter(|_| self.has_trends) {
            let trends = self.points[self.axes + output..].iter().step_by(self.width);
            own.iter_mut().zip(trends).for_each(|(target, &trend)| *target -= trend);
        }
    }

    /// For the strip of a point that starts at `first`: 1 in the axes, and 0 after them.
    #[inline(always)]
    fn axis_lanes<S: Isa>(&self, simd: S, first: usize) -> Strip<T, S> {
        let mut lanes = [T::default(); 32];
        for (lane, out) in lanes.iter_mut().enumerate() {
            *out = T::from(first + lane < self.axes);
        }
        load(simd, &lanes)
    }

    #[inline(always)]
    fn strip<S: Isa>(
        &self,
        simd: S,
        queries: Range<usize>,
        gradient: &mut [T],
        room: &mut Scratch<T>,
    ) -> f64 {
        let (Self { points, width, axes, .. }, first) = (*self, queries.start);
        let (rows, own) = (self.weights.len(), &points[first * width..][..T::STRIP * width]);
        for (axis, column) in room.queries.chunks_mut(T::STRIP).take(axes).enumerate() {
            column.iter_mut().enumerate().for_each(|(lane, out)| *out = own[lane * width + axis]);
        }
        let all = Factor { values: points, rows, columns: axes, steps: [width, 1] };
        product::<T, S, false>(simd, all, (&room.queries, &mut room.distances), T::STRIP);
        let totals = self.weigh(simd, first, room);
        let (loss, outputs) = self.predict(simd, queries, totals, gradient, room);
        if gradient.is_empty() {
            return loss;
        }
        let own_pulls = self.differentiate(simd, &outputs, gradient, room);

        // With P the pulls, the gradient is P Q for the rows and Pᵀ X for the queries, less a
        // multiple of each point itself.
        let pulls =
            Factor { values: &room.distances, rows, columns: T::STRIP, steps: [T::STRIP, 1] };
        for start in (0..axes).step_by(T::STRIP) {
            let (kept, strips) = (self.axis_lanes(simd, start), &mut room.queries[..]);
            for (point, out) in own.chunks(width).zip(strips[start..].chunks_mut(width)) {
                let strip = load(simd, &point[start..]);
                store::<T, S>([strip[0] * kept[0], strip[1] * kept[1]], out);
            }
            product::<T, S, true>(simd, pulls, (&strips[start..], &mut gradient[start..]), width);
        }
        let across =
            Factor { rows: axes.next_multiple_of(ROWS), columns: rows, steps: [1, width], ..all };
        product::<T, S, false>(simd, across, (&room.distances, &mut room.queries), T::STRIP);
        for lane in 0..T::STRIP {
            room.pulls[first + lane] += own_pulls[2 * lane / T::STRIP][lane % (T::STRIP / 2)];
            let slopes = gradient[(first + lane) * width..][..axes].iter_mut().enumerate();
            slopes.for_each(|(axis, slope)| *slope += room.queries[axis * T::STRIP + lane]);
        }
        loss
    }

    /// Turns products into distances, gives each pair a share, and returns each query's total.
    #[inline(always)]
    fn weigh<S: Isa>(&self, simd: S, first: usize, room: &mut Scratch<T>) -> Strip<T, S> {
        let (zero, far) = (splat(simd, T::default()), splat(simd, T::of(T::FAR)));
        let (own, groups) = (load(simd, &room.lengths[first..]), load(simd, &self.groups[first..]));
        let mut least = [far; 2];
        let rows = room.distances.chunks_exact_mut(T::STRIP).zip(&room.lengths).zip(self.groups);
        for ((out, &length), &group) in rows {
            let mut strip = load(simd, out);
            for half in 0..2 {
                let square = strip[half].mul_add(T::of(-2.0), own[half] + length).max(zero);
                let distance =
                    if self.is_squared { square } else { (square + T::of(SOFTNESS)).sqrt() };
                strip[half] = groups[half].simd_eq(group).select(far, distance);
                least[half] = least[half].min(strip[half]);
            }
            store::<T, S>(strip, out);
        }
        let mut totals = [zero; 2];
        let rows =
            room.distances.chunks_exact(T::STRIP).zip(room.shares.chunks_exact_mut(T::STRIP));
        for ((distances, out), &weight) in rows.zip(self.weights) {
            let mut strip = load(simd, distances);
            for half in 0..2 {
                let share = T::decay::<S>(least[half] - strip[half]) * weight;
                strip[half] = strip[half].simd_lt(far).select(share, zero);
                totals[half] += strip[half];
            }
            store::<T, S>(strip, out);
        }
        totals
    }

    /// What a row with this target adds to the queries' fits.
    #[inline(always)]
    fn vote<S: Isa>(&self, simd: S, own: T::Vector<S>, target: T) -> T::Vector<S> {
        let matches =
            own.simd_eq(target).select(splat(simd, T::of(1.0)), splat(simd, T::default()));
        if self.loss.has_classes() { matches } else { -own + target }
    }

    /// The queries' summed loss. And for each output: their targets, their fits, and the loss's
    /// derivative by each fit over the query's total share.
    #[inline(always)]
    fn predict<S: Isa>(
        &self,
        simd: S,
        queries: Range<usize>,
        totals: Strip<T, S>,
        gradient: &mut [T],
        room: &Scratch<T>,
    ) -> (f64, Vec<[Strip<T, S>; 3]>) {
        let (mut loss, mut outputs, zero) = (0.0, Vec::new(), splat(simd, T::default()));
        for (output, targets) in room.residuals.chunks(self.weights.len()).enumerate() {
            let (own, mut fits, mut slopes) =
                (load(simd, &targets[queries.start..]), [zero; 2], [zero; 2]);
            for (shares, &target) in room.shares.chunks_exact(T::STRIP).zip(targets) {
                let shares = load(simd, shares);
                fits[0] = shares[0].mul_add(self.vote(simd, own[0], target), fits[0]);
                fits[1] = shares[1].mul_add(self.vote(simd, own[1], target), fits[1]);
            }
            for (lane, row) in queries.clone().enumerate() {
                let (half, lane) = (2 * lane / T::STRIP, lane % (T::STRIP / 2));
                let (total, weight): (f64, f64) =
                    (totals[half][lane].into(), self.weights[row].into());
                if total > 0.0 && weight > 0.0 {
                    fits[half][lane] /= totals[half][lane];
                    let (cost, slope) = self.loss.cost_and_slope(fits[half][lane].into());
                    (loss, slopes[half][lane]) =
                        (loss + weight * cost, T::of(weight * slope / total));
                    if self.has_trends && !gradient.is_empty() {
                        gradient[row * self.width + self.axes + output] += T::of(weight * slope);
                    }
                }
            }
            outputs.push([own, fits, slopes]);
        }
        (loss, outputs)
    }

    /// Replaces each distance by the pair's pull: -2 times the loss's derivative by its square.
    /// Returns each query's sum of those.
    #[inline(always)]
    fn differentiate<S: Isa>(
        &self,
        simd: S,
        outputs: &[[Strip<T, S>; 3]],
        gradient: &mut [T],
        room: &mut Scratch<T>,
    ) -> Strip<T, S> {
        let (rows, zero) = (self.weights.len(), splat(simd, T::default()));
        let mut sums = [zero; 2];
        let pairs =
            room.distances.chunks_exact_mut(T::STRIP).zip(room.shares.chunks_exact(T::STRIP));
        for (row, (out, shares)) in pairs.take(rows).enumerate() {
            let (distances, shares, mut pulls) = (load(simd, out), load(simd, shares), [zero; 2]);
            for (output, [own, fits, slopes]) in outputs.iter().enumerate() {
                let target = room.residuals[output * rows + row];
                let by_vote = [shares[0] * slopes[0], shares[1] * slopes[1]];
                for half in 0..2 {
                    let lead = self.vote(simd, own[half], target) - fits[half];
                    pulls[half] = by_vote[half].mul_add(lead, pulls[half]);
                }
                if self.has_trends {
                    gradient[row * self.width + self.axes + output] -=
                        (by_vote[0] + by_vote[1]).reduce_sum();
                }
            }
            for half in 0..2 {
                pulls[half] = if self.is_squared {
                    pulls[half] + pulls[half]
                } else {
                    pulls[half] / distances[half]
                };
                sums[half] += pulls[half];
            }
            room.pulls[row] += (pulls[0] + pulls[1]).reduce_sum();
            store::<T, S>(pulls, out);
        }
        sums
    }
}
