"""Metric names and parameters."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from . import _knnrs
from ._input import Floats, as_real, as_rows
from ._runtime import core_options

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
METRIC_NAMES = sorted([*_P_OF_NAME, "minkowski", "p", "cosine", "hamming", "haversine"])


class _Unnamed(str):
    """Lets a default be told from the same text, given."""


DEFAULT_METRIC: str = _Unnamed("euclidean")


def make_metric(metric: Any, p: Any, params: Mapping[str, Any] | None, width: int) -> _knnrs.Metric:
    """The core's metric for rows of `width` columns."""
    if not isinstance(metric, str) or metric not in METRIC_NAMES:
        raise ValueError(f"unknown metric {metric!r}: use one of {', '.join(METRIC_NAMES)}")
    if not isinstance(params, Mapping | None):
        raise TypeError(f"metric_params must be a dict or None, not {params!r}")
    unused = {key: value for key, value in (params or {}).items() if value is not None}
    if metric in ("minkowski", "p"):
        name, p = "minkowski", as_real(unused.pop("p", p), "p")
    elif metric in _P_OF_NAME:
        name, p = "minkowski", _P_OF_NAME[metric]
    else:
        name, p = metric, 2.0
    if unused:
        raise ValueError(f"metric {metric!r} takes no parameter {next(iter(unused))!r}: remove it")
    return _knnrs.Metric(name, p, width)


def is_manhattan(metric: str, p: Any, params: Mapping[str, Any] | None) -> bool:
    return bool(
        (params or {}).get("p", p) == 1
        if metric in ("minkowski", "p")
        else _P_OF_NAME.get(metric) == 1
    )


def metric_for_p(metric: Any, p: Any) -> Any:
    """With no metric named, a `p` selects Minkowski's, rather than being silently ignored."""
    if metric is not DEFAULT_METRIC:
        return metric
    return "euclidean" if p is None or as_real(p, "p") == 2 else "minkowski"


def pairwise_distances(
    X: Any,
    Y: Any = None,
    metric: str = DEFAULT_METRIC,
    p: float = 2,
    metric_params: Mapping[str, Any] | None = None,
    *,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> Floats:
    """The distance from every row of `X` to every row of `Y`.

    These are, to the bit, the distances that the indexes report.

    Parameters
    ----------
    X : array-like of shape (m, d)
    Y : array-like of shape (n, d), optional
        By default, `X`.
    metric, p, metric_params, n_jobs, verbose
        As for `BruteForce`.

    Returns
    -------
    ndarray of shape (m, n), float64

    Examples
    --------
    >>> import knnrs
    >>> knnrs.pairwise_distances([[0, 0], [3, 4]])
    array([[0., 5.],
           [5., 0.]])
    """
    X = as_rows(X)
    Y = X if Y is None else as_rows(Y, "Y")
    core_metric = make_metric(metric_for_p(metric, p), p, metric_params, X.shape[1])
    with core_options(n_jobs, verbose, len(X)) as options:
        return _knnrs.pairwise_distances(X, Y, core_metric, options)
