"""The indexes. They need NumPy alone."""

from .base import Index
from .brute import BruteForce

__all__ = ["BruteForce", "Index"]
