"""A table's columns as features, whose values are places among a few knots.

A number's knots are its quantiles. It is placed between two of them, and clipped to the outer ones,
so its unit and its wild values don't matter. A category, and a gap, has a knot to itself. A date
gives a feature for the time itself, and for each cycle of the calendar that the rows go through.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np

from .._input import Array, Floats
from .._metrics.mixed import UNSEEN, Column, Columns
from .._robust import fences

_DAY = 86_400
# Each cycle's length, and the step that it is counted in, in seconds.
_CYCLES = {"hour": (_DAY, 3600), "weekday": (7 * _DAY, _DAY), "season": (365.2425 * _DAY, _DAY)}
_MOST_STEPS = 32


def _knots(values: Floats, steps: int) -> Floats:
    """For finite values, in ascending order."""
    distinct = values[np.diff(values, prepend=-np.inf) > 0]
    if len(distinct) <= steps + 1:
        return distinct

    def quantiles(ascending: Floats, count: int) -> Floats:
        return np.asarray(ascending[np.linspace(0, len(ascending) - 1, count).round().astype(int)])

    knots = np.unique(quantiles(values, steps + 1))
    if len(knots) <= steps / 2:  # A few values take up most of the rows.
        knots = np.union1d(knots, quantiles(distinct, steps + 2 - len(knots)))
    # The ends of the ordinary values, which would otherwise share a step with a wild one.
    low, high = fences(values)
    return np.union1d(knots, distinct[(distinct >= low) & (distinct <= high)][[0, -1]])


class Feature(NamedTuple):
    column: int
    # "category", "number", "ordered", or one of the calendar's cycles.
    kind: str
    # Empty for categories, where place 0 is that of all the rare and unseen ones.
    knots: Floats
    size: int
    # The place of a missing value.
    gap: float

    @classmethod
    def of(cls, column: int, kind: str, numbers: Floats) -> Feature:
        feature = cls(column, kind, np.empty(0), 1, 0)
        values = feature.values(numbers)
        has_gaps = bool(np.isnan(values).sum() > 1)
        if kind == "category":
            levels = 2 + int(np.nan_to_num(values, nan=-1).max(initial=-1))
            return feature._replace(size=levels + has_gaps, gap=levels * has_gaps)
        if not len(finite := np.sort(values[np.isfinite(values)])):
            return feature
        knots = _knots(finite, int(np.clip(2 * len(numbers) ** (1 / 3), 2, _MOST_STEPS)))
        middle = np.interp(finite[len(finite) // 2], knots, np.arange(len(knots)))
        gap = len(knots) if has_gaps else float(middle)
        return feature._replace(knots=knots, size=len(knots) + has_gaps, gap=gap)

    def values(self, numbers: Floats) -> Floats:
        if self.kind in _CYCLES:
            length, step = _CYCLES[self.kind]
            return np.asarray(numbers % length // step)
        return np.where(numbers == UNSEEN, np.nan, numbers) if self.kind == "ordered" else numbers

    def places(self, numbers: Floats) -> Floats:
        values = self.values(numbers)
        if len(self.knots):
            places = np.interp(values, self.knots, np.arange(len(self.knots), dtype=np.float64))
        else:
            places = np.where((values >= 0) & (values < (self.gap or self.size) - 1), values + 1, 0)
        places[np.isnan(values)] = self.gap
        return np.asarray(places)


def _kinds(column: Column, numbers: Floats) -> Iterator[str]:
    yield column.kind if column.kind in ("category", "ordered") else "number"
    if column.kind == "date" and len(times := numbers[~np.isnan(numbers)]):
        yield from (name for name, (length, _) in _CYCLES.items() if np.ptp(times) > 1.5 * length)


@dataclass(frozen=True)
class Encoding:
    columns: Columns
    # By column. A column that never varies has none.
    features: list[Feature]

    @classmethod
    def of(cls, columns: Columns, numbers: Floats) -> Encoding:
        features = []
        for at, column in enumerate(columns.columns):
            own = np.ascontiguousarray(numbers[:, at])
            each = (Feature.of(at, kind, own) for kind in _kinds(column, own))
            features += [one for one in each if one.size > 1 and np.ptp(one.places(own)) > 0]
        if not features:
            raise ValueError(
                "X has no usable column: each is constant or empty, or holds text that never "
                "repeats, such as ids or sentences. Make numbers of free text, as with an embedding"
            )
        return cls(columns, features)

    def places(self, numbers: Floats) -> Array:
        """Rows by features, in float32."""
        places = np.empty((len(numbers), len(self.features)), np.float32)
        # In blocks that stay in the cache while their columns are read.
        for start in range(0, len(numbers), step := max(2048, 2**17 // numbers.shape[1])):
            block = numbers[start : start + step]
            for out, feature in zip(places[start : start + step].T, self.features, strict=True):
                out[:] = feature.places(block[:, feature.column])
        return places

    @property
    def owners(self) -> Array:
        """The column of each feature."""
        return np.array([feature.column for feature in self.features])

    def state(self) -> dict[str, Any]:
        return {**asdict(self.columns), "features": [one._asdict() for one in self.features]}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Encoding:
        columns = Columns(state["names"], [Column(**each) for each in state["columns"]])
        return cls(columns, [Feature(**each) for each in state["features"]])
