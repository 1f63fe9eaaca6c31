"""A learnt distance: Euclid's, between points that are sums of a vector for each feature."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from .. import _knnrs
from .._cached import cached_property
from .._input import Array, Floats
from .._knnrs import Options
from .encoding import Encoding, Feature

# The core's vectors are a multiple of this long.
STRIP = 32


def embedding_of(features: list[Feature], width: int) -> _knnrs.Embedding:
    return _knnrs.Embedding([(one.size, len(one.knots)) for one in features], width)


def knot_ranges(features: list[Feature]) -> list[slice]:
    """Where each feature's vectors are."""
    return [
        slice(*ends) for ends in pairwise(accumulate((one.size for one in features), initial=0))
    ]


@dataclass(frozen=True)
class LearntDistance:
    encoding: Encoding
    # A float32 row for each knot, and one to spare. The first `axes` values count in the distance.
    # A regressor's trend for each output follows, and is to be multiplied by that output's unit.
    vectors: Array
    axes: int
    units: Floats

    @cached_property
    def _embedding(self) -> _knnrs.Embedding:
        return embedding_of(self.encoding.features, self.vectors.shape[1])

    def _split(self, sums: Array) -> tuple[Array, Floats]:
        trends = sums[:, self.axes : self.axes + len(self.units)] * self.units
        return np.ascontiguousarray(sums[:, : self.axes]), trends

    def embed(self, places: Array, options: Options) -> tuple[Array, Floats]:
        """The rows' points, and their trends."""
        return self._split(self._embedding.points(places, self.vectors, options))

    def by_column(self, places: Array) -> Iterator[tuple[int, Array, Floats]]:
        """Each column that is used, with what it adds to the rows' points and trends."""
        features, owners = self.encoding.features, self.encoding.owners
        knots = knot_ranges(features)
        for column, first, count in zip(*np.unique(owners, True, return_counts=True), strict=True):
            own, last = slice(first, first + count), first + count - 1
            vectors = self.vectors[knots[first].start : knots[last].stop + 1]
            embedding = embedding_of(features[own], vectors.shape[1])
            yield column, *self._split(embedding.points(places[:, own].copy(), vectors, Options(1)))

    def shares(self, query: Array, places: Array) -> Floats:
        """Each column's share of the squared distances from a query to some rows. That is its part
        of the gap between their points, projected on the whole gap."""
        both = np.vstack([query, places])
        points = self.embed(both, Options(1))[0].astype(np.float64)
        gaps, shares = points[1:] - points[0], np.zeros((len(places), self.n_columns))
        for column, parts, _ in self.by_column(both):
            shares[:, column] = ((parts[1:] - parts[0]) * gaps).sum(axis=1)
        totals = shares.sum(axis=1, keepdims=True)
        return np.asarray(shares / np.where(totals > 0, totals, np.inf))

    def importances(self, places: Array, gain: float) -> Floats:
        """Each column's share of what the model explains: of the trends' variance, and of the
        `gain` that the neighbours add to that, by its part in the spread of the points."""
        spreads, trends = np.zeros((2, self.n_columns))
        for column, points, own in self.by_column(places):
            spreads[column] = points.var(axis=0, dtype=np.float64).sum()
            trends[column] = (own / self.units).var(axis=0).sum()
        spreads[self.encoding.owners] += 1e-30
        shares = trends + max(gain, 1e-9) * spreads / spreads.sum()
        return np.asarray(shares / shares.sum())

    @property
    def n_columns(self) -> int:
        return len(self.encoding.columns.columns)

    def state(self) -> dict[str, Any]:
        own = {"vectors": self.vectors, "axes": self.axes, "units": self.units}
        return {"encoding": self.encoding.state(), **own}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> LearntDistance:
        encoding = Encoding.from_state(state["encoding"])
        return cls(encoding, np.array(state["vectors"]), state["axes"], state["units"])
