"""Threads, locks, progress bars and warnings."""

import os
import sys
import threading
import warnings
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import threadpoolctl

from . import _knnrs
from ._input import as_count

_USUAL = nullcontext(_knnrs.Options(None))
_WRITERS: weakref.WeakKeyDictionary[Any, threading.RLock] = weakref.WeakKeyDictionary()
if sys.platform != "win32":
    # A child has none of the threads that hold the locks.
    os.register_at_fork(after_in_child=_WRITERS.clear)


def writing(owner: Any) -> threading.RLock:
    """The lock under which an object is changed. Readers take none: they read one frozen value."""
    return _WRITERS.get(owner) or _WRITERS.setdefault(owner, threading.RLock())


class _Controller(threadpoolctl.LibController):
    """Lets `threadpoolctl.threadpool_limits` govern our threads."""

    user_api = "knnrs"
    internal_api = "knnrs"
    filename_prefixes = ("_knnrs",)
    check_symbols = ("knnrs_get_num_threads", "knnrs_set_num_threads")

    def get_num_threads(self) -> int:
        return int(self.dynlib.knnrs_get_num_threads())

    def set_num_threads(self, num_threads: int) -> None:
        self.dynlib.knnrs_set_num_threads(num_threads)

    def get_version(self) -> str:
        return _knnrs.__version__


threadpoolctl.register(_Controller)


def as_n_jobs(n_jobs: Any) -> int | None:
    if n_jobs is None:
        return None
    if n_jobs == 0:
        raise ValueError("n_jobs=0 has no meaning: use None for every core, or 1 for one thread")
    return as_count(n_jobs, "n_jobs", -sys.maxsize)


def core_options(n_jobs: Any, verbose: Any, total: int) -> AbstractContextManager[_knnrs.Options]:
    """Options for one call of the core, which has `total` queries to work through."""
    if verbose:
        return _with_bar(as_n_jobs(n_jobs), total)
    return _USUAL if n_jobs is None else nullcontext(_knnrs.Options(as_n_jobs(n_jobs)))


@contextmanager
def _with_bar(n_jobs: int | None, total: int) -> Iterator[_knnrs.Options]:
    from tqdm.auto import tqdm

    with tqdm(total=total, unit="query", desc="knnrs") as bar:
        yield _knnrs.Options(n_jobs, lambda done: bar.update(done - bar.n))
        bar.update(total - bar.n)


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warns from the nearest caller outside this package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("knnrs."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
