"""Metrics: their names, what they learn from the rows, and how rows reach the core under each."""

from .catalog import FUNCTION, PRECOMPUTED, Capabilities, names_where
from .pairwise import pairwise_distances
from .space import Space, fit_space
from .spec import DEFAULT_METRIC, Metric, MetricSpec, traits_of
