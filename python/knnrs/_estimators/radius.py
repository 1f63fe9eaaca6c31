"""Classification and regression from all the rows inside a radius."""

from __future__ import annotations

import warnings
from numbers import Integral
from typing import Any, ClassVar

import numpy as np

from .._input import Array, Floats
from .._metrics import Metric
from .base import Constraints
from .classification import Classifier
from .labels import Labels
from .regression import Regressor
from .targets import exact_type
from .voting import RadiusVoting, Weights, warn_of_no_voter


class RadiusNeighborsClassifier(Classifier, RadiusVoting):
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
        **RadiusVoting._parameter_constraints,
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
        self._keep(locals())

    def _derived(self, labels: Labels) -> dict[str, Any]:
        return {**super()._derived(labels), "outlier_label_": self._outlier_labels(labels)}

    def _outlier_labels(self, labels: Labels) -> list[Any] | None:
        given, outputs = self.outlier_label, len(labels.classes)
        if given is None:
            return None
        if isinstance(given, str) and given == "most_frequent":
            return list(labels.names[labels.commonest()])
        each: list[Any] = [given] * outputs if np.isscalar(given) else list(given)
        # The messages have scikit-learn's words, which programs match.
        if len(each) != outputs:
            raise ValueError(
                f"The length of outlier_label is {len(each)}, but y has {outputs} outputs"
            )
        for classes, label in zip(labels.classes, each, strict=True):
            if np.ndim(label):
                raise TypeError(f"an outlier_label is supposed to be a scalar, not {label}")
            if classes.dtype != object and isinstance(label, str) != (classes.dtype.kind == "U"):
                raise TypeError(f"The dtype of outlier_label {label!r} is not that of {classes}")
        return each

    def _required_labels(self, missing: Array) -> list[Any]:
        labels: list[Any] | None = self.outlier_label_
        if labels is None and self.class_weight is not None:
            warn_of_no_voter(missing.any(axis=1).sum(), "data's heaviest class")
            weighted = self._labels._replace(totals=self._labels.totals * self._class_weights)
            return list(weighted.names[weighted.commonest()])
        if labels is None:
            raise ValueError(
                f"No neighbors found for test samples {np.flatnonzero(missing.any(axis=1))!r}: "
                "use a larger radius, or give an outlier_label as their class"
            )
        for label, classes, rows in zip(labels, self._labels.classes, missing.T, strict=True):
            if rows.any() and label not in classes:
                warnings.warn(
                    f"Outlier label {label} is not in training classes, so all of an outlier's "
                    "class probabilities are 0.",
                    stacklevel=6,
                )
        return labels

    def _fill_winners(self, winners: Array, missing: Array) -> Array:
        labels = self._required_labels(missing)
        fills = np.array(labels, object if winners.dtype == object else None)
        # A narrow type stays, if the labels fit it.
        with np.errstate(invalid="ignore"):
            narrow = fills.astype(winners.dtype)
        common = winners.dtype if narrow.tolist() == fills.tolist() else exact_type(fills, winners)
        return np.where(missing, fills.astype(common), winners.astype(common, copy=False))

    def _fill_shares(self, shares: list[Floats], missing: Array) -> None:
        each = zip(
            shares, missing.T, self._labels.classes, self._required_labels(missing), strict=True
        )
        for output, rows, classes, label in each:
            output[rows] = classes == label


class RadiusNeighborsRegressor(Regressor, RadiusVoting):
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

    _parameter_constraints: ClassVar[Constraints] = {
        **Regressor._parameter_constraints,
        **RadiusVoting._parameter_constraints,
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

    def _filled(self, table: Floats) -> Floats:
        # scikit-learn's words, which programs match.
        message = "One or more samples have no neighbors within specified radius; predicting NaN."
        warnings.warn(message, stacklevel=5)
        return table
