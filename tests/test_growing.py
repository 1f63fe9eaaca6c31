"""`index.add` and `partial_fit`: the result is that of all the rows at once."""

import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from metric_cases import CASES
from reference import assert_same

import knnrs

# Where the pieces end: single rows, an empty piece, and large ones after small.
CUTS = [1, 2, 3, 3, 40, 3050, 3051, 3640, 3780, 3781]


def grown(Index, X, cuts=CUTS, **options):
    index = Index(X[: cuts[0]], **options)
    for start, end in zip(cuts, [*cuts[1:], X.shape[0]], strict=True):
        index.add(X[start:end])
    return index


def assert_same_index(index, whole, Q):
    assert index.shape == whole.shape
    for queries, k in [(Q, 1), (Q, 12), (Q, 300), (Q[:1], len(whole)), (None, 3)]:
        assert_same(index.query(queries, k), whole.query(queries, k))
    radii = np.nan_to_num(whole.query(Q, 9)[0][:, -1])
    for options in ({}, {"sort_results": True}):
        assert_same(
            index.query_radius(Q, radii, **options), whole.query_radius(Q, radii, **options)
        )
    assert_same(
        [index.query_radius(Q, radii, count_only=True)],
        [whole.query_radius(Q, radii, count_only=True)],
    )


@pytest.mark.parametrize("Index", [knnrs.BruteForce, knnrs.KDTree, knnrs.BallTree])
@pytest.mark.parametrize("metric", ["euclidean", "chebyshev", "cosine"])
@pytest.mark.parametrize("d", [2, 20])
@pytest.mark.parametrize("has_ties", [False, True])
def test_an_exact_index_equals_one_built_on_all_rows(Index, metric, d, has_ties, rng):
    X = rng.integers(4, size=(4000, d)) if has_ties else rng.standard_normal((4000, d))
    X, Q = np.split(X, [3800])
    index, whole = grown(Index, X, metric=metric), Index(X, metric=metric)
    assert len(index._snapshot.core.sizes) > 2
    assert_same_index(index, whole, Q)
    assert_same([index.data, index.query_pairs(0.01)], [whole.data, whole.query_pairs(0.01)])


@pytest.mark.parametrize("case", CASES, ids=str)
def test_under_every_metric(case, rng):
    X, Q = np.split(case.data(rng, 1330, 9), [1300])
    index = grown(knnrs.BallTree, X, [20, 1100, 1290], **case.options(9))
    assert_same_index(index, knnrs.BruteForce(X, **case.options(9)), Q)


@pytest.mark.parametrize("metric", ["cosine", "manhattan", "jaccard", "bm25"])
def test_sparse_rows(metric, rng):
    X = sp.csr_array(rng.poisson(0.06, (3830, 50)))
    index = grown(knnrs.BruteForce, X[:3800], metric=metric)
    assert_same_index(index, knnrs.BruteForce(X[:3800], metric=metric), X[3800:])


def test_functions_periods_vectors_and_other_types(rng):
    X = rng.integers(200, size=(400, 2)) + np.r_[np.zeros(300), np.full(100, 0.1)][:, None]
    for Index, options in [
        (knnrs.KDTree, {"boxsize": 90}),
        (knnrs.BruteForce, {"metric": lambda a, b: abs(a[0] - b[0])}),
    ]:
        index = Index(X[:300].astype(np.uint8), **options)
        index.add(X[300])
        index.add(X[301:320].tolist())
        assert_same_index(index, Index(X[:320], **options), X[390:])


def test_gower_learns_new_ranges_and_categories():
    frame = pd.DataFrame(
        {"x": [0, 1, 9, 4], "kind": ["a", "b", "c", "c"], "late": [None, None, "u", "v"]}
    )
    index = grown(knnrs.BruteForce, frame, [2, 3], metric="gower")
    assert_same(index.query(frame, 4), knnrs.BruteForce(frame, metric="gower").query(frame, 4))


def test_a_row_is_rebuilt_a_logarithmic_number_of_times(rng, monkeypatch):
    built, build = [], knnrs._knnrs.tree_index
    monkeypatch.setattr(
        knnrs._knnrs, "tree_index", lambda X, *a, **k: built.append(len(X)) or build(X, *a, **k)
    )
    X = rng.random((110_000, 3))
    index = knnrs.KDTree(X[:100_000])
    for row in X[100_000:]:
        index.add(row)
        assert index.query(row)[1] == len(index) - 1
        assert len(index._snapshot.core.sizes) <= 6
    assert 10_000 <= sum(built) - 100_000 < 10_000 * 100


