"""Prediction intervals, calibrated on how far off the training rows are when they are left out."""

from __future__ import annotations

import copy
import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import _knnrs
from .._copies import equal_groups, originals, row_hashes
from .._input import Array, Floats, Integers, Rows
from .._runtime import hiding

# The distinct rows whose errors give the local scale of an interval.
_SCALE_ROWS = 50
# Rows that have copies are left out in this many turns.
_TURNS = 10
# Near copies are this many times nearer to each other than to any other row, and at most this many.
_GAP, _MOST_NEAR_COPIES = 4, 64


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
    return np.asarray(np.where(np.isnan(scales), np.median(errors, axis=0), scales))


def _join_near_copies(model: Any, firsts: Integers) -> None:
    """Rows are near copies if they alone have their target, and lie far closer to each other than
    to any other row, as after jittering. Each then gets the first of them in `firsts`."""
    groups, sizes = equal_groups(row_hashes(model._y.reshape(len(firsts), -1)))
    most = min(_MOST_NEAR_COPIES, model._visible_rows() - 1)
    leaders = np.unique(groups[(sizes > 1) & (sizes <= most) & (firsts != groups)])
    if not len(leaders):
        return
    queries, size = model.index_._space.restore(model.index_.data[leaders]), sizes[leaders, None]
    with model._options(queries) as options:
        distances, rows = model._searcher(queries).nearest(
            queries, int(size.max()) + 1, True, options
        )
    inner, outer = (np.take_along_axis(distances, at, 1)[:, 0] for at in (size - 1, size))
    are_together = ((groups[rows] == leaders[:, None]) == (np.arange(rows.shape[1]) < size)).all(1)
    joined = np.isin(groups, leaders[are_together & (inner > 0) & (outer > _GAP * inner)])
    firsts[joined] = groups[joined]


def _originals(model: Any) -> Integers:
    """For each row, the first row that it is an exact or near copy of, or else itself."""
    space = model.index_._space
    # A graph may hold too few neighbours to leave any more out.
    if space.is_graph:
        return np.arange(len(model._y))
    firsts = originals(model.index_.data, model._y)
    _join_near_copies(model, firsts)
    return firsts


def _copies(model: Any, firsts: Integers) -> list[tuple[Array, Array]]:
    """The numbers and values of the rows that have copies, in turns that keep those together."""
    if not len(repeated := np.flatnonzero(np.bincount(firsts)[firsts] > 1)):
        return []
    rows, groups = model.index_.data[repeated], np.unique(firsts[repeated], return_inverse=True)[1]
    turns = (np.flatnonzero(groups % _TURNS == turn) for turn in range(_TURNS))
    return [(repeated[turn], rows[turn]) for turn in turns if len(turn)]


def _typical(errors: Floats, targets: Floats) -> Floats:
    """For each output, a size of error that neither one wild target nor many exact fits can set."""
    is_real = errors > 1e-12 * np.abs(targets)
    each = zip(errors.reshape(len(errors), -1).T, is_real.reshape(len(errors), -1).T, strict=True)
    medians = [np.median(column[real]) if real.any() else 0 for column, real in each]
    return np.asarray(np.reshape(medians, errors.shape[1:]) * is_real.mean(axis=0))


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
    firsts, visible = _originals(model), model._visible()
    copies = _copies(model, firsts)
    errors = np.abs(
        model._y - _left_out(model, copies, lambda model, rows: model._predict(rows, False))
    )
    # A row without a voter says nothing about the errors.
    visible = visible[~np.isnan(errors[visible].reshape(len(visible), -1)[:, 0])]
    if not len(visible):
        raise ValueError("no training row has a neighbour, so there are no errors to go by")
    typical = _typical(errors[visible], model._y[visible])
    errors = np.where(np.isnan(errors), typical, errors)
    # A floor keeps the scale above 0 where all the nearby rows are predicted exactly.
    floored = errors + 0.01 * typical + np.finfo(np.float64).tiny
    # Copies add no evidence, so a scale needs as many more rows as there are copies of each.
    size = int(_SCALE_ROWS * min(np.bincount(firsts)[firsts].mean(), 10))
    scales = _left_out(model, copies, lambda model, rows: _local_scale(model, rows, floored, size))
    distinct = visible[np.unique(firsts[visible], return_index=True)[1]]
    with np.errstate(over="ignore"):
        scores = (errors / scales)[distinct]
    return {"errors": floored, "size": size, "scores": np.sort(scores, axis=0)}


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
