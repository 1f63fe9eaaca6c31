"""Running a pipeline's earlier steps once, for many last steps."""

from __future__ import annotations

import copy
from typing import Any

import sklearn
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object


def final_step(model: Any) -> Any:
    return model.steps[-1][1] if isinstance(model, Pipeline) else model


def is_routing() -> bool:
    return bool(sklearn.get_config()["enable_metadata_routing"])


def can_split(model: Any, metadata: set[str]) -> bool:
    """Whether the last step can be fitted and scored apart from the others. That may not be so in
    an unknown subclass, or if more than weights is routed."""
    is_known = type(model) is Pipeline or type(model).__module__ == "imblearn.pipeline"
    if not (is_known and is_routing() and metadata):
        return is_known
    routing = model.get_metadata_routing()
    return metadata == {"sample_weight"} and not routing.consumes("predict", metadata)


def with_step_names(model: Any, fit_params: dict[str, Any]) -> dict[str, Any]:
    """Sends a bare `sample_weight` or `groups` to the last step of a pipeline."""
    if not isinstance(model, Pipeline) or is_routing():
        return fit_params
    last = {name: f"{model.steps[-1][0]}__{name}" for name in ("sample_weight", "groups")}
    return {last.get(name, name): value for name, value in fit_params.items()}


def with_final_step(pipeline: Any, final: Any) -> Any:
    """A pipeline that shares the earlier steps of this one."""
    other = copy.copy(pipeline)
    other.steps = [*pipeline.steps[:-1], (pipeline.steps[-1][0], final)]
    return other


class _Recorder(BaseEstimator):
    """Stands in for a last step, and keeps what the pipeline gives it."""

    def __init__(self, final: Any) -> None:
        self.final = final

    def fit(self, X: Any, y: Any = None, **params: Any) -> _Recorder:
        self.received_ = X, y, params
        return self

    def predict(self, X: Any) -> Any:
        return X

    def get_metadata_routing(self) -> Any:
        return get_routing_for_object(self.final)


def transformed(model: Any, X: Any) -> Any:
    """The rows as the last step of a fitted model gets them."""
    if X is None or not isinstance(model, Pipeline):
        return X
    return with_final_step(model, _Recorder(final_step(model)).fit(None)).predict(X)


def keeps_rows(model: Any) -> bool:
    """Whether the last step is fitted on the rows that the model was given."""
    return not any(hasattr(step, "fit_resample") for _, step in getattr(model, "steps", ()))


def fit_earlier_steps(pipeline: Any, X: Any, y: Any, params: dict[str, Any]) -> tuple[Any, Any]:
    """A fitted pipeline whose `predict` only transforms; and the last step's X, y and parameters.

    The pipeline itself runs the steps, so samplers, caching and routing work as they always do.
    """
    earlier = clone(with_final_step(pipeline, _Recorder(final_step(pipeline))))
    # A step may work in place, and other candidates need the rows as they were.
    earlier.fit(copy.deepcopy(X), y, **with_step_names(earlier, params))
    return earlier, final_step(earlier).received_
