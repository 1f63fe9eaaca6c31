"""LSH and the k-d forest at recall 0.9."""

from functools import lru_cache, partial

import faiss
import numpy as np
from approximate_peers import DATA, FAISS_PEERS, FEW_QUERIES, SLOW_PEERS, Arena, K, timed
from harness import Contest, Row

import knnrs

RECALL = 0.9
arena_for = lru_cache(maxsize=1)(Arena)


def build(arena, kind, recall=RECALL):
    return getattr(knnrs, kind)(arena.X, metric=arena.metric, recall=recall)


def checker(arena):
    def check(found, _):
        assert arena.recall(found[1]) >= RECALL - 0.01

    return check


def fast_peers(arena):
    searches = {name: arena.tuned(name, RECALL) for name in FAISS_PEERS}
    return {name: partial(search, arena.peer_Q) for name, search in searches.items() if search}


def against_fast_peers(data, kind):
    arena = arena_for(data)
    return Contest(partial(build(arena, kind).query, arena.Q, K), fast_peers(arena), checker(arena))


def against_slow_peers(data, kind):
    arena = arena_for(data)
    share, seconds = FEW_QUERIES / len(arena.Q), {}
    for name in SLOW_PEERS:
        if search := arena.tuned(name, RECALL):
            seconds[name] = timed(partial(search, arena.peer_Q[:FEW_QUERIES]))[1] / share
    if "annoy" in seconds:  # It has no batch call, so it is credited with a perfect use of threads.
        seconds["annoy"] /= faiss.omp_get_max_threads()
    return Contest(
        partial(build(arena, kind).query, arena.Q, K), {}, checker(arena), seconds=seconds
    )


def against_exact(data, kind):
    arena = arena_for(data)
    exact = {"BruteForce": partial(arena.exact.query, arena.Q, K)}
    return Contest(partial(build(arena, kind).query, arena.Q, K), exact, checker(arena))


def building(data, kind):
    arena = arena_for(data)
    peers = fast_peers(arena)
    fastest = min(peers, key=lambda name: timed(peers[name])[1])
    return Contest(
        partial(build, arena, kind),
        {},
        lambda index, _: np.testing.assert_array_less(RECALL - 1e-9, index.recall_),
        seconds={fastest: arena.build_seconds[fastest]},
    )


def rows():
    for data in DATA:
        for kind in ("LSH", "KDForest"):
            name = f"approximate: {data}, {kind}"
            yield Row(f"{name}, batch", 2, partial(against_fast_peers, data, kind))
            yield Row(
                f"{name}, batch, hash and tree peers", 3, partial(against_slow_peers, data, kind)
            )
            yield Row(
                f"{name}, batch, own exact search",
                2 if data == "fashion" else 4,
                partial(against_exact, data, kind),
            )
            yield Row(f"{name}, build", 3, partial(building, data, kind))
