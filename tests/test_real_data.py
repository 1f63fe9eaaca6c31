"""Published results, and promises about public data sets. These download their data."""

import itertools
import runpy
from pathlib import Path

import numpy as np
import public_data
import pytest
import sklearn.neighbors
import workloads
from hard_data import COPIES, with_copies
from scipy.stats import gmean
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import GridSearchCV, GroupKFold, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from suites import learnt

import knnrs

pytestmark = pytest.mark.realdata


@pytest.mark.parametrize(("k", "right"), [(1, 126), (3, 134)])
def test_smarket(k, right):
    """James, Witten, Hastie and Tibshirani, An Introduction to Statistical Learning."""
    frame, y = public_data.smarket()
    X, train = frame[["Lag1", "Lag2"]], frame["Year"].to_numpy() < 2005
    predictions = knnrs.KNeighborsClassifier(k).fit(X[train], y[train]).predict(X[~train])
    assert (len(predictions), np.sum(predictions == y[~train])) == (252, right)


@pytest.mark.parametrize(("p", "accuracy", "compared"), [(1, 0.854, 300), (2, 0.852, 10_000)])
def test_standardised_fashion_mnist(p, accuracy, compared):
    """Xiao, Rasul and Vollgraf 2017, table 3."""
    X, y = public_data.fashion_mnist()
    X = StandardScaler().fit(X[:60_000]).transform(X)
    ours, theirs = (
        module.KNeighborsClassifier(5, weights="distance", p=p).fit(X[:60_000], y[:60_000])
        for module in (knnrs, sklearn.neighbors)
    )
    predictions = ours.predict(X[60_000:])
    assert np.mean(predictions == y[60_000:]) == pytest.approx(accuracy, abs=0.01)
    np.testing.assert_array_equal(predictions[:compared], theirs.predict(X[60_000:][:compared]))


def test_raw_fashion_mnist_agrees_with_scikit_learn_wherever_no_distances_tie():
    X, y = public_data.fashion_mnist()
    ours = knnrs.KNeighborsClassifier().fit(X[:60_000], y[:60_000])
    theirs = sklearn.neighbors.KNeighborsClassifier().fit(X[:60_000] * 1.0, y[:60_000])
    distances = ours.kneighbors(X[60_000:], 6)[0]
    untied = distances[:, 4] < distances[:, 5]
    assert untied.sum() > 9990
    np.testing.assert_array_equal(
        ours.predict(X[60_000:])[untied], theirs.predict(X[60_000:] * 1.0)[untied]
    )


def test_lowess_on_cars_as_in_r():
    model = knnrs.LocallyWeightedRegressor(span=2 / 3, robust_iterations=3).fit(*public_data.cars())
    expected = [4.965459, 21.280313, 36.757728, 56.491224, 84.328698]
    np.testing.assert_allclose(model.predict([[4], [10], [15], [20], [25]]), expected, atol=1e-6)


@pytest.fixture(params=[0, 1, 2])
def diamonds(request):
    X, Q, y, truth = train_test_split(*public_data.diamonds(), random_state=request.param)
    scaler = StandardScaler().fit(X)
    return scaler.transform(X), y, scaler.transform(Q), truth


@pytest.mark.parametrize("k", [5, 30])
def test_intervals_on_diamonds_cover_every_decile(diamonds, k):
    X, y, Q, truth = diamonds
    model = knnrs.KNeighborsRegressor(k).fit(X, y)
    low, high = model.predict_interval(Q)
    covered = (low <= truth) & (truth <= high)
    assert 0.88 <= covered.mean() <= 0.92
    assert min(map(np.mean, np.array_split(covered[np.argsort(model.predict(Q))], 10))) >= 0.85


def test_default_local_regression_on_diamonds_rivals_tuned_neighbours(diamonds):
    X, y, Q, truth = diamonds
    grid = {"n_neighbors": [10, 20, 30, 50, 80], "weights": ["uniform", "distance", "tricube"]}
    tuned = GridSearchCV(knnrs.KNeighborsRegressor(), grid).fit(X, y)
    assert knnrs.LocallyWeightedRegressor().fit(X, y).score(Q, truth) > tuned.score(Q, truth) - 0.02


def test_balanced_weights_rescue_the_rare_classes_of_shuttle():
    X, y = public_data.shuttle()
    plain, balanced = (
        balanced_accuracy_score(y[43_500:], model.fit(X[:43_500], y[:43_500]).predict(X[43_500:]))
        for model in (knnrs.KNeighborsClassifier(100, class_weight=w) for w in (None, "balanced"))
    )
    assert balanced > plain + 0.2


def test_the_automatic_search_on_diamonds_in_their_sorted_order():
    search = knnrs.NeighborsSearchCV(knnrs.KNeighborsRegressor()).fit(*public_data.diamonds())
    assert search.best_score_ >= 0.87


@pytest.mark.parametrize(
    ("load", "kind"),
    [
        (public_data.letter, knnrs.KNeighborsClassifier),
        (public_data.diamonds, knnrs.KNeighborsRegressor),
    ],
)
def test_feature_weights_see_through_added_noise(rng, load, kind):
    X, y = load()
    noisy = np.hstack([X, 1000 * rng.standard_normal(X.shape)])
    train, test = train_test_split(np.arange(len(X)), random_state=0)
    clean = max(
        kind().fit(rows[train], y[train]).score(rows[test], y[test])
        for rows in (X, StandardScaler().fit_transform(X))
    )
    model = make_pipeline(knnrs.FeatureWeighter(), kind()).fit(noisy[train], y[train])
    assert not model[0].weights_[X.shape[1] :].any()
    assert model.score(noisy[test], y[test]) >= clean - 0.01


