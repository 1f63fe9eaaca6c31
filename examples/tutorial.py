"""The figures and numbers of docs/tutorial.md.

`python examples/tutorial.py [STEP ...]` runs some steps, or all, and writes their pictures to
docs/images. It needs the "plot" extra, pandas and Pillow. "edges" fetches a public data set.
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from PIL import Image
from sklearn.datasets import load_digits, load_wine, make_moons
from sklearn.model_selection import cross_val_score, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import knnrs

IMAGES = Path(__file__).parents[1] / "docs" / "images"


def panels(count, height=3.3, **options):
    size = (9.6 if count > 1 else 6.4, height)
    return plt.subplots(1, count, figsize=size, layout="constrained", **options)


def fitting():
    """Over- and underfitting as k grows."""
    X, y = make_moons(200, noise=0.3, random_state=0)
    X_test, y_test = make_moons(5000, noise=0.3, random_state=1)
    figure, axes = panels(3, sharey=True)
    scores = {}
    for k, ax in zip([1, 15, 150], axes, strict=True):
        model = knnrs.KNeighborsClassifier(k).fit(X, y)
        scores[f"train, k = {k}"] = train = model.score(X, y)
        scores[f"test, k = {k}"] = test = model.score(X_test, y_test)
        knnrs.plot.decision_boundary(model, X, y, ax=ax)
        ax.set_title(f"k = {k}: train {train:.2f}, test {test:.2f}")
        ax.label_outer()
    return figure, scores


def kernels():
    """The same 25 neighbours under three kernels."""
    rng = np.random.default_rng(0)
    X, X_test = rng.uniform(0, 10, (120, 1)), np.linspace(0, 10, 1000)[:, None]
    y = rng.normal(np.sin(X[:, 0]), 0.3)
    figure, axes = panels(3, sharey=True)
    errors = {}
    for weights, ax in zip(["uniform", "distance", "tricube"], axes, strict=True):
        model = knnrs.KNeighborsRegressor(25, weights=weights).fit(X, y)
        errors[weights] = np.sqrt(np.mean((model.predict(X_test) - np.sin(X_test[:, 0])) ** 2))
        knnrs.plot.regression(model, X, y, ax=ax)
        ax.set(title=f"{weights}: error {errors[weights]:.2f}", ylim=(-2.6, 2))
        ax.label_outer()
    return figure, errors


def edges(data=None):
    """A local mean against a local line, where the rows end."""
    if data is None:
        from public_data import mcycle

        data = mcycle()
    X, y = data
    figure, axes = panels(2, 3.8, sharey=True)
    errors = {}
    # The whole record is flat at both ends. Cut short, it has both edges on steep slopes.
    parts = {"whole record": np.full(len(X), True), "15 to 28 ms": abs(X[:, 0] - 21.5) <= 6.5}
    for (part, kept), ax in zip(parts.items(), axes, strict=True):
        times, values = X[kept], y[kept]
        mean, line = (
            knnrs.LocallyWeightedRegressor(30, degree=degree).fit(times, values)
            for degree in (0, 1)
        )
        knnrs.plot.regression(line, times, values, label="local line", ax=ax)
        knnrs.plot.regression(mean, times, label="local mean", coverage=None, ax=ax)
        ax.set(title=part, xlabel="time (ms)", ylabel="acceleration (g)")
        ax.label_outer()
        outermost = np.argsort(times[:, 0], kind="stable")[np.r_[:5, -5:0]]
        for name, model in [("mean", mean), ("line", line)]:
            errors[f"{name}, {part}"] = np.abs(model.predict(None) - values)[outermost].mean()
    return figure, errors


def scaling():
    """Two columns in different units."""
    X, y = load_wine(return_X_y=True, as_frame=True)
    X = X[["flavanoids", "proline"]]
    models = {
        "raw": knnrs.KNeighborsClassifier(10),
        "standardised": make_pipeline(StandardScaler(), knnrs.KNeighborsClassifier(10)),
    }
    figure, axes = panels(2, 3.8, sharey=True)
    scores = {}
    for (name, model), ax in zip(models.items(), axes, strict=True):
        scores[name] = cross_val_score(model, X, y).mean()
        knnrs.plot.decision_boundary(model.fit(X, y), X, y, ax=ax)
        ax.set_title(f"{name}: accuracy {scores[name]:.2f}")
        ax.label_outer()
    return figure, scores


def tuning():
    """Every k, kernel and scaling from a few searches."""
    X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
    search = knnrs.NeighborsSearchCV(knnrs.KNeighborsClassifier()).fit(X, y)
    figure, ax = panels(1, 4.2)
    knnrs.plot.validation_curve(search, ax=ax)
    return figure, {"cross-validated": search.best_score_, "test": search.score(X_test, y_test)}


def dimensions():
    """64 columns, but far fewer dimensions."""
    report = knnrs.diagnose(*load_digits(return_X_y=True))
    figure, ax = panels(1, 4.2)
    knnrs.plot.dimensionality(report, ax=ax)
    return figure, {"intrinsic dimension": report.intrinsic_dimension, "accuracy": report.score}


def approximate():
    """Where an exact search and two approximate ones look."""
    rng = np.random.default_rng(0)
    X, Q = rng.random((400, 2)), rng.random((1000, 2))
    indexes = {
        "KDTree": knnrs.KDTree(X, leaf_size=16),
        "max_leaves=2": knnrs.KDTree(X, leaf_size=16, max_leaves=2),
        "LSH, one table": knnrs.LSH(X, n_tables=1, n_hashes=3, width=0.4, n_probes=1),
    }
    tenth = knnrs.BruteForce(X).query(Q, 10)[0][:, -1:]
    figure, axes = panels(3, 3.6, sharey=True)
    recalls = {}
    for (name, index), ax in zip(indexes.items(), axes, strict=True):
        recalls[name] = np.mean(index.query(Q, 10)[0] <= tenth)
        knnrs.plot.partition(index, [0.53, 0.3], k=10, ax=ax)
        ax.set_title(f"{name}: recall {recalls[name]:.2f}")
        ax.label_outer()
    return figure, recalls


STEPS = [fitting, kernels, edges, scaling, tuning, dimensions, approximate]


def save(figure, path):
    """With a palette, a picture takes a third of the space."""
    figure.savefig(path, dpi=100)
    plt.close(figure)
    with Image.open(path) as image:
        small = image.convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE, dither=0)
    small.save(path, optimize=True)


def main(names, folder=IMAGES):
    steps = {step.__name__: step for step in STEPS}
    if unknown := set(names) - set(steps):
        sys.exit(f"there is no step {unknown.pop()!r}: choose from {', '.join(steps)}")
    for name in names or steps:
        figure, numbers = steps[name]()
        save(figure, folder / f"{name}.png")
        print(name, *(f"  {key}: {value:.3f}" for key, value in numbers.items()), sep="\n")


if __name__ == "__main__":
    main(sys.argv[1:])
