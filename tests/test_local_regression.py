"""Locally weighted regression."""

import numpy as np
import pytest
import reference
from reference import KERNELS
from skmisc.loess import loess
from statsmodels.nonparametric.smoothers_lowess import lowess

from knnrs import LocallyWeightedRegressor

SOLVERS = ["direct", "gradient"]


def wavy(rng, n, d, noise=0.1):
    X = rng.random((n, d))
    return X, np.sin(4 * X.sum(axis=1)) + noise * rng.standard_normal(n)


def reference_fits(X, Q, k, kernel, bandwidth=None, sample_weight=1, **polynomial):
    for query, distances in zip(Q, reference.distances(Q, X), strict=True):
        h = np.sort(distances)[k - 1] if k else bandwidth if kernel in KERNELS[:2] else np.inf
        weights = np.zeros(len(X))
        weights[distances <= h] = reference.kernel(kernel, distances[distances <= h], h, bandwidth)
        yield reference.local_fit(X, query, weights * sample_weight, **polynomial)


@pytest.mark.parametrize("weights", KERNELS)
@pytest.mark.parametrize(("k", "bandwidth"), [(60, None), (60, 1.5), (None, 1.2)])
@pytest.mark.parametrize(("d", "degree"), [(1, 0), (1, 1), (1, 2), (3, 0), (3, 1), (3, 2)])
@pytest.mark.parametrize("ridge", [0, 0.3])
@pytest.mark.parametrize("solver", SOLVERS)
def test_every_kernel_matches_numpy(rng, weights, k, bandwidth, d, degree, ridge, solver):
    (X, y), Q = wavy(rng, 200, d), rng.random((6, d))
    targets, sample_weight = np.column_stack([y, X[:, 0] ** 3]), rng.uniform(0.5, 2, 200)
    polynomial = {"degree": degree, "ridge": ridge}
    model = LocallyWeightedRegressor(
        k, bandwidth=bandwidth, weights=weights, solver=solver, extrapolate=True, **polynomial
    ).fit(X, targets, sample_weight)
    fits = reference_fits(X, Q, k, weights, bandwidth, sample_weight, **polynomial)
    expected = np.array([np.pad(fit @ targets, [(0, d), (0, 0)])[: 1 + d].T for fit in fits])
    np.testing.assert_allclose(model.predict(Q), expected[:, :, 0], atol=1e-9)
    np.testing.assert_allclose(model.local_coefficients(Q), expected, atol=1e-8)


@pytest.mark.parametrize("d", [1, 2])
def test_a_callable_kernel(rng, d):
    X, y = wavy(rng, 100, d)
    custom = LocallyWeightedRegressor(20, weights=lambda d: np.exp(-(d**2) / 0.09)).fit(X, y)
    builtin = LocallyWeightedRegressor(20, weights="gaussian", bandwidth=0.3).fit(X, y)
    for queries in (X, None):
        np.testing.assert_allclose(custom.predict(queries), builtin.predict(queries), atol=1e-12)
    with pytest.raises(ZeroDivisionError):
        custom.set_params(weights=lambda d: 1 / 0).predict(X)
    with pytest.raises(ValueError, match="negative weight"):
        custom.set_params(weights=lambda d: -1 - d).predict(X)


def test_uniform_weights_give_the_plain_line_through_the_k_nearest(rng):
    X, y = wavy(rng, 80, 1)
    rows = np.argsort(np.abs(X[:, 0] - 0.4))[:9]
    expected = np.polyfit(X[rows, 0] - 0.4, y[rows], 1)[::-1]
    model = LocallyWeightedRegressor(9, weights="uniform").fit(X, y)
    np.testing.assert_allclose(model.local_coefficients([[0.4]]), [expected])


@pytest.mark.parametrize("span", [0.1, 0.35, 1])
@pytest.mark.parametrize("iterations", [0, 1, 3])
@pytest.mark.parametrize("padding", [0, 1])
def test_matches_statsmodels_lowess(rng, span, iterations, padding):
    X, y = wavy(rng, 300, 1)
    y[::17] += 3
    expected = lowess(y, X[:, 0], span, iterations, return_sorted=False)
    # A second, constant column takes the fit through the index instead of the sorted line.
    X = np.pad(X, [(0, 0), (0, padding)])
    model = LocallyWeightedRegressor(span=span, robust_iterations=iterations).fit(X, y)
    np.testing.assert_allclose(model.predict(X), expected, atol=1e-9)


