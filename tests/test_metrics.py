"""Each metric on dense rows, against SciPy, scikit-learn and plain NumPy."""

import gc
import pickle
import weakref

import numpy as np
import pytest
import sklearn.neighbors
from metric_cases import CASES, bits, histograms, kl, numbers
from reference import assert_nearest, assert_same, nearest, without_self
from scipy.spatial.distance import cdist, jensenshannon
from sklearn.metrics import DistanceMetric
from sklearn.metrics.pairwise import nan_euclidean_distances
from sklearn.model_selection import GridSearchCV

import knnrs

each_case = pytest.mark.parametrize("case", CASES, ids=str)
NAN = np.nan


def in_trees(case):
    return case.metric in knnrs.VALID_METRICS["kd_tree"] and case.extra.get("p", 1) >= 1


def test_every_metric_has_a_test():
    elsewhere = {"bm25", "precomputed", "cosine", "haversine", "euclidean", "manhattan"}
    elsewhere |= {"great_circle", "chebyshev", "p", "l1", "l2", "cityblock", "infinity"}
    assert set(knnrs.VALID_METRICS["brute"]) == {case.metric for case in CASES} | elsewhere
    theirs = {name for names in sklearn.neighbors.VALID_METRICS.values() for name in names}
    theirs -= {"kulsinski"}  # listed beside a SciPy older than 1.11, which removed it
    assert theirs <= {*knnrs.VALID_METRICS["brute"], *knnrs.VALID_METRICS["ball_tree"]}


@each_case
@pytest.mark.parametrize("d", [3, 16, 37])
def test_pairwise_distances_match_the_reference(case, d, rng):
    X, Q = np.split(case.data(rng, 350, d), [330])
    table = knnrs.pairwise_distances(Q, X, **case.options(d))
    np.testing.assert_allclose(table, case.distances(Q, X), 1e-12, case.atol)
    assert_same([knnrs.pairwise_distances(Q[:1], X, **case.options(d))], [table[:1]])


@each_case
@pytest.mark.parametrize(("n", "d"), [(60, 5), (4000, 4), (3000, 70)])
@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_searches_give_the_pairwise_distances_to_the_bit(case, n, d, dtype, rng):
    X, Q = np.split(case.data(rng, n + 150, d).astype(dtype), [n])
    X[7], Q[0] = X[3], X[3]
    table = knnrs.pairwise_distances(Q, X, **case.options(d))
    radii = np.nan_to_num(np.sort(table, axis=1)[:, 20])
    for Index in [knnrs.BruteForce, *[knnrs.KDTree] * in_trees(case)]:
        index = Index(X, **case.options(d))
        assert_same(index.query(Q[1], 3), [part[1] for part in nearest(table, 3)])
        for k in (1, 10, 50):
            assert_same(index.query(Q, k), nearest(table, k))
        for rows, distances, radius in zip(index.query_radius(Q, radii), table, radii, strict=True):
            np.testing.assert_array_equal(rows, np.flatnonzero(distances <= radius))


@each_case
def test_training_rows_pickles_and_auto(case, rng):
    X = case.data(rng, 900, 12)
    table = np.nan_to_num(knnrs.pairwise_distances(X, **case.options(12)), nan=1e300)
    index = pickle.loads(pickle.dumps(knnrs.build_index(X, **case.options(12))))
    assert_same(index.query(None, 4), nearest(without_self(table), 4))
    if case.metric not in ("inner_product", "russellrao"):
        np.testing.assert_array_equal(table.diagonal(), 0)


@each_case
def test_estimators_and_cross_validation_take_each_metric(case, rng):
    X, y = case.data(rng, 400, 12), rng.standard_normal(400)
    model = knnrs.KNeighborsRegressor(4, p=None, **case.options(12)).fit(X[:300], y[:300])
    rows = nearest(knnrs.pairwise_distances(X[300:], X[:300], **case.options(12)), 4)[1]
    np.testing.assert_allclose(model.predict(X[300:]), y[rows].mean(axis=1), atol=1e-14)
    grid = {"n_neighbors": [1, 4, 30]}
    for scoring in ("r2", "neg_median_absolute_error"):
        ours, theirs = (
            Search(model, grid, cv=3, scoring=scoring).fit(X, y).cv_results_["mean_test_score"]
            for Search in (knnrs.NeighborsSearchCV, GridSearchCV)
        )
        np.testing.assert_allclose(ours, theirs, 1e-10)
    local = knnrs.LocallyWeightedRegressor(60, weights="uniform", p=None, **case.options(12))
    np.testing.assert_allclose(local.fit(X, np.full(400, 3.0)).predict(X[:9]), 3)


