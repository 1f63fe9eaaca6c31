//! The k-d tree.
//!
//! Rows are split at medians into a perfectly balanced binary tree, whose splits say which leaf a
//! query falls in. The search itself sees three levels at a time: a node has eight children, whose
//! tight bounding boxes are measured in one vector.

mod batch;
mod build;
mod describe;
mod packet;
mod rows;
mod saved;
mod shape;
mod sieve;
mod split;
mod walk;

use std::sync::Arc;

pub use describe::{Description, describe};
pub use saved::import;
use shape::Shape;
use sieve::Sieve;
use split::{Division, Splitter};
pub use split::{Split, SplitRule};

use super::{Batch, FilteredWork, Index, Info, Queries, Segment, by_query};
use crate::collect::{Collector, Goal, Request};
use crate::data::built::Export;
use crate::data::{Half, Matrix, Rows, StoredRows, Values, converted};
use crate::metric::{Form, Metric, Norm, Points, Role};
use crate::parallel::Lazy;
use crate::prelude::*;
use crate::scan::Block;

#[derive(Clone, Debug)]
pub struct TreeOptions {
    pub leaf_size: usize,
    pub max_depth: usize,
    pub split: SplitRule,
    pub seed: u64,
    /// Visit no more leaves than this, the most promising first, once `k` rows are found.
    pub max_leaves: Option<usize>,
    /// Skip what can't be nearer by a factor of `1 + eps`.
    pub eps: f64,
    /// The period of each axis, infinite where there is none. Empty in an open space.
    pub periods: Vec<f64>,
}

impl Default for TreeOptions {
    fn default() -> Self {
        Self {
            leaf_size: crate::scan::BLOCK_ROWS,
            max_depth: usize::MAX,
            split: SplitRule::Spread,
            seed: 0,
            max_leaves: None,
            eps: 0.0,
            periods: Vec::new(),
        }
    }
}

pub struct KdTree<T> {
    metric: Metric,
    norm: Norm,
    options: TreeOptions,
    shape: Shape,
    /// The length of a point.
    width: usize,
    /// How many of a point's coordinates are compared.
    axes: usize,
    /// Where a point's tail starts.
    tail: usize,
    /// Leaf after leaf, each column by column.
    points: Buffer<T>,
    /// The row number of each point.
    rows: Buffer<u32>,
    /// The reverse, which is made when some rows are first asked for.
    places: Lazy<Vec<u32>>,
    /// Whether the rows are those that a filter selects from a larger tree.
    is_restricted: bool,
    /// In heap order, from 1.
    splits: Buffer<Split>,
    /// For each inner node and axis, its children's eight lower edges, then their upper ones.
    boxes: Buffer<T>,
    /// For each inner node, the children that hold one point many times, in ascending rows.
    uniform: Buffer<u8>,
    /// Whether the metric is Euclid's, and no point [has tiny values](has_tiny).
    zero_sums_are_exact: bool,
    /// The rows as they were given, if the points are something else.
    given: Option<Arc<dyn Rows>>,
    /// Turns points back into rows, if those had a narrower type.
    narrow: Option<Conversion>,
}

type Conversion = fn(&[Matrix]) -> Result<StoredRows>;

/// The way round the back of a periodic box, as the two ways to its edge, so that nothing cancels.
#[inline(always)]
fn way_round<S: Simd>(query: f64x8<S>, points: f64x8<S>, period: f64) -> f64x8<S> {
    (-query.abs() + 0.5 * period) + (-points.abs() + 0.5 * period)
}

#[inline(always)]
fn periodic_gap<S: Simd>(query: f64x8<S>, points: f64x8<S>, period: f64) -> f64x8<S> {
    (query - points).abs().min(way_round(query, points, period))
}

/// Whether any value is so small that the square of its gap to another could vanish.
#[inline(always)]
fn has_tiny<T: Element>(values: &[T]) -> bool {
    let is_tiny = |value: f64| (value != 0.0) & (value.abs() < 1e-130);
    size_of::<T>() == 8 && values.iter().fold(false, |any, &value| any | is_tiny(value.into()))
}

