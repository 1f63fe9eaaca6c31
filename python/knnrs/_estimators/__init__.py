"""The scikit-learn estimators."""

from .classification import KNeighborsClassifier
from .graphs import (
    KNeighborsTransformer,
    RadiusNeighborsTransformer,
    kneighbors_graph,
    radius_neighbors_graph,
)
from .local import LocallyWeightedRegressor
from .outliers import LocalOutlierFactor
from .radius import RadiusNeighborsClassifier, RadiusNeighborsRegressor
from .regression import KNeighborsRegressor
from .unsupervised import NearestNeighbors
