"""What metrics learn from the training rows.

Each kind of statistics takes the rows block by block, and does not depend on where those end.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import _knnrs
from .._input import Array, Floats

# Values that are widened to float64 at a time.
_BLOCK = 2**19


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
        return {"ranges": np.nan_to_num(self.high - self.low)}


@dataclass
class Moments:
    """Sums of squares about the mean: of each column, or as a matrix of each pair."""

    count: int
    # The mean is `origin + mean`. In a constant column the origin is the value, so all else is 0.
    origin: Floats
    mean: Floats
    squares: Floats
    varies: Array

    @classmethod
    def of(cls, rows: Array, pairs: bool) -> Moments:
        origin = rows[0].astype(np.float64)
        gaps = rows - origin
        mean, varies = gaps.mean(axis=0), gaps.any(axis=0)
        gaps -= mean
        squares = gaps.T @ gaps if pairs else np.einsum("ij,ij->j", gaps, gaps)
        return cls(len(rows), origin, mean, squares, varies)

    def __add__(self, other: Moments) -> Moments:
        count, shift = self.count + other.count, other.origin - self.origin + other.mean - self.mean
        between = np.outer(shift, shift) if self.squares.ndim == 2 else shift * shift
        squares = self.squares + other.squares + between * (self.count * other.count / count)
        varies = self.varies | other.varies | (self.origin != other.origin)
        return Moments(count, self.origin, self.mean + shift * other.count / count, squares, varies)

    def learnt(self) -> dict[str, Any]:
        spread = self.squares / max(self.count - 1, 1)
        variances = spread.diagonal() if spread.ndim == 2 else spread
        if len(bad := np.flatnonzero(self.varies & ~((variances > 1e-100) & (variances < 1e100)))):
            raise ValueError(f"the variance of column {bad[0]} is out of range: rescale it")
        return {"V": spread} if spread.ndim == 1 else {"factors": whitening(spread, -0.5, "V")}


@dataclass
class Spread:
    """Moments that are summed over runs of a fixed length, and so are always rounded alike."""

    pairs: bool
    done: Moments | None = None
    # The start of the next run.
    waiting: Array | None = None

    def after(self, rows: Array) -> Spread:
        size, done, waiting = (
            max(_BLOCK // rows.shape[1], rows.shape[1] * self.pairs, 1),
            self.done,
            self.waiting,
        )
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
            return (
                Moments.of(run, self.pairs) if done is None else done + Moments.of(run, self.pairs)
            )

    def learnt(self) -> dict[str, Any]:
        return dict(self._sum(self.done, self.waiting).learnt())


def whitening(matrix: Floats, power: float, name: str) -> Floats:
    """The F for which F'F is `matrix`, or with `power=-0.5` its inverse where it has one."""
    sizes = np.sqrt(np.abs(matrix.diagonal()))
    inverse = np.divide(1, sizes, np.zeros_like(sizes), where=sizes > 0)
    # With a diagonal of ones, no column's units decide which directions count as flat.
    values, vectors = np.linalg.eigh((matrix + matrix.T) / 2 * inverse * inverse[:, None])
    if values[0] < -1e-6 * max(values[-1], 1) or matrix[sizes == 0].any():
        raise ValueError(f"{name} must be positive semi-definite, or distances would be imaginary")
    kept = values > 4 * len(values) * np.finfo(np.float64).eps * values[-1]
    factors = (vectors[:, kept] * values[kept] ** power).T * (sizes if power > 0 else inverse)
    return np.ascontiguousarray(factors) if kept.any() else np.zeros((1, len(matrix)))


@dataclass
class Frequencies:
    """How many documents there are, how long they are in all, and how many hold each term."""

    count: int
    length: float
    terms: Array
    holders: Array

    @classmethod
    def of(cls, rows: _knnrs.Sparse) -> Frequencies:
        counts, columns, _ = rows.arrays()
        if rows.shape[1] < len(columns):
            holders = np.bincount(columns)
            terms, holders = np.flatnonzero(holders), holders[holders > 0]
        else:
            terms, holders = np.unique(columns, return_counts=True)
        with np.errstate(all="ignore"):  # The core reports bad counts.
            return cls(len(rows), float(counts.sum()), terms, holders)

    def __add__(self, other: Frequencies) -> Frequencies:
        terms, places = np.unique(np.r_[self.terms, other.terms], return_inverse=True)
        holders = np.bincount(places, np.r_[self.holders, other.holders])
        return Frequencies(self.count + other.count, self.length + other.length, terms, holders)

    def learnt(self) -> dict[str, Any]:
        rarities = np.log1p((self.count - self.holders + 0.5) / (self.holders + 0.5))
        mean_length = self.length / self.count or 1.0
        return {
            "mean_length": mean_length,
            "terms": self.terms.astype(np.uint32),
            "rarities": rarities,
        }
