"""Learnt column scales."""

import numpy as np
import pandas as pd
import pytest
import scipy.optimize
from raw_tables import USEFUL, customers, regression
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import knnrs
from knnrs import FeatureWeighter
from knnrs._learn.scales import Objective


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks([FeatureWeighter(max_iter=2)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("are_classes", [False, True])
def test_the_loss_and_its_gradient_match_numpy(rng, are_classes):
    X, y, point = (
        rng.random((300, 4)),
        rng.integers(3, size=(300, 2)) * 1.0,
        np.array([1, 0.2, 3, 0.5, 7]),
    )
    objective, anchors = Objective(X, y, are_classes, 9, None), np.arange(0, 300, 2)
    lists = objective.lists(anchors, point)

    def expected(point):
        distances = (X[lists] - X[anchors, None]) ** 2 @ point[:-1]
        shares = np.exp(-point[-1] * distances / distances.mean(axis=1, keepdims=True))
        gaps = y[lists] - y[anchors, None]
        fits = np.einsum(
            "ak,ako->ao", shares / shares.sum(axis=1)[:, None], gaps == 0 if are_classes else gaps
        )
        return (np.log(1.05 / (fits + 0.05)) if are_classes else fits**2).sum(axis=1)

    losses, gradient = objective.evaluate(anchors, lists, point)
    np.testing.assert_allclose(losses, expected(point), atol=1e-12)
    slopes = scipy.optimize.approx_fprime(point, lambda point: expected(point).sum(), 1e-7)
    np.testing.assert_allclose(gradient, slopes, 1e-4, 1e-4)


TARGETS = {
    "classes": lambda X, noise: np.where(X[:, 0] * X[:, 1] + 0.05 * noise > 0, "in", "out"),
    "numbers": lambda X, noise: np.sin(2 * X[:, 0]) + X[:, 1] ** 2 + 0.1 * noise,
    "whole numbers": lambda X, noise: np.round(300 * (X[:, 0] - X[:, 1]) + 20 * noise),
    "two outputs": lambda X, noise: X[:, :2] * [1e-6, 1e6],
}


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("n", [600, 4000])
def test_useless_columns_in_any_units_get_exactly_0(rng, target, n):
    X = rng.uniform(-1, 1, (n + 1000, 10))
    y = TARGETS[target](X, rng.standard_normal(len(X)))
    scaled = X * 10.0 ** rng.uniform(-6, 6, 10) + rng.uniform(0, 100, 10)
    scaled[:, -1] = 7
    last = knnrs.KNeighborsClassifier() if target == "classes" else knnrs.KNeighborsRegressor()
    clean = last.fit(X[:n, :2], y[:n]).score(X[n:, :2], y[n:])
    model = make_pipeline(FeatureWeighter(), last).fit(scaled[:n], y[:n])
    assert model[0].get_support(indices=True).tolist() == [0, 1]
    assert not model[0].weights_[2:].any()
    assert model.score(scaled[n:], y[n:]) > clean - 0.015


@pytest.mark.parametrize("seed", range(3))
def test_a_lone_useful_column_survives_heavy_noise(seed):
    rng = np.random.default_rng(seed)
    X = rng.random((8000, 4))
    assert (
        FeatureWeighter()
        .fit(X, X[:, 2] + 0.5 * rng.standard_normal(8000))
        .feature_importances_.argmax()
        == 2
    )


def test_a_column_that_matters_more_gets_more_weight(rng):
    X = rng.random((2000, 2))
    strong, weak = FeatureWeighter().fit(X, 5 * X[:, 0] + X[:, 1]).weights_
    assert 2 < strong / weak < 12


def test_frames_names_and_the_way_back(rng):
    X = pd.DataFrame(rng.random((400, 3)), columns=["a", "noise", "b"])
    model = FeatureWeighter().set_output(transform="pandas").fit(X, X["a"] > X["b"])
    pd.testing.assert_frame_equal(model.transform(X), (X * model.weights_)[["a", "b"]])
    np.testing.assert_allclose(
        model.inverse_transform(model.transform(X).to_numpy()), X * [1, 0, 1]
    )


def test_the_same_seed_gives_the_same_scales_on_any_threads(rng):
    X = rng.random((3000, 5))
    one, three = (
        FeatureWeighter(max_samples=1000, n_jobs=n).fit(X, X[:, 0] * X[:, 1]) for n in (1, 3)
    )
    np.testing.assert_array_equal(one.weights_, three.weights_)


@pytest.mark.parametrize(
    ("X", "message"),
    [([[1, 2], [1, 2]], "constant"), ([[1, 2], [1, np.inf], [1, 3]], "row 1, column 1")],
)
def test_bad_rows(X, message):
    with pytest.raises(ValueError, match=message):
        FeatureWeighter().fit(X, np.arange(len(X)))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("fault", ["cell", "fill values", "target", "copies"])
def test_a_fault_in_the_training_rows_leaves_the_useful_column(seed, fault):
    rng = np.random.default_rng(seed)
    X, Q = rng.standard_normal((2, 600, 4))
    y = X[:, 0] + 0.1 * rng.standard_normal(600) if fault == "target" else 1 * (X[:, 0] > 0)
    if fault == "target":
        y[7] += 1000
    elif fault == "copies":
        X, y = X.repeat(8, axis=0), y.repeat(8)
    else:
        X[: 1 if fault == "cell" else 150, 0] = [-9999, 9.97e36][seed % 2]
    weighter = knnrs.FeatureWeighter().fit(X, y)
    model = knnrs.KNeighborsClassifier().fit(weighter.transform(X), y > 0)
    assert weighter.get_support()[0]
    assert model.score(weighter.transform(Q), Q[:, 0] > 0) > 0.95


@pytest.mark.parametrize("cell", [np.nan, "text", np.datetime64("2020")])
def test_its_advice_names_no_metric(cell):
    with pytest.raises((TypeError, ValueError), match="no usable column") as caught:
        knnrs.FeatureWeighter().fit([[cell], [cell]], [0, 1])
    assert "metric" not in str(caught.value)


def test_a_raw_frame():
    (X, y), (Q, truth) = regression(1500), customers(1000, 1)
    model = make_pipeline(knnrs.FeatureWeighter(), knnrs.KNeighborsRegressor(10)).fit(X, y)
    shares = dict(zip(X, model[0].feature_importances_, strict=True))
    assert sum(shares[name] for name in USEFUL) > 0.9
    assert {"age", "city=Oslo", "time hour"} <= set(model[0].get_feature_names_out())
    assert model.score(Q, truth) > 0.8
