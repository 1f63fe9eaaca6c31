"""A snapshot as plain values, for files and pickles. `docs/saving.md` gives the format."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from .. import _knnrs
from .._input import Array, as_count
from .._metrics import Space
from .._sparse import from_parts
from .attributes import MISSING, Attribute
from .builder import Builder, Saved
from .ids import Ids, new_ids
from .records import Records
from .snapshot import Snapshot, as_width
from .storage import FORMAT, Reading, aligned_copy


def _stored_rows(rows: Any) -> Any:
    if not isinstance(rows, _knnrs.Sparse):
        return rows
    parts = zip(("data", "indices", "indptr"), rows.stored_arrays(), strict=True)
    return {**dict(parts), "width": rows.shape[1]}


def _stored_records(records: Records, rows: slice) -> dict[str, Any]:
    records = records.taken(rows)
    attributes = [
        {
            "name": name,
            "keys": own.keys,
            "dtype": None if own.dtype is None else own.dtype.str,
            "levels": None if own.levels is None else list(own.levels),
        }
        for name, own in records.attributes.items()
    ]
    return {"ids": records.ids.values, "arrivals": records.arrivals, "attributes": attributes}


def state_of(builder: Builder, snapshot: Snapshot, with_built: bool) -> dict[str, Any]:
    """The snapshot has no removed rows, unless it is empty."""
    # Buckets that have been refreshed can't be made again from the rows.
    with_built, records = with_built or bool(snapshot.drift), snapshot.records
    segments = [
        {"rows": _stored_rows(rows), "built": dict(sorted(built.items())) if with_built else None}
        for rows, built in (snapshot.core.export() if len(snapshot) else ())
    ]
    return {
        "format": FORMAT,
        "algorithm": builder.name,
        "params": builder.params,
        "space": snapshot.space.state(),
        "width": snapshot.core.shape[1],
        "dtype": None if snapshot.dtype is None else snapshot.dtype.name,
        "records": records and _stored_records(records, slice(len(snapshot))),
        "segments": segments,
        "layout": _knnrs.LAYOUT,
        "drift": snapshot.drift,
        **(builder.stored_details(snapshot.details) if segments else {}),
    }


def _from_format_1(state: Mapping[str, Any]) -> dict[str, Any]:
    """It had one table of rows, the sizes of the segments, and nothing that was built."""
    rows = state["rows"]
    rows = from_parts(**rows) if isinstance(rows, Mapping) else rows
    ends = np.cumsum([0, *(as_count(size, "a layer's size") for size in state["layers"])])
    if ends[-1] != rows.shape[0] or len(ends) == 1:
        raise ValueError(f"the layers hold {ends[-1]} rows, but there are {rows.shape[0]}")
    parts = (rows[a:b] if len(ends) > 2 else rows for a, b in pairwise(ends))
    space = Space.from_state(state["space"])
    if space.counts_terms:  # It kept the terms' weights, and not their counts.
        space = space.fit(space.restore(rows), _knnrs.Options(1))
    segments = [{"rows": part, "built": None} for part in parts]
    learnt = {"space": {**state["space"], "learnt": space.learnt}, "segments": segments}
    return {**state, **learnt, "records": None, "layout": None, "drift": 0, "dtype": None}


def _column(array: Array, count: int, name: str, reading: Reading | None) -> Array:
    if array.dtype != np.int64 or array.shape != (count,):
        raise ValueError(f"there must be {count} {name}, of int64")
    return array if reading else array.copy()


def _attribute(stored: Mapping[str, Any], count: int, reading: Reading | None) -> Attribute:
    keys = _column(stored["keys"], count, "keys", reading)
    dtype = None if stored["dtype"] is None else np.dtype(stored["dtype"])
    if dtype is not None and dtype.kind not in "mMO" and dtype not in ("i8", "u8", "f4", "f8"):
        raise ValueError(f"an attribute can't have the type {dtype}")
    if dtype is None or dtype.kind != "O":
        return Attribute(keys, dtype)
    levels = dict(zip(stored["levels"], range(len(stored["levels"])), strict=True))
    are_known = (keys.view(np.uint64) < len(levels)) | (keys == MISSING)
    if len(levels) < len(stored["levels"]) or not are_known.all():
        raise ValueError(f"the attribute {stored['name']!r} does not fit its texts")
    return Attribute(keys, dtype, levels)


def _records(stored: Mapping[str, Any], count: int, reading: Reading | None) -> Records:
    ids = _column(stored["ids"], count, "ids", reading)
    if not (reading and reading.is_sealed):
        new_ids(ids, count)
    attributes = {str(own["name"]): _attribute(own, count, reading) for own in stored["attributes"]}
    return Records(Ids.of(ids), as_count(stored["arrivals"], "arrivals", count), attributes)


def _segment(
    space: Space, stored: Any, is_sound: bool, reading: Reading | None
) -> tuple[Any, Saved]:
    """A segment's rows as the core takes them, and what was built on them if that can be used."""
    rows, built = stored["rows"], stored["built"] if is_sound else None
    if built and not reading:  # A pickle's arrays may be lent, and may start at any address.
        rows, built = aligned_copy(rows), {name: aligned_copy(own) for name, own in built.items()}
    if not built:
        rows = space.restore(from_parts(**rows) if isinstance(rows, Mapping) else rows)
    elif isinstance(rows, Mapping):
        rows = _knnrs.Sparse.stored(**rows)
    if not len(rows) or isinstance(rows, _knnrs.Sparse) != space.is_sparse or len(rows.shape) != 2:
        raise ValueError("a segment's rows don't fit the index")
    return rows, (built, bool(reading and reading.is_mapped)) if built else None


def restored(builder: Builder, state: Mapping[str, Any], reading: Reading | None) -> Snapshot:
    """From a file that is being read, or else from a pickle."""
    state = _from_format_1(state) if state["format"] == 1 else state
    space, dtype = Space.from_state(state["space"]), state["dtype"]
    if dtype not in (None, "uint8", "int8", "float16", "float32", "float64"):
        raise ValueError(f"rows can't have the type {dtype!r}")
    if not state["segments"]:
        records = _records(state["records"], 0, reading)
        return Snapshot.empty(space, as_width(state["width"]), dtype and np.dtype(dtype), records)
    is_sound = state["layout"] == _knnrs.LAYOUT and (not reading or reading.is_sealed)
    drift = as_count(state["drift"], "drift", 0)
    if drift and not is_sound and state.get("tuned"):
        # The buckets will not be those that the recall was measured for.
        state, drift = {**state, "tuned": {**state["tuned"], "ignores_copies": False}}, 0
    rows, saved = _segment(space, state["segments"][0], is_sound, reading)
    snapshot = builder.build(space, rows, state, saved)
    core, is_on_disk = snapshot.core, bool(saved and saved[1])
    for kept, stored in enumerate(state["segments"][1:], 1):
        core = core.followed_by(
            kept, builder.segment(space, *_segment(space, stored, is_sound, reading))
        )
    records = state["records"] and _records(state["records"], core.shape[0], reading)
    dtype = np.dtype(dtype) if dtype else snapshot.dtype
    return snapshot.changed(
        core=core, dtype=dtype, records=records or None, drift=drift, is_on_disk=is_on_disk
    )
