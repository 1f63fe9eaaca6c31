"""The exact index that suits its rows, under scikit-learn's name for one."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .. import _knnrs
from .._input import optional_count
from .._metrics import DEFAULT_METRIC, VALID_METRICS, Metric, Space
from .brute import scan_layer
from .kd_tree import tree_layer
from .layers import Layer
from .scikit_trees import Tree, with_keywords


def prefers_tree(space: Space, rows: Any, k: int, options: _knnrs.Options) -> bool:
    if space.is_sparse or not space.spec.traits.suits_tree:
        return False
    return _knnrs.prefers_tree(rows, space.metric(rows.shape[1]), k, options)


def exact_layer(
    space: Space, rows: Any, k: int, options: _knnrs.Options, leaf_size: int | None = None
) -> Layer:
    """Whichever exact core would find `k` neighbours sooner."""
    if prefers_tree(space, rows, k, options):
        return tree_layer(space, rows, options, leaf_size=leaf_size)
    return scan_layer(space, rows, options)


class BallTree(Tree):
    """Exact search under any metric, for programs written for scikit-learn.

    It holds no balls: it is a k-d tree or brute force, whichever suits the rows.

    Parameters
    ----------
    X : array-like of shape (n, d)
    leaf_size : int, optional
        The most rows in a leaf, if a tree is chosen.
    metric, p, metric_params, n_jobs, verbose
        As for `BruteForce`.
    **keywords
        More `metric_params`, as scikit-learn takes them.

    Examples
    --------
    >>> import knnrs
    >>> knnrs.BallTree([[0, 0], [3, 4]], metric="seuclidean", V=[9, 1]).query([[0, 4]])
    (array([[1.]]), array([[1]]))
    """

    _algorithm = "ball_tree"
    valid_metrics = VALID_METRICS["ball_tree"]

    def __init__(
        self,
        X: Any,
        leaf_size: int | None = None,
        metric: Metric = DEFAULT_METRIC,
        *,
        p: float | None = None,
        metric_params: Mapping[str, Any] | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
        **keywords: Any,
    ) -> None:
        options = {
            "leaf_size": optional_count(leaf_size, "leaf_size"),
            "n_jobs": n_jobs,
            "verbose": verbose,
        }
        if p is not None and callable(metric):
            keywords["p"] = p
        p = 2 if p is None else p
        metric_params = with_keywords(metric, metric_params, keywords)
        self._rebuild(*self._setup(X, metric=metric, p=p, metric_params=metric_params, **options))

    def _layer(self, space: Space, rows: Any) -> Layer:
        return exact_layer(space, rows, 10, self._options, self._params["leaf_size"])
