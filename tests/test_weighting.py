"""Kernels, weights of rows and classes, medians, quantiles and intervals."""

import warnings

import numpy as np
import pytest
import reference
from hard_data import rows_and_queries
from reference import KERNELS, weighted_neighbors
from sklearn.ensemble import BaggingClassifier

import knnrs
from knnrs import KNeighborsClassifier, KNeighborsRegressor


@pytest.mark.parametrize("weights", KERNELS)
@pytest.mark.parametrize("bandwidth", [None, 0.4, 5])
@pytest.mark.parametrize(
    ("kind", "n", "k"), [("normal", 3000, 11), ("ties", 90, 6), ("normal", 9, 6)]
)
@pytest.mark.parametrize("algorithm", ["brute", "kd_tree"])
def test_every_kernel_matches_numpy(rng, weights, bandwidth, kind, n, k, algorithm):
    X, Q = rows_and_queries(kind, n, 60, 4)
    y, labels = rng.standard_normal(n), np.arange(n) % 3
    sample_weight = rng.uniform(0.5, 2, n) * (np.arange(n) % 3 != np.arange(n) // 3 % 3)
    params = {"n_neighbors": k, "weights": weights, "bandwidth": bandwidth, "algorithm": algorithm}
    lists = list(
        weighted_neighbors(reference.distances(Q, X), k, weights, bandwidth, sample_weight)
    )

    regressor = KNeighborsRegressor(**params).fit(X, y, sample_weight)
    means = [np.average(y[rows], weights=w) for rows, w in lists]
    spreads = [np.sqrt(np.cov(y[rows], aweights=w, ddof=0)) for rows, w in lists]
    np.testing.assert_allclose(regressor.predict(Q), means, atol=1e-12)
    np.testing.assert_allclose(regressor.predict(Q, return_std=True), [means, spreads], atol=1e-12)
    levels = [0, 0.13, 0.5, 0.91]
    quantiles = [
        np.quantile(y[rows][w > 0], levels, method="inverted_cdf", weights=w[w > 0])
        for rows, w in lists
    ]
    np.testing.assert_array_equal(regressor.predict_quantiles(Q, levels), quantiles)

    classifier = KNeighborsClassifier(**params, class_weight={2: 1.7}).fit(X, labels, sample_weight)
    votes = np.array([np.bincount(labels[rows], w, 3) for rows, w in lists]) * [1, 1, 1.7]
    np.testing.assert_allclose(
        classifier.predict_proba(Q), votes / votes.sum(1)[:, None], atol=1e-12
    )
    np.testing.assert_array_equal(classifier.predict(Q), votes.argmax(axis=1))


@pytest.mark.parametrize("weights", KERNELS)
@pytest.mark.parametrize("scale", [2.0**-1000, 2.0**-150, 2.0**150, 2.0**1000])
def test_the_units_of_x_change_nothing(rng, weights, scale):
    X, Q, y = rng.random((50, 2)), rng.random((9, 2)), 1e90 * rng.random(50)
    model = KNeighborsRegressor(weights=weights)
    expected = model.fit(X, y).predict(Q, return_std=True)
    np.testing.assert_allclose(
        model.fit(X * scale, y).predict(Q * scale, return_std=True), expected, 1e-9
    )


@pytest.mark.parametrize("algorithm", ["brute", "kd_tree"])
@pytest.mark.parametrize("kind", ["normal", "repeats", "ties"])
@pytest.mark.parametrize("share", [0.3, 0.99])
@pytest.mark.parametrize("k", [5, 20])
def test_a_row_of_weight_0_keeps_its_number_but_is_no_neighbour(rng, algorithm, kind, share, k):
    X, Q = rows_and_queries(kind, 3000, 70, 6)
    hidden = rng.random(3000) < share
    model = KNeighborsRegressor(k, algorithm=algorithm).fit(X, X[:, 0], ~hidden)
    own = reference.without_self(knnrs.pairwise_distances(X))
    for queries, table in [(Q[:3], None), (Q, None), (None, own)]:
        table = knnrs.pairwise_distances(queries, X) if table is None else table
        expected = reference.nearest(np.where(hidden, np.inf, table), k)
        reference.assert_same(model.kneighbors(queries), expected)


@pytest.mark.parametrize(
    ("sample_weight", "message"),
    [
        ([1, -1, 1], "negative at row 1"),
        ([0, 0, 0], "all zero"),
        ([1, np.nan, 1], "NaN"),
        ([1, 1], r"shape \(3,\)"),
    ],
)
def test_bad_sample_weights(sample_weight, message):
    with pytest.raises(ValueError, match=message):
        KNeighborsRegressor(2).fit(np.eye(3), [1, 2, 3], sample_weight).predict(np.eye(3))


def test_a_list_of_k_neighbours_needs_k_rows_with_a_weight():
    with pytest.raises(ValueError, match="sample_weight is 0 don't count"):
        KNeighborsRegressor(2).fit(np.eye(3), [1, 2, 3], [1, 0, 0]).kneighbors(np.eye(3))


def test_tie_break():
    X, y = [[0], [1], [2], [3], [4]], ["c", "b", "a", "b", "a"]
    assert KNeighborsClassifier(5).fit(X, y).predict([[-1], [9]]).tolist() == ["a", "a"]
    nearest = KNeighborsClassifier(5, tie_break="nearest").fit(X, y)
    assert nearest.predict([[-1], [9]]).tolist() == ["b", "a"]


def test_balanced_weights_keep_a_rare_class_alive(rng):
    X = np.vstack([rng.standard_normal((2000, 2)), 3 + 0.3 * rng.standard_normal((12, 2))])
    y = np.arange(2012) >= 2000
    assert not KNeighborsClassifier(50).fit(X, y).predict(X[y]).any()
    balanced = KNeighborsClassifier(50, class_weight="balanced").fit(X, y)
    assert balanced.predict(X[y]).all()
    by_hand = KNeighborsClassifier(50).fit(X, y, np.where(y, 2012 / 24, 2012 / 4000))
    np.testing.assert_allclose(balanced.predict_proba(X), by_hand.predict_proba(X), atol=1e-12)


def test_class_weights_for_each_output():
    model = KNeighborsClassifier(3, class_weight=[None, {1: 3}])
    assert model.fit(np.eye(3), [[0, 0], [0, 0], [1, 1]]).predict([[0, 0, 0]]).tolist() == [[0, 1]]


@pytest.mark.parametrize(
    ("class_weight", "message"),
    [
        ({"x": 2}, "does not hold"),
        ({0: -1}, "0 or more"),
        ({0: 0, 1: 0}, "not all 0"),
        ([None] * 2, "each of 1"),
    ],
)
def test_bad_class_weights(class_weight, message):
    with pytest.raises(ValueError, match=message):
        KNeighborsClassifier(class_weight=class_weight).fit(np.eye(2), [0, 1])


def test_a_query_without_a_voter_gets_the_training_shares():
    model = KNeighborsClassifier(1, class_weight={"a": 0}).fit([[0], [5], [6], [7]], list("abbb"))
    with pytest.warns(UserWarning, match="1 of the queries have no neighbour with a vote"):
        assert model.predict_proba([[0], [6]]).tolist() == [[0.25, 0.75], [0, 1]]
    with pytest.warns(UserWarning, match="commonest class"):
        assert model.predict([[0]]).tolist() == ["b"]


@pytest.mark.parametrize("k", [1, 4, 7, 10])
@pytest.mark.parametrize("sample_weight", [None, 0.1])
def test_equal_weights_give_numpys_median_and_quantiles(rng, k, sample_weight):
    X, y = rng.random((200, 2)), rng.standard_normal((200, 2))
    model = KNeighborsRegressor(k, aggregate="median").fit(X, y, sample_weight)
    targets, levels = y[model.kneighbors(X, return_distance=False)], np.arange(11) / 10
    np.testing.assert_allclose(model.predict(X), np.median(targets, axis=1))
    np.testing.assert_allclose(
        model.predict(X, return_std=True)[1], targets.std(axis=1), atol=1e-15
    )
    expected = np.quantile(targets, levels, axis=1, method="inverted_cdf")
    np.testing.assert_array_equal(model.predict_quantiles(X, levels), expected.swapaxes(0, 1))


def test_a_weighted_median():
    model = KNeighborsRegressor(3, aggregate="median")
    medians = [
        model.fit(np.eye(3), [1, 2, 9], w).predict([[0, 0, 0]])[0]
        for w in ([1, 1, 3], [1, 1, 2], [3, 1, 1])
    ]
    assert medians == [9, 5.5, 1]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda d: d[:, :1], "argument's shape"),
        (lambda d: d * np.nan, "NaN"),
        (np.zeros_like, "zero weights"),
    ],
)
def test_bad_callables(function, message):
    with pytest.raises(ValueError, match=message):
        KNeighborsRegressor(2, weights=function).fit(np.eye(3), [1, 2, 3]).predict(np.eye(3))


