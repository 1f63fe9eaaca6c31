"""Every built-in metric on dense rows, beside the peers that have it. Builds are timed too."""

import warnings
from functools import partial

import faiss
import numpy as np
import public_data
import sklearn.neighbors
from harness import Contest, Row
from scipy.spatial.distance import cdist
from scipy.special import rel_entr
from workloads import load

import knnrs

K = 10
FAISS = {
    "sqeuclidean": faiss.METRIC_L2,
    "canberra": faiss.METRIC_Canberra,
    "braycurtis": faiss.METRIC_BrayCurtis,
    "jensenshannon": faiss.METRIC_JensenShannon,
    "nan_euclidean": faiss.METRIC_NaNEuclidean,
    "inner_product": faiss.METRIC_INNER_PRODUCT,
    "jaccard": faiss.METRIC_Jaccard,
    "gower": faiss.METRIC_GOWER,
}
# The names under which SciPy has the rest.
SCIPY = {"matching": "hamming", "sokalmichener": "rogerstanimoto"}
BOOLEAN = ["dice", "jaccard", "matching", "rogerstanimoto", "russellrao", "sokalmichener"]
BOOLEAN += ["sokalsneath", "yule"]


def by_faiss(X, Q, kind):
    """The conversion to float32 is not timed."""
    X, Q = np.array(X, np.float32), np.array(Q, np.float32)

    def search():
        index = faiss.IndexFlat(X.shape[1], kind)
        index.add(X)
        return index.search(Q, K)

    return search


def by_packed_faiss(X, Q):
    """Nor is the packing."""
    X, Q = np.packbits(X, axis=1), np.packbits(Q, axis=1)

    def search():
        index = faiss.IndexBinaryFlat(8 * X.shape[1])
        index.add(X)
        return index.search(Q, K)

    return search


def by_scikit_learn(X, Q, metric, params):
    with warnings.catch_warnings(action="ignore"):
        options = {"algorithm": "brute", "metric": metric, "metric_params": params, "n_jobs": -1}
        return sklearn.neighbors.NearestNeighbors(**options).fit(X).kneighbors(Q, K)


def smoothed(X):
    return (X / X.sum(axis=1, keepdims=True) + 1e-6) / (1 + 1e-6 * X.shape[1])


def true_distances(Q, X, metric, params):
    Q, X = (rows if metric in BOOLEAN else rows.astype(float) for rows in (Q, X))
    if metric == "inner_product":
        return -Q @ X.T
    if metric == "kl":
        return np.array([rel_entr(query, smoothed(X)).sum(axis=1) for query in smoothed(Q)])
    if metric == "nan_euclidean":
        return np.sqrt([X.shape[1] * np.nanmean((X - query) ** 2, axis=1) for query in Q])
    if metric == "gower":
        ranges = np.nanmax(X, axis=0) - np.nanmin(X, axis=0)
        return np.array([np.nanmean(np.abs(X - query) / ranges, axis=1) for query in Q])
    return np.nan_to_num(cdist(Q, X, SCIPY.get(metric, metric), **params))


def search(metric, data, dtype, queries):
    X, Q = load(data, dtype, queries)
    rng, params = np.random.default_rng(1), {}
    if metric in ("nan_euclidean", "gower"):
        X, Q = (np.where(rng.random(rows.shape) < 0.1, np.nan, rows) for rows in (X, Q))
    elif metric == "minkowski":
        params = {"w": rng.uniform(0.5, 2, X.shape[1])}
    elif metric == "seuclidean":
        params = {"V": X.var(axis=0, dtype=float)}
    elif metric == "mahalanobis":
        params = {"VI": np.linalg.inv(np.cov(X.T))}
    peers = {}
    if metric in FAISS:
        peers["faiss"] = by_faiss(X, Q, FAISS[metric])
    if metric == "kl":
        peers["faiss, on logarithms"] = by_faiss(np.log(smoothed(X)), Q, faiss.METRIC_INNER_PRODUCT)
    if metric in ("hamming", "matching") and dtype == "bool":
        peers["faiss, packed"] = by_packed_faiss(X, Q)
    if (name := SCIPY.get(metric, metric)) in sklearn.neighbors.VALID_METRICS["brute"]:
        peers["scikit-learn"] = partial(by_scikit_learn, X, Q, name, params)
    if metric not in ("inner_product", "kl", "nan_euclidean", "gower"):
        peers["scipy"] = lambda: np.argpartition(cdist(Q, X, name, **params), K)[:, :K]

    def check(found, _):
        expected = np.sort(true_distances(Q[:5], X, metric, params))[:, :K]
        np.testing.assert_allclose(found[0][:5], expected, 1e-9, 1e-8)

    return Contest(
        lambda: knnrs.build_index(X, metric=metric, metric_params=params).query(Q, K), peers, check
    )


