"""Choosing parameters and column scales."""

from .feature_weighter import FeatureWeighter
from .search import NeighborsSearchCV
