"""Fast, exact k-nearest-neighbour search, classification and regression."""

import importlib
from typing import TYPE_CHECKING, Any

from ._index import (
    LSH,
    VALID_METRICS,
    VALID_METRICS_SPARSE,
    BallTree,
    BruteForce,
    Filter,
    Index,
    KDForest,
    KDTree,
    build_index,
    load,
)
from ._knnrs import __version__, simd_level, simd_levels
from ._metrics import pairwise_distances

if TYPE_CHECKING:
    from sklearn.neighbors import sort_graph_by_row_values

    from . import plot as plot
    from ._diagnose import Diagnosis, Finding, diagnose
    from ._estimators import (
        KNeighborsClassifier,
        KNeighborsRegressor,
        KNeighborsTransformer,
        LocallyWeightedRegressor,
        LocalOutlierFactor,
        NearestNeighbors,
        RadiusNeighborsClassifier,
        RadiusNeighborsRegressor,
        RadiusNeighborsTransformer,
        kneighbors_graph,
        radius_neighbors_graph,
    )
    from ._estimators.imputer import KNNImputer
    from ._learn import (
        AutoNeighborsClassifier,
        AutoNeighborsRegressor,
        FeatureWeighter,
        MetricLearner,
        NeighborhoodComponentsAnalysis,
    )
    from ._predict.explanation import Explanation
    from ._tuning import NeighborsSearchCV

__all__ = [
    "LSH",
    "VALID_METRICS",
    "VALID_METRICS_SPARSE",
    "AutoNeighborsClassifier",
    "AutoNeighborsRegressor",
    "BallTree",
    "BruteForce",
    "Diagnosis",
    "Explanation",
    "FeatureWeighter",
    "Filter",
    "Finding",
    "Index",
    "KDForest",
    "KDTree",
    "KNNImputer",
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "KNeighborsTransformer",
    "LocalOutlierFactor",
    "LocallyWeightedRegressor",
    "MetricLearner",
    "NearestNeighbors",
    "NeighborhoodComponentsAnalysis",
    "NeighborsSearchCV",
    "RadiusNeighborsClassifier",
    "RadiusNeighborsRegressor",
    "RadiusNeighborsTransformer",
    "__version__",
    "build_index",
    "diagnose",
    "kneighbors_graph",
    "load",
    "pairwise_distances",
    "radius_neighbors_graph",
    "simd_level",
    "simd_levels",
    "sort_graph_by_row_values",
]

simd_level()  # A bad KNNRS_SIMD fails here, not in the first search.

# scikit-learn takes most of a second to import, so each of its parts waits until it is wanted.
_HOMES = {
    **dict.fromkeys(["Diagnosis", "Finding", "diagnose"], "._diagnose"),
    **dict.fromkeys(["AutoNeighborsClassifier", "AutoNeighborsRegressor"], "._learn"),
    **dict.fromkeys(["FeatureWeighter", "MetricLearner"], "._learn"),
    "NeighborhoodComponentsAnalysis": "._learn",
    "Explanation": "._predict.explanation",
    "NeighborsSearchCV": "._tuning",
    "KNNImputer": "._estimators.imputer",
    "sort_graph_by_row_values": "sklearn.neighbors",
}


def __getattr__(name: str) -> Any:
    if name in ("dask", "plot"):  # They need extras, so `import *` leaves them out.
        return importlib.import_module(f".{name}", __name__)
    if name not in __all__:
        raise AttributeError(f"module 'knnrs' has no attribute {name!r}")
    home = importlib.import_module(_HOMES.get(name, "._estimators"), __name__)
    value = globals()[name] = getattr(home, name)
    return value


def __dir__() -> list[str]:
    return __all__
