"""Checking the arguments that are not tables."""

import operator
import sys
from typing import Any

import numpy as np

from .arrays import Floats
from .missing import unmasked


def as_count(value: Any, name: str, least: int = 1) -> int:
    """A whole number of at least `least`."""
    try:
        count = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be a whole number, not {value!r}") from None
    if count < least:
        raise ValueError(f"{name} must be at least {least}, not {count}")
    return min(count, sys.maxsize)


def optional_counts(least: int = 1, **given: Any) -> dict[str, int | None]:
    return {name: n if n is None else as_count(n, name, least) for name, n in given.items()}


def as_real(value: Any, name: str) -> float:
    is_real = type(value) in (int, float) or (hasattr(value, "__float__") and not np.ndim(value))
    if not is_real or isinstance(value, str | bytes | complex):
        raise TypeError(f"{name} must be a real number, not {value!r}")
    return float(value)


def as_flag(value: Any, name: str) -> bool:
    """A boolean of `query`, where a number is most likely one of SciPy's arguments."""
    if not isinstance(value, bool | np.bool_):
        raise TypeError(
            f"{name} must be True or False, not {value!r}. SciPy's query takes eps and p in these "
            "places: give those to the index instead, as in KDTree(X, eps=0.01, p=1)"
        )
    return bool(value)


def as_radii(radius: Any, name: str = "the radius") -> Floats:
    """One radius, or one for each query. The core checks the values."""
    radii = np.asarray(unmasked(radius))
    if radii.dtype.kind not in "biuf" or radii.ndim > 1:
        raise TypeError(f"{name} must be a number, or one for each query, not {radius!r}")
    return np.require(radii.ravel(), np.float64, ["C", "A"])


def as_seed(random_state: Any) -> int:
    """A seed from a whole number, a NumPy generator, or None for a fresh one."""
    if random_state is None or hasattr(random_state, "bytes"):
        source = np.random.default_rng() if random_state is None else random_state
        return int.from_bytes(source.bytes(4), "little")
    return as_count(random_state, "random_state", 0)
