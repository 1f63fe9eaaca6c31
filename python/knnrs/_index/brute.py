"""The index that looks at every row."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .. import _knnrs
from .._metrics import DEFAULT_METRIC
from .base import Index


class BruteForce(Index):
    """Exact search by comparing each query with every row.

    Most rows are ruled out from 8-bit codes, with a proven bound; the rest get their true distance.

    Parameters
    ----------
    X : array-like of shape (n, d)
        float32 and uint8 are stored as they are.
    metric : str, default="euclidean"
        "euclidean", "manhattan", "chebyshev", "minkowski", "cosine", "haversine" or "hamming",
        or one of scikit-learn's aliases for them.
    p : float, default=2
        The power of "minkowski": any number above 0. Given alone, it selects that metric.
    metric_params : dict, optional
        May hold "p".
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

    def __init__(
        self,
        X: Any,
        *,
        metric: str = DEFAULT_METRIC,
        p: float = 2,
        metric_params: Mapping[str, Any] | None = None,
        n_jobs: int | None = None,
        copy: bool = True,
        verbose: bool = False,
    ) -> None:
        rows, core_metric = self._setup(
            X, metric=metric, p=p, metric_params=metric_params, n_jobs=n_jobs, verbose=verbose
        )
        self._core = _knnrs.Index.brute(rows, core_metric, bool(copy), self._options)
