"""Turning what users hold into what the core reads."""

from __future__ import annotations

import operator
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _knnrs

Array = NDArray[Any]
Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
# Rows as the core takes them.
Rows = Array | _knnrs.Sparse

_STORED = {np.dtype(np.float64), np.dtype(np.float32), np.dtype(np.uint8)}


def _storage_type(dtype: np.dtype[Any]) -> type[np.generic]:
    """The narrowest of our three types that holds every value of `dtype`."""
    for stored in (np.uint8, np.float32):
        if np.can_cast(dtype, stored):
            return stored
    return np.float64


class _NotANumberError(ValueError, TypeError):
    """NumPy and scikit-learn raise either, depending on the cell."""


def _as_numbers(array: Array, name: str, columns: Any) -> Array:
    """An array of objects or text as float64, or an error that names the first bad cell."""
    try:
        return array.astype(np.float64)
    except (TypeError, ValueError, OverflowError):
        table = np.atleast_2d(array)
        for row, column in np.ndindex(table.shape):
            try:
                table[row, column : column + 1].astype(np.float64)
            except (TypeError, ValueError, OverflowError) as error:
                label = "" if columns is None else f" ({columns[column]!r})"
                raise _NotANumberError(
                    f"{name} contains {table[row, column]!r} at row {row}, column {column}{label}: "
                    f"use metric='gower', which takes text, dates and missing values ({error})"
                ) from None
        raise


def is_sparse(X: Any) -> bool:
    return hasattr(type(X), "tocsr")


def check_shape(shape: tuple[int, ...], name: str) -> None:
    if len(shape) != 2:
        raise ValueError(
            f"Found array with dim {len(shape)}: {name} must be 2-D, with a row for each point, "
            f"but has shape {shape}. Reshape your data with reshape(-1, 1) for one column, or "
            "reshape(1, -1) for one row"
        )
    if shape[1] == 0:
        raise ValueError(
            f"Found array with 0 feature(s) (shape={shape}) while a minimum of 1 is required."
        )


def check_length(rows: Rows) -> None:
    if not len(rows):
        raise ValueError(f"Found array with 0 sample(s) (shape={rows.shape}): X has no rows")


def as_array(X: Any, name: str) -> Array:
    """`X` as an array of any type, in which missing numbers are NaN."""
    if is_sparse(X):
        raise TypeError(f"{name} is sparse, which is not supported here: pass {name}.toarray()")
    # Whoever has a masked array has imported numpy.ma.
    if "numpy.ma" in sys.modules and isinstance(X, np.ma.MaskedArray) and np.ma.is_masked(X):
        return np.asarray(np.ma.filled(X.astype(np.float64), np.nan))
    if hasattr(X, "iloc") and X.ndim == 2:
        # Asking a small frame for its types takes longer than converting it.
        if X.size <= 4096 and (array := X.to_numpy()).dtype != object:
            return np.asarray(array)
        # NumPy would turn a mix of booleans, nullable types and numbers into objects.
        types = set(X.dtypes)
        plain = len(types) == 1 and all(isinstance(dtype, np.dtype) for dtype in types)
        if not plain and all(dtype.kind in "biuf" for dtype in types):
            return np.asarray(X.to_numpy(np.float64, na_value=np.nan))
    try:
        return np.asarray(X)
    except ValueError as error:
        raise ValueError(f"{name} must be a table with rows of equal length: {error}") from None


def as_rows(X: Any, name: str = "X") -> Array:
    """`X` as a C-ordered array of float64, float32 or uint8. It is copied only if it must be.

    The core checks the values, in the pass that reads them anyway. Some messages have
    scikit-learn's words, which programs match.
    """
    array = X if type(X) is np.ndarray else as_array(X, name)
    if array.dtype == object and array.ndim == 1:
        _as_numbers(array, name, None)  # Rows of unequal length are named as such.
    check_shape(array.shape, name)
    if array.dtype == bool:
        array = array.view(np.uint8)
    if array.dtype in _STORED and (flags := array.flags).c_contiguous and flags.aligned:
        return array
    if array.dtype.kind == "c":
        raise ValueError(
            f"Complex data not supported: give {name} its real and imaginary parts as columns"
        )
    if array.dtype.kind in "OUST":
        array = _as_numbers(array, name, getattr(X, "columns", None))
    elif array.dtype.kind not in "biuf":
        raise TypeError(f"{name} has dtype {array.dtype}: use real numbers, or metric='gower'")
    with np.errstate(over="ignore"):  # The core reports the infinity that a long double becomes.
        return np.require(array, _storage_type(array.dtype), ["C", "A"])


def as_table(Q: Any) -> tuple[Any, bool]:
    """One query as a table of one row, or else `Q` itself; and whether it was one."""
    if isinstance(Q, list | tuple):
        is_vector = not len(Q) or (not isinstance(Q[0], list | tuple) and np.ndim(Q[0]) == 0)
        return [Q] if is_vector else Q, is_vector
    if hasattr(Q, "columns") or np.ndim(Q) != 1:
        return Q, False
    if hasattr(Q, "iloc") and Q.index.dtype.kind not in "iu":  # Its labels name the columns.
        return Q.to_frame().T, True
    return (Q if is_sparse(Q) else as_array(Q, "Q")).reshape((1, -1)), True


def aligned(value: Any) -> Any:
    """An array that was unpickled from a network's buffer may start at any address."""
    return value.copy() if isinstance(value, np.ndarray) and not value.flags.aligned else value


def as_count(value: Any, name: str, least: int = 1) -> int:
    """A whole number of at least `least`."""
    try:
        count = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be a whole number, not {value!r}") from None
    if count < least:
        raise ValueError(f"{name} must be at least {least}, not {count}")
    return min(count, sys.maxsize)


def optional_count(value: Any, name: str, least: int = 1) -> int | None:
    return None if value is None else as_count(value, name, least)


def as_real(value: Any, name: str) -> float:
    if type(value) not in (int, float) and (
        isinstance(value, str | bytes | complex)
        or not hasattr(value, "__float__")
        or np.ndim(value)
    ):
        raise TypeError(f"{name} must be a real number, not {value!r}")
    return float(value)


def as_radii(radius: Any) -> Floats:
    """One radius, or one for each query. The core checks the values."""
    radii = np.asarray(radius)
    if radii.dtype.kind not in "biuf" or radii.ndim > 1:
        raise TypeError(f"the radius must be a number, or one for each query, not {radius!r}")
    return np.require(radii.ravel(), np.float64, ["C", "A"])


def as_seed(random_state: Any) -> int:
    """A seed from a whole number, a NumPy generator, or None for a fresh one."""
    if random_state is None or hasattr(random_state, "bytes"):
        source = np.random.default_rng() if random_state is None else random_state
        return int.from_bytes(source.bytes(4), "little")
    return as_count(random_state, "random_state", 0)