@pytest.mark.parametrize("degree", [1, 2])
@pytest.mark.parametrize("d", [1, 2, 3])
def test_matches_scikit_miscs_loess(rng, degree, d):
    X, y = wavy(rng, 300, d)
    # scikit-misc reads several columns in Fortran's order.
    theirs = loess(
        X.ravel("F").reshape(X.shape), y, span=0.3, degree=degree, normalize=False, surface="direct"
    )
    theirs.fit()
    ours = LocallyWeightedRegressor(span=0.3, degree=degree).fit(X, y)
    np.testing.assert_allclose(ours.predict(X), theirs.outputs.fitted_values, atol=1e-10)


def test_robustness_is_kept_for_each_target(rng):
    X, y = wavy(rng, 200, 2, 0.02)
    targets = np.column_stack([y, y])
    targets[5, 0] = targets[9, 1] = 50
    model = LocallyWeightedRegressor(40, robust_iterations=3)
    alone = np.column_stack([model.fit(X, column).predict(X) for column in targets.T])
    np.testing.assert_array_equal(model.fit(X, targets).predict(X), alone)
    assert (model.robustness_weights_[[5, 9]] == 0).tolist() == [[True, False], [False, True]]


@pytest.mark.parametrize("iterations", [1, 2, 3, 6])
@pytest.mark.parametrize("outlier", [0, 1000])
def test_an_exact_fit_survives_robustness_iterations(iterations, outlier):
    X = np.arange(100.0)[:, None]
    line = 2 * X[:, 0] + 1
    model = LocallyWeightedRegressor(20, robust_iterations=iterations)
    np.testing.assert_allclose(model.fit(X, line + outlier * (X[:, 0] == 50)).predict(X), line)


@pytest.mark.parametrize("solver", SOLVERS)
def test_an_unclear_trend_is_shrunk_continuously_towards_the_mean(rng, solver):
    X, y = wavy(rng, 30, 2)
    Q = np.column_stack([np.geomspace(0.5, 1e6, 4000), np.full(4000, 0.5)])
    influence = np.array([fit[0] for fit in reference_fits(X, Q, 30, "uniform")])
    safe, plain = (influence**2).sum(axis=1) <= 4, influence @ y
    model = LocallyWeightedRegressor(30, weights="uniform", solver=solver).fit(X, y)
    fits = model.predict(Q)
    assert 0 < safe.sum() < 2000
    np.testing.assert_allclose(fits[safe], plain[safe])
    assert np.all(np.abs(fits - y.mean())[~safe] < np.abs(plain - y.mean())[~safe])
    assert np.all(np.abs(np.diff(fits)) < 2 * np.abs(np.diff(plain)))
    assert abs(fits[-1] - y.mean()) < 0.01 * abs(plain[-1] - y.mean())
    assert np.all(model.predict(Q, return_std=True)[1] >= np.abs(fits - plain))
    np.testing.assert_allclose(model.set_params(extrapolate=True).predict(Q), plain, 1e-6)


def test_an_exact_line_is_followed_beyond_the_rows():
    x = np.arange(100.0)[:, None]
    values, errors = LocallyWeightedRegressor().fit(x, 2 * x[:, 0]).predict([[150], [300]], True)
    np.testing.assert_allclose(values, [300, 600])
    assert np.all(errors < 1e-9)


@pytest.mark.parametrize("seed", range(20))
def test_standard_errors_cover_a_plane_at_any_noise_and_distance(seed):
    rng = np.random.default_rng(seed)
    d, noise = rng.integers(1, 4), 10 ** rng.uniform(-6, 1)
    X, slopes = rng.random((300, d)), rng.standard_normal(d)
    Q = rng.standard_normal((200, d)) * 10 ** rng.uniform(-1, 2, (200, 1))
    model = LocallyWeightedRegressor().fit(X, X @ slopes + noise * rng.standard_normal(300))
    values, errors = model.predict(Q, return_std=True)
    assert np.mean(np.abs(values - Q @ slopes) < 4 * errors) > 0.95
    np.testing.assert_allclose(model.predict(Q), values, 1e-9)
    np.testing.assert_allclose(model.local_coefficients(Q)[:, 0], values, 1e-9)


