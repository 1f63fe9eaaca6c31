"""Choosing parameters by cross-validation."""

from .search import NeighborsSearchCV
