"""Format 2, which holds what was built. `python tests/test_mapped_files.py FOLDER` pins it."""

import contextlib
import gzip
import io
import json
import os
import pickle
import sys
import types
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import test_saving
from reference import assert_same

import knnrs
from knnrs._index import storage

PINNED = Path(__file__).parent / "saved" / "format-2"
# No random generator, whose stream might change.
X = np.arange(1.0, 9601).reshape(400, 24) ** 2 * 0.618034 % 1
Q, IDS = X[:12] * 0.9, np.arange(400) * 7919 % 1009
ATTRIBUTES = {
    "text": np.array(["a", "é", None])[IDS % 3],
    "day": np.datetime64("2020-01-01") + IDS,
    "size": X[:, 0] - 0.5,
}


def changed(kind, rows, **options):
    """With ids, attributes, a removed row and two segments."""
    first, later = (
        {name: own[part] for name, own in ATTRIBUTES.items()} for part in np.s_[:395, 395:]
    )
    index = kind(rows[:395], ids=IDS[:395], attributes=first, **options)
    index.remove(IDS[3])
    index.save(io.BytesIO())
    index.add(rows[395:], IDS[395:], later)
    return index


def packed(rows):
    return np.packbits(np.tile(rows > 0.5, 8), 1)


def counts(rows):
    return sp.csr_array((rows**9 * 4).round())


INDEXES = {
    "half": (lambda: changed(knnrs.BruteForce, X.astype("f2")), Q),
    "copies": (lambda: changed(knnrs.BruteForce, (X[IDS % 150] * 99).astype("i1"), p=1), Q * 99),
    "product": (
        lambda: changed(knnrs.LSH, X.astype("f4"), metric="inner_product", n_tables=2, n_probes=2),
        Q,
    ),
    "forest": (lambda: changed(knnrs.KDForest, X.astype("f2"), n_trees=2, max_leaves=3), Q),
    "tree": (lambda: changed(knnrs.KDTree, X[:, :3].astype("f2").round(1), leaf_size=4), Q[:, :3]),
    "sphere": (lambda: changed(knnrs.BallTree, X[:, :2] * 80, metric="great_circle"), Q[:, :2]),
    "bits": (
        lambda: changed(
            knnrs.BruteForce, packed(X), metric="hamming", metric_params={"packed": True}
        ),
        packed(Q),
    ),
    "bm25": (lambda: changed(knnrs.BruteForce, counts(X), metric="bm25"), counts(Q)),
    "sparse": (lambda: changed(knnrs.BruteForce, counts(X), metric="manhattan"), counts(Q)),
}


def answers(index, queries):
    conditions = {"other": {"text": "é"}, "before": {"day": "2022-01-01", "size": 0.4}}
    return np.array([*index.query(queries, 4), *index.query(queries, 4, pad=True, **conditions)])


def write_pinned(folder):
    for name, (build, _) in INDEXES.items():
        build().save(folder / f"{name}.npz")
    (folder / "forest.pickle").write_bytes(pickle.dumps(INDEXES["forest"][0](), 4))
    found = {name: answers(build(), queries) for name, (build, queries) in INDEXES.items()}
    np.savez_compressed(folder / "answers.npz", **found)


@pytest.mark.parametrize("name", INDEXES)
@pytest.mark.parametrize("mmap", [False, True])
def test_pinned_files_still_load_and_answer(name, mmap):
    index = knnrs.load(PINNED / f"{name}.npz", mmap)
    with np.load(PINNED / "answers.npz") as expected:
        np.testing.assert_allclose(answers(index, INDEXES[name][1]), expected[name], 1e-12)
    assert_same([index.ids], [np.delete(IDS, 3)])
    for own, values in index.attributes.items():
        assert values.tolist() == np.delete(ATTRIBUTES[own], 3).tolist()


def test_a_pinned_pickle_still_loads_and_answers():
    index = pickle.loads((PINNED / "forest.pickle").read_bytes())
    assert_same([answers(index, Q)], [answers(knnrs.load(PINNED / "forest.npz"), Q)])


@pytest.mark.parametrize("name", test_saving.INDEXES)
def test_format_1_opens_under_mmap_and_is_saved_as_format_2(name, tmp_path):
    old, queries = (
        knnrs.load(test_saving.PINNED / f"{name}.npz", True),
        test_saving.INDEXES[name][1],
    )
    old.save(tmp_path / "index")
    assert_same(knnrs.load(tmp_path / "index", True).query(queries, 3), old.query(queries, 3))


