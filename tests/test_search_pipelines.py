"""`NeighborsSearchCV` on the pipelines, tables and settings that `GridSearchCV` takes."""

import imblearn.pipeline
import numpy as np
import pandas as pd
import pytest
import sklearn
from imblearn.over_sampling import SMOTE
from sklearn.base import clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, KFold, LeaveOneGroupOut, cross_val_predict
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import Normalizer, OneHotEncoder, StandardScaler

import knnrs
from knnrs import KNeighborsClassifier, KNeighborsRegressor, NeighborsSearchCV


@pytest.fixture
def table(rng):
    """The first column decides, and the second is noise on a larger scale."""
    X = rng.standard_normal((240, 2)) * [1, 100]
    return X, 1 * (X[:, 0] > 0.6)


def assert_like_grid_search(model, grid, X, y, cv=3, scoring=None, **params):
    ours, theirs = (
        kind(model, grid, cv=cv, scoring=scoring).fit(X, y, **params)
        for kind in (NeighborsSearchCV, GridSearchCV)
    )
    np.testing.assert_allclose(*(each.cv_results_["mean_test_score"] for each in (ours, theirs)))
    return ours.cv_results_["mean_test_score"]


def assert_none_failed(search):
    assert np.isfinite(search.cv_results_["mean_test_score"]).all()
    return search


def test_frozen_steps_that_differ_only_in_their_fit():
    texts, y = ["the cat", "the dog"] * 15, [0, 1] * 15
    steps = [FrozenEstimator(TfidfVectorizer().fit(corpus)) for corpus in (["the end"], texts)]
    model = Pipeline([("text", steps[0]), ("knn", KNeighborsClassifier(1))])
    assert assert_like_grid_search(model, {"text": steps}, texts, y).tolist() == [0.5, 1]


def test_a_step_with_a_column_selector_is_fitted_once_a_fold(table, monkeypatch):
    fits, fit = [], StandardScaler.fit
    monkeypatch.setattr(StandardScaler, "fit", lambda *given: fits.append(1) or fit(*given))
    columns = make_column_transformer((StandardScaler(), make_column_selector(dtype_include=float)))
    model = Pipeline([("columns", columns), ("knn", KNeighborsClassifier())])
    search = NeighborsSearchCV(model, {"knn__n_neighbors": range(1, 9)}, cv=3, refit=False)
    search.fit(pd.DataFrame(table[0], columns=["a", "b"]), table[1])
    assert len(fits) == 3


def test_a_pipeline_with_a_sampler(table):
    model = imblearn.pipeline.make_pipeline(SMOTE(random_state=0), KNeighborsClassifier())
    grid = {"smote__k_neighbors": [1, 4], "kneighborsclassifier__n_neighbors": [1, 9]}
    assert_like_grid_search(model, grid, *table)
    best = assert_none_failed(NeighborsSearchCV(model).fit(*table)).best_estimator_
    assert type(best) is type(model)
    assert list(best.named_steps) == ["standardize", "smote", "kneighborsclassifier"]


def test_no_grid_after_a_step_with_sparse_output(rng):
    X = rng.integers(9, size=(150, 3))
    search = NeighborsSearchCV(make_pipeline(OneHotEncoder(), KNeighborsClassifier()))
    assert assert_none_failed(search.fit(X, X[:, 0] > 4)).best_score_ > 0.8


@pytest.mark.parametrize("in_a_pipeline", [False, True])
def test_routed_weights(table, rng, in_a_pipeline):
    with sklearn.config_context(enable_metadata_routing=True):
        model = KNeighborsClassifier().set_fit_request(sample_weight=True)
        model, name = model.set_score_request(sample_weight=True), "n_neighbors"
        if in_a_pipeline:
            first = StandardScaler(with_std=False).set_fit_request(sample_weight=True)
            model, name = Pipeline([("centre", first), ("knn", model)]), "knn__n_neighbors"
        weights = rng.random(240)
        assert_like_grid_search(model, {name: [1, 4, 9]}, *table, sample_weight=weights)
        search = NeighborsSearchCV(model).fit(*table, sample_weight=weights)
        assert assert_none_failed(search).best_params_["standardize"]


def test_no_grid_keeps_learnt_scales(rng):
    X = rng.standard_normal((200, 3))
    model = make_pipeline(knnrs.FeatureWeighter(), KNeighborsRegressor())
    search = NeighborsSearchCV(model).fit(X, 5 * X[:, 0] + X[:, 1])
    assert not any("standardize" in params for params in search.cv_results_["params"])
    assert len(search.best_estimator_) == 2


@pytest.mark.parametrize("metric", ["gower", "nan_euclidean"])
def test_no_grid_takes_the_metric_that_diagnose_does(table, metric):
    frame = pd.DataFrame(table[0], columns=["a", "b"])
    frame["c"] = ["x", "y"] * 120 if metric == "gower" else [1, np.nan] * 120
    search = assert_none_failed(NeighborsSearchCV(KNeighborsClassifier()).fit(frame, table[1]))
    assert search.best_params_["metric"] == knnrs.diagnose(frame).metric == metric
    assert search.best_score_ > 0.9


