"""The k-d tree."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from .. import _knnrs
from .._input import as_array, as_real, as_seed, by_name, optional_counts
from .._metrics import DEFAULT_METRIC, Capabilities, Space
from .builder import Builder, Saved
from .scikit_trees import Tree, with_keywords


def _periods(boxsize: Any, width: int) -> list[float]:
    """The period of each axis; infinite where there is none."""
    sizes = as_array(boxsize, "boxsize")
    if sizes.dtype.kind not in "iuf" or sizes.shape not in ((), (width,)) or not np.all(sizes >= 0):
        wanted = f"a size of 0 or more, or one for each of the {width} columns"
        raise ValueError(f"boxsize must be {wanted}, not {boxsize!r}")
    return [float(size) or math.inf for size in np.broadcast_to(sizes, width)]


class TreeBuilder(Builder):
    name = "kd_tree"

    @staticmethod
    def takes(metric: Capabilities) -> bool:
        return metric.suits_tree

    @property
    def is_exact(self) -> bool:
        return not self.params["eps"] and self.params["max_leaves"] is None

    def segment(self, space: Space, rows: Any, saved: Saved = None) -> _knnrs.Index:
        return _knnrs.tree_index(
            rows, space.metric(rows.shape[1]), self.params, self.options, saved
        )


class KDTree(Tree, builder=TreeBuilder):
    """A k-d tree with median splits: the fastest index for rows of low intrinsic dimension.

    By default it is exact, and agrees with `BruteForce` to the bit.

    Parameters
    ----------
    X : array-like of shape (n, d)
    leaf_size : int, optional
        The most rows in a leaf; 32 by default.
    metric, p, metric_params, ids, attributes, n_columns, dtype, n_jobs, verbose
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
        ids: Any = None,
        attributes: Any = None,
        n_columns: int | None = None,
        dtype: Any = None,
        n_jobs: int | None = None,
        copy: bool = True,
        verbose: bool = False,
        **keywords: Any,
    ) -> None:
        builder = TreeBuilder(
            **optional_counts(leaf_size=leaf_size, max_leaves=max_leaves),
            **optional_counts(0, max_depth=max_depth),
            split=str(split),
            eps=as_real(eps, "eps"),
            boxsize=None,
            random_state=as_seed(random_state),
            n_jobs=n_jobs,
            verbose=verbose,
        )
        if not 0 <= eps < math.inf:
            raise ValueError(f"eps must be a finite number of 0 or more, not {eps}")
        metric_params = with_keywords(metric, metric_params, keywords)
        space, rows = self._training(builder, X, metric, p, metric_params, empty=(n_columns, dtype))
        if boxsize is not None:
            sizes = by_name(boxsize, space.names, "boxsize")
            builder.params["boxsize"] = _periods(sizes, rows.shape[1])
        self._build(builder, space, rows, ids, attributes)
