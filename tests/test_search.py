"""Exact k-nearest search: one suite for every index."""

import pickle

import numpy as np
import pytest
import reference
import scipy.spatial
from hard_data import KINDS, rows_and_queries
from reference import METRICS, assert_nearest, assert_same

import knnrs

DTYPES = [np.float64, np.float32, np.uint8]


def slack(metric):
    """Unit vectors are rounded, so a cosine distance is good to an absolute error too."""
    return 1e-15 if metric == "cosine" else 0


def by_tie_rule(Q, X, k, **metric):
    """The answer to the bit: our own distances, sorted by NumPy."""
    return reference.nearest(knnrs.pairwise_distances(Q, X, **metric), k)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("metric", "p"), METRICS)
@pytest.mark.parametrize("d", [1, 2, 3, 7, 37])
def test_matches_numpy(Index, d, metric, p, dtype):
    X, Q = rows_and_queries("normal", 1500, 50, d, dtype)
    index, table = Index(X, metric=metric, p=p), reference.distances(Q, X, metric, p)
    for k in (1, 10, 40):
        assert_nearest(index.query(Q, k), table, slack(metric))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(14))
def test_hard_data(Index, kind, seed):
    rng = np.random.default_rng([seed, len(kind)])
    metric, p = METRICS[seed % len(METRICS)]
    n, m, d = rng.integers(300, 3000), rng.choice([1, 3, 20, 70]), rng.choice([2, 3, 5, 17, 70])
    X, Q = rows_and_queries(kind, n, m, d, DTYPES[rng.integers(3)], seed)
    index, table = Index(X, metric=metric, p=p), reference.distances(Q, X, metric, p)
    for k in (1, rng.integers(2, 17), rng.integers(17, 200)):
        found = index.query(Q, k)
        assert_nearest(found, table, slack(metric))
        assert_same(found, by_tie_rule(Q, X, k, metric=metric, p=p))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("p", [0.005, 0.1, 0.5, 0.9, 40, 2000])
def test_brute_force_takes_any_p(kind, p):
    X, Q = rows_and_queries(kind, 900, 12, 11)
    found = knnrs.BruteForce(X, metric="minkowski", p=p).query(Q, 6)
    assert_same(found, by_tie_rule(Q, X, 6, metric="minkowski", p=p))
    gaps = np.abs(Q[:, None] - X[found[1]])
    largest = gaps.max(axis=2, keepdims=True)
    expected = largest[..., 0] * np.linalg.norm(gaps / np.where(largest, largest, 1), p, axis=2)
    np.testing.assert_allclose(found[0], expected, rtol=1e-12)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("d", "k"), [(2, 1), (3, 16), (6, 10), (24, 33)])
def test_no_queries_means_the_rows_without_themselves(Index, kind, d, k):
    X, _ = rows_and_queries(kind, 700, 1, d)
    expected = reference.nearest(reference.without_self(knnrs.pairwise_distances(X)), k)
    assert_same(Index(X).query(None, k), expected)


@pytest.mark.parametrize("kind", ["normal", "ties", "far clusters", "sorted line"])
def test_batch_size_and_threads_change_no_bit(Index, kind):
    X, Q = rows_and_queries(kind, 20_000, 300, 20, np.float32)
    expected = by_tie_rule(Q, X, 7)
    for n_jobs in (1, 2, 3, -1):
        index = Index(X, n_jobs=n_jobs)
        for size in (1, 2, 5, 40, 300):
            assert_same(index.query(Q[:size], 7), [part[:size] for part in expected])


@pytest.mark.parametrize("k", [500, 1000, 12_000])
def test_large_k(Index, k):
    X, Q = rows_and_queries("decimals", 12_000, 30, 12)
    assert_same(Index(X).query(Q, k), by_tie_rule(Q, X, k))


@pytest.mark.parametrize("n", [*range(1, 10), 31, 32, 33, 64, 65, 255, 257])
def test_every_row_of_a_small_index(Index, n):
    X, Q = rows_and_queries("ties", n, 20, 3)
    assert_same(Index(X).query(Q, n), by_tie_rule(Q, X, n))


