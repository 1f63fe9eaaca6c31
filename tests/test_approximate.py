"""LSH and the k-d forest."""

import pickle

import numpy as np
import pytest
import scipy.stats
from hard_data import COPIES, KINDS, rows_and_queries, with_copies
from reference import assert_same

import knnrs
from knnrs import LSH, KDForest


@pytest.fixture(scope="module")
def blobs():
    """Overlapping clusters in 64 columns, where probing pays, and held-out queries."""
    rng = np.random.default_rng(0)
    centres = rng.standard_normal((300, 20)) @ rng.standard_normal((20, 64)) / 4
    data = centres[rng.integers(300, size=62_000)] + rng.standard_normal((62_000, 64))
    return np.split(data.astype(np.float32), [60_000])


def recall(index, Q, k):
    options = {name: index.params[name] for name in ("metric", "p")}
    truth = knnrs.BruteForce(index.data, **options).query(Q, k)[0]
    return np.mean(index.query(Q, k)[0] <= truth[:, -1:])


def assert_true_distances(index, Q, k):
    """k different rows, in order, each with its true distance."""
    distances, rows = index.query(Q, k)
    options = {name: index.params[name] for name in ("metric", "p")}
    table = knnrs.pairwise_distances(index.data if Q is None else Q, index.data, **options)
    np.testing.assert_array_equal(distances, np.take_along_axis(table, rows, axis=1))
    steps = np.diff(distances)
    assert np.all((steps > 0) | ((steps == 0) & (np.diff(rows) > 0)))
    assert rows.shape == (len(table), k)
    assert Q is not None or np.all(rows != np.arange(len(rows))[:, None])


@pytest.mark.parametrize("kind", [LSH, KDForest])
@pytest.mark.parametrize(
    ("metric", "target"),
    [
        ("euclidean", 0.8),
        ("euclidean", 0.96),
        ("cosine", 0.95),
        ("manhattan", 0.9),
        ("chebyshev", 0.8),
    ],
)
def test_the_promise_holds_at_any_k(blobs, kind, metric, target):
    X, Q = blobs
    index = kind(X, metric=metric, recall=target)
    assert "exact" not in repr(index)
    assert target <= index.recall_ < 1
    assert recall(index, Q, 10) == pytest.approx(index.recall_, abs=0.02)
    for k in (1, 4, 10, 60, 150):
        assert recall(index, Q, k) >= target - 0.01
    assert_true_distances(index, Q[:40], 25)


@pytest.mark.parametrize("mix", COPIES)
@pytest.mark.parametrize(
    ("kind", "metric"), [(LSH, "euclidean"), (KDForest, "cosine"), (LSH, "inner_product")]
)
def test_the_promise_holds_for_new_queries_when_rows_have_copies(blobs, rng, mix, kind, metric):
    index = kind(with_copies(mix, blobs[0], rng), metric=metric)
    found = {k: recall(index, blobs[1], k) for k in (1, 10, 30)}
    # Below 1, so that exact search can't pass.
    assert all(0.89 <= value < 0.999 for value in found.values()), found
    assert index.recall_ <= found[10] + 0.02


@pytest.mark.parametrize("budget", [{}, {"n_probes": 1}], ids=["tuned", "given"])
def test_a_stored_tuning_that_counted_copies_is_measured_again(blobs, rng, budget):
    state = LSH(with_copies("ten times", blobs[0], rng), **budget).__getstate__()
    # What the first release stored for such rows.
    del state["tuned"]["ignores_copies"]
    state["tuned"]["recall"] = 0.95
    if not budget:
        state["tuned"]["probes"] = [[k, 1] for k, _ in state["tuned"]["probes"]]
    loaded = object.__new__(LSH)
    loaded.__setstate__(state)
    assert -0.02 < recall(loaded, blobs[1], 10) - loaded.recall_ < 0.06
    assert loaded.recall_ < 0.9 if budget else 0.9 <= loaded.recall_ < 1


def test_a_stored_tuning_that_keeps_its_promise_stays(blobs):
    index = LSH(blobs[0][:30_000])
    state = pickle.loads(pickle.dumps(index.__getstate__()))
    del state["tuned"]["ignores_copies"]
    loaded = object.__new__(LSH)
    loaded.__setstate__(state)
    assert loaded.recall_ == index.recall_ < 1
    assert_same(loaded.query(blobs[1], 10), index.query(blobs[1], 10))


