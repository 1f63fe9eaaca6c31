"""Choosing parameters and column scales."""

from .feature_weighter import FeatureWeighter
from .search import NeighborsSearchCV

__all__ = ["FeatureWeighter", "NeighborsSearchCV"]

for _name in __all__:
    globals()[_name].__module__ = "knnrs"  # Pickles name classes by this.
