"""Gower's distance on tables as users hold them."""

import datetime as dt
import io
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from reference import assert_same

import knnrs

DAY = dt.datetime(2020, 1, 1)
SIZES = ["small", "medium", "large"]
COLUMNS = {
    "age": [20, None, 60, 30],
    "city": ["Oslo", "Rome", None, "Oslo"],
    "size": ["small", "large", "medium", None],
    "member": [True, False, True, None],
    "joined": [DAY, DAY + dt.timedelta(10), DAY + dt.timedelta(4), None],
    "constant": [5.0, 5.0, 5.0, 5.0],
    "empty": [None] * 4,
}
# From row 0, column by column, without those that either row lacks.
TERMS = [[0] * 6, [1, 1, 1, 1, 0], [1, 0.5, 0, 0.4, 0], [0.25, 0, 0]]


def in_pandas(**types):
    return pd.DataFrame(COLUMNS).astype({"size": pd.CategoricalDtype(SIZES, True), **types})


def in_polars(**types):
    return pl.DataFrame(COLUMNS).cast({"size": pl.Enum(SIZES), **types})


FRAMES = {
    "pandas": in_pandas(),
    "nullable": in_pandas(age="Int64", city="string", member="boolean", empty="Float32"),
    "categories": in_pandas(city="category", member="category", empty="category"),
    "objects": in_pandas(age=object, city=object, joined=object, constant=object),
    "zoned": in_pandas().assign(joined=lambda frame: frame["joined"].dt.tz_localize("Asia/Tokyo")),
    "durations": in_pandas().assign(joined=lambda frame: frame["joined"] - DAY),
    "decimals": in_pandas().assign(age=[Decimal(20), None, Decimal(60), Decimal(30)]),
    "numbered": in_pandas().set_axis(range(7), axis=1).set_axis([7, 7, 3, 1]),
    "arrow": pd.read_parquet(
        io.BytesIO(in_pandas(city="category").to_parquet()), dtype_backend="pyarrow"
    ),
    "dated categories": in_pandas().assign(
        size=pd.Categorical.from_codes(
            [0, 2, 1, -1], pd.date_range("2020", periods=3, unit="ns"), True
        )
    ),
    "polars": in_polars(),
    "polars types": in_polars(city=pl.Categorical, joined=pl.Date, age=pl.UInt8, empty=pl.String),
    "polars nan": in_polars().with_columns(age=pl.Series([20, np.nan, 60, 30], strict=False)),
}


@pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)
def test_every_kind_of_column(frame):
    table = knnrs.pairwise_distances(frame, metric="gower")
    np.testing.assert_allclose(table[0], [np.mean(terms) for terms in TERMS])
    np.testing.assert_array_equal(table, table.T)
    index = pickle.loads(pickle.dumps(knnrs.build_index(frame, metric="gower")))
    np.testing.assert_array_equal(index.query(frame[1:], 4)[0], np.sort(table[1:]))


def test_lists_and_lone_rows():
    rows = [[20, "Oslo", True], [60, "Rome", None], [30, "Oslo", False]]
    index = knnrs.BruteForce(rows, metric="gower")
    np.testing.assert_allclose(index.query(rows[0], 3)[0], [0, 1.25 / 3, 1])
    index = knnrs.BruteForce(in_pandas(), metric="gower")
    assert_same(
        index.query(in_pandas().iloc[2], 4), [part[2] for part in index.query(in_pandas(), 4)]
    )


def test_one_library_fits_and_the_other_queries():
    index = knnrs.BruteForce(in_pandas(), metric="gower")
    assert_same(index.query(in_polars(), 4), index.query(in_pandas(), 4))


def test_ranges_and_categories_are_those_of_the_fit():
    size = pd.Categorical(["small", "large"], SIZES, True)
    X = pd.DataFrame({"x": [0, 10], "city": pd.Categorical(["a", "b"]), "size": size, "fixed": 1})
    Q = pd.DataFrame(
        {"x": [30, 0], "city": pd.Categorical(["new", "b"]), "size": ["huge", "medium"], "fixed": 9}
    )
    expected = np.array([[3 + 1 + 1, 2 + 1 + 1], [0 + 1 + 0.5, 1 + 0 + 0.5]]) / 4
    np.testing.assert_allclose(knnrs.pairwise_distances(Q, X, "gower"), expected)
    weighted = knnrs.pairwise_distances(Q, X, "gower", metric_params={"w": [0, 3, 1, 0]})
    np.testing.assert_allclose(weighted, [[1, 1], [3.5 / 4, 0.5 / 4]])


