"""Metrics: their names, what they learn from the rows, and how rows reach the core under each."""

from .names import DEFAULT_METRIC, VALID_METRICS, VALID_METRICS_SPARSE, Metric, MetricSpec
from .pairwise import pairwise_distances
from .space import Space, fit_space

__all__ = [
    "DEFAULT_METRIC",
    "VALID_METRICS",
    "VALID_METRICS_SPARSE",
    "Metric",
    "MetricSpec",
    "Space",
    "fit_space",
    "pairwise_distances",
]
