"""A raw table as plain numeric columns, each of which can be given a scale."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._input import Array, Floats
from .._metrics.mixed import Column
from .columns import column_name
from .encoding import Encoding, Feature

# The commonest categories of a column that get an indicator.
_MOST_INDICATORS = 32


class Part(NamedTuple):
    # Its place in the encoding.
    feature: int
    # The place that it is the indicator of, or `None` if it is the feature's value.
    place: int | None
    # What stands in for a missing value.
    fill: float = 0.0
    scale: float = 1.0


def _parts(number: int, feature: Feature, numbers: Floats) -> list[Part]:
    has_gap = feature.gap > 0 and feature.gap >= len(feature.knots)
    flags = [Part(number, int(feature.gap))] * has_gap
    if not len(feature.knots):
        levels = range(1, min(feature.size - has_gap, 1 + _MOST_INDICATORS))
        return [Part(number, place) for place in levels] + flags
    values = feature.values(numbers)
    return [Part(number, None, float(np.median(values[np.isfinite(values)]))), *flags]


@dataclass(frozen=True)
class LinearParts:
    """A number stays one column. Each category, and each column's gaps, get an indicator."""

    encoding: Encoding
    parts: list[Part]

    @classmethod
    def of(cls, encoding: Encoding, numbers: Floats) -> LinearParts:
        each = (_parts(at, one, numbers[:, one.column]) for at, one in enumerate(encoding.features))
        return cls(encoding, [part for parts in each for part in parts])

    def _feature(self, part: Part) -> Feature:
        return self.encoding.features[part.feature]

    @property
    def owners(self) -> Array:
        """The column of each part."""
        return np.array([self._feature(part).column for part in self.parts])

    @property
    def are_columns(self) -> bool:
        """Whether each part is just a column of numbers."""
        columns = (self.encoding.columns.columns[column] for column in self.owners)
        each = zip(columns, self.parts, strict=True)
        return all(column == Column("number") and part.place is None for column, part in each)

    def values(self, part: Part, numbers: Floats) -> Floats:
        feature = self._feature(part)
        if part.place is not None:
            return np.asarray(feature.places(numbers[:, feature.column]) == part.place, np.float64)
        values = feature.values(numbers[:, feature.column])
        if np.isfinite(values).all():
            return values
        values = np.where(np.isnan(values), part.fill, values)
        if len(bad := np.flatnonzero(~np.isfinite(values))):
            where = f"row {bad[0]}, column {column_name(self.encoding.columns, feature.column)!r}"
            what = "NaN" if np.isnan(values[bad[0]]) else "infinity"
            raise ValueError(f"X contains {what} at {where}, which can't be scaled: replace it")
        return values

    def name(self, part: Part, names: Any) -> str:
        """Given the names of the columns."""
        feature = self._feature(part)
        name = str(names[feature.column])
        name += "" if feature.kind in ("number", "category", "ordered") else f" {feature.kind}"
        if part.place is None or part.place == feature.gap:
            return name if part.place is None else f"{name} missing"
        return f"{name}={self.encoding.columns.columns[feature.column].levels[part.place - 1]}"

    def state(self) -> dict[str, Any]:
        return {"encoding": self.encoding.state(), "parts": [part._asdict() for part in self.parts]}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> LinearParts:
        return cls(Encoding.from_state(state["encoding"]), [Part(**own) for own in state["parts"]])
