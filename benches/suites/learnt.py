"""The automatic models against gradient boosting, and NCA against scikit-learn's."""

import time
from functools import partial

import numpy as np
import public_data
import sklearn.neighbors
from harness import SETTLE_SECONDS, Contest, Report, Row, best_time, show_seconds
from scipy.stats import gmean
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.model_selection import ParameterGrid
from sklearn.preprocessing import scale

import knnrs

MOST_ROWS = 16_000
MEAN_ERROR, WORST_ERROR, FIT_TIME, FREE_SECONDS, PREDICT_TIME = 0.96, 1.10, 10, 2, 3
BOOSTING_GRID = {"max_leaf_nodes": [4, 12, 40], "min_samples_leaf": [5, 30]}


def seeds(y):
    """One for each split. A small table gets more, because each has so few test rows."""
    return range(np.clip(3000 // len(y), 3, 12))


def split(X, y, seed):
    rows = np.random.default_rng(seed).permutation(len(y))[:MOST_ROWS]
    test, train = rows[: len(rows) // 4], rows[len(rows) // 4 :]
    return (X.iloc[train], y[train]), (X.iloc[test], y[test])


def for_boosting(X):
    """It takes text only as categories, and at most 255 of those, and takes no dates."""
    X = X.copy()
    for name, column in X.items():
        if column.dtype.kind == "M":
            X[name] = column.astype("int64")
        elif column.dtype.kind not in "biuf":
            column = column.astype("category")
            X[name] = column if len(column.cat.categories) <= 255 else column.cat.codes
    return X


def rivals(y):
    """Our model and default boosting, for this kind of target."""
    if y.dtype.kind == "U":
        return knnrs.AutoNeighborsClassifier(), HistGradientBoostingClassifier(random_state=0)
    return knnrs.AutoNeighborsRegressor(), HistGradientBoostingRegressor(random_state=0)


def predict(model, X):
    return getattr(model, "predict_proba", model.predict)(X)


def error(model, predictions, y):
    """The root of the mean squared error, or of the Brier score."""
    if predictions.ndim == 1:
        return np.sqrt(np.mean((predictions - y) ** 2))
    unseen = ~np.isin(y, model.classes_)
    return np.sqrt(np.mean(((predictions - (y[:, None] == model.classes_)) ** 2).sum(1) + unseen))


def measure(model, train, test):
    """The error, and the times of the fit and of the prediction."""
    time.sleep(SETTLE_SECONDS)
    start = time.perf_counter()
    model.fit(*train)
    fit = time.perf_counter() - start
    seconds, predictions = best_time(partial(predict, model, test[0]))
    return error(model, predictions, test[1]), fit, seconds


def tuned_error(boosting, train, test):
    """The setting and the number of trees are chosen on a quarter of the training rows."""
    inner, (X, y) = split(*train, 0)
    best = clone(boosting).set_params(learning_rate=0.06, max_features=0.5, early_stopping=False)
    # Each class gets trees of its own.
    trials, trees = [], 200 if y.dtype.kind == "U" and len(set(y)) > 10 else 600
    for setting in ParameterGrid(BOOSTING_GRID):
        model = clone(best).set_params(**setting, max_iter=trees).fit(*inner)
        stages = getattr(model, "staged_predict_proba", model.staged_predict)(X)
        errors = [error(model, predictions, y) for predictions in stages]
        trials.append((min(errors), {**setting, "max_iter": 1 + int(np.argmin(errors))}))
    best.set_params(**min(trials, key=lambda trial: trial[0])[1]).fit(*train)
    return error(best, predict(best, test[0]), test[1])


def compare(name, with_tuning):
    """Over default boosting's: our error, tuned boosting's, and our two times. Then our fit's."""
    X, y = public_data.table(name)
    (ours, boosting), numeric, tuned = rivals(y), for_boosting(X), np.nan
    own = np.array([measure(ours, *split(X, y, seed)) for seed in seeds(y)])
    theirs = np.array([measure(boosting, *split(numeric, y, seed)) for seed in seeds(y)])
    if with_tuning:
        tuned = tuned_error(boosting, *split(numeric, y, 0)) / theirs[0, 0]
    times = np.median(own, axis=0)[1:] / np.median(theirs, axis=0)[1:]
    return gmean(own[:, 0] / theirs[:, 0]), tuned, *times, np.median(own[:, 1])


def accuracy(names, with_tuning=True):
    print("\n| table | error | tuned boosting's | fit | fit time | predict time |")
    print("|---" * 6 + "|")
    errors, all_met = [], True
    for name in names:
        ours, tuned, fit, predicting, seconds = compare(name, with_tuning)
        met = (
            ours <= WORST_ERROR,
            fit <= FIT_TIME or seconds <= FREE_SECONDS,
            predicting <= PREDICT_TIME,
        )
        marks, all_met = ["" if each else " MISSED" for each in met], all_met and all(met)
        print(
            f"| {name} | {ours:.2f}{marks[0]} | {tuned:.2f} | {show_seconds(seconds)} "
            f"| {fit:.1f}x{marks[1]} | {predicting:.1f}x{marks[2]} |",
            flush=True,
        )
        errors.append((ours, tuned))
    ours, tuned = gmean(errors)
    mark = "" if ours <= MEAN_ERROR else " MISSED"
    print(f"| geometric mean | **{ours:.3f}**{mark} | {tuned:.3f} | | | |")
    return all_met and ours <= MEAN_ERROR


def components(name, n_components):
    X, y = public_data.table(name)
    X, y, options = scale(X[:5000].astype(float)), y[:5000], {"max_iter": 10, "random_state": 0}

    def check(ours, peers):
        np.testing.assert_allclose(ours.components_, peers["scikit-learn"].components_, atol=1e-4)

    ours, theirs = (
        module.NeighborhoodComponentsAnalysis(n_components, **options)
        for module in (knnrs, sklearn.neighbors)
    )
    return Contest(partial(ours.fit, X, y), {"scikit-learn": partial(theirs.fit, X, y)}, check)


def rows():
    for name, count in [("letter", 2), ("letter", None), ("satellite", None), ("satellite", 5)]:
        yield Row(
            f"NCA: 5000 rows of {name}, n_components={count}", 10, partial(components, name, count)
        )
    yield Report(
        "accuracy: tables that settings were chosen on", partial(accuracy, public_data.TABLES)
    )
    yield Report("accuracy: unseen tables", partial(accuracy, public_data.UNSEEN_TABLES))
