"""Sets of classes that hold the true one with a given probability.

A set holds every class whose share of the vote reaches a threshold, which is calibrated on rows
that were left out. A few neighbours give few distinct shares, so ties must be broken, or the
coverage would move in large steps. The farther a query is from all rows, the less its vote is
believed. Queries that are equally far are ordered by a hash.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._copies import row_hashes
from .._input import Array, Floats
from .._sparse import to_scipy
from .calibration import conformal_quantile
from .source import Search


def remoteness(found: Search) -> Floats:
    """For each query, the distance to its nearest row, and its hash as a number from 0 to 1."""
    queries = found.source.rows() if found.queries is None else found.queries
    hashes = row_hashes(queries if isinstance(queries, np.ndarray) else to_scipy(queries))
    return np.column_stack([found.nearest(1)[0], hashes / 2.0**64])


def _scores(shares: Floats, remote: Floats, distances: Floats) -> Floats:
    """How poorly each class suits its query. `distances` are those of the calibration rows."""
    below, within = (np.searchsorted(distances, remote[:, 0], side) for side in ("left", "right"))
    rank = ((below + remote[:, 1] * (within - below + 1)) / (len(distances) + 2))[:, None]
    return np.asarray(np.where(shares > 0.5, rank, -rank) / 2 - np.round(shares * 1e7))


class Sets(NamedTuple):
    # Both ascending: the calibration rows' distances, and the scores of their classes.
    distances: Floats
    scores: Floats

    @classmethod
    def of(cls, own_shares: Floats, remote: Floats) -> Sets:
        """From the share that each row's own class got when the row was left out."""
        distances = np.sort(remote[:, 0])
        return cls(distances, np.sort(_scores(own_shares[:, None], remote, distances)[:, 0]))

    def members(self, shares: Floats, remote: Floats, coverage: float) -> Array:
        threshold = conformal_quantile(self.scores, coverage, "set")
        return np.asarray(_scores(shares, remote, self.distances) <= threshold)
