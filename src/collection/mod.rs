//! An index that grows, by the Bentley–Saxe method.
//!
//! The rows lie in *segments* of falling size, each a whole index. New rows join the smallest few
//! in a new segment, so each row is rebuilt a number of times that grows with the logarithm of the
//! whole. A collection never changes: growing makes another, which shares the large segments.

mod batch;

use std::any::Any;
use std::sync::Arc;

use batch::SegmentBatch;

use crate::collect::Request;
use crate::data::{NO_ROW, StoredRows};
use crate::index::inverted::Inverted;
use crate::index::{Batch, FilteredWork, Index, Info, Queries, Segment, restricted};
use crate::metric::SparseMetric;
use crate::prelude::*;

/// Each segment is at least this many times the next.
const RATIO: usize = 4;
/// A segment this small is quicker to rebuild than to search apart.
const SMALL: usize = 128;

#[derive(Clone)]
pub struct Collection {
    /// Under one metric, and at least one. Each one's rows follow those of the one before.
    segments: Vec<Segment>,
    rows: usize,
}

impl Collection {
    pub fn of(segment: Segment) -> Self {
        Self { rows: segment.info().rows, segments: vec![segment] }
    }

    /// The only segment, or else the collection itself.
    pub fn simplest(&self) -> Segment {
        if let [only] = &self.segments[..] { Arc::clone(only) } else { Arc::new(self.clone()) }
    }

    pub fn sizes(&self) -> Vec<usize> {
        self.segments.iter().map(|segment| segment.info().rows).collect()
    }

    /// How much work a row is to index, counted in dense values.
    pub fn row_size(&self) -> usize {
        let first = &self.segments[0];
        as_inverted(first).map_or_else(|| first.info().width, |index| 8 * index.mean_entries())
    }

    pub fn segments(&self) -> &[Segment] {
        &self.segments
    }

    /// How many segments stay as they are when `more` rows come. The first `pinned` always do, and
    /// so do those that would take the new segment past `most` rows.
    pub fn segments_to_keep(&self, mut more: usize, pinned: usize, most: usize) -> usize {
        let (sizes, mut count) = (self.sizes(), self.segments.len());
        let joins =
            |size: usize, more: usize| size < SMALL.max(RATIO * more) && size + more <= most;
        while count > pinned && joins(sizes[count - 1], more) {
            count -= 1;
            more += sizes[count];
        }
        count
    }

    /// The rows of the segments after the first `kept`, and then any `more`.
    pub fn rows_after(&self, kept: usize, more: Option<StoredRows>) -> Result<StoredRows> {
        let own = self.segments.iter().skip(kept).map(|segment| segment.rows());
        StoredRows::join(&own.chain(more.map(Ok)).collect::<Result<Vec<_>>>()?)
    }

    /// The same sparse rows, under a metric that has learnt from other documents.
    pub fn rescored(&self, metric: &SparseMetric) -> Result<Self> {
        let each = self.segments.iter().map(|segment| {
            let own = as_inverted(segment).ok_or_else(|| invalid("the rows must be sparse"))?;
            Ok(Arc::new(own.rescored(metric.clone())) as Segment)
        });
        Ok(Self { segments: each.collect::<Result<_>>()?, rows: self.rows })
    }

    /// Each segment, with those of some ascending rows that it has, as it numbers them.
    fn split<'a>(&'a self, mut rows: &'a [u32]) -> impl Iterator<Item = (&'a Segment, Vec<u32>)> {
        let mut end = 0;
        self.segments.iter().map(move |segment| {
            let start = end;
            end += segment.info().rows as u32;
            let own = rows.split_off(..rows.partition_point(|&row| row < end)).unwrap_or_default();
            (segment, own.iter().map(|row| row - start).collect())
        })
    }

    /// The first `kept` segments, and then those of `later` but its first `skipped`.
    pub fn followed_by(&self, kept: usize, later: &Self, skipped: usize) -> Result<Self> {
        let segments = Vec::from_iter(
            self.segments.iter().take(kept).chain(later.segments.iter().skip(skipped)).cloned(),
        );
        ensure!(!segments.is_empty(), "there must be a segment");
        let widths = segments.iter().map(|segment| segment.info().width);
        // Sparse rows alone can be read as if they were wider.
        let may_widen = segments.iter().all(|segment| as_inverted(segment).is_some());
        let fit = widths.is_sorted_by(|a, b| a == b || (may_widen && a < b));
        ensure!(fit, "the segments must have the same columns");
        let rows = segments.iter().map(|segment| segment.info().rows).sum();
        ensure!(rows < NO_ROW as usize, "that makes {rows} rows; the limit is {}", NO_ROW - 1);
        Ok(Self { segments, rows })
    }
}

fn as_inverted(segment: &Segment) -> Option<&Inverted> {
    (&**segment as &dyn Any).downcast_ref()
}

impl Index for Collection {
    fn info(&self) -> Info {
        let first = self.segments[0].info();
        let width = self.segments[self.segments.len() - 1].info().width;
        Info { rows: self.rows, width, needs_own_rows: true, ..first }
    }

    fn rows(&self) -> Result<StoredRows> {
        self.rows_after(0, None)
    }

    fn take(&self, rows: &[u32], job: &Job) -> Result<StoredRows> {
        let parts = self.split(rows).map(|(segment, rows)| segment.take(&rows, job));
        StoredRows::join(&parts.collect::<Result<Vec<_>>>()?)
    }

    fn distances(
        &self,
        queries: Queries,
        pairs: &[[u32; 2]],
        out: &mut [f64],
        job: &Job,
    ) -> Result<()> {
        let mut start = 0;
        for segment in &self.segments {
            let rows = start..start + segment.info().rows as u32;
            let is_own = |pair: &[u32; 2]| rows.contains(&pair[1]);
            let own =
                pairs.iter().filter(|pair| is_own(pair)).map(|&[query, row]| [query, row - start]);
            let own = Vec::from_iter(own);
            let mut found = vec![0.0; own.len()];
            segment.distances(queries, &own, &mut found, job)?;
            let outs = out.iter_mut().zip(pairs).filter(|(_, pair)| is_own(pair));
            outs.zip(found).for_each(|((out, _), distance)| *out = distance);
            start = rows.end;
        }
        Ok(())
    }

    fn warm(&self, job: &Job) -> Result<()> {
        self.segments.iter().try_for_each(|segment| segment.warm(job))
    }

    fn restricting_pays(&self, work: FilteredWork) -> bool {
        self.segments[0].restricting_pays(work)
    }

    fn only(self: Arc<Self>, rows: &[u32], job: &Job) -> Result<Option<Segment>> {
        let segments = self.split(rows).map(|(segment, rows)| restricted(segment, &rows, job));
        Ok(Some(Arc::new(Self { segments: segments.collect::<Result<_>>()?, rows: self.rows })))
    }

    fn batch<'a>(&'a self, request: Request<'a>, job: &Job) -> Result<Box<dyn Batch + 'a>> {
        let first = self.segments[0].batch(request, job)?;
        Ok(Box::new(SegmentBatch { collection: self, request, first }))
    }
}
