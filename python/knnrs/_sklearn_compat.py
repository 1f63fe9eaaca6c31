"""The private names of scikit-learn that knnrs imports, none of which has a public equivalent.

Each is imported when it is first wanted, because some of their modules are slow to load. Subclasses
of `_BaseImputer` and `BaseSearchCV` also call private methods of those, and every estimator calls
`_validate_params`.
"""

import importlib
from typing import Any

_NAMES = {
    "base": "_fit_context",
    "impute._base": "_BaseImputer",
    "metrics._scorer": "_BaseScorer _MultimetricScorer _PassthroughScorer",
    "model_selection._search": "BaseSearchCV",
    "model_selection._validation": "_insert_error_scores _score _warn_or_raise_about_fit_failures",
    "utils._param_validation": "HasMethods Interval StrOptions",
    "utils.metaestimators": "_safe_split",
    "utils.validation": "_check_feature_names_in _check_method_params _num_features _num_samples",
}


def __getattr__(name: str) -> Any:
    for module, names in _NAMES.items():
        if name in names.split():
            return getattr(importlib.import_module(f"sklearn.{module}"), name)
    raise AttributeError(name)
