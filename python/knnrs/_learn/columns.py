"""Reading a raw table as numbers, with only those categories that something can be learnt about."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from .._input import Floats, check_length
from .._input.cells import are_booleans
from .._metrics.mixed import UNSEEN, Column, Columns
from .._runtime import warn

# The commonest categories of a column that are told apart.
_MOST_LEVELS = 4096
_NUMBER_OR_DATE = re.compile(r"\s*([-+]?\d*[.,]\d+([eE][-+]?\d+)?\s*$|\d{4}-\d\d-\d\d)")


def column_name(columns: Columns, number: int) -> Any:
    return number if columns.names is None else columns.names[number]


def _is_mistyped(levels: list[Any]) -> bool:
    """Whether these many categories look like numbers or dates."""
    some = levels[:200]
    alike = [isinstance(one, float) or bool(_NUMBER_OR_DATE.match(str(one))) for one in some]
    return len(some) > 32 and sum(alike) > 0.8 * len(some)


def _common_levels(column: Column, numbers: Floats) -> Column:
    """Renumbers a column's categories. Those that are rare then count as unseen."""
    present = ~np.isnan(numbers) & (numbers != UNSEEN)
    counts = np.bincount(codes := numbers[present].astype(np.intp), minlength=len(column.levels))
    # In an order that does not depend on that of the rows.
    ranked = sorted(
        np.flatnonzero(counts > 1), key=lambda at: (-counts[at], repr(column.levels[at]))
    )
    kept, renumbered = ranked[:_MOST_LEVELS], np.full(len(counts), UNSEEN)
    renumbered[kept] = np.arange(len(kept))
    numbers[present] = renumbered[codes]
    return replace(column, levels=[column.levels[at] for at in kept])


def _plainer(column: Column) -> Column:
    """Booleans are numbers, and dates are counted from 1970, as the calendar's cycles are."""
    if column.kind == "category" and are_booleans(column.levels):
        return Column("number")
    return replace(column, origin=0) if column.kind == "date" else column


def read_table(X: Any) -> tuple[Columns, Floats]:
    """How to make numbers of a table's cells, and those numbers."""
    columns = Columns.of(X, "X")
    each = list(map(_plainer, columns.columns))
    numbers = replace(columns, columns=each).encode(X, "X")
    check_length(numbers)
    for at in (at for at, column in enumerate(each) if column.kind == "category"):
        if _is_mistyped(each[at].levels):
            warn(
                f"column {column_name(columns, at)!r} holds numbers or dates as text, so they "
                "count as unrelated categories: convert it, as with pandas.to_numeric"
            )
        each[at] = _common_levels(each[at], numbers[:, at])
    return replace(columns, columns=each), numbers
