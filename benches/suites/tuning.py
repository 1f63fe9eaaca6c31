"""Cross-validation and learnt feature weights."""

import tempfile
from functools import partial

import numpy as np
import public_data
import sklearn.neighbors
from harness import Contest, Row
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline

import knnrs

GRID = {"n_neighbors": list(range(1, 31)), "weights": ["uniform", "distance"]}


def synthetic(n, d):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, d))
    return X, 1 * (X[:, 0] * X[:, 1] + X[:, 2] + 0.3 * rng.standard_normal(n) > 0)


def shuffled(load):
    X, y = load()
    order = np.random.default_rng(0).permutation(len(X))
    return X[order], y[order]


def grid_search(load, estimator, scoring, tolerance):
    """`tolerance` allows for the rows that the two libraries pick among equally distant ones."""
    X, y = load()
    theirs = getattr(sklearn.neighbors, estimator)

    def cached():
        graph = sklearn.neighbors.KNeighborsTransformer(n_neighbors=30)
        with tempfile.TemporaryDirectory() as folder:
            model = Pipeline(
                [("graph", graph), ("last", theirs(metric="precomputed"))], memory=folder
            )
            grid = {f"last__{name}": values for name, values in GRID.items()}
            return GridSearchCV(model, grid, scoring=scoring, n_jobs=-1).fit(X, y)

    def check(ours, peers):
        scores = (search.cv_results_["mean_test_score"] for search in (ours, peers["GridSearchCV"]))
        np.testing.assert_allclose(*scores, atol=tolerance)

    return Contest(
        lambda: knnrs.NeighborsSearchCV(getattr(knnrs, estimator)(), GRID, scoring=scoring).fit(
            X, y
        ),
        {
            "GridSearchCV": lambda: GridSearchCV(theirs(), GRID, scoring=scoring, n_jobs=-1).fit(
                X, y
            )
        },
        check,
        {} if scoring else {"cached KNeighborsTransformer": cached},
    )


def leave_one_out(estimator):
    X, y = synthetic(1_000_000, 3)
    model = getattr(knnrs, estimator)()
    search = knnrs.NeighborsSearchCV(model, {"n_neighbors": range(1, 101)}, cv="loo", refit=False)

    def check(ours, _):
        expected = model.set_params(n_neighbors=37).fit(X, y).score(None, y)
        np.testing.assert_allclose(ours.cv_results_["mean_test_score"][36], expected)

    return Contest(
        partial(search.fit, X, y), {"one search": lambda: knnrs.KDTree(X).query(None, 100)}, check
    )


def feature_weights():
    X, y = synthetic(100_000, 30)
    nca = sklearn.neighbors.NeighborhoodComponentsAnalysis(random_state=0)
    return Contest(
        partial(knnrs.FeatureWeighter().fit, X, y),
        {"NCA on 10000x30": partial(nca.fit, X[:10_000], y[:10_000])},
        lambda ours, _: np.testing.assert_array_equal(ours.get_support(indices=True), [0, 1, 2]),
    )


def rows():
    classifier, regressor = "KNeighborsClassifier", "KNeighborsRegressor"
    for name, load, estimator, scoring, tolerance in [
        ("normal 20000x16", partial(synthetic, 20_000, 16), classifier, None, 1e-12),
        ("letter", public_data.letter, classifier, None, 0.005),
        ("diamonds", partial(shuffled, public_data.diamonds), regressor, None, 0.005),
    ]:
        yield Row(
            f"grid search: {name}", 100, partial(grid_search, load, estimator, scoring, tolerance)
        )
    other_scorer = partial(grid_search, public_data.letter, classifier, "f1_macro", 0.005)
    yield Row("grid search: letter, f1_macro", 2, other_scorer)
    for estimator in (classifier, regressor):
        name = f"leave-one-out: normal 1000000x3, k=1..100, {estimator}"
        yield Row(name, 1 / 2, partial(leave_one_out, estimator))
    yield Row("feature weights: normal 100000x30", 1, feature_weights)
