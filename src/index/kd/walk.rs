//! Searching a tree for one query at a time.
//!
//! The walk itself never takes a root: it gathers points by their sums in the metric's norm. Only
//! those that are left at the end get a distance, and go to the collector.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::shape::MAX_LEVELS;
use super::{KdTree, Sieve, periodic_gap, way_round};
use crate::collect::Collector;
use crate::metric::formula::{Euclidean, Formula};
use crate::metric::{Norm, with_norm};
use crate::prelude::*;
use crate::scan::Block;
use crate::select::{CandidateBuffer, GROUP, Scratch, first_lanes, lanes_within};

/// As `D`: any metric, and any number of columns.
const ANY: usize = 0;
/// The values that a walk reads between two checks of its job.
const WORK_PER_CHECK: usize = 1 << 20;

/// For each level: an inner node, its children's sums, and the lanes of those not yet searched.
type Stack<S> = [(usize, f64x8<S>, u64); MAX_LEVELS];

/// Some queries' points, the leaves that those fall in, and their collectors.
pub struct Placed<'a, 'c> {
    pub points: &'a [f64],
    pub homes: &'a [u32],
    /// A flag for each query that needs no search, or none at all.
    pub served: &'a [bool],
    pub sieve: &'a Sieve,
    pub collectors: &'a mut [Collector<'c>],
}

/// Lists the nodes of the leaves that a search visits.
pub type Trail<'a> = Option<&'a mut Vec<usize>>;

/// Offers each query's candidates to its collector. Returns the number of leaves visited.
pub fn search<T: Element>(tree: &KdTree<T>, all: Placed, trail: Trail, job: &Job) -> Result<usize> {
    let (options, goal) = (&tree.options, all.collectors[0].goal());
    // Radius queries are always exact.
    let (eps, budget) =
        if goal.k().is_some() { (options.eps, options.max_leaves) } else { (0.0, None) };
    let norm = match tree.norm {
        // High powers leave the range of `f64`, and the largest gap bounds them closely.
        Norm::Power(p) if p > 8.0 => Norm::Chebyshev,
        norm => norm,
    };
    let sums_give_distances = tree.metric.is_norm && tree.norm == norm;
    let shrink = match sums_give_distances {
        true if eps > 0.0 => with_norm!(norm, |formula| formula.sum_bound((1.0 + eps).recip())),
        _ => 1.0,
    };
    let settings =
        Settings { tree, sieve: all.sieve, job, norm, sums_give_distances, shrink, budget };
    let is_usual = sums_give_distances && norm == Norm::Euclidean && options.periods.is_empty();
    match tree.width {
        2 if is_usual && budget.is_none() => settings.run::<2>(all, trail),
        3 if is_usual && budget.is_none() => settings.run::<3>(all, trail),
        _ => settings.run::<ANY>(all, trail),
    }
}

/// What stays the same throughout a walk.
struct Settings<'a, T> {
    tree: &'a KdTree<T>,
    sieve: &'a Sieve,
    job: &'a Job<'a>,
    /// The norm in which sums are taken.
    norm: Norm,
    sums_give_distances: bool,
    /// What the bound is multiplied by before it is compared with a box.
    shrink: f64,
    budget: Option<usize>,
}

impl<'a, T: Element> Settings<'a, T> {
    fn run<const D: usize>(self, all: Placed<'a, '_>, trail: Trail<'a>) -> Result<usize> {
        let work = if trail.is_some() { WORK_PER_CHECK } else { 0 };
        let (how, query, buffer, spare, visits) = (self, &[][..], Default::default(), vec![], 0);
        dispatch!(how.job.level, |simd| {
            let mut walk = Walk::<_, T, D> { simd, how, query, buffer, spare, visits, work, trail };
            walk.all(all).map(|()| walk.visits)
        })
    }
}

