"""From Gower's numbers back to the cells of a table."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._input import Array, Floats
from .mixed import Column, Columns


def _values(column: Column, numbers: Floats) -> Array:
    if column.kind in ("category", "ordered"):
        levels = np.fromiter(column.levels, object, len(column.levels))
        return levels[numbers.astype(np.intp)]
    if column.kind not in ("date", "duration"):
        return numbers
    microseconds = np.round(numbers * 1e6).astype(np.int64) + column.origin * 10**6
    return microseconds.view("M8[us]" if column.kind == "date" else "m8[us]")


def _filled_series(series: Any, column: Column, numbers: Floats, gaps: Array) -> Any:
    """The cells that were present stay as they were, bar whole numbers, which become floats."""
    import narwhals.stable.v2 as nw

    def like(values: Any, dtype: Any = None) -> Any:
        return nw.new_series(series.name, values, dtype, backend=series.implementation)

    dtype = series.dtype
    if column.kind in ("number", "empty"):
        return like(numbers, dtype if dtype == nw.Float32 else None)
    fills = _values(column, numbers[gaps])
    if column.kind in ("category", "ordered"):
        cells = np.fromiter(series.to_list(), object, len(series))
        cells[gaps] = fills
        if dtype == nw.Enum:
            dtype = nw.Enum(dict.fromkeys([*dtype.categories, *fills]))
        return like(cells.tolist(), dtype if dtype == nw.Enum or dtype == nw.Categorical else None)
    fills = like(_values(column, numbers))
    if gaps.all() and not dtype.is_temporal():
        return fills
    if not dtype.is_temporal():
        return like(np.where(gaps, fills.to_list(), np.array(series.to_list(), object)).tolist())
    if zone := getattr(dtype, "time_zone", None):
        fills = fills.dt.replace_time_zone("UTC").dt.convert_time_zone(zone)
    return fills.cast(dtype).zip_with(like(gaps), series)


def filled_table(
    X: Any,
    columns: Columns,
    numbers: Floats,
    gaps: Array,
    kept: Array,
    flags: Array | None,
    names: Sequence[str],
) -> Any:
    """The `kept` columns of `X` with the `numbers` in its `gaps`, and then the named `flags`."""
    changed = [(at, columns.columns[at]) for at in np.flatnonzero(kept & gaps.any(axis=0)).tolist()]
    if not hasattr(X, "columns"):
        is_numeric = columns.kinds("number", "empty").all()
        table = numbers if is_numeric else np.array(X, object)
        for at, column in changed:
            table[gaps[:, at], at] = _values(column, numbers[gaps[:, at], at])
        return table[:, kept] if flags is None else np.hstack([table[:, kept], flags])
    import narwhals.stable.v2 as nw

    frame = nw.from_native(X, eager_only=True)
    # Without a pandas index, the series that are made here line up with those of the frame.
    plain, index = nw.maybe_reset_index(frame), nw.maybe_get_index(frame)
    made = [
        _filled_series(plain[:, at], column, numbers[:, at], gaps[:, at]) for at, column in changed
    ]
    plain = plain.with_columns(*made)[:, np.flatnonzero(kept).tolist()]
    if flags is not None:
        each = zip(names, flags.T, strict=True)
        plain = plain.with_columns(
            *(nw.new_series(*pair, backend=frame.implementation) for pair in each)
        )
    return plain.to_native() if index is None else plain.to_native().set_axis(index)
