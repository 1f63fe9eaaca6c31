"""Columns that filters test: numbers, dates or text, each kept as int64 keys in the same order."""

from __future__ import annotations

import re
from collections.abc import Mapping
from datetime import datetime
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from .._growing import appended
from .._input import Array, Integers, as_array, column_names, is_frame
from .._input.cells import Cells, are_booleans, cells_of_array, cells_of_series, typed
from .._input.containers import frame_column

# The key of a row without a value, and that of a query which no row equals or comes before.
MISSING, NOTHING = np.iinfo(np.int64).max, np.iinfo(np.int64).min
_PLAIN_DATE = re.compile(r"\d{4}-\d\d[-\d]*([T ][\d:.]+)?")
_TEXT = np.dtype(object)
_KINDS = {"i": "numbers", "u": "numbers", "f": "numbers", "M": "dates", "m": "durations"}


def _kind(dtype: np.dtype[Any]) -> str:
    return _KINDS.get(dtype.kind, "text")


def _is_series(given: Any) -> bool:
    """Whether it is a column of a pandas, Polars or Arrow table."""
    return any(hasattr(type(given), name) for name in ("iloc", "fill_nan", "combine_chunks"))


def read_cells(given: Any, name: str) -> tuple[Cells, bool]:
    """The values as int64, uint64, float64, times or text; and whether there was just one."""
    is_single = isinstance(given, str | bytes) or not hasattr(given, "__len__")
    if is_single or getattr(given, "ndim", 1) == 0:
        is_single, given = True, [given[()] if isinstance(given, np.ndarray) else given]
    if _is_series(given):
        cells = cells_of_series(given)
    else:
        if hasattr(given, "to_numpy") and not isinstance(getattr(given, "dtype", None), np.dtype):
            # NumPy would make floats of whole numbers with gaps.
            given = given.to_pylist() if hasattr(given, "to_pylist") else list(given)
        if (array := as_array(given, name, object)).ndim != 1:
            raise ValueError(f"{name} must be one value or a column, not {given!r:.80}")
        cells = cells_of_array(array)
    values = cells.values
    if values.dtype.kind in "OUT" and len(values):
        values = _from_objects(values.astype(object, copy=False), name)
    elif not len(values):
        values = np.zeros(0, np.int64)
    if values.dtype.kind in "biu":
        values = values.astype(np.uint64 if len(values) and values.max() > MISSING else np.int64)
    elif values.dtype.kind not in "fOmM":
        raise TypeError(f"{name} must hold numbers, dates or text, not {values.dtype}")
    if values.dtype.kind == "f":
        values = values.astype(np.float32 if values.itemsize <= 4 else np.float64)
    return Cells(cells.present, values), is_single


def _from_objects(values: Array, name: str) -> Array:
    types = set(map(type, values))
    if all(issubclass(kind, str) for kind in types):
        # The text of an enum's member is its value, whatever it prints as.
        return values if types == {str} else np.array(list(map(str.__str__, values)), object)
    if are_booleans(values):
        return values.astype(bool)
    if np.timedelta64 not in types and all(issubclass(kind, Integral) for kind in types):
        # Left to itself, NumPy would make floats of a mix of small and huge ones.
        whole = list(map(int, values))
        if (
            min(whole) >= (0 if (is_huge := max(whole) > MISSING) else NOTHING)
            and max(whole) < 2**64
        ):
            return np.array(whole, np.uint64 if is_huge else np.int64)
        raise ValueError(f"{name} holds whole numbers that don't fit 64 bits: give them as text")
    if types == {np.datetime64} or all(hasattr(kind, "to_datetime64") for kind in types):
        # These may have nanoseconds.
        return np.array([getattr(one, "asm8", one) for one in values])
    if (converted := typed(values)).dtype == object:
        found = " and ".join(sorted(kind.__name__ for kind in types))
        raise TypeError(f"{name} must hold numbers, dates or text, of one kind, not {found}")
    return converted