@pytest.mark.parametrize("Index", [knnrs.LSH, knnrs.KDForest])
def test_an_approximate_index_finds_new_rows_and_tunes_again_as_they_grow(Index, rng):
    X = rng.standard_normal((200, 96))[rng.integers(200, size=40_200)]
    X += 0.7 * rng.standard_normal(X.shape)
    index, Q = grown(Index, X[:39_999], [20_000, 39_990]), X[40_000:]
    assert 0.9 < index.recall_ == Index(X[:39_990]).recall_ < 1
    exact = knnrs.BruteForce(X[:39_999]).query(Q, 10)[0]
    assert (index.query(Q, 10)[0] <= exact[:, -1:]).mean() > 0.9
    assert index.query(X[39_995])[1] == 39_995
    index.add(X[39_999:40_000])
    index.compact()
    assert_same(index.query(Q, 10), Index(X[:40_000]).query(Q, 10))


def test_a_failed_add_changes_nothing(Index):
    index = Index([[0.0, 0], [1, 1]])
    for bad, message in [([[1, 1], [2, np.nan]], "row 1, column 1"), ([[1, 2, 3]], "3 columns")]:
        with pytest.raises(ValueError, match=message):
            index.add(bad)
    assert index.data.tolist() == [[0, 0], [1, 1]]
    with pytest.raises(ValueError, match="precomputed"):
        knnrs.BruteForce([[0]], metric="precomputed").add([[1]])


def test_borrowed_rows_are_never_copied(rng):
    X = rng.random((10, 3))
    index = knnrs.BruteForce(X, copy=False)
    index.add(rng.random((500, 3)))
    X[3] = 9
    np.testing.assert_array_equal(index.data[3], [9, 9, 9])


