"""Each column's share of a distance, where that is a sum over the columns."""

import numpy as np

from .._input import Array, Floats
from .._knnrs import Options
from .space import Space

# Finding one row's shares takes time in proportion to the square of the columns.
_MOST_COLUMNS = 1000


def column_shares(space: Space, query: Array, rows: Array) -> Floats | None:
    """The metric itself measures each column, on a copy of the query that differs in that alone.
    If some power of those parts adds up to that of the whole, they give the shares."""
    width, options = rows.shape[1], Options(1)
    if width > _MOST_COLUMNS or space.spec.is_function or not space.has_coordinates:
        return None
    metric, parts = space.metric(width), np.empty((len(rows), width + 1))
    changed = np.vstack([np.eye(width, dtype=bool), np.ones(width, bool)])
    for out, row in zip(parts, rows.astype(np.float64), strict=True):
        # A column that either lacks takes no part, which may change how the others are scaled.
        start = np.where(np.isnan(row), np.nan, query)
        out[:] = metric.pairwise(start[None], np.where(changed, row, start), options)[0]
    with np.errstate(all="ignore"):
        parts = np.where(parts[:, -1:] == 0, parts, parts / parts[:, -1:])
        for power in {1, 2, space.spec.p} - {np.inf}:
            if np.allclose((parts[:, :-1] ** power).sum(axis=1), parts[:, -1], 0, 1e-7):
                return np.asarray(parts[:, :-1] ** power)
    return None
