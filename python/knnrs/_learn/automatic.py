"""A classifier and a regressor that learn their own distance, and need no tuning."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import ClassifierMixin
from typing_extensions import Self

from .._estimators.explaining import Explaining, checked_output
from .._estimators.fitted import column_attributes
from .._estimators.regression import NumericTargets
from .._estimators.targets import (
    RowWeights,
    class_targets,
    group_labels,
    group_numbers,
    numeric_targets,
    target_form,
    with_labels,
)
from .._input import Array, Floats, Integers, as_seed
from .._input.row_labels import RowLabels, one_row
from .._predict.calibration import check_coverage
from .._predict.explanation import Explanation
from .._predict.labels import Labels
from .._runtime import as_n_jobs
from .base import TableLearner
from .columns import read_table
from .distance import LearntDistance
from .examples import Examples, Table
from .held_out import HeldOut
from .models import ClassModel, NumberModel, Queries
from .training import SPREAD_SAMPLE, STAGES, Learner

# Copies of a row take up places in a list of neighbours, which may grow this many times for them.
_MOST_COPIES = 8


class _Kernel(NamedTuple):
    """What was chosen on the held-out rows."""

    k: int
    bandwidth: float
    # How each of some rows is predicted: its errors, or the share of its own class.
    measure: Callable[[HeldOut], Floats]
    # How much of the targets' variance the neighbours explain, beyond any trend.
    gain: float
    # Further fields of the model.
    parts: dict[str, Any]


class _Automatic(Explaining, TableLearner):
    def __init__(
        self, *, n_jobs: int | None = None, random_state: Any = 0, verbose: bool = False
    ) -> None:
        self.n_jobs, self.random_state, self.verbose = n_jobs, random_state, verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Learn the distance, and index the rows under it.

        Parameters
        ----------
        X : array or frame of shape (n, d)
            It may hold numbers, categories, text labels, dates and gaps.
        y : array-like of shape (n,), or for the regressor (n, n_outputs)
        sample_weight : array-like of shape (n,), optional
            How much each row counts. A row of weight 0 takes no part.
        groups : array-like of shape (n,), optional
            Rows of one group, such as one customer, never stand in for each other. Give these if
            predictions will be for new groups.
        """
        return self._fit(X, y, sample_weight, groups)

    def _learn(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> dict[str, Any]:
        (columns, numbers), n_jobs, seed = (
            read_table(X),
            as_n_jobs(self.n_jobs),
            as_seed(self.random_state),
        )
        count, are_classes = len(numbers), isinstance(self, ClassifierMixin)
        weights, groups = (
            RowWeights.of(sample_weight, count).values,
            group_numbers(group_labels(groups, count)),
        )
        targets, known = self._targets(y, count, weights)
        examples = Examples.of(Table(columns, numbers, targets, are_classes, weights, groups))
        learner = Learner(examples, None, not are_classes, seed, self._options)
        order = np.random.default_rng(seed).permutation(count)
        with self._bar(STAGES + 1) as on_stage:
            learner.train(on_stage)
            held_out = HeldOut.of(examples, learner.folds, learner.members(), n_jobs)
            distance = learner.distance()
            kernel: _Kernel = self._kernel(held_out, distance, known, order)
            outcomes = held_out.outcomes(kernel.measure, distance, n_jobs)
        copies = (count if weights is None else np.count_nonzero(weights)) / len(examples.rows)
        model = self._learnt_type(
            distance,
            order,
            distance.encoding.places(numbers)[order],
            *(own if own is None else own[order] for own in (weights, groups)),
            min(kernel.k * min(round(copies), _MOST_COPIES), count),
            kernel.bandwidth,
            np.argsort(order)[examples.rows[held_out.held]],
            outcomes,
            RowLabels.of(X),
            **kernel.parts,
        )
        return column_attributes(X, numbers) | {
            "_learnt": model.indexed(n_jobs),
            "feature_importances_": distance.importances(
                examples.places[:SPREAD_SAMPLE], kernel.gain
            ),
            "n_neighbors_": model.k,
            "n_samples_fit_": count,
            **({"classes_": model.classes} if are_classes else {}),
        }

    def _queries(self, X: Any) -> tuple[Any, Queries]:
        """The fitted model, and as its queries the rows of `X`, or else the training rows."""
        model = (own := self._snapshot())._learnt
        numbers = None if X is None else own._numbers(X, model.distance.encoding.columns)
        return model, model.queries(numbers, as_n_jobs(own.n_jobs), own.verbose)

    def _neighbor_weights(self, X: Any, output: Any) -> Any:
        model, queries = self._queries(X)
        checked_output(output or 0, len(model.distance.units) or 1)
        return model.neighbor_weights(queries)

    def _explain(self, x: Any, output: Any) -> Explanation:
        model = self._snapshot()._learnt
        checked_output(output or 0, len(model.distance.units) or 1)
        columns = model.distance.encoding.columns
        query = model.queries(columns.encode(one_row(x, columns.names), "x"), 1, False)
        return model.explain(query, output)  # type: ignore[no-any-return]

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """The nearest training rows under the learnt distance, as for `KNeighborsClassifier`.

        By default there are `n_neighbors_`. Rows that are equally far come in no particular order.
        """
        model, queries = self._queries(X)
        k = model.count(queries.found) if n_neighbors is None else n_neighbors
        distances, places = (model.in_order(queries, own) for own in queries.found.nearest(k))
        return (distances, model.order[places]) if return_distance else model.order[places]


class AutoNeighborsClassifier(ClassifierMixin, _Automatic):
    """Classify the rows of a raw table by a vote of their neighbours, under a learnt distance.

    It is about as accurate as gradient boosting, needs no preprocessing and no tuning, and can name
    the rows that each prediction comes from. The distance is that of `MetricLearner`. A neighbour's
    weight falls exponentially with it, at a rate that is calibrated on held-out rows.

    Parameters
    ----------
    n_jobs : int, optional
        The number of threads; by default, one for each core. Learning uses up to eight.
    random_state : int, RandomState or None, default=0
        The same seed gives the same model, on any number of threads.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    classes_ : ndarray
    feature_importances_ : ndarray of shape (d,)
        Each column's share of the distance. They sum to 1.
    n_neighbors_ : int
        The number of neighbours that vote.

    Examples
    --------
    >>> import knnrs
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> knnrs.AutoNeighborsClassifier().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9
    True
    """

    _learnt_type = ClassModel

    def _targets(self, y: Any, count: int, weights: Floats | None) -> tuple[Floats, Labels]:
        if (y := class_targets(y, count)).ndim > 1:
            raise ValueError("y has several outputs: wrap this model in a MultiOutputClassifier")
        labels = with_labels(Labels.none(1), y, weights)
        return labels.numbers.astype(np.float64), labels

    def _kernel(self, rows: HeldOut, _: LearntDistance, labels: Labels, order: Integers) -> _Kernel:
        def brier_scores(k: int, bandwidth: float) -> Floats:
            own, squares = rows.shares(k, bandwidth, labels)
            return squares - 2 * own + 1

        # A list that seldom reaches a rare class would give most queries the same chance of it.
        priors = labels.totals / labels.totals.sum()
        k, bandwidth, _loss = rows.best_kernel(brier_scores, 0.5 / priors[priors > 0].min())
        part = rows.best_smoothing(rows.shares(k, bandwidth, labels)[0], priors[rows.classes])

        def own_shares(rows: HeldOut) -> Floats:
            votes = rows.shares(k, bandwidth, labels)[0]
            return np.asarray((1 - part) * votes + part * priors[rows.classes])

        parts = {"classes": labels.names, "numbers": labels.numbers[order], "smoothing": part}
        return _Kernel(k, bandwidth, own_shares, 1, parts)

    def predict(self, X: Any) -> Array:
        """The likeliest class for each row of `X`; for `None`, each training row without itself."""
        model = self._snapshot()
        return np.asarray(model.classes_[model.predict_proba(X).argmax(axis=1)])

    def predict_proba(self, X: Any) -> Floats:
        """Each class's probability, in the order of `classes_`.

        A small part of the vote goes to the classes by their sizes, so no probability is 0. In
        `neighbor_weights` and `explain`, one row of each class carries that part.
        """
        model, queries = self._queries(X)
        return model.in_order(queries, model.shares(queries.found))  # type: ignore[no-any-return]

    def predict_set(self, X: Any, coverage: float = 0.9) -> Array:
        """For each query, a set of classes that holds the true one with probability `coverage`.

        It is as for `KNeighborsClassifier`, but is calibrated on rows that were held out while the
        distance was learnt. Returns booleans of shape (m, n_classes).
        """
        model, queries = self._queries(X)
        check_coverage(coverage)
        return model.in_order(queries, model.sets(queries, coverage))  # type: ignore[no-any-return]


class AutoNeighborsRegressor(NumericTargets, _Automatic):
    """Predict for the rows of a raw table from their neighbours, under a learnt distance.

    It is about as accurate as gradient boosting, needs no preprocessing and no tuning, and can name
    the rows that each prediction comes from. Along with the distance it learns a trend for each
    column. The prediction is a weighted mean of the neighbours' targets, each adjusted by the
    trends for the way in which that row differs from the query.

    Parameters
    ----------
    n_jobs, random_state, verbose
        As for `AutoNeighborsClassifier`.

    Attributes
    ----------
    feature_importances_ : ndarray of shape (d,)
        Each column's share of what the trends and the distance explain. They sum to 1.
    n_neighbors_ : int
        The number of neighbours in a mean.

    Examples
    --------
    >>> import knnrs
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> knnrs.AutoNeighborsRegressor().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.35
    True
    """

    _learnt_type = NumberModel

    def _targets(self, y: Any, count: int, _: Floats | None) -> tuple[Floats, dict[str, Any]]:
        targets = numeric_targets(y, count)
        return targets.reshape(count, -1), {"targets": targets, "target_form": target_form(y)}

    def _kernel(
        self, rows: HeldOut, distance: LearntDistance, known: dict[str, Any], order: Integers
    ) -> _Kernel:
        k, bandwidth, loss = rows.best_kernel(
            lambda *kernel: (rows.errors(*kernel) ** 2).sum(axis=1)
        )
        examples = rows.examples
        trends = distance.embed(examples.places[rows.held], rows.options)[1] / examples.units
        gain = (examples.targets[rows.held] - trends).var(axis=0).sum() - loss
        parts = known | {"targets": known["targets"][order]}
        return _Kernel(
            k, bandwidth, lambda rows: rows.errors(k, bandwidth) * examples.units, gain, parts
        )

    @property
    def _target_form(self) -> Any:
        return self._learnt.target_form

    def predict(self, X: Any) -> Floats:
        """The prediction for each row of `X`; for `None`, each training row without itself."""
        model, queries = self._queries(X)
        return model.in_order(queries, model.values(queries))  # type: ignore[no-any-return]

    def predict_interval(self, X: Any, coverage: float = 0.9) -> tuple[Floats, Floats]:
        """An interval `(low, high)` that holds a new target with probability `coverage`.

        It is calibrated on rows that were held out while the distance was learnt, and its width
        follows the errors of the 50 nearest of those.
        """
        model, queries = self._queries(X)
        check_coverage(coverage)
        low, high = model.interval(queries, coverage)
        return model.in_order(queries, low), model.in_order(queries, high)
