"""How well the final distance would predict new rows, which is what calibrates intervals and sets.

Every row has helped to learn the final distance, so only a single member can predict a row as if it
were new. But a member does worse than the final distance, which is the mean of them all, and its
outcomes alone would give intervals and sets that cover too much.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._input import Array, Floats
from .distance import LearntDistance
from .held_out import HeldOut
from .training import Fold

# How each of some rows is predicted: its errors, or the share of its own class.
Measure = Callable[[HeldOut], Floats]

# The errors of one group in this many are taken under the final distance. Whatever that has
# memorised, it can lower a coverage of 0.9 by at most 0.02.
_MIXED = 6
# About the most rows on which the members are compared with the final distance.
_COMPARED = 1000


def _under(rows: HeldOut, chosen: Array, distances: list[LearntDistance], n_jobs: Any) -> HeldOut:
    """Some whole groups of the held rows, under each distance in turn."""
    groups, held = rows.examples.groups, rows.held[chosen]
    fold = Fold(held, np.flatnonzero(~np.isin(groups, groups[held])))
    return HeldOut.of(rows.examples, [fold] * len(distances), distances, n_jobs)


def _one_group_in(step: int, rows: HeldOut) -> Array:
    return np.asarray(rows.examples.groups[rows.held] % step == step - 1)


def expected_errors(rows: HeldOut, measure: Measure, final: LearntDistance, n_jobs: Any) -> Floats:
    """The members' errors on held rows are too large, and the final distance's on rows that it has
    learnt from too small. So the two are mixed, as in Efron's .632 estimator."""
    errors = measure(rows)
    if (chosen := _one_group_in(_MIXED, rows)).any():
        errors[chosen] = measure(_under(rows, chosen, [final], n_jobs))
    return errors


def expected_shares(
    rows: HeldOut, measure: Measure, distances: list[LearntDistance], n_jobs: Any
) -> Floats:
    """The last of the `distances`, the final one, votes more or less sharply than the members. The
    difference is measured on the same rows, quantile by quantile, and applied to the held rows."""
    shares = measure(rows)
    if not (chosen := _one_group_in(max(2, len(shares) // _COMPARED), rows)).any():
        return shares
    *members, final = measure(_under(rows, chosen, distances, n_jobs)).reshape(len(distances), -1)
    levels = np.linspace(0, 1, 41)
    before, after = ([0, *np.quantile(own, levels), 1] for own in (members, final))
    return np.asarray(np.interp(shares, before, after))
