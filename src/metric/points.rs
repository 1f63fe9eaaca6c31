//! Rows as a metric sees them.

use super::{Distance, Form, Metric, Role, Source, with_kind};
use crate::data::{Matrix, ScanOrder, with_common_values};
use crate::prelude::*;

/// A matrix whose rows are prepared as they are read.
#[derive(Clone, Copy)]
pub struct Points<'a> {
    pub matrix: Matrix<'a>,
    pub metric: &'a Metric,
}

/// Points in the order in which they are scanned. A *place* is a position in that order.
#[derive(Clone, Copy)]
pub struct Table<'a> {
    pub points: Points<'a>,
    pub order: &'a ScanOrder,
}

impl Points<'_> {
    /// The length of a point.
    #[inline(always)]
    pub fn width(self) -> usize {
        self.metric.layout.width
    }

    /// How many of a point's coordinates indexes prune by.
    #[inline(always)]
    pub fn axes(self) -> usize {
        self.metric.layout.axes
    }

    #[inline(always)]
    pub fn read<S: Isa>(self, simd: S, row: usize, point: &mut [f64], role: Role) {
        let tail = self.metric.layout.tail;
        match (self.metric.form, role) {
            (Form::Row, _) | (Form::RowAsTail, Role::Tail) => {
                self.matrix.read(row, &mut point[tail..])
            }
            _ => self.prepare(simd, row, point, role),
        }
    }

    fn prepare<S: Isa>(self, simd: S, row: usize, point: &mut [f64], role: Role) {
        let Self { matrix, metric } = self;
        let source = Source { matrix, row, role, largest_size: metric.largest_size };
        let point = &mut point[..self.width()];
        outlined!(simd, with_kind!(metric, |kind| kind.prepare(simd, source, point)))
    }

    /// The points of some rows, end to end.
    pub fn gather(
        self,
        level: Level,
        rows: impl ExactSizeIterator<Item = usize>,
        role: Role,
    ) -> Result<Vec<f64>> {
        let mut points = filled(0.0, rows.len() * self.width())?;
        dispatch!(level, |simd| {
            for (row, point) in rows.zip(points.chunks_exact_mut(self.width())) {
                self.read(simd, row, point, role);
            }
        });
        Ok(points)
    }

    /// A rough time for [`Points::distance`], in nanoseconds.
    pub fn distance_cost(self) -> f64 {
        let passes = if self.metric.form == Form::BoundOnly { self.axes() } else { 2 };
        5.0 + self.metric.column_cost * (passes * self.matrix.width()) as f64
    }

    fn widened<S: Isa>(self, simd: S, row: usize, spare: &mut [f64]) -> &[f64] {
        outlined!(simd, self.matrix.read(row, spare));
        &spare[..self.matrix.width()]
    }

    /// The distance from a query's point to a row. `spare` is scratch space for one point.
    #[inline(always)]
    pub fn distance<S: Isa>(self, simd: S, query: &[f64], row: usize, spare: &mut [f64]) -> f64 {
        let (Self { matrix, metric }, tail) = (self, self.metric.layout.tail);
        let (query, own) = (&query[tail..], row * matrix.width()..(row + 1) * matrix.width());
        match metric.form {
            Form::Row | Form::RowAsTail => with_common_values!(
                matrix,
                |values| metric.distance(simd, query, &values[own]),
                metric.distance(simd, query, self.widened(simd, row, spare))
            ),
            Form::BoundOnly => with_common_values!(
                matrix,
                |values| metric.precise_distance(simd, query, &values[own]),
                metric.precise_distance(simd, query, self.widened(simd, row, spare))
            ),
            Form::Prepared => {
                self.prepare(simd, row, spare, Role::Tail);
                metric.distance(simd, query, &spare[tail..])
            }
        }
    }
}

impl Table<'_> {
    /// Reads the point at a place, as part of a run of places.
    #[inline(always)]
    pub fn read<S: Isa>(self, simd: S, place: usize, point: &mut [f64], role: Role) {
        const AHEAD: usize = 8;
        if self.order.is_scattered() && place + AHEAD < self.order.len() {
            self.points.matrix.prefetch(self.order.row(place + AHEAD));
        }
        self.points.read(simd, self.order.row(place), point, role);
    }
}

impl Metric {
    /// The metric that an index of these rows needs, unless it is that already. The rows need not
    /// have been checked.
    pub fn fitted(&self, matrix: Matrix, job: &Job) -> Result<Self> {
        let mut fitted = self.clone();
        if self.needs_largest_size && self.largest_size.is_infinite() {
            let (rows, width) = (matrix.rows(), matrix.width());
            let (size, threads) =
                (65_536usize.div_ceil(width), job.threads_for(0.5 * (rows * width) as f64));
            let sizes = job.map(threads, rows.div_ceil(size), |task| {
                let mut values = vec![0.0; width];
                let sizes = (task * size..rows.min((task + 1) * size)).map(|row| {
                    dispatch!(job.level, |simd| {
                        matrix.read(row, &mut values);
                        with_kind!(self, |kind| kind.row_size(simd, &mut values))
                    })
                });
                Ok(sizes.fold(0.0, f64::max))
            })?;
            fitted.largest_size = sizes.into_iter().fold(0.0, f64::max);
        }
        Ok(fitted)
    }

    /// Whether a metric that has been [fitted](Metric::fitted) suits these other rows too.
    pub fn has_room_for(&self, matrix: Matrix, job: &Job) -> Result<bool> {
        let own = self.with_largest_size(f64::INFINITY).fitted(matrix, job)?;
        Ok(own.largest_size <= self.largest_size)
    }

    pub fn with_largest_size(&self, size: f64) -> Self {
        let mut metric = self.clone();
        metric.largest_size = size;
        metric
    }

    /// See [`Distance::for_scanning`].
    pub fn for_scanning(self, rows: Matrix) -> Self {
        with_kind!(self, |kind| kind.for_scanning(rows)).unwrap_or(self)
    }
}
