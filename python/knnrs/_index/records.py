"""What an index knows of its rows besides their values: ids, attributes, and which are removed."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .._input import Array, Integers
from .attributes import MISSING, Attribute, columns_of
from .ids import Ids, new_ids

NO_FLAGS = np.zeros(0, np.uint8)


def unflagged(flags: Array, count: int) -> Integers:
    """The rows below `count` that have no flag. Those past the end of the flags have none."""
    return np.concatenate([np.flatnonzero(flags == 0), np.arange(len(flags), count)])


class Records(NamedTuple):
    """A removed row keeps its place among the stored rows until all of them are rebuilt."""

    ids: Ids
    # How many rows have ever been added.
    arrivals: int
    attributes: dict[str, Attribute]
    # 1 for a removed row. It may end early, so that adding rows need not copy it.
    removed: Array = NO_FLAGS
    n_removed: int = 0

    @classmethod
    def numbered(cls, count: int) -> Records:
        """Of rows whose ids are their numbers."""
        return cls(Ids.of(np.arange(count)), count, {})

    def find(self, ids: Integers) -> Integers:
        """The live row with each id, or -1."""
        rows = self.ids.latest(ids)
        if self.n_removed:
            rows[(rows < len(self.removed)) & (self.removed.take(rows, mode="clip") != 0)] = -1
        return rows

    def without(self, rows: Integers) -> Records:
        """`rows` are distinct and live."""
        if not len(rows):
            return self
        removed = np.zeros(max(len(self.removed), rows.max() + 1), np.uint8)
        removed[: len(self.removed)], removed[rows] = self.removed, 1
        return self._replace(removed=removed, n_removed=self.n_removed + len(rows))

    def extended(self, count: int, ids: Any, attributes: Any, replace: bool) -> Records:
        """With those of `count` more rows."""
        new = (
            np.arange(self.arrivals, self.arrivals + count) if ids is None else new_ids(ids, count)
        )
        known = self.find(new)
        if len(known := known[known >= 0]) and not replace:
            advice = "give the new rows ids" if ids is None else "pass replace=True to replace it"
            raise ValueError(f"the id {self.ids.values[known[0]]} is in the index: {advice}")
        columns, own = columns_of(attributes), self.attributes
        if not self.arrivals:
            own = {name: Attribute(np.full(len(self.ids.values), MISSING)) for name in columns}
        if own.keys() != columns.keys():
            raise ValueError(
                f"the index has the attributes {list(own)}, but these rows have {list(columns)}"
            )
        own = {name: own[name].extended(columns[name], count, repr(name)) for name in own}
        all_ids = self.ids.extended(new) if len(self.ids.values) else Ids.of(new)
        grown = Records(all_ids, self.arrivals + count, own, self.removed, self.n_removed)
        return grown.without(known)

    def taken(self, rows: Any) -> Records:
        """Of some live rows alone."""
        attributes = {name: own.taken(rows) for name, own in self.attributes.items()}
        return Records(Ids.of(self.ids.values[rows]), self.arrivals, attributes)

    def compacted(self, kept: Integers, count: int, ids: Ids) -> Records:
        """Once, of the first `count` rows, only those that are `kept` are stored, with these `ids`.
        The later rows stay, and so do the flags of any rows that have been removed since."""
        values = self.ids.values
        rows = np.concatenate([kept, np.arange(count, len(values))])
        removed = self.removed[rows[: rows.searchsorted(len(self.removed))]]
        n_removed = int(np.count_nonzero(removed))
        attributes = {
            name: own._replace(keys=own.keys[rows]) for name, own in self.attributes.items()
        }
        runs = self.ids.runs_after(count, len(kept) - count)
        all_ids = Ids(values[rows], ids.runs + runs, self.ids.largest)
        return Records(
            all_ids, self.arrivals, attributes, removed if n_removed else NO_FLAGS, n_removed
        )