@pytest.mark.parametrize("data", ["fashion", "minilm", "descriptors"])
def test_the_promised_recall_holds_on_held_out_queries(data):
    X, Q = workloads.load(data, None, 3000, shuffled=True)
    metric = "cosine" if data == "minilm" else "euclidean"
    truth = knnrs.BruteForce(X, metric=metric).query(Q, 100)[0]
    for kind, recall in itertools.product((knnrs.LSH, knnrs.KDForest), (0.8, 0.9, 0.95, 0.99)):
        index = kind(X, metric=metric, recall=recall)
        for k in (1, 10, 40, 100):
            assert np.mean(index.query(Q, k)[0] <= truth[:, [k - 1]]) >= recall - 0.01, (index, k)


@pytest.mark.parametrize("mix", COPIES)
def test_the_promised_recall_holds_on_embeddings_with_copies(mix, rng):
    Q, originals = np.split(rng.permutation(public_data.gloss_embeddings()[0])[:60_000], [3000])
    X = with_copies(mix, originals, rng)
    truth = knnrs.BruteForce(X).query(Q, 30)[0]
    for kind in (knnrs.LSH, knnrs.KDForest):
        index = kind(X)
        found = {k: np.mean(index.query(Q, k)[0] <= truth[:, [k - 1]]) for k in (1, 10, 30)}
        # Below 1, so that exact search can't pass.
        assert all(0.89 <= recall < 0.999 for recall in found.values()), (index, found)
        assert index.recall_ <= found[10] + 0.02


@pytest.mark.parametrize(
    ("example", "least"),
    [("mixed_table", 0.76), ("text", 0.6), ("histograms", 0.75), ("dimension", 0.79)],
)
def test_the_examples_classify_well(example, least):
    scores = runpy.run_path(Path(__file__).parents[1] / "examples" / f"{example}.py")["scores"]
    assert min(scores.values()) > least


def test_shrinking_local_fits_keeps_their_accuracy_on_diamonds():
    """Some stones have a size of 0 or a typing error, and their plain fits are wild."""
    X, y = public_data.diamonds()
    X, Q, y, truth = train_test_split(StandardScaler().fit_transform(X), y, random_state=0)
    model = knnrs.LocallyWeightedRegressor(30).fit(X, y)
    shrunk = model.score(Q, truth)
    assert shrunk > 0.84
    assert shrunk > model.set_params(extrapolate=True).score(Q, truth)


def are_covered(model, Q, truth):
    if hasattr(model, "classes_"):
        return [*(model.predict_set(Q) & (truth[:, None] == model.classes_)).any(axis=1)]
    low, high = model.predict_interval(Q)
    return [*(low <= truth) & (truth <= high)]


@pytest.mark.parametrize(
    "tables", [public_data.TABLES, public_data.UNSEEN_TABLES], ids=["first", "unseen"]
)
def test_the_automatic_models_match_boosting_and_cover(tables):
    errors, covered = [], []
    for name in tables:
        X, y = public_data.table(name)
        (ours, boosting), numeric = learnt.rivals(y), learnt.for_boosting(X)
        ratios, hits = [], []
        for seed in learnt.seeds(y):
            (train, (Q, truth)), (plain, (P, _)) = (
                learnt.split(own, y, seed) for own in (X, numeric)
            )
            own = learnt.error(ours.fit(*train), learnt.predict(ours, Q), truth)
            ratios.append(
                own / learnt.error(boosting.fit(*plain), learnt.predict(boosting, P), truth)
            )
            hits += are_covered(ours, Q, truth)
        if abs(np.mean(hits) - 0.9) >= 0.02 and len(y) > 1000:
            # Among so many tables one will stray by chance, so it gets more splits.
            for train, test in (learnt.split(X, y, seed) for seed in range(100, 109)):
                hits += are_covered(ours.fit(*train), *test)
        errors.append(gmean(ratios))
        covered.append(np.mean(hits))
        # A small table's own test rows are too few to measure 0.02.
        assert abs(covered[-1] - 0.9) < max(0.02, 0.9 / np.sqrt(len(hits))), name
    assert gmean(errors) <= learnt.MEAN_ERROR
    assert max(errors) <= learnt.WORST_ERROR
    assert np.mean(covered) == pytest.approx(0.9, abs=0.01)


@pytest.mark.parametrize(("name", "group"), [("males", "nr"), ("nox", "julday")])
def test_intervals_cover_new_people_and_days(name, group):
    X, y = public_data.table(name)
    groups, hits = X.pop(group).to_numpy(), []
    for train, test in GroupKFold(5, shuffle=True, random_state=0).split(X, y, groups):
        model = knnrs.AutoNeighborsRegressor().fit(X.iloc[train], y[train], groups=groups[train])
        low, high = model.predict_interval(X.iloc[test])
        hits += [*(low <= y[test]) & (y[test] <= high)]
    assert np.mean(hits) == pytest.approx(0.9, abs=0.02)
