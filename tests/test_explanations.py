"""`neighbor_weights`, `explain`, `predict_set` and `groups`, on the plain estimators."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from raw_tables import classification, visits
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import knnrs

REGRESSORS = [
    knnrs.KNeighborsRegressor(7),
    knnrs.KNeighborsRegressor(7, weights="distance", algorithm="kd_tree"),
    knnrs.KNeighborsRegressor(20, weights="gaussian", metric="manhattan"),
    knnrs.KNeighborsRegressor(7, weights=lambda distances: 1 / (1 + distances)),
    knnrs.RadiusNeighborsRegressor(0.6, weights="tricube"),
    knnrs.LocallyWeightedRegressor(degree=0),
    knnrs.LocallyWeightedRegressor(),
    knnrs.LocallyWeightedRegressor(degree=2, robust_iterations=2),
    knnrs.LocallyWeightedRegressor(ridge=0.1, solver="gradient"),
]
CLASSIFIERS = [
    knnrs.KNeighborsClassifier(7),
    knnrs.KNeighborsClassifier(15, weights="tricube", class_weight="balanced"),
    knnrs.RadiusNeighborsClassifier(0.6, weights="distance"),
]


def untidy(rng, width=3):
    """Rows with copies, targets, weights of which some are 0, and queries."""
    X = rng.random((300, width))
    X[-20:] = X[:20]
    y = np.sin(4 * X[:, 0]) + 0.2 * rng.standard_normal(300)
    return X, y, rng.integers(4, size=300), np.vstack([1.1 * rng.random((20, width)), X[:3]])


@pytest.mark.parametrize("model", REGRESSORS, ids=lambda model: type(model).__name__)
@pytest.mark.parametrize("width", [1, 3])
def test_the_weights_give_the_mean(model, width, rng):
    X, y, own, Q = untidy(rng, width)
    model = clone(model).fit(X, y, own)
    for queries in (Q, None):
        weights = model.neighbor_weights(queries)
        assert isinstance(weights, sp.csr_array)
        np.testing.assert_allclose(weights.sum(axis=1), 1, 1e-6)
        np.testing.assert_allclose(weights @ y, model.predict(queries), atol=1e-6)
        assert not weights[:, own == 0].count_nonzero()
    assert not weights.diagonal().any()
    found = model.explain(Q[0])
    assert found.weights @ found.targets == pytest.approx(found.prediction, abs=1e-6)
    assert (np.diff(found.weights) <= 0).all()


@pytest.mark.parametrize("model", CLASSIFIERS, ids=str)
def test_the_weights_give_the_shares(model, rng):
    X, y, own, Q = untidy(rng)
    model = clone(model).fit(X, y := np.digitize(y, [0, 0.8]), own)
    shares = model.neighbor_weights(Q) @ (y[:, None] == model.classes_)
    np.testing.assert_allclose(shares, model.predict_proba(Q), atol=1e-12)
    assert model.explain(Q[0]).prediction == model.predict(Q)[0]


def test_a_query_without_a_voter_has_no_weights():
    model = knnrs.RadiusNeighborsClassifier(1, outlier_label=0).fit([[0], [1]], [0, 1])
    assert model.neighbor_weights([[0.5], [9]]).toarray().tolist() == [[0.5, 0.5], [0, 0]]


def test_an_explanation_names_rows_and_columns():
    X = pd.DataFrame({"a": [0.0, 3, 50], "b": [1.0, 4, 50]}, index=["x", "y", "z"])
    model = knnrs.KNeighborsRegressor(2, weights="distance").fit(X, [6, 12, 99])
    for query in ({"b": 0, "a": 0}, [0, 0], 0 * X.iloc[0], 0 * X[:1]):
        found = pickle.loads(pickle.dumps(model)).explain(query)
        assert (found.labels.tolist(), found.distances.tolist()) == (["x", "y"], [1, 5])
        np.testing.assert_allclose(found.shares, [[0, 1], [0.36, 0.64]])
    assert str(found).splitlines() == [
        "Prediction: 7",
        "row  weight  target  distance  differs in",
        "x     83.3%       6         1  b 100%",
        "y     16.7%      12         5  b 64%, a 36%",
    ]
    with pytest.raises(ValueError, match="one"):
        model.explain(X)
    assert model.set_params(metric="cosine").fit(X, [6, 12, 99]).explain([1, 2]).shares is None


def test_users_text_stays_text():
    text = "<b>&$x$\x1b\n"
    X = pd.DataFrame({text: [0.0, 1.0]}, index=[text, "other"])
    found = knnrs.KNeighborsClassifier(1).fit(X, [text, "other"]).explain([0.25])
    html = found._repr_html_()
    assert html.count("&lt;b&gt;&amp;") == 4
    assert "<b>" not in html
    assert "$x$" not in html
    assert len(str(found).splitlines()) == 3
    assert "\x1b" not in str(found)


@pytest.mark.parametrize("k", [1, 5, 40])
@pytest.mark.parametrize("coverage", [0.7, 0.9])
def test_sets_cover_fresh_rows_however_few_vote(k, coverage, rng):
    X = rng.standard_normal((12_000, 2))
    y = np.digitize(X[:, 0] + 0.5 * rng.standard_normal(len(X)), [-1, 0, 1])
    sets = knnrs.KNeighborsClassifier(k).fit(X[:4000], y[:4000]).predict_set(X[4000:], coverage)
    assert sets[np.arange(8000), y[4000:]].mean() == pytest.approx(coverage, abs=0.02)
    assert sets.sum(axis=1).mean() < 4 * coverage


@pytest.mark.parametrize(
    "model", [knnrs.KNeighborsRegressor(20), knnrs.LocallyWeightedRegressor()], ids=str
)
def test_intervals_cover_new_groups(model):
    (X, y, groups), (Q, truth, _) = visits(1500), visits(3000, 1)
    low, high = clone(model).fit(X, y, groups=groups.astype(str)).predict_interval(Q)
    assert np.mean((low <= truth) & (truth <= high)) == pytest.approx(0.9, abs=0.02)


def test_sets_cover_new_groups():
    (X, y, groups), (Q, truth, _) = visits(1500), visits(3000, 1)
    sets = knnrs.KNeighborsClassifier(20).fit(X, y > 0, groups=groups).predict_set(Q)
    assert sets[np.arange(len(Q)), (truth > 0) * 1].mean() == pytest.approx(0.9, abs=0.02)


@pytest.mark.parametrize("model", REGRESSORS[:3] + REGRESSORS[4:5], ids=str)
def test_a_row_is_predicted_without_its_group(model, rng):
    X, y, _, _ = untidy(rng)
    groups, expected = rng.integers(5, size=300), np.empty(300)
    for own in (groups == each for each in range(5)):
        expected[own] = clone(model).fit(X[~own], y[~own]).predict(X[own])
    whole = clone(model).fit(X, y, groups=groups)
    grown = clone(model).fit(X[:200], y[:200], groups=groups[:200])
    grown.partial_fit(X[200:], y[200:], groups=groups[200:])
    for each in (whole, grown, pickle.loads(pickle.dumps(whole))):
        np.testing.assert_allclose(each.predict(None), expected)


def test_a_search_forwards_through_its_preprocessing(rng):
    X = pd.DataFrame(rng.random((200, 2)) * [1, 1000], np.arange(200) + 500, ["a", "b"])
    y, model = X["a"] > 0.5, make_pipeline(StandardScaler(), knnrs.KNeighborsClassifier(5))
    search = knnrs.NeighborsSearchCV(model, {"kneighborsclassifier__p": [2]}).fit(X, y)
    scaled = StandardScaler().fit_transform(X)
    plain = knnrs.KNeighborsClassifier(5).fit(scaled, y)
    np.testing.assert_array_equal(search.predict(None), plain.predict(None))
    np.testing.assert_array_equal(search.predict_set(X), plain.predict_set(scaled))
    np.testing.assert_array_equal(search.kneighbors(X)[1], plain.kneighbors(scaled)[1])
    assert (search.neighbor_weights(X) != plain.neighbor_weights(scaled)).nnz == 0
    found = pickle.loads(pickle.dumps(search)).explain(dict(X.iloc[7]))
    np.testing.assert_array_equal(found.labels, 500 + plain.explain(scaled[7]).rows)
    assert not hasattr(search, "predict_interval")


def test_columns_share_a_gower_distance():
    X, y = classification(200)
    found = (
        knnrs.KNeighborsClassifier(metric="gower").fit(X, y).explain(X.iloc[[0]].assign(id="new"))
    )
    assert found.labels[0] == "row0"
    assert found.shares[0].tolist() == [1, 0, 0, 0, 0, 0, 0, 0]
    np.testing.assert_allclose(found.shares.sum(axis=1), 1)
