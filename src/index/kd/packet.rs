//! Searching a tree for 16 nearby queries at once, one in each lane.
//!
//! Alone, a query spends its time waiting: for the next bound, then for the branch that depends on
//! it. In a packet the branches are shared, and each lane keeps its best points sorted with minima
//! and maxima alone. The packet is only a filter. It works in `f32`, with slack for rounding, and
//! leaves any query whose list it can't prove complete to the walk.

use super::{KdTree, Sieve};
use crate::collect::RowFilter;
use crate::metric::formula::Formula;
use crate::metric::{Norm, formula};
use crate::prelude::*;
use crate::select::{GROUP, first_lanes};

pub const LANES: usize = 16;
/// Beyond these, the rounding slack is too small, or sorted lists are too slow.
const MOST_AXES: usize = 128;
const MOST_NEIGHBORS: usize = 128;
/// The relative slack of a sum: for its `f32` rounding, and half for that of the coordinates.
const SLACK: f32 = 1.0 / 4096.0;
/// Covers underflow, and the rounding of a point that is not its row.
pub const LEAST_SLACK: f32 = 1e-24;
const MOST_SPARE: usize = 24;
const EMPTY: i32 = i32::MAX;

/// A norm that has a quick `f32` form.
pub trait QuickNorm: Formula {
    fn add<S: Simd>(sums: f32x16<S>, gaps: f32x16<S>) -> f32x16<S>;

    /// The absolute slack of a sum, if each coordinate is off by `error`.
    #[inline(always)]
    fn slack<S: Simd>(error: f32x16<S>, axes: f32) -> f32x16<S> {
        error * (2.0 * axes)
    }
}

impl QuickNorm for formula::Euclidean {
    #[inline(always)]
    fn add<S: Simd>(sums: f32x16<S>, gaps: f32x16<S>) -> f32x16<S> {
        gaps.mul_add(gaps, sums)
    }

    /// `(r + e)² <= r² (1 + s) + e² (1 + 1/s)`, for any share `s`.
    #[inline(always)]
    fn slack<S: Simd>(error: f32x16<S>, axes: f32) -> f32x16<S> {
        error * error * (4.0 * axes * (1.0 + 2.0 / SLACK))
    }
}

impl QuickNorm for formula::Manhattan {
    #[inline(always)]
    fn add<S: Simd>(sums: f32x16<S>, gaps: f32x16<S>) -> f32x16<S> {
        sums + gaps.abs()
    }
}

impl QuickNorm for formula::Chebyshev {
    #[inline(always)]
    fn add<S: Simd>(sums: f32x16<S>, gaps: f32x16<S>) -> f32x16<S> {
        sums.max(gaps.abs())
    }
}

/// Up to 16 points, the leaves that they fall in, and the rows that they may find.
type Lanes<'a> = (&'a [f64], &'a [u32], RowFilter<'a>, &'a Sieve);

/// Where a point lies.
#[derive(Clone, Copy, Default)]
struct Slot {
    /// Of its first coordinate, among the tree's values.
    offset: usize,
    stride: u32,
    place: u32,
}

pub struct Packet<'a, T> {
    tree: &'a KdTree<T>,
    /// The number of points that each query needs, and the mask of a slot number within a key.
    k: usize,
    slot_mask: i32,
    /// The least room in a list for points that tie with the k-th.
    spare: usize,
    /// For each rank, each lane's key: the leading bits of a sum, then a slot number.
    lists: Vec<Aligned<[i32; LANES]>>,
    /// The points that entered any list.
    slots: Vec<Slot>,
    /// The exact sums of each slot's point.
    sums: Vec<Aligned<[f64; LANES]>>,
    /// For each axis, the queries' coordinates: exact, and as `f32` from the first query.
    exact: Vec<Aligned<[f64; LANES]>>,
    rough: Vec<Aligned<[f32; LANES]>>,
    /// For each axis, a leaf's or a node's values, as `f32` from the first query.
    staged: Vec<Aligned<[f32; GROUP]>>,
    /// Nodes to search, with their boxes' sums.
    stack: Vec<(Aligned<[f32; LANES]>, usize)>,
    /// The sums of a leaf's points, then the keys of those that may enter a list.
    entering: Aligned<[[i32; LANES]; GROUP]>,
    /// No point whose sum is above this can matter. Negative in a lane that is left to the walk.
    cut: [f32; LANES],
    slack: [f32; LANES],
}

