"""Dividing a batch among selections: sets of rows that hold all that pass for some of its queries.

The core gives a small selection an index of its own, once enough queries have come to pay for that.
So selections are kept, for as long as the index does not change. Which one a query gets depends on
that query alone, because an approximate answer depends on it.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .. import _knnrs
from .._cached import cached_property
from .._input import Array, Integers
from .attributes import MISSING, NOTHING
from .records import unflagged

# A selection with fewer rows is not worth dividing, other than by `same`.
_FEW_ROWS = 1024
# Under `before`, each selection is this many times the next.
_BAND_RATIO = 1.5
# The rows of all values are found by one sort, once more than this many values have been asked for.
_FEW_VALUES = 8
# Selections are forgotten when together they hold this many times the index's rows.
_MOST_KEPT = 4


class Condition(NamedTuple):
    # "same", "other" or "before".
    relation: str
    name: str
    rows: Integers
    # One key for all the queries, or one for each.
    queries: Integers
    is_single: bool


def sample_of(keys: Integers) -> Integers:
    """Up to 256 of them, spread so that no period of the rows is followed."""
    places = np.arange(min(len(keys), 256)) * 0.618033988749895 % 1 * len(keys)
    return keys[places.astype(np.intp)]


def _by_value(values: Integers, queries: Integers) -> Iterator[tuple[int, Integers]]:
    """Each distinct one of the queries' values, in ascending order, with its queries."""
    if len(values) == 1:
        return iter([(int(values[0]), queries)])
    order = np.argsort(values, kind="stable")
    values, queries = values[order], queries[order]
    starts = [0, *(np.flatnonzero(values[1:] != values[:-1]) + 1).tolist()]
    lists = (queries[a:b] for a, b in zip(starts, [*starts[1:], len(values)], strict=True))
    return zip(values[starts].tolist(), lists, strict=True)


# A smaller selection, the key of the condition that gives it, and its queries.
_Part = tuple["Selection", int, Integers]


