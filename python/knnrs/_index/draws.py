"""Random rotations and principal components, and how many tables and buckets to draw."""

import math
from typing import Any

import numpy as np

from .._input import Array, Floats

# Weights with a row for each output, and offsets.
Map = tuple[Floats, Floats]

MOST_TABLES = 256
# The tables or trees that a row chooses its nearest buckets from, if their number is not given.
CHOICES = 16


def bucket_target(rows: int, storage: str) -> float:
    """How many buckets a table should have: choosing among them must cost less than scanning."""
    shared_by = CHOICES / 2 if storage == "nearest" else 1
    return max(2.0, min(2.5 * math.sqrt(rows), rows / 48) / shared_by)


def rotation(rng: Any, size: int) -> Floats:
    """A uniformly random orthogonal matrix."""
    basis, triangle = np.linalg.qr(rng.standard_normal((size, size)))
    return np.ascontiguousarray(basis * np.sign(np.diag(triangle)))


def principal_components(sample: Floats, count: int, rng: Any) -> Map:
    """The map to the sample's leading components, centred, in units of their typical size."""
    centre = np.median(sample[:256], axis=0)
    unit = np.median(np.abs(sample[:256] - centre).max(axis=1)) or 1.0
    with np.errstate(over="ignore"):
        # Clipped, so that a few outliers can't take a component each.
        centred = np.clip((sample - centre) / max(unit, 1e-300), -8, 8).astype(np.float32)
    mean = centred.mean(axis=0)
    centred -= mean
    # A few rounds of subspace iteration cost far less than a full decomposition of wide rows.
    basis = rng.standard_normal((sample.shape[1], min(count + 10, sample.shape[1])), np.float32)
    for _ in range(4):
        basis = np.linalg.qr(centred.T @ (centred @ basis))[0]
    scores = centred @ basis
    directions = np.linalg.eigh(scores.T @ scores)[1][:, ::-1][:, :count]
    leading = (basis @ directions).T.astype(np.float64)
    weights = np.ascontiguousarray(leading / max(unit, 1e-300))
    return weights, -(weights @ centre + leading @ mean)


def as_map(parts: Any) -> Map:
    """A map that may have come from a file, as the core takes it."""
    weights, offsets = (np.require(part, np.float64, ["C", "A"]) for part in parts)
    return weights, offsets


def table_count(given: int | None, name: str, rows: Array) -> int:
    """As given, or the most that tuning may use: with exact codes, 1.5 times float32 rows."""
    if given is not None and given > MOST_TABLES:
        raise ValueError(f"{name} = {given}, but the limit is {MOST_TABLES}: probe more instead")
    return given or int(np.clip(6 * rows.shape[1] // (rows.shape[1] + 22) - 1, 1, 3))