@pytest.mark.parametrize(
    ("family", "metric"),
    [
        ("hyperplane", "cosine"),
        ("hyperplane", "euclidean"),
        ("pstable", "euclidean"),
        ("cross_polytope", "manhattan"),
    ],
)
@pytest.mark.parametrize("options", [{}, {"n_hashes": 7, "n_tables": 4}], ids=str)
def test_every_family_keeps_the_promise(rng, family, metric, options):
    # Few dimensions within many columns, which even the weakest family divides well.
    data = rng.standard_normal((62_000, 8)) @ rng.standard_normal((8, 128))
    X, Q = np.split((data + 0.5 * rng.standard_normal(data.shape)).astype(np.float32), [60_000])
    index = LSH(X, family=family, metric=metric, **options)
    assert 0.89 <= recall(index, Q, 10) < 0.999
    assert index.hash(Q).shape == (2000, index.n_tables_, index.n_hashes_)
    assert all(getattr(index, f"{name}_") == value for name, value in options.items())


@pytest.mark.parametrize("target", [0.6, 0.7])
def test_cauchy_slabs_keep_the_promise(rng, target):
    """They divide rows too poorly to beat exact search at a higher recall."""
    data = rng.standard_normal((62_000, 8)) @ rng.standard_normal((8, 128))
    X, Q = np.split((data + 0.5 * rng.standard_normal(data.shape)).astype(np.float32), [60_000])
    index = LSH(X, family="pstable", metric="manhattan", n_hashes=5, n_tables=2, recall=target)
    assert target - 0.01 <= recall(index, Q, 10) < 0.9


def test_categories_under_hamming(rng):
    codes = rng.integers(4, size=(200, 60))[rng.integers(200, size=41_000)]
    noisy = np.where(rng.random(codes.shape) < 0.08, rng.integers(4, size=codes.shape), codes)
    index = LSH(noisy[:40_000], metric="hamming")
    assert (index.family_, index.n_probes_ > 0) == ("coordinate", True)
    assert recall(index, noisy[40_000:], 10) >= 0.89
    assert_true_distances(index, noisy[-30:], 10)


@pytest.mark.parametrize(("kind", "budget"), [(LSH, "n_probes"), (KDForest, "max_leaves")])
def test_a_given_budget_is_obeyed(blobs, kind, budget):
    X, Q = blobs[0][:15_000], blobs[1]
    indexes = [kind(X, **{budget: size}) for size in (1, 4, 10**6)]
    recalls = [recall(index, Q, 10) for index in indexes]
    assert recalls[0] < recalls[1] < recalls[2] == 1
    np.testing.assert_allclose([index.recall_ for index in indexes], recalls, atol=0.03)
    assert np.all(indexes[1].query(X[:500], return_distance=False)[:, 0] == np.arange(500))


def test_one_probe_searches_the_union_of_the_querys_own_buckets(rng):
    X, Q = np.split(rng.standard_normal((3040, 8)), [3000])
    index = LSH(X, projections=rng.standard_normal((3, 4, 8)), n_probes=1)
    shared = (index.hash(Q)[:, None] == index.hash(X)).all(axis=3).any(axis=2)
    expected = np.argsort(np.where(shared, knnrs.pairwise_distances(Q, X), np.inf))[:, :5]
    np.testing.assert_array_equal(index.query(Q, 5)[1], expected)


@pytest.mark.parametrize(("kind", "budget"), [(LSH, "n_probes"), (KDForest, "max_leaves")])
@pytest.mark.parametrize("data", KINDS)
@pytest.mark.parametrize(("n", "d"), [(1, 3), (2, 1), (40, 2), (1500, 30)])
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
def test_hard_and_tiny_data_give_k_true_distances(kind, budget, data, n, d, metric):
    X, Q = rows_and_queries(data, n, 20, d)
    index = kind(X, metric=metric, **{budget: 2})
    for k in {1, min(n, 20), n}:
        assert_true_distances(index, np.vstack([Q, np.zeros(d)]), k)
    if n > 1:
        assert_true_distances(index, None, min(n - 1, 5))


@pytest.mark.parametrize("kind", [LSH, KDForest])
def test_exact_search_is_used_where_it_is_cheaper(rng, kind):
    for X in (rng.random((50, 20)), rng.random((50_000, 2)), rng.standard_normal((5000, 100))):
        index = kind(X)
        assert "exact search" in repr(index)
        assert index.recall_ == recall(index, X[:50] + 0.1, 10) == 1


@pytest.mark.parametrize("kind", [LSH, KDForest])
def test_a_seed_fixes_the_index_and_radius_queries_are_exact(blobs, kind):
    X, Q = blobs[0][:30_000], blobs[1][:300]
    index = kind(X, recall=0.8, n_jobs=1)
    expected = index.query(Q, 10)
    for same in (kind(X, recall=0.8, n_jobs=3), pickle.loads(pickle.dumps(index))):
        assert_same(same.query(Q, 10), expected)
    assert_same(index.query(Q[7], 10), [part[7] for part in expected])
    assert not np.array_equal(kind(X, recall=0.8, random_state=1).query(Q, 10)[1], expected[1])
    assert_same(index.query_radius(Q, 9.5), knnrs.BruteForce(X).query_radius(Q, 9.5))


