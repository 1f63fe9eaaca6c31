import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

import knnrs


@pytest.fixture(params=[knnrs.BruteForce, knnrs.KDTree], ids=["brute", "kd_tree"])
def Index(request):
    """Each exact index in turn."""
    return request.param


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def run_python():
    """Runs code in a new interpreter that has `np` and `knnrs`, and returns what it printed."""

    def run(code, **environment):
        inherited = {key: value for key, value in os.environ.items() if "NUM_THREADS" not in key}
        done = subprocess.run(
            [sys.executable, "-c", "import numpy as np, knnrs\n" + textwrap.dedent(code)],
            env={**inherited, **environment},
            cwd=Path(__file__).parent,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
        return done.stdout.strip()

    return run
