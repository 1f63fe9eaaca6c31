"""Prints the longest wait between Ctrl-C and `KeyboardInterrupt`, for each kind of long call."""

import os
import signal
import threading
import time

import numpy as np
import scipy.sparse

import knnrs


def delay(call, after):
    """None if the call ends before the signal is due."""
    sent = []

    def send():
        sent.append(time.perf_counter())
        os.kill(os.getpid(), signal.SIGINT)

    timer = threading.Timer(after, send)
    try:
        timer.start()
        call()
        timer.cancel()
        timer.join()
    except KeyboardInterrupt:
        return time.perf_counter() - sent[0]
    return None


rng = np.random.default_rng(0)
wide, points = rng.random((500_000, 100), np.float32), rng.random((10_000_000, 3), np.float32)
brute, tree = knnrs.BruteForce(wide), knnrs.KDTree(wide)
knnrs.LocalOutlierFactor().fit(wide[:99])  # The imports are not timed.
local = knnrs.LocallyWeightedRegressor(span=0.2).fit(wide[:, :10], wide[:, 0])
text = scipy.sparse.random(500_000, 1000, 0.03, "csr", random_state=rng)
inverted, gaps = knnrs.BruteForce(text), np.where(wide[:100_000] < 0.05, np.nan, wide[:100_000])
CALLS = {
    "sparse build": lambda: [knnrs.BruteForce(text, metric="bm25") for _ in range(9)],
    "sparse query": lambda: inverted.query(None, 10),
    "mahalanobis": lambda: knnrs.BruteForce(wide, metric="mahalanobis").query(None, 10),
    "jensenshannon": lambda: knnrs.BruteForce(wide, metric="jensenshannon").query(None, 10),
    "LocalOutlierFactor": lambda: knnrs.LocalOutlierFactor().fit(wide),
    "KNNImputer": lambda: knnrs.KNNImputer().fit_transform(gaps),
    "diagnose": lambda: knnrs.diagnose(wide),
    "BruteForce.query": lambda: brute.query(None, 10),
    "KDTree.query": lambda: tree.query(wide[:9999], 10),
    "KDTree.query_radius": lambda: tree.query_radius(wide[:9999], 2.5),
    "KDTree, 10 million rows": lambda: knnrs.KDTree(points),
    "LSH": lambda: knnrs.LSH(wide),
    "KDForest": lambda: knnrs.KDForest(wide),
    "pairwise_distances": lambda: knnrs.pairwise_distances(wide[:5000], wide[:20_000], p=2.5),
    "LocallyWeightedRegressor.predict": lambda: local.predict(None),
}
for name, call in CALLS.items():
    delays = [delay(call, after) for after in (0.02, 0.1, 0.2, 0.35, 0.7)]
    print(f"{name}: {max(filter(None, delays)):.3f} s")
