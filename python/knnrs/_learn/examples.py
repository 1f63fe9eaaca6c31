"""The rows that a distance is learnt from."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .._copies import originals, row_hashes
from .._estimators.targets import as_targets, numeric_targets
from .._input import Array, Floats, Integers
from .._metrics.mixed import Columns
from .._robust import tamed
from .encoding import Encoding


def standardised(column: Array) -> tuple[Floats, float]:
    """The values winsorised, centred and scaled; and the factor that scaled them, or else 0."""
    values = tamed(column)
    values -= values[0]
    if not (size := np.abs(values).max()) > 1e-300:
        return np.zeros(len(values)), 0.0
    values /= size  # So that no square overflows.
    return (values - values.mean()) / values.std(), float(1 / (size * values.std()))


def _are_classes(y: Array) -> bool:
    """Whole numbers are classes, unless there are very many kinds of them."""
    if y.dtype.kind not in "iuf":
        return y.dtype.kind not in "mM"
    kinds = max(len(np.unique(column)) for column in y.reshape(len(y), -1).T)
    return bool(np.all(y % 1 == 0)) and kinds <= max(2, min(len(y) / 3, max(50, len(y) ** 0.5)))


def learning_targets(y: Any, count: int, target: str) -> tuple[Floats, bool]:
    """A column for each output, and whether those are numbers of classes."""
    y = as_targets(y, count, None)
    if target == "classes" or (target == "auto" and _are_classes(y)):
        codes = [np.unique(column, return_inverse=True)[1] for column in y.reshape(count, -1).T]
        return np.column_stack(codes).astype(np.float64), True
    return numeric_targets(y, count).reshape(count, -1), False


class Table(NamedTuple):
    """The training data."""

    columns: Columns
    numbers: Floats
    targets: Floats
    are_classes: bool
    weights: Floats | None = None
    groups: Integers | None = None

    def distinct(self) -> tuple[Integers, Floats]:
        """The rows that have weight and are no copies, each with the weight of its copies too.

        A copy would give its original's target away under any distance. The rows are ordered by
        their values, so that the order in which they came has no effect.
        """
        weights = np.ones(len(self.numbers)) if self.weights is None else self.weights
        if len(rows := np.flatnonzero(weights)) < 2:
            raise ValueError(
                "X has 1 sample with weight, but each row needs a neighbour: give more"
            )
        numbers = self.numbers if weights.all() else self.numbers[rows]
        totals = np.bincount(originals(numbers, self.targets[rows]), weights[rows], len(rows))
        order = np.argsort(
            row_hashes(numbers) + row_hashes(self.targets[rows] + 0.5), kind="stable"
        )
        kept = order[totals[order] > 0]
        return rows[kept], totals[kept].astype(np.float64)


class Examples(NamedTuple):
    """The distinct rows of a table, encoded. The tables are float32."""

    encoding: Encoding
    rows: Integers
    places: Array
    # Numbers of classes, or else targets that have been divided by their `units`.
    targets: Array
    units: Floats
    are_classes: bool
    weights: Floats
    # Numbered from 0. Without groups, each row is one.
    groups: Integers

    @classmethod
    def of(cls, table: Table) -> Examples:
        rows, weights = table.distinct()
        numbers, targets = table.numbers[rows], table.targets[rows]
        encoding, units = Encoding.of(table.columns, numbers), np.ones(targets.shape[1])
        if not table.are_classes:
            columns, factors = zip(*map(standardised, targets.T), strict=True)
            targets = np.column_stack(columns)
            np.divide(1, factors, units, where=np.array(factors) > 0)
        groups = np.arange(len(rows))
        if table.groups is not None:
            groups = np.unique(table.groups[rows], return_inverse=True)[1]
        if not groups.any():
            raise ValueError("groups has one group, but a row's neighbours must come from others")
        parts = encoding.places(numbers), targets.astype(np.float32), units, table.are_classes
        return cls(encoding, rows, *parts, (weights / weights.mean()).clip(1e-8), groups)