@pytest.mark.parametrize("Index", [knnrs.LSH, knnrs.KDForest])
@pytest.mark.parametrize(
    "metric",
    [
        "seuclidean",
        "mahalanobis",
        "correlation",
        "sqeuclidean",
        "inner_product",
        "kl",
        "jensenshannon",
    ],
)
def test_approximate_indexes_keep_their_recall(Index, metric, rng):
    X = np.exp(rng.standard_normal((20_400, 10)) @ rng.standard_normal((10, 24)) / 4)
    X, Q = np.split(X * rng.uniform(0.9, 1.1, X.shape), [20_000])
    index, exact = Index(X, metric=metric), knnrs.BruteForce(X, metric=metric).query(Q, 10)[0]
    distances, rows = index.query(Q, 10)
    assert (distances <= exact[:, -1:]).mean() >= 0.88
    table = knnrs.pairwise_distances(Q[:20], X, metric)
    np.testing.assert_array_equal(distances[:20], np.take_along_axis(table, rows[:20], axis=1))


@pytest.mark.parametrize("case", [case for case in CASES if case.data is numbers], ids=str)
@pytest.mark.parametrize("kind", ["offset", "outliers", "grid", "tiny", "huge"])
def test_hard_data_changes_no_answer(case, kind, rng):
    X = {
        "offset": numbers(rng, 2100, 9) + 1.7e12,
        "outliers": rng.standard_cauchy((2100, 9)) ** 3,
        "grid": rng.integers(-1, 2, (2100, 9)).astype(float),
        "tiny": numbers(rng, 2100, 9) * (1e-40 if not case.label else 1e-200),
        "huge": numbers(rng, 2100, 9) * (1e40 if not case.label else 1e200),
    }[kind]
    X, Q = np.split(X, [2000])
    table = knnrs.pairwise_distances(Q, X, **case.options(9))
    for Index in [knnrs.BruteForce, *[knnrs.KDTree] * in_trees(case)]:
        assert_same(Index(X, **case.options(9)).query(Q, 7), nearest(table, 7))
    if case.label and case.metric != "braycurtis":
        unit = {"tiny": 1e-200, "huge": 1e200}.get(kind, 1)
        expected = case.distances(Q / unit, X / unit) * unit
        np.testing.assert_allclose(table, expected, 1e-11)


def test_the_other_peers_agree(rng):
    X = histograms(rng, 30, 9)
    expected = [[jensenshannon(q, x) for x in X[10:]] for q in X[:10]]
    np.testing.assert_allclose(knnrs.pairwise_distances(X[:10], X[10:], "jensenshannon"), expected)
    X[rng.random(X.shape) < 0.6] = NAN
    expected = nan_euclidean_distances(X[:10], X[10:])
    np.testing.assert_allclose(knnrs.pairwise_distances(X[:10], X[10:], "nan_euclidean"), expected)
    marked, params = np.nan_to_num(X, nan=-1), {"missing_values": -1}
    found = knnrs.pairwise_distances(marked[:10], marked[10:], "nan_euclidean", 2, params)
    np.testing.assert_allclose(found, expected)


def test_nearly_equal_histograms_lose_no_digits():
    found = knnrs.pairwise_distances([[1, 1]], [[1 + 2**-30, 1 - 2**-30]], "jensenshannon")
    np.testing.assert_allclose(found, 2**-30 / 8**0.5, 1e-9)


def test_kl_without_smoothing_is_infinite_where_a_bin_is_missed():
    X, Q = np.array([[1.0, 0, 1], [1, 2, 1], [0, 1, 0]]), np.array([[1.0, 3, 0]])
    distances, rows = knnrs.BruteForce(X, metric="kl", metric_params={"smoothing": 0}).query(Q, 3)
    np.testing.assert_allclose(distances, [[kl(Q, X, 0)[0, 1], np.inf, np.inf]])
    assert rows.tolist() == [[1, 0, 2]]


