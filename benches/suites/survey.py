"""Every public class beside its fastest peer, from tiny to large, on arrays and on frames.

Nothing was tuned on these tables. Each row times a fit or build and one batch of queries.
"""

from functools import partial

import numpy as np
import pandas as pd
import pykdtree.kdtree
import scipy.spatial
import sklearn.impute
import sklearn.metrics
import sklearn.model_selection
import sklearn.neighbors
from harness import Contest, Row

import knnrs

# Rows, columns and queries.
SIZES = {"tiny": (100, 6, 30), "usual": (7000, 11, 1500), "10x": (70_000, 11, 3000)}
FORMS = ("float64 array", "float32 frame")


def table(size, form):
    """Clusters of different spread, in columns that depend on each other."""
    (n, d, m), rng = SIZES[size], np.random.default_rng(7)
    y = rng.integers(9, size=n + m)
    X = 2 * rng.standard_normal((9, d))[y] + rng.standard_normal((n + m, d)) * (
        0.4 + y[:, None] / 9
    )
    X = (X @ (np.eye(d) + 0.3 * rng.standard_normal((d, d)))).astype(form.split()[0])
    radius = float(np.median(scipy.spatial.KDTree(X[:n]).query(X[n : n + 30], 10)[0][:, -1]))
    X = pd.DataFrame(X).rename(columns=str) if form.endswith("frame") else X
    return X[:n], y[:n], X[n:], radius


def holed(X):
    return X * np.where(np.random.default_rng(0).random(X.shape) < 0.03, np.nan, 1).astype("f4")


GRID = {"n_neighbors": [1, 5, 15], "weights": ["uniform", "distance"]}
# Each is given a module, its options, and the table.
ESTIMATORS = {
    "NearestNeighbors": lambda m, o, X, y, Q, r: m.NearestNeighbors(**o).fit(X).kneighbors(Q)[0],
    "KNeighborsClassifier": lambda m, o, X, y, Q, r: (
        m.KNeighborsClassifier(**o).fit(X, y).predict_proba(Q)
    ),
    "KNeighborsRegressor": lambda m, o, X, y, Q, r: (
        m.KNeighborsRegressor(**o).fit(X, 1.0 * y).predict(Q)
    ),
    "RadiusNeighborsClassifier": lambda m, o, X, y, Q, r: (
        m.RadiusNeighborsClassifier(r, outlier_label=0, **o).fit(X, y).predict(Q)
    ),
    "RadiusNeighborsRegressor": lambda m, o, X, y, Q, r: (
        m.RadiusNeighborsRegressor(r, **o).fit(X, 1.0 * y).predict(X[: len(Q)])
    ),
    "KNeighborsTransformer": lambda m, o, X, y, Q, r: (
        m.KNeighborsTransformer(**o).fit(X).transform(Q).data
    ),
    "RadiusNeighborsTransformer": lambda m, o, X, y, Q, r: (
        m.RadiusNeighborsTransformer(radius=r, **o).fit(X).transform(Q).getnnz(axis=1)
    ),
    "kneighbors_graph": lambda m, o, X, y, Q, r: (
        m.kneighbors_graph(X[:20_000], 5, mode="distance", **o).data
    ),
    "radius_neighbors_graph": lambda m, o, X, y, Q, r: m.radius_neighbors_graph(
        X[:20_000], r, **o
    ).getnnz(axis=1),
    "LocalOutlierFactor": lambda m, o, X, y, Q, r: (
        m.LocalOutlierFactor(**o).fit(X[:20_000]).negative_outlier_factor_
    ),
}


def agree(ours, peers):
    """The peers work in float32 where the rows are, which may move a row over an edge."""
    for theirs in peers.values():
        assert np.isclose(ours, theirs, 1e-3, 1e-3).mean() > 0.99


def estimator(name, size, form):
    work, data = ESTIMATORS[name], table(size, form)
    peers = {"scikit-learn": partial(work, sklearn.neighbors, {}, *data)}
    if size != "tiny":
        peers["scikit-learn, brute"] = partial(
            work,
            sklearn.neighbors,
            {"n_jobs": -1, **({} if "graph" in name else {"algorithm": "brute"})},
            *data,
        )
    return Contest(partial(work, knnrs, {}, *data), peers, agree)


def index(name, size, form):
    X, _, Q, _ = table(size, form)
    peers = {
        "scipy": lambda: scipy.spatial.KDTree(X).query(Q, 10, workers=1 if size == "tiny" else -1)[
            0
        ],
        "pykdtree": lambda: pykdtree.kdtree.KDTree(np.ascontiguousarray(X)).query(
            np.ascontiguousarray(Q), 10
        )[0],
    }
    check = (
        agree
        if name not in ("LSH", "KDForest")
        else lambda ours, found: np.testing.assert_array_less(
            0.88, np.mean(ours <= found["scipy"][:, -1:] * 1.0001)
        )
    )
    return Contest(lambda: getattr(knnrs, name)(X).query(Q, 10)[0], peers, check)


def other(name, size, form):
    X, y, Q, _ = table(size, form)
    if name == "pairwise_distances":
        Q = Q[:500]
        peers = {
            "scipy": partial(scipy.spatial.distance.cdist, Q, X),
            "scikit-learn": partial(sklearn.metrics.pairwise_distances, Q, X),
        }
        return Contest(partial(knnrs.pairwise_distances, Q, X), peers, agree)
    if name == "KNNImputer":
        X, Q = holed(X), holed(Q)
        ours, theirs = (
            lambda m=m: m.KNNImputer().fit(X).transform(Q) for m in (knnrs, sklearn.impute)
        )
        return Contest(ours, {"scikit-learn": theirs}, agree)
    pairs = (
        (knnrs.NeighborsSearchCV, knnrs),
        (sklearn.model_selection.GridSearchCV, sklearn.neighbors),
    )
    ours, theirs = (
        lambda S=S, m=m: (
            S(m.KNeighborsClassifier(), GRID, cv=3).fit(X[:15_000], y[:15_000]).best_score_
        )
        for S, m in pairs
    )
    return Contest(ours, {"scikit-learn": theirs}, agree)


def rows():
    indexes = ("build_index", "BruteForce", "KDTree", "BallTree", "LSH", "KDForest")
    others = ("pairwise_distances", "KNNImputer", "NeighborsSearchCV")
    for prepare, names in [(index, indexes), (estimator, ESTIMATORS), (other, others)]:
        for name in names:
            for size, form in zip(
                [*SIZES, "tiny", "usual"], [FORMS[0]] * 3 + [FORMS[1]] * 2, strict=True
            ):
                yield Row(f"survey {name}: {size}, {form}", 2, partial(prepare, name, size, form))