@pytest.mark.parametrize("scale", [1e-320, 1e-200, 1e-155, 1e-25, 1e25, 1e155, 1e300])
@pytest.mark.parametrize(("metric", "p"), METRICS)
def test_no_size_overflows_or_vanishes(Index, metric, p, scale):
    X, Q = rows_and_queries("decimals", 1000, 20, 9)
    X, Q, unit = np.round(10 * X), np.round(10 * Q), 2.0 ** np.round(np.log2(scale))
    found = Index(X * unit, metric=metric, p=p).query(Q * unit, 5)
    expected = reference.distances(Q, X, metric, p) * (1 if metric == "cosine" else unit)
    assert_nearest(found, expected, max(slack(metric), 1e-323))


def test_a_tiny_gap_beside_ordinary_values(Index):
    X = np.column_stack([np.ones(100), np.arange(100, 0, -1) * 1e-200])
    distances, rows = Index(X).query(np.tile([1.0, 0.0], (20, 1)), 2)
    np.testing.assert_array_equal(rows, [[99, 98]] * 20)
    np.testing.assert_allclose(distances, [[1e-200, 2e-200]] * 20, rtol=1e-15)


def test_very_many_rows_at_one_distance(Index):
    X, Q = np.random.default_rng(0).integers(2, size=(9000, 30)), np.full((20, 30), 0.5)
    assert_same(Index(X).query(Q, 4), (np.full((20, 4), 7.5**0.5), np.tile(np.arange(4), (20, 1))))


def test_cosine_of_zero_parallel_and_orthogonal_rows(Index):
    X = [[0, 0], [3, 3], [1, -1], [1, 1], [-2, -2]]
    distances, rows = Index(X, metric="cosine").query([[7, 7], [0, 0]], 5)
    np.testing.assert_array_equal(rows, [[1, 3, 0, 2, 4], [0, 1, 2, 3, 4]])
    np.testing.assert_array_equal(distances[:, :4], [[0, 0, 1, 1], [1, 1, 1, 1]])


@pytest.mark.parametrize("spread", [1, 1e-3, 1e-8])
def test_haversine(Index, rng, spread):
    X, Q = np.split([0.9, 3.1] + spread * rng.uniform([-2.4, -6], [0.6, 0], (5060, 2)), [5000])
    found = Index(X, metric="haversine").query(Q, 8)
    assert_nearest(found, reference.distances(Q, X, "haversine"))
    assert_same(found, by_tie_rule(Q, X, 8, metric="haversine"))


@pytest.mark.parametrize("radius", [3, 3.2, 4, 6, 9, np.inf])
def test_a_haversine_radius_may_reach_round_the_sphere(Index, rng, radius):
    X = rng.uniform([-1.5, -3], [1.5, 3], (3000, 2))
    counts = Index(X, metric="haversine").query_radius(X[:9], radius, count_only=True)
    assert_same([counts], [(reference.distances(X[:9], X, "haversine") <= radius).sum(axis=1)])


@pytest.mark.parametrize("spread", [1, 1e-3, 1e-7])
def test_great_circle(Index, rng, spread):
    X, Q = np.split(spread * rng.uniform([-90, -180], [90, 180], (5060, 2)), [5000])
    table = 6371.0088 * reference.distances(np.radians(Q), np.radians(X), "haversine")
    index = Index(X, metric="great_circle")
    found = index.query(Q, 8)
    np.testing.assert_allclose(found[0], np.sort(table)[:, :8], rtol=1e-10)
    assert_same(found, by_tie_rule(Q, X, 8, metric="great_circle"))
    assert index.query_radius(Q, found[0][:, -1], count_only=True).tolist() == [8] * len(Q)


def test_great_circle_units(Index):
    # Nashville to Los Angeles, the example on Rosetta Code's page for the haversine formula.
    index = Index([[36.12, -86.67]], metric="great_circle", metric_params={"radius": 6372.8})
    assert index.query([33.94, -118.40])[0][0] == pytest.approx(2887.25995060711, rel=1e-12)
    across_the_date_line = Index([[0, 179.5]], metric="great_circle").query([0, -179.5])[0]
    assert across_the_date_line[0] == pytest.approx(6371.0088 * np.pi / 180, rel=1e-12)
    with pytest.raises(ValueError, match=r"\(-118.4, 33.94\) at row 0.*latitude up to 90"):
        index.query([-118.40, 33.94])
    with pytest.raises(ValueError, match="radius must be from"):
        Index([[0, 0]], metric="great_circle", metric_params={"radius": 0})


