"""What conformal intervals and sets share: predicting the training rows as if they were new."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._copies import equal_groups, originals, row_hashes
from .._input import Array, Floats, Integers, as_real
from .._runtime import warn
from .source import Search, Source, excluding

# Rows that have copies are left out in this many turns.
_TURNS = 10
# Near copies are this many times nearer to each other than to any other row, and at most this many.
_GAP, _MOST_NEAR_COPIES = 4, 64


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


def _copies(source: Source, firsts: Integers) -> list[tuple[Array, Array]]:
    """The numbers and values of the rows that have copies, in turns that keep those together."""
    if not len(repeated := np.flatnonzero(np.bincount(firsts)[firsts] > 1)):
        return []
    rows, groups = source.index_.data[repeated], np.unique(firsts[repeated], return_inverse=True)[1]
    turns = (np.flatnonzero(groups % _TURNS == turn) for turn in range(_TURNS))
    return [(repeated[turn], rows[turn]) for turn in turns if len(turn)]


class LeftOut(NamedTuple):
    """The training rows, each without its group or else its copies: those know more of it than
    they would of a new row."""

    source: Source
    # The number of neighbours that a prediction needs.
    k: int
    # For each row, the first row that it is an exact or near copy of, or else itself.
    firsts: Integers
    copies: list[tuple[Array, Array]]

    @classmethod
    def of(cls, source: Source, k: int, targets: Array | None) -> LeftOut:
        """Without `targets`, copies are not looked for."""
        # A graph may hold too few neighbours to leave any more out.
        if targets is None or source.groups is not None or source.space.is_graph:
            return cls(source, k, np.arange(len(source.index_)), [])
        firsts = originals(source.index_.data, targets)
        if targets.dtype.kind == "f":
            _join_near_copies(source, targets, firsts)
        return cls(source, k, firsts, _copies(source, firsts))

    def predict(self, predict: Callable[[Search], Floats]) -> Floats:
        source = self.source
        values = predict(source.search(None))
        for numbers, rows in self.copies:
            flags = source.excluded[0].copy() if source.excluded else np.zeros(len(values), bool)
            flags[numbers] = True
            others = source._replace(excluded=excluding(flags), known=None)
            if (found := others.search(source.space.restore(rows))).n_candidates > max(self.k, 1):
                values[numbers] = predict(found)
        return values

    def distinct(self, rows: Integers) -> Integers:
        """One of these rows for each set of copies."""
        return np.asarray(rows[np.unique(self.firsts[rows], return_index=True)[1]])

    @property
    def repeats(self) -> float:
        """The mean size of a row's group, or of its set of copies."""
        units = self.firsts if self.source.groups is None else self.source.groups
        return float(np.bincount(units)[units].mean())


def check_coverage(coverage: Any) -> None:
    if not 0 < as_real(coverage, "coverage") < 1:
        raise ValueError(f"coverage must be between 0 and 1, such as 0.9, not {coverage}")


def conformal_quantile(scores: Floats, coverage: float, what: str) -> Any:
    """The one of some ascending scores that a new score stays within with this probability."""
    rank = math.ceil((len(scores) + 1) * coverage - 1e-9)
    if rank > len(scores):
        warn(
            f"{len(scores)} rows can promise a coverage of at most "
            f"{len(scores) / (len(scores) + 1):.3f}, so that is what the {what} has"
        )
    return scores[np.clip(rank, 1, len(scores)) - 1]
