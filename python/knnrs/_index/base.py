"""What every index can do, and the registry of their classes."""

from __future__ import annotations

from collections.abc import Mapping
from numbers import Real
from typing import Any, ClassVar, Literal, overload

import numpy as np

from .. import _knnrs
from .._input import Array, Floats, Integers, as_count, as_flag, as_real
from .._metrics import MetricSpec, Space, fit_space, names_where
from .._runtime import writing
from .._sparse import to_scipy
from . import storage
from .background import Changing
from .builder import Builder
from .changes import added, removed
from .filters import Filter
from .ids import as_ids
from .merging import LARGE, merged, rebuilt, settled, whole_merge
from .records import Records
from .searches import Search
from .snapshot import Snapshot, no_rows
from .state import restored, state_of

# By the algorithm's name. A class enters itself, as in `class KDTree(Index, builder=TreeBuilder)`.
INDEXES: dict[str, type[Index]] = {}
VALID_METRICS: dict[str, list[str]] = {}
VALID_METRICS_SPARSE: dict[str, list[str]] = {}


class Index(Changing):
    """The base of all indexes.

    Attributes
    ----------
    data : ndarray or sparse array of shape (n, d)
        The rows in order of arrival, read-only. Under "gower", the numbers that stand for them.
    ids : ndarray of shape (n,), int64
        Their ids. `17 in index` says whether an id is among them.
    attributes : dict of ndarray
        Their attributes.
    shape : tuple of int
        `(n, d)`.
    params : dict
        The options that the index was built with.
    """

    __module__ = "knnrs"  # Pickles name classes by this, and private paths may change.

    _builder_class: ClassVar[type[Builder]]

    def __init_subclass__(cls, builder: type[Builder] | None = None, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        if builder:
            cls._builder_class, cls.__module__, INDEXES[builder.name] = builder, "knnrs", cls
            names = names_where(builder.takes)
            VALID_METRICS[builder.name] = [name for name in names if name not in builder.unlisted]
            VALID_METRICS_SPARSE[builder.name] = []

    def _training(self, builder: Builder, X: Any, *metric: Any, empty: Any) -> tuple[Space, Any]:
        """The metric's space and the rows as the core takes them, if the algorithm takes those.

        `metric` is its name, its `p` and its parameters. `empty` is `n_columns` and `dtype`.
        """
        name = type(self).__name__
        rows: Any
        if X is None or empty != (None, None):
            space, rows = no_rows(X, MetricSpec(*metric), *empty)
        else:
            space, rows = fit_space(X, builder.options, metric[0], metric[1], metric[2], True)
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
        self._is_quiet = not builder.params["verbose"]

    def _build(self, builder: Builder, space: Space, rows: Any, ids: Any, attributes: Any) -> None:
        """The last step of a constructor."""
        if ids is None and attributes is None:
            return self._start(builder, builder.build(space, rows))
        if not len(rows):
            raise ValueError("an empty index has no ids or attributes: give them to add")
        records = Records.numbered(0).extended(len(rows), ids, attributes, False)
        self._start(builder, builder.build(space, rows).changed(records=records))

    @property
    def data(self) -> Any:
        rows = self._snapshot.rows(self._options)
        return to_scipy(rows) if isinstance(rows, _knnrs.Sparse) else rows

    @property
    def ids(self) -> Integers:
        snapshot = self._snapshot
        rows = snapshot.live.rows.copy() if snapshot.n_removed else np.arange(len(snapshot))
        return snapshot.ids_of(rows)

    @property
    def attributes(self) -> dict[str, Array]:
        snapshot = self._snapshot
        known = snapshot.records.attributes if snapshot.records else {}
        return {name: own.values(snapshot.live.rows) for name, own in known.items()}

    @property
    def shape(self) -> tuple[int, int]:
        return len(snapshot := self._snapshot), snapshot.core.shape[1]

    @property
    def params(self) -> dict[str, Any]:
        return {**self._builder.params, **self._snapshot.space.spec.given}

    def __len__(self) -> int:
        return len(self._snapshot)

    def __contains__(self, id: Any) -> bool:
        is_id = isinstance(id, Real) and 0 <= id < 2**63 and id == int(id)  # type: ignore[operator, call-overload]
        return is_id and bool(self._snapshot.find(np.array([int(id)]))[0] >= 0)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if isinstance(rows := self._snapshot.rows(self._options), _knnrs.Sparse):
            raise TypeError("this index is sparse: use index.data.toarray()")
        return np.asarray(rows.astype(dtype or rows.dtype, copy=bool(copy)))

    def __repr__(self) -> str:
        (rows, columns), spec = self.shape, self._snapshot.space.spec
        metric = spec.given["metric"]
        p = f", p={spec.p:g}" if metric == "minkowski" else ""
        return f"{type(self).__name__}({rows} rows, {columns} columns, metric={metric!r}{p})"

    def _without_removed(self) -> Snapshot:
        """What is stored holds no removed row. This index drops them too, so that both answer
        alike, unless its rows are on disk."""
        if not (snapshot := self._snapshot).n_removed or not len(snapshot):
            return snapshot
        with writing(self):
            old = snapshot = self._snapshot
            if old.n_removed and len(old):
                snapshot = merged(self._builder, old, whole_merge(self._builder, old))
                if not old.is_on_disk:
                    self._replace(snapshot)
            return snapshot

    def __getstate__(self) -> dict[str, Any]:
        return state_of(self._builder, self._without_removed(), False)

    def __setstate__(
        self, state: Mapping[str, Any], reading: storage.Reading | None = None
    ) -> None:
        storage.check_format(state)
        builder = self._builder_class(**state["params"])
        self._start(builder, restored(builder, state, reading))

    def save(self, path: storage.File) -> None:
        """Write the index, with all that it has built, to one `.npz` file for `knnrs.load`.

        The file holds no pickle and no removed row.

        Parameters
        ----------
        path : str, path or binary file object
            A name is used as it is, and any earlier file is replaced in a single step.
        """
        (snapshot := self._without_removed()).core.warm(self._options)
        storage.write(state_of(self._builder, snapshot, True), path)

    def add(
        self, X: Any, ids: Any = None, attributes: Any = None, replace: bool = False
    ) -> Integers:
        """Add rows. Other threads may go on searching, and a call that fails changes nothing.

        An exact index then equals one built on all the rows. A row costs amortised logarithmic
        time, except under a metric that learns scales from the rows, which is rebuilt at each call.

        Parameters
        ----------
        X : array-like of shape (m, d) or (d,)
        ids : array-like of shape (m,), optional
            Distinct whole numbers of 0 or more. By default, a row's number in order of arrival.
        attributes : dict or frame, optional
            The same columns as the index has, each with one value or a value for each row.
        replace : bool, default=False
            Whether a row may have an id that is present. The old row is then removed.

        Returns
        -------
        ndarray of shape (m,), int64
            The ids of the new rows.
        """

        def change(old: Snapshot, pinned: int) -> tuple[Snapshot, int, Integers]:
            new, own = added(self._builder, old, X, (ids, attributes, bool(replace)), pinned)
            return new, len(own), own

        return self._change(change)

    def remove(self, ids: Any) -> None:
        """Remove the rows with one id or several. If any is not in the index, none is removed."""
        gone = as_ids(ids).ravel()
        self._change(lambda old, _: (removed(self._builder, old, gone), len(gone), None))

    def compact(self) -> None:
        """Do all pending merging, rebuilding and packing now.

        The index is then just what a new one of its rows would be. That is never needed for right
        answers. If a mapped or borrowed index has changed, this brings its rows into memory.
        """
        with writing(self):
            snapshot = self._snapshot
            if snapshot.n_removed or snapshot.drift or len(snapshot.core.sizes) > 1:
                snapshot = rebuilt(self._builder, snapshot)
            snapshot.core.warm(self._options)
            self._replace(snapshot)
        if len(snapshot) >= LARGE:
            _knnrs.release_freed()

    def _with_rows(self, X: Any) -> Index:
        """Another index with some more rows, which shares most of this one."""
        grown, builder = object.__new__(type(self)), self._builder
        snapshot = added(builder, self._snapshot, X, (None, None, False))[0]
        grown._start(builder, settled(builder, snapshot))
        return grown

    def get(self, ids: Any) -> Any:
        """The rows with some ids, in that order, as `data` has them. One id gives one row."""
        snapshot, wanted = self._snapshot, as_ids(ids)
        rows, places = np.unique(snapshot.rows_of(wanted.ravel()), return_inverse=True)
        if not len(snapshot):
            return self.data
        if isinstance(table := snapshot.core.take(rows, self._options), _knnrs.Sparse):
            return to_scipy(table)[places]
        return table[places].reshape(*wanted.shape, table.shape[1])

    def filter(self, where: Any) -> Filter:
        """Prepare a `where` for many searches, which then share the work that it needs.

        Parameters
        ----------
        where : array-like
            A boolean mask in the order of `ids`, or the ids that are allowed.
        """
        return Filter(self._snapshot, where)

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
        where: Any = None,
        same: Any = None,
        other: Any = None,
        before: Any = None,
        max_distance: Any = None,
        pad: bool = False,
        X: Any = ...,
    ) -> Any:
        """Find the `k` nearest rows, ordered by distance and then by arrival.

        Parameters
        ----------
        Q : array-like of shape (m, d) or (d,), or None
            The queries. `None` stands for the index's own rows, each without itself.
        k : int, default=1
        return_distance : bool, default=True
        where : array-like or Filter, optional
            The rows that may be found: a boolean mask in the order of `ids`, or an array of ids.
        same, other, before : dict, optional
            Each maps the name of an attribute to one value, or to a value for each query. A row
            must have that value, a different one, or a strictly lower one. With `Q=None`, a bare
            name stands for each row's own value. All the conditions hold together.
        max_distance : float or array-like of shape (m,), optional
            No row that is farther than this is found. It implies `pad`.
        pad : bool, default=False
            Where fewer than `k` rows pass, fill the places that are left with the id -1 and an
            infinite distance. Otherwise that is a `ValueError`.
        dualtree, breadth_first, sort_results, X
            Accepted for programs written for scikit-learn, whose `X` is `Q`.
            Results are always sorted.

        Returns
        -------
        distances : ndarray of shape (m, k), float64
            Left out unless `return_distance`.
        ids : ndarray of shape (m, k), int64
            A 1-D query gives both the shape (k,).
        """
        if return_distance is not True or dualtree is not False:
            return_distance = as_flag(return_distance, "return_distance")
            as_flag(dualtree, "dualtree")
        snapshot = self._snapshot
        is_plain = where is same is other is before is max_distance is None and not pad
        if is_plain and snapshot.takes_arrays and self._is_quiet and Q is not None:
            if snapshot.records is None:
                found = snapshot.core.nearest(Q, k, return_distance, self._options)
            else:
                found = snapshot.nearest_ids(Q, k, return_distance, self._options)
            if found is not None:
                return found
        search = Search.of(self._builder, snapshot, X if Q is ... else Q)
        filters = where, same, other, before
        return search.nearest(as_count(k, "k"), return_distance, filters, max_distance, bool(pad))

    def query_radius(
        self,
        Q: Any = ...,
        r: Any = ...,
        return_distance: bool = False,
        count_only: bool = False,
        sort_results: bool = False,
        *,
        where: Any = None,
        same: Any = None,
        other: Any = None,
        before: Any = None,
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
            Order each list by distance and then by arrival, rather than by arrival alone.
        where, same, other, before
            As for `query`.

        Returns
        -------
        ids : ndarray of shape (m,), holding an int64 array for each query
        distances : the same, of float64
            Left out unless `return_distance`. As in scikit-learn, it comes second here.
            A 1-D query gives the bare arrays, or the bare count.
        """
        if count_only and return_distance:
            raise ValueError("count_only and return_distance exclude each other: choose one")
        search = Search.of(self._builder, self._snapshot, X if Q is ... else Q)
        if count_only:
            return search.counts(r, (where, same, other, before))
        flags = bool(return_distance), bool(sort_results)
        return search.within(r, *flags, (where, same, other, before))

    def query_pairs(self, r: float) -> Integers:
        """Find every pair of the index's rows whose distance is at most `r`.

        Returns
        -------
        ndarray of shape (n_pairs, 2), int64
            Pairs of ids, each with its earlier row first, in order of arrival.
        """
        return Search(self._builder, self._snapshot, None).pairs(as_real(r, "r"))

    def distances(self, Q: Any, ids: Any) -> Floats:
        """The distances from each query to some chosen rows, such as candidates to rank again.

        Parameters
        ----------
        Q : array-like of shape (m, d) or (d,), or None
            The queries. `None` stands for the index's own rows.
        ids : array-like of shape (m, j) or (j,)
            Each query's own rows, or the same rows for all. The id -1 is infinitely far.

        Returns
        -------
        ndarray of shape (m, j), float64
            To the bit, the distances that a search reports. A 1-D query gives the shape (j,).
        """
        return Search.of(self._builder, self._snapshot, Q).distances(ids)
