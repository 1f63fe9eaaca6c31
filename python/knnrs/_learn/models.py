"""Predicting from the neighbours under a learnt distance."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from typing_extensions import Self

from .._cached import cached_property
from .._index import BruteForce, build_index
from .._input import Array, Floats, Integers, aligned
from .._input.row_labels import RowLabels, labels_of, loaded_labels, stored_labels
from .._knnrs import Options
from .._predict.average import Average
from .._predict.calibration import LeftOut
from .._predict.explanation import Explanation
from .._predict.intervals import Intervals
from .._predict.labels import Labels
from .._predict.sets import Sets, remoteness
from .._predict.source import Search, Source, excluding
from .._predict.vote import Vote
from .._predict.weighting import Nearest, Weighting
from .distance import LearntDistance


class Queries(NamedTuple):
    """Rows to predict for. Training rows that are left out are in the index's order."""

    found: Search
    places: Array
    points: Array
    trends: Floats


@dataclass(frozen=True)
class Model:
    """The training rows are kept shuffled. Equal distances go by position, so otherwise a table
    that is sorted by its target would favour the first targets wherever many rows are equal."""

    distance: LearntDistance
    # The number of the training row at each position. The tables below are in this order.
    order: Integers
    places: Array
    weights: Floats | None
    groups: Integers | None
    k: int
    bandwidth: float
    # The positions of the rows that were held out, and how each was predicted while it was: its
    # errors, or the share of its own class.
    held: Integers
    outcomes: Floats
    row_labels: RowLabels | None

    @cached_property
    def _embedded(self) -> tuple[Array, Floats]:
        return self.distance.embed(self.places, Options(1))

    def indexed(self, n_jobs: Any) -> Self:
        """Builds the index, which is not stored."""
        index = build_index(self._embedded[0], k=self.k, n_jobs=n_jobs)
        excluded = None if self.weights is None else excluding(self.weights == 0)
        vars(self)["source"] = Source(index, excluded, groups=self.groups)
        return self

    def queries(self, numbers: Floats | None, n_jobs: Any, verbose: Any) -> Queries:
        source = vars(self)["source"]._replace(n_jobs=n_jobs, verbose=verbose)
        if numbers is None:
            return Queries(source.search(None), self.places, *self._embedded)
        places = self.distance.encoding.places(numbers)
        points, trends = self.distance.embed(places, Options(n_jobs))
        return Queries(source.search(points), places, points, trends)

    def in_order(self, queries: Queries, table: Any) -> Any:
        """A table with a row for each query, in the user's order."""
        return table[np.argsort(self.order)] if queries.found.leaves_out else table

    def count(self, found: Search) -> int:
        """The number of neighbours that these queries get."""
        return min(self.k, found.source.most_others if found.leaves_out else found.n_candidates)

    def _weighting(self, found: Search) -> Weighting:
        return Weighting(Nearest(self.count(found)), "exponential", self.bandwidth, self.weights)

    def _weights(self, found: Search) -> Any:
        """Of queries by positions."""
        raise NotImplementedError

    def _explained(self, query: Queries, at: Integers, output: Any) -> tuple[Any, Array, Floats]:
        """A prediction, and the targets and adjustments of the rows at some positions."""
        raise NotImplementedError

    def neighbor_weights(self, queries: Queries) -> Any:
        weights = self._weights(queries.found)
        parts = weights.data, self.order[weights.indices], weights.indptr
        return self.in_order(queries, scipy.sparse.csr_array(parts, weights.shape)).sorted_indices()

    def explain(self, query: Queries, output: Any) -> Explanation:
        weights = self._weights(query.found)
        heaviest = np.argsort(-weights.data, kind="stable")
        at, names = weights.indices[heaviest], self.distance.encoding.columns.names
        prediction, targets, adjustments = self._explained(query, at, output)
        return Explanation(
            prediction,
            self.order[at],
            labels_of(self.row_labels, self.order[at]),
            np.linalg.norm(self._embedded[0][at] - query.points.astype(np.float64), axis=1),
            weights.data[heaviest],
            targets,
            adjustments,
            self.distance.shares(query.places, self.places[at]),
            names or list(range(self.distance.n_columns)),
            isinstance(self, ClassModel),
        )

    @cached_property
    def _held_source(self) -> Source:
        groups = None if self.groups is None else self.groups[self.held]
        return Source(BruteForce(self._embedded[0][self.held]), groups=groups)

    def _among_held(self, queries: Queries) -> Search:
        return self._held_source._replace(n_jobs=queries.found.source.n_jobs).search(queries.points)

    def state(self) -> dict[str, Any]:
        state = {field.name: getattr(self, field.name) for field in fields(self)}
        labels = stored_labels(self.row_labels, len(self.order))
        return state | {"distance": self.distance.state(), "row_labels": labels}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        own = {name: aligned(value) for name, value in state.items()}
        own["distance"] = LearntDistance.from_state(state["distance"])
        own["row_labels"] = loaded_labels(state["row_labels"])
        return cls(**own).indexed(None)


