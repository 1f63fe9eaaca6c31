"""Measurements that read every row once or twice, and need no search."""

from typing import Any

import numpy as np

from .._copies import blocks, row_hashes
from .._input import Array, Floats, Integers
from .data import Data


def distinct_rows(table: Any) -> Integers:
    """The number of one copy of each row, ascending."""
    return np.sort(np.unique(row_hashes(table), return_index=True)[1])


def _dense_spreads(table: Array) -> Floats:
    low, high = (extreme.reduce(table).astype(np.float64) for extreme in (np.fmin, np.fmax))
    # In these units, squares neither overflow nor cancel.
    middle, unit = low / 2 + high / 2, np.where(high > low, high / 2 - low / 2, 1)
    counts, sums, squares = np.zeros((3, table.shape[1]))
    for block in blocks(table):
        present = ~np.isnan(block)
        scaled = np.where(present, (block - middle) / unit, 0)
        counts += present.sum(axis=0)
        sums += scaled.sum(axis=0)
        squares += np.einsum("ij,ij->j", scaled, scaled)
    counts = np.maximum(counts, 1)
    return np.asarray(unit * np.sqrt(np.maximum(squares / counts - (sums / counts) ** 2, 0)))


def _sparse_spreads(table: Any) -> tuple[Integers, Floats]:
    """Of the columns in use alone, since there may be billions of others."""
    rows, columns = table.shape[0], np.arange(min(table.shape[1], table.nnz))
    slots = table.indices
    if table.shape[1] > table.nnz:
        columns, slots = np.unique(slots, return_inverse=True)
    values = table.data / np.abs(table.data).max(initial=np.finfo(float).tiny)
    means = np.bincount(slots, values, len(columns)) / rows
    zeros = rows - np.bincount(slots, minlength=len(columns))
    squares = np.bincount(slots, (values - means[slots]) ** 2, len(columns)) + zeros * means**2
    spreads = np.sqrt(squares / rows)
    # What is left of a constant column is the rounding of its mean.
    return columns, np.where(spreads > 1e-9 * np.abs(means), spreads, 0)


def dominant_columns(data: Data) -> dict[int, float] | None:
    """The fewest columns that drown the rest, with their shares of the variance.

    None where the metric evens out scales, or has no columns.
    """
    spec = data.space.spec
    if not spec.traits.scale_matters:
        return None
    if data.space.is_sparse:
        columns, spreads = _sparse_spreads(data.table)
    else:
        columns, spreads = np.arange(data.rows.shape[1]), _dense_spreads(data.table)
    if "w" in spec.params:
        weights = np.asarray(spec.params["w"], np.float64)
        spreads = spreads * (weights > 0) * (weights / (weights.max() or 1)) ** (1 / spec.p)
    order = np.argsort(-spreads, kind="stable")[: np.count_nonzero(spreads)]
    if len(order) < 2:
        return {}
    variances = (spreads[order] / spreads.max()) ** 2
    shares, count = variances / variances.sum(), np.arange(1, len(order))
    held = np.cumsum(shares)[:-1]
    drowns = (held >= 0.9) & (held / count >= 25 * (1 - held) / (len(order) - count))
    # The middle pixels of images outweigh the border, and rightly. So many columns count as
    # dominant only if there is a step down to the rest, as between two units.
    has_step = (shares[:-1] >= 100 * shares[1:]) & (count <= 0.75 * len(order))
    fewest = min(count[drowns & ((count <= 10) | has_step)], default=0)
    return dict(zip(columns[order[:fewest]].tolist(), shares.tolist(), strict=False))
