"""The ids of an index's rows, and finding a row by its id."""

from __future__ import annotations

from collections.abc import Set
from typing import Any, NamedTuple

import numpy as np

from .. import _knnrs
from .._growing import appended
from .._input import Array, Integers
from .._input.missing import unmasked

# Runs are merged up to this length, which takes a few milliseconds to sort.
_LONGEST_RUN = 2**16


def as_ids(given: Any, name: str = "ids", least: int = 0) -> Integers:
    """A new array of ids, of any shape."""
    ids = np.array(list(given) if isinstance(given, Set) else unmasked(given))
    if ids.dtype == object and all(isinstance(one, int | np.integer) for one in ids.flat):
        ids = np.array(ids.tolist())
    if ids.size and ids.dtype.kind not in "iu":
        raise TypeError(
            f"{name} must be whole numbers that fit int64, not values such as {ids.flat[0]!r}"
        )
    if ids.size and not least <= int(ids.min()) <= int(ids.max()) < 2**63:
        bad = ids.min() if ids.min() < least else ids.max()
        raise ValueError(f"{name} must be from 0 to 2**63 - 1, not {bad}")
    return ids.astype(np.int64, order="C", copy=False)


def _ascend(ids: Integers) -> bool:
    return len(ids) < 2 or bool((ids[1:] > ids[:-1]).all())


def new_ids(given: Any, count: int) -> Integers:
    """The distinct ids of so many new rows."""
    if (ids := np.atleast_1d(as_ids(given))).shape != (count,):
        raise ValueError(f"there must be an id for each of the {count} rows, not {ids.shape}")
    if not _ascend(ids):
        ordered = np.sort(ids)
        if len(twice := ordered[1:][ordered[1:] == ordered[:-1]]):
            raise ValueError(f"ids must be unique, but {twice[0]} is given more than once")
    return ids


class _Run:
    """The ids of some consecutive rows, which are sorted when one is first looked for."""

    def __init__(self, start: int, stop: int) -> None:
        self.start, self.stop = start, stop
        self._order: Array | None = None

    def order(self, ids: Integers) -> Array:
        """What sorts the run's ids. It is empty if they ascend as they are."""
        if self._order is None:
            own = ids[self.start : self.stop]
            # Only a short run can hold an id twice, and a stable sort is much slower.
            kind: Any = "stable" if len(own) <= _LONGEST_RUN else None
            self._order = np.array([] if _ascend(own) else np.argsort(own, kind=kind), np.uint32)
        return self._order


class Ids(NamedTuple):
    """The id of each stored row. One that was removed and added again is there several times."""

    values: Integers
    # Of falling length, as in the Bentley-Saxe method, so that adding sorts little.
    runs: tuple[_Run, ...]
    largest: int
    # Whether each id is its row's number, so that answers need no translating.
    are_rows: bool = False

    @classmethod
    def of(cls, values: Integers) -> Ids:
        """From distinct ids."""
        runs = (_Run(0, len(values)),) if len(values) else ()
        largest = int(values.max(initial=-1))
        return cls(values, runs, largest, largest == len(values) - 1 and _ascend(values))

    def extended(self, more: Integers) -> Ids:
        """With some more, which are distinct from each other."""
        runs, start, stop = self.runs, len(self.values), len(self.values) + len(more)
        while runs and start - runs[-1].start < max(256, 4 * (stop - start)):
            if stop - runs[-1].start > _LONGEST_RUN:
                break
            runs, start = runs[:-1], runs[-1].start
        largest = max(self.largest, int(more.max()))
        are_rows = self.are_rows and more[0] == len(self.values) and largest == stop - 1
        runs = (*runs, _Run(start, stop))
        return Ids(appended(self.values, more), runs, largest, bool(are_rows and _ascend(more)))

    def runs_after(self, start: int, shift: int) -> tuple[_Run, ...]:
        """Those of the rows from `start` on, once these have been moved."""
        later = (run for run in self.runs if run.stop > start)
        return tuple(_Run(max(run.start, start) + shift, run.stop + shift) for run in later)

    def warm(self) -> None:
        for run in self.runs:
            run.order(self.values)

    def latest(self, wanted: Integers) -> Integers:
        """The last row with each of some ids, or -1."""
        rows = np.full(len(wanted), -1)
        if not len(wanted) or wanted.min() > self.largest:
            return rows
        for run in self.runs:
            own = self.values[run.start : run.stop]
            _knnrs.find_keys(own, run.order(self.values), wanted, run.start, rows)
        return rows
