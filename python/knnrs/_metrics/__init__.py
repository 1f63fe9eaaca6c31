"""Metrics: their names, what they learn from the rows, and how rows reach the core under each."""

from .catalog import PRECOMPUTED, VALID_METRICS, VALID_METRICS_SPARSE
from .pairwise import pairwise_distances
from .space import Space, fit_space
from .spec import DEFAULT_METRIC, Metric, MetricSpec, traits_of

__all__ = [
    "DEFAULT_METRIC",
    "PRECOMPUTED",
    "VALID_METRICS",
    "VALID_METRICS_SPARSE",
    "Metric",
    "MetricSpec",
    "Space",
    "fit_space",
    "pairwise_distances",
    "traits_of",
]
