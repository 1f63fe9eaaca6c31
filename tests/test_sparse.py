"""Sparse rows, against the dense search, scikit-learn and bm25s."""

import pickle

import bm25s
import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.neighbors
from metric_cases import BOOLEAN
from reference import assert_nearest, assert_same, nearest, without_self
from sklearn.model_selection import GridSearchCV

import knnrs

METRICS = ["cosine", "inner_product", "euclidean", "sqeuclidean", "manhattan", *BOOLEAN]


def documents(rng, n, d=400, length=8, signed=False):
    """Counts of terms, some of them common, with empty and repeated rows."""
    rows = np.repeat(np.arange(n), rng.poisson(length * rng.random(n)))
    terms = rng.zipf(1.3, len(rows)) % d
    X = sp.csr_array((np.ones(len(rows)), (rows, terms)), (n, d))
    if signed:
        X.data *= rng.standard_normal(X.nnz)
    return X[np.r_[np.arange(n - 5), np.arange(5)]]


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("signed", [False, True])
def test_distances_are_those_of_the_dense_rows(metric, signed, rng):
    X = documents(rng, 2500, signed=signed)
    found = knnrs.pairwise_distances(X[:40], X, metric)
    expected = knnrs.pairwise_distances(X[:40].toarray(), X.toarray(), metric)
    np.testing.assert_allclose(found, expected, 1e-12, 1e-14 * (metric == "inner_product"))


@pytest.mark.parametrize("metric", [*METRICS, "bm25"])
@pytest.mark.parametrize(("n", "d"), [(50, 30), (9000, 400), (5000, 100_000)])
def test_searches_give_the_pairwise_distances_to_the_bit(metric, n, d, rng):
    X, Q = documents(rng, n, d), documents(rng, 120, d)
    table, index = knnrs.pairwise_distances(Q, X, metric), knnrs.BruteForce(X, metric=metric)
    for k in (1, 10, 50):
        assert_same(index.query(Q, k), nearest(table, k))
    radii = np.sort(table, axis=1)[:, 20]
    np.testing.assert_array_equal(
        index.query_radius(Q, radii, count_only=True), (table <= radii[:, None]).sum(axis=1)
    )


def test_training_rows_lone_queries_and_pickles(rng):
    X = documents(rng, 400_000, signed=True)
    index, table = knnrs.BruteForce(X), knnrs.pairwise_distances(X[:3], X)
    for row in range(3):
        expected = [part[row] for part in nearest(table, 5)]
        assert_same(index.query(X[[row]].toarray()[0], 5), expected)
        assert_same(index.query(sp.coo_array(X[[row]].toarray()[0]), 5), expected)
    small = pickle.loads(pickle.dumps(knnrs.BruteForce(X[:900], metric="manhattan")))
    table = knnrs.pairwise_distances(X[:900], metric="manhattan")
    assert_same(small.query(None, 5), nearest(without_self(table), 5))
    assert (small.data != X[:900]).nnz == 0


@pytest.mark.parametrize("params", [{}, {"k1": 0.9, "b": 0.4}])
def test_bm25_matches_bm25s(params, rng):
    X, Q = documents(rng, 500, 60), documents(rng, 30, 60, 20)
    texts, queries = (
        [np.repeat(np.arange(60), row).astype(str).tolist() for row in M.toarray().astype(int)]
        for M in (X, Q)
    )
    peer = bm25s.BM25(method="lucene", dtype="float64", **params)
    peer.index(texts, show_progress=False)
    scores = np.array([peer.get_scores(query) if query else np.zeros(500) for query in queries])
    for rows in (X, X.toarray()):
        index = knnrs.BruteForce(rows, metric="bm25", metric_params=params)
        np.testing.assert_allclose(index.query(Q, 9)[0], nearest(1 / (1 + scores), 9)[0], 1e-6)


