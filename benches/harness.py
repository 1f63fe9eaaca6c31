"""Timing knnrs beside its peers, in one run, and printing the ratios."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

# Long enough for one library's spinning worker threads to go to sleep before the next starts.
SETTLE_SECONDS = 0.12
ROUNDS = 3
# A peer this much slower than the fastest one is timed only once.
HOPELESS = 1.5
# Quick calls are repeated until this much time has passed.
LEAST_SECONDS = 0.05


@dataclass
class Contest:
    """The same work, done by knnrs and by each peer."""

    ours: Callable[[], Any]
    peers: dict[str, Callable[[], Any]]
    # Is given our result and the peers' by name, and raises if ours is wrong.
    check: Callable[[Any, dict[str, Any]], None]
    # Peers whose ratio is shown but does not count towards the target.
    references: dict[str, Callable[[], Any]] = field(default_factory=dict)
    # Peers that were timed already, because their work is too long to repeat.
    seconds: dict[str, float] = field(default_factory=dict)
    # Stops whatever would disturb the next row.
    close: Callable[[], object] = list


@dataclass
class Row:
    """A line of the table. `prepare` loads data and builds what is not timed."""

    name: str
    target: float
    prepare: Callable[[], Contest]


@dataclass
class Report:
    """A table of its own. `show` prints it, and returns whether it meets its targets."""

    name: str
    show: Callable[[], bool]


def best_time(work: Callable[[], Any]) -> tuple[float, Any]:
    time.sleep(SETTLE_SECONDS)
    best, deadline = float("inf"), time.perf_counter() + LEAST_SECONDS
    while True:
        result = None  # Freeing the last result is not part of the work.
        start = time.perf_counter()
        result = work()
        end = time.perf_counter()
        best = min(best, end - start)
        if end > deadline:
            return best, result


def show_seconds(seconds: float) -> str:
    if seconds < 1e-3:
        return f"{seconds * 1e6:.3g} µs"
    return f"{seconds * 1e3:.3g} ms" if seconds < 1 else f"{seconds:.3g} s"


def run(row: Row) -> bool:
    """Prints the row's line, and returns whether it meets its target."""
    contest = row.prepare()
    rivals = {**contest.peers, **contest.references}
    ours, times, results = float("inf"), dict(contest.seconds), {}
    for round_ in range(ROUNDS):
        seconds, our_result = best_time(contest.ours)
        ours = min(ours, seconds)
        fastest = min((times[name] for name in contest.peers if name in times), default=0)
        for name, work in rivals.items():
            close = round_ == 0 or times[name] < min(HOPELESS * fastest, 3.0)
            if close:
                seconds, results[name] = best_time(work)
                times[name] = min(seconds, times.get(name, seconds))
        if round_ == 0:
            contest.check(our_result, results)
    contest.close()
    peer = min([*contest.peers, *contest.seconds], key=times.__getitem__)
    ratio = times[peer] / ours
    others = ", ".join(f"{name} {times[name] / ours:.1f}x" for name in times if name != peer)
    verdict = "" if ratio >= row.target else " MISSED"
    print(
        f"| {row.name} | {show_seconds(ours)} | {peer} {show_seconds(times[peer])} "
        f"| **{ratio:.{2 if ratio < 2 else 1}f}x**{verdict} | {row.target:.3g}x | {others} |",
        flush=True,
    )
    return ratio >= row.target
