"""Threads, forks, interrupts, memory, imports and instruction sets."""

import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import joblib
import numpy as np
import pytest
import threadpoolctl
from hard_data import rows_and_queries
from reference import assert_same

import knnrs

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="uses /proc, fork or signals")

HELPERS_AFTER_A_SEARCH = """
    import glob
    X = np.random.default_rng(0).random((20_000, 20))
    knnrs.BruteForce(X, n_jobs=n_jobs).query(X[:2000])
    print(sum("knnrs" in open(name).read() for name in glob.glob("/proc/self/task/*/comm")))
"""


def test_one_index_serves_many_threads(Index):
    X, Q = rows_and_queries("normal", 20_000, 400, 12)
    expected, index = Index(X).query(Q, 5), Index(X)
    with ThreadPoolExecutor(8) as pool:
        for found in pool.map(lambda _: index.query(Q, 5), range(32)):
            assert_same(found, expected)


@linux_only
@pytest.mark.parametrize(
    ("setup", "environment", "uses_helpers"),
    [
        ("n_jobs = 2", {}, True),
        ("n_jobs = 2", {"OMP_NUM_THREADS": "1"}, True),
        ("n_jobs = 1", {}, False),
        ("n_jobs = -1000", {}, False),
        ("n_jobs = None", {"OMP_NUM_THREADS": "1"}, False),
        ("n_jobs = None", {"RAYON_NUM_THREADS": "1"}, False),
        (
            "n_jobs = None; import os; os.sched_setaffinity(0, [os.sched_getaffinity(0).pop()])",
            {},
            False,
        ),
        ("n_jobs = None; import threadpoolctl; threadpoolctl.threadpool_limits(1)", {}, False),
    ],
)
def test_thread_limits_are_obeyed(run_python, setup, environment, uses_helpers):
    helpers = int(run_python(f"\n    {setup}{HELPERS_AFTER_A_SEARCH}", **environment))
    assert (helpers > 0) == uses_helpers


def test_threadpoolctl_sets_and_restores_the_limit():
    def limit():
        (ours,) = threadpoolctl.ThreadpoolController().select(user_api="knnrs").info()
        return ours["num_threads"]

    before = limit()
    with threadpoolctl.threadpool_limits(1):
        assert limit() == 1
    assert limit() == before


@linux_only
def test_a_forked_child_searches_in_parallel(run_python, Index):
    code = f"""
        import os, signal
        X = np.random.default_rng(0).random((30_000, 6))
        index = knnrs.{Index.__name__}(X, n_jobs=2)
        expected = index.query(X[:3000], 3)[1]
        if (child := os.fork()) == 0:
            signal.alarm(60)
            rebuilt = knnrs.{Index.__name__}(X, n_jobs=2)
            same = all((i.query(X[:3000], 3)[1] == expected).all() for i in (index, rebuilt))
            os._exit(0 if same and len(os.listdir("/proc/self/task")) > 1 else 1)
        print(os.waitpid(child, 0)[1])
    """
    assert run_python(code) == "0"


