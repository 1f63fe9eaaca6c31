"""What each plot draws."""

import doctest
import io

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.stats
import sklearn.neighbors
from matplotlib.figure import Figure
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import knnrs
from knnrs import plot

matplotlib.use("agg")
# Not a valid formula, so a figure that reads it as one fails to draw.
AWKWARD = r"_cost $\nope{$"


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


@pytest.fixture
def ax():
    return Figure().subplots()


def drawn(ax, gid):
    (artist,) = (child for child in ax.get_children() if child.get_gid() == gid)
    return artist


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def boxes(ax, gid):
    """Each rectangle's low corner and high corner."""
    corners = np.array([path.vertices for path in drawn(ax, gid).get_paths()])
    return corners.min(axis=1), corners.max(axis=1)


def pixel_centers(image):
    (height, width), (left, right, low, high) = image.get_array().shape[:2], image.get_extent()
    xs = left + (np.arange(width) + 0.5) / width * (right - left)
    ys = low + (np.arange(height) + 0.5) / height * (high - low)
    return np.stack(np.meshgrid(xs, ys), axis=-1).reshape(-1, 2)


@pytest.mark.parametrize("name", plot.__all__)
def test_each_example_draws_a_labelled_figure_of_its_own(name):
    example = doctest.DocTestParser().get_doctest(getattr(plot, name).__doc__, {}, name, None, None)
    assert doctest.DocTestRunner().run(example, clear_globs=False).failed == 0
    ax = example.globs["ax"]
    ax.figure.savefig(io.BytesIO(), dpi=30)
    assert ax is plt.gca()
    if name in ("explanation", "importances"):  # Each bar is named where it stands.
        assert all([ax.get_xlabel(), *(label.get_text() for label in ax.get_yticklabels())])
    else:
        assert all([ax.get_xlabel(), ax.get_ylabel(), legend(ax)])


def test_a_missing_extra_gives_the_install_command(run_python):
    code = """
        import sys
        sys.modules["matplotlib"] = None
        try:
            knnrs.plot
        except ImportError as error:
            print(error)
    """
    assert "pip install 'knnrs[plot]'" in run_python(code)


def test_regions_are_the_predictions_and_differ_in_grey(ax, rng):
    X, y = rng.random((60, 2)) * [1, 3], np.array(["a", "b", "c"] * 20)
    model = knnrs.KNeighborsClassifier(3).fit(X, y)
    assert plot.decision_boundary(model, X, y, resolution=50, ax=ax) is ax
    assert not plt.get_fignums()
    (image,) = ax.images
    expected = sklearn.neighbors.KNeighborsClassifier(3).fit(X, y).predict(pixel_centers(image))
    greys = np.asarray(image.get_array())[..., :3].reshape(-1, 3) @ [0.299, 0.587, 0.114]
    shades = [np.unique(greys[expected == label]).item() for label in "abc"]
    assert np.diff(np.sort(shades)).min() > 0.08
    assert legend(ax) == ["a", "b", "c"]
    dots = ax.collections[1:]
    for label, own in zip("abc", dots, strict=True):
        np.testing.assert_array_equal(own.get_offsets(), X[y == label])
    assert len({own.get_paths()[0].vertices.tobytes() for own in dots}) == 3


def test_the_border_of_two_rows_is_their_bisector(ax):
    X = np.array([[0.0, 0], [2, 1]])
    plot.decision_boundary(knnrs.KNeighborsClassifier(1).fit(X, [0, 1]), X, ax=ax)
    ends = np.concatenate(drawn(ax, "borders").get_segments())
    np.testing.assert_allclose(ends @ [2, 1], 2.5, atol=0.01)
    assert np.ptp(ends[:, 1]) > 1


