"""Predicting from weighted neighbours: what classifiers and regressors share."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from numbers import Real
from typing import Any, ClassVar, cast

import numpy as np
from sklearn.base import MultiOutputMixin
from sklearn.utils._param_validation import Interval, StrOptions

from .. import _knnrs
from .._input import Floats, Integers, Rows, as_radii
from .base import COUNT, RADIUS, Constraints, IndexedEstimator, Training
from .searches import KNeighborsMixin, RadiusNeighborsMixin, list_starts
from .targets import RowWeights

KERNELS = {"uniform", "distance", "inverse", "subtraction", "gaussian", "quadratic", "tricube"}
KERNEL_CONSTRAINTS: Constraints = {
    "weights": [StrOptions(KERNELS), callable, None],
    "bandwidth": [Interval(Real, 0, None, closed="neither"), None],
}

Weights = str | Callable[[Any], Any] | None


def core_weighting(weights: Weights, bandwidth: Any, rows: Floats | None) -> _knnrs.Weighting:
    """The kernel and the rows' weights. A callable kernel is applied elsewhere."""
    name = "uniform" if weights is None or callable(weights) else weights
    return _knnrs.Weighting(name, bandwidth, rows)


def checked_weights(
    returned: Any, distances: Floats, starts: Integers, signed: bool = False
) -> Floats:
    """What a callable kernel gave for these distances, as lists end to end."""
    returned = np.ones_like(distances) if returned is None else returned
    weights, shape = np.array(returned, np.float64), distances.shape
    if weights.shape != shape:
        raise ValueError(
            f"the weights function must return its argument's shape, {shape}, not {weights.shape}"
        )
    has_vote = np.isfinite(distances).ravel()
    weights = np.where(has_vote, weights.ravel(), 0)
    if not np.all(weights > -np.inf):
        raise ValueError("the weights function returned NaN or -inf: return a weight for each row")
    if not signed and np.any(weights < 0):
        raise ValueError("the weights function returned a negative weight: return 0 or more")
    if not len(weights):
        return weights
    lengths = np.diff(starts)
    firsts, lengths = starts[:-1][lengths > 0], lengths[lengths > 0]
    if (infinite := np.isinf(weights)).any():
        # As under weights="distance", rows of infinite weight share all of it.
        weights = np.where(
            np.logical_or.reduceat(infinite, firsts).repeat(lengths), infinite, weights
        )
    largest = np.maximum.reduceat(np.abs(weights), firsts)
    if np.any((largest == 0) & np.logical_or.reduceat(has_vote, firsts)):
        raise ValueError(
            "All neighbors of some sample is getting zero weights. Please modify 'weights' to "
            "avoid this case if you are using a user-defined function."
        )
    ordinary = (largest == 0) | ((largest > 1e-30) & (largest < 1e30))
    return weights if ordinary.all() else weights / np.where(ordinary, 1, largest).repeat(lengths)


def summarise_lists(
    distances: Floats,
    rows: Integers,
    k: int,
    summary: _knnrs.Summary,
    how: tuple[Weights, Any, Floats | None, bool],
    options: _knnrs.Options,
) -> tuple[Floats, bool]:
    """Summarises the first `k` of each list, which may have one more for a kernel to end at.

    `how` is the kernel, its bandwidth, the rows' weights, and whether weights may be negative.
    """
    kernel, bandwidth, row_weights, signed = how
    weighting, starts = core_weighting(kernel, bandwidth, row_weights), list_starts(len(rows), k)
    if callable(kernel):
        weights = checked_weights(kernel(distances[:, :k].copy()), distances[:, :k], starts, signed)
    else:
        weights = weighting.weigh(np.ascontiguousarray(distances), k, options)
    rows = np.ascontiguousarray(rows[:, :k])
    return _knnrs.predict_from_weights(rows, weights, starts, weighting, summary, options)


def warn_of_no_voter(count: int, substitute: str) -> None:
    warnings.warn(
        f"{count} of the queries have no neighbour with a vote, and get the training {substitute}",
        UserWarning,
        stacklevel=6,
    )


