"""The targets: whether they are classes, and how large each class is."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._copies import originals
from .._estimators.targets import as_targets, numeric_targets
from .._input import Array, Integers


def _holds_classes(y: Any, values: Array) -> bool:
    if str(getattr(y, "dtype", "")) == "category" or values.dtype.kind not in "iufO":
        return True
    if values.dtype.kind == "O" and any(isinstance(value, str) for value in values.flat):
        return True
    numbers = values.astype(np.float64)
    # Prices and ages are whole numbers too, but have more values than classes would.
    return bool((numbers % 1 == 0).all() and len(np.unique(numbers)) <= max(20, len(values) ** 0.5))


def _encoded(labels: Array) -> tuple[list[Any], Integers]:
    if labels.dtype.kind == "O":
        # Sorting only the distinct objects is many times quicker.
        try:
            classes = sorted(set(labels))
        except TypeError:
            raise ValueError("y mixes types of label: give it all text or all numbers") from None
        numbers = {label: number for number, label in enumerate(classes)}
        return classes, np.array([numbers[label] for label in labels])
    distinct, codes = np.unique(labels, return_inverse=True)
    return distinct.tolist(), codes


@dataclass(frozen=True)
class Targets:
    """Each output's numbers, which stand for its `classes` if there are any."""

    outputs: list[Array]
    classes: list[list[Any]]

    @classmethod
    def of(cls, y: Any, rows: int, task: str | None) -> Targets:
        try:
            values = as_targets(y, rows, None).reshape(rows, -1)
            if values.dtype.kind == "O" and any(value is None for value in values.flat):
                raise ValueError("it has missing values")
            if task == "regression" or (task is None and not _holds_classes(y, values)):
                return cls(list(numeric_targets(values, rows).T), [])
        except (TypeError, ValueError) as error:  # Not all of scikit-learn's messages name y.
            wanted = "number" if task == "regression" else "label or number"
            raise ValueError(f"y must have a {wanted} for each row of X: {error}") from None
        classes, codes = zip(*map(_encoded, values.T), strict=True)
        return cls(list(codes), list(classes))

    @property
    def task(self) -> str:
        return "classification" if self.classes else "regression"

    def rare_classes(self, k: int) -> dict[Any, int]:
        """The size of each class of fewer than `k` rows, smallest first."""
        sizes = {
            (output, label) if len(self.classes) > 1 else label: int(size)
            for output, classes in enumerate(self.classes)
            for label, size in zip(classes, np.bincount(self.outputs[output]), strict=True)
            if size < k
        }
        return dict(sorted(sizes.items(), key=lambda item: item[1]))

    def without_copies(self, table: Any) -> Integers:
        """The rows to score on. A copy would give its original's target away."""
        return np.unique(originals(table, np.column_stack(self.outputs)))

    @property
    def is_imbalanced(self) -> bool:
        """Whether some class has at least three times the rows of another."""
        sizes = map(np.bincount, self.outputs if self.classes else ())
        return any(size.max() >= 3 * size.min() for size in sizes)

    def part(self, numbers: Integers) -> Targets:
        return replace(self, outputs=[values[numbers] for values in self.outputs])
