"""Tables of mixed types, as the numbers that Gower's distance compares.

A number stays as it is, a date becomes seconds, a category its number, and a missing value NaN.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, repeat
from typing import Any

import numpy as np

from .._cached import cached_property
from .._input import Array, Floats, as_array, as_rows, check_shape, is_frame
from .._input.cells import Cells, are_booleans, cells_of_array, cells_of_series, typed
from .._input.containers import BadCellError, frame_column
from .._input.lazy import refuse_lazy
from .._input.names import check_names, column_names
from .._input.precision import EXACT_INTEGERS

# The number of a category that was not seen at fit: far from every other.
UNSEEN = -1e15
_KIND_OF_DTYPE = {"i": "number", "u": "number", "f": "number", "M": "date", "m": "duration"}


def as_cells(X: Any, name: str) -> Array:
    """A table that is not a frame."""
    # NumPy would turn a list that mixes numbers and text into text.
    table = as_array(X, name, object)
    check_shape(table.shape, name)
    return as_rows(table, name) if table.dtype.kind == "c" else table


def _split(X: Any, name: str) -> tuple[list[Any] | None, int, Iterator[Cells]]:
    """The names of a table's columns, its length, and each column."""
    refuse_lazy(X, name)
    if is_frame(X):
        check_shape(X.shape, name)
        each = (cells_of_series(frame_column(X, place)) for place in range(X.shape[1]))
        return column_names(X), len(X), each
    table = as_cells(X, name)
    return column_names(X), len(table), map(cells_of_array, table.T)


