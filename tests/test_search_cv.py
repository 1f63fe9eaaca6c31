"""`NeighborsSearchCV` as a stand-in for `GridSearchCV`."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import sklearn.neighbors
from reference import KERNELS, WEIGHTS_ARE_NOT_REPEATS
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.datasets import load_wine
from sklearn.decomposition import PCA
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import Ridge
from sklearn.metrics import accuracy_score, f1_score, log_loss, r2_score
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    LeaveOneOut,
    ShuffleSplit,
    TimeSeriesSplit,
    cross_val_predict,
)
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MinMaxScaler, Normalizer, StandardScaler
from sklearn.random_projection import GaussianRandomProjection
from sklearn.utils.estimator_checks import parametrize_with_checks

import knnrs
from knnrs import (
    KNeighborsClassifier,
    KNeighborsRegressor,
    LocallyWeightedRegressor,
    NeighborsSearchCV,
)


@pytest.fixture
def tied(rng):
    """Whole numbers, so that distances, votes and scores all tie."""
    X = rng.integers(4, size=(150, 3)) * 1.0
    return X, (X[:, 0] + rng.integers(3, size=150)).astype(int) // 2


def assert_like_grid_search(estimator, grid, X, y, fit=None, theirs=None, **options):
    searches, messages, predictions = [], [], []
    for kind, model in [(NeighborsSearchCV, estimator), (GridSearchCV, theirs or estimator)]:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            searches.append(kind(model, grid, **options).fit(X, y, **fit or {}))
            predictions.append(searches[-1].predict(X))
        messages.append({(item.category, str(item.message)[:25]) for item in caught})
    ours, expected = searches
    assert messages[0] == messages[1]
    assert list(ours.cv_results_) == list(expected.cv_results_)
    for key, values in expected.cv_results_.items():
        if "_test_" in key or "_train_" in key:
            np.testing.assert_allclose(ours.cv_results_[key], values, 1e-12, 1e-13, err_msg=key)
    assert repr(ours.best_params_) == repr(expected.best_params_)
    assert (ours.best_index_, ours.n_splits_) == (expected.best_index_, expected.n_splits_)
    np.testing.assert_allclose(*predictions)
    return ours


@pytest.mark.parametrize(
    "scoring",
    [None, "balanced_accuracy", "neg_log_loss", ["accuracy"], {"a": "accuracy", "f": "f1_macro"}],
    ids=str,
)
@pytest.mark.parametrize("weighted", [False, True])
def test_classifiers(tied, rng, scoring, weighted):
    grid = [
        {"n_neighbors": [1, 2, 6, 120], "weights": ["uniform", "distance", "tricube"], "p": [1, 2]},
        {"n_neighbors": [4, 30], "tie_break": ["nearest"], "class_weight": [None, "balanced"]},
        {"weights": ["gaussian", "subtraction", lambda d: 1 / (1 + d)], "bandwidth": [0.5, 2]},
    ]
    fit = {"sample_weight": rng.integers(1, 4, 150) * 1.0} if weighted else {}
    refit = next(iter(scoring)) if isinstance(scoring, list | dict) else True
    options = {"scoring": scoring, "refit": refit, "return_train_score": weighted}
    assert_like_grid_search(KNeighborsClassifier(), grid, *tied, fit, **options)


@pytest.mark.parametrize(
    "scoring",
    [
        None,
        "neg_mean_squared_error",
        "neg_root_mean_squared_error",
        "neg_mean_absolute_error",
        "explained_variance",
    ],
)
@pytest.mark.parametrize("outputs", [(), (2,)])
def test_regressors(tied, rng, scoring, outputs):
    grid = {"n_neighbors": [1, 4, 9], "weights": KERNELS, "aggregate": ["mean", "median"]}
    y, fit = rng.standard_normal((150, *outputs)), {"sample_weight": rng.integers(4, size=150)}
    assert_like_grid_search(KNeighborsRegressor(), grid, tied[0], y, fit, scoring=scoring, cv=3)


@pytest.mark.parametrize("reducer", [PCA(), GaussianRandomProjection(random_state=0)])
def test_the_target_dimension_can_be_searched(reducer):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((300, 20)) * np.geomspace(3, 0.1, 20)
    steps = [("scale", MinMaxScaler()), ("reduce", reducer), ("knn", knnrs.KNeighborsClassifier())]
    grid = {"reduce__n_components": [2, 5, 12], "knn__n_neighbors": [1, 7]}
    ours, theirs = (
        Search(Pipeline(steps), grid).fit(X, X[:, 0] > X[:, 1]).cv_results_["mean_test_score"]
        for Search in (knnrs.NeighborsSearchCV, GridSearchCV)
    )
    np.testing.assert_allclose(ours, theirs)


def test_labels_as_text_in_several_outputs_or_missing_from_a_fold(tied):
    X, y = pd.DataFrame(tied[0], columns=list("abc")), np.array(["x", "yy", "zzz"])[tied[1]]
    grid, order = {"n_neighbors": [1, 5], "weights": ["uniform", "distance"]}, np.argsort(y)
    for labels, cv in [(y[order], TimeSeriesSplit(3)), (X > 1, ShuffleSplit(2, random_state=0))]:
        ours, theirs = (
            kind(KNeighborsClassifier(), grid, cv=cv).fit(X, labels)
            for kind in (NeighborsSearchCV, GridSearchCV)
        )
        assert (
            ours.cv_results_["mean_test_score"].tolist()
            == theirs.cv_results_["mean_test_score"].tolist()
        )
        assert ours.feature_names_in_.tolist() == list("abc")


@pytest.mark.parametrize("columns", [1, 3])
def test_local_regression(tied, rng, columns):
    grid = [
        {"n_neighbors": [5, 20, None], "degree": [0, 1], "weights": ["tricube", "uniform"]},
        {"span": [0.2, 0.6], "robust_iterations": [0, 1]},
        {"bandwidth": [1.5], "ridge": [0, 1]},
    ]
    X, y = tied[0][:, :columns], tied[1] + rng.random(150)
    assert_like_grid_search(LocallyWeightedRegressor(), grid, X, y)


@pytest.mark.parametrize("name", ["KNeighborsClassifier", "KNeighborsRegressor"])
def test_scikit_learns_own_estimators_agree_where_nothing_ties(rng, name):
    X = rng.standard_normal((300, 5))
    grid = {"n_neighbors": range(1, 12), "weights": ["uniform", "distance"], "p": [1, 2]}
    ours, theirs = (getattr(module, name)() for module in (knnrs, sklearn.neighbors))
    y, fit = 1 * (X[:, 0] > X[:, 1] ** 2), {"groups": rng.integers(9, size=300)}
    assert_like_grid_search(ours, grid, X, y, fit, theirs, cv=GroupKFold(3))


def test_pipelines_with_steps_and_estimators_as_parameters(tied, rng):
    model = Pipeline(
        [("scale", StandardScaler()), ("pca", PCA(2)), ("last", KNeighborsRegressor())]
    )
    grid = [
        {
            "scale": [MinMaxScaler(), "passthrough"],
            "pca__n_components": [1, 3],
            "last__n_neighbors": [3, 8],
        },
        {"last": [Ridge(), LocallyWeightedRegressor(), sklearn.neighbors.KNeighborsRegressor()]},
        {"pca": ["passthrough"], "last__p": [1, 2]},
    ]
    X = tied[0] + rng.random((150, 3))
    assert_like_grid_search(model, grid, X, tied[1])
    assert_like_grid_search(model, grid[0], X, tied[1], {"last__sample_weight": rng.random(150)})


def test_a_scoring_function_gets_a_whole_fitted_pipeline(tied):
    def scorer(model, X, y):
        distances, _ = model[-1].kneighbors(model[:-1].transform(X), 40)
        return {
            "fit": model.score(X, y),
            "half": model.score(X[::2], y[::2]),
            "far": distances.sum(),
        }

    model = make_pipeline(StandardScaler(), KNeighborsClassifier())
    grid = {"kneighborsclassifier__n_neighbors": [1, 7]}
    assert_like_grid_search(model, grid, *tied, scoring=scorer, refit="fit")


class Witness(TransformerMixin, BaseEstimator):
    fitted_on = []  # noqa: RUF012

    def __init__(self, factor=1):
        self.factor = factor

    def fit(self, X, y=None):
        self.fitted_on.append((self.factor, len(X)))
        self.n_features_in_ = X.shape[1]
        return self

    def transform(self, X):
        X *= self.factor  # In place, which must not reach the other candidates.
        return X


def test_preprocessing_and_searches_happen_once_for_each_fold_and_setting(tied, monkeypatch):
    builds, build = [], knnrs._estimators.base.build_index
    monkeypatch.setattr(
        knnrs._estimators.base,
        "build_index",
        lambda X, *a, **k: builds.append(X.max()) or build(X, *a, **k),
    )
    monkeypatch.setattr(Witness, "fitted_on", [])
    grid = {"knn__n_neighbors": [1, 3, 5], "knn__leaf_size": [5, 9], "knn__weights": KERNELS}
    grids = [{**grid, "first": [Witness(factor)]} for factor in (2, 3, 2)]
    model = Pipeline([("first", Witness()), ("knn", KNeighborsClassifier())])
    NeighborsSearchCV(model, grids, cv=3, refit=False).fit(*tied)
    assert Witness.fitted_on == [(2, 100), (3, 100)] * 3
    assert builds == [6, 9] * 3


@pytest.mark.parametrize(
    "grid",
    [
        {"n_neighbors": [3, 0, 121, 120]},
        {"weights": ["box", "uniform"], "class_weight": [None, {"x": 1}]},
        {"p": [0.5, 2], "algorithm": ["kd_tree", "brute"]},
        {"n_neighbors": [1, 9], "class_weight": [{0: 0}]},
        {"n_neighbors": [1, 9], "algorithm": ["kd_tree"], "index_params": [{"max_leaves": 1}]},
    ],
    ids=str,
)
@pytest.mark.parametrize("error_score", [np.nan, -1])
def test_failing_and_odd_candidates(tied, grid, error_score):
    assert_like_grid_search(KNeighborsClassifier(), grid, *tied, error_score=error_score)


def test_failures_that_stop_the_search(tied):
    model = make_pipeline(PCA(), KNeighborsClassifier())
    with pytest.warns((FitFailedWarning, UserWarning)):
        search = NeighborsSearchCV(model, {"pca__n_components": [9, 2]}).fit(*tied)
    assert search.best_index_ == 1
    for options, message in [
        ({"param_grid": {"pca__n_components": [9]}}, "All the 5 fits failed"),
        ({"param_grid": {"pca__n_components": [9, 2]}, "error_score": "raise"}, "n_components=9"),
        ({"param_grid": {"k": [1]}}, "Invalid parameter 'k'"),
        ({"cv": "all"}, "cv"),
        ({"cv": "loo"}, r"leak, because PCA\(\) learns.*cv=10"),
    ]:
        with pytest.raises(ValueError, match=message):
            NeighborsSearchCV(model, **options).fit(*tied)


@pytest.mark.parametrize(
    ("model", "grid", "scoring", "metric"),
    [
        (KNeighborsClassifier(), {"class_weight": [None, "balanced"]}, None, accuracy_score),
        (
            KNeighborsClassifier(),
            {"tie_break": ["nearest"]},
            "f1_macro",
            lambda *y: f1_score(*y, average="macro"),
        ),
        (
            KNeighborsClassifier(),
            {"class_weight": ["balanced"]},
            "neg_log_loss",
            lambda *y: -log_loss(*y),
        ),
        (KNeighborsRegressor(), {"weights": ["distance", "quadratic"]}, None, r2_score),
        (KNeighborsRegressor(), {"p": [1]}, lambda m, X, y: m.score(X, y), r2_score),
        (LocallyWeightedRegressor(), {"degree": [0, 1]}, None, r2_score),
    ],
)
@pytest.mark.parametrize("stateless_step", [False, True])
def test_leave_one_out_is_the_pooled_score(tied, model, grid, scoring, metric, stateless_step):
    X, y, grid = tied[0][:50], tied[1][:50], {**grid, "n_neighbors": [2, 9, 49]}
    if stateless_step:
        model = Pipeline([("unit", Normalizer()), ("knn", model)])
        grid = {f"knn__{name}": values for name, values in grid.items()}
    search = NeighborsSearchCV(model, grid, cv="loo", scoring=scoring).fit(X, y)
    method = "predict_proba" if scoring == "neg_log_loss" else "predict"
    expected = [
        metric(
            y,
            cross_val_predict(
                clone(model).set_params(**params), X, y, cv=LeaveOneOut(), method=method
            ),
        )
        for params in search.cv_results_["params"]
    ]
    assert search.n_splits_ == 1
    np.testing.assert_allclose(search.cv_results_["split0_test_score"], expected, atol=1e-12)


def test_leave_one_out_refuses_what_it_cannot_leave_out(tied):
    for model in (LocallyWeightedRegressor(robust_iterations=1), Ridge()):
        with pytest.raises(ValueError, match="cv=10"):
            NeighborsSearchCV(model, {}, cv="loo").fit(*tied)


def test_threads_change_no_score(rng):
    X, y = rng.random((6000, 20)), rng.standard_normal(6000)
    one, three = (
        NeighborsSearchCV(KNeighborsRegressor(), {"n_neighbors": range(1, 30)}, n_jobs=n).fit(X, y)
        for n in (1, 3)
    )
    assert (
        one.cv_results_["mean_test_score"].tolist() == three.cv_results_["mean_test_score"].tolist()
    )


def test_with_no_grid_it_finds_that_wine_needs_scaling(capsys):
    X, y = load_wine(return_X_y=True)
    search = NeighborsSearchCV(KNeighborsClassifier(), verbose=True).fit(
        X, y, sample_weight=np.ones(len(y))
    )
    assert search.best_score_ >= 0.94
    assert isinstance(search.best_estimator_[0], StandardScaler)
    assert "100%" in capsys.readouterr().err
    assert pickle.loads(pickle.dumps(search)).score(X, y) >= 0.94


@pytest.mark.parametrize("cv", [5, "loo"])
@pytest.mark.parametrize(
    "model",
    [KNeighborsRegressor(), LocallyWeightedRegressor(), make_pipeline(KNeighborsRegressor())],
    ids=repr,
)
def test_with_no_grid_sorted_rows_do_no_harm(model, cv):
    X = np.linspace(0, 9, 300)[:, None]
    assert NeighborsSearchCV(model, cv=cv).fit(X, np.sin(X[:, 0])).best_score_ > 0.99


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(
    [
        NeighborsSearchCV(model, {"n_neighbors": [1, 3]}, cv=2, error_score="raise")
        for model in (KNeighborsClassifier(), KNeighborsRegressor())
    ],
    expected_failed_checks=lambda _: WEIGHTS_ARE_NOT_REPEATS,
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)
