"""Prediction intervals, calibrated on how far off the training rows are when they are left out."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._copies import equal_groups, originals, row_hashes
from .._input import Array, Floats, Integers
from .._runtime import warn
from .average import Average
from .source import Search, Source, excluding
from .weighting import Nearest, Weighting

# The distinct rows whose errors give the local scale of an interval.
_SCALE_ROWS = 50
# Rows that have copies are left out in this many turns.
_TURNS = 10
# Near copies are this many times nearer to each other than to any other row, and at most this many.
_GAP, _MOST_NEAR_COPIES = 4, 64


def _planned_k(average: Average) -> int:
    return getattr(average.weighting.neighborhood, "k", None) or 0


def _local_scale(average: Average, found: Search, errors: Floats, size: int) -> Floats:
    """The mean of `errors` over `size` rows near each query."""
    k = min(max(size, _planned_k(average)), found.n_candidates - 1)
    weighting = Weighting(Nearest(k), row_weights=average.weighting.row_weights)
    scales = Average(errors, weighting, "mean").values(found, fills=False)
    return np.asarray(np.where(np.isnan(scales), np.median(errors, axis=0), scales))


def _join_near_copies(source: Source, targets: Floats, firsts: Integers) -> None:
    """Rows are near copies if they alone have their target, and lie far closer to each other than
    to any other row, as after jittering. Each then gets the first of them in `firsts`."""
    groups, sizes = equal_groups(row_hashes(targets.reshape(len(firsts), -1)))
    most = min(_MOST_NEAR_COPIES, source.search(None).most_neighbors)
    leaders = np.unique(groups[(sizes > 1) & (sizes <= most) & (firsts != groups)])
    if not len(leaders):
        return
    queries, size = source.space.restore(source.index_.data[leaders]), sizes[leaders, None]
    distances, rows = source.search(queries).nearest(int(size.max()) + 1)
    inner, outer = (np.take_along_axis(distances, at, 1)[:, 0] for at in (size - 1, size))
    are_together = ((groups[rows] == leaders[:, None]) == (np.arange(rows.shape[1]) < size)).all(1)
    joined = np.isin(groups, leaders[are_together & (inner > 0) & (outer > _GAP * inner)])
    firsts[joined] = groups[joined]


def _originals(source: Source, targets: Floats) -> Integers:
    """For each row, the first row that it is an exact or near copy of, or else itself."""
    # A graph may hold too few neighbours to leave any more out.
    if source.space.is_graph:
        return np.arange(len(targets))
    firsts = originals(source.index_.data, targets)
    _join_near_copies(source, targets, firsts)
    return firsts


def _copies(source: Source, firsts: Integers) -> list[tuple[Array, Array]]:
    """The numbers and values of the rows that have copies, in turns that keep those together."""
    if not len(repeated := np.flatnonzero(np.bincount(firsts)[firsts] > 1)):
        return []
    rows, groups = source.index_.data[repeated], np.unique(firsts[repeated], return_inverse=True)[1]
    turns = (np.flatnonzero(groups % _TURNS == turn) for turn in range(_TURNS))
    return [(repeated[turn], rows[turn]) for turn in turns if len(turn)]


def _typical(errors: Floats, targets: Floats) -> Floats:
    """For each output, a size of error that neither one wild target nor many exact fits can set."""
    is_real = errors > 1e-12 * np.abs(targets)
    each = zip(errors.reshape(len(errors), -1).T, is_real.reshape(len(errors), -1).T, strict=True)
    medians = [np.median(column[real]) if real.any() else 0 for column, real in each]
    return np.asarray(np.reshape(medians, errors.shape[1:]) * is_real.mean(axis=0))


def _left_out(source: Source, k: int, copies: Any, predict: Callable[[Search], Floats]) -> Floats:
    """Predicts each row without itself, or its copies: they know more of it than of any new row."""
    values = predict(source.search(None))
    for numbers, rows in copies:
        flags = source.excluded[0].copy() if source.excluded else np.zeros(len(values), bool)
        flags[numbers] = True
        others = source._replace(excluded=excluding(flags), known=None)
        if (found := others.search(source.space.restore(rows))).n_candidates > max(k, 1):
            values[numbers] = predict(found)
    return values


class Intervals(NamedTuple):
    """Conformal intervals, scaled by the errors of the rows near each query."""

    average: Average
    # Each training row's error when it is left out, and how many of those make a local scale.
    errors: Floats
    size: int
    # The errors in units of their local scales, ascending.
    scores: Floats

    @classmethod
    def calibrated(cls, average: Average, source: Source) -> Intervals:
        targets, k, counted = average.targets, _planned_k(average), source.candidates()
        copies = _copies(source, firsts := _originals(source, targets))
        fits = _left_out(source, k, copies, lambda found: average.values(found, fills=False))
        errors = np.abs(targets - fits)
        # A row without a voter says nothing about the errors.
        counted = counted[~np.isnan(errors[counted].reshape(len(counted), -1)[:, 0])]
        if not len(counted):
            raise ValueError("no training row has a neighbour, so there are no errors to go by")
        typical = _typical(errors[counted], targets[counted])
        errors = np.where(np.isnan(errors), typical, errors)
        # A floor keeps the scale above 0 where all the nearby rows are predicted exactly.
        floored = errors + 0.01 * typical + np.finfo(np.float64).tiny
        # Copies add no evidence, so a scale needs as many more rows as there are copies of each.
        size = int(_SCALE_ROWS * min(np.bincount(firsts)[firsts].mean(), 10))
        scales = _left_out(source, k, copies, lambda one: _local_scale(average, one, floored, size))
        distinct = counted[np.unique(firsts[counted], return_index=True)[1]]
        with np.errstate(over="ignore"):
            scores = (errors / scales)[distinct]
        return cls(average, floored, size, np.sort(scores, axis=0))

    def around(self, found: Search, coverage: float) -> tuple[Floats, Floats]:
        average, errors, size, scores = self
        rank = math.ceil((len(scores) + 1) * coverage - 1e-9)
        if rank > len(scores):
            warn(
                f"{len(scores)} rows can promise a coverage of at most "
                f"{len(scores) / (len(scores) + 1):.3f}, so that is what the interval has"
            )
        score = scores[np.clip(rank, 1, len(scores)) - 1]
        centre, margin = average.values(found), score * _local_scale(average, found, errors, size)
        return centre - margin, centre + margin
