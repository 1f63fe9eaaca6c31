"""`algorithm="auto"` against the better of the two exact indexes, for the build and a batch."""

from functools import partial

from checks import check_nearest
from harness import Contest, Row
from workloads import load

import knnrs


def sweep(data, queries, k):
    X, Q = load(data, "float64", queries)

    def run(algorithm):
        return knnrs.build_index(X, algorithm, k=k).query(Q, k)

    # A tree on wide noise would take minutes to lose.
    names = ["brute"] if data.startswith("normal") and X.size > 1e7 else ["brute", "kd_tree"]
    return Contest(
        partial(run, "auto"),
        {name: partial(run, name) for name in names},
        lambda found, _: check_nearest(X, Q, *found),
    )


def rows():
    cases = [
        (f"normal {n}x{d}", min(500 + n // 4, 20_000), 10)
        for n in (100, 1000, 10_000, 100_000, 1_000_000)
        for d in (1, 3, 5, 7, 9, 12, 30, 200)
        if n * d <= 2e7
    ]
    cases += [
        (f"curve {n}x{d}", n // 5, 10) for n in (2000, 20_000, 100_000) for d in (12, 50, 200)
    ]
    cases += [(f"uniform 50000x{d}", 10_000, k) for d in (4, 6, 8, 11) for k in (1, 100, 500)]
    real = {
        "letter": 4000,
        "shuttle": 14_500,
        "diamonds": 10_000,
        "histograms": 5000,
        "cities": 20_000,
    }
    cases += [(name, queries, k) for name, queries in real.items() for k in (1, 10, 100)]
    for data, queries, k in cases:
        yield Row(f"auto: {data}, k={k}", 1 / 1.3, partial(sweep, data, queries, k))
