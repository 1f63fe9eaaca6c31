"""The types of array that pass between Python and the core."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _knnrs

Array = NDArray[Any]
Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
# Rows as the core takes them.
Rows = Array | _knnrs.Sparse


def aligned(value: Any) -> Any:
    """An array that was unpickled from a network's buffer may start at any address."""
    return value.copy() if isinstance(value, np.ndarray) and not value.flags.aligned else value
