"""A metric that is the user's own function."""

import weakref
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
        # Python's collector can't see into the core, and the function may refer back to the index.
        self._spec = weakref.proxy(spec)
        if spec.given["metric"] == "pyfunc" and not callable(spec.params.get("func")):
            raise ValueError("metric='pyfunc' needs metric_params={'func': function}")
        self.has_missing = "missing_values" in spec.params
        self.rows: Any = rows if isinstance(rows, np.ndarray) else to_scipy(rows)
        self._each: Any
        if isinstance(rows, np.ndarray):
            self.rows = self._each = rows.astype(np.float64)
            self.rows.flags.writeable = False
        else:
            self._each = [self.rows[[row]] for row in range(len(rows))]

    def _distances(self, query: Any, count: int) -> Floats:
        """To the first `count` rows."""
        function, params = self._spec.given["metric"], dict(self._spec.params)
        function = params.pop("func") if function == "pyfunc" else function
        if not callable(function):
            return _as_distances(function.pairwise(query.reshape(1, -1), self.rows[:count]), count)
        # Compiled functions need writable rows, and any function may write to them.
        found = [function(query.copy(), row.copy(), **params) for row in self._each[:count]]
        return _as_distances(found, count)

    def check(self) -> None:
        """Tries the function on one pair."""
        if not hasattr(self._spec.given["metric"], "pairwise"):
            self._distances(self._each[0], 1)

    def __call__(self, query: Any) -> Floats:
        """`query` is a dense row, or a sparse row's values and columns."""
        if isinstance(query, tuple):
            query = type(self.rows)((*query, [0, len(query[0])]), (1, self.rows.shape[1]))
        distances = self._distances(query, len(self._each))
        is_bad = distances == -np.inf if self.has_missing else ~(distances > -np.inf)
        if is_bad.any():
            row = is_bad.argmax()
            raise ValueError(f"the metric returned {distances[row]} for row {row}: return a number")
        return distances
