"""A search's scores against k."""

import textwrap
from numbers import Real
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from sklearn.base import is_classifier, is_regressor
from sklearn.utils.validation import check_is_fitted

from .._tuning.candidates import freeze
from . import _style

_SIZES = ("n_neighbors", "span", "bandwidth", "radius")


def _short(name: str) -> str:
    """A parameter's name without its pipeline step."""
    return name.rpartition("__")[2]


def _text(value: Any) -> str:
    return str(getattr(value, "__name__", value))


def _listed(setting: dict[str, Any]) -> str:
    return ", ".join(f"{_short(name)}={_text(value)}" for name, value in setting.items())


def _axis_parameter(settings: list[dict[str, Any]], wanted: str | None) -> str:
    names = list(dict.fromkeys(name for setting in settings for name in setting))
    values = {n: {s[n] for s in settings if isinstance(s.get(n), Real)} for n in names}
    choices = _SIZES if wanted is None else [wanted]
    found = [n for choice in choices for n in names if choice in (n, _short(n)) and values[n]]
    if not found:
        raise ValueError(
            f"the search tried no numbers for {wanted or 'n_neighbors'}: give param= one of its "
            f"numeric parameters, {[name for name in names if values[name]]}"
        )
    return next((name for name in found if len(values[name]) > 1), found[0])


def _score_key(search: Any, scoring: str | None) -> str:
    keys = [key[10:] for key in search.cv_results_ if key.startswith("mean_test_")]
    key = scoring or (search.refit if search.refit in keys else keys[0])
    if keys == ["score"] and scoring == search.scoring:
        return "score"
    if key not in keys:
        raise ValueError(f"scoring must be one that the search recorded, {keys}, not {scoring!r}")
    return str(key)


def _score_name(search: Any, key: str) -> str:
    if key == "score" and isinstance(search.scoring, str):
        return search.scoring
    if key == "score" and search.scoring is None:
        return "accuracy" if is_classifier(search) else "R²" if is_regressor(search) else key
    return key


def validation_curve(
    search: Any, *, param: str | None = None, scoring: str | None = None, ax: Axes | None = None
) -> Axes:
    """Draw a search's mean test score against k, with a line for each kernel and the best marked.

    Other parameters are held at the best candidate's values, and the legend names them. The bar
    on the best is one standard error of its mean over the splits.

    Parameters
    ----------
    search : fitted NeighborsSearchCV or GridSearchCV
    param : str, optional
        For the horizontal axis. By default, "n_neighbors", "span", "bandwidth" or "radius".
    scoring : str, optional
        Which of several scores to draw. By default, the one that chose the best.
    ax : matplotlib Axes, optional
        By default, that of a new figure. It is returned.

    Examples
    --------
    >>> import knnrs
    >>> from sklearn.datasets import load_iris
    >>> search = knnrs.NeighborsSearchCV(knnrs.KNeighborsClassifier())
    >>> ax = knnrs.plot.validation_curve(search.fit(*load_iris(return_X_y=True)))
    """
    check_is_fitted(search)
    if not hasattr(search, "cv_results_"):
        raise TypeError(f"validation_curve needs a NeighborsSearchCV, not {type(search).__name__}")
    results, key = search.cv_results_, _score_key(search, scoring)
    settings, scores = results["params"], np.asarray(results[f"mean_test_{key}"])
    axis = _axis_parameter(settings, param)
    drawable = [n for n, setting in enumerate(settings) if isinstance(setting.get(axis), Real)]
    ranked = sorted((n for n in drawable if np.isfinite(scores[n])), key=lambda n: -scores[n])
    if not ranked:
        raise ValueError("no candidate of the search has a finite score: see its warnings")
    # A function given as `refit` may prefer another candidate to the highest.
    best = search.best_index_ if callable(search.refit) else ranked[0]
    best = best if best in ranked else ranked[0]

    def kernel(number: int) -> Any:
        return next((v for name, v in settings[number].items() if _short(name) == "weights"), None)

    def others(number: int) -> dict[str, Any]:
        return {n: v for n, v in settings[number].items() if n != axis and _short(n) != "weights"}

    ax, keys, held = _style.axes(ax), list[_style.Key](), freeze(others(best))
    for style, name in enumerate(dict.fromkeys(freeze(kernel(n)) for n in sorted(ranked))):
        own = [n for n in ranked if freeze(kernel(n)) == name]
        label = _score_name(search, key) if kernel(own[0]) is None else _text(kernel(own[0]))
        shown = [n for n in own if freeze(others(n)) == held]
        if not shown:  # A list of grids may never have tried this kernel with those values.
            shown = [n for n in own if freeze(others(n)) == freeze(others(own[0]))]
            label += f" ({_listed(others(own[0])) or 'defaults'})"
        shown.sort(key=lambda n: settings[n][axis])
        look = {"marker": _style.marker(style), "ms": 4, "lw": 1.4, **_style.line(style)}
        (line,) = ax.plot([settings[n][axis] for n in shown], scores[shown], label=label, **look)
        keys.append((line, label))

    x, short = settings[best][axis], _short(axis)
    if search.n_splits_ > 1:
        error = results[f"std_test_{key}"][best] / np.sqrt(search.n_splits_ - 1)
        ax.vlines(x, scores[best] - error, scores[best] + error, "black", lw=1, zorder=4)
    symbol = "k" if short == "n_neighbors" else short
    (star,) = ax.plot(x, scores[best], "*", ms=15, mfc="white", mec="black", zorder=5, gid="best")
    winner = "" if kernel(best) is None else f"{_text(kernel(best))}, "
    keys.append((star, f"best, {scores[best]:.4g}: {winner}{symbol} = {x:g}"))
    values = [settings[n][axis] for n in ranked]
    if 0 < 20 * min(values) <= max(values):
        _style.log_x(ax)
    elif short == "n_neighbors":
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.grid(color="0.92")
    _style.legend(ax, keys, textwrap.fill(_listed(others(best)), 36), handlelength=3.5)
    x_name = "k (n_neighbors)" if short == "n_neighbors" else short
    _style.name_axes(ax, x_name, f"cross-validated {_score_name(search, key)}")
    return ax