@pytest.mark.parametrize("level", knnrs.simd_levels())
def test_a_file_opens_at_every_instruction_set(level, run_python):
    code = """
        from test_mapped_files import INDEXES, PINNED, answers
        for name in INDEXES.keys() - {"product", "forest"}:
            found = answers(knnrs.load(PINNED / f"{name}.npz", True), INDEXES[name][1])
            np.testing.assert_allclose(found, np.load(PINNED / "answers.npz")[name], 1e-12)
        for name in ("product", "forest"):  # These may probe slightly different buckets.
            found = answers(knnrs.load(PINNED / f"{name}.npz", True), INDEXES[name][1])
            assert np.mean(found[1] == np.load(PINNED / "answers.npz")[name][1]) > 0.9
        print(knnrs.simd_level())
    """
    assert run_python(code, KNNRS_SIMD=level) == level


@pytest.mark.parametrize("name", INDEXES)
def test_another_layout_is_built_again_from_the_rows(name, monkeypatch):
    monkeypatch.setattr(knnrs._knnrs, "LAYOUT", 0)
    index, queries = knnrs.load(PINNED / f"{name}.npz", True), INDEXES[name][1]
    distances, ids = index.query(queries, 4)
    assert_same([distances], [knnrs.load(PINNED / f"{name}.npz").distances(queries, ids)])
    assert not index._snapshot.is_on_disk


@pytest.mark.skipif(sys.platform != "linux", reason="it reads Linux's /proc")
@pytest.mark.parametrize("kind", [knnrs.BruteForce, knnrs.LSH])
def test_a_mapped_index_takes_no_memory_of_its_own_and_can_change(kind, run_python, rng, tmp_path):
    rows = np.float32(rng.standard_normal((100_000, 8)) @ rng.standard_normal((8, 128)))
    kind(rows, **{"n_probes": 2, "n_tables": 2} if kind is knnrs.LSH else {}).save(
        path := tmp_path / "index"
    )
    before = path.read_bytes()
    code = f"""
        import re
        def own():
            return int(re.search(r"RssAnon:\\s*(\\d+)", open("/proc/self/status").read())[1])
        start = own()
        index = knnrs.load({str(path)!r}, mmap=True, n_jobs=1)
        found = index.query(index.get(range(50)), 1)[1].ravel()
        index.remove(range(9000))
        index.add(index.get(range(9000, 12_000)) + 100)
        assert index.query(index.get(100_007), 1)[1] == 100_007
        print((found == range(50)).all(), index.params["n_jobs"], own() - start < 12_000)
    """
    assert run_python(code) == "True 1 True"
    assert path.read_bytes() == before


def test_a_mapped_index_outlives_its_file_and_can_be_saved_over_it(tmp_path):
    INDEXES["half"][0]().save(path := tmp_path / "index")
    index = knnrs.load(path, mmap=True)
    index.remove(IDS[0])
    index.save(path)
    again = knnrs.load(path, mmap=True)
    path.unlink()
    assert_same([answers(again, Q)], [answers(index, Q)])


def test_file_objects(tmp_path):
    index, path = INDEXES["tree"][0](), tmp_path / "index"
    with open(path, "wb") as file:
        file.write(b"odd")
        index.save(file)
    pieces = []
    index.save(types.SimpleNamespace(write=pieces.append))
    with gzip.open(tmp_path / "packed", "wb") as file:
        index.save(file)
    stream = types.SimpleNamespace(read=lambda: b"".join(pieces))
    with open(path, "rb") as file, gzip.open(tmp_path / "packed") as unpacked:
        for loaded in (
            knnrs.load(file),
            knnrs.load(file, True),
            knnrs.load(stream),
            knnrs.load(unpacked),
        ):
            assert_same([answers(loaded, Q[:, :3])], [answers(index, Q[:, :3])])
        with pytest.raises(TypeError, match="mmap=True needs a path"):
            knnrs.load(unpacked, mmap=True)
    with pytest.raises(TypeError, match="binary mode"):
        index.save(io.StringIO())


@pytest.mark.parametrize("algorithm", ["brute", "kd_tree", "lsh", "kd_forest"])
def test_a_removed_row_is_in_no_file(algorithm):
    options = {"lsh": {"n_probes": 1}, "kd_forest": {"max_leaves": 1}}.get(algorithm, {})
    ids, names = IDS + 0x1234_5678_9A00, {"name": [f"person {one}." for one in IDS]}
    index = knnrs.build_index(X, algorithm, ids=ids, attributes=names, **options)
    traces = [X[5, 1].tobytes(), ids[5].tobytes(), names["name"][5].encode()]
    for is_there in (True, False):
        index.save(file := io.BytesIO())
        for stored in (file.getvalue(), pickle.dumps(index)):
            assert [trace in stored for trace in traces] == [is_there] * 3
        index.remove(ids[5:6][: int(is_there)])


