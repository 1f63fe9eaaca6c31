"""Lazy tables. After a merge or a shuffle, each run of one gives its rows in another order."""

import re
from typing import Any

# Dask's tasks whose rows come in the order in which they happen to arrive.
_SHUFFLE = re.compile("diskshuffle|p2pshuffle|hashjoinp2p|shuffle-transfer|hash-join-transfer")


def is_dask(X: Any) -> bool:
    return hasattr(type(X), "__dask_graph__")


def refuse_lazy(X: Any, name: str) -> None:
    if hasattr(type(X), "collect_schema") and hasattr(type(X), "collect"):
        raise TypeError(f"{name} is a lazy frame: pass {name}.collect()")
    if is_dask(X) and hasattr(type(X), "to_dask_array"):
        raise TypeError(
            f"{name} is a lazy Dask frame: compute the frame and take {name} from the result, or "
            "use knnrs.dask"
        )


def _shuffles(table: Any) -> set[str]:
    keys = table.__dask_graph__() if is_dask(table) else ()
    return set(filter(_SHUFFLE.search, {str(key[0]) for key in keys if isinstance(key, tuple)}))


def share_a_shuffle(X: Any, *others: Any) -> bool:
    """Whether X is shuffled along with its targets or weights. Fails if they are shuffled apart."""
    given = [table for table in others if hasattr(table, "__len__")]
    own = _shuffles(X) if given else set()
    for theirs in map(_shuffles, given):
        if bool(own) != bool(theirs) or not (own <= theirs or theirs <= own):
            raise ValueError(
                "X and its targets or weights don't come from the same merge or shuffle, so their "
                "rows may not match: pass columns of one Dask frame, or persist() the frame first"
            )
    return bool(own)


def computed(*tables: Any) -> tuple[Any, ...]:
    """X, and then its targets and weights, with any Dask arrays among them computed in one run."""
    if not any(map(is_dask, tables)):
        return tables
    import dask

    for table, name in zip(tables, ("X", "y", "sample_weight"), strict=False):
        refuse_lazy(table, name)
    share_a_shuffle(*tables)
    return tuple(dask.compute(*tables, traverse=False))
