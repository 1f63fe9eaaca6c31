"""Approximate peers, each built once, and tuned to a recall on queries that it is timed on."""

import time
from functools import partial

import annoy
import faiss
import numpy as np
from leading_peers import LEADERS, K, efforts, list_count
from workloads import load

import knnrs

DATA = {
    "gloss": "euclidean",
    "fashion": "euclidean",
    "minilm": "cosine",
    "descriptors": "euclidean",
}
# The peers that are slow at any useful recall are tuned and timed on this many of the queries.
FEW_QUERIES = 200
FAISS_PEERS = ("IVF-PQ FastScan", "IVF-Flat", "HNSW")
SLOW_PEERS = ("IndexLSH", "annoy")


def timed(work):
    start = time.perf_counter()
    return work(), time.perf_counter() - start


class Arena:
    """One data set, with its true neighbours and its built peers."""

    def __init__(self, data, queries=5000):
        self.metric = DATA[data]
        self.X, self.Q = load(data, "float32", queries, shuffled=True)
        self.exact = knnrs.BruteForce(self.X, metric=self.metric)
        self.true_distances, self.true_rows = self.exact.query(self.Q, K)
        # On unit rows, the peers' Euclidean search gives cosine's answer.
        self.peer_X, self.peer_Q = self.X.copy(), self.Q.copy()
        if self.metric == "cosine":
            faiss.normalize_L2(self.peer_X)
            faiss.normalize_L2(self.peer_Q)
        self.build_seconds, self._built, self._tuned = {}, {}, {}

    def recall(self, rows):
        """The share of the rows that are no farther than the true k-th."""
        Q = self.peer_Q[: len(rows), None]
        distances = np.linalg.norm(self.peer_X[rows] - Q, axis=2)
        edge = np.linalg.norm(self.peer_X[self.true_rows[: len(rows), -1:]] - Q, axis=2)
        return np.mean((distances <= edge * (1 + 1e-6)) & (np.asarray(rows) >= 0))

    def _faiss(self, description):
        index = faiss.index_factory(self.X.shape[1], description)
        index.train(self.peer_X)
        index.add(self.peer_X)
        return index

    def _annoy(self):
        index = annoy.AnnoyIndex(self.X.shape[1], "euclidean")
        for number, row in enumerate(self.peer_X):
            index.add_item(number, row.tolist())
        index.build(20)
        return index

    def _build(self, name):
        lists, d = list_count(self.X), self.X.shape[1]
        if name in LEADERS:
            return LEADERS[name](self.peer_X)
        descriptions = {
            "IVF-PQ FastScan": f"IVF{lists},PQ{d // 2}x4fs,RFlat",
            "IVF-Flat": f"IVF{lists},Flat",
            "HNSW": "HNSW16",
            "IndexLSH": "LSH512rt,RFlat",
        }
        return self._ladders(
            name, self._annoy() if name == "annoy" else self._faiss(descriptions[name])
        )

    def ladders(self, name):
        """Lists of a peer's search functions, each list in order of rising effort."""
        if name not in self._built:
            self._built[name], self.build_seconds[name] = timed(partial(self._build, name))
        return self._built[name]

    def _ladders(self, name, index):
        def with_params(params):
            return lambda Q: index.search(Q, K, params=params)[1]

        def refined(factor, base=None):
            params = faiss.IndexRefineSearchParameters(k_factor=factor)
            params.base_index_params = base
            return lambda Q, _alive=base: index.search(Q, K, params=params)[1]

        def by_annoy(effort):
            return lambda Q: np.array([index.get_nns_by_vector(q, K, effort) for q in Q.tolist()])

        probes = [faiss.SearchParametersIVF(nprobe=n) for n in efforts(1, 1024)]
        return {
            "IVF-PQ FastScan": lambda: [
                [refined(f, base) for base in probes] for f in (2, 4, 10, 30)
            ],
            "IVF-Flat": lambda: [[with_params(params) for params in probes]],
            "HNSW": lambda: [
                [with_params(faiss.SearchParametersHNSW(efSearch=n)) for n in efforts(10, 4096)]
            ],
            "IndexLSH": lambda: [[refined(factor) for factor in efforts(1, 2000)]],
            "annoy": lambda: [[by_annoy(effort) for effort in efforts(200, 400_000)]],
        }[name]()

    def tuned(self, name, target):
        """The peer's quickest search function that reaches the recall, or None."""
        if (name, target) not in self._tuned:
            Q, found = self.peer_Q[: FEW_QUERIES if name in SLOW_PEERS else 1000], []
            for ladder in self.ladders(name):
                # Double the effort until it is enough, then go back for the least that is.
                def reaches(step, ladder=ladder):
                    return self.recall(ladder[step](Q)) >= target

                steps = [*range(0, len(ladder) - 1, 8), len(ladder) - 1]
                high = next((step for step in steps if reaches(step)), None)
                if high is not None:
                    for back in (4, 2, 1):
                        high -= back * (high >= back and reaches(high - back))
                    found.append(ladder[high])
            self._tuned[name, target] = min(
                found, key=lambda f: timed(partial(f, Q))[1], default=None
            )
        return self._tuned[name, target]
