"""The curse of dimensionality."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from .._diagnose import Diagnosis, cube, diagnose
from . import _style


def dimensionality(X: Any, k: int | None = None, *, ax: Axes | None = None, **options: Any) -> Axes:
    """Draw how neighbourhoods widen with the dimension, and mark where this data lies.

    The curves are for as many rows as `X` has, spread evenly over a unit cube. The data is marked
    at its number of columns, and at its intrinsic dimension, which is the one that counts.

    Parameters
    ----------
    X : Diagnosis, or whatever `diagnose` takes
    k : int, optional
        By default the report's, or 10.
    ax : matplotlib Axes, optional
        By default, that of a new figure. It is returned.
    **options
        For `diagnose`, such as `metric`.

    Examples
    --------
    >>> import knnrs
    >>> from sklearn.datasets import load_digits
    >>> ax = knnrs.plot.dimensionality(load_digits().data)
    """
    if not isinstance(X, Diagnosis):
        report = diagnose(X, **options) if k is None else diagnose(X, k=k, **options)
    elif options or k not in (None, X.k):
        raise ValueError("a report has its k and options already: give those to diagnose")
    else:
        report = X
    columns, intrinsic = report.n_columns, report.intrinsic_dimension
    marked = [d for d in (columns, intrinsic) if d]
    dimensions = np.geomspace(min([1, *marked]), 2 * max([100, *marked]), 300)

    ax = _style.axes(ax)
    sides = cube.side(report.k, report.n_rows, dimensions)
    (side,) = ax.plot(dimensions, sides, lw=2, gid="side", **_style.line(0))
    (edge,) = ax.plot(dimensions, cube.edge_share(dimensions), lw=2, gid="edge", **_style.line(1))
    keys: list[_style.Key] = [
        (side, f"side that holds {report.k:,} of {report.n_rows:,} rows"),
        (edge, f"share within {cube.MARGIN:.0%} of an edge"),
    ]
    for name, d, height, look, text in [
        ("columns", columns, report.side, ("s", "white"), "{:,} columns"),
        ("intrinsic", intrinsic, report.intrinsic_side, ("o", "k"), "intrinsic dimension {:.1f}"),
    ]:
        if d and height:
            ax.vlines(d, 0, height, "0.5", ":", lw=1)
            (mark,) = ax.plot(d, height, look[0], ms=8, mfc=look[1], mec="black", gid=name)
            keys.append((mark, f"this data: {text.format(d)}"))
    ax.set_ylim(0, 1.03)
    _style.log_x(ax)
    ax.grid(color="0.92")
    _style.legend(ax, keys, handlelength=2.5)
    _style.name_axes(ax, "dimensions", "side of a neighbourhood; share of the rows")
    return ax
