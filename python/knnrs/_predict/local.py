"""A weighted polynomial round each query."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .. import _knnrs
from .._input import Array, Floats, Integers
from .._metrics import Space
from .._metrics.mixed import UNSEEN
from .contributions import Contributions
from .source import Search, Source
from .weighting import Nearest, Weighting, Weights, checked_weights, warn_of_no_voter


def _units(rows: Array) -> Floats:
    """For each column, a power of two near its typical spread."""
    sample = np.sort(np.nan_to_num(rows[:: len(rows) // 256 + 1].astype(np.float64)), axis=0)
    quarter = len(sample) // 4
    middle, whole = sample[-1 - quarter] - sample[quarter], sample[-1] - sample[0]
    exponents = np.frexp(np.where(middle > 0, middle, whole))[1]
    return np.asarray(np.ldexp(1.0, exponents.clip(-1000, 1000)))


def _ascending(values: Array) -> Array:
    """A stable argsort. The unstable one is far quicker, and the same where nothing ties."""
    order = np.argsort(values)
    return order if np.diff(values[order]).all() else np.argsort(values, kind="stable")


def _robustness(targets: Floats, fits: Floats, scale: Floats) -> Floats:
    """Cleveland's weights for each output. `scale` is updated from the round before."""
    residuals, sizes = np.abs(targets - fits), np.abs(targets)
    is_real = residuals > 1e-12 * np.maximum(sizes, np.median(sizes, axis=0))
    for output, column in enumerate(residuals.T):
        real = column[is_real[:, output]]
        if 2 * len(real) > len(column):
            scale[output] = np.median(column)
        elif len(real):
            # Most rows fit exactly, so the median is 0, and would leave the others no weight.
            scale[output] = min(scale[output], np.median(real))
    return np.asarray((1 - np.minimum(residuals / (6 * scale), 1) ** 2) ** 2)


def _coordinates(space: Space, rows: Any) -> Array:
    """What the polynomial is fitted to. Categories without an order take no part."""
    if not space.has_coordinates:
        return np.zeros((len(rows), 1))
    if space.columns:
        return np.where(space.columns.kinds("category") | (rows == UNSEEN), np.nan, rows)
    return np.asarray(rows)


class LocalTable(NamedTuple):
    """The training data, as the fits read it."""

    # On one column a neighbourhood is a run of the sorted rows, which needs no search. Then this is
    # the ascending order of the rows that have weight, and the tables hold those rows in it.
    order: Array | None
    rows: Array
    targets: Floats
    row_weights: Floats | None
    units: Floats
    # Of one row's targets, as they were given.
    target_shape: tuple[int, ...]
    robustness: Floats | None = None

    @classmethod
    def of(cls, source: Source, y: Floats, weights: Floats | None, may_sort: bool) -> LocalTable:
        order, rows = None, _coordinates(space := source.space, source.rows())
        if may_sort and rows.shape[1] == 1 and space.spec.is_plain_norm and not space.is_sparse:
            counted = source.candidates()
            order = counted[_ascending(rows[counted, 0])]
            rows = rows[order].astype(np.float64)
        kept = slice(None) if order is None else order
        targets, weights = y.reshape(len(y), -1)[kept], None if weights is None else weights[kept]
        return cls(order, rows, targets, weights, _units(rows), y.shape[1:])

    def by_row(self, values: Any, count: int, fill: float) -> Any:
        """One of the tables with all `count` rows, in their own order."""
        if self.order is None or values is None:
            return values
        spread = np.full((count, *values.shape[1:]), fill, values.dtype)
        spread[self.order] = values
        return spread

    def unsorted(self, count: int) -> LocalTable:
        names = "rows", "targets", "row_weights", "robustness"
        tables: Any = {name: self.by_row(getattr(self, name), count, 0) for name in names}
        return self._replace(order=None, **tables)

    def counted(self, source: Source) -> Array:
        """The places in the tables of the rows that can be neighbours."""
        return source.candidates() if self.order is None else np.arange(len(self.order))


