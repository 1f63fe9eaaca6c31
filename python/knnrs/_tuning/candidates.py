"""The candidates of a search, and what each can share with the others."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import get_tags

from .._estimators import KNeighborsClassifier, KNeighborsRegressor, LocallyWeightedRegressor
from .._index.by_name import is_approximate
from .._metrics import MetricSpec, traits_of
from .pipelines import can_split, final_step, is_routing

# The parameters that can change without a new index. A subclass may use them in its own way.
_KERNEL = {"n_neighbors", "weights", "bandwidth"}
FREE: dict[type, set[str]] = {
    KNeighborsClassifier: {*_KERNEL, "class_weight", "tie_break"},
    KNeighborsRegressor: {*_KERNEL, "aggregate"},
    LocallyWeightedRegressor: {*_KERNEL, "span", "degree", "ridge", "extrapolate", "solver"},
}


def freeze(value: Any) -> Any:
    """Equal for equal settings. Objects that can't be compared are equal only to themselves."""
    # An estimator that clones itself in its own way, such as a frozen one, may keep its fit.
    if getattr(type(value), "__sklearn_clone__", None) is BaseEstimator.__sklearn_clone__:
        extras = [vars(value).get(name) for name in ("_sklearn_output_config", "_metadata_request")]
        return type(value), freeze(value.get_params(deep=False)), freeze(extras)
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


class Candidate:
    """One setting of the parameters, as its preprocessing and its last step."""

    def __init__(self, number: int, setting: Any, model: Any, metadata: set[str]) -> None:
        self.number, self.model = number, model
        self.is_pairwise = get_tags(model).input_tags.pairwise
        self.is_split = can_split(model, metadata) and hasattr(final_step(model), "fit")
        self.final = final_step(model) if self.is_split else model
        # From the setting, because cloning has made equal parts of the model into other objects.
        self.earlier_key = None
        if self.is_split:
            last = model.steps[-1][0]
            # Under routing, each last step asks for its own metadata.
            own = {name for name in setting if name.startswith(f"{last}__")}
            own |= set() if is_routing() else {last}
            self.earlier_key = freeze({name: setting[name] for name in setting.keys() - own})
        # The values that turn a fitted member of the same family into this candidate.
        self.free: dict[str, Any] | None = None
        self.family_key: Any = number
        if self._can_share():
            params = self.final.get_params(deep=False)
            self.free = {name: params.pop(name) for name in FREE[type(self.final)]}
            # Every exact index gives the same answer, where each can take the metric.
            is_plain = not params["index_params"] and not params["metric_params"]
            if is_plain and (params["p"] or 0) >= 1 and traits_of(params["metric"]).suits_tree:
                del params["algorithm"], params["leaf_size"]
            self.family_key = type(self.final), freeze(params)

    def _can_share(self) -> bool:
        if type(self.final) not in FREE or getattr(self.final, "robust_iterations", None):
            return False
        try:
            self.final._check_params()
        except ValueError:
            return False  # It fails in its own fit.
        # An approximate index finds other rows at another k.
        bounded = {"eps", "max_leaves"} & set(self.final.index_params or ())
        return not bounded and not is_approximate(self.final.algorithm)

    def check_leave_one_out(self) -> None:
        """Fails unless one fit on all the rows can stand in for a fit without each."""
        advice = "use cv=10 instead"
        if type(self.final) not in FREE:
            raise ValueError(
                f"cv='loo' needs a knnrs k-neighbour or local model, not {self.final!r}: {advice}"
            )
        steps = [step for _, step in self.model.steps[:-1]] if self.is_split else []
        steps = [step for step in steps if step not in (None, "passthrough")]
        learners = [s for s in steps if get_tags(s).requires_fit or hasattr(s, "fit_resample")]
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
