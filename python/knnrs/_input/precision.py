"""Whole numbers that are too large for float64 to tell apart."""

from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np

from .arrays import Array
from .containers import as_array, frame_column, is_frame

# float64 holds every whole number up to this.
EXACT_INTEGERS = 2**53


def _integers(X: Any, column: int) -> Array:
    """The distinct whole numbers in one column, ascending, as they were given."""
    if is_frame(X):
        series = frame_column(X, column)
        if "float" in str(getattr(series, "dtype", "")).lower():
            return np.empty(0, np.int64)
        cells = np.asarray(series)
        if cells.dtype.kind == "f":  # A gap has made floats of them.
            listed = series.to_pylist() if hasattr(series, "to_pylist") else series.to_list()
            cells = np.array(listed, object)
    else:
        cells = as_array(X, "X", object)[:, column]
    if cells.dtype.kind in "iu":
        return np.unique(cells)
    return np.array(sorted({int(cell) for cell in cells if isinstance(cell, Integral)}), object)


def check_integers(X: Any, rows: Array, earlier: Callable[[], Array] | None = None) -> None:
    """Fails if making `rows` of `X` has rounded whole numbers by as much as they differ.

    `earlier` gives the rows that these are to join.
    """
    if rows.dtype != np.float64 or (type(X) is np.ndarray and X.dtype.kind == "f") or not rows.size:
        return
    if not np.fmax(np.fmax.reduce(rows, None), -np.fmin.reduce(rows, None)) >= EXACT_INTEGERS:
        return
    for column in np.flatnonzero((np.abs(rows) >= EXACT_INTEGERS).any(axis=0)).tolist():
        values = _integers(X, column)
        values = values[np.abs(values.astype(np.float64)) >= EXACT_INTEGERS]
        steps = np.spacing(np.abs(values.astype(np.float64)))
        is_rounded = values % np.minimum(steps, 2**62).astype(np.int64).astype(values.dtype) != 0
        gaps = np.abs(np.diff(values).astype(np.float64)) / steps[1:]
        is_crowded = len(gaps) and (gaps.min() <= 2 or np.median(gaps) < 64)
        if earlier and not is_crowded:
            # Times in whole microseconds that round to the same number are the same time.
            fine = values[is_rounded & (values % 1000 != 0)].astype(np.float64)
            is_crowded = len(fine) and np.isin(earlier()[:, column], fine).any()
        if is_crowded and is_rounded.any():
            raise ValueError(
                f"column {column} of X holds whole numbers, such as {values[is_rounded][0]}, that "
                "are too large and too close for float64 to tell apart: subtract a starting point "
                "from the rows and the queries"
            )


def exact_type(*parts: Array) -> np.dtype[Any]:
    """A type that holds all these labels. NumPy's choice for int64 and uint64 would be float64."""
    common = np.result_type(*parts)
    if common.kind != "f" or all(part.dtype.kind == "f" for part in parts):
        return common
    ends = [end.item() for part in parts if part.size for end in (part.min(), part.max())]
    low, high = min(ends, default=0), max(ends, default=0)
    floats = [part for part in parts if part.dtype.kind == "f"]
    if floats and max(-low, high) <= EXACT_INTEGERS:
        return common
    if all((np.round(part) == part).all() for part in floats):
        for whole in (np.int64, np.uint64):
            if np.iinfo(whole).min <= low and high <= np.iinfo(whole).max:
                return np.dtype(whole)
    return np.dtype(object)
