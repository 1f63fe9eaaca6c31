"""Finding the rows that are copies of others.

A row that is left out of a fit must take its copies with it, or they give its target away. But in a
table of few values many rows are equal by chance, and new rows will be equal to them just as often.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ._input import Array, Floats, Integers

# A sparse table's columns are looked at if it has no more cells than this.
_MOST_DENSE = 2**24


def blocks(table: Array) -> Iterator[Floats]:
    """Runs of rows, as float64 copies that fit in the cache."""
    step = max(1, 2**15 // table.shape[1])
    return (table[start : start + step].astype(np.float64) for start in range(0, len(table), step))


def _scrambled(bits: Array) -> Array:
    for odd in (0x9E3779B97F4A7C15, 0xD6E8FEB86659FD93):
        bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(odd)
    return np.asarray(bits ^ (bits >> np.uint64(32)))


def _cell_hashes(values: Floats, columns: Array) -> Array:
    # Both zeros are one value, and so are all NaNs.
    bits = np.where(np.isnan(values), np.nan, values + 0.0).view(np.uint64)
    return _scrambled(bits + _scrambled(columns.astype(np.uint64) + np.uint64(1)))


def row_hashes(table: Any) -> Array:
    """A 64-bit hash of each dense or CSR row, since sorting a million whole rows takes too long."""
    if isinstance(table, np.ndarray):
        columns = np.arange(table.shape[1])
        return np.concatenate([_cell_hashes(b, columns).sum(axis=1) for b in blocks(table)])
    totals = np.zeros(table.nnz + 1, np.uint64)
    np.cumsum(_cell_hashes(table.data, table.indices), out=totals[1:])
    return np.asarray(np.diff(totals[table.indptr]))


def equal_groups(keys: Array) -> tuple[Integers, Integers]:
    """For each key, the place of the first that equals it, and the number of those."""
    _, firsts, groups, sizes = np.unique(keys, True, True, True)
    return firsts[groups], sizes[groups]


def _is_coarse(levels: Array) -> bool:
    """Whether these sorted values are few, or lie on a grid."""
    steps = np.diff(levels.astype(np.float64))
    return len(levels) <= 16 or bool(np.median(steps) <= 1.01 * steps.min())


def _expected_twins(table: Any, rows: Integers, sizes: Integers) -> Floats:
    """How many rows would equal each of `rows` if the columns were shuffled apart. Each of them is
    in a group of `sizes` equal rows, which is left out, so that it can't vouch for itself."""
    count = table.shape[0]
    if not isinstance(table, np.ndarray):
        if count * table.shape[1] > _MOST_DENSE:
            return np.zeros(len(rows))
        table = table.toarray()
    expected = np.full(len(rows), float(count))
    for column in table.T:
        levels, counts = np.unique(column, return_counts=True)
        holders = counts[np.searchsorted(levels, column[rows])]
        # On a grid, a large group may be all the rows that have its value.
        expected *= (holders - np.where(_is_coarse(levels) & (sizes >= 8), 0, sizes)) / count
        if expected.max() < 0.5:
            return np.zeros(len(rows))
    return expected


def originals(table: Any, targets: Array) -> Integers:
    """For each row, the first row that it is a copy of, target and all; or else itself."""
    own, target_keys = np.arange(len(targets)), row_hashes(targets.reshape(len(targets), -1))
    target_sizes = equal_groups(target_keys)[1]
    if target_sizes.max() == 1:
        return own
    cells, cell_sizes = equal_groups(row_hashes(table))
    if cell_sizes.max() == 1:
        return own
    firsts, sizes = equal_groups(_scrambled(cells.astype(np.uint64)) + target_keys)
    leaders = np.flatnonzero((firsts == own) & (sizes > 1))
    if not len(leaders):
        return own
    size, cell_size = sizes[leaders], cell_sizes[leaders]
    expected = _expected_twins(table, leaders, size)
    row_recurs = (cell_size > size) | (expected >= np.maximum(0.5, (cell_size - 1) / 4))
    target_follows_row = np.mean(firsts == cells) > 0.99
    target_recurs = (target_sizes[leaders] > size) | target_follows_row
    is_chance = np.zeros(len(own), bool)
    is_chance[leaders] = row_recurs & target_recurs
    return np.where(is_chance[firsts], own, firsts)
