//! A tree's arrays, to and from a file.

use std::sync::Arc;

use super::{KdTree, Split, TreeOptions};
use crate::data::built::{Export, Import, are_below, fits};
use crate::data::{Half, Rows, Values, converted};
use crate::index::Segment;
use crate::metric::{Form, Metric};
use crate::prelude::*;
use crate::scan::BLOCK_ROWS;

/// The tree that [`super::build`] made of these rows. The `metric` need not have been fitted.
pub fn import(
    rows: Arc<dyn Rows>,
    metric: &Metric,
    options: TreeOptions,
    from: &mut Import,
) -> Result<Segment> {
    let [size] = from.take_array("largest_size")?;
    let (metric, matrix) = (metric.with_largest_size(size), rows.matrix());
    let parts = (matrix.rows(), metric, options);
    if parts.1.form != Form::Row || !parts.2.periods.is_empty() {
        fits("periods", [0, matrix.width()].contains(&parts.2.periods.len()))?;
        let tree = KdTree::<f64>::import(parts, from)?;
        return Ok(Arc::new(KdTree { given: Some(rows), ..tree }));
    }
    Ok(match matrix.values() {
        Values::U8(_) => Arc::new(KdTree::<u8>::import(parts, from)?),
        Values::F32(_) => Arc::new(KdTree::<f32>::import(parts, from)?),
        Values::F64(_) => Arc::new(KdTree::<f64>::import(parts, from)?),
        Values::I8(_) => Arc::new(KdTree {
            narrow: Some(converted::<i8>),
            ..KdTree::<f32>::import(parts, from)?
        }),
        Values::F16(_) => Arc::new(KdTree {
            narrow: Some(converted::<Half>),
            ..KdTree::<f32>::import(parts, from)?
        }),
    })
}

impl<T: Element> KdTree<T> {
    pub(super) fn export_arrays<'a>(&'a self, out: &mut Export<'a>) {
        out.put_copy("largest_size", &[self.metric.largest_size]);
        out.put_copy("tree.exact_zeros", &[u8::from(self.zero_sums_are_exact)]);
        out.put("tree.points", &self.points);
        out.put("tree.order", &self.rows);
        out.put("tree.splits", &self.splits);
        out.put("tree.boxes", &self.boxes);
        out.put("tree.uniform", &self.uniform);
    }

    fn import(
        (count, metric, options): (usize, Metric, TreeOptions),
        from: &mut Import,
    ) -> Result<Self> {
        let empty = Self::without_points(count, metric, options)?;
        let (Self { shape, width, axes, .. }, [exact_zeros]) =
            (&empty, from.take_array::<u8, 1>("tree.exact_zeros")?);
        let rows = from.take_exactly::<u32>("tree.order", count)?;
        fits("tree.order", are_below(&rows, count))?;
        let splits = from.take_exactly::<Split>("tree.splits", shape.leaves())?;
        fits("tree.splits", splits.iter().all(|split| split.axis < *axes as u64))?;
        let uniform = from.take_exactly::<u8>("tree.uniform", shape.inner)?;
        fits("tree.uniform", u64::from(uniform[0]) & !shape.lanes(0) == 0)?;
        Ok(Self {
            points: from.take_exactly("tree.points", count * width + BLOCK_ROWS)?,
            boxes: from.take_exactly("tree.boxes", shape.inner * width * 16)?,
            zero_sums_are_exact: empty.zero_sums_are_exact && exact_zeros != 0,
            rows,
            splits,
            uniform,
            ..empty
        })
    }
}
