"""The indexes. They need NumPy alone."""

from .auto import build_index
from .base import Index
from .brute import BruteForce
from .forest import KDForest
from .kd_tree import KDTree
from .lsh import LSH

__all__ = ["LSH", "BruteForce", "Index", "KDForest", "KDTree", "build_index"]