def _dates(texts: Array) -> Array:
    """From ISO 8601. NumPy alone would read 20240105 as a year, and warn of a time zone."""
    return np.array(
        [
            typed(np.array([datetime.fromisoformat(text.replace("Z", "+00:00"))]))[0]
            if not _PLAIN_DATE.fullmatch(text)
            else np.datetime64(text)
            for text in texts
        ]
    )


def _keys(values: Array) -> Integers:
    """Of numbers or times."""
    if values.dtype.kind == "f":
        bits = (values + np.zeros(1)).view(np.int64)
        return np.asarray(bits ^ ((bits >> 63) & MISSING))
    # The lowest key is not a row's, but 0 is a likely value.
    return (
        (values + 1).view(np.int64) ^ NOTHING if values.dtype.kind == "u" else values.view(np.int64)
    )


def _values(keys: Integers, dtype: np.dtype[Any]) -> Array:
    """The reverse."""
    if dtype.kind == "f":
        with np.errstate(invalid="ignore"):
            return (keys ^ ((keys >> 63) & MISSING)).view(np.float64).astype(dtype)
    return (keys ^ NOTHING).view(dtype) - 1 if dtype.kind == "u" else keys.view(dtype)


def _limits(dtype: np.dtype[Any]) -> tuple[int, int]:
    """The whole numbers of a type that have a key, with another key above it for `before`."""
    return (0, 2**64 - 4) if dtype.kind == "u" else (NOTHING + 1, MISSING - 2)


def _are_extreme(values: Array) -> Array:
    if values.dtype.kind not in "iu":
        return np.zeros(len(values), bool)
    least, most = _limits(values.dtype)
    return np.asarray((values < least) | (values > most))


