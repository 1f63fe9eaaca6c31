"""What LSH and the k-d forest share: the promise of a recall, and their random draws."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from .. import _knnrs
from .._input import Array, Floats, as_count, as_real, as_seed
from .._metrics import Space
from .ball_tree import exact_layer, prefers_tree
from .base import Index
from .layers import Layer

# Weights with a row for each output, and offsets.
Map = tuple[Floats, Floats]
Built = tuple[_knnrs.Index, dict[str, Any] | None]

MOST_TABLES = 256
# The tables or trees that a row chooses its nearest buckets from, if their number is not given.
CHOICES = 16
# Below this many values, an exact search costs less than choosing where to probe.
_TOO_SMALL = 200_000
# The core measures recall no further.
_MOST_K = 2000


def bucket_target(rows: int, storage: str) -> float:
    """How many buckets a table should have: choosing among them must cost less than scanning."""
    shared_by = CHOICES / 2 if storage == "nearest" else 1
    return max(2.0, min(2.5 * math.sqrt(rows), rows / 48) / shared_by)


def rotation(rng: np.random.Generator, size: int) -> Floats:
    """A uniformly random orthogonal matrix."""
    basis, triangle = np.linalg.qr(rng.standard_normal((size, size)))
    return np.ascontiguousarray(basis * np.sign(np.diag(triangle)))


def principal_components(sample: Floats, count: int, rng: np.random.Generator) -> Map:
    """The map to the sample's leading components, centred, in units of their typical size."""
    centre = np.median(sample[:256], axis=0)
    unit = np.median(np.abs(sample[:256] - centre).max(axis=1)) or 1.0
    with np.errstate(over="ignore"):
        # Clipped, so that a few outliers can't take a component each.
        centred = np.clip((sample - centre) / max(unit, 1e-300), -8, 8).astype(np.float32)
    mean = centred.mean(axis=0)
    centred -= mean
    # A few rounds of subspace iteration cost far less than a full decomposition of wide rows.
    basis = rng.standard_normal((sample.shape[1], min(count + 10, sample.shape[1])), np.float32)
    for _ in range(4):
        basis = np.linalg.qr(centred.T @ (centred @ basis))[0]
    scores = centred @ basis
    leading = (basis @ np.linalg.eigh(scores.T @ scores)[1][:, ::-1][:, :count]).T.astype(
        np.float64
    )
    weights = np.ascontiguousarray(leading / max(unit, 1e-300))
    return weights, -(weights @ centre + leading @ mean)


def as_map(parts: Any) -> Map:
    """A map that may have come from a file, as the core takes it."""
    weights, offsets = (np.require(part, np.float64, ["C", "A"]) for part in parts)
    return weights, offsets


class ApproximateIndex(Index):
    """An index that probes some buckets of rows, as few as keep a promised recall.

    Rows that are added later are searched exactly, until they are as many as the others.
    """

    # The random draws, and what tuning chose; `None` under exact search.
    _draws: dict[str, Any]
    _tuned: dict[str, Any] | None

    def _prepare(self, X: Any, **params: Any) -> tuple[Space, Array]:
        """Checks the common options."""
        if not 0 < (recall := as_real(params["recall"], "recall")) <= 1:
            raise ValueError(f"recall must be above 0 and at most 1, not {params['recall']}")
        params.update(k=as_count(params["k"], "k"), random_state=as_seed(params["random_state"]))
        return self._setup(X, **{**params, "recall": recall})

    def _draw(
        self, space: Space, rows: Array, sample: Floats, rng: np.random.Generator
    ) -> dict[str, Any]:
        """The random draws, and under "storage" which buckets a row is kept in."""
        raise NotImplementedError

    def _given_probes(self, draws: Mapping[str, Any]) -> int | None:
        """In all tables together."""
        raise NotImplementedError

    def _build(
        self, rows: Array, metric: _knnrs.Metric, draws: Any, promise: dict[str, Any]
    ) -> Built:
        raise NotImplementedError

    @property
    def recall_(self) -> float:
        return float(self._tuned["recall"]) if self._tuned else 1.0

    @property
    def _probes(self) -> int:
        """For the index's own k, in all tables together."""
        steps = self._tuned["probes"] if self._tuned else [(0, 0)]
        return int(next((probes for k, probes in steps if k >= self._params["k"]), steps[-1][1]))

    def _tables_in_use(self, drawn: int) -> int:
        is_limited = self._tuned and self._draws["storage"] != "nearest"
        return int(self._tuned["copies"]) if self._tuned and is_limited else drawn

    def _layer(self, space: Space, rows: Any) -> Layer:
        return exact_layer(space, rows, self._params["k"], self._options)

    def _staying(self, more: int) -> int:
        has_doubled = len(self) + more >= 2 * self._layers.all[0].size
        return 0 if has_doubled else self._layers.staying(more, 1)

    def _rebuild(self, space: Space, rows: Any) -> None:
        params, metric = self._params, space.metric(rows.shape[1]).fitted(rows, self._options)
        rng = np.random.default_rng(params["random_state"])
        size = min(len(rows), max(512, min(8192, 2**22 // rows.shape[1])))
        sample = _knnrs.coordinates(
            rows[rng.choice(len(rows), size, replace=False)], metric, self._options
        )
        if not np.all(np.abs(sample) < 1e300):
            metric.check(rows, "X", self._options)  # It names the first bad value.
        draws = self._draw(space, rows, sample, rng)
        is_exact = self._given_probes(draws) is None and (
            rows.size < _TOO_SMALL
            or params["recall"] == 1
            or params["k"] > _MOST_K
            or prefers_tree(space, rows, params["k"], self._options)
        )
        self._start(
            space, self._first_layer(space, rows, None if is_exact else metric, draws, None)
        )

    def _restored(self, space: Space, rows: Any, state: Mapping[str, Any]) -> Layer:
        metric = state["tuned"] and space.metric(rows.shape[1]).fitted(rows, self._options)
        return self._first_layer(space, rows, metric, state["draws"], state["tuned"])

    def _first_layer(
        self, space: Space, rows: Array, metric: _knnrs.Metric | None, draws: Any, tuned: Any
    ) -> Layer:
        """Without a `metric` it is exact. It is tuned unless that has been done."""
        params = self._params
        if metric is None:
            layer = self._layer(space, rows)
        else:
            promise = {"recall": params["recall"], "k": params["k"], "seed": params["random_state"]}
            promise.update(probes=self._given_probes(draws), storage=draws["storage"], tuned=tuned)
            core, tuned = self._build(rows, metric, draws, promise)
            layer = Layer(core)
        self._draws, self._tuned = draws, tuned
        return layer

    def _own_state(self) -> dict[str, Any]:
        return {"draws": self._draws, "tuned": self._tuned}

    @staticmethod
    def _table_count(given: int | None, name: str, rows: Array) -> int:
        """As given, or the most that tuning may use: with exact codes, 1.5 times float32 rows."""
        if given is not None and given > MOST_TABLES:
            raise ValueError(
                f"{name} = {given}, but the limit is {MOST_TABLES}: probe more instead"
            )
        return given or int(np.clip(6 * rows.shape[1] // (rows.shape[1] + 22) - 1, 1, 3))

    def _describe(self, setting: str) -> str:
        how = f"{setting}, recall_={self.recall_:.3f}" if self._tuned else "exact search"
        return f"{super().__repr__()[:-1]}, {how})"
