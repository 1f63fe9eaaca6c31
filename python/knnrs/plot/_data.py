"""Users' columns as coordinates, and coordinates as the tables that their models expect."""

from typing import Any

import numpy as np

from .._input import Array, Floats, as_array, as_rows, is_sparse


def coordinates(X: Any, width: int, plot: str) -> Floats:
    if (shape := np.shape(X))[1:] != (width,):
        raise ValueError(
            f"{plot} draws rows of {width} column{'s' * (width > 1)}, but X has the shape {shape}: "
            "fit on chosen columns, or on a PCA of them"
        )
    try:
        points = as_rows(X.toarray() if is_sparse(X) else X).astype(np.float64)
    except TypeError as error:
        raise TypeError(f"{plot} needs columns of numbers to lay along its axes") from error
    if np.isinf(points).any() or np.isnan(points).all(axis=0).any():
        raise ValueError(f"{plot} needs a finite value in each column of X, and no infinity")
    return points


def column_names(X: Any) -> list[Any]:
    names = getattr(X, "columns", range(np.shape(X)[1]))
    return [name if isinstance(name, str) else f"column {name}" for name in names]


def one_output(y: Any, rows: int, name: str) -> Array:
    values = as_array(y, name)
    if values.shape not in ((rows,), (rows, 1)):
        raise ValueError(f"{name} must have one value for each of {rows} rows, not {values.shape}")
    return values.ravel()


def like(X: Any, points: Floats) -> Any:
    """The points in a table like `X`, since a model may look its columns up by name."""
    if not hasattr(X, "columns"):
        return points
    import narwhals.stable.v2 as nw

    columns = dict(zip(X.columns, points.T, strict=True))
    return nw.from_dict(columns, backend=nw.get_native_namespace(X)).to_native()


def limits(points: Floats, margin: float) -> Floats:
    """For each column, its low and high end."""
    low, high = np.nanmin(points, axis=0), np.nanmax(points, axis=0)
    room = np.where(high > low, margin * (high - low), np.maximum(0.5, 0.05 * np.abs(low)))
    return np.column_stack([low - room, high + room])