def test_shapes_of_results(Index):
    index = Index(np.eye(4))
    assert [part.shape for part in index.query(np.ones(4), 3)] == [(3,), (3,)]
    assert [part.shape for part in index.query([[1, 1, 1, 1]])] == [(1, 1), (1, 1)]
    assert index.query(np.ones((0, 4)), 2, return_distance=False).shape == (0, 2)
    assert (len(index), index.shape) == (4, (4, 4))


@pytest.mark.parametrize("dtype", DTYPES)
def test_an_index_owns_its_rows_in_their_own_type(Index, dtype):
    X, Q = rows_and_queries("normal", 500, 9, 4, dtype)
    index, original, expected = Index(X), X.copy(), by_tie_rule(Q, X, 3)
    X[:] = X[::-1]
    assert_same(index.query(Q, 3), expected)
    np.testing.assert_array_equal(index.data, original, strict=True)
    with pytest.raises(ValueError, match="WRITEABLE"):
        index.data.flags.writeable = True


@pytest.mark.parametrize("kind", ["sorted line", "repeats", "normal"])
def test_a_memory_map_can_be_borrowed(tmp_path, kind):
    X, Q = rows_and_queries(kind, 5000, 30, 16, np.float32)
    np.save(tmp_path / "rows.npy", X)
    mapped = np.load(tmp_path / "rows.npy", mmap_mode="r")
    index = knnrs.BruteForce(mapped, copy=False)
    assert np.shares_memory(index.data, mapped)
    del mapped
    assert_same(index.query(Q, 12), by_tie_rule(Q, X, 12))


@pytest.mark.parametrize(("metric", "p"), [("minkowski", 3), ("cosine", 2)])
def test_pickling(Index, metric, p):
    X, Q = rows_and_queries("normal", 300, 9, 4, np.float32)
    index = Index(X, metric=metric, p=p)
    copy = pickle.loads(pickle.dumps(index))
    assert (type(copy), copy.params, copy.data.dtype) == (Index, index.params, np.float32)
    assert_same(copy.query(Q, 5), index.query(Q, 5))


def test_p_selects_minkowski_unless_a_metric_is_named(Index):
    assert Index([[3, 4]], p=1).query([0, 0])[0] == 7
    assert Index([[3, 4]], metric="minkowski", metric_params={"p": np.inf}).query([0, 0])[0] == 4
    assert Index([[3, 4]], metric="euclidean", p=1).query([0, 0])[0] == 5


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("metric", "p"), [*METRICS, ("minkowski", 0.5)])
@pytest.mark.parametrize(("m", "d"), [(1, 3), (3, 20), (45, 1), (45, 131)])
def test_pairwise_distances(m, d, metric, p, dtype):
    X, Q = rows_and_queries("heavy tails", 70, m, d, dtype)
    table = knnrs.pairwise_distances(Q, X, metric, p)
    expected = reference.distances(Q, X, metric, p)
    np.testing.assert_allclose(table, expected, rtol=1e-12, atol=slack(metric))
    square = knnrs.pairwise_distances(X, metric=metric, p=p)
    np.testing.assert_array_equal(square, square.T)
    assert not np.diag(square)[X.any(axis=1)].any()


@pytest.mark.parametrize("kind", ["ties", "decimals", "mostly zero", "repeats", "offset"])
@pytest.mark.parametrize(("m", "d"), [(2, 5), (40, 5), (40, 33)])
def test_hamming(kind, m, d):
    X, Q = rows_and_queries(kind, 3000, m, d)
    X[::7] *= -1
    table = scipy.spatial.distance.cdist(Q, X, "hamming")
    index = knnrs.build_index(X, metric="hamming")
    for _ in range(2):
        assert_same(index.query(Q, 9), reference.nearest(table, 9))
    assert_same(index.query_radius(Q, 0.4), [np.flatnonzero(line <= 0.4) for line in table])
    np.testing.assert_array_equal(knnrs.pairwise_distances(Q, X, "hamming"), table)