def test_threads_search_while_others_add(Index, rng):
    X, Q = rng.random((3000, 3)), rng.random((30, 3))
    index, table, seen = Index(X[:1000]), knnrs.pairwise_distances(Q, X), []

    def search():
        while len(index) < 3000:
            seen.append((len(index), index.query(Q, 5), len(index)))

    readers = [threading.Thread(target=search) for _ in range(3)]
    for reader in readers:
        reader.start()
    for start in range(1000, 3000, 10):
        index.add(X[start : start + 10])
    for reader in readers:
        reader.join()
    for before, (_, rows), after in seen[:: len(seen) // 50 + 1]:
        answers = (np.argsort(table[:, :n], axis=1)[:, :5] for n in range(before, after + 1, 10))
        assert any(np.array_equal(rows, answer) for answer in answers)

    writers = [
        threading.Thread(target=lambda: [index.add(row) for row in X[:200]]) for _ in range(3)
    ]
    for writer in writers:
        writer.start()
    for writer in writers:
        writer.join()
    assert len(index) == 3600


MODELS = [
    knnrs.KNeighborsClassifier(7, weights="tricube", class_weight="balanced"),
    knnrs.RadiusNeighborsClassifier(0.2, outlier_label="most_frequent"),
    knnrs.KNeighborsRegressor(7, weights="gaussian", metric="seuclidean"),
    knnrs.RadiusNeighborsRegressor(0.3, aggregate="median"),
]


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
@pytest.mark.parametrize("outputs", [(), (2,)])
def test_partial_fit_equals_fit(model, outputs, rng):
    X, Q = np.split(rng.random((1540, 3)), [1500])
    # New classes come late, and sort before and between the others.
    y = np.where(np.arange(1500) / 1500 - 0.3 > rng.random((1500, *outputs)).T, 0, 5).T
    y += rng.integers(2, size=y.shape) * 7
    weights = np.r_[np.ones(300), rng.integers(3, size=1100), np.zeros(99), 1]
    whole, parts = (pickle.loads(pickle.dumps(model)) for _ in range(2))
    whole.fit(X, y, weights)
    for start, end in zip([0, 10, 300, 1400, 1499], [10, 300, 1400, 1499, 1500], strict=True):
        own = weights[start:end] if 300 <= start < 1499 else None
        parts = pickle.loads(pickle.dumps(parts)) if start == 300 else parts
        parts.partial_fit(X[start:end], y[start:end], sample_weight=own)
    assert parts.n_samples_fit_ == 1500
    for method in ("predict", "predict_proba", "predict_interval"):
        for queries in (Q, None) if hasattr(model, method) else ():
            assert_same(*(np.asarray(getattr(m, method)(queries)) for m in (parts, whole)))


def test_declared_classes_and_bad_batches():
    model = knnrs.KNeighborsClassifier(1).partial_fit([[0]], ["b"], classes=["c", "b"])
    assert model.predict_proba([[0]]).tolist() == [[1, 0]]
    model.partial_fit([[5]], ["a long name"])
    assert model.predict([[0], [5]]).tolist() == ["b", "a long name"]
    for X, y, message in [
        ([[1]], [3], "mix text and numbers"),
        ([[np.nan]], ["z"], "NaN"),
        ([[1, 2]], ["z"], "2 features"),
        ([[1]], [["y", "z"]], "2 outputs"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.partial_fit(X, y)
    assert (model.classes_.tolist(), len(model.index_)) == (["a long name", "b", "c"], 2)


def test_auto_chooses_again_as_the_rows_grow(rng):
    model, X = knnrs.NearestNeighbors(), rng.random((3000, 2))
    for rows in np.array_split(X, 300):
        model.partial_fit(rows)
    assert isinstance(model.index_, knnrs.KDTree)
    assert_same(model.kneighbors(), knnrs.KDTree(X).query(None, 5))


@pytest.mark.parametrize(
    ("model", "method", "step"),
    [
        (knnrs.KNeighborsRegressor(), "partial_fit", "_built_index"),
        (knnrs.KNeighborsClassifier(), "partial_fit", "_built_index"),
        (knnrs.LocalOutlierFactor(novelty=True), "fit", "_predictor"),
        (knnrs.LocallyWeightedRegressor(robust_iterations=1), "fit", "_predictor"),
    ],
)
def test_a_fit_that_is_interrupted_late_changes_nothing(model, method, step, rng, monkeypatch):
    X, y = rng.random((500, 2)), rng.integers(3, size=500)
    before = model.fit(X[:100], y[:100]).predict(X)

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(type(model), step, interrupt)
        getattr(model, method)(X, y)
    assert (model.n_samples_fit_, len(model.index_)) == (100, 100)
    np.testing.assert_array_equal(model.predict(X), before)


def test_threads_predict_while_others_partial_fit(rng):
    # Each row is its own class, so that every call renumbers them.
    X, y = rng.random((700, 2)), -np.arange(700)
    model = knnrs.KNeighborsClassifier(1).fit(X[:10], y[:10])

    def add(rows):
        for start in rows:
            model.partial_fit(X[start : start + 5], y[start : start + 5])

    with ThreadPoolExecutor(2) as pool:
        writers = [pool.submit(add, range(start, 700, 10)) for start in (10, 15)]
        while not all(writer.done() for writer in writers):
            np.testing.assert_array_equal(model.predict(X[:10]), y[:10])
    assert [writer.result() for writer in writers] == [None, None]
    np.testing.assert_array_equal(model.predict(X), y)


def test_a_stream_may_start_without_weight_or_without_a_named_class():
    for class_weight in ({"rare": 5}, {"common": 0, "rare": 1}, "balanced"):
        model = knnrs.KNeighborsClassifier(1, class_weight=class_weight)
        model.partial_fit([[0]], ["common"], sample_weight=[0]).partial_fit([[9]], ["rare"])
        assert model.predict([[0]]).tolist() == ["rare"]


def test_gower_keeps_new_categories_apart_and_their_order_whole():
    cells = pd.DataFrame({"c": pd.Series([None, "a", 1, 2.5], dtype=object), "x": [0, 1, 2, 3]})
    index = grown(knnrs.BruteForce, cells, [1, 2, 3], metric="gower")
    assert_same(index.query(cells, 4), knnrs.BruteForce(cells, metric="gower").query(cells, 4))

    def ranks(values, order):
        return pd.DataFrame({"c": pd.Categorical(values, order, True)})

    index = knnrs.BruteForce(ranks([2, 3], [2, 3]), metric="gower")
    with pytest.raises(ValueError, match=r"column 0 \('c'\).*1 is new, and does not extend"):
        index.add(ranks([1], [1, 2, 3]))
    index.add(ranks([4], [2, 3, 4]))
    assert index.query([[4]], 3)[0].tolist() == [[0, 0.5, 1]]
