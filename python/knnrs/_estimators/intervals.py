"""Prediction intervals, calibrated on how far off the training rows are when they are left out."""

from __future__ import annotations

import copy
import math
import warnings
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from .. import _knnrs
from .._input import Array, Floats, Rows
from .._runtime import hiding

# The distinct rows whose errors give the local scale of an interval.
_SCALE_ROWS = 50
# Rows that have copies are left out in this many turns.
_TURNS = 10


def _local_scale(model: Any, queries: Rows | None, errors: Floats, size: int) -> Floats:
    """The mean of `errors` over `size` rows near each query."""
    k = min(max(size, model._planned_k() or 0), model._visible_rows() - 1)
    weighting = _knnrs.Weighting("uniform", None, model._row_weights)
    summary = _knnrs.Summary("mean", errors, errors.size // len(errors))
    with model._options(queries) as options:
        table, _ = _knnrs.predict(
            model._searcher(queries), queries, k, None, weighting, summary, options
        )
    scales = model._shaped(table, False)[:, 0]
    return np.asarray(np.where(np.isnan(scales), errors.mean(axis=0), scales))


def _repeats(*tables: Array) -> tuple[Array, Array]:
    """The rows that occur more than once, and a number for each that its copies share."""
    whole = np.hstack([table.reshape(len(table), -1).view(np.uint8) for table in tables])
    _, firsts, kinds, counts = np.unique(whole.view(f"V{whole.shape[1]}").ravel(), True, True, True)
    repeated = np.flatnonzero(counts[kinds] > 1)
    # Numbered by their first rows, so that the way the values are stored does not matter.
    return repeated, np.unique(firsts[kinds[repeated]], return_inverse=True)[1]


def _copies(model: Any) -> list[tuple[Array, Array]]:
    """The numbers and values of the rows that have copies, in turns that keep those together."""
    suspects, space = _repeats(model._y)[0], model.index_._space
    # A graph may hold too few neighbours to leave any more out.
    if not len(suspects) or (space.is_sparse and space.spec.name == "precomputed"):
        return []
    rows = model.index_.data[suspects]
    copies, kinds = _repeats(_comparable(rows), model._y[suspects])
    turns = (copies[kinds % _TURNS == turn] for turn in range(_TURNS))
    return [(suspects[turn], rows[turn]) for turn in turns if len(turn)]


def _comparable(rows: Any) -> Array:
    """A table whose rows are equal where these are."""
    if isinstance(rows, np.ndarray):
        return rows
    kinds: dict[bytes, int] = {}
    parts = (slice(*ends) for ends in pairwise(rows.indptr))
    keys = (rows.indices[part].tobytes() + rows.data[part].tobytes() for part in parts)
    return np.array([kinds.setdefault(key, len(kinds)) for key in keys])


def _left_out(model: Any, copies: Any, predict: Callable[[Any, Rows | None], Floats]) -> Floats:
    """Predicts each row without itself, or its copies: they know more of it than of any new row."""
    values = predict(model, None)
    for numbers, rows in copies:
        hidden = model._hidden[0].copy() if model._hidden else np.zeros(len(values), bool)
        hidden[numbers] = True
        stand_in = copy.copy(model)
        stand_in._hidden = hiding(hidden)
        if stand_in._visible_rows() > (model._planned_k() or 1):
            values[numbers] = predict(stand_in, model.index_._space.restore(rows))
    return values


def calibrate(model: Any) -> dict[str, Any]:
    """Each training row's error when it is left out, and the sorted errors in local units."""
    copies, visible = _copies(model), model._visible()
    errors = np.abs(
        model._y - _left_out(model, copies, lambda model, rows: model._predict(rows, False))
    )
    # A row without a voter says nothing about the errors.
    visible = visible[~np.isnan(errors[visible].reshape(len(visible), -1)[:, 0])]
    if not len(visible):
        raise ValueError("no training row has a neighbour, so there are no errors to go by")
    errors = np.where(np.isnan(errors), errors[visible].mean(axis=0), errors)
    # A floor keeps the scale above 0 where all the nearby rows are predicted exactly.
    floored = errors + 0.01 * errors[visible].mean(axis=0) + np.finfo(np.float64).tiny
    # Copies add no evidence, so a scale needs as many more rows as there are copies of each.
    repeats = sum(
        counts @ (counts - 1)
        for counts in (np.bincount(_repeats(_comparable(rows))[1]) for _, rows in copies)
    )
    size = int(_SCALE_ROWS * min(1 + repeats / len(errors), 10))
    scales = _left_out(model, copies, lambda model, rows: _local_scale(model, rows, floored, size))
    return {"errors": floored, "size": size, "scores": np.sort((errors / scales)[visible], axis=0)}


def around(
    model: Any, queries: Rows | None, coverage: float, errors: Floats, size: int, scores: Floats
) -> tuple[Floats, Floats]:
    rank = math.ceil((len(scores) + 1) * coverage - 1e-9)
    if rank > len(scores):
        warnings.warn(
            f"{len(scores)} rows can promise a coverage of at most "
            f"{len(scores) / (len(scores) + 1):.3f}, so that is what the interval has",
            UserWarning,
            stacklevel=4,
        )
    margin = scores[np.clip(rank, 1, len(scores)) - 1] * _local_scale(model, queries, errors, size)
    centre = model._predict(queries)
    return centre - margin, centre + margin
