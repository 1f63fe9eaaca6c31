"""Tables as blocks of whole rows, and results from such blocks."""

from __future__ import annotations

import math
import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np

from .._input import as_array, as_scipy, check_shape, is_frame, is_sparse
from .._input.lazy import share_a_shuffle
from .._metrics.mixed import as_cells


def task(function: Callable[..., Any], *arguments: Any) -> Any:
    """Delayed arguments must not be inside lists: Dask would compute those again, or lose them."""
    return dask.delayed(function)(*arguments)


def constant(value: Any) -> Any:
    """One key for a value that many tasks use. Dask neither hashes it nor looks inside."""
    return dask.delayed(value, traverse=False, pure=False)


def length(block: Any) -> int:
    return int(block.shape[0])


@contextmanager
def counting_from(start: int) -> Iterator[None]:
    """Makes an error that names a row of a block name that row in the whole table."""
    try:
        yield
    except (TypeError, ValueError) as error:
        if error.args and isinstance(error.args[0], str):
            message, *rest = error.args
            message = re.sub(r"(?<=at row )\d+", lambda row: str(int(row[0]) + start), message)
            error.args = (message, *rest)
        raise


class Blocks(NamedTuple):
    """A table's blocks, which are delayed, and their lengths, which are NaN where unknown."""

    parts: list[Any]
    lengths: list[Any]
    width: Any
    # Whether the table was a Dask collection.
    is_lazy: bool = True

    @classmethod
    def of(cls, X: Any, name: str, size: Callable[[int], int], optimize: bool = True) -> Blocks:
        """A table that is at hand is cut into blocks of `size(its length)` rows."""
        if isinstance(X, Blocks):
            return X
        if dask.is_dask_collection(X):
            check_shape((0, len(X.columns)) if is_frame(X) else X.shape, name)
            return cls.of_lazy(X, optimize)
        table = as_scipy(X).tocsr() if is_sparse(X) else X if is_frame(X) else as_cells(X, name)
        check_shape(table.shape, name)
        count, rows = length(table), getattr(table, "iloc", table)
        step = max(size(count), 1)
        parts = [rows[start : start + step] for start in range(0, max(count, 1), step)]
        return cls(list(map(constant, parts)), list(map(length, parts)), table.shape[1], False)

    @classmethod
    def of_lazy(cls, table: Any, optimize: bool) -> Blocks:
        parts = table.to_delayed(optimize_graph=optimize)
        if hasattr(table, "to_dask_array"):
            # Dask may join small partitions, so these can be fewer than `npartitions`.
            return cls(parts, [math.nan] * len(parts), len(table.columns) if is_frame(table) else 1)
        rows = parts.reshape(len(parts), -1)
        whole = [row[0] if len(row) == 1 else task(_side_by_side, *row) for row in rows]
        return cls(whole, list(table.chunks[0]), table.shape[-1])

    def without_empty_parts(self) -> Blocks:
        kept = [number for number, own in enumerate(self.lengths) if own]
        parts, lengths = ([each[number] for number in kept] for each in self[:2])
        return self._replace(parts=parts, lengths=lengths)

    def divided(self, lengths: Sequence[int]) -> list[Any]:
        """A delayed array for each of these runs of rows, which hold as many as the blocks."""
        starts, runs = self.starts(), []
        for start, end in pairwise(accumulate(lengths, initial=0)):
            inside = range(bisect_right(starts, start) - 1, bisect_left(starts, end))
            parts = [self.parts[at] for at in inside]
            runs.append(task(_run, start - starts[inside[0]], end - start, *parts))
        return runs

    def starts(self) -> list[Any]:
        """The number of each block's first row; delayed, after a block of unknown length."""
        each = zip(self.parts, self.lengths, strict=True)
        lengths = [task(length, part) if math.isnan(own) else own for part, own in each]
        return list(accumulate(lengths[:-1], initial=0))

    def gathered(self, results: Sequence[Any], shape: tuple[int, ...], dtype: Any) -> Any:
        """A lazy array from a delayed array for each block, whose rows have this shape."""
        each = zip(results, self.lengths, strict=True)
        arrays = [da.from_delayed(result, (own, *shape), dtype) for result, own in each]
        return da.concatenate(arrays)

    def answers(self, results: Sequence[Any], forms: Sequence[tuple[Any, Any]]) -> list[Any]:
        """The same from several arrays for each block; computed, unless the table was lazy."""
        if not self.is_lazy:
            return [np.concatenate(parts) for parts in zip(*dask.compute(*results), strict=True)]
        return [self.gathered([r[at] for r in results], *form) for at, form in enumerate(forms)]


def _side_by_side(*parts: Any) -> Any:
    if is_sparse(parts[0]):
        import scipy.sparse

        return scipy.sparse.hstack(list(map(as_scipy, parts)), "csr")
    return np.hstack([as_array(part, "X") for part in parts])


def _run(start: int, count: int, *parts: Any) -> Any:
    """`count` rows of some blocks, from the row `start` of the first."""
    first, *later = (as_array(part, "y") for part in parts)
    return np.concatenate([first[start : start + count], *later])[:count]


def _at_hand(values: Any, lengths: list[int]) -> Blocks:
    parts = np.split(np.atleast_1d(values), list(accumulate(lengths[:-1])))
    return Blocks(list(map(constant, parts)), list(map(len, parts)), 1, False)


def _measured(tables: list[Blocks], keep: bool) -> list[Blocks]:
    """With every length known. Blocks that had to be made for that are kept, and all of them are
    made in one run, so that those that come from one shuffle get one order of rows."""
    if not (keep or any(np.isnan(table.lengths).any() for table in tables)):
        return tables
    kept = dask.persist(*(table.parts for table in tables))
    counts = dask.compute(*([task(length, part) for part in parts] for parts in kept))
    each = zip(tables, kept, counts, strict=True)
    return [table._replace(parts=parts, lengths=lengths) for table, parts, lengths in each]


def aligned(
    X: Any, size: Callable[[int], int], keep: bool, **columns: Any
) -> tuple[Blocks, dict[str, list[Any]]]:
    """The blocks of `X` that have rows, and for each the same rows of the other `columns`, however
    those were divided. `keep` says that the blocks will be read more than once."""
    columns = {name: values for name, values in columns.items() if values is not None}
    # Optimised apart, X and y would each get a shuffle of their own columns.
    optimize = not share_a_shuffle(X, *columns.values())
    tables = [Blocks.of(X, "X", size, optimize)]
    lazy = [name for name, values in columns.items() if dask.is_dask_collection(values)]
    tables += [Blocks.of_lazy(columns[name], optimize) for name in lazy]
    blocks, *measured = _measured(tables, keep or not optimize)
    blocks, known, divided = (
        blocks.without_empty_parts(),
        dict(zip(lazy, measured, strict=True)),
        {},
    )
    if not blocks.parts:
        raise ValueError("X has no rows")
    for name, values in columns.items():
        own = known.get(name) or _at_hand(as_array(values, name), blocks.lengths)
        if sum(own.lengths) != (count := sum(blocks.lengths)):
            raise ValueError(f"{name} has {sum(own.lengths)} rows, but X has {count} rows")
        divided[name] = own.without_empty_parts().divided(blocks.lengths)
    return blocks, divided
