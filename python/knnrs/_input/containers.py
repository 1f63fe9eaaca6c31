"""Getting a NumPy array out of frames, lists, columns of vectors and lazy collections."""

from typing import Any, NoReturn

import numpy as np

from .arrays import Array
from .lazy import computed, is_dask, refuse_lazy
from .missing import has_masks, unmasked


class BadCellError(ValueError, TypeError):
    """NumPy and scikit-learn raise either, depending on the cell."""


def is_sparse(X: Any) -> bool:
    """SciPy's arrays and those of pydata's `sparse` have this method."""
    return hasattr(type(X), "asformat")


def as_scipy(X: Any) -> Any:
    """Any sparse array as one of SciPy's."""
    return X.asformat("coo").to_scipy_sparse() if hasattr(X, "fill_value") else X


def _is_vector(cell: Any) -> bool:
    return isinstance(cell, list | tuple | np.ndarray) and np.ndim(cell) > 0


def frame_column(frame: Any, place: int) -> Any:
    """One column of a pandas, Polars or Arrow table, in that library's own type."""
    if hasattr(frame, "iloc"):
        return frame.iloc[:, place]
    return frame.column(place) if hasattr(frame, "column_names") else frame[:, place]


def _holds_vectors(column: Any) -> bool:
    first = np.asarray(column.head(1) if hasattr(column, "head") else column[:1])
    return first.ndim > 1 or any(map(_is_vector, first))


def is_frame(X: Any) -> bool:
    """Whether `X` has named columns. A frame of one column of vectors is just those vectors."""
    if not hasattr(type(X), "columns"):
        return False
    if is_dask(X) or not hasattr(type(X), "shape") or len(X.columns) != 1:
        return True
    return not _holds_vectors(frame_column(X, 0))


def refuse_cell(name: str, cell: Any, row: int, column: str, cause: Any = None) -> NoReturn:
    if _is_vector(cell):
        raise BadCellError(f"{name} holds vectors in column {column}: pass that column alone")
    raise BadCellError(
        f"{name} contains {cell!r:.80} at row {row}, column {column}: use metric='gower', which "
        "takes text, dates and missing values" + (f" ({cause!s:.200})" if cause else "")
    ) from None


def _from_pandas(frame: Any) -> Array:
    # Asking a small frame for its types takes longer than converting it.
    if (
        len(frame.index) * len(frame.columns) <= 4096
        and (array := frame.to_numpy()).dtype != object
    ):
        return np.asarray(array)
    # NumPy would turn a mix of booleans, nullable types and numbers into objects.
    types = set(frame.dtypes)
    plain = len(types) == 1 and all(isinstance(dtype, np.dtype) for dtype in types)
    if not plain and all(dtype.kind in "biuf" for dtype in types):
        return np.asarray(frame.to_numpy(np.float64, na_value=np.nan))
    return np.asarray(frame)


def _from_other_frame(X: Any, name: str) -> Array:
    import narwhals.stable.v2 as nw

    frame = nw.from_native(X, eager_only=True)
    # Beside numbers, Polars would give a date as a count of its time unit.
    for place, (label, dtype) in enumerate(frame.schema.items()):
        if (dtype.is_temporal() or dtype.is_nested()) and len(frame):
            row = int(frame[label].is_null().to_numpy().argmin())
            refuse_cell(name, frame[label][row : row + 1].to_list()[0], row, f"{place} ({label!r})")
    return np.asarray(frame.to_numpy())


def _stacked(vectors: Array, name: str) -> Array:
    """A column of vectors as rows."""
    lengths = [len(vector) if hasattr(vector, "__len__") else 0 for vector in vectors]
    if len(uneven := np.flatnonzero(np.diff(lengths))):
        row = uneven[0] + 1
        # The last words are NumPy's, which programs match.
        raise ValueError(
            f"{name} must be a table with rows of equal length, but row 0 has {lengths[0]} values "
            f"and row {row} has {lengths[row]} (setting an array element with a sequence)"
        )
    return as_array(vectors.tolist(), name)


def as_array(X: Any, name: str, dtype: Any = None) -> Array:
    """`X` as an array of any type, in which missing numbers are NaN. `dtype` is for lists."""
    if isinstance(X, list | tuple):
        if any(map(has_masks, set(map(type, X)))):
            X = [unmasked(row) for row in X]
        try:
            return np.array(X, dtype)
        except ValueError as error:
            raise ValueError(f"{name} must be a table with rows of equal length: {error}") from None
    if is_sparse(X):
        raise TypeError(f"{name} is sparse, which is not supported here: pass a dense array")
    refuse_lazy(X, name)
    if is_frame(X):
        return _from_pandas(X) if hasattr(X, "iloc") else _from_other_frame(X, name)
    X = frame_column(X, 0) if hasattr(type(X), "columns") else computed(X)[0]
    array = np.asarray(unmasked(X))
    if array.dtype.names:
        raise BadCellError(f"{name} is a structured array: pass pandas.DataFrame({name})")
    if array.dtype == object and array.ndim == 1 and any(map(_is_vector, array[:64])):
        return _stacked(array, name)
    return array