def credit():
    """faiss takes numbers from 0 to 1, and categories as negative numbers. That is not timed."""
    frame = public_data.credit()[0]
    numbers = frame.apply(
        lambda column: (
            -1.0 - column.cat.codes.where(column.notna())
            if column.dtype == "category"
            else (column - column.min()) / (column.max() - column.min())
        )
    )

    def check(found, peers):
        np.testing.assert_allclose(found[0], peers["faiss"][0], atol=1e-6)

    ours = lambda: knnrs.BruteForce(frame, metric="gower").query(frame, K)  # noqa: E731
    return Contest(ours, {"faiss": by_faiss(numbers, numbers, faiss.METRIC_GOWER)}, check)


def precomputed(is_graph):
    X, Q = load("normal 6000x8", "float64", 6000)
    tables = [knnrs.pairwise_distances(rows, X) for rows in (X, Q)]
    if is_graph:
        model = knnrs.NearestNeighbors(n_neighbors=100).fit(X)
        tables = [model.kneighbors_graph(rows, mode="distance") for rows in (X, Q)]

    def run(module):
        return (
            module.NearestNeighbors(metric="precomputed", n_jobs=-1)
            .fit(tables[0])
            .kneighbors(tables[1], K)
        )

    def check(found, peers):
        np.testing.assert_array_equal(found, peers["scikit-learn"])

    return Contest(partial(run, knnrs), {"scikit-learn": partial(run, sklearn.neighbors)}, check)


def haversine():
    X, Q = map(np.radians, load("cities", "float64", 20_000))

    def run(module):
        return module.NearestNeighbors(metric="haversine", n_jobs=-1).fit(X).kneighbors(Q, K)

    def check(found, peers):
        np.testing.assert_allclose(found[0], peers["scikit-learn"][0], 1e-9)

    return Contest(partial(run, knnrs), {"scikit-learn": partial(run, sklearn.neighbors)}, check)


def rows():
    wide, narrow = ("normal 40000x96", "float32", 1000), ("uniform 30000x12", "float64", 1000)
    histograms, fingerprints = ("histograms", "float64", 1000), ("binary 40000x512", "bool", 500)
    for metric, *work in [
        *((metric, *wide) for metric in ("sqeuclidean", "minkowski", "seuclidean", "correlation")),
        ("seuclidean", "diamonds", "float64", 2000),
        ("mahalanobis", "normal 20000x48", "float32", 200),
        ("mahalanobis", *narrow),
        ("inner_product", *wide),
        ("inner_product", "minilm", "float32", 1000),
        ("inner_product", "fashion", "float32", 1000),
        *((metric, *histograms) for metric in ("kl", "jensenshannon", "canberra", "braycurtis")),
        ("kl", "uniform 40000x96", "float32", 1000),
        ("jensenshannon", "uniform 10000x96", "float32", 200),
        *((metric, *narrow) for metric in ("canberra", "braycurtis", "nan_euclidean", "gower")),
        *(
            (metric, "uniform 10000x300", "float32", 500)
            for metric in ("braycurtis", "nan_euclidean")
        ),
        ("hamming", "grid 40000x40", "uint8", 1000),
        ("hamming", "binary 100000x256", "bool", 1000),
        ("hamming", "coins 100000x64", "bool", 1000),
        *((metric, *fingerprints) for metric in BOOLEAN),
    ]:
        name = "metric {}: {} {}, {} queries".format(
            metric + ", w" * (metric == "minkowski"), *work
        )
        yield Row(name, 3, partial(search, metric, *work))
    yield Row("metric gower: credit, as a frame", 3, credit)
    yield Row("metric haversine: cities, 20000 queries", 3, haversine)
    yield Row("metric precomputed: 6000x6000", 3, partial(precomputed, False))
    yield Row("metric precomputed: graph of 6000x100", 3, partial(precomputed, True))
