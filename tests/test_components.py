"""`NeighborhoodComponentsAnalysis` against scikit-learn's, whose own tests also run on it."""

import numpy as np
import pandas as pd
import pytest
import sklearn.neighbors
from sklearn.datasets import load_wine
from sklearn.preprocessing import scale

import knnrs

NCA = knnrs.NeighborhoodComponentsAnalysis


@pytest.mark.parametrize("init", ["auto", "pca", "identity", "random"])
@pytest.mark.parametrize("n_components", [1, 2, 13])
def test_it_takes_the_same_steps(init, n_components):
    X, y = load_wine(return_X_y=True)
    ours, theirs = (
        Class(n_components, init=init, max_iter=3, random_state=0).fit(scale(X), y)
        for Class in (NCA, sklearn.neighbors.NeighborhoodComponentsAnalysis)
    )
    np.testing.assert_allclose(ours.components_, theirs.components_, 1e-6, 1e-6)
    assert ours.n_iter_ == theirs.n_iter_


@pytest.mark.parametrize(("count", "width"), [(2, 1), (17, 3), (300, 16), (700, 37)])
@pytest.mark.parametrize("spread", [1e-3, 1, 100])
def test_the_objective_and_its_gradient(count, width, spread, rng):
    X, y = spread * rng.standard_normal((count, width)), rng.integers(3, size=count)
    X[-1] = X[0]
    ours, theirs = NCA(), sklearn.neighbors.NeighborhoodComponentsAnalysis()
    ours.n_iter_ = theirs.n_iter_ = 1
    given = rng.standard_normal(width * width), X, y[:, None] == y
    for own, right in zip(
        *(model._loss_grad_lbfgs(*given) for model in (ours, theirs)), strict=True
    ):
        np.testing.assert_allclose(own, right, 1e-6, 1e-7 * max(1, np.abs(right).max()))


def test_memory_is_linear_in_the_rows(run_python):
    grown = run_python("""
        import resource
        X = np.random.default_rng(0).random((12_000, 4))
        model = knnrs.NeighborhoodComponentsAnalysis(max_iter=1)
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        model.fit(X, X[:, 0] > 0.5)
        print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)
    """)
    assert int(grown) < 70_000  # In kB. A byte for each pair of rows would be twice that.


def test_a_refit_forgets_the_old_names(rng):
    X, y = rng.random((40, 2)), np.arange(40) % 2
    model = NCA().fit(pd.DataFrame(X, columns=["a", "b"]), y).fit(X, y)
    assert not hasattr(model, "feature_names_in_")


def test_huge_values_are_named(rng):
    with pytest.raises(ValueError, match="overflow"):
        NCA().fit(1e200 * rng.random((20, 2)), np.arange(20) % 2)