impl<'a, T: Element> Packet<'a, T> {
    /// Whether packets can serve a batch, and its queries are close enough to share their leaves.
    pub fn suits(tree: &KdTree<T>, queries: usize, k: usize) -> bool {
        let options = &tree.options;
        (1..=MOST_NEIGHBORS).contains(&k)
            && tree.axes <= MOST_AXES
            && queries >= LANES.max(tree.shape.leaves() / 2)
            && !matches!(tree.norm, Norm::Power(_))
            && tree.metric.looseness == 1.0
            && options.periods.is_empty()
            // An approximate answer must not depend on which queries share a packet.
            && options.are_exact()
    }

    pub fn new(tree: &'a KdTree<T>, k: usize) -> Self {
        Self {
            tree,
            k,
            spare: 1,
            slot_mask: if k <= 20 { 2047 } else { 4095 },
            lists: Vec::new(),
            slots: Vec::with_capacity(256),
            sums: Vec::with_capacity(256),
            exact: vec![Aligned([0.0; LANES]); tree.axes],
            rough: vec![Aligned([0.0; LANES]); tree.axes],
            staged: vec![Aligned([0.0; GROUP]); tree.axes],
            stack: vec![(Aligned([0.0; LANES]), 0); 8 * super::shape::MAX_LEVELS],
            entering: Aligned([[0; LANES]; GROUP]),
            cut: [0.0; LANES],
            slack: [0.0; LANES],
        }
    }

    pub fn search(&mut self, queries: Lanes, job: &Job) -> Result<()> {
        use formula::{Chebyshev, Euclidean, Manhattan};
        dispatch!(job.level, |simd| match self.tree.norm {
            Norm::Manhattan => outlined!(simd, self.search_in(simd, Manhattan, queries, job)),
            Norm::Chebyshev => outlined!(simd, self.search_in(simd, Chebyshev, queries, job)),
            Norm::Euclidean => outlined!(simd, self.search_in(simd, Euclidean, queries, job)),
            Norm::Power(_) => unreachable!("`suits` has ruled it out"),
        })
    }

    /// Fits the room for ties to the data, from the share of queries that were left to the walk.
    pub fn adapt(&mut self, left: usize, queries: usize) {
        let more = self.spare + 2 * usize::from(left > queries / 16);
        self.spare = more.saturating_sub(usize::from(left == 0)).clamp(1, MOST_SPARE);
    }

    /// The exact sum and the place of each point that a lane's query needs, nearly in order.
    /// Gives nothing if there may be more.
    #[inline(always)]
    pub fn found(&self, lane: usize) -> Option<impl Iterator<Item = (f64, usize)>> {
        let (lane, mask) = (lane % LANES, self.slot_mask);
        let cut = self.cut[lane];
        let within =
            move |keys: &&Aligned<[i32; LANES]>| keys[lane] & !mask <= cut.to_bits() as i32;
        let count = self.k + self.lists[self.k..].iter().take_while(within).count();
        ((0.0..f32::INFINITY).contains(&cut) && count < self.lists.len()).then(|| {
            let slots = self.lists[..count].iter().map(move |keys| (keys[lane] & mask) as usize);
            slots.map(move |slot| (self.sums[slot][lane], self.slots[slot].place as usize))
        })
    }

    #[inline(always)]
    fn search_in<N: QuickNorm>(
        &mut self,
        simd: impl Isa,
        norm: N,
        all: Lanes,
        job: &Job,
    ) -> Result<()> {
        let ((queries, homes, filter, sieve), tree, shape) = (all, self.tree, self.tree.shape);
        let (origin, middle) = (&queries[..tree.axes], homes[homes.len() / 2]);
        self.enter::<_, N>(simd, queries, homes.len());
        let mut own_leaves = [homes[0]; LANES];
        own_leaves[..homes.len()].copy_from_slice(homes);
        let own_leaves = u32x16::simd_from(simd, own_leaves);
        // The queries' own leaves come first, for they give every lane a fair cut.
        let mut unseen = first_lanes(homes.len());
        let (mut depth, mut work) = (1, 0);
        self.stack[0] = (Aligned([0.0; LANES]), 0);
        while unseen != 0 || depth > 0 {
            let leaf = if unseen != 0 {
                let leaf = homes[unseen.trailing_zeros() as usize];
                unseen &= !own_leaves.simd_eq(leaf).to_bitmask();
                leaf as usize
            } else {
                depth -= 1;
                let (sums, node) = self.stack[depth];
                let near = f32x16::simd_from(simd, *sums).simd_le(self.cut);
                if !near.any_true() {
                    continue;
                } else if node >= shape.inner {
                    if own_leaves.simd_eq((node - shape.inner) as u32).any_true() {
                        continue;
                    }
                    node - shape.inner
                } else {
                    if tree.is_uniform(node) {
                        // Many copies of one point: the walk knows to take just the first few.
                        let cut = self.cut.simd_into(simd);
                        self.cut = near.select(f32x16::splat(simd, -1.0), cut).to_array();
                    } else {
                        depth = self.expand::<_, N>(
                            simd,
                            (node, sieve.children(node)),
                            origin,
                            middle,
                            depth,
                        );
                    }
                    continue;
                }
            };
            let (block, first) = tree.leaf(leaf);
            prefetch(&tree.rows[first..], 3);
            for start in (0..block.len).step_by(GROUP) {
                let row = |lane: usize| tree.rows[first + start + lane];
                let lanes = first_lanes(block.len - start) & sieve.lanes(first + start);
                let lanes = filter.passing(lanes, row);
                let (offset, place) = (first * tree.width + start, (first + start) as u32);
                let slot = Slot { offset, stride: block.len as u32, place };
                if !self.scan::<_, N>(simd, slot, lanes, origin) {
                    self.cut = [-1.0; LANES];
                    return Ok(());
                }
            }
            work += block.len * tree.axes;
            if work > 1 << 20 {
                work = 0;
                job.check()?;
            }
        }
        self.sum_exactly(simd, norm);
        Ok(())
    }

