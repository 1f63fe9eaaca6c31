"""The local outlier factor."""

import tracemalloc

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
    kth = distances[:, -1]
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
    assert np.sort(scores)[-2] < 1.5


FORMS = {
    "dense": lambda X: (X, "euclidean"),
    "sparse": lambda X: (sp.csr_array(X), "euclidean"),
    "table": lambda X: (reference.distances(X, X), "precomputed"),
    "graph": lambda X: (knnrs.kneighbors_graph(X, 25, mode="distance"), "precomputed"),
}


def factors_of(X, k=20, form="dense"):
    table, metric = FORMS[form](np.reshape(X, (len(X), -1)).astype(float))
    return -knnrs.LocalOutlierFactor(k, metric=metric).fit(table).negative_outlier_factor_


@pytest.mark.parametrize("form", FORMS)
def test_piles_among_other_rows_make_no_outliers(form, rng):
    X = rng.standard_normal((300, 3))
    counts = np.array([100, 30, 12, 10, *[1] * 296])
    scores = factors_of(np.repeat(X, counts, axis=0), 10, form)[counts.cumsum() - 1]
    without_copies = factors(X, 10)
    assert np.mean((scores > 1.5) != (without_copies > 1.5)) < 0.05
    assert scores.max() < 1.5 * without_copies.max()


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("level", [0, 0.1, -7e5])
def test_spikes_on_a_flat_signal_are_the_outliers(form, level):
    X = level + np.array([0] * 995 + [98, 100, 101, 103, 105])
    assert np.flatnonzero(factors_of(X, form=form) > 1.5).tolist() == [995, 996, 997, 998, 999]


@pytest.mark.parametrize("seed", range(12))
def test_spikes_of_any_size_stand_out_from_a_few_levels(seed):
    rng = np.random.default_rng(seed)
    X, spikes = rng.integers(1 + seed % 3, size=1000) * 1.0, rng.choice(1000, 8, replace=False)
    X[spikes] = 10 ** rng.uniform(0.7, 2.5, 8) * rng.choice([-1, 1], 8)
    X[spikes[0]] = rng.choice([-9999, 1e15, 9.97e36])
    scores = factors_of(X)
    assert set(np.flatnonzero(scores > 1.5)) == set(spikes)
    order = rng.permutation(1000)
    np.testing.assert_allclose(factors_of(X[order]), scores[order], 1e-9)


@pytest.mark.parametrize("wild", [1e15, 9.97e36, -1e300])
def test_one_wild_value_changes_no_other_score(wild):
    X = np.r_[0:30, 100, wild]
    assert np.flatnonzero(factors_of(X) > 1.5).tolist() == [30, 31]
    np.testing.assert_array_equal(factors_of(X)[:-1], factors_of(X[:-1]))
    theirs = sklearn.neighbors.LocalOutlierFactor().fit(
        X[:-1, None] + np.arange(31)[:, None] ** 2 * 1e-4
    )
    np.testing.assert_allclose(factors_of(X)[:-1], -theirs.negative_outlier_factor_, 0.02)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_fill_values_take_linear_memory(rng, dtype):
    X = rng.standard_normal((20_000, 2)).astype(dtype)
    X[0], X[1:5000, 0], X[5000:9000] = -9.97e36, 9.97e36, 0
    tracemalloc.start()
    scores = knnrs.LocalOutlierFactor().fit(X).negative_outlier_factor_
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2000 * len(X)
    assert np.isfinite(scores).all()
    assert scores.argmin() == 0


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
