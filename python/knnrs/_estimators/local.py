"""Locally weighted regression."""

from __future__ import annotations

import math
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from sklearn.base import MultiOutputMixin
from sklearn.utils._param_validation import Interval, StrOptions

from .. import _knnrs
from .._input import Array, Floats, Rows, computed
from .._metrics import Metric
from .._metrics.mixed import UNSEEN
from .atomic import all_or_nothing
from .base import COUNT, Constraints, IndexedEstimator
from .regression import NumericTargets
from .targets import RowWeights, numeric_targets, target_form
from .voting import KERNEL_CONSTRAINTS, Weights, checked_weights, core_weighting, warn_of_no_voter

if TYPE_CHECKING:
    from typing_extensions import Self

# Each fit holds terms x rows values, and takes time in proportion to terms² x rows.
_MOST_TERMS = 10_000
_NEEDS_COORDINATES = (
    "a local polynomial needs dense columns: for sparse or precomputed X, use degree=0"
)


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


class LocallyWeightedRegressor(MultiOutputMixin, NumericTargets, IndexedEstimator):
    """Fit a weighted polynomial round each query: LOWESS, loess and Nadaraya-Watson.

    Parameters
    ----------
    n_neighbors : int, optional
        The neighbourhood is every row within h, the distance to row number `n_neighbors`.
        With no `n_neighbors`, `span` or `bandwidth`, it is the larger of 3 n^0.4 and 10 for each
        coefficient.
    span : float, optional
        Gives `n_neighbors` as a share of the rows, above 0 and at most 1.
    bandwidth : float, optional
        The kernel's width; by default it follows h. Given alone, the neighbourhood is every row
        that the kernel reaches, or for "uniform", "distance" and callables every row within it.
    weights : str or callable, default="tricube"
        As for `KNeighborsClassifier`. A callable is given one query at a time, as shape (1, rows).
    degree : {0, 1, 2}, default=1
        It is lowered where a neighbourhood has too few rows.
    ridge : float, default=0
        Adds this times the squared coefficients, bar the intercept, to the weighted squared error.
    robust_iterations : int, default=0
        Rounds of Cleveland's reweighting, which discounts outliers. LOWESS uses 3.
    extrapolate : bool, default=False
        Where a query lies outside its neighbours, the fit is shrunk towards their weighted mean, as
        far as their trend is uncertain. True follows the trend however uncertain it is.
    solver : {"direct", "gradient"}, default="direct"
        A QR factorisation, or conjugate gradients, which suit hundreds of columns.
    algorithm, leaf_size, p, metric, metric_params, n_jobs
        As for `NearestNeighbors`.
    recall, index_params, random_state, verbose
        Likewise.

    Attributes
    ----------
    n_neighbors_ : int or None
        The count in use; `None` if the bandwidth sets the neighbourhood.
    robustness_weights_ : ndarray of the shape of y, or None
        Near 0 for outliers; `None` without `robust_iterations`.
    index_ : Index

    Examples
    --------
    >>> import knnrs
    >>> model = knnrs.LocallyWeightedRegressor().fit([[0], [1], [2], [3]], [1, 3, 5, 7])
    >>> model.local_coefficients([[1.5]]).round(6)
    array([[4., 2.]])
    """

    _parameter_constraints: ClassVar[Constraints] = {
        **IndexedEstimator._parameter_constraints,
        **KERNEL_CONSTRAINTS,
        "n_neighbors": [COUNT, None],
        "span": [Interval(Real, 0, 1, closed="right"), None],
        "degree": [Interval(Integral, 0, 2, closed="both")],
        "ridge": [Interval(Real, 0, None, closed="left")],
        "robust_iterations": [Interval(Integral, 0, None, closed="left")],
        "extrapolate": ["boolean"],
        "solver": [StrOptions({"direct", "gradient"})],
    }

    def __init__(
        self,
        n_neighbors: int | None = None,
        *,
        span: float | None = None,
        bandwidth: float | None = None,
        weights: Weights = "tricube",
        degree: int = 1,
        ridge: float = 0.0,
        robust_iterations: int = 0,
        extrapolate: bool = False,
        solver: str = "direct",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: Metric = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        recall: float = 0.9,
        index_params: dict[str, Any] | None = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self._keep(locals())

    def _neighborhood_size(self, rows: int, columns: int, hidden: int) -> int | None:
        """Among `rows` that have a weight, and `hidden` ones that have none."""
        coefficients = math.comb(columns + self.degree, self.degree)
        if coefficients > _MOST_TERMS:
            raise ValueError(
                f"degree {self.degree} on {columns} columns has {coefficients} coefficients, and "
                f"the limit is {_MOST_TERMS}: lower the degree, or reduce the columns"
            )
        if self.n_neighbors is not None and self.span is not None:
            raise ValueError("n_neighbors and span both set the neighbourhood: give just one")
        if self.span is not None:
            if self.span * rows + 1e-10 < 1:
                raise ValueError(f"span={self.span} holds no row of n_samples = {rows}: raise it")
            return int(self.span * rows + 1e-10)
        if self.n_neighbors is not None:
            if self.n_neighbors > rows + hidden:
                raise ValueError(
                    f"n_neighbors = {self.n_neighbors}, but n_samples = {rows + hidden}: lower it"
                )
            return min(int(self.n_neighbors), rows)
        if self.bandwidth is not None:
            return None
        return min(rows, max(10 * coefficients, int(3 * rows**0.4)))

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Build the index, keep the data, and run any robustness iterations.

        Parameters
        ----------
        X : array-like of shape (n, d)
        y : array-like of shape (n,) or (n, n_outputs)
        sample_weight : array-like of shape (n,), optional
            Multiplies each row's weight. A row of weight 0 is no neighbour.
        """
        X, y, sample_weight = computed(X, y, sample_weight)
        training = self._training(X, y)
        rows = training.rows
        targets, self._target_form = numeric_targets(y, len(rows)), target_form(y)
        weights, hidden, unit = RowWeights.of(sample_weight, len(rows))
        if self.degree and not training.space.has_coordinates:
            raise ValueError(_NEEDS_COORDINATES)
        weightless = hidden[1] if hidden else 0
        k = self._neighborhood_size(len(rows) - weightless, rows.shape[1], weightless)
        self._fit_index(training, k or 100, hidden)
        self.n_neighbors_, self._target_shape = k, targets.shape[1:]

        # On one column a neighbourhood is a run of the sorted rows, which needs no search.
        self._order: Array | None = None
        self._rows = rows = self._coordinates(self.index_._encoded())
        is_plain = training.space.spec.is_plain_norm and not training.space.is_sparse
        if rows.shape[1] == 1 and is_plain and not self.index_params and self._groups is None:
            visible = self._visible()
            self._order = visible[_ascending(rows[visible, 0])]
            self._rows = rows[self._order].astype(np.float64)
        kept = slice(None) if self._order is None else self._order
        self._targets = targets.reshape(len(rows), -1)[kept]
        self._row_weights = None if weights is None else weights[kept]
        self._weight_unit = unit
        self._units = _units(self._rows)
        self._robustness: Floats | None = None
        self.robustness_weights_ = self._reweigh(targets) if self.robust_iterations else None
        return self

    def _coordinates(self, rows: Any) -> Array:
        """What the polynomial is fitted to. Categories without an order take no part."""
        space = self.index_._space
        if not space.has_coordinates:
            return np.zeros((len(rows), 1))
        if space.columns:
            return np.where(space.columns.kinds("category") | (rows == UNSEEN), np.nan, rows)
        return np.asarray(rows)

    def _counted(self) -> Array:
        """Which of the rows that we keep can be neighbours."""
        return self._visible() if self._order is None else np.arange(len(self._order))

    def _reweigh(self, targets: Floats) -> Floats:
        """Runs the robustness iterations, and returns the weights in the rows' own order."""
        counted = self._counted()
        rows = self._rows if self._order is not None else self.index_.data
        rows, own = self.index_._space.restore(rows[counted]), self._targets[counted]
        scale = np.full(own.shape[1], np.inf)
        for _ in range(self.robust_iterations):
            fits = self._fits(rows, "nothing")[:, :, 0]
            self._robustness = np.ones_like(self._targets)
            self._robustness[counted] = _robustness(own, fits, scale)
        weights = np.ones((len(targets), own.shape[1]))
        weights[slice(None) if self._order is None else self._order] = self._robustness
        return weights.reshape(targets.shape)

    def _custom_weights(self, distances: Floats) -> Floats:
        table, starts = distances[None], np.array([0, len(distances)])
        return checked_weights(self.weights(table.copy()), table, starts)

    def _retune(self) -> None:
        if self.degree and not self.index_._space.has_coordinates:
            raise ValueError(_NEEDS_COORDINATES)
        self.n_neighbors_ = self._size_without(0)

    def _size_without(self, left_out: int) -> int | None:
        rows = self._visible_rows()
        return self._neighborhood_size(
            rows - left_out, self.n_features_in_, self.n_samples_fit_ - rows
        )

    def _count_for(self, queries: Rows | None) -> int | None:
        """The size of the neighbourhood. A row that is left out does not count towards a span."""
        if queries is not None or self._visible_rows() == 1:
            return self.n_neighbors_
        return self._size_without(1)

    def _fits(self, queries: Rows | None, extra: str) -> Floats:
        """For each query and output, the value and then the `extra` numbers."""
        weighting = core_weighting(self.weights, self.bandwidth, self._row_weights)
        model = _knnrs.LocalModel(
            {
                "rows": self._rows,
                "targets": self._targets,
                "units": self._units,
                "weighting": weighting,
                "custom": self._custom_weights if callable(self.weights) else None,
                "robustness": self._robustness,
                "degree": self.degree,
                "ridge": self.ridge / self._weight_unit,
                "extrapolate": bool(self.extrapolate),
                "solver": self.solver,
                "extra": extra,
            }
        )
        k = self._count_for(queries)
        core = self._searcher(queries, k)
        if self._order is not None:
            own = None
            if queries is None:
                own = np.full(self.n_samples_fit_, -1, np.int64)
                own[self._order] = np.arange(len(self._order))
            places = np.asarray(self.index_.data if queries is None else queries, np.float64)
            with self._options(queries) as options:
                return model.predict_on_line(places, k, own, options)
        radii = None
        if k is None:
            with self._options(queries) as options:
                radii = weighting.radii(np.nan_to_num(core.nearest(queries, 1, True, options)[0]))
        points = self._rows if queries is None else self._coordinates(queries)
        with self._options(queries) as options:
            fits = model.predict(core, queries, points, k, radii, options)
        if (lonely := np.isnan(fits[:, 0, 0])).any():
            warn_of_no_voter(lonely.sum(), "mean")
            fits[lonely, :, 1:] = 0 if extra == "slopes" else np.nan
            fits[lonely, :, 0] = np.average(self._targets, 0, self._row_weights)
        return fits

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The fit at each row of `X`; for `None`, at each training row without itself.

        With `return_std`, also the standard error of each fit, from the residuals round it.
        It includes the amount by which the fit was shrunk.
        """
        fits = self._fits(self._queries(X), "std" if return_std else "nothing")
        shape = (len(fits), *self._target_shape)
        values = np.ascontiguousarray(fits[:, :, 0]).reshape(shape)
        if not return_std:
            return values
        errors = fits[:, :, 1]
        # One row alone says nothing about the noise, so it gets the spread of all the targets.
        if (lonely := np.isnan(errors)).any():
            errors = np.where(lonely, self._targets[self._counted()].std(axis=0), errors)
        return values, np.ascontiguousarray(errors).reshape(shape)

    def local_coefficients(self, X: Any) -> Floats:
        """The value of the fit at each query, then its slope along each column.

        Returns
        -------
        ndarray of shape (m, 1 + d), or (m, n_outputs, 1 + d)
        """
        fits = self._fits(self._queries(X), "slopes")
        return fits.reshape(len(fits), *self._target_shape, -1)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse &= self.degree == 0
        return tags
