"""The rows behind one prediction, and the columns behind a learnt distance."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from sklearn.utils.validation import check_is_fitted

from .._input import Floats, as_count
from .._predict.explanation import Explanation, as_text
from . import _style

_HATCHES = ("", "//", "..", "xx", "\\\\", "++", "oo")


def _bars(ax: Axes, shares: Floats, names: list[str], most: int, what: str) -> Any:
    """A bar for each of the first shares, from the top down, and a grey one for all the others."""
    names, lengths = names[:most], [*shares[:most]]
    if len(rest := shares[most:]):
        names, lengths = [*names, f"{len(rest):,} more {what}"], [*lengths, rest.sum()]
    colors = [_style.BLUE] * (len(shares) - len(rest)) + ["0.75"]
    bars = ax.barh(range(len(lengths)), lengths, color=colors, edgecolor="white", zorder=2)
    ax.set_yticks(range(len(names)), names, parse_math=False)
    ax.set_ylim(max(len(names), 1) - 0.4, -0.6)
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.grid(axis="x", color="0.92")
    return bars


def explanation(model: Any, x: Any = None, *, most: int = 15, ax: Axes | None = None) -> Axes:
    """Draw the weights of the rows that one prediction comes from, with their classes or targets.

    Parameters
    ----------
    model : a fitted model that has `explain`, or an `Explanation`
    x : one query, as `explain` takes it
    most : int, default=15
        The number of rows that get a bar of their own.
    ax : matplotlib Axes, optional
        By default, that of a new figure. It is returned.

    Examples
    --------
    >>> import knnrs
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> ax = knnrs.plot.explanation(knnrs.KNeighborsClassifier(9).fit(X, y), X[70])
    """
    if not isinstance(model, Explanation) and (x is None or not hasattr(model, "explain")):
        raise TypeError("explanation needs a model that has explain, and a query x")
    found, most = (
        model if isinstance(model, Explanation) else model.explain(x),
        as_count(most, "most"),
    )
    names = [f"row {as_text(label)}" for label in found.labels[:most]]
    bars = _bars(ax := _style.axes(ax), found.weights, names, most, "rows")
    texts = list(map(as_text, found.targets[:most]))
    keys: dict[str, int] = {}
    if found.adjustments.any():
        moved = map(as_text, (found.targets + found.adjustments)[:most])
        texts = [f"{before} → {after}" for before, after in zip(texts, moved, strict=True)]
    for bar, text in zip(bars, texts, strict=False):
        if found._is_vote:
            number = keys.setdefault(text, len(keys))
            bar.set(facecolor=_style.color(number), hatch=_HATCHES[number % len(_HATCHES)])
        end = max(bar.get_width(), 0), bar.get_y() + bar.get_height() / 2
        look: dict[str, Any] = {"textcoords": "offset points", "va": "center", "fontsize": "small"}
        ax.annotate(text, end, (4, 0), parse_math=False, **look)
    ax.margins(x=0.3)
    ax.set_title(found._heading(), parse_math=False)
    _style.name_axes(ax, "weight", "")
    return ax


def importances(model: Any, *, most: int = 20, ax: Axes | None = None) -> Axes:
    """Draw each column's share of a learnt distance, the largest first.

    Parameters
    ----------
    model : a fitted model that has `feature_importances_`, or a pipeline or search with one
    most : int, default=20
        The number of columns that get a bar of their own.
    ax : matplotlib Axes, optional
        By default, that of a new figure. It is returned.

    Examples
    --------
    >>> import knnrs
    >>> from sklearn.datasets import load_wine
    >>> ax = knnrs.plot.importances(knnrs.FeatureWeighter().fit(*load_wine(return_X_y=True)))
    """
    check_is_fitted(model)
    model, most = getattr(model, "best_estimator_", model), as_count(most, "most")
    steps = [step for _, step in getattr(model, "steps", [(None, model)])]
    if not (learners := [step for step in steps if hasattr(step, "feature_importances_")]):
        raise TypeError(
            f"{type(model).__name__} has no feature_importances_: fit an automatic model, a "
            "MetricLearner or a FeatureWeighter"
        )
    shares = learners[0].feature_importances_
    names = getattr(learners[0], "feature_names_in_", [f"column {n}" for n in range(len(shares))])
    order = np.argsort(-shares, kind="stable")
    _bars(ax := _style.axes(ax), shares[order], [as_text(names[n]) for n in order], most, "columns")
    _style.name_axes(ax, "importance", "")
    return ax