@pytest.mark.parametrize("Frame", [pd.DataFrame, pl.DataFrame])
def test_names_reach_the_model_and_are_drawn_as_they_are(Frame, ax, rng):
    X, y = Frame({AWKWARD: rng.random(40), "b": rng.random(40)}), [AWKWARD, "other"] * 20
    by_name = make_column_transformer((StandardScaler(), ["b", AWKWARD]))
    model = make_pipeline(by_name, knnrs.KNeighborsClassifier()).fit(X, y)
    plot.decision_boundary(model, X, [*y[:-1], "unseen"], resolution=20, ax=ax)
    assert (ax.get_xlabel(), ax.get_ylabel()) == (AWKWARD, "b")
    assert legend(ax) == [AWKWARD, "other", "unseen"]
    second, third = ax.figure.subplots(2)
    model = knnrs.KNeighborsRegressor().fit(X[[AWKWARD]], X["b"])
    plot.regression(model, X[[AWKWARD]], X[AWKWARD], label=AWKWARD, ax=second)
    plot.partition(knnrs.NearestNeighbors(algorithm="kd_tree").fit(X), ax=third)
    assert second.get_ylabel() == legend(second)[0] == third.get_xlabel() == AWKWARD
    ax.figure.savefig(io.BytesIO(), dpi=30)


@pytest.fixture
def wave(rng):
    X = rng.uniform(0, 6, (150, 1))
    return X, rng.normal(np.sin(X[:, 0]), 0.2)


def band_edges(ax, along):
    x, y = drawn(ax, "band").get_paths()[0].vertices.T
    return [[extreme(y[x == at]) for at in along] for extreme in (min, max)]


def test_regression_draws_the_fit_and_its_interval(wave, ax):
    X, y = wave
    model = knnrs.KNeighborsRegressor(9).fit(X, y)
    assert plot.regression(model, X, y, coverage=0.8, resolution=40, ax=ax) is ax
    along, values = drawn(ax, "fit").get_data()
    assert (along[0], along[-1]) == (X.min(), X.max())
    reference = sklearn.neighbors.KNeighborsRegressor(9).fit(X, y)
    np.testing.assert_allclose(values, reference.predict(along[:, None]))
    np.testing.assert_allclose(band_edges(ax, along), model.predict_interval(along[:, None], 0.8))
    np.testing.assert_array_equal(drawn(ax, "rows").get_offsets(), np.column_stack([X, y]))
    assert legend(ax) == ["fit", "80% prediction interval"]


def test_a_local_fit_inside_a_search_gets_its_confidence_band(wave, ax):
    X, y = wave
    pipeline = make_pipeline(StandardScaler(), knnrs.LocallyWeightedRegressor())
    search = knnrs.NeighborsSearchCV(pipeline, {"locallyweightedregressor__n_neighbors": [30]})
    plot.regression(search.fit(X, y), X, coverage=0.95, resolution=40, ax=ax)
    along = drawn(ax, "fit").get_xdata()
    values, errors = knnrs.LocallyWeightedRegressor(30).fit(X, y).predict(along[:, None], True)
    np.testing.assert_allclose(
        band_edges(ax, along), scipy.stats.norm.interval(0.95, values, errors)
    )
    assert legend(ax) == ["fit", "95% confidence band"]


def test_curves_on_one_axes_differ_in_grey(wave, ax):
    for k in 1, 5, 25:
        model = knnrs.KNeighborsRegressor(k).fit(*wave)
        plot.regression(model, wave[0], coverage=None, label=f"k = {k}", ax=ax)
    assert legend(ax) == ["k = 1", "k = 5", "k = 25"]
    assert len({line.get_linestyle() for line in ax.lines}) == 3
    assert not ax.collections


