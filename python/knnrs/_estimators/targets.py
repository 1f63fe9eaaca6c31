"""Checking targets and sample weights."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.utils.validation import check_array

from .._input import Array, Floats
from .._runtime import Hidden

# Beyond this, a weighted sum of squares could overflow.
_LARGEST_TARGET = 1e100


def as_targets(y: Any, rows: int, dtype: Any) -> Array:
    """`y`, with one or two dimensions and a row for each training row."""
    if np.ma.is_masked(y):
        raise ValueError("y has masked values: drop those rows, or fill them in")
    if hasattr(y, "toarray"):
        y = y.toarray()
    if not hasattr(y, "__len__") and not hasattr(y, "__array__"):
        raise ValueError(f"y must have a value for each row, not be {y!r}")
    targets: Array = check_array(y, dtype=dtype, ensure_2d=False, order="C", input_name="y")
    if len(targets) != rows:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: [{rows}, {len(targets)}]"
        )
    return targets


def numeric_targets(y: Any, rows: int) -> Floats:
    """Our own float64 copy of `y`."""
    targets = np.array(as_targets(y, rows, np.float64))
    if (largest := np.abs(targets).max()) > _LARGEST_TARGET:
        raise ValueError(f"y holds a value of size {largest:g}, which would overflow: scale y down")
    return targets


def row_weights(sample_weight: Any, rows: int) -> tuple[Floats | None, Hidden | None]:
    """Our own copy of the weights, and the rows that have none."""
    if sample_weight is None:
        return None, None
    if np.ma.is_masked(sample_weight):
        raise ValueError("sample_weight has masked values: fill them in, with 0 to skip a row")
    if np.isscalar(sample_weight):
        sample_weight = np.full(rows, sample_weight)
    weights = check_array(
        sample_weight, dtype=np.float64, ensure_2d=False, input_name="sample_weight", copy=True
    )
    if weights.shape != (rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but must have shape ({rows},)")
    if weights.min() < 0:
        raise ValueError(f"sample_weight is negative at row {weights.argmin()}: use 0 or more")
    if (largest := weights.max()) == 0:
        raise ValueError("sample_weight is all zero: at least one weight must be non-zero")
    hidden = weights == 0
    if not 1e-30 < largest < 1e30:
        weights /= largest
    if weights[~hidden].min() < 1e-150:
        raise ValueError("sample_weight spans too many orders of magnitude: set the tiniest to 0")
    return np.ascontiguousarray(weights), (hidden, int(hidden.sum())) if hidden.any() else None
