"""The oracle: every answer worked out in plain float64 NumPy."""

import itertools

import numpy as np

NORMS = [
    ("euclidean", 2),
    ("manhattan", 2),
    ("chebyshev", 2),
    ("minkowski", 3),
    ("minkowski", 1.5),
    ("minkowski", 12),
]
METRICS = [*NORMS, ("cosine", 2)]
KERNELS = ["uniform", "distance", "inverse", "subtraction", "gaussian", "quadratic", "tricube"]
WEIGHTS_ARE_NOT_REPEATS = {
    "check_sample_weight_equivalence_on_dense_data": "weights don't count towards k",
    "check_sample_weight_equivalence_on_sparse_data": "weights don't count towards k",
}


def unit_rows(X):
    lengths = np.linalg.norm(X, axis=1, keepdims=True)
    return X / np.where(lengths > 0, lengths, 1)


def distances(Q, X, metric="euclidean", p=2, boxsize=None):
    Q, X = np.asarray(Q, np.float64), np.asarray(X, np.float64)
    if metric == "cosine":
        # Half the squared chord: the same as 1 - cos, without its cancellation.
        table = distances(unit_rows(Q), unit_rows(X)) ** 2 / 2
        table[~Q.any(axis=1)] = table[:, ~X.any(axis=1)] = 1
        return table
    if metric == "haversine":
        across, along = (np.sin((Q[:, [axis]] - X[:, axis]) / 2) ** 2 for axis in (0, 1))
        return 2 * np.arcsin(np.sqrt(across + np.cos(Q[:, [0]]) * np.cos(X[:, 0]) * along))
    p = {"euclidean": 2, "manhattan": 1, "chebyshev": np.inf}.get(metric, p)
    table = np.empty((len(Q), len(X)))
    for query, out in zip(Q, table, strict=True):
        gaps = np.abs(X - query)
        if boxsize is not None:
            gaps = np.minimum(gaps % boxsize, boxsize - gaps % boxsize)
        out[:] = np.linalg.norm(gaps, p, axis=1)
    return table


def without_self(table):
    return np.where(np.eye(len(table), dtype=bool), np.inf, table)


def nearest(table, k):
    rows = np.argsort(table, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(table, rows, axis=1), rows


def assert_nearest(found, table, atol=0.0):
    """The k nearest, in order, with true distances. Rows within 1e-12 of each other may swap."""
    found_distances, rows = found
    assert (found_distances.dtype, rows.dtype) == (np.float64, np.int64)
    close = {"rtol": 1e-12, "atol": atol}
    np.testing.assert_allclose(found_distances, nearest(table, rows.shape[1])[0], **close)
    np.testing.assert_allclose(found_distances, np.take_along_axis(table, rows, axis=1), **close)
    steps = np.diff(found_distances, axis=1)
    assert np.all((steps > 0) | ((steps == 0) & (np.diff(rows, axis=1) > 0)))


def assert_same(found, expected):
    """Equal to the bit."""
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


def kernel(name, d, h, bandwidth=None):
    """The weights of one query's distances `d`; `h` is where an adaptive kernel ends."""
    c = bandwidth or (2 * h if name == "quadratic" else h)
    if name == "uniform":
        return np.ones_like(d)
    if name == "distance":
        return 1 / d if d.min() > 0 else 1.0 * (d == 0)
    weights = np.zeros_like(d)
    if c > 0:
        weights = {
            "inverse": 1 / (d + c),
            "subtraction": np.maximum(0, c - d),
            "gaussian": np.exp(-(d**2) / c**2),
            "quadratic": np.maximum(0, 1 - (2 * d / c) ** 2),
            "tricube": np.maximum(0, 1 - (d / c) ** 3) ** 3,
        }[name]
    return weights if weights.any() else 1.0 * (d == d.min())


def weighted_neighbors(table, k, name, bandwidth=None, sample_weight=None):
    """The rows and weights of each query's k neighbours."""
    sample_weight = np.ones(table.shape[1]) if sample_weight is None else sample_weight
    for row_distances in np.where(sample_weight > 0, table, np.inf):
        order = np.argsort(row_distances, kind="stable")[: np.isfinite(row_distances).sum()]
        rows, h = order[:k], row_distances[order[: k + 1][-1]]
        yield rows, kernel(name, row_distances[rows], h, bandwidth) * sample_weight[rows]


def local_fit(X, query, weights, degree=1, ridge=0.0):
    """The matrix that maps targets to a weighted fit's value, slopes and other coefficients."""
    offsets = X - query
    columns = [np.ones(len(X))]
    for power in range(1, degree + 1):
        factors = itertools.combinations_with_replacement(offsets.T, power)
        columns += [np.prod(factor, axis=0) for factor in factors]
    roots = np.sqrt(weights)
    penalty = np.sqrt(ridge) * np.eye(len(columns))[1:]
    system = np.vstack([np.column_stack(columns) * roots[:, None], penalty])
    return np.linalg.pinv(system)[:, : len(X)] * roots
