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
from .._input import Array, Floats, Rows
from .._metrics import Metric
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

    def __init__(self, y: Array, sample_weight: Floats | None) -> None:
        check_classification_targets(y)
        columns = y.reshape(len(y), -1).T
        self.classes: list[Array] = []
        self.numbers = np.empty(columns.T.shape, np.uint32)
        starts, totals = [0], []
        for output, column in enumerate(columns):
            classes, codes = np.unique(column, return_inverse=True)
            self.classes.append(classes)
            self.numbers[:, output] = codes + starts[-1]
            starts.append(starts[-1] + len(classes))
            totals.append(np.bincount(codes, sample_weight).astype(np.float64))
        # The class numbers of each output.
        self.outputs = [slice(start, end) for start, end in pairwise(starts)]
        self.names, self.totals = np.concatenate(self.classes), np.concatenate(totals)

    def _settings(self, class_weight: Any) -> list[Any]:
        if not isinstance(class_weight, list):
            return [class_weight] * len(self.outputs)
        if len(class_weight) != len(self.outputs):
            raise ValueError(f"class_weight needs an entry for each of {len(self.outputs)} outputs")
        return class_weight

    def weights(self, class_weight: Any) -> Floats:
        """The factor for each class."""
        each = zip(self._settings(class_weight), self.classes, self.outputs, strict=True)
        return np.concatenate([_weights_of_classes(w, c, self.totals[part]) for w, c, part in each])

    def left_out(self, class_weight: Any, sample_weight: Floats | None) -> Floats | None:
        """How much a row's own class gains in balanced weight when that row is left out."""
        balanced = [setting == "balanced" for setting in self._settings(class_weight)]
        if not any(balanced):
            return None
        totals = self.totals[self.numbers]
        others = totals - (1 if sample_weight is None else sample_weight[:, None])
        return np.divide(totals, others, np.ones_like(totals), where=(others > 0) & balanced)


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
    algorithm, leaf_size, p, metric, metric_params, n_jobs
        As for `NearestNeighbors`.
    recall, index_params, random_state, verbose
        Likewise.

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
        metric: Metric = "minkowski",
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

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Build the index and keep the labels.

        Parameters
        ----------
        X : array-like of shape (n, d)
        y : array-like of shape (n,) or (n, n_outputs)
        sample_weight : array-like of shape (n,), optional
            Multiplies each row's vote. A row of weight 0 keeps its number, but is no neighbour.
        """
        training = self._training(X, y)
        rows = training.rows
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
        labels = Labels(y, weights)
        class_weights = labels.weights(self.class_weight)
        self._fit_index(training, self.n_neighbors, hidden)
        self._labels, self._row_weights, self.outputs_2d_ = labels, weights, y.ndim == 2
        self.classes_ = labels.classes if self.outputs_2d_ else labels.classes[0]
        self._class_weights = class_weights
        return self

    def _retune(self) -> None:
        self._class_weights = self._labels.weights(self.class_weight)

    def _summary(self, kind: str, queries: Rows | None) -> _knnrs.Summary:
        labels = self._labels
        own = labels.left_out(self.class_weight, self._row_weights) if queries is None else None
        return _knnrs.Summary(kind, labels.numbers, len(labels.outputs), self._class_weights, own)

    def _point_summary(self, queries: Rows | None) -> _knnrs.Summary:
        return self._summary(self.tie_break, queries)

    def _as_truth(self, y: Any, count: int) -> Floats:
        """Labels of one output as class numbers, with -1 for a class that was not seen at fit."""
        y = as_targets(y, count, None).reshape(count, 1)
        check_classification_targets(y)
        names = self._labels.names
        numbers = np.searchsorted(names, y).clip(max=len(names) - 1)
        return np.where(names[numbers] == y, numbers, -1.0)

    def predict(self, X: Any) -> Array:
        """The winning class for each row of `X`; for `None`, each training row without itself."""
        queries = self._queries(X)
        return self._winners(*self._summarise(queries, self._point_summary(queries)))

    def _winners(self, numbers: Floats, incomplete: bool) -> Array:
        labels = self._labels
        if incomplete:
            missing = np.isnan(numbers)
            warn_of_no_voter(missing.any(axis=1).sum(), "data's commonest class")
            commonest = [part.start + labels.totals[part].argmax() for part in labels.outputs]
            numbers = np.where(missing, commonest, numbers)
        return labels.names[(numbers if self.outputs_2d_ else numbers[:, 0]).astype(np.intp)]

    def predict_proba(self, X: Any) -> Any:
        """Each class's share of the vote, in the order of `classes_`.

        Returns an array of shape (m, n_classes), or a list with one for each output.
        """
        queries = self._queries(X)
        return self._shares(*self._summarise(queries, self._summary("shares", queries)))

    def _shares(self, table: Floats, incomplete: bool) -> Any:
        parts, totals = self._labels.outputs, self._labels.totals
        shares = [np.ascontiguousarray(table[:, part]) for part in parts]
        if incomplete:
            missing = [~output.any(axis=1) for output in shares]
            warn_of_no_voter(np.any(missing, axis=0).sum(), "class shares")
            for output, rows, part in zip(shares, missing, parts, strict=True):
                output[rows] = totals[part] / totals[part].sum()
        return shares if self.outputs_2d_ else shares[0]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
