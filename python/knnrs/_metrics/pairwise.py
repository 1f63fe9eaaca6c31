"""The full table of distances."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .. import _knnrs
from .._input import Floats, as_rows, is_sparse
from .._runtime import as_n_jobs, core_options
from .._sparse import as_dense, to_scipy
from .function import Measure
from .space import Space
from .spec import DEFAULT_METRIC, Metric, MetricSpec


def pairwise_distances(
    X: Any,
    Y: Any = None,
    metric: Metric = DEFAULT_METRIC,
    p: float = 2,
    metric_params: Mapping[str, Any] | None = None,
    *,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> Floats:
    """The distance from every row of `X` to every row of `Y`.

    These are, to the bit, the distances that an index of `Y` reports for the queries `X`. So a
    metric that learns from the rows learns from `Y`.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (m, d)
    Y : array-like or sparse matrix of shape (n, d), optional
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
    spec, name = MetricSpec(metric, p, metric_params), "X" if Y is None else "Y"
    if spec.is_precomputed:
        return np.array(as_dense(X, "X") if is_sparse(X) else as_rows(X), float)
    space, threads = Space.of(spec, X if Y is None else Y, name), _knnrs.Options(as_n_jobs(n_jobs))
    rows: Any = space.encode_stored(X if Y is None else Y, threads, name=name)
    queries: Any = rows if Y is None else space.encode(X, "X", threads)
    if not len(rows):
        return np.empty((len(queries), 0))
    space, width = space.fit(rows, threads), rows.shape[1]
    if spec.is_function:
        return _from_function(Measure(spec, rows), queries)
    with core_options(n_jobs, verbose, len(queries)) as options:
        return space.metric(width).pairwise(queries, rows, options)


def _from_function(measure: Measure, queries: Any) -> Floats:
    (count, width), (rows, other) = queries.shape, measure.rows.shape
    if width != other:
        raise ValueError(f"X has {width} columns, but Y has {other}: pass the same columns")
    each = queries.astype(np.float64) if isinstance(queries, np.ndarray) else to_scipy(queries)
    table = np.empty((count, rows))
    for number, out in enumerate(table):
        out[:] = measure(each[number] if isinstance(each, np.ndarray) else each[[number]])
    return table
