"""How well the neighbours of some rows predict their targets."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._input import Array, Floats, Integers
from .data import Data

if TYPE_CHECKING:  # It loads scikit-learn.
    from .targets import Targets

# So many rows of a class give its recall a standard error of 0.035 at most.
_CLASS_ROWS = 200


class Score(NamedTuple):
    value: float
    baseline: float
    # The standard error of the value, if the neighbours knew nothing of the targets.
    noise: float

    @property
    def is_chance(self) -> bool:
        return self.value <= self.baseline + 2 * self.noise

    @property
    def skill(self) -> float:
        """How much of the way from the baseline to a perfect score it goes."""
        return (self.value - self.baseline) / (1 - self.baseline)


@dataclass(frozen=True)
class Votes:
    """Some rows, and the neighbours that have a vote on each."""

    queries: Integers
    voters: list[Integers]

    @classmethod
    def of(cls, queries: Integers, distances: Floats, rows: Integers) -> Votes:
        has_vote = np.isfinite(distances)
        return cls(queries, [own[votes] for own, votes in zip(rows, has_vote, strict=True)])

    def __add__(self, other: Votes) -> Votes:
        return Votes(np.concatenate([self.queries, other.queries]), self.voters + other.voters)

    def varying(self, targets: Targets) -> list[Array]:
        """The outputs that have something to predict."""
        first = self.queries[0]
        return [
            values for values in targets.outputs if (values[self.queries] != values[first]).any()
        ]

    def guesses(self, values: Array, summary: Any, constant: Any) -> Array:
        return np.array([summary(values[own]) if len(own) else constant for own in self.voters])


def _commonest(codes: Integers) -> int:
    return int(np.bincount(codes).argmax())


def _r2(values: Floats, votes: Votes) -> tuple[float, float]:
    truth = values[votes.queries]
    unit = np.ptp(truth)
    error = np.mean(((votes.guesses(values, np.mean, values.mean()) - truth) / unit) ** 2)
    return 1 - error / np.var(truth / unit), 0


def _accuracy(codes: Integers, votes: Votes) -> tuple[float, float]:
    truth, constant = codes[votes.queries], _commonest(codes)
    return np.mean(votes.guesses(codes, _commonest, constant) == truth), np.mean(truth == constant)


def plain_score(targets: Targets, votes: Votes) -> Score | None:
    """The accuracy or R² of equal votes: the mean over outputs."""
    measure = _accuracy if targets.classes else _r2
    scores = [measure(values, votes) for values in votes.varying(targets)]
    if not scores:
        return None
    value, baseline = np.mean(scores, axis=0).tolist()
    return Score(value, baseline, math.sqrt(baseline * (1 - baseline) / len(votes.queries)))


def _balanced_accuracy(codes: Integers, votes: Votes) -> Score:
    truth, sizes = codes[votes.queries], np.maximum(np.bincount(codes), 1)

    def heaviest(own: Integers) -> int:
        counts = np.bincount(own)
        return int((counts / sizes[: len(counts)]).argmax())

    guesses = votes.guesses(codes, heaviest, _commonest(codes))
    classes, asked = np.unique(truth, return_counts=True)
    recalls = np.bincount(truth, guesses == truth)[classes] / asked
    # By chance, a class is recalled as often as it is guessed. Rows tend to be each other's
    # neighbours, so hits come in pairs, which doubles the variance.
    rates = np.bincount(guesses, minlength=len(sizes))[classes] / len(truth)
    noise = math.sqrt(2 * np.sum(rates * (1 - rates) / asked)) / len(classes)
    return Score(float(recalls.mean()), 1 / len(classes), noise)


def balanced_score(targets: Targets, votes: Votes) -> Score | None:
    """The mean recall of the classes, when a vote weighs the inverse of its class's size."""
    scores = [_balanced_accuracy(codes, votes) for codes in votes.varying(targets)]
    return Score(*np.mean(scores, axis=0).tolist()) if scores else None


def with_small_classes(
    votes: Votes, data: Data, targets: Targets, k: int, rng: np.random.Generator
) -> Votes:
    """With more rows of the classes that a random sample all but misses."""
    quota = min(_CLASS_ROWS, len(votes.queries) // (2 * sum(map(len, targets.classes))))
    is_asked = np.zeros(len(data), bool)
    is_asked[votes.queries] = True
    for codes in targets.outputs:
        wanted = quota - np.bincount(codes[is_asked], minlength=codes.max() + 1)
        spare = rng.permutation(np.flatnonzero((wanted > 0)[codes] & ~is_asked))
        spare = spare[np.argsort(codes[spare], kind="stable")]
        own = codes[spare]
        place_in_class = np.arange(len(own)) - np.searchsorted(own, own)
        is_asked[spare[place_in_class < wanted[own]]] = True
    is_asked[votes.queries] = False
    more = np.flatnonzero(is_asked)
    return votes + Votes.of(more, *data.neighbors(k, more)) if len(more) else votes