@linux_only
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_stops_every_long_call(run_python, n_jobs):
    code = f"""
        import os, signal, threading, time
        n_jobs = {n_jobs}
        X = np.random.default_rng(0).random((200_000, 40), np.float32)
        brute, tree = knnrs.BruteForce(X, n_jobs=n_jobs), knnrs.KDTree(X, n_jobs=n_jobs)
        powers = knnrs.BruteForce(X, p=2.5, n_jobs=n_jobs)
        local = knnrs.LocallyWeightedRegressor(span=0.5, n_jobs=n_jobs)
        import scipy.sparse
        text = scipy.sparse.random(200_000, 300, 0.1, "csr", random_state=np.random.default_rng(0))
        gaps = np.where(X < 0.1, np.nan, X)
        mixed = knnrs.BruteForce(X, metric="gower", n_jobs=n_jobs)
        grown = knnrs.BruteForce(X[:170_000], n_jobs=n_jobs)
        grown.add(X[170_000:])
        calls = {{
            "sparse": lambda: knnrs.BruteForce(text, n_jobs=n_jobs).query(None, 5),
            "gower": lambda: mixed.query(None, 5),
            "function": lambda: knnrs.BruteForce(X, metric=np.dot).query(None, 5),
            "grown": lambda: grown.query(None, 5),
            "outliers": lambda: knnrs.LocalOutlierFactor(n_jobs=n_jobs).fit(X),
            "imputer": lambda: knnrs.KNNImputer(n_jobs=n_jobs).fit_transform(gaps),
            "forest": lambda: knnrs.KDForest(X, max_leaves=999, n_jobs=n_jobs).query(None),
            "brute": lambda: brute.query(None, 5),
            "powers": lambda: powers.query(None, 5),
            "tree": lambda: tree.query(None, 5),
            "radius": lambda: tree.query_radius(X, 1.5, count_only=True),
            "pairs": lambda: brute.query_pairs(0.1),
            "table": lambda: knnrs.pairwise_distances(X[:9000], X[:20_000], p=2.5, n_jobs=n_jobs),
            "local": lambda: local.fit(X, X[:, 0]).predict(X),
            "line": lambda: local.fit(X[:, :1], X[:, 0]).predict(X[:, :1]),
        }}
        expected = tree.query(X[:3], 2)[1]
        for name, call in calls.items():
            # The timer's thread can run only if the call has let go of the GIL.
            threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
            start = time.perf_counter()
            try:
                call()
                print(name, "finished")
            except KeyboardInterrupt:
                # Each call takes many seconds. benches/interrupts.py times the delay.
                if time.perf_counter() - start > 2.3:
                    print(name, "was slow to stop")
        assert (brute.query(X[:3], 2)[1] == expected).all()
        assert (tree.query(X[:3], 2)[1] == expected).all()
    """
    assert run_python(code) == ""


MEASURE = """
        import re
        def memory(field):
            status = open("/proc/self/status").read()
            return 1024 * int(re.search(field + r":\\s*(\\d+)", status)[1])
        def start_measuring():
            open("/proc/self/clear_refs", "w").write("5")
            return memory("VmRSS")
        rng = np.random.default_rng(0)
"""
# Freed blocks go back to the system, so that what stays is what is held.
TIDY = {"MALLOC_MMAP_THRESHOLD_": "131072"}


@linux_only
@pytest.mark.parametrize(("dtype", "factor"), [("f8", 1.4), ("f4", 1.4), ("u1", 2)])
@pytest.mark.parametrize("width", [3, 100])
def test_an_index_is_little_larger_than_its_rows(run_python, Index, dtype, factor, width):
    code = f"""{MEASURE}
        shape = {30_000_000 // (width + 20)}, {width}
        X = rng.integers(256, size=shape, dtype="u1").astype("{dtype}")
        before = start_measuring()
        index = knnrs.{Index.__name__}(X)
        index.query(X[:8], 5)
        print((memory("VmRSS") - before) / ({factor} * X.nbytes + 32 * len(X)))
    """
    assert 0.1 < float(run_python(code, **TIDY)) <= 1


@linux_only
@pytest.mark.parametrize("kind", ["LSH", "KDForest"])
def test_an_approximate_index_adds_little_to_its_rows(run_python, kind):
    code = f"""{MEASURE}
        X = rng.random((500, 96), "f4")[rng.integers(500, size=200_000)]
        X += rng.random(X.shape, "f4")
        before = start_measuring()
        index = knnrs.{kind}(X)
        assert "exact" not in repr(index)
        print((memory("VmRSS") - before) / X.nbytes - 1)
    """
    assert 0.25 < float(run_python(code, **TIDY)) <= 1.5


@linux_only
@pytest.mark.parametrize(
    ("model", "y"),
    [
        ("KNeighborsClassifier(algorithm='brute')", "np.arange(30_000) % 3000"),
        ("KNeighborsRegressor(2000, weights='gaussian')", "X[:, 0]"),
        ("LocallyWeightedRegressor(span=0.1)", "X[:, 0]"),
    ],
)
def test_predict_holds_neither_all_classes_nor_all_neighbours(run_python, model, y):
    code = f"""{MEASURE}
        X = rng.random((30_000, 2))
        model = knnrs.{model}.set_params(n_jobs=2).fit(X, {y})
        before = start_measuring()
        model.predict(X[:15_000])
        print((memory("VmHWM") - before) / 1e6)
    """
    assert float(run_python(code, **TIDY)) < 100  # The full tables would take 360 MB or more.


