"""Attributes as people hold them, and filters that are hard for an approximate index."""

import datetime as dt
import enum
import operator
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from reference import assert_same

import knnrs

LINE = np.arange(4.0)[:, None]
DAYS = np.array(["2024-03-01", "2024-01-01", "2024-03-01", "2024-05-01"], "M8[D]")
MARCH = dt.date(2024, 3, 1)
Letter = enum.Enum("Letter", {"A": "a", "B": "b", "C": "c"}, type=str)


def passing(index, **conditions):
    return index.query_radius([0], 9, **conditions).tolist()


# In each column, rows 0 and 2 hold the value, row 1 is lower and row 3 is higher.
@pytest.mark.parametrize(
    ("column", "value"),
    [
        ([5, -3, 5, 8], 5.0),
        (np.array([5, 3, 5, 8], np.uint8), np.int16(5)),
        (np.array([2**63 + 1, 7, 2**63 + 1, 2**63 + 2], np.uint64), 2**63 + 1),
        ([2**60 + 1, 2**60, 2**60 + 1, 2**60 + 2], 2**60 + 1),
        ([0.0, -np.inf, -0.0, 1e-300], 0),
        ([-1.5, -2.5, -1.5, np.inf], Decimal("-1.5")),
        (np.float32([0.7, 0.1, 0.7, 0.9]), 0.7),
        (DAYS, "2024-03-01T09:00+09:00"),
        ([Letter.B, Letter.A, Letter.B, Letter.C], Letter.B),
        ([Letter.B, "a", "b", Letter.C], "b"),
        (pd.array([5, 3, 5, 8], "Int64"), 5),
        (pd.Series([5, 3, 5, 8], [9, 8, 7, 6]).astype("category"), 5),
        (DAYS, MARCH),
        (DAYS.tolist(), "2024-03-01"),
        (pd.DatetimeIndex(DAYS), dt.datetime(2024, 3, 1)),
        (pl.Series(DAYS), np.datetime64("2024-03-01T00:00:00.000000000")),
        (pa.chunked_array([DAYS]), pd.Timestamp(MARCH)),
        (pa.array(DAYS), MARCH),
        (pd.Series(DAYS).dt.tz_localize("Asia/Tokyo"), pd.Timestamp("2024-02-29 15:00", tz="UTC")),
        (pd.to_datetime([5, 4, 5, 6]), pd.Timestamp(5)),
        (pd.to_timedelta([5, 4, 5, 6], "s"), dt.timedelta(seconds=5)),
        (["b", "a", "b", "c"], np.str_("b")),
        (pd.Categorical(["b", "a", "b", "c"], ["z", "c", "b", "a"]), "b"),
        (pl.Series(["b", "a", "b", "c"]), "b"),
        (np.array([True, False, True, False]), True),
    ],
)
def test_each_kind_of_attribute(column, value):
    index = knnrs.BruteForce(LINE, attributes={"a": column})
    for own in (index, pickle.loads(pickle.dumps(index))):
        assert passing(own, same={"a": value}) == [0, 2]
        assert passing(own, other={"a": [value]}) == [1, 3]
        if value not in ("b", True):
            assert passing(own, before={"a": value}) == passing(own, before={"a": [value]}) == [1]
    assert index.query(None, 1, same="a", pad=True)[1][::2].tolist() == [[2], [0]]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_frames_of_attributes_in_any_order(frame):
    index = knnrs.KDTree(LINE[:2], attributes=frame({"who": ["a", "b"], "when": [1, 2]}))
    index.add(LINE[2:], attributes=frame({"when": [0.5, 3], "who": ["b", "c"]}))
    assert passing(index, same=frame({"who": ["b"]}), before={"when": 1}) == [2]
    assert index.attributes["when"].tolist() == [1, 2, 0.5, 3]


