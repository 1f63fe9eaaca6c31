"""A user's choice of metric and parameters."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping
from typing import Any

from .._input import as_real, by_name
from .catalog import CATALOG, FUNCTION, PRECOMPUTED, Capabilities

Metric = str | Callable[..., Any]


class _Unnamed(str):
    """Lets a default be told from the same text, given."""


DEFAULT_METRIC: str = _Unnamed("euclidean")


def is_function(metric: Any) -> bool:
    """scikit-learn's `DistanceMetric` objects count too."""
    return callable(metric) or hasattr(metric, "pairwise")


def traits_of(metric: Any) -> Capabilities:
    """For a parameter that may not have been checked."""
    return CATALOG.get(metric, FUNCTION) if isinstance(metric, str) else FUNCTION


def _builtin_for(metric: Any) -> str | None:
    """The name of a scikit-learn `DistanceMetric` that has no parameters."""
    kind = type(metric)
    name = kind.__name__.partition("Distance")[0].lower()
    known = CATALOG.get(name, FUNCTION) if kind.__module__.startswith("sklearn.") else FUNCTION
    return None if known is FUNCTION or known.learns or "p" in known.names else name


class MetricSpec:
    """A checked choice of metric.

    Attributes
    ----------
    given : dict
        `metric`, `p` and `metric_params`, as an index would be given them.
    traits : Capabilities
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
            self.traits, own = FUNCTION, None if params is None else dict(params)
        elif isinstance(metric, str) and metric in CATALOG:
            self.traits = CATALOG[metric]
            own = None if params is None else copy.deepcopy(dict(params)) if params else {}
        else:
            raise ValueError(f"unknown metric {metric!r}: use one of {', '.join(sorted(CATALOG))}")
        self.given: dict[str, Any] = {"metric": metric, "p": p, "metric_params": own}
        self.name, self.params, self.p = self.traits.names[0], dict(own or {}), self.traits.p or 2.0
        self.is_function, self.is_precomputed = self.traits is FUNCTION, self.traits is PRECOMPUTED
        if self.is_function:
            return
        if own:
            self.params = {key: value for key, value in own.items() if value is not None}
        if ("p", 0) in self.traits.parameters:
            self.p = as_real(self.params.pop("p", p), "p")
        if self.params and (unused := self.params.keys() - dict(self.traits.parameters).keys()):
            raise ValueError(f"metric {metric!r} takes no parameter {unused.pop()!r} in knnrs")

    def __reduce__(self) -> tuple[Any, ...]:
        return MetricSpec, tuple(self.given.values())

    def in_order_of(self, names: list[Any] | None) -> MetricSpec:
        """With the parameters that label their columns put in the order of these `names`."""
        if not self.params or self.is_function:
            return self
        tables = (key for key, ndim in self.traits.parameters if ndim and key in self.params)
        ordered = {key: by_name(self.params[key], names, key) for key in tables}
        metric, p, params = self.given.values()
        return MetricSpec(metric, p, {**params, **ordered})

    @property
    def learns(self) -> bool:
        """Whether every distance depends on all the training rows. A given spread is not learnt."""
        kind = self.traits.learns
        return bool(kind) and not (kind in ("variances", "covariance") and self.params)

    @property
    def is_plain_norm(self) -> bool:
        return bool(self.traits.p) and not self.params

    @property
    def takes_sparse(self) -> bool:
        is_other_norm = self.traits.p and (self.params or self.p not in (1, 2))
        return self.traits.takes_sparse and not (is_other_norm or self.is_packed)

    @property
    def is_packed(self) -> bool:
        """Whether each value is a byte that holds eight columns."""
        return not self.is_function and bool(self.params.get("packed"))