def test_a_callable_meets_sample_weights_and_infinity():
    model = KNeighborsRegressor(3, weights=lambda d: np.where(d == 0, np.inf, 1.0))
    model.fit([[0], [0], [1]], [0, 4, 8], [3, 1, 4])
    assert model.predict([[0], [5]]).tolist() == [1, 4.5]


@pytest.mark.parametrize(
    "params", [{}, {"n_neighbors": 1}, {"n_neighbors": 80, "weights": "gaussian"}], ids=str
)
@pytest.mark.parametrize("coverage", [0.5, 0.9])
def test_intervals_cover_where_noise_is_small_and_where_it_is_large(rng, params, coverage):
    X = rng.random((24_000, 2))
    y = np.sin(3 * X[:, 1]) + (0.05 + X[:, 0]) * rng.standard_t(5, len(X))
    model = KNeighborsRegressor(**params).fit(X[:12_000], y[:12_000])
    low, high = model.predict_interval(X[12_000:], coverage)
    covered, noise = (low <= y[12_000:]) & (y[12_000:] <= high), X[12_000:, 0]
    assert covered.mean() == pytest.approx(coverage, abs=0.02)
    for part in (noise < 0.2, noise > 0.8):
        assert covered[part].mean() == pytest.approx(coverage, abs=0.04)


