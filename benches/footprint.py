"""Prints import times, and the memory of a build and a batch, each in a new process. Linux only."""

import subprocess
import sys
from pathlib import Path

TIMED = "import time; start = time.perf_counter(); {}; print(time.perf_counter() - start)"
IMPORTS = [
    "import numpy",
    "import knnrs",
    "import scipy.spatial",
    "import faiss",
    "from knnrs import KNeighborsClassifier",
    "from sklearn.neighbors import KNeighborsClassifier",
]
# glibc would otherwise hand a freed block on, and hide its use.
MEASURED = """
import ctypes, re, run, numpy as np, faiss, knnrs, scipy.spatial, workloads
X, Q = workloads.load({data!r}, {dtype!r}, 2000)
knnrs.LSH(X[:3000]).query(Q, 10)
def memory(name):
    return 1024 * int(re.search(name + r":\\s*(\\d+)", open("/proc/self/status").read())[1])
ctypes.CDLL(None).malloc_trim(0)
open("/proc/self/clear_refs", "w").write("5")
before = memory("VmRSS")
{work}
peak = memory("VmHWM")
ctypes.CDLL(None).malloc_trim(0)
print((memory("VmRSS") - before) / X.nbytes, (peak - before) / X.nbytes)
"""
OURS = "index = knnrs.{}; index.query(Q, 10)"
FAISS = "index = faiss.IndexFlatL2(X.shape[1]); index.add(X); index.search(Q, 10)"
SCIPY = "index = scipy.spatial.KDTree(X, copy_data=True); index.query(Q, 10)"
CASES = [
    ("fashion", "float32", ["BruteForce(X)", "LSH(X)", "KDForest(X)"], {"faiss flat": FAISS}),
    ("descriptors", "uint8", ["BruteForce(X)", "LSH(X)", "KDForest(X)"], {"faiss flat": FAISS}),
    ("minilm", "float32", ["BruteForce(X, metric='cosine')", "LSH(X, metric='cosine')"], {}),
    ("uniform 5000000x3", "float64", ["KDTree(X)", "KDTree(X, metric='cosine')"], {"SciPy": SCIPY}),
]


def numbers(code):
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=Path(__file__).parent, capture_output=True, check=True
    )
    return list(map(float, done.stdout.split()))


print("| import | time |\n|---|---|")
for line in IMPORTS:
    print(f"| `{line}` | {1000 * min(numbers(TIMED.format(line))[0] for _ in range(5)):.0f} ms |")
print("\n| data | index | held, over the data's size | peak |\n|---|---|---|---|")
for data, dtype, ours, peers in CASES:
    for name, work in {**{f"`{call}`": OURS.format(call) for call in ours}, **peers}.items():
        held, peak = numbers(MEASURED.format(data=data, dtype=dtype, work=work))
        print(f"| {data} {dtype} | {name} | {held:.2f}x | {peak:.2f}x |", flush=True)
