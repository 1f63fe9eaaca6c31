//! Several indexes as one, which is how an index grows: new rows get a small index of their own.

use std::ops::Range;
use std::sync::Arc;

use super::{Batch, Index, Part, Plan, Queries, Rules};
use crate::collect::{Collector, Request};
use crate::data::{Matrix, NO_ROW, Rows, Sparse};
use crate::error::{Error, Result, ensure};
use crate::parallel::Job;
use crate::select::Scratch;
use crate::simd::dispatch;

/// All the rows of a stack, in one table.
pub enum Whole {
    Dense(Arc<dyn Rows>),
    Sparse(Arc<Sparse>),
}

pub struct Stack {
    /// Largest first, under one metric. Each one's rows follow those of the one before.
    layers: Vec<Arc<dyn Index>>,
    rows: usize,
    /// Needed only where the rows are their own queries.
    whole: Option<Whole>,
}

impl Stack {
    pub fn new(layers: Vec<Arc<dyn Index>>, whole: Option<Whole>) -> Result<Self> {
        let rows = layers.iter().map(|layer| layer.shape().0).sum();
        ensure!(rows < NO_ROW as usize, "that makes {rows} rows; the limit is {}", NO_ROW - 1);
        let widths_agree = layers.windows(2).all(|pair| pair[0].shape().1 == pair[1].shape().1);
        ensure!(widths_agree && !layers.is_empty(), "the layers must have the same columns");
        Ok(Self { layers, rows, whole })
    }
}

impl Index for Stack {
    fn shape(&self) -> (usize, usize) {
        (self.rows, self.layers[0].shape().1)
    }

    fn rules(&self) -> Rules {
        self.layers[0].rules()
    }

    fn batch<'a>(
        &'a self,
        queries: Queries<'a>,
        request: Request<'a>,
        job: &Job,
    ) -> Result<Box<dyn Batch + 'a>> {
        let queries = match (queries, &self.whole) {
            (Queries::Training, Some(Whole::Dense(rows))) => Queries::Dense(rows.matrix()),
            (Queries::Training, Some(Whole::Sparse(rows))) => Queries::Sparse(rows),
            (Queries::Training, None) => {
                return Err(Error::Invalid("this stack was not given its rows".into()));
            }
            _ => queries,
        };
        Ok(Box::new(Descent {
            stack: self,
            queries,
            first: self.layers[0].batch(queries, request, job)?,
            request,
        }))
    }
}

/// The first layer plans the batch. The others take each block as a batch of its own.
struct Descent<'a> {
    stack: &'a Stack,
    queries: Queries<'a>,
    request: Request<'a>,
    first: Box<dyn Batch + 'a>,
}

impl Batch for Descent<'_> {
    fn plan(&self) -> Plan<'_> {
        let plan = self.first.plan();
        let growth = self.stack.rows as f64 / self.stack.layers[0].shape().0 as f64;
        Plan {
            nanoseconds: plan.nanoseconds * growth + 200.0 * self.stack.layers.len() as f64,
            ..plan
        }
    }

    fn search(
        &self,
        slots: Range<usize>,
        part: Part,
        collectors: &mut [Collector],
        job: &Job,
    ) -> Result<()> {
        self.first.search(slots.clone(), part, collectors, job)?;
        let order = self.first.plan().order;
        let numbers: Vec<_> =
            slots.map(|slot| order.map_or(slot, |order| order[slot] as usize)).collect();
        let (dense, sparse);
        let queries = match self.queries {
            Queries::Dense(matrix) => {
                dense = matrix.take(&numbers)?;
                Queries::Dense(Matrix::new(&dense, matrix.width()))
            }
            Queries::Sparse(rows) => {
                sparse = rows.take(&numbers)?;
                Queries::Sparse(&sparse)
            }
            Queries::Training => unreachable!("`batch` has put the rows in their place"),
        };
        let (goal, mut scratch, mut start) = (collectors[0].goal(), Scratch::default(), 0);
        for (number, layer) in self.stack.layers.iter().enumerate() {
            let rows = start..start + layer.shape().0;
            start = rows.end;
            if number == 0 || number % part.count != part.number {
                continue;
            }
            let batch = layer.batch(
                queries,
                Request { filter: self.request.filter.part(rows.clone()), ..self.request },
                job,
            )?;
            let order = batch.plan().order;
            let query = |slot: usize| order.map_or(slot, |order| order[slot] as usize);
            let mut own = Vec::with_capacity(numbers.len());
            for slot in 0..numbers.len() {
                let collector = &mut collectors[query(slot)];
                if goal.k().is_some() {
                    dispatch!(job.level, |simd| collector.conclude(simd, &mut scratch))?;
                }
                own.push(collector.fork(goal, rows.clone()));
            }
            batch.search(0..numbers.len(), Part { number: 0, count: 1 }, &mut own, job)?;
            for (slot, found) in own.iter_mut().enumerate() {
                dispatch!(job.level, |simd| collectors[query(slot)].merge(
                    simd,
                    found,
                    rows.start as u32
                ));
            }
        }
        Ok(())
    }
}
