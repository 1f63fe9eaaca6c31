//! The index whose distances come from the caller: in a table, in a graph or from a function.

use super::{Batch, Index, Info, Plan, Queries, Sharing, Task};
use crate::collect::{Collector, Request};
use crate::data::{Domain, StoredRows};
use crate::prelude::*;
use crate::select::{GROUP, first_lanes};

/// Fills in the distances from one of the queries to every row. NaN stands for none.
pub type Measure = Box<dyn Fn(Queries, usize, &mut [f64]) -> Result<()> + Send + Sync>;

pub struct ExternalDistances {
    rows: StoredRows,
    /// Without a function, the rows are the distances between the training rows, and a query is its
    /// distances to those. Sparse ones are a graph, in which only the stored entries are
    /// neighbours.
    measure: Option<Measure>,
    domain: Domain<'static>,
}

impl ExternalDistances {
    /// Checks a table or a graph. A table is copied.
    pub fn precomputed(mut rows: StoredRows, job: &Job) -> Result<Self> {
        let domain = Domain { has_negatives: false, ..Domain::up_to(f64::MAX) };
        match &mut rows {
            StoredRows::Dense(table) => *table = domain.copy(table.matrix(), job)?,
            StoredRows::Sparse(graph) => domain.check_sparse(graph, job)?,
        }
        let shape = Queries::from(&rows).shape().unwrap_or_default();
        ensure!(
            shape.0 == shape.1,
            "Precomputed matrix must be square, but X has the shape {shape:?}"
        );
        Ok(Self { rows, measure: None, domain })
    }

    pub fn measured(rows: StoredRows, by: Measure, has_missing: bool, job: &Job) -> Result<Self> {
        let domain = Domain { has_missing, ..Domain::up_to(f64::MAX) };
        Queries::from(&rows).check(domain, job)?;
        Ok(Self { rows, measure: Some(by), domain })
    }
}

impl Index for ExternalDistances {
    fn info(&self) -> Info {
        let (rows, width) = Queries::from(&self.rows).shape().unwrap_or_default();
        let usual = Info::new(rows, width, self.domain, self.measure.is_some());
        Info { needs_own_rows: true, shortage, ..usual }
    }

    fn rows(&self) -> Result<StoredRows> {
        Ok(self.rows.clone())
    }

    fn batch<'a>(&'a self, request: Request<'a>, _: &Job) -> Result<Box<dyn Batch + 'a>> {
        Ok(Box::new(ExternalBatch { index: self, queries: request.queries }))
    }
}

/// In scikit-learn's words, which programs match.
fn shortage(k: usize, found: usize) -> String {
    format!(
        "{k} neighbors per samples are required, but some samples have only {found}. Decrease \
         the number of neighbors used or recompute the graph with more neighbors."
    )
}

/// A query's rows, unless they are all, and their distances.
type Distances<'a> = (Option<&'a [u32]>, &'a [f64]);

struct ExternalBatch<'a> {
    index: &'a ExternalDistances,
    queries: Queries<'a>,
}

impl ExternalBatch<'_> {
    /// `table` is scratch space.
    fn distances<'a>(&'a self, query: usize, table: &'a mut Vec<f64>) -> Result<Distances<'a>> {
        match (&self.index.measure, self.queries) {
            (Some(measure), queries) => {
                table.resize(self.index.info().rows, 0.0);
                measure(queries, query, table)?;
            }
            (_, Queries::Sparse(graph)) => {
                return Ok((Some(graph.row(query).0), graph.row(query).1));
            }
            (_, Queries::Dense(matrix)) => {
                table.resize(matrix.width(), 0.0);
                matrix.read(query, table);
            }
            (_, Queries::Training) => unreachable!("see `needs_own_rows`"),
        }
        Ok((None, table))
    }
}

impl Batch for ExternalBatch<'_> {
    fn plan(&self) -> Plan<'_> {
        let rows = self.index.info().rows as f64;
        let (nanoseconds, sharing) = match (&self.index.measure, self.queries) {
            // The caller's function may not be safe on other threads.
            (Some(_), _) => (1000.0 * rows, Sharing::Nothing),
            (_, Queries::Sparse(graph)) => {
                (100.0 + 5.0 * (graph.values.len() / graph.rows()) as f64, Sharing::Queries)
            }
            _ => (100.0 + 0.5 * rows, Sharing::Queries),
        };
        let block = ((1e6 / nanoseconds) as usize).clamp(1, 64);
        Plan { order: None, block, nanoseconds, sharing }
    }

    fn search(&self, task: Task, collectors: &mut [Collector], job: &Job) -> Result<()> {
        let mut table = Vec::new();
        for (query, collector) in task.slots.zip(collectors) {
            let (columns, distances) = self.distances(query, &mut table)?;
            dispatch!(job.level, |simd| {
                for (group, start) in distances.chunks(GROUP).zip((0..).step_by(GROUP)) {
                    let mut values = [0.0; GROUP];
                    for (out, &value) in values.iter_mut().zip(group) {
                        *out = if value.is_nan() { f64::INFINITY } else { value + 0.0 };
                    }
                    let mut rows: [u32; GROUP] = std::array::from_fn(|lane| (start + lane) as u32);
                    if let Some(columns) = columns {
                        rows[..group.len()].copy_from_slice(&columns[start..][..group.len()]);
                    }
                    collector.offer(simd, (&values, &rows), first_lanes(group.len()), false);
                }
            });
        }
        Ok(())
    }
}
