"""The k-d tree: building, batches, radius queries and single queries."""

import os
from functools import partial

import napf
import numpy as np
import pykdtree.kdtree
import scipy.spatial
import sklearn.neighbors
from checks import check_nearest
from harness import Contest, Row
from workloads import load

import knnrs

CORES = os.process_cpu_count() if hasattr(os, "process_cpu_count") else os.cpu_count()
# Each peer with its quickest build. SciPy's sliding midpoint builds faster and searches no slower.
BUILDERS = {
    "pykdtree": pykdtree.kdtree.KDTree,
    "napf": lambda X: napf.KDT(X, nthread=CORES),
    "scipy": partial(scipy.spatial.cKDTree, balanced_tree=False, compact_nodes=False),
    "scikit-learn": sklearn.neighbors.KDTree,
}


def peers_for(X):
    """scikit-learn's tree has one thread and is never close, so large runs leave it out."""
    return {name: make for name, make in BUILDERS.items() if name != "scikit-learn" or len(X) < 1e5}


def search(name, tree, Q, k, threads=CORES):
    if name == "napf":
        return partial(tree.knn_search, Q, k, nthread=threads)
    return partial(tree.query, Q, k, **({"workers": threads} if name == "scipy" else {}))


def batch(data, dtype, queries, k=10, shuffled=False):
    X, Q = load(data, dtype, queries, shuffled)
    return Contest(
        partial(knnrs.KDTree(X).query, Q, k),
        {name: search(name, make(X), Q, k) for name, make in peers_for(X).items()},
        lambda found, _: check_nearest(X, Q, *found),
    )


def radius(data, dtype, queries, shuffled=False):
    """The radius gives the median query about 20 rows."""
    X, Q = load(data, dtype, queries, shuffled)
    ours, napf_tree, scipy_tree = knnrs.KDTree(X), BUILDERS["napf"](X), BUILDERS["scipy"](X)
    r = np.median(ours.query(Q[::50], 20)[0][:, -1]) * 1.0001

    def check(found, peers):
        for mine, theirs in zip(found[::100], peers["scipy"][::100], strict=True):
            np.testing.assert_array_equal(mine, np.sort(theirs))

    return Contest(
        partial(ours.query_radius, Q, r),
        {
            "napf": partial(napf_tree.query_ball_point, Q, r * r, False, CORES),
            "scipy": partial(scipy_tree.query_ball_point, Q, r, workers=CORES, return_sorted=False),
            "scikit-learn": partial(sklearn.neighbors.KDTree(X).query_radius, Q, r),
        },
        check,
    )


def build(data, dtype, queries, shuffled=False):
    X, Q = load(data, dtype, queries, shuffled)
    # On one small set, built over and over, the CPU would learn every branch by heart.
    sets = [X, *(np.random.default_rng(n).permutation(X) for n in range(50_000 // len(X)))]

    def each(make):
        return lambda: [make(rows) for rows in sets]

    return Contest(
        each(knnrs.KDTree),
        {name: each(make) for name, make in peers_for(X).items()},
        lambda trees, _: check_nearest(X, Q, *trees[0].query(Q, 10)),
    )


def one_at_a_time(data, dtype, queries):
    X, Q = load(data, dtype, queries)
    singles = list(Q[:, None])
    ours = knnrs.KDTree(X)

    def each(calls):
        return lambda: [call() for call in calls]

    trees = {name: make(X) for name, make in peers_for(X).items()}
    return Contest(
        each([partial(ours.query, query, 10) for query in singles]),
        {
            name: each([search(name, tree, query, 10, 1) for query in singles])
            for name, tree in trees.items()
        },
        lambda found, _: check_nearest(X, Q, *map(np.vstack, zip(*found, strict=True))),
    )


def row(group, target, prepare, data, dtype, queries, **options):
    shown = "" if prepare is build else f", {queries or 'all'} queries"
    shown += "".join(f", {key}={value}" for key, value in options.items()).replace("=True", "")
    return Row(
        f"{group}: {data} {dtype}{shown}", target, partial(prepare, data, dtype, queries, **options)
    )


def rows():
    for data, dtype, queries in [
        ("uniform 1000000x2", "float64", 500_000),
        ("uniform 1000000x3", "float64", 500_000),
        ("uniform 1000000x3", "float32", 500_000),
        ("normal 1000000x5", "float32", 100_000),
        ("uniform 1000000x8", "float64", 30_000),
        ("uniform 10000000x3", "float32", 500_000),
    ]:
        yield row("kd batch", 6, batch, data, dtype, queries)
    for data, dtype, queries, options in [
        ("cities", "float64", None, {}),
        ("cities", "float32", None, {"shuffled": True}),
        ("motorcycle", "float64", None, {}),
        ("motorcycle", "float32", None, {"shuffled": True}),
        ("diamonds", "float64", None, {}),
        ("shuttle", "float64", 14_500, {}),
        ("cities", "float64", None, {"k": 1}),
        ("uniform 1000x3", "float64", 1000, {}),
        ("normal 20000x4", "float32", 20_000, {}),
    ]:
        yield row("kd real and small", 3, batch, data, dtype, queries, **options)
    for data, queries, k in [
        ("cities", 50_000, 30),
        ("cities", 50_000, 100),
        ("motorcycle", 10_000, 1000),
    ]:
        yield row("kd large k", 2, batch, data, "float64", queries, k=k)
    for data, options in [("cities", {}), ("motorcycle", {"shuffled": True})]:
        yield row("kd radius", 3, radius, data, "float64", 50_000, **options)
    for data, dtype, options in [
        ("uniform 1000x3", "float64", {}),
        ("uniform 30000x3", "float32", {}),
        ("uniform 1000000x3", "float64", {}),
        ("uniform 1000000x3", "float32", {}),
        ("uniform 1000000x8", "float64", {}),
        ("uniform 10000000x3", "float32", {}),
        ("cities", "float64", {}),
        ("cities", "float32", {"shuffled": True}),
        ("motorcycle", "float64", {}),
    ]:
        yield row("kd build", 2, build, data, dtype, 100, **options)
    for data, dtype in [
        ("uniform 1000x3", "float32"),
        ("cities", "float64"),
        ("uniform 1000000x3", "float64"),
    ]:
        yield row("kd one a call", 3, one_at_a_time, data, dtype, 2000)
