"""Exact search by brute force."""

from functools import partial
from importlib.util import find_spec

import faiss
import numpy as np
import sklearn.metrics
import sklearn.neighbors
from checks import check_nearest
from harness import Contest, Row
from scipy.spatial.distance import cdist
from workloads import load

import knnrs

FAISS_METRICS = {
    "euclidean": faiss.METRIC_L2,
    "cosine": faiss.METRIC_INNER_PRODUCT,
    "manhattan": faiss.METRIC_L1,
    "chebyshev": faiss.METRIC_Linf,
    "minkowski": faiss.METRIC_Lp,
}


def for_faiss(X, metric):
    """The one type that faiss takes, with unit rows for cosine. This is not timed."""
    X = np.array(X, np.float32)
    if metric == "cosine":
        faiss.normalize_L2(X)
    return X


def faiss_index(X, metric, p):
    index = faiss.IndexFlat(X.shape[1], FAISS_METRICS[metric])
    index.metric_arg = p
    index.add(X)
    return index


def batch(data, dtype, queries, k=10, metric="euclidean", p=2, only_faiss=False):
    X, Q = load(data, dtype, queries)
    X32, Q32 = for_faiss(X, metric), for_faiss(Q, metric)
    # On unit rows Euclidean search gives cosine's answer, and is the peers' fastest path.
    as_euclidean = metric in ("euclidean", "cosine")
    options = {} if as_euclidean else {"metric": metric, "p": p}

    def fit_and_search(module):
        model = module.NearestNeighbors(algorithm="brute", n_jobs=-1, **options)
        return model.fit(X32).kneighbors(Q32, k)

    peers = {"faiss": lambda: faiss_index(X32, metric, p).search(Q32, k)}
    if not only_faiss:
        peers["scikit-learn"] = partial(fit_and_search, sklearn.neighbors)
    if not only_faiss and as_euclidean and find_spec("sklearnex"):
        import sklearnex.neighbors

        peers["intelex"] = partial(fit_and_search, sklearnex.neighbors)
    return Contest(
        lambda: knnrs.BruteForce(X, metric=metric, p=p).query(Q, k),
        peers,
        lambda found, _: check_nearest(X, Q, *found, metric, p),
    )


def one_at_a_time(data, dtype, queries, metric="euclidean"):
    X, Q = load(data, dtype, queries)
    ours, theirs = knnrs.BruteForce(X, metric=metric), faiss_index(for_faiss(X, metric), metric, 2)
    Q32 = for_faiss(Q, metric)[:, None]
    return Contest(
        lambda: [ours.query(query, 10) for query in Q],
        {"faiss": lambda: [theirs.search(query, 10) for query in Q32]},
        lambda found, _: check_nearest(X, Q, *zip(*found, strict=True), metric),
    )


def pairwise(data, dtype, queries, metric="euclidean"):
    X, Q = load(data, dtype, queries)
    name = {"manhattan": "cityblock"}.get(metric, metric)
    return Contest(
        lambda: knnrs.pairwise_distances(Q, X, metric),
        {
            "scikit-learn": lambda: sklearn.metrics.pairwise_distances(Q, X, metric),
            "scipy": lambda: cdist(Q, X, name),
        },
        lambda ours, peers: np.testing.assert_allclose(ours, peers["scipy"], 1e-11, 1e-14),
    )


def row(group, target, prepare, data, dtype, queries, **options):
    shown = "".join(f", {key}={value}" for key, value in options.items() if key != "only_faiss")
    name = f"{group}: {data} {dtype}, {queries} queries{shown}".replace("metric=", "")
    return Row(name, target, partial(prepare, data, dtype, queries, **options))


def rows():
    has_dot_product = knnrs.simd_level() in ("avx512", "neon")
    wide, heavy, narrow = (4, 3, 2.5) if has_dot_product else (1.5, 1.5, 1.5)
    for data, dtype, queries, options in [
        ("fashion", "float32", 2000, {}),
        ("fashion", "uint8", 2000, {}),
        ("fashion", "float64", 2000, {}),
        ("fashion", "float32", 2000, {"metric": "cosine"}),
        ("fashion", "float32", 2000, {"k": 1}),
        ("fashion", "float32", 2000, {"k": 1000}),
        ("minilm", "float32", 1000, {"metric": "cosine"}),
        ("descriptors", "uint8", 1000, {}),
        ("normal 100000x64", "float32", 4000, {}),
        ("normal 100000x128", "float64", 2000, {}),
        ("normal 100000x128", "float32", 2000, {"k": 1000}),
        ("uniform 23456x1001", "float32", 1500, {}),
        ("normal 5000x100", "float32", 1000, {}),
    ]:
        yield row("exact wide", wide, batch, data, dtype, queries, **options)
    for data in ("fashion-standardised", "student-t 100000x128", "lognormal 100000x96"):
        yield row("exact heavy tails", heavy, batch, data, "float32", 2000)
    for data, dtype, queries in [
        ("normal 200000x32", "float32", 4000),
        ("normal 200000x16", "float64", 4000),
        ("uniform 30000x50", "float32", 3000),
        ("letter", "float64", 4000),
        ("histograms", "float64", 4000),
    ]:
        yield row("exact narrow", narrow, batch, data, dtype, queries)
    for data, queries, options in [
        ("fashion", 300, {"metric": "manhattan"}),
        ("fashion-standardised", 300, {"metric": "manhattan"}),
        ("normal 100000x32", 1000, {"metric": "manhattan"}),
        ("scales 50000x64", 1000, {"metric": "manhattan"}),
        ("fashion", 300, {"metric": "chebyshev"}),
        ("normal 100000x32", 1000, {"metric": "chebyshev"}),
        ("normal 20000x64", 300, {"metric": "minkowski", "p": 3}),
        ("normal 20000x64", 300, {"metric": "minkowski", "p": 1.5}),
        ("normal 20000x64", 300, {"metric": "minkowski", "p": 0.5}),
    ]:
        yield row("exact other p", 5, batch, data, "float32", queries, **options)
    for data, dtype, queries, options in [
        ("fashion", "float32", 50, {}),
        ("minilm", "float32", 20, {"metric": "cosine"}),
        ("normal 100000x64", "float64", 100, {}),
        ("normal 2000x128", "float32", 1000, {}),
    ]:
        yield row("exact one a call", 3, one_at_a_time, data, dtype, queries, **options)
    hard = "cauchy scales one-wide-column far-clusters binary one-hot identical walk"
    for kind in hard.split():
        yield row("exact hard", 1, batch, f"{kind} 50000x96", "float32", 1000, only_faiss=True)
    for queries in (1, 20):
        yield row("exact few", 1, batch, "fashion", "float32", queries, only_faiss=True)
    for data, options in [
        ("normal 4000x8", {}),
        ("normal 4000x128", {}),
        ("normal 4000x128", {"metric": "cosine"}),
        ("normal 4000x128", {"metric": "manhattan"}),
    ]:
        yield row("pairwise", 2, pairwise, data, "float64", 2000, **options)
