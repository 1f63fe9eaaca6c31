"""scikit-learn's search methods: `kneighbors`, `radius_neighbors` and their graphs."""

from typing import Any

import numpy as np
import scipy.sparse
import sklearn

from .. import _knnrs
from .._input import Floats, Integers
from .._predict.source import Search
from .._predict.weighting import Nearest, Within, list_starts
from .base import IndexedEstimator


def _wants_distances(mode: str) -> bool:
    if mode not in ("connectivity", "distance"):
        raise ValueError(
            'Unsupported mode, must be one of "connectivity", or "distance" '
            f'but got "{mode}" instead'
        )
    return mode == "distance"


def _graph(distances: Floats | None, rows: Integers, starts: Integers, width: int) -> Any:
    as_array = sklearn.get_config().get("sparse_interface") == "sparray"
    kind = scipy.sparse.csr_array if as_array else scipy.sparse.csr_matrix
    values = np.ones(rows.size) if distances is None else distances.ravel()
    return kind((values, rows.ravel(), starts), shape=(len(starts) - 1, width))


def nearest_graph(found: Search, k: Any, mode: str) -> Any:
    lists = found.nearest(k, _wants_distances(mode))
    distances, rows = lists if isinstance(lists, tuple) else (None, lists)
    return _graph(distances, rows, list_starts(*rows.shape), found.n_rows)


def symmetric_graph(found: Search, k: Any, mode: str, is_mutual: bool) -> Any:
    """Of the training rows. SciPy's own `maximum` would drop the edges of length 0."""
    is_weighted, (distances, targets) = _wants_distances(mode), found.nearest(k)
    count, distances, targets = len(targets), distances.ravel(), targets.ravel()
    sources = np.arange(count).repeat(len(targets) // count)
    # Each pair of rows once, with the edge from its earlier row if it has two.
    pairs = np.minimum(sources, targets).astype(np.uint64) << 32 | np.maximum(
        sources, targets
    ).astype(np.uint64)
    _, edges, directions = np.unique(pairs, return_index=True, return_counts=True)
    is_loop = sources[edges] == targets[edges]
    kept = is_loop | (directions == 2) if is_mutual else slice(None)
    forth, back = edges[kept], edges[kept][~is_loop[kept]]
    sources, targets = np.r_[sources[forth], targets[back]], np.r_[targets[forth], sources[back]]
    distances = np.r_[distances[forth], distances[back]]
    order = np.lexsort((targets, distances, sources))
    starts = np.r_[0, np.bincount(sources, minlength=count).cumsum()]
    return _graph(distances[order] if is_weighted else None, targets[order], starts, count)


def radius_graph(found: Search, radius: Any, mode: str, sort_results: bool) -> Any:
    weighted = _wants_distances(mode)
    distances, rows, starts = found.within(radius, weighted, weighted and sort_results)
    return _graph(distances, rows, starts, found.n_rows)


class KNeighborsMixin(IndexedEstimator):
    """Searches for a fixed number of neighbours."""

    n_neighbors: int

    def _neighborhood(self) -> Any:
        return Nearest(self.n_neighbors)

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Find the nearest training rows, ordered by distance and then by row number.

        Parameters
        ----------
        X : array-like of shape (m, d), optional
            The queries. By default, the training rows, each without itself.
        n_neighbors : int, optional
            By default, the estimator's own.
        return_distance : bool, default=True

        Returns
        -------
        distances : ndarray of shape (m, n_neighbors), float64
            Left out unless `return_distance`.
        rows : ndarray of shape (m, n_neighbors), int64
        """
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        return self._search(X)[0].nearest(k, return_distance)

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """`kneighbors` as a CSR matrix of shape (m, n_samples_fit_).

        Its values are ones, or with `mode="distance"` the distances.
        """
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        return nearest_graph(self._search(X)[0], k, mode)


class RadiusNeighborsMixin(IndexedEstimator):
    """Searches for the neighbours inside a radius."""

    radius: float

    def _neighborhood(self) -> Any:
        return Within(self.radius)

    def radius_neighbors(
        self,
        X: Any = None,
        radius: Any = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """Find the training rows whose distance is at most `radius`.

        Parameters
        ----------
        X : array-like of shape (m, d), optional
            The queries. By default, the training rows, each without itself.
        radius : float or array-like of shape (m,), optional
            By default, the estimator's own.
        return_distance : bool, default=True
        sort_results : bool, default=False
            Order each list by distance and then by row number, rather than by row number alone.

        Returns
        -------
        distances : ndarray of shape (m,), holding a float64 array for each query
            Left out unless `return_distance`.
        rows : the same, of int64
        """
        found, radius = self._search(X)[0], self.radius if radius is None else radius
        if sort_results and not return_distance:
            raise ValueError("return_distance must be True if sort_results is True.")
        distances, rows, starts = found.within(radius, return_distance, sort_results)
        lists = _knnrs.split(rows, starts)
        return lists if distances is None else (_knnrs.split(distances, starts), lists)

    def radius_neighbors_graph(
        self,
        X: Any = None,
        radius: Any = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> Any:
        """`radius_neighbors` as a CSR matrix of shape (m, n_samples_fit_).

        Its values are ones, or with `mode="distance"` the distances.
        """
        radius = self.radius if radius is None else radius
        return radius_graph(self._search(X)[0], radius, mode, sort_results)