def untidy(X):
    """Each entry as two halves and a stored zero, in reverse order."""
    coo = X.tocoo()
    order = np.lexsort((-np.tile(coo.col, 3), np.tile(coo.row, 3)))
    data, columns = (
        np.r_[coo.data / 2, coo.data / 2, 0 * coo.data],
        np.r_[coo.col, coo.col, coo.col // 2],
    )
    return sp.csr_array((data[order], columns[order], 3 * X.indptr), X.shape)


def with_indices(X, columns, starts):
    X = X.copy()
    X.indices, X.indptr = X.indices.astype(columns), X.indptr.astype(starts)
    return X


FORMS = [
    sp.csr_matrix,
    sp.csc_array,
    sp.coo_matrix,
    sp.lil_array,
    sp.dok_array,
    sp.bsr_array,
    untidy,
]
FORMS += [lambda X, dtype=dtype: X.astype(dtype) for dtype in ("f4", "u1", "i8")]
FORMS += [lambda X: with_indices(X, "i8", "i8"), lambda X: with_indices(X, "i4", "i8")]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("metric", ["euclidean", "jaccard", "bm25"])
def test_every_form_gives_the_same_answer_and_is_left_alone(form, metric, rng):
    X = documents(rng, 200, 40)
    given = form(X)
    before = pickle.dumps(given)
    found = knnrs.BruteForce(given, metric=metric).query(given, 4)
    assert_same(found, knnrs.BruteForce(X, metric=metric).query(X, 4))
    if given.format == "csr":
        assert pickle.dumps(given) == before


def test_sparse_and_dense_may_be_mixed(rng):
    X = documents(rng, 300, 40)
    expected = knnrs.BruteForce(X.toarray()).query(X.toarray(), 4)
    assert_same(knnrs.BruteForce(X).query(X.toarray(), 4), expected)
    assert_same(knnrs.KDTree(X.toarray()).query(X, 4), expected)


def test_billions_of_columns_cost_nothing():
    X = sp.csr_array(([3.0, 4.0, 4.0], [5, 2**31 + 9, 2**31 + 9], [0, 2, 3, 3]), (3, 2**32 - 1))
    assert knnrs.BruteForce(X).query(X[:1], 3)[0].tolist() == [[0, 3, 5]]
    assert knnrs.BruteForce(X, metric="bm25").query(X[:1], 3)[1].tolist() == [[0, 1, 2]]


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize(("scale", "offset"), [(1, 1.7e9), (1e200, 0), (1e-200, 0)])
def test_nothing_cancels_or_overflows(metric, scale, offset, rng):
    X = documents(rng, 300, 20, signed=True).toarray() * scale
    X[:, 0] += offset
    table = knnrs.pairwise_distances(X[:30], X, metric)
    assert_nearest(
        knnrs.BruteForce(sp.csr_array(X), metric=metric).query(X[:30], 5),
        table,
        1e-26 * (metric == "cosine"),
    )


@pytest.mark.parametrize(
    ("format_", "part", "place", "value"),
    [
        ("csr", "indices", 2, 99),
        ("csr", "indices", 2, -1),
        ("csr", "indptr", 2, 99),
        ("csr", "indptr", 2, 0),
        ("csr", "indptr", 0, 1),
        ("csc", "indices", 2, 10**9),
        ("csc", "indptr", 2, 10**9),
        ("coo", "row", 2, 10**9),
    ],
)
def test_a_malformed_matrix_is_refused(format_, part, place, value):
    X = sp.csr_array(np.ones((4, 3))).asformat(format_)
    getattr(X, part)[place] = value
    with pytest.raises(ValueError, match="malformed"):
        knnrs.BruteForce(X)


def test_bad_values_metrics_and_indexes_are_named():
    X = sp.csr_array([[0, 0, 0], [0, 0, 0], [0, 1, np.nan]])
    with pytest.raises(ValueError, match="X contains NaN at row 2, column 2"):
        knnrs.BruteForce(X)
    with pytest.raises(ValueError, match="NaN at row 2, column 2"):
        knnrs.BruteForce(X[:2]).query(X)
    with pytest.raises(ValueError, match=r"'chebyshev' not valid for sparse input.*toarray"):
        knnrs.BruteForce(X[:2], metric="chebyshev")
    with pytest.raises(TypeError, match="sparse: use BruteForce"):
        knnrs.KDTree(X[:2])
    with pytest.warns(UserWarning, match="using brute force"):
        knnrs.NearestNeighbors(algorithm="kd_tree").fit(X[:2])
    with pytest.raises(ValueError, match="use degree=0"):
        knnrs.LocallyWeightedRegressor().fit(X[:2], [1, 2])


def test_estimators_match_scikit_learn(rng):
    X, y = documents(rng, 700, 30, 40, signed=True)[:-5], rng.random(695)
    X = X[np.flatnonzero(np.diff(X.indptr) > 3)]
    y, options = y[: X.shape[0]], {"metric": "cosine", "weights": "distance"}
    ours, theirs = (
        m.KNeighborsRegressor(**options).fit(X[50:], y[50:]) for m in (knnrs, sklearn.neighbors)
    )
    np.testing.assert_allclose(ours.predict(X[:50]), theirs.predict(X[:50]))
    grid = {"n_neighbors": [1, 4, 9]}
    for scoring in (None, "neg_median_absolute_error"):
        found = knnrs.NeighborsSearchCV(ours, grid, scoring=scoring).fit(X, y)
        assert found.best_score_ == pytest.approx(
            GridSearchCV(theirs, grid, scoring=scoring).fit(X, y).best_score_
        )
    assert knnrs.NeighborsSearchCV(ours).fit(X, y).best_params_.keys() == {"n_neighbors", "weights"}


def test_weights_intervals_and_local_means_match_the_dense_ones(rng):
    X, y, weights = documents(rng, 600, 30), rng.integers(4, size=600), rng.integers(3, size=600)
    for model, method in [
        (knnrs.KNeighborsRegressor(9), "predict_interval"),
        (knnrs.LocallyWeightedRegressor(20, degree=0, robust_iterations=1), "predict"),
    ]:
        found = [
            getattr(model.fit(rows, y, weights), method)(rows[:50]) for rows in (X, X.toarray())
        ]
        np.testing.assert_allclose(*found)


def test_true_stored_twice_is_true():
    X = sp.csr_array((np.ones(3, bool), [0, 0, 1], [0, 2, 3]), (2, 2))
    assert knnrs.pairwise_distances(X, metric="manhattan")[0, 1] == 2
