//! One weighted polynomial fit, centred on its query.
//!
//! The fit at the query is `sum(l_i y_i)`. The `l_i` depend on the rows' places alone, so they are
//! found once for all targets. They also give the standard error, and show when a query lies
//! outside its neighbours. There the fit is shrunk towards their mean, unless its trend is clear.

use super::solve::{Solver, System};
use super::vectors::{Lanes, ZEROS, add_multiple, dot, flat, load, multiply, reset, sum_over};
use crate::prelude::*;

/// A fit whose `sum(l_i²)` is above this is an extrapolation.
const SAFE_VARIANCE: f64 = 4.0;
/// An extrapolation keeps half its trend if that is this many standard errors from 0. It is far
/// above the usual 2, because residuals show the noise and not how soon the trend ends.
const CLEAR_TREND: f64 = 10.0;
/// Below this share, the query is so far from the rows that centring needs a second pass.
const FAR: f64 = 1e-6;
/// A column is constant if centring leaves less than this share of its mean square.
const CONSTANT: f64 = 1e-26;

#[derive(Clone, Copy)]
pub struct Polynomial {
    pub degree: usize,
    pub ridge: f64,
    pub extrapolate: bool,
    pub solver: Solver,
}

impl Polynomial {
    /// Whether a fit with this `sum(l_i²)` is shrunk.
    fn shrinks(self, variance: f64) -> bool {
        !variance.is_finite() || (variance > SAFE_VARIANCE && !self.extrapolate)
    }
}

/// What a caller wants for each target, besides the value.
#[derive(Clone, Copy, PartialEq)]
pub enum Extra {
    Nothing,
    StandardError,
    Slopes,
}

/// The rows round one query, column by column. Padding has weight 0.
#[derive(Default)]
pub struct Neighborhood {
    /// Vectors in a column.
    pub height: usize,
    /// Each axis's offsets from the query, in that axis's unit.
    pub offsets: Vec<Lanes>,
    pub targets: Vec<Lanes>,
}

/// All that one query's fits share.
#[derive(Clone, Copy)]
pub struct How<'a> {
    pub polynomial: Polynomial,
    pub around: &'a Neighborhood,
    pub units: &'a [f64],
    /// Turns the weights into the kernel's own, which the ridge is measured against.
    pub scale: f64,
    pub extra: Extra,
}

/// The state of a fit, and its scratch space.
#[derive(Default)]
pub struct Fit {
    system: System,
    /// The roots of the weights, scaled to unit length: the intercept's column.
    roots: Vec<Lanes>,
    /// The `l_i`.
    influence: Vec<Lanes>,
    /// `sum(l_i²)`.
    variance: f64,
    /// Whether the result may be shrunk towards the weighted mean.
    pub is_extrapolation: bool,
    /// The share of its trend that the last result kept.
    trust: f64,
    /// A row of at least average weight.
    typical: usize,
    point: Vec<f64>,
    residuals: Vec<Lanes>,
}

/// Coefficients besides the intercept.
pub fn terms(axes: usize, degree: usize) -> usize {
    [0, axes, axes + axes * (axes + 1) / 2][degree]
}

/// The weighted sum of the offsets from `mean`, or of their squares.
#[inline(always)]
fn moment<const SQUARED: bool>(simd: impl Isa, xs: &[Lanes], weights: &[Lanes], mean: f64) -> f64 {
    sum_over!(simd, weights.len(), |at| {
        let centred = load(simd, &xs[at]) - mean;
        load(simd, &weights[at]) * if SQUARED { centred * centred } else { centred }
    })
}

/// Finds the `l_i` of a line on one column, and returns `sum(l_i²)`. This is LOWESS's inner loop:
/// with nothing to factorise it needs no square roots, which halves its time.
#[inline(always)]
fn line_influence<S: Isa>(
    simd: S,
    offsets: &[Lanes],
    weights: &[Lanes],
    total: f64,
    out: &mut [Lanes],
) -> f64 {
    let (height, share) = (weights.len(), total.recip());
    let (offsets, out) = (&offsets[..height], &mut out[..height]);
    let mut mean = share * moment::<false>(simd, offsets, weights, 0.0);
    let mut square = share * moment::<true>(simd, offsets, weights, mean);
    if square < FAR * mean * mean {
        mean += share * moment::<false>(simd, offsets, weights, mean);
        square = share * moment::<true>(simd, offsets, weights, mean);
    }
    let lean = if square > CONSTANT * mean * mean { -mean / square * share } else { 0.0 };
    sum_over!(simd, height, |at| {
        let value = load(simd, &weights[at]) * ((load(simd, &offsets[at]) - mean) * lean + share);
        out[at].0 = value.to_array();
        value * value
    })
}