def test_intervals_follow_a_refit_and_new_parameters(rng):
    X, y = rng.random((300, 1)), rng.standard_normal((300, 2))
    model = KNeighborsRegressor().fit(X, 0 * y)
    np.testing.assert_array_equal(model.predict_interval(X), np.zeros((2, 300, 2)))
    model.fit(X, y).predict_interval(X)
    expected = KNeighborsRegressor(9).fit(X, y).predict_interval(X)
    np.testing.assert_array_equal(model.set_params(n_neighbors=9).predict_interval(X), expected)


def test_bad_levels_and_targets():
    model = KNeighborsRegressor(1).fit(np.eye(3), [1, 2, 3])
    with pytest.raises(ValueError, match="coverage must be between 0 and 1"):
        model.predict_interval(np.eye(3), 90)
    with pytest.raises(ValueError, match="levels from 0 to 1"):
        model.predict_quantiles(np.eye(3), [50])
    with pytest.raises(ValueError, match="would overflow"):
        model.fit(np.eye(3), [1, 2, 1e308])


@pytest.mark.parametrize("params", [{}, {"n_neighbors": 1}, {"weights": "distance"}], ids=str)
@pytest.mark.parametrize("most_copies", [2, 4])
def test_copies_of_a_row_do_not_vouch_for_it(rng, params, most_copies):
    X = rng.random((8000, 2))
    y, rows = X[:, 0] + rng.standard_normal(8000), np.arange(3000)
    rows = rows.repeat(rng.integers(1, most_copies + 1, 3000))
    low, high = KNeighborsRegressor(**params).fit(X[rows], y[rows]).predict_interval(X[3000:])
    assert np.mean((low <= y[3000:]) & (y[3000:] <= high)) == pytest.approx(0.9, abs=0.025)


def test_a_coverage_that_so_few_rows_cannot_promise():
    model = KNeighborsRegressor(2).fit(np.eye(12), np.arange(12))
    with pytest.warns(UserWarning, match="at most 0.923"):
        model.predict_interval(np.eye(12), 0.99)


def test_negative_weights_make_a_mean_but_no_spread():
    model = KNeighborsRegressor(3, weights=lambda d: 1.5 - d).fit([[0], [1], [2]], [1, 1, 4])
    assert model.predict([[0]]) == 0
    with pytest.raises(ValueError, match="negative weight"):
        model.predict([[0]], return_std=True)


def test_a_hidden_row_has_no_self_to_leave_out():
    model = KNeighborsRegressor(2, weights="subtraction")
    assert model.fit([[0], [1], [2], [4]], [0, 10, 20, 40], [0, 1, 1, 1]).predict(None)[0] == 14


@pytest.mark.parametrize("weights", ["uniform", "gaussian", lambda d: 1 / (1 + d)])
def test_fewer_than_k_rows_with_a_weight_all_vote(rng, weights):
    X, y, kept = rng.random((30, 2)), rng.random(30), np.arange(30) < 6
    for kind in (knnrs.KNeighborsRegressor, knnrs.LocallyWeightedRegressor):
        model, alone = kind(10, weights=weights).fit(X, y, kept), kind(6, weights=weights)
        np.testing.assert_allclose(model.predict(X), alone.fit(X[kept], y[kept]).predict(X))


def test_bagging_on_small_draws(rng):
    X = rng.random((100, 2))
    bag = BaggingClassifier(knnrs.KNeighborsClassifier(10), max_samples=0.1, random_state=0)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Using the fractional value")
        assert bag.fit(X, X[:, 0] > 0.5).predict_proba(X).shape == (100, 2)
