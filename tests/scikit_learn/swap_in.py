"""A pytest plugin that puts our classes in place of scikit-learn's before its tests are collected.

`VALID_METRICS` stays scikit-learn's, because its tests take their cases from it.
"""

import re

import pytest
import sklearn.impute
import sklearn.neighbors
from exclusions import EXCLUSIONS
from sklearn.neighbors import _ball_tree, _base, _kd_tree

import knnrs
from knnrs._estimators.searches import KNeighborsMixin

for name in set(knnrs.__all__) & set(sklearn.neighbors.__all__):
    if not name.startswith("VALID_METRICS"):
        setattr(sklearn.neighbors, name, getattr(knnrs, name))
sklearn.impute.KNNImputer = knnrs.KNNImputer
_base.KNeighborsMixin = KNeighborsMixin
for module, name in [(_ball_tree, "BallTree"), (_kd_tree, "KDTree")]:
    for suffix in ("", "32", "64"):
        setattr(module, name + suffix, getattr(knnrs, name))


def pytest_collection_modifyitems(items):
    """An excluded test still runs, and must fail, so that the list holds nothing needless."""
    for item in items:
        for pattern, reason in EXCLUSIONS.items():
            if re.match(pattern, item.name):
                item.add_marker(pytest.mark.xfail(reason=reason, strict=True))
