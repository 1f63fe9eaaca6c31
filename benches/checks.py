"""Checks of the answers that the benchmarks time."""

import numpy as np
from scipy.spatial.distance import cdist


def check_nearest(X, Q, distances, rows, metric="euclidean", p=2):
    """Compares some of the queries with SciPy's float64 distances to every row."""
    chosen = np.linspace(0, len(Q) - 1, 8).astype(int)
    name = {"manhattan": "cityblock"}.get(metric, metric)
    options = {"p": p} if metric == "minkowski" else {}
    pieces = np.array_split(X, len(X) // 20_000 + 1)
    table = np.hstack([cdist(Q[chosen], piece, name, **options) for piece in pieces])
    distances, rows = np.asarray(distances)[chosen], np.asarray(rows)[chosen]
    close = {"rtol": 1e-11, "atol": 1e-14}
    np.testing.assert_allclose(distances, np.sort(table, axis=1)[:, : rows.shape[1]], **close)
    np.testing.assert_allclose(distances, np.take_along_axis(table, rows, axis=1), **close)
