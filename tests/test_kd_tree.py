"""What only the k-d tree does, and the choice between it and brute force."""

import pickle

import numpy as np
import pytest
import reference
import scipy.spatial
from hard_data import KINDS, rows_and_queries
from reference import METRICS, NORMS, assert_nearest, assert_same

import knnrs


@pytest.mark.parametrize("kind", ["normal", "ties", "repeats", "constant columns"])
@pytest.mark.parametrize("split", ["spread", "random", "cycle"])
@pytest.mark.parametrize(
    "shape",
    [{"leaf_size": size} for size in (1, 2, 7, 33, 100, 10**9)]
    + [{"max_depth": depth} for depth in (0, 1, 2, 4, 99)],
    ids=str,
)
def test_the_shape_of_the_tree_changes_no_bit(kind, split, shape):
    X, Q = rows_and_queries(kind, 777, 600, 4)
    tree, brute = knnrs.KDTree(X, split=split, **shape), knnrs.BruteForce(X)
    for queries in (Q[:5], Q, None):
        assert_same(tree.query(queries, 6), brute.query(queries, 6))
    np.testing.assert_array_equal(tree.data, X)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("metric", "p"), [*METRICS[:3], ("cosine", 2)])
@pytest.mark.parametrize(("d", "k"), [(2, 1), (3, 10), (8, 70)])
def test_dense_batches_agree_with_brute_force(kind, metric, p, d, k):
    X, Q = rows_and_queries(kind, 6000, 1001, d, np.float32 if d == 3 else np.float64)
    expected = knnrs.BruteForce(X, metric=metric).query(Q, k)
    assert_same(knnrs.KDTree(X, metric=metric).query(Q, k), expected)


@pytest.mark.parametrize("kind", ["normal", "ties", "sorted line"])
def test_a_parallel_build_is_the_same_tree(kind):
    X, Q = rows_and_queries(kind, 150_000, 200, 3)
    one, three = (knnrs.KDTree(X, n_jobs=n_jobs, max_leaves=1) for n_jobs in (1, 3))
    assert_same(one.query(Q, 5), three.query(Q, 5))
    assert_same(knnrs.KDTree(X, n_jobs=3).query(Q, 5), knnrs.BruteForce(X).query(Q, 5))


@pytest.mark.parametrize("split", ["spread", "random", "cycle"])
def test_splits_are_at_the_median(rng, split):
    X = np.column_stack([np.ones(1000), 1.7e9 + rng.lognormal(0, 3, 1000)])
    tree = knnrs.KDTree(X, max_depth=1, max_leaves=1, split=split)
    # The lowest row's own leaf holds just enough rows, so it is all that a query sees.
    edge = np.sort(X[:, 1])[499]
    rows = tree.query([1, edge], 500, return_distance=False)
    np.testing.assert_array_equal(np.sort(rows), np.flatnonzero(X[:, 1] <= edge))


def test_split_rules_choose_their_axes(rng):
    X = rng.random((400, 3)) * [1, 1, 50]

    def split_axis(**options):
        tree = knnrs.KDTree(X, max_depth=1, max_leaves=1, **options)
        half = X[tree.query(np.median(X, axis=0), 200, return_distance=False)]
        return np.argmin(np.ptp(half, axis=0) / np.ptp(X, axis=0))

    assert split_axis(split="spread") == 2
    assert split_axis(split="cycle") == 0
    assert {split_axis(split="random", random_state=seed) for seed in range(20)} == {0, 1, 2}


@pytest.mark.parametrize(("metric", "p"), METRICS)
@pytest.mark.parametrize("eps", [0.2, 3])
@pytest.mark.parametrize("m", [10, 200])
def test_eps_bounds_every_distance(metric, p, eps, m):
    X, Q = rows_and_queries("normal", 4000, m, 8)
    table = knnrs.pairwise_distances(Q, X, metric, p)
    distances, rows = knnrs.KDTree(X, metric=metric, p=p, eps=eps).query(Q, 5)
    true = reference.nearest(table, 5)[0]
    np.testing.assert_array_equal(distances, np.take_along_axis(table, rows, axis=1))
    assert np.all(distances <= (1 + eps) * true)
    if eps == 3 and m > 10 and p != 12 and metric != "cosine":
        assert np.any(distances > true), "eps saved no work"


@pytest.mark.parametrize(("metric", "p"), METRICS)
def test_more_leaves_find_more_neighbours(metric, p):
    X, Q = rows_and_queries("normal", 4000, 100, 8)
    table, recalls = knnrs.pairwise_distances(Q, X, metric, p), []
    for max_leaves in (1, 4, 16, 10**6):
        distances, rows = knnrs.KDTree(X, metric=metric, p=p, max_leaves=max_leaves).query(Q, 10)
        np.testing.assert_array_equal(distances, np.take_along_axis(table, rows, axis=1))
        recalls.append(np.mean(distances <= np.sort(table)[:, [9]]))
    assert 0.1 < recalls[0] < recalls[1] < recalls[2] < recalls[3] == 1


