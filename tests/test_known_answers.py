"""A worked example, and inputs on which other libraries go wrong."""

import numpy as np
import pytest
import reference
from reference import assert_same

import knnrs

EXAMPLE = np.array(
    [
        [1, 0, 1, 0, 0.5],
        [1, 0, 0, 0.33, 0.8],
        [0, 0.5, 0, 0.33, 0.2],
        [1, 1, 1, 0.67, 0.3],
        [1, 1, 0, 1, 0.5],
        [0, 0.5, 1, 0.67, 0.1],
        [1, 0, 1, 1, 0.9],
        [0, 1, 1, 1, 0.7],
        [1, 0.5, 0, 0.33, 0.2],
        [0, 1, 0, 1, 0.4],
    ]
)


@pytest.mark.parametrize("algorithm", ["auto", "brute", "kd_tree", "ball_tree"])
def test_the_worked_example(algorithm):
    query = [[1, 0, 1, 0.33, 0.2]]
    np.testing.assert_allclose(
        knnrs.pairwise_distances(query, EXAMPLE, "manhattan"),
        [[0.63, 1.6, 2.5, 1.44, 2.97, 1.94, 1.37, 3.17, 1.5, 3.87]],
    )
    model = knnrs.KNeighborsClassifier(3, p=1, algorithm=algorithm).fit(EXAMPLE, list("TTFTFFTTFF"))
    assert model.kneighbors(query, return_distance=False).tolist() == [[0, 6, 3]]
    assert model.predict(query).tolist() == ["T"]
    assert model.predict_proba(query).tolist() == [[0, 1]]


def test_the_worked_example_splits_at_the_median():
    tree = knnrs.KDTree(EXAMPLE[:, 4:], leaf_size=5, max_depth=1, max_leaves=1)
    assert sorted(tree.query([0.4], 5, return_distance=False)) == [2, 3, 5, 8, 9]


def test_ties_on_a_grid_go_by_row(Index, rng):
    X = rng.integers(4, size=(200, 2))
    assert_same(Index(X).query(X, 5), reference.nearest(reference.distances(X, X), 5))


def test_ties_among_zeros_and_ones_ignore_threads(Index, rng):
    X = rng.integers(2, size=(3000, 20))
    one, two = (Index(X, n_jobs=n_jobs).query(X, 5) for n_jobs in (1, 2))
    assert_same(one, two)
    assert_same([part[:200] for part in one], reference.nearest(reference.distances(X[:200], X), 5))


def test_timestamps_do_not_cancel(Index):
    X = np.zeros((5, 16))
    X[:, 0] = 1.7e9 + np.array([0, 3, 10, 20, 9])
    assert_same(Index(X[:4]).query(X[4]), ([1.0], [2]))


@pytest.mark.parametrize("copies", [1, 5000])
def test_a_large_float32_offset_does_not_cancel(Index, copies):
    X = np.full((3, 32), 30_000, np.float32)
    X[:, 0] += [0, 1, 3]
    np.testing.assert_array_equal(Index(X).query(X[[2] * copies], 3)[0], [[0, 2, 3]] * copies)


def test_a_row_is_at_exactly_0_from_itself(Index, rng):
    X = rng.standard_normal((2000, 30)) * 100 + 1000
    assert not Index(X).query(X)[0].any()


def test_a_high_power_does_not_overflow(Index):
    index = Index([[9000, 0], [5000, 0]], metric="minkowski", p=100)
    assert_same(index.query([0, 0]), ([5000.0], [1]))


def test_huge_values_do_not_overflow(Index):
    assert_same(Index([[3e200], [1e200]]).query([0], 2), ([1e200, 3e200], [1, 0]))


def test_a_reported_distance_works_as_a_radius(Index, rng):
    X, Q = rng.random((2000, 9)), rng.random((200, 9))
    index = Index(X)
    assert np.all(index.query_radius(Q, index.query(Q, 4)[0][:, 3], count_only=True) == 4)


@pytest.mark.parametrize("query", [1, 2])
def test_identical_rows(Index, query):
    distances, rows = Index(np.ones((20_000, 4))).query(np.full((20_000, 4), query), 3)
    assert np.all(rows == [0, 1, 2])
    assert np.all(distances == 2 * (query - 1))


def test_a_point_on_the_edge_of_a_periodic_box():
    distances, rows = knnrs.KDTree([[10.0], [5]], boxsize=10).query([9.9])
    assert (rows[0], distances[0]) == (0, pytest.approx(0.1))


@pytest.mark.parametrize("padding", [0, 1])
def test_a_window_of_zero_width_holds_all_its_tied_rows(padding):
    x = np.repeat([0, 1, 2], 6)
    X = np.pad(x[:, None], [(0, 0), (0, padding)])
    model = knnrs.LocallyWeightedRegressor(span=0.3).fit(X, 10 * x + np.tile(np.arange(6), 3))
    np.testing.assert_allclose(model.predict(X[::6]), [2.5, 12.5, 22.5])


@pytest.mark.parametrize(
    "model",
    [
        knnrs.LocallyWeightedRegressor(weights="gaussian", bandwidth=0.1, degree=0),
        knnrs.LocallyWeightedRegressor(weights="gaussian", bandwidth=0.1),
        knnrs.KNeighborsRegressor(weights="gaussian", bandwidth=0.1),
    ],
)
@pytest.mark.parametrize("padding", [0, 1])
def test_a_gaussian_far_from_the_data(model, padding):
    X = np.pad(np.r_[:10, 30][:, None], [(0, 0), (0, padding)])
    assert model.fit(X[:10], X[:10, 0] + 100).predict(X[10:]) == pytest.approx(109)


def test_the_worked_examples_hashes():
    def hashes(family, r, **options):
        return knnrs.LSH(EXAMPLE, family=family, projections=[[r]], **options).hash(EXAMPLE).ravel()

    r = [-1, -1, 1, 1, 1]
    assert np.flatnonzero(hashes("coordinate", [1, 0, 0, 0, 0]) == 0).tolist() == [2, 5, 7, 9]
    assert np.flatnonzero(hashes("hyperplane", r) == 0).tolist() == [3, 4, 8]
    slabs = hashes("pstable", r, offsets=[[0.2]], width=0.5)
    assert slabs.tolist() == [1, 0, 0, 0, -1, 2, 4, 3, -2, 1]


def test_seuclidean_beside_a_constant_column(Index):
    assert Index([[0, 5], [4, 5], [1, 5]], metric="seuclidean").query([3.9, 5])[1] == 1


def test_reversing_the_callers_array_after_the_fit(Index, rng):
    X = rng.random((50, 3))
    index, Q = Index(X), X.copy()
    X[:] = X[::-1]
    assert index.query(Q)[1].ravel().tolist() == list(range(50))


def test_a_neighbourhoods_side_and_the_share_near_an_edge(rng):
    for n, d, k, side in [(10, 2, 1, 0.316), (10, 5, 1, 0.631), (10**6, 3, 10, 0.0215)]:
        report = knnrs.diagnose(rng.random((n, d)), k=k)
        assert report.side == pytest.approx(side, rel=3e-3)
        assert report.edge_share == pytest.approx({2: 0.0396, 3: 0.0588, 5: 0.0961}[d], abs=5e-5)
