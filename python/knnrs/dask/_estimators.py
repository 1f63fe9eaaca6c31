"""A classifier and a regressor whose rows and targets stay on the workers.

A neighbour's target travels with it through the merges. Then the usual predictor, given just those
targets, makes the predictions of a block of queries.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import dask
import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils.validation import check_is_fitted, validate_data
from typing_extensions import Self

from .. import _estimators as local
from .._estimators import targets as checks
from .._estimators.classification import class_attributes
from .._estimators.fitted import column_attributes, detached, publish
from .._input import Array, Floats, is_frame
from .._metrics import MetricSpec
from .._predict.average import Average
from .._predict.labels import Labels
from .._predict.source import Lists, voters
from .._predict.vote import Vote
from .._predict.weighting import Nearest, Weighting
from . import _shard
from ._blocks import aligned, constant, counting_from, task
from ._index import ShardedIndex
from ._shard import ONE_THREAD, Found


def _counting(start: int, function: Any, *arguments: Any) -> Any:
    with counting_from(start):
        return function(*arguments)


def _weights(block: Any, start: int) -> Floats:
    weights: Floats = _counting(start, checks.checked_sample_weight, block, len(block))
    if np.any((weights > 1e30) | ((weights > 0) & (weights < 1e-100))):
        raise ValueError("sample_weight must be 0, or between 1e-100 and 1e30: rescale it")
    return weights


def _predicted(found: Found, own: Any, recipe: tuple[Any, ...], *arguments: Any) -> Any:
    """`own` are the queries' targets and weights, if the queries are training rows."""
    predictor, method, k = recipe
    tables = [table.reshape(found.rows.size, *table.shape[2:]) for table in found.carried]
    if own:
        tables = [np.concatenate(pair) for pair in zip(own, tables, strict=True)]
    weighting = replace(predictor.weighting, row_weights=tables[1] if len(tables) > 1 else None)
    if isinstance(predictor, Vote):
        predictor = replace(predictor, labels=predictor.labels._replace(numbers=tables[0]))
    else:
        predictor = replace(predictor, targets=tables[0])
    lists = Lists(found.distances, k, ONE_THREAD, len(own[0]) if own else 0)
    result = method(replace(predictor, weighting=weighting), lists, *arguments)
    return result if isinstance(result, list | tuple) else [result]


def _joined(*parts: Array) -> Array:
    return np.concatenate(parts)


def _score(has_classes: bool, form: Any, predictions: Array, y: Array, weights: Any = None) -> Any:
    if has_classes:
        return accuracy_score(y, predictions, sample_weight=weights)
    return r2_score(checks.numeric_targets(y, len(y), form), predictions, sample_weight=weights)


