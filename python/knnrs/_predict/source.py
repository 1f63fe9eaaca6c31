"""Where neighbours come from: an index, perhaps with stored lists, or lists that are at hand."""

from __future__ import annotations

from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from .. import _knnrs
from .._index import Index
from .._input import Array, Floats, Integers, Rows, as_radii
from .._knnrs import Summary
from .._metrics import Space
from .._runtime import core_options
from .._sparse import same_rows
from .contributions import Contributions
from .weighting import Nearest, Weighting, checked_weights, list_starts

# A flag for each row that is nobody's neighbour, and the number of those.
Excluded = tuple[Array, int]
# A row for each query, and whether any query lacks a voter.
Table = tuple[Floats, bool]


def excluding(flags: Array) -> Excluded | None:
    return (flags, count) if (count := int(flags.sum())) else None


class Source(NamedTuple):
    """Training rows that can be searched."""

    index_: Index
    excluded: Excluded | None = None
    n_jobs: Any = None
    verbose: Any = False
    # Each row's group, if a row that is left out takes its group with it.
    groups: Integers | None = None
    # Queries that cross-validation will put many times, and the search that stands in for theirs.
    known: tuple[Rows, Search] | None = None

    @property
    def space(self) -> Space:
        return self.index_._snapshot.space

    def rows(self) -> Any:
        """As the core takes them."""
        return self.index_._snapshot.core.rows()

    def encode(self, X: Any) -> Rows:
        return self.space.encode(X, "X", self.index_._options)

    def candidates(self) -> Integers:
        """The numbers of the rows that can be neighbours."""
        return np.flatnonzero(~self.excluded[0]) if self.excluded else np.arange(len(self.index_))

    @property
    def most_others(self) -> int:
        """The number of neighbours that every row has when it is left out."""
        own = 1 if self.groups is None else np.bincount(self.groups[self.candidates()]).max()
        return int(len(self.candidates()) - own)

    def search(self, queries: Rows | None) -> Search:
        """`None` stands for the training rows, each without itself."""
        if self.known and queries is not None and same_rows(queries, self.known[0]):
            return self.known[1]
        snapshot, groups = self.index_._snapshot, self.groups if queries is None else None
        if snapshot.records:
            raise ValueError(
                "an estimator knows its rows by number, so its index_ can't have ids or "
                "attributes, or lose rows: fit it again"
            )
        n_rows = snapshot.core.shape[0]
        if not self.excluded and groups is None:
            return Search(self, snapshot.core, queries, n_rows, n_rows)
        rows = snapshot.excluding(*self.excluded) if self.excluded else snapshot.live
        thinning = [] if groups is None else [("other", groups, groups)]
        core = snapshot.core.filtered(rows.flags, [rows.core], None, [], thinning)
        return Search(self, core, queries, n_rows, len(rows))


def voters(k: Any, n_rows: int, n_candidates: int, leaves_out: bool) -> Any:
    """Bagging gives weight 0 to the rows that it did not draw. The others vote, however few."""
    left = n_candidates - leaves_out
    return left if k and 0 < left < k <= n_rows - leaves_out else k


