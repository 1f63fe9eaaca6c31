//! Dividing rows at medians.
//!
//! Only 8-byte entries move while the tree is divided; the points are copied once, afterwards.
//! Boxes come from the points themselves, so a search is exact however the rows were divided.

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use super::shape::Shape;
use crate::prelude::*;
use crate::select::{ordered, split_at_rank};

/// A node whose points and entries take no more than this is finished by one thread, in its cache.
const TASK_BYTES: usize = 768 << 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SplitRule {
    /// The axis along which the node's rows are most spread out.
    Spread,
    Random,
    Cycle,
}

/// The rows leaf by leaf, or else each row's leaf; and the splits in heap order.
pub type Division = (Vec<u32>, Vec<Split>);

/// Points at or above `value` on `axis` belong to the right.
#[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Split {
    pub value: f64,
    pub axis: u64,
}

/// Row-major points, and how to divide them.
#[derive(Clone, Copy)]
pub struct Splitter<'a, T> {
    pub points: &'a [T],
    pub width: usize,
    /// How many leading coordinates may be split on.
    pub axes: usize,
    pub shape: Shape,
    pub rule: SplitRule,
    pub seed: u64,
}

/// Room for a node's entries twice over, and for the spread of each axis.
type Spare<'a> = (&'a mut [u64], &'a mut Vec<f64>);

/// A subtree that has yet to be divided.
struct Node<'a> {
    first_leaf: usize,
    /// A sort key in the high half, and a row in the low half.
    entries: &'a mut [u64],
    /// The split between each two neighbouring leaves.
    splits: &'a mut [Split],
}

