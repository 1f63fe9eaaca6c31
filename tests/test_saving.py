"""Files and pickles. `python tests/test_saving.py FOLDER` writes a set that pins their format."""

import json
import os
import pickle
import sys
import zipfile
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from metric_cases import CASES
from reference import assert_same
from sklearn.base import clone

import knnrs

# No random generator, whose stream might change.
X = (np.arange(1.0, 601).reshape(150, 4) ** 2 * 0.618034 % 1).astype(np.float32)
Y, Q = (X[:, 0] > X[:, 1]) + (X[:, 2] > 0.7) * 1, X[:12] * 0.9
FRAME = pd.DataFrame(
    {
        "x": X[:, 0],
        "kind": np.array(["a", "b", None])[Y],
        "size": pd.Categorical.from_codes(Y[::-1], ["s", "m", "l"], True),
        "day": np.datetime64("2020-01-01") + np.arange(150),
    }
)


def grown(index, rows):
    index.add(rows)
    return index


INDEXES = {
    "brute": (lambda: knnrs.BruteForce(X, metric="minkowski", p=np.inf), Q),
    "weighted": (lambda: knnrs.BallTree(X, metric="minkowski", p=3, w=[1, 2, 0, 4]), Q),
    "mahalanobis": (lambda: knnrs.KDTree(X, metric="mahalanobis"), Q),
    "bounded": (
        lambda: grown(
            knnrs.KDTree(X[:140], 4, split="random", max_leaves=2, boxsize=[1, 0, 1, 1]), X[140:]
        ),
        Q,
    ),
    "bm25": (lambda: knnrs.BruteForce(sp.csr_array(X.round()), metric="bm25"), Q.round()),
    "gower": (lambda: knnrs.BruteForce(FRAME, metric="gower"), FRAME[:12]),
    "graph": (
        lambda: knnrs.BruteForce(
            knnrs.kneighbors_graph(X, 5, mode="distance"), metric="precomputed"
        ),
        None,
    ),
    "lsh": (lambda: grown(knnrs.LSH(X[:140], n_tables=2, n_probes=1), X[140:]), Q),
    "pstable": (lambda: knnrs.LSH(X, projections=[[[1, -1, 0, 0]]], width=0.2, n_probes=1), Q),
    "forest": (lambda: knnrs.KDForest(X, n_trees=2, max_leaves=2), Q),
    "exact_forest": (lambda: knnrs.KDForest(X), Q),
    "haversine": (lambda: knnrs.KDTree(X[:, :2], metric="haversine"), Q[:, :2]),
}
GAPS, SCALES = np.where(X < 0.1, np.nan, X), np.array([1, 1, 1, 100])
NAMED, WEIGHTS = pd.DataFrame(X, columns=list("abcd")), np.arange(150) % 4
# Each estimator, its training rows and the method that shows its state.
ESTIMATORS = {
    "classifier": (knnrs.KNeighborsClassifier(class_weight="balanced"), X, "predict_proba"),
    "regressor": (knnrs.KNeighborsRegressor(metric="gower"), FRAME, "predict"),
    "radius_classifier": (knnrs.RadiusNeighborsClassifier(0.3, outlier_label=0), X, "predict"),
    "radius_regressor": (knnrs.RadiusNeighborsRegressor(0.5), X, "predict"),
    "local": (knnrs.LocallyWeightedRegressor(robust_iterations=1), X, "predict"),
    "neighbors": (knnrs.NearestNeighbors(), X, "kneighbors"),
    "transformer": (knnrs.KNeighborsTransformer(), X, "transform"),
    "radius_transformer": (knnrs.RadiusNeighborsTransformer(radius=0.3), X, "transform"),
    "outliers": (knnrs.LocalOutlierFactor(5, novelty=True), X, "score_samples"),
    "imputer": (knnrs.KNNImputer(), GAPS, "transform"),
    "weighter": (knnrs.FeatureWeighter(), X, "transform"),
    "search": (knnrs.NeighborsSearchCV(knnrs.KNeighborsClassifier()), X * SCALES, "predict_proba"),
    "mixed_imputer": (knnrs.KNNImputer(metric="gower", add_indicator=True), FRAME, "transform"),
    "sparse": (knnrs.KNeighborsClassifier(metric="cosine"), sp.csr_array(X), "predict_proba"),
    "named": (knnrs.KNeighborsClassifier(algorithm="lsh"), NAMED, "predict_proba"),
    "lowess": (knnrs.LocallyWeightedRegressor(span=0.3), X[:, :1], "predict"),
    "intervals": (knnrs.KNeighborsRegressor(weights="gaussian"), X, "predict"),
    "grown": (knnrs.KNeighborsClassifier(), X, "predict_proba"),
}
# Those that came later, and so were never stored in version 1.
LATER_ESTIMATORS = {
    "automatic_classifier": (knnrs.AutoNeighborsClassifier(), FRAME, "predict_proba"),
    "automatic_regressor": (knnrs.AutoNeighborsRegressor(), FRAME, "predict_interval"),
    "metric_learner": (knnrs.MetricLearner(3), FRAME, "transform"),
    "components": (knnrs.NeighborhoodComponentsAnalysis(2, max_iter=5), X, "transform"),
    "mixed_weighter": (knnrs.FeatureWeighter(), FRAME, "transform"),
    "grouped": (knnrs.KNeighborsRegressor(), NAMED[::-1], "predict_interval"),
}
PINNED = Path(__file__).parent / "saved" / "format-1"


