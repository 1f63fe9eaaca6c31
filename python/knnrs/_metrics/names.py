"""Metric names and parameters."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Mapping
from typing import Any

from .._input import as_real, by_name

Metric = str | Callable[..., Any]

# Each name of a Minkowski distance with a fixed p.
_P_OF_NAME = {
    "euclidean": 2.0,
    "l2": 2.0,
    "manhattan": 1.0,
    "cityblock": 1.0,
    "l1": 1.0,
    "chebyshev": math.inf,
    "infinity": math.inf,
}
_ALIASES = {
    **dict.fromkeys([*_P_OF_NAME, "p"], "minkowski"),
    "sokalmichener": "rogerstanimoto",
    "pyfunc": "callable",
}
# What each metric takes in metric_params.
_PARAMETERS = {
    "minkowski": {"w"},
    "seuclidean": {"V"},
    "mahalanobis": {"V", "VI"},
    "nan_euclidean": {"missing_values"},
    "kl": {"smoothing"},
    "gower": {"w"},
    "bm25": {"k1", "b"},
}

_BOOLEAN = ["dice", "jaccard", "matching", "rogerstanimoto", "russellrao", "sokalmichener"]
_BOOLEAN += ["sokalsneath", "yule"]
_IN_TREES = [*_P_OF_NAME, "minkowski", "p", "sqeuclidean", "seuclidean", "mahalanobis", "cosine"]
_IN_TREES += ["correlation", "haversine", "jensenshannon"]
_IN_BUCKETS = [*_IN_TREES, "inner_product", "kl"]
_ALL = [*_IN_BUCKETS, *_BOOLEAN, "hamming", "canberra", "braycurtis", "nan_euclidean", "gower"]
_ALL += ["bm25", "precomputed", "pyfunc"]
_SPARSE = [*_BOOLEAN, "euclidean", "l2", "sqeuclidean", "manhattan", "cityblock", "l1", "cosine"]
_SPARSE += ["inner_product", "bm25", "precomputed"]

VALID_METRICS = {
    "brute": sorted({*_ALL} - {"pyfunc"}),
    "ball_tree": sorted({*_ALL} - {"precomputed"}),
    "kd_tree": sorted(_IN_TREES),
    "kd_forest": sorted(_IN_BUCKETS),
    "lsh": sorted([*_IN_BUCKETS, "hamming"]),
}
VALID_METRICS_SPARSE = {name: sorted(_SPARSE) if name == "brute" else [] for name in VALID_METRICS}


class _Unnamed(str):
    """Lets a default be told from the same text, given."""


DEFAULT_METRIC: str = _Unnamed("euclidean")


def is_function(metric: Any) -> bool:
    """scikit-learn's `DistanceMetric` objects count too."""
    return callable(metric) or hasattr(metric, "pairwise")


def _builtin_for(metric: Any) -> str | None:
    """The name of a scikit-learn `DistanceMetric` that has no parameters."""
    kind = type(metric)
    name = kind.__name__.partition("Distance")[0].lower()
    is_theirs = kind.__module__.startswith("sklearn.")
    return name if is_theirs and name in _ALL and name not in _PARAMETERS else None


class MetricSpec:
    """A checked choice of metric.

    Attributes
    ----------
    given : dict
        `metric`, `p` and `metric_params`, as an index would be given them.
    name : str
        The canonical name; "callable" for a function.
    p : float
    params : dict
        The other parameters that are not None.
    """

    def __init__(self, metric: Any, p: Any = 2, params: Mapping[str, Any] | None = None) -> None:
        if params is not None and not isinstance(params, Mapping):
            raise TypeError(f"metric_params must be a dict or None, not {params!r}")
        if metric is DEFAULT_METRIC:
            # With no metric named, a p selects Minkowski's, rather than being silently ignored.
            metric = "euclidean" if p is None or as_real(p, "p") == 2 else "minkowski"
        metric = str(metric) if isinstance(metric, str) else _builtin_for(metric) or metric
        if is_function(metric):
            self.name, own = "callable", None if params is None else dict(params)
        elif isinstance(metric, str) and metric in _ALL:
            self.name = _ALIASES.get(metric, metric)
            own = None if params is None else copy.deepcopy(dict(params))
        else:
            raise ValueError(f"unknown metric {metric!r}: use one of {', '.join(sorted(_ALL))}")
        self.given: dict[str, Any] = {"metric": metric, "p": p, "metric_params": own}
        self.params, self.p = dict(own or {}), 2.0
        if self.name == "callable":
            return
        if own:
            self.params = {key: value for key, value in own.items() if value is not None}
        if self.name == "minkowski":
            self.p = _P_OF_NAME.get(metric) or as_real(self.params.pop("p", p), "p")
        if self.params and (unused := self.params.keys() - self.parameters):
            raise ValueError(f"metric {metric!r} takes no parameter {unused.pop()!r} in knnrs")

    def in_order_of(self, names: list[Any] | None) -> MetricSpec:
        """With the parameters that label their columns put in the order of these `names`."""
        if self.name == "callable" or not (labelled := self.params.keys() & {"w", "V", "VI"}):
            return self
        ordered = {key: by_name(self.params[key], names, key) for key in labelled}
        metric, p, params = self.given.values()
        return MetricSpec(metric, p, {**params, **ordered})

    @property
    def parameters(self) -> set[str]:
        return _PARAMETERS.get(self.name, set())

    @property
    def learns(self) -> bool:
        """Whether every distance depends on all the training rows."""
        estimates = self.name in ("seuclidean", "mahalanobis") and not self.params
        return estimates or self.name in ("gower", "bm25")

    @property
    def is_plain_norm(self) -> bool:
        return self.name == "minkowski" and not self.params

    @property
    def takes_sparse(self) -> bool:
        is_norm = self.is_plain_norm and self.p in (1, 2)
        return is_norm or self.name in (*_SPARSE, "callable")

    def suits(self, algorithm: str) -> bool:
        return self.name in VALID_METRICS[algorithm] or algorithm in ("brute", "ball_tree")
