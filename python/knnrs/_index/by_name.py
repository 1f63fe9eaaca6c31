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
    X : array-like of shape (n, d), or None
        `None` makes an empty index, which needs `n_columns` and may have a `dtype`.
    algorithm : {"auto", "brute", "kd_tree", "kd_forest", "lsh"}, default="auto"
        "auto" measures on a sample how well a tree prunes this data, and is always exact.
    k : int, default=10
        The number of neighbours to plan or tune for. Queries may ask for any number.
    **options
        Passed to the index, such as `metric`, `ids` and `attributes`: see `BruteForce`. Under
        "auto", an option of just one index applies if that is chosen.

    Examples
    --------
    >>> import knnrs, numpy as np
    >>> knnrs.build_index(np.random.default_rng(0).random((10_000, 3)))
    KDTree(10000 rows, 3 columns, metric='euclidean')
    """
    if algorithm in AUTOMATIC:
        threads = _knnrs.Options(as_n_jobs(options.get("n_jobs")))
        metric, p = options.get("metric", DEFAULT_METRIC), options.get("p", 2)
        space = None
        if X is not None:
            space, X = fit_space(X, threads, metric, p, options.get("metric_params"), narrow=True)
            options["metric"] = space
        algorithm = exact_algorithm(space, X, as_count(k, "k"), options, threads)
        for name in options.keys() - option_names(algorithm):
            if name in option_names("brute") or name in option_names("kd_tree"):
                del options[name]
    elif not isinstance(algorithm, str) or algorithm not in INDEXES:
        names = ", ".join(map(repr, ["auto", *sorted(INDEXES.keys() - AUTOMATIC)]))
        raise ValueError(f"unknown algorithm {algorithm!r}: use one of {names}")
    elif is_approximate(algorithm):
        options["k"] = k
    return INDEXES[algorithm](X, **options)  # type: ignore[call-arg]


def load(path: storage.File, mmap: bool = False, n_jobs: int | None = None) -> Index:
    """Read an index that `index.save` wrote. It answers as the saved one did.

    No code is run from the file. One that is cut, corrupt or of a newer format is a `ValueError`.

    Parameters
    ----------
    path : str, path or binary file object
    mmap : bool, default=False
        Map the file, rather than read it. The index is ready at once, and processes that map one
        file share its memory. It can still gain and lose rows, and the file is never written to.
    n_jobs : int, optional
        Replaces the number of threads that the index was built with.

    Examples
    --------
    >>> import knnrs, pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     knnrs.KDTree([[0, 0], [3, 4]]).save(pathlib.Path(folder, "index.npz"))
    ...     knnrs.load(pathlib.Path(folder, "index.npz"))
    KDTree(2 rows, 2 columns, metric='euclidean')
    """

    threads = {} if n_jobs is None else {"n_jobs": as_n_jobs(n_jobs)}

    def rebuild(reading: storage.Reading) -> Index:
        state = reading.state()
        index: Index = object.__new__(INDEXES[state["algorithm"]])
        index.__setstate__({**state, "params": {**state["params"], **threads}}, reading)
        return index

    return storage.read(path, bool(mmap), rebuild)
