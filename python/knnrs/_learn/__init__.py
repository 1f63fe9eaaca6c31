"""Learning a distance from the targets, and the models that are built on one."""

from .automatic import AutoNeighborsClassifier, AutoNeighborsRegressor
from .components import NeighborhoodComponentsAnalysis
from .feature_weighter import FeatureWeighter
from .metric_learner import MetricLearner