class Voting(MultiOutputMixin, IndexedEstimator):
    """Summarises the targets of weighted neighbours."""

    weights: Weights
    bandwidth: float | None
    _row_weights: Floats | None
    _weight_unit: float

    def _weighed(
        self, sample_weight: Any, rows: int, is_more: bool, is_partial: bool
    ) -> tuple[RowWeights, Floats | None]:
        """The weights of all the rows once these have come, and of these alone."""
        if is_more:
            earlier = RowWeights(self._row_weights, self._hidden, self._weight_unit)
            weights = earlier.extended(self.n_samples_fit_, sample_weight, rows)
        else:
            weights = RowWeights.of(sample_weight, rows, is_partial)
        return weights, None if weights.values is None else weights.values[-rows:]

    def _keep_rows(self, training: Training, weights: RowWeights, is_more: bool) -> None:
        if is_more:
            self._add_rows(training)
        else:
            self._fit_index(training, self._planned_k())
        self._row_weights, self._hidden, self._weight_unit = weights

    def _neighborhood(self, queries: Rows | None) -> tuple[int | None, Floats | None]:
        """Either k or the radii."""
        raise NotImplementedError

    def _called_weights(
        self, queries: Rows | None, signed: bool
    ) -> tuple[Integers, Floats, Integers]:
        """The neighbours, their weights under a callable kernel, and where each list starts."""
        raise NotImplementedError

    def _summarise(
        self, queries: Rows | None, summary: _knnrs.Summary, signed: bool = True
    ) -> tuple[Floats, bool]:
        """A row for each query, and whether any query lacks a voter.

        Votes and means are `signed`: as in scikit-learn, they take a callable's negative weights.
        """
        weighting = core_weighting(self.weights, self.bandwidth, self._row_weights)
        if callable(self.weights):
            lists = self._called_weights(queries, signed)
            with self._options(queries) as options:
                return _knnrs.predict_from_weights(*lists, weighting, summary, options)
        k, radii = self._neighborhood(queries)
        with self._options(queries) as options:
            core = self._searcher(queries, k)
            return _knnrs.predict(core, queries, k, radii, weighting, summary, options)


class KNeighborsVoting(Voting, KNeighborsMixin):
    """The `n_neighbors` nearest rows vote."""

    _parameter_constraints: ClassVar[Constraints] = {
        **IndexedEstimator._parameter_constraints,
        **KERNEL_CONSTRAINTS,
        "n_neighbors": [COUNT, None],
    }

    def _neighborhood(self, queries: Rows | None) -> tuple[int, None]:
        return self._checked_k(self._voters(self._visible_rows(), queries is None), queries), None

    def _voters(self, weighted_rows: int, leaves_one_out: bool) -> int:
        """Bagging gives weight 0 to the rows that it did not draw. The others vote, however few."""
        k, left = self.n_neighbors, weighted_rows - leaves_one_out
        return left if k and 0 < left < k <= self.n_samples_fit_ - leaves_one_out else k

    def _called_weights(
        self, queries: Rows | None, signed: bool
    ) -> tuple[Integers, Floats, Integers]:
        distances, rows = self._nearest(queries, self._neighborhood(queries)[0], True)
        starts, kernel = list_starts(*rows.shape), cast(Any, self.weights)
        return rows, checked_weights(kernel(distances.copy()), distances, starts, signed), starts


class RadiusVoting(Voting, RadiusNeighborsMixin):
    """The rows within `radius` vote."""

    _parameter_constraints: ClassVar[Constraints] = {
        **IndexedEstimator._parameter_constraints,
        **KERNEL_CONSTRAINTS,
        "radius": [RADIUS, None],
    }

    def _neighborhood(self, queries: Rows | None) -> tuple[None, Floats]:
        return None, as_radii(self.radius)

    def _called_weights(
        self, queries: Rows | None, signed: bool
    ) -> tuple[Integers, Floats, Integers]:
        distances, rows, starts = cast(Any, self._within(queries, None, True, True))
        returned = cast(Any, self.weights)(_knnrs.split(distances.copy(), starts))
        weights = None if returned is None else np.concatenate([np.ravel(w) for w in returned])
        return rows, checked_weights(weights, distances, starts, signed), starts
