"""The installed scikit-learn's own tests and estimator checks, run on our classes."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import sklearn
from reference import WEIGHTS_ARE_NOT_REPEATS
from sklearn.utils.estimator_checks import parametrize_with_checks

import knnrs

PLUGIN = Path(__file__).parent / "scikit_learn"
ROOT = Path(sklearn.__file__).parent
NEIGHBORS = "neighbors ball_tree kd_tree neighbors_tree lof graph neighbors_pipeline nca"
FILES = [f"neighbors/tests/test_{name}.py" for name in NEIGHBORS.split()]
FILES.append("impute/tests/test_knn.py")


def test_its_own_tests_pass_on_our_classes(tmp_path):
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-c", PLUGIN / "pytest.ini"]
    command += ["-p", "swap_in", "-p", "no:cacheprovider", "--rootdir", ROOT, "--confcutdir", ROOT]
    done = subprocess.run(
        [*command, *(ROOT / file for file in FILES)],
        env={**os.environ, "PYTHONPATH": str(PLUGIN), "SKLEARN_RUN_FLOAT32_TESTS": "1"},
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr[-2000:]
    # The excluded tests pass on scikit-learn's classes, so their failing shows that ours ran.
    passed, failed = map(int, re.search(r"(\d+) passed.* (\d+) xfailed", done.stdout).groups())
    assert passed > 1000
    assert failed > 0


@parametrize_with_checks(
    [
        knnrs.RadiusNeighborsClassifier(),
        knnrs.RadiusNeighborsRegressor(),
        knnrs.KNeighborsTransformer(),
        knnrs.RadiusNeighborsTransformer(),
        knnrs.LocalOutlierFactor(),
        knnrs.LocalOutlierFactor(novelty=True),
        knnrs.KNNImputer(),
        knnrs.KNNImputer(add_indicator=True, weights="gaussian"),
        knnrs.KNNImputer(metric="gower"),
        *(knnrs.KNeighborsRegressor(metric=name) for name in ("precomputed", "gower", "canberra")),
    ],
    expected_failed_checks=lambda _: WEIGHTS_ARE_NOT_REPEATS,
)
@pytest.mark.filterwarnings("ignore")
def test_estimator_checks(estimator, check):
    check(estimator)
