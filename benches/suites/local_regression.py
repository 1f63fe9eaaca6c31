"""Locally weighted regression: the fit at every training row."""

from functools import partial

import fastlowess
import numpy as np
from harness import Contest, Row
from skmisc.loess import loess
from statsmodels.nonparametric.smoothers_lowess import lowess

import knnrs


def wavy(n, d):
    rng = np.random.default_rng(0)
    X = rng.random((n, d))
    return X, np.sin(6 * X.sum(axis=1)) + 0.3 * rng.standard_normal(n)


def smooth(X, y, **params):
    return knnrs.LocallyWeightedRegressor(**params).fit(X, y).predict(X)


def line(n, span, iterations):
    X, y = wavy(n, 1)
    x = X[:, 0]
    fast = fastlowess.Lowess(
        fraction=span, iterations=iterations, delta=0.0, boundary_policy="noboundary", parallel=True
    )
    return Contest(
        partial(smooth, X, y, span=span, robust_iterations=iterations),
        {
            "fastlowess": partial(fast.fit, x, y),
            "statsmodels": partial(lowess, y, x, span, iterations, return_sorted=False),
        },
        lambda ours, peers: np.testing.assert_allclose(ours, peers["statsmodels"], atol=1e-8),
    )


def surface(n, span, degree):
    X, y = wavy(n, 3)
    # scikit-misc reads several columns in Fortran's order.
    scrambled = X.ravel("F").reshape(X.shape)

    def theirs():
        options = {"normalize": False, "surface": "direct"}
        model = loess(scrambled, y, span=span, degree=degree, **options)
        model.fit()
        return model.outputs.fitted_values.copy()

    return Contest(
        partial(smooth, X, y, span=span, degree=degree),
        {"scikit-misc": theirs},
        lambda ours, peers: np.testing.assert_allclose(ours, peers["scikit-misc"], atol=1e-9),
    )


def rows():
    for n, span, iterations in [
        (20_000, 0.1, 0),
        (5000, 0.3, 3),
        (30_000, 0.003, 0),
        (500, 0.5, 3),
    ]:
        name = f"lowess: {n} rows, span={span}, {iterations} iterations"
        yield Row(name, 5, partial(line, n, span, iterations))
    for n, span, degree, target in [
        (5000, 0.02, 1, 15),
        (20_000, 0.01, 1, 15),
        (5000, 0.05, 2, 2),
        (2000, 0.75, 1, 2),
    ]:
        name = f"local surface: {n}x3, span={span}, degree={degree}"
        yield Row(name, target, partial(surface, n, span, degree))