@dataclass(slots=True)
class Search:
    """Some queries, and the core's index that answers them."""

    source: Source
    core: _knnrs.Index
    queries: Rows | None
    n_rows: int
    n_candidates: int

    def __len__(self) -> int:
        return self.n_rows if self.queries is None else len(self.queries)

    @property
    def leaves_out(self) -> bool:
        return self.queries is None

    @property
    def most_neighbors(self) -> int:
        return self.n_candidates - (self.queries is None)

    def options(self) -> AbstractContextManager[_knnrs.Options]:
        source = self.source
        return core_options(source.n_jobs, source.verbose, source.verbose and len(self))

    def cached(self, k: int, with_ties: bool) -> Search:
        """The same search, which from now on reads up to `k` neighbours from stored lists."""
        with self.options() as options:
            return replace(self, core=self.core.cached(self.queries, k, with_ties, options))

    def _checked(self, k: Any) -> int:
        # The messages have scikit-learn's words, which programs match.
        if type(k) is not int and not isinstance(k, Integral):
            raise TypeError(f"n_neighbors does not take {type(k)} value, enter integer value")
        if (count := int(k)) <= 0:
            raise ValueError(f"Expected n_neighbors > 0. Got {count}")
        if count > self.most_neighbors:
            raise ValueError(
                f"Expected n_neighbors {'<' if self.leaves_out else '<='} n_samples_fit, but "
                f"n_neighbors = {count}, n_samples_fit = {self.n_candidates}, "
                f"n_samples = {len(self)}: lower n_neighbors"
                + (" (rows whose sample_weight is 0 don't count)" if self.source.excluded else "")
            )
        return count

    def nearest(self, k: Any, with_distances: bool = True) -> Any:
        k = self._checked(k)
        with self.options() as options:
            return self.core.nearest(self.queries, k, bool(with_distances), options)

    def within(self, radius: Any, with_distances: bool, nearest_first: bool) -> Any:
        """The distances or `None`, the rows, and where each query's list starts."""
        radii, flags = as_radii(radius), (bool(with_distances), bool(nearest_first))
        with self.options() as options:
            return self.core.within(self.queries, radii, *flags, options)

    def summarise(self, weighting: Weighting, summary: Summary, signed: bool = True) -> Table:
        """Votes and means are `signed`: like scikit-learn's, they take negative weights."""
        found = self._voters(weighting, signed)[0]
        with self.options() as options:
            return _knnrs.predict(found, weighting.core, summary, options)

    def contributions(self, weighting: Weighting, summary: Summary, signed: bool) -> Contributions:
        """What `summarise` makes the first output from."""
        found, distances = self._voters(weighting, signed)
        with self.options() as options:
            lists = Contributions(*_knnrs.contributions(found, weighting.core, summary, options))
        return lists if distances is None else lists._replace(distances=distances.ravel())

    def _voters(self, weighting: Weighting, signed: bool) -> tuple[Any, Floats | None]:
        """How the core gets each query's voters; and their distances, if they are found here."""
        near, kernel, k, radii = weighting.neighborhood, weighting.kernel, None, None
        if isinstance(near, Nearest):
            k = near.k
            if self.n_candidates < self.n_rows:
                k = voters(k, self.n_rows, self.n_candidates, self.leaves_out)
            k = self._checked(k)
        else:
            radii = as_radii(near.radius)
        if not callable(kernel):
            return (self.core, self.queries, k, radii), None
        if k:
            distances, rows = self.nearest(k)
            returned, starts = kernel(distances.copy()), list_starts(*rows.shape)
        else:
            distances, rows, starts = self.within(radii, True, True)
            returned = kernel(_knnrs.split(distances.copy(), starts))
            returned = None if returned is None else np.concatenate([np.ravel(w) for w in returned])
        return (rows, checked_weights(returned, distances, starts, signed), starts), distances


class Lists(NamedTuple):
    """Neighbours that have been found already: `k` for each query, and perhaps one more."""

    distances: Floats
    k: int
    options: _knnrs.Options
    # The lists' rows are numbered in turn from here. Any before those are the queries' own.
    first: int = 0

    @property
    def leaves_out(self) -> bool:
        return self.first > 0

    def summarise(self, weighting: Weighting, summary: Summary, signed: bool = True) -> Table:
        """As `Search.summarise`."""
        (count, width), k = self.distances.shape, self.k
        starts, distances = list_starts(count, k), self.distances[:, :k]
        if callable(kernel := weighting.kernel):
            weights = checked_weights(kernel(distances.copy()), distances, starts, signed)
        else:
            weights = weighting.core.weigh(np.ascontiguousarray(self.distances), k, self.options)
        rows = self.first + list_starts(count, width)[:-1, None] + np.arange(k)
        return _knnrs.predict((rows, weights, starts), weighting.core, summary, self.options)


Neighbors = Search | Lists
