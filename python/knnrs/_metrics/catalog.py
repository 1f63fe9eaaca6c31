"""What each metric takes and allows. The core defines all that have a formula."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from .. import _knnrs


class Capabilities(NamedTuple):
    """The facts that Python goes by, in place of a metric's name."""

    # The usual name, then any others.
    names: Sequence[str]
    # What `metric_params` may hold, each with its number of dimensions.
    parameters: Sequence[tuple[str, int]] = ()
    # The statistic that is taken from the training rows: see `statistics.py`.
    learns: str | None = None
    # Whether a column counts for more when its numbers are larger.
    scale_matters: bool = False
    # How a distance grows with a small gap: "linear" or "quadratic". A "score" is no distance.
    growth: str = "linear"
    takes_dense: bool = True
    takes_sparse: bool = True
    takes_negative: bool = True
    takes_missing: bool = False
    # Whether large values can only be in the wrong unit, as with latitudes.
    has_limits: bool = False
    # Whether a distance can be below 0.
    is_signed: bool = False
    # The power of a Minkowski distance, or its default.
    p: float | None = None
    # Whether the rows are compared as they are, unless the columns have weights.
    compares_rows: bool = False
    suits_tree: bool = False
    suits_buckets: bool = False
    # Whether values are categories, which either match or don't.
    counts_mismatches: bool = False

    @property
    def takes_mixed(self) -> bool:
        """Whether columns may hold text, categories and dates."""
        return self.learns == "ranges"


PRECOMPUTED = Capabilities(["precomputed"], takes_negative=False)
FUNCTION = Capabilities(["pyfunc"])
CATALOG = {
    name: metric
    for metric in (*(Capabilities(**row) for row in _knnrs.metrics()), PRECOMPUTED, FUNCTION)
    for name in metric.names
}


def names_where(test: Callable[[Capabilities], bool]) -> list[str]:
    return sorted(name for name, metric in CATALOG.items() if test(metric))
