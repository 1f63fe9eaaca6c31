"""The index that looks at every row."""

from collections.abc import Mapping
from typing import Any

from .. import _knnrs
from .._metrics import DEFAULT_METRIC, FUNCTION, Capabilities, Metric, Space, names_where
from .base import VALID_METRICS_SPARSE, Index
from .builder import Builder, Saved
from .exact import flat_segment


class FlatBuilder(Builder):
    name, takes_sparse, unlisted = "brute", True, ("pyfunc",)
    # Rows that are not to be copied, while the index is being built on them.
    borrowed: Any = None

    @staticmethod
    def takes(metric: Capabilities) -> bool:
        return True

    def segment(self, space: Space, rows: Any, saved: Saved = None) -> _knnrs.Index:
        copy = self.borrowed is None or rows is not self.borrowed
        return flat_segment(space, rows, self.options, saved, copy)


class BruteForce(Index, builder=FlatBuilder):
    """Exact search by comparing each query with every row.

    Most rows are ruled out from 8-bit codes, with a proven bound; the rest get their true distance.
    Sparse rows go into an inverted index.

    Parameters
    ----------
    X : array-like, data frame or sparse matrix of shape (n, d)
        Dense floats and bytes are stored as they are. `None` makes an empty index.
    metric : str or callable, default="euclidean"
        One of `VALID_METRICS["brute"]`, or a function of two rows.
    p : float, default=2
        The power of "minkowski": any number above 0. Given alone, it selects that metric.
    metric_params : dict, optional
        "p" and "w" for "minkowski", "V" for "seuclidean", "VI" or "V" for "mahalanobis", "w" for
        "gower", "smoothing" for "kl", "k1" and "b" for "bm25", "radius" for "great_circle",
        "packed" for "hamming" and the metrics of sets, or a function's keywords.
    ids : array-like of shape (n,), optional
        Distinct whole numbers of 0 or more, which results hold in place of row numbers.
    attributes : dict or frame, optional
        Columns of numbers, dates or text, with a value for each row, that filters can test.
    n_columns : int, optional
        The width of an empty index.
    dtype : data type, optional
        The type of an empty index. By default, it is that of the first rows.
    n_jobs : int, optional
        Threads, as in joblib. By default, every core that the process is allowed.
    copy : bool, default=True
        If false, a C-ordered array of floats or bytes is borrowed, and must not change.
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
        ids: Any = None,
        attributes: Any = None,
        n_columns: int | None = None,
        dtype: Any = None,
        n_jobs: int | None = None,
        copy: bool = True,
        verbose: bool = False,
    ) -> None:
        builder = FlatBuilder(n_jobs=n_jobs, verbose=verbose)
        space, rows = self._training(builder, X, metric, p, metric_params, empty=(n_columns, dtype))
        builder.borrowed = None if copy else rows
        self._build(builder, space, rows, ids, attributes)
        if not copy:
            builder.borrowed, self._snapshot = None, self._snapshot.changed(is_on_disk=True)


# "minkowski" is left out, because that depends on its p.
VALID_METRICS_SPARSE["brute"] = names_where(
    lambda metric: metric.takes_sparse and metric is not FUNCTION and "p" not in metric.names
)
