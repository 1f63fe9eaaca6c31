"""Sharded search gives one machine's answers, on the local scheduler and on worker processes."""

import doctest
import os
import signal
import time

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sparse
from distributed import Client, LocalCluster, get_task_stream
from metric_cases import CASES
from reference import KERNELS, assert_same
from sklearn.base import clone

import knnrs
import knnrs.dask
from knnrs.dask import ShardedIndex

# Empty, tiny and uneven blocks, and more than one task merges.
LENGTHS = (0, 1, 300, 2, 0, 97, 250, 50, 50, 50, 100, 100)


def spread(table, lengths=LENGTHS):
    return da.from_array(table, (lengths, *table.shape[1:]))


@pytest.fixture
def tied(rng):
    return np.split(rng.integers(4, size=(1070, 4)).astype(float), [1000])


@pytest.mark.parametrize("name", knnrs.dask.__all__)
def test_docstring_examples(name):
    example = doctest.DocTestParser().get_doctest(
        getattr(knnrs.dask, name).__doc__, {}, name, None, None
    )
    assert doctest.DocTestRunner().run(example) == (0, len(example.examples))


@pytest.mark.parametrize("algorithm", ["auto", "brute", "kd_tree", "lsh"])
@pytest.mark.parametrize("k", [1, 7, 999])
def test_ties_and_small_blocks(algorithm, k, tied):
    X, Q = tied
    index, whole = ShardedIndex(spread(X), algorithm), knnrs.BruteForce(X)
    assert (index.shape, index.n_shards) == ((1000, 4), 10)
    assert_same(index.query(Q, k), whole.query(Q, k))
    assert_same(index.query(Q[0].tolist(), k), whole.query(Q[0], k))
    assert_same(dask.compute(*index.query(None, k)), whole.query(None, k))


@pytest.mark.parametrize("case", CASES, ids=str)
def test_every_metric_learns_over_all_shards(case, rng, monkeypatch):
    monkeypatch.setattr("knnrs._metrics.statistics._BLOCK", 900)
    X, Q = np.split(case.data(rng, 1020, 7), [1000])
    index = ShardedIndex(spread(X, (3, 500, 497)), **case.options(7))
    assert_same(index.query(Q, 1000), knnrs.BruteForce(X, **case.options(7)).query(Q, 1000))


@pytest.mark.parametrize("metric", ["bm25", "cosine"])
def test_sparse_blocks(metric, rng):
    counts = rng.poisson(0.1, (1000, 40))
    X = da.from_array(counts, (300, 25)).map_blocks(sp.csr_matrix, meta=sp.csr_matrix((0, 0)))
    expected = knnrs.BruteForce(sp.csr_array(counts), metric=metric).query(counts[:30], 5)
    assert_same(ShardedIndex(X, metric=metric).query(sp.csr_array(counts[:30]), 5), expected)


def test_frames_of_mixed_types(rng):
    frame = pd.DataFrame({"x": rng.random(400), "kind": np.sort(rng.choice(list("abcdef"), 400))})
    frame["day"] = np.datetime64("2020-01-01") + rng.integers(999, size=400)
    frame.loc[:150, "day"] = pd.NaT
    lazy, y = dd.from_pandas(frame, 5), frame["kind"].str.upper()
    model = knnrs.dask.KNeighborsClassifier(metric="gower").fit(lazy, dd.from_pandas(y, 3))
    whole = knnrs.KNeighborsClassifier(metric="gower").fit(frame, y)
    assert_same(model.kneighbors(frame), whole.kneighbors(frame))
    assert model.predict(lazy).compute().tolist() == whole.predict(frame).tolist()
    with pytest.raises(ValueError, match="feature names should match"):
        model.predict(lazy[["kind", "x", "day"]])
    with pytest.raises(ValueError, match=r"'a' at row 0, column 1 \('kind'\).*gower"):
        ShardedIndex(lazy.partitions[0])


