"""Regression from the neighbours' targets."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.metaestimators import available_if

from .. import _knnrs
from .._input import Floats, Rows, as_real, computed
from .._metrics import Metric
from . import intervals
from .atomic import all_or_nothing, on_a_snapshot
from .base import Constraints, can_grow
from .growing import appended
from .targets import numeric_targets, target_form
from .voting import KNeighborsVoting, Voting, Weights, warn_of_no_voter

if TYPE_CHECKING:
    from typing_extensions import Self


class NumericTargets(RegressorMixin):
    """Remembers the names and the unit of the targets."""

    _target_form: dict[str, Any] | None = None

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The R² of the predictions for `X`."""
        X, y, sample_weight = computed(X, y, sample_weight)
        predictions = self.predict(X)
        truth = numeric_targets(y, len(predictions), self._target_form)
        return float(r2_score(truth, predictions, sample_weight=sample_weight))


class Regressor(NumericTargets, Voting):
    """What the regressors share, however they choose their neighbours."""

    _parameter_constraints: ClassVar[Constraints] = {"aggregate": [StrOptions({"mean", "median"})]}

    aggregate: str
    _y: Floats

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Build the index and keep the targets.

        Parameters
        ----------
        X : array-like of shape (n, d)
        y : array-like of shape (n,) or (n, n_outputs)
        sample_weight : array-like of shape (n,), optional
            Multiplies each row's weight. A row of weight 0 keeps its number, but is no neighbour.
        """
        return self._learn(X, y, sample_weight, False)

    @available_if(can_grow)  # type: ignore[untyped-decorator]
    @all_or_nothing
    def partial_fit(self, X: Any, y: Any, classes: None = None, sample_weight: Any = None) -> Self:
        """Add rows. With exact search, the result equals a fit on all the rows so far."""
        if classes is not None:
            raise ValueError("a regressor has no classes: give sample_weight by name")
        return self._learn(X, y, sample_weight, True)

    def _learn(self, X: Any, y: Any, sample_weight: Any, is_partial: bool) -> Self:
        is_more = is_partial and self.__sklearn_is_fitted__()
        X, y, sample_weight = computed(X, y, sample_weight)
        training = self._training(X, y, is_more)
        targets = numeric_targets(y, len(training.rows), self._target_form if is_more else None)
        if not is_more:
            self._target_form = target_form(y)
        weights, _ = self._weighed(sample_weight, len(targets), is_more, is_partial)
        if is_more:
            if targets[0].size != self._outputs:
                raise ValueError(f"y has {targets[0].size} outputs, but had {self._outputs}")
            targets = appended(self._y, targets.reshape(-1, *self._y.shape[1:]))
        self._keep_rows(training, weights, is_more)
        self._y = targets
        self._retune()
        return self

    @property
    def _outputs(self) -> int:
        return math.prod(self._y.shape[1:])

    def _retune(self) -> None:
        self._calibration: dict[str, Any] = {}

    def _point_summary(self, queries: Rows | None) -> _knnrs.Summary:
        return self._summary(self.aggregate)

    def _as_truth(self, y: Any, count: int) -> Floats:
        return numeric_targets(y, count, self._target_form).reshape(count, self._outputs)

    def _summary(self, kind: str, levels: Floats | None = None) -> _knnrs.Summary:
        return _knnrs.Summary(kind, self._y, self._outputs, levels)

    def _shaped(self, table: Floats, incomplete: bool) -> Floats:
        """The core's table as (m, values), with a last axis for the outputs if `y` had one."""
        table = table.reshape(len(table), table.shape[1] // self._outputs, *self._y.shape[1:])
        return self._filled(table) if incomplete else table

    def _filled(self, table: Floats) -> Floats:
        """Gives values to the queries that have no voter."""
        missing = np.isnan(table)
        warn_of_no_voter(missing.reshape(len(table), -1).any(axis=1).sum(), "mean")
        return np.where(missing, self._mean_target(), table)

    def _mean_target(self) -> Floats:
        return np.asarray(np.average(self._y, 0, self._row_weights))

    def _predict(self, queries: Rows | None, fills: bool = True) -> Floats:
        table, incomplete = self._summarise(
            queries, self._point_summary(queries), self.aggregate == "mean"
        )
        return self._shaped(table, incomplete and fills)[:, 0]

    @on_a_snapshot
    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The prediction for each row of `X`; for `None`, each training row without itself.

        With `return_std`, also the weighted standard deviation of the neighbours' targets. That
        describes the neighbours; `predict_interval` is calibrated.
        """
        queries = self._queries(X)
        if not return_std:
            return self._predict(queries)
        both = self._shaped(
            *self._summarise(queries, self._summary(f"{self.aggregate} and spread"), False)
        )
        return both[:, 0].copy(), both[:, 1].copy()

    @on_a_snapshot
    def predict_quantiles(self, X: Any, q: Any) -> Floats:
        """Weighted quantiles of the neighbours' targets, by NumPy's "inverted_cdf" rule.

        They describe the neighbours; `predict_interval` is calibrated.

        Parameters
        ----------
        X : array-like of shape (m, d), or None
        q : array-like of levels from 0 to 1

        Returns
        -------
        ndarray of shape (m, len(q)), or (m, len(q), n_outputs)
        """
        queries, levels = self._queries(X), np.array(q, np.float64, ndmin=1)
        if levels.ndim != 1 or not levels.size or not np.all((levels >= 0) & (levels <= 1)):
            raise ValueError(f"q must hold one or more levels from 0 to 1, not {q!r}")
        return self._shaped(*self._summarise(queries, self._summary("quantiles", levels), False))

    @on_a_snapshot
    def predict_interval(self, X: Any, coverage: float = 0.9) -> tuple[Floats, Floats]:
        """An interval `(low, high)` that holds a new target with probability `coverage`.

        Its width follows the leave-one-out residuals of the 50 nearest rows, and is calibrated on
        those of all rows. A row is left out together with its copies. The first call after a
        fit searches the training rows twice.
        """
        queries = self._queries(X)
        if not 0 < as_real(coverage, "coverage") < 1:
            raise ValueError(f"coverage must be between 0 and 1, such as 0.9, not {coverage}")
        if "errors" not in self._calibration:
            self._calibration.update(intervals.calibrate(self))
        return intervals.around(self, queries, coverage, **self._calibration)


class KNeighborsRegressor(Regressor, KNeighborsVoting):
    """Predict the weighted mean or median of the nearest training rows' targets.

    Parameters
    ----------
    n_neighbors : int, default=5
    weights, bandwidth
        As for `KNeighborsClassifier`.
    aggregate : {"mean", "median"}, default="mean"
        The median resists outliers. At equal weights it is `np.median`.
    algorithm, leaf_size, p, metric, metric_params, n_jobs
        As for `NearestNeighbors`.
    recall, index_params, random_state, verbose
        Likewise.

    Attributes
    ----------
    index_ : Index

    Examples
    --------
    >>> import knnrs
    >>> model = knnrs.KNeighborsRegressor(2).fit([[0], [1], [9]], [10, 20, 90])
    >>> model.predict([[0.2]], return_std=True)
    (array([15.]), array([5.]))
    """

    _parameter_constraints: ClassVar[Constraints] = {
        **KNeighborsVoting._parameter_constraints,
        **Regressor._parameter_constraints,
    }

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Weights = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: Metric = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        bandwidth: float | None = None,
        aggregate: str = "mean",
        recall: float = 0.9,
        index_params: dict[str, Any] | None = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self._keep(locals())
