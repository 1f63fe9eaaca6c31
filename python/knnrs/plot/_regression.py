"""A regressor's curve and its band."""

from statistics import NormalDist
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from sklearn.base import is_regressor
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from .._estimators import LocallyWeightedRegressor
from .._input import Floats, as_count, as_real
from . import _data, _style


def _band(model: Any, X: Any, coverage: float) -> tuple[Floats, Floats, str] | None:
    """The low edge, the high edge and the name of whatever band the last step has."""
    if hasattr(model, "best_estimator_"):
        return _band(model.best_estimator_, X, coverage)
    if isinstance(model, Pipeline):
        return _band(model[-1], model[:-1].transform(X) if len(model) > 1 else X, coverage)
    if isinstance(model, LocallyWeightedRegressor):
        values, errors = model.predict(X, return_std=True)
        reach = NormalDist().inv_cdf((1 + coverage) / 2) * errors
        return values - reach, values + reach, "confidence band"
    if hasattr(model, "predict_interval"):
        low, high = model.predict_interval(X, coverage=coverage)
        return low, high, "prediction interval"
    return None


def regression(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    coverage: float | None = 0.9,
    label: str = "fit",
    resolution: int = 500,
    ax: Axes | None = None,
) -> Axes:
    """Draw a regressor's fit along one column, with its band. Each call on an `ax` adds a curve.

    Parameters
    ----------
    estimator : fitted regressor, pipeline or search
    X : array-like or data frame of shape (n, 1)
        Sets the range and names the axis.
    y : array-like of shape (n,), optional
        Draws the rows too.
    coverage : float or None, default=0.9
        Of the band: `predict_interval`, which holds new targets; or for `LocallyWeightedRegressor`
        the pointwise confidence band of the fit, from its standard errors. None draws no band.
    label : str, default="fit"
        The curve's name in the legend.
    resolution : int, default=500
        Predictions along the axis.
    ax : matplotlib Axes, optional
        By default, that of a new figure. It is returned.

    Examples
    --------
    >>> import knnrs, numpy as np
    >>> X = np.linspace(0, 6, 100)[:, None]
    >>> y = np.random.default_rng(0).normal(np.sin(X[:, 0]), 0.2)
    >>> ax = knnrs.plot.regression(knnrs.KNeighborsRegressor(10).fit(X, y), X, y)
    """
    check_is_fitted(estimator)
    if not is_regressor(estimator):
        raise TypeError(f"regression needs a regressor, not {type(estimator).__name__}")
    if coverage is not None and not 0 < as_real(coverage, "coverage") < 1:
        raise ValueError(f"coverage must be between 0 and 1, or None for no band, not {coverage}")
    points = _data.coordinates(X, 1, "regression")
    targets = None if y is None else _data.one_output(y, len(points), "y").astype(np.float64)
    low, high = _data.limits(points, 0)[0]
    along = np.linspace(low, high, as_count(resolution, "resolution", 2))
    queries = _data.like(X, along[:, None])
    values = _data.one_output(estimator.predict(queries), len(along), "the prediction")
    band = None if coverage is None else _band(estimator, queries, coverage)

    ax = _style.axes(ax)
    look = _style.line(sum(line.get_gid() == "fit" for line in ax.lines))
    if targets is not None:
        rows = np.column_stack([points, targets])
        _style.dots(ax, rows, len(rows), 0.6, color="0.5", gid="rows")
    ax.plot(along, values, lw=2, label=label, gid="fit", zorder=3, **look)
    if band and coverage:
        name = f"{100 * coverage:g}% {band[2]}"
        edges = band[0].ravel(), band[1].ravel()
        shade = {"color": look["color"], "alpha": 0.2, "lw": 0, "zorder": 2.5}
        ax.fill_between(along, *edges, label=name, gid="band", **shade)
    drawn = [a for a in (*ax.lines, *ax.collections) if a.get_gid() in ("fit", "band")]
    _style.legend(ax, [(artist, artist.get_label()) for artist in drawn], handlelength=3)
    target = getattr(y, "name", None) or ax.get_ylabel() or "target"
    _style.name_axes(ax, _data.column_names(X)[0], target)
    return ax
