"""The rows under their metric, and exact searches among them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .. import _knnrs
from .._cached import cached_property
from .._index import Index, build_index
from .._input import Floats, Integers, Rows
from .._metrics import DEFAULT_METRIC, MetricSpec, Space, fit_space
from .._metrics.choice import fitting_metric
from .._predict.source import Source
from .._sparse import as_sparse_rows, to_scipy


@dataclass(frozen=True)
class Data:
    """Rows as the core takes them. A part of them keeps what the metric learnt from the whole."""

    space: Space
    rows: Rows
    n_jobs: int | None

    @classmethod
    def of(cls, X: Any, metric: Any, p: float, params: Any, n_jobs: Any) -> tuple[Data, str | None]:
        """The data, and why its metric was chosen, if it had to be."""
        reason = None
        if metric is None:
            metric = DEFAULT_METRIC
            if MetricSpec(metric, p).p == 2 and not params:
                metric, reason = fitting_metric(X)
        return cls(*fit_space(X, _knnrs.Options(n_jobs), metric, p, params), n_jobs), reason

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def table(self) -> Any:
        """The rows as a NumPy or SciPy array."""
        return self.rows if isinstance(self.rows, np.ndarray) else to_scipy(self.rows)

    @cached_property
    def index(self) -> Index:
        return build_index(self.rows, metric=self.space, n_jobs=self.n_jobs)

    @property
    def is_graph(self) -> bool:
        """Whether only some of the distances are known."""
        return self.space.is_graph

    @property
    def is_plain_table(self) -> bool:
        """Whether the rows are dense columns that a learnt distance could compare as well."""
        return self.space.has_coordinates and not self.space.spec.is_function

    @cached_property
    def most_neighbors(self) -> int:
        """How many neighbours every row has."""
        if not self.is_graph:
            return len(self) - 1
        # As in scikit-learn, one entry of each row is set aside for the row itself.
        return max(int(np.diff(self.table.indptr).min()) - 1, 0)

    @property
    def pairs_allowed(self) -> float:
        """How many distances take about a second. No clock is read, so that results repeat."""
        spec = self.space.spec
        if spec.is_function:
            return 1e5
        if self.space.is_sparse:
            return 2e9 / float(self.table.nnz / len(self) + 4)
        is_screened = spec.traits.suits_buckets and spec.p == 2
        width = 1 if spec.is_precomputed else self.rows.shape[1]
        return (5e10 if is_screened else 3e9) / (width + 4)

    def name_of(self, column: int) -> Any:
        """The column's label, or else its number."""
        return self.space.names[column] if self.space.names else column

    def _as_rows(self, table: Any) -> Rows:
        if isinstance(table, np.ndarray):
            return np.ascontiguousarray(table)
        return as_sparse_rows(table, "X", _knnrs.Options(self.n_jobs), self.is_graph)

    def part(self, numbers: Integers) -> Data:
        """Just these rows, whose numbers ascend."""
        if len(numbers) == len(self):
            return self
        table = self.table[numbers]
        if self.space.spec.is_precomputed:
            table = table[:, numbers]
        return replace(self, rows=self._as_rows(table))

    def neighbors(self, k: int, numbers: Integers | None = None) -> tuple[Floats, Integers]:
        """The `k` nearest other rows, or as many as there are, of some rows or of all."""
        k = min(k, self.most_neighbors)
        if numbers is None or len(numbers) == len(self):
            return self.index.query(None, k)
        queries = self._as_rows(self.table[numbers])
        distances, rows = Source(self.index, n_jobs=self.n_jobs).search(queries).nearest(k + 1)
        is_other = rows != numbers[:, None]
        # A row need not be in its own list: enough copies of it may come first.
        is_other[is_other.all(axis=1), -1] = False
        return distances[is_other].reshape(-1, k), rows[is_other].reshape(-1, k)

    def lengths(self, distances: Floats) -> Floats:
        """Distances on a scale that doubles when a small gap does, or NaN if there is none."""
        growth = self.space.spec.traits.growth
        if growth == "score" or (distances < 0).any():
            return np.full_like(distances, np.nan)
        return np.sqrt(distances) if growth == "quadratic" else distances
