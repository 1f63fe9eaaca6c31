"""Symmetric and approximate graphs of all neighbours."""

import numpy as np
import pytest
import reference

import knnrs


@pytest.mark.parametrize("symmetric", ["union", "mutual", True])
@pytest.mark.parametrize("include_self", [False, True])
@pytest.mark.parametrize("mode", ["distance", "connectivity"])
def test_a_symmetric_graph_keeps_its_edges_of_length_0(symmetric, include_self, mode, rng):
    X = rng.integers(12, size=(300, 2))
    table, edges = reference.distances(X, X, "euclidean"), np.zeros((300, 300), bool)
    lists = reference.nearest(table + np.diag([0 if include_self else np.inf] * 300), 4)[1]
    np.put_along_axis(edges, lists, True, 1)
    edges = edges & edges.T if symmetric == "mutual" else edges | edges.T
    graph = knnrs.kneighbors_graph(X, 4, mode=mode, include_self=include_self, symmetric=symmetric)
    for row, (start, end) in enumerate(zip(graph.indptr[:-1], graph.indptr[1:], strict=True)):
        expected = np.flatnonzero(edges[row])
        expected = expected[np.argsort(table[row, expected], kind="stable")]
        assert graph.indices[start:end].tolist() == expected.tolist()
        np.testing.assert_allclose(
            graph.data[start:end], table[row, expected] if mode == "distance" else 1
        )


def test_an_approximate_graph(rng):
    X = rng.standard_normal((20_000, 12)) @ rng.standard_normal((12, 96))
    exact, found = (
        knnrs.kneighbors_graph(X, 10, algorithm=name, recall=0.8) for name in ("brute", "lsh")
    )
    assert 0.79 <= exact.multiply(found).sum() / exact.sum() < 0.99
    with pytest.raises(ValueError, match="symmetric must be"):
        knnrs.kneighbors_graph(X, 10, symmetric="both")
