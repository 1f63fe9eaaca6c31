"""Search, classification and regression on rows that are spread over Dask's workers."""

try:
    import dask.array  # noqa: F401
except ImportError as error:
    raise ImportError('knnrs.dask needs Dask: pip install "knnrs[dask]"') from error

from ._estimators import KNeighborsClassifier, KNeighborsRegressor
from ._index import ShardedIndex

__all__ = ["KNeighborsClassifier", "KNeighborsRegressor", "ShardedIndex"]
