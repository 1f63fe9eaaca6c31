"""Data that tempts a fast search into a wrong answer."""

import numpy as np


def _with_outliers(rng, n, d):
    X = rng.standard_normal((n, d))
    X[rng.integers(n, size=9), rng.integers(d, size=9)] = 10.0 ** rng.integers(3, 20, size=9)
    return X


KINDS = {
    "normal": lambda rng, n, d: rng.standard_normal((n, d)),
    "ties": lambda rng, n, d: rng.integers(3, size=(n, d)),
    "decimals": lambda rng, n, d: rng.integers(30, size=(n, d)) / 10,
    "repeats": lambda rng, n, d: rng.standard_normal((17, d))[rng.integers(17, size=n)],
    "mostly zero": lambda rng, n, d: rng.random((n, d)) * (rng.random((n, d)) < 0.1),
    "heavy tails": lambda rng, n, d: rng.standard_cauchy((n, d)),
    "outliers": _with_outliers,
    "offset": lambda rng, n, d: 1.7e9 * (np.arange(d) % 2 == 0) + 500 * rng.random((n, d)),
    "scales": lambda rng, n, d: rng.standard_normal((n, d)) * 10.0 ** rng.uniform(-8, 8, d),
    "far clusters": lambda rng, n, d: (
        1e6 * rng.standard_normal((5, d))[rng.integers(5, size=n)] + rng.random((n, d)) / 8
    ),
    "sorted line": lambda rng, n, d: np.linspace(0, 1, n)[:, None] * rng.standard_normal(d),
    "constant columns": lambda rng, n, d: rng.random((n, d)) * (np.arange(d) % 3 == 0) + 5,
}


def with_copies(mix, originals, rng):
    """A table in which rows come again: exactly, or with a tenth of their own spread as noise."""
    share, counts, noise = COPIES[mix]
    originals = originals[: int(share * len(originals))]
    rows = originals.repeat(counts(rng, len(originals)), axis=0)
    rows += noise * originals.std() * rng.standard_normal(rows.shape, np.float32)
    return rows[rng.permutation(len(rows))]


# The share of the originals that is used, how often each comes, and the noise.
COPIES = {
    "twice": (0.7, lambda rng, n: 2, 0),
    "ten times": (0.2, lambda rng, n: 10, 0),
    "ten near copies": (0.2, lambda rng, n: 10, 0.1),
    "forty near copies": (0.05, lambda rng, n: 40, 0.01),
    "a long tail": (0.3, lambda rng, n: rng.zipf(2, n).clip(max=1000), 0.01),
    "one large pile": (0.7, lambda rng, n: np.r_[n // 2, np.ones(n - 1, int)], 0),
}


def rows_and_queries(kind, n, m, d, dtype=np.float64, seed=0):
    """Half the queries are rows, and half are held out."""
    rng = np.random.default_rng(seed)
    data = np.asarray(KINDS[kind](rng, n + m, d), np.float64)
    if dtype == np.uint8:
        data = np.clip(np.round(40 * (data - np.median(data, axis=0))) + 100, 0, 255)
    data, held_out = data.astype(dtype), rng.permutation(n + m) < m
    X, Q = data[~held_out], data[held_out]
    Q[::2] = X[rng.integers(n, size=len(Q[::2]))]
    return X, Q