@pytest.mark.parametrize("kind", ["normal", "repeats"])
@pytest.mark.parametrize("bound", [{"max_leaves": 1}, {"eps": 100}], ids=str)
def test_bounded_search_still_gives_k_rows_and_exact_radii(kind, bound):
    X, Q = rows_and_queries(kind, 1000, 20, 3)
    tree = knnrs.KDTree(X, 4, **bound)
    for queries in (Q, None):
        rows = tree.query(queries, 150, return_distance=False)
        assert all(len(set(line)) == 150 for line in rows)
    assert_same(tree.query_radius(Q, 0.8), knnrs.BruteForce(X).query_radius(Q, 0.8))


@pytest.mark.parametrize(("metric", "p"), NORMS)
@pytest.mark.parametrize("boxsize", [4, [4, 2, 8]], ids=str)
def test_periodic_boxes(rng, metric, p, boxsize):
    X, Q = np.split(rng.integers(-(2**14), 2**14, (2050, 3)) / 2**10, [2000])
    tree = knnrs.KDTree(X, metric=metric, p=p, boxsize=boxsize)
    table = reference.distances(Q, X, metric, p, np.array(boxsize))
    assert_nearest(tree.query(Q, 9), table)
    assert_same(tree.query_radius(Q, 0.61), [np.flatnonzero(line <= 0.61) for line in table])
    assert_same(pickle.loads(pickle.dumps(tree)).query(Q, 9), tree.query(Q, 9))


def test_a_box_may_be_open_on_some_axes_as_in_scipy(rng):
    X = rng.random((800, 2))
    ours, theirs = knnrs.KDTree(X, boxsize=[1, 0]), scipy.spatial.KDTree(X, boxsize=[1, 0])
    np.testing.assert_array_equal(ours.query(X, 5)[1], theirs.query(X, 5)[1])
    assert set(map(tuple, ours.query_pairs(0.05).tolist())) == theirs.query_pairs(0.05)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"leaf_size": 0}, ValueError, "leaf_size must be at least 1"),
        ({"leaf_size": 2.5}, TypeError, "leaf_size must be a whole number"),
        ({"max_depth": -1}, ValueError, "max_depth must be at least 0"),
        ({"max_leaves": 0}, ValueError, "max_leaves must be at least 1"),
        ({"eps": -1}, ValueError, "eps must be"),
        ({"eps": np.nan}, ValueError, "eps must be"),
        ({"split": "mean"}, ValueError, "'spread', 'random' or 'cycle'"),
        ({"metric": "minkowski", "p": 0.5}, ValueError, "set p >= 1 or"),
        ({"boxsize": -1}, ValueError, "boxsize must be"),
        ({"boxsize": [1, 2]}, ValueError, "each of the 3 columns"),
        ({"boxsize": 1, "metric": "cosine"}, ValueError, "boxsize needs a Minkowski"),
        ({"random_state": "x"}, TypeError, "random_state"),
    ],
)
def test_bad_options(options, error, message):
    with pytest.raises(error, match=message):
        knnrs.KDTree(np.eye(3), **options)


def test_auto_looks_at_the_data_not_its_width(rng):
    curve = np.sin(rng.random((100_000, 1)) * rng.uniform(1, 9, 50))
    assert type(knnrs.build_index(curve)) is knnrs.KDTree
    assert type(knnrs.build_index(rng.standard_normal((20_000, 12)))) is knnrs.BruteForce
    assert type(knnrs.build_index(rng.standard_normal((20_000, 3)))) is knnrs.KDTree


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("n", [1, 65, 90, 5000])
def test_auto_is_exact(kind, n):
    X, Q = rows_and_queries(kind, n, 10, 7)
    assert_same(knnrs.build_index(X, leaf_size=20).query(Q), knnrs.BruteForce(X).query(Q))


def test_build_index_passes_options_on():
    X = np.random.default_rng(0).random((5000, 2))
    assert knnrs.build_index(X, "kd_tree", eps=1).params["eps"] == 1
    assert type(knnrs.build_index(X, "brute")) is knnrs.BruteForce
    assert type(knnrs.build_index(X, p=0.5)) is knnrs.BruteForce
    assert type(knnrs.build_index(X, copy=False)) is knnrs.BruteForce
    assert type(knnrs.build_index(X[:5], boxsize=1)) is knnrs.KDTree
    with pytest.raises(ValueError, match="'auto' is exact"):
        knnrs.build_index(X, eps=1)
    with pytest.raises(ValueError, match="unknown algorithm 'octree'"):
        knnrs.build_index(X, "octree")
    with pytest.raises(TypeError, match="leafsize"):
        knnrs.build_index(X, leafsize=3)


@pytest.mark.parametrize("place", [0, 2.0**19, -(2.0**19), 2.0**20])
def test_wrapping_loses_no_digits(place):
    gap = 1e-13 if place == 0 else 2.0**-30
    tree = knnrs.KDTree([[place - gap], [place + gap]], boxsize=2.0**20)
    assert_same(tree.query([place], 2), ([gap, gap], [0, 1]))


@pytest.mark.parametrize(
    ("columns", "levels", "kind"),
    [(4, 2, "BruteForce"), (1, 5, "BruteForce"), (8, 2, "BruteForce"), (3, 1000, "KDTree")],
)
def test_auto_scans_a_table_of_few_distinct_rows(rng, columns, levels, kind):
    assert type(knnrs.build_index(rng.integers(levels, size=(40_000, columns)))).__name__ == kind
