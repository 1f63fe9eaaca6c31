"""Choosing how neighbours are weighed, on rows that the distance was not learnt from."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.optimize

from .._index import BruteForce
from .._input import Floats, Integers
from .._knnrs import Options
from .._predict.average import Average
from .._predict.labels import Labels
from .._predict.source import Lists, Source
from .._predict.vote import Vote
from .._predict.weighting import Nearest, Weighting
from .distance import LearntDistance
from .examples import Examples
from .training import Fold

# The numbers of neighbours to choose from. The least is taken that costs at most this much loss.
# More gain nothing measurable, and take three times as long to find.
_COUNTS, _TOLERANCE = (16, 32, 64, 128), 0.002
_BANDWIDTHS = (0.1, 4.0)
# One held group in this many is calibrated under the final distance: of a regressor's, and of a
# classifier's, which memorises more. That can lower a coverage of 0.9 by at most 0.015.
_UNDER_FINAL = (8, 16)


def _counts(examples: Examples) -> tuple[int, ...]:
    """The rows of a group may be alike, so a mean over as many groups can need more of them."""
    has_groups = examples.groups.max() + 1 < len(examples.groups) / 2
    return (*_COUNTS, 256, 512) if has_groups else _COUNTS


def _lists(
    examples: Examples, fold: Fold, member: LearntDistance, n_jobs: Any
) -> tuple[Floats, Integers, Floats]:
    """For each held row: the distances to its nearest rows in other groups, and those rows. For
    each of those, its target as it is moved along the trend, less the held row's own target."""
    points, trends = member.embed(examples.places, Options(n_jobs))
    most, groups = _counts(examples)[-1], examples.groups[fold.held]
    rest = BruteForce(points[fold.rest], copy=False, n_jobs=n_jobs)
    distances, rows = rest.query(points[fold.held], min(most, len(rest)))
    rows = fold.rest[rows]
    # The fold's other rows were not learnt from, but can be neighbours as well as any.
    held = Source(BruteForce(points[fold.held]), n_jobs=n_jobs, groups=groups)
    if count := min(most * len(fold.held) // len(rest) + 16, held.most_others):
        nearer, others = held.search(None).nearest(count)
        distances, rows = np.hstack([distances, nearer]), np.hstack([rows, fold.held[others]])
        order = np.argsort(distances, axis=1, kind="stable")[:, :most]
        distances, rows = (
            np.take_along_axis(distances, order, 1),
            np.take_along_axis(rows, order, 1),
        )
    if examples.are_classes:
        return distances, rows, np.empty((*rows.shape, 0))
    residuals = examples.targets - trends / member.units
    return distances, rows, residuals[rows] - residuals[fold.held, None]


class HeldOut(NamedTuple):
    """The neighbours of each fold's rows, under the distance that was learnt without that fold."""

    examples: Examples
    held: Integers
    distances: Floats
    # The neighbours' weights, and their classes or else errors, end to end.
    weights: Floats
    values: Any
    options: Options

    @classmethod
    def of(
        cls, examples: Examples, folds: list[Fold], members: list[LearntDistance], n_jobs: Any
    ) -> HeldOut:
        each = [_lists(examples, *pair, n_jobs) for pair in zip(folds, members, strict=True)]
        width = min(lists[0].shape[1] for lists in each)
        distances, rows, errors = (
            np.concatenate([own[:, :width] for own in part]) for part in zip(*each, strict=True)
        )
        held, rows = np.concatenate([fold.held for fold in folds]), rows.ravel()
        values = (
            examples.targets.astype(np.uint32)[rows]
            if examples.are_classes
            else errors.reshape(len(rows), -1)
        )
        return cls(examples, held, distances, examples.weights[rows], values, Options(n_jobs))

    def _neighbors(self, k: int, bandwidth: float) -> tuple[Lists, Weighting]:
        k = min(k, self.distances.shape[1])
        weighting = Weighting(Nearest(k), "exponential", bandwidth, self.weights)
        return Lists(self.distances, k, self.options), weighting

    def errors(self, k: int, bandwidth: float) -> Floats:
        """Those of each row's predictions, in the targets' units."""
        lists, weighting = self._neighbors(k, bandwidth)
        return Average(self.values, weighting, "mean").values(lists)

    def shares(self, k: int, bandwidth: float, labels: Labels) -> tuple[Floats, Floats]:
        """The share of each row's own class, and the sum of the squares of all its shares."""
        lists, weighting = self._neighbors(k, bandwidth)
        own = labels._replace(numbers=self.values)
        shares = Vote(own, weighting, None, np.ones(len(own.names)), "first").shares(lists)
        return shares[np.arange(len(shares)), self.classes], np.einsum("ij,ij->i", shares, shares)

    @property
    def classes(self) -> Integers:
        return np.asarray(self.examples.targets[self.held, 0].astype(np.int64))

    def mean(self, losses: Floats) -> float:
        return float(np.average(losses, weights=self.examples.weights[self.held]))

    def outcomes(
        self, measure: Callable[[HeldOut], Floats], final: LearntDistance, n_jobs: Any
    ) -> Floats:
        """What `measure` would give for new rows under the `final` distance.

        A single member does worse than that, and the final distance does better on the rows that
        it was learnt from. So the two are mixed, as in Efron's .632 estimator.
        """
        groups, outcomes = self.examples.groups, measure(self)
        step = _UNDER_FINAL[self.examples.are_classes]
        if (are_mixed := groups[self.held] % step == step - 1).any():
            held = self.held[are_mixed]
            fold = Fold(held, np.flatnonzero(~np.isin(groups, groups[held])))
            outcomes[are_mixed] = measure(HeldOut.of(self.examples, [fold], [final], n_jobs))
        return outcomes

    def best_kernel(
        self, losses: Callable[[int, float], Floats], least: float = 0
    ) -> tuple[int, float, float]:
        """The number of neighbours and the bandwidth that give the least mean loss, and that.

        There are at `least` so many neighbours, if that is among the choices.
        """
        found = scipy.optimize.minimize_scalar(
            lambda power: self.mean(losses(_COUNTS[-1], np.exp(power))),
            bounds=np.log(_BANDWIDTHS),
            options={"xatol": 0.08},
        )
        bandwidth = float(np.exp(found.x))
        counts = [k for k in _counts(self.examples) if k >= min(least, _COUNTS[-1])]
        means = np.array([self.mean(losses(k, bandwidth)) for k in counts])
        chosen = int(np.argmax(means <= means.min() * (1 + _TOLERANCE) + 1e-12))
        return counts[chosen], bandwidth, means[chosen]

    def best_smoothing(self, own_shares: Floats, own_priors: Floats) -> float:
        """The part of the vote that should go to the prior, by log loss."""
        parts = np.geomspace(0.1 / max(len(self.held), 100), 0.5, 40)
        losses = [self.mean(-np.log((1 - part) * own_shares + part * own_priors)) for part in parts]
        return float(parts[np.argmin(losses)])
