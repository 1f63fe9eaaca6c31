"""A classifier and a regressor whose rows and targets stay on the workers.

A neighbour's target travels with it through the merges. Then a small local estimator, whose
training rows are those neighbours, makes the predictions of a block of queries.
"""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import dask
import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils.validation import check_is_fitted, validate_data

from .. import _estimators as local
from .. import _knnrs
from .._estimators.labels import Labels
from .._estimators.targets import as_targets, checked_sample_weight, numeric_targets, target_form
from .._estimators.voting import KNeighborsVoting, summarise_lists
from .._input import Array, Floats, is_frame
from .._metrics import MetricSpec
from . import _shard
from ._blocks import aligned, constant, counting_from, task
from ._index import ShardedIndex
from ._shard import ONE_THREAD, Found

if TYPE_CHECKING:
    from typing_extensions import Self


def _counting(start: int, function: Any, *arguments: Any) -> Any:
    with counting_from(start):
        return function(*arguments)


def _weights(block: Any, start: int) -> Floats:
    weights: Floats = _counting(start, checked_sample_weight, block, len(block))
    if np.any((weights > 1e30) | ((weights > 0) & (weights < 1e-100))):
        raise ValueError("sample_weight must be 0, or between 1e-100 and 1e30: rescale it")
    return weights


class _OnLists(KNeighborsVoting):
    """Predicts from lists that have been found already."""

    _distances: Floats
    # The queries' own rows come before those of the lists, if the queries are training rows.
    _first: int

    def _queries(self, X: Any) -> Any:
        return X

    def _summarise(self, queries: Any, summary: _knnrs.Summary, signed: bool = True) -> Any:
        rows = self._first + np.arange(self._distances.size, dtype=np.int64).reshape(
            self._distances.shape
        )
        how = self.weights, self.bandwidth, self._row_weights, signed
        return summarise_lists(self._distances, rows, self.n_neighbors, summary, how, ONE_THREAD)


class _ListClassifier(_OnLists, local.KNeighborsClassifier):
    def _take(self, targets: Array, labels: Labels) -> None:
        self._labels = labels._replace(numbers=targets)
        self._name_classes(labels)
        self._retune()


class _ListRegressor(_OnLists, local.KNeighborsRegressor):
    def _take(self, targets: Array, sums: tuple[Floats, float]) -> None:
        self._y, self._sums = targets, sums

    def _mean_target(self) -> Floats:
        return self._sums[0] / self._sums[1]


def _predicted(
    found: Found, own: Any, recipe: tuple[Any, ...], method: str, *arguments: Any
) -> Any:
    kind, params, overall = recipe
    tables = [table.reshape(found.rows.size, *table.shape[2:]) for table in found.carried]
    if own:
        tables = [np.concatenate(pair) for pair in zip(own, tables, strict=True)]
    model = kind(**params)
    model._distances, model._first = found.distances, len(own[0]) if own else 0
    model._row_weights = tables[1] if len(tables) > 1 else None
    model._take(tables[0], overall)
    result = getattr(model, method)(None if own else found, *arguments)
    return result if isinstance(result, list | tuple) else [result]


def _joined(*parts: Array) -> Array:
    return np.concatenate(parts)


def _score(has_classes: bool, form: Any, predictions: Array, y: Array, weights: Any = None) -> Any:
    if has_classes:
        return accuracy_score(y, predictions, sample_weight=weights)
    return r2_score(numeric_targets(y, len(y), form), predictions, sample_weight=weights)


class _Sharded(KNeighborsVoting):
    index_: Any
    _on_lists: type
    _target_form: dict[str, Any] | None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Build an index on each block of `X`, and keep that block's targets beside it.

        `y` and `sample_weight` may be Dask collections, divided in any way, or arrays.
        """
        self._check_params()
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        metric, params = self._effective_metric()
        spec = MetricSpec(metric, 2, params)
        blocks, columns = ShardedIndex._cut(X, spec, y=y, sample_weight=sample_weight)
        targets, weights = columns["y"], [None] * len(blocks.parts)
        if sample_weight is not None:
            each = zip(columns["sample_weight"], blocks.starts(), strict=True)
            weights = [task(_weights, *pair) for pair in each]
        overall, kind = None, type(self)
        for start, *pair in zip(blocks.starts(), targets, weights, strict=True):
            overall = task(_counting, start, kind._seen, overall, *pair)
        (overall,) = dask.compute(overall)
        shared = constant(overall)
        values = [
            (own, task(kind._stored, block, shared))
            for own, block in zip(weights, targets, strict=True)
        ]
        options = {
            "algorithm": self.algorithm,
            **self._index_options(self.algorithm, self.n_neighbors),
        }
        options["n_jobs"] = self.n_jobs or 1
        index = object.__new__(ShardedIndex)
        index._build(blocks, spec, options, values)
        if not index._visible:
            raise ValueError("sample_weight is all zero: at least one weight must be non-zero")
        self._describe(overall)
        self._target_form = {**target_form(getattr(y, "_meta", y)), "names": None}
        validate_data(self, _outline(X, index.shape[1]), skip_check_array=True)
        self.index_, self._overall, self.n_samples_fit_ = index, overall, len(index)
        self.effective_metric_, self.effective_metric_params_ = metric, params
        return self

    def _checked(self, X: Any) -> Any:
        check_is_fitted(self)
        self._check_params()
        if is_frame(X):
            validate_data(self, _outline(X, 0), reset=False, skip_check_array=True)
        return X

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """As `ShardedIndex.query`."""
        X = self._checked(X)
        return self.index_.query(
            X, self.n_neighbors if n_neighbors is None else n_neighbors, return_distance
        )

    def _answers(self, X: Any, forms: Any, method: str, *arguments: Any) -> Any:
        X, further = self._checked(X), self.weights not in ("uniform", "distance", None)
        k = self._voters(self.index_._visible, X is None)
        blocks, found = self.index_._search(X, k, further)
        params = {**self.get_params(deep=False), "n_neighbors": k}
        recipe = constant((self._on_lists, params, self._overall))
        own = [task(_shard.own_values, part) if X is None else None for part in blocks.parts]
        each = zip(found, own, strict=True)
        return blocks.answers(
            [task(_predicted, *pair, recipe, method, *arguments) for pair in each], forms
        )

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy or the R² of the predictions. Only that number reaches the client."""
        X = self._checked(X)
        size = partial(self.index_._query_block, k=self.n_neighbors)
        blocks, columns = aligned(X, size, False, y=y, sample_weight=sample_weight)
        predictions = self.predict(blocks._replace(is_lazy=True)).to_delayed(optimize_graph=False)
        whole = (task(_joined, *parts) for parts in (predictions.ravel(), *columns.values()))
        return float(task(_score, is_classifier(self), self._target_form, *whole).compute())

    @property
    def _absent(self) -> Any:
        raise AttributeError("knnrs.dask has no partial_fit, predict_interval or kneighbors_graph")

    partial_fit = predict_interval = kneighbors_graph = _absent


