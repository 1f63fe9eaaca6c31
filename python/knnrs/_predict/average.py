"""Regression from the neighbours' targets."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .. import _knnrs
from .._cached import cached_property
from .._input import Floats, Integers
from .._runtime import warn
from .contributions import Contributions
from .source import Neighbors, Search
from .weighting import Weighting, Within, warn_of_no_voter


@dataclass(frozen=True)
class Average:
    targets: Floats
    weighting: Weighting
    # "mean" or "median".
    aggregate: str
    # The mean of all the training targets, if those above are only some of them.
    overall_mean: Floats | None = None

    def _summary(self, kind: str, levels: Floats | None = None) -> _knnrs.Summary:
        return _knnrs.Summary(kind, self.targets, levels)

    @cached_property
    def _usual_summary(self) -> _knnrs.Summary:
        return self._summary(self.aggregate)

    def point_summary(self, leaves_out: bool) -> _knnrs.Summary:
        return self._usual_summary

    def _shaped(self, table: Floats, incomplete: bool) -> Floats:
        """The core's table as (m, values), with a last axis for the outputs if `y` had one."""
        shape = self.targets.shape[1:]
        table = table.reshape(len(table), table.shape[1] // math.prod(shape), *shape)
        if not incomplete:
            return table
        if isinstance(self.weighting.neighborhood, Within):
            # scikit-learn's words, which programs match.
            warn("One or more samples have no neighbors within specified radius; predicting NaN.")
            return table
        missing, mean = np.isnan(table), self.overall_mean
        warn_of_no_voter(missing.reshape(len(table), -1).any(axis=1).sum(), "mean")
        mean = np.average(self.targets, 0, self.weighting.row_weights) if mean is None else mean
        return np.where(missing, mean, table)

    def values(self, found: Neighbors, fills: bool = True) -> Floats:
        """Unless it `fills` them, queries without a voter get NaN."""
        signed = self.aggregate == "mean"
        table, incomplete = found.summarise(self.weighting, self._usual_summary, signed)
        return self._shaped(table, incomplete and fills)[:, 0]

    def contributions(self, found: Search) -> Contributions:
        return found.contributions(self.weighting, self._usual_summary, self.aggregate == "mean")

    def explained(self, found: Search, rows: Integers) -> tuple[Any, Floats]:
        """The first query's prediction, and the targets of some rows."""
        return self.values(found)[0], self.targets[rows]

    @property
    def n_outputs(self) -> int:
        return int(self.targets[0].size)

    shares_weights = True

    def of_output(self, output: int) -> "Average":
        return replace(self, targets=self.targets.reshape(len(self.targets), -1)[:, output].copy())

    def with_spread(self, found: Neighbors) -> tuple[Floats, Floats]:
        summary = self._summary(f"{self.aggregate} and spread")
        both = self._shaped(*found.summarise(self.weighting, summary, False))
        return both[:, 0].copy(), both[:, 1].copy()

    def quantiles(self, found: Neighbors, q: Any) -> Floats:
        levels = np.array(q, np.float64, ndmin=1)
        if levels.ndim != 1 or not levels.size or not np.all((levels >= 0) & (levels <= 1)):
            raise ValueError(f"q must hold one or more levels from 0 to 1, not {q!r}")
        summary = self._summary("quantiles", levels)
        return self._shaped(*found.summarise(self.weighting, summary, False))