def test_a_validation_curve_has_a_line_for_each_kernel_at_the_best_other_values(ax):
    X, y = load_iris(return_X_y=True)
    X = X + np.random.default_rng(0).normal(0, 0.3, X.shape)  # Ties would favour one library.
    grid = {"n_neighbors": [30, 1, 7], "weights": ["uniform", "distance"], "p": [1, 2]}
    search = knnrs.NeighborsSearchCV(knnrs.KNeighborsClassifier(), grid).fit(X, y)
    assert plot.validation_curve(search, ax=ax) is ax
    best = search.best_params_
    for line, weights in zip(ax.lines, grid["weights"], strict=False):
        model = sklearn.neighbors.KNeighborsClassifier(weights=weights, p=best["p"])
        reference = GridSearchCV(model, {"n_neighbors": [1, 7, 30]}).fit(X, y)
        assert (line.get_label(), list(line.get_xdata())) == (weights, [1, 7, 30])
        np.testing.assert_allclose(line.get_ydata(), reference.cv_results_["mean_test_score"])
    assert drawn(ax, "best").get_xydata().tolist() == [[best["n_neighbors"], search.best_score_]]
    splits = [search.cv_results_[f"split{n}_test_score"][search.best_index_] for n in range(5)]
    bar = ax.collections[0].get_segments()[0][:, 1]
    assert np.ptp(bar) == pytest.approx(2 * scipy.stats.sem(splits))
    assert ax.get_legend().get_title().get_text() == f"p={best['p']}"
    assert ax.get_ylabel() == "cross-validated accuracy"


def test_the_automatic_grid_gives_every_kernel_its_own_marker(wave, ax):
    search = knnrs.NeighborsSearchCV(knnrs.KNeighborsRegressor(), cv="loo").fit(*wave)
    lines = plot.validation_curve(search, ax=ax).lines[:-1]
    assert {line.get_label() for line in lines} == set(search.cv_results_["param_weights"])
    assert len({line.get_marker() for line in lines}) == len(lines)
    assert search.best_params_["weights"] in legend(ax)[-1]


def test_several_scores_pipelines_and_lists_of_grids(wave, ax):
    k, weights, bandwidth = (
        f"kneighborsregressor__{name}" for name in ("n_neighbors", "weights", "bandwidth")
    )
    grids = [
        {k: [3, 9], weights: ["uniform"]},
        {k: [3, 9, 20], weights: ["gaussian"], bandwidth: [1e-3]},
    ]
    model, scoring = make_pipeline(knnrs.KNeighborsRegressor()), ["r2", "neg_max_error"]
    search = knnrs.NeighborsSearchCV(model, grids, scoring=scoring, refit=False).fit(*wave)
    plot.validation_curve(search, scoring="neg_max_error", ax=ax)
    assert legend(ax)[:2] == ["uniform", "gaussian (bandwidth=0.001)"]
    scores = np.concatenate([line.get_ydata() for line in ax.lines[:2]])
    np.testing.assert_array_equal(scores, search.cv_results_["mean_test_neg_max_error"])
    with pytest.raises(ValueError, match="one that the search recorded"):
        plot.validation_curve(search, scoring="accuracy")
    with pytest.raises(ValueError, match="no numbers for weights"):
        plot.validation_curve(search, param="weights")


@pytest.mark.parametrize("split", ["spread", "cycle", "random"])
@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_cells_tile_the_plane_and_halve_the_rows(split, dtype, ax, rng):
    X = rng.standard_normal((256, 2)).astype(dtype)
    assert plot.partition(knnrs.KDTree(X, leaf_size=8, split=split), ax=ax) is ax
    low, high = boxes(ax, "cells")
    area = np.ptp(ax.get_xlim()) * np.ptp(ax.get_ylim())
    assert np.prod(high - low, axis=1).sum() == pytest.approx(area)
    inside = ((X[:, None] >= low) & (X[:, None] < high)).all(axis=2)
    assert inside.sum(axis=0).tolist() == [8] * 32


@pytest.mark.parametrize("p", [1, 2, 20])
@pytest.mark.parametrize("k", [1, 12])
def test_the_visited_leaves_include_all_that_could_hold_a_neighbour(k, p, rng):
    X = rng.random((1000, 2))
    tree = knnrs.KDTree(X, leaf_size=8, p=p)
    for query in rng.uniform(-0.1, 1.1, (4, 2)):
        ax = plot.partition(tree, query, k, ax=Figure().subplots())
        distances = np.linalg.norm(X - query, p, axis=1)
        nearest = np.argsort(distances)[:k]
        np.testing.assert_array_equal(drawn(ax, "neighbors").get_offsets(), X[nearest])
        needed = set()
        for low, high in zip(*boxes(ax, "cells"), strict=True):
            own = X[((low <= X) & (high > X)).all(axis=1)]
            gaps = query - np.clip(query, own.min(axis=0), own.max(axis=0))
            if np.linalg.norm(gaps, p) <= distances[nearest[-1]]:
                needed.add(tuple(low))
        low, high = boxes(ax, "visited")
        assert needed <= set(map(tuple, low))
        assert len(low) <= len(needed) + 8
        assert ((low[0] <= query) & (query <= high[0])).all()
        assert legend(ax)[2] == f"visited: {len(low)} of 128 leaves"