def _outline(X: Any, width: int) -> Any:
    """A table with the columns of `X`, for scikit-learn to note or check."""
    return getattr(X, "_meta", X) if is_frame(X) else np.empty((1, width))


class KNeighborsClassifier(_Sharded, local.KNeighborsClassifier):
    """`knnrs.KNeighborsClassifier` on a Dask array or frame, with the same parameters and answers.

    Queries that are at hand give NumPy arrays, and Dask collections or `None` give lazy arrays.
    `n_jobs` is the threads for each task, by default 1.

    Examples
    --------
    >>> import dask.array as da, knnrs.dask
    >>> X = da.arange(10.0, chunks=3)[:, None]
    >>> knnrs.dask.KNeighborsClassifier(3).fit(X, X[:, 0] > 4).predict([[1], [8]])
    array([False,  True])
    """

    _on_lists = _ListClassifier

    @staticmethod
    def _seen(earlier: Labels | None, block: Any, weights: Floats | None) -> Labels:
        y = as_targets(block, len(block), None)
        labels = (earlier or Labels.none(y.size // len(y))).extended(y, weights)
        return labels._replace(numbers=labels.numbers[:0].copy())

    @staticmethod
    def _stored(block: Any, labels: Labels) -> Array:
        return labels.extended(as_targets(block, len(block), None), None).numbers

    def _describe(self, labels: Labels) -> None:
        labels.weights(self.class_weight)
        self._name_classes(labels)

    def predict(self, X: Any) -> Any:
        """The winning class for each row of `X`; for `None`, each training row without itself."""
        check_is_fitted(self)
        shape = (len(self.classes_),) if self.outputs_2d_ else ()
        return self._answers(X, [(shape, self._overall.names.dtype)], "predict")[0]

    def predict_proba(self, X: Any) -> Any:
        """Each class's share of the vote; a list of those, if there are several outputs."""
        check_is_fitted(self)
        forms = [((len(classes),), np.float64) for classes in self._overall.classes]
        shares = self._answers(X, forms, "predict_proba")
        return shares if self.outputs_2d_ else shares[0]


class KNeighborsRegressor(_Sharded, local.KNeighborsRegressor):
    """`knnrs.KNeighborsRegressor` on a Dask array or frame, as `KNeighborsClassifier` is here.

    Examples
    --------
    >>> import dask.array as da, knnrs.dask
    >>> X = da.arange(10.0, chunks=3)[:, None]
    >>> knnrs.dask.KNeighborsRegressor(2).fit(X, 10 * X[:, 0]).predict([[2.4]])
    array([25.])
    """

    _on_lists = _ListRegressor

    @staticmethod
    def _seen(earlier: Any, block: Any, weights: Floats | None) -> tuple[Floats, float]:
        """The weighted sum of the targets, and the sum of the weights."""
        weights = np.ones(len(block)) if weights is None else weights
        sums, total = earlier or (0, 0)
        return sums + weights @ numeric_targets(block, len(block)), total + weights.sum()

    @staticmethod
    def _stored(block: Any, _: Any) -> Floats:
        return numeric_targets(block, len(block))

    def _describe(self, sums: tuple[Floats, float]) -> None:
        self._target_shape = np.shape(sums[0])

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The prediction for each row of `X`, and with `return_std` the neighbours' spread."""
        check_is_fitted(self)
        forms = [(self._target_shape, np.float64)] * (1 + bool(return_std))
        answers = self._answers(X, forms, "predict", return_std)
        return tuple(answers) if return_std else answers[0]

    def predict_quantiles(self, X: Any, q: Any) -> Any:
        """Weighted quantiles of the neighbours' targets."""
        check_is_fitted(self)
        forms = [((np.size(q), *self._target_shape), np.float64)]
        return self._answers(X, forms, "predict_quantiles", np.asarray(q))[0]
