"""How an algorithm builds an index's segments."""

from collections.abc import Mapping
from typing import Any, ClassVar

from .. import _knnrs
from .._input import Array
from .._metrics import Capabilities, Space
from .._metrics.catalog import FUNCTION, PRECOMPUTED
from .._runtime import as_n_jobs
from .snapshot import Snapshot

# An index's state, if it is being loaded.
Stored = Mapping[str, Any] | None
# What a segment had built when it was saved, and whether that lies in a mapped file.
Saved = tuple[dict[str, Array], bool] | None


class Builder:
    """One algorithm with its options. A subclass needs a `name` and a `segment`."""

    # As the parameter `algorithm` and stored files have it.
    name: ClassVar[str]
    takes_sparse: ClassVar[bool] = False
    # If so, the first segment has learnt from its rows, and the later ones are exact.
    is_approximate: ClassVar[bool] = False
    # Metrics that work, but that scikit-learn's `VALID_METRICS` leaves out.
    unlisted: ClassVar[tuple[str, ...]] = ()

    def __init__(self, *, n_jobs: Any, verbose: Any, **params: Any) -> None:
        self.params = {**params, "n_jobs": as_n_jobs(n_jobs), "verbose": bool(verbose)}
        self.options = _knnrs.Options(self.params["n_jobs"])

    @staticmethod
    def takes(metric: Capabilities) -> bool:
        """By default, every metric that the core has a formula for."""
        return metric not in (FUNCTION, PRECOMPUTED)

    @property
    def is_exact(self) -> bool:
        """Whether the answers are the same however the rows are divided into segments."""
        return not self.is_approximate

    def segment(self, space: Space, rows: Any, saved: Saved = None) -> _knnrs.Index:
        """Builds the core's index on some rows, unless it can take what was `saved`."""
        raise NotImplementedError

    def first_segment(
        self, space: Space, rows: Any, stored: Stored, saved: Saved
    ) -> tuple[_knnrs.Index, Any]:
        """The same for the oldest rows, with any details."""
        return self.segment(space, rows, saved), None

    def stored_details(self, details: Any) -> dict[str, Any]:
        return {}

    def build(
        self, space: Space, rows: Any, stored: Stored = None, saved: Saved = None
    ) -> Snapshot:
        if not len(rows):
            return Snapshot.empty(
                space, rows.shape[1], None if rows.dtype == bool else rows.dtype, None
            )
        core, details = self.first_segment(space, rows, stored, saved)
        return Snapshot(space, core, getattr(rows, "dtype", None), details)
