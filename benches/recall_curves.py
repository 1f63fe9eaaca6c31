"""Prints queries a second against recall: `python benches/recall_curves.py [DATA ...]`.

The benchmark's rows for each data set follow, since they need the same built peers.
"""

import sys
from functools import partial

import run  # First, for it clears settings that NumPy reads on import.

# isort: split
import harness
from approximate_peers import DATA, FAISS_PEERS, K, timed
from suites import approximate, leaders

RECALLS = (0.8, 0.9, 0.95, 0.99)


def rates(search, Q):
    """Thousands of queries a second in one batch, and one at a time."""
    batch = min(timed(partial(search, Q))[1] for _ in range(2))
    singles = timed(lambda: [search(query[None]) for query in Q[:200]])[1]
    return f"{len(Q) / batch / 1000:.3g} / {0.2 / singles:.2g}"


def print_curves(data):
    arena = approximate.arena_for(data)
    print(f"\n| {data} | build | " + " | ".join(map(str, RECALLS)) + " |\n" + "|---" * 6 + "|")
    for kind in ("LSH", "KDForest"):
        cells, builds = [], []
        for recall in RECALLS:
            index, seconds = timed(partial(approximate.build, arena, kind, recall))
            search = partial(index.query, k=K, return_distance=False)
            cells.append(f"{rates(search, arena.Q)} ({arena.recall(search(arena.Q)):.3f})")
            builds.append(seconds)
        print(
            f"| {kind} | {harness.show_seconds(builds[1])} | " + " | ".join(cells) + " |",
            flush=True,
        )
    for name in dict.fromkeys([*leaders.PEERS, *FAISS_PEERS]):
        searches = [arena.tuned(name, recall) for recall in RECALLS]
        cells = [rates(search, arena.peer_Q) if search else "-" for search in searches]
        seconds = harness.show_seconds(arena.build_seconds[name])
        print(f"| {name} | {seconds} | " + " | ".join(cells) + " |", flush=True)
    print(f"| BruteForce | | | | | {rates(partial(arena.exact.query, k=K), arena.Q)} |\n")
    for row in (*approximate.rows(), *leaders.rows()):
        if data in row.name:
            harness.run(row)


if __name__ == "__main__":
    print(run.cpu_name())
    for data in sys.argv[1:] or DATA:
        print_curves(data)
