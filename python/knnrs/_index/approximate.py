"""What LSH and the k-d forest share: the promise of a recall, and their random draws."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import _knnrs
from .._input import Array, Floats, as_count, as_real, as_seed
from .base import Index
from .kd_tree import KDTree

# Weights with a row for each output, and offsets.
Map = tuple[Floats, Floats]
Built = tuple[_knnrs.Index, int, int, float]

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


class ApproximateIndex(Index):
    """An index that probes some buckets of rows, as few as keep a promised recall."""

    recall_: float
    _tables: int
    _probes: int

    def _prepare(self, X: Any, **params: Any) -> tuple[Array, _knnrs.Metric, Floats]:
        """Checks the common options. Returns the rows, the metric, and a sample as it sees them."""
        if not 0 < as_real(params["recall"], "recall") <= 1:
            raise ValueError(f"recall must be above 0 and at most 1, not {params['recall']}")
        params.update(k=as_count(params["k"], "k"), random_state=as_seed(params["random_state"]))
        rows = self._setup(X, **params)
        metric = self._dense_metric(rows)
        self._rng = np.random.default_rng(params["random_state"])
        size = min(len(rows), max(512, min(8192, 2**22 // rows.shape[1])))
        chosen = rows[self._rng.choice(len(rows), size, replace=False)]
        sample = _knnrs.coordinates(chosen, metric, self._options)
        if not np.all(np.abs(sample) < 1e300):
            metric.check(rows, "X", self._options)  # It names the first bad value.
        return rows, metric, sample

    @staticmethod
    def _table_count(given: int | None, name: str, rows: Array) -> int:
        """As given, or the most that tuning may use: with exact codes, 1.5 times float32 rows."""
        if given is not None and given > MOST_TABLES:
            raise ValueError(
                f"{name} = {given}, but the limit is {MOST_TABLES}: probe more instead"
            )
        return given or int(np.clip(6 * rows.shape[1] // (rows.shape[1] + 22) - 1, 1, 3))

    def _tune(
        self,
        rows: Array,
        metric: _knnrs.Metric,
        build: Callable[[dict[str, Any]], Built],
        tables: int,
        storage: str,
        probes: int | None,
    ) -> None:
        params, self._tables, self._probes, self.recall_ = self._params, tables, 0, 1.0
        if probes is None and _knnrs.prefers_tree(rows, metric, params["k"], self._options):
            tree = KDTree(rows, metric=self._space, n_jobs=params["n_jobs"])
            self._core = tree._core
        elif probes is None and (
            rows.size < _TOO_SMALL or params["recall"] == 1 or params["k"] > _MOST_K
        ):
            self._core = _knnrs.Index.brute(rows, metric, True, self._options)
        else:
            promise = {"recall": params["recall"], "k": params["k"], "seed": params["random_state"]}
            built = build({**promise, "probes": probes, "storage": storage})
            self._core, self._tables, self._probes, self.recall_ = built

    def _describe(self, setting: str) -> str:
        how = f"{setting}, recall_={self.recall_:.3f}" if self._probes else "exact search"
        return f"{super().__repr__()[:-1]}, {how})"
