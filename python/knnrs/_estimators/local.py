"""Locally weighted regression."""

import math
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from typing_extensions import Self

from .._input import Floats, computed
from .._metrics import Metric
from .._predict.calibration import LeftOut
from .._predict.intervals import Intervals
from .._predict.local import LocalFit, LocalTable
from .._predict.source import Search, Source
from .._predict.weighting import Weights
from .._sklearn_compat import Interval, StrOptions
from .base import COUNT, KERNEL_CONSTRAINTS, Constraints, IndexedEstimator
from .fitted import Fitted
from .regression import IntervalRegressor
from .targets import RowWeights, numeric_targets, target_form

# Each fit holds terms x rows values, and takes time in proportion to terms² x rows.
_MOST_TERMS = 10_000


class LocallyWeightedRegressor(IntervalRegressor):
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
    _learnt_type = LocalTable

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
        super().__init__(metric, p, metric_params, n_jobs, verbose)
        self._set_index_params(algorithm, leaf_size, recall, index_params, random_state)
        self.n_neighbors, self.span, self.bandwidth = n_neighbors, span, bandwidth
        self.weights, self.degree, self.ridge = weights, degree, ridge
        self.robust_iterations, self.extrapolate = robust_iterations, extrapolate
        self.solver = solver

    def _neighborhood_size(self, rows: int, columns: int, excluded: int) -> int | None:
        """Among `rows` that have a weight, and `excluded` ones that have none."""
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
            if self.n_neighbors > (count := rows + excluded):
                raise ValueError(
                    f"n_neighbors = {self.n_neighbors}, but n_samples = {count}: lower it"
                )
            return min(int(self.n_neighbors), rows)
        if self.bandwidth is not None:
            return None
        return min(rows, max(10 * coefficients, int(3 * rows**0.4)))

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Build the index, keep the data, and run any robustness iterations.

        Parameters
        ----------
        X : array-like of shape (n, d)
        y : array-like of shape (n,) or (n, n_outputs)
        sample_weight : array-like of shape (n,), optional
            Multiplies each row's weight. A row of weight 0 is no neighbour.
        groups : array-like of shape (n,), optional
            Rows of one group, such as one customer, never stand in for each other: when a row is
            left out, its whole group is.
        """
        return self._fit(X, y, sample_weight, groups)

    def _learn(self, earlier: Fitted | None, is_partial: bool, *data: Any) -> dict[str, Any]:
        X, y, sample_weight, groups = computed(*data)
        training = self._training(None, X, y)
        (count, width), form = training.rows.shape, target_form(y)
        targets, weights = numeric_targets(y, count), RowWeights.of(sample_weight, count)
        excluded = weights.excluded[1] if weights.excluded else 0
        k = self._neighborhood_size(count - excluded, width, excluded)
        # The table holds the weights, in its own order.
        exclusions = weights._replace(values=None)
        attributes = self._indexed(training, k or 100, exclusions, target_form=form, groups=groups)
        source = attributes["_fitted"].source
        table = LocalTable.of(source, targets, weights.values, not self.index_params)
        fitted, robustness = replace(attributes["_fitted"], learnt=table), None
        if self.robust_iterations:
            table = self._predictor(fitted).robust_table(source, self.robust_iterations)
            fitted = replace(fitted, learnt=table)
            robustness = table.by_row(table.robustness, count, 1).reshape(targets.shape).copy()
        return attributes | {"_fitted": fitted, "robustness_weights_": robustness}

    def _size(self, source: Source, left_out: int) -> int | None:
        """The size of the neighbourhood. A row that is left out does not count towards a span."""
        (rows, width), excluded = source.index_.shape, source.excluded[1] if source.excluded else 0
        return self._neighborhood_size(max(rows - excluded - left_out, 1), width, excluded)

    def _predictor(self, fitted: Fitted) -> LocalFit:
        if self.degree and not fitted.source.space.has_coordinates:
            raise ValueError(
                "a local polynomial needs dense columns: for sparse or precomputed X, use degree=0"
            )
        k, ridge = self._size(fitted.source, 0), self.ridge / fitted.weights.unit
        polynomial = self.degree, ridge, bool(self.extrapolate), self.solver
        return LocalFit(fitted.learnt, k, self.weights, self.bandwidth, *polynomial)

    @property
    def n_neighbors_(self) -> Any:
        return self._ready().predictor.k

    def _sized(self, local: LocalFit, found: Search) -> LocalFit:
        """The fit for a search that may leave rows out, and then has fewer to choose from."""
        if not found.leaves_out:
            return replace(local, k=min(local.k, found.n_candidates)) if local.k else local
        k = self._size(found.source, 1)
        is_derived = k and self.n_neighbors is None
        return replace(local, k=min(k or 0, max(found.source.most_others, 1)) if is_derived else k)

    def _search(self, X: Any) -> tuple[Search, LocalFit]:
        found, local = super()._search(X)
        return found, self._sized(local, found) if found.leaves_out else local

    def _fits(self, X: Any, extra: str) -> tuple[Floats, LocalTable, Search]:
        found, local = self._search(X)
        return local.fits(found, extra), local.table, found

    def _intervals(self, source: Source, local: LocalFit) -> Intervals:
        table = local.table.unsorted(len(source.index_))
        targets = table.targets.reshape(-1, *table.target_shape)
        # A local fit may span most of the rows, which would hide how the noise varies.
        rows = LeftOut.of(source, 0, targets)
        fits = rows.predict(lambda found: self._sized(local, found).values(found))
        return Intervals.of(rows, targets, fits, table.row_weights)

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The fit at each row of `X`; for `None`, at each training row without itself.

        With `return_std`, also the standard error of each fit, from the residuals round it.
        It includes the amount by which the fit was shrunk.
        """
        fits, table, found = self._fits(X, "std" if return_std else "nothing")
        shape = (len(fits), *table.target_shape)
        values = np.ascontiguousarray(fits[:, :, 0]).reshape(shape)
        if not return_std:
            return values
        errors = fits[:, :, 1]
        # One row alone says nothing about the noise, so it gets the spread of all the targets.
        if (lonely := np.isnan(errors)).any():
            spread = table.targets[table.counted(found.source)].std(axis=0)
            errors = np.where(lonely, spread, errors)
        return values, np.ascontiguousarray(errors).reshape(shape)

    def local_coefficients(self, X: Any) -> Floats:
        """The value of the fit at each query, then its slope along each column.

        Returns
        -------
        ndarray of shape (m, 1 + d), or (m, n_outputs, 1 + d)
        """
        fits, table, _ = self._fits(X, "slopes")
        return fits.reshape(len(fits), *table.target_shape, -1)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse &= self.degree == 0
        return tags
