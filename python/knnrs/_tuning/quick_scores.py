"""The commonest scores, from sums of errors that the core takes for many candidates at once."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.multiclass import check_classification_targets

from .. import _knnrs
from .._estimators import KNeighborsClassifier, KNeighborsRegressor
from .._estimators.targets import as_targets, numeric_targets
from .._input import Floats
from .._predict.labels import places
from .._predict.source import Search
from .candidates import freeze

_FOR_CLASSES = {"accuracy"}
_FOR_NUMBERS = {
    "r2",
    "neg_mean_squared_error",
    "neg_root_mean_squared_error",
    "neg_mean_absolute_error",
}


def _metrics(scoring: Any, model: Any) -> dict[Any, str] | None:
    """The metric under each score's name, if we have them all. A lone score is named `None`."""
    default, known = ("accuracy", _FOR_CLASSES) if is_classifier(model) else ("r2", _FOR_NUMBERS)
    if isinstance(scoring, list | tuple | set):
        scoring = {name: name for name in scoring}
    metrics = scoring if isinstance(scoring, dict) else {None: scoring or default}
    return metrics if all(isinstance(m, str) and m in known for m in metrics.values()) else None


def _scores(metric: str, squares: Floats, sizes: Floats, truth: Floats, weights: Any) -> Floats:
    """scikit-learn's score for each candidate, from its sums for each output."""
    total = len(truth) if weights is None else weights.sum()
    if metric == "accuracy":
        each = (total - sizes) / total
    elif metric == "r2":
        spread = total * np.average((truth - np.average(truth, 0, weights)) ** 2, 0, weights)
        each = np.where(spread > 0, 1 - squares / np.where(spread > 0, spread, 1), squares == 0)
    elif metric == "neg_root_mean_squared_error":
        each = -np.sqrt(squares / total)
    else:
        each = -(squares if metric == "neg_mean_squared_error" else sizes) / total
    return np.asarray(each.mean(axis=1))


def _truth(model: Any, y: Any, count: int) -> Floats:
    """The targets, or the labels as class numbers, with -1 for a class that was not seen at fit."""
    fitted = model._fitted
    if not is_classifier(model):
        outputs = fitted.learnt.values[0].size
        return numeric_targets(y, count, fitted.target_form).reshape(count, outputs)
    y = as_targets(y, count, None).reshape(count, 1)
    check_classification_targets(y)
    return places(fitted.learnt.names, y).astype(np.float64)


def quick_scores(
    models: dict[int, Any], found: Search, y: Any, params: dict[str, Any], scoring: Any
) -> dict[int, Any]:
    """The scores of those variants of one fitted estimator that need no scorer to be called."""
    first = next(iter(models.values()))
    metrics, count = _metrics(scoring, first), len(found)
    is_known = isinstance(first, KNeighborsClassifier | KNeighborsRegressor)
    if not is_known or getattr(first, "outputs_2d_", False):
        return {}
    if metrics is None or count < 2 or params.keys() - {"sample_weight"}:
        return {}
    try:
        truth, weights = _truth(first, y, count), params.get("sample_weight")
        weights = None if weights is None else np.array(weights, np.float64).reshape(count)
    except (TypeError, ValueError):
        return {}  # The scorer will say what is wrong.
    if weights is not None and not weights.sum() > 0:
        return {}

    series: dict[Hashable, list[int]] = {}
    for number, model in models.items():
        if not callable(model.weights) and (model.n_neighbors or np.inf) <= found.most_neighbors:
            names = ("weights", "bandwidth", "aggregate", "tie_break", "class_weight")
            key = freeze([getattr(model, name, None) for name in names])
            series.setdefault(key, []).append(number)
    if not series:
        return {}
    requests, numbers = [], []
    for members in series.values():
        members.sort(key=lambda number: models[number].n_neighbors)
        model, ks = models[members[0]], [int(models[number].n_neighbors) for number in members]
        predictor = model._ready().predictor
        requests.append((predictor.weighting.core, predictor.point_summary(found.leaves_out), ks))
        numbers += members
    with found.options() as options:
        sums = _knnrs.losses(found.core, found.queries, requests, truth, weights, options)
    squares, sizes = sums.reshape(2, len(numbers), -1)
    table = {name: _scores(m, squares, sizes, truth, weights) for name, m in metrics.items()}
    return {
        number: table[None][at] if None in table else {name: table[name][at] for name in table}
        for at, number in enumerate(numbers)
        if not np.isnan(sizes[at]).any()  # A query without a voter needs the full prediction.
    }