def test_nanoseconds_and_centuries_keep_their_precision():
    for unit, start, steps in [
        ("ns", "2024-05-01", [0, 1, 4]),
        ("D", "1500-01-01", [0, 10**5, 4 * 10**5]),
    ]:
        dates = np.datetime64(start, unit) + np.array(steps)[:, None]
        np.testing.assert_allclose(knnrs.pairwise_distances(dates, metric="gower")[0], [0, 0.25, 1])


def test_estimators_learn_from_a_frame(rng):
    X = pd.DataFrame({"x": rng.random(600), "kind": rng.choice(["a", "b", "c"], 600)})
    y = X["x"] + 10 * (X["kind"] == "b")
    local = knnrs.LocallyWeightedRegressor(metric="gower").fit(X[100:], y[100:])
    np.testing.assert_allclose(local.predict(X[:100]), y[:100], atol=1e-9)
    search = knnrs.NeighborsSearchCV(knnrs.KNeighborsClassifier(metric="gower")).fit(X, y > 5)
    assert search.best_score_ == 1
    assert search.feature_names_in_.tolist() == ["x", "kind"]
    low, high = knnrs.KNeighborsRegressor(metric="gower").fit(X, y.round(1)).predict_interval(X)
    assert np.mean((low <= y.round(1)) & (y.round(1) <= high)) > 0.8


@pytest.mark.parametrize("frame", [in_pandas(), in_polars()], ids=["pandas", "polars"])
def test_bad_columns_are_named(frame):
    with pytest.raises(ValueError, match=r"'Oslo' at row 0, column 1 \('city'\).*gower"):
        knnrs.NearestNeighbors().fit(frame[["constant", "city"]])
    model = knnrs.NearestNeighbors(n_neighbors=1, metric="gower").fit(frame)
    with pytest.raises(ValueError, match="feature names should match those that were passed"):
        model.kneighbors(frame[list(COLUMNS)[::-1]])
    with pytest.raises(ValueError, match="but those at fit were"):
        model.index_.query(frame[list(COLUMNS)[::-1]])
    with pytest.raises(
        ValueError, match=r"column 0 \('age'\).*numbers at fit, and now holds 'old'"
    ):
        model.kneighbors(in_pandas().assign(age="old"))
    with pytest.raises(ValueError, match="infinity at row 0, column 0"):
        model.kneighbors(in_pandas().assign(age=np.inf))


def test_a_lone_series_is_matched_by_its_labels():
    index = knnrs.BruteForce(pd.DataFrame({"a": [0, 1], "b": [1, 0]}), metric="gower")
    with pytest.raises(ValueError, match="but those at fit were"):
        index.query(pd.Series({"b": 1, "a": 0}))


def test_categories_that_are_dates_match_in_any_unit_and_can_be_imputed():
    days = pd.to_datetime(["2020", "2021", None]).as_unit("ns")
    frame = pd.DataFrame({"day": pd.Categorical(days), "x": [0, 1, 1]})
    distances, rows = knnrs.BruteForce(frame[:2], metric="gower").query(
        frame[:2].assign(day=days[:2].as_unit("s"))
    )
    assert (distances.tolist(), rows.tolist()) == ([[0], [0]], [[0], [1]])
    assert knnrs.KNNImputer(n_neighbors=1, metric="gower").fit_transform(frame)["day"][2] == days[1]


def test_the_automatic_search_takes_a_polars_frame(rng):
    days = [DAY + dt.timedelta(day) for day in range(80)]
    frame = pl.DataFrame({"a": rng.random(80), "s": ["x"] * 80, "d": days})
    search = knnrs.NeighborsSearchCV(knnrs.KNeighborsClassifier(metric="gower"))
    assert search.fit(frame, np.arange(80) > 40).best_score_ > 0.85


def test_names_that_a_file_would_change_are_refused(tmp_path):
    frame = pd.DataFrame([[1, "a"]], columns=pd.MultiIndex.from_tuples([("a", "b"), ("a", "c")]))
    with pytest.raises(TypeError, match="use pickle"):
        knnrs.BruteForce(frame, metric="gower").save(tmp_path / "index.npz")
