"""The k-d tree."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from .. import _knnrs
from .._input import as_array, as_real, as_seed, by_name, optional_count
from .._metrics import DEFAULT_METRIC, VALID_METRICS, Space
from .layers import Layer
from .scikit_trees import Tree, with_keywords


def _periods(boxsize: Any, width: int) -> list[float]:
    """The period of each axis; infinite where there is none."""
    if boxsize is None:
        return []
    sizes = as_array(boxsize, "boxsize")
    if sizes.dtype.kind not in "iuf" or sizes.shape not in ((), (width,)) or not np.all(sizes >= 0):
        raise ValueError(
            f"boxsize must be a size of 0 or more, or one for each of the {width} columns, "
            f"not {boxsize!r}"
        )
    return [float(size) or math.inf for size in np.broadcast_to(sizes, width)]


def tree_layer(space: Space, rows: Any, options: _knnrs.Options, **params: Any) -> Layer:
    """A tree with these of `KDTree`'s options."""
    tree = {
        "leaf_size": params.get("leaf_size"),
        "max_depth": params.get("max_depth"),
        "max_leaves": params.get("max_leaves"),
        "split": params.get("split", "spread"),
        "eps": params.get("eps", 0.0),
        "periods": params.get("boxsize") or [],
        "seed": params.get("random_state", 0),
    }
    return Layer(_knnrs.Index.kd_tree(rows, space.metric(rows.shape[1]), tree, options))


class KDTree(Tree):
    """A k-d tree with median splits: the fastest index for rows of low intrinsic dimension.

    By default it is exact, and agrees with `BruteForce` to the bit.

    Parameters
    ----------
    X : array-like of shape (n, d)
    leaf_size : int, optional
        The most rows in a leaf; 32 by default.
    metric, p, metric_params, n_jobs, verbose
        As for `BruteForce`, but one of `VALID_METRICS["kd_tree"]`, and `p` must be at least 1.
    split : {"spread", "random", "cycle"}, default="spread"
        Split on the widest axis, a random axis, or the axes in turn.
    max_depth : int, optional
        The most splits between the root and a leaf.
    max_leaves : int, optional
        Makes `query` approximate: it visits the most promising leaves first, and stops after this
        many, or as soon after as it has `k` rows.
    eps : float, default=0
        Makes `query` approximate: each distance is at most `1 + eps` times the true one.
    boxsize : float or array-like of shape (d,), optional
        Makes space periodic, with this period on each axis; 0 leaves an axis open. Points outside
        the box are wrapped into it.
    random_state : int, numpy generator or None, default=0
        Seeds `split="random"`.
    copy : bool, default=True
        Has no effect: a tree keeps the rows in its own order.
    **keywords
        More `metric_params`, as scikit-learn takes them.

    Examples
    --------
    >>> import knnrs
    >>> tree = knnrs.KDTree([[0, 0], [3, 4], [1, 0]])
    >>> tree.query_pairs(1.0)
    array([[0, 2]])
    """

    _algorithm = "kd_tree"
    valid_metrics = VALID_METRICS["kd_tree"]

    def __init__(
        self,
        X: Any,
        leaf_size: int | None = None,
        metric: Any = DEFAULT_METRIC,
        *,
        p: float = 2,
        metric_params: Mapping[str, Any] | None = None,
        split: str = "spread",
        max_depth: int | None = None,
        max_leaves: int | None = None,
        eps: float = 0.0,
        boxsize: Any = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
        copy: bool = True,
        verbose: bool = False,
        **keywords: Any,
    ) -> None:
        tree: dict[str, Any] = {
            "leaf_size": optional_count(leaf_size, "leaf_size"),
            "max_depth": optional_count(max_depth, "max_depth", 0),
            "max_leaves": optional_count(max_leaves, "max_leaves"),
            "split": str(split),
            "eps": as_real(eps, "eps"),
        }
        if not 0 <= eps < math.inf:
            raise ValueError(f"eps must be a finite number of 0 or more, not {eps}")
        metric_params = with_keywords(metric, metric_params, keywords)
        space, rows = self._setup(
            X, metric=metric, p=p, metric_params=metric_params, n_jobs=n_jobs, verbose=verbose
        )
        periods = _periods(by_name(boxsize, space.names, "boxsize"), rows.shape[1])
        self._params.update(tree, boxsize=periods or None, random_state=as_seed(random_state))
        self._rebuild(space, rows)

    def _layer(self, space: Space, rows: Any) -> Layer:
        return tree_layer(space, rows, self._options, **self._params)
