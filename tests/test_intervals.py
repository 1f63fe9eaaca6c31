"""Prediction intervals, on new rows, when the training rows repeat or hold wild targets."""

import numpy as np
import pytest

from knnrs import KNeighborsRegressor


def coverage_and_width(X, y, Q, truth, coverage=0.9, k=25, **options):
    low, high = KNeighborsRegressor(k, **options).fit(X, y).predict_interval(Q, coverage)
    return np.mean((low <= truth) & (truth <= high)), np.median(high - low)


@pytest.mark.parametrize(
    "grid",
    [
        lambda rng: rng.integers(4, size=(4000, 2)),
        lambda rng: rng.integers(5, size=(4000, 1)) * 0.3,
        lambda rng: rng.integers(25, size=(4000, 1)),
        lambda rng: np.eye(6)[rng.integers(6, size=4000)],
    ],
)
def test_rows_that_agree_by_chance_are_not_copies(rng, grid):
    X = grid(rng)
    y = X @ 10.0 ** np.arange(X.shape[1])[::-1]
    low, high = KNeighborsRegressor(25).fit(X[:2000], y[:2000]).predict_interval(X[2000:])
    np.testing.assert_allclose([low, high], [y[2000:]] * 2, atol=1e-9)


@pytest.mark.parametrize("signal", [0, 0.5])
def test_ratings_on_a_grid_get_the_coverage_that_was_asked(rng, signal):
    X = rng.integers(4, size=(6000, 2))
    y = (signal * X.sum(axis=1) + rng.uniform(0.5, 5.5 - 6 * signal, 6000)).round()
    assert 0.45 < coverage_and_width(X[:2000], y[:2000], X[2000:], y[2000:], 0.5)[0] < 0.65


@pytest.mark.parametrize("seed", range(8))
def test_copies_and_near_copies_leave_the_coverage_as_it_was(seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(12, size=(5000, 3)) if seed % 4 == 0 else rng.random((5000, 3)) * 12
    y = np.sin(X[:, 0]) + 0.5 * rng.standard_normal(5000)
    rows = rng.permutation(np.arange(1000).repeat(rng.integers(1, 7, 1000)))
    jitter = 1e-4 * (seed % 2) * rng.standard_normal((len(rows), 3))
    found, _ = coverage_and_width(X[rows] + jitter, y[rows], X[1000:], y[1000:], weights="distance")
    assert found == pytest.approx(0.9, abs=0.035)


@pytest.mark.parametrize("wild", [1e6, -9.97e36])
def test_one_wild_target_leaves_a_far_region_as_it_was(rng, wild):
    X, Q = rng.random((3000, 1)), 0.3 * rng.random((200, 1))
    y = X[:, 0] + (0.05 + X[:, 0] ** 4) * rng.standard_normal(3000)
    clean = coverage_and_width(X, y, Q, Q[:, 0], k=5)[1]
    y[np.abs(X - 0.9).argmin()] = wild
    assert coverage_and_width(X, y, Q, Q[:, 0], k=5)[1] == pytest.approx(clean, rel=0.03)
