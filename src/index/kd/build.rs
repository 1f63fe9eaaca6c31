//! Filling a tree's leaves and boxes.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::shape::Shape;
use super::split::Splitter;
use super::{KdTree, TreeOptions, has_tiny};
use crate::metric::{Layout, Metric, Norm};
use crate::prelude::*;
use crate::scan::BLOCK_ROWS;

/// The least and the greatest value. An empty leaf's box is the origin, which harms nothing.
#[inline(always)]
fn edges<T: Element>(lows: &[T], highs: &[T]) -> (T, T) {
    let least = lows.iter().copied().reduce(|a, b| if b < a { b } else { a });
    let greatest = highs.iter().copied().reduce(|a, b| if b > a { b } else { a });
    least.zip(greatest).unwrap_or((T::zeroed(), T::zeroed()))
}

impl<T: Element> KdTree<T> {
    /// All of a tree of `count` rows but its arrays.
    pub(super) fn without_points(
        count: usize,
        metric: Metric,
        options: TreeOptions,
    ) -> Result<Self> {
        let Layout { axes, tail, width, .. } = metric.layout;
        // scikit-learn's words, which programs match.
        let message = "algorithm=\"kd_tree\" does not support 0 < p < 1 for the Minkowski metric. \
                       To resolve this problem either set p >= 1 or algorithm=\"brute\".";
        let norm = metric.tree_norm().ok_or_else(|| invalid(message))?;
        let are_sound = options.eps >= 0.0 && options.periods.iter().all(|&period| period > 0.0);
        ensure!(are_sound, "eps must be 0 or more, and each period above 0");
        Ok(Self {
            zero_sums_are_exact: metric.is_norm && norm == Norm::Euclidean,
            shape: Shape::new(count, options.leaf_size, options.max_depth),
            metric,
            norm,
            tail,
            options,
            width,
            axes,
            points: Buffer::default(),
            rows: Buffer::default(),
            places: Default::default(),
            is_restricted: false,
            splits: Buffer::default(),
            boxes: Buffer::default(),
            uniform: Buffer::default(),
            given: None,
            narrow: None,
        })
    }

    /// Builds on row-major points.
    pub fn new(source: &[T], metric: Metric, options: TreeOptions, job: &Job) -> Result<Self> {
        Self::numbered((source, &[]), metric, options, job)
    }

    /// The same for points that have their own row numbers, unless that list is empty.
    pub(super) fn numbered(
        (source, numbers): (&[T], &[u32]),
        metric: Metric,
        options: TreeOptions,
        job: &Job,
    ) -> Result<Self> {
        let (count, rule, seed) = (source.len() / metric.layout.width, options.split, options.seed);
        let mut tree = Self::without_points(count, metric, options)?;
        let Self { shape, width, axes, .. } = tree;
        let (rows, splits) =
            Splitter { points: source, width, axes, shape, rule, seed }.run(job)?;
        (tree.rows, tree.splits) = (rows.into(), splits.into());
        tree.points = Buffer::zeroed(source.len() + BLOCK_ROWS)?;
        tree.boxes = Buffer::zeroed(shape.inner * width * 16)?;
        tree.uniform = filled(0, shape.inner)?.into();
        tree.fill_leaves(source, job)?;
        if !numbers.is_empty() {
            tree.rows.iter_mut().for_each(|row| *row = numbers[*row as usize]);
        }
        tree.fill_inner_boxes(job)?;
        Ok(tree)
    }

    fn fill_leaves(&mut self, source: &[T], job: &Job) -> Result<()> {
        let (shape, width, rows) = (self.shape, self.width, &self.rows);
        // Tasks are runs of the leaves' parents, each of which owns its children's boxes.
        let first_parent = shape.parent(shape.inner).0;
        let parents = (shape.leaves() * (1 << 13) / source.len()).max(1);
        let (mut points, any_tiny) = (&mut self.points[..], AtomicBool::new(false));
        let boxes = self.boxes[first_parent * width * 16..].chunks_mut(parents * width * 16);
        let tasks = boxes.enumerate().map(|(task, boxes)| {
            let leaves = 8 * task * parents..shape.leaves().min(8 * (task + 1) * parents);
            let len = shape.places(leaves.clone()).len() * width;
            (leaves, boxes, points.split_off_mut(..len).unwrap_or_default())
        });
        let threads = job.threads_for(2.0 * source.len() as f64);
        job.for_each(threads, tasks, |(leaves, boxes, points)| {
            let offset = shape.places(leaves.clone()).start;
            for leaf in leaves.clone() {
                let places = shape.places(leaf..leaf + 1);
                let columns =
                    &mut points[(places.start - offset) * width..(places.end - offset) * width];
                for (lane, place) in places.clone().enumerate() {
                    if let Some(&later) = rows.get(place + 16) {
                        prefetch(&source[later as usize * width..][..width], 4);
                    }
                    let point = &source[rows[place] as usize * width..][..width];
                    for (axis, &value) in point.iter().enumerate() {
                        columns[axis * places.len() + lane] = value;
                    }
                }
                let (parent, lane) = shape.parent(shape.inner + leaf);
                let boxes = &mut boxes[(parent - first_parent - leaves.start / 8) * width * 16..];
                let columns = columns.chunks_exact(places.len().max(1));
                for (column, edge) in columns.zip(boxes.chunks_exact_mut(16)) {
                    (edge[lane], edge[8 + lane]) = edges(column, column);
                }
            }
            if dispatch!(job.level, |_simd| has_tiny(points)) {
                any_tiny.store(true, Relaxed);
            }
            Ok(())
        })?;
        self.zero_sums_are_exact &= !any_tiny.into_inner();
        Ok(())
    }

    /// Children have higher numbers than their parents, so one pass downwards in number does it.
    fn fill_inner_boxes(&mut self, job: &Job) -> Result<()> {
        let (shape, size) = (self.shape, self.width * 16);
        for node in (0..shape.inner).rev() {
            if node % 1024 == 1023 {
                job.check()?;
            }
            let (above, own) = self.boxes.split_at_mut(node * size);
            let own = own[..size].as_chunks::<16>().0;
            let flat = |edge: &[T; 16]| {
                (0..8).fold(0, |mask, lane| mask | u8::from(edge[lane] == edge[8 + lane]) << lane)
            };
            self.uniform[node] =
                own.iter().fold(shape.lanes(node) as u8, |mask, edge| mask & flat(edge));
            if node > 0 {
                let (parent, lane) = shape.parent(node);
                for (own, edge) in own.iter().zip(above[parent * size..].chunks_exact_mut(16)) {
                    (edge[lane], edge[8 + lane]) = edges(&own[..8], &own[8..]);
                }
            }
        }
        // Copies of one point can swap rows freely. In ascending order, a search needs the first
        // few.
        for node in 0..shape.inner {
            if !self.is_uniform(node) {
                for lane in set_bits(self.uniform[node].into()) {
                    job.check()?;
                    self.rows[shape.places(shape.leaves_under(shape.child(node, lane)))]
                        .sort_unstable();
                }
            }
        }
        Ok(())
    }

    #[inline(always)]
    pub(super) fn is_uniform(&self, node: usize) -> bool {
        node > 0 && {
            let (parent, lane) = self.shape.parent(node);
            self.uniform[parent] >> lane & 1 == 1
        }
    }
}
