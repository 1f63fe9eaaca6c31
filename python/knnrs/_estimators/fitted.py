"""What a fit leaves behind: one frozen value, and the public attributes that show parts of it.

Both are set in one `dict.update`, which no other thread can see half done. So a fit happens whole
or not at all, and a query that reads `_fitted` once sees one model.
"""

from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from .._input import Array, Rows, column_names, is_frame
from .._input.row_labels import RowLabels
from .._predict.source import Source
from .._runtime import writing
from .targets import RowWeights

Model = TypeVar("Model")


@dataclass(frozen=True)
class Fitted:
    source: Source
    n_rows: int
    # How many rows there were when the index was chosen.
    rows_at_choice: int
    weights: RowWeights
    # The estimator's own named tuple, such as its labels or targets.
    learnt: Any = None
    # The names and the unit of the targets: see `target_form`.
    target_form: dict[str, Any] | None = None
    # Whether it came from `partial_fit`, so that more classes may follow.
    expects_more: bool = False
    row_labels: RowLabels | None = None
    # Each row's group, as it was given.
    groups: Array | None = None
    # What follows from this and the parameters. It is neither stored nor copied.
    cache: dict[str, Any] = field(default_factory=dict, init=False, compare=False)


def publish(model: Any, attributes: dict[str, Any], grown_from: Any = ...) -> None:
    """Ends a fit. Rows that were added are dropped if another fit has come in the meantime."""
    with writing(Fitted):
        if grown_from is ... or vars(model).get("_fitted") is grown_from:
            vars(model).update(attributes)
            if "n_features_in_" in attributes and "feature_names_in_" not in attributes:
                vars(model).pop("feature_names_in_", None)


def detached(model: Model, **changes: Any) -> Model:
    """A shallow copy, which no other thread can change."""
    copy = object.__new__(type(model))
    vars(copy).update(vars(model), **changes)
    return copy


def column_attributes(X: Any, rows: Rows) -> dict[str, Any]:
    """`n_features_in_`, and `feature_names_in_` if scikit-learn would set that."""
    attributes: dict[str, Any] = {"n_features_in_": rows.shape[1]}
    if not is_frame(X):
        return attributes
    names = column_names(X) or []
    if set(map(type, names)) == {str} and len(set(names)) == len(names):
        return {**attributes, "feature_names_in_": np.array(names, object)}
    validate_data(recorder := BaseEstimator(), X, skip_check_array=True)
    return {**attributes, **vars(recorder)}
