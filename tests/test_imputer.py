"""Filling in missing values."""

import datetime as dt
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
import reference
import sklearn.impute
from metric_cases import nan_euclidean

import knnrs


def with_gaps(rng, n, shares):
    X = rng.standard_normal((n, len(shares)))
    X[rng.random(X.shape) < shares] = np.nan
    return X


@pytest.mark.parametrize("shares", [[0.1] * 8, [0.7] * 4, [0, 0.3, 0.99, 1, 0.05]], ids=str)
@pytest.mark.parametrize("weights", ["uniform", "distance", lambda d: 1 / (d + 1)])
@pytest.mark.parametrize("options", [{}, {"add_indicator": True, "keep_empty_features": True}])
def test_it_matches_scikit_learn(shares, weights, options, rng):
    X, Q = np.split(with_gaps(rng, 1700, shares), [1500])
    ours, theirs = (
        m.KNNImputer(weights=weights, **options).fit(X) for m in (knnrs, sklearn.impute)
    )
    before = Q.copy()
    np.testing.assert_allclose(ours.transform(Q), theirs.transform(Q), 1e-5, 1e-7)
    assert len(ours.get_feature_names_out()) == ours.transform(Q).shape[1]
    np.testing.assert_array_equal(Q, before)


def test_a_column_that_is_missing_in_a_whole_region(rng):
    X = rng.random((3000, 3))
    X[X[:, 0] < 0.6, 2] = np.nan
    ours, theirs = (m.KNNImputer().fit_transform(X) for m in (knnrs, sklearn.impute))
    np.testing.assert_allclose(ours, theirs)


@pytest.mark.parametrize("weights", reference.KERNELS)
def test_kernels(weights, rng):
    X = with_gaps(rng, 200, [0, 0.2, 0.3])
    filled, table = knnrs.KNNImputer(weights=weights).fit_transform(X), nan_euclidean(X, X)
    for row, column in np.argwhere(np.isnan(X)):
        donors = 1.0 * ~np.isnan(X[:, column])
        ((rows, votes),) = reference.weighted_neighbors(table[[row]], 5, weights, None, donors)
        assert filled[row, column] == pytest.approx(np.average(X[rows, column], weights=votes))


def test_memory_is_linear(rng):
    X = with_gaps(rng, 12_000, [0.2] * 4)
    tracemalloc.start()
    knnrs.KNNImputer().fit_transform(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40 * X.nbytes


def test_types_and_filling_in_place():
    X = np.array([[1, 2], [2, np.nan], [3, 6]], np.float32)
    assert knnrs.KNNImputer().fit_transform(X).dtype == np.float32
    frame = pd.DataFrame({"a": [1, 2, 3], "b": [2, None, 7]}, dtype="Int16", index=[7, 8, 9])
    filled = (
        knnrs.KNNImputer(missing_values=pd.NA).set_output(transform="pandas").fit_transform(frame)
    )
    assert filled.loc[8, "b"] == 4.5
    assert knnrs.KNNImputer(copy=False).fit_transform(X) is X
    assert X[1, 1] == 4


DAY = dt.datetime(2021, 3, 1)
COLUMNS = {
    "x": [0.0, 1.0, 2.0, 1.0, 100.0],
    "kind": ["a", "a", "c", None, "c"],
    "count": [1, 2, 4, None, 50],
    "flag": [True, False, False, None, True],
    "day": [DAY, DAY, DAY + dt.timedelta(3), None, DAY],
    "wait": [dt.timedelta(1), dt.timedelta(2), dt.timedelta(6), None, dt.timedelta(0)],
    "empty": [None] * 5,
}
FILLED = [1.0, "a", 7 / 3, False, DAY + dt.timedelta(1), dt.timedelta(3)]
ORDER = ["c", "b", "a"]


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame(COLUMNS, index=[9, 9, 2, 1, 0]),
        pd.DataFrame(COLUMNS).astype({"kind": "category", "count": "Int64", "flag": "boolean"}),
        pd.DataFrame(COLUMNS).astype({"kind": pd.CategoricalDtype(ORDER, True), "day": object}),
        pl.DataFrame(COLUMNS),
        pl.DataFrame(COLUMNS).cast({"kind": pl.Categorical}),
        pl.DataFrame(COLUMNS).cast({"kind": pl.Enum(ORDER)}),
    ],
)
def test_gower_fills_a_frame_and_its_categories_by_vote(frame):
    filled = knnrs.KNNImputer(n_neighbors=3, metric="gower").fit_transform(frame)
    assert (type(filled), list(filled.columns)) == (type(frame), list(COLUMNS)[:-1])
    for name, value in zip(filled.columns, FILLED, strict=True):
        assert filled[name].to_list() == [*COLUMNS[name][:3], value, COLUMNS[name][4]]
    assert filled["kind"].dtype == frame["kind"].dtype
    if isinstance(frame, pd.DataFrame):
        assert filled.index.equals(frame.index)
        assert frame["kind"].isna().sum() == 1


def test_gower_with_flags_lists_zones_and_rows_that_are_all_missing():
    frame = pd.DataFrame(COLUMNS).assign(day=lambda f: f["day"].dt.tz_localize("Asia/Tokyo"))
    model = knnrs.KNNImputer(
        n_neighbors=3, metric="gower", add_indicator=True, keep_empty_features=True
    )
    filled = model.fit_transform(frame)
    assert list(filled.columns) == list(model.get_feature_names_out())
    assert filled["day"][3] == pd.Timestamp("2021-03-02", tz="Asia/Tokyo")
    assert filled["missingindicator_kind"].tolist() == [False, False, False, True, False]
    assert filled["empty"].tolist() == [0] * 5
    lone = model.transform(pd.DataFrame({name: [None] for name in COLUMNS}))
    assert lone.iloc[0, :3].tolist() == [20.8, "a", 14.25]
    rows = [[0, "a"], [1, "a"], [2, "c"], [1, None], [None, "c"]]
    assert knnrs.KNNImputer(n_neighbors=1, metric="gower").fit_transform(rows)[3:].tolist() == [
        [1, "a"],
        [2, "c"],
    ]
