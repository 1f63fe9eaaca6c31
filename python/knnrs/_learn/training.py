"""Learning a distance under which each row is predicted well by its neighbours.

A few members learn side by side, each without a fold of the rows. They start under strong
penalties, which are relaxed for as long as that helps on the folds. Then their distances are
averaged. The method follows ModernNCA (Ye and others, 2024), with a linear map of ramps.
"""

from __future__ import annotations

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from .. import _knnrs
from .._input import Array, Integers
from .._knnrs import Options
from .distance import STRIP, LearntDistance, embedding_of, knot_ranges
from .examples import Examples

# Each member holds out one fold. Small tables get more members, so each holds out fewer rows.
_MEMBERS, _MORE_MEMBERS, _SMALL_TABLE = 4, 8, 20_000
# The factors of the penalties, in the order in which they are tried.
_LADDER = (1, 0.33, 0.11, 0.035, 0.01)
# A table with fewer rows is learnt again, from the third factor on. What a strong penalty
# has dropped seldom comes back, and so few rows are quick to learn from.
_TINY_TABLE = 1000
# The steps under the first factor, under each later one, and at the end. Large tables get more.
_FIRST_STEPS, _LATER_STEPS, _LAST_STEPS = 200, 120, 300
_RATE = 0.05
# Fewer rows than this get no stronger penalties, which would shrink every distance to 0.
_LEAST_EVIDENCE = 100
# The rows that a step predicts, and the largest sample that it predicts them from.
_QUERIES, _SAMPLE = 128, 1024
# The rows that a fold is predicted from, and that statistics of the points are taken on.
_JUDGING_SAMPLE, SPREAD_SAMPLE = 4096, 2048
# Axes are dropped while their variances add up to less than this, and than this share of them all.
_NEGLIGIBLE, _NEGLIGIBLE_SHARE = 0.1, 0.005
# The number of times that `train` calls `on_stage`, at most.
STAGES = 2 * len(_LADDER) - 1


class Fold(NamedTuple):
    """Numbers of examples. No group has rows on both sides."""

    held: Integers
    rest: Integers


def _folds(groups: Integers, rng: np.random.Generator) -> list[Fold]:
    count, most = groups.max() + 1, int(np.clip(len(groups) / 50, 1000, 5000))
    wanted = _MORE_MEMBERS if len(groups) < _SMALL_TABLE else _MEMBERS
    members, ranks = min(wanted, count), rng.permutation(count)[groups]
    folds = np.where(ranks < members * most, ranks % members, -1)
    sides = ((folds == member, folds != member) for member in range(members))
    each = (map(np.flatnonzero, pair) for pair in sides)
    return [Fold(rng.permutation(held)[:most], rest) for held, rest in each]


def _repeats(examples: Examples) -> Integers:
    """How often each example is put into the pool that samples are drawn from. Without that, a
    sample would seldom hold two rows of a rare class. The weights make up for it."""
    if not examples.are_classes:
        return np.ones(len(examples.rows), np.int64)
    sizes = np.bincount(classes := examples.targets[:, 0].astype(np.intp))
    wanted = min(0.04, 0.25 / len(sizes)) * len(classes) / sizes.clip(1)
    return np.asarray(wanted.clip(1, max(1, len(classes) / _SAMPLE)).astype(np.int64)[classes])


class _Progress(NamedTuple):
    # For each member: its parameters, Adam's two means, and the parameters' running average.
    states: Array
    steps: int = 0
    # The training loss, which the penalties are in proportion to.
    loss: float = 1.0


