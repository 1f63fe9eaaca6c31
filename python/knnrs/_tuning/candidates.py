"""The candidates of a search, and what each can share with the others."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import sklearn
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import get_tags

from .._estimators import KNeighborsClassifier, KNeighborsRegressor, LocallyWeightedRegressor
from .._estimators.voting import KERNELS
from .._index.auto import APPROXIMATE
from .._metrics import VALID_METRICS, MetricSpec

# The parameters that can change without a new index. A subclass may use them in its own way.
_KERNEL = {"n_neighbors", "weights", "bandwidth"}
_FREE: dict[type, set[str]] = {
    KNeighborsClassifier: {*_KERNEL, "class_weight", "tie_break"},
    KNeighborsRegressor: {*_KERNEL, "aggregate"},
    LocallyWeightedRegressor: {*_KERNEL, "span", "degree", "ridge", "extrapolate", "solver"},
}
# The metrics under which standardised columns make sense, and may give other neighbours.
_SCALE_MATTERS = [
    *{*VALID_METRICS["kd_tree"], "inner_product", "canberra", "nan_euclidean"}
    - {"haversine", "jensenshannon", "seuclidean", "mahalanobis"}
]
_USUAL_K = (1, 2, 3, 5, 7, 10, 15, 20, 30, 50, 75, 100)


def freeze(value: Any) -> Any:
    """Equal for equal settings. Objects that can't be compared are equal only to themselves."""
    if isinstance(value, BaseEstimator) and not hasattr(value, "n_features_in_"):
        output = getattr(value, "_sklearn_output_config", None)
        return type(value), freeze(value.get_params(deep=False)), freeze(output)
    if isinstance(value, dict):
        return dict, frozenset((key, freeze(item)) for key, item in value.items())
    if isinstance(value, list | tuple):
        return type(value), tuple(map(freeze, value))
    if isinstance(value, np.ndarray) and value.dtype != object:
        return value.dtype, value.shape, value.tobytes()
    return (type(value), value) if np.isscalar(value) or value is None else id(value)


def grouped(candidates: Iterable[Candidate], key: str) -> list[list[Candidate]]:
    groups: dict[Hashable, list[Candidate]] = {}
    for candidate in candidates:
        groups.setdefault(getattr(candidate, key), []).append(candidate)
    return list(groups.values())


def is_pipeline(model: Any) -> bool:
    """Whether we can run the steps ourselves: a subclass, or routed metadata, may need more."""
    return type(model) is Pipeline and not sklearn.get_config()["enable_metadata_routing"]


def final_step(model: Any) -> Any:
    return model.steps[-1][1] if isinstance(model, Pipeline) else model


def configure(estimator: Any, params: dict[str, Any], automatic: bool) -> Any:
    """A fresh copy of the estimator with one candidate's parameters."""
    params = clone(params, safe=False)
    standardize = automatic and params.pop("standardize", False)
    model = clone(estimator).set_params(**params)
    if not standardize:
        return model
    *earlier, last = model.steps if isinstance(model, Pipeline) else [("model", model)]
    return Pipeline([*earlier, ("standardize", StandardScaler()), last])


def with_step_names(model: Any, fit_params: dict[str, Any]) -> dict[str, Any]:
    """Sends a bare `sample_weight` to the last step of a pipeline."""
    if not is_pipeline(model) or "sample_weight" not in fit_params:
        return fit_params
    last = {"sample_weight": f"{model.steps[-1][0]}__sample_weight"}
    return {last.get(name, name): value for name, value in fit_params.items()}


class Candidate:
    """One setting of the parameters, as its preprocessing and its last step."""

    def __init__(self, number: int, model: Any) -> None:
        self.number, self.model = number, model
        self.final = final_step(model) if is_pipeline(model) else model
        self.earlier = model[:-1] if is_pipeline(model) and len(model) > 1 else None
        self.earlier_key = None if self.earlier is None else freeze(self.earlier.steps)
        # The values that turn a fitted member of the same family into this candidate.
        self.free: dict[str, Any] | None = None
        self.family_key: Any = number
        if self._can_share():
            params = self.final.get_params(deep=False)
            self.free = {name: params.pop(name) for name in _FREE[type(self.final)]}
            # Every exact index gives the same answer, where each can take the metric.
            if (
                not params["index_params"]
                and not params["metric_params"]
                and (params["p"] or 0) >= 1
                and params["metric"] in VALID_METRICS["kd_tree"]
            ):
                del params["algorithm"], params["leaf_size"]
            self.family_key = type(self.final), freeze(params)

    def _can_share(self) -> bool:
        if type(self.final) not in _FREE or getattr(self.final, "robust_iterations", None):
            return False
        try:
            self.final._check_params()
        except ValueError:
            return False  # It fails in its own fit.
        # An approximate index finds other rows at another k.
        bounded = {"eps", "max_leaves"} & set(self.final.index_params or ())
        return not bounded and self.final.algorithm not in APPROXIMATE

    def check_leave_one_out(self) -> None:
        """Fails unless one fit on all the rows can stand in for a fit without each."""
        advice = "use cv=10 instead"
        if type(self.final) not in _FREE:
            raise ValueError(
                f"cv='loo' needs a knnrs k-neighbour or local model, not {self.final!r}: {advice}"
            )
        steps = [] if self.earlier is None else [step for _, step in self.earlier.steps]
        learners = [s for s in steps if s not in (None, "passthrough") and get_tags(s).requires_fit]
        if getattr(self.final, "robust_iterations", 0):
            learners.append("robust_iterations")
        metric, params = self.final._effective_metric()
        if MetricSpec(metric, 2, params).learns:
            learners.append(f"metric={metric!r}")
        if learners:
            raise ValueError(
                f"cv='loo' would leak, because {learners[0]} learns from the row that is left "
                f"out: {advice}"
            )


def automatic_grid(estimator: Any, rows: int, columns: int, scaling: bool) -> dict[str, list[Any]]:
    """What to try when no grid is given. `rows` is the size of the smallest training set."""
    final = final_step(estimator)
    if not issubclass(type(final), tuple(_FREE)):
        raise ValueError(
            f"give a param_grid for {final!r}: only knnrs's k-neighbour and local models have one"
        )
    grid: dict[str, list[Any]] = {}
    if isinstance(final, LocallyWeightedRegressor):
        least = 3 * math.comb(columns + final.degree, final.degree)
        sizes = np.geomspace(least, max(15 * least, 10 * rows**0.4), 6)
        grid["n_neighbors"] = sorted({min(int(size), rows) for size in sizes})
        grid["weights"] = ["tricube", "gaussian", "uniform"]
        if final.span is not None:
            grid["span"] = [None]
    else:
        grid["n_neighbors"] = [k for k in _USUAL_K if k <= max(1, rows // 2)]
        grid["weights"] = ["uniform", *sorted(KERNELS - {"uniform"})]
    if final.metric == "inner_product":
        grid["weights"] = ["uniform"]
    if final.metric == "minkowski" and not final.metric_params:
        grid["p"] = [2, 1]
    if isinstance(estimator, Pipeline):
        grid = {f"{estimator.steps[-1][0]}__{name}": values for name, values in grid.items()}
    # A scaler would take the mark of a missing value for a number.
    is_marked = not np.isnan((final.metric_params or {}).get("missing_values", np.nan))
    if scaling and not is_marked and final.metric in _SCALE_MATTERS:
        grid["standardize"] = [False, True]
    return grid