def test_kl_between_empty_histograms():
    index = knnrs.BruteForce(np.zeros((5000, 31)), metric="kl", metric_params={"smoothing": 0.01})
    assert index.query_radius(np.zeros((5, 31)), 0, count_only=True).tolist() == [5000] * 5


@pytest.mark.parametrize("metric", ["kl", "jensenshannon", "bm25", "precomputed"])
def test_a_negative_entry_is_named(metric):
    good, bad = np.ones((2, 2)), np.array([[1, 1], [1, -2.0]])
    with pytest.raises(ValueError, match="X contains -2 at row 1, column 1: Negative values"):
        knnrs.BruteForce(bad, metric=metric)
    with pytest.raises(ValueError, match="-2 at row 1, column 1"):
        knnrs.BruteForce(good, metric=metric).query(bad)


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
def test_a_constant_column_counts_for_nothing(metric, Index):
    distances, rows = Index([[0, 0.1], [4, 0.1], [1, 0.1]], metric=metric).query([3.9, 7])
    assert rows == 1
    np.testing.assert_allclose(distances, 0.1 / np.std([0, 4, 1], ddof=1))
    assert Index([[1, 2]], metric=metric).query([5, 5])[0] == 0


def test_mahalanobis_takes_dependent_columns_and_a_covariance(rng):
    X = numbers(rng, 200, 3)
    expected = knnrs.pairwise_distances(X, metric="mahalanobis")
    wider = np.c_[X, X[:, 0] - 2 * X[:, 2]]
    np.testing.assert_allclose(knnrs.pairwise_distances(wider, metric="mahalanobis"), expected)
    given = knnrs.pairwise_distances(X, None, "mahalanobis", 2, {"V": np.cov(X.T)})
    np.testing.assert_allclose(given, expected)


def test_variances_are_merged_over_blocks(rng):
    X = np.sort(numbers(rng, 300_000, 4), axis=0) + 1e6
    expected = cdist(X[:2], X, "mahalanobis", VI=np.linalg.inv(np.cov(X.T)))
    np.testing.assert_allclose(knnrs.pairwise_distances(X[:2], X, "mahalanobis"), expected, 1e-7)


@pytest.mark.parametrize(
    ("metric", "a", "b", "expected"),
    [
        ("correlation", [0.1, 0.1, 0.1], [0.1, 0.1, 0.1], 1),
        ("correlation", [7, 7, 7], [1, 2, 4], 1),
        *((name, [0, 0], [0, 0], 0) for name in ("canberra", "braycurtis", "jaccard", "dice")),
        *((name, [0, 0], [0, 0], 0) for name in ("sokalsneath", "yule", "kl", "jensenshannon")),
        ("jaccard", [1e-300, 0, -3], [5, 5, 0], 2 / 3),
        ("nan_euclidean", [3e200, NAN, 0, 0], [0, 1, NAN, NAN], 6e200),
        ("nan_euclidean", [3e-200, NAN, 0, 0], [0, 1, NAN, NAN], 6e-200),
    ],
)
def test_edge_values(metric, a, b, expected):
    np.testing.assert_allclose(knnrs.BruteForce([b], metric=metric).query(a)[0], expected)


def test_hamming_on_bits_takes_other_values_too(rng):
    X, Q = bits(rng, 3000, 40).astype(float), rng.integers(3, size=(50, 40))
    X[1::97] *= 2
    assert_nearest(knnrs.BruteForce(X, metric="hamming").query(Q, 5), cdist(Q, X, "hamming"))