/// A search in progress. A `D` other than [`ANY`] means that many columns, and Euclid's distance.
struct Walk<'a, S, T, const D: usize> {
    simd: S,
    how: Settings<'a, T>,
    query: &'a [f64],
    /// Sums, tagged with places in the tree.
    buffer: CandidateBuffer,
    spare: Vec<f64>,
    visits: usize,
    /// Values read since the job was last checked.
    work: usize,
    /// A walk with a trail is always due for a check, and adds to it there, off the hot path.
    trail: Trail<'a>,
}

/// Evaluates the body with `$formula` bound to the walk's norm, and `$periods` to the tree's.
macro_rules! with_space {
    ($walk:expr, |$formula:ident, $periods:ident| $body:expr) => {
        if const { D != ANY } {
            let ($formula, $periods) = (Euclidean, &[]);
            $body
        } else if $walk.how.tree.options.periods.is_empty() {
            let $periods = &[];
            with_norm!($walk.how.norm, |$formula| $body)
        } else {
            let $periods = &$walk.how.tree.options.periods[..];
            outlined!($walk.simd, with_norm!($walk.how.norm, |$formula| $body))
        }
    };
}

impl<'a, S: Isa, T: Element, const D: usize> Walk<'a, S, T, D> {
    #[inline(always)]
    fn all(
        &mut self,
        Placed { points, homes, served, collectors, .. }: Placed<'a, '_>,
    ) -> Result<()> {
        let mut stack = [(0, f64x8::splat(self.simd, 0.0), 0); MAX_LEVELS];
        let each = points.chunks_exact(self.how.tree.width).zip(homes).zip(collectors);
        for (number, ((query, &home), collector)) in each.enumerate() {
            if served.get(number) == Some(&true) {
                continue;
            }
            self.query = query;
            let mut k = collector.rows_needed();
            loop {
                self.buffer.restart(k, self.sum_bound(collector));
                let complete = match self.how.budget {
                    Some(budget) if D == ANY && k > 0 => self.best_first(budget, collector)?,
                    _ => self.outwards(home as usize, &mut stack, collector).map(|()| true)?,
                };
                self.hand_over(collector)?;
                if D != ANY || k == 0 || self.how.sums_give_distances || !complete {
                    break;
                }
                // Sums only bound these distances from below, so the nearest by sum may not be the
                // nearest. If the walk was too short to tell, it is repeated with a fixed radius.
                collector.conclude(self.simd, &mut Scratch::default())?;
                if self.sum_bound(collector) <= self.buffer.bound {
                    break;
                }
                collector.restart(collector.bound());
                k = 0;
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn sum_bound(&self, collector: &Collector) -> f64 {
        if const { D != ANY } {
            return Euclidean.sum_bound(collector.bound());
        }
        with_norm!(self.how.norm, |formula| formula
            .sum_bound(self.how.tree.metric.pruning_radius(self.query, collector.bound())))
    }

    /// Starts at the query's own leaf, then searches the other children of each ancestor.
    #[inline(always)]
    fn outwards(&mut self, home: usize, stack: &mut Stack<S>, collector: &Collector) -> Result<()> {
        let (tree, shape) = (self.how.tree, self.how.tree.shape);
        let mut searched = shape.inner + home;
        while tree.is_uniform(searched) && tree.is_uniform(shape.parent(searched).0) {
            searched = shape.parent(searched).0;
        }
        let (mut next, mut depth) = (searched, 0);
        let (mut node, mut sums, mut left) = (0, f64x8::splat(self.simd, 0.0), 0);
        loop {
            self.visit(next, collector)?;
            let bound = self.buffer.bound * self.how.shrink;
            left &= sums.simd_le(bound).to_bitmask();
            // Finds the next leaf to visit.
            next = loop {
                let mut unseen = 0xff;
                if left != 0 {
                    // Under a fixed bound, the order makes no difference.
                    let is_fixed = self.buffer.is_fixed();
                    let lane =
                        if is_fixed { left.trailing_zeros() as usize } else { nearest(sums, left) };
                    let child = shape.child(node, lane);
                    left &= !(1 << lane);
                    if child >= shape.inner || tree.uniform[node] >> lane & 1 == 1 {
                        break child;
                    }
                    stack[depth] = (node, sums, left);
                    (node, depth) = (child, depth + usize::from(left != 0));
                } else if depth > 0 {
                    depth -= 1;
                    (node, sums, left) = stack[depth];
                    left &= sums.simd_le(bound).to_bitmask();
                    continue;
                } else if searched != 0 {
                    let (parent, lane) = shape.parent(searched);
                    (node, searched, unseen) = (parent, parent, shape.lanes(parent) & !(1 << lane));
                } else {
                    return Ok(());
                }
                sums = self.box_sums(node);
                left = sums.simd_le(bound).to_bitmask() & unseen & self.how.sieve.children(node);
            };
        }
    }

    /// Visits leaves in order of their boxes' distance, until the budget is spent. Returns whether
    /// the budget was enough.
    fn best_first(&mut self, mut budget: usize, collector: &Collector) -> Result<bool> {
        let (tree, shape) = (self.how.tree, self.how.tree.shape);
        // The bits of a sum, which is never negative, sort as it does.
        let mut queue = BinaryHeap::from([Reverse((0, 0))]);
        outlined!(self.simd, {
            while let Some(Reverse((sum, node))) = queue.pop() {
                let bound = self.buffer.bound * self.how.shrink;
                if f64::from_bits(sum) > bound {
                    break;
                } else if budget == 0 && self.buffer.len >= collector.rows_needed() {
                    return Ok(false);
                } else if node >= shape.inner || tree.is_uniform(node) {
                    self.visit(node, collector)?;
                    budget = budget.saturating_sub(1);
                } else {
                    let sums = self.box_sums(node);
                    for lane in set_bits(sums.simd_le(bound).to_bitmask() & shape.lanes(node)) {
                        queue.push(Reverse((sums[lane].to_bits(), shape.child(node, lane))));
                    }
                }
            }
            Ok(true)
        })
    }

    /// The query's coordinates that distances depend on.
    #[inline(always)]
    fn axes(&self) -> &'a [f64] {
        &self.query[..if D == ANY { self.how.tree.axes } else { D }]
    }

    /// The sum for the nearest point of each child's box.
    #[inline(always)]
    fn box_sums(&self, node: usize) -> f64x8<S> {
        let (simd, axes) = (self.simd, self.axes());
        let width = if D == ANY { self.how.tree.width } else { D };
        let edges = &self.how.tree.boxes.as_chunks::<16>().0[node * width..][..axes.len()];
        let zero = f64x8::splat(simd, 0.0);
        let [sums] = with_space!(self, |formula, periods| {
            formula.down_columns(
                simd,
                axes.len(),
                #[inline(always)]
                |axis, _| {
                    let query = f64x8::splat(simd, axes[axis]);
                    let (low, high) =
                        (T::load(simd, &edges[axis]), T::load(simd, &edges[axis][8..]));
                    let gap = (low - query).max(query - high).max(zero);
                    match <[f64]>::get(periods, axis) {
                        Some(&period) => (gap.min(way_round(query, high.max(-low), period)), zero),
                        None => (gap, zero),
                    }
                },
            )
        });
        sums
    }

    #[inline(always)]
    fn point_sums(&self, block: Block<T>) -> [f64x8<S>; 4] {
        let simd = self.simd;
        with_space!(self, |formula, periods| {
            block.sums(
                simd,
                formula,
                self.axes(),
                #[inline(always)]
                |axis, query, points| {
                    let Some(&period) = <[f64]>::get(periods, axis) else { return (query, points) };
                    (periodic_gap(query, points, period), f64x8::splat(simd, 0.0))
                },
            )
        })
    }

    /// Gathers the points of a leaf, or of a node that holds copies of one point.
    #[inline(always)]
    fn visit(&mut self, node: usize, collector: &Collector) -> Result<()> {
        let (tree, simd) = (self.how.tree, self.simd);
        self.visits += 1;
        if tree.is_uniform(node) {
            self.visit_copies(node, collector);
            return Ok(());
        }
        let (leaf, first) = tree.leaf(node - tree.shape.inner);
        let mut start = 0;
        while start < leaf.len {
            let sums = self.point_sums(Block { values: &leaf.values[start..], ..leaf });
            prefetch(&tree.rows[first + start..], 2);
            let places = u32x16::from_fn(simd, |lane| lane as u32) + (first + start) as u32;
            let row = |lane: usize| tree.rows[first + start + lane];
            let mut lanes = first_lanes(leaf.len - start) & self.how.sieve.lanes(first + start);
            if !collector.filter.passes_all() {
                lanes &= lanes_within(&sums, self.buffer.bound);
                lanes = collector.filter.passing(lanes, row);
            }
            self.buffer.take(sums, [places, places + 16], lanes);
            start += GROUP;
        }
        self.work += leaf.len * self.query.len();
        if self.work >= WORK_PER_CHECK {
            match &mut self.trail {
                Some(trail) => trail.push(node),
                None => self.work = 0,
            }
            self.how.job.check()?;
        }
        Ok(())
    }

    #[cold]
    fn visit_copies(&mut self, node: usize, collector: &Collector) {
        let (tree, simd) = (self.how.tree, self.simd);
        if let Some(trail) = &mut self.trail {
            trail.push(node);
        }
        let places = tree.shape.places(tree.shape.leaves_under(node));
        let (parent, lane) = tree.shape.parent(node);
        let sieve = self.how.sieve;
        let passing = places.filter(|&place| {
            sieve.lanes(place) & 1 == 1 && collector.filter.passes(tree.rows[place])
        });
        let mut places = passing.take(collector.duplicates_needed());
        outlined!(simd, {
            // The box is the point.
            let sum = self.box_sums(parent)[lane];
            while sum <= self.buffer.bound {
                let mut tags = [[0; 16]; 2];
                let slots = tags.as_flattened_mut().iter_mut();
                let count = slots.zip(&mut places).map(|(tag, place)| *tag = place as u32).count();
                let tags = tags.map(|tags| tags.simd_into(simd));
                self.buffer.take([f64x8::splat(simd, sum); 4], tags, first_lanes(count));
                if count < GROUP {
                    break;
                }
            }
        })
    }

    /// Turns the sums and places that are left into distances and rows, for the collector.
    #[inline(always)]
    fn hand_over(&mut self, collector: &mut Collector) -> Result<()> {
        if self.buffer.out_of_memory {
            return Err(Error::Memory);
        } else if collector.goal().k().is_some() {
            self.buffer.prune(self.simd);
        }
        let (tree, count) = (self.how.tree, self.buffer.len);
        let (values, tags) = self.buffer.padded();
        let (simd, query, spare) = (self.simd, self.query, &mut self.spare);
        for (start, values) in (0..count).step_by(8).zip(values.as_chunks_mut::<8>().0) {
            let sums = *values;
            if const { D != ANY } {
                values.iter_mut().for_each(|value| *value = Euclidean.finish(*value));
            } else if self.how.sums_give_distances {
                let each = values.iter_mut();
                with_norm!(self.how.norm, |norm| each.for_each(|sum| *sum = norm.finish(*sum)));
            } else {
                values.fill(f64::NAN);
            }
            let imprecise = f64x8::simd_from(simd, *values).is_nan().to_bitmask();
            for lane in set_bits(imprecise & first_lanes(count - start)) {
                let place = tags[start + lane] as usize;
                values[lane] = tree.precise_distance(simd, query, sums[lane], place, spare);
            }
        }
        tags[..count].iter_mut().for_each(|tag| *tag = tree.rows[*tag as usize]);
        collector.offer_all(self.simd, (values, tags), count);
        Ok(())
    }
}

/// The lane among `lanes` with the least sum.
#[inline(always)]
fn nearest<S: Isa>(sums: f64x8<S>, lanes: u64) -> usize {
    if lanes & (lanes - 1) == 0 {
        return lanes.trailing_zeros() as usize;
    }
    let far = f64x8::splat(sums.simd, f64::INFINITY);
    let least = mask64x8::from_bitmask(sums.simd, lanes).select(sums, far).reduce_min();
    (sums.simd_le(least).to_bitmask() & lanes).trailing_zeros() as usize
}
