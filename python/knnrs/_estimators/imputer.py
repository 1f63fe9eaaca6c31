"""Filling in missing values."""

import math
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from sklearn.utils.validation import check_is_fitted
from typing_extensions import Self

from .. import _knnrs
from .._index import BruteForce
from .._input import Array, as_array, as_rows, check_names, column_names
from .._metrics import Metric
from .._predict.donors import Donors
from .._predict.filling import column_types, filled_table
from .._predict.source import Source
from .._predict.weighting import Weights
from .._runtime import as_n_jobs
from .._sklearn_compat import StrOptions, _BaseImputer, _check_feature_names_in
from .base import COUNT, KERNEL_CONSTRAINTS, Constraints, checked_rows
from .fitted import column_attributes, detached, publish
from .migration import Versioned


class KNNImputer(Versioned, _BaseImputer):
    """Fill each missing value from the nearest training rows that have its column.

    A cell without such a row at any distance gets its column's mean or median, or its commonest
    category.

    Parameters
    ----------
    missing_values : number, default=np.nan
        What stands for a missing value.
    n_neighbors : int, default=5
    weights, bandwidth
        As for `KNeighborsClassifier`.
    metric : "nan_euclidean", "gower" or callable, default="nan_euclidean"
        Under "gower" a frame of mixed types gives a frame of the same types, so a column of
        integers is filled with whole numbers. A callable is given two rows and the keyword
        `missing_values`.
    metric_params : dict, optional
        The columns' weights "w" under "gower", or more keywords for a callable.
    aggregate : {"mean", "median", "nearest"}, default="mean"
        How the neighbours' numbers or dates become one. Categories are filled by a vote, in which
        the nearest row breaks a tie. "nearest" copies the nearest row's value in every column.
    copy : bool, default=True
        If false, an array of floats is filled in place.
    add_indicator : bool, default=False
        Append a column of flags for each column that had a missing value at fit.
    keep_empty_features : bool, default=False
        Fill the columns that had no value at fit with 0, rather than drop them.
    n_jobs, verbose
        As for `NearestNeighbors`.

    Attributes
    ----------
    indicator_ : MissingIndicator or None
    index_ : Index

    Examples
    --------
    >>> import knnrs, numpy as np
    >>> knnrs.KNNImputer(n_neighbors=2).fit_transform([[1, 2], [2, np.nan], [3, 6], [9, 50]])[1]
    array([2., 4.])
    """

    _parameter_constraints: ClassVar[Constraints] = {
        **_BaseImputer._parameter_constraints,
        **KERNEL_CONSTRAINTS,
        "n_neighbors": [COUNT],
        "metric": [StrOptions({"nan_euclidean", "gower"}), callable],
        "metric_params": [dict, None],
        "aggregate": [StrOptions({"mean", "median", "nearest"})],
        "copy": ["boolean"],
        "n_jobs": [Integral, None],
        "verbose": ["verbose"],
    }

    def __init__(
        self,
        *,
        missing_values: Any = np.nan,
        n_neighbors: int = 5,
        weights: Weights = "uniform",
        metric: Metric = "nan_euclidean",
        copy: bool = True,
        add_indicator: bool = False,
        keep_empty_features: bool = False,
        bandwidth: float | None = None,
        aggregate: str = "mean",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        super().__init__(
            missing_values=missing_values,
            add_indicator=add_indicator,
            keep_empty_features=keep_empty_features,
        )
        self.n_neighbors, self.weights, self.metric, self.copy = n_neighbors, weights, metric, copy
        self.bandwidth, self.n_jobs, self.verbose = bandwidth, n_jobs, verbose
        self.aggregate, self.metric_params = aggregate, metric_params

    def _mark(self) -> float:
        """The number that stands for a missing value. None and pandas's NA arrive as NaN."""
        if isinstance(self.missing_values, str):
            raise ValueError(f"missing_values={self.missing_values!r} is text: replace it by None")
        return float(self.missing_values) if isinstance(self.missing_values, Real) else math.nan

    def _numbers(self, X: Any) -> Array:
        """Checked rows of floats."""
        mark, array = self._mark(), as_array(X, "X")
        rows = as_rows(array if array.dtype.kind in "biuf" else X)
        rows = rows.astype(np.float32 if array.dtype in ("f2", "f4") else np.float64, copy=False)
        metric = _knnrs.Metric("nan_euclidean" if math.isnan(mark) else "euclidean", rows.shape[1])
        # The name makes scikit-learn's message, which programs match.
        metric.check(rows, "Input X", _knnrs.Options(as_n_jobs(self.n_jobs)))
        return rows

    def _missing(self, rows: Array) -> Array:
        return np.asarray(np.isnan(rows) if math.isnan(self._mark()) else rows == self._mark())

    def fit(self, X: Any, y: Any = None) -> Self:
        """Keep the rows that will give their values. `y` is ignored."""
        publish(self, detached(self)._learn(X))
        return self

    def _learn(self, X: Any) -> dict[str, Any]:
        self._validate_params()
        if self.metric == "gower":
            if not math.isnan(self._mark()):
                raise ValueError("under 'gower' a missing value is None or NaN: replace the others")
            params = self.metric_params
            index = BruteForce(X, metric="gower", metric_params=params, n_jobs=self.n_jobs)
            rows = index.data
        else:
            rows = self._numbers(X)
            params = {**(self.metric_params or {}), "missing_values": self._mark()}
            index = BruteForce(rows, metric=self.metric, metric_params=params, n_jobs=self.n_jobs)
        absent = self._missing(rows)
        self._fit_indicator(absent)
        return column_attributes(X, rows) | {
            "index_": index,
            "indicator_": self.indicator_,
            "_absent": absent,
            "_has_donors": ~absent.all(axis=0),
            "_names": column_names(X),
            "_types": column_types(X) if self.metric == "gower" else None,
        }

    def transform(self, X: Any) -> Any:
        """`X` with its missing values filled in."""
        return detached(self)._transform(X)

    def _transform(self, X: Any) -> Any:
        check_is_fitted(self)
        self._validate_params()
        source = Source(self.index_, None, self.n_jobs, self.verbose)
        columns = source.space.columns
        rows = checked_rows(self, X, source.space, source.encode if columns else self._numbers)
        check_names(column_names(X), self._names, "X")
        missing = self._missing(rows)
        queries: Any = rows if columns else source.encode(rows)
        by_vote = columns.kinds("category", "ordered") if columns else np.zeros(rows.shape[1], bool)
        k, weights = (1, None) if self.aggregate == "nearest" else (self.n_neighbors, self.weights)
        how = k, weights, self.bandwidth, self.aggregate
        filled = rows.copy()
        donors = Donors(source, self.index_.data, self._absent, by_vote, *how)
        donors.fill(queries, missing & self._has_donors, filled)
        filled[:, ~self._has_donors] = 0
        kept, flags = self._kept(), self._transform_indicator(missing)
        if columns:
            names = self.get_feature_names_out()[kept.sum() :]
            flags = None if flags is None else np.asarray(flags)  # It may come as a frame.
            return filled_table(X, columns, self._types, filled, missing, kept, flags, names)
        if not self.copy and rows.flags.writeable:
            rows[:] = filled
            filled = rows
        return self._concatenate_indicator(filled if kept.all() else filled[:, kept], flags)

    def _kept(self) -> Array:
        return np.asarray(self._has_donors | bool(self.keep_empty_features))

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """The names of the columns that `transform` returns."""
        check_is_fitted(self)
        names = _check_feature_names_in(self, input_features)
        return self._concatenate_indicator_feature_names_out(names[self._kept()], names)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = self.metric == "gower"
        if self.metric != "gower":
            tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