@dataclass(frozen=True)
class LocalFit:
    table: LocalTable
    # The size of a neighbourhood, or `None` if the bandwidth sets it.
    k: int | None
    kernel: Weights
    bandwidth: float | None
    degree: int
    ridge: float
    extrapolate: bool
    solver: str

    def _called_weights(self, distances: Floats) -> Floats:
        kernel: Any = self.kernel
        table, starts = distances[None], np.array([0, len(distances)])
        return checked_weights(kernel(table.copy()), table, starts, False)

    def _table_for(self, found: Search) -> LocalTable:
        """Sorted rows can't be filtered, so a search that does that gets them unsorted."""
        order, drops_groups = self.table.order, found.leaves_out and found.source.groups is not None
        if order is not None and (drops_groups or found.n_candidates < len(order)):
            return self.table.unsorted(found.n_rows)
        return self.table

    def _run(self, found: Search, extra: str) -> Any:
        table, k, queries, source = self._table_for(found), self.k, found.queries, found.source
        weighting = Weighting(Nearest(k), self.kernel, self.bandwidth, table.row_weights).core
        custom = self._called_weights if callable(self.kernel) else None
        parts = {**table._asdict(), **vars(self), "weighting": weighting, "custom": custom}
        model = _knnrs.LocalModel({**parts, "extra": extra})
        if table.order is not None:
            places = np.asarray(source.rows() if queries is None else queries, np.float64)
            own = None
            if queries is None:
                own = table.by_row(np.arange(len(table.order), dtype=np.int64), found.n_rows, -1)
            with found.options() as options:
                return model.predict_on_line(places, k, own, options)
        radii = None if k else weighting.radii(np.nan_to_num(found.nearest(1)[0]))
        points = table.rows if queries is None else _coordinates(source.space, queries)
        with found.options() as options:
            return model.predict((found.core, queries, k, radii), points, options)

    def fits(self, found: Search, extra: str = "nothing") -> Floats:
        """For each query and output, the value and then the `extra`: "std" or "slopes"."""
        fits: Floats = self._run(found, extra)
        if (lonely := np.isnan(fits[:, 0, 0])).any():
            warn_of_no_voter(lonely.sum(), "mean")
            fits[lonely, :, 1:] = 0 if extra == "slopes" else np.nan
            fits[lonely, :, 0] = np.average(self.table.targets, 0, self.table.row_weights)
        return fits

    def values(self, found: Search) -> Floats:
        return np.reshape(self.fits(found), (len(found), *self.table.target_shape))

    def contributions(self, found: Search) -> Contributions:
        lists, order = (
            Contributions(*self._run(found, "contributions")),
            self._table_for(found).order,
        )
        return lists if order is None else lists._replace(rows=order[lists.rows])

    def explained(self, found: Search, rows: Integers) -> tuple[Any, Floats]:
        """The first query's prediction, and the targets of some rows."""
        targets = self.table.by_row(self.table.targets, found.n_rows, 0)[rows]
        return self.values(found)[0], targets.reshape(len(rows), *self.table.target_shape)

    @property
    def n_outputs(self) -> int:
        return int(self.table.targets.shape[1])

    # Each output is shrunk, and has its outliers discounted, in a way of its own.
    shares_weights = False

    def of_output(self, output: int) -> LocalFit:
        table, robustness = self.table, self.table.robustness
        robustness = None if robustness is None else robustness[:, [output]]
        own = {"targets": table.targets[:, [output]], "robustness": robustness, "target_shape": ()}
        return replace(self, table=table._replace(**own))  # type: ignore[arg-type]

    def robust_table(self, source: Source, iterations: int) -> LocalTable:
        """The table with the robustness weights of so many rounds."""
        table, counted = self.table, self.table.counted(source)
        rows = source.index_.data if table.order is None else table.rows
        found, own = source.search(source.space.restore(rows[counted])), table.targets[counted]
        scale = np.full(own.shape[1], np.inf)
        for _ in range(iterations):
            fits, weights = replace(self, table=table).fits(found), np.ones_like(table.targets)
            weights[counted] = _robustness(own, fits[:, :, 0], scale)
            table = table._replace(robustness=weights)
        return table
