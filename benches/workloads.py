"""Named sets of rows and queries, synthetic and real."""

import numpy as np
import public_data


def _far_clusters(rng, n, d):
    return 1000 * rng.standard_normal((20, d))[rng.integers(20, size=n)] + rng.normal(size=(n, d))


SYNTHETIC = {
    "normal": lambda rng, n, d: rng.standard_normal((n, d)),
    "uniform": lambda rng, n, d: rng.random((n, d)),
    "student-t": lambda rng, n, d: rng.standard_t(2, (n, d)),
    "cauchy": lambda rng, n, d: rng.standard_cauchy((n, d)),
    "lognormal": lambda rng, n, d: rng.lognormal(0, 1.5, (n, d)),
    "scales": lambda rng, n, d: rng.standard_normal((n, d)) * 10.0 ** rng.uniform(-4, 4, d),
    "one-wide-column": lambda rng, n, d: rng.standard_normal((n, d)) * np.r_[1e4, np.ones(d - 1)],
    "far-clusters": _far_clusters,
    "binary": lambda rng, n, d: rng.random((n, d)) < 0.05,
    "coins": lambda rng, n, d: rng.random((n, d)) < 0.5,
    "one-hot": lambda rng, n, d: np.eye(d)[rng.integers(d, size=n)],
    "identical": lambda rng, n, d: np.ones((n, d)),
    "walk": lambda rng, n, d: rng.standard_normal((n, d)).cumsum(axis=0),
    "grid": lambda rng, n, d: rng.integers(16, size=(n, d)),
    "line": lambda rng, n, d: np.sort(rng.random((n, 1)), axis=0) * rng.standard_normal(d),
    "curve": lambda rng, n, d: np.sin(rng.random((n, 1)) * rng.uniform(1, 9, d) + rng.random(d)),
}


def standardised(X):
    return (X - X.mean(axis=0)) / np.where(X.std(axis=0) > 0, X.std(axis=0), 1)


REAL = {
    "fashion": lambda: public_data.fashion_mnist()[0],
    "fashion-standardised": lambda: standardised(public_data.fashion_mnist()[0].astype("f4")),
    "gloss": lambda: public_data.gloss_embeddings()[0],
    "minilm": public_data.minilm_tokens,
    "descriptors": public_data.photo_descriptors,
    "histograms": lambda: public_data.grey_histograms()[0],
    "letter": lambda: public_data.letter()[0],
    "shuttle": lambda: public_data.shuttle()[0],
    "diamonds": lambda: public_data.diamonds()[0],
    "cities": public_data.cities,
    "motorcycle": public_data.motorcycle,
}


def load(name, dtype, queries, shuffled=False):
    """Rows and held-out queries. A synthetic set is named with its shape: "normal 1000x8".

    With `queries=None` the rows are their own queries.
    """
    rng = np.random.default_rng(0)
    if name in REAL:
        data = REAL[name]()
    else:
        kind, shape = name.split()
        n, d = map(int, shape.split("x"))
        data = SYNTHETIC[kind](rng, n + (queries or 0), d)
    data = np.ascontiguousarray(rng.permutation(data) if shuffled else data, dtype)
    if queries is None:
        return data, data
    held_out = np.zeros(len(data), bool)
    held_out[rng.choice(len(data), queries, replace=False)] = True
    return data[~held_out], data[held_out]
