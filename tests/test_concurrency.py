"""Fitting, growing and querying one object from several threads, and across a fork."""

import contextlib
import gc
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn.base import clone

import knnrs

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="uses /proc and fork")


@pytest.fixture(autouse=True)
def frequent_switches():
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(usual)


class Slow:
    """Rows whose conversion waits until it is let go."""

    def __init__(self, rows):
        self.rows, self.reached, self.released = rows, threading.Event(), threading.Event()

    def __array__(self, dtype=None, copy=None):
        self.reached.set()
        assert self.released.wait(60)
        return self.rows


@contextlib.contextmanager
def in_the_middle_of(call, rows, *more):
    slow = Slow(rows)
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(call, slow, *more)
        assert slow.reached.wait(60)
        try:
            yield
        finally:
            slow.released.set()
        running.result()


GROWING = [knnrs.KNeighborsClassifier, knnrs.KNeighborsRegressor, knnrs.NearestNeighbors]


@pytest.mark.parametrize("kind", GROWING)
def test_threads_that_start_one_estimator_lose_no_rows(kind, rng):
    X, model, start = rng.random((4, 100_000, 3)), kind(n_neighbors=1), threading.Barrier(4)

    def add(number):
        start.wait()
        model.partial_fit(X[number], np.full(100_000, number))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add, range(4)))
    assert model.n_samples_fit_ == len(model.index_) == 400_000
    assert not model.kneighbors(X[:, 0])[0].any()
    if hasattr(model, "predict"):
        assert model.predict(X[:, 0]).tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("kind", GROWING)
@pytest.mark.parametrize("is_fitted", [False, True])
def test_a_fit_during_a_partial_fit_is_kept(kind, is_fitted, rng):
    X, y = rng.random((30, 2)), np.arange(30) % 2
    model = kind().fit(X, y) if is_fitted else kind()
    with in_the_middle_of(model.partial_fit, X, y):
        model.fit(X[:8] + 5, y[:8])
    np.testing.assert_array_equal(model.index_.data[:8], X[:8] + 5)
    assert model.n_samples_fit_ == len(model.index_) == 8


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_parameters_that_are_set_during_a_fit_are_kept(method):
    X, y = np.arange(6.0)[:, None], np.arange(6.0)
    model = knnrs.KNeighborsRegressor(1).fit(X, y)
    with in_the_middle_of(getattr(model, method), X + 10, y + 10):
        model.set_params(n_neighbors=3)
    assert model.n_neighbors == 3
    assert model.predict([[15]]).tolist() == [14]


@pytest.mark.parametrize(
    ("model", "method"),
    [
        (knnrs.LocalOutlierFactor(novelty=True), "score_samples"),
        (knnrs.LocalOutlierFactor(novelty=True, contamination=0.2), "decision_function"),
        (knnrs.KNeighborsClassifier(class_weight="balanced"), "predict_proba"),
        (knnrs.RadiusNeighborsClassifier(0.5, outlier_label="most_frequent"), "predict"),
        (knnrs.KNeighborsRegressor(), "predict_interval"),
        (knnrs.RadiusNeighborsRegressor(2), "predict"),
        (knnrs.LocallyWeightedRegressor(robust_iterations=1), "predict"),
        (knnrs.NearestNeighbors(), "kneighbors"),
        (knnrs.KNeighborsTransformer(), "transform"),
        (knnrs.KNNImputer(add_indicator=True), "transform"),
        (knnrs.FeatureWeighter(max_iter=1), "transform"),
    ],
    ids=str,
)
def test_a_query_during_a_refit_sees_one_model(model, method, rng):
    tables, Q = [rng.random((n, 3)) for n in (60, 200)], rng.random((20, 3))
    data = [(X, (X[:, column] * (3 + column)).astype(int)) for column, X in enumerate(tables)]
    if isinstance(model, knnrs.KNNImputer):
        tables[0][0, 0] = tables[1][0, 1] = Q[::2, 1] = np.nan

    def answer(model):
        found = getattr(model, method)(Q)
        return np.asarray(found.toarray() if hasattr(found, "toarray") else found).tobytes()

    allowed, model = {answer(clone(model).fit(*pair)) for pair in data}, clone(model).fit(*data[0])
    with ThreadPoolExecutor(1) as pool:
        refits, seen = pool.submit(lambda: [model.fit(*data[n % 2]) for n in range(60)]), set()
        while not refits.done():
            seen.add(answer(model))
        refits.result()
    assert len(allowed) == 2
    assert {answer(model), *seen} <= allowed


def test_an_estimator_frees_its_index_without_the_garbage_collector(rng):
    model = knnrs.KNeighborsRegressor().fit(rng.random((50, 2)), rng.random(50))
    model.partial_fit(rng.random((5, 2)), rng.random(5)).predict_interval(None)
    index = weakref.ref(model.index_)
    gc.disable()
    try:
        del model
        assert index() is None
    finally:
        gc.enable()


@linux_only
@pytest.mark.parametrize(
    ("made", "method"),
    [("knnrs.KDTree(X)", "add"), ("knnrs.NearestNeighbors().fit(X)", "partial_fit")],
)
def test_a_child_that_is_forked_during_an_add_can_pickle_and_add(run_python, made, method):
    code = f"""
        import os, pickle, signal
        from test_concurrency import in_the_middle_of
        X = np.eye(6)
        thing = {made}
        with in_the_middle_of(thing.{method}, X):
            if (child := os.fork()) == 0:
                signal.alarm(20)
                pickle.dumps(thing)
                thing.{method}(X[:2])
                os._exit(len(getattr(thing, "index_", thing)))
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    """
    assert run_python(code) == "8"


@linux_only
def test_a_limit_that_has_ended_does_not_bind_a_forked_child(run_python):
    code = """
        import os, threadpoolctl
        with threadpoolctl.threadpool_limits(1, user_api="blas"):
            pass
        if (child := os.fork()) == 0:
            os.environ["OMP_NUM_THREADS"] = "1"
            X = np.random.default_rng(0).random((20_000, 20))
            knnrs.BruteForce(X).query(X[:2000])
            os._exit(len(os.listdir("/proc/self/task")))
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    """
    assert run_python(code) == "1"
