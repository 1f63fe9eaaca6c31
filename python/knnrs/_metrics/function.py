"""A metric that is the user's own function."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._input import Floats, Rows
from .._sparse import to_scipy
from .spec import MetricSpec


def _as_distances(found: Any, count: int) -> Floats:
    try:
        return np.array(found).astype(np.float64, casting="same_kind").reshape(count)
    except (TypeError, ValueError):
        # scikit-learn's words, which programs match.
        raise TypeError(
            f"Custom distance function must accept two vectors and return a float, not {found[0]!r}"
        ) from None


class Measure:
    """Gives one query's distances to every row. The core calls it, on the caller's thread."""

    def __init__(self, spec: MetricSpec, rows: Rows) -> None:
        self._params = dict(spec.params)
        self._function = spec.given["metric"]
        if self._function == "pyfunc":
            self._function = self._params.pop("func", None)
            if not callable(self._function):
                raise ValueError("metric='pyfunc' needs metric_params={'func': function}")
        self.has_missing = "missing_values" in self._params
        self.rows: Any = rows if isinstance(rows, np.ndarray) else to_scipy(rows)
        self._each: Any
        if isinstance(rows, np.ndarray):
            self.rows = self._each = rows.astype(np.float64)
            self.rows.flags.writeable = False
        else:
            self._each = [self.rows[[row]] for row in range(len(rows))]

    def _between(self, query: Any, row: Any) -> Any:
        # Compiled functions need writable rows, and any function may write to them.
        return self._function(query.copy(), row.copy(), **self._params)

    def check(self) -> None:
        """Tries the function on one pair."""
        if callable(self._function):
            _as_distances([self._between(self._each[0], self._each[0])], 1)

    def __call__(self, query: Any) -> Floats:
        """`query` is the number of a row, or a dense row, or a sparse row's values and columns."""
        if isinstance(query, int):
            query = self._each[query]
        elif isinstance(query, tuple):
            query = type(self.rows)((*query, [0, len(query[0])]), (1, self.rows.shape[1]))
        if not callable(self._function):
            found = self._function.pairwise(query.reshape(1, -1), self.rows)
        else:
            found = [self._between(query, row) for row in self._each]
        distances = _as_distances(found, len(self._each))
        is_bad = distances == -np.inf if self.has_missing else ~(distances > -np.inf)
        if is_bad.any():
            row = is_bad.argmax()
            raise ValueError(f"the metric returned {distances[row]} for row {row}: return a number")
        return distances
