"""What metrics learn from the training rows.

Each kind of statistics takes the rows block by block, and does not depend on where those end.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np

from .. import _knnrs
from .._input import Array, Floats

# Values that are widened to float64 at a time.
_BLOCK = 2**19


@dataclass
class Precision:
    """Which number formats hold each column exactly. It goes by the values and not by their type,
    so that float32 rows give the same answers after they have been converted."""

    is_whole: Array
    is_half: Array
    is_single: Array

    @classmethod
    def of(cls, rows: Array) -> Precision:
        with np.errstate(over="ignore"):
            forms = np.round(rows), rows.astype(np.float16), rows.astype(np.float32)
        return cls(*((form == rows).all(axis=0) for form in forms))

    def __add__(self, other: Precision) -> Precision:
        return Precision(*np.logical_and(astuple(self), astuple(other)))

    def rounding(self, sizes: Floats, trusts_half: bool = False) -> Floats:
        """How far rounding may have moved values of these sizes. Round numbers such as 1000.5 fit
        float16 by chance, so that format counts only if it is trusted."""
        steps = np.select([self.is_half & trusts_half, self.is_single], [2**-10, 2**-23], 2**-52)
        is_exact = self.is_whole & ~(self.is_single & (sizes > 2**24))
        return np.where(is_exact, 0, steps * sizes)


@dataclass
class Ranges:
    """The least and the greatest value of each column; NaN where it has none."""

    low: Floats
    high: Floats

    @classmethod
    def of(cls, rows: Array) -> Ranges:
        low, high = (f.reduce(rows, 0, np.float64, initial=np.nan) for f in (np.fmin, np.fmax))
        return cls(low, high)

    def __add__(self, other: Ranges) -> Ranges:
        return Ranges(np.fmin(self.low, other.low), np.fmax(self.high, other.high))

    def learnt(self) -> dict[str, Any]:
        ends = np.nan_to_num([self.low, self.high])
        ranges, rounding = ends[1] - ends[0], Precision.of(ends).rounding(np.abs(ends).max(axis=0))
        return {"ranges": np.where(ranges > 4 * rounding, ranges, 0)}


@dataclass
class Moments:
    """Sums of squares about the mean: of each column, or as a matrix of each pair."""

    count: int
    # The mean is `origin + mean`. In a constant column the origin is the value, so all else is 0.
    origin: Floats
    mean: Floats
    squares: Floats
    varies: Array
    precision: Precision

    @classmethod
    def of(cls, rows: Array, pairs: bool) -> Moments:
        origin = rows[0].astype(np.float64)
        gaps = rows - origin
        mean, varies = gaps.mean(axis=0), gaps.any(axis=0)
        gaps -= mean
        squares = gaps.T @ gaps if pairs else np.square(gaps, out=gaps).sum(axis=0)
        precision = Precision.of(rows[:: len(rows) // 64 + 1])
        return cls(len(rows), origin, mean, squares, varies, precision)

    def __add__(self, other: Moments) -> Moments:
        count, shift = self.count + other.count, other.origin - self.origin + other.mean - self.mean
        between = np.outer(shift, shift) if self.squares.ndim == 2 else shift * shift
        squares = self.squares + other.squares + between * (self.count * other.count / count)
        varies = self.varies | other.varies | (self.origin != other.origin)
        mean = self.mean + shift * other.count / count
        return Moments(count, self.origin, mean, squares, varies, self.precision + other.precision)

    def learnt(self) -> dict[str, Any]:
        spread = self.squares / max(self.count - 1, 1)
        variances = spread.diagonal() if spread.ndim == 2 else spread
        if len(bad := np.flatnonzero(self.varies & ~((variances > 1e-100) & (variances < 1e100)))):
            raise ValueError(f"the variance of column {bad[0]} is out of range: rescale it")
        sizes = np.hypot(self.origin + self.mean, np.sqrt(variances))
        # A column that varies by its rounding alone, such as a sum of shares, is constant.
        is_real = np.sqrt(variances) > self.precision.rounding(sizes)
        if spread.ndim == 1:
            return {"V": spread * is_real}
        rounding = self.precision.rounding(sizes, trusts_half=True)
        return {"factors": whitening(spread * is_real * is_real[:, None], -0.5, "V", rounding)}


@dataclass
class Spread:
    """Moments that are summed over runs of a fixed length, and so are always rounded alike."""

    pairs: bool
    done: Moments | None = None
    # The start of the next run.
    waiting: Array | None = None

    def after(self, rows: Array) -> Spread:
        size = max(_BLOCK // rows.shape[1], rows.shape[1] * self.pairs, 1)
        done, waiting = self.done, self.waiting
        while len(rows):
            run, rows = np.split(rows, [size - (0 if waiting is None else len(waiting))])
            waiting = run if waiting is None else np.concatenate([waiting, run])
            if len(waiting) == size:
                done, waiting = self._sum(done, waiting), None
        return Spread(self.pairs, done, waiting)

    def _sum(self, done: Any, run: Array | None) -> Any:
        if run is None:
            return done
        with np.errstate(all="ignore"):  # `learnt` reports an overflow.
            own = Moments.of(run, self.pairs)
            return own if done is None else done + own

    def learnt(self) -> dict[str, Any]:
        return dict(self._sum(self.done, self.waiting).learnt())


def whitening(matrix: Floats, power: float, name: str, rounding: Any = 0) -> Floats:
    """The F for which F'F is `matrix`, or with `power=-0.5` its inverse where it has one.

    A direction is flat if the `rounding` of each column explains all the variance along it.
    """
    sizes = np.sqrt(np.abs(matrix.diagonal()))
    inverse = np.divide(1, sizes, np.zeros_like(sizes), where=sizes > 0)
    # With a diagonal of ones, no column's units decide which directions count as flat.
    values, vectors = np.linalg.eigh((matrix + matrix.T) / 2 * inverse * inverse[:, None])
    if values[0] < -1e-6 * max(values[-1], 1) or matrix[sizes == 0].any():
        raise ValueError(f"{name} must be positive semi-definite, or distances would be imaginary")
    noise = np.minimum((rounding * inverse) ** 2 @ vectors**2, 1e-5)
    kept = values > np.maximum(noise, 4 * len(values) * np.finfo(np.float64).eps * values[-1])
    factors = (vectors[:, kept] * values[kept] ** power).T * (sizes if power > 0 else inverse)
    return np.ascontiguousarray(factors) if kept.any() else np.zeros((1, len(matrix)))


@dataclass
class Frequencies:
    """How many documents there are, how long they are in all, and how many hold each term."""

    count: int
    length: float
    terms: Floats
    holders: Floats
    # The size of the first vocabulary.
    width: int

    @classmethod
    def of(cls, rows: _knnrs.Sparse) -> Frequencies:
        counts, columns, _ = rows.arrays()
        if rows.shape[1] < len(columns):
            holders = np.bincount(columns)
            terms, holders = np.flatnonzero(holders), holders[holders > 0]
        else:
            terms, holders = np.unique(columns, return_counts=True)
        with np.errstate(all="ignore"):  # The core reports bad counts.
            return cls(
                len(rows),
                float(counts.sum()),
                terms.astype(float),
                holders.astype(float),
                rows.shape[1],
            )

    @classmethod
    def from_learnt(cls, learnt: Mapping[str, Any]) -> Frequencies:
        return cls(*(learnt[name] for name in ("count", "length", "terms", "holders", "width")))

    def __neg__(self) -> Frequencies:
        return Frequencies(-self.count, -self.length, self.terms, -self.holders, self.width)

    def __add__(self, other: Frequencies) -> Frequencies:
        """It takes a few passes over this one's terms, and no sort."""
        terms, holders = self.terms, self.holders.copy()
        places = np.searchsorted(terms, other.terms)
        is_new = places == np.searchsorted(terms, other.terms, "right")
        holders[places[~is_new]] += other.holders[~is_new]
        if is_new.any():
            terms = np.insert(terms, places[is_new], other.terms[is_new])
            holders = np.insert(holders, places[is_new], other.holders[is_new])
        if not holders.all():
            terms, holders = terms[holders > 0], holders[holders > 0]
        count, length = self.count + other.count, self.length + other.length
        return Frequencies(count, length, terms, holders, self.width)

    def learnt(self) -> dict[str, Any]:
        return {**vars(self), "mean_length": self.length / self.count or 1.0}
