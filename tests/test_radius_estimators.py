"""The radius classifier and regressor, and the graphs."""

import numpy as np
import pytest
import reference
import sklearn.neighbors
from sklearn.cluster import DBSCAN, SpectralClustering
from sklearn.datasets import make_blobs
from sklearn.manifold import TSNE, Isomap
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline

import knnrs


@pytest.mark.parametrize("weights", reference.KERNELS)
@pytest.mark.parametrize("bandwidth", [None, 0.15])
def test_kernels_and_sample_weights(weights, bandwidth, rng):
    (X, Q), y, own = (
        np.split(rng.random((540, 2)), [500]),
        rng.integers(3, size=500),
        rng.integers(3, size=500),
    )
    shares = []
    for distances in reference.distances(Q, X):
        rows = np.flatnonzero((distances <= 0.2) & (own > 0))
        votes = reference.kernel(weights, distances[rows], 0.2, bandwidth) * own[rows]
        shares.append(np.bincount(y[rows], votes, 3) / votes.sum())
    options = {"weights": weights, "bandwidth": bandwidth}
    classifier = knnrs.RadiusNeighborsClassifier(0.2, **options).fit(X, y, own)
    np.testing.assert_allclose(classifier.predict_proba(Q), shares, atol=1e-12)
    regressor = knnrs.RadiusNeighborsRegressor(0.2, **options).fit(X, y, own)
    np.testing.assert_allclose(regressor.predict(Q), np.dot(shares, [0, 1, 2]), atol=1e-12)


@pytest.mark.parametrize("weights", [*reference.KERNELS, lambda lists: lists + 1])
def test_radius_0_is_a_look_up_table(weights):
    model = knnrs.RadiusNeighborsRegressor(0, weights=weights).fit([[1], [1], [2]], [10, 21, 5])
    with pytest.warns(UserWarning, match="no neighbors within specified radius"):
        np.testing.assert_array_equal(model.predict([[1], [2], [3]]), [15.5, 5, np.nan])
    with pytest.warns(UserWarning, match="predicting NaN"):
        assert np.isnan(model.predict([[3]])).all()


def test_outlier_labels_are_never_cut_or_wrapped():
    for y, label in [(["a", "b"], "unknown"), (np.uint8([1, 2]), -1), ([True, False], 7)]:
        model = knnrs.RadiusNeighborsClassifier(outlier_label=label).fit([[0], [5]], y)
        with pytest.warns(UserWarning, match="not in training classes"):
            assert model.predict([[0], [50]]).tolist() == [y[0], label]
    with pytest.raises(ValueError, match=r"No neighbors found for test samples array\(\[1\]\)"):
        model.set_params(outlier_label=None).predict([[0], [50]])


@pytest.mark.filterwarnings("ignore:One or more samples")
def test_intervals_cover_although_some_rows_are_alone(rng):
    X = rng.standard_normal((6000, 2))
    y = X[:, 0] + rng.standard_normal(6000)
    low, high = (
        knnrs.RadiusNeighborsRegressor(0.15).fit(X[:3000], y[:3000]).predict_interval(X[3000:])
    )
    assert 0 < np.isnan(low).sum() < 150
    assert 0.87 < ((low <= y[3000:]) & (y[3000:] <= high))[~np.isnan(low)].mean() < 0.93


@pytest.mark.parametrize("include_self", [False, True, "auto"])
@pytest.mark.parametrize("mode", ["connectivity", "distance"])
def test_graphs_match_scikit_learn(mode, include_self, rng):
    X, options = rng.random((200, 3)), {"mode": mode, "include_self": include_self}
    for name, size in [("kneighbors_graph", 4), ("radius_neighbors_graph", 0.2)]:
        ours, theirs = (getattr(m, name)(X, size, **options) for m in (knnrs, sklearn.neighbors))
        assert (type(ours), ours.nnz) == (type(theirs), theirs.nnz)
        np.testing.assert_allclose(ours.toarray(), theirs.toarray())


@pytest.mark.parametrize(
    ("name", "options", "consumer"),
    [
        ("RadiusNeighborsTransformer", {"radius": 1}, DBSCAN(1, metric="precomputed")),
        (
            "KNeighborsTransformer",
            {"n_neighbors": 70},
            Isomap(n_neighbors=70, metric="precomputed", eigen_solver="dense"),
        ),
        (
            "KNeighborsTransformer",
            {"n_neighbors": 16},
            TSNE(perplexity=5, metric="precomputed", init="random", max_iter=250, random_state=0),
        ),
        (
            "KNeighborsTransformer",
            {"n_neighbors": 70},
            SpectralClustering(
                3, n_neighbors=70, affinity="precomputed_nearest_neighbors", random_state=0
            ),
        ),
    ],
)
def test_the_transformers_feed_scikit_learn(name, options, consumer):
    X, y = make_blobs(150, centers=[[0, 0], [6, 0], [0, 6]], cluster_std=0.6, random_state=0)
    method = "fit_predict" if hasattr(consumer, "fit_predict") else "fit_transform"
    ours, theirs = (
        getattr(make_pipeline(getattr(module, name)(**options), consumer), method)(X)
        for module in (knnrs, sklearn.neighbors)
    )
    np.testing.assert_allclose(ours, theirs, atol=1e-6)
    assert method == "fit_transform" or adjusted_rand_score(y, ours) > 0.95
