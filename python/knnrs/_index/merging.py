"""Merging segments and dropping removed rows: when that is due, and how it is done.

Costs are estimated from sizes, never from a clock. A call does at once what it can afford, and
leaves the rest to `background.py`.
"""

from typing import NamedTuple

from .. import _knnrs
from .builder import Builder
from .records import Records
from .snapshot import Snapshot

# A call may spend this many nanoseconds on merging, or else this many times what its own rows cost.
_BRIEF, PATIENCE = 4e6, 32
# All the rows are merged once one in this many has been removed.
_REMOVED = 16
# An approximate index scans its new rows, until there is one for every so many in its buckets.
_SCANNED = 50
# It learns its buckets again when one row in this many has changed, at this many times the cost.
_DRIFTED, _LEARNING_COST = 3, 10
# With fewer rows, an index is not worth merging while idle, packing ahead, or trimming memory for.
LARGE = 10_000


class Merge(NamedTuple):
    """Makes one segment of those after the first `kept`. With none kept, removed rows go."""

    kept: int
    # Whether an approximate index learns its buckets again, rather than filling those that it has.
    learns: bool = False

    def row_cost(self, snapshot: Snapshot) -> float:
        """In nanoseconds."""
        return _row_cost(snapshot) * (_LEARNING_COST if self.learns else 1)

    def is_affordable(self, snapshot: Snapshot, changed: int) -> bool:
        """For a call that has added or removed so many rows."""
        rows = sum(snapshot.core.sizes[self.kept :])
        # The user's function may not be safe on another thread.
        is_local = snapshot.space.spec.is_function
        return is_local or rows <= max(PATIENCE * changed, _BRIEF / self.row_cost(snapshot))


def _row_cost(snapshot: Snapshot) -> float:
    return 60 + 2 * snapshot.core.row_size


def affordable_rows(snapshot: Snapshot, changed: int) -> int:
    """How large a segment may be built by a call that has added so many rows."""
    return max(PATIENCE * changed, int(_BRIEF / _row_cost(snapshot)))


def whole_merge(builder: Builder, snapshot: Snapshot) -> Merge:
    """The cheapest that leaves one segment and no removed row."""
    return Merge(0, builder.is_approximate and not snapshot.details.tuned)


def due(builder: Builder, snapshot: Snapshot) -> Merge | None:
    sizes, removed = snapshot.core.sizes, snapshot.n_removed
    later = sum(sizes) - sizes[0]
    if not len(snapshot):
        return None
    if snapshot.is_on_disk:
        if 2 * removed > sizes[0] + later:
            return Merge(0, builder.is_approximate)
    elif builder.is_approximate and _DRIFTED * (snapshot.drift + max(later, removed)) > sizes[0]:
        return Merge(0, True)
    elif _REMOVED * removed > sizes[0] + later or (
        builder.is_approximate and snapshot.details.tuned and _SCANNED * later > sizes[0]
    ):
        return whole_merge(builder, snapshot)
    pinned = builder.is_approximate or snapshot.is_on_disk
    # Each segment would be four times the next, if no call had been short of time.
    for kept, size in enumerate(sizes[:-1]):
        if size < 3 * later and kept >= pinned:
            return Merge(kept)
        later -= sizes[kept + 1]
    return None


def idle_seconds(builder: Builder, snapshot: Snapshot) -> float | None:
    """After how long without a change all the rows are worth merging, if they are at all.

    A tree's search takes nearly as long in a small segment as in a large one, so even one new row
    counts. The wait is longer than the merge, which bounds the share of the time that merges take.
    """
    core, rows = snapshot.core, snapshot.core.shape[0]
    changed = rows - core.sizes[0] + snapshot.n_removed
    is_worthwhile = rows >= LARGE and changed > (0 if core.is_logarithmic else rows / _SCANNED)
    if (
        is_worthwhile
        and builder.is_exact
        and not (snapshot.is_on_disk or snapshot.space.spec.is_function)
    ):
        return 0.05 + 2 * rows * _row_cost(snapshot) / 1e9
    return None


def _live_records(snapshot: Snapshot) -> Records | None:
    records = snapshot.records
    return records.taken(snapshot.live.rows) if records and records.n_removed else records


def rebuilt(builder: Builder, snapshot: Snapshot) -> Snapshot:
    """Just what a new index of the live rows would be."""
    if not len(snapshot):
        return snapshot
    space, rows = snapshot.space, snapshot.rows(builder.options)
    if snapshot.n_removed:
        space, rows = space.narrowed(rows)
    if not space.counts_terms:  # It has kept its counts up to date.
        space = space.fit(rows, builder.options)
    return builder.build(space, rows).changed(records=_live_records(snapshot))


def merged(builder: Builder, snapshot: Snapshot, merge: Merge) -> Snapshot:
    core = snapshot.core
    if merge.kept:
        newest = builder.segment(snapshot.space, core.rows(merge.kept))
        return snapshot.changed(core=core.followed_by(merge.kept, newest))
    refreshed: _knnrs.Index | None = None
    if builder.is_approximate and not merge.learns:
        refreshed = core.refreshed(snapshot.live.rows, builder.options)
    if refreshed is None:
        return rebuilt(builder, snapshot)
    drift = snapshot.drift + max(core.shape[0] - core.sizes[0], snapshot.n_removed)
    records = _live_records(snapshot)
    return snapshot.changed(core=refreshed, records=records, drift=drift, is_on_disk=False)


def settled(builder: Builder, snapshot: Snapshot) -> Snapshot:
    """With any merge that is due done now."""
    return merged(builder, snapshot, merge) if (merge := due(builder, snapshot)) else snapshot


def spliced(start: Snapshot, done: Snapshot, now: Snapshot) -> Snapshot:
    """A merge that led from `start` to `done`, with the changes that have since led to `now`."""
    core = done.core.followed_by(len(done.core.sizes), now.core, len(start.core.sizes))
    if now.space.counts_terms:
        core = core.rescored(now.space.metric(core.shape[1]))
    records, count = now.records, start.core.shape[0]
    if records and done.records and done.core.shape[0] < count:
        records = records.compacted(start.live.rows, count, done.records.ids)
    return done.changed(space=now.space, core=core, dtype=now.dtype, records=records)
