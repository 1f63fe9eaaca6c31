"""One column of any frame or array, with its gaps set apart."""

import datetime
from dataclasses import dataclass
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np

from .arrays import Array
from .missing import is_present


@dataclass
class Cells:
    """One column of a table: the values that are present, and where they are."""

    present: Array
    values: Array
    # Whether its type says that it holds categories, and in what order, if they have one.
    is_categorical: bool = False
    order: list[Any] | None = None


def typed(values: Array) -> Array:
    """Objects as numbers, dates or durations, if that is what they all are."""
    types = set(map(type, values))
    for allowed, dtype in [
        ((Real, Decimal), "f8"),
        ((datetime.date, np.datetime64), "M8[us]"),
        ((datetime.timedelta, np.timedelta64), "m8[us]"),
    ]:
        if all(issubclass(kind, allowed) and kind is not bool for kind in types):
            if dtype == "f8" and np.timedelta64 in types:
                continue
            if dtype == "f8" and all(issubclass(kind, Integral) for kind in types):
                whole = np.array(values.tolist())
                return whole if whole.dtype.kind in "iu" else values.astype(dtype)
            return np.array([_in_utc(value) for value in values] if "M" in dtype else values, dtype)
    return values


def are_booleans(values: Any) -> bool:
    if getattr(values, "dtype", np.dtype(object)).kind != "O":
        return bool(values.dtype == bool)
    return all(isinstance(value, bool | np.bool_) for value in values)


def _in_utc(date: Any) -> Any:
    is_aware = getattr(date, "tzinfo", None) is not None
    return date.astimezone(datetime.timezone.utc).replace(tzinfo=None) if is_aware else date


def cells_of_array(column: Array) -> Cells:
    return Cells(present := is_present(column), column[present])


def as_series(native: Any) -> Any:
    """A column of any frame, as narwhals sees it."""
    import narwhals.stable.v2 as nw

    if hasattr(getattr(native, "dtype", None), "pyarrow_dtype"):
        import pyarrow

        # narwhals knows Arrow's categories, but not inside a pandas series.
        native = pyarrow.array(native)
        native = pyarrow.chunked_array(getattr(native, "chunks", [native]))
    return nw.from_native(native, series_only=True)


def cells_of_series(native: Any) -> Cells:
    import narwhals.stable.v2 as nw

    # narwhals would guess the type of a column of objects from its first cells.
    if isinstance(getattr(native, "dtype", None), np.dtype):
        return cells_of_array(native.to_numpy())
    series = as_series(native)
    dtype, present = series.dtype, ~series.is_null().to_numpy()
    known = series if present.all() else series.drop_nulls()
    if dtype == nw.Categorical or dtype == nw.Enum:
        # Before 1.32, Polars called a Categorical ordered, by first appearance.
        is_unordered = dtype == nw.Categorical and series.implementation.is_polars()
        has_order = not is_unordered and nw.is_ordered_categorical(series)
        order = series.cat.get_categories().to_list() if has_order else None
        # As a list, in which dates stay dates whatever their unit.
        return Cells(present, np.fromiter(known.to_list(), object, len(known)), True, order)
    values = known.to_numpy()
    if dtype == nw.String:
        return Cells(present, values, True)
    # Polars has NaN as well as null.
    cells = cells_of_array(values)
    present[present] = cells.present
    return Cells(present, cells.values)
