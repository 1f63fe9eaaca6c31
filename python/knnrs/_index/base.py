"""What every index can do."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any, Literal, overload

from .. import _knnrs
from .._input import Array, Floats, Integers, as_count, as_radii, as_real, as_rows
from .._metrics import make_metric, metric_for_p
from .._runtime import as_n_jobs, core_options

_PICKLE_FORMAT = 1


class Index:
    """The base of all indexes.

    Attributes
    ----------
    data : ndarray of shape (n, d)
        The rows, read-only.
    shape : tuple of int
        `(n, d)`.
    params : dict
        The options that the index was built with.
    """

    _core: _knnrs.Index

    def _setup(self, X: Any, **params: Any) -> tuple[Array, _knnrs.Metric]:
        """Notes the options, and converts the rows and the metric for the core."""
        rows = as_rows(X)
        if not len(rows):
            raise ValueError(f"X has no rows (shape {rows.shape}): an index needs at least one")
        params["metric"] = metric_for_p(params["metric"], params["p"])
        metric = make_metric(params["metric"], params["p"], params["metric_params"], rows.shape[1])
        if params["metric_params"] is not None:
            params["metric_params"] = dict(params["metric_params"])
        self._params = params
        self._verbose = bool(params["verbose"])
        self._options = _knnrs.Options(as_n_jobs(params["n_jobs"]))
        return rows, metric

    @property
    def data(self) -> Array:
        return self._core.rows()

    @property
    def shape(self) -> tuple[int, int]:
        return self._core.shape

    @property
    def params(self) -> dict[str, Any]:
        return dict(self._params)

    def __len__(self) -> int:
        return self._core.shape[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        rows = self.data
        return rows.astype(dtype or rows.dtype, copy=bool(copy))

    def __repr__(self) -> str:
        rows, columns = self.shape
        metric = self._params["metric"]
        p = f", p={self._params['p']}" if metric == "minkowski" else ""
        return f"{type(self).__name__}({rows} rows, {columns} columns, metric={metric!r}{p})"

    def __getstate__(self) -> dict[str, Any]:
        # The rows and the options alone: all else is rebuilt, for whatever CPU loads it.
        return {"format": _PICKLE_FORMAT, "rows": self.data, "params": self._params}

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        if state["format"] != _PICKLE_FORMAT:
            raise ValueError(f"this index was pickled in format {state['format']}: upgrade knnrs")
        type(self).__init__(self, state["rows"], **state["params"])  # type: ignore[call-arg]

    def _call(self, queries: Array | None) -> AbstractContextManager[_knnrs.Options]:
        total = len(self) if queries is None else queries.size // queries.shape[-1]
        return core_options(self._params["n_jobs"], self._verbose, total)

    @overload
    def query(
        self, Q: Any, k: int = ..., return_distance: Literal[True] = ..., **_: Any
    ) -> tuple[Floats, Integers]: ...
    @overload
    def query(self, Q: Any, k: int, return_distance: Literal[False], **_: Any) -> Integers: ...
    @overload
    def query(self, Q: Any, *, return_distance: Literal[False], **_: Any) -> Integers: ...
    def query(  # type: ignore[misc]
        self,
        Q: Any,
        k: int = 1,
        return_distance: bool = True,
        dualtree: bool = False,
        breadth_first: bool = False,
        sort_results: bool = True,
    ) -> Any:
        """Find the `k` nearest rows, ordered by distance and then by row number.

        Parameters
        ----------
        Q : array-like of shape (m, d) or (d,), or None
            The queries. `None` stands for the index's own rows, each without itself.
        k : int, default=1
        return_distance : bool, default=True
        dualtree, breadth_first, sort_results
            Accepted for programs written for scikit-learn. Results are always sorted.

        Returns
        -------
        distances : ndarray of shape (m, k), float64
            Left out unless `return_distance`.
        rows : ndarray of shape (m, k), int64
            A 1-D query gives both the shape (k,).
        """
        if not self._verbose:
            found = self._core.nearest(Q, k, bool(return_distance), self._options)
            if found is not None:
                return found
        queries = None if Q is None else as_rows(Q, "Q", allow_vector=True)
        with self._call(queries) as options:
            return self._core.nearest(queries, as_count(k, "k"), bool(return_distance), options)

    def query_radius(
        self,
        Q: Any,
        r: Any,
        return_distance: bool = False,
        count_only: bool = False,
        sort_results: bool = False,
    ) -> Any:
        """Find the rows whose distance is at most `r`.

        Parameters
        ----------
        Q : array-like of shape (m, d) or (d,), or None
            The queries. `None` stands for the index's own rows, each without itself.
        r : float or array-like of shape (m,)
        return_distance : bool, default=False
        count_only : bool, default=False
            Return just the number of rows for each query.
        sort_results : bool, default=False
            Order each list by distance and then by row number, rather than by row number alone.

        Returns
        -------
        rows : ndarray of shape (m,), holding an int64 array for each query
        distances : the same, of float64
            Left out unless `return_distance`. As in scikit-learn, it comes second here.
            A 1-D query gives the bare arrays, or the bare count.
        """
        if count_only and return_distance:
            raise ValueError("count_only and return_distance exclude each other: choose one")
        queries = None if Q is None else as_rows(Q, "Q", allow_vector=True)
        is_vector = queries is not None and queries.ndim == 1
        with self._call(queries) as options:
            if count_only:
                counts = self._core.count(queries, as_radii(r), options)
                return counts[0] if is_vector else counts
            distances, rows, starts = self._core.within(
                queries, as_radii(r), bool(return_distance), bool(sort_results), options
            )
        if is_vector:
            return rows if distances is None else (rows, distances)
        lists = _knnrs.split(rows, starts)
        return lists if distances is None else (lists, _knnrs.split(distances, starts))

    def query_pairs(self, r: float) -> Integers:
        """Find every pair of the index's rows whose distance is at most `r`.

        Returns
        -------
        ndarray of shape (n_pairs, 2), int64
            Pairs `(i, j)` with `i < j`, in ascending order.
        """
        with self._call(None) as options:
            return self._core.pairs(as_real(r, "r"), options)
