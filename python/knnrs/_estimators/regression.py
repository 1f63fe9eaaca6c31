"""Regression from the neighbours' targets."""

from typing import Any, ClassVar, NamedTuple

from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.metaestimators import available_if
from typing_extensions import Self

from .._growing import appended
from .._input import Floats, computed
from .._metrics import Metric
from .._predict.average import Average
from .._predict.calibration import LeftOut, check_coverage
from .._predict.intervals import Intervals
from .._predict.source import Source
from .._predict.weighting import Weighting, Weights
from .._sklearn_compat import StrOptions
from .base import COUNT, KERNEL_CONSTRAINTS, Constraints, IndexedEstimator, can_grow
from .explaining import Supervised
from .fitted import Fitted, detached
from .searches import KNeighborsMixin
from .targets import numeric_targets, row_weights, target_form


class Targets(NamedTuple):
    values: Floats


class NumericTargets(RegressorMixin, MultiOutputMixin):
    """Scores in the unit of the targets at fit."""

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The R² of the predictions for `X`."""
        X, y, sample_weight = computed(X, y, sample_weight)
        predictions = self.predict(X)
        truth = numeric_targets(y, len(predictions), self._target_form)
        return float(r2_score(truth, predictions, sample_weight=sample_weight))


class IntervalRegressor(NumericTargets, Supervised):
    """A regressor whose `_intervals` are calibrated on its training rows."""

    @property
    def _target_form(self) -> Any:
        return self._fitted.target_form

    def predict_interval(self, X: Any, coverage: float = 0.9) -> tuple[Floats, Floats]:
        """An interval `(low, high)` that holds a new target with probability `coverage`.

        Its width follows the leave-one-out residuals of the 50 nearest rows, and is calibrated on
        those of all rows. A row is left out together with its group, or else its copies. The first
        call after a fit searches the training rows twice.
        """
        found, predictor = (model := detached(self))._search(X)
        check_coverage(coverage)
        intervals: Intervals = model._calibration(lambda: model._intervals(found.source, predictor))
        return intervals.around(predictor.values(found), found, coverage)


class Regressor(IntervalRegressor):
    """What the regressors share, however they choose their neighbours."""

    _parameter_constraints: ClassVar[Constraints] = {
        **IndexedEstimator._parameter_constraints,
        **KERNEL_CONSTRAINTS,
        "aggregate": [StrOptions({"mean", "median"})],
    }
    _learnt_type = Targets

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Build the index and keep the targets.

        Parameters
        ----------
        X : array-like of shape (n, d)
        y : array-like of shape (n,) or (n, n_outputs)
        sample_weight : array-like of shape (n,), optional
            Multiplies each row's weight. A row of weight 0 keeps its number, but is no neighbour.
        groups : array-like of shape (n,), optional
            Rows of one group, such as one customer, never stand in for each other: when a row is
            left out, its whole group is.
        """
        return self._fit(X, y, sample_weight, groups)

    @available_if(can_grow)  # type: ignore[untyped-decorator]
    def partial_fit(
        self, X: Any, y: Any, classes: None = None, sample_weight: Any = None, groups: Any = None
    ) -> Self:
        """Add rows. With exact search, the result equals a fit on all the rows so far."""
        if classes is not None:
            raise ValueError("a regressor has no classes: give sample_weight by name")
        return self._partial_fit(X, y, sample_weight, groups)

    def _learn(self, earlier: Fitted | None, is_partial: bool, *data: Any) -> dict[str, Any]:
        X, y, sample_weight, groups = computed(*data)
        training, form = self._training(earlier, X, y), earlier.target_form if earlier else None
        targets = numeric_targets(y, len(training.rows), form)
        weights = row_weights(earlier, sample_weight, len(targets), is_partial)
        if earlier:
            known = earlier.learnt.values
            if targets[0].size != known[0].size:
                raise ValueError(f"y has {targets[0].size} outputs, but had {known[0].size}")
            targets = appended(known, targets.reshape(-1, *known.shape[1:]))
        form = form if earlier else target_form(y)
        parts = {"learnt": Targets(targets), "target_form": form, "groups": groups}
        return self._indexed(training, None, weights, **parts)

    def _predictor(self, fitted: Fitted) -> Average:
        near = self._neighborhood()
        weighting = Weighting(near, self.weights, self.bandwidth, fitted.weights.values)
        return Average(fitted.learnt.values, weighting, self.aggregate)

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The prediction for each row of `X`; for `None`, each training row without itself.

        With `return_std`, also the weighted standard deviation of the neighbours' targets. That
        describes the neighbours; `predict_interval` is calibrated.
        """
        found, average = self._search(X)
        return average.with_spread(found) if return_std else average.values(found)

    def predict_quantiles(self, X: Any, q: Any) -> Floats:
        """Weighted quantiles of the neighbours' targets, by NumPy's "inverted_cdf" rule.

        They describe the neighbours; `predict_interval` is calibrated.

        Parameters
        ----------
        X : array-like of shape (m, d), or None
        q : array-like of levels from 0 to 1

        Returns
        -------
        ndarray of shape (m, len(q)), or (m, len(q), n_outputs)
        """
        found, average = self._search(X)
        return Average.quantiles(average, found, q)

    def _intervals(self, source: Source, average: Any) -> Intervals:
        targets, weighting = average.targets, average.weighting
        rows = LeftOut.of(source, weighting.planned_k, targets)
        fits = rows.predict(lambda found: average.values(found, fills=False))
        return Intervals.of(rows, targets, fits, weighting.row_weights)


class KNeighborsRegressor(Regressor, KNeighborsMixin):
    """Predict the weighted mean or median of the nearest training rows' targets.

    Parameters
    ----------
    n_neighbors : int, default=5
    weights, bandwidth
        As for `KNeighborsClassifier`.
    aggregate : {"mean", "median"}, default="mean"
        The median resists outliers. At equal weights it is `np.median`.
    algorithm, leaf_size, p, metric, metric_params, n_jobs
        As for `NearestNeighbors`.
    recall, index_params, random_state, verbose
        Likewise.

    Attributes
    ----------
    index_ : Index

    Examples
    --------
    >>> import knnrs
    >>> model = knnrs.KNeighborsRegressor(2).fit([[0], [1], [9]], [10, 20, 90])
    >>> model.predict([[0.2]], return_std=True)
    (array([15.]), array([5.]))
    """

    _parameter_constraints = Regressor._parameter_constraints | {"n_neighbors": [COUNT, None]}

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Weights = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: Metric = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        bandwidth: float | None = None,
        aggregate: str = "mean",
        recall: float = 0.9,
        index_params: dict[str, Any] | None = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        super().__init__(metric, p, metric_params, n_jobs, verbose)
        self._set_index_params(algorithm, leaf_size, recall, index_params, random_state)
        self.n_neighbors, self.weights, self.bandwidth = n_neighbors, weights, bandwidth
        self.aggregate = aggregate
