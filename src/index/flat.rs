//! Brute force: the index that looks at every row.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::{Batch, FilteredWork, Index, Info, Plan, Queries, Segment, Sharing, Task, by_query};
use crate::collect::{Collector, Request};
use crate::data::built::{Export, Import};
use crate::data::{Matrix, Rows, ScanOrder, StoredRows};
use crate::metric::{Bound, Metric, Points, Role, Table};
use crate::parallel::Lazy;
use crate::prelude::*;
use crate::scan::{self, Codes};

/// Packing costs about as much as this many queries without it.
const QUERIES_BEFORE_PACKING: usize = 3;

/// Up to this size, borrowed rows get all that owned ones do.
const LARGE_BYTES: usize = 16 << 20;
/// The most memory for each row while repeated rows are being found.
const DUPLICATE_BYTES: usize = 96;

pub struct Flat {
    rows: Arc<dyn Rows>,
    metric: Metric,
    /// The rows to look at.
    listed: ScanOrder,
    /// If those are only some, the index of all.
    whole: Option<Arc<Self>>,
    queries_seen: AtomicUsize,
    packed: Lazy<(ScanOrder, Codes)>,
}

impl Flat {
    /// `rows` must have been checked against the metric's domain.
    pub fn new(rows: Arc<dyn Rows>, metric: Metric) -> Self {
        let listed = ScanOrder::in_order(rows.matrix().rows());
        let metric = metric.for_scanning(rows.matrix());
        Self { rows, metric, listed, whole: None, queries_seen: 0.into(), packed: Lazy::default() }
    }

    /// The reverse of [`Index::export`]. The `metric` need not have been fitted.
    pub fn import(rows: Arc<dyn Rows>, metric: &Metric, from: &mut Import) -> Result<Self> {
        let [size] = from.take_array("largest_size")?;
        let mut flat = Self::new(rows, metric.with_largest_size(size));
        if from.has("codes.order") {
            let order = ScanOrder::import("codes", flat.matrix().rows(), from)?;
            let points = Points { matrix: flat.matrix(), metric: &flat.metric };
            let codes = Codes::import("codes", Table { points, order: &order }, from)?;
            flat.packed = (order, codes).into();
        }
        Ok(flat)
    }

    pub fn largest_size(&self) -> f64 {
        self.metric.largest_size
    }

    /// See [`Index::only`].
    pub fn restricted(self: Arc<Self>, rows: &[u32]) -> Result<Self> {
        let mut listed = filled(0, rows.len())?;
        listed.copy_from_slice(rows);
        let (listed, metric) = (ScanOrder::listed(listed, rows.len()), self.metric.clone());
        let (rows, (queries_seen, packed)) = (Arc::clone(&self.rows), Default::default());
        Ok(Self { rows, metric, listed, whole: Some(self), queries_seen, packed })
    }

    /// The rows of a restricted index.
    pub fn listed(&self) -> &[u32] {
        self.listed.rows()
    }

    pub fn matrix(&self) -> Matrix<'_> {
        self.rows.matrix()
    }

    /// Searches for some rows, given end to end, on this thread.
    pub fn search_rows(&self, rows: &[f64], collectors: &mut [Collector], job: &Job) -> Result<()> {
        let queries = Queries::Dense(Matrix::new(rows, self.matrix().width()));
        let batch = self.batch(Request { queries, ..collectors[0].goal().into() }, job)?;
        batch.search(Task::whole(0..collectors.len()), collectors, job)
    }

    /// The order and the codes of the rows, which are made on first use.
    pub fn pack(&self, job: &Job) -> Result<&(ScanOrder, Codes)> {
        self.packed.get_or_make(job, || {
            let points = Points { matrix: self.matrix(), metric: &self.metric };
            let count = points.matrix.rows();
            // Copying a few codes would read more memory than packing their rows does.
            let whole = self.whole.as_ref().filter(|_| 40 * self.listed.len() > count);
            if let Some((order, codes)) = whole.and_then(|whole| whole.packed.get()) {
                let (places, order) = order.only(self.listed.rows(), count)?;
                return Ok((order, codes.only(&places, job)?));
            }
            // Borrowed rows may be a file that memory can't hold, so each gets a share of its size.
            let (is_borrowed, row_bytes) =
                (self.rows.is_borrowed(), points.matrix.row_bytes(0).len());
            let is_large = is_borrowed && row_bytes * self.listed.len() > LARGE_BYTES;
            let affords = |bytes: usize| !is_large || 5 * bytes <= 2 * row_bytes;
            let is_bits = matches!(self.metric.bound, Bound::Bits(_));
            let code_bytes = points.axes() * if is_bits { 2 } else { 1 } + 12;
            // Duplicates are linked through a table that is as long as the whole index.
            let merges_duplicates = affords(DUPLICATE_BYTES) && 8 * self.listed.len() > count;
            let order =
                self.listed.prepared(points.matrix, !is_borrowed, merges_duplicates, job)?;
            let codes = Codes::new(Table { points, order: &order }, !affords(code_bytes), job)?;
            Ok((order, codes))
        })
    }
}