@linux_only
def test_what_cannot_fit_is_a_memory_error(run_python, Index):
    code = f"""{MEASURE}
        import resource
        X = rng.random((200_000, 2))
        index = knnrs.{Index.__name__}(X, n_jobs=2)
        index.query(X[:5000])
        knnrs.LocalOutlierFactor().fit(X[:99]), knnrs.LSH(X[:5000])
        resource.setrlimit(resource.RLIMIT_AS, (memory("VmSize") + 300_000_000,) * 2)
        for call in (
            lambda: index.query(X, 100_000),
            lambda: index.query_radius(X, 9),
            lambda: index.query_pairs(9),
            lambda: knnrs.pairwise_distances(X),
            lambda: knnrs.pairwise_distances(X, metric="bm25"),
            lambda: knnrs.kneighbors_graph(X, 100_000),
            lambda: knnrs.radius_neighbors_graph(X, 9),
            lambda: knnrs.LocalOutlierFactor(100_000).fit(X),
            lambda: knnrs.LSH(X, n_tables=256, n_hashes=128, n_probes=1),
        ):
            try:
                call()
            except MemoryError:
                print("refused", end=" ")
        print(index.query(X[7])[1][0])
    """
    assert run_python(code) == "refused " * 9 + "7"


def nearest_rows(index, Q):
    return index.query(Q, 3)[1]


@pytest.mark.parametrize("start", ["spawn", "forkserver", "loky"])
@linux_only
def test_worker_processes_search_in_parallel(start):
    X, Q = rows_and_queries("normal", 20_000, 2000, 12)
    indexes = [knnrs.KDTree(X), knnrs.BruteForce(X), knnrs.LSH(X, n_probes=2)]
    expected = [nearest_rows(index, Q) for index in indexes]
    if start == "loky":
        # Large arrays reach joblib's workers as read-only maps.
        found = joblib.Parallel(2, max_nbytes=1000)(
            joblib.delayed(nearest_rows)(index, Q) for index in indexes
        )
    else:
        with ProcessPoolExecutor(2, multiprocessing.get_context(start)) as pool:
            found = list(pool.map(nearest_rows, indexes, [Q] * 3))
    assert_same(found, expected)


@linux_only
def test_100_000_calls_leak_nothing(run_python):
    code = f"""{MEASURE}
        import gc, pickle, sys, scipy.sparse
        X, y = rng.random((200, 4)), rng.integers(3, size=200)
        Q, text = X[:2].copy(), scipy.sparse.csr_array(X.round())
        tree, inverted, one = knnrs.KDTree(X), knnrs.BruteForce(text), text[:1]
        function = knnrs.BruteForce(Q, metric=np.dot)
        model = knnrs.KNeighborsClassifier(weights="gaussian").fit(X, y)

        def fail():
            try:
                tree.query(Q * np.nan)
            except ValueError:
                pass

        calls = [
            lambda: tree.query(Q, 3),
            lambda: tree.query_radius(Q, 0.3, True),
            lambda: tree.data,
            lambda: inverted.query(one),
            lambda: function.query(Q),
            lambda: model.predict_proba(Q),
            lambda: knnrs.BruteForce(X, copy=False).add(Q),
            lambda: knnrs.pairwise_distances(Q, X, "cosine"),
            lambda: pickle.loads(pickle.dumps(tree)),
            fail,
        ]

        def state(rounds):
            for _ in range(rounds):
                for call in calls:
                    call()
            gc.collect()
            references = map(sys.getrefcount, (X, Q))
            return np.array([memory("VmRSS"), sys.getallocatedblocks(), *references])

        before = state(500)
        print(*state(10_000) - before)
    """
    memory, objects, *references = map(int, run_python(code).split())
    # Either is far less than one small allocation in each call of one kind.
    assert memory < 300_000
    assert objects < 1000
    assert references == [0, 0]


