"""From a search's `where`, `same`, `other` and `before` to the core's filter."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Set
from typing import Any

import numpy as np

from .. import _knnrs
from .._input import Array, Integers
from .._input.missing import unmasked
from .attributes import MISSING, NOTHING, columns_of, read_cells
from .ids import as_ids
from .selection import Condition, Unflagged, sample_of
from .snapshot import Snapshot

# The queries of a call: their number, or `None` for the index's own rows.
Count = int | None
_PLAIN = {str, int, bool, np.str_, np.int64}


def _only(snapshot: Snapshot, rows: Integers) -> Unflagged:
    flags = np.ones(snapshot.core.shape[0], np.uint8)
    flags[rows] = 0
    return Unflagged(flags, int(np.count_nonzero(flags)), len(flags))


def _allowed(snapshot: Snapshot, where: Any) -> Unflagged:
    """From a mask or from ids."""
    given = np.asarray(list(where) if isinstance(where, Set) else unmasked(where))
    if given.ndim != 1 or (given.size and given.dtype.kind not in "biu"):
        raise TypeError(
            "where must be a boolean mask without gaps, or an array of ids, not "
            f"{given.dtype} of shape {given.shape}"
        )
    if given.dtype != bool:
        ids = as_ids(given, "where")
        if len(ids) == len(snapshot) > 2 and ids.max() <= 1:
            raise TypeError("where holds just zeros and ones: make it boolean, if it is a mask")
        return _only(snapshot, snapshot.rows_of(ids))
    if len(given) != len(snapshot):
        raise ValueError(f"where has {len(given)} values, but the index has {len(snapshot)} rows")
    if snapshot.n_removed:
        return _only(snapshot, snapshot.live.rows[given])
    flags = ~given
    return Unflagged(flags.view(np.uint8), int(np.count_nonzero(flags)), len(flags))


class Filter:
    """A `where` that is ready for many searches, from `index.filter`.

    It stands for ids, so it stays right as the index changes: a row that is added passes only if it
    has one of those ids. Its length is the number of those.
    """

    __module__ = "knnrs"

    def __init__(self, snapshot: Snapshot, where: Any) -> None:
        rows = where._rows(snapshot) if isinstance(where, Filter) else _allowed(snapshot, where)
        self._ids, self._known = snapshot.ids_of(rows.rows), (snapshot.live, rows)

    def _rows(self, snapshot: Snapshot) -> Unflagged:
        live, rows = self._known
        if live is not snapshot.live:
            found = snapshot.find(self._ids)
            rows = _only(snapshot, found[found >= 0])
            self._known = snapshot.live, rows
        return rows

    def __len__(self) -> int:
        return len(self._ids)

    def __repr__(self) -> str:
        return f"Filter({len(self)} ids)"

    def __getstate__(self) -> dict[str, Any]:
        return {"_ids": self._ids, "_known": (None, None)}


def for_each_stored(snapshot: Snapshot, values: Array, name: str) -> Array:
    """The index's own rows are searched for as they are stored. So a value for each live row must
    be spread out."""
    if len(values) != len(snapshot):
        raise ValueError(f"{name} has {len(values)} values for {len(snapshot)} queries")
    if not snapshot.n_removed:
        return values
    spread = np.zeros(snapshot.core.shape[0], values.dtype)
    spread[snapshot.live.rows] = values
    return spread


def _conditions(snapshot: Snapshot, relation: str, given: Any, count: Count) -> Iterator[Condition]:
    if given is None:
        return
    names = [given] if isinstance(given, str) else given
    are_own = isinstance(names, list | tuple | Set)
    if are_own and count is not None:
        raise TypeError(
            f"{relation}={given!r} stands for each row's own value, and so needs Q=None: give "
            f"the queries' values, as in {relation}={{name: values}}"
        )
    if not (are_own or isinstance(given, Mapping) or hasattr(given, "columns")):
        raise TypeError(f"{relation} must map an attribute's name to values, not {given!r}")
    known = snapshot.records.attributes if snapshot.records else {}
    for name, values in (dict.fromkeys(names) if are_own else columns_of(given)).items():
        if name not in known:
            if snapshot.records and not snapshot.records.arrivals:
                continue  # The first rows will say what attributes there are.
            raise ValueError(f"{relation} names {name!r}, but the attributes are {list(known)}")
        attribute, label = known[name], f"{relation}[{name!r}]"
        if relation == "before" and attribute.levels is not None:
            raise TypeError(f"{name!r} holds text, which has no order: use numbers or dates")
        if are_own:
            keys, is_single = np.where(attribute.keys == MISSING, NOTHING, attribute.keys), False
        else:
            cells, is_single = read_cells(values, label)
            keys = attribute.query_keys(cells, relation == "before", repr(name))
            if not is_single and count is None:
                keys = for_each_stored(snapshot, keys, label)
            elif not is_single and len(keys) != count:
                raise ValueError(f"{label} has {len(keys)} values for {count} queries")
        yield Condition(relation, name, attribute.keys, keys, is_single)


def _single_values(given: dict[str, Any]) -> tuple[Any, ...] | None:
    """A key for conditions that each have one plain value for all the queries."""
    key: list[Any] = []
    for relation, values in given.items():
        if values is not None:
            if type(values) is not dict or not _PLAIN.issuperset(map(type, values.values())):
                return None
            key += relation, *values.items()
    return "single values", *key


def _under(
    snapshot: Snapshot, rows: Unflagged, given: dict[str, Any], asked: Count
) -> _knnrs.Index:
    """The core for one batch, among some rows and under the conditions that were `given`."""
    conditions = [one for pair in given.items() for one in _conditions(snapshot, *pair, asked)]
    if sum(one.relation == "same" for one in conditions) > 1:
        # The one that leaves the fewest rows should divide them first.
        conditions.sort(
            key=lambda one: -len(np.unique(sample_of(one.rows))) * (one.relation == "same")
        )
    count = snapshot.core.shape[0] if asked is None else asked
    if not conditions or not count:
        return snapshot.among(rows)
    count = 1 if all(one.is_single for one in conditions) else count
    selections, choices, limits = rows.selections(conditions, count)
    selecting, thinning = [], []
    for (relation, _, keys, queries, is_single), own in zip(conditions, limits, strict=True):
        is_exact = relation == "same" or bool((own == queries).all() and is_single)
        if is_exact or (own != (MISSING if relation == "before" else NOTHING)).any():
            selecting.append((relation, keys, own))
        if not is_exact:
            thinning.append((relation, keys, queries))
    return snapshot.core.filtered(rows.flags, selections, choices, selecting, thinning)


def filtered(
    snapshot: Snapshot, count: Count, where: Any, same: Any, other: Any, before: Any
) -> _knnrs.Index:
    """The core for one call."""
    if where is None and same is None and other is None and before is None:
        return snapshot.searched
    rows = snapshot.live
    if where is not None:
        rows = where._rows(snapshot) if isinstance(where, Filter) else _allowed(snapshot, where)
    given = {"same": same, "before": before, "other": other}
    if (key := _single_values(given)) is None:
        return _under(snapshot, rows, given, count)
    # A service asks for the same tenant again and again.
    return rows.keeping(key, lambda: _under(snapshot, rows, given, 1))  # type: ignore[no-any-return]
