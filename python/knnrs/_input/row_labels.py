"""The labels of a training frame's rows, and a query that is given as one row."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from .arrays import Array, Integers
from .names import Names, by_name
from .tables import as_table


class RowLabels(NamedTuple):
    """The index of each frame that has been fitted, as a chain, so that adding one copies nothing.

    A row that came without a label has its number as one.
    """

    start: int
    labels: Any
    earlier: RowLabels | None = None

    @classmethod
    def of(cls, X: Any, start: int = 0, earlier: RowLabels | None = None) -> RowLabels | None:
        if not hasattr(type(X), "iloc"):
            return earlier
        numbers = [getattr(X.index, name, None) for name in ("start", "step")]
        return earlier if numbers == [start, 1] else cls(start, X.index, earlier)


def labels_of(chain: RowLabels | None, rows: Integers) -> Array:
    labels = rows.astype(object)
    while chain:
        own = (rows >= chain.start) & (rows < chain.start + len(chain.labels))
        found = np.asarray(chain.labels[rows[own] - chain.start])
        if own.all():
            return found
        labels[own], chain = np.fromiter(found, object, len(found)), chain.earlier
    return rows.copy() if labels.tolist() == rows.tolist() else labels


def stored_labels(chain: RowLabels | None, n_rows: int) -> Array | None:
    """All the labels, in a form that can be loaded without pandas."""
    return labels_of(chain, np.arange(n_rows)) if chain else None


def loaded_labels(labels: Array | None) -> RowLabels | None:
    return None if labels is None else RowLabels(0, labels)


def one_row(x: Any, names: Names) -> Any:
    """A query as a table. It may be one already, or a vector, a frame's row, or a dict by name."""
    if isinstance(x, Mapping):
        x = by_name(x, names, "x")
    table = as_table(x)[0]
    if (count := table.shape[0] if hasattr(table, "shape") else len(table)) != 1:
        raise ValueError(
            f"x must be one query, but has {count} rows: use neighbor_weights for many"
        )
    return table
