"""The index that looks at every row."""

from collections.abc import Mapping
from typing import Any

from .. import _knnrs
from .._metrics import DEFAULT_METRIC, FUNCTION, Capabilities, Metric, Space, names_where
from .base import VALID_METRICS_SPARSE, Index
from .builder import Builder, Snapshot
from .exact import flat_segment


class FlatBuilder(Builder):
    name, takes_sparse, unlisted = "brute", True, ("pyfunc",)

    @staticmethod
    def takes(metric: Capabilities) -> bool:
        return True

    def segment(self, space: Space, rows: Any) -> _knnrs.Index:
        return flat_segment(space, rows, self.options)


class BruteForce(Index, builder=FlatBuilder):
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
        builder = FlatBuilder(n_jobs=n_jobs, verbose=verbose)
        # Borrowed rows may be too many to copy into a larger segment.
        builder.pinned = int(not copy)
        space, rows = self._training(builder, X, metric, p, metric_params)
        core = flat_segment(space, rows, builder.options, bool(copy))
        self._start(builder, Snapshot(space, core, getattr(rows, "dtype", None)))


# "minkowski" is left out, because that depends on its p.
VALID_METRICS_SPARSE["brute"] = names_where(
    lambda metric: metric.takes_sparse and metric is not FUNCTION and "p" not in metric.names
)
