"""The automatic models and `MetricLearner`, on raw tables."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from raw_tables import USEFUL, classification, customers, regression, visits
from reference import WEIGHTS_ARE_NOT_REPEATS
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import knnrs

Classifier, Regressor = knnrs.AutoNeighborsClassifier, knnrs.AutoNeighborsRegressor
LEARNERS = [Classifier, Regressor, knnrs.MetricLearner]


@pytest.fixture(scope="module")
def regressor():
    return Regressor().fit(*regression(2000))


@pytest.fixture(scope="module")
def classifier():
    return Classifier().fit(*classification(2000))


def rms(errors):
    return np.sqrt(np.mean(errors**2))


def test_it_is_as_accurate_as_boosting_that_is_told_the_hour(regressor):
    def prepared(frame):
        own = {"time": frame["time"].dt.hour, "city": frame["city"].astype("category")}
        return frame.drop(columns="id").assign(**own)

    (X, y), (Q, truth) = regression(2000), customers(2000, 1)
    boosting = HistGradientBoostingRegressor(random_state=0).fit(prepared(X), y)
    assert rms(regressor.predict(Q) - truth) < 1.05 * rms(boosting.predict(prepared(Q)) - truth)


@pytest.mark.parametrize("name", ["regressor", "classifier"])
def test_the_useful_columns_get_the_importance(name, request):
    model = request.getfixturevalue(name)
    shares = pd.Series(model.feature_importances_, model.feature_names_in_)
    assert shares.sum() == pytest.approx(1)
    assert shares[USEFUL].sum() > 0.9
    assert shares[["id", "constant"]].tolist() == [0, 0]


def test_probabilities_are_calibrated_and_never_0(classifier):
    Q, y = classification(8000, 1)
    shares, truth = classifier.predict_proba(Q), y[:, None] == classifier.classes_
    assert shares.min() > 0
    np.testing.assert_allclose(shares.sum(axis=1), 1)
    bins = (shares * 5).astype(int)
    assert max(abs((shares - truth)[bins == each].mean()) for each in range(5)) < 0.05


@pytest.mark.parametrize("coverage", [0.8, 0.95])
def test_intervals_and_sets_cover_fresh_rows(regressor, classifier, coverage):
    Q, y = regression(8000, 1)
    low, high = regressor.predict_interval(Q, coverage)
    assert np.mean((low <= y) & (y <= high)) == pytest.approx(coverage, abs=0.025)
    Q, y = classification(8000, 1)
    held = classifier.predict_set(Q, coverage)[y[:, None] == classifier.classes_]
    assert held.mean() == pytest.approx(coverage, abs=0.025)


def test_new_groups_are_covered():
    (X, y, groups), (Q, truth, _) = visits(1200), visits(3000, 1)
    low, high = (model := Regressor().fit(X, y, groups=groups)).predict_interval(Q)
    assert np.mean((low <= truth) & (truth <= high)) == pytest.approx(0.9, abs=0.025)
    assert r2_score(y, model.predict(None)) == pytest.approx(model.score(Q, truth), abs=0.06)
    assert (groups[model.kneighbors(None, 3, False)] != groups[:, None]).all()
    sets = Classifier().fit(X, y > 0, groups=groups).predict_set(Q)
    assert sets[np.arange(len(Q)), (truth > 0) * 1].mean() == pytest.approx(0.9, abs=0.025)


def test_the_weights_give_the_predictions(regressor, classifier):
    Q, y = classification(50, 1)[0], classification(2000)[1]
    for queries in (Q, None):
        weights = classifier.neighbor_weights(queries)
        shares = weights @ (y[:, None] == classifier.classes_)
        np.testing.assert_allclose(shares, classifier.predict_proba(queries), atol=1e-12)
    assert not weights.diagonal().any()
    found, (X, y) = regressor.explain(Q.iloc[3]), regression(2000)
    assert found.prediction == pytest.approx(regressor.predict(Q)[3])
    assert found.prediction == pytest.approx(found.weights @ (found.targets + found.adjustments))
    np.testing.assert_array_equal(found.targets, y[found.rows])
    np.testing.assert_array_equal(found.labels, X.index[found.rows])
    np.testing.assert_allclose(
        regressor.neighbor_weights(Q).toarray()[3, found.rows], found.weights
    )
    np.testing.assert_allclose(found.shares.sum(axis=1), 1)


@pytest.mark.parametrize("Learner", LEARNERS)
def test_a_seed_fixes_the_result_on_any_threads_and_in_polars(Learner):
    X, y = (regression if Learner is Regressor else classification)(300)
    X = X.drop(columns="shop")
    polars = pl.DataFrame(
        {name: X[name].to_numpy("M8[ms]") if name == "time" else X[name].tolist() for name in X}
    )
    method = next(
        name for name in ("transform", "predict_proba", "predict") if hasattr(Learner, name)
    )

    def result(table, **options):
        return getattr(Learner(**options).fit(table, y), method)(table)

    first = result(X, n_jobs=1)
    np.testing.assert_array_equal(result(polars, n_jobs=2), first)
    assert not np.array_equal(result(X, random_state=1), first)


def test_unseen_and_wild_values_get_ordinary_predictions(regressor):
    Q, y = regression(200, 1)
    untidy = [{"city": "Kyiv"}, {"city": None}, {"age": 1e300}, {"age": -np.inf}, {"time": pd.NaT}]
    for change in untidy:
        assert np.abs(regressor.predict(Q.assign(**change)) - y.mean()).max() < np.ptp(y)
    assert rms(regressor.predict(Q.assign(pay=1e30)) - y) < 1.1 * rms(regressor.predict(Q) - y)


def test_fill_values_and_copies_cost_little(regressor):
    (X, y), (Q, truth) = regression(2000), customers(2000, 1)
    clean = rms(regressor.predict(Q) - truth)
    filled = Regressor().fit(X.fillna({"age": -9999}).assign(pay=np.r_[1e38, X["pay"][1:]]), y)
    assert rms(filled.predict(Q.fillna({"age": -9999})) - truth) < 1.15 * clean
    repeated = Regressor().fit(pd.concat([X] * 3), np.tile(y, 3))
    assert rms(repeated.predict(Q) - truth) < 1.1 * clean


def test_a_row_of_weight_0_takes_no_part():
    (X, y), (Q, truth) = regression(600), customers(500, 1)
    weights = np.arange(600) % 2
    model = Regressor().fit(X, np.where(weights, y, 1e6), weights)
    assert not model.neighbor_weights(Q)[:, ::2].count_nonzero()
    assert model.score(Q, truth) > 0.6


def test_weights_tilt_the_vote(rng):
    X, y = rng.random((600, 2)), np.arange(600) % 2
    shares = Classifier().fit(X, y, 1 + 3 * y).predict_proba(rng.random((200, 2)))
    assert shares[:, 1].mean() == pytest.approx(0.8, abs=0.05)


def test_thousands_of_levels(rng):
    effects, levels = rng.standard_normal(2000), rng.integers(2000, size=14_000)
    X = pd.DataFrame({"shop": levels.astype(str), "noise": rng.random(len(levels))})
    y = effects[levels] + 0.3 * rng.standard_normal(len(levels))
    assert Regressor().fit(X[:12_000], y[:12_000]).score(X[12_000:], y[12_000:]) > 0.75


def test_a_rare_class_is_found_and_one_of_a_single_row_is_known(rng):
    X, Q = rng.standard_normal((2, 6000, 8))
    y = np.where(X[:, 0] + X[:, 1] > 3.6, "rare", "usual")
    y[0] = "lone"
    shares = Classifier().fit(X, y).predict_proba(Q)
    assert shares.min() > 0
    assert roc_auc_score(Q[:, 0] + Q[:, 1] > 3.6, shares[:, 1]) > 0.93


def test_30_rows(rng):
    X, Q = rng.standard_normal((30, 3)), rng.standard_normal((500, 3))
    assert Regressor().fit(X, X[:, 0]).score(Q, Q[:, 0]) > 0.7
    assert Classifier().fit(X, X[:, 0] > 0).score(Q, Q[:, 0] > 0) > 0.8


def test_several_outputs(rng):
    X, Q = rng.random((2, 800, 4))
    y, truth = (np.column_stack([1e6 * own[:, 0], np.sin(6 * own[:, 1])]) for own in (X, Q))
    assert (model := Regressor().fit(X, y)).score(Q, truth) > 0.97
    assert model.explain(Q[0], output=1).prediction == pytest.approx(model.predict(Q)[0, 1])
    with pytest.raises(ValueError, match="MultiOutputClassifier"):
        Classifier().fit(X, y > 0.5)


def test_one_class_and_a_constant_target():
    X = customers(60)[0]
    assert Classifier().fit(X, ["only"] * 60).predict_proba(X) == pytest.approx(1)
    np.testing.assert_allclose(Regressor().fit(X, np.full(60, 2.5)).predict(X), 2.5, 1e-6)


@pytest.mark.parametrize("Learner", [*LEARNERS, knnrs.FeatureWeighter])
def test_bad_input_is_named_and_keeps_the_model(Learner):
    X, y = customers(60)[0], np.arange(60) % 2
    before = (model := Learner().fit(X, y)).feature_importances_
    for table, targets, message in [
        (X[["id", "constant"]], y, "no usable column.*free text"),
        (X, np.where(y, y, np.nan), "NaN|missing"),
        (X, y[:-1], "59"),
        (X[:1], y[:1], "1 sample"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(table, targets)
    assert model.feature_importances_ is before
    method = getattr(model, "transform", None) or model.predict
    with pytest.raises(ValueError, match="same order"):
        method(X[X.columns[::-1]])
    with pytest.raises((TypeError, ValueError), match="age"):
        method(X.assign(age="old"))


def test_numbers_that_were_read_as_text_are_pointed_out():
    X, y = regression(100)
    with pytest.warns(UserWarning, match="'pay' holds numbers or dates as text"):
        Regressor().fit(X.astype({"pay": str}), y)


def test_a_bar_is_shown_only_if_asked_for(capsys):
    Regressor().fit(*regression(50))
    assert not capsys.readouterr().err
    Regressor(verbose=True).fit(*regression(50))
    assert "100%" in capsys.readouterr().err


@pytest.mark.parametrize("n_components", [None, 3, 40])
def test_the_learnt_distance_serves_a_plain_estimator(n_components):
    learner, (Q, truth) = knnrs.MetricLearner(n_components), customers(1000, 1)
    model = make_pipeline(learner, knnrs.KNeighborsRegressor(15)).fit(*regression(1500))
    assert model.score(Q, truth) > 0.85
    width = len(learner.get_feature_names_out())
    assert learner.transform(Q).shape == (1000, width) == (1000, n_components or width)


def test_every_instruction_set_learns_as_well(run_python):
    code = """
        from raw_tables import customers, regression
        print(knnrs.AutoNeighborsRegressor().fit(*regression(600)).score(*customers(600, 1)))
    """
    scores = [float(run_python(code, KNNRS_SIMD=level)) for level in knnrs.simd_levels()]
    assert min(scores) > max(0.8, max(scores) - 0.02)


@parametrize_with_checks(
    [Learner() for Learner in LEARNERS] + [knnrs.NeighborhoodComponentsAnalysis()],
    expected_failed_checks=lambda _: WEIGHTS_ARE_NOT_REPEATS,
)
@pytest.mark.filterwarnings("ignore")
def test_estimator_checks(estimator, check):
    check(estimator)
