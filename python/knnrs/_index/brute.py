"""The index that looks at every row."""

from __future__ import annotations

import weakref
from collections.abc import Mapping
from typing import Any

from .. import _knnrs
from .._metrics import DEFAULT_METRIC, Metric, Space
from .._metrics.function import Measure
from .base import Index
from .layers import Layer


def scan_layer(space: Space, rows: Any, options: _knnrs.Options, copy: bool = True) -> Layer:
    """The core that looks at every row, under any metric."""
    kept = rows if space.is_sparse else None
    if space.spec.is_precomputed:
        is_graph = isinstance(rows, _knnrs.Sparse)
        return Layer(_knnrs.Index.precomputed(rows, options), rows if is_graph else None)
    if space.spec.is_function:
        measure = Measure(space.spec, rows)
        # Python's collector can't see into the core, and the function may refer back to the index.
        core = _knnrs.Index.custom(rows, weakref.proxy(measure), measure.has_missing, options)
        measure.check()
        return Layer(core, measure.rows if kept is None else kept, measure)
    return Layer(_knnrs.Index.brute(rows, space.metric(rows.shape[1]), copy, options), kept)


class BruteForce(Index):
    """Exact search by comparing each query with every row.

    Most rows are ruled out from 8-bit codes, with a proven bound; the rest get their true distance.
    Sparse rows go into an inverted index.

    Parameters
    ----------
    X : array-like, data frame or sparse matrix of shape (n, d)
        Dense float32 and uint8 are stored as they are.
    metric : str or callable, default="euclidean"
        One of `VALID_METRICS["brute"]`, or a function of two rows.
    p : float, default=2
        The power of "minkowski": any number above 0. Given alone, it selects that metric.
    metric_params : dict, optional
        "p" and "w" for "minkowski", "V" for "seuclidean", "VI" or "V" for "mahalanobis", "w" for
        "gower", "smoothing" for "kl", "k1" and "b" for "bm25", "radius" for "great_circle", or a
        function's keywords.
    n_jobs : int, optional
        Threads, as in joblib. By default, every core that the process is allowed.
    copy : bool, default=True
        If false, a C-ordered array of float64, float32 or uint8 is borrowed, and must not change.
    verbose : bool, default=False
        Show a progress bar for each search.

    Examples
    --------
    >>> import knnrs
    >>> index = knnrs.BruteForce([[0, 0], [3, 4], [1, 0]])
    >>> index.query([0, 0], k=2)
    (array([0., 1.]), array([0, 2]))
    """

    _algorithm = "brute"

    def __init__(
        self,
        X: Any,
        *,
        metric: Metric = DEFAULT_METRIC,
        p: float = 2,
        metric_params: Mapping[str, Any] | None = None,
        n_jobs: int | None = None,
        copy: bool = True,
        verbose: bool = False,
    ) -> None:
        space, rows = self._setup(
            X, metric=metric, p=p, metric_params=metric_params, n_jobs=n_jobs, verbose=verbose
        )
        self._borrows = not copy
        self._start(space, scan_layer(space, rows, self._options, bool(copy)))

    def _layer(self, space: Space, rows: Any) -> Layer:
        return scan_layer(space, rows, self._options)
