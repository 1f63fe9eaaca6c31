"""Choosing a metric that can compare the rows at all."""

from typing import Any

import numpy as np

from .._input import as_rows, is_frame, is_sparse, refuse_lazy


def _has_other_than_numbers(frame: Any) -> bool:
    import narwhals.stable.v2 as nw

    types = nw.from_native(frame, eager_only=True).schema.values()
    return not all(t.is_numeric() or t in (nw.Boolean, nw.Object, nw.Unknown) for t in types)


def fitting_metric(X: Any) -> tuple[str, str | None]:
    """A metric that can compare these rows, and the reason if it is not the usual one."""
    refuse_lazy(X, "X")
    mixed = "gower", "X has text, categories or dates"
    if is_frame(X) and _has_other_than_numbers(X):
        return mixed
    try:
        is_incomplete = not is_sparse(X) and np.isnan(as_rows(X).min(initial=0))
    except TypeError:
        return mixed
    return ("nan_euclidean", "X has missing values") if is_incomplete else ("euclidean", None)