def test_lazy_queries_unknown_sizes_and_column_chunks(tied):
    X, Q = tied
    lazy_X, lazy_Q = da.from_array(X, (130, 3)), da.from_array(Q, ((0, 30, 1, 39), 1))
    index = ShardedIndex(lazy_X[(lazy_X[:, 0] > 0) & (da.arange(1000, chunks=130) > 270)])
    whole = knnrs.BruteForce(X[(X[:, 0] > 0) & (np.arange(1000) > 270)])
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("a lazy query computed something")):
        found = [*index.query(lazy_Q, 6), index.query(lazy_Q[lazy_Q[:, 1] > 1], 6, False)]
    assert [(each.dtype, each.shape[1]) for each in found] == [("f8", 6), ("i8", 6), ("i8", 6)]
    assert_same(dask.compute(*found), [*whole.query(Q, 6), whole.query(Q[Q[:, 1] > 1], 6)[1]])
    assert index.query(Q[:0], 6)[0].shape == (0, 6)


@pytest.mark.parametrize("metric", ["euclidean", "seuclidean"])
@pytest.mark.parametrize("is_known", [True, False])
def test_a_bad_value_is_named_by_its_row_in_the_whole(metric, is_known, tied):
    X, bad = tied[0], tied[0].copy()
    bad[777, 2] = np.inf
    lazy = spread(bad)
    lazy = lazy if is_known else lazy[lazy[:, 0] >= 0]
    with pytest.raises(ValueError, match="X contains infinity at row 777, column 2"):
        ShardedIndex(lazy, metric=metric)
    index = ShardedIndex(spread(X), metric=metric)
    for queries in (bad, lazy):
        with pytest.raises(ValueError, match="at row 777, column 2"):
            dask.compute(index.query(queries))


