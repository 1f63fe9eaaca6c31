//! The rows of each bucket, and Lloyd's k-means with each row's choice limited to its own buckets.

use crate::metric::formula::{Euclidean, Formula};
use crate::metric::{Bound, Norm, Points, Role};
use crate::prelude::*;
use crate::select::counting_sort;

/// Rows of a bucket that its centroid is taken from.
const CENTROID_ROWS: usize = 192;
/// Rounds in which rows choose their buckets and the centroids follow. All but the last use a
/// sample.
const ROUNDS: usize = 3;
const SAMPLE_FOR_EACH_BUCKET: usize = 24;

/// For each table, each row's bucket.
pub type Homes = Vec<Vec<u32>>;

/// The inverted lists.
pub struct Lists {
    /// The rows of each bucket in turn.
    pub rows: Vec<u32>,
    pub starts: Vec<u32>,
}

pub struct Clusters {
    /// The mean of each bucket's points, or for categories their majority.
    pub centroids: Buffer<f64>,
    /// Their mean squared distance from it, under Euclid's norm alone.
    pub spreads: Vec<f64>,
}

/// The number of rows in each of `count` buckets. Each list of `homes` has a bucket for each row.
pub fn sizes(homes: &[Vec<u32>], count: usize) -> Result<Vec<u32>> {
    let mut sizes = filled(0, count)?;
    homes.iter().flatten().for_each(|&bucket| sizes[bucket as usize] += 1);
    Ok(sizes)
}

impl Lists {
    /// Each list of `homes` has a bucket for every `step`-th row.
    pub fn new(homes: &[Vec<u32>], step: usize, count: usize, job: &Job) -> Result<Self> {
        job.check()?;
        let (mut starts, mut rows) =
            (filled(0, count + 1)?, filled(0, homes.len() * homes[0].len())?);
        let keyed = homes.iter().flat_map(|list| list.iter().copied().zip(0..));
        counting_sort(keyed, &mut starts[1..], |slot, at: u32| rows[slot] = at * step as u32);
        Ok(Self { rows, starts })
    }

    /// Moves each centroid to its bucket's rows. An empty bucket's stays where it is.
    pub fn centre(&self, clusters: &mut Clusters, points: Points, job: &Job) -> Result<()> {
        let (axes, Clusters { centroids, spreads }) = (points.axes(), clusters);
        let tasks = centroids.chunks_mut(16 * axes).zip(spreads.chunks_mut(16)).enumerate();
        let threads = job.threads_for(0.2 * (self.rows.len() * axes) as f64);
        job.for_each(threads, tasks, |(task, (centroids, spreads))| {
            let mut spare = vec![0.0; points.width() + axes];
            let buckets = self.starts[16 * task..].windows(2).zip(centroids.chunks_mut(axes));
            for ((ends, centroid), spread) in
                buckets.zip(spreads).filter(|(at, _)| at.0[0] < at.0[1])
            {
                let rows = &self.rows[ends[0] as usize..ends[1] as usize];
                *spread = dispatch!(job.level, |simd| summarise(
                    simd, points, rows, centroid, &mut spare
                ));
            }
            Ok(())
        })
    }
}

/// Sets the centroid of some rows, and returns their spread.
#[inline(always)]
fn summarise(
    simd: impl Isa,
    points: Points,
    rows: &[u32],
    centroid: &mut [f64],
    spare: &mut [f64],
) -> f64 {
    let (point, leads) = spare.split_at_mut(points.width());
    let step = rows.len().div_ceil(CENTROID_ROWS);
    let share = (rows.len().div_ceil(step) as f64).recip();
    centroid.fill(0.0);
    leads.fill(0.0);
    for at in (0..rows.len()).step_by(step) {
        if let Some(&later) = rows.get(at + 4 * step) {
            points.matrix.prefetch(later as usize);
        }
        points.read(simd, rows[at] as usize, point, Role::Row);
        if points.metric.bound == Bound::Mismatches {
            // Boyer and Moore's vote.
            for ((centroid, lead), &value) in centroid.iter_mut().zip(&mut *leads).zip(&*point) {
                *centroid = if *lead == 0.0 { value } else { *centroid };
                *lead += if *centroid == value { 1.0 } else { -1.0 };
            }
        } else {
            centroid.iter_mut().zip(&*point).for_each(|(sum, value)| *sum += share * value);
        }
    }
    let (mut spread, has_spread) = (0.0, points.metric.bound == Bound::Norm(Norm::Euclidean));
    for &row in rows.iter().step_by(step).filter(|_| has_spread) {
        points.read(simd, row as usize, point, Role::Row);
        spread += share * Euclidean.along_row(simd, centroid, point);
    }
    spread
}

/// Of each row's `homes`, keeps the two with the nearest centroids, the nearer first.
pub fn assign(homes: &Homes, clusters: &mut Clusters, points: Points, job: &Job) -> Result<Homes> {
    let (rows, axes, count) = (points.matrix.rows(), points.axes(), clusters.spreads.len());
    let mut kept = Vec::new();
    for round in 1..=ROUNDS {
        let step =
            if round < ROUNDS { (rows / (SAMPLE_FOR_EACH_BUCKET * count)).max(1) } else { 1 };
        let (mut first, mut second) =
            (filled(0, rows.div_ceil(step))?, filled(0, rows.div_ceil(step))?);
        let (size, centroids) = ((1usize << 16).div_ceil(axes), &clusters.centroids[..]);
        let threads = job.threads_for(0.2 * (first.len() * homes.len() * axes) as f64);
        let tasks = first.chunks_mut(size).zip(second.chunks_mut(size)).enumerate();
        job.for_each(threads, tasks, |(task, (first, second))| {
            let mut point = vec![0.0; points.width()];
            dispatch!(job.level, |simd| {
                let rows = (task * size * step..).step_by(step);
                for ((row, first), second) in rows.zip(first).zip(second) {
                    points.read(simd, row, &mut point, Role::Row);
                    let mut best = [u64::MAX; 2];
                    for bucket in homes.iter().map(|list| list[row]) {
                        let centroid = &centroids[bucket as usize * axes..][..axes];
                        let square = Euclidean.along_row(simd, centroid, &point);
                        let entry = square.to_bits() & !0xffff_ffff | u64::from(bucket);
                        best = [best[0].min(entry), best[1].min(best[0].max(entry))];
                    }
                    (*first, *second) = (best[0] as u32, best[1] as u32);
                }
            });
            Ok(())
        })?;
        kept = vec![first, second];
        kept.truncate(homes.len());
        Lists::new(&kept, step, count, job)?.centre(clusters, points, job)?;
    }
    Ok(kept)
}
