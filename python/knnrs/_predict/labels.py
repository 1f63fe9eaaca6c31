"""Class labels and class weights."""

from __future__ import annotations

from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from .._growing import appended
from .._input import Array, Floats
from .._input.precision import exact_type


def _factors(class_weight: Any, classes: Array, totals: Floats, expects_more: bool) -> Floats:
    """The factor for each class of one output. `totals` are their summed sample weights."""
    if class_weight is None:
        return np.ones(len(classes))
    if class_weight == "balanced":
        present = totals > 0
        factors = totals.sum() / (max(present.sum(), 1) * np.where(present, totals, 1))
        return np.where(present, factors, 0)
    if not isinstance(class_weight, dict):
        raise ValueError(f"class_weight must be 'balanced' or a dict, not {class_weight!r}")
    labels = classes.tolist()
    # A fold may lack a class that the dict names. A mistyped label also leaves a class unnamed.
    unknown = class_weight.keys() - set(labels)
    if unknown and not expects_more and set(labels) - class_weight.keys():
        raise ValueError(f"class_weight names {list(unknown)}, which y does not hold")
    weights = np.array([class_weight.get(label, 1) for label in labels], np.float64)
    if not (np.all((weights >= 0) & (weights < np.inf)) and (weights.any() or expects_more)):
        raise ValueError(f"class_weight must be finite, 0 or more, and not all 0: {class_weight}")
    return weights if 1e-30 < weights.max() < 1e30 else weights / (weights.max() or 1)


def _new_classes(known: Array, given: Array) -> Array:
    """The sorted labels in `given` that are not `known`, in a type that holds both."""
    if not len(known) or not len(given):
        return np.unique(given) if len(given) else known[:0]
    kinds_differ = (known.dtype.kind in "OSUT") != (given.dtype.kind in "OSUT")
    if kinds_differ and _is_text(known) != _is_text(given):
        raise ValueError(f"labels such as {known[0]!r} and {given[0]!r} mix text and numbers")
    given = np.unique(given).astype(exact_type(known, given))
    return given[places(known, given) < 0]


def _is_text(labels: Array) -> bool:
    return isinstance(labels[0], str | bytes)


def places(classes: Array, labels: Array) -> Array:
    """The place of each label among the sorted `classes`, or -1."""
    if classes.dtype != labels.dtype:
        common = exact_type(classes, labels)
        classes, labels = classes.astype(common, copy=False), labels.astype(common, copy=False)
    found = np.searchsorted(classes, labels).clip(max=len(classes) - 1)
    return np.where(classes[found] == labels, found, -1)


class Labels(NamedTuple):
    """Class labels as the core takes them: the classes of all outputs in one numbered sequence."""

    # Those of each output.
    classes: list[Array]
    # Each row's class in each output, and each class's label and summed sample weight.
    numbers: Array
    names: Array
    totals: Floats

    @classmethod
    def none(cls, outputs: int) -> Labels:
        empty = np.empty(0)
        return cls([empty] * outputs, np.empty((0, outputs), np.uint32), empty, empty)

    @property
    def outputs(self) -> list[slice]:
        """The class numbers of each output."""
        starts = accumulate(map(len, self.classes), initial=0)
        return [slice(start, end) for start, end in pairwise(starts)]

    def with_classes(self, more: Any) -> Labels:
        """With these labels of each output among the classes."""
        if len(more) != len(self.classes):
            raise ValueError(f"there are labels for {len(more)} outputs, not {len(self.classes)}")
        added = [_new_classes(*pair) for pair in zip(self.classes, more, strict=True)]
        if not any(map(len, added)):
            return self
        classes: list[Array] = []
        moves = []
        for old, new in zip(self.classes, added, strict=True):
            old = old.astype(new.dtype, copy=False)
            moves.append(sum(map(len, classes)) + np.arange(len(old)) + np.searchsorted(new, old))
            classes.append(np.insert(old, np.searchsorted(old, new), new))
        names = np.concatenate([each.astype(exact_type(*classes)) for each in classes])
        wider = Labels(classes, self.numbers, names, np.zeros(len(names)))
        renumbered = np.concatenate(moves)
        wider.totals[renumbered] = self.totals
        return wider._replace(numbers=renumbered.astype(np.uint32)[self.numbers])

    def extended(self, y: Array, sample_weight: Floats | None) -> Labels:
        """With the labels of more rows."""
        columns = y.reshape(len(y), -1).T
        own = [np.unique(column, return_inverse=True) for column in columns]
        labels = self.with_classes([classes for classes, _ in own])
        numbers, totals = np.empty(columns.T.shape, np.uint32), labels.totals.copy()
        each = zip(numbers.T, own, labels.classes, labels.outputs, strict=True)
        for out, (seen, codes), classes, part in each:
            out[:] = (part.start + places(classes, seen))[codes]
            np.add.at(totals, out, 1.0 if sample_weight is None else sample_weight)
        numbers = appended(labels.numbers, numbers) if len(labels.numbers) else numbers
        return labels._replace(numbers=numbers, totals=totals)

    def commonest(self) -> list[int]:
        """The number of each output's heaviest class."""
        return [part.start + self.totals[part].argmax() for part in self.outputs]

    def _settings(self, class_weight: Any) -> list[Any]:
        if not isinstance(class_weight, list):
            return [class_weight] * len(self.outputs)
        if len(class_weight) != len(self.outputs):
            raise ValueError(f"class_weight needs an entry for each of {len(self.outputs)} outputs")
        return class_weight

    def weights(self, class_weight: Any, expects_more: bool = False) -> Floats:
        """The factor for each class."""
        each = zip(self._settings(class_weight), self.classes, self.outputs, strict=True)
        return np.concatenate([_factors(w, c, self.totals[at], expects_more) for w, c, at in each])

    def left_out(self, class_weight: Any, sample_weight: Floats | None) -> Floats | None:
        """How much a row's own class gains in balanced weight when that row is left out."""
        balanced = [setting == "balanced" for setting in self._settings(class_weight)]
        if not any(balanced):
            return None
        totals = self.totals[self.numbers]
        others = totals - (1 if sample_weight is None else sample_weight[:, None])
        return np.divide(totals, others, np.ones_like(totals), where=(others > 0) & balanced)
