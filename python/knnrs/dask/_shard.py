"""What runs on the workers: one block's index, its search, and the merging of results."""

from typing import Any

import numpy as np
from dask.sizeof import sizeof

from .. import _knnrs
from .._index import build_index
from .._input import Array, aligned
from .._metrics import Space
from .._predict.source import Source, excluding
from .._sparse import to_scipy
from ._blocks import counting_from

# Dask runs a task on each core, so a task keeps to its own.
ONE_THREAD = _knnrs.Options(1)


class Found:
    """For each query, the nearest rows so far: their distances, numbers and what they carry."""

    def __init__(self, distances: Array, rows: Array, *carried: Array) -> None:
        self.distances, self.rows = aligned(distances), aligned(rows)
        self.carried = tuple(map(aligned, carried))

    def __reduce__(self) -> tuple[Any, ...]:
        return Found, self.tables()

    def tables(self) -> tuple[Array, ...]:
        return self.distances, self.rows, *self.carried

    def __sizeof__(self) -> int:
        return sum(table.nbytes for table in self.tables())


class Shard:
    """The index of one block, and for an estimator its rows' targets and weights."""

    def __init__(self, block: Any, start: int, space: Space, options: Any, *values: Any) -> None:
        weights, targets = values[0], values[1:]
        with counting_from(start):
            rows = space.encode_stored(block, ONE_THREAD)
            self.index = build_index(rows, metric=space, **options)
        self.start, self.carried = start, targets if weights is None else (*targets, weights)
        self.excluded = None if weights is None else excluding(weights == 0)
        # With its codes or its boxes.
        size = rows.nbytes * 1.3 if isinstance(rows, np.ndarray) else 22 * len(rows.arrays()[0])
        self.nbytes = int(size) + 20 * len(rows) + sum(table.nbytes for table in self.carried)

    def candidates(self) -> int:
        return len(self.index) - (self.excluded[1] if self.excluded else 0)


@sizeof.register(Shard)  # type: ignore[untyped-decorator]
def _size_of_shard(shard: Shard) -> int:
    """So that the scheduler brings queries to a shard, and not the shard to them."""
    return shard.nbytes


def encoded(block: Any, start: int, space: Space) -> Any:
    """Queries as an index's `data` would show them."""
    with counting_from(start):
        rows = space.encode(block, "Q", ONE_THREAD)
    return to_scipy(rows) if isinstance(rows, _knnrs.Sparse) else rows


def own_rows(shard: Shard) -> Any:
    return shard.index.data


def own_values(shard: Shard) -> tuple[Array, ...]:
    return shard.carried


def search(shard: Shard, queries: Any, start: int, k: int) -> Found:
    source = Source(shard.index, shard.excluded, shard.index.params["n_jobs"])
    with counting_from(start):
        found = source.search(source.space.restore(queries))
        distances, rows = found.nearest(min(k, found.n_candidates))
    return Found(distances, rows + shard.start, *(table[rows] for table in shard.carried))


def _taken(tables: Any, places: Array) -> list[Array]:
    return [table[np.arange(len(places))[:, None], places] for table in tables]


def merge(k: int, *parts: Found) -> Found:
    lists = [(part.distances, part.rows) for part in parts]
    distances, rows, places = _knnrs.merge(lists, k, ONE_THREAD)
    carried = (np.hstack(tables) for tables in zip(*(part.carried for part in parts), strict=True))
    return Found(distances, rows, *_taken(carried, places))


def without_self(found: Found, start: int, k: int) -> Found:
    """The lists of training rows, from `start` on, without themselves and cut to `k`."""
    is_own = found.rows == start + np.arange(len(found.rows))[:, None]
    return Found(*_taken(found.tables(), np.argsort(is_own, axis=1, kind="stable")[:, :k]))