class _Sharded:
    """Replaces a local estimator's fit and searches, and keeps its parameters."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: None = None) -> Self:
        """Build an index on each block of `X`, and keep that block's targets beside it.

        `y` and `sample_weight` may be Dask collections, divided in any way, or arrays.
        """
        if groups is not None:
            raise ValueError("knnrs.dask can't leave groups out: fit it without groups")
        publish(self, detached(self)._learn_shards(X, y, sample_weight))
        return self

    def _learn_shards(self: Any, X: Any, y: Any, sample_weight: Any) -> dict[str, Any]:
        self._check_params()
        checks.check_target_given(self, y)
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
        stored = [task(kind._stored, block, shared) for block in targets]
        values = list(zip(weights, stored, strict=True))
        options = self._index_options(self.algorithm, self.n_neighbors)
        options.update(algorithm=self.algorithm, n_jobs=self.n_jobs or 1)
        index = object.__new__(ShardedIndex)
        index._build(blocks, spec, options, values)
        if not index._candidates:
            raise ValueError("sample_weight is all zero: at least one weight must be non-zero")
        outline = _outline(X, index.shape[1])
        attributes = column_attributes(outline, np.empty((0, index.shape[1])))
        attributes.update(index_=index, n_samples_fit_=len(index), _overall=overall)
        attributes.update(effective_metric_=metric, effective_metric_params_=params)
        attributes["_form_of_y"] = {**checks.target_form(getattr(y, "_meta", y)), "names": None}
        return attributes | dict(self._describe(overall))

    def __sklearn_is_fitted__(self) -> bool:
        return "index_" in vars(self)

    def _for(self: Any, X: Any) -> Any:
        """The model as it is now, once that and the columns of `X` have been checked."""
        check_is_fitted(model := detached(self))
        model._check_params()
        if is_frame(X):
            validate_data(model, _outline(X, 0), reset=False, skip_check_array=True)
        return model

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """As `ShardedIndex.query`."""
        model = self._for(X)
        k = model.n_neighbors if n_neighbors is None else n_neighbors
        return model.index_.query(X, k, return_distance)

    def _answers(self: Any, X: Any, forms: Any, method: Any, *arguments: Any) -> Any:
        """`forms` has the shape and type of a row of each answer of the predictor's `method`."""
        index, further = self.index_, self.weights not in ("uniform", "distance", None)
        k = voters(self.n_neighbors, len(index), index._candidates, X is None)
        blocks, found = index._search(X, k, further)
        predictor = self._template(Weighting(Nearest(k), self.weights, self.bandwidth))
        recipe = constant((predictor, method, k))
        own = [task(_shard.own_values, part) if X is None else None for part in blocks.parts]
        each = zip(found, own, strict=True)
        return blocks.answers([task(_predicted, *pair, recipe, *arguments) for pair in each], forms)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy or the R² of the predictions. Only that number reaches the client."""
        model = self._for(X)
        size = partial(model.index_._query_block, k=model.n_neighbors)
        blocks, columns = aligned(X, size, False, y=y, sample_weight=sample_weight)
        predictions = model.predict(blocks._replace(is_lazy=True)).to_delayed(optimize_graph=False)
        whole = (task(_joined, *parts) for parts in (predictions.ravel(), *columns.values()))
        return float(task(_score, is_classifier(model), model._form_of_y, *whole).compute())

    @property
    def _absent(self) -> Any:
        raise AttributeError(
            "knnrs.dask has no partial_fit, predict_interval, predict_set, neighbor_weights, "
            "explain or kneighbors_graph"
        )

    partial_fit = predict_interval = predict_set = _absent
    neighbor_weights = explain = kneighbors_graph = _absent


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

    @staticmethod
    def _seen(earlier: Labels | None, block: Any, weights: Floats | None) -> Labels:
        y = checks.as_targets(block, len(block), None)
        labels = checks.with_labels(earlier or Labels.none(y.size // len(y)), y, weights)
        return labels._replace(numbers=labels.numbers[:0].copy())

    @staticmethod
    def _stored(block: Any, labels: Labels) -> Array:
        return labels.extended(checks.as_targets(block, len(block), None), None).numbers

    def _describe(self, labels: Labels) -> dict[str, Any]:
        labels.weights(self.class_weight)
        return class_attributes(labels)

    def _template(self, weighting: Weighting) -> Vote:
        factors = self._overall.weights(self.class_weight)
        return Vote(self._overall, weighting, self.class_weight, factors, self.tie_break)

    def predict(self, X: Any) -> Any:
        """The winning class for each row of `X`; for `None`, each training row without itself."""
        model = self._for(X)
        shape = (len(model.classes_),) if model.outputs_2d_ else ()
        return model._answers(X, [(shape, model._overall.names.dtype)], Vote.winners)[0]

    def predict_proba(self, X: Any) -> Any:
        """Each class's share of the vote; a list of those, if there are several outputs."""
        model = self._for(X)
        forms = [((len(classes),), np.float64) for classes in model._overall.classes]
        shares = model._answers(X, forms, Vote.shares)
        return shares if model.outputs_2d_ else shares[0]


class KNeighborsRegressor(_Sharded, local.KNeighborsRegressor):
    """`knnrs.KNeighborsRegressor` on a Dask array or frame, as `KNeighborsClassifier` is here.

    Examples
    --------
    >>> import dask.array as da, knnrs.dask
    >>> X = da.arange(10.0, chunks=3)[:, None]
    >>> knnrs.dask.KNeighborsRegressor(2).fit(X, 10 * X[:, 0]).predict([[2.4]])
    array([25.])
    """

    @staticmethod
    def _seen(earlier: Any, block: Any, weights: Floats | None) -> tuple[Floats, float]:
        """The weighted sum of the targets, and the sum of the weights."""
        weights = np.ones(len(block)) if weights is None else weights
        sums, total = earlier or (0, 0)
        return sums + weights @ checks.numeric_targets(block, len(block)), total + weights.sum()

    @staticmethod
    def _stored(block: Any, _: Any) -> Floats:
        return checks.numeric_targets(block, len(block))

    def _describe(self, sums: tuple[Floats, float]) -> dict[str, Any]:
        return {"_mean": np.asarray(sums[0] / sums[1])}

    def _template(self, weighting: Weighting) -> Average:
        return Average(np.empty(0), weighting, self.aggregate, self._mean)

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The prediction for each row of `X`, and with `return_std` the neighbours' spread."""
        model = self._for(X)
        forms = [(model._mean.shape, np.float64)]
        if return_std:
            return tuple(model._answers(X, forms * 2, Average.with_spread))
        return model._answers(X, forms, Average.values)[0]

    def predict_quantiles(self, X: Any, q: Any) -> Any:
        """Weighted quantiles of the neighbours' targets."""
        model = self._for(X)
        forms = [((np.size(q), *model._mean.shape), np.float64)]
        return model._answers(X, forms, Average.quantiles, np.asarray(q))[0]
