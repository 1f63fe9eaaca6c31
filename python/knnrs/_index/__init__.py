"""The indexes. They need NumPy alone."""

from .auto import build_index, load
from .ball_tree import BallTree
from .base import Index
from .brute import BruteForce
from .forest import KDForest
from .kd_tree import KDTree
from .lsh import LSH

__all__ = ["LSH", "BallTree", "BruteForce", "Index", "KDForest", "KDTree", "build_index", "load"]
