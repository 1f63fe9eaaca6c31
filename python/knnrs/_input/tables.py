"""Tables of numbers, as the core takes them."""

from typing import Any

import numpy as np

from .arrays import Array, Rows
from .containers import as_array, is_sparse, refuse_cell
from .missing import is_present
from .names import column_names

_STORED = {np.dtype(np.float64), np.dtype(np.float32), np.dtype(np.uint8)}
# An index keeps these too. Everything else widens them, so that NumPy can calculate with them.
_NARROW = {np.dtype(np.float16), np.dtype(np.int8)}


def _storage_type(dtype: np.dtype[Any]) -> type[np.generic]:
    """The narrowest of our three types that holds every value of `dtype`."""
    for stored in (np.uint8, np.float32):
        if np.can_cast(dtype, stored):
            return stored
    return np.float64


def _floats(cells: Array) -> Array:
    # NumPy would turn its own dates into counts of their unit.
    if cells.dtype == object and {np.datetime64, np.timedelta64} & set(map(type, cells.flat)):
        raise TypeError("a date or a duration is not a number")
    try:
        return cells.astype(np.float64)
    except (TypeError, ValueError):
        return np.where(is_present(cells), cells.astype(object), np.nan).astype(np.float64)


def _as_numbers(table: Array, name: str, X: Any) -> Array:
    """A table of objects or text as float64, or an error that names the first bad cell."""
    try:
        return _floats(table)
    except (TypeError, ValueError, OverflowError):
        for row, column in np.ndindex(table.shape):
            try:
                _floats(table[row, column : column + 1])
            except (TypeError, ValueError, OverflowError) as error:
                label = f" ({names[column]!r})" if (names := column_names(X)) else ""
                refuse_cell(name, table[row, column], row, f"{column}{label}", error)
        raise


def check_shape(shape: tuple[int, ...], name: str) -> None:
    if len(shape) != 2:
        how = "reshape(-1, 1) for one column, or reshape(1, -1) for one row"
        if len(shape) > 2:
            how = f"reshape(-1, {shape[-1]}) if the last axis is a row, or reshape({shape[0]}, -1)"
        raise ValueError(
            f"Found array with dim {len(shape)}: {name} must be 2-D, with a row for each point, "
            f"but has shape {shape}. Reshape your data with {how}"
        )
    if shape[1] == 0:
        raise ValueError(
            f"Found array with 0 feature(s) (shape={shape}) while a minimum of 1 is required."
        )


def check_length(rows: Rows) -> None:
    if not len(rows):
        raise ValueError(f"Found array with 0 sample(s) (shape={rows.shape}): X has no rows")


def as_rows(X: Any, name: str = "X", keeps_narrow: bool = False) -> Array:
    """`X` as a C-ordered array of float64, float32 or uint8, or if it `keeps_narrow` also of
    float16 or int8. It is copied only if it must be.

    The core checks the values, in the pass that reads them anyway. Some messages have
    scikit-learn's words, which programs match.
    """
    array = X if type(X) is np.ndarray and X.ndim == 2 else as_array(X, name)
    check_shape(array.shape, name)
    if array.dtype == bool:
        array = array.view(np.uint8)
    if array.dtype in _STORED and (flags := array.flags).c_contiguous and flags.aligned:
        return array
    if keeps_narrow and (native := array.dtype.newbyteorder("=")) in _NARROW:
        return np.require(array, native, ["C", "A"])
    if array.dtype.kind == "c":
        raise ValueError(
            f"Complex data not supported: give {name} its real and imaginary parts as columns"
        )
    if array.dtype.kind in "OUST":
        array = _as_numbers(array, name, X)
    elif array.dtype.kind not in "biuf":
        raise TypeError(f"{name} has dtype {array.dtype}: use real numbers, or metric='gower'")
    if array.dtype in _STORED:
        return array.copy()
    with np.errstate(over="ignore"):  # The core reports the infinity that a long double becomes.
        return np.require(array, _storage_type(array.dtype), ["C", "A"])


def as_packed_bits(X: Any, name: str) -> Array:
    """Rows from `numpy.packbits`, in whatever type they have come."""
    array = as_array(X, name)
    rows = as_rows(array, name)
    with np.errstate(invalid="ignore"):
        packed = rows.astype(np.uint8, copy=False)
    if array.dtype == bool or (packed is not rows and not np.array_equal(packed, rows)):
        raise ValueError(
            f"with packed=True, {name} must hold bytes from 0 to 255: use numpy.packbits(bits, 1)"
        )
    return packed


def as_table(Q: Any) -> tuple[Any, bool]:
    """One query as a table of one row, or else `Q` itself; and whether it was one."""
    if isinstance(Q, list | tuple):
        is_vector = not len(Q) or (not isinstance(Q[0], list | tuple) and np.ndim(Q[0]) == 0)
        return [Q] if is_vector else Q, is_vector
    if hasattr(type(Q), "columns") or len(getattr(Q, "shape", (0,))) != 1:
        return Q, False
    if is_sparse(Q):
        return Q.reshape((1, -1)), True
    if (array := as_array(Q, "Q")).ndim != 1:  # A column of vectors.
        return array, False
    if hasattr(Q, "iloc") and not np.array_equal(Q.index, range(len(Q))):
        return [Q], True  # Its labels name the columns.
    return array.reshape((1, -1)), True
