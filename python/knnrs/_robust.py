"""The spread of a column, in a way that a fill value or a typing error can't set."""

import numpy as np

from ._input import Array, Floats

# The rows that quantiles are taken from.
_SAMPLE = 4096


def fences(column: Array) -> tuple[float, float]:
    """Values outside these are wild. For normal values they are nine standard deviations out."""
    # Unlike a fixed step, these places can't fall in with a pattern in the rows.
    places = (np.arange(_SAMPLE) * 0.6180339887 % 1 * len(column)).astype(np.intp)
    sample = (column[places] if len(column) > _SAMPLE else column).astype(np.float64)
    sample = np.sort(sample[~np.isnan(sample)])
    if not len(sample) or sample[0] == sample[-1]:
        return -np.inf, np.inf
    median = sample[len(sample) // 2]
    # Without the rows at the median, since most of a column may be one value.
    gaps = np.sort(np.abs(sample[sample != median] - median))
    spread = float(min(gaps[(len(gaps) - 1) * 3 // 4] / 4, gaps[(len(gaps) - 1) // 2]))
    return float(median) - 32 * spread, float(median) + 32 * spread


def tamed(column: Array) -> Floats:
    """A float64 copy, winsorised: wild values move to just beyond the fences, in their order."""
    (low, high), values = fences(column), column.astype(np.float64)
    for fence, sign in ((low, -1), (high, 1)):
        if len(wild := np.flatnonzero(sign * values > sign * fence)):
            levels, ranks = np.unique(sign * values[wild], return_inverse=True)
            values[wild] = fence + sign * (high - low) / 4 * ranks / len(levels)
    return values


def has_wild_scale(column: Array) -> bool:
    """Whether wild values make up most of the standard deviation."""
    values = column[~np.isnan(column)].astype(np.float64)
    unit = np.abs(values).max(initial=0) or 1
    return len(values) > 1 and bool((values / unit).std() > 3 * (tamed(values) / unit).std())
