"""Searching a snapshot, from the user's queries to answers in ids."""

from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import numpy as np

from .. import _knnrs
from .._input import Floats, Integers, as_radii, as_table
from .._metrics.function import Measure
from .._runtime import core_options
from .._sparse import to_scipy
from .builder import Builder
from .filters import filtered, for_each_stored
from .ids import as_ids
from .snapshot import Snapshot, zero_rows

# `where`, `same`, `other` and `before`.
Filters = tuple[Any, Any, Any, Any]
_ANYWHERE = np.array([np.inf])


class Search(NamedTuple):
    builder: Builder
    snapshot: Snapshot
    # As the core takes them. `None` stands for all the stored rows, removed ones too.
    queries: Any
    # Whether the one query was given as a vector.
    is_vector: bool = False

    @classmethod
    def of(cls, builder: Builder, snapshot: Snapshot, Q: Any) -> "Search":
        if Q is ...:
            raise TypeError("the queries Q are missing: pass None for the index's own rows")
        if Q is None:
            return cls(builder, snapshot, None)
        (table, is_vector), space = as_table(Q), snapshot.space
        if not len(snapshot):
            # An empty index has yet to learn what kind of rows it takes.
            shape = getattr(table, "shape", None) or np.shape(table)
            width = snapshot.core.shape[1] if space.counts_terms else shape[-1]
            return cls(builder, snapshot, zero_rows(shape[0], width), is_vector)
        queries: Any = space.encode(table, "Q", builder.options)
        if space.counts_terms and space.least_width <= queries.shape[1] < snapshot.core.shape[1]:
            queries = queries.widened(snapshot.core.shape[1])
        return cls(builder, snapshot, queries, is_vector)

    def _core(self, filters: Filters) -> _knnrs.Index:
        count = None if self.queries is None else len(self.queries)
        return filtered(self.snapshot, count, *filters)

    def _options(self) -> AbstractContextManager[_knnrs.Options]:
        params, queries = self.builder.params, self.queries
        total = self.snapshot.core.shape[0] if queries is None else len(queries)
        return core_options(params["n_jobs"], params["verbose"], total)

    def _radii(self, given: Any, name: str) -> Floats:
        radii = as_radii(given, name)
        needs_spreading = self.queries is None and len(radii) > 1 and self.snapshot.n_removed
        return for_each_stored(self.snapshot, radii, name) if needs_spreading else radii

    def _answers(self, table: Any) -> Any:
        """A table with a row for each query, as the user gets it."""
        if self.queries is None and self.snapshot.n_removed:
            return table[self.snapshot.live.rows]
        return table[0] if self.is_vector else table

    def nearest(
        self, k: int, with_distances: bool, filters: Filters, max_distance: Any, pads: bool
    ) -> Any:
        snapshot, core = self.snapshot, self._core(filters)
        pads = pads or max_distance is not None
        most = max(len(snapshot) - (self.queries is None), 0)
        if k > most and not pads:
            raise ValueError(
                f"k = {k}, but a query has only {most} rows to choose from: lower k, or pass "
                "pad=True"
            )
        distances: Any
        with self._options() as options:
            if core is snapshot.core and not pads:
                found = core.nearest(self.queries, k, with_distances, options)
                distances, rows = found if with_distances else (None, found)
                ids = self._answers(snapshot.ids_of(rows))
                return (self._answers(distances), ids) if with_distances else ids
            radii = _ANYWHERE if max_distance is None else self._radii(max_distance, "max_distance")
            distances, rows = map(
                self._answers, core.nearest_within(self.queries, k, radii, options)
            )
        ids = snapshot.ids_of(rows)
        if rows.size and rows[..., -1].min() < 0:
            if not pads:
                raise self._shortage(np.atleast_2d(rows))
            ids[rows < 0] = -1
        return (distances, ids) if with_distances else ids

    def _shortage(self, rows: Integers) -> ValueError:
        query = int(rows[:, -1].argmin())
        name = f"query {query}"
        if self.queries is None:
            name += f" (the id {self.snapshot.ids_of(self.snapshot.live.rows)[query]})"
        return ValueError(
            f"k = {rows.shape[1]}, but for {name} only {(rows[query] >= 0).sum()} rows pass the "
            "filter: lower k, or pass pad=True"
        )

    def counts(self, radius: Any, filters: Filters) -> Any:
        core, radii = self._core(filters), self._radii(radius, "the radius")
        with self._options() as options:
            return self._answers(core.count(self.queries, radii, options))

    def within(self, radius: Any, with_distances: bool, is_sorted: bool, filters: Filters) -> Any:
        core, radii = self._core(filters), self._radii(radius, "the radius")
        with self._options() as options:
            found = core.within(self.queries, radii, with_distances, is_sorted, options)
        distances, ids, starts = found[0], self.snapshot.ids_of(found[1]), found[2]
        if self.is_vector:
            return ids if distances is None else (ids, distances)
        lists = self._answers(_knnrs.split(ids, starts))
        return (
            lists if distances is None else (lists, self._answers(_knnrs.split(distances, starts)))
        )

    def pairs(self, radius: float) -> Integers:
        snapshot = self.snapshot
        with self._options() as options:
            pairs = snapshot.searched.pairs(radius, options)
        if snapshot.n_removed:
            pairs = pairs[np.isin(pairs[:, 0], snapshot.live.rows)]
        return snapshot.ids_of(pairs)

    def distances(self, given: Any) -> Floats:
        snapshot, options = self.snapshot, self.builder.options
        queries = self.queries
        if queries is None:
            queries = (
                snapshot.rows(options) if len(snapshot) else zero_rows(0, snapshot.core.shape[1])
            )
        ids, count = as_ids(given, least=-1), len(queries)
        if ids.ndim not in (1, 2) or (ids.ndim == 2 and len(ids) != count):
            raise ValueError(
                f"ids must have a row for each of the {count} queries, or be one list for them "
                f"all, not of shape {ids.shape}"
            )
        is_padding = ids < 0
        # Any row will do in the place of padding.
        rows = np.zeros(ids.shape, np.int64)
        rows[~is_padding] = snapshot.rows_of(ids[~is_padding])
        rows = np.ascontiguousarray(np.broadcast_to(rows, (count, ids.shape[-1])))
        table = np.where(is_padding, np.inf, _distances(snapshot, queries, rows, options))
        return table[0] if self.is_vector else table


def _distances(snapshot: Snapshot, queries: Any, rows: Integers, options: Any) -> Floats:
    """From each query to its own rows."""
    spec, (count, width) = snapshot.space.spec, snapshot.core.shape
    if not (spec.is_function or spec.is_precomputed) or not len(snapshot):
        return snapshot.core.distances(queries, rows.ravel(), options).reshape(rows.shape)
    if queries.shape[1] != width:
        raise ValueError(f"the queries have {queries.shape[1]} columns, but the index has {width}")
    each = queries if isinstance(queries, np.ndarray) else to_scipy(queries)
    table = np.empty(rows.shape)
    for number, (out, own) in enumerate(zip(table, rows, strict=True) if rows.size else ()):
        query = each[number].astype(np.float64) if isinstance(each, np.ndarray) else each[[number]]
        if spec.is_function:
            distinct, places = np.unique(own, return_inverse=True)
            out[:] = Measure(spec, snapshot.core.take(distinct, options))(query)[places]
        elif isinstance(query, np.ndarray):
            out[:] = query[own]
        else:  # What a graph does not hold is no neighbour.
            known = np.full(count, np.inf)
            known[query.indices] = query.data
            out[:] = known[own]
    return table