    /// Spreads the queries over the lanes. Spare lanes repeat the last.
    #[inline(always)]
    fn enter<S: Isa, N: QuickNorm>(&mut self, simd: S, queries: &[f64], count: usize) {
        let mut largest = f32x16::splat(simd, 0.0);
        for (axis, (exact, rough)) in self.exact.iter_mut().zip(&mut self.rough).enumerate() {
            for lane in 0..LANES {
                exact[lane] = queries[lane.min(count - 1) * self.tree.width + axis];
                rough[lane] = (exact[lane] - queries[axis]) as f32;
            }
            largest = largest.max(f32x16::simd_from(simd, **rough).abs());
        }
        let slack = N::slack(largest * (2.0 * f32::EPSILON), self.tree.axes as f32);
        self.slack = (slack + LEAST_SLACK).to_array();
        self.cut = [f32::INFINITY; LANES];
        self.lists.clear();
        self.lists.resize((self.k + self.spare).next_multiple_of(4), Aligned([EMPTY; LANES]));
        self.slots.clear();
    }

    /// Stages `N` values from each column.
    #[inline(always)]
    fn stage<const N: usize>(&mut self, simd: impl Isa, all: &[T], stride: usize, origin: &[f64]) {
        for (axis, (staged, &origin)) in self.staged.iter_mut().zip(origin).enumerate() {
            let column = all[axis * stride..][..N].as_chunks::<16>().0;
            for (staged, column) in staged.as_chunks_mut::<16>().0.iter_mut().zip(column) {
                let (low, high) = (T::load(simd, column), T::load(simd, &column[8..]));
                *staged = (low - origin).narrow(high - origin).to_array();
            }
        }
    }

    /// Stacks those children of a node that some lane can reach, and returns the stack's depth.
    /// The child over the leaf `home` ends up on top, and those next to it come next.
    #[inline(always)]
    fn expand<S: Isa, N: QuickNorm>(
        &mut self,
        simd: S,
        (node, live): (usize, u64),
        origin: &[f64],
        home: u32,
        mut depth: usize,
    ) -> usize {
        let (tree, shape) = (self.tree, self.tree.shape);
        self.stage::<16>(simd, &tree.boxes[node * tree.width * 16..], 16, origin);
        let mut sums = [f32x16::splat(simd, 0.0); 8];
        for (edges, &Aligned(rough)) in self.staged.iter().zip(&self.rough) {
            let queries = f32x16::simd_from(simd, rough);
            for (lane, sums) in sums.iter_mut().enumerate() {
                *sums = N::add(*sums, queries - queries.max(edges[lane]).min(edges[8 + lane]));
            }
        }
        let first_lane = shape.lanes(node).trailing_zeros() as usize;
        let first_child = shape.leaves_under(shape.child(node, first_lane));
        let toward = (home as usize).saturating_sub(first_child.start) >> first_child.len().ilog2();
        let favourite = (first_lane + toward).min(7);
        let bottom = depth;
        for turn in (0..8 - first_lane).rev() {
            let lane = favourite ^ turn;
            self.stack[depth] = (Aligned(sums[lane % 8].to_array()), shape.child(node, lane));
            let is_near = sums[lane % 8].simd_le(self.cut).any_true();
            depth += usize::from(is_near & (live >> (lane % 8) & 1 == 1));
        }
        let bytes = tree.width * size_of::<T>();
        for &(_, child) in &self.stack[bottom..depth] {
            match child.checked_sub(shape.inner) {
                Some(leaf) => prefetch(tree.leaf(leaf).0.values, (bytes / 2).min(16)),
                None => prefetch(&tree.boxes[child * tree.width * 16..], (bytes / 4).min(16)),
            }
        }
        depth
    }

