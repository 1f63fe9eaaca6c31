"""What every index can do."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any, ClassVar, Literal, overload

from .. import _knnrs
from .._input import Array, Floats, Integers, Rows, as_count, as_radii, as_real, as_table
from .._metrics import VALID_METRICS, fit_space
from .._runtime import as_n_jobs, core_options
from .._sparse import to_scipy

_PICKLE_FORMAT = 1


class Index:
    """The base of all indexes.

    Attributes
    ----------
    data : ndarray or sparse array of shape (n, d)
        The rows, read-only. Under "gower", the numbers that stand for them.
    shape : tuple of int
        `(n, d)`.
    params : dict
        The options that the index was built with.
    """

    _algorithm: ClassVar[str]
    _core: _knnrs.Index
    # The rows, where the core does not keep them as an array.
    _rows: Rows | None = None

    def _setup(self, X: Any, **params: Any) -> Any:
        """Notes the options, fits the metric, and returns the rows as the core takes them."""
        self._options = _knnrs.Options(as_n_jobs(params["n_jobs"]))
        space, rows = fit_space(
            X, params["metric"], params["p"], params["metric_params"], self._options
        )
        if not space.spec.suits(self._algorithm):
            raise ValueError(
                f"Metric {space.spec.given['metric']!r} not valid for {type(self).__name__}: use "
                f"BruteForce (algorithm='brute'), or one of {VALID_METRICS[self._algorithm]}"
            )
        if space.is_sparse and self._algorithm != "brute":
            raise TypeError(
                f"X is sparse: use BruteForce, or give {type(self).__name__} X.toarray()"
            )
        self._space, self._params = space, {**params, **space.spec.given}
        self._verbose = bool(params["verbose"])
        self._takes_arrays = space.takes_arrays and not self._verbose
        return rows

    def _dense_metric(self, rows: Array) -> _knnrs.Metric:
        return self._space.metric(rows.shape[1]).fitted(rows, self._options)

    def _encode(self, X: Any, name: str = "X") -> Rows:
        return self._space.encode(X, name, self._options)

    def _encoded(self) -> Rows:
        return self._core.rows() if self._rows is None else self._rows

    @property
    def data(self) -> Any:
        rows = self._encoded()
        return to_scipy(rows) if isinstance(rows, _knnrs.Sparse) else rows

    @property
    def shape(self) -> tuple[int, int]:
        return self._core.shape

    @property
    def params(self) -> dict[str, Any]:
        return dict(self._params)

    def __len__(self) -> int:
        return self._core.shape[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if isinstance(rows := self._encoded(), _knnrs.Sparse):
            raise TypeError("this index is sparse: use index.data.toarray()")
        return rows.astype(dtype or rows.dtype, copy=bool(copy))

    def __repr__(self) -> str:
        rows, columns = self.shape
        metric = self._params["metric"]
        p = f", p={self._params['p']}" if metric == "minkowski" else ""
        return f"{type(self).__name__}({rows} rows, {columns} columns, metric={metric!r}{p})"

    def __getstate__(self) -> dict[str, Any]:
        # The rows and the options alone: all else is rebuilt, for whatever CPU loads it.
        params = {**self._params, "metric": self._space}
        return {"format": _PICKLE_FORMAT, "rows": self.data, "params": params}

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        if state["format"] != _PICKLE_FORMAT:
            raise ValueError(f"this index was pickled in format {state['format']}: upgrade knnrs")
        rows = state["params"]["metric"].restore(state["rows"])
        type(self).__init__(self, rows, **state["params"])  # type: ignore[call-arg]

    def _queries(self, Q: Any) -> tuple[Rows | None, bool]:
        """The queries as the core takes them, and whether they were just one, given as a vector."""
        if Q is None:
            return None, False
        table, is_vector = as_table(Q)
        return self._encode(table, "Q"), is_vector

    def _call(self, queries: Rows | None) -> AbstractContextManager[_knnrs.Options]:
        total = len(self if queries is None else queries)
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
        if self._takes_arrays:
            found = self._core.nearest(Q, k, bool(return_distance), self._options)
            if found is not None:
                return found
        queries, is_vector = self._queries(Q)
        with self._call(queries) as options:
            found = self._core.nearest(queries, as_count(k, "k"), bool(return_distance), options)
        if not is_vector:
            return found
        return (found[0][0], found[1][0]) if return_distance else found[0]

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
        queries, is_vector = self._queries(Q)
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