def test_other_bad_input(tied):
    X, Q = tied
    index, model = ShardedIndex(spread(X)), knnrs.dask.KNeighborsRegressor()
    for call, message in [
        (lambda: index.query(Q, 1001), "only 1000 rows"),
        (lambda: index.query(Q[:, :3]), "3 columns, but the index has 4"),
        (lambda: ShardedIndex(spread(X)[:0]), "no rows"),
        (lambda: ShardedIndex(spread(X)[:, 0]), "must be 2-D"),
        (lambda: ShardedIndex(spread(X), metric="precomputed"), "can't be divided"),
        (lambda: model.fit(spread(X), np.ones(999)), "but X has 1000 rows"),
        (lambda: model.fit(spread(X), np.ones(1000), np.zeros(1000)), "all zero"),
        (lambda: model.fit(spread(X), np.ones(1000), 900 - np.arange(1000)), "negative at row 999"),
        (lambda: model.fit(spread(X), np.r_[np.ones(999), np.nan]), "y contains NaN at row 999"),
        (lambda: model.predict(Q), "not fitted"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    assert not hasattr(model, "partial_fit")


@pytest.mark.parametrize("weights", [*KERNELS, lambda d: 1 / (1 + d)])
@pytest.mark.parametrize("outputs", [(), (2,)])
def test_estimators_give_one_machines_predictions(weights, outputs, tied, rng):
    (X, Q), lengths = tied, (2, 600, 398)
    y, own = np.sort(rng.integers(5, size=(1000, *outputs)), axis=0), rng.random(1000).round(1)
    own[:2] = 0
    for name, options, calls in [
        (
            "KNeighborsClassifier",
            {"class_weight": "balanced", "tie_break": "nearest"},
            [("predict",), ("predict_proba",)],
        ),
        ("KNeighborsRegressor", {}, [("predict", True), ("predict_quantiles", [0.1, 0.5])]),
    ]:
        whole = getattr(knnrs, name)(9, weights=weights, **options).fit(X, y, own)
        model = clone(getattr(knnrs.dask, name)(9, weights=weights, **options))
        model.fit(spread(X, lengths), da.from_array(y, 170), own)
        for method, *arguments in calls:
            for queries, local in [(Q, Q), (spread(Q, (0, 70)), Q), (None, None)]:
                (found,) = dask.compute(getattr(model, method)(queries, *arguments))
                assert_same(
                    [np.array(found)], [np.array(getattr(whole, method)(local, *arguments))]
                )


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        LocalCluster(2, threads_per_worker=1, processes=True, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


def generated(rows, columns=24):
    """Whole numbers, so full of ties, that the workers make for themselves."""
    return da.random.default_rng(0).integers(
        3, size=(rows, columns), chunks=(rows // 6, -1), dtype="u1"
    )


def shards_by_worker(client):
    return {
        worker: {key for key in keys if str(key).startswith("Shard")}
        for worker, keys in client.has_what().items()
    }


@pytest.mark.filterwarnings("ignore::ResourceWarning")
class TestOnACluster:
    def test_rows_and_targets_stay_on_the_workers(self, client, rng):
        X, Q = generated(120_000), rng.integers(3, size=(300, 24))
        y = X[:, 0] * 2.0 + X[:, 1]
        model = knnrs.dask.KNeighborsRegressor(8, weights="gaussian").fit(X, y)
        before = shards_by_worker(client)
        assert sorted(map(len, before.values()))[0] > 0
        assert sum(map(len, before.values())) == 6
        with get_task_stream() as stream:
            found = model.kneighbors(Q), model.predict(Q)
        # No shard was dropped or built again, and no task's result is as large as a block.
        assert all(before[worker] <= own for worker, own in shards_by_worker(client).items())
        assert not any(str(task["key"]).startswith("Shard") for task in stream.data)
        assert max(task["nbytes"] for task in stream.data) < 20_000 * 24 / 4
        whole = knnrs.KNeighborsRegressor(8, weights="gaussian").fit(*dask.compute(X, y))
        assert_same([*found[0], found[1]], [*whole.kneighbors(Q), whole.predict(Q)])

    def test_a_worker_may_die_in_mid_query(self, client):
        X, Q = generated(240_000), generated(24_000)[::-1]
        index = ShardedIndex(X, "brute", metric="seuclidean")
        before = client.run(os.getpid)
        victim = max(shards_by_worker(client).items(), key=lambda pair: len(pair[1]))[0]
        futures = client.compute(list(index.query(Q, 5)))
        while not any(str(key).startswith("search") for key in client.has_what()[victim]):
            assert not futures[0].done()
            time.sleep(0.005)
        os.kill(before[victim], signal.SIGKILL)
        assert not futures[0].done()
        found = client.gather(futures)
        assert before[victim] not in client.run(os.getpid).values()
        rows, queries = dask.compute(X, Q)
        assert_same(found, knnrs.BruteForce(rows, metric="seuclidean").query(queries, 5))


def labelled_frame(n=600):
    X = np.random.default_rng(0).random((n, 3))
    frame = pd.DataFrame({"id": np.arange(n), "c0": X[:, 0], "c1": X[:, 1], "w": X[:, 2] + 0.5})
    return frame.assign(label=np.where(frame.c0 > frame.c1, "a", "b"), value=frame.c0 - frame.c1)


def merged(frame, _):
    right = frame[["id", "label", "value"]].sample(frac=1, random_state=0)
    return dd.from_pandas(frame.drop(columns=["label", "value"]), 5).merge(dd.from_pandas(right, 4))


def from_parquet(frame, folder):
    dd.from_pandas(frame.assign(**{f"x{n}": 0.5 for n in range(20)}), 8).to_parquet(folder)
    return dd.read_parquet(folder).fillna({"c0": 0})


HOLDINGS = {
    "from pandas": lambda frame, _: dd.from_pandas(frame, 4),
    "Parquet": from_parquet,
    "filtered": lambda frame, _: dd.from_pandas(frame, 6).query("id > 130 and w < 1.4"),
    "merged": merged,
    "shuffled": lambda frame, _: dd.from_pandas(frame, 5).shuffle("id"),
    "merged and sorted": lambda frame, _: merged(frame, _).sort_values("label"),
}


@pytest.fixture(params=["threads", "distributed"])
def scheduler(request):
    if request.param == "threads":
        with dask.config.set({"scheduler": "threads", "dataframe.shuffle.method": "disk"}):
            yield
    else:
        request.getfixturevalue("client")
        yield


@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.usefixtures("scheduler")
class TestFramesAsPeopleHoldThem:
    @pytest.mark.parametrize("holding", HOLDINGS)
    def test_every_entry_point_gives_one_machines_answers(self, holding, tmp_path):
        lazy, columns = HOLDINGS[holding](labelled_frame(), tmp_path), ["c0", "c1"]
        frame, Q = lazy.compute(), labelled_frame(50)[columns] + 0.01
        for name, target in [("KNeighborsClassifier", "label"), ("KNeighborsRegressor", "value")]:
            model, whole = (
                getattr(module, name)(weights="distance").fit(t[columns], t[target], t["w"] * 2)
                for module, t in [(knnrs.dask, lazy), (knnrs, frame)]
            )
            np.testing.assert_array_equal(model.predict(Q), whole.predict(Q))
            for ours, theirs in [(lazy[columns] + 0.01, frame[columns] + 0.01), (None, None)]:
                found = model.predict(ours).compute()
                np.testing.assert_array_equal(np.sort(found), np.sort(whole.predict(theirs)))
            found, expected = (
                each.score(t[columns] + 0.05, t[target], t["w"])
                for each, t in [(model, lazy), (whole, frame)]
            )
            assert found == pytest.approx(expected)
        found = ShardedIndex(lazy[columns]).query(lazy[columns].fillna(0), 3)[0].compute()
        assert_same([np.sort(found, 0)], [np.sort(whole.kneighbors(frame[columns], 3)[0], 0)])

    def test_tables_that_were_shuffled_apart_are_refused(self):
        lazy = merged(labelled_frame(), None)
        X, y = lazy[["c0", "c1"]], lazy["value"]
        for model, *tables in [
            (knnrs.dask.KNeighborsRegressor(), X, y.compute()),
            (knnrs.dask.KNeighborsRegressor(), X.compute(), y),
            (knnrs.dask.KNeighborsRegressor(), X.values, y.values),
            (knnrs.KNeighborsRegressor(), X.values, y.values),
        ]:
            with pytest.raises(ValueError, match=r"persist\(\) the frame first"):
                model.fit(*tables)
        lazy = lazy.persist()
        X, y = lazy[["c0", "c1"]].values, lazy["value"].values
        for module in (knnrs, knnrs.dask):
            assert module.KNeighborsRegressor().fit(X, y).score(X, y) > 0.99

    def test_the_score_of_filtered_arrays(self, tied):
        X, y = spread(tied[0]), spread(tied[0][:, 0] > 1)
        model, kept = knnrs.dask.KNeighborsClassifier().fit(X, y), X[:, 1] > 0
        whole, tables = knnrs.KNeighborsClassifier().fit(X, y), (X[kept] + 0.6, y[kept])
        expected = whole.score(*dask.compute(*tables))
        assert model.score(*tables) == model.score(*dask.compute(*tables)) == expected < 1


def test_masked_and_pydata_blocks_that_are_divided_by_columns(rng):
    X = np.ma.array(rng.random((90, 4)), mask=rng.random((90, 4)) < 0.1)
    for table, whole, metric in [
        (X, X.filled(np.nan), "nan_euclidean"),
        (sparse.COO(X.filled(0)), sp.csr_array(X.filled(0)), "euclidean"),
    ]:
        index = ShardedIndex(da.from_array(table, (40, 3)), metric=metric)
        assert_same(index.query(table, 3), knnrs.BruteForce(whole, metric=metric).query(whole, 3))


def test_fewer_than_k_rows_with_a_weight_all_vote(tied):
    X, weights = tied[0], np.arange(1000) % 400 == 0
    model = knnrs.dask.KNeighborsRegressor().fit(spread(X), np.arange(1000), weights)
    assert model.predict(tied[1]).tolist() == [400] * 70