def fitted(name):
    model, rows, _ = (ESTIMATORS | LATER_ESTIMATORS)[name]
    model, two = clone(model), np.column_stack([Y, Y[::-1]])
    if name == "grown":
        return model.fit(X[:140], two[:140], WEIGHTS[:140]).partial_fit(X[140:], two[140:])
    if name in ("grouped", "automatic_regressor"):
        return model.fit(rows, X[:, 0], WEIGHTS, np.arange(150) // 3)
    if name == "intervals":
        model.fit(rows, two, WEIGHTS).predict_interval(Q)  # It keeps its calibration.
        return model
    return model.fit(rows, Y, WEIGHTS) if name == "lowess" else model.fit(rows, Y)


def output(name, model):
    _, rows, method = (ESTIMATORS | LATER_ESTIMATORS)[name]
    found = getattr(model, method)(rows[:12])
    if isinstance(found, pd.DataFrame):
        return np.column_stack([found["x"], found["kind"] == "a", found.iloc[:, -1]])
    return found.data if sp.issparse(found) else np.asarray(found)


def write_pinned(folder):
    answers = {}
    for name, (build, queries) in INDEXES.items():
        build().save(folder / f"{name}.npz")
        answers[name] = np.array(build().query(queries, 3))[:, :12]
    for name in [*ESTIMATORS, *LATER_ESTIMATORS, "lsh", "gower"]:
        thing = INDEXES[name][0]() if name in INDEXES else fitted(name)
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(thing, 4))
    answers.update({name: output(name, fitted(name)) for name in ESTIMATORS | LATER_ESTIMATORS})
    np.savez_compressed(folder / "answers.npz", **answers)


@pytest.mark.parametrize(
    "file",
    [
        *(f"{name}.npz" for name in INDEXES),
        *(f"{name}.pickle" for name in [*ESTIMATORS, "lsh", "gower"]),
    ],
)
def test_pinned_files_still_load_and_answer(file):
    name, kind = file.split(".")
    thing = (
        knnrs.load(PINNED / file) if kind == "npz" else pickle.loads((PINNED / file).read_bytes())
    )
    with np.load(PINNED / "answers.npz") as answers:
        found = (
            output(name, thing)
            if name in ESTIMATORS
            else np.array(thing.query(INDEXES[name][1], 3))[:, :12]
        )
        np.testing.assert_allclose(found, answers[name], 1e-12)
    if kind == "pickle":
        assert b"knnrs._" not in (PINNED / file).read_bytes()


