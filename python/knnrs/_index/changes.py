"""Adding and removing rows. Each gives a new snapshot, which shares most of the old one."""

from dataclasses import replace
from typing import Any

import numpy as np

from .. import _knnrs
from .._input import Integers, as_table, check_names
from .._metrics import Space
from .._metrics.statistics import Frequencies
from .builder import Builder
from .merging import LARGE, affordable_rows, rebuilt
from .records import Records
from .snapshot import Snapshot


def _check_can_change(snapshot: Snapshot) -> None:
    if snapshot.space.spec.is_precomputed:
        raise ValueError("each row is also a column of the precomputed distances: build anew")


def _in_type(rows: Any, dtype: Any) -> tuple[Any, Any]:
    """Dense rows in the index's type if they fit it exactly, and the type that holds both."""
    if not isinstance(rows, np.ndarray) or dtype is None or rows.dtype == dtype:
        return rows, getattr(rows, "dtype", None)
    with np.errstate(all="ignore"):
        narrow = rows.astype(dtype)
    if np.array_equal(narrow, rows, equal_nan=True):
        return narrow, dtype
    both = np.result_type(dtype, rows)
    # float16 holds both kinds of byte.
    return rows, np.dtype(np.float16) if both == np.int16 else both


def _counting(space: Space, more: Frequencies) -> Space:
    return replace(space, learnt=(Frequencies.from_learnt(space.learnt) + more).learnt())


def _new_rows(builder: Builder, old: Snapshot, X: Any) -> tuple[Space, Any]:
    """The rows as the core takes them, and the space that knows their categories."""
    table, width = as_table(X)[0], old.core.shape[1]
    if len(old):
        space = old.space.widened(table)
    else:
        space = Space.of(old.space.spec, table)
        check_names(space.names, old.space.names, "X")
        space.names = space.names or old.space.names
    if space.is_sparse and not builder.takes_sparse:
        raise TypeError("X is sparse: use BruteForce, or add X.toarray()")
    earlier = old.core.rows if len(old) else None
    rows: Any = space.encode_stored(table, builder.options, earlier, narrow=True)
    if space.counts_terms:
        rows = rows.widened(width) if rows.shape[1] < width else rows
    elif rows.shape[1] != width:
        raise ValueError(f"X has {rows.shape[1]} columns, but the index has {width}")
    return space, rows


def _with_segment(builder: Builder, old: Snapshot, space: Space, rows: Any, pinned: int) -> Any:
    """The core, with some new rows merged into its last few segments."""
    pinned = max(pinned, builder.is_approximate, old.is_on_disk)
    kept = old.core.segments_to_keep(len(rows), pinned, affordable_rows(old, len(rows)))
    try:
        newest = builder.segment(space, old.core.rows(kept, rows))
    except ValueError as error:
        failure = error
    else:
        if newest.shape[0] >= LARGE:  # Otherwise the next search would have to wait for this.
            newest.warm(builder.options)
        return old.core.followed_by(kept, newest)
    # Alone, a bad value is named by its row in `X`.
    builder.segment(space, rows)
    raise failure


def added(
    builder: Builder, old: Snapshot, X: Any, known: tuple[Any, Any, bool], pinned: int = 0
) -> tuple[Snapshot, Integers]:
    """Also gives the new rows' ids. `known` is the ids, the attributes and `replace` of `add`. The
    first `pinned` segments stay as they are."""
    _check_can_change(old)
    ids, attributes, replaces = known
    if replaces and ids is None:
        raise ValueError("replace=True needs the ids of the rows to replace")
    (space, rows), stored = _new_rows(builder, old, X), old.core.shape[0]
    if not len(rows):
        if ids is not None and np.size(ids):
            raise ValueError(f"there are {np.size(ids)} ids for 0 rows")
        return old, np.zeros(0, np.int64)
    (rows, dtype), records = _in_type(rows, old.dtype), old.records
    if records or ids is not None or attributes is not None:
        records = (records or Records.numbered(stored)).extended(len(rows), *known)
    new_ids = records.ids.values[stored:].copy() if records else stored + np.arange(len(rows))
    if records and not len(old):
        if isinstance(rows, np.ndarray):
            rows = rows.astype(dtype, copy=False)
        space = space.fit(rows, builder.options)
        if old.space.least_width:
            space.learnt["width"] = old.space.least_width
        first = builder.build(space, rows)
        return first.changed(records=records.taken(slice(stored, None))), new_ids
    if space.counts_terms:
        space = _counting(space, Frequencies.of(rows))
    core = _with_segment(builder, old, space, rows, pinned)
    new = old.changed(space=space, core=core, dtype=dtype, records=records)
    return _relearnt(builder, old, new), new_ids


def removed(builder: Builder, old: Snapshot, ids: Integers) -> Snapshot:
    _check_can_change(old)
    if not len(rows := np.unique(old.rows_of(ids))):
        return old
    records = (old.records or Records.numbered(len(old))).without(rows)
    if len(rows) == len(old):
        return Snapshot.empty(old.space, old.core.shape[1], old.dtype, records)
    return _relearnt(builder, old, old.changed(records=records))


def _relearnt(builder: Builder, old: Snapshot, new: Snapshot) -> Snapshot:
    """The `new` snapshot, once its metric has learnt from the live rows and no others."""
    if not new.space.counts_terms:
        return rebuilt(builder, new) if new.space.spec.learns else new
    space = new.space
    if new.n_removed > old.n_removed:
        flags = new.live.flags.copy()
        flags[: len(old.live.flags)] ^= old.live.flags
        gone: _knnrs.Sparse = new.core.take(np.flatnonzero(flags), builder.options)
        space = _counting(space, -Frequencies.of(gone))
    return new.changed(space=space, core=new.core.rescored(space.metric(new.core.shape[1])))
