"""Classification by the neighbours' vote."""

from __future__ import annotations

import warnings
from itertools import pairwise
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.multiclass import check_classification_targets

from .. import _knnrs
from .._input import Array, Floats
from .base import Constraints
from .targets import as_targets, row_weights
from .voting import KNeighborsVoting, Weights, warn_of_no_voter

if TYPE_CHECKING:
    from typing_extensions import Self


def _weights_of_classes(class_weight: Any, classes: Array, totals: Floats) -> Floats:
    """The factor for each class of one output. `totals` are their summed sample weights."""
    if class_weight is None:
        return np.ones(len(classes))
    if class_weight == "balanced":
        present = totals > 0
        return np.where(present, totals.sum() / (present.sum() * np.where(present, totals, 1)), 0)
    if not isinstance(class_weight, dict):
        raise ValueError(f"class_weight must be 'balanced' or a dict, not {class_weight!r}")
    labels = classes.tolist()
    # A fold may lack a class that the dict names. A mistyped label also leaves a class unnamed.
    unknown = class_weight.keys() - set(labels)
    if unknown and set(labels) - class_weight.keys():
        raise ValueError(f"class_weight names {list(unknown)}, which y does not hold")
    weights = np.array([class_weight.get(label, 1) for label in labels], np.float64)
    if not (np.all((weights >= 0) & (weights < np.inf)) and weights.any()):
        raise ValueError(f"class_weight must be finite, 0 or more, and not all 0: {class_weight}")
    return weights if 1e-30 < weights.max() < 1e30 else weights / weights.max()


class Labels:
    """Class labels as the core takes them: the classes of all outputs in one numbered sequence."""

    def __init__(self, y: Array, class_weight: Any, sample_weight: Floats | None) -> None:
        check_classification_targets(y)
        columns = y.reshape(len(y), -1).T
        if not isinstance(class_weight, list):
            class_weight = [class_weight] * len(columns)
        elif len(class_weight) != len(columns):
            raise ValueError(f"class_weight must have an entry for each of {len(columns)} outputs")
        self.classes: list[Array] = []
        self.numbers = np.empty(columns.T.shape, np.uint32)
        self.starts, weights, totals = [0], [], []
        for output, column in enumerate(columns):
            classes, codes = np.unique(column, return_inverse=True)
            self.classes.append(classes)
            self.numbers[:, output] = codes + self.starts[-1]
            self.starts.append(self.starts[-1] + len(classes))
            totals.append(np.bincount(codes, sample_weight).astype(np.float64))
            weights.append(_weights_of_classes(class_weight[output], classes, totals[-1]))
        self.names = np.concatenate(self.classes)
        self.weights = np.concatenate(weights)
        self.shares = np.concatenate([total / total.sum() for total in totals])

    def outputs(self) -> list[slice]:
        """The class numbers of each output."""
        return [slice(start, end) for start, end in pairwise(self.starts)]

    def summary(self, kind: str) -> _knnrs.Summary:
        return _knnrs.Summary(kind, self.numbers, len(self.classes), self.weights)


