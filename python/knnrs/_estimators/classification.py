"""Classification by the neighbours' vote."""

from typing import Any, ClassVar

import numpy as np
from sklearn.base import ClassifierMixin, MultiOutputMixin
from sklearn.utils.metaestimators import available_if
from typing_extensions import Self

from .._input import Array, Floats, computed
from .._metrics import Metric
from .._predict.calibration import LeftOut, check_coverage
from .._predict.labels import Labels
from .._predict.sets import Sets, remoteness
from .._predict.source import Search
from .._predict.vote import Vote
from .._predict.weighting import Weighting, Weights
from .._sklearn_compat import StrOptions
from .base import COUNT, KERNEL_CONSTRAINTS, Constraints, IndexedEstimator, can_grow
from .explaining import Supervised
from .fitted import Fitted, detached
from .searches import KNeighborsMixin
from .targets import check_outputs, class_targets, row_weights, target_form, with_labels


def class_attributes(labels: Labels) -> dict[str, Any]:
    is_2d = len(labels.classes) > 1
    return {"outputs_2d_": is_2d, "classes_": labels.classes if is_2d else labels.classes[0]}


def _evidence(vote: Vote, found: Search) -> Floats:
    """For each query, the shares of all the classes, and then its `remoteness`."""
    shares = vote.shares(found, fills=False)
    return np.hstack([*(shares if vote.n_outputs > 1 else [shares]), remoteness(found)])


def _sets(vote: Vote, found: Search) -> list[Sets]:
    """Those of each output."""
    numbers = vote.labels.numbers
    rows = LeftOut.of(found.source, vote.weighting.planned_k, numbers)
    counted = rows.distinct(found.source.candidates())
    table = rows.predict(lambda others: _evidence(vote, others))[counted]
    own_shares = np.take_along_axis(table, numbers[counted], axis=1)
    return [Sets.of(shares, table[:, -2:]) for shares in own_shares.T]


class Classifier(ClassifierMixin, MultiOutputMixin, Supervised):
    """What the classifiers share, however they choose their neighbours."""

    _parameter_constraints: ClassVar[Constraints] = {
        **IndexedEstimator._parameter_constraints,
        **KERNEL_CONSTRAINTS,
        "class_weight": [StrOptions({"balanced"}), dict, list, None],
        "tie_break": [StrOptions({"first", "nearest"})],
    }
    _learnt_type = Labels

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Build the index and keep the labels.

        Parameters
        ----------
        X : array-like of shape (n, d)
        y : array-like of shape (n,) or (n, n_outputs)
        sample_weight : array-like of shape (n,), optional
            Multiplies each row's vote. A row of weight 0 keeps its number, but is no neighbour.
        groups : array-like of shape (n,), optional
            Rows of one group, such as one customer, never stand in for each other: when a row is
            left out, its whole group is.
        """
        return self._fit(X, y, sample_weight, groups, None)

    @available_if(can_grow)  # type: ignore[untyped-decorator]
    def partial_fit(
        self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None, groups: Any = None
    ) -> Self:
        """Add rows. With exact search, the result equals a fit on all the rows so far.

        New classes may come at any time. `classes` puts them in `classes_` before they do.
        """
        return self._partial_fit(X, y, sample_weight, groups, classes)

    def _learn(self, earlier: Fitted | None, is_partial: bool, *data: Any) -> dict[str, Any]:
        (X, y, sample_weight, groups), classes = computed(*data[:4]), data[4]
        training = self._training(earlier, X, y)
        given, y = y, class_targets(y, len(training.rows))
        check_outputs(given, earlier.target_form if earlier else None)
        weights = row_weights(earlier, sample_weight, len(y), is_partial)
        labels = earlier.learnt if earlier else Labels.none(y.size // len(y))
        if classes is not None:
            each = classes if y.ndim == 2 else [classes]
            labels = labels.with_classes([np.asarray(own) for own in each])
        own = None if weights.values is None else weights.values[-len(y) :]
        labels = with_labels(labels, y, own)
        form = earlier.target_form if earlier else target_form(given)
        parts = {
            "learnt": labels,
            "target_form": form,
            "expects_more": is_partial,
            "groups": groups,
        }
        return {**self._indexed(training, None, weights, **parts), **class_attributes(labels)}

    def _predictor(self, fitted: Fitted) -> Vote:
        labels, near = fitted.learnt, self._neighborhood()
        weighting = Weighting(near, self.weights, self.bandwidth, fitted.weights.values)
        factors = labels.weights(self.class_weight, fitted.expects_more)
        return Vote(labels, weighting, self.class_weight, factors, self.tie_break)

    def predict(self, X: Any) -> Array:
        """The winning class for each row of `X`; for `None`, each training row without itself."""
        found, vote = self._search(X)
        return Vote.winners(vote, found)

    def predict_proba(self, X: Any) -> Any:
        """Each class's share of the vote, in the order of `classes_`.

        Returns an array of shape (m, n_classes), or a list with one for each output.
        """
        found, vote = self._search(X)
        return vote.shares(found)

    def predict_set(self, X: Any, coverage: float = 0.9) -> Any:
        """For each query, a set of classes that holds the true one with probability `coverage`.

        It has the classes whose share of the vote reaches a threshold, which is calibrated by
        leaving out each training row, with its group or its copies. So where the classifier is
        right more often than `coverage`, the least certain queries get an empty set.

        Returns booleans of shape (m, n_classes), or a list with one array for each output.
        """
        found, vote = (model := detached(self))._search(X)
        check_coverage(coverage)
        sets, table = model._calibration(lambda: _sets(vote, found)), _evidence(vote, found)
        each = zip(sets, vote.labels.outputs, strict=True)
        members = [own.members(table[:, part], table[:, -2:], coverage) for own, part in each]
        return members if len(members) > 1 else members[0]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class KNeighborsClassifier(Classifier, KNeighborsMixin):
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

    _parameter_constraints = Classifier._parameter_constraints | {"n_neighbors": [COUNT, None]}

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
        super().__init__(metric, p, metric_params, n_jobs, verbose)
        self._set_index_params(algorithm, leaf_size, recall, index_params, random_state)
        self.n_neighbors, self.weights, self.bandwidth = n_neighbors, weights, bandwidth
        self.class_weight, self.tie_break = class_weight, tie_break
