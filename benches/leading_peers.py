"""The fastest libraries for approximate search on embeddings.

Each function builds one on some rows. It returns lists of searches in order of rising effort, as
`Arena.tuned` takes them. A search is given a table of queries, and takes the library's quickest way
for a table of one.
"""

import ctypes
import os
from contextlib import contextmanager

import glass
import lorann
import numpy as np
import rabitqlib
import scann

K = 10
THREADS = len(os.sched_getaffinity(0))


def efforts(first, last):
    steps = np.geomspace(first, last, 2 + int(8 * np.log2(last / first)))
    return np.unique(steps.astype(int)).tolist()


def list_count(X):
    return 2 ** round(np.log2(2 * len(X) ** 0.5))


@contextmanager
def silenced():
    """For a library that prints its progress from C++."""
    with open(os.devnull, "w") as nowhere, os.fdopen(os.dup(1), "w") as usual:
        os.dup2(nowhere.fileno(), 1)
        try:
            yield
        finally:
            ctypes.CDLL(None).fflush(None)
            os.dup2(usual.fileno(), 1)


def _by_rabitq(index, effort):
    return lambda Q: index.search(Q, K, effort, num_threads=THREADS if len(Q) > 1 else 1)[0]


def symphony(X, bits=32):
    index = rabitqlib.SymqgIndex(X.shape[1], nbits=bits, seed=0)
    index.add(X)
    return [[_by_rabitq(index, effort) for effort in efforts(K, 4096)]]


def ivf_rabitq(X):
    index = rabitqlib.IvfIndex(X.shape[1], list_count(X), seed=0)
    index.add(X)
    return [[_by_rabitq(index, probes) for probes in efforts(1, list_count(X))]]


@silenced()
def glass_graph(X):
    graph = glass.Index("HNSW", "L2", "FP16", R=32, L=100).build(X)

    def ladder(codes):
        searcher = glass.Searcher(graph, X, "L2", codes, "FP16")
        searcher.optimize()

        def at(effort):
            def search(Q):
                searcher.set_ef(effort)
                if len(Q) == 1:
                    return searcher.search(Q[0], K)[0][None]
                return searcher.batch_search(Q, K, THREADS)[0]

            return search

        return [at(effort) for effort in efforts(K, 4096)]

    return [ladder(codes) for codes in ("SQ8U", "SQ4U")]


def low_rank(X):
    width = min(X.shape[1], 64 * round(X.shape[1] ** 0.5 / 7))
    index = lorann.LorannIndex(X, list_count(X), width, 8, distance=lorann.L2)
    index.build()

    def at(probes, ranked):
        def search(Q):
            if len(Q) == 1:
                return index.search(Q[0], K, probes, ranked)[None]
            return index.search(Q, K, probes, ranked)

        return search

    return [[at(n, ranked) for n in efforts(1, list_count(X))] for ranked in (30, 100, 300, 1000)]


def anisotropic(X):
    are_unit = np.allclose(np.linalg.norm(X[:100], axis=1), 1, atol=1e-3)
    builder = scann.scann_ops_pybind.builder(X, K, "dot_product" if are_unit else "squared_l2")
    builder = builder.tree(list_count(X), 32, 100_000, quantize_centroids=True)
    builder = builder.score_ah(2, anisotropic_quantization_threshold=0.2 if are_unit else np.nan)
    index = builder.reorder(100).build()
    index.set_num_threads(THREADS)

    def at(probes, ranked):
        def search(Q):
            if len(Q) == 1:
                return index.search(Q[0], K, ranked, probes)[0][None].astype(np.int64)
            return index.search_batched_parallel(Q, K, ranked, probes)[0].astype(np.int64)

        return search

    return [[at(n, ranked) for n in efforts(1, list_count(X))] for ranked in (20, 40, 100, 300)]


LEADERS = {
    "SymphonyQG": symphony,
    "SymphonyQG, 8 bits": lambda X: symphony(X, 8),
    "IVF-RaBitQ": ivf_rabitq,
    "glass": glass_graph,
    "LoRANN": low_rank,
    "ScaNN": anisotropic,
}
