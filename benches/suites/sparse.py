"""Sparse rows. Build and batch are timed, except that bm25s's own build is left out."""

from functools import cache, partial

import bm25s
import numpy as np
import public_data
import scipy.sparse
import sklearn.metrics
import sklearn.neighbors
from harness import Contest, Row
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.preprocessing import normalize
from sparse_dot_topn import sp_matmul_topn

import knnrs

K = 10


@cache
def counts(name):
    rng = np.random.default_rng(0)
    if name.startswith("wordnet"):
        stop_words = "english" if name.endswith("stop words") else None
        table = CountVectorizer(stop_words=stop_words).fit_transform(
            public_data.wordnet_glosses()[0]
        )
    else:
        kind, n, d, length = name.split()
        rows = np.arange(int(n)).repeat(int(length))
        terms = rng.zipf(1.1, len(rows)) if kind == "zipf" else rng.integers(2**31, size=len(rows))
        table = scipy.sparse.csr_matrix(
            (np.ones(len(rows)), (rows, terms % int(d))), (int(n), int(d))
        )
    return table[rng.permutation(table.shape[0])]


def by_scikit_learn(X, Q, metric):
    return sklearn.neighbors.NearestNeighbors(metric=metric, n_jobs=-1).fit(X).kneighbors(Q, K)


def vectors(name, queries, metric):
    table = TfidfTransformer().fit_transform(counts(name)).astype(np.float32)
    X, Q = table[queries:], table[:queries]
    peers = {}
    if metric in ("cosine", "inner_product", "euclidean"):  # On unit rows they rank alike.
        peers["sparse_dot_topn"] = lambda: sp_matmul_topn(Q, X.T, K, sort=True, n_threads=-1)
    if metric in ("cosine", "euclidean", "manhattan"):
        peers["scikit-learn"] = partial(by_scikit_learn, X, Q, metric)
    if metric == "jaccard":
        X, Q = X.astype(bool).astype(np.float32), Q.astype(bool).astype(np.float32)
        peers["scipy"] = lambda: np.argpartition(jaccard(Q, X), K)[:, :K]

    def check(found, _):
        some, rows = Q[:8].astype(float), X.astype(float)
        if metric in ("inner_product", "jaccard"):
            expected = jaccard(some, rows) if metric == "jaccard" else -(some @ rows.T).toarray()
        else:
            expected = sklearn.metrics.pairwise_distances(some, rows, metric)
        np.testing.assert_allclose(found[0][:8], np.sort(expected)[:, :K], 1e-9, 1e-7)

    return Contest(lambda: knnrs.BruteForce(X, metric=metric).query(Q, K), peers, check)


def jaccard(Q, X):
    both = (Q @ X.T).toarray()
    either = Q.getnnz(axis=1)[:, None] + X.getnnz(axis=1) - both
    return (either - both) / np.maximum(either, 1)


def bm25(name, queries):
    table = counts(name)
    X, Q = table[queries:], table[:queries]
    Q = Q[Q.getnnz(axis=1) > 0]
    texts, asked = (
        [np.repeat(row.indices, row.data.astype(int)).tolist() for row in M] for M in (X, Q)
    )
    peer, terms = bm25s.BM25(method="lucene", backend="numba"), range(table.shape[1])
    peer.index((texts, {term: term for term in terms}), show_progress=False)
    retrieve = partial(peer.retrieve, asked, k=K, n_threads=-1, show_progress=False)
    retrieve()  # numba compiles.

    def check(found, peers):
        np.testing.assert_allclose(found[0], 1 / (1 + peers["bm25s"].scores), 1e-5)

    return Contest(
        lambda: knnrs.BruteForce(X, metric="bm25").query(Q, K), {"bm25s": retrieve}, check
    )


def pairwise(metric):
    X = normalize(counts("wordnet")[:20_000])
    peer = partial(sklearn.metrics.pairwise_distances, X[:2000], X, metric)

    def check(found, peers):
        np.testing.assert_allclose(found, peers["scikit-learn"], 1e-9, 1e-7)

    return Contest(
        partial(knnrs.pairwise_distances, X[:2000], X, metric), {"scikit-learn": peer}, check
    )


def rows():
    for name, queries, metric in [
        ("wordnet", 3000, "cosine"),
        ("wordnet without stop words", 20_000, "cosine"),
        ("zipf 30000 100000 150", 2000, "cosine"),
        ("uniform 200000 20000 30", 3000, "cosine"),
        ("wordnet", 3000, "inner_product"),
        ("wordnet", 3000, "euclidean"),
        ("wordnet", 500, "manhattan"),
        ("wordnet", 500, "jaccard"),
    ]:
        yield Row(
            f"sparse {metric}: {name}, {queries} queries",
            3,
            partial(vectors, name, queries, metric),
        )
    for name, queries in [
        ("wordnet", 3000),
        ("wordnet without stop words", 3000),
        ("zipf 30000 100000 150", 2000),
    ]:
        yield Row(f"sparse bm25: {name}, {queries} queries", 2, partial(bm25, name, queries))
    for metric in ("cosine", "manhattan"):
        yield Row(f"sparse pairwise {metric}: wordnet 2000x20000", 2, partial(pairwise, metric))