def _rounded(values: Array, dtype: np.dtype[Any]) -> tuple[Array, Array]:
    """The values in a type. With each: -1, 0 or 1 as it lies below, at or above that."""
    if values.dtype == dtype and not _are_extreme(values).any():
        return values, np.zeros(len(values), np.int64)
    if dtype.kind in "mM":
        near = values.astype(dtype)
        back = near.astype(values.dtype)
        if np.result_type(dtype, values.dtype) != dtype:
            return near, (values > back) * 1
        # A finer unit can only overflow.
        side = np.where(back == values, 0, np.sign(values.view(np.int64)))
        return np.where(side == 0, near.view(np.int64), side * (MISSING - 2)).view(dtype), side
    # Python compares whole numbers and floats exactly.
    given = values.astype(object)
    with np.errstate(over="ignore"):
        near = (values if dtype.kind == "f" else given.clip(*_limits(dtype)) // 1).astype(dtype)
    return near, (given > near.astype(object)) * 1 - (given < near.astype(object))


class Attribute(NamedTuple):
    keys: Integers
    # Of the values; `None` while all are missing.
    dtype: np.dtype[Any] | None = None
    # The key of each text. It only gains entries, so snapshots can share it.
    levels: dict[str, int] | None = None

    def extended(self, given: Any, count: int, name: str) -> Attribute:
        """With the values of `count` more rows: one for all, or one for each."""
        (cells, is_single), own = read_cells(given, name), self
        if not is_single and len(cells.present) != count:
            raise ValueError(f"{name} has {len(cells.present)} values for {count} rows")
        keys = np.full(len(cells.present), MISSING)
        if len(cells.values):
            own, keys[cells.present] = self._admitting(cells.values, name)
        more = np.broadcast_to(keys, count)
        return own._replace(keys=appended(own.keys, more) if len(own.keys) else more.copy())

    def _admitting(self, values: Array, name: str) -> tuple[Attribute, Integers]:
        """This attribute in a type that holds some new values too, and their keys."""
        dtype = values.dtype if self.dtype is None else self.dtype
        values = self._comparable(values, name)
        if dtype == _TEXT:
            levels = {} if self.levels is None else self.levels
            keys = [levels.setdefault(text, len(levels)) for text in values]
            return Attribute(self.keys, dtype, levels), np.array(keys)
        if len(extreme := values[_are_extreme(values)]):
            raise ValueError(
                f"{name} holds {extreme[0]}, which is reserved: use a less extreme value"
            )
        near, sides = _rounded(values, dtype)
        unfit = values[sides != 0]
        if not len(unfit):
            return self._replace(dtype=dtype), _keys(near)
        present = self.keys != MISSING
        near, sides = _rounded(_values(self.keys[present], dtype), values.dtype)
        if sides.any():
            raise ValueError(
                f"{name} holds values of {dtype}, and no type holds those and {unfit[0]} too"
            )
        widened = self.keys.copy()
        widened[present] = _keys(near)
        return Attribute(widened, values.dtype), _keys(values)

    def _comparable(self, values: Array, name: str) -> Array:
        if self.dtype is None or _kind(self.dtype) == _kind(values.dtype):
            return values
        message = f"{name} holds {_kind(self.dtype)}, which can't be compared with {values[0]!r}"
        if (self.dtype.kind, values.dtype) != ("M", _TEXT):
            raise TypeError(message)
        try:
            return _dates(values)
        except ValueError:
            raise TypeError(message) from None

    def query_keys(self, cells: Cells, is_before: bool, name: str) -> Integers:
        """Keys that compare with the rows' keys as some values do with the rows' values."""
        keys = np.full(len(cells.present), NOTHING)
        if self.dtype is None or not len(cells.values):
            return keys
        values = self._comparable(cells.values, name)
        if self.levels is not None:
            keys[cells.present] = [self.levels.get(text, NOTHING) for text in values]
            return keys
        if self.dtype == np.float32 and values.dtype.kind == "f":
            values = _rounded(values, self.dtype)[0]  # As in NumPy, 0.1 equals its float32.
        near, sides = _rounded(values, self.dtype)
        own = _keys(near)
        keys[cells.present] = own + (sides > 0) if is_before else np.where(sides, NOTHING, own)
        return keys

    def taken(self, rows: Any) -> Attribute:
        """Of some rows, and with no text that they lack."""
        keys = self.keys[rows]
        if self.levels is None:
            return self._replace(keys=keys)
        texts, present = list(self.levels), keys != MISSING
        is_used = np.bincount(keys[present], minlength=len(texts)) > 0
        levels = {texts[key]: new for new, key in enumerate(np.flatnonzero(is_used).tolist())}
        keys = keys.copy()
        keys[present] = (is_used.cumsum() - 1)[keys[present]]
        return Attribute(keys, self.dtype, levels)

    def values(self, rows: Any) -> Array:
        """With None, NaT or NaN where one is missing."""
        keys = self.keys[rows]
        is_missing = keys == MISSING
        if self.dtype is None or self.levels is not None:
            texts = np.array([*(self.levels or ()), None], object)
            return texts[np.where(is_missing, -1, keys)]
        values = _values(keys, self.dtype)
        if not is_missing.any():
            return values.copy()
        if self.dtype.kind in "iu" and np.abs(values[~is_missing] * 1.0).max(initial=0) >= 2**53:
            return np.where(is_missing, np.array(None), values.astype(object))
        gap = np.array("NaT", self.dtype) if self.dtype.kind in "mM" else np.nan
        return np.where(is_missing, gap, values)


def columns_of(attributes: Any) -> dict[str, Any]:
    """From a dict or a frame."""
    if attributes is None:
        return {}
    if isinstance(attributes, Mapping):
        columns = dict(attributes)
    elif is_frame(attributes):
        names = column_names(attributes) or []
        columns = {name: frame_column(attributes, place) for place, name in enumerate(names)}
        if len(columns) < len(names):
            raise ValueError(f"attributes has a column name twice: {names}")
    else:
        raise TypeError(f"attributes must be a dict or a frame, not {type(attributes).__name__}")
    for name in columns:
        if not isinstance(name, str):
            raise TypeError(f"an attribute's name must be text, not {name!r}")
    return columns
