"""A metric that has seen its training rows."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from .. import _knnrs
from .._input import (
    Floats,
    Rows,
    as_array,
    as_packed_bits,
    as_real,
    as_rows,
    check_length,
    is_sparse,
    refuse_lazy,
)
from .._input.names import check_names, column_names
from .._input.precision import check_integers
from .._knnrs import Options
from .._sparse import as_dense, as_sparse_rows
from .mixed import Column, Columns
from .spec import MetricSpec
from .statistics import Frequencies, Ranges, Spread, whitening


def _table(params: Mapping[str, Any], name: str, shape: tuple[int, ...]) -> Floats:
    try:
        table = as_array(params[name], name).astype(np.float64)
    except (TypeError, ValueError):
        raise TypeError(f"{name} must be an array of numbers, not {params[name]!r}") from None
    if table.shape != shape:
        raise ValueError(f"{name} must have the shape {shape}, as X asks, not {table.shape}")
    if not np.isfinite(table).all() or (table.ndim == 1 and table.min() < 0):
        raise ValueError(f"{name} must be finite" + (", and 0 or more" if table.ndim == 1 else ""))
    return table


@dataclass
class Space:
    """Converts rows for the core, and makes the core's metric.

    Given to an index as its `metric`, it says that the rows have been converted already.
    """

    spec: MetricSpec
    is_sparse: bool
    # For "gower" alone.
    columns: Columns | None = None
    learnt: dict[str, Any] = field(default_factory=dict)
    # The labels of the training rows' columns, if they had any.
    names: list[Any] | None = None

    @classmethod
    def of(cls, spec: MetricSpec, X: Any, name: str = "X") -> Space:
        """The space for rows like these, before it has learnt from them."""
        if type(X) is np.ndarray and not spec.traits.learns:
            return cls(spec.in_order_of(None), False)
        if is_sparse(X) and not spec.takes_sparse:
            raise ValueError(
                f"Metric {spec.given['metric']!r} not valid for sparse input: use one of "
                f"VALID_METRICS_SPARSE['brute'] without weights, or pass {name}.toarray()"
            )
        refuse_lazy(X, name)
        columns, names = Columns.of(X, name) if spec.traits.takes_mixed else None, column_names(X)
        keeps_sparse = is_sparse(X) or not spec.traits.takes_dense
        return cls(spec.in_order_of(names), keeps_sparse, columns, {}, names)

    def state(self) -> dict[str, Any]:
        """Plain values, bar a function of the user's."""
        columns = self.columns and asdict(self.columns)
        are_plain = all(isinstance(name, str | int | float) for name in self.names or ())
        return {
            **self.spec.given,
            "names": self.names if are_plain else None,
            "sparse": self.is_sparse,
            "columns": columns,
            "learnt": self.learnt,
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Space:
        spec = MetricSpec(state["metric"], state["p"], state["metric_params"])
        table = state["columns"]
        columns = table and Columns(table["names"], [Column(**each) for each in table["columns"]])
        return cls(spec, bool(state["sparse"]), columns, dict(state["learnt"]), state.get("names"))

    def widened(self, X: Any) -> Space:
        """The space with the categories of some more rows."""
        known = self.columns
        return replace(self, columns=known + Columns.of(X, "X", known)) if known else self

    def narrowed(self, rows: Any) -> tuple[Space, Any]:
        """The space without the categories that these rows lack, and the rows under that."""
        if not self.columns:
            return self, rows
        columns, rows = self.columns.narrowed(rows)
        return replace(self, columns=columns), rows

    @property
    def counts_terms(self) -> bool:
        """Whether what is learnt are counts, which can follow each change of the rows."""
        return self.spec.traits.learns == "frequencies"

    @property
    def least_width(self) -> int:
        """Where the vocabulary may grow, its size when the index was first built."""
        return int(self.learnt.get("width", 0))

    @property
    def is_graph(self) -> bool:
        """Whether the rows are distances, of which only some are known."""
        return self.is_sparse and self.spec.is_precomputed

    @property
    def has_coordinates(self) -> bool:
        return not (self.is_sparse or self.spec.is_precomputed)

    @property
    def takes_arrays(self) -> bool:
        """Whether an array of floats needs no conversion."""
        is_marked = "missing_values" in self.spec.params
        return not (self.is_sparse or self.columns or is_marked or self.spec.is_packed)

    def encode(self, X: Any, name: str, options: Options) -> Rows:
        """Rows as the core takes them: sparse if the training rows are."""
        if self.names is not None and type(X) is not np.ndarray:
            refuse_lazy(X, name)
            check_names(column_names(X), self.names, name)
        return self._convert(X, name, options)

    def _convert(self, X: Any, name: str, options: Options) -> Rows:
        if type(X) is np.ndarray and self.takes_arrays:
            return as_rows(X, name)
        if self.spec.is_precomputed:
            return as_sparse_rows(X, name, options, True) if is_sparse(X) else as_rows(X, name)
        if self.is_sparse:
            return as_sparse_rows(X, name, options)
        if is_sparse(X):
            X = as_dense(X, name)
        if self.columns:
            return self.columns.encode(X, name)
        if self.spec.is_packed:
            return as_packed_bits(X, name)
        rows, mark = as_rows(X, name), self.spec.params.get("missing_values", math.nan)
        if self.spec.traits.takes_missing and not math.isnan(as_real(mark, "missing_values")):
            return np.where(rows == mark, np.float32(np.nan), rows)
        return rows

    def encode_stored(
        self, X: Any, options: Options, earlier: Any = None, name: str = "X", narrow: bool = False
    ) -> Rows:
        """The same for rows to store, after any that the function `earlier` gives. With `narrow`,
        float16 and int8 stay as they are."""
        if narrow and self.takes_arrays and not is_sparse(X):
            if earlier and self.names is not None:
                refuse_lazy(X, name)
                check_names(column_names(X), self.names, name)
            rows: Rows = as_rows(X, name, True)
        else:
            rows = (self.encode if earlier else self._convert)(X, name, options)
        if isinstance(rows, np.ndarray) and not self.columns:
            if rows is not X and not is_sparse(X):
                check_integers(X, rows, earlier)
            if self.spec.traits.has_limits:
                self.metric(rows.shape[1]).check(rows, name, options)
        return rows

    def restore(self, data: Any) -> Rows:
        """The same from an index's `data`, which has been converted once."""
        is_ready = self.columns or (self.takes_arrays and not is_sparse(data))
        return as_rows(data, "X", True) if is_ready else self.encode(data, "X", Options(1))

    def statistics(self, rows: Any, options: Options, earlier: Any = None) -> Any:
        """What a metric that learns needs to know of these rows, and of the `earlier` ones."""
        kind = self.spec.traits.learns
        if kind == "frequencies":
            own: Any = Frequencies.of(rows)
        else:
            stand_in = "nan_euclidean" if self.columns else "euclidean"
            _knnrs.Metric(stand_in, rows.shape[1]).check(rows, "X", options)
            if kind != "ranges":
                return (earlier or Spread(kind == "covariance")).after(rows)
            own = Ranges.of(rows)
        return own if earlier is None else earlier + own

    def fit(self, rows: Rows, options: Options) -> Space:
        """The space once it has learnt from the rows, and from nothing else."""
        if not self.spec.traits.learns:
            return self
        if self.spec.learns:
            return replace(self, learnt=self.statistics(rows, options).learnt())
        if self.spec.traits.learns == "covariance":
            params, width = self.spec.params, rows.shape[1]
            name, power = ("VI", 0.5) if "VI" in params else ("V", -0.5)
            factors = whitening(_table(params, name, (width, width)), power, name)
            return replace(self, learnt={"factors": factors})
        return self

    def metric(self, width: int) -> _knnrs.Metric:
        """The core's metric for rows of this width."""
        spec = self.spec
        if not (spec.params or self.learnt or "p" in spec.traits.names):
            return _knnrs.Metric(spec.name, width)
        values = dict(self.learnt)
        known = {"p": spec.p, **spec.params, **self.learnt}
        for name, ndim in spec.traits.parameters:
            if name in known and ndim < 2:
                values[name] = _table(known, name, (width,)) if ndim else as_real(known[name], name)
        if self.columns:
            values = _gower_tables(self.columns, known, width)
        arrays = [
            (name, np.require(value, np.float64, ["C", "A"])) for name, value in values.items()
        ]
        return _knnrs.Metric(spec.name, width, arrays)

    def gower_terms(self, first: Floats, second: Floats) -> Floats:
        """What each column adds to the distance between each two rows. The core gives only sums."""
        assert self.columns
        tables = _gower_tables(self.columns, {**self.spec.params, **self.learnt}, first.shape[1])
        gaps = np.abs(first - second)
        terms = np.nan_to_num(np.minimum(gaps * tables["scales"], tables["caps"]))
        weights = np.where(np.isnan(gaps), 0, tables["w"]).sum(axis=1, keepdims=True)
        return np.asarray(terms / np.where(weights > 0, weights, 1))


def _gower_tables(columns: Columns, known: Mapping[str, Any], width: int) -> dict[str, Any]:
    """For each column: the factor for its gaps, the most that they count, and its weight."""
    weights = _table(known, "w", (width,)) if "w" in known else np.ones(width)
    if not weights.any():
        raise ValueError("w is all zero: at least one column needs a weight")
    weights = weights / weights.max()
    ranges, has_levels = _table(known, "ranges", (width,)), columns.kinds("category", "ordered")
    ranges = np.where(columns.kinds("category") | (has_levels & (ranges == 0)), 1, ranges)
    if len(tiny := np.flatnonzero((ranges > 0) & (ranges < 1e-290))):
        raise ValueError(f"the range of column {tiny[0]} is too small to divide by: rescale it")
    scales = np.divide(weights, ranges, np.zeros(width), where=ranges > 0)
    return {"scales": scales, "caps": np.where(has_levels, weights, np.inf), "w": weights}


def fit_space(
    X: Any, options: Options, metric: Any, p: Any, params: Any, narrow: bool = False
) -> tuple[Space, Rows]:
    """The space of some training rows, and those rows as the core takes them."""
    if isinstance(metric, Space):
        return metric, X
    space = Space.of(MetricSpec(metric, p, params), X)
    rows = space.encode_stored(X, options, narrow=narrow)
    check_length(rows)
    return space.fit(rows, options), rows
