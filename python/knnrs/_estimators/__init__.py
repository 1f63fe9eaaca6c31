"""The scikit-learn estimators."""

from .classification import KNeighborsClassifier
from .local import LocallyWeightedRegressor
from .regression import KNeighborsRegressor
from .unsupervised import NearestNeighbors

__all__ = [
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "LocallyWeightedRegressor",
    "NearestNeighbors",
]

for _name in __all__:
    globals()[_name].__module__ = "knnrs"  # Pickles name classes by this.