@pytest.mark.parametrize(
    ("column", "values"),
    [
        ([-1, 0, 1, 2**62 + 1], [0.5, -0.5, np.inf, -np.inf, 1e30, 2**63, float(2**62)]),
        ([0, 2**63 + 1, 2**64 - 4, 5], [-1, 0, 0.5, 2**64 - 1]),
        ([0.5, 2.0**53, 2.0**53 + 2, -1], [2**53 + 1, 2**53 + 2, 0]),
        (DAYS.astype("M8[ns]"), [dt.datetime(9999, 1, 1), dt.datetime(1, 1, 1)]),
        (DAYS, [dt.datetime(2024, 3, 1, 0, 0, 1), dt.datetime(2024, 2, 29, 23)]),
    ],
)
def test_a_value_that_the_column_could_not_hold(column, values):
    index = knnrs.BruteForce(LINE, attributes={"a": column})
    own = column.astype("M8[us]").tolist() if isinstance(column, np.ndarray) else column
    for value in values:
        for relation, test in [
            ("same", operator.eq),
            ("other", operator.ne),
            ("before", operator.lt),
        ]:
            expected = [row for row in range(4) if test(own[row], value)]
            assert passing(index, **{relation: {"a": value}}) == expected, (relation, value)


@pytest.mark.parametrize(
    "column",
    [
        [1, None, 2, None],
        [1.0, np.nan, 2, np.nan],
        pd.array([1, None, 2, None], "Int64"),
        np.ma.array([1, 0, 2, 0], mask=[0, 1, 0, 1]),
    ],
)
def test_a_missing_value_equals_nothing_and_is_never_earlier(column):
    index = knnrs.KDTree(LINE, attributes={"a": column})
    assert (passing(index, before={"a": np.inf}), passing(index, same={"a": None})) == ([0, 2], [])
    assert passing(index, other={"a": 1}) == [1, 2, 3]
    assert index.query_radius(None, 9, count_only=True, same="a").tolist() == [0] * 4
    assert index.query_radius(None, 9, count_only=True, before="a").tolist() == [0, 0, 1, 0]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        (
            {"same": {"tenant": 1}},
            ValueError,
            r"names 'tenant', but the attributes are \['who', 'n'\]",
        ),
        ({"same": {"who": 1}}, TypeError, "'who' holds text, which can't be compared"),
        ({"other": {"n": "1"}}, TypeError, "'n' holds numbers"),
        ({"before": {"who": "a"}}, TypeError, "has no order"),
        ({"same": {"n": [1, 2, 3]}}, ValueError, "3 values for 2 queries"),
        ({"same": {"n": [1, "a"]}}, TypeError, "of one kind"),
        ({"other": "who"}, TypeError, "needs Q=None"),
        ({"same": 5}, TypeError, "must map"),
        ({"where": [True] * 3}, ValueError, "3 values, but the index has 4 rows"),
        ({"where": [0, 1, 1, 0]}, TypeError, "make it boolean"),
        ({"where": pd.array([True, None, True, True])}, TypeError, "without gaps"),
        ({"where": [2, 9]}, ValueError, "id 9 is not in the index"),
        ({"same": {"who": ["a", "b"]}}, ValueError, "for query 1 only 1 rows pass"),
        ({"max_distance": -1}, ValueError, "0 or more"),
    ],
)
def test_a_bad_filter_is_named(options, error, message):
    index = knnrs.KDTree(LINE, attributes={"who": list("aaab"), "n": range(4)})
    with pytest.raises(error, match=message):
        index.query(LINE[:2], 2, **options)


def test_values_at_the_edges():
    index = knnrs.KDTree(LINE, attributes={"a": [2**60 + 1, None, 2**60 + 2, 0], "day": DAYS})
    assert index.attributes["a"].tolist() == [2**60 + 1, None, 2**60 + 2, 0]
    assert passing(index, same={"a": 2**63 - 1}) == []
    with pytest.raises(TypeError, match="holds dates"):
        passing(index, before={"day": "2023"})
    with pytest.raises(ValueError, match="reserved"):
        index.add([0], attributes={"a": 2**63 - 1, "day": MARCH})


