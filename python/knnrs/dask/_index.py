"""An index whose rows stay on the workers."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import dask
import numpy as np

from .._input import as_count, as_flag, as_table
from .._metrics import DEFAULT_METRIC, Metric, MetricSpec, Space
from . import _shard
from ._blocks import Blocks, aligned, constant, counting_from, task
from ._shard import ONE_THREAD, Found, Shard

# Results that one task merges.
_FAN_IN = 8
# Rows in a block of a table that is at hand, and neighbours in one of queries that are.
_BLOCK = 2**18
# Brute force takes about this many queries over the rows at once.
_LEAST_QUERIES = 500


def _space_of(block: Any, start: int, spec: MetricSpec) -> Space:
    with counting_from(start):
        return Space.of(spec, block)


def _united(*spaces: Space) -> Space:
    columns = [space.columns for space in spaces if space.columns]
    return replace(spaces[0], columns=sum(columns[1:], columns[0])) if columns else spaces[0]


def _statistics(earlier: Any, block: Any, start: int, space: Space) -> Any:
    with counting_from(start):
        return space.statistics(space.encode(block, "X", ONE_THREAD), ONE_THREAD, earlier)


def _with_statistics(space: Space, statistics: Any) -> Space:
    return replace(space, learnt=statistics.learnt())


def _with_parameters(space: Space, block: Any) -> Space:
    """For a metric that does not learn, and needs only the width of the rows."""
    return space.fit(block, ONE_THREAD)


def in_a_tree(combine: Any, parts: Sequence[Any], *leading: Any) -> Any:
    """Combines neighbouring parts, a few at a time, until one is left."""
    while len(parts) > 1:
        groups = (parts[at : at + _FAN_IN] for at in range(0, len(parts), _FAN_IN))
        parts = [task(combine, *leading, *group) for group in groups]
    return parts[0]


class ShardedIndex:
    """One knnrs index for each block of a Dask array or frame, kept on the workers.

    Exact search gives the answers of one index on all the rows, to the bit.

    Parameters
    ----------
    X : Dask array or frame of shape (n, d)
        Its blocks may be empty or uneven, and of unknown size.
    algorithm : str, default="auto"
        As for `knnrs.build_index`. "auto" chooses for each block.
    metric, p, metric_params
        As for `knnrs.BruteForce`, but not "precomputed". A metric learns from all the blocks.
    n_jobs : int, default=1
        Threads for each task. Dask runs a task on each core, so more would oversubscribe them.
    **options
        For each block's index.

    Attributes
    ----------
    shape : tuple of int
    n_shards : int

    Examples
    --------
    >>> import dask.array as da, knnrs.dask
    >>> X = da.arange(10.0, chunks=3)[:, None]
    >>> knnrs.dask.ShardedIndex(X).query([[5.9]], k=2)[1]
    array([[6, 5]])
    """

    def __init__(
        self,
        X: Any,
        algorithm: str = "auto",
        *,
        metric: Metric = DEFAULT_METRIC,
        p: float = 2,
        metric_params: Mapping[str, Any] | None = None,
        n_jobs: int | None = 1,
        **options: Any,
    ) -> None:
        spec = MetricSpec(metric, p, metric_params)
        options.update(algorithm=algorithm, n_jobs=n_jobs)
        self._build(self._cut(X, spec)[0], spec, options)

    @staticmethod
    def _cut(X: Any, spec: MetricSpec, **columns: Any) -> tuple[Blocks, dict[str, list[Any]]]:
        """The blocks that have rows, and the same rows of each of the `columns`."""
        if spec.is_precomputed:
            raise ValueError("precomputed distances can't be divided by rows: use knnrs.BruteForce")
        return aligned(X, lambda _: _BLOCK, spec.learns, **columns)

    def _build(self, blocks: Blocks, spec: MetricSpec, options: Any, values: Any = ()) -> None:
        """`values` are each block's weights, or None, and then its targets."""
        placed, given = list(zip(blocks.parts, blocks.starts(), strict=True)), constant(spec)
        seen = placed if spec.traits.takes_mixed else placed[:1]
        space = in_a_tree(_united, [task(_space_of, *pair, given) for pair in seen])
        if spec.learns:
            # In order, so that every sum is rounded as it is on one machine.
            statistics = None
            for pair in placed:
                statistics = task(_statistics, statistics, *pair, space)
            space = task(_with_statistics, space, statistics)
        else:
            space = task(_with_parameters, space, blocks.parts[0])
        each, own = zip(placed, values or [[None]] * len(placed), strict=True), constant(options)
        shards = [task(Shard, *pair, space, own, *carried) for pair, carried in each]
        self._space, *shards = dask.persist(space, *shards)
        # This waits for the builds, and raises what they raised.
        candidates, width = dask.compute(
            [task(Shard.candidates, shard) for shard in shards], task(_width, shards[0])
        )
        self._shards = [shard for shard, count in zip(shards, candidates, strict=True) if count]
        self._own = blocks._replace(parts=shards, is_lazy=True)
        self._candidates, self.shape = sum(candidates), (sum(blocks.lengths), width)
        self.n_shards = len(shards)

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"ShardedIndex({len(self)} rows, {self.shape[1]} columns, {self.n_shards} shards)"

    def query(self, Q: Any, k: int = 1, return_distance: bool = True) -> Any:
        """Find the `k` nearest rows, ordered by distance and then by row number in the whole table.

        Parameters
        ----------
        Q : array-like or Dask array or frame of shape (m, d), or None
            `None` stands for the index's own rows, each without itself.
        k : int, default=1
        return_distance : bool, default=True

        Returns
        -------
        distances, rows : arrays of shape (m, k)
            NumPy arrays if `Q` is at hand, and otherwise lazy Dask arrays. One query as a vector
            gives the shape (k,).
        """
        is_vector, return_distance = False, as_flag(return_distance, "return_distance")
        if Q is not None and not dask.is_dask_collection(Q):
            Q, is_vector = as_table(Q)
        blocks, found = self._search(Q, k := as_count(k, "k"))
        forms = [((k,), np.float64), ((k,), np.int64)][not return_distance :]
        answers = blocks.answers([task(_lists, each, len(forms)) for each in found], forms)
        answers = [answer[0] for answer in answers] if is_vector else answers
        return tuple(answers) if return_distance else answers[0]

    def _search(self, Q: Any, k: int, further: int = 0) -> tuple[Blocks, list[Any]]:
        """The blocks of queries, and each one's `k + further` nearest rows, or at least `k`."""
        if k > (most := self._candidates - (Q is None)):
            raise ValueError(f"k = {k}, but a query has only {most} rows to choose from: lower k")
        if Q is None:
            blocks, size = self._own, min(k + further, most)
            queries = [task(_shard.own_rows, shard) for shard in blocks.parts]
        else:
            blocks, size = Blocks.of(Q, "Q", lambda count: self._query_block(count, k)), k + further
            if not math.isnan(blocks.width) and blocks.width != self.shape[1]:
                raise ValueError(f"Q has {blocks.width} columns, but the index has {self.shape[1]}")
            each = zip(blocks.parts, blocks.starts(), strict=True)
            queries = [task(_shard.encoded, *pair, self._space) for pair in each]
        found, wanted = [], size + (Q is None)
        for rows, start in zip(queries, blocks.starts(), strict=True):
            lists = [task(_shard.search, shard, rows, start, wanted) for shard in self._shards]
            merged = in_a_tree(_shard.merge, lists, wanted)
            found.append(task(_shard.without_self, merged, start, size) if Q is None else merged)
        return blocks, found

    def _query_block(self, count: int, k: int) -> int:
        """Enough blocks to give each of this machine's cores a task, where the shards are few."""
        blocks = math.ceil((os.cpu_count() or 1) / len(self._shards))
        return max(min(math.ceil(count / blocks), _BLOCK // k), _LEAST_QUERIES)


def _width(shard: Shard) -> int:
    return shard.index.shape[1]


def _lists(found: Found, count: int) -> tuple[Any, ...]:
    return (found.distances, found.rows)[-count:]
