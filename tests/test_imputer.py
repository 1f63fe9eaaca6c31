"""Filling in missing values."""

import datetime as dt
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import reference
import sklearn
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
        value = 2 if name == "count" and "Int" in str(frame[name].dtype) else value
        assert filled[name].to_list() == [*COLUMNS[name][:3], value, COLUMNS[name][4]]
    assert list(filled.dtypes) == list(frame.dtypes)[:-1]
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


def gower(**options):
    return knnrs.KNNImputer(metric="gower", **{"n_neighbors": 2, **options})


SIZES = ["S", "M", "L", "XL"]


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("batch_type", [None, "category", object, "str"])
def test_categories_are_those_of_the_fit_in_every_batch(ordered, batch_type):
    sizes = pd.Categorical(["L", "L", "S", None, "M"], SIZES, ordered)
    frame = pd.DataFrame({"x": [0, 1, 9, 0.5, 5], "size": sizes})
    model = gower().fit(frame)
    for rows in ([3], [2, 3], [4], [0, 1, 2, 3, 4]):
        batch = frame.iloc[rows]
        if batch_type:
            batch = batch.astype({"size": object}).astype({"size": batch_type})
        filled = model.transform(batch)["size"]
        assert (list(filled.cat.categories), filled.cat.ordered) == (SIZES, ordered)
        assert filled.dtype == sizes.dtype
        assert filled.tolist() == [["L", "L", "S", "L", "M"][row] for row in rows]
    unseen = model.transform(pd.DataFrame({"x": [0, 0], "size": ["XS", None]}))["size"]
    assert (unseen.tolist(), list(unseen.cat.categories)) == (["XS", "L"], [*SIZES, "XS"])


def test_a_polars_enum_is_that_of_the_fit_in_every_batch():
    frame = pl.DataFrame({"x": [0, 1, 9], "size": pl.Series(["L", "L", "S"], dtype=pl.Enum(SIZES))})
    for cells in ([None], ["S"]):
        filled = gower().fit(frame).transform(pl.DataFrame({"x": [0], "size": cells}))
        assert (filled.schema, filled["size"][0]) == (frame.schema, cells[0] or "L")


@pytest.mark.parametrize(
    "make",
    [lambda c: pd.DataFrame(c, dtype="Int64"), pl.DataFrame, pa.table],
    ids=["pandas", "polars", "arrow"],
)
def test_huge_integers_keep_every_digit(make):
    filled = gower().fit_transform(make({"x": [0, 1, 2], "id": [2**60 + 1, None, 2**60 + 3]}))
    assert np.asarray(filled["id"]).tolist() == [2**60 + 1, 2**60 + 2, 2**60 + 3]


def untidy_frame(rng, n):
    days = pd.Timestamp("2020") + pd.to_timedelta(rng.integers(10**7, size=n), "s")
    types = ["Int8", "UInt64", "Float32", "float32", "int64[pyarrow]", "double[pyarrow]", object]
    frame = pd.DataFrame(
        {
            **{str(dtype): pd.Series(rng.integers(9, size=n), dtype=dtype) for dtype in types},
            "flag": pd.array(rng.random(n) < 0.5, "boolean"),
            "text": pd.array(rng.choice(SIZES, n), "string"),
            "band": pd.cut(rng.random(n), 3),
            "code": pd.Categorical(rng.integers(3, size=n), [7, 2, 1, 0]),
            "zoned": days.tz_localize("Asia/Tokyo").as_unit("s"),
            "date": days.date,
            "wait": (days - days[0]).as_unit("ms"),
        }
    ).set_axis(rng.integers(5, size=n))
    return frame.mask(rng.random(frame.shape) < 0.2)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("aggregate", ["mean", "median", "nearest"])
@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_only_the_gaps_change_whatever_the_batch(seed, aggregate, library):
    frame = untidy_frame(np.random.default_rng(seed), 40)
    if library == "polars":
        frame = pl.from_pandas(frame.drop(columns=["band", "code", str(object)]))
    model = gower(aggregate=aggregate).fit(frame)
    filled = model.transform(frame)
    assert list(filled.dtypes) == list(frame.dtypes)
    for name in frame.columns:
        before, after = frame[name].to_list(), filled[name].to_list()
        assert not any(map(pd.isna, after))
        assert all(pd.isna(old) or old == new for old, new in zip(before, after, strict=True))
        assert aggregate != "nearest" or set(after) == {old for old in before if not pd.isna(old)}
    for row in range(0, 40, 7):
        lone, part = model.transform(frame[row : row + 1]), filled[row : row + 1]
        assert all(lone[name].to_list() == part[name].to_list() for name in frame.columns)


def test_an_empty_column_that_is_kept_keeps_later_values():
    model = gower(keep_empty_features=True).fit(pd.DataFrame({"x": [0, 1], "late": [None, None]}))
    for late in ([5.0, None], ["a", None]):
        filled = model.transform(pd.DataFrame({"x": [0, 1], "late": late}))
        assert filled["late"].tolist() == [late[0], 0]


def test_flags_under_a_global_pandas_output():
    with sklearn.config_context(transform_output="pandas"):
        filled = gower(add_indicator=True).fit_transform(pd.DataFrame(COLUMNS))
    assert filled["missingindicator_kind"].tolist() == [False, False, False, True, False]


@pytest.mark.parametrize("metric", ["nan_euclidean", "gower"])
@pytest.mark.parametrize(("aggregate", "value"), [("mean", 35), ("median", 4), ("nearest", 1)])
def test_aggregates(metric, aggregate, value):
    X = np.array([[0, np.nan], [1, 1], [2, 4], [3, 100], [9, 7]])
    model = knnrs.KNNImputer(n_neighbors=3, metric=metric, aggregate=aggregate)
    assert model.fit_transform(X)[0, 1] == value


def test_weights_for_the_columns():
    frame = pd.DataFrame({"a": [0, 0, 1], "b": [0, 1, 0], "c": [None, "by a", "by b"]})
    for heavy, light in ("ab", "ba"):
        model = gower(n_neighbors=1, metric_params={"w": {"c": 1, heavy: 5, light: 1}})
        assert model.fit_transform(frame)["c"][0] == f"by {heavy}"
