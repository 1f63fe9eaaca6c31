"""The indexes. They need NumPy alone."""

from .ball_tree import BallTree
from .base import INDEXES, VALID_METRICS, VALID_METRICS_SPARSE, Index
from .brute import BruteForce
from .by_name import build_index, load
from .filters import Filter
from .forest import KDForest
from .kd_tree import KDTree
from .lsh import LSH
