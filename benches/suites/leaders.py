"""Our best approximate index beside the fastest libraries, and the graph of all neighbours."""

from functools import partial

import numpy as np
import pynndescent
from approximate_peers import DATA, K, timed
from harness import Contest, Row
from leading_peers import LEADERS, THREADS
from workloads import load

import knnrs

from .approximate import arena_for, build

PEERS = (*LEADERS, "IVF-PQ FastScan")
KINDS = ("LSH", "KDForest")
LONE_QUERIES = 300
GRAPH_K, GRAPH_RECALL = 15, 0.95


def one_at_a_time(search, Q):
    return np.concatenate([search(query) for query in Q[:LONE_QUERIES, None]])


def searching(data, recall, is_lone):
    arena = arena_for(data)

    def work(search, Q):
        return partial(one_at_a_time, search, Q) if is_lone else partial(search, Q)

    def check(rows, _):
        # A few hundred queries measure a recall less closely.
        assert arena.recall(rows) >= recall - (0.03 if is_lone else 0.01)

    each = (partial(build(arena, kind, recall).query, k=K, return_distance=False) for kind in KINDS)
    ours = min((work(search, arena.Q) for search in each), key=lambda own: timed(own)[1])
    searches = {name: arena.tuned(name, recall) for name in PEERS}
    peers = {name: work(search, arena.peer_Q) for name, search in searches.items() if search}
    return Contest(ours, peers, check)


def all_neighbors(data):
    X, metric = load(data, "float32", None, shuffled=True)[0], DATA[data]
    edges = knnrs.BruteForce(X, metric=metric).query(X[:2000], GRAPH_K + 1)[0][:, -1:]

    def recall(distances):
        return np.mean(distances[:2000] <= edges * (1 + 1e-5))

    def descend(k, rows=X):
        """It counts each row as its own first neighbour."""
        index = pynndescent.NNDescent(
            rows, metric, n_neighbors=k + 1, n_jobs=THREADS, low_memory=False
        )
        return index.neighbor_graph[1][:, 1 : GRAPH_K + 1]

    def ours():
        options = {"metric": metric, "algorithm": "lsh", "recall": GRAPH_RECALL}
        model = knnrs.NearestNeighbors(n_neighbors=GRAPH_K, **options).fit(X)
        return model.kneighbors_graph(mode="distance").data.reshape(-1, GRAPH_K)

    def check(found, _):
        assert recall(found) >= GRAPH_RECALL - 0.01

    descend(GRAPH_K, X[:3000])  # It compiles itself at the first call.
    # Longer lists are how it gains recall. If none is enough, it is timed on the longest.
    counts = (GRAPH_K, 18, 22, 26, 30, 40, 60)
    k = next((k for k in counts[:-1] if recall(descend(k)) >= GRAPH_RECALL - 0.01), counts[-1])
    return Contest(ours, {f"pynndescent, k={k}": partial(descend, k)}, check)


def rows():
    for data in DATA:
        for recall in (0.9, 0.95, 0.99):
            name = f"leaders: {data}, recall {recall}"
            yield Row(f"{name}, batch", 2, partial(searching, data, recall, False))
            target = 1 if recall == 0.99 else 2
            yield Row(f"{name}, one query a call", target, partial(searching, data, recall, True))
        yield Row(f"all neighbours: {data}", 3, partial(all_neighbors, data))