def test_a_removed_category_is_in_no_file():
    frame = pd.DataFrame({"who": ["secret", "b", None, "c"], "x": [0, 1, 2, 3]})
    index = knnrs.BruteForce(frame, metric="gower")
    index.remove(0)
    assert b"secret" not in pickle.dumps(index)
    assert_same(
        index.query(frame, 3),
        knnrs.BruteForce(frame[1:], metric="gower", ids=[1, 2, 3]).query(frame, 3),
    )


@pytest.mark.parametrize("name", ["half", "tree", "product"])
def test_rows_that_were_edited_by_hand_are_searched_as_they_are(name, tmp_path):
    INDEXES[name][0]().save(path := tmp_path / "index.npz")

    def edit(_, arrays):
        arrays["segments.0.rows"][7] = 50

    test_saving.rewritten(path, edit)
    for mmap in (False, True):
        index = knnrs.load(path, mmap)
        assert index.query(np.full(index.shape[1], 50))[1] == index.ids[7]


@pytest.mark.parametrize("name", ["half", "bm25"])
def test_a_cut_or_corrupt_file_is_refused_when_it_is_mapped(name, tmp_path, rng):
    whole, path, queries = (
        (PINNED / f"{name}.npz").read_bytes(),
        tmp_path / "index",
        INDEXES[name][1],
    )
    expected = answers(knnrs.load(PINNED / f"{name}.npz"), queries)
    for place in [0, *rng.choice(len(whole), 150)]:
        for spoilt in (
            whole[:place],
            whole[:place] + bytes([whole[place] ^ 4]) + whole[place + 1 :],
        ):
            path.unlink(missing_ok=True)
            path.write_bytes(spoilt)
            try:
                index = knnrs.load(path, mmap=True)
            except ValueError:
                continue
            assert len(spoilt) == len(whole)
            assert_same([answers(index, queries)], [expected])


@pytest.mark.parametrize("seed", range(*map(int, os.getenv("SEEDS", "0:600").split(":"))))
def test_a_forged_file_can_spoil_an_answer_and_nothing_else(seed):
    """Its checksums are right, so this is also what damage does where a mapped load checks none."""
    from test_properties import spoil

    rng, name = np.random.default_rng(seed), list(INDEXES)[seed % len(INDEXES)]
    with np.load(PINNED / f"{name}.npz") as file:
        arrays = {key: file[key] for key in file if key != "seal"}
    for key in rng.choice(list(arrays)[1:], rng.integers(1, 4)):
        data, way = arrays[key].reshape(-1).view(np.uint8), rng.random()
        if way < 0.15:
            arrays[key] = arrays[key][: rng.integers(len(arrays[key]) + 1) // 4 * 4]
        elif len(data):
            places = rng.integers(len(data), size=rng.choice([1, 5, len(data)]))
            data[places] = (
                rng.choice([0, 1, 127, 255]) if way < 0.6 else rng.integers(256, size=len(places))
            )
    if rng.random() < 0.25:
        text = json.dumps(spoil(json.loads(arrays["index"].tobytes()), rng))
        arrays["index"] = np.frombuffer(text.encode(), np.uint8)
    storage._write_archive(arrays, file := io.BytesIO())
    try:
        index, queries = knnrs.load(file), INDEXES[name][1]
    except ValueError as error:
        assert "not a whole knnrs index" in str(error)  # noqa: PT017
        return
    ids = index.ids
    for use in [
        lambda: np.isin(index.query(None, 20, pad=True)[1], [-1, *ids]).all(),
        lambda: np.isin(
            index.query(queries[:1], 3, pad=True, where=ids % 2 == 0)[1], [-1, *ids]
        ).all(),
        lambda: index.query_radius(queries, 0.9, count_only=True).min() >= 0,
        lambda: index.data.shape == index.shape,
        lambda: (
            index.add(
                index.data[:20],
                5000 + np.arange(20),
                {name: own[:20] for name, own in ATTRIBUTES.items()},
            ).size
            == 20
        ),
        lambda: index.compact() is None,
    ]:
        with contextlib.suppress(ValueError, TypeError):
            assert use()


if __name__ == "__main__":
    write_pinned(Path(sys.argv[1]))
