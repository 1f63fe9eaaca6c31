"""The exact index that suits its rows, under scikit-learn's name for one."""

from collections.abc import Mapping
from typing import Any

from .. import _knnrs
from .._input import optional_counts
from .._metrics import DEFAULT_METRIC, Capabilities, Metric, Space
from .builder import Builder, Saved
from .exact import exact_segment
from .scikit_trees import Tree, with_keywords


class ExactBuilder(Builder):
    name, takes_sparse, unlisted = "ball_tree", True, ("precomputed",)

    @staticmethod
    def takes(metric: Capabilities) -> bool:
        return True

    def segment(self, space: Space, rows: Any, saved: Saved = None) -> _knnrs.Index:
        return exact_segment(
            space, rows, 10, self.options, saved, leaf_size=self.params["leaf_size"]
        )


class BallTree(Tree, builder=ExactBuilder):
    """Exact search under any metric, for programs written for scikit-learn.

    It holds no balls: it is a k-d tree or brute force, whichever suits the rows.

    Parameters
    ----------
    X : array-like of shape (n, d)
    leaf_size : int, optional
        The most rows in a leaf, if a tree is chosen.
    metric, p, metric_params, ids, attributes, n_columns, dtype, n_jobs, verbose
        As for `BruteForce`.
    **keywords
        More `metric_params`, as scikit-learn takes them.

    Examples
    --------
    >>> import knnrs
    >>> knnrs.BallTree([[0, 0], [3, 4]], metric="seuclidean", V=[9, 1]).query([[0, 4]])
    (array([[1.]]), array([[1]]))
    """

    def __init__(
        self,
        X: Any,
        leaf_size: int | None = None,
        metric: Metric = DEFAULT_METRIC,
        *,
        p: float | None = None,
        metric_params: Mapping[str, Any] | None = None,
        ids: Any = None,
        attributes: Any = None,
        n_columns: int | None = None,
        dtype: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
        **keywords: Any,
    ) -> None:
        builder = ExactBuilder(
            **optional_counts(leaf_size=leaf_size), n_jobs=n_jobs, verbose=verbose
        )
        if p is not None and callable(metric):
            keywords["p"] = p
        metric_params = with_keywords(metric, metric_params, keywords)
        given = metric, 2 if p is None else p, metric_params
        space, rows = self._training(builder, X, *given, empty=(n_columns, dtype))
        self._build(builder, space, rows, ids, attributes)
