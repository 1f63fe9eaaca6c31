"""An index's present snapshot, and the thread that does the merges which no call can afford."""

from __future__ import annotations

import copy
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

from .. import _knnrs
from .._runtime import warn, writing
from .builder import Builder
from .merging import LARGE, PATIENCE, Merge, due, idle_seconds, merged, spliced
from .snapshot import Snapshot

Result = TypeVar("Result")


class _AbandonedError(Exception):
    """Ends a merge that nobody wants any more."""


class _Merging(threading.Thread):
    """It takes one core, and none of the threads that searches share."""

    def __init__(self, owner: Changing, merge: Merge) -> None:
        super().__init__(name="knnrs-merge", daemon=False)
        self.owner, self.merge, self.snapshot = weakref.ref(owner), merge, owner._snapshot
        self.builder, self.pinned = copy.copy(owner._builder), len(self.snapshot.core.sizes)
        self.row_seconds = merge.row_cost(self.snapshot) / 1e9

    def _check_wanted(self, _: int = 0) -> None:
        owner = self.owner()
        if owner is None or owner._merging is not self or not threading.main_thread().is_alive():
            raise _AbandonedError

    def _work(self) -> None:
        self.builder.options = options = _knnrs.Options(1, self._check_wanted)
        done = merged(self.builder, self.snapshot, self.merge)
        done.core.warm(options)
        if done.records and not self.merge.kept:
            done.records.ids.warm()
        if (owner := self.owner()) is not None:
            with writing(owner):
                self._check_wanted()
                owner._publish(spliced(self.snapshot, done, owner._snapshot), 0, is_merged=True)

    def run(self) -> None:
        try:
            with suppress(_AbandonedError):
                self._work()
        except MemoryError:
            warn("there was no memory to merge the index, so it may be slower", RuntimeWarning)
        finally:
            # The old segments are freed now, and the options would keep this thread alive.
            del self.snapshot, self.builder
            if (owner := self.owner()) is not None and owner._running() in (None, self):
                _knnrs.release_freed()


def _merge_when_idle(reference: weakref.ref[Changing]) -> None:
    """It holds the index only for moments, so that the index can be freed."""
    seen, since = None, 0.0
    while threading.main_thread().is_alive() and (owner := reference()) is not None:
        with writing(owner):
            seconds = idle_seconds(owner._builder, owner._snapshot)
            if seen is not owner._last_change or owner._running():
                seen, since = owner._last_change, time.monotonic()
            if seconds is None or time.monotonic() - since > seconds:
                owner._watcher = None
                return None if seconds is None else owner._start_merge(Merge(0))
        del owner
        time.sleep(0.02)


def _start(thread: threading.Thread) -> None:
    # If the system grants no thread, the work waits for a later call.
    with suppress(RuntimeError):
        thread.start()


class Changing:
    """Readers take the present snapshot, and no lock. Writers take turns to replace it."""

    _builder: Builder
    _snapshot: Snapshot
    _merging: _Merging | None = None
    # The thread that waits for the changes to pause, and a token that each change replaces.
    _watcher: threading.Thread | None = None
    _last_change: object = None

    def _running(self) -> _Merging | None:
        # A forked child has the object, but not the thread.
        return self._merging if self._merging and self._merging.is_alive() else None

    def _replace(self, snapshot: Snapshot) -> None:
        """With one whose segments are all new. The caller holds the lock."""
        self._snapshot, self._merging = snapshot, None

    def _publish(self, snapshot: Snapshot, changed: int, is_merged: bool = False) -> None:
        """Does or starts any merge that is due, after a change of so many rows. The caller holds
        the lock. Nothing has changed if this fails."""
        running, merge = None if is_merged else self._running(), due(self._builder, snapshot)
        # No thread can be relied on once the program is ending.
        is_ending = not (is_merged or threading.main_thread().is_alive())
        if merge and (is_ending or merge.is_affordable(snapshot, changed)):
            snapshot = merged(self._builder, snapshot, merge)
            if not merge.kept:
                snapshot.core.warm(self._builder.options)
            running, merge = running if running and merge.kept >= running.pinned else None, None
        self._snapshot, self._merging = snapshot, running
        if merge and not running:
            self._start_merge(merge)
        self._last_change, is_watched = object(), self._watcher and self._watcher.is_alive()
        if not is_watched and idle_seconds(self._builder, snapshot):
            watch = partial(_merge_when_idle, weakref.ref(self))
            self._watcher = threading.Thread(target=watch, name="knnrs-idle", daemon=False)
            _start(self._watcher)

    def _start_merge(self, merge: Merge) -> None:
        self._merging = _Merging(self, merge)
        _start(self._merging)

    def _change(self, make: Callable[[Snapshot, int], tuple[Snapshot, int, Result]]) -> Result:
        """`make` is given the snapshot and the number of segments that it must keep. It gives the
        next snapshot, the number of rows that it has changed, and a result."""
        with writing(self):
            old, running = self._snapshot, self._running()
            new, changed, result = make(old, running.pinned if running else 0)
            if not (len(old) and len(new)):
                self._replace(new)
            elif new is not old:
                self._publish(new, changed)
            running, is_merged = (
                self._merging,
                new.core.sizes[0] >= LARGE and self._snapshot.core is not new.core,
            )
        del old, new
        if is_merged and not running:
            _knnrs.release_freed()
        if running and running.is_alive():
            # A writer that never waited could outrun the merges for ever.
            running.join(PATIENCE * changed * running.row_seconds)
        return result
