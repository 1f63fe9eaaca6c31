"""Threads and progress bars."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import threadpoolctl

from . import _knnrs
from ._input import Array, as_count

# A flag for each row that is nobody's neighbour, and the number of those.
Hidden = tuple[Array, int]


def hiding(flags: Array) -> Hidden | None:
    return (flags, count) if (count := int(flags.sum())) else None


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


def core_options(
    n_jobs: Any, verbose: Any, total: int, hidden: Hidden | None = None
) -> AbstractContextManager[_knnrs.Options]:
    """Options for one call of the core, which has `total` queries to work through."""
    if verbose:
        return _with_bar(as_n_jobs(n_jobs), total, hidden)
    return nullcontext(_knnrs.Options(as_n_jobs(n_jobs), hidden))


@contextmanager
def _with_bar(n_jobs: int | None, total: int, hidden: Hidden | None) -> Iterator[_knnrs.Options]:
    from tqdm.auto import tqdm

    with tqdm(total=total, unit="query", desc="knnrs") as bar:
        yield _knnrs.Options(n_jobs, hidden, lambda done: bar.update(done - bar.n))
        bar.update(total - bar.n)
