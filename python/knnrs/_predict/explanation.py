"""One prediction with the rows that it came from, as a table for a terminal or a notebook."""

from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np

from .._input import Array, Floats, Integers

# The neighbours that are printed, and the columns that are named for each.
_SHOWN, _NAMED = 10, 3
_LONGEST_TEXT = 40


def as_text(value: Any) -> str:
    """A value on one short line."""
    if isinstance(value, np.ndarray) and value.ndim:
        return ", ".join(map(as_text, value))
    if isinstance(value, float | np.floating):
        return f"{value:.6g}"
    text = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(value))
    return text if len(text) <= _LONGEST_TEXT else text[: _LONGEST_TEXT - 3] + "..."


@dataclass(frozen=True, repr=False, eq=False)
class Explanation:
    """The neighbours that one prediction came from, heaviest first. It prints as a table.

    For a mean, `weights @ (targets + adjustments)` is the prediction.

    Attributes
    ----------
    prediction : a class label or a number, or one for each output
    rows : ndarray of shape (k,)
        The neighbours' positions in the training data.
    labels : ndarray of shape (k,)
        Their labels in the training frame's index. Without one, these equal `rows`.
    distances : ndarray of shape (k,)
    weights : ndarray of shape (k,)
        They sum to 1. Those of a local fit may be negative.
    targets : ndarray of shape (k,) or (k, n_outputs)
        The neighbours' classes or targets.
    adjustments : ndarray of the shape of `targets`
        What `AutoNeighborsRegressor` adds to each target for the way in which that row differs from
        the query. For other models it is 0.
    shares : ndarray of shape (k, d), or None
        Each column's share of each distance. It is `None` if the distance is not a sum over the
        columns, and for sparse rows, more than 1,000 columns, or a metric that is a function.
    columns : list
        The columns' names, or else their numbers.
    """

    __module__ = "knnrs"

    prediction: Any
    rows: Integers
    labels: Array
    distances: Floats
    weights: Floats
    targets: Array
    adjustments: Floats
    shares: Floats | None
    columns: list[Any]
    _is_vote: bool

    def _heading(self) -> str:
        heading = f"Prediction: {as_text(self.prediction)}"
        if self._is_vote and self.targets.ndim == 1:
            heading += (
                f", with {self.weights[self.targets == self.prediction].sum():.1%} of the vote"
            )
        return heading

    def _differences(self, shares: Floats) -> str:
        largest = [at for at in np.argsort(-shares, kind="stable")[:_NAMED] if shares[at] >= 0.05]
        return ", ".join(f"{as_text(self.columns[at])} {shares[at]:.0%}" for at in largest)

    def _table(self) -> dict[str, list[str]]:
        shown = slice(_SHOWN)
        table = {
            "row": list(map(as_text, self.labels[shown])),
            "weight": [f"{weight:.1%}" for weight in self.weights[shown]],
            "class" if self._is_vote else "target": list(map(as_text, self.targets[shown])),
        }
        if self.adjustments.any():
            each = self.adjustments[shown].reshape(len(table["row"]), -1)
            table["adjustment"] = [", ".join(f"{value:+.3g}" for value in own) for own in each]
        table["distance"] = [f"{distance:.3g}" for distance in self.distances[shown]]
        if self.shares is not None:
            table["differs in"] = list(map(self._differences, self.shares[shown]))
        return table

    def _ending(self) -> list[str]:
        if not len(self.rows):
            return ["The query has no neighbours."]
        rest = self.weights[_SHOWN:]
        return [f"{len(rest):,} more have {rest.sum():.1%} of the weight."] if len(rest) else []

    def __repr__(self) -> str:
        columns = []
        for name, cells in self._table().items():
            pad = str.ljust if name in ("row", "class", "differs in") else str.rjust
            width = max(map(len, [name, *cells]))
            columns.append([pad(cell, width) for cell in [name, *cells]])
        lines = ["  ".join(line).rstrip() for line in zip(*columns, strict=True)]
        return "\n".join([self._heading(), *lines, *self._ending()])

    def _repr_html_(self) -> str:
        def each(tag: str, texts: Any) -> str:
            # A notebook would read text between dollar signs as a formula, unless it spans tags.
            safe = (escape(text).replace("$", "<span>$</span>") for text in texts)
            return "".join(f"<{tag}>{text}</{tag}>" for text in safe)

        table = self._table()
        body = "".join(f"<tr>{each('td', row)}</tr>" for row in zip(*table.values(), strict=True))
        return (
            f"<div>{each('p', [self._heading()])}<table><thead><tr>{each('th', table)}</tr></thead>"
            f"<tbody>{body}</tbody></table>{each('p', self._ending())}</div>"
        )
