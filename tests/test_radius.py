"""Radius searches: one suite for every index."""

import numpy as np
import pytest
import reference
from hard_data import KINDS, rows_and_queries
from reference import METRICS, assert_same

import knnrs


def assert_within(index, Q, radii, table):
    inside = table <= np.reshape(radii, (-1, 1))
    by_row = [np.flatnonzero(mask) for mask in inside]
    np.testing.assert_array_equal(index.query_radius(Q, radii, count_only=True), inside.sum(axis=1))
    assert_same(index.query_radius(Q, radii), by_row)
    by_distance = [
        rows[np.argsort(line[rows], kind="stable")]
        for rows, line in zip(by_row, table, strict=True)
    ]
    for expected, sort_results in [(by_row, False), (by_distance, True)]:
        rows, distances = index.query_radius(Q, radii, True, sort_results=sort_results)
        assert_same(rows, expected)
        assert_same(distances, [line[rows] for rows, line in zip(expected, table, strict=True)])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(len(METRICS)))
def test_a_radius_includes_its_edge(Index, kind, seed):
    rng = np.random.default_rng([seed, len(kind)])
    metric = dict(zip(("metric", "p"), METRICS[seed], strict=True))
    X, Q = rows_and_queries(kind, 2500, rng.choice([2, 30]), rng.choice([2, 3, 20]), seed=seed)
    table = knnrs.pairwise_distances(Q, X, **metric)
    ranks = rng.choice([0, 3, 40, 200, 900], len(Q))
    assert_within(Index(X, **metric), Q, np.sort(table)[np.arange(len(Q)), ranks], table)


@pytest.mark.parametrize("r", [0, 1, 1.5, np.inf])
def test_one_radius_for_all_against_numpy(Index, r):
    X, Q = rows_and_queries("ties", 3000, 25, 5)
    assert_within(Index(X), Q, r, reference.distances(Q, X))


@pytest.mark.parametrize("kind", ["ties", "normal", "repeats"])
def test_the_rows_themselves(Index, kind):
    X, _ = rows_and_queries(kind, 900, 1, 10)
    index, table = Index(X), reference.without_self(knnrs.pairwise_distances(X))
    r = np.quantile(np.sort(table)[:, 5], 0.5, method="lower")
    assert_within(index, None, r, table)
    np.testing.assert_array_equal(
        index.query_pairs(r), np.argwhere(np.triu(table <= r)), strict=True
    )


def test_shapes_of_results(Index):
    index = Index([[0, 0], [1, 0], [5, 5]])
    assert index.query_radius([0, 0], 1).tolist() == [0, 1]
    assert index.query_radius([0, 0], 1, count_only=True) == 2
    equal_lengths = index.query_radius([[0, 0], [1, 0]], 1)
    assert (equal_lengths.shape, equal_lengths.dtype) == ((2,), object)
    assert index.query_radius([[9, 9]], 1)[0].shape == (0,)
    assert index.query_radius(np.ones((0, 2)), 1).shape == (0,)
    assert index.query_pairs(0.5).shape == (0, 2)


@pytest.mark.parametrize(
    ("r", "error", "message"),
    [
        (-1, ValueError, "0 or more"),
        (np.nan, ValueError, "0 or more"),
        ([1, 2, 3], ValueError, "3 radii for 2 queries"),
        ("far", TypeError, "must be a number"),
        (None, TypeError, "must be a number"),
    ],
)
def test_bad_radii(Index, r, error, message):
    with pytest.raises(error, match=message):
        Index(np.eye(2)).query_radius(np.eye(2), r)
