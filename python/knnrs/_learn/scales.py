"""Searching for the column scales under which rows are predicted best by their neighbours."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.optimize

from .. import _knnrs
from .._index import build_index
from .._input import Array, Floats, Integers
from .._runtime import as_n_jobs

# Lists are searched afresh for each round, and hold good only while no scale moves further than
# this, in logarithms.
_STEP = 1.2
# The sharpness is kept high enough for the far end of a list to count for little.
_SHARPNESS = (2.0, 100.0)
# Among very many rows every list is tight, and noise hides what a column is worth. So the first
# rounds draw lists from a pool of this many rows for each neighbour.
COARSE_POOL = 16
# Searches that one attempt to drop columns may take.
_MOST_TRIALS = 48


class Objective:
    """The leave-one-out loss of anchor rows. A point is the squared scales, then the sharpness."""

    def __init__(self, rows: Array, targets: Floats, are_classes: bool, k: int, jobs: Any) -> None:
        self.rows, self.k, self.n_jobs = rows, min(k, len(rows) - 1), jobs
        self._task = targets, are_classes
        # Only this many of the first rows can be neighbours.
        self.pool = len(rows)

    def lists(self, anchors: Integers, point: Floats) -> Integers:
        """The nearest other rows of each anchor."""
        used = point[:-1] > 0
        scaled = self.rows[:, used] * np.sqrt(point[:-1][used]).astype(np.float32)
        index = build_index(scaled[: self.pool], k=self.k, n_jobs=self.n_jobs)
        found = index.query(scaled[anchors], self.k + 1, return_distance=False)
        own = found == anchors[:, None]
        own[:, -1] |= ~own.any(axis=1)
        return np.reshape(found[~own], (len(anchors), self.k))

    def evaluate(self, anchors: Integers, lists: Integers, point: Floats) -> tuple[Floats, Floats]:
        options = _knnrs.Options(as_n_jobs(self.n_jobs))
        return _knnrs.soft_loss(self.rows, *self._task, anchors, lists, point, options)

    def losses(self, anchors: Integers, point: Floats) -> Floats:
        return self.evaluate(anchors, self.lists(anchors, point), point)[0]

    def improve(self, anchors: Integers, point: Floats, step: float) -> tuple[float, Floats]:
        """The loss at `point`, and a better point not far from it."""
        lists, free, seen = self.lists(anchors, point), point > 0, []

        def at(logarithms: Floats) -> Floats:
            trial = np.zeros_like(point)
            trial[free] = np.exp(logarithms)
            return trial

        def loss_and_gradient(logarithms: Floats) -> tuple[float, Floats]:
            losses, gradient = self.evaluate(anchors, lists, at(logarithms))
            seen.append(float(losses.mean()) + 1e-12)
            # In logarithms, the optimiser's tolerances are relative ones.
            return np.log(seen[-1]), (gradient * at(logarithms))[free] / (len(losses) * seen[-1])

        start = np.log(point[free])
        bounds = np.column_stack([start - step, start + step])
        bounds[-1] = bounds[-1].clip(*np.log(_SHARPNESS))
        options = {"maxiter": 12, "ftol": 1e-5, "gtol": 1e-6}
        found = scipy.optimize.minimize(
            loss_and_gradient, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options
        )
        better = at(found.x)
        better[:-1] /= better[:-1].max()
        return seen[0], better

    def descend(
        self, anchors: Integers, point: Floats, most: int, on_round: Callable[[], object]
    ) -> tuple[Floats, int]:
        """Improves a point until three rounds gain nothing. Also gives the number of rounds."""
        best, least, step, rounds, stalls = point, np.inf, _STEP, 0, 0
        while rounds < most and stalls < 3:
            loss, following = self.improve(anchors, point, step)
            stalls = 0 if loss < 0.997 * least else stalls + 1
            step *= 1 if loss < least else 0.6
            best, least = (point, loss) if loss < least else (best, least)
            point, rounds = following, rounds + 1
            on_round()
        return point if self.losses(anchors, point).mean() < least else best, rounds

    def prune(self, anchors: Integers, point: Floats) -> Floats:
        """Sets to 0 the scales that the loss can't be shown to need, the smallest first.

        A gradient can't do this: near 0, a useless column's is 0 too. And each trial needs its own
        search, for a column may do all its work in choosing the lists.
        """
        losses = self.losses(anchors, point)
        order = np.argsort(point[:-1], kind="stable")
        # Where one column does all the work, a useless one may have drifted to the largest scale.
        groups = [order[-1:], order[point[order] > 0][:-1]]
        for _ in range(_MOST_TRIALS):
            if not groups or np.count_nonzero(point[:-1]) == 1:
                break
            trial = point.copy()
            trial[group := groups.pop()] = 0
            harm = (trial_losses := self.losses(anchors, trial)) - losses
            # A small scale is easily fitted to chance, so it must show its worth more clearly.
            errors = np.interp(np.sqrt(point[group].max()), [0.15, 0.5], [4, 1.5])
            if harm.mean() <= errors * harm.std() / np.sqrt(len(harm)) + 0.002 * losses.mean():
                point = trial
                # Harm adds up, so later trials are judged against the best that was seen.
                losses = min(losses, trial_losses, key=np.mean)
            elif len(group) > 1:
                groups += np.array_split(group, 2)[::-1]
        return np.append(point[:-1] / point[:-1].max(), point[-1])
