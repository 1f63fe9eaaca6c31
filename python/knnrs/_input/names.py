"""Columns' names: reading them, checking them, and matching values to them."""

import reprlib
from collections.abc import Mapping
from typing import Any

from .containers import is_frame

Names = list[Any] | None

_SHORT = reprlib.Repr()
_SHORT.maxlist, _SHORT.maxstring = 12, 40


def _is_series(values: Any) -> bool:
    return hasattr(type(values), "iloc") and values.ndim == 1


def column_names(X: Any) -> Names:
    """Those of a frame, or of a list of its rows."""
    if isinstance(X, list | tuple):
        if not X or not _is_series(X[0]):
            return None
        for row in filter(_is_series, X):
            if not row.index.equals(X[0].index):
                check_names(row.index.tolist(), X[0].index.tolist(), "a row", "of the first row")
        return list(X[0].index.tolist())
    if not is_frame(X):
        return None
    names = X.column_names if hasattr(type(X), "column_names") else X.columns
    if getattr(getattr(names, "dtype", None), "storage", None) == "pyarrow":
        # pandas's own way takes longer than a small search.
        return list(names.array.__arrow_array__().to_pylist())
    return names if isinstance(names, list) else names.tolist()


def _are_text(names: list[Any]) -> bool:
    return all(isinstance(name, str) for name in names)


def check_names(names: Names, known: Names, name: str, whose: str = "at fit") -> None:
    """Fails if two tables' columns can't be the same ones. Labels that are not text may be mere
    positions, so those count only where they are the same labels in another order."""
    if names is None or known is None or names == known:
        return
    is_reordered = len(names) == len(known) and set(names) == set(known)
    if is_reordered or (_are_text(names) and _are_text(known)):
        # The first sentences are scikit-learn's, which programs match.
        raise ValueError(
            "The feature names should match those that were passed during fit.\n"
            + "Feature names must be in the same order as they were in fit.\n" * is_reordered
            + f"{name} has the columns {_SHORT.repr(names)}, but those {whose} were "
            + _SHORT.repr(known)
        )


def _order(labels: list[Any], names: list[Any], name: str, is_optional: bool) -> list[int]:
    """The place among `labels` of each of `names`."""
    if labels == names or (is_optional and set(labels) != set(names)):
        return list(range(len(labels)))
    places = {label: place for place, label in enumerate(labels)}
    if len(places) < len(labels) or places.keys() != set(names):
        raise ValueError(
            f"{name} must name each column once: it has {_SHORT.repr(labels)}, and the columns are "
            f"{_SHORT.repr(names)}"
        )
    return [places[column] for column in names]


def by_name(values: Any, names: Names, name: str) -> Any:
    """A dict, Series or square frame of values for the columns, in the order of their `names`.

    Where only one side has names, a Series or a frame is read by position.
    """

    def order(labels: list[Any], is_dict: bool = False) -> list[int]:
        columns = list(range(len(labels))) if names is None else names
        has_names = _are_text(labels) and _are_text(columns)
        return _order(labels, columns, name, not (is_dict or has_names))

    if isinstance(values, Mapping):
        listed = list(values.values())
        return [listed[place] for place in order(list(values), True)]
    if not hasattr(type(values), "iloc"):
        return values
    ordered = values.to_numpy()[order(values.index.tolist())]
    return ordered if values.ndim == 1 else ordered[:, order(values.columns.tolist())]
