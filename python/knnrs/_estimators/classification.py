"""Classification by the neighbours' vote."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets

from .. import _knnrs
from .._input import Array, Floats, Rows, aligned, computed
from .._metrics import Metric
from .atomic import all_or_nothing, on_a_snapshot
from .base import Constraints, can_grow
from .labels import Labels, places
from .targets import as_targets, check_outputs, target_form
from .voting import KNeighborsVoting, Voting, Weights, warn_of_no_voter

if TYPE_CHECKING:
    from typing_extensions import Self


class Classifier(ClassifierMixin, Voting):
    """What the classifiers share, however they choose their neighbours."""

    _parameter_constraints: ClassVar[Constraints] = {
        "class_weight": [StrOptions({"balanced"}), dict, list, None],
        "tie_break": [StrOptions({"first", "nearest"})],
    }

    class_weight: Any
    tie_break: str
    _labels: Labels
    _expects_more = False
    _target_form: dict[str, Any] | None = None

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Build the index and keep the labels.

        Parameters
        ----------
        X : array-like of shape (n, d)
        y : array-like of shape (n,) or (n, n_outputs)
        sample_weight : array-like of shape (n,), optional
            Multiplies each row's vote. A row of weight 0 keeps its number, but is no neighbour.
        """
        return self._learn(X, y, sample_weight, None, False)

    @available_if(can_grow)  # type: ignore[untyped-decorator]
    @all_or_nothing
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add rows. With exact search, the result equals a fit on all the rows so far.

        New classes may come at any time. `classes` puts them in `classes_` before they do.
        """
        return self._learn(X, y, sample_weight, classes, True)

    def _learn(self, X: Any, y: Any, sample_weight: Any, classes: Any, is_partial: bool) -> Self:
        is_more = is_partial and self.__sklearn_is_fitted__()
        X, y, sample_weight = computed(X, y, sample_weight)
        training = self._training(X, y, is_more)
        given, y = y, as_targets(y, len(training.rows), None)
        if is_more:
            check_outputs(given, self._target_form)
        else:
            self._target_form = target_form(given)
        if y.shape[1:] == (1,):
            warnings.warn(
                "A column-vector y was passed when a 1d array was expected. Please change the "
                "shape of y to (n_samples,), for example using ravel().",
                DataConversionWarning,
                stacklevel=4,
            )
            y = y.ravel()
        weights, own = self._weighed(sample_weight, len(y), is_more, is_partial)
        labels = self._labels if is_more else Labels.none(y.size // len(y))
        if classes is not None:
            labels = labels.with_classes(
                [np.asarray(each) for each in (classes if y.ndim == 2 else [classes])]
            )
        labels = labels.extended(y, own)
        self._expects_more = is_partial
        derived = self._derived(labels)
        self._keep_rows(training, weights, is_more)
        self._labels = labels
        self._name_classes(labels)
        self.__dict__.update(derived)
        return self

    def _name_classes(self, labels: Labels) -> None:
        self.outputs_2d_ = len(labels.classes) > 1
        self.classes_ = labels.classes if self.outputs_2d_ else labels.classes[0]

    def _derived(self, labels: Labels) -> dict[str, Any]:
        """The attributes that follow from the labels and the parameters."""
        return {"_class_weights": labels.weights(self.class_weight, self._expects_more)}

    def _retune(self) -> None:
        self.__dict__.update(self._derived(self._labels))

    def _summary(self, kind: str, queries: Rows | None) -> _knnrs.Summary:
        labels = self._labels
        own = labels.left_out(self.class_weight, self._row_weights) if queries is None else None
        return _knnrs.Summary(kind, labels.numbers, len(labels.classes), self._class_weights, own)

    def _point_summary(self, queries: Rows | None) -> _knnrs.Summary:
        return self._summary(self.tie_break, queries)

    def _as_truth(self, y: Any, count: int) -> Floats:
        """Labels of one output as class numbers, with -1 for a class that was not seen at fit."""
        y = as_targets(y, count, None).reshape(count, 1)
        check_classification_targets(y)
        return places(self._labels.names, y).astype(np.float64)

    @on_a_snapshot
    def predict(self, X: Any) -> Array:
        """The winning class for each row of `X`; for `None`, each training row without itself."""
        queries = self._queries(X)
        return self._winners(*self._summarise(queries, self._point_summary(queries)))

    def _winners(self, numbers: Floats, incomplete: bool) -> Array:
        names = self._labels.names
        if incomplete:
            winners = self._fill_winners(
                names[np.nan_to_num(numbers).astype(np.intp)], np.isnan(numbers)
            )
        else:
            winners = names[numbers.astype(np.intp)]
        return winners if self.outputs_2d_ else winners[:, 0]

    def _fill_winners(self, winners: Array, missing: Array) -> Array:
        """Gives a label to each query and output that has no voter."""
        warn_of_no_voter(missing.any(axis=1).sum(), "data's commonest class")
        return np.where(missing, self._labels.names[self._labels.commonest()], winners)

    @on_a_snapshot
    def predict_proba(self, X: Any) -> Any:
        """Each class's share of the vote, in the order of `classes_`.

        Returns an array of shape (m, n_classes), or a list with one for each output.
        """
        queries = self._queries(X)
        return self._shares(*self._summarise(queries, self._summary("shares", queries)))

    def _shares(self, table: Floats, incomplete: bool) -> Any:
        shares = [np.ascontiguousarray(table[:, part]) for part in self._labels.outputs]
        if incomplete:
            self._fill_shares(shares, np.transpose([~output.any(axis=1) for output in shares]))
        return shares if self.outputs_2d_ else shares[0]

    def _fill_shares(self, shares: list[Floats], missing: Array) -> None:
        warn_of_no_voter(missing.any(axis=1).sum(), "class shares")
        for output, rows, part in zip(shares, missing.T, self._labels.outputs, strict=True):
            output[rows] = self._labels.totals[part] / self._labels.totals[part].sum()

    def __getstate__(self) -> dict[str, Any]:
        # Plain values, so that a pickle names no private class.
        state = dict(super().__getstate__())
        return {**state, "_labels": tuple(state["_labels"])} if "_labels" in state else state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(
            {**state, "_labels": Labels(*map(aligned, state["_labels"]))}
            if "_labels" in state
            else state
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class KNeighborsClassifier(Classifier, KNeighborsVoting):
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
        **Classifier._parameter_constraints,
        **KNeighborsVoting._parameter_constraints,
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
