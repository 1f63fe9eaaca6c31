"""Putting imputed values into a mixed table, so that its types and its other cells stay."""

from __future__ import annotations

import datetime
from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from .._input import Array, Floats, is_frame, is_present
from .._input.cells import as_series
from .._input.containers import frame_column
from .._metrics.mixed import Column, Columns, as_cells


class ColumnType(NamedTuple):
    """What a batch may not show of a column's type at fit."""

    is_whole: bool = False
    zone: str | None = None
    categories: list[Any] | None = None
    is_ordered: bool = False
    # The name of pandas's type for the categories themselves.
    category_type: str | None = None
    # One cell of a column of objects.
    example: Sequence[Any] = ()

    @classmethod
    def of(cls, native: Any) -> ColumnType:
        if hasattr(native, "iloc") and native.dtype.name == "category":
            categories, is_ordered = native.dtype.categories, bool(native.dtype.ordered)
            return cls(False, None, categories.to_list(), is_ordered, str(categories.dtype))
        dtype: Any = as_series(native).dtype
        if dtype == nw.Enum or dtype == nw.Categorical:
            return cls(False, None, list(getattr(dtype, "categories", ())), dtype == nw.Enum)
        first = native.loc[native.notna()][:1].tolist() if dtype == nw.Object else []
        return cls(dtype.is_integer(), getattr(dtype, "time_zone", None), example=first)


def column_types(X: Any) -> list[tuple[Any, ...]] | None:
    """As plain tuples, which any later release can unpickle."""
    if not is_frame(X):
        return None
    return [tuple(ColumnType.of(frame_column(X, place))) for place in range(X.shape[1])]


def _values(column: Column, numbers: Floats, is_whole: bool) -> Array:
    """The cells that Gower's numbers stand for. Dates are in UTC."""
    if column.kind in ("category", "ordered"):
        return np.fromiter(column.levels, object, len(column.levels))[numbers.astype(np.intp)]
    if column.kind in ("date", "duration"):
        microseconds = np.round(numbers * 1e6).astype(np.int64) + column.origin * 10**6
        return microseconds.view("M8[us]" if column.kind == "date" else "m8[us]")
    if is_whole or column.origin:
        return np.array([round(number) + column.origin for number in numbers.tolist()], object)
    return numbers


def _into_objects(cells: Array, fills: Array, gaps: Array, example: Sequence[Any] = ()) -> None:
    """A date takes the form of the others in its column, or else of the `example`."""
    listed, other = fills.tolist(), next(chain(cells[~gaps], example), None)
    if fills.dtype.kind == "M" and type(other) is datetime.date:
        listed = [fill.date() for fill in listed]
    elif fills.dtype.kind == "M" and (zone := getattr(other, "tzinfo", None)):
        listed = [fill.replace(tzinfo=datetime.timezone.utc).astimezone(zone) for fill in listed]
    cells[gaps] = np.fromiter(listed, object, len(listed))


def _pandas_categories(series: Any, fills: Array, gaps: Array, fitted: ColumnType) -> Any:
    import pandas as pd

    present = series[~gaps].unique().tolist()
    listed = list(dict.fromkeys([*(fitted.categories or ()), *present, *fills]))
    kind = fitted.category_type if listed == fitted.categories else None
    dtype = pd.CategoricalDtype(pd.Index(listed, kind, tupleize_cols=False), fitted.is_ordered)
    codes = dtype.categories.get_indexer(series.astype(object))
    codes[gaps] = dtype.categories.get_indexer(fills)
    return pd.Series(pd.Categorical.from_codes(codes, dtype=dtype), series.index)


def _filled_pandas(series: Any, fills: Array, gaps: Array, fitted: ColumnType) -> Any:
    import pandas as pd

    if fitted.category_type or fitted.categories:
        return _pandas_categories(series, fills, gaps, fitted)
    if series.dtype == object and (fitted.example or not gaps.all()):
        _into_objects(cells := series.to_numpy(copy=True), fills, gaps, fitted.example)
        return pd.Series(cells, series.index, object)
    made = pd.Series(fills.tolist() if fills.dtype == object else fills)
    if fitted.zone:
        made = made.dt.tz_localize("UTC").dt.tz_convert(fitted.zone)
    # A column of nothing but None or NaN has no type of its own.
    if gaps.all() and (series.dtype == object or (series.dtype == float and made.dtype != int)):
        return made.set_axis(series.index)
    filled = series.array.copy()
    filled[gaps] = made.astype(series.dtype).array
    return pd.Series(filled, series.index)


