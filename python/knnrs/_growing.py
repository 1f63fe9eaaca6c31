"""Arrays that are appended to at amortised constant cost."""

from typing import Any

import numpy as np

from ._input import Array


class _Room(np.ndarray[Any, Any]):
    """Memory for an array to grow in."""

    used: int


def appended(array: Array, more: Array) -> Array:
    """Both, end to end. `array` stays as it is, but may share its memory with the result."""
    room, total = array.base, len(array) + len(more)
    if not (isinstance(room, _Room) and room.used == len(array) and total <= len(room)):
        room = _Room((total + total // 2, *array.shape[1:]), array.dtype)
        room[: len(array)] = array
    room[len(array) : total], room.used = more, total
    return np.ndarray((total, *array.shape[1:]), array.dtype, room)
