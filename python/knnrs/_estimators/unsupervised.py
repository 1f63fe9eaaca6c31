"""Neighbour search as an estimator."""

from typing import Any, ClassVar

from sklearn.utils.metaestimators import available_if
from typing_extensions import Self

from .._metrics import Metric
from .base import COUNT, RADIUS, Constraints, IndexedEstimator, can_grow
from .searches import KNeighborsMixin, RadiusNeighborsMixin


class NearestNeighbors(KNeighborsMixin, RadiusNeighborsMixin):
    """Find the nearest training rows, by number or inside a radius.

    Parameters
    ----------
    n_neighbors : int, default=5
        The default for `kneighbors`.
    radius : float, default=1.0
        The default for `radius_neighbors`.
    algorithm : {"auto", "brute", "kd_tree", "ball_tree", "kd_forest", "lsh"}, default="auto"
        The index. "auto" and "ball_tree" choose from the data. All give the same, exact answer,
        except "kd_forest" and "lsh".
    leaf_size : int, default=30
        The most rows in a leaf of a k-d tree.
    metric : str or callable, default="minkowski"
        See `BruteForce`.
    p : float, default=2
        The power of "minkowski".
    metric_params : dict, optional
    n_jobs : int, optional
        Threads, as in joblib. By default, every core that the process is allowed.
    recall : float, default=0.9
        What "kd_forest" and "lsh" are tuned to.
    index_params : dict, optional
        Further options for the index, such as `{"eps": 0.1}` for `algorithm="kd_tree"`.
    random_state : int, RandomState or None, default=0
        Seeds an index that draws at random.
    verbose : bool, default=False
        Show a progress bar for each search.

    Attributes
    ----------
    index_ : Index
    effective_metric_, effective_metric_params_, n_features_in_, feature_names_in_, n_samples_fit_
        As in scikit-learn.

    Examples
    --------
    >>> import knnrs
    >>> search = knnrs.NearestNeighbors(n_neighbors=1).fit([[0], [2], [3]])
    >>> search.kneighbors(return_distance=False).ravel()
    array([1, 2, 1])
    """

    _parameter_constraints: ClassVar[Constraints] = {
        **IndexedEstimator._parameter_constraints,
        "n_neighbors": [COUNT, None],
        "radius": [RADIUS, None],
    }

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Metric = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        recall: float = 0.9,
        index_params: dict[str, Any] | None = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        super().__init__(metric, p, metric_params, n_jobs, verbose)
        self._set_index_params(algorithm, leaf_size, recall, index_params, random_state)
        self.n_neighbors, self.radius = n_neighbors, radius

    def fit(self, X: Any, y: Any = None) -> Self:
        """Build the index. `y` is ignored."""
        return self._fit(X)

    @available_if(can_grow)  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Add rows. With exact search, the result equals a fit on all the rows so far."""
        return self._partial_fit(X)
