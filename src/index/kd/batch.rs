//! Taking a batch of queries through a tree.

use std::sync::{Mutex, PoisonError};

use super::packet::{LANES, LEAST_SLACK, Packet};
use super::walk::Placed;
use super::{KdTree, Sieve, place, walk};
use crate::collect::{Collector, Request};
use crate::data::Matrix;
use crate::index::{Batch, Plan, Sharing, Task};
use crate::metric::formula::Formula;
use crate::metric::{Points, with_norm};
use crate::prelude::*;
use crate::select::counting_sort;

pub struct TreeBatch<'a, T> {
    tree: &'a KdTree<T>,
    /// `None` stands for the tree's own rows.
    queries: Option<Matrix<'a>>,
    /// The query in each slot, and each query's leaf. Both are empty for a few queries, or the
    /// tree's own.
    order: Vec<u32>,
    homes: Vec<u32>,
    in_packets: bool,
    block: usize,
    sieve: Sieve,
    /// Packets that no thread is using, kept for their memory.
    #[allow(clippy::vec_box)]
    idle: Mutex<Vec<Box<Packet<'a, T>>>>,
}

impl<'a, T: Element> TreeBatch<'a, T> {
    pub fn new(tree: &'a KdTree<T>, request: Request<'a>, job: &Job) -> Result<Self> {
        let queries = request.queries.dense()?;
        let count = queries.map_or(tree.rows.len(), Matrix::rows);
        let schedule = |matrix| tree.schedule(Points { matrix, metric: &tree.metric }, job);
        let (order, homes) =
            queries.filter(|_| count >= 8).map(schedule).transpose()?.unwrap_or_default();
        let filter =
            if tree.is_restricted { request.filter.after_selection() } else { request.filter };
        // The queries of a packet share one filter.
        let in_packets = filter.conditions.is_empty()
            && Packet::suits(tree, count, request.goal.k().unwrap_or(0));
        // Very short searches need larger blocks, or the threads meet at the packets' lock.
        let block = if in_packets && request.goal.k() <= Some(4) { 8 * LANES } else { 4 * LANES };
        let sieve = Sieve::new(tree, filter, count, job)?;
        Ok(Self { tree, queries, order, homes, in_packets, block, sieve, idle: Mutex::default() })
    }

    /// Serves the queries that packets can, and returns a flag for each that says if it was one.
    fn search_packets(&self, queries: Placed, job: &Job) -> Result<Vec<bool>> {
        let Placed { points, homes, collectors, .. } = queries;
        let (tree, idle) = (self.tree, || self.idle.lock().unwrap_or_else(PoisonError::into_inner));
        let k = collectors[0].rows_needed();
        let mut packet = idle().pop().unwrap_or_else(|| Box::new(Packet::new(tree, k)));
        let (mut point, mut served) = (Vec::new(), Vec::with_capacity(homes.len()));
        let groups = points.chunks(LANES * tree.width).zip(homes.chunks(LANES));
        for ((points, homes), collectors) in groups.zip(collectors.chunks_mut(LANES)) {
            packet.search((points, homes, collectors[0].filter, &self.sieve), job)?;
            let lanes = points.chunks_exact(tree.width).zip(collectors).enumerate();
            with_norm!(tree.norm, |norm| dispatch!(job.level, |simd| {
                for (lane, (query, collector)) in lanes {
                    let Some(found) = packet.found(lane) else {
                        served.push(false);
                        continue;
                    };
                    served.push(tree.offer_found(simd, norm, query, found, collector, &mut point));
                }
            }));
        }
        packet.adapt(served.iter().filter(|&&served| !served).count(), homes.len());
        idle().push(packet);
        Ok(served)
    }
}