@dataclass(frozen=True)
class Column:
    """How one column becomes numbers."""

    # "empty", "number", "date", "duration", "category" or "ordered".
    kind: str = "empty"
    levels: list[Any] = field(default_factory=list)
    # What is subtracted from dates, in seconds, and from huge integers, to keep their precision.
    origin: int = 0

    @classmethod
    def of(cls, cells: Cells, earlier: Column | None = None) -> Column:
        if cells.order is not None:
            return cls("ordered", cells.order)
        if not len(cells.values):
            return cls()
        values = cells.values
        values = typed(values) if values.dtype.kind == "O" else values
        has_levels = cells.is_categorical or (earlier and earlier.levels)
        kind = None if has_levels else _KIND_OF_DTYPE.get(values.dtype.kind)
        if kind is None:
            return cls("category", list(dict.fromkeys(_listed(cells.values))))
        if kind == "date":
            return cls(kind, origin=int(_seconds(values[:1])[0].astype(np.int64)))
        is_whole = values.dtype.kind in "iu"
        if is_whole and max(int(values.max()), -int(values.min())) > EXACT_INTEGERS:
            return cls(kind, origin=int(np.sort(values)[len(values) // 2]))
        return cls(kind)

    def __add__(self, later: Column) -> Column:
        """The column of both tables. The numbers of this one's values stay as they are."""
        if self.kind == "empty":
            return later
        if self.kind not in ("category", "ordered"):
            return self
        if later.kind not in ("category", "ordered", "empty"):
            raise TypeError(f"it holds categories in some rows, and {later.kind}s in others")
        if later.kind != "ordered" and self._number_of_level.keys() >= set(later.levels):
            return self
        levels = list(dict.fromkeys([*self.levels, *later.levels]))
        is_placed = later.kind == "ordered" and later.levels == levels
        if self.kind == "ordered" and levels != self.levels and not is_placed:
            new = levels[len(self.levels)]
            raise TypeError(f"{new!r} is new, and does not extend its order: build anew")
        return replace(self, levels=levels)

    @cached_property
    def _number_of_level(self) -> dict[Any, int]:
        return {level: number for number, level in enumerate(self.levels)}

    def numbers(self, values: Array) -> Floats:
        if self.kind in ("category", "ordered"):
            numbers = self._number_of_level
            return np.array([numbers.get(value, UNSEEN) for value in _listed(values)], np.float64)
        if self.kind == "empty" or not len(values):
            return np.full(len(values), np.nan)
        values = typed(values) if values.dtype.kind == "O" else values
        if self.kind == "number" and are_booleans(values):
            return values.astype(np.float64)
        if _KIND_OF_DTYPE.get(values.dtype.kind) != self.kind:
            raise TypeError(f"it held {self.kind}s at fit, and now holds {values[0]!r}")
        if self.kind == "number":
            shifted = values.astype(object) - self.origin if self.origin else values
            return np.asarray(shifted.astype(np.float64))
        whole = _seconds(values)
        parts = (values - whole) / np.timedelta64(1, "s")
        return np.asarray(whole.astype(np.int64) - self.origin + parts)


def _listed(values: Array) -> list[Any]:
    """NumPy would list nanoseconds as whole numbers."""
    is_time = values.dtype.kind in "mM"
    return list((values.astype(f"{values.dtype.kind}8[us]") if is_time else values).tolist())


def _seconds(values: Array) -> Array:
    return values.astype(f"{values.dtype.kind}8[s]")


@dataclass(frozen=True)
class Columns:
    """How a table becomes numbers."""

    names: list[Any] | None
    columns: list[Column]

    @classmethod
    def of(cls, X: Any, name: str, earlier: Columns | None = None) -> Columns:
        names, _, cells = _split(X, name)
        known = chain(earlier.columns if earlier else (), repeat(None))
        return cls(names, _each(Column.of, name, names, cells, known))

    def __add__(self, later: Columns) -> Columns:
        self._check(later.names, len(later.columns), "X")
        both = _each(Column.__add__, "X", self.names, self.columns, later.columns)
        return replace(self, columns=both)

    def _check(self, names: list[Any] | None, width: int, name: str) -> None:
        check_names(names, self.names, name)
        if width != (known := len(self.columns)):
            raise ValueError(f"{name} has {width} columns, but there were {known} at fit")

    @cached_property
    def _are_plain(self) -> bool:
        return all(column == Column("number") for column in self.columns)

    def encode(self, X: Any, name: str) -> Floats:
        if type(X) is np.ndarray and X.dtype.kind in "iuf" and X.ndim == 2 and self._are_plain:
            self._check(None, X.shape[1], name)
            return np.array(X, np.float64, order="C")
        names, length, each = _split(X, name)
        cells = list(each)
        self._check(names, len(cells), name)
        numbers = _each(Column.numbers, name, self.names, self.columns, [c.values for c in cells])
        table = np.full((len(cells), length), np.nan)
        for out, own, values in zip(table, cells, numbers, strict=True):
            out[own.present] = values
        return np.ascontiguousarray(table.T)

    def narrowed(self, rows: Floats) -> tuple[Columns, Floats]:
        """Without the unordered categories that some rows lack, and those rows' new numbers."""
        columns, rows = list(self.columns), rows.copy()
        for place in np.flatnonzero(self.kinds("category")):
            present = ~np.isnan(rows[:, place])
            used, rows[present, place] = np.unique(rows[present, place], return_inverse=True)
            levels = [columns[place].levels[int(number)] for number in used]
            columns[place] = replace(columns[place], levels=levels)
        return replace(self, columns=columns), rows

    def kinds(self, *kinds: str) -> Array:
        """Which columns are of these kinds."""
        return np.array([column.kind in kinds for column in self.columns])


def _each(work: Any, name: str, names: Sequence[Any] | None, *arguments: Any) -> list[Any]:
    """Works on each column, and says which one fails."""
    done: list[Any] = []
    try:
        done.extend(map(work, *arguments))
    except (TypeError, OverflowError) as error:
        label = "" if names is None else f" ({names[len(done)]!r})"
        message = f"column {len(done)}{label} of {name} can't be compared: {error}"
        raise BadCellError(message) from None
    return done
