"""Which columns a Gower distance is made of."""

from typing import Any

import numpy as np

from .._input import Integers
from .data import Data

# The cells compared at once, which bounds time and memory for a wide table or a large k.
_MOST_CELLS = 1_000_000


def column_shares(data: Data, queries: Integers, rows: Integers) -> dict[Any, float] | None:
    """Each column's share of the distances from each query to its `rows`, largest first."""
    if not data.space.columns:
        return None
    pairs = np.column_stack([queries.repeat(rows.shape[1]), rows.ravel()])
    if len(pairs) > (most := max(_MOST_CELLS // data.rows.shape[1], 200)):
        pairs = np.random.default_rng(0).choice(pairs, most, replace=False)
    sums = data.space.gower_terms(*data.table[pairs.T]).sum(axis=0)
    shares = sums / (sums.sum() or 1)
    order = np.argsort(-shares, kind="stable").tolist()
    return {data.name_of(column): float(shares[column]) for column in order}


def heavy_columns(near: dict[Any, float], far: dict[Any, float]) -> dict[Any, float]:
    """The few columns that make up most of the distances to neighbours, if there are such."""
    varying = sum(share > 0 for share in far.values())
    # Where neighbours match on every category, the numbers make up all that is left, and yet the
    # categories chose those neighbours. So a column must weigh between random rows too.
    heavy = {
        name: share
        for name, share in near.items()
        if share * varying >= 1.5 and far[name] * varying >= 1
    }
    return heavy if len(heavy) <= varying / 2 and sum(heavy.values()) >= 0.6 else {}
