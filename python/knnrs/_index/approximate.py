"""What LSH and the k-d forest share: a recall to reach, by probing buckets."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from .. import _knnrs
from .._input import Array, Floats, as_count, as_real, as_seed
from .._metrics import Capabilities, Space
from .base import Index
from .builder import Builder, Saved, Stored
from .exact import exact_segment, prefers_tree

Built = tuple[_knnrs.Index, dict[str, Any] | None]

# Below this many values, an exact search costs less than choosing where to probe.
_TOO_SMALL = 200_000
# The core measures recall no further.
_MOST_K = 2000


class Partitioning(NamedTuple):
    """How the first segment divides its rows."""

    # The random draws, and under "storage" which buckets a row is kept in.
    draws: dict[str, Any]
    # What tuning chose; `None` under exact search.
    tuned: dict[str, Any] | None
    # The metric whose points were divided.
    metric: _knnrs.Metric


class PartitionBuilder(Builder):
    """Rows that are added later are searched exactly, until they are merged into the buckets."""

    is_approximate = True

    def __init__(self, *, recall: Any, k: Any, random_state: Any, **params: Any) -> None:
        if not 0 < as_real(recall, "recall") <= 1:
            raise ValueError(f"recall must be above 0 and at most 1, not {recall}")
        k, seed = as_count(k, "k"), as_seed(random_state)
        super().__init__(recall=float(recall), k=k, random_state=seed, **params)

    @staticmethod
    def takes(metric: Capabilities) -> bool:
        return metric.suits_buckets

    def draw(self, space: Space, rows: Array, sample: Floats, rng: Any) -> dict[str, Any]:
        """`Partitioning.draws`, from the points of a `sample` of the rows."""
        raise NotImplementedError

    def given_probes(self, draws: Mapping[str, Any]) -> int | None:
        """In all tables together."""
        raise NotImplementedError

    def partition(self, draws: Any, training: dict[str, Any]) -> Built:
        raise NotImplementedError

    def segment(self, space: Space, rows: Any, saved: Saved = None) -> _knnrs.Index:
        return exact_segment(space, rows, self.params["k"], self.options, saved)

    def first_segment(
        self, space: Space, rows: Any, stored: Stored, saved: Saved
    ) -> tuple[_knnrs.Index, Any]:
        metric = space.metric(rows.shape[1])
        if saved:  # Fitting would read every row.
            metric = metric.with_largest_size(saved[0]["largest_size"].view(np.float64).item())
        metric = metric.fitted(rows, self.options)
        recall, k, seed = (self.params[name] for name in ("recall", "k", "random_state"))
        if stored:
            draws, tuned = stored["draws"], stored["tuned"]
            is_exact = not tuned
        else:
            rng = np.random.default_rng(seed)
            draws, tuned = self.draw(space, rows, self._sample(rows, metric, rng), rng), None
            is_plain = rows.size < _TOO_SMALL or recall == 1 or k > _MOST_K
            # A scan of bits is quicker than probing, which takes a byte for each column.
            is_exact = space.spec.is_packed or (
                self.given_probes(draws) is None
                and (is_plain or prefers_tree(space, rows, k, self.options))
            )
        if is_exact:
            return self.segment(space, rows, saved), Partitioning(draws, None, metric)
        training = {"rows": rows, "metric": metric, "storage": draws["storage"], **self.params}
        training.update(probes=self.given_probes(draws), tuned=tuned, built=saved)
        core, tuned = self.partition(draws, training)
        return core, Partitioning(draws, tuned, metric)

    def _sample(self, rows: Array, metric: _knnrs.Metric, rng: Any) -> Floats:
        size = min(len(rows), max(512, min(8192, 2**22 // rows.shape[1])))
        chosen = rows[rng.choice(len(rows), size, replace=False)]
        sample = _knnrs.coordinates(chosen, metric, self.options)
        if not np.all(np.abs(sample) < 1e300):
            metric.check(rows, "X", self.options)  # It names the first bad value.
        return sample

    def stored_details(self, details: Partitioning) -> dict[str, Any]:
        return {"draws": details.draws, "tuned": details.tuned}


class ApproximateIndex(Index):
    """An index that probes some buckets of rows, as few as reach a recall."""

    @property
    def _details(self) -> Any:
        if (details := self._snapshot.details) is None:
            raise AttributeError("an empty index has no buckets yet")
        return details

    @property
    def recall_(self) -> float:
        tuned = (details := self._snapshot.details) and details.tuned
        return float(tuned["recall"]) if tuned else 1.0

    @property
    def _probes(self) -> int:
        """For the index's own k, in all tables together."""
        tuned, own_k = self._details.tuned, self._builder.params["k"]
        steps = tuned["probes"] if tuned else [(0, 0)]
        return int(next((probes for k, probes in steps if k >= own_k), steps[-1][1]))

    def _tables_in_use(self, drawn: str) -> int:
        """`drawn` names the draw that has an entry for each table."""
        draws, tuned, _ = self._details
        is_cut = tuned and draws["storage"] != "nearest"
        return int(tuned["copies"] if is_cut else len(draws[drawn]))

    def _setting(self) -> str:
        raise NotImplementedError

    def __repr__(self) -> str:
        is_tuned = (details := self._snapshot.details) and details.tuned
        how = f"{self._setting()}, recall_={self.recall_:.3f}" if is_tuned else "exact search"
        return f"{super().__repr__()[:-1]}, {how})"