class TestRowsWithoutADistance:
    X, y = ((NAN, 1), (5, NAN), (9, NAN)), (100, 1, 3)

    @pytest.fixture(params=["nan_euclidean", "gower"])
    def metric(self, request):
        return request.param

    def test_they_sort_last_and_are_in_no_radius(self, metric):
        index = knnrs.BruteForce(self.X, metric=metric)
        distances, rows = index.query([6, NAN], 3)
        assert (rows.tolist(), np.isnan(distances).tolist()) == ([1, 2, 0], [False, False, True])
        assert index.query_radius([6, NAN], np.inf).tolist() == [1, 2]

    @pytest.mark.parametrize(
        ("weights", "expected"),
        [
            ("uniform", 2),
            ("distance", 1.5),
            ("tricube", 1),
            (np.ones_like, 2),
            (np.reciprocal, 1.5),
        ],
    )
    def test_they_have_no_vote(self, metric, weights, expected):
        model = knnrs.KNeighborsRegressor(3, weights=weights, metric=metric).fit(self.X, self.y)
        np.testing.assert_allclose(model.predict([[6, NAN]]), expected)
        with pytest.warns(UserWarning, match="1 of the queries have no neighbour with a vote"):
            np.testing.assert_allclose(model.predict([[NAN, NAN], [6, NAN]]), [104 / 3, expected])

    def test_a_query_without_a_voter_gets_the_training_shares(self, metric):
        model = knnrs.KNeighborsClassifier(2, metric=metric).fit(self.X, ["a", "b", "b"])
        with pytest.warns(UserWarning, match="class shares"):
            np.testing.assert_allclose(model.predict_proba([[NAN, NAN]]), [[1 / 3, 2 / 3]])
        local = knnrs.LocallyWeightedRegressor(metric=metric).fit(self.X, self.y)
        with pytest.warns(UserWarning, match="training mean"):
            np.testing.assert_allclose(local.predict([[NAN, NAN]]), 104 / 3)

    def test_many_of_them(self, rng):
        X = np.where(rng.random((3000, 4)) < 0.8, NAN, rng.random((3000, 4)))
        table = knnrs.pairwise_distances(X[:60], X, "nan_euclidean")
        for k in (5, 400, 3000):
            assert_same(
                knnrs.BruteForce(X, metric="nan_euclidean").query(X[:60], k), nearest(table, k)
            )


class TestCallables:
    @staticmethod
    def cubes(a, b, scale=1):
        return scale * np.sum(np.abs(a - b) ** 3)

    def test_a_function_is_searched_like_any_metric(self, rng):
        X, Q = np.split(rng.random((70, 3)), [60])
        table, options = 2 * cdist(Q, X, self.cubes), {"metric_params": {"scale": 2}}
        index = knnrs.build_index(X, metric=self.cubes, **options)
        assert_nearest(index.query(Q, 5), table)
        assert_nearest(index.query(None, 5), without_self(2 * cdist(X, X, self.cubes)))
        np.testing.assert_allclose(knnrs.pairwise_distances(Q, X, self.cubes, **options), table)
        assert_same(pickle.loads(pickle.dumps(index)).query(Q, 5), index.query(Q, 5))

    def test_scikit_learns_other_spellings(self, rng):
        X = rng.random((40, 3))
        expected = without_self(cdist(X, X, "cityblock"))
        for options in (
            {"metric": DistanceMetric.get_metric("manhattan"), "algorithm": "kd_tree"},
            {"metric": DistanceMetric.get_metric("minkowski", p=1, w=np.ones(3))},
            {"metric": "pyfunc", "metric_params": {"func": lambda a, b: np.abs(a - b).sum()}},
        ):
            assert_nearest(knnrs.NearestNeighbors(**options).fit(X).kneighbors(), expected)

    @pytest.mark.parametrize(
        ("function", "error", "message"),
        [
            (lambda a, b: 1 / 0, ZeroDivisionError, "division"),
            (lambda a, b: NAN, ValueError, "returned nan for row 0"),
            (lambda a, b: a - b, TypeError, "return a float"),
            (lambda a, b: None, TypeError, "return a float, not None"),
        ],
    )
    def test_a_bad_function_is_reported(self, function, error, message):
        with pytest.raises(error, match=message):
            knnrs.BruteForce(np.eye(3), metric=function).query(None)

    def test_a_function_that_refers_to_its_index_leaks_nothing(self):
        class Owner:
            def distance(self, a, b):
                return 1.0

        owner = Owner()
        owner.index = knnrs.BruteForce(np.eye(3), metric=owner.distance)
        watched = weakref.ref(owner)
        del owner
        gc.collect()
        assert watched() is None


