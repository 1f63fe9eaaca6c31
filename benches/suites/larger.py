"""Rows on disk, and rows on Dask's workers, beside our own search of rows in memory."""

import tempfile
from functools import cache, partial
from pathlib import Path

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster
from harness import Contest, Row
from workloads import load

import knnrs
import knnrs.dask


@cache
def folder():
    return tempfile.TemporaryDirectory()


def same(ours, peers):
    np.testing.assert_array_equal(ours, *peers.values())


def sharded(columns, queries, shards):
    cluster = LocalCluster(2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    client = Client(cluster)
    X = da.random.default_rng(0).standard_normal(
        (10**6, columns), chunks=(10**6 // shards, -1), dtype="f4"
    )
    Q = np.random.default_rng(1).standard_normal((queries, columns), np.float32)
    index, local = (
        knnrs.dask.ShardedIndex(X),
        knnrs.build_index(X.compute(scheduler="threads"), n_jobs=2),
    )

    def close():
        client.close()
        cluster.close()

    return Contest(
        partial(index.query, Q, 10), {"two threads": partial(local.query, Q, 10)}, same, close=close
    )


def on_disk(data, dtype, queries):
    (X, Q), path = load(data, dtype, queries), Path(folder().name, "rows.npy")
    np.save(path, X)

    def run(rows, copy):
        return knnrs.BruteForce(rows, copy=copy).query(Q, 10)

    return Contest(
        partial(run, np.load(path, mmap_mode="r"), False),
        {"in memory": partial(run, X, True)},
        same,
    )


def rows():
    for columns, queries, shards in [
        (128, 5000, 2),
        (128, 5000, 8),
        (32, 20_000, 4),
        (3, 500_000, 2),
    ]:
        name = f"dask: 1000000x{columns}, {queries} queries, {shards} shards on two workers"
        yield Row(name, 1 / 1.3, partial(sharded, columns, queries, shards))
    for work in [("minilm", "float32", 2000), ("descriptors", "uint8", 2000)]:
        yield Row(
            "mapped file, in the page cache: {} {}, {} queries".format(*work),
            1 / 1.3,
            partial(on_disk, *work),
        )
