"""An index's rows, in layers of falling size, so that a new row seldom means a large rebuild."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import _knnrs
from .._input import Rows
from .._metrics import Space

# Each layer is at least this many times the next. So there are few, and each row is rebuilt a
# number of times that grows with the logarithm of the whole.
_RATIO = 4
# A layer this small is quicker to rebuild than to search apart.
_SMALL = 128


class Layer(NamedTuple):
    core: _knnrs.Index
    # The rows, where the core does not keep them as an array.
    kept: Rows | None = None
    # Whatever else must live as long as the core does.
    companion: Any = None

    @property
    def size(self) -> int:
        return self.core.shape[0]

    def rows(self) -> Rows:
        return self.core.rows() if self.kept is None else self.kept


def joined(parts: Sequence[Any]) -> Any:
    """Dense or sparse rows, one part after another."""
    if len(parts) == 1:
        return parts[0]
    return (
        np.concatenate(parts) if isinstance(parts[0], np.ndarray) else _knnrs.Sparse.joined(parts)
    )


class Layers:
    """All that a search needs. It is replaced, never changed, so a search can outlast an `add`."""

    def __init__(self, space: Space, layers: Sequence[Layer]) -> None:
        self.space, self.all = space, tuple(layers)
        self.core = layers[0].core if len(layers) == 1 else self._stack(None)

    def _stack(self, rows: Rows | None) -> _knnrs.Index:
        return _knnrs.Index.stack([layer.core for layer in self.all], rows)

    def rows(self) -> Any:
        return joined([layer.rows() for layer in self.all])

    def searcher(self, queries: Rows | None) -> _knnrs.Index:
        """The core for these queries. `None` stands for the rows themselves."""
        return self._stack(self.rows()) if queries is None and len(self.all) > 1 else self.core

    def staying(self, more: int, least: int) -> int:
        """How many layers stay as they are, at `least`, when `more` rows come."""
        count = len(self.all)
        while count > least and self.all[count - 1].size < max(_RATIO * more, _SMALL):
            count -= 1
            more += self.all[count].size
        return count
