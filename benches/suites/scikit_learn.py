"""The radius estimators, the graphs, the outlier factor, the imputer, and growing an index."""

from functools import partial

import faiss
import numpy as np
import sklearn.impute
import sklearn.neighbors
from harness import Contest, Row
from workloads import load, standardised

import knnrs


def contest(run, check):
    """`run` is given the module, and for scikit-learn perhaps `n_jobs`."""
    peers = {"scikit-learn": partial(run, sklearn.neighbors)}
    peers["scikit-learn, all cores"] = partial(run, sklearn.neighbors, n_jobs=-1)
    return Contest(
        partial(run, knnrs), peers, lambda ours, found: check(ours, found["scikit-learn"])
    )


def rows_and_radius(data, queries, neighbors):
    """A radius that holds about so many rows."""
    X, Q = load(data, "float64", queries)
    return X, Q, 1.000001 * np.median(knnrs.build_index(X).query(Q[:500], neighbors)[0][:, -1])


def radius_estimator(name, data, queries, neighbors, weights):
    X, Q, radius = rows_and_radius(data, queries, neighbors)
    y = np.arange(len(X)) % 7 * (1.0 if name == "Regressor" else 1)
    Q = Q[knnrs.build_index(X).query_radius(Q, radius, count_only=True) > 0]

    def run(module, **options):
        model = getattr(module, f"RadiusNeighbors{name}")(radius, weights=weights, **options)
        return model.fit(X, y).predict(Q)

    def check(ours, theirs):
        assert np.isclose(ours, theirs).mean() > 0.999

    return contest(run, check)


def graph(name, data, neighbors):
    X, _, radius = rows_and_radius(data, None, neighbors)

    def run(module, **options):
        if name.endswith("graph"):
            size = radius if "radius" in name else neighbors
            return getattr(module, name)(X, size, mode="distance", **options)
        size = {"radius": radius} if "Radius" in name else {"n_neighbors": neighbors}
        return getattr(module, name)(**size, **options).fit_transform(X)

    def check(ours, theirs):
        np.testing.assert_array_equal(ours.indptr, theirs.indptr)
        np.testing.assert_allclose(ours.sum(axis=1), theirs.sum(axis=1), 1e-9, 1e-5)

    return contest(run, check)


def outlier_factor(data):
    X = load(data, "float64", None)[0]
    X = X + 1e-3 * X.std(axis=0) * np.random.default_rng(0).standard_normal(X.shape)  # No ties.

    def run(module, **options):
        return module.LocalOutlierFactor(**options).fit(X).negative_outlier_factor_

    return contest(run, partial(np.testing.assert_allclose, rtol=1e-5))


def imputer(data, share):
    rng, X = np.random.default_rng(0), standardised(load(data, "float64", None)[0][:20_000])
    X = np.where(rng.random(X.shape) < share, np.nan, X + 1e-2 * rng.standard_normal(X.shape))

    def check(ours, peers):
        assert np.isclose(ours, peers["scikit-learn"]).mean() > 0.9999

    run = lambda module: module.KNNImputer().fit_transform(X)  # noqa: E731
    return Contest(partial(run, knnrs), {"scikit-learn": partial(run, sklearn.impute)}, check)


def add_and_query(data, steps):
    X, more = load(data, "float32", steps)

    def run(index, search):
        found = []
        for row in more[:, None]:
            found.append(search(row, 10)[1])
            index.add(row)
        return found

    def ours():
        index = knnrs.build_index(X)
        return run(index, index.query)

    def theirs():
        index = faiss.IndexFlatL2(X.shape[1])
        index.add(X)
        return run(index, index.search)

    def check(found, _):
        for step in range(0, steps, 199):
            rows = knnrs.BruteForce(np.r_[X, more[:step]]).query(more[[step]], 10)[1]
            np.testing.assert_array_equal(found[step], rows)

    return Contest(ours, {"faiss": theirs}, check)


def rows():
    for name, data, queries, neighbors, weights in [
        ("Classifier", "uniform 200000x3", 30_000, 30, "uniform"),
        ("Classifier", "letter", 4000, 50, "distance"),
        ("Classifier", "normal 50000x64", 2000, 50, "uniform"),
        ("Regressor", "diamonds", 10_000, 50, "distance"),
        ("Regressor", "normal 50000x20", 4000, 300, "uniform"),
    ]:
        title = f"radius estimator: {name}, {data}, about {neighbors} rows, {weights}"
        yield Row(title, 5, partial(radius_estimator, name, data, queries, neighbors, weights))
    for name, data in [
        ("kneighbors_graph", "cities"),
        ("kneighbors_graph", "normal 20000x50"),
        ("KNeighborsTransformer", "letter"),
        ("radius_neighbors_graph", "uniform 100000x3"),
        ("radius_neighbors_graph", "normal 20000x50"),
        ("RadiusNeighborsTransformer", "letter"),
    ]:
        yield Row(f"graph: {name}, {data}", 5, partial(graph, name, data, 15))
    for data in ("letter", "shuttle", "normal 1000x10", "normal 20000x100"):
        yield Row(f"outlier factor: {data}", 3, partial(outlier_factor, data))
    for data, share in [
        ("letter", 0.1),
        ("diamonds", 0.02),
        ("normal 10000x30", 0.4),
        ("normal 4000x200", 0.05),
    ]:
        yield Row(f"imputer: {data}, {share:.0%} missing", 25, partial(imputer, data, share))
    for data in ("uniform 200000x3", "normal 50000x64"):
        yield Row(
            f"add and query in turn: {data}, 2000 steps", 2, partial(add_and_query, data, 2000)
        )
