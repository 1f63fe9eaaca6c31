"""Measurements from lists of neighbours. A distance that is NaN belongs to no neighbour."""

import math

import numpy as np

from .._input import Array, Floats, Integers

# The neighbours from which the dimension is estimated, whatever k is.
DIMENSION_K = 20


def _equal(first: Floats, second: Floats) -> Array:
    """Up to rounding: the gaps of 0.1 in a column of decimals are not all the same float."""
    return np.isclose(first, second, rtol=1e-9, atol=0)


def tie_share(distances: Floats, k: int) -> float | None:
    """The share of lists in which the first row left out is as near as the last one taken."""
    if distances.shape[1] <= k:
        return None
    return float(_equal(distances[:, k - 1], distances[:, k]).mean())


def contrast(near: Floats, far: Floats) -> float | None:
    """The ratio of the medians."""
    near, far = near[np.isfinite(near)], far[np.isfinite(far)]
    if not (len(near) and far.any()):
        return None
    low, high = float(np.median(near)), float(np.median(far))
    return high / low if low else math.inf


def intrinsic_dimension(lengths: Floats) -> float | None:
    """The maximum-likelihood estimate, pooled over the lists.

    In d dimensions, a row inside a ball of radius R has a mean log(R / r) of 1 / d. Rows on the
    ball's surface are left out, so that ties don't inflate the estimate.
    """
    radii = np.broadcast_to(lengths[:, -1:], lengths.shape)
    # Rows that differ only in what the metric ignores are at 0, or at a rounding error.
    inside = (lengths > 1e-6 * radii) & (lengths < radii) & ~_equal(lengths, radii)
    if inside.sum() < DIMENSION_K:
        return None
    return float(1 / np.log(radii[inside] / lengths[inside]).mean())


def hubness(distances: Floats, rows: Integers, k: int) -> float:
    """The skewness of the number of lists that each row is in, given longer lists of all rows.

    Rows that tie for the k-th place share it, or low row numbers would pass for hubs. A tie that
    outlasts its list is spread too thinly to matter.
    """
    kth = distances[:, k - 1 : k]
    tied = _equal(distances, kth)
    nearer = (distances < np.where(np.isnan(kth), np.inf, kth)) & ~tied
    shares = (k - nearer.sum(axis=1)) / np.maximum(tied.sum(axis=1), 1)
    if k < distances.shape[1] < len(rows) - 1:
        shares[tied[:, -1]] = 0
    counts = np.bincount(rows.ravel(), (nearer + tied * shares[:, None]).ravel(), len(rows))
    spread = counts.std()
    return float(np.mean(((counts - counts.mean()) / spread) ** 3)) if spread > 1e-9 else 0.0