@pytest.mark.parametrize("seed", [23, 124, 156, 213, 250])
@pytest.mark.parametrize("padding", [0, 1])
def test_robust_fits_match_statsmodels_where_few_rows_keep_a_weight(seed, padding):
    rng = np.random.default_rng(seed)
    x = np.sort(rng.uniform(0, 100, 200))
    peak = 30 + 25 * np.exp(-(((x - 60) / 12) ** 2))
    X, y = np.pad(x[:, None], [(0, 0), (0, padding)]), peak + 0.05 * rng.standard_normal(200)
    fits = LocallyWeightedRegressor(span=0.05, robust_iterations=3).fit(X, y).predict(X)
    np.testing.assert_allclose(fits, lowess(y, x, 0.05, 3, return_sorted=False), atol=1e-6)
    assert np.abs(fits - peak).max() < 2


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("degree", [1, 2])
@pytest.mark.parametrize(
    "columns",
    [
        lambda t: [1.7e9 + t],
        lambda t: [1.7e18 + 2.0**30 * t],
        lambda t: [t, t],
        lambda t: [t, 1000 - 0.3 * t, np.full_like(t, 7.1)],
        lambda t: [1.7e9 + t, t * 1e-9],
        lambda t: [t * 1e200],
        lambda t: [t * 1e-200, t * 0],
    ],
)
def test_awkward_columns_still_fit_a_line(solver, degree, columns):
    t, between = np.arange(200.0), np.arange(0.5, 199)
    model = LocallyWeightedRegressor(25, degree=degree, solver=solver)
    model.fit(np.column_stack(columns(t)), 3 * t + 5)
    values, errors = model.predict(np.column_stack(columns(between)), return_std=True)
    np.testing.assert_allclose(values, 3 * between + 5, atol=1e-6)
    assert np.all(errors < 1e-6)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("weights", KERNELS)
@pytest.mark.parametrize(
    "params", [{}, {"n_neighbors": 1}, {"degree": 2}, {"bandwidth": 1e-3}, {"ridge": 1}], ids=str
)
@pytest.mark.parametrize(("n", "d"), [(1, 1), (2, 1), (5, 9), (40, 1), (40, 3)])
def test_singular_neighbourhoods_and_far_queries_stay_sensible(rng, solver, weights, params, n, d):
    X, y = rng.integers(3, size=(n, d)), rng.random(n)
    Q = np.vstack([X, X + 0.3, X + 1e3, X + 1e12, X - 1e290])
    model = LocallyWeightedRegressor(weights=weights, solver=solver, robust_iterations=1, **params)
    values, errors = model.fit(X, y).predict(Q, return_std=True)
    near = np.arange(len(Q)) < 2 * n
    assert np.all((np.abs(values - 0.5) < 3)[near] & (errors < 30)[near])
    # Far away, a fit may leave the targets' range only by much less than it says it may be off.
    assert np.all(np.isfinite(errors) & (errors >= 0) & (np.abs(values - 0.5) < 3 + errors))
    assert np.isfinite(model.local_coefficients(Q)).all()


def test_too_few_rows_lower_the_degree(rng):
    X, y = wavy(rng, 100, 3)

    def fits(k, degree):
        return (
            LocallyWeightedRegressor(k, weights="uniform", degree=degree)
            .fit(X, y)
            .predict(X + 0.01)
        )

    np.testing.assert_array_equal(fits(9, 2), fits(9, 1))
    np.testing.assert_array_equal(fits(3, 2), fits(3, 0))


def test_descent_reaches_the_direct_fit_on_wide_data(rng):
    X, y = wavy(rng, 600, 120)
    X *= 10.0 ** rng.uniform(-3, 3, 120)
    direct, gradient = (LocallyWeightedRegressor(400, solver=s).fit(X, y) for s in SOLVERS)
    np.testing.assert_allclose(
        gradient.predict(X[:9], True), direct.predict(X[:9], True), atol=1e-9
    )


