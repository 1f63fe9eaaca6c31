"""An index that lives on: loading it, adding single rows, and replacing all its rows."""

import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import public_data
from harness import Report, best_time, show_seconds
from sklearn.feature_extraction.text import CountVectorizer
from workloads import load

import knnrs

K = 10
MAPPED_SECONDS, READS, WORST_ADD_SECONDS, AFTER_CHURN = 0.05, 1.5, 0.05, 1.2
CASES = [("gloss", "BruteForce"), ("gloss", "LSH"), ("gloss", "KDForest"), ("motorcycle", "KDTree")]


def enlarged(data, count):
    """So many rows and 4,000 queries. Beyond the real rows, each lies between two of those."""
    (X, Q), rng = load(data, "float32", 4000, shuffled=True), np.random.default_rng(0)
    blends = (0.8 * X + 0.2 * rng.permutation(X) for _ in range(count // len(X)))
    return np.concatenate([X, *blends])[:count], Q


def line(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*cells):
    print()
    line(*cells)
    print("|---" * len(cells) + "|")


def marked(text, is_met):
    return text if is_met else f"{text} MISSED"


def loading():
    heading(
        "1,000,000 rows",
        "file",
        "mapped load and a first query",
        "load",
        "reading the file",
        "ratio",
    )
    are_met = []
    for data, kind in CASES:
        X, Q = enlarged(data, 1_000_000)
        with tempfile.TemporaryDirectory() as folder:
            index, path = (
                getattr(knnrs, kind)(X, ids=np.arange(len(X))[::-1]),
                Path(folder, "index"),
            )
            index.save(path)
            expected, size = index.query(Q[0], K), path.stat().st_size
            del index, X

            def first_query(path=path, query=Q[0]):
                return (index := knnrs.load(path, mmap=True)), index.query(query, K)

            np.testing.assert_array_equal(first_query()[1], expected)
            works = first_query, partial(knnrs.load, path), partial(np.fromfile, path, np.uint8)
            mapped, loaded, read = np.min(
                [[best_time(work)[0] for work in works] for _ in range(3)], 0
            )
        are_met += mapped <= MAPPED_SECONDS, loaded <= READS * read
        line(
            f"{data} {kind}",
            f"{size / 1e6:,.0f} MB",
            marked(show_seconds(mapped), are_met[-2]),
            show_seconds(loaded),
            show_seconds(read),
            marked(f"{loaded / read:.2f}", are_met[-1]),
        )
    return all(are_met)


def adding():
    heading("one row a call, from 100,000 to 200,000", "median", "mean", "worst")
    counts, are_met = CountVectorizer().fit_transform(public_data.wordnet_glosses()[0] * 2), []
    for data, kind in [*CASES, ("bm25", "BruteForce")]:
        X = counts[:200_000] if data == "bm25" else enlarged(data, 200_000)[0]
        ids, seconds = np.random.default_rng(0).permutation(200_000), []
        options = {"metric": "bm25"} if data == "bm25" else {}
        index = getattr(knnrs, kind)(X[:100_000], ids=ids[:100_000], **options)
        for number in range(100_000, 200_000):
            row, start = X[number], time.perf_counter()
            index.add(row, ids[number])
            seconds.append(time.perf_counter() - start)
        np.testing.assert_array_equal(index.ids, ids)
        index.compact()
        are_met.append(max(seconds) <= WORST_ADD_SECONDS)
        usual = map(show_seconds, (np.median(seconds), np.mean(seconds)))
        line(f"{data} {kind}", *usual, marked(show_seconds(max(seconds)), are_met[-1]))
    return all(are_met)


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4096


def after_replacing(data, kind, rounds):
    """In a process of its own: the memory, the time for a batch and the recall."""
    (X, Q), rng = (
        enlarged(data, 110_000 if data == "gloss" else 2_000_000),
        np.random.default_rng(0),
    )
    halves = np.split(X, 2)
    truth = knnrs.build_index(halves[0]).query(Q, K)[0][:, -1:]
    # The first use of a library takes memory that no index holds.
    getattr(knnrs, kind)(halves[1]).query(Q, K)
    knnrs._knnrs.release_freed()
    before = resident_bytes()
    index = getattr(knnrs, kind)(halves[0], ids=range(len(X) // 2))
    for round_ in range(1, rounds + 1):
        for ids in np.array_split(rng.permutation(len(X) // 2), len(X) // 2000):
            index.add(halves[round_ % 2][ids], ids, replace=True)
    time.sleep(2)
    # Before the batch, whose scratch space the allocator keeps.
    for query in Q[:5]:
        index.query(query, K)
    memory = resident_bytes() - before
    seconds, (distances, _) = min(
        (best_time(partial(index.query, Q, K)) for _ in range(5)), key=lambda one: one[0]
    )
    return memory, seconds, np.mean(distances <= truth)


def churning():
    heading(
        "after each row is replaced ten times", "memory", "time for a batch", "recall", "when fresh"
    )
    are_met = []
    for data, kind in CASES:
        results = []
        for rounds in (0, 10):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                results.append(pool.submit(after_replacing, data, kind, rounds).result())
        fresh, (memory, seconds, recall) = results
        ratios = memory / fresh[0], seconds / fresh[1]
        are_met += *(ratio <= AFTER_CHURN for ratio in ratios), recall >= 0.89
        cells = *(f"{ratio:.2f}x" for ratio in ratios), f"{recall:.3f}"
        usual = f"{fresh[0] / 1e6:.0f} MB, {show_seconds(fresh[1])}, {fresh[2]:.3f}"
        line(f"{data} {kind}", *map(marked, cells, are_met[-3:]), usual)
    return all(are_met)


def rows():
    yield Report("service: loading", loading)
    yield Report("service: adding", adding)
    yield Report("service: replacing", churning)
