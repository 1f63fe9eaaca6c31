"""Ids, removal and the empty index. `contract/test_life_cycle.py` runs them at random."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from metric_cases import CASES
from reference import assert_same

import knnrs

LINE = [[0.0], [1], [2], [3]]


def test_results_hold_ids_and_ties_go_by_arrival(Index):
    index = Index(LINE, ids=pd.Series([40, 2**63 - 1, 7, 0]))
    assert index.query([1.5], 4)[1].tolist() == [2**63 - 1, 7, 40, 0]
    assert index.query_pairs(1).tolist() == [[40, 2**63 - 1], [2**63 - 1, 7], [7, 0]]
    assert index.add([1.0], 2**63 - 1, replace=True).tolist() == [2**63 - 1]
    assert index.query([1.5], 2)[1].tolist() == [7, 2**63 - 1]
    assert index.query_pairs(1).tolist() == [[40, 2**63 - 1], [7, 0], [7, 2**63 - 1]]
    assert [
        one in index for one in (7, np.uint8(7), 7.0, 8, 7.5, -1, "7", None, 2**70, np.nan)
    ] == [True] * 3 + [False] * 7


def test_a_default_id_is_never_used_again(Index):
    index = Index(LINE)
    index.remove({2, 3})
    index.compact()
    index = pickle.loads(pickle.dumps(index))
    assert index.add([[9], [9]]).tolist() == [4, 5]
    index.remove(index.ids)
    assert (len(index), index.add([9]).tolist()) == (0, [6])


def test_an_index_keeps_its_own_ids_and_attributes():
    ids, times = np.array([5, 6, 7, 8]), np.array([1, 2, 3, 4])
    index = knnrs.BruteForce(LINE, ids=ids, attributes={"time": times})
    for array in (ids, times, index.ids, index.attributes["time"]):
        array[:] = 0
    assert (index.ids.tolist(), index.attributes["time"].tolist()) == ([5, 6, 7, 8], [1, 2, 3, 4])


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        (
            lambda index: index.add([[1], [2]], [9, 6]),
            ValueError,
            "id 6 is in the index: pass replace",
        ),
        (lambda index: index.add([[1], [2]]), ValueError, "id 5 is in the index: give the new"),
        (lambda index: index.add([[1], [2]], [9, 9], replace=True), ValueError, "9 is given more"),
        (lambda index: index.add([[1], [2]], [9]), ValueError, "each of the 2 rows"),
        (lambda index: index.add([[1]], [-1]), ValueError, "from 0 to 2"),
        (lambda index: index.add([[1]], [2**63]), ValueError, "from 0 to 2"),
        (lambda index: index.add([[1]], [1.5]), TypeError, "whole numbers"),
        (lambda index: index.add([[1]], ["a"]), TypeError, "whole numbers"),
        (lambda index: index.add([[1]], pd.array([None], "Int64")), TypeError, "whole numbers"),
        (lambda index: index.add([[1]], replace=True), ValueError, "needs the ids"),
        (lambda index: index.add([[np.nan]], [6], replace=True), ValueError, "NaN"),
        (lambda index: index.add([[1]], [9], {"a": 1}), ValueError, r"attributes \[\], but"),
        (lambda index: index.remove([5, 9]), ValueError, "id 9 is not in the index"),
        (lambda index: index.remove([True] * 4), TypeError, "whole numbers"),
        (lambda index: index.get([9]), KeyError, "id 9 is not in the index"),
        (lambda index: index.distances([[0]], [[9]]), ValueError, "id 9 is not"),
        (lambda index: index.distances([[0]], [[5], [6]]), ValueError, "each of the 1 queries"),
    ],
)
def test_a_bad_call_is_named_and_changes_nothing(change, error, message):
    index = knnrs.KDTree(LINE, ids=[5, 6, 7, 8])
    with pytest.raises(error, match=message):
        change(index)
    assert (index.ids.tolist(), index.data.tolist()) == ([5, 6, 7, 8], LINE)


@pytest.mark.parametrize("algorithm", ["auto", "brute", "kd_tree", "lsh", "kd_forest"])
def test_an_empty_index(algorithm, tmp_path):
    knnrs.build_index(None, algorithm, n_columns=2, dtype="float16").save(tmp_path / "index")
    index = knnrs.load(tmp_path / "index", mmap=True)
    assert (index.shape, index.data.dtype, index.ids.size, 0 in index) == ((0, 2), "f2", 0, False)
    assert "0 rows, 2 columns" in repr(index)
    assert index.query([1, 1], 2, pad=True, same={"a": 1})[1].tolist() == [-1, -1]
    assert (index.query(None, 2, pad=True)[1].shape, index.query_pairs(1).shape) == ((0, 2),) * 2
    with pytest.raises(ValueError, match="only 0 rows"):
        index.query([1, 1])
    with pytest.raises(ValueError, match="3 columns, but the index has 2"):
        index.add([1, 2, 3])
    index.add([[3, 4], [0, 0.5]], attributes={"a": [1, 2]})
    assert (index.data.dtype, index.query([0, 0], same={"a": 1})[0]) == ("f2", 5)
    index.add([0.1, 0], attributes={"a": 3})
    assert index.get(2).tolist() == [0.1, 0]


def test_an_emptied_index_remembers_its_columns():
    frame, counts = pd.DataFrame({"x": [0, 1], "y": [2, 3]}), sp.eye_array(8).tocsr()
    named, text = knnrs.KDTree(frame), knnrs.BruteForce(counts[:2, :5], metric="bm25")
    for index in (named, text):
        index.remove([0, 1])
    with pytest.raises(ValueError, match="same order"):
        named.add(frame[["y", "x"]])
    assert text.data.toarray().shape == (0, 5)
    text.add(counts)
    assert text.query(counts[[3], :5])[1] == 5


def test_an_empty_index_learns_what_its_rows_are():
    frame = pd.DataFrame({"x": [0, 1, 9], "kind": ["a", "b", "a"]})
    index = knnrs.build_index(None, n_columns=2, metric="gower")
    index.add(frame)
    assert_same(index.query(frame, 3), knnrs.build_index(frame, metric="gower").query(frame, 3))
    for options, message in [
        ({}, "X=None and n_columns"),
        ({"n_columns": 2, "ids": [1]}, "to add"),
    ]:
        with pytest.raises(ValueError, match=message):
            knnrs.build_index(None, **options)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_removal_filters_and_distances_under_every_metric(case, rng):
    (X, Q), options = np.split(case.data(rng, 1230, 7), [1200]), case.options(7)
    index, gone = knnrs.BallTree(X[:1100], **options), rng.choice(1200, 40, replace=False)
    index.add(X[1100:])
    index.remove(gone)
    table = knnrs.pairwise_distances(Q, np.delete(X, gone, 0), **options)
    assert_same([index.distances(Q, index.ids)], [table])
    for mask in (np.ones(1160, bool), rng.random(1160) < 0.3, rng.random(1160) < 0.03):
        order = np.argsort(table[:, mask], kind="stable")[:, :5]
        assert_same([index.query(Q, 5, False, where=mask)], [index.ids[mask][order]])


@pytest.mark.parametrize("metric", ["cosine", "euclidean", "manhattan", "jaccard", "bm25"])
def test_distances_between_sparse_rows(metric, rng):
    X, ids = (
        sp.csr_array(rng.poisson(0.2, (300, 40)) * rng.random(40)),
        rng.integers(300, size=(9, 50)),
    )
    table = knnrs.pairwise_distances(X[:9], X, metric)
    found = knnrs.BruteForce(X, metric=metric).distances(X[:9], ids)
    assert_same([found], [np.take_along_axis(table, ids, 1)])


def test_distances_in_a_periodic_box_under_a_function_and_from_a_table():
    assert knnrs.KDTree(LINE, boxsize=4).distances([0], [3, -1, 2]).tolist() == [1, np.inf, 2]
    index = knnrs.BruteForce(LINE, metric=lambda a, b: 2 * abs(a[0] - b[0]))
    assert index.distances([[0], [1]], [[3, 1], [3, 3]]).tolist() == [[6, 2], [4, 4]]
    table = knnrs.pairwise_distances(LINE)
    for rows in (table, sp.csr_array(table + 1)):
        index = knnrs.BruteForce(rows, metric="precomputed")
        assert (index.distances(None, [3]).ravel() - sp.issparse(rows)).tolist() == [3, 2, 1, 0]
        assert index.query(rows[[0]], where=[2, 3])[1] == 2
        with pytest.raises(ValueError, match="precomputed"):
            index.remove(0)


def test_an_estimator_takes_an_index_but_not_its_ids():
    index = knnrs.KDTree(LINE, ids=[5, 6, 7, 8])
    index.remove(5)
    model = knnrs.KNeighborsRegressor(1).fit(index, [10, 20, 30])
    assert model.predict([[0]]) == 10
    model.index_.remove(0)
    with pytest.raises(ValueError, match="knows its rows by number"):
        model.predict([[0]])
