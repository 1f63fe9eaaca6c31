"""The exact segments, and the one place that chooses between them."""

from typing import Any

from .. import _knnrs
from .._knnrs import Options
from .._metrics import Space
from .._metrics.function import Measure
from .builder import Saved

_USUAL_TREE: dict[str, Any] = dict.fromkeys(["leaf_size", "max_depth", "max_leaves", "boxsize"])
_USUAL_TREE.update(split="spread", eps=0.0, random_state=0)


def flat_segment(
    space: Space, rows: Any, options: Options, saved: Saved = None, copy: bool = True
) -> _knnrs.Index:
    """The core's index that looks at every row, under any metric."""
    if space.spec.is_precomputed:
        return _knnrs.precomputed_index(rows, options)
    if not space.spec.is_function:
        return _knnrs.flat_index(rows, space.metric(rows.shape[1]), copy, options, saved)
    measure = Measure(space.spec, rows)
    kept = rows if space.is_sparse else measure.rows
    core = _knnrs.function_index(kept, measure, measure.has_missing, options)
    measure.check()
    return core


def prefers_tree(space: Space, rows: Any, k: int, options: Options) -> bool:
    """Whether a k-d tree would find `k` neighbours sooner than brute force."""
    if space.is_sparse or not space.spec.traits.suits_tree:
        return False
    return _knnrs.prefers_tree(rows, space.metric(rows.shape[1]), k, options)


def exact_segment(
    space: Space, rows: Any, k: int, options: Options, saved: Saved, **tree: Any
) -> _knnrs.Index:
    if "tree.order" in saved[0] if saved else prefers_tree(space, rows, k, options):
        metric = space.metric(rows.shape[1])
        return _knnrs.tree_index(rows, metric, _USUAL_TREE | tree, options, saved)
    return flat_segment(space, rows, options, saved)


def exact_algorithm(space: Any, rows: Any, k: int, given: Any, options: Options) -> str:
    """What `algorithm="auto"` stands for, with the index's options that were `given`."""
    for name, algorithm in [("eps", "kd_tree"), ("max_leaves", "kd_tree"), ("recall", "lsh")]:
        if given.get(name):
            raise ValueError(f"algorithm='auto' is exact: for {name}, use algorithm={algorithm!r}")
    if given.get("boxsize") is not None:
        return "kd_tree"
    if rows is None:  # Each segment of this one is a tree or a scan, as suits its rows.
        return "ball_tree"
    is_tree = given.get("copy", True) and prefers_tree(space, rows, k, options)
    return "kd_tree" if is_tree else "brute"
