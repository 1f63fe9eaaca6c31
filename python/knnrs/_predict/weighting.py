"""Which neighbours count, and for how much."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .. import _knnrs
from .._cached import cached_property
from .._input import Array, Floats, Integers
from .._runtime import warn

KERNELS = {"uniform", "distance", "inverse", "subtraction", "gaussian", "quadratic", "tricube"}

Weights = str | Callable[[Any], Any] | None


class Nearest(NamedTuple):
    k: Any


class Within(NamedTuple):
    radius: Any


@dataclass(frozen=True)
class Weighting:
    neighborhood: Nearest | Within
    kernel: Weights = None
    bandwidth: float | None = None
    row_weights: Floats | None = None

    @property
    def planned_k(self) -> int:
        """The number of neighbours, or 0 if a radius sets it."""
        return getattr(self.neighborhood, "k", None) or 0

    @cached_property
    def core(self) -> _knnrs.Weighting:
        """The kernel and the rows' weights. A callable kernel is applied elsewhere."""
        name = self.kernel if isinstance(self.kernel, str) else "uniform"
        return _knnrs.Weighting(name, self.bandwidth, self.row_weights)


def list_starts(count: int, k: int) -> Integers:
    """Where each of `count` lists of `k` starts, and the last ends."""
    return np.arange(count + 1, dtype=np.int64) * k


def checked_weights(returned: Any, distances: Floats, starts: Array, signed: bool) -> Floats:
    """What a callable kernel gave for these distances, as lists end to end."""
    returned = np.ones_like(distances) if returned is None else returned
    weights, shape = np.array(returned, np.float64), distances.shape
    if weights.shape != shape:
        raise ValueError(
            f"the weights function must return its argument's shape, {shape}, not {weights.shape}"
        )
    has_vote = np.isfinite(distances).ravel()
    weights = np.where(has_vote, weights.ravel(), 0)
    if not np.all(weights > -np.inf):
        raise ValueError("the weights function returned NaN or -inf: return a weight for each row")
    if not signed and np.any(weights < 0):
        raise ValueError("the weights function returned a negative weight: return 0 or more")
    if not len(weights):
        return weights
    lengths = np.diff(starts)
    firsts, lengths = starts[:-1][lengths > 0], lengths[lengths > 0]
    if (infinite := np.isinf(weights)).any():
        # As under weights="distance", rows of infinite weight share all of it.
        has_infinite = np.logical_or.reduceat(infinite, firsts).repeat(lengths)
        weights = np.where(has_infinite, infinite, weights)
    largest = np.maximum.reduceat(np.abs(weights), firsts)
    if np.any((largest == 0) & np.logical_or.reduceat(has_vote, firsts)):
        raise ValueError(
            "All neighbors of some sample is getting zero weights. Please modify 'weights' to "
            "avoid this case if you are using a user-defined function."
        )
    ordinary = (largest == 0) | ((largest > 1e-30) & (largest < 1e30))
    return weights if ordinary.all() else weights / np.where(ordinary, 1, largest).repeat(lengths)


def warn_of_no_voter(count: int, substitute: str) -> None:
    warn(f"{count} of the queries have no neighbour with a vote, and get the training {substitute}")
