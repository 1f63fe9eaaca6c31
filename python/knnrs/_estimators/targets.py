"""Checking targets and sample weights."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import check_array

from .._input import Array, Floats
from .._metrics.mixed import is_present
from .._runtime import Hidden, hiding
from .growing import appended

# Beyond this, a weighted sum of squares could overflow.
_LARGEST_TARGET = 1e100


def as_targets(y: Any, rows: int, dtype: Any) -> Array:
    """`y`, with one or two dimensions and a row for each training row."""
    if type(y) is np.ndarray and y.shape == (rows,) and y.dtype.kind in "biu":
        return np.asarray(y, dtype)  # Nothing can be wrong with it.
    if np.ma.is_masked(y):
        raise ValueError("y has masked values: drop those rows, or fill them in")
    if hasattr(y, "toarray"):
        y = y.toarray()
    if not hasattr(y, "__len__") and not hasattr(y, "__array__"):
        raise ValueError(f"y must have a value for each row, not be {y!r}")
    options = {"dtype": dtype, "ensure_2d": False, "order": "C", "input_name": "y"}
    targets: Array = check_array(y, ensure_all_finite=False, **options)
    is_float = targets.dtype.kind == "f"
    if len(bad := np.argwhere(~np.isfinite(targets) if is_float else ~is_present(targets))):
        # The first words are scikit-learn's, which programs match.
        what = "NaN"
        if is_float and np.isinf(targets[tuple(bad[0])]):
            what = f"infinity or a value too large for {targets.dtype!r}"
        raise ValueError(
            f"Input y contains {what} at row {bad[0, 0]}: drop that row, or fill it in"
        )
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


def checked_sample_weight(sample_weight: Any, rows: int) -> Floats:
    """Our own copy."""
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
    return np.ascontiguousarray(weights)


def _in_units(weights: Floats, unit: float) -> Floats:
    with np.errstate(over="ignore"):
        scaled = weights / unit
    if scaled.max() > 1e50 or np.any((scaled < 1e-150) & (weights > 0)):
        raise ValueError("sample_weight spans too many orders of magnitude: set the tiniest to 0")
    return scaled


class RowWeights(NamedTuple):
    """Sample weights in a `unit` in which they can't overflow, and the rows that have none."""

    values: Floats | None = None
    hidden: Hidden | None = None
    unit: float = 1.0

    @classmethod
    def of(cls, sample_weight: Any, rows: int, is_partial: bool = False) -> RowWeights:
        if sample_weight is None:
            return cls()
        weights = checked_sample_weight(sample_weight, rows)
        if (largest := float(weights.max())) == 0 and not is_partial:
            raise ValueError("sample_weight is all zero: at least one weight must be non-zero")
        unit = 1.0 if 1e-30 < largest < 1e30 else largest or 1.0
        return cls(_in_units(weights, unit), hiding(weights == 0), unit)

    def extended(self, count: int, sample_weight: Any, rows: int) -> RowWeights:
        """Those of `count` rows so far, with those of some more."""
        if sample_weight is None and self.values is None:
            return self
        given = (
            np.ones(rows) if sample_weight is None else checked_sample_weight(sample_weight, rows)
        )
        values = appended(
            np.ones(count) if self.values is None else self.values, _in_units(given, self.unit)
        )
        if given.all() and not self.hidden:
            return self._replace(values=values)
        flags, hidden = self.hidden or (np.zeros(count, bool), 0)
        return RowWeights(
            values, (appended(flags, given == 0), hidden + int((given == 0).sum())), self.unit
        )