impl<T: Element> Splitter<'_, T> {
    /// Returns the rows leaf by leaf, and the splits in heap order.
    pub fn run(self, job: &Job) -> Result<Division> {
        let (rows, leaves) = (self.points.len() / self.width, self.shape.leaves());
        let mut entries = Buffer::<u64>::zeroed(rows)?;
        job.in_steps(rows, |step| {
            entries[step.clone()].iter_mut().zip(step).for_each(|(entry, row)| *entry = row as u64)
        })?;
        let mut splits = filled(Split::default(), leaves - 1)?;
        let threads = job.threads_for(2.0 * (rows * self.shape.depth) as f64);
        let mut nodes = vec![Node { first_leaf: 0, entries: &mut entries, splits: &mut splits }];
        let task_rows = (TASK_BYTES / (self.width * size_of::<T>() + 24)).max(64);
        let mut spare =
            Buffer::zeroed(if rows > task_rows || threads > 1 { 2 * (rows + leaves) } else { 0 })?;
        while !nodes[0].splits.is_empty()
            && (nodes.len() < threads || rows / nodes.len() > task_rows)
        {
            let spares = spare.chunks_mut(2 * rows.div_ceil(nodes.len()));
            job.for_each(threads, nodes.iter_mut().zip(spares), |(node, spare)| {
                self.divide(node, (spare, &mut Vec::new()), job)
            })?;
            job.check()?;
            nodes = nodes.into_iter().flat_map(|node| self.halves(node)).collect();
        }
        drop(spare);
        let tasks = nodes.into_iter().filter(|node| !node.splits.is_empty());
        job.for_each(threads, tasks, |node| self.finish(node, job))?;
        let (mut order, mut heap) = (Vec::new(), filled(Split::default(), leaves)?);
        order.try_reserve_exact(rows)?;
        job.in_steps(rows, |step| order.extend(entries[step].iter().map(|&entry| entry as u32)))?;
        for (edge, &split) in (1usize..).zip(&splits) {
            heap[(leaves + edge) >> (edge.trailing_zeros() + 1)] = split;
        }
        Ok((order, heap))
    }

    /// Divides a whole subtree. Its points are scattered, so they are first copied together.
    fn finish(self, node: Node, job: &Job) -> Result<()> {
        let (len, width) = (node.entries.len(), self.width);
        let (mut points, mut entries) = (Buffer::zeroed(len * width)?, Buffer::zeroed(3 * len)?);
        let (entries, spare) = entries.split_at_mut(len);
        let source = |entry: u64| &self.points[entry as u32 as usize * width..][..width];
        for (number, point) in points.chunks_exact_mut(width).enumerate() {
            if let Some(&later) = node.entries.get(number + 24) {
                prefetch(source(later), 4);
            }
            let values = source(node.entries[number]);
            point.iter_mut().zip(values).for_each(|(out, &value)| *out = value);
            entries[number] = number as u64;
        }
        let local = Splitter { points: &points, ..self };
        let mut stack = vec![Node { entries, splits: node.splits, first_leaf: node.first_leaf }];
        let mut spreads = Vec::new();
        while let Some(mut node) = stack.pop() {
            local.divide(&mut node, (spare, &mut spreads), job)?;
            if node.splits.len() > 1 {
                stack.extend(local.halves(node));
            }
        }
        entries.iter_mut().for_each(|entry| *entry = node.entries[*entry as u32 as usize]);
        node.entries.copy_from_slice(entries);
        Ok(())
    }

    fn divide(self, node: &mut Node, spare: Spare, job: &Job) -> Result<()> {
        dispatch!(job.level, |simd| self.divide_with(simd, node, spare, job))
    }

    /// The number of entries in the left half.
    fn middle(self, node: &Node) -> usize {
        self.shape.places(node.first_leaf..node.first_leaf + node.splits.len().div_ceil(2)).len()
    }

    fn halves(self, node: Node) -> [Node; 2] {
        let (middle, half) = (self.middle(&node), node.splits.len() / 2);
        let (entries, splits) = (node.entries.split_at_mut(middle), node.splits.split_at_mut(half));
        let (first_leaf, later) = (node.first_leaf + half + 1, &mut splits.1[1..]);
        let right = Node { first_leaf, entries: entries.1, splits: later };
        [right, Node { first_leaf: node.first_leaf, entries: entries.0, splits: splits.0 }]
    }

    #[inline(always)]
    fn divide_with(self, simd: impl Isa, node: &mut Node, spare: Spare, job: &Job) -> Result<()> {
        let (spare, spreads) = spare;
        let (middle, len) = (self.middle(node), node.entries.len());
        if middle == len {
            return Ok(());
        }
        let axis = self.choose_axis(simd, node, spreads);
        let column = &self.points[axis..];
        let value = |entry: u64| -> f64 { column[entry as u32 as usize * self.width].into() };
        // The key is the leading half of a difference from a typical value. That is precise near
        // the median, whatever the offset. Ties go by row.
        let [a, b, c] = [len / 4, len / 2, 3 * len / 4].map(|at| value(node.entries[at]));
        let typical = a.max(b).min(a.min(b).max(c));
        job.in_steps(
            len,
            #[inline(always)]
            |step| {
                let entries = &mut node.entries[step];
                gather(column, self.width, entries, spare);
                for (entry, &bits) in entries.iter_mut().zip(spare.iter()) {
                    let bits = (f64::from_bits(bits) - typical + 0.0).to_bits();
                    let key = ordered!(bits as i64, i64) as u64 ^ 1 << 63;
                    *entry = key & !0xffff_ffff | *entry & 0xffff_ffff;
                }
            },
        )?;
        let median = split_at_rank(simd, node.entries, middle, spare, job)?;
        node.splits[node.splits.len() / 2] = Split { value: value(median), axis: axis as u64 };
        Ok(())
    }

    /// No rule takes an axis on which the rows don't differ, if there is another.
    #[inline(always)]
    fn choose_axis<S: Isa>(self, simd: S, node: &Node, spreads: &mut Vec<f64>) -> usize {
        let len = node.entries.len();
        let mut step = (len / (8 + len / 64).min(256)).max(1);
        loop {
            self.measure(simd, node.entries, step, spreads);
            if step == 1 || spreads.iter().any(|&spread| spread > 0.0) {
                break;
            }
            step = 1;
        }
        let varying = || (0..self.axes).filter(|&axis| spreads[axis] > 0.0);
        let turn = match self.rule {
            SplitRule::Spread => {
                let widest =
                    |best: usize, axis| if spreads[axis] > spreads[best] { axis } else { best };
                return (1..self.axes).fold(0, widest);
            }
            SplitRule::Cycle => self.shape.depth - (node.splits.len() + 1).ilog2() as usize,
            SplitRule::Random => {
                let edge = (node.first_leaf + node.splits.len() / 2) as u64;
                Pcg64Mcg::seed_from_u64(self.seed ^ edge << 32).random::<u32>() as usize
            }
        };
        varying().nth(turn % varying().count().max(1)).unwrap_or(0)
    }

    /// The range of every `step`-th row on each axis.
    #[inline(always)]
    fn measure<S: Isa>(self, simd: S, entries: &[u64], step: usize, spreads: &mut Vec<f64>) {
        spreads.clear();
        for first in (0..self.axes).step_by(8) {
            let mut low = f64x8::splat(simd, f64::INFINITY);
            let mut high = -low;
            for &entry in entries.iter().step_by(step) {
                // Lanes past the last axis read the next row, and are dropped below.
                let values = &self.points[entry as u32 as usize * self.width + first..];
                let is_whole = values.len() >= 8;
                let values =
                    if is_whole { T::load(simd, values) } else { T::load_padded(simd, values) };
                (low, high) = (low.min(values), high.max(values));
            }
            spreads.extend((high - low).to_array());
        }
        spreads.truncate(self.axes);
    }
}

/// Reads each entry's value. The loop waits on memory, and on its own it is short enough for many
/// reads to be in flight.
#[inline(never)]
fn gather<T: Element>(column: &[T], stride: usize, entries: &[u64], out: &mut [u64]) {
    for (bits, &entry) in out.iter_mut().zip(entries) {
        *bits = f64::to_bits(column[entry as u32 as usize * stride].into());
    }
}
