"""A plane divided by some function of its points."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba_array

from .._input import Array, Floats, as_count


class Raster:
    """A grid of pixels. Its methods take a region number for each of its `centers`."""

    def __init__(self, box: Floats, resolution: int) -> None:
        self._box, self._size = box, as_count(resolution, "resolution", 2)
        self._edges = [np.linspace(low, high, self._size + 1) for low, high in box]
        middles = [(edges[:-1] + edges[1:]) / 2 for edges in self._edges]
        self.centers = np.stack(np.meshgrid(*middles), axis=-1).reshape(-1, 2)

    def fill(self, ax: Axes, regions: Array, colors: Sequence[Any]) -> None:
        pixels = to_rgba_array(colors)[regions.reshape(self._size, -1)]
        extent: Any = tuple(self._box.ravel())
        ax.imshow(pixels, origin="lower", extent=extent, aspect="auto", interpolation="nearest")

    def outline(self, ax: Axes, regions: Array, **style: Any) -> None:
        """Contours would draw several lines between regions whose numbers are not adjacent."""
        grid, (xs, ys) = regions.reshape(self._size, -1), self._edges
        row, column = np.nonzero(grid[:, 1:] != grid[:, :-1])
        upright = np.column_stack([xs[column + 1], ys[row], xs[column + 1], ys[row + 1]])
        row, column = np.nonzero(grid[1:] != grid[:-1])
        level = np.column_stack([xs[column], ys[row + 1], xs[column + 1], ys[row + 1]])
        segments = list(np.concatenate([upright, level]).reshape(-1, 2, 2))
        ax.add_collection(
            LineCollection(segments, capstyle="round", gid="borders", zorder=2.5, **style)
        )
