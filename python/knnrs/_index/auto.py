"""Choosing an index by name, from the data, or from a file."""

from __future__ import annotations

import inspect
from typing import Any

from .. import _knnrs
from .._input import as_count
from .._metrics import DEFAULT_METRIC, Space, fit_space
from .._runtime import as_n_jobs
from . import storage
from .ball_tree import BallTree, prefers_tree
from .base import Index
from .brute import BruteForce
from .forest import KDForest
from .kd_tree import KDTree
from .lsh import LSH

INDEXES: dict[str, type[Index]] = {
    "brute": BruteForce,
    "kd_tree": KDTree,
    "kd_forest": KDForest,
    "lsh": LSH,
}
APPROXIMATE = ("kd_forest", "lsh")
# scikit-learn's "ball_tree" asks for exact search that copes with more columns than a k-d tree.
AUTOMATIC = ("auto", "ball_tree")
OPTIONS = {
    name: set(inspect.signature(kind).parameters) - {"X", "keywords"}
    for name, kind in INDEXES.items()
}


def _choose(
    space: Space, rows: Any, k: int, options: dict[str, Any], threads: _knnrs.Options
) -> str:
    for name, algorithm in [("eps", "kd_tree"), ("max_leaves", "kd_tree"), ("recall", "lsh")]:
        if options.get(name):
            raise ValueError(f"algorithm='auto' is exact: for {name}, use algorithm={algorithm!r}")
    if options.get("boxsize") is not None:
        return "kd_tree"
    return (
        "kd_tree"
        if options.get("copy", True) and prefers_tree(space, rows, k, threads)
        else "brute"
    )


def build_index(X: Any, algorithm: str = "auto", *, k: int = 10, **options: Any) -> Index:
    """Build an index by name, or the exact index that suits the data.

    Parameters
    ----------
    X : array-like of shape (n, d)
    algorithm : {"auto", "brute", "kd_tree", "kd_forest", "lsh"}, default="auto"
        "auto" measures on a sample how well a tree prunes this data, and is always exact.
    k : int, default=10
        The number of neighbours to plan or tune for. Queries may ask for any number.
    **options
        Passed to the index. Under "auto", an option of just one index applies if that is chosen.

    Examples
    --------
    >>> import knnrs, numpy as np
    >>> knnrs.build_index(np.random.default_rng(0).random((10_000, 3)))
    KDTree(10000 rows, 3 columns, metric='euclidean')
    """
    if algorithm in AUTOMATIC:
        threads = _knnrs.Options(as_n_jobs(options.get("n_jobs")))
        metric = (
            options.get("metric", DEFAULT_METRIC),
            options.get("p", 2),
            options.get("metric_params"),
        )
        space, X = fit_space(X, *metric, threads)
        algorithm, options["metric"] = _choose(space, X, as_count(k, "k"), options, threads), space
        foreign = (OPTIONS["brute"] | OPTIONS["kd_tree"]) - OPTIONS[algorithm]
        options = {name: value for name, value in options.items() if name not in foreign}
    elif not isinstance(algorithm, str) or algorithm not in INDEXES:
        names = ", ".join(map(repr, ["auto", *INDEXES]))
        raise ValueError(f"unknown algorithm {algorithm!r}: use one of {names}")
    if algorithm in APPROXIMATE:
        options["k"] = k
    return INDEXES[algorithm](X, **options)  # type: ignore[call-arg]


def load(path: storage.FilePath) -> Index:
    """Read an index that `index.save` wrote. It answers as the saved one did.

    No code is run from the file. One that is cut, corrupt or of a newer format is a `ValueError`.

    Examples
    --------
    >>> import knnrs, pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     knnrs.KDTree([[0, 0], [3, 4]]).save(pathlib.Path(folder, "index.npz"))
    ...     knnrs.load(pathlib.Path(folder, "index.npz"))
    KDTree(2 rows, 2 columns, metric='euclidean')
    """

    def rebuild(state: dict[str, Any]) -> Index:
        index: Index = object.__new__({**INDEXES, "ball_tree": BallTree}[state["algorithm"]])
        index.__setstate__(state)
        return index

    return storage.read(path, rebuild)