def test_a_bounded_search_finds_the_nearest_of_the_shaded_rows(ax, rng):
    X, query = rng.random((512, 2)), [0.5, 0.5]
    plot.partition(knnrs.KDTree(X, leaf_size=16, max_leaves=2), query, 25, ax=ax)
    assert len(boxes(ax, "visited")[0]) == 2
    seen = np.asarray(drawn(ax, "inside").get_offsets())
    nearest = seen[np.argsort(np.linalg.norm(seen - query, axis=1))[:25]]
    np.testing.assert_array_equal(drawn(ax, "neighbors").get_offsets(), nearest)


@pytest.mark.parametrize("X", [np.ones((1, 2)), np.ones((100, 2), "u1"), np.eye(5, 2)])
def test_degenerate_trees(X, ax):
    plot.partition(knnrs.KDTree(X, leaf_size=1), X[0], ax=ax)
    low, high = boxes(ax, "cells")
    area = np.ptp(ax.get_xlim()) * np.ptp(ax.get_ylim())
    assert np.prod(high - low, axis=1).sum() == pytest.approx(area)
    assert X[0].tolist() in drawn(ax, "inside").get_offsets().tolist()


def test_buckets_follow_the_hashes_of_the_chosen_table(ax, rng):
    X = rng.uniform(-1, 1, (200, 2))
    lsh = knnrs.LSH(X, projections=[[[1, 1], [1, -1]], [[1, 0], [0, 1]]])
    plot.partition(lsh, [0.5, -0.5], table=1, ax=ax)
    ends = np.concatenate(drawn(ax, "borders").get_segments())
    assert np.abs(ends).min(axis=1).max() < 0.005
    quadrant = X[(np.sign(X) == [1, -1]).all(axis=1)]
    np.testing.assert_array_equal(drawn(ax, "inside").get_offsets(), quadrant)
    is_shaded = np.asarray(ax.images[0].get_array())[..., 3].ravel() > 0
    expected = (np.sign(pixel_centers(ax.images[0])) == [1, -1]).all(axis=1)
    np.testing.assert_array_equal(is_shaded, expected)


def test_dimensionality_marks_the_data_on_the_known_curves(ax, rng):
    X = rng.random((2000, 2)) @ rng.standard_normal((2, 30))
    assert plot.dimensionality(X, 5, ax=ax) is ax
    d, sides = drawn(ax, "side").get_data()
    np.testing.assert_allclose(sides**d, 5 / 2000)
    np.testing.assert_allclose(drawn(ax, "edge").get_ydata(), 1 - 0.98**d)
    np.testing.assert_allclose(drawn(ax, "columns").get_xydata(), [[30, (5 / 2000) ** (1 / 30)]])
    assert drawn(ax, "intrinsic").get_xdata() == pytest.approx([2], rel=0.1)
    from_report = plot.dimensionality(knnrs.diagnose(X, k=5))
    assert legend(from_report) == legend(ax)
    assert "intrinsic" not in "".join(legend(plot.dimensionality(np.ones((20, 2)))))


