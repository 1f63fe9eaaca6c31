"""Neighbour graphs, as functions and as the first step of a pipeline."""

from typing import Any, ClassVar

from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from typing_extensions import Self

from .._metrics import Metric
from .._predict.source import Search, Source
from .._sklearn_compat import StrOptions
from .base import COUNT, RADIUS, Constraints, IndexedEstimator
from .searches import (
    KNeighborsMixin,
    RadiusNeighborsMixin,
    nearest_graph,
    radius_graph,
    symmetric_graph,
)
from .unsupervised import NearestNeighbors


def _search(X: Any, mode: str, include_self: Any, own: dict[str, Any], **metric: Any) -> Search:
    """The search for the graph of `X`, which may be a fitted estimator."""
    for name, value in metric.items() if isinstance(X, BaseEstimator) else ():
        if value != getattr(X, name):
            raise ValueError(f"Got {value} for {name}, while the estimator has {getattr(X, name)}")
    if not isinstance(X, IndexedEstimator):
        X = NearestNeighbors(**own, **metric).fit(X)
    if include_self not in (True, False, "auto"):
        raise ValueError(f"include_self must be True, False or 'auto', not {include_self!r}")
    source: Source = X._ready().source
    is_included = mode == "connectivity" if include_self == "auto" else include_self
    return source.search(source.rows() if is_included else None)


def kneighbors_graph(
    X: Any,
    n_neighbors: int,
    *,
    mode: str = "connectivity",
    metric: Metric = "minkowski",
    p: float | None = 2,
    metric_params: dict[str, Any] | None = None,
    include_self: bool | str = False,
    n_jobs: int | None = None,
    algorithm: str = "auto",
    recall: float = 0.9,
    symmetric: bool | str = False,
) -> Any:
    """The graph from each row to its `n_neighbors` nearest, as a CSR matrix of shape (n, n).

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n, d), or a fitted estimator
    n_neighbors : int
    mode : {"connectivity", "distance"}, default="connectivity"
        Whether the values are ones or distances.
    metric, p, metric_params, n_jobs
        As for `NearestNeighbors`.
    include_self : bool or "auto", default=False
        Whether a row can be its own neighbour. "auto" means so under "connectivity".
    algorithm, recall
        As for `NearestNeighbors`. A fitted estimator goes by its own.
    symmetric : {False, "union", "mutual"}, default=False
        Keep an edge in both directions if either row has the other as a neighbour ("union", or
        `True`), or only if both have ("mutual"). Each row's neighbours still come nearest first.
        Where the two directions differ in distance, as under "kl", the earlier row's counts.

    Examples
    --------
    >>> import knnrs
    >>> knnrs.kneighbors_graph([[0], [3], [1]], 1).indices.tolist()
    [2, 2, 0]
    """
    if symmetric not in (False, True, "union", "mutual"):
        raise ValueError(f"symmetric must be False, 'union' or 'mutual', not {symmetric!r}")
    own = {"n_neighbors": n_neighbors, "n_jobs": n_jobs, "algorithm": algorithm, "recall": recall}
    found = _search(X, mode, include_self, own, metric=metric, p=p, metric_params=metric_params)
    if not symmetric:
        return nearest_graph(found, n_neighbors, mode)
    return symmetric_graph(found, n_neighbors, mode, symmetric == "mutual")


def radius_neighbors_graph(
    X: Any,
    radius: float,
    *,
    mode: str = "connectivity",
    metric: Metric = "minkowski",
    p: float | None = 2,
    metric_params: dict[str, Any] | None = None,
    include_self: bool | str = False,
    n_jobs: int | None = None,
) -> Any:
    """The graph from each row to those within `radius`, as a CSR matrix of shape (n, n).

    The other parameters are as for `kneighbors_graph`.

    Examples
    --------
    >>> import knnrs
    >>> knnrs.radius_neighbors_graph([[0], [3], [1]], 1.5).indices.tolist()
    [2, 0]
    """
    own = {"radius": radius, "n_jobs": n_jobs}
    found = _search(X, mode, include_self, own, metric=metric, p=p, metric_params=metric_params)
    return radius_graph(found, radius, mode, False)


class _GraphTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, IndexedEstimator):
    _parameter_constraints: ClassVar[Constraints] = {
        **IndexedEstimator._parameter_constraints,
        "mode": [StrOptions({"distance", "connectivity"})],
    }

    def fit(self, X: Any, y: Any = None) -> Self:
        """Build the index. `y` is ignored."""
        return self._fit(X)

    @property
    def _n_features_out(self) -> int:
        return self._fitted.n_rows


class KNeighborsTransformer(_GraphTransformer, KNeighborsMixin):
    """Turn rows into the graph of their nearest training rows.

    It feeds estimators that take `metric="precomputed"`, such as Isomap and t-SNE.

    Parameters
    ----------
    mode : {"distance", "connectivity"}, default="distance"
    n_neighbors : int, default=5
        Under "distance" there is one more, because a training row is its own neighbour.
    algorithm, leaf_size, p, metric, metric_params, n_jobs
        As for `NearestNeighbors`.
    recall, index_params, random_state, verbose
        Likewise.

    Examples
    --------
    >>> import knnrs
    >>> knnrs.KNeighborsTransformer(n_neighbors=1).fit_transform([[0], [3], [1]]).data
    array([0., 1., 0., 2., 0., 1.])
    """

    _parameter_constraints: ClassVar[Constraints] = {
        **_GraphTransformer._parameter_constraints,
        "n_neighbors": [COUNT, None],
    }

    def __init__(
        self,
        *,
        mode: str = "distance",
        n_neighbors: int = 5,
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
        self.mode, self.n_neighbors = mode, n_neighbors

    def transform(self, X: Any) -> Any:
        """A CSR matrix of shape (m, n_samples_fit_), with each row's neighbours nearest first."""
        return self.kneighbors_graph(X, self.n_neighbors + (self.mode == "distance"), self.mode)


class RadiusNeighborsTransformer(_GraphTransformer, RadiusNeighborsMixin):
    """Turn rows into the graph of the training rows within a radius.

    It feeds estimators that take `metric="precomputed"`, such as DBSCAN.

    Parameters
    ----------
    mode : {"distance", "connectivity"}, default="distance"
    radius : float, default=1.0
    algorithm, leaf_size, p, metric, metric_params, n_jobs
        As for `NearestNeighbors`.
    recall, index_params, random_state, verbose
        Likewise.

    Examples
    --------
    >>> import knnrs
    >>> knnrs.RadiusNeighborsTransformer().fit_transform([[0], [3], [1]]).indices.tolist()
    [0, 2, 1, 2, 0]
    """

    _parameter_constraints = _GraphTransformer._parameter_constraints | {"radius": [RADIUS, None]}

    def __init__(
        self,
        *,
        mode: str = "distance",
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
        self.mode, self.radius = mode, radius

    def transform(self, X: Any) -> Any:
        """A CSR matrix of shape (m, n_samples_fit_). Distances come nearest first."""
        return self.radius_neighbors_graph(X, mode=self.mode, sort_results=True)


kneighbors_graph.__module__ = radius_neighbors_graph.__module__ = "knnrs"
