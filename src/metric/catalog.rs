//! The metrics by name, with what Python needs to know of each.

use super::{Metric, SparseMetric, catalog};
use crate::prelude::*;

/// One row of the catalog.
pub struct Entry {
    /// The usual name, then any others.
    pub names: &'static [&'static str],
    /// What a user may give in `metric_params`.
    pub parameters: &'static [(&'static str, Shape)],
    /// The statistic that Python takes from the training rows, unless a parameter stands in for it.
    pub learns: Option<&'static str>,
    /// Whether a column counts for more when its numbers are larger.
    pub scale_matters: bool,
    pub growth: Growth,
    /// Must work with no parameters at all, which is how the metric's capabilities are found.
    pub build: fn(&Params) -> Result<AnyMetric>,
}

/// In the order of their number of dimensions.
#[derive(Clone, Copy, Debug)]
pub enum Shape {
    Number,
    PerColumn,
    /// A value for each pair of columns.
    Square,
}

/// How a distance grows with a small gap between two rows.
#[derive(Clone, Copy, Debug)]
pub enum Growth {
    Linear,
    Quadratic,
    /// A row is not at 0 from itself, so a ratio of distances means nothing.
    Score,
}

#[derive(Clone)]
pub enum AnyMetric {
    Dense(Metric),
    Sparse(SparseMetric),
}

/// The number of columns, and the parameters that were given or learnt.
pub struct Params<'a> {
    pub width: usize,
    pub values: &'a [(&'a str, &'a [f64])],
}

impl Entry {
    /// A metric with no parameters, which evens out the columns' scales or has none.
    pub const fn new(names: &'static [&str], build: fn(&Params) -> Result<AnyMetric>) -> Self {
        let growth = Growth::Linear;
        Self { names, parameters: &[], learns: None, scale_matters: false, growth, build }
    }

    /// The same for a metric under which a column counts for more when its numbers are larger.
    pub const fn unscaled(self, growth: Growth) -> Self {
        Self { scale_matters: true, growth, ..self }
    }

    pub const fn taking(self, parameters: &'static [(&'static str, Shape)]) -> Self {
        Self { parameters, ..self }
    }
}

impl AnyMetric {
    pub fn named(name: &str, params: &Params) -> Result<Self> {
        let entry = catalog().find(|entry| entry.names.contains(&name));
        (entry.ok_or_else(|| invalid(format!("unknown metric {name:?}")))?.build)(params)
    }

    pub fn dense(&self) -> Result<&Metric> {
        let Self::Dense(metric) = self else {
            return Err(invalid("this metric takes sparse rows only"));
        };
        Ok(metric)
    }

    pub fn sparse(&self) -> Result<&SparseMetric> {
        let found = match self {
            Self::Dense(metric) => metric.sparse.as_ref(),
            Self::Sparse(metric) => Some(metric),
        };
        found.ok_or_else(|| invalid("this metric is not valid for sparse input"))
    }
}

impl From<Metric> for Result<AnyMetric> {
    fn from(metric: Metric) -> Self {
        Ok(AnyMetric::Dense(metric))
    }
}

impl Params<'_> {
    pub fn array(&self, name: &str) -> Option<&[f64]> {
        self.values.iter().find(|pair| pair.0 == name).map(|pair| pair.1)
    }

    pub fn number(&self, name: &str, default: f64) -> f64 {
        self.array(name).and_then(|values| values.first().copied()).unwrap_or(default)
    }

    /// A value for each column, or ones if none are given.
    pub fn per_column(&self, name: &str) -> Result<Vec<f64>> {
        let (width, given) = (self.width, self.array(name));
        let values = given.map_or_else(|| vec![1.0; width], <[f64]>::to_vec);
        ensure!(values.len() == width, "{name} has {} values for {width} columns", values.len());
        Ok(values)
    }
}