class TestPrecomputed:
    def test_a_table_and_a_graph_give_the_answers_of_the_rows(self, rng):
        (X, Q), y = np.split(rng.random((340, 3)), [300]), rng.random(300)
        direct = knnrs.KNeighborsRegressor(4, weights="gaussian").fit(X, y)
        tables = [knnrs.pairwise_distances(rows, X) for rows in (X, Q)]
        graphs = [direct.kneighbors_graph(rows, 6, "distance") for rows in (X, Q)]
        for train, test in (tables, graphs):
            model = knnrs.KNeighborsRegressor(4, weights="gaussian", metric="precomputed").fit(
                train, y
            )
            assert_same(model.kneighbors(test), direct.kneighbors(Q))
            assert_same(
                [model.predict(test), model.predict(None)],
                [direct.predict(Q), direct.predict(None)],
            )

    def test_cross_validation_cuts_both_axes(self, rng):
        X, y, grid = rng.random((200, 3)), rng.random(200), {"n_neighbors": [2, 9]}
        scores = [
            knnrs.NeighborsSearchCV(knnrs.KNeighborsRegressor(metric=metric), grid)
            .fit(rows, y)
            .best_score_
            for metric, rows in [("euclidean", X), ("precomputed", knnrs.pairwise_distances(X))]
        ]
        assert scores[0] == scores[1]

    def test_bad_input(self, rng):
        with pytest.raises(ValueError, match="must be square"):
            knnrs.BruteForce(np.ones((3, 2)), metric="precomputed")
        graph = knnrs.NearestNeighbors().fit(rng.random((20, 2))).kneighbors_graph(mode="distance")
        with pytest.raises(ValueError, match=r"6 neighbors per samples are required.*only 5"):
            knnrs.BruteForce(graph, metric="precomputed").query(graph, 6)


@pytest.mark.parametrize(
    ("metric", "params", "message"),
    [
        ("minkowski", {"w": [1, 2]}, r"w must have the shape \(3,\)"),
        ("minkowski", {"w": [1, -2, 1]}, "w must be finite, and 0 or more"),
        ("minkowski", {"w": [1, 1e-200, 1]}, "column 1 has a weight"),
        ("seuclidean", {"V": [1, NAN, 1]}, "V must be finite"),
        ("mahalanobis", {"VI": -np.eye(3)}, "positive semi-definite"),
        ("kl", {"smoothing": -1}, "smoothing must be"),
        ("bm25", {"b": 2}, "b from 0 to 1"),
        ("gower", {"w": [0, 0, 0]}, "w is all zero"),
        ("jaccard", {"w": [1, 1, 1]}, "takes no parameter 'w'"),
    ],
)
def test_bad_parameters_are_named(metric, params, message):
    with pytest.raises(ValueError, match=message):
        knnrs.BruteForce(np.eye(3), metric=metric, metric_params=params)


def test_what_a_metric_cannot_do_is_refused():
    X, y = np.eye(12), np.arange(12.0)
    for algorithm in ("kd_tree", "kd_forest", "lsh"):
        with pytest.raises(ValueError, match=r"'canberra' not valid for .*BruteForce"):
            knnrs.build_index(X, algorithm, metric="canberra")
    with pytest.raises(ValueError, match="weights='uniform' only"):
        knnrs.KNeighborsRegressor(metric="inner_product", weights="distance").fit(X, y)
    with pytest.raises(ValueError, match="variance of column 0 is out of range"):
        knnrs.BruteForce(X * 1e200, metric="seuclidean")
    search = knnrs.NeighborsSearchCV(knnrs.KNeighborsRegressor(metric="seuclidean"), cv="loo")
    with pytest.raises(ValueError, match=r"metric='seuclidean' learns.*cv=10"):
        search.fit(X, y)


def test_the_mark_of_a_missing_value_is_never_scaled(rng):
    model = knnrs.KNeighborsRegressor(metric="nan_euclidean", metric_params={"missing_values": -9})
    assert (
        "standardize"
        not in knnrs.NeighborsSearchCV(model).fit(rng.random((40, 2)), rng.random(40)).best_params_
    )


@pytest.mark.parametrize("module", [knnrs, sklearn.neighbors])
def test_a_tree_brings_its_metric_and_an_estimator_its_rows(module, rng):
    X, Q = np.split(rng.random((90, 3)), [80])
    tree = module.BallTree(X, metric="minkowski", p=3)
    assert_nearest(knnrs.NearestNeighbors().fit(tree).kneighbors(Q), cdist(Q, X, "minkowski", p=3))
    assert tree.query(X=Q, k=2)[1].shape == (10, 2)
    assert len(tree.query_radius(X=Q, r=0.1)) == 10
    graph = knnrs.kneighbors_graph(module.NearestNeighbors().fit(X), 3)
    assert (graph != knnrs.kneighbors_graph(X, 3)).nnz == 0
