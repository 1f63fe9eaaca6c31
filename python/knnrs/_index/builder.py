"""How an algorithm builds an index's segments, and what results."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any, ClassVar, NamedTuple

import numpy as np

from .. import _knnrs
from .._input import as_count, as_table
from .._metrics import Capabilities, Space
from .._metrics.catalog import FUNCTION, PRECOMPUTED
from .._runtime import as_n_jobs
from .._sparse import from_parts

# An index's state, if it is being loaded.
Stored = Mapping[str, Any] | None


class Snapshot(NamedTuple):
    """An index at one moment. It is replaced, never changed, so a search can outlast an `add`."""

    space: Space
    core: _knnrs.Index
    # Of dense rows. New rows take it if they fit it exactly.
    dtype: Any
    # What the builder knows of the first segment, such as its random draws.
    details: Any = None


def _common_type(first: Any, second: Any) -> Any:
    """float16 holds both kinds of byte."""
    return np.dtype(np.float16) if (both := np.result_type(first, second)) == np.int16 else both


class Builder:
    """One algorithm with its options. A subclass needs a `name` and a `segment`."""

    # As the parameter `algorithm` and stored files have it.
    name: ClassVar[str]
    takes_sparse: ClassVar[bool] = False
    is_approximate: ClassVar[bool] = False
    # Metrics that work, but that scikit-learn's `VALID_METRICS` leaves out.
    unlisted: ClassVar[tuple[str, ...]] = ()
    # How many of the first segments are never rebuilt to take new rows.
    pinned = 0

    def __init__(self, *, n_jobs: Any, verbose: Any, **params: Any) -> None:
        self.params = {**params, "n_jobs": as_n_jobs(n_jobs), "verbose": bool(verbose)}
        self.options = _knnrs.Options(self.params["n_jobs"])

    @staticmethod
    def takes(metric: Capabilities) -> bool:
        """By default, every metric that the core has a formula for."""
        return metric not in (FUNCTION, PRECOMPUTED)

    def segment(self, space: Space, rows: Any) -> _knnrs.Index:
        """Builds the core's index on some rows."""
        raise NotImplementedError

    def first_segment(self, space: Space, rows: Any, stored: Stored) -> tuple[_knnrs.Index, Any]:
        """The same for the oldest rows, with any details."""
        return self.segment(space, rows), None

    def stored_details(self, details: Any) -> dict[str, Any]:
        return {}

    def segments_to_keep(self, core: _knnrs.Index, more: int) -> int:
        return core.segments_to_keep(more, self.pinned, 2**32)

    def build(self, space: Space, rows: Any, stored: Stored = None) -> Snapshot:
        core, details = self.first_segment(space, rows, stored)
        return Snapshot(space, core, getattr(rows, "dtype", None), details)

    def add(self, old: Snapshot, X: Any) -> Snapshot:
        """A snapshot with some more rows, which shares most of the old one."""
        if old.space.spec.is_precomputed:
            raise ValueError("a new row would add a column of precomputed distances: build anew")
        table, core, dtype = as_table(X)[0], old.core, old.dtype
        space = old.space.widened(table)
        rows = space.encode_stored(table, self.options, core.rows)
        if rows.shape[1] != core.shape[1]:
            raise ValueError(f"X has {rows.shape[1]} columns, but the index has {core.shape[1]}")
        if not len(rows):
            return old
        if isinstance(rows, np.ndarray) and rows.dtype != dtype:
            with np.errstate(all="ignore"):
                narrow = rows.astype(dtype)
            rows = narrow if np.array_equal(narrow, rows, equal_nan=True) else rows
            dtype = _common_type(dtype, rows.dtype)
        kept = 0 if space.spec.learns else self.segments_to_keep(core, len(rows))
        merged = core.rows(kept, rows)
        try:
            if not kept:
                return self.build(space.fit(merged, self.options), merged)
            newest = self.segment(space, merged)
        except ValueError as error:
            failure = error
        else:
            return Snapshot(space, core.followed_by(kept, newest), dtype, old.details)
        # Alone, a bad value is named by its row in `X`.
        self.segment(space, rows)
        raise failure

    def state(self, snapshot: Snapshot) -> dict[str, Any]:
        """Plain values. All else is rebuilt, for whatever CPU loads them."""
        rows = snapshot.core.rows()
        if isinstance(rows, _knnrs.Sparse):
            parts = dict(zip(("data", "indices", "indptr"), rows.arrays(), strict=True))
            rows = {**parts, "width": rows.shape[1]}
        return {
            "algorithm": self.name,
            "params": self.params,
            "space": snapshot.space.state(),
            "rows": rows,
            "layers": snapshot.core.sizes,
            **self.stored_details(snapshot.details),
        }

    def restore(self, state: Mapping[str, Any]) -> Snapshot:
        space, rows = Space.from_state(state["space"]), state["rows"]
        rows = from_parts(**rows) if isinstance(rows, Mapping) else rows
        ends = np.cumsum([0, *(as_count(size, "a layer's size") for size in state["layers"])])
        if ends[-1] != rows.shape[0] or len(ends) == 1:
            raise ValueError(f"the layers hold {ends[-1]} rows, but there are {rows.shape[0]}")
        if "rarities" in space.learnt:  # BM25 once kept these alone, and no counts.
            space = space.fit(space.restore(rows), self.options)
        parts = (space.restore(rows[a:b] if len(ends) > 2 else rows) for a, b in pairwise(ends))
        snapshot = self.build(space, next(parts), state)
        for kept, part in enumerate(parts, 1):
            core = snapshot.core.followed_by(kept, self.segment(space, part))
            snapshot = snapshot._replace(core=core)
        return snapshot
