"""What a search tries when it is given no grid."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import sklearn
from sklearn.base import clone
from sklearn.neighbors import NeighborhoodComponentsAnalysis
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import RobustScaler, StandardScaler

from .._estimators import LocallyWeightedRegressor
from .._input import as_rows, is_frame, is_sparse
from .._learn import FeatureWeighter, MetricLearner
from .._metrics import traits_of
from .._metrics.choice import fitting_metric
from .._predict.weighting import KERNELS
from .._robust import has_wild_scale
from .._sklearn_compat import _num_features
from .candidates import FREE
from .pipelines import final_step

_USUAL_K = (1, 2, 3, 5, 7, 10, 15, 20, 30, 50, 75, 100)
# Where the largest k wins, these multiples of it are tried next, up to a limit.
_FURTHER, _MOST_K = (1.5, 2, 3, 5), 2500


def _learns_scales(step: Any) -> bool:
    parts = step.get_params().values() if hasattr(step, "get_params") else ()
    learners = FeatureWeighter, MetricLearner, NeighborhoodComponentsAnalysis
    return any(isinstance(part, learners) for part in (step, *parts))


def _is_scalable(X: Any) -> bool:
    is_table = len(X.shape if hasattr(X, "shape") else np.shape(X)) == 2
    return is_table and not is_sparse(X) and fitting_metric(X)[0] != "gower"


def _inputs(steps: list[Any], X: Any, y: Any) -> list[Any]:
    """The rows as each step gets them. Samplers are passed over, for they keep the columns."""
    inputs = [X]
    for step in steps[:-1]:
        if hasattr(step, "transform") and not hasattr(step, "fit_resample"):
            X = clone(step).fit_transform(clone(X, safe=False), y)
        inputs.append(X)
    return inputs


@dataclass
class DefaultGrid:
    """The grid that suits an estimator and the rows that reach it, and how to apply a setting."""

    estimator: Any
    # The rows in the smallest training set.
    rows: int
    grid: dict[str, list[Any]]
    # The step before which a scaler goes, and the kind of frame that it must give, if any.
    place: int = 0
    output: str | None = None

    @classmethod
    def of(cls, estimator: Any, X: Any, y: Any, rows: int, may_scale: bool) -> DefaultGrid:
        final = final_step(estimator)
        if not any(isinstance(final, kind) for kind in FREE):
            raise ValueError(
                f"give a param_grid for {final!r}: only k-neighbour and local models have a default"
            )
        steps = [step for _, step in estimator.steps] if final is not estimator else [final]
        inputs = _inputs(steps, X, y)
        own = _own_grid(final, inputs[-1], rows)
        made = cls(estimator, rows, {_named(estimator, name): own[name] for name in own})
        # A scaler would take the mark of a missing value for a number.
        is_marked = not np.isnan((final.metric_params or {}).get("missing_values", np.nan))
        is_wanted = traits_of(final.metric).scale_matters and not any(map(_learns_scales, steps))
        if may_scale and is_wanted and not is_marked and _is_scalable(inputs[-1]):
            made._offer_scalers(steps, inputs)
        return made

    def _offer_scalers(self, steps: list[Any], inputs: list[Any]) -> None:
        # Samplers such as SMOTE look for neighbours too, so they need the scaled columns.
        samplers = (at for at, step in enumerate(steps) if hasattr(step, "fit_resample"))
        self.place = next((at for at in samplers if _is_scalable(inputs[at])), len(steps) - 1)
        X, needs_names = inputs[self.place], self.place < len(steps) - 1 or steps[-1].metric_params
        if needs_names and is_frame(X):
            self.output = nw.get_native_namespace(X).__name__
        is_wild = any(map(has_wild_scale, as_rows(X).T))
        self.grid["standardize"] = [False, True, *["robust"] * is_wild]

    def further(self, best: dict[str, Any], largest: int) -> dict[str, list[Any]] | None:
        """More settings to try, if the `best` one has the `largest` k so far."""
        k, kernel = (_named(self.estimator, name) for name in ("n_neighbors", "weights"))
        most = min(self.rows // 2, _MOST_K)
        if best[k] < largest or largest >= most:
            return None
        sizes = sorted({min(math.ceil(largest * factor), most) for factor in _FURTHER})
        return {**{name: [best[name]] for name in best}, k: sizes, kernel: self.grid[kernel]}

    def largest_k(self, settings: list[dict[str, Any]]) -> int:
        return int(max(setting[_named(self.estimator, "n_neighbors")] for setting in settings))

    def model(self, setting: dict[str, Any]) -> Any:
        """A fresh copy of the estimator, with one setting."""
        params = {name: value for name, value in setting.items() if name != "standardize"}
        model = clone(self.estimator).set_params(**params)
        if not setting.get("standardize"):
            return model
        scaler = RobustScaler() if setting["standardize"] == "robust" else StandardScaler()
        scaler.set_output(transform=self.output)
        if sklearn.get_config()["enable_metadata_routing"] and isinstance(scaler, StandardScaler):
            scaler.set_fit_request(sample_weight=False)
        model = model if isinstance(model, Pipeline) else Pipeline([("model", model)])
        model.steps.insert(self.place, ("standardize", scaler))
        return model


def _named(estimator: Any, name: str) -> str:
    """A parameter of the last step, as the whole estimator names it."""
    return f"{estimator.steps[-1][0]}__{name}" if isinstance(estimator, Pipeline) else name


def _own_grid(final: Any, X: Any, rows: int) -> dict[str, list[Any]]:
    """For the last step, which gets rows like `X`."""
    grid: dict[str, list[Any]] = {}
    if isinstance(final, LocallyWeightedRegressor):
        least = 3 * math.comb(_num_features(X) + final.degree, final.degree)
        sizes = np.geomspace(least, max(15 * least, 10 * rows**0.4), 6)
        grid["n_neighbors"] = sorted({min(int(size), rows) for size in sizes})
        grid["weights"] = ["tricube", "gaussian", "uniform"]
        if final.span is not None:
            grid["span"] = [None]
    else:
        grid["n_neighbors"] = [k for k in _USUAL_K if k <= max(1, rows // 2)]
        grid["weights"] = ["uniform", *sorted(KERNELS - {"uniform"})]
    if traits_of(final.metric).is_signed:
        grid["weights"] = ["uniform"]
    if final.metric == "minkowski" and not final.metric_params:
        metric = fitting_metric(X)[0]
        grid.update({"p": [2, 1]} if metric == "euclidean" else {"metric": [metric]})
    return grid