/// Checks the rows and builds a tree that owns them.
pub fn build(matrix: Matrix, metric: Metric, options: TreeOptions, job: &Job) -> Result<Segment> {
    let domain = metric.domain.without_limits();
    if !options.periods.is_empty() {
        let is_plain = metric.form == Form::Row;
        ensure!(is_plain, "boxsize needs a Minkowski distance, such as 'euclidean'");
        ensure!(options.periods.len() == matrix.width(), "boxsize needs a size for each column");
    } else if metric.form == Form::Row {
        domain.check(matrix, job)?;
        return match matrix.values() {
            Values::U8(all) => Ok(Arc::new(KdTree::new(all, metric, options, job)?)),
            Values::F32(all) => Ok(Arc::new(KdTree::new(all, metric, options, job)?)),
            Values::F64(all) => Ok(Arc::new(KdTree::new(all, metric, options, job)?)),
            Values::I8(all) => build_widened(all, metric, options, job),
            Values::F16(all) => build_widened::<Half>(all, metric, options, job),
        };
    }
    let given = domain.copy(matrix, job)?;
    let source = Points { matrix: given.matrix(), metric: &metric };
    let (width, mut points) = (source.width(), Buffer::zeroed(matrix.rows() * source.width())?);
    let size = (1usize << 16).div_ceil(width);
    let threads = job.threads_for(5.0 * points.len() as f64);
    job.for_each(threads, points.chunks_mut(size * width).enumerate(), |(task, points)| {
        let rows = task * size..task * size + points.len() / width;
        points.copy_from_slice(&place(source, &options.periods, rows, job.level)?);
        Ok(())
    })?;
    Ok(Arc::new(KdTree { given: Some(given), ..KdTree::new(&points, metric, options, job)? }))
}

/// Each type of tree takes long to compile, so the rarer types of row are searched as `f32`.
fn build_widened<T: Element>(
    all: &[T],
    metric: Metric,
    options: TreeOptions,
    job: &Job,
) -> Result<Segment> {
    let mut wide = Buffer::<f32>::zeroed(all.len())?;
    wide.iter_mut().zip(all).for_each(|(out, &value)| *out = value.into() as f32);
    let tree = KdTree::new(&wide, metric, options, job)?;
    Ok(Arc::new(KdTree { narrow: Some(converted::<T>), ..tree }))
}

/// Divides row-major points as a tree would. Returns each row's leaf, and the splits in heap order.
pub fn divide(points: &[f32], width: usize, leaf_size: usize, job: &Job) -> Result<Division> {
    let shape = Shape::new(points.len() / width, leaf_size, usize::MAX);
    let rule = SplitRule::Spread;
    let (rows, splits) = Splitter { points, width, axes: width, shape, rule, seed: 0 }.run(job)?;
    Ok((shape.leaves_of(&rows)?, splits))
}

/// The points of some rows. A periodic box is centred on the origin, where wrapping is exact.
fn place(
    source: Points,
    periods: &[f64],
    rows: impl ExactSizeIterator<Item = usize>,
    level: Level,
) -> Result<Vec<f64>> {
    let mut points = source.gather(level, rows, Role::Query)?;
    for (value, &period) in points.iter_mut().zip(periods.iter().cycle()) {
        if value.abs() > 0.5 * period {
            let rest = *value % period;
            *value = if rest.abs() > 0.5 * period { rest - period.copysign(rest) } else { rest };
        }
    }
    Ok(points)
}

impl TreeOptions {
    pub fn are_exact(&self) -> bool {
        self.max_leaves.is_none() && self.eps == 0.0
    }
}

impl<T: Element> KdTree<T> {
    /// Searches for the `k` nearest of some row-major points. Returns the number of leaves visited.
    pub fn visits(&self, points: &[f64], k: usize, trail: walk::Trail, job: &Job) -> Result<usize> {
        let homes = &Vec::from_iter(points.chunks_exact(self.width).flat_map(|x| self.homes([x])));
        let collectors = &mut vec![Collector::new(Goal::Nearest(k).into()); homes.len()];
        let sieve = &Sieve::default();
        walk::search(
            self,
            walk::Placed { points, homes, served: &[], sieve, collectors },
            trail,
            job,
        )
    }

    /// A leaf's points, and the place of the first.
    #[inline(always)]
    fn leaf(&self, leaf: usize) -> (Block<'_, T>, usize) {
        let places = self.shape.places(leaf..leaf + 1);
        let (values, len) = (&self.points[places.start * self.width..], places.len());
        (Block { values, stride: len, len }, places.start)
    }

    /// Reads the point at a place, and returns its leaf.
    #[inline(always)]
    fn read(&self, place: usize, point: &mut [f64]) -> usize {
        let leaf = self.shape.leaf_at(place);
        let (block, first) = self.leaf(leaf);
        block.read(place - first, point);
        leaf
    }