def _filled_series(series: Any, fills: Array, gaps: Array, fitted: ColumnType) -> Any:
    """For Polars and Arrow."""

    def like(values: Any) -> Any:
        return nw.new_series(series.name, values, backend=series.implementation)

    dtype = series.dtype
    if fitted.categories is not None:
        _into_objects(cells := np.fromiter(series.to_list(), object, len(series)), fills, gaps)
        levels = dict.fromkeys([*fitted.categories, *cells])
        is_enum = fitted.is_ordered and series.implementation.is_polars()
        return like(cells.tolist()).cast(nw.Enum(levels) if is_enum else nw.Categorical())
    spread = fills[np.maximum(np.cumsum(gaps) - 1, 0)]
    made = like(spread.tolist() if spread.dtype == object else spread)
    if fitted.zone:
        made = made.dt.replace_time_zone("UTC").dt.convert_time_zone(fitted.zone)
    if gaps.all() and (dtype == nw.Unknown or dtype.is_numeric() != made.dtype.is_numeric()):
        return made
    return made.cast(dtype).zip_with(like(gaps), series)


def _filled_column(native: Any, column: Column, numbers: Floats, gaps: Array, fit: Any) -> Any:
    own, fitted = ColumnType.of(native), ColumnType(*fit)
    if column.kind == "empty":
        gaps = as_series(native).is_null().to_numpy() | ~is_present(np.asarray(native))
        fitted = ColumnType()
    if fitted.categories is None:
        if not gaps.any():
            return None
        zone = own.zone or (fitted.zone if gaps.all() else None)
        is_whole = own.is_whole or fitted.is_whole
        fitted = own._replace(is_whole=is_whole, zone=zone, example=fitted.example)
    fills = _values(column, numbers[gaps], fitted.is_whole)
    if not hasattr(native, "iloc"):
        return _filled_series(as_series(native), fills, gaps, fitted)
    if column.kind == "empty" and native.dtype.kind not in "iuf":
        native, fitted = native.astype(object), ColumnType()
    return _filled_pandas(native, fills, gaps, fitted)


def _filled_array(X: Any, columns: Columns, numbers: Floats, gaps: Array) -> Array:
    cells = as_cells(X, "X")
    if columns.kinds("number").all() and not any(column.origin for column in columns.columns):
        return numbers
    table = cells.astype(cells.dtype if cells.dtype.kind in "fmM" else object)
    for place, column in enumerate(columns.columns):
        own = ~is_present(cells[:, place]) if column.kind == "empty" else gaps[:, place]
        _into_objects(table[:, place], _values(column, numbers[own, place], False), own)
    return table


def filled_table(
    X: Any,
    columns: Columns,
    types: list[tuple[Any, ...]] | None,
    numbers: Floats,
    gaps: Array,
    kept: Array,
    flags: Array | None,
    names: Sequence[str],
) -> Any:
    """The `kept` columns of `X` with the `numbers` in its `gaps`, and then the named `flags`."""
    if not is_frame(X):
        table = _filled_array(X, columns, numbers, gaps)[:, kept]
        return table if flags is None else np.hstack([table, flags])
    made = {}
    for place in np.flatnonzero(kept).tolist():
        native, fit = frame_column(X, place), types[place] if types else ()
        column = columns.columns[place]
        filled = _filled_column(native, column, numbers[:, place], gaps[:, place], fit)
        made[place] = native if filled is None else filled
    more = dict(zip(names, () if flags is None else flags.T, strict=True))
    if hasattr(X, "iloc"):
        frame = X.iloc[:, kept].copy()
        for at, series in enumerate(made.values()):
            frame.isetitem(at, series)
        return frame.assign(**more)
    frame = nw.from_native(X, eager_only=True)
    named = {frame.columns[place]: nw.from_native(made[place], series_only=True) for place in made}
    named |= {name: nw.new_series(name, more[name], backend=frame.implementation) for name in more}
    return frame.select(**named).to_native()
