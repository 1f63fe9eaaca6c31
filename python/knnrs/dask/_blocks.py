"""Tables as blocks of whole rows, and results from such blocks."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np

from .._input import check_shape, is_sparse
from .._metrics.mixed import as_cells


def task(function: Callable[..., Any], *arguments: Any) -> Any:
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
            message = re.sub(
                r"(?<=at row )\d+", lambda row: str(int(row[0]) + start), error.args[0]
            )
            error.args = (message, *error.args[1:])
        raise


class Blocks(NamedTuple):
    """A table's blocks, which are delayed, and their lengths, which are NaN where unknown."""

    parts: list[Any]
    lengths: list[Any]
    width: Any
    # Whether the table was a Dask collection.
    is_lazy: bool = True

    @classmethod
    def of(cls, X: Any, name: str, size: Callable[[int], int]) -> Blocks:
        """A table that is at hand is cut into blocks of `size(its length)` rows."""
        if not dask.is_dask_collection(X):
            table = X.tocsr() if is_sparse(X) else X if hasattr(X, "columns") else _cells(X, name)
            check_shape(table.shape, name)
            count, rows = length(table), getattr(table, "iloc", table)
            step = max(size(count), 1)
            parts = [rows[start : start + step] for start in range(0, max(count, 1), step)]
            return cls(list(map(constant, parts)), list(map(length, parts)), table.shape[1], False)
        if hasattr(X, "columns"):
            return cls(X.to_delayed(), [math.nan] * X.npartitions, len(X.columns))
        check_shape(X.shape, name)
        parts = [row[0] if len(row) == 1 else task(_side_by_side, *row) for row in X.to_delayed()]
        return cls(parts, list(X.chunks[0]), X.shape[1])

    def measured(self) -> Blocks:
        """With every length known. If one was not, the blocks are kept, to be made only once."""
        if not np.isnan(self.lengths).any():
            return self
        kept = self.persisted()
        return kept._replace(
            lengths=list(dask.compute(*(task(length, part) for part in kept.parts)))
        )

    def persisted(self) -> Blocks:
        return self._replace(parts=list(dask.persist(*self.parts)))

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

    def answers(
        self, results: Sequence[Any], forms: Sequence[tuple[tuple[int, ...], Any]]
    ) -> list[Any]:
        """The same from several arrays for each block; computed, unless the table was lazy."""
        if not self.is_lazy:
            return [np.concatenate(parts) for parts in zip(*dask.compute(*results), strict=True)]
        return [
            self.gathered([each[at] for each in results], *form) for at, form in enumerate(forms)
        ]


def _cells(X: Any, name: str) -> Any:
    return X if isinstance(X, np.ndarray) else as_cells(X, name)


def _side_by_side(*parts: Any) -> Any:
    if is_sparse(parts[0]):
        import scipy.sparse

        return scipy.sparse.hstack(parts, "csr")
    return np.hstack(parts)


def aligned(values: Any, name: str, lengths: Sequence[int]) -> list[Any]:
    """A delayed array of the `values` for each run of rows, however they were divided."""
    if hasattr(values, "to_dask_array"):
        # Dask's own conversion warns of text and categories.
        parts = Blocks(values.to_delayed(), [math.nan] * values.npartitions, None).measured()
        dtype = np.asarray(values._meta).dtype
        values = parts.gathered(
            [task(np.asarray, part) for part in parts.parts], values._meta.shape[1:], dtype
        )
    elif not dask.is_dask_collection(values):
        values = np.asanyarray(values)
    elif np.isnan(values.shape).any():
        values = values.copy().compute_chunk_sizes()
    if not values.ndim or len(values) != sum(lengths):
        raise ValueError(f"{name} has the shape {values.shape}, but X has {sum(lengths)} rows")
    runs = (values[end - own : end] for own, end in zip(lengths, accumulate(lengths), strict=True))
    if isinstance(values, np.ndarray):
        return list(map(constant, runs))
    return [run.rechunk(-1).to_delayed().item() for run in runs]
