"""What the plots share. Colour never tells two things apart on its own: shape or shade does too."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from .._input import Floats

# An entry of a legend: an artist, or a tuple of them to overlay, and its label.
Key = tuple[Any, Any]

# Okabe and Ito's colours, with dark and light ones taking turns.
BLUE, ORANGE = "#0072b2", "#e69f00"
_COLORS = (BLUE, ORANGE, "#000000", "#56b4e9", "#d55e00", "#009e73", "#cc79a7")
_MARKERS = "os^DvPX<>hp"
_DASHES: tuple[Any, ...] = ("-", "--", ":", "-.", (0, (7, 2)), (0, (4, 1, 1, 1, 1, 1)), (0, (2, 3)))
# More points than this would make a vector file huge, and a legend slow to find its place.
MANY_POINTS = 5000


def color(number: int) -> str:
    return _COLORS[number % len(_COLORS)]


def marker(number: int) -> str:
    return _MARKERS[number % len(_MARKERS)]


def line(number: int) -> dict[str, Any]:
    return {"color": color(number), "linestyle": _DASHES[number % len(_DASHES)]}


def dots(ax: Axes, points: Floats, total: int, scale: float = 1, **look: Any) -> PathCollection:
    """Draws some of `total` points, smaller and fainter the more there are."""
    size, is_many = scale * min(max(5000 / total, 3), 24), total > MANY_POINTS
    alpha = min(max(MANY_POINTS / total, 0.08), 1)
    look = {"s": size, "alpha": alpha, "linewidths": 0, "zorder": 2, "rasterized": is_many, **look}
    return ax.scatter(points[:, 0], points[:, 1], **look)


def axes(ax: Axes | None) -> Axes:
    if ax is None:
        return plt.subplots(layout="constrained")[1]
    if not isinstance(ax, Axes):
        raise TypeError(f"ax must be one matplotlib Axes, not {type(ax).__name__}")
    return ax


def name_axes(ax: Axes, x: Any, y: Any) -> None:
    """Users' names may hold dollar signs, which must not start a formula."""
    ax.set_xlabel(str(x), parse_math=False)
    ax.set_ylabel(str(y), parse_math=False)


def log_x(ax: Axes) -> None:
    """A logarithmic axis with plain numbers, if they fit. Call it once the data is drawn."""
    ax.set_xscale("log")
    low, high = ax.get_xlim()
    if high > 2e4:
        return
    ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 2000 * low else (1,)))
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,g}"))
    ax.xaxis.set_minor_formatter(NullFormatter())


def legend(ax: Axes, keys: Sequence[Key], title: str = "", **options: Any) -> None:
    """Shows each label as it is, also with dollar signs or a leading underscore."""
    if sum(np.shape(drawn.get_offsets())[0] for drawn in ax.collections) > MANY_POINTS:
        options.setdefault("loc", "upper right")
    handles, blanks = [handle for handle, _ in keys], [" "] * len(keys)
    box = ax.legend(handles, blanks, title=title, fontsize="small", framealpha=0.92, **options)
    box.get_title().set(parse_math=False, fontsize="small")
    for text, (_, label) in zip(box.get_texts(), keys, strict=True):
        text.set(text=str(label), parse_math=False)
