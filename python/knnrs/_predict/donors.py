"""Filling each missing cell from the nearest rows that have its column."""

from dataclasses import dataclass

import numpy as np

from .. import _knnrs
from .._input import Array, Floats, Integers
from .._runtime import as_n_jobs
from .source import Lists, Source
from .weighting import Nearest, Weighting, Weights

# Distances, and their rows.
Found = tuple[Array, Array]

# Neighbours that are held at a time.
_BLOCK = 2**22
# A longer list would cost more than the searches that it saves.
_LONGEST = 400


@dataclass
class Donors:
    """One search serves all of a row's cells, bar those for which it finds too few donors."""

    source: Source
    # The training rows, which of their cells are missing, and which columns are filled by a vote.
    values: Array
    absent: Array
    by_vote: Array
    k: int
    weights: Weights
    bandwidth: float | None
    aggregate: str

    def fill(self, queries: Array, wanted: Array, out: Array) -> None:
        """Sets the `wanted` cells of `out`. Their columns must each have a donor."""
        receivers, count = np.flatnonzero(wanted.any(axis=1)), len(self.values)
        if not len(receivers):
            return
        present = self._present = count - self.absent.sum(axis=0)
        # Enough for nearly every cell, bar those of the rarest columns.
        share = np.quantile(np.repeat(present, wanted.sum(axis=0)), 0.1) / count
        enough = int((self.k + 1 + 4 * (self.k * (1 - share)) ** 0.5) / share)
        size = min(count, enough, self.k + _LONGEST)
        for block in np.array_split(receivers, -(-len(receivers) * size // _BLOCK)):
            distances, rows = self.source.search(queries[block]).nearest(size)
            for column in np.flatnonzero(wanted[block].any(axis=0)).tolist():
                own = np.flatnonzero(wanted[block, column])
                lists = self._lists(queries, block[own], (distances[own], rows[own]), column)
                out[block[own], column] = self._summarise(*lists, column)

    def _lists(self, queries: Array, receivers: Integers, found: Found, column: int) -> Found:
        """The nearest k + 1 donors for a column, or as many as there are."""
        absent = np.ascontiguousarray(self.absent[:, column])
        lacks, size = absent[found[1]], min(self.k + 1, int(self._present[column]))
        order = np.argsort(lacks, axis=1, kind="stable")[:, :size]
        distances, rows = (np.take_along_axis(table, order, 1) for table in found)
        if len(short := np.flatnonzero(lacks.shape[1] - lacks.sum(axis=1) < size)):
            excluded = absent, len(absent) - int(self._present[column])
            donors = self.source._replace(excluded=excluded, verbose=False)
            distances[short], rows[short] = donors.search(queries[receivers[short]]).nearest(size)
        return distances, rows

    def _summarise(self, distances: Floats, rows: Integers, column: int) -> Floats:
        k, values = min(self.k, rows.shape[1]), self.values[:, column]
        donated = values[rows.ravel()].astype(np.float64)
        is_mean = self.aggregate == "mean" and not self.by_vote[column]
        if self.by_vote[column]:
            levels = donated.astype(np.uint32)
            summary = _knnrs.Summary("nearest", levels, np.ones(int(levels.max()) + 1))
        else:
            summary = _knnrs.Summary("mean" if is_mean else "median", donated)
        lists = Lists(distances, k, _knnrs.Options(as_n_jobs(self.source.n_jobs)))
        weighting = Weighting(Nearest(k), self.weights, self.bandwidth)
        table, lacks_voters = lists.summarise(weighting, summary, is_mean)
        if not lacks_voters:
            return table[:, 0]
        known = values[~self.absent[:, column]].astype(np.float64)
        if self.by_vote[column]:
            usual = float(np.bincount(known.astype(np.intp)).argmax())
        elif self.aggregate == "nearest":
            usual = np.quantile(known, 0.5, method="lower")
        else:
            usual = known.mean() if is_mean else np.median(known)
        return np.where(np.isnan(table[:, 0]), usual, table[:, 0])
