"""How an index divides the plane."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.patches import Patch

from .. import _knnrs
from .._index import LSH, KDTree
from .._input import Array, Floats, as_count, as_rows
from . import _data, _style
from ._regions import Raster

_SHADE, _BORDER = "#f3cd80", "0.35"


def _cells(splits: list[tuple[int, float]], box: Floats) -> Floats:
    """Each leaf's low and high end on each axis."""
    cells = np.tile(box, (2 * len(splits), 1, 1))
    for node, (axis, value) in enumerate(splits[1:], 1):
        cells[2 * node] = cells[2 * node + 1] = cells[node]
        # A node without rows has no split of its own.
        cut = np.clip(value, *cells[node, axis])
        cells[2 * node, axis, 1] = cells[2 * node + 1, axis, 0] = cut
    return cells[len(splits) :]


def _draw_tree(
    ax: Axes | None, tree: KDTree, box: Floats, query: Floats | None, k: int
) -> tuple[Axes, Array, str]:
    """Also returns which rows lie in the shaded part, and that part's name."""
    search = None if query is None else (query.tolist(), k)
    splits, leaves, visited = tree._snapshot.core.describe_tree(search, _knnrs.Options(1))
    cells, ax = _cells(splits, box), _style.axes(ax)
    corners = np.stack([cells[:, 0, [0, 1, 1, 0]], cells[:, 1, [0, 0, 1, 1]]], axis=-1)
    ax.add_collection(PolyCollection(list(corners[visited]), fc=_SHADE, lw=0, gid="visited"))
    width = min(0.8, 12 / len(cells) ** 0.5)
    walls = PolyCollection(list(corners), fc="none", ec=_BORDER, lw=width, zorder=2.5, gid="cells")
    ax.add_collection(walls)
    return ax, np.isin(leaves, visited), f"visited: {len(visited):,} of {len(cells):,} leaves"


def _draw_buckets(
    ax: Axes | None, lsh: LSH, box: Floats, query: Floats | None, table: int
) -> tuple[Axes, Array, str]:
    if table >= lsh.n_tables_:
        raise ValueError(f"table must be below the index's {lsh.n_tables_} tables, not {table}")
    raster = Raster(box, 500)
    points = np.vstack([raster.centers, lsh.data, *([] if query is None else [query])])
    # In blocks, because `hash` gives every table's hashes.
    blocks = np.array_split(points, len(points) // 10_000)
    buckets = np.zeros(len(points), np.int64)
    for hashes in np.concatenate([lsh.hash(block)[:, table].copy() for block in blocks]).T:
        own = np.unique(hashes, return_inverse=True)[1]
        buckets = np.unique(buckets * len(points) + own, return_inverse=True)[1]
    is_shared = (buckets == buckets[-1]) & (query is not None)
    ax, pixels = _style.axes(ax), len(raster.centers)
    raster.fill(ax, is_shared[:pixels].astype(np.int64), ["none", _SHADE])
    raster.outline(ax, buckets[:pixels], color=_BORDER, linewidth=0.7)
    return ax, is_shared[pixels : pixels + len(lsh)], f"query's bucket in table {table}"


def partition(
    index: Any,
    query: Any = None,
    k: int = 1,
    *,
    table: int = 0,
    names: Sequence[str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a k-d tree's cells or one LSH table's buckets, and where a query is searched for.

    The cells are those of the tree itself, and the shaded leaves are recorded from its search for
    this one query. For `LSH`, the query's own bucket is shaded; a search probes others too.

    Parameters
    ----------
    index : KDTree or LSH on 2 columns, or an estimator fitted with one
        A tree needs a Minkowski distance, without weights or `boxsize`.
    query : array-like of shape (2,), optional
    k : int, default=1
        The neighbours to search for and mark.
    table : int, default=0
        Which of `LSH`'s tables to draw.
    names : two strings, optional
        For the axes.
    ax : matplotlib Axes, optional
        By default, that of a new figure. It is returned.

    Examples
    --------
    >>> import knnrs, numpy as np
    >>> tree = knnrs.KDTree(np.random.default_rng(0).random((200, 2)), leaf_size=8)
    >>> ax = knnrs.plot.partition(tree, [0.5, 0.5], k=5)
    """
    if names is None:
        names = getattr(index, "feature_names_in_", ("column 0", "column 1"))
    index = getattr(index, "index_", index)
    if not isinstance(index, KDTree | LSH):
        raise TypeError(
            f"partition draws a KDTree or an LSH, not {type(index).__name__}: give one, or an "
            "estimator fitted with algorithm='kd_tree' or 'lsh'"
        )
    if isinstance(index, KDTree) and index._snapshot.n_removed:
        raise ValueError("this tree still holds removed rows: call compact first")
    points = shown = _data.coordinates(index.data, 2, "partition")
    if len(names) != 2:
        raise ValueError(f"names must hold a name for each of the 2 axes, not {names!r}")
    k, table = as_count(k, "k"), as_count(table, "table", 0)
    if query is not None:
        if np.shape(query) not in ((2,), (1, 2)):
            raise ValueError(
                f"query must be one point of 2 columns, not of shape {np.shape(query)}"
            )
        query = as_rows(np.asarray(query).reshape(1, 2), "query")[0].astype(np.float64)
        ids, nearest = index.ids, index.query(query, k, return_distance=False)
        neighbors = (order := ids.argsort())[ids.searchsorted(nearest, sorter=order)]
        shown = np.vstack([points, query])
    box = _data.limits(shown, 0.04)
    if isinstance(index, KDTree):
        ax, is_inside, shaded = _draw_tree(ax, index, box, query, k)
    else:
        ax, is_inside, shaded = _draw_buckets(ax, index, box, query, table)

    _style.dots(ax, points[~is_inside], len(points), 0.5, color="0.55", gid="rows")
    if query is not None:
        _style.dots(ax, points[is_inside], len(points), 0.5, color="black", alpha=1, gid="inside")
        ring: dict[str, Any] = {"facecolors": "none", "edgecolors": _style.BLUE, "linewidths": 1.3}
        found = _style.dots(ax, points[neighbors], k, s=45, zorder=4, gid="neighbors", **ring)
        (star,) = ax.plot(*query, "*", ms=12, mfc="white", mec="black", zorder=5, gid="query")
        area = Patch(facecolor=_SHADE, edgecolor=_BORDER)
        keys = [(star, "query"), (found, f"{k} found"), (area, shaded)]
        is_left, is_low = query < box.mean(axis=1)
        far_corner = f"{'upper' if is_low else 'lower'} {'right' if is_left else 'left'}"
        _style.legend(ax, keys, loc=far_corner)
    ax.set(xlim=box[0], ylim=box[1])
    # Distances look true only at equal scales, but very unequal columns would leave a sliver.
    width, height = np.ptp(box, axis=1)
    ax.set_aspect("equal" if 0.25 < width / height < 4 else "auto")
    _style.name_axes(ax, *names)
    return ax
