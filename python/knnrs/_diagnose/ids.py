"""Finding the columns that name rows and say nothing about them."""

import datetime
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._input import Array, Floats
from .._input.precision import EXACT_INTEGERS
from .._metrics.mixed import Column
from .data import Data

# Among fewer values, it is no surprise that none repeats.
_FEWEST = 20
# The rows that rule most columns out, before any is read in full.
_HEAD = 200
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|key))$|[a-z]I[dD]$|^(?i:id[\W_]|index$)|^Unnamed: 0$")
_DATE_TEXT = re.compile(r"(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3\d{4})($|[ T])")


def _may_be_ids(head: Array) -> Array:
    """Which columns start with whole numbers that seldom repeat."""
    is_whole = np.asarray(~(np.floor(head) < head).any(axis=0))
    ordered = np.sort(head[:, is_whole], axis=0)
    is_whole[is_whole] = (ordered[1:] == ordered[:-1]).mean(axis=0) <= 0.25
    return is_whole


def _candidates(table: Any) -> Iterator[tuple[int, Array]]:
    head = table[:_HEAD]
    if isinstance(table, np.ndarray):
        for place in np.flatnonzero(_may_be_ids(head)).tolist():
            yield place, table[:, place]
        return
    # SciPy's slices of columns take memory for each column, and there may be billions.
    places, counts = np.unique(head.indices, return_counts=True)
    for place in places[counts >= head.shape[0] - 1].tolist():
        if _may_be_ids(head.data[head.indices == place][:, None])[0]:
            stored = table.data[table.indices == place]
            yield place, np.pad(stored, (0, table.shape[0] - len(stored)))


def _are_dates(levels: Floats, step: int) -> bool:
    """Whether sorted whole numbers read as years, YYYYMM, YYYYMMDD or times since 1970."""

    def within(values: Floats, low: float, high: float) -> bool:
        return bool(low <= values.min() and values.max() <= high)

    if within(levels, 1700, 2100):
        return True
    if within(levels, 1700_01, 2100_12):
        return within(levels % 100, 1, 12)
    if within(levels, 1700_01_01, 2100_12_31):
        return within(levels % 100, 1, 31) and within(levels // 100 % 100, 1, 12)
    # From 2004 on, since counters often start at a round billion.
    units = [unit for unit in (1, 1e3, 1e6, 1e9) if levels[-1] - levels[0] >= unit]
    is_clock = any(within(levels / unit, 1.1e9, 2.2e9) for unit in units)
    return is_clock or step % 60 == 0


def _is_counter(levels: Floats, origin: int, repeats: int) -> bool:
    """Whether sorted whole numbers are spread as measurements would not be."""
    gaps = np.diff(levels)
    if gaps.max() > EXACT_INTEGERS:
        return False
    step = int(np.gcd.reduce(gaps.astype(np.int64)))
    # Gaps between independent values vary by their mean or more, give or take 1 / sqrt(n).
    is_regular = gaps.std() / gaps.mean() < 1 - 4 / np.sqrt(len(gaps))
    # And where such values are packed closely, about this many of them coincide.
    spacing = np.sort(gaps)[len(gaps) // 2] / step
    expected = len(levels) / (2 * spacing)
    is_packed = spacing <= 20 and expected >= 15 and repeats <= expected / 10
    return bool(is_regular or is_packed) and not _are_dates(levels + float(origin), step)


def _is_date(level: Any) -> bool:
    return isinstance(level, datetime.date) or bool(_DATE_TEXT.match(str(level)))


def _is_id(values: Array, column: Column, name: Any) -> bool:
    values = values[~np.isnan(values)]
    if len(values) < _FEWEST or column.kind in ("date", "duration"):
        return False
    levels = np.unique(values).astype(np.float64)
    repeats = len(values) - len(levels)
    if column.levels:
        return repeats <= 0.05 * len(values) and not all(map(_is_date, column.levels[:_HEAD]))
    if repeats > 0.01 * len(values) or (np.floor(levels) < levels).any():
        return False
    return bool(_ID_NAME.search(str(name))) or _is_counter(levels, column.origin, repeats)


def id_columns(distinct: Data) -> tuple[Any, ...] | None:
    """Among distinct rows, since a copy of a row repeats its id. None if there are no columns."""
    space = distinct.space
    if space.spec.is_precomputed:
        return None
    if len(distinct) < _FEWEST:
        return ()
    weights, found = space.spec.params.get("w"), []
    for place, values in _candidates(distinct.table):
        column = space.columns.columns[place] if space.columns else Column("number")
        counts = weights is None or np.asarray(weights)[place] > 0
        if counts and _is_id(values, column, name := distinct.name_of(place)):
            found.append(name)
    return tuple(found)
