"""Learning a scale for each column."""

import re
from collections.abc import Callable
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
import scipy.optimize
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_is_fitted, validate_data
from tqdm.auto import tqdm
from typing_extensions import Self

from .. import _knnrs
from .._copies import originals
from .._estimators.base import COUNT, Constraints
from .._estimators.fitted import column_attributes, detached, publish
from .._estimators.migration import Versioned
from .._estimators.targets import as_targets, check_target_given, numeric_targets
from .._index import BruteForce, build_index
from .._input import Array, Floats, Integers, as_rows, as_seed, check_integers, computed, is_frame
from .._input.names import check_names, column_names
from .._robust import tamed
from .._runtime import as_n_jobs
from .._sklearn_compat import Interval, StrOptions

# Lists are searched afresh for each round, and hold good only while no scale moves further than
# this, in logarithms.
_STEP = 1.2
# The sharpness is kept high enough for the far end of a list to count for little.
_SHARPNESS = (2.0, 100.0)
# Among very many rows every list is tight, and noise hides what a column is worth. So the first
# rounds draw lists from a pool of this many rows for each neighbour.
_COARSE_POOL = 16
# Searches that one attempt to drop columns may take.
_MOST_TRIALS = 48


def _standardised(rows: Array) -> tuple[Array, Floats]:
    """The columns winsorised, centred and scaled, as float32, and the factor that scaled each."""
    standard, factors = np.zeros(rows.shape, np.float32), np.zeros(rows.shape[1])
    for number in range(rows.shape[1]):
        column = tamed(rows[:, number])
        column -= column[0]
        if (size := np.abs(column).max()) > 1e-300:
            column /= size  # So that no square overflows.
            factors[number] = 1 / (size * column.std())
            standard[:, number] = (column - column.mean()) / column.std()
    return standard, factors


def _are_classes(y: Array) -> bool:
    """Whole numbers are classes, unless there are very many kinds of them."""
    if y.dtype.kind not in "iuf":
        return True
    kinds = max(len(np.unique(column)) for column in y.reshape(len(y), -1).T)
    return bool(np.all(y % 1 == 0)) and kinds <= max(2, min(len(y) / 3, max(50, len(y) ** 0.5)))


class _Objective:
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
        groups = [order[point[order] > 0][:-1]]
        for _ in range(_MOST_TRIALS):
            if not groups or not len(group := groups.pop()):
                break
            trial = point.copy()
            trial[group] = 0
            harm = (trial_losses := self.losses(anchors, trial)) - losses
            # A small scale is easily fitted to chance, so it must show its worth more clearly.
            errors = np.interp(np.sqrt(point[group].max()), [0.15, 0.5], [4, 1.5])
            if harm.mean() <= errors * harm.std() / np.sqrt(len(harm)) + 0.002 * losses.mean():
                point = trial
                # Harm adds up, so later trials are judged against the best that was seen.
                losses = min(losses, trial_losses, key=np.mean)
            elif len(group) > 1:
                groups += np.array_split(group, 2)[::-1]
        return point