@dataclass(frozen=True)
class ClassModel(Model):
    """A vote, of which a small part goes to the classes by their sizes, so that none gets 0."""

    classes: Array
    numbers: Array
    smoothing: float

    @cached_property
    def _labels(self) -> Labels:
        totals = np.bincount(self.numbers[:, 0], self.weights, len(self.classes))
        return Labels([self.classes], self.numbers, self.classes, totals.astype(np.float64))

    def _vote(self, found: Search) -> Vote:
        return Vote(self._labels, self._weighting(found), None, np.ones(len(self.classes)), "first")

    @cached_property
    def _units(self) -> Integers:
        """What each row is left out with."""
        return np.arange(len(self.order)) if self.groups is None else self.groups

    @cached_property
    def _delegates(self) -> Integers:
        """For each class, the row that casts its part of the prior; and one in another group, for
        when that row is left out. Where there is none, it is -1."""
        rows, found = vars(self)["source"].candidates(), np.full((2, len(self.classes)), -1)
        for out in found:
            classes, firsts = np.unique(own := self.numbers[rows, 0], return_index=True)
            out[classes] = rows[firsts]
            rows = rows[self._units[rows] != self._units[out[own]]]
        return found

    def _prior(self, found: Search) -> tuple[Integers, Floats]:
        """The rows that cast the prior and their weights, for each query or for all."""
        rows = self._delegates[:1]
        if found.leaves_out:
            rows = np.where(self._units[:, None] == self._units[rows], self._delegates[1], rows)
        totals = self._labels.totals
        return rows.clip(0), (rows >= 0) * (self.smoothing * totals / totals.sum())

    def shares(self, found: Search) -> Floats:
        prior, shares = self._prior(found)[1], self._vote(found).shares(found)
        shares *= 1 - prior.sum(axis=1, keepdims=True)
        return np.asarray(np.add(shares, prior, out=shares))

    def _weights(self, found: Search) -> Any:
        votes, shape = self._vote(found).contributions(found), (len(found), len(self.classes))
        rows, prior = (np.broadcast_to(table, shape) for table in self._prior(found))
        votes.weights[:] *= (1 - prior.sum(axis=1)).repeat(np.diff(votes.starts))
        parts = prior.flatten(), rows.flatten(), np.arange(len(found) + 1) * shape[1]
        return votes.matrix(found.n_rows) + scipy.sparse.csr_array(parts, (shape[0], found.n_rows))

    def _explained(self, query: Queries, at: Integers, output: Any) -> tuple[Any, Array, Floats]:
        winner = self.classes[self.shares(query.found)[0].argmax()]
        return winner, self.classes[self.numbers[at, 0]], np.zeros(len(at))

    @cached_property
    def _sets(self) -> Sets:
        return Sets.of(self.outcomes, remoteness(self._held_source.search(None)))

    def sets(self, queries: Queries, coverage: float) -> Array:
        remote = remoteness(self._among_held(queries))
        return self._sets.members(self.shares(queries.found), remote, coverage)


@dataclass(frozen=True)
class NumberModel(Model):
    """A mean of the neighbours' targets, each moved along the trend from its row to the query."""

    targets: Floats
    target_form: dict[str, Any]

    def _shaped(self, trends: Floats) -> Floats:
        return trends.reshape(len(trends), *self.targets.shape[1:])

    @cached_property
    def _residuals(self) -> Floats:
        return self.targets - self._shaped(self._embedded[1])

    def _average(self, found: Search) -> Average:
        return Average(self._residuals, self._weighting(found), "mean")

    def values(self, queries: Queries) -> Floats:
        return self._average(queries.found).values(queries.found) + self._shaped(queries.trends)

    def _weights(self, found: Search) -> Any:
        return self._average(found).contributions(found).matrix(found.n_rows)

    def _explained(self, query: Queries, at: Integers, output: Any) -> tuple[Any, Array, Floats]:
        adjustments = self._shaped(query.trends - self._embedded[1][at])
        parts = self.values(query)[0], self.targets[at], adjustments
        if output is None or self.targets.ndim == 1:
            return parts
        return parts[0][output], parts[1][:, output], parts[2][:, output]

    @cached_property
    def _intervals(self) -> Intervals:
        rows, targets = LeftOut.of(self._held_source, 0, None), self.targets[self.held]
        return Intervals.of(rows, targets, targets + self._shaped(self.outcomes), None)

    def interval(self, queries: Queries, coverage: float) -> tuple[Floats, Floats]:
        return self._intervals.around(self.values(queries), self._among_held(queries), coverage)
