//! What defines a metric: the code in its [`Distance`], and the facts in its [`Traits`].

use super::formula::Formula;
use super::{Kind, Norm, Sets, SparseMetric, with_kind};
use crate::data::{Domain, Matrix};
use crate::prelude::*;

/// The lengths of a point's parts. Between the axes and the tail, a query may keep whatever its
/// [`Distance::pruning_radius`] depends on.
#[derive(Clone, Copy)]
pub struct Layout {
    /// The number of leading coordinates that indexes prune by.
    pub axes: usize,
    /// Where the tail starts.
    pub tail: usize,
    /// How much of the tail the formula reads.
    pub compared: usize,
    pub width: usize,
}

/// How a point relates to its row.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    /// The point is the row.
    Row,
    /// The tail is the row.
    RowAsTail,
    Prepared,
    /// The formula only bounds the distance, which comes from the row at the end of the tail.
    BoundOnly,
}

/// The measure between points' axes that an index may prune by.
#[derive(Clone, Copy, PartialEq)]
pub enum Bound {
    Norm(Norm),
    /// The number of axes that differ.
    Mismatches,
    /// The axes are packed bits.
    Bits(Sets),
    /// Every distance has to be worked out.
    None,
}

/// What a row is prepared as.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Query,
    /// A row whose axes are wanted. Under a symmetric metric with a norm, it is the same as a
    /// query.
    Row,
    /// A row of which only the tail is wanted.
    Tail,
}

/// A row that is to be prepared.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub matrix: Matrix<'a>,
    pub row: usize,
    pub role: Role,
    /// The greatest [`Distance::row_size`] in the index. Only bounds may depend on it.
    pub largest_size: f64,
}

#[derive(Clone)]
pub struct Traits {
    pub layout: Layout,
    pub form: Form,
    pub bound: Bound,
    /// Whether the distance is the bound's norm itself.
    pub is_norm: bool,
    /// The most that a row's own pruning radius can exceed the length to its point, as a factor.
    pub looseness: f32,
    /// Whether a row has the same point as a query that equals it.
    pub is_symmetric: bool,
    /// Whether a distance can be below 0.
    pub is_signed: bool,
    /// Whether points depend on [`Source::largest_size`].
    pub needs_largest_size: bool,
    /// The values that rows may hold.
    pub domain: Domain<'static>,
    /// The same distance between sparse rows.
    pub sparse: Option<SparseMetric>,
    /// A rough time for each column of an exact distance, in nanoseconds.
    pub column_cost: f64,
}

pub trait Distance {
    /// Gives the distance between two tails.
    fn formula(&self) -> impl Formula;

    /// No row within `distance` of the `query` point is farther than this in the [`Bound`].
    /// The default claims nothing, and so rules no row out.
    #[inline(always)]
    fn pruning_radius(&self, _query: &[f64], _distance: f64) -> f64 {
        f64::INFINITY
    }

    /// Makes a row's point. It is not called under [`Form::Row`].
    #[inline(always)]
    fn prepare<S: Isa>(&self, _: S, source: Source, point: &mut [f64]) {
        source.read(point);
    }

    /// The distance between two tails, where [`Formula::finish`] declines to give it.
    #[inline(always)]
    fn precise_distance<S: Isa, T: Element>(&self, _: S, _query: &[f64], _tail: &[T]) -> f64 {
        f64::NAN
    }

    /// See [`Source::largest_size`]. The `row` may be overwritten.
    #[inline(always)]
    fn row_size<S: Isa>(&self, _: S, _row: &mut [f64]) -> f64 {
        0.0
    }

    /// A metric with the same distances that is quicker to scan on these rows.
    fn for_scanning(&self, _rows: Matrix) -> Option<Metric> {
        None
    }
}

/// A metric for dense rows of one width.
#[derive(Clone)]
pub struct Metric {
    pub kind: Kind,
    traits: Traits,
    pub largest_size: f64,
}

impl Layout {
    /// A point whose tail, of `len` values, is all read by the formula.
    pub const fn new(axes: usize, tail: usize, len: usize) -> Self {
        Self { axes, tail, compared: len, width: tail + len }
    }
}

impl Source<'_> {
    /// Copies the row to the start of `out`.
    #[inline(always)]
    pub fn read(self, out: &mut [f64]) {
        self.matrix.read(self.row, out);
    }
}

impl Traits {
    /// The usual traits, for points that are as long as their rows.
    pub fn new(width: usize, form: Form, bound: Bound) -> Self {
        Self {
            layout: Layout::new(width, 0, width),
            form,
            bound,
            is_norm: false,
            looseness: 1.0,
            is_symmetric: true,
            is_signed: false,
            needs_largest_size: false,
            domain: Domain::for_sums(width as f64),
            sparse: None,
            column_cost: 0.05,
        }
    }
}

impl std::ops::Deref for Metric {
    type Target = Traits;

    #[inline(always)]
    fn deref(&self) -> &Traits {
        &self.traits
    }
}

impl Metric {
    pub fn new(distance: impl Into<Kind>, traits: Traits) -> Self {
        Self { kind: distance.into(), traits, largest_size: f64::INFINITY }
    }

    /// The norm in which a k-d tree would search under this metric, if it can.
    pub fn tree_norm(&self) -> Option<Norm> {
        match self.bound {
            Bound::Norm(norm) => (self.is_symmetric && norm.p() >= 1.0).then_some(norm),
            Bound::Mismatches | Bound::Bits(_) | Bound::None => None,
        }
    }

    /// See [`Distance::pruning_radius`].
    #[inline(always)]
    pub fn pruning_radius(&self, query: &[f64], distance: f64) -> f64 {
        with_kind!(self, |kind| kind.pruning_radius(query, distance))
    }

    /// The distance between the tails of two points.
    pub fn distance<S: Isa, T: Element>(&self, simd: S, query: &[f64], tail: &[T]) -> f64 {
        outlined!(simd, {
            let compared = &query[..self.layout.compared];
            let distance = with_kind!(self, |kind| {
                let formula = kind.formula();
                formula.finish(formula.along_row(simd, compared, tail))
            });
            if distance.is_nan() { self.precise_distance(simd, query, tail) } else { distance }
        })
    }

    /// See [`Distance::precise_distance`].
    pub fn precise_distance<S: Isa, T: Element>(&self, simd: S, query: &[f64], tail: &[T]) -> f64 {
        outlined!(simd, with_kind!(self, |kind| kind.precise_distance(simd, query, tail)))
    }
}
