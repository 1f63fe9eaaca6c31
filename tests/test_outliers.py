"""The local outlier factor."""

import numpy as np
import pandas as pd
import pytest
import reference
import scipy.sparse as sp
import sklearn.neighbors

import knnrs


def factors(X, k):
    table = reference.without_self(reference.distances(X, X))
    distances, rows = reference.nearest(table, k)
    distinct = np.sort(np.where(table > 0, table, np.inf), axis=1)
    kth = np.where(
        distances[:, -1] > 0, distances[:, -1], np.maximum(distinct[:, 0], distinct[:, k - 1] / 32)
    )
    density = 1 / np.maximum(distances, kth[rows]).mean(axis=1)
    return density[rows].mean(axis=1) / density


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_scores_match_scikit_learn(metric, rng):
    X, Q = np.split(rng.standard_t(3, (700, 5)), [600])
    options = {"metric": metric, "novelty": True, "contamination": 0.1}
    ours, theirs = (m.LocalOutlierFactor(**options).fit(X) for m in (knnrs, sklearn.neighbors))
    np.testing.assert_allclose(ours.negative_outlier_factor_, theirs.negative_outlier_factor_)
    np.testing.assert_allclose(ours.decision_function(Q), theirs.decision_function(Q), atol=1e-9)
    np.testing.assert_array_equal(ours.predict(Q), theirs.predict(Q))


def test_a_near_copy_of_a_pile_does_not_outscore_the_outlier():
    X = np.array([0] * 6 + [0.01, 1, 2, 3, 4, 50])[:, None]
    scores = -knnrs.LocalOutlierFactor(3).fit(X).negative_outlier_factor_
    assert scores.argmax() == 11
    assert scores.max() < 30
    np.testing.assert_allclose(scores, factors(X, 3))


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_piles_of_copies_reach_to_the_nearest_distinct_row(form, rng):
    X = rng.standard_normal((300, 3))
    X = rng.permutation(np.repeat(X, [400, 30, 6, 5, *[1] * 296], axis=0))
    scores = -knnrs.LocalOutlierFactor(5).fit(form(X)).negative_outlier_factor_
    np.testing.assert_allclose(scores, factors(X, 5))
    assert scores.max() < 10


def test_identical_rows_and_tiny_scales(rng):
    assert (
        knnrs.LocalOutlierFactor().fit(np.ones((20_000, 3))).negative_outlier_factor_ == -1
    ).all()
    X = rng.standard_normal((200, 2))
    scores = -knnrs.LocalOutlierFactor(5).fit(X * 1e-30).negative_outlier_factor_
    np.testing.assert_allclose(scores, factors(X, 5), 1e-3)


def test_a_row_without_distances_is_ordinary(rng):
    frame = pd.DataFrame({"x": [*rng.random(60), 40, None], "kind": ["a"] * 61 + [None]})
    model = knnrs.LocalOutlierFactor(5, metric="gower").fit(frame)
    assert model.negative_outlier_factor_.argmin() == 60
    assert model.negative_outlier_factor_[61] == -1


def test_copies_that_differ_by_rounding_are_copies(rng):
    X = np.r_[np.full(100, 0.3), np.full(100, 0.1 + 0.2), rng.random(50), 50][:, None]
    scores = -knnrs.LocalOutlierFactor().fit(X).negative_outlier_factor_
    assert scores.argmax() == 250
    assert np.sort(scores)[-2] < 50
    X = np.r_[np.outer(np.arange(1, 201), [0.1, 0.7, 0.33]), rng.random((100, 3))]
    for metric in ("kl", "jensenshannon", "cosine"):
        assert knnrs.LocalOutlierFactor(metric=metric).fit(X).negative_outlier_factor_.min() > -100
