"""A quick look for columns that have nothing to do with the target."""

import math

import numpy as np

from .._input import Array, Integers
from .data import Data

_MOST_COLUMNS = 100
_BINS = 6


def _bins(values: Array) -> Integers:
    """Few values stay apart, and many are grouped by rank."""
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    if len(counts) <= 5 * _BINS:
        return codes
    groups = (np.cumsum(counts) - counts) * _BINS // len(values)
    return np.asarray(np.unique(groups, return_inverse=True)[1][codes])


def _are_related(first: Integers, second: Integers) -> bool:
    """Whether chi-squared is three standard deviations above what chance gives."""
    height, width = first.max() + 1, second.max() + 1
    counts = np.bincount(first * width + second, minlength=height * width).reshape(height, width)
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / len(first)
    freedom = (height - 1) * (width - 1)
    return bool(((counts - expected) ** 2 / expected).sum() > freedom + 3 * math.sqrt(2 * freedom))


def unrelated_share(data: Data, target: Array, rows: Integers) -> float:
    """The share of the varying columns that, each alone, say nothing of these rows' target."""
    step, truth = math.ceil(data.rows.shape[1] / _MOST_COLUMNS), _bins(target[rows])
    columns = map(_bins, data.table[:, ::step][rows].T)
    are_unrelated = [not _are_related(column, truth) for column in columns if column.any()]
    return float(np.mean(are_unrelated)) if are_unrelated else 0.0