    /// The distance to the point at a place, where its `sum` does not give it.
    #[inline(always)]
    fn precise_distance<S: Isa>(
        &self,
        simd: S,
        query: &[f64],
        sum: f64,
        place: usize,
        spare: &mut Vec<f64>,
    ) -> f64 {
        // Queries often are rows. Without tiny values, a sum of 0 can't have come from underflow.
        if sum == 0.0 && self.zero_sums_are_exact && !has_tiny(query) {
            return 0.0;
        }
        self.distance(simd, query, place, spare)
    }

    #[inline(never)]
    fn distance<S: Isa>(&self, simd: S, query: &[f64], place: usize, spare: &mut Vec<f64>) -> f64 {
        let periods = &self.options.periods;
        spare.resize(2 * self.width, 0.0);
        let (point, origin) = spare.split_at_mut(self.width);
        self.read(place, point);
        for ((value, query), period) in point.iter_mut().zip(query).zip(periods) {
            *value =
                periodic_gap(f64x8::splat(simd, *query), f64x8::splat(simd, *value), *period)[0];
        }
        let query = if periods.is_empty() { query } else { origin };
        self.metric.distance(simd, &query[self.tail..], &point[self.tail..])
    }
}

impl<T: Element> Index for KdTree<T> {
    fn info(&self) -> Info {
        let width = self.given.as_ref().map_or(self.width, |rows| rows.matrix().width());
        let usual = Info::new(self.rows.len(), width, self.metric.domain, self.metric.is_signed);
        Info { is_logarithmic: true, ..usual }
    }

    fn rows(&self) -> Result<StoredRows> {
        if let Some(given) = &self.given {
            return Ok(StoredRows::Dense(Arc::clone(given)));
        }
        let (width, mut values) = (self.width, Buffer::zeroed(self.rows.len() * self.width)?);
        for (block, first) in (0..self.shape.leaves()).map(|leaf| self.leaf(leaf)) {
            for (lane, &row) in self.rows[first..][..block.len].iter().enumerate() {
                let point = values[row as usize * width..][..width].iter_mut().enumerate();
                point.for_each(|(axis, value)| *value = block.values[axis * block.stride + lane]);
            }
        }
        self.as_rows(values)
    }

    fn take(&self, rows: &[u32], job: &Job) -> Result<StoredRows> {
        if let Some(given) = &self.given {
            return StoredRows::of_dense(given.matrix(), rows);
        }
        self.as_rows(self.points_of(rows, job)?)
    }

    fn distances(
        &self,
        queries: Queries,
        pairs: &[[u32; 2]],
        out: &mut [f64],
        job: &Job,
    ) -> Result<()> {
        let matrix = queries.dense()?.ok_or_else(|| invalid("the queries must be given"))?;
        let (queries, places) = (Points { matrix, metric: &self.metric }, self.places(job)?);
        let mut spare = Vec::new();
        for (query, each) in by_query(pairs, out) {
            let query = place(queries, &self.options.periods, std::iter::once(query), job.level)?;
            for (row, out) in each {
                let place = places[row as usize] as usize;
                *out = dispatch!(job.level, |simd| self.distance(simd, &query, place, &mut spare));
            }
        }
        Ok(())
    }

    fn export<'a>(&'a self, out: &mut Export<'a>) {
        self.export_arrays(out);
    }

    fn restricting_pays(&self, work: FilteredWork) -> bool {
        // An approximate answer must not depend on the queries that came before.
        if self.options.are_exact() {
            work.favours_new_tree(self.rows.len())
        } else {
            work.share < 0.2
        }
    }

    fn only(self: Arc<Self>, rows: &[u32], job: &Job) -> Result<Option<Segment>> {
        let (metric, options) = (self.metric.clone(), self.options.clone());
        let tree = if 16 * rows.len() < self.rows.len() {
            Self::numbered((&self.points_of(rows, job)?, rows), metric, options, job)?
        } else {
            let (points, rows) = self.sweep_for(rows)?;
            Self::numbered((&points, &rows), metric, options, job)?
        };
        Ok(Some(Arc::new(Self { is_restricted: true, ..tree })))
    }

    fn batch<'a>(&'a self, request: Request<'a>, job: &Job) -> Result<Box<dyn Batch + 'a>> {
        Ok(Box::new(batch::TreeBatch::new(self, request, job)?))
    }
}
