"""The curse of dimensionality, for rows spread evenly over a unit cube."""

from typing import TypeVar

from .._input import Floats

Dimension = TypeVar("Dimension", float, Floats)

# A row is near an edge if it is within this share of some column's range from either end.
MARGIN = 0.01


def side(k: int, n: int, d: Dimension) -> Dimension:
    """The side of the cube that holds `k` of `n` rows."""
    length: Dimension = (k / n) ** (1 / d)
    return length


def edge_share(d: Dimension) -> Dimension:
    inside: Dimension = (1 - 2 * MARGIN) ** d
    return 1 - inside
