"""Data as users hold it, and bad input."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from reference import assert_same

import knnrs

CLEAN = np.random.default_rng(0).integers(100, size=(400, 24)).astype(np.float64)


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def unaligned(X):
    return np.frombuffer(b"\0" + X.tobytes(), X.dtype, offset=1).reshape(X.shape)


FORMS = {
    "lists": np.ndarray.tolist,
    "Fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "reversed": lambda X: X[::-1].copy()[::-1],
    "read-only": read_only,
    "unaligned": unaligned,
    "unmasked": np.ma.array,
    "pandas": pd.DataFrame,
    "pandas, mixed": lambda X: pd.DataFrame(X).astype({0: "int8", 1: "Int64", 2: "Float32"}),
    "pandas, categories": lambda X: pd.DataFrame(X).astype({0: "category"}),
    "Polars": lambda X: pl.DataFrame(X, orient="row").cast({"column_0": pl.Int16}),
    **{
        dtype: lambda X, dtype=dtype: X.astype(dtype)
        for dtype in ("i1", "u1", "i2", "u4", "i8", "f2", "f4", "g", ">f8", ">f4", ">i4", "O")
    },
}

ENTRIES = {
    "brute": lambda X, Q: knnrs.BruteForce(X).query(Q, 3),
    "borrowed": lambda X, Q: knnrs.BruteForce(X, copy=False).query(Q, 3),
    "kd_tree": lambda X, Q: knnrs.KDTree(X).query(Q, 3),
    "cosine tree": lambda X, Q: knnrs.KDTree(X, metric="cosine").query(Q, 3),
    "auto": lambda X, Q: knnrs.build_index(X).query_radius(Q, 150.0),
    "pairwise": lambda X, Q: knnrs.pairwise_distances(Q, X),
    "regressor": lambda X, Q: knnrs.KNeighborsRegressor().fit(X, CLEAN[:, 0]).predict(Q),
    "local": lambda X, Q: knnrs.LocallyWeightedRegressor().fit(X, CLEAN[:, 0]).predict(Q),
}


@pytest.fixture(params=ENTRIES)
def entry(request):
    return ENTRIES[request.param]


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_answer(entry, form):
    X, Q = CLEAN, CLEAN[:10] + 1
    assert_same(entry(FORMS[form](X), FORMS[form](Q)), entry(X, Q))


def test_booleans_are_zeros_and_ones(entry):
    X = CLEAN > 50
    assert_same(entry(X, X[:9]), entry(1.0 * X, 1.0 * X[:9]))


def test_a_query_keeps_its_precision_against_narrow_rows(Index):
    assert Index(np.array([[0], [1]], np.uint8)).query([0.75])[0] == 0.25
    assert Index(np.array([[1]], np.float32)).query([1 + 2**-40])[0] == 2**-40


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (np.inf, "inf"), (-np.inf, "inf")])
def test_the_first_bad_value_is_named(entry, dtype, value, word):
    bad = CLEAN.astype(dtype)
    bad[307, 5] = bad[399, 0] = value
    for X, Q in [(bad, CLEAN), (CLEAN, bad)]:
        with pytest.raises(ValueError, match=f"{word}.* at row 307, column 5"):
            entry(X, Q)


def test_a_bad_value_is_named_whichever_thread_finds_it(Index):
    X = np.zeros((3_000_000, 2), np.float32)
    X[1_048_575:, 1] = np.nan
    with pytest.raises(ValueError, match="row 1048575, column 1"):
        Index(X, n_jobs=3)


def with_cell(frame, value):
    frame.iloc[7, 2] = value
    return frame


@pytest.mark.parametrize(
    ("bad", "error", "message"),
    [
        (with_cell(pd.DataFrame(CLEAN).astype("Int64"), pd.NA), ValueError, "row 7, column 2"),
        (with_cell(pd.DataFrame(CLEAN).astype("O"), pd.NA), ValueError, "row 7, column 2"),
        (with_cell(pd.DataFrame(CLEAN).astype("O"), None), ValueError, "row 7, column 2"),
        (pd.DataFrame(CLEAN).rename(columns=str).assign(town="Oslo"), ValueError, "'town'"),
        (np.ma.masked_greater(CLEAN, 98), ValueError, "NaN at row"),
        (CLEAN * 1e306, ValueError, "would overflow"),
        (CLEAN * 1j, ValueError, "Complex data"),
        (CLEAN.astype("i8").astype("M8[s]"), TypeError, "datetime64"),
        (CLEAN[:, :0], ValueError, "0 feature"),
        (CLEAN[:0], ValueError, "no rows|0 sample"),
        (CLEAN[:, 0], ValueError, "Reshape your data"),
        (CLEAN[:, :, None], ValueError, "must be 2-D"),
        ([[1, 2], [3]], ValueError, "rows of equal length"),
        (None, ValueError, "must be 2-D"),
    ],
)
@pytest.mark.parametrize("name", ["brute", "kd_tree", "auto", "regressor"])
def test_bad_rows(name, bad, error, message):
    with pytest.raises(error, match=message):
        ENTRIES[name](bad, CLEAN)


def test_a_wrong_width(entry):
    with pytest.raises(ValueError, match=r"23 (columns|features).* 24"):
        entry(CLEAN, CLEAN[:, 1:])


@pytest.mark.parametrize(
    ("k", "error", "message"),
    [
        (0, ValueError, "at least 1"),
        (-3, ValueError, "at least 1"),
        (401, ValueError, "only 400 rows"),
        (10**30, ValueError, "only 400 rows"),
        (2.0, TypeError, "whole number"),
        (None, TypeError, "whole number"),
    ],
)
def test_a_bad_k(Index, k, error, message):
    with pytest.raises(error, match=message):
        Index(CLEAN).query(CLEAN, k)


def test_a_row_is_not_its_own_neighbour_so_k_must_be_less(Index):
    with pytest.raises(ValueError, match="only 399 rows"):
        Index(CLEAN).query(None, 400)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"metric": "euclidian"}, ValueError, "unknown metric 'euclidian': use one of .*euclidean"),
        ({"metric": "minkowski", "p": 0}, ValueError, "p must be greater than 0"),
        ({"metric": "minkowski", "p": np.nan}, ValueError, "p must be greater than 0"),
        ({"p": "2"}, TypeError, "p must be a real number"),
        ({"metric": "haversine"}, ValueError, "2 columns"),
        ({"metric_params": {"V": 1}}, ValueError, "no parameter 'V'"),
        ({"n_jobs": 0}, ValueError, "n_jobs=0"),
        ({"n_jobs": 1.5}, TypeError, "n_jobs"),
    ],
)
def test_bad_options(Index, options, error, message):
    with pytest.raises(error, match=message):
        Index(CLEAN, **options)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_spoiling_a_borrowed_array_is_an_error_not_a_crash(metric, value):
    X = CLEAN.copy()
    index = knnrs.BruteForce(X, metric=metric, copy=False)
    X[2:] = value
    try:
        distances = index.query(CLEAN, 3)[0]
    except ValueError as error:
        assert "copy=False" in str(error)  # noqa: PT017
    else:
        assert distances.shape == (400, 3)