impl Fit {
    /// Finds the `l_i`. The weights must not all be 0.
    #[inline(always)]
    pub fn prepare(&mut self, simd: impl Isa, how: How, all: &[Lanes], job: &Job) -> Result<()> {
        let How { polynomial, around, units, scale, extra } = how;
        let (height, axes) = (around.height, units.len());
        let (weights, mut rows) = (&all[..height], 0);
        let total = sum_over!(simd, height, |at| {
            rows += load(simd, &weights[at]).simd_gt(0.0).to_bitmask().count_ones() as usize;
            load(simd, &weights[at])
        });
        let average = 0.99 * total / (8 * height) as f64;
        let heavy = weights.iter().map(
            #[inline(always)]
            |weights| load(simd, weights).simd_ge(average).to_bitmask(),
        );
        let first = heavy.enumerate().find(|&(_, lanes)| lanes != 0);
        self.typical = first.map_or(0, |(at, lanes)| 8 * at + lanes.trailing_zeros() as usize);
        let ridge =
            if polynomial.ridge > 0.0 { (polynomial.ridge / scale / total).sqrt() } else { 0.0 };
        // Too few rows lower the degree, unless the ridge makes up for them.
        let degree =
            (1..=polynomial.degree).rev().find(|&degree| ridge > 0.0 || rows > terms(axes, degree));
        let count = terms(axes, degree.unwrap_or(0));
        self.influence.try_reserve((height + count).saturating_sub(self.influence.len()))?;
        let is_line = count == 1 && ridge == 0.0 && extra == Extra::Nothing;
        if is_line {
            self.influence.resize(height, ZEROS);
            self.variance =
                line_influence(simd, &around.offsets, weights, total, &mut self.influence);
        }
        // Shrinking needs the residuals, and so the whole system.
        if !is_line || polynomial.shrinks(self.variance) {
            // The ridge is one more row for each term.
            self.system.height = height + if ridge > 0.0 { count.div_ceil(8) } else { 0 };
            reset(&mut self.roots, self.system.height)?;
            for (root, weights) in self.roots.iter_mut().zip(weights) {
                root.0 = (load(simd, weights) * total.recip()).sqrt().to_array();
            }
            self.lay_out(simd, how, count, ridge)?;
            self.system.solver = polynomial.solver;
            if polynomial.solver == Solver::Direct {
                self.system.factorise(simd, job)?;
            }
            self.influence.clone_from(&self.roots);
            self.system.add_dual(simd, &mut self.point, &mut self.influence, job)?;
            multiply(simd, &mut self.influence, &self.roots);
            self.variance = dot(simd, &self.influence[..height], &self.influence);
        }
        self.is_extrapolation = polynomial.shrinks(self.variance);
        Ok(())
    }

    /// What the last result multiplies a row's target by.
    pub fn coefficient(&self, row: usize) -> f64 {
        let [influence, roots] =
            [&self.influence, &self.roots].map(|all| move || all[row / 8][row % 8]);
        match self.trust {
            1.0 => influence(),
            0.0 => roots().powi(2),
            trust => trust * influence() + (1.0 - trust) * roots().powi(2),
        }
    }

    pub fn is_finite(&self) -> bool {
        self.variance.is_finite()
    }

    /// Fills the system with the first `count` terms, weighted and centred, and `point` with their
    /// values at the query.
    #[inline(always)]
    fn lay_out(&mut self, simd: impl Isa, how: How, count: usize, ridge: f64) -> Result<()> {
        let How { around, units, .. } = how;
        let (height, System { columns, squares, height: full, .. }) =
            (around.height, &mut self.system);
        let (size, roots) = (count.saturating_mul(*full), &self.roots[..height]);
        columns.try_reserve(size.saturating_sub(columns.len()))?;
        columns.resize(size, ZEROS);
        squares.clear();
        self.point.clear();
        let axes = 0..units.len();
        let products = axes.clone().flat_map(|a| (0..=a).map(move |b| (a, Some(b))));
        let offsets = |axis: usize| &around.offsets[axis * height..][..height];
        let terms = axes.map(|a| (a, None)).chain(products);
        for ((a, b), column) in terms.zip(columns.chunks_exact_mut(*full)) {
            let (column, penalties) = column.split_at_mut(height);
            let (first, second) = (offsets(a), b.map(offsets));
            let mean = sum_over!(simd, height, |at| {
                let mut value = load(simd, &first[at]) * load(simd, &roots[at]);
                if let Some(second) = second {
                    value *= load(simd, &second[at]);
                }
                column[at].0 = value.to_array();
                value * load(simd, &roots[at])
            });
            let mut square = add_multiple(simd, column, -mean, roots);
            if square < FAR * mean * mean {
                square = add_multiple(simd, column, -dot(simd, column, roots), roots);
            }
            let varies = square > CONSTANT * mean * mean;
            if ridge > 0.0 {
                let penalty = ridge / units[a] / b.map_or(1.0, |b| units[b]);
                penalties.fill(ZEROS);
                flat(penalties)[squares.len()] = penalty;
                square += penalty * penalty;
            }
            let takes_part = varies && square.is_finite();
            if !takes_part {
                column.fill(ZEROS);
                penalties.fill(ZEROS);
            }
            squares.push(if takes_part { square } else { 0.0 });
            self.point.push(if takes_part { -mean } else { 0.0 });
        }
        Ok(())
    }

