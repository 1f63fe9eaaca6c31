"""The local outlier factor."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from numbers import Real
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from sklearn.base import OutlierMixin
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.metaestimators import available_if

from .._input import Array, Floats, Integers
from .._metrics import Metric
from .atomic import all_or_nothing
from .base import COUNT, Constraints, IndexedEstimator
from .piles import k_distances
from .searches import KNeighborsMixin

if TYPE_CHECKING:
    from typing_extensions import Self


def _only_if_novelty(wanted: bool, name: str, remedy: str) -> Callable[[Any], Any]:
    def check(model: LocalOutlierFactor) -> bool:
        if bool(model.novelty) != wanted:
            raise AttributeError(f"{name} is not available when novelty={not wanted}: {remedy}")
        return True

    return available_if(check)  # type: ignore[no-any-return]


def _for_new_rows(name: str) -> Callable[[Any], Any]:
    remedy = "set novelty=True for new rows, or use fit_predict and negative_outlier_factor_"
    return _only_if_novelty(True, name, remedy)


def _mean(values: Floats, counted: Array, otherwise: float) -> Floats:
    """Of each row's counted values."""
    if counted.all():
        return np.asarray(values.mean(axis=1))
    sums, counts = values.sum(axis=1, where=counted), counted.sum(axis=1)
    return np.where(counts > 0, sums / np.maximum(counts, 1), otherwise)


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
        self._keep(locals())

    @all_or_nothing
    def fit(self, X: Any, y: Any = None) -> Self:
        """Score the training rows. `y` is ignored."""
        training = self._training(X)
        count = len(training.rows)
        if count == 1:
            raise ValueError(
                "Expected n_neighbors < n_samples_fit, but n_neighbors = 1, n_samples_fit = 1, "
                "n_samples = 1: an outlier needs rows to differ from"
            )
        if training.space.spec.traits.is_signed:
            raise ValueError("a density needs distances of 0 or more: use metric='cosine'")
        if self.n_neighbors > count:
            warnings.warn(
                f"n_neighbors ({self.n_neighbors}) is greater than the total number of samples "
                f"({count}). n_neighbors will be set to (n_samples - 1) for estimation.",
                stacklevel=3,
            )
        self._fit_index(training, k := min(self.n_neighbors, count - 1))
        distances, rows = self._nearest(None, k, True)
        self.n_neighbors_ = k
        self._k_distances = k_distances(self.index_, distances, rows)
        # scikit-learn's guard against dividing by 0, made smaller for data on a tiny scale.
        self._guard = 1e-10 * min(1, 1e6 * np.median(self._k_distances) or 1)
        self._densities = self._density(distances, rows)
        self.negative_outlier_factor_ = self._scores(
            distances, rows, self._densities, training.rows
        )
        self.offset_ = -1.5
        if self.contamination != "auto":
            self.offset_ = np.percentile(self.negative_outlier_factor_, 100 * self.contamination)
        return self

    def _density(self, distances: Floats, rows: Integers) -> Floats:
        reach = np.maximum(distances, self._k_distances[rows])
        return 1 / (_mean(reach, np.isfinite(distances), 1) + self._guard)

    def _scores(self, distances: Floats, rows: Integers, densities: Floats, X: Any) -> Array:
        """A row without a neighbour scores as an ordinary one."""
        with np.errstate(over="ignore"):
            factors = _mean(self._densities[rows] / densities[:, None], np.isfinite(distances), 1)
        dtype = np.float32 if getattr(X, "dtype", None) == np.float32 else np.float64
        return np.asarray(-factors.clip(max=np.finfo(dtype).max), dtype)

    @_only_if_novelty(False, "fit_predict", "use novelty=False to judge the training rows")
    def fit_predict(self, X: Any, y: Any = None) -> Integers:
        """Fit, and return -1 for each outlier among the rows and 1 for the others."""
        return self.fit(X)._predict()

    @_for_new_rows("predict")
    def predict(self, X: Any = None) -> Integers:
        """-1 for each outlier among new rows, and 1 for the others."""
        return self._predict(X)

    def _predict(self, X: Any = None) -> Integers:
        return np.where(self._score_samples(X) < self.offset_, -1, 1)

    @_for_new_rows("decision_function")
    def decision_function(self, X: Any) -> Array:
        """`score_samples` less `offset_`: negative for outliers."""
        return self._score_samples(X) - self.offset_

    @_for_new_rows("score_samples")
    def score_samples(self, X: Any) -> Array:
        """The negated outlier factor of each new row."""
        return self._score_samples(X)

    def _score_samples(self, X: Any) -> Array:
        if (queries := self._queries(X)) is None:
            return self.negative_outlier_factor_
        distances, rows = self._nearest(queries, self.n_neighbors_, True)
        return self._scores(distances, rows, self._density(distances, rows), queries)
