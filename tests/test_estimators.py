"""The estimators as stand-ins for scikit-learn's."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn.neighbors
from reference import WEIGHTS_ARE_NOT_REPEATS, assert_same
from sklearn.datasets import load_digits
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, LeaveOneOut, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

import knnrs

ESTIMATORS = [
    knnrs.NearestNeighbors(),
    knnrs.KNeighborsClassifier(),
    knnrs.KNeighborsClassifier(weights="gaussian", algorithm="kd_tree", tie_break="nearest"),
    knnrs.KNeighborsRegressor(),
    knnrs.KNeighborsRegressor(weights="distance", aggregate="median"),
    knnrs.LocallyWeightedRegressor(),
]


def expected_failures(estimator):
    votes = isinstance(estimator, knnrs.KNeighborsClassifier | knnrs.KNeighborsRegressor)
    return WEIGHTS_ARE_NOT_REPEATS if votes else {}


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(ESTIMATORS, expected_failed_checks=expected_failures)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_scikit_learns_check_of_column_names(estimator):
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


def both(name, X, y=None, **params):
    return [getattr(module, name)(**params).fit(X, y) for module in (knnrs, sklearn.neighbors)]


@pytest.fixture
def data(rng):
    return rng.standard_normal((600, 20)), rng.standard_normal((80, 20))


LABELS = {
    "numbers": lambda codes: 7 * codes - 3,
    "text": lambda codes: np.array(["pear", "fig", "apple", "kiwi"])[codes],
    "objects": lambda codes: np.array(["pear", "fig", "apple", "kiwi"], object)[codes],
    "booleans": lambda codes: codes > 1,
    "categories": lambda codes: pd.Series(codes).map(str).astype("category"),
    "one class": lambda codes: 0 * codes,
    "two outputs": lambda codes: np.column_stack([codes, codes[::-1] % 2]),
}
SETTINGS = [
    {},
    {"n_neighbors": 4, "p": 1, "algorithm": "kd_tree"},
    {"weights": "distance", "metric": "cosine"},
    {"weights": lambda d: d**-3, "p": 3, "algorithm": "ball_tree"},
    {"weights": None, "metric": "chebyshev", "n_neighbors": 1, "algorithm": "brute"},
]


@pytest.mark.parametrize("labels", LABELS)
@pytest.mark.parametrize("params", SETTINGS)
def test_the_classifier_agrees_with_scikit_learn(data, rng, labels, params):
    X, Q = data
    ours, theirs = both(
        "KNeighborsClassifier", X, LABELS[labels](rng.integers(4, size=600)), **params
    )
    for queries in (Q, None):
        np.testing.assert_array_equal(ours.predict(queries), theirs.predict(queries), strict=True)
        shares = [model.predict_proba(queries) for model in (ours, theirs)]
        assert type(shares[0]) is type(shares[1])
        np.testing.assert_allclose(*map(np.hstack, shares), atol=1e-12)
    assert_same(ours.classes_, theirs.classes_)
    for name in ("effective_metric_", "effective_metric_params_", "n_samples_fit_", "outputs_2d_"):
        assert getattr(ours, name) == getattr(theirs, name)


@pytest.mark.parametrize("shape", [(600,), (600, 1), (600, 3)])
@pytest.mark.parametrize("params", SETTINGS)
def test_the_regressor_agrees_with_scikit_learn(data, rng, shape, params):
    X, Q = data
    ours, theirs = both("KNeighborsRegressor", X, rng.integers(50, size=shape), **params)
    for queries in (Q, None):
        np.testing.assert_allclose(
            ours.predict(queries), theirs.predict(queries), 1e-11, strict=True
        )


@pytest.mark.parametrize("mode", ["connectivity", "distance"])
@pytest.mark.parametrize("own_rows", [False, True])
def test_searches_and_graphs_agree_with_scikit_learn(data, mode, own_rows):
    X, Q = data[0], None if own_rows else data[1]
    ours, theirs = both("NearestNeighbors", X, radius=4.5)
    np.testing.assert_allclose(ours.kneighbors(Q, 3), theirs.kneighbors(Q, 3), 1e-11)
    lists = [model.radius_neighbors(Q, sort_results=True) for model in (ours, theirs)]
    np.testing.assert_allclose(*(np.concatenate(distances) for distances, _ in lists), 1e-11)
    assert_same(lists[0][1], lists[1][1])
    for method in ("kneighbors_graph", "radius_neighbors_graph"):
        graphs = [getattr(model, method)(Q, mode=mode) for model in (ours, theirs)]
        assert type(graphs[0]) is type(graphs[1])
        np.testing.assert_allclose(graphs[0].toarray(), graphs[1].toarray(), 1e-11)


def test_digits_agree_with_scikit_learn_wherever_no_distances_tie():
    X, y = load_digits(return_X_y=True)
    ours, theirs = both("KNeighborsClassifier", X[:1200], y[:1200])
    distances = ours.kneighbors(X[1200:], 6)[0]
    Q = X[1200:][distances[:, 4] < distances[:, 5]]
    assert len(Q) > 550
    np.testing.assert_array_equal(ours.predict(Q), theirs.predict(Q))


def test_rows_at_distance_0_take_all_the_weight():
    model = knnrs.KNeighborsRegressor(3, weights="distance").fit([[0], [0], [1]], [1, 2, 99])
    assert model.predict([[0]]) == 1.5


@pytest.mark.parametrize(
    "model",
    [
        knnrs.KNeighborsClassifier(3, weights="tricube"),
        knnrs.KNeighborsRegressor(3, weights="gaussian"),
        knnrs.KNeighborsClassifier(9, class_weight="balanced"),
        knnrs.LocallyWeightedRegressor(9),
        knnrs.LocallyWeightedRegressor(span=0.5),
        knnrs.LocallyWeightedRegressor(bandwidth=2),
    ],
    ids=repr,
)
@pytest.mark.parametrize("d", [1, 2])
def test_predicting_nothing_leaves_each_row_out(rng, model, d):
    X, y = rng.integers(9, size=(40, d)), rng.integers(3, size=40)
    expected = cross_val_predict(model, X, y, cv=LeaveOneOut())
    np.testing.assert_allclose(model.fit(X, y).predict(None), expected, atol=1e-12)


@pytest.mark.parametrize("estimator", ESTIMATORS[1:], ids=repr)
def test_a_model_owns_its_data_and_pickles(rng, estimator):
    X, y, weights = (
        rng.random((90, 2)),
        rng.integers(3, size=90) * 1.0,
        rng.integers(3, size=90) * 1.0,
    )
    Q, model = X[:20].copy(), sklearn.clone(estimator).fit(X, y, weights)
    expected = model.predict(Q)
    X[:], y[:], weights[:] = 0, 9, 1
    for same in (model, pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(same.predict(Q), expected)
    assert [model.predict(query[None])[0] for query in Q] == expected.tolist()


def test_a_failed_fit_leaves_the_model_as_it_was():
    model = knnrs.KNeighborsClassifier(1)
    for _ in range(2):
        with pytest.raises(ValueError, match="NaN"):
            model.fit([[1, np.nan]], ["z"])
        if not hasattr(model, "classes_"):
            with pytest.raises(NotFittedError):
                model.predict([[0]])
            model.fit([[0], [1]], ["a", "b"])
    assert model.predict([[0.9]]).tolist() == ["b"]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_feature_names(frame):
    model = knnrs.KNeighborsRegressor(1).fit(frame({"a": [0, 1], "b": [5, 9]}), [1, 2])
    assert model.feature_names_in_.tolist() == ["a", "b"]
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame({"b": [5], "a": [0]}))
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        assert model.predict(np.array([[0.0, 5.0]])) == 1


def test_in_a_pipeline_and_a_parallel_grid_search(data):
    X, y = data[0], data[0][:, 0] > 0
    searches = [
        GridSearchCV(
            make_pipeline(StandardScaler(), module.KNeighborsClassifier()),
            {"kneighborsclassifier__n_neighbors": [1, 4, 15]},
            n_jobs=n_jobs,
        ).fit(X, y)
        for module, n_jobs in [(knnrs, 2), (sklearn.neighbors, 1)]
    ]
    np.testing.assert_array_equal(*(search.cv_results_["mean_test_score"] for search in searches))


def test_index_params_reach_the_index(data):
    model = knnrs.NearestNeighbors(algorithm="kd_tree", leaf_size=9, index_params={"eps": 2})
    params = model.fit(data[0]).index_.params
    assert (params["leaf_size"], params["eps"]) == (9, 2)


def test_too_many_neighbours():
    model = knnrs.KNeighborsClassifier(3).fit(np.eye(3), [0, 1, 1])
    with pytest.raises(ValueError, match="n_neighbors < n_samples_fit"):
        model.predict(None)
    with pytest.raises(ValueError, match="n_neighbors = 4, n_samples_fit = 3"):
        model.kneighbors(np.eye(3), 4)


@pytest.mark.parametrize(
    ("model", "good", "bad"),
    [
        (knnrs.KNeighborsClassifier(), {"class_weight": {0: 9}}, {"tie_break": "shares"}),
        (knnrs.KNeighborsRegressor(), {"n_neighbors": 2}, {"aggregate": "quantiles"}),
        (knnrs.LocallyWeightedRegressor(10), {"n_neighbors": 40}, {"ridge": -1}),
        (knnrs.LocallyWeightedRegressor(bandwidth=1), {"bandwidth": None}, {"degree": -1}),
    ],
    ids=repr,
)
def test_parameters_set_after_the_fit_are_checked_and_followed(rng, model, good, bad):
    X, y = rng.random((90, 2)), rng.integers(3, size=90)
    expected = sklearn.clone(model).set_params(**good).fit(X, y).predict(X)
    np.testing.assert_array_equal(model.fit(X, y).set_params(**good).predict(X), expected)
    with pytest.raises(ValueError, match=next(iter(bad))):
        model.set_params(**bad).predict(X)