    /// Enters `lanes` of the points from `first` on into the lists. Fails if slots run out.
    #[inline(always)]
    fn scan<S: Isa, N: QuickNorm>(
        &mut self,
        simd: S,
        first: Slot,
        lanes: u64,
        origin: &[f64],
    ) -> bool {
        self.stage::<GROUP>(simd, &self.tree.points[first.offset..], first.stride as usize, origin);
        let (cut, mut takers) = (f32x16::simd_from(simd, self.cut), [0u16; GROUP]);
        for eighth in 0..(64 - lanes.leading_zeros() as usize).div_ceil(8).min(4) {
            let mut sums = [f32x16::splat(simd, 0.0); 8];
            for (points, &Aligned(rough)) in self.staged.iter().zip(&self.rough) {
                for (sums, &point) in sums.iter_mut().zip(&points.as_chunks::<8>().0[eighth]) {
                    *sums = N::add(*sums, f32x16::simd_from(simd, rough) - point);
                }
            }
            for (number, sums) in (8 * eighth..).zip(&sums) {
                takers[number] = sums.simd_le(cut).to_bitmask() as u16;
                self.entering[number] = sums.bitcast::<i32x16<S>>().to_array();
            }
        }
        let entered = u16x32::simd_from(simd, takers).simd_gt(0).to_bitmask() & lanes;
        let count = entered.count_ones() as usize;
        if self.slots.len() + count > self.slot_mask as usize {
            return false;
        } else if count == 0 {
            return true;
        }
        let first_slot = self.slots.len();
        self.slots.resize(first_slot + count, first);
        let slots = self.slots[first_slot..].iter_mut().enumerate();
        for ((number, slot), lane) in slots.zip(set_bits(entered)) {
            let sums =
                i32x16::simd_from(simd, self.entering[lane % GROUP]) & (i32::MAX & !self.slot_mask);
            self.entering[number % GROUP] = (sums | (first_slot + number) as i32).to_array();
            (slot.offset, slot.place) = (first.offset + lane, first.place + lane as u32);
        }
        let entering = &mut self.entering[..count];
        // Each key sinks through four ranks at a time, and what it pushes out goes on.
        for ranks in self.lists.as_chunks_mut::<4>().0 {
            let mut held = [i32x16::splat(simd, 0); 4];
            for (held, &Aligned(rank)) in held.iter_mut().zip(ranks.iter()) {
                *held = rank.simd_into(simd);
            }
            for keys in entering.iter_mut() {
                let mut moving = i32x16::simd_from(simd, *keys);
                for held in &mut held {
                    (*held, moving) = (held.min(moving), held.max(moving));
                }
                *keys = moving.to_array();
            }
            for (rank, held) in ranks.iter_mut().zip(&held) {
                **rank = held.to_array();
            }
        }
        let kth = (i32x16::simd_from(simd, *self.lists[self.k - 1]) | self.slot_mask)
            .min(f32::INFINITY.to_bits() as i32);
        self.cut = cut.min(kth.bitcast::<f32x16<S>>().mul_add(1.0 + SLACK, self.slack)).to_array();
        true
    }

    #[inline(always)]
    fn sum_exactly<S: Isa>(&mut self, simd: S, norm: impl Formula) {
        let (points, exact) = (&self.tree.points[..], &self.exact[..]);
        self.sums.resize(self.sums.len().max(self.slots.len() + 1), Aligned([0.0; LANES]));
        for (slots, out) in self.slots.chunks(2).zip(self.sums.as_chunks_mut::<2>().0) {
            let pair = [slots[0], slots[slots.len() - 1]];
            let sums: [_; 4] = norm.down_columns(
                simd,
                exact.len(),
                #[inline(always)]
                |axis, vector| {
                    let slot = pair[vector / 2];
                    let point: f64 = points[slot.offset + axis * slot.stride as usize].into();
                    (f64::load(simd, &exact[axis].0[vector % 2 * 8..]), f64x8::splat(simd, point))
                },
            );
            for (vector, sums) in sums.iter().enumerate() {
                sums.store_slice(&mut out[vector / 2][vector % 2 * 8..][..8]);
            }
        }
    }
}
