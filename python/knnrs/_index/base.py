"""What every index can do."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from contextlib import AbstractContextManager
from itertools import pairwise
from typing import Any, ClassVar, Literal, overload

import numpy as np

from .. import _knnrs
from .._input import Array, Floats, Integers, Rows, as_count, as_flag, as_radii, as_real, as_table
from .._metrics import VALID_METRICS, Space, fit_space
from .._runtime import as_n_jobs, core_options
from .._sparse import from_parts, to_scipy
from . import storage
from .layers import Layer, Layers, joined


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
    _layers: Layers
    # Of dense rows. New rows take it if they fit it exactly.
    _dtype: Any
    # Whether the first layer's rows are in the caller's array, and may be too many to copy.
    _borrows = False

    def _setup(
        self, X: Any, *, metric: Any, p: Any, metric_params: Any, **params: Any
    ) -> tuple[Space, Any]:
        """Notes the options, and returns the metric's space and the rows as the core takes them."""
        self._configure(params)
        space, rows = fit_space(X, metric, p, metric_params, self._options)
        if (
            self._algorithm not in ("brute", "ball_tree")
            and space.spec.name not in VALID_METRICS[self._algorithm]
        ):
            raise ValueError(
                f"Metric {space.spec.given['metric']!r} not valid for {type(self).__name__}: use "
                f"BruteForce (algorithm='brute'), or one of {VALID_METRICS[self._algorithm]}"
            )
        if space.is_sparse and self._algorithm not in ("brute", "ball_tree"):
            raise TypeError(
                f"X is sparse: use BruteForce, or give {type(self).__name__} X.toarray()"
            )
        self._dtype = getattr(rows, "dtype", None)
        return space, rows

    def _configure(self, params: dict[str, Any]) -> None:
        self._params = {
            **params,
            "n_jobs": as_n_jobs(params["n_jobs"]),
            "verbose": bool(params["verbose"]),
        }
        self._options, self._adding = _knnrs.Options(self._params["n_jobs"]), threading.Lock()

    def _layer(self, space: Space, rows: Any) -> Layer:
        """Builds a core on some of the rows."""
        raise NotImplementedError

    def _start(self, space: Space, *layers: Layer) -> None:
        self._layers = Layers(space, layers)
        self._takes_arrays = space.takes_arrays and not self._params["verbose"]

    def _rebuild(self, space: Space, rows: Any) -> None:
        """Starts afresh from all the rows."""
        self._start(space, self._layer(space, rows))

    def _staying(self, more: int) -> int:
        """How many layers stay as they are when `more` rows come."""
        return self._layers.staying(more, self._borrows)

    @property
    def _core(self) -> _knnrs.Index:
        return self._layers.core

    @property
    def _space(self) -> Space:
        return self._layers.space

    def _encode(self, X: Any, name: str = "X") -> Rows:
        return self._layers.space.encode(X, name, self._options)

    def _encoded(self) -> Any:
        return self._layers.rows()

    @property
    def data(self) -> Any:
        rows = self._encoded()
        return to_scipy(rows) if isinstance(rows, _knnrs.Sparse) else rows

    @property
    def shape(self) -> tuple[int, int]:
        return self._core.shape

    @property
    def params(self) -> dict[str, Any]:
        return {**self._params, **self._space.spec.given}

    def __len__(self) -> int:
        return self._core.shape[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if isinstance(rows := self._encoded(), _knnrs.Sparse):
            raise TypeError("this index is sparse: use index.data.toarray()")
        return np.asarray(rows.astype(dtype or rows.dtype, copy=bool(copy)))

    def __repr__(self) -> str:
        rows, columns = self.shape
        metric = self._space.spec.given["metric"]
        p = f", p={self._space.spec.p:g}" if metric == "minkowski" else ""
        return f"{type(self).__name__}({rows} rows, {columns} columns, metric={metric!r}{p})"

    def __getstate__(self) -> dict[str, Any]:
        # All else is rebuilt, for whatever CPU loads it.
        with self._adding:
            layers, own = self._layers, self._own_state()
        rows = layers.rows()
        if isinstance(rows, _knnrs.Sparse):
            parts = dict(zip(("data", "indices", "indptr"), rows.arrays(), strict=True))
            rows = {**parts, "width": rows.shape[1]}
        return {
            "format": storage.FORMAT,
            "algorithm": self._algorithm,
            "params": self._params,
            "space": layers.space.state(),
            "rows": rows,
            "layers": [layer.size for layer in layers.all],
            **own,
        }

    def _own_state(self) -> dict[str, Any]:
        return {}

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        storage.check_format(state)
        self._configure(state["params"])
        space, rows = Space.from_state(state["space"]), state["rows"]
        rows = from_parts(**rows) if isinstance(rows, Mapping) else rows
        ends = np.cumsum([0, *(as_count(size, "a layer's size") for size in state["layers"])])
        if ends[-1] != rows.shape[0] or len(ends) == 1:
            raise ValueError(f"the layers hold {ends[-1]} rows, but there are {rows.shape[0]}")
        first, *later = (
            space.restore(rows[a:b] if len(ends) > 2 else rows) for a, b in pairwise(ends)
        )
        self._dtype = getattr(first, "dtype", None)
        self._start(
            space,
            self._restored(space, first, state),
            *(self._layer(space, part) for part in later),
        )

    def _restored(self, space: Space, rows: Any, state: Mapping[str, Any]) -> Layer:
        """The first layer, as it was when the state was taken."""
        return self._layer(space, rows)

    def save(self, path: storage.FilePath) -> None:
        """Write the index to one `.npz` file, for `knnrs.load`. The name is used as it is.

        The file holds no pickle, and replaces any earlier one in a single step.
        """
        storage.write(self.__getstate__(), path)

    def add(self, X: Any) -> None:
        """Append rows, which get the next row numbers. Other threads may go on searching.

        An exact index then equals one built on all the rows. A row costs amortised logarithmic
        time, except under a metric that learns from the rows, which is rebuilt at each call.

        Parameters
        ----------
        X : array-like of shape (m, d) or (d,)
        """
        with self._adding:
            self.__dict__.update(self._grown(X).__dict__)

    def _grown(self, X: Any) -> Index:
        """Another index, which shares most of this one, with some more rows."""
        grown = object.__new__(type(self))
        grown.__dict__.update(self.__dict__)
        grown._add(X)
        return grown

    def _add(self, X: Any) -> None:
        layers, table = self._layers, as_table(X)[0]
        if layers.space.spec.is_precomputed:
            raise ValueError("a new row would add a column of precomputed distances: build anew")
        space = layers.space.widened(table)
        rows, width = space.encode_training(table, self._options, layers.rows), self.shape[1]
        if rows.shape[1] != width:
            raise ValueError(f"X has {rows.shape[1]} columns, but the index has {width}")
        if not len(rows):
            return
        if isinstance(rows, np.ndarray) and rows.dtype != self._dtype:
            with np.errstate(all="ignore"):
                narrow = rows.astype(self._dtype)
            rows = narrow if np.array_equal(narrow, rows, equal_nan=True) else rows
            self._dtype = np.result_type(self._dtype, rows)
        # Alone first, so that a bad value is named by its row in `X`.
        newest = self._layer(space, rows)
        staying = 0 if space.spec.learns else self._staying(len(rows))
        merged = [layer.rows() for layer in layers.all[staying:]]
        if not staying:
            rows = joined([*merged, rows])
            self._rebuild(space.fit(rows, self._options) if space.spec.learns else space, rows)
        else:
            newest = self._layer(space, joined([*merged, rows])) if merged else newest
            self._start(space, *layers.all[:staying], newest)

    def _prepared(self, Q: Any) -> tuple[_knnrs.Index, Rows | None, bool]:
        """The core, the queries as it takes them, and whether they were one, given as a vector."""
        layers = self._layers
        if Q is ...:
            raise TypeError("the queries Q are missing: pass None for the index's own rows")
        if Q is None:
            return layers.searcher(None), None, False
        table, is_vector = as_table(Q)
        return layers.core, layers.space.encode(table, "Q", self._options), is_vector

    def _call(self, queries: Rows | None) -> AbstractContextManager[_knnrs.Options]:
        total = len(self if queries is None else queries)
        return core_options(self._params["n_jobs"], self._params["verbose"], total)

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
        Q: Any = ...,
        k: int = 1,
        return_distance: bool = True,
        dualtree: bool = False,
        breadth_first: bool = False,
        sort_results: bool = True,
        *,
        X: Any = ...,
    ) -> Any:
        """Find the `k` nearest rows, ordered by distance and then by row number.

        Parameters
        ----------
        Q : array-like of shape (m, d) or (d,), or None
            The queries. `None` stands for the index's own rows, each without itself.
        k : int, default=1
        return_distance : bool, default=True
        dualtree, breadth_first, sort_results, X
            Accepted for programs written for scikit-learn, whose `X` is `Q`.
            Results are always sorted.

        Returns
        -------
        distances : ndarray of shape (m, k), float64
            Left out unless `return_distance`.
        rows : ndarray of shape (m, k), int64
            A 1-D query gives both the shape (k,).
        """
        if return_distance is not True or dualtree is not False:
            return_distance = as_flag(return_distance, "return_distance")
            as_flag(dualtree, "dualtree")
        if self._takes_arrays and Q is not None:
            found = self._layers.core.nearest(Q, k, return_distance, self._options)
            if found is not None:
                return found
        core, queries, is_vector = self._prepared(X if Q is ... else Q)
        with self._call(queries) as options:
            found = core.nearest(queries, as_count(k, "k"), return_distance, options)
        if not is_vector:
            return found
        return (found[0][0], found[1][0]) if return_distance else found[0]

    def query_radius(
        self,
        Q: Any = ...,
        r: Any = ...,
        return_distance: bool = False,
        count_only: bool = False,
        sort_results: bool = False,
        *,
        X: Any = ...,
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
        core, queries, is_vector = self._prepared(X if Q is ... else Q)
        with self._call(queries) as options:
            if count_only:
                counts = core.count(queries, as_radii(r), options)
                return counts[0] if is_vector else counts
            distances, rows, starts = core.within(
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
            return self._layers.searcher(None).pairs(as_real(r, "r"), options)