@pytest.mark.parametrize("algorithm", ["lsh", "kd_forest"])
def test_as_the_algorithm_of_every_estimator(blobs, algorithm):
    (X, Q), options = blobs, {"algorithm": algorithm, "recall": 0.95}
    y, truth = 1 * (X[:, 0] > 0), 1 * (Q[:, 0] > 0)
    for kind in (knnrs.KNeighborsClassifier, knnrs.KNeighborsRegressor):
        model = kind(20, weights="tricube", **options).fit(X, y)
        assert (model.index_.params["k"], model.index_.params["recall"]) == (20, 0.95)
        exact = kind(20, weights="tricube").fit(X, y)
        assert model.score(Q, truth) == pytest.approx(exact.score(Q, truth), abs=0.015)
    local = knnrs.LocallyWeightedRegressor(100, **options).fit(X, X[:, 0])
    assert local.score(Q[:200], Q[:200, 0]) > 0.9
    hidden = model.fit(X, y, y).kneighbors(Q[:50], return_distance=False)
    assert y[hidden].all()
    assert knnrs.NearestNeighbors(**options).fit(X).kneighbors(Q)[1].shape == (2000, 5)


def collision_rate(pair, **options):
    first, second = LSH(pair, n_tables=256, n_hashes=128, **options).hash(pair)
    return np.mean(first == second)


@pytest.mark.parametrize("angle", [0.1, 1, 2.5])
def test_hyperplanes_collide_by_the_angle(angle):
    pair = [[2, 0, 0], [np.cos(angle), 0, np.sin(angle)]]
    rate = collision_rate(pair, family="hyperplane", metric="cosine")
    assert rate == pytest.approx(1 - angle / np.pi, abs=0.01)


@pytest.mark.parametrize("width", [0.5, 2, 9])
def test_p_stable_hashes_collide_as_datar_and_others_derived(width):
    pair = np.array([[5, 1, 2], [5.6, 1, 1.2]])
    gaussian = (
        1
        - 2 * scipy.stats.norm.cdf(-width)
        - 2 * (1 - np.exp(-(width**2) / 2)) / (np.sqrt(2 * np.pi) * width)
    )
    assert collision_rate(pair, width=width) == pytest.approx(gaussian, abs=0.01)
    ratio = width / 1.4
    cauchy = 2 * np.arctan(ratio) / np.pi - np.log(1 + ratio**2) / (np.pi * ratio)
    assert collision_rate(pair, width=width, p=1) == pytest.approx(cauchy, abs=0.01)


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        (LSH, {"recall": 0}, "recall must be above 0"),
        (KDForest, {"recall": 90}, "recall must be above 0"),
        (KDForest, {"p": 3}, "reduce to p = 1, 2 or inf"),
        (KDForest, {"metric": "hamming"}, "not valid for KDForest"),
        (KDForest, {"n_trees": 10**9}, "the limit is 256"),
        (LSH, {"n_hashes": 10**9}, "the limit is 128"),
        (LSH, {"n_probes": 0}, "at least 1"),
        (LSH, {"family": "minhash"}, "unknown family"),
        (LSH, {"family": "hyperplane", "width": 1}, "width belongs to family='pstable'"),
        (LSH, {"width": 0}, "width must be"),
        (LSH, {"family": "pstable", "metric": "hamming"}, "can't hash categories"),
        (LSH, {"offsets": [[0]]}, "offsets go with projections"),
        (LSH, {"projections": np.ones((2, 1, 4))}, r"shape \(n_tables, n_hashes, 3\)"),
        (LSH, {"projections": np.ones((2, 1, 3)), "n_tables": 5}, r"shape \(5, n_hashes, 3\)"),
        (LSH, {"projections": np.ones((2, 1, 3)), "offsets": [1]}, r"offsets .* shape \(2, 1\)"),
        (LSH, {"projections": np.ones((1, 1, 3)), "family": "cross_polytope"}, "its own rotations"),
        (LSH, {"projections": np.ones((1, 1, 3)), "width": 1, "metric": "cosine"}, "raw rows"),
    ],
)
def test_bad_options(kind, options, message):
    with pytest.raises(ValueError, match=message):
        kind(np.eye(3), **options)


@pytest.mark.parametrize("kind", [LSH, KDForest])
@pytest.mark.parametrize("n", [20, 40_000])
def test_a_bad_value_is_named(rng, kind, n):
    X = rng.random((n, 30))
    X[13, 4] = np.nan
    with pytest.raises(ValueError, match="NaN at row 13, column 4"):
        kind(X)


@pytest.mark.parametrize(
    ("kind", "name"), [(LSH, "n_probes_"), (KDForest, "max_leaves_"), (LSH, "recall_")]
)
def test_what_tuning_reports_is_read_only(kind, name):
    with pytest.raises(AttributeError):
        setattr(kind(np.eye(3)), name, 5)
