"""The local outlier factor of Breunig, Kriegel, Ng and Sander."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .._input import Array, Floats, Integers
from .piles import k_distances
from .source import Search, Source


def _mean(values: Floats, counted: Array, otherwise: float) -> Floats:
    """Of each row's counted values."""
    if counted.all():
        return np.asarray(values.mean(axis=1))
    sums, counts = values.sum(axis=1, where=counted), counted.sum(axis=1)
    return np.where(counts > 0, sums / np.maximum(counts, 1), otherwise)


class Densities(NamedTuple):
    """The training rows' local reachability densities."""

    k: int
    k_distances: Floats
    # scikit-learn's guard against dividing by 0, made smaller for data on a tiny scale.
    guard: float
    values: Floats

    @classmethod
    def of(cls, source: Source, k: int, dtype: Any) -> tuple[Densities, Array]:
        """The densities, and the training rows' scores. `dtype` is that of those rows."""
        distances, rows = source.search(None).nearest(k)
        kth = k_distances(source.index_, distances, rows)
        made = cls(k, kth, 1e-10 * min(1, 1e6 * np.median(kth) or 1), np.empty(0))
        made = made._replace(values=made._density(distances, rows))
        return made, made._scores(distances, rows, made.values, dtype)

    def scores(self, found: Search) -> Array:
        distances, rows = found.nearest(self.k)
        dtype = getattr(found.queries, "dtype", None)
        return self._scores(distances, rows, self._density(distances, rows), dtype)

    def _density(self, distances: Floats, rows: Integers) -> Floats:
        reach = np.maximum(distances, self.k_distances[rows])
        return 1 / (_mean(reach, np.isfinite(distances), 1) + self.guard)

    def _scores(self, distances: Floats, rows: Integers, densities: Floats, dtype: Any) -> Array:
        """A row without a neighbour scores as an ordinary one."""
        with np.errstate(over="ignore"):
            factors = _mean(self.values[rows] / densities[:, None], np.isfinite(distances), 1)
        dtype = np.float32 if dtype == np.float32 else np.float64
        return np.asarray(-factors.clip(max=np.finfo(dtype).max), dtype)
