"""What every index can do, and the registry of their classes."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any, ClassVar, Literal, overload

import numpy as np

from .. import _knnrs
from .._input import Array, Floats, Integers, Rows, as_count, as_flag, as_radii, as_real, as_table
from .._metrics import Space, fit_space, names_where
from .._runtime import core_options, writing
from .._sparse import to_scipy
from . import storage
from .builder import Builder, Snapshot

# By the algorithm's name. A class enters itself, as in `class KDTree(Index, builder=TreeBuilder)`.
INDEXES: dict[str, type[Index]] = {}
VALID_METRICS: dict[str, list[str]] = {}
VALID_METRICS_SPARSE: dict[str, list[str]] = {}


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

    __module__ = "knnrs"  # Pickles name classes by this, and private paths may change.

    _builder_class: ClassVar[type[Builder]]
    _builder: Builder
    _snapshot: Snapshot

    def __init_subclass__(cls, builder: type[Builder] | None = None, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        if builder:
            cls._builder_class, cls.__module__, INDEXES[builder.name] = builder, "knnrs", cls
            names = names_where(builder.takes)
            VALID_METRICS[builder.name] = [name for name in names if name not in builder.unlisted]
            VALID_METRICS_SPARSE[builder.name] = []

    def _training(
        self, builder: Builder, X: Any, metric: Any, p: Any, params: Any
    ) -> tuple[Space, Any]:
        """The metric's space and the rows as the core takes them, if the algorithm takes those."""
        space, rows = fit_space(X, builder.options, metric, p, params, narrow=True)
        name = type(self).__name__
        if not builder.takes(space.spec.traits):
            raise ValueError(
                f"Metric {space.spec.given['metric']!r} not valid for {name}: use "
                f"BruteForce (algorithm='brute'), or one of {VALID_METRICS[builder.name]}"
            )
        if space.is_sparse and not builder.takes_sparse:
            raise TypeError(f"X is sparse: use BruteForce, or give {name} X.toarray()")
        return space, rows

    def _start(self, builder: Builder, snapshot: Snapshot) -> None:
        self._builder, self._options, self._snapshot = builder, builder.options, snapshot
        self._takes_arrays = snapshot.space.takes_arrays and not builder.params["verbose"]

    def _build(self, builder: Builder, X: Any, *metric: Any) -> None:
        """The last step of a constructor. `metric` is its name, its `p` and its parameters."""
        self._start(builder, builder.build(*self._training(builder, X, *metric)))

    @property
    def data(self) -> Any:
        rows = self._snapshot.core.rows()
        return to_scipy(rows) if isinstance(rows, _knnrs.Sparse) else rows

    @property
    def shape(self) -> tuple[int, int]:
        return self._snapshot.core.shape

    @property
    def params(self) -> dict[str, Any]:
        return {**self._builder.params, **self._snapshot.space.spec.given}

    def __len__(self) -> int:
        return self._snapshot.core.shape[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if isinstance(rows := self._snapshot.core.rows(), _knnrs.Sparse):
            raise TypeError("this index is sparse: use index.data.toarray()")
        return np.asarray(rows.astype(dtype or rows.dtype, copy=bool(copy)))

    def __repr__(self) -> str:
        (rows, columns), spec = self.shape, self._snapshot.space.spec
        metric = spec.given["metric"]
        p = f", p={spec.p:g}" if metric == "minkowski" else ""
        return f"{type(self).__name__}({rows} rows, {columns} columns, metric={metric!r}{p})"

    def __getstate__(self) -> dict[str, Any]:
        return {"format": storage.FORMAT, **self._builder.state(self._snapshot)}

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        storage.check_format(state)
        builder = self._builder_class(**state["params"])
        self._start(builder, builder.restore(state))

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
        with writing(self):
            self._snapshot = self._builder.add(self._snapshot, X)

    def _with_rows(self, X: Any) -> Index:
        """Another index with some more rows, which shares most of this one."""
        grown = object.__new__(type(self))
        grown._start(self._builder, self._builder.add(self._snapshot, X))
        return grown

    def _prepared(self, Q: Any) -> tuple[_knnrs.Index, Rows | None, bool]:
        """The core, the queries as it takes them, and whether they were one, given as a vector."""
        space, core, *_ = self._snapshot
        if Q is ...:
            raise TypeError("the queries Q are missing: pass None for the index's own rows")
        if Q is None:
            return core, None, False
        table, is_vector = as_table(Q)
        return core, space.encode(table, "Q", self._options), is_vector

    def _call(self, queries: Rows | None) -> AbstractContextManager[_knnrs.Options]:
        total, params = len(self if queries is None else queries), self._builder.params
        return core_options(params["n_jobs"], params["verbose"], total)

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
            found = self._snapshot.core.nearest(Q, k, return_distance, self._options)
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
            flags = bool(return_distance), bool(sort_results)
            distances, rows, starts = core.within(queries, as_radii(r), *flags, options)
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
            return self._snapshot.core.pairs(as_real(r, "r"), options)
