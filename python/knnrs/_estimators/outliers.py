"""The local outlier factor."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from sklearn.base import OutlierMixin
from sklearn.utils.metaestimators import available_if
from typing_extensions import Self

from .._input import Array, Integers
from .._metrics import Metric
from .._predict.outliers import Densities
from .._runtime import warn
from .._sklearn_compat import Interval, StrOptions
from .base import COUNT, Constraints, IndexedEstimator
from .fitted import Fitted, detached
from .searches import KNeighborsMixin


def _only_if_novelty(wanted: bool, name: str, remedy: str) -> Callable[[Any], Any]:
    def check(model: LocalOutlierFactor) -> bool:
        if bool(model.novelty) != wanted:
            raise AttributeError(f"{name} is not available when novelty={not wanted}: {remedy}")
        return True

    return available_if(check)  # type: ignore[no-any-return]


def _for_new_rows(name: str) -> Callable[[Any], Any]:
    remedy = "set novelty=True for new rows, or use fit_predict and negative_outlier_factor_"
    return _only_if_novelty(True, name, remedy)


class LocalOutlierFactor(OutlierMixin, KNeighborsMixin):
    """Score each row by how much thinner the data is round it than round its neighbours.

    The scores are scikit-learn's, unless a row has `n_neighbors` copies or more. Such a pile would
    be infinitely dense, so its k-distance is taken from the distinct rows round it instead.

    Parameters
    ----------
    n_neighbors : int, default=20
        Lowered to the number of other rows, if that is smaller.
    contamination : "auto" or float, default="auto"
        The share of training rows to call outliers. "auto" takes those with a factor above 1.5.
    novelty : bool, default=False
        Whether to score new rows, by `predict`, `decision_function` and `score_samples`, rather
        than the training rows, by `fit_predict`.
    algorithm, leaf_size, p, metric, metric_params, n_jobs
        As for `NearestNeighbors`.
    recall, index_params, random_state, verbose
        Likewise.

    Attributes
    ----------
    negative_outlier_factor_ : ndarray of shape (n,)
        Near -1 for ordinary rows, and lower for outliers.
    n_neighbors_ : int
    offset_ : float
        Scores below it are those of outliers.
    index_ : Index

    Examples
    --------
    >>> import knnrs
    >>> knnrs.LocalOutlierFactor(2).fit_predict([[0], [1], [2], [3], [40]])
    array([ 1,  1,  1,  1, -1])
    """

    _parameter_constraints: ClassVar[Constraints] = {
        **IndexedEstimator._parameter_constraints,
        "n_neighbors": [COUNT],
        "contamination": [StrOptions({"auto"}), Interval(Real, 0, 0.5, closed="right")],
        "novelty": ["boolean"],
    }
    _learnt_type = Densities

    def __init__(
        self,
        n_neighbors: int = 20,
        *,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Metric = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        contamination: float | str = "auto",
        novelty: bool = False,
        n_jobs: int | None = None,
        recall: float = 0.9,
        index_params: dict[str, Any] | None = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        super().__init__(metric, p, metric_params, n_jobs, verbose)
        self._set_index_params(algorithm, leaf_size, recall, index_params, random_state)
        self.n_neighbors, self.contamination, self.novelty = n_neighbors, contamination, novelty

    def fit(self, X: Any, y: Any = None) -> Self:
        """Score the training rows. `y` is ignored."""
        return self._fit(X)

    def _learn(self, earlier: Fitted | None, is_partial: bool, *data: Any) -> dict[str, Any]:
        training = self._training(None, *data)
        count = len(training.rows)
        if count == 1:
            raise ValueError(
                "Expected n_neighbors < n_samples_fit, but n_neighbors = 1, n_samples_fit = 1, "
                "n_samples = 1: an outlier needs rows to differ from"
            )
        if training.space.spec.traits.is_signed:
            raise ValueError("a density needs distances of 0 or more: use metric='cosine'")
        if self.n_neighbors > count:
            warn(
                f"n_neighbors ({self.n_neighbors}) is greater than the total number of samples "
                f"({count}). n_neighbors will be set to (n_samples - 1) for estimation."
            )
        attributes = self._indexed(training, k := min(self.n_neighbors, count - 1))
        fitted, dtype = attributes["_fitted"], getattr(training.rows, "dtype", None)
        densities, scores = Densities.of(fitted.source, k, dtype)
        share: Any = self.contamination
        return attributes | {
            "_fitted": replace(fitted, learnt=densities),
            "n_neighbors_": k,
            "negative_outlier_factor_": scores,
            "offset_": -1.5 if share == "auto" else np.percentile(scores, 100 * share),
        }

    @_only_if_novelty(False, "fit_predict", "use novelty=False to judge the training rows")
    def fit_predict(self, X: Any, y: Any = None) -> Integers:
        """Fit, and return -1 for each outlier among the rows and 1 for the others."""
        return self.fit(X)._predict()

    @_for_new_rows("predict")
    def predict(self, X: Any = None) -> Integers:
        """-1 for each outlier among new rows, and 1 for the others."""
        return self._predict(X)

    def _predict(self, X: Any = None) -> Integers:
        model = detached(self)
        return np.where(model._score_samples(X) < model.offset_, -1, 1)

    @_for_new_rows("decision_function")
    def decision_function(self, X: Any) -> Array:
        """`score_samples` less `offset_`: negative for outliers."""
        model = detached(self)
        return np.asarray(model._score_samples(X) - model.offset_)

    @_for_new_rows("score_samples")
    def score_samples(self, X: Any) -> Array:
        """The negated outlier factor of each new row."""
        return np.asarray(self._score_samples(X))

    def _score_samples(self, X: Any) -> Any:
        found, densities = self._search(X)
        return self.negative_outlier_factor_ if X is None else densities.scores(found)