def test_indexes_load_no_other_large_library(run_python):
    code = """
        import sys
        knnrs.build_index(np.eye(3)).query([1, 2, 3])
        print({"sklearn", "scipy", "pandas", "tqdm"} & set(sys.modules), end=" ")
        print(knnrs.KNeighborsClassifier.__module__, "sklearn" in sys.modules)
    """
    assert run_python(code) == "set() knnrs True"


@pytest.mark.parametrize("verbose", [False, True])
def test_only_verbose_prints(capsys, Index, verbose):
    X = np.eye(7)
    for call in (
        lambda: Index(X, verbose=verbose).query(X),
        lambda: knnrs.pairwise_distances(X, verbose=verbose),
        lambda: knnrs.KNeighborsRegressor(verbose=verbose).fit(X, X).predict(X),
    ):
        call()
        printed = capsys.readouterr()
        assert not printed.out
        assert "7/7" in printed.err if verbose else not printed.err


DIGEST = """
    import hashlib
    from hard_data import KINDS, rows_and_queries
    from reference import KERNELS, METRICS
    digest = hashlib.sha256()
    for number, kind in enumerate(KINDS):
        X, Q = rows_and_queries(kind, 2000, 70, [3, 9, 40][number % 3])
        for metric, p in METRICS:
            bounded = knnrs.KDTree(X, metric=metric, p=p, max_leaves=3)
            for index in (knnrs.BruteForce(X, metric=metric, p=p), bounded):
                digest.update(np.array(index.query(Q, 8)))
        for weights in KERNELS:
            for model in (knnrs.KNeighborsRegressor(20), knnrs.LocallyWeightedRegressor(99)):
                model.set_params(weights=weights).fit(X, np.arange(len(X)) % 7)
                digest.update(np.array(model.predict(Q, return_std=True)))
    print(knnrs.simd_level(), digest.hexdigest())
"""
OTHER_LEVELS = [level for level in knnrs.simd_levels() if level != knnrs.simd_level()]


def test_the_instruction_set_changes_no_bit(run_python):
    outputs = [run_python(DIGEST, KNNRS_SIMD=level).split() for level in knnrs.simd_levels()]
    assert [level for level, _ in outputs] == knnrs.simd_levels()
    assert len({digest for _, digest in outputs}) == 1


def test_no_bit_changes_with_the_systems_maths_library(run_python):
    """glibc and NumPy choose their sines, powers and logarithms by the CPU, unless told not to."""
    code = """
        import hashlib, scipy.sparse
        rng, digest = np.random.default_rng(0), hashlib.sha256()
        X = rng.random((700, 2))
        for metric, p in [("haversine", 2), ("minkowski", 3), ("minkowski", 1.5), ("kl", 2)]:
            digest.update(knnrs.pairwise_distances(X, None, metric, p))
        counts = scipy.sparse.csr_array(rng.random((900, 3000)) < rng.random(3000))
        digest.update(knnrs.pairwise_distances(counts[:50], counts, "bm25"))
        print(digest.hexdigest())
    """
    older = {"GLIBC_TUNABLES": "glibc.cpu.hwcaps=-AVX2,-FMA", "NPY_DISABLE_CPU_FEATURES": "X86_V4"}
    assert run_python(code) == run_python(code, **older)


@pytest.mark.parametrize("level", OTHER_LEVELS)
def test_searches_at_the_other_levels(run_python, level):
    arguments = ["-qx", "test_search.py", "test_radius.py", "test_kd_tree.py"]
    arguments += ["test_sparse.py", "contract", "test_properties.py"]
    code = f"import pytest; raise SystemExit(pytest.main({arguments}))"
    assert " passed" in run_python(code, KNNRS_SIMD=level)


def test_an_unknown_level_is_refused(run_python):
    with pytest.raises(
        AssertionError, match=r"KNNRS_SIMD=mmx is not a level of this CPU.*portable"
    ):
        run_python("", KNNRS_SIMD="mmx")