class Selection:
    """Some rows of one snapshot."""

    # Whether its size has been added to that of all that are kept.
    is_counted = False

    def __init__(self, rows: Integers) -> None:
        self.rows, self.core = rows, _knnrs.Selection(rows)
        self._kept: dict[Any, Any] = {}

    def __len__(self) -> int:
        return len(self.core)

    def _keys(self, condition: Condition) -> Integers:
        return condition.rows[self.rows]

    def keeping(self, key: Any, make: Any) -> Any:
        """What `make` gives, which is kept under a key."""
        if (known := self._kept.get(key)) is None:
            known = self._kept[key] = make()
        return known

    def _where(self, passes: Array) -> Selection:
        return Selection(self.rows[passes])

    def _part(self, condition: Condition, key: int, source: Selection | None = None) -> Selection:
        """The rows that pass a condition for one key. All of them are in the `source`."""
        test, rows = _TESTS[condition.relation], self if source is None else source
        return self.keeping(  # type: ignore[no-any-return]
            (condition.relation, condition.name, key),
            lambda: rows._where(test(rows._keys(condition), key)),
        )

    def _same(self, condition: Condition, keys: Integers, queries: Integers) -> Iterator[_Part]:
        groups, name = list(_by_value(keys, queries)), condition.name
        missing = [key for key, _ in groups if ("same", name, key) not in self._kept]
        if missing and len(missing) + len(self._kept) // 2 > _FEW_VALUES:
            ordered, rows = self.keeping(("order", name), lambda: self._sorted(condition))
            starts, ends = (ordered.searchsorted(missing, side) for side in ("left", "right"))
            for key, start, end in zip(missing, starts.tolist(), ends.tolist(), strict=True):
                self._kept["same", name, key] = Selection(rows[start:end])
        return ((self._part(condition, key), key, own) for key, own in groups)

    def _sorted(self, condition: Condition) -> tuple[Integers, Integers]:
        """The keys in ascending order, and their rows, which ascend for each key."""
        keys = self._keys(condition)
        is_short = len(keys) and 0 <= keys.min() <= keys.max() < 2**16
        # NumPy sorts 16-bit numbers by counting.
        order = np.argsort(keys.astype(np.uint16) if is_short else keys, kind="stable")
        return keys[order], self.rows[order]

    def _other(self, condition: Condition, keys: Integers, queries: Integers) -> Iterator[_Part]:
        """Only a value that many rows have is worth leaving out."""

        def common() -> Integers:
            values, counts = np.unique(sample_of(self._keys(condition)), return_counts=True)
            return np.asarray(values[counts > counts.sum() / 4])

        is_common = (keys[:, None] == self.keeping(("common", condition.name), common)).any(1)
        for key, own in _by_value(np.where(is_common, keys, NOTHING), queries):
            yield self if key == NOTHING else self._part(condition, key), key, own

    def _before(self, condition: Condition, keys: Integers, queries: Integers) -> Iterator[_Part]:
        """A query gets the smallest of some nested bands that holds all its earlier rows."""

        def limits() -> Integers:
            sizes = len(self) / _BAND_RATIO ** np.arange(1, 60)
            ranks = sizes[sizes > _FEW_ROWS / 4].astype(np.intp)
            return np.unique([*np.sort(self._keys(condition))[ranks], MISSING])

        if condition.is_single:
            yield self._part(condition, int(keys[0])), int(keys[0]), queries
            return
        bands, source = self.keeping(("bands", condition.name), limits), self
        for key, own in reversed(list(_by_value(bands[bands.searchsorted(keys)], queries))):
            source = self if key == MISSING else self._part(condition, key, source)
            yield source, key, own

    def divide(
        self, conditions: list[Condition], queries: Integers, limits: Integers
    ) -> Iterator[tuple[Selection, Integers]]:
        """The selections of some queries, each with its own. In `limits`, each condition has a row,
        which gets for each query the key under which that condition gives its selection."""
        if not conditions:
            yield self, queries
            return
        condition = conditions[0]
        keys = condition.queries if condition.is_single else condition.queries[queries]
        if len(self) < _FEW_ROWS and condition.relation != "same":
            parts: Any = [(self, MISSING if condition.relation == "before" else NOTHING, queries)]
        else:
            parts = getattr(self, f"_{condition.relation}")(condition, keys, queries)
        for part, key, own in parts:
            limits[0, own] = key
            yield from part.divide(conditions[1:], own, limits[1:])


_TESTS = {"same": np.equal, "other": np.not_equal, "before": np.less}


class Unflagged(Selection):
    """The rows that removal and `where` leave. They are listed only if they are divided."""

    def __init__(self, flags: Array, n_flagged: int, n_rows: int) -> None:
        self.flags, self._n_rows = flags, n_rows
        self.core, self._kept, self._size = _knnrs.Selection(n_rows - n_flagged), {}, 0

    @cached_property
    def rows(self) -> Integers:  # type: ignore[override]
        return unflagged(self.flags, self._n_rows)

    def _keys(self, condition: Condition) -> Integers:
        return condition.rows[self.rows] if len(self.flags) else condition.rows

    def _where(self, passes: Array) -> Selection:
        return super()._where(passes) if len(self.flags) else Selection(np.flatnonzero(passes))

    def selections(self, conditions: list[Condition], count: int) -> tuple[Any, Integers, Integers]:
        """For `count` queries: the core's selections, each query's choice among them, and the
        `limits` of `divide`."""
        if self._size > _MOST_KEPT * self._n_rows or len(self._kept) > self._n_rows + 1000:
            self._kept, self._size = {}, 0
        choices, limits = np.empty(count, np.int64), np.empty((len(conditions), count), np.int64)
        cores: list[_knnrs.Selection] = []
        for selection, own in self.divide(conditions, np.arange(count), limits):
            choices[own] = len(cores)
            cores.append(selection.core)
            if not selection.is_counted:
                selection.is_counted, self._size = True, self._size + len(selection) + 64
        return cores, choices, limits
