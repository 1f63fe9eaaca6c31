"""The scikit-learn estimators."""

from sklearn.neighbors import sort_graph_by_row_values

from .classification import KNeighborsClassifier
from .graphs import (
    KNeighborsTransformer,
    RadiusNeighborsTransformer,
    kneighbors_graph,
    radius_neighbors_graph,
)
from .imputer import KNNImputer
from .local import LocallyWeightedRegressor
from .outliers import LocalOutlierFactor
from .radius import RadiusNeighborsClassifier, RadiusNeighborsRegressor
from .regression import KNeighborsRegressor
from .unsupervised import NearestNeighbors

__all__ = [
    "KNNImputer",
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "KNeighborsTransformer",
    "LocalOutlierFactor",
    "LocallyWeightedRegressor",
    "NearestNeighbors",
    "RadiusNeighborsClassifier",
    "RadiusNeighborsRegressor",
    "RadiusNeighborsTransformer",
    "kneighbors_graph",
    "radius_neighbors_graph",
    "sort_graph_by_row_values",
]

for _name in set(__all__) - {"sort_graph_by_row_values"}:
    globals()[_name].__module__ = "knnrs"  # Pickles name classes by this.
