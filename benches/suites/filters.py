"""Filtered batches, beside faiss and beside our own index of the passing rows alone."""

from functools import cached_property, lru_cache, partial

import faiss
import numpy as np
from approximate_peers import K, timed
from harness import Contest, Row
from workloads import load

import knnrs

SHARES = (0.0001, 0.01, 0.1, 0.3, 0.5, 0.9, 1)
TENANTS = 1000
# faiss's time is measured on this many queries, and scaled up.
FEW_QUERIES = 400
CASES = [("gloss", "BruteForce", 4000), ("gloss", "LSH", 4000), ("motorcycle", "KDTree", 50_000)]


@lru_cache(maxsize=1)
class Arena:
    def __init__(self, data, kind, queries):
        rng, self.kind = np.random.default_rng(0), getattr(knnrs, kind)
        self.X, self.Q = load(data, "float32", queries, shuffled=True)
        self.tenants, self.asking = (
            rng.integers(TENANTS, size=len(own)) for own in (self.X, self.Q)
        )
        self.index = self.kind(self.X, attributes={"tenant": self.tenants})
        self.index.compact()
        # A share of the rows is those of lowest rank: at random, or in a ball round one row.
        near = np.linalg.norm(self.X - self.X[0], axis=1).argsort().argsort()
        self.ranks = {"random": rng.permutation(len(self.X)), "one region": near}

    def mask(self, order, share):
        return self.ranks[order] < max(K, share * len(self.X))

    @cached_property
    def peers(self):
        """Each with its searches' parameters, in order of rising effort."""
        lists = 2 ** round(np.log2(2 * len(self.X) ** 0.5))
        efforts = [partial(faiss.SearchParametersHNSW, efSearch=2**n) for n in range(4, 12)]
        fine = [
            partial(faiss.SearchParametersIVF, nprobe=int(n))
            for n in np.unique(np.geomspace(1, lists, 30).round())
        ]
        peers = {}
        for name, description, ladder in [
            ("faiss Flat", "Flat", [faiss.SearchParameters]),
            ("faiss IVF-Flat", f"IVF{lists},Flat", fine),
            ("faiss HNSW", "HNSW16", efforts),
        ]:
            index = faiss.index_factory(self.X.shape[1], description)
            index.train(self.X)
            index.add(self.X)
            peers[name] = index, ladder
        return peers

    def recall(self, mask, rows):
        Q = self.Q[: len(rows)]
        edge = knnrs.build_index(self.X[mask]).query(Q, K)[0][:, -1:]
        assert mask[rows[rows >= 0]].all()
        return np.mean(self.index.distances(Q, rows) <= edge * (1 + 1e-6))

    def peer_seconds(self, mask, recall):
        """For all the queries, at the least effort that reaches the recall."""
        bits, seconds, Q = np.packbits(mask, bitorder="little"), {}, self.Q[:FEW_QUERIES]
        for name, (index, ladder) in self.peers.items():
            for params in ladder:
                search = partial(
                    index.search, Q, K, params=params(sel=faiss.IDSelectorBitmap(bits))
                )
                (_, rows), taken = timed(search)
                if taken > 3 * min(seconds.values(), default=np.inf):
                    break
                if self.recall(mask, rows) >= min(recall, 0.995):
                    seconds[name] = min(taken, timed(search)[1], timed(search)[1])
                    break
        return {name: own * len(self.Q) / len(Q) for name, own in seconds.items()}

    def check(self, mask, found, _):
        assert self.recall(mask, found[1]) >= (0.89 if self.kind is knnrs.LSH else 1)


def against_faiss(case, order, share):
    arena = Arena(*case)
    mask = arena.mask(order, share)
    ours = partial(arena.index.query, arena.Q, K, where=mask)
    seconds = arena.peer_seconds(mask, arena.recall(mask, ours()[1]))
    return Contest(ours, {}, partial(arena.check, mask), seconds=seconds)


def against_own(case, order, share, is_prepared):
    arena = Arena(*case)
    mask = arena.mask(order, share)
    own = arena.kind(arena.X[mask])
    if arena.recall(mask, np.flatnonzero(mask)[own.query(arena.Q, K)[1]]) < 0.89:
        own = knnrs.build_index(arena.X[mask])  # The queries are unlike those rows.
    where = arena.index.filter(mask) if is_prepared else mask
    return Contest(
        partial(arena.index.query, arena.Q, K, where=where),
        {f"own {type(own).__name__}": partial(own.query, arena.Q, K)},
        partial(arena.check, mask),
    )


def tenants(case, is_faiss):
    """Each query has a tenant of its own. The peers make a call for each tenant."""
    arena = Arena(*case)
    masks = [arena.tenants == tenant for tenant in range(TENANTS)]
    batches = [arena.Q[arena.asking == tenant] for tenant in range(TENANTS)]
    ours = partial(arena.index.query, arena.Q, K, same={"tenant": arena.asking})

    def check(found, _):
        assert (arena.tenants[found[1]] == arena.asking[:, None]).all()
        expected = knnrs.BruteForce(arena.X[masks[7]]).query(batches[7], K)[0]
        np.testing.assert_array_equal(found[0][arena.asking == 7], expected)

    if is_faiss:
        each = [arena.peer_seconds(mask, 1) for mask in masks[:2]]
        seconds = {name: min(own.get(name, np.inf) for own in each) for name in each[0]}
        return Contest(ours, {}, check, seconds=seconds)
    pairs = [(arena.kind(arena.X[mask]), Q) for mask, Q in zip(masks, batches, strict=True)]
    return Contest(ours, {"own, one each": lambda: [own.query(Q, K) for own, Q in pairs]}, check)


def rows():
    for case in CASES:
        name = f"filter: {case[0]} {case[1]}"
        for order in ("random", "one region"):
            for share in SHARES if order == "random" else (0.01, 0.3):
                own = f"{name}, {100 * share:g}% {order}"
                yield Row(f"{own}, faiss", 2, partial(against_faiss, case, order, share))
                for way in ("mask", "prepared"):
                    contest = partial(against_own, case, order, share, way == "prepared")
                    yield Row(f"{own}, {way}", 1 / 1.5, contest)
        yield Row(f"{name}, {TENANTS} tenants, faiss", 2, partial(tenants, case, True))
        yield Row(f"{name}, {TENANTS} tenants, same", 1 / 1.5, partial(tenants, case, False))
