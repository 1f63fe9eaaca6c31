"""Classification by the neighbours' vote."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .. import _knnrs
from .._cached import cached_property
from .._input import Array, Floats, Integers
from .._input.precision import exact_type
from .._runtime import warn
from .contributions import Contributions
from .labels import Labels
from .source import Neighbors, Search
from .weighting import Weighting, warn_of_no_voter


@dataclass(frozen=True)
class Vote:
    labels: Labels
    weighting: Weighting
    # The parameter as it was given, and the factor for each class that follows from it.
    class_weight: Any
    class_factors: Floats
    tie_break: str

    def _summary(self, kind: str, leaves_out: bool) -> _knnrs.Summary:
        labels, row_weights = self.labels, self.weighting.row_weights
        own = labels.left_out(self.class_weight, row_weights) if leaves_out else None
        return _knnrs.Summary(kind, labels.numbers, self.class_factors, own)

    @cached_property
    def _usual_summary(self) -> _knnrs.Summary:
        return self._summary(self.tie_break, False)

    def point_summary(self, leaves_out: bool) -> _knnrs.Summary:
        """Gives the number of each winning class."""
        return self._summary(self.tie_break, True) if leaves_out else self._usual_summary

    def winners(self, found: Neighbors) -> Array:
        numbers, incomplete = found.summarise(self.weighting, self.point_summary(found.leaves_out))
        names = self.labels.names
        if incomplete:
            known = names[np.nan_to_num(numbers).astype(np.intp)]
            winners = self._fill_winners(known, np.isnan(numbers))
        else:
            winners = names[numbers.astype(np.intp)]
        return winners if len(self.labels.classes) > 1 else winners[:, 0]

    def shares(self, found: Neighbors, fills: bool = True) -> Any:
        """Unless it `fills` them, queries without a voter get no shares."""
        summary = self._summary("shares", found.leaves_out)
        table, incomplete = found.summarise(self.weighting, summary)
        shares = [np.ascontiguousarray(table[:, part]) for part in self.labels.outputs]
        if incomplete and fills:
            self._fill_shares(shares, np.transpose([~output.any(axis=1) for output in shares]))
        return shares if len(shares) > 1 else shares[0]

    def contributions(self, found: Search) -> Contributions:
        return found.contributions(self.weighting, self.point_summary(found.leaves_out), True)

    def explained(self, found: Search, rows: Integers) -> tuple[Any, Array]:
        """The first query's prediction, and the labels of some rows."""
        labels = self.labels.names[self.labels.numbers[rows]]
        return self.winners(found)[0], labels if labels.shape[1] > 1 else labels[:, 0]

    @property
    def n_outputs(self) -> int:
        return len(self.labels.classes)

    @property
    def shares_weights(self) -> bool:
        """Whether the neighbours are sure to have the same weights in every output."""
        return self.class_weight is None

    def of_output(self, output: int) -> "Vote":
        labels, weight, part = self.labels, self.class_weight, self.labels.outputs[output]
        numbers = labels.numbers[:, [output]] - np.uint32(part.start)
        own = Labels([labels.classes[output]], numbers, labels.names[part], labels.totals[part])
        weight = weight[output] if isinstance(weight, list) else weight
        return replace(
            self, labels=own, class_weight=weight, class_factors=self.class_factors[part]
        )

    def _fill_winners(self, winners: Array, missing: Array) -> Array:
        """Gives a label to each query and output that has no voter."""
        warn_of_no_voter(missing.any(axis=1).sum(), "data's commonest class")
        return np.where(missing, self.labels.names[self.labels.commonest()], winners)

    def _fill_shares(self, shares: list[Floats], missing: Array) -> None:
        warn_of_no_voter(missing.any(axis=1).sum(), "class shares")
        for output, rows, part in zip(shares, missing.T, self.labels.outputs, strict=True):
            output[rows] = self.labels.totals[part] / self.labels.totals[part].sum()


def outlier_labels(given: Any, labels: Labels) -> list[Any] | None:
    """The parameter `outlier_label` as a checked label for each output."""
    outputs = len(labels.classes)
    if given is None:
        return None
    if isinstance(given, str) and given == "most_frequent":
        return list(labels.names[labels.commonest()])
    each: list[Any] = [given] * outputs if np.isscalar(given) else list(given)
    # The messages have scikit-learn's words, which programs match.
    if len(each) != outputs:
        raise ValueError(f"The length of outlier_label is {len(each)}, but y has {outputs} outputs")
    for classes, label in zip(labels.classes, each, strict=True):
        if np.ndim(label):
            raise TypeError(f"an outlier_label is supposed to be a scalar, not {label}")
        if classes.dtype != object and isinstance(label, str) != (classes.dtype.kind == "U"):
            raise TypeError(f"The dtype of outlier_label {label!r} is not that of {classes}")
    return each


@dataclass(frozen=True)
class RadiusVote(Vote):
    """A query without a voter gets the outlier label."""

    outlier_labels: list[Any] | None = None

    def of_output(self, output: int) -> Vote:
        labels = self.outlier_labels and [self.outlier_labels[output]]
        return Vote.of_output(replace(self, outlier_labels=labels), output)

    def _required_labels(self, missing: Array) -> list[Any]:
        labels = self.outlier_labels
        if labels is None and self.class_weight is not None:
            warn_of_no_voter(missing.any(axis=1).sum(), "data's heaviest class")
            weighted = self.labels._replace(totals=self.labels.totals * self.class_factors)
            return list(weighted.names[weighted.commonest()])
        if labels is None:
            raise ValueError(
                f"No neighbors found for test samples {np.flatnonzero(missing.any(axis=1))!r}: "
                "use a larger radius, or give an outlier_label as their class"
            )
        for label, classes, rows in zip(labels, self.labels.classes, missing.T, strict=True):
            if rows.any() and label not in classes:
                warn(
                    f"Outlier label {label} is not in training classes, so all of an outlier's "
                    "class probabilities are 0."
                )
        return labels

    def _fill_winners(self, winners: Array, missing: Array) -> Array:
        labels = self._required_labels(missing)
        fills = np.array(labels, object if winners.dtype == object else None)
        # A narrow type stays, if the labels fit it.
        with np.errstate(invalid="ignore"):
            narrow = fills.astype(winners.dtype)
        common = winners.dtype if narrow.tolist() == fills.tolist() else exact_type(fills, winners)
        return np.where(missing, fills.astype(common), winners.astype(common, copy=False))

    def _fill_shares(self, shares: list[Floats], missing: Array) -> None:
        labels = self._required_labels(missing)
        each = zip(shares, missing.T, self.labels.classes, labels, strict=True)
        for output, rows, classes, label in each:
            output[rows] = classes == label
