"""A k-distance for piles: rows with k copies or more, whose own is 0.

With a k-distance of 0 a pile is infinitely dense, and every row beside it outscores true outliers.
So a pile gets the k-distance that it would have as a single row. That is cut to as little as an
eighth where the pile is most of the data, so that rows off a flat signal stand out.
"""

from typing import Any

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import connected_components

from .._index import Index, build_index
from .._input import Array, Floats, Integers
from .source import Source

# A distance below this is rounding, unless all the data is on a scale below 1.
_NOISE = 1e-14
_LEAST_SHARE = 1 / 8


class _Copies:
    """Tells which pairs of rows differ by no more than rounding."""

    def __init__(self, index: Index, largest_distance: float) -> None:
        self.data, self.noise = index.data, _NOISE * min(1, largest_distance)
        self._has_cells = index._snapshot.space.has_coordinates

    def among(self, rows: Integers, others: Integers, distances: Floats) -> Array:
        found = distances <= self.noise
        if self._has_cells and self.data.dtype == np.float64:
            # Cell by cell, so that a fill value in one column excuses no gap in another.
            left, differs = np.flatnonzero(~found), np.zeros(len(rows), bool)
            for column in self.data.T:
                own, theirs = column[rows[left]], column[others[left]]
                differs[left] |= own != theirs
                if not len(left := left[np.abs(own - theirs) <= 1e-15 * np.abs(own)]):
                    break
            found[left] = differs[left]
        return found


def _groups(piled: Integers, neighbors: Integers) -> Integers:
    """For each row, the number of its pile, or one of its own."""
    count, k = neighbors.shape
    links = np.ones(len(piled) * k, bool), (piled.repeat(k), neighbors[piled].ravel())
    graph = scipy.sparse.coo_array(links, (count, count))
    return np.asarray(connected_components(graph, directed=False)[1])


def _nearest_in_graph(graph: Any, groups: Integers, piles: Integers, k: int) -> tuple[Floats, Any]:
    """A pile's own edges may all lead to its copies, so those that lead to it count too."""
    edges = graph.tocoo()
    here, there = groups[np.r_[edges.row, edges.col]], groups[np.r_[edges.col, edges.row]]
    lengths = np.tile(edges.data, 2)
    order = np.argsort(lengths, kind="stable")
    order = order[np.isin(here[order], piles)]
    order = order[np.unique(here[order] * np.int64(len(groups)) + there[order], True)[1]]
    order = order[np.lexsort((lengths[order], here[order]))]
    places = np.searchsorted(piles, here[order])
    ranks = np.arange(len(order)) - np.searchsorted(places, places)
    distances, found = np.full((len(piles), k), np.nan), np.zeros((len(piles), k), np.int64)
    kept, cells = order[ranks < k], (places[ranks < k], ranks[ranks < k])
    distances[cells], found[cells] = lengths[kept], there[kept]
    return distances, found


def _nearest_groups(index: Index, data: Any, firsts: Integers, piles: Integers, k: int) -> Any:
    """The nearest groups to each pile, itself included, from an index of one row of each."""
    space, table, n_jobs = index._snapshot.space, data[firsts], index.params["n_jobs"]
    table = table[:, firsts] if space.spec.is_precomputed else table
    distinct = build_index(space.restore(table), metric=space, k=k, n_jobs=n_jobs)
    search = Source(distinct, n_jobs=n_jobs).search(space.restore(table[piles]))
    return search.nearest(min(k, len(firsts)))


def _k_distances(outward: Floats, is_single: Array, shares: Floats, count: int, k: int) -> Floats:
    """For piles that hold these `shares` of the rows. `outward` has the ascending distances to the
    nearest other groups, with NaN for none, and `is_single` says which of those are no piles."""
    known = ~np.isnan(outward)
    # One wild value among few others must not set the scale, and nor must one near copy.
    ascending, found = np.sort(outward, axis=1), known.sum(axis=1)
    nearest, middle, last = (
        np.take_along_axis(ascending, at.clip(0)[:, None], 1)[:, 0]
        for at in (0 * found, (found - 1) // 2, found - 1)
    )
    among_singles = (found >= k) & (2 * (is_single & known).sum(axis=1) >= k)
    wide, close = np.minimum(last, 2 * middle), np.maximum(nearest, middle / 100)
    spacing = np.where(among_singles, wide, close)
    # Among other piles, as on a grid, a larger pile is a denser one.
    thinness = np.minimum(2 * (1 - shares), np.where(among_singles, 1, k / (shares * count)))
    return np.asarray(np.nan_to_num(spacing) * thinness.clip(_LEAST_SHARE, 1))


def k_distances(index: Index, distances: Floats, neighbors: Integers) -> Floats:
    """Each row's distance to its last neighbour, or what stands in for that in a pile."""
    (count, k), kth = distances.shape, distances[:, -1].copy()
    if len(short := np.flatnonzero(~np.isfinite(kth))):
        kth[short] = np.max(distances[short], 1, initial=0, where=np.isfinite(distances[short]))
    copies = _Copies(index, kth.max())
    piled = np.flatnonzero(copies.among(np.arange(count), neighbors[:, -1], distances[:, -1]))
    if not len(piled):
        return kth
    groups = _groups(piled, neighbors)
    _, firsts, sizes = np.unique(groups, return_index=True, return_counts=True)
    piles, places = np.unique(groups[piled], return_inverse=True)
    if index._snapshot.space.is_graph:
        outward, others = _nearest_in_graph(copies.data, groups, piles, k + 1)
    else:
        outward, others = _nearest_groups(index, copies.data, firsts, piles, k + 1)
    own = firsts[piles].repeat(others.shape[1])
    is_copy = copies.among(own, firsts[others.ravel()], outward.ravel()).reshape(others.shape)
    outward[is_copy | (others == piles[:, None]) | np.isinf(outward)] = np.nan
    # Rounding may have split one pile into several.
    parts = sizes[others] * (is_copy & (others != piles[:, None]))
    shares = (sizes[piles] + parts.sum(1)) / count
    enough = k - (is_copy.sum(axis=1).max() - 1)
    kth[piled] = _k_distances(outward, sizes[others] <= k, shares, count, max(enough, 1))[places]
    return kth
