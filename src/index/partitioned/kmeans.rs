//! The rows of each bucket, and Lloyd's k-means with each row's choice limited to its own buckets.

use crate::data::{Buffer, filled};
use crate::error::Result;
use crate::metric::formula::{Euclidean, Formula};
use crate::metric::{Bound, Norm, Points, Role};
use crate::parallel::Job;
use crate::select::counting_sort;
use crate::simd::*;

/// Rows of a bucket that its centroid is taken from.
const CENTROID_ROWS: usize = 192;
/// Rounds in which rows choose their buckets and the centroids follow. All but the last use a sample.
const ROUNDS: usize = 3;
const SAMPLE_FOR_EACH_BUCKET: usize = 24;

pub struct InvertedLists {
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

impl InvertedLists {
    /// Each list of `homes` has a bucket for every `step`-th row.
    pub fn new(homes: &[Vec<u32>], step: usize, count: usize, job: &Job) -> Result<Self> {
        job.check()?;
        let (mut starts, mut rows) =
            (filled(0, count + 1)?, filled(0, homes.len() * homes[0].len())?);
        let keyed = homes.iter().flat_map(|list| list.iter().copied().zip(0..));
        counting_sort(keyed, &mut starts[1..], |slot, number: u32| {
            rows[slot] = number * step as u32
        });
        Ok(Self { rows, starts })
    }

    /// An empty bucket keeps its `earlier` centroid, if it has one.
    pub fn clusters(
        &self,
        points: Points,
        earlier: Option<Clusters>,
        job: &Job,
    ) -> Result<Clusters> {
        let (axes, count) = (points.axes(), self.starts.len() - 1);
        let mut clusters = match earlier {
            Some(clusters) => clusters,
            None => {
                Clusters { centroids: Buffer::zeroed(count * axes)?, spreads: filled(0.0, count)? }
            }
        };
        let tasks = clusters
            .centroids
            .chunks_mut(16 * axes)
            .zip(clusters.spreads.chunks_mut(16))
            .enumerate();
        job.for_each(
            job.threads_for(0.2 * (self.rows.len() * axes) as f64),
            tasks,
            |(task, (centroids, spreads))| {
                let (mut point, mut leads) = (vec![0.0; points.width()], vec![0.0; axes]);
                for ((ends, centroid), spread) in
                    self.starts[16 * task..].windows(2).zip(centroids.chunks_mut(axes)).zip(spreads)
                {
                    let rows = &self.rows[ends[0] as usize..ends[1] as usize];
                    if !rows.is_empty() {
                        *spread = dispatch!(job.level, |simd| summarise(
                            simd, points, rows, centroid, &mut point, &mut leads
                        ));
                    }
                }
                Ok(())
            },
        )?;
        Ok(clusters)
    }
}

/// Sets the centroid of some rows, and returns their spread.
#[inline(always)]
fn summarise<S: Isa>(
    simd: S,
    points: Points,
    rows: &[u32],
    centroid: &mut [f64],
    point: &mut [f64],
    leads: &mut [f64],
) -> f64 {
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
            for ((centroid, lead), &value) in centroid.iter_mut().zip(leads.iter_mut()).zip(&*point)
            {
                *centroid = if *lead == 0.0 { value } else { *centroid };
                *lead += if *centroid == value { 1.0 } else { -1.0 };
            }
        } else {
            centroid
                .iter_mut()
                .zip(&*point)
                .for_each(|(centroid, value)| *centroid += share * value);
        }
    }
    let mut spread = 0.0;
    for &row in
        rows.iter().step_by(step).filter(|_| points.metric.bound == Bound::Norm(Norm::Euclidean))
    {
        points.read(simd, row as usize, point, Role::Row);
        spread += share * Euclidean.along_row(simd, centroid, point);
    }
    spread
}

/// Of each row's `homes`, keeps the two with the nearest centroids, the nearer first.
pub fn keep_nearest(
    homes: &[Vec<u32>],
    mut clusters: Clusters,
    points: Points,
    job: &Job,
) -> Result<(Vec<Vec<u32>>, Clusters)> {
    let (rows, axes, count) = (points.matrix.rows(), points.axes(), clusters.spreads.len());
    let mut kept = Vec::new();
    for round in 1..=ROUNDS {
        let step =
            if round < ROUNDS { (rows / (SAMPLE_FOR_EACH_BUCKET * count)).max(1) } else { 1 };
        let (mut first, mut second) =
            (filled(0, rows.div_ceil(step))?, filled(0, rows.div_ceil(step))?);
        let (size, centroids) = ((1usize << 16).div_ceil(axes), &clusters.centroids[..]);
        let threads = job.threads_for(0.2 * (first.len() * homes.len() * axes) as f64);
        job.for_each(
            threads,
            first.chunks_mut(size).zip(second.chunks_mut(size)).enumerate(),
            |(task, (first, second))| {
                let mut point = vec![0.0; points.width()];
                dispatch!(job.level, |simd| {
                    for ((row, first), second) in
                        (task * size * step..).step_by(step).zip(first).zip(second)
                    {
                        points.read(simd, row, &mut point, Role::Row);
                        let mut best = [u64::MAX; 2];
                        for bucket in homes.iter().map(|list| list[row]) {
                            let square = Euclidean.along_row(
                                simd,
                                &centroids[bucket as usize * axes..][..axes],
                                &point,
                            );
                            let entry = square.to_bits() & !0xffff_ffff | u64::from(bucket);
                            best = [best[0].min(entry), best[1].min(best[0].max(entry))];
                        }
                        (*first, *second) = (best[0] as u32, best[1] as u32);
                    }
                });
                Ok(())
            },
        )?;
        kept = vec![first, second];
        kept.truncate(homes.len());
        clusters =
            InvertedLists::new(&kept, step, count, job)?.clusters(points, Some(clusters), job)?;
    }
    Ok((kept, clusters))
}
