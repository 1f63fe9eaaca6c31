"""The many ways to say that a value is missing."""

import sys
from typing import Any

import numpy as np

from .arrays import Array


def has_masks(kind: type) -> bool:
    # Importing numpy.ma takes time, and whoever has a masked array has done so.
    return "numpy.ma" in sys.modules and issubclass(kind, np.ma.MaskedArray)


def unmasked(values: Any) -> Any:
    """A masked array with NaN, NaT or None in its masked cells. Anything else is left alone."""
    if not has_masks(type(values)) or values.dtype.names or not np.ma.is_masked(values):
        return values
    kind, data, mask = values.dtype.kind, np.asarray(values.data), np.ma.getmaskarray(values)
    if kind in "fc" or (kind in "iu" and np.abs(values.filled(0) * 1.0).max() < 2**53):
        return np.where(mask, np.float32(np.nan), data.astype(np.result_type(data, np.float32)))
    return np.where(mask, np.array("NaT", data.dtype) if kind in "mM" else np.array(None), data)


def _is_missing(value: Any) -> bool:
    try:
        differs = value != value
        # Comparing NumPy's masked constant gives that constant.
        return value is None or bool(differs) or has_masks(type(differs))
    except TypeError:  # pandas's NA
        return True
    except ValueError:  # An array
        return False


def is_present(values: Array) -> Array:
    if values.dtype.kind not in "OT":
        return np.asarray(values == values)
    return ~np.fromiter(map(_is_missing, values.flat), bool, values.size).reshape(values.shape)