class Learner:
    def __init__(
        self, examples: Examples, axes: int | None, has_trends: bool, seed: int, options: Options
    ) -> None:
        self.examples, self.rng, self.options = examples, np.random.default_rng(seed), options
        self.units = examples.units if has_trends else examples.units[:0]
        least = (axes or STRIP * 3 // 4) + len(self.units)
        self.width = least + -least % STRIP
        self.axes = axes or self.width - len(self.units)
        self.folds, self.repeats = _folds(examples.groups, self.rng), _repeats(examples)
        self.embedding = embedding_of(examples.encoding.features, self.width)
        # A sample that held most of the rows would teach each to rely on its very nearest one.
        self.sample = int(np.clip(len(examples.rows) / 4, _QUERIES, _SAMPLE))
        self.effort = float(np.clip(np.sqrt(len(examples.rows) / 12_000), 1, 8))
        self.effort *= min(1.5, _SAMPLE / self.sample)
        self.core = SimpleNamespace(
            **{name: getattr(examples, name) for name in ("places", "targets", "are_classes")},
            embedding=self.embedding,
            axes=self.axes,
            has_trends=has_trends,
            weights=(examples.weights / self.repeats).astype(np.float32),
            groups=(examples.groups % 2**24).astype(np.float32),
        )

    def _pool(self, rows: Integers) -> Array:
        return rows.repeat(self.repeats[rows]).astype(np.uint32)

    def _start(self) -> Array:
        """A number starts as a line in a random direction, and a category as a random point."""
        features, places = self.examples.encoding.features, self.examples.places[:SPREAD_SAMPLE]
        knots = knot_ranges(features)
        table = np.zeros((knots[-1].stop + 1, self.width), np.float32)
        for feature, at, own in zip(features, knots, places.T, strict=True):
            vectors, steps = table[at, : self.axes], len(feature.knots) - 1
            if steps > 0:
                spread = max(own.clip(max=steps).std(), steps / 7)
                vectors[1 : steps + 1] = self.rng.standard_normal(self.axes) / spread
                vectors[steps + 1 :] = vectors[: steps + 1].sum(axis=0) / 2
            else:
                scale = min(1, np.sqrt(8 / feature.size))
                vectors[steps + 1 :] = scale * self.rng.standard_normal(vectors[steps + 1 :].shape)
        return table * np.float32(2 / np.sqrt(len(features) * self.axes))

    @staticmethod
    def _fresh(parameters: list[Array]) -> _Progress:
        return _Progress(np.array([[own, 0 * own, 0 * own, own] for own in parameters], np.float32))

    def _descend(
        self, progress: _Progress, pools: list[Array], factor: float, steps: int, rate: float
    ) -> _Progress:
        examples, half = self.examples, int(steps * self.effort / 2)
        # Penalties weaken as rows are added. A group counts once, since its rows may be alike.
        evidence = (examples.groups.max() + 1) / len(examples.rows) * len(pools[0])
        evidence = max(evidence, _LEAST_EVIDENCE)
        for slowing in (1, 0.7):
            unit = (np.sqrt(progress.loss) if examples.are_classes else progress.loss) / evidence
            descent = SimpleNamespace(
                queries=_QUERIES,
                sample=self.sample,
                rate=rate * slowing,
                averaging=1.25 / half,
                # Of features, of knots, of squares, of the trends' squares, and of bends.
                penalties=unit * np.array([6, 2, 0.03, 35 / np.sqrt(factor), 0.2]) * factor,
                done=progress.steps,
                steps=half,
            )
            seed = int(self.rng.integers(2**62))
            states, losses = _knnrs.descend(
                self.core, pools, progress.states, descent, seed, self.options
            )
            progress = _Progress(states, progress.steps + half, max(float(np.mean(losses)), 0))
        return progress

    def _vectors(self, progress: _Progress) -> list[Array]:
        return [self.embedding.vectors(state[3]) for state in progress.states]

    def train(self, on_stage: Callable[[], Any]) -> None:
        pools = [self._pool(fold.rest) for fold in self.folds]
        judges = [
            (np.concatenate([held, self.rng.permutation(pool)[:_JUDGING_SAMPLE]]), len(held))
            for held, pool in zip(
                (self._pool(fold.held) for fold in self.folds), pools, strict=True
            )
        ]
        is_tiny = len(self.examples.rows) < _TINY_TABLE
        ladders = [_LADDER, _LADDER[2:]] if is_tiny else [_LADDER]
        climbs = (self._climb(ladder, pools, judges, on_stage) for ladder in ladders)
        _, self.factor, best = min(climbs, key=lambda climb: climb[0])
        self.progress = self._descend(best, pools, self.factor, _LAST_STEPS, 0.6 * _RATE)
        on_stage()

    def _climb(
        self, ladder: Any, pools: list[Array], judges: list[Any], on_stage: Callable[[], Any]
    ) -> tuple[float, float, _Progress]:
        """The least loss on the folds, with the factor and the progress that reached it."""
        best, least, chosen = self._fresh([self._start() for _ in pools]), np.inf, ladder[0]
        for factor in ladder:
            steps = _LATER_STEPS if best.steps else _FIRST_STEPS
            progress = self._descend(best, pools, factor, steps, _RATE)
            each = zip(judges, self._vectors(progress), strict=True)
            samples = [(rows, count, table) for (rows, count), table in each]
            loss = float(np.mean(_knnrs.sample_losses(self.core, samples, self.options)))
            on_stage()
            if loss > 0.998 * least:
                break
            best, least, chosen = progress, loss, factor
        return least, chosen, best

    def _distance(self, vectors: Array, axes: int) -> LearntDistance:
        return LearntDistance(self.examples.encoding, vectors, axes, self.units)

    def members(self) -> list[LearntDistance]:
        """The distance that was learnt without each fold."""
        return [self._distance(vectors, self.axes) for vectors in self._vectors(self.progress)]

    def _merged(self, progress: _Progress) -> tuple[Array, Array]:
        """Parameters for the mean of the members' squared distances, along its principal axes; and
        the variance along each of those."""
        places, averages = self.examples.places[:SPREAD_SAMPLE], progress.states[:, 3]
        members = (self._distance(vectors, self.axes) for vectors in self._vectors(progress))
        points = np.hstack([member.embed(places, self.options)[0] for member in members])
        points = points - points.mean(axis=0, dtype=np.float64)
        variances, directions = np.linalg.eigh(points.T @ points / (len(points) * len(averages)))
        variances, directions = variances[::-1][: self.axes], directions[:, ::-1][:, : self.axes]
        merged = averages.mean(axis=0)
        merged[:, : self.axes] = np.hstack([*averages[:, :, : self.axes]]) @ directions
        merged[:, : self.axes] /= np.sqrt(len(averages))
        return merged, variances

    def distance(self, keeps_axes: bool = False) -> LearntDistance:
        """The members' distances as one. Unless it `keeps_axes`, negligible ones are dropped."""
        parameters, variances = self._merged(self.progress)
        if keeps_axes:
            # In few axes the members' layouts don't blend well, so the blend learns some more.
            start, pool = (
                self._fresh([parameters])._replace(loss=self.progress.loss),
                self._pool(np.arange(len(self.repeats))),
            )
            parameters, variances = self._merged(
                self._descend(start, [pool], self.factor, _LAST_STEPS, 0.6 * _RATE)
            )
        are_used = variances[::-1].cumsum() > min(_NEGLIGIBLE, _NEGLIGIBLE_SHARE * variances.sum())
        axes = self.axes if keeps_axes else max(1, int(are_used.sum()))
        vectors = self.embedding.vectors(parameters)
        vectors[:, axes : axes + len(self.units)] = vectors[
            :, self.axes : self.axes + len(self.units)
        ]
        self._place_unseen(vectors)
        # Centred points lose least to rounding.
        centre = self.embedding.points(self.examples.places[:SPREAD_SAMPLE], vectors, self.options)
        vectors[: self.examples.encoding.features[0].size] -= centre.mean(axis=0, dtype=np.float64)
        return self._distance(vectors, axes)

    def _place_unseen(self, vectors: Array) -> None:
        """Where no category was rare, nothing was learnt of unseen ones, so they get the mean."""
        features = self.examples.encoding.features
        for feature, at, own in zip(
            features, knot_ranges(features), self.examples.places.T, strict=True
        ):
            if not len(feature.knots) and own.min() > 0:
                counts = np.bincount(own.astype(np.intp), minlength=feature.size)
                vectors[at.start] = np.average(vectors[at], 0, counts)