def test_no_grid_is_not_misled_by_one_wild_value(table):
    table[0][0, 0] = 1e9
    search = NeighborsSearchCV(KNeighborsClassifier()).fit(*table)
    assert (search.best_params_["standardize"], search.best_score_ > 0.9) == ("robust", True)


def test_no_grid_looks_beyond_its_largest_k(rng):
    X = rng.random((6000, 1))
    search = NeighborsSearchCV(KNeighborsRegressor()).fit(
        X, X[:, 0] + 2 * rng.standard_normal(6000)
    )
    assert 100 < search.best_params_["n_neighbors"] < max(search.cv_results_["param_n_neighbors"])
    assert search.best_score_ == search.cv_results_["mean_test_score"].max()


def test_a_last_step_that_the_grid_fills(table):
    model = Pipeline([("scale", StandardScaler()), ("last", "passthrough")])
    assert_like_grid_search(
        model, {"last": [KNeighborsClassifier(k) for k in (1, 7)]}, *table, scoring="accuracy"
    )


def test_a_grid_that_makes_the_rows_distances(table):
    grid = {"metric": ["precomputed", "euclidean"], "n_neighbors": [1, 5]}
    distances = knnrs.pairwise_distances(table[0])
    assert_like_grid_search(KNeighborsClassifier(), grid, distances, table[1])


class Listener:
    def __init__(self):
        self.heard = []

    def setup(self, estimator, context):
        self.heard.append("setup")

    def teardown(self, estimator, context):
        self.heard.append("teardown")

    def on_fit_task_begin(self, estimator, context, *, X=None):
        self.heard.append(f"begin {context.task_name} {context.task_id} {np.shape(X)}")

    def on_fit_task_end(self, estimator, context):
        self.heard.append(f"end {context.task_name} {context.task_id}")


def test_callbacks_hear_what_they_would_from_a_grid_search(table):
    heard = []
    for kind in (NeighborsSearchCV, GridSearchCV):
        search = kind(KNeighborsClassifier(), {"n_neighbors": [1, 3], "p": [1, 2]}, cv=3)
        search.set_callbacks(listener := Listener()).fit(*table)
        heard.append(listener.heard)
    assert sorted(heard[0]) == sorted(heard[1])
    assert (heard[0][:3], heard[0][-5:]) == (heard[1][:3], heard[1][-5:])


@pytest.mark.parametrize("params", [{}, {"groups": np.arange(240) // 3}], ids=["rows", "groups"])
def test_leave_one_out_under_routing(table, params):
    model = Pipeline([("unit", Normalizer()), ("knn", KNeighborsClassifier())])
    search = NeighborsSearchCV(model, {"knn__n_neighbors": [1, 5]}, cv="loo")
    expected = clone(search).fit(*table, **params).best_score_
    with sklearn.config_context(enable_metadata_routing=True):
        assert search.fit(*table, **params).best_score_ == expected


def test_leave_one_out_is_not_fooled_by_groups(rng):
    groups = np.arange(100).repeat(5)
    X = rng.random((100, 3))[groups] + 1e-4 * rng.random((500, 3))
    search = NeighborsSearchCV(KNeighborsRegressor(), cv="loo")
    assert search.fit(X, rng.random(100)[groups], groups=groups).best_score_ < 0.1


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("scoring", [None, lambda model, X, y: model.score(X, y)])
def test_leave_one_out_with_groups_is_leave_one_group_out(seed, scoring):
    rng = np.random.default_rng(seed)
    X, y = rng.integers(30, size=(120, [1, 2, 9][seed % 3])), rng.random(120)
    groups = rng.zipf(1.3, 120).clip(max=40).astype(str)
    model = knnrs.LocallyWeightedRegressor() if seed % 2 else KNeighborsRegressor()
    model.set_params(algorithm=["brute", "kd_tree"][seed // 4])
    grid = {"n_neighbors": [12, 30], "weights": ["uniform", "gaussian"]}
    results = (
        NeighborsSearchCV(model, grid, cv="loo", scoring=scoring)
        .fit(X, y, groups=groups)
        .cv_results_
    )
    for params, score in zip(results["params"], results["mean_test_score"], strict=True):
        left_out = cross_val_predict(
            model.set_params(**params), X, y, groups=groups, cv=LeaveOneGroupOut()
        )
        assert score == pytest.approx(r2_score(y, left_out))


@pytest.mark.parametrize("seed", range(4))
def test_any_order_of_the_grid_gives_each_setting_its_own_score(table, seed):
    rng, model = (
        np.random.default_rng(seed),
        Pipeline([("a", None), ("knn", KNeighborsClassifier())]),
    )
    frozen = [FrozenEstimator(StandardScaler().fit(table[0] * [1, size])) for size in (1, 1e-3)]
    steps = [None, StandardScaler(), StandardScaler(with_std=False), Normalizer(), *frozen]
    grid = [{"a": [steps[at]], "knn__n_neighbors": [1 + at]} for at in rng.integers(6, size=12)]
    assert_like_grid_search(model, grid, *table, cv=KFold(3))
