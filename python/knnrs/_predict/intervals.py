"""Prediction intervals, calibrated on how far off the training rows are when they are left out."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._input import Floats
from .average import Average
from .calibration import LeftOut, conformal_quantile
from .source import Search
from .weighting import Nearest, Weighting

# The distinct rows whose errors give the local scale of an interval.
_SCALE_ROWS = 50


def _local_scale(errors: Average, found: Search) -> Floats:
    """The mean of the errors of the rows near each query."""
    scales = errors.values(found, fills=False)
    return np.asarray(np.where(np.isnan(scales), np.median(errors.targets, axis=0), scales))


def _typical(errors: Floats, targets: Floats) -> Floats:
    """For each output, a size of error that neither one wild target nor many exact fits can set."""
    is_real = errors > 1e-12 * np.abs(targets)
    each = zip(errors.reshape(len(errors), -1).T, is_real.reshape(len(errors), -1).T, strict=True)
    medians = [np.median(column[real]) if real.any() else 0 for column, real in each]
    return np.asarray(np.reshape(medians, errors.shape[1:]) * is_real.mean(axis=0))


class Intervals(NamedTuple):
    """Conformal intervals, scaled by the errors of the rows near each query."""

    # Takes the mean of the nearby rows' errors.
    errors: Average
    # The errors in units of their local scales, ascending.
    scores: Floats

    @classmethod
    def of(cls, rows: LeftOut, targets: Floats, fits: Floats, weights: Floats | None) -> Intervals:
        """From `fits` that were made without each row, or NaN where it had no voter."""
        errors, counted = np.abs(targets - fits), rows.source.candidates()
        counted = counted[~np.isnan(errors[counted].reshape(len(counted), -1)[:, 0])]
        if not len(counted):
            raise ValueError("no training row has a neighbour, so there are no errors to go by")
        typical = _typical(errors[counted], targets[counted])
        errors = np.where(np.isnan(errors), typical, errors)
        # A floor keeps the scale above 0 where all the nearby rows are predicted exactly.
        floored = errors + 0.01 * typical + np.finfo(np.float64).tiny
        # Copies add no evidence, so a scale needs as many more rows as there are copies of each.
        size = max(int(_SCALE_ROWS * min(rows.repeats, 10)), rows.k)
        near = Nearest(min(size, rows.source.most_others))
        average = Average(floored, Weighting(near, row_weights=weights), "mean")
        scales = rows.predict(lambda found: _local_scale(average, found))
        with np.errstate(over="ignore"):
            return cls(average, np.sort((errors / scales)[rows.distinct(counted)], axis=0))

    def around(self, centres: Floats, found: Search, coverage: float) -> tuple[Floats, Floats]:
        score = conformal_quantile(self.scores, coverage, "interval")
        margins = score * _local_scale(self.errors, found)
        return centres - margins, centres + margins
