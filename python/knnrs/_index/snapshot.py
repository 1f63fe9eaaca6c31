"""An index at one moment."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .. import _knnrs
from .._input import Array, Integers, as_count, as_rows
from .._metrics import MetricSpec, Space
from .ids import Ids
from .records import NO_FLAGS, Records
from .selection import Unflagged


def no_rows(X: Any, spec: MetricSpec, n_columns: Any, dtype: Any) -> tuple[Space, Array]:
    """The space and the table of an empty index. The table is boolean if its type is left open."""
    if n_columns is None and X is None:
        raise ValueError("X must be 2-D, not None. For an empty index, give X=None and n_columns")
    if X is not None:
        raise ValueError("n_columns and dtype describe an empty index: leave them out, or X")
    if spec.is_precomputed:
        raise ValueError("precomputed distances can't be added to, so the index can't be empty")
    table = np.zeros((0, as_width(n_columns)), bool if dtype is None else dtype)
    if table.dtype.kind not in "biuf":
        raise TypeError(f"dtype must be a type of real number, not {dtype!r}")
    return Space(spec, False), table if dtype is None else as_rows(table, "X", True)


def zero_rows(count: int, width: int) -> _knnrs.Sparse:
    """They take no memory, however wide."""
    parts = [np.zeros(0), np.zeros(0, np.int64), np.zeros(count + 1, np.int64)]
    return _knnrs.Sparse(parts, width, False, _knnrs.Options(1))


def as_width(given: Any) -> int:
    """The number of columns of an empty index."""
    if (width := as_count(given, "n_columns")) >= 2**32:
        raise ValueError(f"n_columns = {width}, but the limit is 2**32 - 1")
    return width


@dataclass(slots=True, eq=False)
class Snapshot:
    """It is replaced, never changed, so a search can outlast any change to the index.

    The core knows a row by its position among the stored rows, some of which may have been removed.
    """

    space: Space
    core: _knnrs.Index
    # Of dense rows. New rows take it if they fit it exactly.
    dtype: Any
    # What the builder knows of the first segment, such as its random draws.
    details: Any = None
    # `None` while no row has an id, an attribute or has been removed.
    records: Records | None = None
    # How many rows the first segment has gained or lost since it was last built from nothing.
    drift: int = 0
    # Whether the first segment's rows are a file, which memory may not be able to hold.
    is_on_disk: bool = False
    # Whether the core can read an array of queries as it is.
    takes_arrays: bool = field(init=False)
    # The flags that were last asked for by `excluding`, and what it gave.
    _excluding: Any = None
    _live: Unflagged | None = None
    _searched: _knnrs.Index | None = None

    def __post_init__(self) -> None:
        self.takes_arrays = self.space.takes_arrays

    @classmethod
    def empty(cls, space: Space, width: int, dtype: Any, records: Records | None) -> Snapshot:
        """The core needs a row, so it gets one of zeros, which counts as removed."""
        metric = _knnrs.Metric("euclidean", width)
        core = _knnrs.flat_index(zero_rows(1, width), metric, True, _knnrs.Options(1))
        known = (records or Records.numbered(0)).taken(slice(0))
        attributes = {name: own.extended(None, 1, name) for name, own in known.attributes.items()}
        records = Records(Ids.of(np.zeros(1, np.int64)), known.arrivals, attributes)
        learnt = {"width": space.least_width} if space.least_width else {}
        space = Space(space.spec, space.is_sparse, None, learnt, space.names)
        return cls(space, core, dtype, None, records.without(np.zeros(1, int)))

    def changed(self, **fields: Any) -> Snapshot:
        own = ("space", "core", "dtype", "details", "records", "drift", "is_on_disk")
        return Snapshot(*[fields[name] if name in fields else getattr(self, name) for name in own])

    @property
    def n_removed(self) -> int:
        return self.records.n_removed if self.records else 0

    def __len__(self) -> int:
        """The number of live rows."""
        return self.core.shape[0] - self.n_removed

    @property
    def live(self) -> Unflagged:
        if self._live is None:
            flags = self.records.removed if self.records else NO_FLAGS
            self._live = Unflagged(flags, self.n_removed, self.core.shape[0])
        return self._live

    @property
    def searched(self) -> _knnrs.Index:
        """The core without the removed rows."""
        if self._searched is None:
            self._searched = self.among(self.live) if self.n_removed else self.core
        return self._searched

    def among(self, rows: Unflagged) -> _knnrs.Index:
        return self.core.filtered(rows.flags, [rows.core])

    def excluding(self, flags: Array, count: int) -> Unflagged:
        """The rows that some flags leave, kept for as long as it is asked for the same flags."""
        known = self._excluding
        if not known or known[0] is not flags:
            known = flags, Unflagged(flags.view(np.uint8), count, self.core.shape[0])
            self._excluding = known
        return known[1]  # type: ignore[no-any-return]

    def rows(self, options: _knnrs.Options) -> Any:
        """The live rows, as the core takes them."""
        if not len(self):
            width = self.core.shape[1]
            return zero_rows(0, width) if self.space.is_sparse else np.zeros((0, width), self.dtype)
        return self.core.take(self.live.rows, options) if self.n_removed else self.core.rows()

    def nearest_ids(self, Q: Any, k: Any, with_distances: bool, options: _knnrs.Options) -> Any:
        """The short way through a search, or `None` if the queries or `k` need a closer look."""
        if type(k) is not int or not 0 < k <= len(self):
            return None
        if (found := self.searched.nearest(Q, k, with_distances, options)) is None:
            return None
        return (found[0], self.ids_of(found[1])) if with_distances else self.ids_of(found)

    def ids_of(self, rows: Integers) -> Integers:
        return (
            rows if not self.records or self.records.ids.are_rows else self.records.ids.values[rows]
        )

    def find(self, ids: Integers) -> Integers:
        """The live row with each of some ids, or -1."""
        return self.records.find(ids) if self.records else np.where(ids < len(self), ids, -1)

    def rows_of(self, ids: Integers) -> Integers:
        """The same, for ids that must all be there."""
        rows = self.find(ids)
        if len(rows) and rows.min() < 0:
            raise UnknownIdError(f"the id {ids[rows.argmin()]} is not in the index")
        return rows


class UnknownIdError(ValueError, KeyError):
    """It is bad input, and also a key that is not there."""

    __str__ = ValueError.__str__
