//! What some metrics know about each column. Tables for a formula are padded to whole vectors.

use super::formula::{Euclidean, Formula, Mixed, Present, Ratio, Shared, WEIGHT_RANGE, Weighted};
use crate::data::Linear;
use crate::error::{Result, ensure};

fn padded(values: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut table: Vec<f64> = values.collect();
    table.resize(table.len().next_multiple_of(8), 0.0);
    table
}

/// The most that any of these factors enlarges a value, or 1.
fn gain(factors: &[f64]) -> f64 {
    factors.iter().fold(1.0, |gain, factor| factor.abs().max(gain))
}

/// The weights of a p-norm's terms.
pub struct Weights {
    pub(super) weights: Vec<f64>,
    /// What to multiply each column by instead, so that the plain norm gives the distance.
    pub(super) scales: Vec<f64>,
    pub(super) gain: f64,
}

impl Weights {
    pub(super) fn new(given: &[f64], p: f64, width: usize) -> Result<Self> {
        ensure!(given.len() == width, "there are {} weights for {width} columns", given.len());
        let scale = |&weight: &f64| if weight == 0.0 { 0.0 } else { libm::pow(weight, p.recip()) };
        let scales: Vec<f64> = given.iter().map(scale).collect();
        let range = WEIGHT_RANGE.recip()..=WEIGHT_RANGE;
        for (column, (weight, scale)) in given.iter().zip(&scales).enumerate() {
            ensure!(
                *weight == 0.0 || (range.contains(weight) && range.contains(scale)),
                "column {column} has a weight of {weight:e}, which is out of range: rescale it"
            );
        }
        // The largest gap is taken over the columns that have any weight.
        let weights = padded(if p.is_finite() { given } else { &scales }.iter().copied());
        Ok(Self { weights, gain: gain(&scales), scales })
    }

    #[inline(always)]
    pub fn formula(&self, norm: impl Formula) -> impl Formula {
        Weighted(norm, &self.weights)
    }

    /// Euclid's distance over the columns that both rows have, scaled up to all columns.
    #[inline(always)]
    pub fn with_missing(&self) -> impl Formula {
        let (top, bottom) = (Present(Euclidean), Shared(&self.weights));
        Ratio { top, bottom, factor: self.scales.len() as f64, empty: f64::INFINITY }
    }
}

/// The linear map after which Mahalanobis's distance is Euclid's.
pub struct Whitening {
    pub(super) map: Linear,
    /// For each column, the sum of the sizes of its factors.
    pub(super) sizes: Vec<f64>,
    pub(super) gain: f64,
}

impl Whitening {
    /// `factors` has a row for each output.
    pub(super) fn new(factors: &[f64], width: usize) -> Result<Self> {
        let map = Linear::new(factors, &vec![0.0; factors.len() / width])?;
        ensure!(map.inputs == width, "the factors don't match the {width} columns");
        ensure!(
            factors.iter().all(|factor| factor.is_finite()),
            "the whitening is out of range: rescale it"
        );
        let size = |column: usize| factors[column..].iter().step_by(width).map(|v| v.abs()).sum();
        let sizes: Vec<f64> = (0..width).map(size).collect();
        Ok(Self { map, gain: gain(&sizes), sizes })
    }
}

pub struct Gower {
    /// Each weight over its column's range.
    scales: Vec<f64>,
    /// The most that each column adds: for categories, their weight.
    caps: Vec<f64>,
    weights: Vec<f64>,
    pub(super) gain: f64,
}

impl Gower {
    /// `table` holds the scales, the caps and the weights.
    pub(super) fn new(table: &[f64], width: usize) -> Result<Self> {
        ensure!(table.len() == 3 * width, "gower needs three numbers for each column");
        let [scales, caps, weights] =
            [0, 1, 2].map(|part| padded(table[part * width..][..width].iter().copied()));
        let lightest = weights.iter().filter(|&&weight| weight > 0.0).fold(1.0, |a, &b| b.min(a));
        Ok(Self { gain: gain(&scales) / lightest, scales, caps, weights })
    }

    #[inline(always)]
    pub fn formula(&self) -> impl Formula {
        let top = Present(Mixed { scales: &self.scales, caps: &self.caps });
        Ratio { top, bottom: Shared(&self.weights), factor: 1.0, empty: f64::INFINITY }
    }
}
