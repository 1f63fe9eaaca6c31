//! Taking in new rows and dropping removed ones, without dividing the space or tuning again.
//!
//! A new row goes into the buckets that a query for it would probe first, and the codes of the rows
//! that stay are copied. That is about ten times quicker than building anew.

use std::any::Any;
use std::sync::Arc;

use super::tune::Tuner;
use super::{Partitioned, Tables};
use crate::data::{NO_ROW, Rows};
use crate::index::{Flat, Index, Segment};
use crate::metric::{Points, Role};
use crate::prelude::*;

/// An index like `old` for other `rows`: first the ascending ones of its own that are `kept`, and
/// then any new ones. There is none if `old` has no buckets, or if they don't suit the new rows.
pub fn refresh(
    old: &dyn Index,
    kept: &[u32],
    rows: Arc<dyn Rows>,
    job: &Job,
) -> Result<Option<Segment>> {
    let Some(old) = (old as &dyn Any).downcast_ref::<Partitioned>() else { return Ok(None) };
    let (points, tables) = (Points { matrix: rows.matrix(), metric: &old.metric }, &old.tables);
    let (new, copies) = (kept.len()..points.matrix.rows(), tables.tuned.copies);
    let added = points.matrix.part(new.clone());
    if points.matrix.rows() * copies >= NO_ROW as usize || !old.metric.has_room_for(added, job)? {
        return Ok(None);
    }
    let mut homes = filled(0, new.len() * copies)?;
    let threads = job.threads_for(3000.0 * new.len() as f64);
    job.for_each(threads, homes.chunks_mut(240 * copies).enumerate(), |(task, homes)| {
        let own = (new.start + 240 * task..new.end).take(homes.len() / copies);
        let placed = points.gather(job.level, own, Role::Row)?;
        homes.copy_from_slice(&tables.choose(&placed, points.width(), copies, job)?);
        Ok(())
    })?;
    let mut numbers = filled(NO_ROW, old.info().rows)?;
    kept.iter().zip(0..).for_each(|(&row, number)| numbers[row as usize] = number);
    let arrivals =
        homes.iter().zip(0..).map(|(&bucket, at)| (bucket, (new.start + at / copies) as u32));
    let buckets = old.all_buckets.refreshed(&numbers, arrivals, points, &tables.centroids, job)?;
    let (exact, metric) =
        (Arc::new(Flat::new(Arc::clone(&rows), old.metric.clone())), old.metric.clone());
    let (homes, Tables { partition, centroids, target, tuned }) =
        (&buckets.homes(copies, new.end)?, &**tables);
    let tuner = Tuner { exact: &exact, points, partition, homes, centroids, target: *target };
    if !tuner.suits(tuned, new, job)? {
        return Ok(None);
    }
    let (tables, all_buckets) = (Arc::clone(tables), Arc::new(buckets));
    Ok(Some(Arc::new(Partitioned { exact, metric, tables, all_buckets, restricted: None })))
}