    /// Writes the value of one target, then what `extra` asks for. Where the rows leave no room
    /// to estimate the noise, the standard error is NaN.
    #[inline(always)]
    pub fn evaluate(
        &mut self,
        simd: impl Isa,
        How { units, extra, .. }: How,
        targets: &[Lanes],
        out: &mut [f64],
        job: &Job,
    ) -> Result<()> {
        // The `l_i` sum to 1, so working from a typical target keeps a large offset out of the sum.
        let (height, base) = (targets.len(), targets[self.typical / 8][self.typical % 8]);
        let influence = &self.influence[..height];
        let offset = sum_over!(simd, height, |at| (load(simd, &targets[at]) - base)
            * load(simd, &influence[at]));
        (out[0], self.trust) = (base + offset, 1.0);
        if extra == Extra::Nothing && !self.is_extrapolation {
            return Ok(());
        }
        reset(&mut self.residuals, self.system.height)?;
        let (residuals, roots) = (&mut self.residuals[..], &self.roots[..]);
        for (residuals, targets) in residuals.iter_mut().zip(targets) {
            residuals.0 = (load(simd, targets) - base).to_array();
        }
        multiply(simd, residuals, roots);
        let mean = dot(simd, residuals, roots);
        let round_mean = add_multiple(simd, residuals, -mean, roots);
        self.system.solve(simd, residuals, &mut self.point, job)?;

        // The `sum(l_i²)` of the weighted mean.
        let share = weighted_sum(simd, roots, height, None);
        // Each coefficient takes about one row's share of the squared residuals with it.
        let freedom = 1.0 - share * (1 + self.system.rank()) as f64;
        let round_fit = dot(simd, &residuals[..height], &residuals[..height]);
        let known_noise = (freedom > 0.5 * share).then_some(round_fit / freedom);
        let (mut trust, mut variance, mut shift) = (1.0, self.variance, 0.0);
        if !self.variance.is_finite() {
            (out[0], trust, variance) = (base + mean, 0.0, share);
        } else if self.is_extrapolation {
            let (trend, cross) =
                (offset - mean, weighted_sum(simd, roots, height, Some(influence)));
            let trend_variance = known_noise.map(|noise| noise * (variance - 2.0 * cross + share));
            trust = trust_in(trend, trend_variance).max(SAFE_VARIANCE / variance);
            let doubt = 1.0 - trust;
            variance = trust * (trust * variance + 2.0 * doubt * cross) + doubt * doubt * share;
            (out[0], shift) = (base + (mean + trust * trend), doubt * trend);
        }
        self.trust = trust;
        match extra {
            Extra::Nothing => {}
            Extra::Slopes => {
                for ((slope, value), unit) in out[1..].iter_mut().zip(&self.point).zip(units) {
                    *slope = if trust > 0.0 { trust * value / unit } else { 0.0 };
                }
            }
            Extra::StandardError => {
                let spread = if share < 0.99 { round_mean / (1.0 - share) } else { f64::NAN };
                out[1] = libm::hypot((known_noise.unwrap_or(spread) * variance).sqrt(), shift);
            }
        }
        Ok(())
    }
}

/// The sum of the weights, whose `roots` are given, times `values` or else times themselves.
#[inline(always)]
fn weighted_sum<S: Isa>(simd: S, roots: &[Lanes], height: usize, values: Option<&[Lanes]>) -> f64 {
    sum_over!(simd, height, |at| {
        let weight = load(simd, &roots[at]) * load(simd, &roots[at]);
        weight * if let Some(values) = values { load(simd, &values[at]) } else { weight }
    })
}

/// The share to keep of `trend`, the gap between a fit and the weighted mean. Without a `variance`,
/// the rows are too few to show that it is more than noise.
fn trust_in(trend: f64, variance: Option<f64>) -> f64 {
    let Some(variance) = variance.filter(|_| trend != 0.0) else { return 0.0 };
    let doubt = CLEAR_TREND * CLEAR_TREND * (variance / trend / trend);
    (1.0 + doubt * doubt).recip()
}
