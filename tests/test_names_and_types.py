"""Names, units, masks and types survive the way in, or the error says why not."""

import datetime as dt
from decimal import Decimal

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.spatial
import sparse
from reference import assert_same

import knnrs

X = np.random.default_rng(0).random((60, 3)) * [1, 10, 100]
NAMES = ["age", "pay", "size"]
FRAMES = {
    "pandas": lambda rows, names: pd.DataFrame(rows, columns=names),
    "polars": lambda rows, names: pl.DataFrame(rows, names, orient="row"),
    "arrow": lambda rows, names: pa.table(list(rows.T), names),
    "rows": lambda rows, names: [pd.Series(row, names) for row in rows],
}
INDEXES = [knnrs.BruteForce, knnrs.KDTree, knnrs.BallTree, knnrs.LSH, knnrs.KDForest]
MISMATCH = "feature names should match"


@pytest.mark.parametrize("make", FRAMES.values(), ids=FRAMES)
@pytest.mark.parametrize("kind", [*INDEXES, knnrs.build_index])
def test_an_index_refuses_other_columns(kind, make, tmp_path):
    kind(make(X, NAMES)).save(tmp_path / "index")
    index = knnrs.load(tmp_path / "index")
    assert_same(index.query(make(X, NAMES), 2), kind(X).query(X, 2))
    assert_same(index.query(X, 2), kind(X).query(X, 2))
    for names in (NAMES[::-1], ["age", "pay", "other"]):
        for call in (index.query, index.add, lambda Q: index.query_radius(Q, 1)):
            for Q in (make(X, names), pd.Series(X[0], names)):
                with pytest.raises(ValueError, match=MISMATCH):
                    call(Q)
        with pytest.raises(ValueError, match=MISMATCH):
            knnrs.pairwise_distances(make(X, names), make(X, NAMES))
    assert len(index) == 60


@pytest.mark.parametrize(
    "use",
    [
        lambda X, Q: knnrs.KDTree(X).query(Q),
        lambda X, Q: knnrs.KNeighborsRegressor().fit(X, X[0]).predict(Q),
        lambda X, Q: knnrs.KNNImputer().fit(X).transform(Q),
        lambda X, Q: knnrs.FeatureWeighter().fit(X, X[0]).transform(Q),
    ],
)
def test_numbered_columns_count_only_if_they_are_reordered(use):
    frame = pd.DataFrame(X)
    assert_same(use(frame, frame.set_axis([7, 8, 9], axis=1)), use(frame, frame))
    with pytest.raises(ValueError, match="same order"):
        use(frame, frame[[2, 0, 1]])


@pytest.mark.parametrize("seed", range(6))
def test_labelled_parameters_follow_their_columns(seed):
    rng, frame = np.random.default_rng(seed), pd.DataFrame(X, columns=NAMES)
    shuffled, other = (list(rng.permutation(NAMES)) for _ in range(2))
    w, covariance = pd.Series(rng.random(3), NAMES), frame.cov()
    for metric, name, plain, labelled in [
        ("minkowski", "w", w.to_numpy(), w[other]),
        ("minkowski", "w", w.to_numpy(), w[other].to_dict()),
        ("gower", "w", w.to_numpy(), w[other]),
        ("seuclidean", "V", w.to_numpy(), w[other]),
        ("mahalanobis", "V", covariance.to_numpy(), covariance.loc[other, other[::-1]]),
    ]:
        expected = knnrs.pairwise_distances(X, metric=metric, metric_params={name: plain})
        model = knnrs.NearestNeighbors(metric=metric, metric_params={name: labelled})
        found = model.fit(frame[shuffled]).kneighbors(frame[shuffled], 60)[0]
        np.testing.assert_allclose(found, np.sort(expected), atol=1e-9)
    boxed = knnrs.KDTree(frame[shuffled], boxsize=w[other]).query(None, 3)[0]
    np.testing.assert_allclose(boxed, knnrs.KDTree(X, boxsize=w.to_numpy()).query(None, 3)[0])


@pytest.mark.parametrize("w", [{"age": 1, "pay": 2}, pd.Series(1, ["age", "pay", "typo"])], ids=str)
def test_labelled_parameters_must_name_every_column(w):
    with pytest.raises(ValueError, match="w must name each column once"):
        knnrs.BruteForce(pd.DataFrame(X, columns=NAMES), metric="minkowski", metric_params={"w": w})


CITIES = np.array([[48.86, 2.35], [51.51, -0.13], [40.71, -74]])