class FeatureWeighter(SelectorMixin, Versioned):
    """Learn a scale for each column that makes Euclidean neighbours predict well.

    It minimises a smooth leave-one-out loss over short neighbour lists. Columns may be in any
    units. Those that don't help get a scale of exactly 0, and `transform` leaves them out.

    Parameters
    ----------
    n_neighbors : int, default=30
        The length of the lists.
    target : {"auto", "classes", "numeric"}, default="auto"
        "auto" takes text, booleans and whole numbers of few kinds for classes.
    max_iter : int, default=12
        The most rounds, among a sample of the rows and then among all. Each round searches for
        neighbours once, and improves the scales on those lists.
    max_samples : int, default=10000
        The most rows whose loss is measured. Every row can be their neighbour.
    n_jobs : int, optional
    random_state : int, RandomState or None, default=0
        Seeds the choice of those rows.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    weights_ : ndarray of shape (d,)
        What each column is multiplied by, in its own units.
    feature_importances_ : ndarray of shape (d,)
        The same for standardised columns, so that they can be compared. The largest is 1.
    n_iter_ : int

    Examples
    --------
    >>> import knnrs, numpy as np
    >>> X = np.random.default_rng(0).random((500, 3)) * [1, 1000, 1]
    >>> knnrs.FeatureWeighter().fit(X, X[:, 0] > X[:, 2]).get_support()
    array([ True, False,  True])
    """

    _parameter_constraints: ClassVar[Constraints] = {
        "n_neighbors": [Interval(Integral, 2, None, closed="left")],
        "target": [StrOptions({"auto", "classes", "numeric"})],
        "max_iter": [COUNT],
        "max_samples": [Interval(Integral, 2, None, closed="left")],
        "n_jobs": [Integral, None],
        "random_state": ["random_state"],
        "verbose": ["verbose"],
    }

    def __init__(
        self,
        n_neighbors: int = 30,
        *,
        target: str = "auto",
        max_iter: int = 12,
        max_samples: int = 10_000,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.n_neighbors, self.target, self.max_iter = n_neighbors, target, max_iter
        self.max_samples, self.n_jobs = max_samples, n_jobs
        self.random_state, self.verbose = random_state, verbose

    def _checked(self, X: Any) -> Array:
        try:
            rows = as_rows(X)
            BruteForce(rows, copy=False, n_jobs=self.n_jobs)  # It names the first bad value.
        except (TypeError, ValueError) as error:
            # Those errors recommend a metric, and this class has none.
            advice = "encode and impute the columns first, as with OrdinalEncoder and KNNImputer"
            error.args = (
                re.sub(r"use metric='\w+'(, which [\w ,]+\w)?|metric='gower'", advice, str(error)),
            )
            raise
        return rows

    def _targets(self, y: Any, count: int) -> tuple[Floats, bool]:
        check_target_given(self, y)
        y = as_targets(y, count, None)
        if self.target == "classes" or (self.target == "auto" and _are_classes(y)):
            codes = [np.unique(column, return_inverse=True)[1] for column in y.reshape(count, -1).T]
            return np.column_stack(codes).astype(np.float64), True
        targets = _standardised(numeric_targets(y, count).reshape(count, -1))[0]
        return targets.astype(np.float64), False

    def fit(self, X: Any, y: Any) -> Self:
        """Learn the scales from classes or numeric targets, of one or several outputs."""
        publish(self, detached(self)._learn(X, y))
        return self

    def _learn(self, X: Any, y: Any) -> dict[str, Any]:
        self._validate_params()
        X, y = computed(X, y)
        rows = self._checked(X)
        check_integers(X, rows)
        targets, are_classes = self._targets(y, len(rows))
        if len(rows) < 2:
            raise ValueError("X has 1 sample, but each row needs a neighbour: give more rows")
        # A copy would give its original's target away under any scales.
        kept = np.flatnonzero(originals(rows, targets) == np.arange(len(rows)))
        # Equal distances go by row number, so sorted rows would leak their order into the lists.
        order = np.random.default_rng(as_seed(self.random_state)).permutation(kept)
        standard, factors = _standardised(rows)
        if not factors.any():
            raise ValueError("every column of X is constant, so there is nothing to weigh")
        objective = _Objective(
            standard[order], targets[order], are_classes, self.n_neighbors, self.n_jobs
        )
        point, rounds = self._optimise(objective, np.append(factors > 0, 10.0))
        return column_attributes(X, rows) | {
            "n_iter_": rounds,
            "feature_importances_": np.sqrt(point[:-1]),
            "weights_": np.sqrt(point[:-1]) * factors,
            "_names": column_names(X),
        }

    def _optimise(self, objective: _Objective, point: Floats) -> tuple[Floats, int]:
        everyone = np.arange(len(objective.rows), dtype=np.int64)
        # Columns are judged on other rows than they were fitted on, where there are enough.
        anchors, judges = everyone[: self.max_samples], everyone[-self.max_samples :]
        coarse, rounds = _COARSE_POOL * objective.k, 0
        pools = [coarse] * (len(everyone) > 2 * coarse) + [len(everyone)]
        with tqdm(total=len(pools) * self.max_iter, desc="knnrs", disable=not self.verbose) as bar:
            for pool in pools:
                objective.pool = pool
                point, rounds = objective.descend(anchors, point, self.max_iter, bar.update)
            point = objective.prune(judges, point)
            bar.update(len(pools) * self.max_iter - bar.n)
        return point, rounds

    def _get_support_mask(self) -> Array:
        check_is_fitted(self)
        return np.asarray(self.weights_ > 0)

    def transform(self, X: Any) -> Floats:
        """The columns whose scale is above 0, each multiplied by it."""
        model = detached(self)
        kept, rows = model._get_support_mask(), model._checked(X)
        validate_data(model, X if is_frame(X) else rows, reset=False, skip_check_array=True)
        check_names(column_names(X), model._names, "X")
        return np.asarray(np.compress(kept, rows, axis=1) * model.weights_[kept])

    def inverse_transform(self, X: Any) -> Floats:
        """The columns in their own units again, with zeros for those that were left out."""
        kept = self._get_support_mask()
        return np.asarray(super().inverse_transform(X) / np.where(kept, self.weights_, 1))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.target_tags.multi_output = True
        return tags
