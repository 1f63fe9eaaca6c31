"""Choosing an index by name, from the data, or from a file."""

import inspect
from functools import cache
from typing import Any

from .. import _knnrs
from .._input import as_count
from .._metrics import DEFAULT_METRIC, fit_space
from .._runtime import as_n_jobs
from . import storage
from .base import INDEXES, Index
from .exact import exact_algorithm

# scikit-learn's "ball_tree" asks for exact search that copes with more columns than a k-d tree.
AUTOMATIC = ("auto", "ball_tree")


@cache
def option_names(algorithm: str) -> set[str]:
    return set(inspect.signature(INDEXES[algorithm]).parameters) - {"X", "keywords"}


def is_approximate(algorithm: str) -> bool:
    return algorithm not in AUTOMATIC and INDEXES[algorithm]._builder_class.is_approximate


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
        metric, p = options.get("metric", DEFAULT_METRIC), options.get("p", 2)
        space, X = fit_space(X, threads, metric, p, options.get("metric_params"), narrow=True)
        algorithm = exact_algorithm(space, X, as_count(k, "k"), options, threads)
        other = option_names("brute" if algorithm == "kd_tree" else "kd_tree")
        for name in (options.keys() & other) - option_names(algorithm):
            del options[name]
        options["metric"] = space
    elif not isinstance(algorithm, str) or algorithm not in INDEXES:
        names = ", ".join(map(repr, ["auto", *sorted(INDEXES.keys() - AUTOMATIC)]))
        raise ValueError(f"unknown algorithm {algorithm!r}: use one of {names}")
    elif is_approximate(algorithm):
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
        index: Index = object.__new__(INDEXES[state["algorithm"]])
        index.__setstate__(state)
        return index

    return storage.read(path, rebuild)