class KNeighborsClassifier(ClassifierMixin, KNeighborsVoting):
    """Classify by a vote among the nearest training rows.

    Parameters
    ----------
    n_neighbors : int, default=5
    weights : str or callable, default="uniform"
        The weight of a neighbour at distance d, with c the bandwidth:

        - "uniform": 1
        - "distance": 1 / d; rows at 0 take all the weight
        - "inverse": 1 / (d + c)
        - "subtraction": max(0, c - d)
        - "gaussian": exp(-d² / c²)
        - "quadratic": max(0, 1 - (2d / c)²)
        - "tricube": max(0, 1 - (d / c)³)³
        - a callable, which maps an array of distances to an array of weights

        Where a kernel leaves no weight, the nearest rows share it.
    bandwidth : float, optional
        By default it adapts to each query: c is the distance to neighbour k + 1, or for
        "quadratic" twice that.
    class_weight : "balanced", dict, or a list with one for each output, optional
        Multiplies the votes for each class. "balanced" keeps rare classes alive at a large k.
    tie_break : {"first", "nearest"}, default="first"
        A tied vote goes to the first class, or to the tied class with the nearest row.
    algorithm, leaf_size, p, metric, metric_params, n_jobs, index_params, random_state, verbose
        As for `NearestNeighbors`.

    Attributes
    ----------
    classes_ : ndarray, or a list with one for each output
    outputs_2d_ : bool
    index_ : Index

    Examples
    --------
    >>> import knnrs
    >>> model = knnrs.KNeighborsClassifier(3).fit([[0], [1], [2], [9]], ["a", "a", "b", "b"])
    >>> model.predict([[0.5]]).tolist()
    ['a']
    """

    _parameter_constraints: ClassVar[Constraints] = {
        **KNeighborsVoting._parameter_constraints,
        "class_weight": [StrOptions({"balanced"}), dict, list, None],
        "tie_break": [StrOptions({"first", "nearest"})],
    }

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Weights = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: str = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        bandwidth: float | None = None,
        class_weight: Any = None,
        tie_break: str = "first",
        index_params: dict[str, Any] | None = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self._keep(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Build the index and keep the labels.

        Parameters
        ----------
        X : array-like of shape (n, d)
        y : array-like of shape (n,) or (n, n_outputs)
        sample_weight : array-like of shape (n,), optional
            Multiplies each row's vote. A row of weight 0 keeps its number, but is no neighbour.
        """
        rows = self._training_rows(X, y)
        y = as_targets(y, len(rows), None)
        if y.shape[1:] == (1,):
            warnings.warn(
                "A column-vector y was passed when a 1d array was expected. Please change the "
                "shape of y to (n_samples,), for example using ravel().",
                DataConversionWarning,
                stacklevel=2,
            )
            y = y.ravel()
        weights, hidden = row_weights(sample_weight, len(rows))
        labels = Labels(y, self.class_weight, weights)
        self._fit_index(X, rows, self.n_neighbors or 10, hidden)
        self._labels, self._row_weights, self.outputs_2d_ = labels, weights, y.ndim == 2
        self.classes_ = labels.classes if self.outputs_2d_ else labels.classes[0]
        return self

    def predict(self, X: Any) -> Array:
        """The winning class for each row of `X`; for `None`, each training row without itself."""
        queries = self._queries(X)
        return self._winners(*self._summarise(queries, self._labels.summary(self.tie_break)))

    def _winners(self, numbers: Floats, incomplete: bool) -> Array:
        labels = self._labels
        if incomplete:
            missing = np.isnan(numbers)
            warn_of_no_voter(missing.any(axis=1).sum(), "data's commonest class")
            commonest = [part.start + labels.shares[part].argmax() for part in labels.outputs()]
            numbers = np.where(missing, commonest, numbers)
        return labels.names[(numbers if self.outputs_2d_ else numbers[:, 0]).astype(np.intp)]

    def predict_proba(self, X: Any) -> Any:
        """Each class's share of the vote, in the order of `classes_`.

        Returns an array of shape (m, n_classes), or a list with one for each output.
        """
        queries = self._queries(X)
        return self._shares(*self._summarise(queries, self._labels.summary("shares")))

    def _shares(self, table: Floats, incomplete: bool) -> Any:
        parts = self._labels.outputs()
        shares = [np.ascontiguousarray(table[:, part]) for part in parts]
        if incomplete:
            missing = [~output.any(axis=1) for output in shares]
            warn_of_no_voter(np.any(missing, axis=0).sum(), "class shares")
            for output, rows, part in zip(shares, missing, parts, strict=True):
                output[rows] = self._labels.shares[part]
        return shares if self.outputs_2d_ else shares[0]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
