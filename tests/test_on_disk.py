"""Searching a file that memory could not hold."""

import sys

import numpy as np
import pytest

import knnrs

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux's RLIMIT_DATA")

SEARCH = """
    import re, resource
    X, Q = np.load({path!r}, mmap_mode="r"), np.load({queries!r}, mmap_mode="r")
    knnrs.BruteForce(X[:2000]).query(Q[:999])  # The threads' stacks count too.
    used = 1024 * int(re.search(r"VmData:\\s*(\\d+)", open("/proc/self/status").read())[1])
    # That limit is on allocated memory, and leaves a read-only map alone.
    resource.setrlimit(resource.RLIMIT_DATA, (used + int(X.nbytes * {share}),) * 2)
    try:
        knnrs.BruteForce(X)
    except MemoryError:
        index = knnrs.BruteForce(X, copy=False, n_jobs=2, metric={metric!r})
        print(index.query(Q, 5)[1].sum(), index.query(Q[7], 5)[1].sum())
"""


@pytest.mark.parametrize(
    ("dtype", "shape", "share", "metric"),
    [
        ("f4", (400_000, 96), 0.5, "euclidean"),
        ("f4", (400_000, 96), 0.5, "cosine"),
        ("f4", (4_000_000, 8), 0.2, "euclidean"),
        ("u1", (1_000_000, 128), 0.2, "manhattan"),
    ],
)
def test_under_a_cap_on_allocated_memory(dtype, shape, share, metric, run_python, rng, tmp_path):
    X = rng.integers(256, size=shape, dtype="u1").astype(dtype)
    X[::3] = X[0]
    Q, paths = (
        X[-1200:, ::-1].copy(),
        {name: str(tmp_path / f"{name}.npy") for name in ("path", "queries")},
    )
    np.save(paths["path"], X)
    np.save(paths["queries"], Q)
    rows = knnrs.BruteForce(X, metric=metric).query(Q, 5)[1]
    found = run_python(SEARCH.format(share=share, metric=metric, **paths))
    assert found == f"{rows.sum()} {rows[7].sum()}"
