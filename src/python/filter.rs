//! Filters and lookups of ids, from Python's arrays.

use std::sync::Arc;

use numpy::{PyArray1, PyArrayMethods};
use pyo3::prelude::*;

use super::arrays::{check_rows, lent, slice};
use super::{Object, named};
use crate::collect::{Condition, Relation, RowFilter};
use crate::index::Selection;
use crate::prelude::*;

/// Owns what a [`RowFilter`] borrows.
pub struct Filter {
    excluded: Buffer<u8>,
    conditions: Vec<Condition>,
    selecting: u32,
}

/// A relation's name, and the keys of the rows and of the queries.
pub type Conditions<'py> = Vec<(String, Object<'py>, Object<'py>)>;

impl Filter {
    /// For an index of `count` rows.
    pub fn new(
        excluded: &Object,
        [selecting, thinning]: [Conditions; 2],
        count: usize,
    ) -> PyResult<Self> {
        use Relation::*;
        let relations = [("same", Same), ("other", Other), ("before", Before)];
        let excluded = lent(excluded)?;
        check_rows("flags", excluded.len().max(count), count)?;
        let conditions = selecting.iter().chain(&thinning).map(|(name, rows, queries)| {
            let (rows, queries) = (lent(rows)?, lent(queries)?);
            check_rows("keys", rows.len(), count)?;
            Ok(Condition { relation: named("a relation", name, &relations)?, rows, queries })
        });
        Ok(Self {
            excluded,
            conditions: conditions.collect::<PyResult<_>>()?,
            selecting: selecting.len() as u32,
        })
    }

    pub fn borrowed(&self) -> RowFilter<'_> {
        RowFilter {
            excluded: &self.excluded,
            conditions: &self.conditions,
            selecting: self.selecting,
            ..Default::default()
        }
    }
}

/// Numbers of things, of which there are `count`.
pub fn numbers(given: &Object, count: usize) -> PyResult<Vec<u32>> {
    fn narrowed(given: &[i64], count: usize) -> Result<Vec<u32>> {
        let mut numbers = filled(0, given.len())?;
        numbers.iter_mut().zip(given).for_each(|(out, &number)| *out = number as u32);
        let fits =
            |(&own, &number): (&u32, &i64)| i64::from(own) == number && (own as usize) < count;
        ensure!(numbers.iter().zip(given).all(fits), "a row's number is out of range");
        Ok(numbers)
    }
    Ok(narrowed(slice(given)?, count)?)
}

/// The same, of rows that must be distinct and ascend.
pub fn ascending(given: &Object, count: usize) -> PyResult<Vec<u32>> {
    let rows = numbers(given, count)?;
    if rows.is_sorted_by(|a, b| a < b) {
        Ok(rows)
    } else {
        Err(invalid("the rows must ascend").into())
    }
}

/// For each of the `wanted` keys that is among `keys`, sets `places` to `first` plus its last place.
/// The keys ascend when they are taken in the given `order`, or if that is empty as they are.
#[pyfunction]
pub fn find_keys(
    keys: &Object,
    order: &Object,
    wanted: &Object,
    first: i64,
    places: &Bound<PyArray1<i64>>,
) -> PyResult<()> {
    let (keys, order, wanted) = (slice::<i64>(keys)?, slice::<u32>(order)?, slice::<i64>(wanted)?);
    let mut places = places.try_readwrite()?;
    for (out, key) in places.as_slice_mut()?.iter_mut().zip(wanted) {
        let place = if order.is_empty() {
            keys.partition_point(|own| own <= key).checked_sub(1)
        } else {
            let count = order.partition_point(|&place| keys.get(place as usize) <= Some(key));
            order[..count].last().map(|&place| place as usize)
        };
        *out = place
            .filter(|&place| keys.get(place) == Some(key))
            .map_or(*out, |place| first + place as i64);
    }
    Ok(())
}

/// It keeps what it has built for an index, and must be used with no other.
#[pyclass(frozen, name = "Selection", module = "knnrs._knnrs")]
pub struct PySelection(pub Arc<Selection>);

#[pymethods]
impl PySelection {
    /// From ascending rows, or from the number of rows that have no flag.
    #[new]
    fn new(rows: &Object) -> PyResult<Self> {
        Ok(Self(Arc::new(match rows.cast::<pyo3::types::PyInt>() {
            Ok(count) => Selection::unflagged(count.extract()?),
            Err(_) => Selection::listed(ascending(rows, u32::MAX as usize)?),
        })))
    }

    fn __len__(&self) -> usize {
        self.0.count
    }
}