@pytest.mark.parametrize("kind", INDEXES)
@pytest.mark.parametrize("degrees", [CITIES, [[1.35, 103.8]], np.radians([[139.7, 35.7]])], ids=str)
def test_haversine_refuses_degrees(kind, degrees):
    index = kind(np.radians(CITIES), metric="haversine")
    assert index.query(np.radians([50.9, -1.4]))[1] == 1
    for call in (
        lambda: kind(degrees, metric="haversine"),
        lambda: index.query(np.array(degrees)),
        lambda: index.add(degrees),
        lambda: knnrs.pairwise_distances(degrees, index.data, "haversine"),
        lambda: knnrs.pairwise_distances(index.data, degrees, "haversine"),
    ):
        with pytest.raises(ValueError, match=r"row 0.*in radians"):
            call()
    poles = np.radians(np.array([[90, 0], [-90, 360]], np.float32))
    assert kind(poles, metric="haversine").query(poles, 2)[0][0, 1] == pytest.approx(np.pi)


@pytest.mark.parametrize("arguments", [(0,), (0.01, 1), (True, 2)], ids=str)
def test_scipys_arguments_are_not_taken_for_flags(Index, arguments):
    with pytest.raises(TypeError, match="SciPy's query takes eps and p"):
        Index(X).query(X, 1, *arguments)
    assert Index(X).query(X, 1, np.False_, True).shape == (60, 1)


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("time", [dt.date(2020, 1, 1), dt.datetime(2020, 1, 1), dt.timedelta(3)])
def test_a_time_beside_numbers_is_refused(make, time):
    with pytest.raises(ValueError, match=r"row 0, column 1 \('when'\).*gower"):
        knnrs.BruteForce(make({"x": [0.5, 1.5], "when": [time, time]}))


def test_numpys_dates_among_objects_are_refused():
    with pytest.raises(ValueError, match=r"row 0, column 1.*gower"):
        knnrs.BruteForce(np.array([[0.5, np.datetime64("2020-01-01")]], object))


def test_only_a_polars_enum_is_ordered():
    levels = ["c", "a", "b"]
    for dtype, expected in [(pl.Categorical, [0, 1, 1]), (pl.Enum(levels), [0, 0.5, 1])]:
        frame = pl.DataFrame({"kind": pl.Series(levels, dtype=dtype)})
        assert knnrs.pairwise_distances(frame, metric="gower")[0].tolist() == expected


@pytest.mark.parametrize("step", [1, -1])
def test_objects_are_numbers_whatever_comes_first(step):
    cells = [*[None] * 100, Decimal(1), Decimal(2), Decimal(5)]
    frame = pd.DataFrame({"x": pd.Series(cells[::step], dtype=object)})
    table = knnrs.pairwise_distances(frame, metric="gower")[::step, ::step]
    assert table[100, 100:].tolist() == [0, 0.25, 1]


MASKED = np.ma.array(X, mask=np.random.default_rng(1).random(X.shape) < 0.1)
GAPS = {
    "masked rows": list(MASKED),
    "masked cells": [list(row) for row in MASKED],
    "masked Dask array": da.from_array(MASKED, (25, 2)),
    "masked objects": MASKED.astype(object),
    "NA": np.where(MASKED.mask, pd.NA, X),
}


@pytest.mark.parametrize("form", GAPS)
@pytest.mark.parametrize("metric", ["nan_euclidean", "gower"])
@pytest.mark.filterwarnings("ignore:.*converting a masked element")
def test_every_kind_of_gap_is_missing(form, metric):
    expected = knnrs.pairwise_distances(MASKED.filled(np.nan), metric=metric)
    np.testing.assert_array_equal(knnrs.pairwise_distances(GAPS[form], metric=metric), expected)
    with pytest.raises(ValueError, match="NaN at row"):
        knnrs.BruteForce(GAPS[form])


@pytest.mark.parametrize(
    "table",
    [
        np.array([["a", "x"], [None, "x"], ["b", "x"]], np.dtypes.StringDType(na_object=None)),
        np.ma.masked_equal(np.array([["a", "x"], ["?", "x"], ["b", "x"]]), "?"),
        np.ma.array([[True, True], [False, True], [False, True]], mask=[[0, 0], [1, 0], [0, 0]]),
        np.ma.masked_equal([[1, 5], [7, 5], [2, 5]], 7).astype("M8[D]"),
    ],
    ids=["None in text", "masked text", "masked flags", "masked dates"],
)
def test_gaps_in_other_types_are_missing(table):
    assert knnrs.pairwise_distances(table, metric="gower")[0].tolist() == [0, 0, 0.5]