def test_a_prepared_filter_follows_its_ids(Index):
    index = Index(LINE)
    only = index.filter([False, True, True, False])
    index.remove([0, 1])
    index.add([[0], [0.5]], [9, 2], replace=True)
    for own in (only, pickle.loads(pickle.dumps(only))):
        assert_same(index.query([0], 2, where=own, pad=True), [np.r_[0.5, np.inf], np.r_[2, -1]])


def test_duplicates_of_a_row_that_fails_are_found(rng):
    X, Q = rng.random((300, 40))[rng.integers(300, size=6000)], rng.random((700, 40))
    index = knnrs.BruteForce(X)
    index.compact()
    for share in (0.01, 0.2, 0.5):
        rows = np.flatnonzero(rng.random(6000) < share)
        assert_same(
            [index.query(Q, 30, False, where=rows)], [rows[knnrs.KDTree(X[rows]).query(Q, 30)[1]]]
        )


@pytest.fixture(scope="module")
def topics():
    """Overlapping clusters. Each document has eight rows that are near each other."""
    rng = np.random.default_rng(0)
    topic, mixing = rng.integers(40, size=5000), rng.standard_normal((16, 96))
    hidden = (rng.standard_normal((40, 16))[topic] + rng.standard_normal((5000, 16))).repeat(8, 0)
    X = np.float32((hidden + 0.5 * rng.standard_normal(hidden.shape)) @ mixing)
    columns = {
        "topic": topic.repeat(8),
        "document": np.arange(5000).repeat(8),
        "drift": hidden[:, 0],
    }
    held = rng.permutation(40_000) < 600
    return (
        X[~held],
        X[held],
        *({name: own[part] for name, own in columns.items()} for part in (~held, held)),
    )


@pytest.mark.parametrize("kind", [knnrs.LSH, knnrs.KDForest])
def test_an_approximate_index_keeps_its_recall_under_any_filter(kind, topics, rng):
    X, Q, rows, queries = topics
    index, exact = kind(X, attributes=rows), knnrs.BruteForce(X, attributes=rows)
    chance, recalls = rng.random(len(X)), []
    masks = [chance < share for share in (0.002, 0.05, 0.3, 0.6, 0.9)]
    masks += [rows["topic"] < count for count in (1, 10, 20, 36)] + [rows["drift"] < 0]
    for options in [
        *({"where": mask} for mask in masks),
        {"other": {"document": queries["document"]}},
        {"other": {"topic": queries["topic"]}},
        {"same": {"topic": (queries["topic"] + 1) % 40}},
        {"before": {"drift": np.maximum(queries["drift"] - 0.5, -2)}},
        {"before": {"document": queries["document"].clip(10)}},
    ]:
        found = index.query(Q, 10, **options)
        recalls.append(np.mean(found[0] <= exact.query(Q, 10, **options)[0][:, -1:]))
        assert recalls[-1] >= 0.89, (len(recalls), recalls)
        assert_same([found[0]], [index.distances(Q, found[1])])
        if "where" in options:  # A few queries take another way to the same answer.
            assert options["where"][found[1]].all()
            assert_same([index.query(Q[:5], 10, False, **options)], [found[1][:5]])
    assert sum(recall < 0.99 for recall in recalls) >= 6  # It has not just searched exactly.


def test_rows_of_weight_0_leave_a_search_approximate(topics):
    X, Q, *_ = topics
    weights = np.arange(len(X)) % 3
    found, truth = (
        knnrs.KNeighborsRegressor(10, algorithm=name).fit(X, X[:, 0], weights).kneighbors(Q)[0]
        for name in ("lsh", "brute")
    )
    assert 0.89 <= np.mean(found <= truth[:, -1:]) < 0.99
