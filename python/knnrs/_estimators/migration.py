"""An estimator's pickled state, and how the states of earlier releases become today's.

A state holds the parameters, the public attributes, and under "_fitted" a dict of plain values. It
names no private class. `docs/saving.md` gives the versions.
"""

import sys
from functools import cache
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

VERSION = 2
_KEY = "_knnrs_version"


def _own(names: str) -> dict[str, str]:
    return {name: f"_{name}" for name in names.split()}


# Version 1 kept each part of a fit in an attribute of its own. These are the fields of what is now
# `learnt`, by an attribute that only that kind of estimator had.
_LEARNT = {
    "_y": {"values": "_y"},
    "_densities": {"k": "n_neighbors_", "values": "_densities"} | _own("k_distances guard"),
    "_units": _own("order rows targets row_weights units target_shape robustness"),
}
_DERIVED = ("_changed", "_class_weights", "_calibration", "_n_features_out", "outlier_label_")


def _weighter_from_version_1(state: dict[str, Any]) -> dict[str, Any]:
    """It took numbers alone, kept nothing to fill gaps with, and its largest importance was 1."""
    weights, importances = state["weights_"], state["feature_importances_"]
    kept = np.flatnonzero(weights).tolist()
    number = {"kind": "number", "knots": np.empty(0), "size": 1, "gap": 0}
    encoding: dict[str, Any] = {"columns": [{"kind": "number"}] * len(weights)}
    encoding["names"] = state.get("_names")
    encoding["features"] = [{"column": column, **number} for column in kept]
    parts = [
        {"feature": at, "place": None, "fill": np.nan, "scale": weights[column]}
        for at, column in enumerate(kept)
    ]
    learnt = {"encoding": encoding, "parts": parts}
    return {**state, "_learnt": learnt, "feature_importances_": importances / importances.sum()}


def _from_version_1(state: dict[str, Any]) -> dict[str, Any]:
    if "add_indicator" in state:  # An imputer, which has gained these.
        return {"aggregate": "mean", "metric_params": None, "_names": None, "_types": None, **state}
    if "cv_results_" in state:  # A search, which now remembers the frame that it was given.
        return {"_frame": None, **state}
    if "_rows_at_choice" not in state:  # It is not fitted, or it has no index.
        return _weighter_from_version_1(state) if "weights_" in state else state
    fields = next((fields for key, fields in _LEARNT.items() if key in state), {})
    learnt = {name: state[key] for name, key in fields.items()}
    if "_labels" in state:
        learnt = dict(zip(("classes", "numbers", "names", "totals"), state["_labels"], strict=True))
    # A local regressor's weights are in its table.
    values = None if "_units" in state else state.get("_row_weights")
    weights = {"values": values, "excluded": state["_hidden"]}
    weights["unit"] = state.get("_weight_unit", 1.0)
    fitted = {"rows_at_choice": state["_rows_at_choice"], "weights": weights, "learnt": learnt}
    moved = {*fields.values(), "_labels", "_row_weights", "_hidden", "_weight_unit", *_DERIVED}
    moved |= {"_rows_at_choice", "_expects_more"}
    fitted["expects_more"] = state.get("_expects_more", False)
    if "_densities" in state:
        moved.remove("n_neighbors_")
    elif "_units" in state:
        moved.add("n_neighbors_")
    return {**{key: state[key] for key in state.keys() - moved}, "_fitted": fitted}


class Versioned(BaseEstimator):
    """Stamps an estimator's pickles with their version, and migrates older ones."""

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        if cls.__module__.startswith("knnrs._") and cls.__name__ in sys.modules["knnrs"].__all__:
            cls.__module__ = "knnrs"  # Pickles name classes by this, and private paths may change.

    @classmethod
    @cache
    def _get_param_names(cls) -> Any:
        """scikit-learn would inspect the signature at each fit, which slows a small one."""
        return super()._get_param_names()

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), _KEY: VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        if (version := state.pop(_KEY, 1)) > VERSION:
            raise ValueError(f"this estimator was stored in version {version}: upgrade knnrs")
        super().__setstate__(self._restored(_from_version_1(state) if version == 1 else state))

    def _restored(self, state: dict[str, Any]) -> dict[str, Any]:
        """The attributes, from a state of today's version."""
        return state
