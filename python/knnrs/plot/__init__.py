"""Pictures of nearest-neighbour models and indexes. Each function takes `ax=` and returns it."""

try:
    import matplotlib  # noqa: F401
except ImportError as error:
    raise ImportError("knnrs.plot needs matplotlib: pip install 'knnrs[plot]'") from error

from ._boundary import decision_boundary
from ._dimensionality import dimensionality
from ._explanation import explanation, importances
from ._partition import partition
from ._regression import regression
from ._validation import validation_curve

__all__ = [
    "decision_boundary",
    "dimensionality",
    "explanation",
    "importances",
    "partition",
    "regression",
    "validation_curve",
]
