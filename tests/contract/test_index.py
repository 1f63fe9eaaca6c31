"""What every index must do. A class is tested here as soon as it has registered itself."""

import pickle

import numpy as np
import pytest
import reference
from metric_cases import CASES
from reference import assert_same

import knnrs
from knnrs._index import INDEXES

RNG = np.random.default_rng(0)
# Clusters, in enough rows that an approximate index does not fall back on exact search.
ROWS = RNG.standard_normal((200, 96))[RNG.integers(200, size=20_300)]
X, Q = np.split(np.float32(ROWS + 0.7 * RNG.standard_normal(ROWS.shape)), [20_000])
X[100:110] = X[100]
TABLE = knnrs.pairwise_distances(Q, X)


@pytest.fixture(scope="module", params=sorted(INDEXES))
def algorithm(request):
    return request.param


@pytest.fixture(scope="module")
def index(algorithm):
    return INDEXES[algorithm](X)


def assert_neighbors(index, found, table, least_recall=0.87):
    """Distinct rows with their true distances, in order; and the nearest, or enough of those."""
    distances, rows = found
    assert_same([distances], [np.take_along_axis(table, rows, 1)])
    steps = np.diff(distances)
    assert np.all((steps > 0) | ((steps == 0) & (np.diff(rows) > 0)))
    expected = reference.nearest(table, rows.shape[1])
    if getattr(index, "recall_", 1) == 1:
        assert_same(found, expected)
    assert (distances <= expected[0][:, -1:]).mean() >= least_recall


def test_it_describes_itself(index, algorithm):
    assert (index.shape, len(index), index.params["metric"]) == (X.shape, len(X), "euclidean")
    assert repr(index).startswith(f"{type(index).__name__}(20000 rows, 96 columns")
    assert getattr(knnrs, type(index).__name__) is type(index)
    assert (getattr(index, "recall_", 1) < 1) == index._builder.is_approximate
    assert_same([index.data], [X])
    assert not index.data.flags.writeable
    assert not np.shares_memory(index.data, X)


@pytest.mark.parametrize("k", [1, 10, 70, 300])
def test_the_nearest_rows(index, k):
    assert_neighbors(index, index.query(Q, k), TABLE)


def test_batches_threads_and_building_again_change_no_bit(index, algorithm):
    whole = index.query(Q, 10)
    assert_same(INDEXES[algorithm](X, n_jobs=1).query(Q, 10), whole)
    assert_same(index.query(Q[:7].tolist(), 10), [part[:7] for part in whole])
    assert_same(index.query(Q[9], 10), [part[9] for part in whole])
    assert_same([index.query(Q, 10, return_distance=False)], whole[1:])


def test_its_own_rows_are_each_without_itself(algorithm):
    index = INDEXES[algorithm](X[:9000])
    table = knnrs.pairwise_distances(X[:300], X[:9000])
    np.fill_diagonal(table, np.inf)
    assert_neighbors(index, [part[:300] for part in index.query(None, 5)], table)


def test_a_radius_is_exact_and_includes_its_edge(index):
    radii = np.sort(TABLE)[:, 20]
    rows, distances = index.query_radius(Q, radii, return_distance=True)
    inside = radii[:, None] >= TABLE
    assert_same(
        [np.concatenate(rows), np.concatenate(distances)], [inside.nonzero()[1], TABLE[inside]]
    )
    assert_same([index.query_radius(Q, radii, count_only=True)], [inside.sum(axis=1)])


def test_pairs(algorithm):
    expected = np.argwhere(np.triu(knnrs.pairwise_distances(X[:2000]) <= 9, 1))
    assert_same([INDEXES[algorithm](X[:2000]).query_pairs(9)], [expected])


@pytest.mark.parametrize("case", CASES, ids=str)
def test_a_metric_works_if_it_is_listed_and_is_refused_if_not(algorithm, case, rng):
    rows, options = case.data(rng, 320, 6), case.options(6)
    if case.metric not in knnrs.VALID_METRICS[algorithm]:
        with pytest.raises(ValueError, match="not valid for"):
            INDEXES[algorithm](rows, **options)
        return
    try:
        index = INDEXES[algorithm](rows[:300], **options)
    except ValueError as error:
        # Parameters can take away the bound that an index needs.
        params = {**options, **(options.get("metric_params") or {})}
        assert params.get("p", 2) not in (1, 2, np.inf) or params.get("smoothing") == 0
        assert "p = 1, 2 or inf" in str(error) or "0 < p < 1" in str(error)  # noqa: PT017
        return
    table = knnrs.pairwise_distances(rows[300:], rows[:300], **options)
    assert_same(index.query(rows[300:], 5), reference.nearest(table, 5))


def test_it_grows_and_a_failed_add_changes_nothing(algorithm):
    index = INDEXES[algorithm](X[:17_000])
    for part in np.split(X[17_000:], [2500, 2900, 2999]):
        index.add(part)
    with pytest.raises(ValueError, match="NaN at row 1, column 0"):
        index.add([X[0], X[0] * np.nan])
    assert_same([index.data], [X])
    assert_neighbors(index, index.query(Q, 10), TABLE)
    assert_same(pickle.loads(pickle.dumps(index)).query(Q, 10), index.query(Q, 10))


def test_it_comes_back_from_a_file(index, tmp_path):
    index.save(tmp_path / "index")
    loaded = knnrs.load(tmp_path / "index")
    assert (type(loaded), repr(loaded)) == (type(index), repr(index))
    assert_same(loaded.query(Q, 10), index.query(Q, 10))


def test_it_serves_an_estimator_and_obeys_its_filter(algorithm):
    weights = np.arange(len(X)) % 3
    model = knnrs.KNeighborsRegressor(10, algorithm=algorithm).fit(X, X[:, 0], weights)
    assert_neighbors(model.index_, model.kneighbors(Q), np.where(weights, TABLE, np.inf))


@pytest.mark.parametrize(
    ("queries", "k", "message"),
    [
        (Q[:, :5], 1, "5 columns"),
        (Q * np.inf, 1, "infinity at row 0"),
        (Q, 0, "at least 1"),
        (Q, len(X) + 1, "lower k"),
    ],
)
def test_bad_queries_are_named(index, queries, k, message):
    with pytest.raises(ValueError, match=message):
        index.query(queries, k)


def test_no_rows_one_row_and_no_queries(algorithm):
    with pytest.raises(ValueError, match="no rows"):
        INDEXES[algorithm](X[:0])
    index = INDEXES[algorithm]([[3, 4]])
    assert_same(index.query([[0, 0]]), [np.array([[5.0]]), np.array([[0]])])
    assert index.query(np.empty((0, 2)))[1].shape == (0, 1)