def test_bad_input_names_its_cause_and_leaves_no_figure(rng):
    X, y = rng.random((30, 2)), np.arange(30) % 2
    classifier, tree = knnrs.KNeighborsClassifier().fit(X, y), knnrs.KDTree(X)
    regressor = knnrs.KNeighborsRegressor().fit(X[:, :1], y)
    for error, words, function, arguments, options in [
        (
            NotFittedError,
            "not fitted",
            plot.decision_boundary,
            (knnrs.KNeighborsClassifier(), X),
            {},
        ),
        (TypeError, "needs a classifier", plot.decision_boundary, (regressor, X), {}),
        (ValueError, "rows of 2 columns", plot.decision_boundary, (classifier, np.eye(3)), {}),
        (TypeError, "columns of numbers", plot.decision_boundary, (classifier, [["a", 1]]), {}),
        (ValueError, "no infinity", plot.decision_boundary, (classifier, [[np.inf, 1]]), {}),
        (ValueError, "each of 30 rows", plot.decision_boundary, (classifier, X, y[:5]), {}),
        (TypeError, "one matplotlib Axes", plot.decision_boundary, (classifier, X), {"ax": []}),
        (TypeError, "needs a regressor", plot.regression, (classifier, X), {}),
        (ValueError, "rows of 1 column", plot.regression, (regressor, X), {}),
        (ValueError, "coverage", plot.regression, (regressor, X[:, :1]), {"coverage": 90}),
        (TypeError, "needs a NeighborsSearchCV", plot.validation_curve, (classifier,), {}),
        (TypeError, "not BruteForce", plot.partition, (knnrs.BruteForce(X),), {}),
        (ValueError, "rows of 2 columns", plot.partition, (knnrs.KDTree(np.eye(3)),), {}),
        (ValueError, "transformed", plot.partition, (knnrs.KDTree(X, metric="cosine"),), {}),
        (ValueError, "one point", plot.partition, (tree, X), {}),
        (ValueError, "NaN", plot.partition, (tree, [np.nan, 0]), {}),
        (ValueError, "lower k", plot.partition, (tree, [0, 0], 31), {}),
        (ValueError, "table must be below", plot.partition, (knnrs.LSH(X),), {"table": 99}),
        (ValueError, "give those to diagnose", plot.dimensionality, (knnrs.diagnose(X), 3), {}),
    ]:
        with pytest.raises(error, match=words):
            function(*arguments, **options)
    assert not plt.get_fignums()


@pytest.mark.filterwarnings("ignore:Outlier label")
def test_a_radius_classifiers_outliers_get_a_region(rng):
    X, y = rng.random((60, 2)), rng.integers(2, size=60)
    model = knnrs.RadiusNeighborsClassifier(0.05, outlier_label=-1).fit(X, y)
    ax = knnrs.plot.decision_boundary(model, X, y)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["0", "1", "-1"]
    with pytest.raises(ValueError, match="give the model an outlier_label"):
        knnrs.plot.decision_boundary(knnrs.RadiusNeighborsClassifier().fit(X, y), X, y)


def test_an_explanation_has_a_bar_for_each_row_and_one_for_the_rest(ax):
    X = pd.DataFrame({"x": [1.0, 2, 4, 4]}, index=[AWKWARD, "b", "c", "d"])
    model = knnrs.KNeighborsClassifier(4, weights="distance").fit(X, [AWKWARD, "no", "no", "yes"])
    plot.explanation(model, [0], most=2, ax=ax).figure.savefig(io.BytesIO())
    assert [bar.get_width() for bar in ax.patches] == pytest.approx([0.5, 0.25, 0.25])
    names = [label.get_text() for label in ax.get_yticklabels()]
    assert names == [f"row {AWKWARD}", "row b", "2 more rows"]
    assert [text.get_text() for text in ax.texts] == [AWKWARD, "no"]


def test_importances_come_largest_first(ax, rng):
    X = pd.DataFrame(rng.random((300, 3)), columns=["a", AWKWARD, "c"])
    model = make_pipeline(knnrs.MetricLearner(), knnrs.KNeighborsRegressor()).fit(X, X[AWKWARD])
    plot.importances(model, ax=ax).figure.savefig(io.BytesIO())
    assert ax.get_yticklabels()[0].get_text() == AWKWARD
    assert [bar.get_width() for bar in ax.patches] == sorted(model[0].feature_importances_)[::-1]
    with pytest.raises(TypeError, match="no feature_importances_"):
        plot.importances(model[1])