@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_migrated_estimator_is_as_one_fitted_today(name):
    old, new = pickle.loads((PINNED / f"{name}.pickle").read_bytes()), fitted(name)
    assert vars(old).keys() == vars(new).keys()
    assert old.get_params(deep=False).keys() == new.get_params(deep=False).keys()
    assert_same([output(name, pickle.loads(pickle.dumps(old)))], [output(name, old)])
    if name in ("intervals", "regressor"):
        rows = ESTIMATORS[name][1][:12]
        np.testing.assert_allclose(old.predict_interval(rows), new.predict_interval(rows))
    if name == "grown":
        more = X[:9] + 0.01, np.column_stack([Y, Y])[:9], None, np.arange(9)
        assert_same(*([output(name, each.partial_fit(*more))] for each in (old, new)))


@pytest.mark.parametrize("name", LATER_ESTIMATORS)
def test_pinned_estimators_of_version_2_load_and_answer(name):
    folder = PINNED.with_name("estimators-2")
    stored = (folder / f"{name}.pickle").read_bytes()
    assert b"knnrs._" not in stored
    with np.load(folder / "answers.npz") as answers:
        # A learnt point is a sum in float32, whose last bits depend on the instruction set.
        np.testing.assert_allclose(output(name, pickle.loads(stored)), answers[name], 1e-4, 1e-5)


@pytest.mark.parametrize("name", LATER_ESTIMATORS)
def test_a_later_estimator_comes_back_whole(name, round_trip):
    model = fitted(name)
    np.testing.assert_array_equal(output(name, round_trip(model)), output(name, model))


def test_an_estimator_from_a_later_release_is_refused():
    model = knnrs.KNeighborsClassifier()
    with pytest.raises(ValueError, match="version 99: upgrade knnrs"):
        model.__setstate__({**model.__getstate__(), "_knnrs_version": 99})


def test_a_stored_index_of_degrees_still_opens():
    """It can't be built any more, and its rows are what the owner needs to build a right one."""
    index = knnrs.load(PINNED / "degrees.npz")
    np.testing.assert_array_equal(index.data, 90 * X[:, :2])
    with pytest.raises(ValueError, match="convert degrees"):
        index.query(index.data)


@pytest.fixture(params=["save", "pickle", "joblib"])
def round_trip(request, tmp_path):
    def run(thing):
        if request.param == "joblib":
            return joblib.load(joblib.dump(thing, tmp_path / "thing")[0], mmap_mode="r")
        if request.param == "pickle" or not isinstance(thing, knnrs.Index):
            return pickle.loads(pickle.dumps(thing))
        thing.save(tmp_path / "index")
        return knnrs.load(str(tmp_path / "index"))

    return run


@pytest.mark.parametrize("name", INDEXES)
def test_an_index_comes_back_whole(name, round_trip):
    build, queries = INDEXES[name]
    index = build()
    loaded = round_trip(index)
    assert (type(loaded), repr(loaded), loaded.params.keys()) == (
        type(index),
        repr(index),
        index.params.keys(),
    )
    assert loaded.data.dtype == index.data.dtype
    assert_same(loaded.query(queries, 4), index.query(queries, 4))
    if queries is not None:
        assert_same(grown(loaded, queries).query(None, 4), grown(index, queries).query(None, 4))


@pytest.mark.parametrize("case", CASES, ids=str)
def test_under_every_metric(case, rng, tmp_path):
    index = knnrs.build_index(case.data(rng, 300, 6), **case.options(6))
    index.save(tmp_path / "index.npz")
    assert_same(knnrs.load(tmp_path / "index.npz").query(None, 4), index.query(None, 4))


@pytest.mark.parametrize("Index", [knnrs.LSH, knnrs.KDForest])
def test_a_tuned_index_is_loaded_from_its_draws_and_not_its_seed(Index, rng, tmp_path, monkeypatch):
    rows = rng.standard_normal((200, 96))[rng.integers(200, size=20_000)]
    rows += 0.7 * rng.standard_normal(rows.shape)
    index = Index(rows, random_state=None)
    index.save(tmp_path / "index.npz")
    monkeypatch.delattr(np.random, "default_rng")
    loaded = knnrs.load(tmp_path / "index.npz")
    assert loaded.recall_ == index.recall_ < 1
    assert_same(loaded.query(rows[:300] * 1.1, 10), index.query(rows[:300] * 1.1, 10))