impl<T: Element> Batch for TreeBatch<'_, T> {
    fn plan(&self) -> Plan<'_> {
        let tree = self.tree;
        let order = match self.queries {
            None => Some(&tree.rows[..]),
            Some(_) => (!self.order.is_empty()).then_some(&self.order[..]),
        };
        let rows_seen = (20.0 * 1.6f64.powi(tree.width.min(40) as i32)).min(tree.rows.len() as f64);
        let nanoseconds = 50.0 + 0.05 * rows_seen * (tree.width + 4) as f64;
        Plan { order, block: self.block, nanoseconds, sharing: Sharing::Queries }
    }

    fn search(&self, task: Task, collectors: &mut [Collector], job: &Job) -> Result<()> {
        let (tree, width, slots) = (self.tree, self.tree.width, task.slots);
        let (sieve, mut found_homes) = (&self.sieve, Vec::new());
        if tree.is_restricted {
            collectors.iter_mut().for_each(|one| one.filter = one.filter.after_selection());
        } else if !sieve.is_empty() {
            collectors.iter_mut().for_each(|one| one.filter.excluded = &[]);
        }
        let points = match self.queries {
            None => {
                let mut points = filled(0.0, slots.len() * width)?;
                let places = slots.clone().zip(points.chunks_exact_mut(width));
                found_homes.extend(places.map(|(place, point)| tree.read(place, point) as u32));
                points
            }
            Some(matrix) => {
                let row = |slot: usize| self.order.get(slot).map_or(slot, |&row| row as usize);
                let next_block = self.order.iter().skip(slots.end).take(slots.len());
                for &row in next_block {
                    matrix.prefetch(row as usize);
                    prefetch(&self.homes[row as usize..][..1], 1);
                }
                let queries = Points { matrix, metric: &tree.metric };
                let points =
                    place(queries, &tree.options.periods, slots.clone().map(row), job.level)?;
                if self.homes.is_empty() {
                    found_homes
                        .extend(points.chunks_exact(width).flat_map(|point| tree.homes([point])));
                } else {
                    found_homes.extend(slots.map(|slot| self.homes[row(slot)]));
                }
                points
            }
        };
        let homes = &found_homes[..];
        let (points, mut served) = (&points[..], Vec::new());
        if self.in_packets {
            served =
                self.search_packets(Placed { points, homes, served: &[], sieve, collectors }, job)?;
            if !served.contains(&false) {
                return Ok(());
            }
        }
        walk::search(tree, Placed { points, homes, served: &served, sieve, collectors }, None, job)
            .map(drop)
    }
}

impl<T: Element> KdTree<T> {
    /// Offers the sums and places that a packet found, unless they may not be all that is needed.
    #[inline(always)]
    fn offer_found<S: Isa>(
        &self,
        simd: S,
        norm: impl Formula,
        query: &[f64],
        found: impl Iterator<Item = (f64, usize)>,
        collector: &mut Collector,
        spare: &mut Vec<f64>,
    ) -> bool {
        collector.expect_final();
        let (is_norm, mut farthest, mut largest_sum) = (self.metric.is_norm, 0.0, 0.0);
        for (rank, (sum, place)) in found.enumerate() {
            let mut distance = if is_norm { norm.finish(sum) } else { f64::NAN };
            if distance.is_nan() {
                distance = self.precise_distance(simd, query, sum, place, spare);
                if !is_norm && rank < collector.rows_needed() {
                    (farthest, largest_sum) = (distance.max(farthest), sum.max(largest_sum));
                }
            }
            collector.offer_one(simd, distance, self.rows[place]);
        }
        // Where sums only bound distances, the nearest by sum may not be the nearest.
        let covered = largest_sum * (1.0 + 1e-6) + 0.1 * f64::from(LEAST_SLACK);
        let is_short =
            !is_norm && norm.sum_bound(self.metric.pruning_radius(query, farthest)) > covered;
        if is_short {
            collector.restart(collector.bound());
        }
        !is_short
    }

    /// The leaves that `N` points fall in. Several descend at once, to overlap their waits.
    #[inline(always)]
    pub(super) fn homes<const N: usize>(&self, points: [&[f64]; N]) -> [u32; N] {
        let (mut nodes, splits) = ([1; N], &self.splits[..]);
        for _ in 0..self.shape.depth {
            for (node, point) in nodes.iter_mut().zip(&points) {
                let split = splits[*node];
                *node = 2 * *node + usize::from(point[split.axis as usize] >= split.value);
            }
        }
        nodes.map(|node| (node - self.shape.leaves()) as u32)
    }

    /// Orders queries by the leaf they fall in, so that each finds its part of the tree in cache.
    /// Returns the query in each slot, and each query's leaf.
    fn schedule(&self, queries: Points, job: &Job) -> Result<(Vec<u32>, Vec<u32>)> {
        let (count, width) = (queries.matrix.rows(), self.width);
        let mut homes = filled(0, count)?;
        let size = (1usize << 13).div_ceil(width).next_multiple_of(8);
        let threads = job.threads_for((count * (self.shape.depth + width)) as f64);
        job.for_each(threads, homes.chunks_mut(size).enumerate(), |(task, homes)| {
            let rows = task * size..task * size + homes.len();
            let points = place(queries, &self.options.periods, rows, job.level)?;
            for (homes, points) in homes.chunks_mut(8).zip(points.chunks(8 * width)) {
                let point = |lane: usize| &points[lane.min(homes.len() - 1) * width..][..width];
                let found = self.homes::<8>(std::array::from_fn(point));
                homes.copy_from_slice(&found[..homes.len()]);
            }
            Ok(())
        })?;
        // A counting sort, on as many leading bits as there are queries to tell apart.
        let shift = self.shape.depth.saturating_sub(count.ilog2().min(16) as usize);
        let mut ends = filled(0, self.shape.leaves() >> shift)?;
        let mut order = filled(0, count)?;
        let keyed = homes.iter().zip(0..).map(|(&home, query)| (home >> shift, query));
        counting_sort(keyed, &mut ends, |slot, query| order[slot] = query);
        Ok((order, homes))
    }
}