def test_masked_arguments_are_refused():
    with pytest.raises(ValueError, match="radius"):
        knnrs.KDTree(X).query_radius(X[:2], np.ma.array([1, 2], mask=[0, 1]))
    with pytest.raises(ValueError, match="w must be finite"):
        knnrs.BruteForce(X, p=1, metric_params={"w": np.ma.masked_equal([1, 2, 3], 2)})


@pytest.mark.parametrize("kind", [knnrs.KNeighborsRegressor, knnrs.LocallyWeightedRegressor])
@pytest.mark.parametrize("form", [np.asarray, pd.Series, pl.Series, pd.DataFrame])
@pytest.mark.parametrize("dtype", ["m8[ms]", "M8[ms]"])
def test_a_time_target_with_a_gap_is_refused(kind, form, dtype):
    with pytest.raises(ValueError, match="NaN at row 1"):
        kind(1).fit([[0], [1]], form(np.array([3, "NaT"], dtype)))


@pytest.mark.parametrize("form", [np.asarray, pd.Series])
def test_time_targets_keep_the_unit_of_the_first_fit(form):
    seconds, milliseconds = form(np.array([3, 5], "m8[s]")), form(np.array([3000, 5500], "m8[ms]"))
    model = knnrs.KNeighborsRegressor(1).fit([[0], [1]], seconds)
    assert model.partial_fit([[2], [3]], milliseconds).predict([[0], [2], [3]]).tolist() == [
        3,
        3,
        5.5,
    ]
    assert model.score([[0], [3]], milliseconds) == 1
    with pytest.raises(ValueError, match="give the same kind"):
        model.partial_fit([[4]], np.array([3], "M8[s]"))


@pytest.mark.parametrize("kind", [knnrs.KNeighborsRegressor, knnrs.KNeighborsClassifier])
def test_reordered_outputs_are_refused(kind):
    y = pd.DataFrame({"a": [1, 2], "b": [3, 4]})
    with pytest.raises(ValueError, match="y has the columns"):
        kind(1).fit([[0], [1]], y).partial_fit([[2], [3]], y[["b", "a"]])


BIG = [2**60 + 1, 2**60 + 3]


@pytest.mark.parametrize(
    "first", [np.array(BIG, "u8"), np.array(BIG), pd.array(BIG, "Int64")], ids=str
)
@pytest.mark.parametrize("later", [[7], [-7], [7.0], np.array([2**63 + 5], "u8")], ids=str)
def test_huge_labels_stay_apart(first, later):
    model = (
        knnrs.KNeighborsClassifier(1).fit([[0], [1]], pd.Series(first)).partial_fit([[2]], later)
    )
    assert model.predict([[0], [1], [2]]).tolist() == [*BIG, int(later[0])]
    assert len(model.classes_) == 3


def test_an_outlier_label_rounds_no_class():
    model = knnrs.RadiusNeighborsClassifier(0.1, outlier_label=-1).fit(
        [[0], [1]], np.array(BIG, "u8")
    )
    with pytest.warns(UserWarning, match="not in training classes"):
        assert model.predict([[0], [1], [5]]).tolist() == [*BIG, -1]


@pytest.mark.parametrize(
    "form",
    [
        np.array,
        list,
        lambda rows: np.array(rows, object),
        lambda rows: pd.DataFrame(rows).assign(x=0.5),
        lambda rows: pl.DataFrame(rows, orient="row").with_columns(x=0.5),
    ],
)
def test_integers_that_float64_would_merge_are_refused(Index, form):
    rows = [[2**60], [2**60 + 1], [2**60 + 3]]
    with pytest.raises(ValueError, match=r"column 0 .* subtract a starting point"):
        Index(form(rows))
    with pytest.raises(ValueError, match="subtract a starting point"):
        Index(form(rows[:1])).add(form(rows[1:2]))
    assert knnrs.BruteForce(form(rows), metric="gower").query(form(rows[2:]))[1] == 2


def test_nanosecond_times_that_are_seconds_apart_work(Index, rng):
    times = 1_700_000_000 * 10**9 + np.arange(1000) * 10**9 + rng.integers(10**8, size=1000)
    index = Index(times[:500, None].repeat(2, axis=0))
    index.add(times[500:, None].repeat(2, axis=0))
    np.testing.assert_array_equal(index.query(times[:, None] + 5)[1][:, 0], 2 * np.arange(1000))


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("offset", [0, 3])
def test_rounding_is_no_direction(rng, dtype, offset):
    rows = (offset + rng.standard_normal((400, 2))).astype(dtype)
    expected = scipy.spatial.distance.cdist(
        rows, rows, "mahalanobis", VI=np.linalg.inv(np.cov(rows.T))
    )
    table = np.column_stack([rows, rows.sum(axis=1)])
    for form in (table, table.tolist()):
        found = knnrs.pairwise_distances(form, metric="mahalanobis")
        np.testing.assert_allclose(found, expected, atol=30 * max(np.finfo(dtype).eps, 1e-12))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis", "gower"])
