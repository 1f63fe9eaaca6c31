"""A classifier's regions."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from . import _data, _style
from ._regions import Raster

_MOST_LEGEND_CLASSES = 20


def _tint(number: int, darkness: float) -> Any:
    """A pale form of a class's colour, with this darkness in grey."""
    ink = 1 - np.array(to_rgb(_style.color(number)))
    return 1 - ink * darkness / (ink @ [0.299, 0.587, 0.114])


def decision_boundary(
    estimator: Any, X: Any, y: Any = None, *, resolution: int = 400, ax: Axes | None = None
) -> Axes:
    """Draw the region in which a classifier predicts each class.

    Parameters
    ----------
    estimator : fitted classifier, pipeline or search
    X : array-like or data frame of shape (n, 2)
        The rows to draw. They set the limits and name the axes.
    y : array-like of shape (n,), optional
        Their classes, shown by marker.
    resolution : int, default=400
        Predictions along each axis.
    ax : matplotlib Axes, optional
        By default, that of a new figure. It is returned.

    Examples
    --------
    >>> import knnrs
    >>> X, y = [[0, 0], [1, 1], [2, 0]], ["a", "b", "a"]
    >>> ax = knnrs.plot.decision_boundary(knnrs.KNeighborsClassifier(1).fit(X, y), X, y)
    """
    check_is_fitted(estimator)
    if not is_classifier(estimator):
        raise TypeError(f"decision_boundary needs a classifier, not {type(estimator).__name__}")
    if getattr(estimator, "outlier_label_", ...) is None and estimator.class_weight is None:
        raise ValueError("much of a plane is in no row's radius: give the model an outlier_label")
    points = _data.coordinates(X, 2, "decision_boundary")
    labels = None if y is None else _data.one_output(y, len(points), "y")
    raster = Raster(_data.limits(points, 0.05), resolution)
    predicted = estimator.predict(_data.like(X, raster.centers))
    predicted = _data.one_output(predicted, len(raster.centers), "the prediction")
    # y may hold classes that the model never saw, and the predictions its label for outliers.
    seen = [] if labels is None else labels.tolist()
    classes = dict.fromkeys([*np.ravel(estimator.classes_).tolist(), *seen, *predicted.tolist()])
    numbers = {label: number for number, label in enumerate(classes)}
    regions = np.array([numbers[label] for label in predicted.tolist()])
    tints = [_tint(*each) for each in enumerate(np.linspace(0.24, 0.04, len(numbers)))]

    ax = _style.axes(ax)
    raster.fill(ax, regions, tints)
    raster.outline(ax, regions, color="black", linewidth=0.8)
    if labels is None:
        _style.dots(ax, points, len(points), color="0.3")
    own, keys = np.array([numbers[label] for label in seen]), []
    edge = 0.5 * (len(points) <= _style.MANY_POINTS)
    for label, number in numbers.items():
        key: list[Any] = [Patch(facecolor=tints[number], edgecolor="0.4", linewidth=0.5)]
        if labels is not None:
            # Dark and pale markers take turns, as long as there is room for an edge.
            face = _tint(number, 0.12) if number % 2 and edge else _style.color(number)
            look: dict[str, Any] = {"color": face, "marker": _style.marker(number)}
            rows = points[own == number]
            _style.dots(ax, rows, len(points), edgecolors="black", linewidths=edge, **look)
            key.append(Line2D([], [], ls="", ms=5, mec="black", mew=0.5, **look))
        keys.append((tuple(key), label))
    if len(keys) <= _MOST_LEGEND_CLASSES:
        _style.legend(ax, keys, ncols=-(-len(keys) // 7), handleheight=1.2)
    _style.name_axes(ax, *_data.column_names(X))
    return ax
