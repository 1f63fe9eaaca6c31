"""The indexes. They need NumPy alone."""

from .auto import build_index
from .base import Index
from .brute import BruteForce
from .kd_tree import KDTree

__all__ = ["BruteForce", "Index", "KDTree", "build_index"]
