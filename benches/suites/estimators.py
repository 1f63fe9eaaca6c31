"""The estimators, whole."""

from functools import partial

import numpy as np
import pandas as pd
import public_data
import sklearn.neighbors
from harness import Contest, Row
from workloads import load

import knnrs

TABLES = {
    "letter": ("KNeighborsClassifier", public_data.letter, 16_000),
    "shuttle": ("KNeighborsClassifier", public_data.shuttle, 43_500),
    "diamonds": ("KNeighborsRegressor", public_data.diamonds, 40_000),
}


def table(name):
    estimator, loader, train = TABLES[name]
    X, y = loader()
    if name == "diamonds":  # Its source order is by price.
        order = np.random.default_rng(0).permutation(len(X))
        X, y = X[order], y[order]
    return estimator, X[:train], y[:train], X[train:]


def check_untied(X, Q):
    """The two libraries may differ where the fifth and sixth rows are equally far."""
    distances = knnrs.build_index(X).query(Q, 6)[0]
    untied = distances[:, 5] - distances[:, 4] > 1e-6

    def check(ours, peers):
        ours, theirs = (np.ravel(found)[untied] for found in (ours, peers["scikit-learn"]))
        np.testing.assert_allclose(ours, theirs)

    return check


def fit_and_predict(name, frames=False):
    estimator, X, y, Q = table(name)
    check = check_untied(X, Q)
    if frames:
        X, Q = (pd.DataFrame(rows).rename(columns=str) for rows in (X, Q))

    def run(module, **params):
        return getattr(module, estimator)(**params).fit(X, y).predict(Q)

    peers = {
        "scikit-learn": partial(run, sklearn.neighbors),
        "scikit-learn, all cores": partial(run, sklearn.neighbors, n_jobs=-1),
    }
    return Contest(partial(run, knnrs), peers, check)


def one_row(name):
    estimator, X, y, Q = table(name)
    singles = list(Q[:300, None])

    def each(module):
        model = getattr(module, estimator)().fit(X, y)
        return lambda: [model.predict(row) for row in singles]

    return Contest(each(knnrs), {"scikit-learn": each(sklearn.neighbors)}, check_untied(X, Q[:300]))


def weighted(data, queries, estimator, weights, k):
    X, Q = load(data, "float64", queries)
    y = np.arange(len(X)) % 7
    model = getattr(knnrs, estimator)(k, weights=weights).fit(X, y)

    def check(predictions, peers):
        nearby = y[peers["its search"][1]]
        assert np.all(
            (predictions > nearby.min(axis=1) - 1e-9) & (predictions < nearby.max(axis=1) + 1e-9)
        )

    return Contest(partial(model.predict, Q), {"its search": partial(model.kneighbors, Q)}, check)


def rows():
    for name in TABLES:
        yield Row(f"fit + predict: {name}", 8, partial(fit_and_predict, name))
    yield Row("fit + predict: shuttle, frames", 8, partial(fit_and_predict, "shuttle", True))
    for name in TABLES:
        yield Row(f"predict one row: {name}, 300 calls", 30, partial(one_row, name))
    for data, queries, estimator, weights, k in [
        ("uniform 200000x3", 100_000, "KNeighborsRegressor", "gaussian", 10),
        ("uniform 200000x3", 100_000, "KNeighborsClassifier", "distance", 5),
        ("diamonds", 14_000, "KNeighborsRegressor", "tricube", 30),
        ("letter", 4000, "KNeighborsClassifier", "gaussian", 10),
    ]:
        name = f"weighted predict: {data}, {estimator}, {weights}, k={k}"
        yield Row(name, 1 / 1.15, partial(weighted, data, queries, estimator, weights, k))
