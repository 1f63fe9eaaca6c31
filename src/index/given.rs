//! The index whose distances come from the caller: in a table, in a graph or from a function.

use std::ops::Range;
use std::sync::Arc;

use super::{Batch, Index, Part, Plan, Queries, Rules, Sharing};
use crate::collect::{Collector, Request};
use crate::data::{Domain, Rows, Sparse};
use crate::error::{Error, Result};
use crate::parallel::Job;
use crate::select::{GROUP, first_lanes};
use crate::simd::dispatch;

/// Fills in the distances from one of the queries to every row. NaN stands for none.
pub type Measure = Box<dyn Fn(Queries, usize, &mut [f64]) -> Result<()> + Send + Sync>;

pub enum Distances {
    /// Between the training rows. A query is its distances to those.
    Table(Arc<dyn Rows>),
    /// The same, where only the stored entries are neighbours.
    Graph(Arc<Sparse>),
    Function {
        measure: Measure,
        has_missing: bool,
    },
}

pub struct Given {
    pub shape: (usize, usize),
    pub distances: Distances,
}

impl Given {
    /// What a table or a graph may hold.
    pub fn domain(name: &str) -> Domain<'_> {
        Domain { has_negatives: false, ..Domain::up_to(f64::MAX).named(name) }
    }
}

impl Index for Given {
    fn shape(&self) -> (usize, usize) {
        self.shape
    }

    fn rules(&self) -> Rules {
        match self.distances {
            Distances::Function { has_missing, .. } => Rules {
                domain: Domain { has_missing, ..Domain::up_to(f64::MAX).named(Rules::NAME) },
                is_signed: true,
            },
            _ => Rules { domain: Self::domain(Rules::NAME), is_signed: false },
        }
    }

    fn rows(&self) -> Result<Arc<dyn Rows>> {
        match &self.distances {
            Distances::Table(rows) => Ok(Arc::clone(rows)),
            _ => Err(Error::Invalid("this index keeps no dense rows".into())),
        }
    }

    fn shortage(&self, k: usize, found: usize) -> String {
        // scikit-learn's words, which programs match.
        format!(
            "{k} neighbors per samples are required, but some samples have only {found}. Decrease \
             the number of neighbors used or recompute the graph with more neighbors."
        )
    }

    fn batch<'a>(
        &'a self,
        queries: Queries<'a>,
        _: Request,
        _: &Job,
    ) -> Result<Box<dyn Batch + 'a>> {
        let queries = match (queries, &self.distances) {
            (Queries::Training, Distances::Table(rows)) => Queries::Dense(rows.matrix()),
            (Queries::Training, Distances::Graph(rows)) => Queries::Sparse(rows),
            _ => queries,
        };
        Ok(Box::new(Reading { index: self, queries }))
    }
}

struct Reading<'a> {
    index: &'a Given,
    queries: Queries<'a>,
}

impl Reading<'_> {
    /// A query's distances, and their rows unless they are all. `table` is scratch space.
    fn distances<'a>(
        &'a self,
        query: usize,
        table: &'a mut Vec<f64>,
    ) -> Result<(Option<&'a [u32]>, &'a [f64])> {
        match (&self.index.distances, self.queries) {
            (Distances::Function { measure, .. }, queries) => {
                table.resize(self.index.shape.0, 0.0);
                measure(queries, query, table)?;
            }
            (_, Queries::Sparse(graph)) => {
                return Ok((Some(graph.row(query).0), graph.row(query).1));
            }
            (_, Queries::Dense(matrix)) => {
                table.resize(matrix.width(), 0.0);
                matrix.read(query, table);
            }
            (_, Queries::Training) => unreachable!("`batch` has put the table in their place"),
        }
        Ok((None, table))
    }
}

impl Batch for Reading<'_> {
    fn plan(&self) -> Plan<'_> {
        let rows = self.index.shape.0 as f64;
        let (nanoseconds, sharing) = match (&self.index.distances, self.queries) {
            // The caller's function may not be safe on other threads.
            (Distances::Function { .. }, _) => (1000.0 * rows, Sharing::Nothing),
            (_, Queries::Sparse(graph)) => {
                (100.0 + 5.0 * (graph.values.len() / graph.rows()) as f64, Sharing::Queries)
            }
            _ => (100.0 + 0.5 * rows, Sharing::Queries),
        };
        Plan {
            order: None,
            block: ((1e6 / nanoseconds) as usize).clamp(1, 64),
            nanoseconds,
            sharing,
        }
    }

    fn search(
        &self,
        slots: Range<usize>,
        _: Part,
        collectors: &mut [Collector],
        job: &Job,
    ) -> Result<()> {
        let mut table = Vec::new();
        for (query, collector) in slots.zip(collectors) {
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
                    collector.offer(simd, &values, &rows, first_lanes(group.len()), false);
                }
            });
        }
        Ok(())
    }
}