impl Index for Flat {
    fn info(&self) -> Info {
        let (metric, matrix) = (&self.metric, self.matrix());
        Info::new(matrix.rows(), matrix.width(), metric.domain, metric.is_signed)
    }

    fn rows(&self) -> Result<StoredRows> {
        Ok(StoredRows::Dense(Arc::clone(&self.rows)))
    }

    fn distances(
        &self,
        queries: Queries,
        pairs: &[[u32; 2]],
        out: &mut [f64],
        job: &Job,
    ) -> Result<()> {
        let points = Points { matrix: self.matrix(), metric: &self.metric };
        let queries = Points { matrix: queries.dense()?.unwrap_or(points.matrix), ..points };
        let (mut spare, mut ahead) = (vec![0.0; points.width()], pairs.iter().skip(4));
        for (query, each) in by_query(pairs, out) {
            let query = queries.gather(job.level, std::iter::once(query), Role::Query)?;
            dispatch!(job.level, |simd| {
                for (row, out) in each {
                    ahead.next().inspect(|pair| points.matrix.prefetch(pair[1] as usize));
                    *out = points.distance(simd, &query, row as usize, &mut spare);
                }
            });
        }
        Ok(())
    }

    fn warm(&self, job: &Job) -> Result<()> {
        let points = Points { matrix: self.matrix(), metric: &self.metric };
        if Codes::suit(points, self.listed.len(), 1) { self.pack(job).map(drop) } else { Ok(()) }
    }

    fn export<'a>(&'a self, out: &mut Export<'a>) {
        out.put_copy("largest_size", &[self.largest_size()]);
        if let Some((order, codes)) = self.packed.get().filter(|packed| !packed.1.is_streamed) {
            order.export("codes", out);
            codes.export("codes", out);
        }
    }

    fn restricting_pays(&self, work: FilteredWork) -> bool {
        work.favours_copied_codes()
    }

    fn only(self: Arc<Self>, rows: &[u32], _: &Job) -> Result<Option<Segment>> {
        Ok(Some(Arc::new(self.restricted(rows)?)))
    }

    fn batch<'a>(&'a self, request: Request<'a>, job: &Job) -> Result<Box<dyn Batch + 'a>> {
        let points = Points { matrix: self.matrix(), metric: &self.metric };
        let queries =
            Points { matrix: request.queries.dense()?.unwrap_or(points.matrix), ..points };
        let count = queries.matrix.rows();
        let seen = self.queries_seen.fetch_add(count, Relaxed).saturating_add(count);
        let mut batch = FlatBatch {
            table: Table { points, order: &self.listed },
            codes: None,
            queries,
            is_restricted: self.whole.is_some(),
        };
        let are_due = seen >= QUERIES_BEFORE_PACKING || self.packed.get().is_some();
        if are_due && Codes::suit(points, self.listed.len(), request.goal.k().unwrap_or(0)) {
            let (order, codes) = self.pack(job)?;
            (batch.table.order, batch.codes) = (order, Some(codes));
        }
        Ok(Box::new(batch))
    }
}

struct FlatBatch<'a> {
    table: Table<'a>,
    codes: Option<&'a Codes>,
    queries: Points<'a>,
    is_restricted: bool,
}

impl Batch for FlatBatch<'_> {
    fn plan(&self) -> Plan<'_> {
        let (rows, width) = (self.table.order.len(), self.table.points.width());
        // A lone query waits for memory, and the exact scan for arithmetic.
        let per_value =
            if self.codes.is_some() { 0.015 } else { self.table.points.metric.column_cost };
        let nanoseconds = 500.0 + per_value * (rows * (width + 12)) as f64;
        let block = ((1 << 19) / width).clamp(6, 504);
        Plan { order: None, block, nanoseconds, sharing: Sharing::QueriesOrRows }
    }

    fn search(&self, task: Task, collectors: &mut [Collector], job: &Job) -> Result<()> {
        if self.is_restricted && !self.table.order.has_duplicates() {
            collectors.iter_mut().for_each(|one| one.filter = one.filter.after_selection());
        }
        let queries = self.queries.gather(job.level, task.slots, Role::Query)?;
        let places = scan::part_of(self.table.order, task.part, task.parts);
        scan::scan(self.table, self.codes, places, &queries, collectors, job)
    }
}
