"""Classification and regression from all the rows inside a radius."""

from numbers import Integral
from typing import Any, ClassVar

from .._metrics import Metric
from .._predict.vote import RadiusVote, outlier_labels
from .._predict.weighting import Weights
from .base import RADIUS, Constraints
from .classification import Classifier
from .fitted import Fitted
from .regression import Regressor
from .searches import RadiusNeighborsMixin


class RadiusNeighborsClassifier(Classifier, RadiusNeighborsMixin):
    """Classify by a vote among the training rows within a radius.

    Parameters
    ----------
    radius : float, default=1.0
        It includes its edge, so 0 makes a look-up table.
    weights, bandwidth, class_weight, tie_break
        As for `KNeighborsClassifier`, but a kernel's default width follows the radius. A callable
        is given an array that holds an array of distances for each query.
    outlier_label : a label, one for each output, or "most_frequent", optional
        For a query without a voter. By default that is a `ValueError`, or with a `class_weight`
        the class with the most weight in all, and a warning.
    algorithm, leaf_size, p, metric, metric_params, n_jobs
        As for `NearestNeighbors`.
    recall, index_params, random_state, verbose
        Likewise.

    Attributes
    ----------
    classes_, outputs_2d_, index_
        As for `KNeighborsClassifier`.
    outlier_label_ : list with a label for each output, or None

    Examples
    --------
    >>> import knnrs
    >>> table = knnrs.RadiusNeighborsClassifier(0, outlier_label="a").fit([[1], [2]], ["a", "b"])
    >>> table.predict([[2], [3]]).tolist()
    ['b', 'a']
    """

    _parameter_constraints: ClassVar[Constraints] = {
        **Classifier._parameter_constraints,
        "radius": [RADIUS, None],
        "outlier_label": [Integral, float, str, "array-like", None],
    }

    def __init__(
        self,
        radius: float = 1.0,
        *,
        weights: Weights = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: Metric = "minkowski",
        outlier_label: Any = None,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        bandwidth: float | None = None,
        class_weight: Any = None,
        tie_break: str = "first",
        recall: float = 0.9,
        index_params: dict[str, Any] | None = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        super().__init__(metric, p, metric_params, n_jobs, verbose)
        self._set_index_params(algorithm, leaf_size, recall, index_params, random_state)
        self.radius, self.weights, self.outlier_label = radius, weights, outlier_label
        self.bandwidth, self.class_weight, self.tie_break = bandwidth, class_weight, tie_break

    def _predictor(self, fitted: Fitted) -> RadiusVote:
        labels = outlier_labels(self.outlier_label, fitted.learnt)
        return RadiusVote(**vars(super()._predictor(fitted)), outlier_labels=labels)

    @property
    def outlier_label_(self) -> Any:
        return self._ready().predictor.outlier_labels


class RadiusNeighborsRegressor(Regressor, RadiusNeighborsMixin):
    """Predict the weighted mean or median of the targets within a radius.

    A query without a voter gets NaN, with a warning.

    Parameters
    ----------
    radius, weights, bandwidth
        As for `RadiusNeighborsClassifier`.
    aggregate
        As for `KNeighborsRegressor`.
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
    >>> knnrs.RadiusNeighborsRegressor(1).fit([[0], [1], [9]], [10, 20, 90]).predict([[0]])
    array([15.])
    """

    _parameter_constraints = Regressor._parameter_constraints | {"radius": [RADIUS, None]}

    def __init__(
        self,
        radius: float = 1.0,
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
        super().__init__(metric, p, metric_params, n_jobs, verbose)
        self._set_index_params(algorithm, leaf_size, recall, index_params, random_state)
        self.radius, self.weights, self.bandwidth = radius, weights, bandwidth
        self.aggregate = aggregate
