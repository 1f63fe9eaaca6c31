"""Fast, exact k-nearest-neighbour search, classification and regression."""

import importlib
from typing import TYPE_CHECKING, Any

from ._diagnose import Diagnosis, Finding, diagnose
from ._index import LSH, BruteForce, Index, KDForest, KDTree, build_index
from ._knnrs import __version__, simd_level, simd_levels
from ._metrics import VALID_METRICS, VALID_METRICS_SPARSE, pairwise_distances

if TYPE_CHECKING:
    from . import plot as plot
    from ._estimators import (
        KNeighborsClassifier,
        KNeighborsRegressor,
        LocallyWeightedRegressor,
        NearestNeighbors,
    )
    from ._tuning import FeatureWeighter, NeighborsSearchCV

__all__ = [
    "LSH",
    "VALID_METRICS",
    "VALID_METRICS_SPARSE",
    "BruteForce",
    "Diagnosis",
    "FeatureWeighter",
    "Finding",
    "Index",
    "KDForest",
    "KDTree",
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "LocallyWeightedRegressor",
    "NearestNeighbors",
    "NeighborsSearchCV",
    "__version__",
    "build_index",
    "diagnose",
    "pairwise_distances",
    "simd_level",
    "simd_levels",
]

simd_level()  # A bad KNNRS_SIMD fails here, not in the first search.


def __getattr__(name: str) -> Any:
    if name == "plot":  # It needs an extra, so `import *` leaves it out.
        return importlib.import_module(".plot", __name__)
    # scikit-learn takes a second to import, so that waits until an estimator is wanted.
    if name not in __all__:
        raise AttributeError(f"module 'knnrs' has no attribute {name!r}")
    package = "._tuning" if name in ("FeatureWeighter", "NeighborsSearchCV") else "._estimators"
    value = globals()[name] = getattr(importlib.import_module(package, __name__), name)
    return value


def __dir__() -> list[str]:
    return __all__


for _public in (BruteForce, Diagnosis, Finding, Index, KDForest, KDTree, LSH):
    _public.__module__ = __name__  # Pickles name classes by this, and private paths may change.
