"""Drawing the hash functions of each family."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from .. import _knnrs
from .._input import Floats
from .draws import Map, as_map, principal_components, rotation

FAMILIES = ("hyperplane", "pstable", "coordinate", "cross_polytope")
MOST_HASHES = 128
# Hashes drawn for each table when their number is to be tuned.
_DRAWN = 48


class Draws(NamedTuple):
    """The hash functions of all tables."""

    family: str
    reduction: Map | None
    # Of shape (tables, hashes, outputs of a hash, inputs), and the same without the inputs.
    weights: Floats
    offsets: Floats
    width: float = 1.0

    @classmethod
    def of(cls, state: Any) -> Draws:
        return cls(*(state[name] for name in cls._fields))

    def first(self, tables: int, hashes: int | None = None) -> Draws:
        kept = np.s_[:tables, :hashes]
        return self._replace(weights=self.weights[kept], offsets=self.offsets[kept])

    def core(self) -> _knnrs.Hashes:
        reduction = self.reduction and as_map(self.reduction)
        projections = as_map([self.weights, self.offsets])
        tables, _, outputs = self.offsets.shape
        return _knnrs.Hashes((reduction, projections), self.family, self.width, (tables, outputs))


def _components(tables: int) -> int:
    """More components keep more of the distance, but it takes more tables to make use of them."""
    return 64 if tables >= 8 else 32


def _cross_polytope(sample: Floats, rng: Any, tables: int, hashes: Any, buckets: float) -> Draws:
    reduction = principal_components(sample, _components(tables), rng)
    size = len(reduction[1])
    hashes = hashes or max(2, math.ceil(math.log(buckets) / math.log(2 * size)))
    outputs = int(np.clip(round(buckets ** (1 / hashes) / 2), 1, size))
    rotations = [rotation(rng, size)[:outputs] for _ in range(tables * hashes)]
    weights = np.reshape(rotations, (tables, hashes, outputs, size))
    return Draws("cross_polytope", reduction, weights, np.zeros(weights.shape[:3]))


def draw(family: str, metric: str, sample: Floats, rng: Any, counts: Any, width: Any) -> Draws:
    """`counts` are of tables, hashes and buckets. For `None` hashes, more are drawn than are kept.

    A family is drawn as published if `hashes` or `width` is given. Otherwise it is drawn on the
    leading principal components, where far fewer rows need scanning.
    """
    tables, hashes, buckets = counts
    if family == "cross_polytope":
        return _cross_polytope(sample, rng, tables, hashes, buckets)
    shape, axes = (tables, hashes or _DRAWN, 1), sample.shape[1]
    if family == "coordinate":
        varying = np.flatnonzero((np.ptp(sample, axis=0) > 0) & (hashes is None))
        columns = [rng.permutation(varying if len(varying) else axes) for _ in range(tables)]
        chosen = np.array([np.resize(order, shape[1:]) for order in columns])
        return Draws(family, None, 1.0 * (chosen[..., None] == np.arange(axes)), np.zeros(shape))
    is_cauchy = family == "pstable" and metric == "manhattan"
    reduction = None
    if hashes is None and width is None and not is_cauchy:
        reduction = principal_components(sample, _components(tables), rng)
        sample = sample @ reduction[0].T + reduction[1]
    weights = (rng.standard_cauchy if is_cauchy else rng.standard_normal)((*shape, sample.shape[1]))
    if family == "hyperplane":
        # Angles are seen from the origin; distances are not, so those planes go through the data.
        through_origin = reduction is not None or metric == "cosine"
        offsets = np.zeros(shape) if through_origin else -weights @ np.median(sample, axis=0)
        return Draws(family, reduction, weights, offsets)
    width = width or default_width(sample, weights)
    return Draws(family, reduction, weights, rng.uniform(0, width, shape), width)


def default_width(sample: Floats, weights: Floats) -> float:
    """A slab that holds about half the rows."""
    projected = sample[:512] @ weights.reshape(-1, weights.shape[-1])[:_DRAWN].T
    low, high = np.quantile(projected, [0.25, 0.75], axis=0)
    return 2 * float(np.median(high - low)) or 1.0


def hashes_needed(hashes: Any, buckets: float) -> int:
    """How many of one table's hashes, given for a sample of rows, make about so many buckets."""
    keys, pairs = np.zeros(len(hashes), np.int64), max(1, len(hashes) * (len(hashes) - 1))
    for count, column in enumerate(hashes.T, 1):
        values = np.unique(column, return_inverse=True)[1]
        _, keys, sizes = np.unique(keys * len(hashes) + values, False, True, True)
        if sizes @ (sizes - 1) / pairs <= 1.5 / buckets or len(sizes) >= buckets:
            return count
    return int(hashes.shape[1])