def test_a_column_that_is_constant_but_for_rounding_is_constant(dtype, metric):
    rows = X.astype(dtype)
    totals = (rows / rows.sum(axis=1, keepdims=True)).sum(axis=1)
    assert len(set(totals)) > 1
    found, expected = (
        knnrs.pairwise_distances(np.column_stack([rows, last]), metric=metric)
        for last in (totals, totals.round())
    )
    np.testing.assert_allclose(found, expected, atol=1e-12)


@pytest.mark.parametrize("dtype", ["f4", "u1"])
@pytest.mark.parametrize("kind", INDEXES)
def test_added_rows_take_the_type_of_the_index_if_they_fit(kind, dtype):
    index = kind(X.astype(dtype))
    index.add(index.data[0].tolist())
    assert index.data.dtype == dtype
    index.add([0.1, 300, -1])
    assert index.data[-1].tolist() == [0.1, 300, -1]


ROWS = X.tolist()
VECTORS = {
    "Arrow list": pa.array(ROWS),
    "Arrow fixed": pa.array(ROWS, pa.list_(pa.float64(), 3)),
    "Arrow chunks": pa.chunked_array([ROWS[:7], ROWS[7:]]),
    "Arrow slice": pa.array([[9.0], *ROWS])[1:],
    "Arrow table": pa.table({"v": ROWS}),
    "Polars List": pl.Series(ROWS),
    "Polars Array": pl.Series(ROWS, dtype=pl.Array(pl.Float64, 3)),
    "Polars frame": pl.DataFrame({"v": ROWS}),
    "pandas": pd.Series(list(X), [f"id{row}" for row in range(60)]),
    "pandas values": pd.Series(ROWS).to_numpy(),
    "pandas Arrow": pd.Series(ROWS, dtype=pd.ArrowDtype(pa.list_(pa.float64()))),
    "pandas frame": pd.DataFrame({"v": list(X)}),
    "COO": sparse.COO(X),
    "GCXS": sparse.GCXS(X),
    "Dask array": da.from_array(X, 25),
}


@pytest.mark.parametrize("rows", VECTORS.values(), ids=VECTORS)
def test_other_holders_of_rows(rows):
    expected = knnrs.BruteForce(X).query(X, 3)[1]
    np.testing.assert_array_equal(knnrs.build_index(rows).query(rows, 3)[1], expected)
    model = knnrs.KNeighborsRegressor(3).fit(rows, X[:, 0])
    np.testing.assert_allclose(model.predict(rows), X[expected, 0].mean(axis=1))
    assert model.n_features_in_ == 3


@pytest.mark.parametrize("form", [pa.array, pl.Series, pd.Series])
@pytest.mark.parametrize("last", [[1.0], None])
def test_ragged_vectors_get_a_short_error(form, last):
    with pytest.raises(ValueError, match="row 0 has 500 values and row 2 has") as caught:
        knnrs.BruteForce(form([[0.5] * 500, [0.5] * 500, last]))
    assert len(str(caught.value)) < 200


FRAME = pd.DataFrame(X, columns=NAMES)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (dd.from_pandas(FRAME, 2), r"lazy Dask frame.*knnrs\.dask"),
        (pl.from_pandas(FRAME).lazy(), r"pass [XQ]\.collect"),
        (FRAME.to_records(), "structured array"),
        (np.ma.masked_equal([["a", "b", "?"]] * 60, "?"), "'a' at row 0, column 0.*gower"),
        (FRAME.assign(size=list(X)), r"holds vectors in column 2 \('size'\)"),
        (np.zeros((60, 2, 3)), r"reshape\(-1, 3\)"),
    ],
)
@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_what_cannot_be_used_is_named(bad, message):
    model = knnrs.KNeighborsRegressor().fit(FRAME, X[:, 0])
    for call in (
        knnrs.KDTree,
        model.index_.query,
        model.predict,
        lambda X: model.fit(X, FRAME.age),
    ):
        with pytest.raises((TypeError, ValueError), match=message):
            call(bad)


def test_a_callable_gets_writable_rows_and_cannot_change_the_index():
    def spoiling(a, b):
        a -= b
        b[:] = 0
        return np.abs(a).sum()

    index, Q = knnrs.BruteForce(X, metric=spoiling), X[:9].copy()
    for queries in (Q, None, Q):
        np.testing.assert_allclose(index.query(queries, 3), knnrs.KDTree(X, p=1).query(queries, 3))
    np.testing.assert_array_equal(index.data, X)
