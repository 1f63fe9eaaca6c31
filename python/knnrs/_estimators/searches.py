"""scikit-learn's search methods: `kneighbors`, `radius_neighbors` and their graphs."""

from __future__ import annotations

from numbers import Integral
from typing import Any

import numpy as np
import scipy.sparse
import sklearn

from .. import _knnrs
from .._input import Floats, Integers, Rows, as_radii
from .atomic import on_a_snapshot
from .base import IndexedEstimator


def _wants_distances(mode: str) -> bool:
    if mode not in ("connectivity", "distance"):
        raise ValueError(
            'Unsupported mode, must be one of "connectivity", or "distance" '
            f'but got "{mode}" instead'
        )
    return mode == "distance"


def list_starts(count: int, k: int) -> Integers:
    """Where each of `count` lists of `k` starts, and the last ends."""
    return np.arange(count + 1, dtype=np.int64) * k


def _graph(distances: Floats | None, rows: Integers, starts: Integers, width: int) -> Any:
    as_array = sklearn.get_config().get("sparse_interface") == "sparray"
    kind = scipy.sparse.csr_array if as_array else scipy.sparse.csr_matrix
    values = np.ones(rows.size) if distances is None else distances.ravel()
    return kind((values, rows.ravel(), starts), shape=(len(starts) - 1, width))


class KNeighborsMixin(IndexedEstimator):
    """Searches for a fixed number of neighbours."""

    n_neighbors: int

    def _checked_k(self, k: Any, queries: Rows | None) -> int:
        if type(k) is not int and not isinstance(k, Integral):
            raise TypeError(f"n_neighbors does not take {type(k)} value, enter integer value")
        count, rows = int(k), self._visible_rows()
        if count <= 0:
            raise ValueError(f"Expected n_neighbors > 0. Got {count}")
        if count > rows - (queries is None):
            raise ValueError(
                f"Expected n_neighbors {'<' if queries is None else '<='} n_samples_fit, but "
                f"n_neighbors = {count}, n_samples_fit = {rows}, "
                f"n_samples = {self._count(queries)}: lower n_neighbors"
                + (" (rows whose sample_weight is 0 don't count)" if self._hidden else "")
            )
        return count

    def _nearest(self, queries: Rows | None, k: Any, with_distances: bool) -> Any:
        k = self._checked_k(self.n_neighbors if k is None else k, queries)
        with self._options(queries) as options:
            return self._searcher(queries, k).nearest(queries, k, bool(with_distances), options)

    @on_a_snapshot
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
        return self._nearest(self._queries(X), n_neighbors, return_distance)

    @on_a_snapshot
    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """`kneighbors` as a CSR matrix of shape (m, n_samples_fit_).

        Its values are ones, or with `mode="distance"` the distances.
        """
        return self._nearest_graph(self._queries(X), n_neighbors, mode)

    def _nearest_graph(self, queries: Rows | None, k: Any, mode: str) -> Any:
        found = self._nearest(queries, k, _wants_distances(mode))
        distances, rows = found if isinstance(found, tuple) else (None, found)
        return _graph(distances, rows, list_starts(*rows.shape), self.n_samples_fit_)


class RadiusNeighborsMixin(IndexedEstimator):
    """Searches for the neighbours inside a radius."""

    radius: float

    def _within(
        self, queries: Rows | None, radius: Any, with_distances: bool, nearest_first: bool
    ) -> tuple[Floats | None, Integers, Integers]:
        radii = as_radii(self.radius if radius is None else radius)
        with self._options(queries) as options:
            return self._searcher(queries).within(
                queries, radii, bool(with_distances), bool(nearest_first), options
            )

    @on_a_snapshot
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
        queries = self._queries(X)
        if sort_results and not return_distance:
            raise ValueError("return_distance must be True if sort_results is True.")
        distances, rows, starts = self._within(queries, radius, return_distance, sort_results)
        lists = _knnrs.split(rows, starts)
        return lists if distances is None else (_knnrs.split(distances, starts), lists)

    @on_a_snapshot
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
        return self._radius_graph(self._queries(X), radius, mode, sort_results)

    def _radius_graph(
        self, queries: Rows | None, radius: Any, mode: str, sort_results: bool
    ) -> Any:
        weighted = _wants_distances(mode)
        lists = self._within(queries, radius, weighted, weighted and sort_results)
        return _graph(*lists, self.n_samples_fit_)
