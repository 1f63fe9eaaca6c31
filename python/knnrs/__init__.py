from ._index import BruteForce
from ._metrics import pairwise_distances
from ._knnrs import simd_level