@pytest.mark.parametrize("d", [1, 2])
def test_standard_errors_match_the_spread_of_repeated_fits(rng, d):
    X, Q = rng.random((800, d)), np.linspace(0, 1, 7)[:, None] * np.ones(d)
    repeats = X[:, :1] + (0.5 + X[:, :1]) * rng.standard_normal((800, 1500))
    values, errors = LocallyWeightedRegressor(40).fit(X, repeats).predict(Q, return_std=True)
    np.testing.assert_allclose(np.sqrt(np.mean(errors**2, axis=1)), values.std(axis=1), rtol=0.1)


@pytest.mark.parametrize(("n", "tolerance"), [(50, 0.07), (1_000_000, 0.008)])
def test_the_default_neighbourhood_suits_any_size(rng, n, tolerance):
    Q = np.linspace(0.05, 0.95, 200)[:, None]
    errors = LocallyWeightedRegressor().fit(*wavy(rng, n, 1)).predict(Q) - np.sin(4 * Q[:, 0])
    assert np.sqrt(np.mean(errors**2)) < tolerance


@pytest.mark.parametrize("d", [1, 2])
def test_rows_of_weight_0_are_as_good_as_absent(rng, d):
    X, y = wavy(rng, 150, d)
    kept, model = rng.random(150) < 0.7, LocallyWeightedRegressor(span=0.3, robust_iterations=2)
    expected = model.fit(X[kept], y[kept]).predict(X)
    np.testing.assert_allclose(model.fit(X, np.where(kept, y, 1e6), kept).predict(X), expected)
    np.testing.assert_allclose(model.predict(None)[~kept], expected[~kept])


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"n_neighbors": 5, "span": 0.5}, "give just one"),
        ({"n_neighbors": 21}, "n_samples = 20"),
        ({"span": 0.01}, "holds no row"),
        ({"span": 1.5}, "span"),
        ({"bandwidth": 0}, "bandwidth"),
        ({"degree": 3}, "degree"),
        ({"degree": 2}, "the limit is 10000"),
        ({"ridge": -1}, "ridge"),
        ({"robust_iterations": -1}, "robust_iterations"),
        ({"solver": "lu"}, "solver"),
        ({"weights": "box"}, "weights"),
    ],
)
def test_bad_parameters_fail_at_fit(params, message):
    with pytest.raises(ValueError, match=message):
        LocallyWeightedRegressor(**params).fit(np.eye(20, 200), np.arange(20))


@pytest.mark.parametrize("padding", [0, 1])
def test_a_row_without_weight_has_no_say_however_wild_its_target(padding):
    X = np.pad(np.arange(30.0)[:, None], [(0, 0), (0, padding)])
    y = np.where(X[:, 0] == 10, 9.97e36, 0.1 * X[:, 0] + 1)
    model = LocallyWeightedRegressor(9).fit(X, y)
    assert model.predict(X[[14]]) == pytest.approx(2.4)
    assert model.predict(None)[10] == pytest.approx(2)
    assert LocallyWeightedRegressor(1).fit(X, y, y < 9).predict(X[[3]], return_std=True)[1] < 1


@pytest.mark.parametrize("wild", [1e6, 1e13, 1e20])
def test_one_wild_outlier_does_not_hide_the_others(rng, wild):
    x = np.arange(60.0)
    y = 0.1 * x + 0.05 * rng.standard_normal(60) + wild * (x == 10) + 5 * (x == 42)
    model = LocallyWeightedRegressor(span=0.3, robust_iterations=5).fit(x[:, None], y)
    np.testing.assert_allclose(model.predict(x[:, None]), 0.1 * x, atol=0.15)


@pytest.mark.parametrize("size", [1e-40, 1e40])
def test_the_ridge_is_measured_against_the_weights_as_given(rng, size):
    X, y = wavy(rng, 50, 2)
    expected = LocallyWeightedRegressor(ridge=0.5).fit(X, y).predict(X)
    model = LocallyWeightedRegressor(ridge=0.5 * size).fit(X, y, np.full(50, size))
    np.testing.assert_allclose(model.predict(X), expected)
