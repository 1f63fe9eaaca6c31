"""What scikit-learn's trees have, and other indexes don't."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from .._input import Integers, as_radii
from .._metrics import MetricSpec, Space
from .base import VALID_METRICS, Index


def with_keywords(metric: Any, params: Mapping[str, Any] | None, keywords: dict[str, Any]) -> Any:
    """scikit-learn's trees take the metric's parameters as keywords."""
    if keywords.pop("sample_weight", None) is not None:
        raise TypeError("sample_weight serves kernel density alone: use scikit-learn's tree")
    if not keywords:
        return params
    # A space has its parameters already.
    spec = None if isinstance(metric, Space) else MetricSpec(metric)
    if not spec or not spec.is_function:
        for name in keywords.keys() - (dict(spec.traits.parameters if spec else ()).keys()):
            raise TypeError(f"got an unexpected keyword argument {name!r}")
    return {**(params or {}), **keywords}


class Tree(Index):
    """The base of `KDTree` and `BallTree`."""

    valid_metrics: ClassVar[list[str]]

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        cls.valid_metrics = VALID_METRICS[cls._builder_class.name]

    def two_point_correlation(self, X: Any, r: Any, dualtree: bool = False) -> Integers:
        """For each radius, the number of pairs of a row of `X` and one of ours within it."""
        counts = [np.sum(self.query_radius(X, radius, count_only=True)) for radius in as_radii(r)]
        return np.array(counts, np.int64)