@pytest.mark.parametrize("name", ESTIMATORS)
def test_an_estimator_comes_back_whole(name, round_trip):
    model = fitted(name)
    loaded = round_trip(model)
    assert b"knnrs._" not in pickle.dumps(model)
    assert_same([output(name, loaded)], [output(name, model)])
    if hasattr(model, "partial_fit"):
        is_double = name in ("intervals", "grown")
        more = ESTIMATORS[name][1][:5], Y[:10].reshape(5, 2) if is_double else Y[5:10]
        assert_same(*([output(name, each.partial_fit(*more))] for each in (loaded, model)))


def test_a_cut_or_corrupt_file_is_a_value_error(tmp_path, rng):
    path, index = tmp_path / "index.npz", INDEXES["lsh"][0]()
    index.save(path)
    whole = path.read_bytes()
    for end in [0, 1, 30, *range(100, len(whole), 97), len(whole) - 1]:
        path.write_bytes(whole[:end])
        with pytest.raises(ValueError, match=r"index\.npz is not a whole knnrs index"):
            knnrs.load(path)
    refused = 0
    for place in rng.choice(len(whole), 600, replace=False):
        path.write_bytes(
            whole[:place] + bytes([whole[place] ^ 1 << place % 8]) + whole[place + 1 :]
        )
        try:
            loaded = knnrs.load(path)
        except ValueError:
            refused += 1
        else:  # A zip file has dates, and other bytes that don't matter.
            assert_same(loaded.query(Q, 3), index.query(Q, 3))
    assert refused > 400


def rewritten(path, change):
    with np.load(path) as file:
        arrays = dict(file)
    state = json.loads(arrays["index"].tobytes())
    change(state, arrays)
    np.savez(path, **{**arrays, "index": np.frombuffer(json.dumps(state).encode(), np.uint8)})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda state, _: state.update(format=3), "format 3, not 2: upgrade"),
        (lambda state, _: state.update(layers=[9]), "layers hold 9 rows"),
        (lambda state, _: state["tuned"].update(copies=7), "tuning does not fit"),
        (lambda state, _: state["tuned"].update(probes=[[5, 10**9]]), "tuning does not fit"),
        (lambda state, _: state.pop("space"), "KeyError"),
        (lambda _, arrays: arrays.update(rows=np.array([{}])), "rows.npy is damaged"),
    ],
)
def test_a_file_that_makes_no_sense_is_a_value_error(change, message, tmp_path):
    (tmp_path / "index.npz").write_bytes((PINNED / "lsh.npz").read_bytes())
    rewritten(tmp_path / "index.npz", change)
    with pytest.raises(ValueError, match=message):
        knnrs.load(tmp_path / "index.npz")


def test_other_files(tmp_path):
    with pytest.raises(FileNotFoundError):
        knnrs.load(tmp_path / "none")
    np.save(tmp_path / "one.npy", X)
    np.savez(tmp_path / "other.npz", X)
    with (
        zipfile.ZipFile(tmp_path / "huge.npz", "w") as archive,
        archive.open("index.npy", "w") as file,
    ):
        np.lib.format.write_array_header_1_0(
            file, {"descr": "|u1", "fortran_order": False, "shape": (10**15,)}
        )
    for name in ("one.npy", "other.npz", "huge.npz"):
        with pytest.raises(ValueError, match="not a whole knnrs index"):
            knnrs.load(tmp_path / name)


def test_a_failed_save_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    path = tmp_path / "index.npz"
    knnrs.KDTree(X).save(path)
    before = path.read_bytes()
    with pytest.raises(TypeError, match=r"space\.metric is <function.*use pickle"):
        knnrs.BruteForce(X, metric=lambda a, b: 0).save(path)

    def full_disk(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match=r"No space left.*index\.npz"):
        knnrs.BruteForce(Q).save(path)
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (before, [path])


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="this system has no named pipes")
def test_a_pipe_is_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(OSError, match="pipe or a device"):
        knnrs.KDTree(X).save(tmp_path / "pipe")
    assert (tmp_path / "pipe").is_fifo()


if __name__ == "__main__":
    write_pinned(Path(sys.argv[1]))
