"""Random sequences of changes and searches, against a plain NumPy model of an index."""

import io
import os
import pickle
import threading
from typing import NamedTuple

import numpy as np
import pytest
import scipy.sparse as sp
from reference import assert_same

import knnrs
from knnrs._index import INDEXES, background, merging, selection

SEEDS = range(*map(int, os.environ.get("SEEDS", "0:2").split(":")))
WIDTH = 8
# With every bucket probed, an approximate index must be exact.
EXHAUSTIVE = {"lsh": {"n_probes": 10**6}, "kd_forest": {"max_leaves": 10**6}}
KINDS = {name: (name, EXHAUSTIVE.get(name, {}), np.float32) for name in sorted(INDEXES)} | {
    "half": ("brute", {}, np.float16),
    "bytes in a tree": ("kd_tree", {}, np.int8),
    "sparse": ("brute", {}, sp.csr_array),
    "bm25": ("brute", {"metric": "bm25"}, sp.csr_array),
}
DAY = np.datetime64("2024-01-01")


class Model(NamedTuple):
    """The live rows in order of arrival. They are small whole numbers, so there are many ties."""

    X: np.ndarray
    ids: np.ndarray
    attributes: dict
    is_bm25: bool

    def kept(self, mask):
        attributes = {name: values[mask] for name, values in self.attributes.items()}
        return Model(self.X[mask], self.ids[mask], attributes, self.is_bm25)

    def added(self, X, ids, attributes):
        old = self.kept(~np.isin(self.ids, ids))
        both = {name: np.r_[old.attributes[name], attributes[name]] for name in attributes}
        return Model(np.r_[old.X, X], np.r_[old.ids, ids], both, self.is_bm25)

    def distances(self, Q):
        if not self.is_bm25 or not len(self.X):
            squares = (Q**2).sum(1)[:, None] + (self.X**2).sum(1) - 2 * Q @ self.X.T
            return np.sqrt(squares)
        # Scores tie to the bit only under one formula, which other tests check against NumPy.
        return knnrs.pairwise_distances(Q, self.X, "bm25")

    def nearest(self, table, k, passes=True):
        table = np.where(passes, table, np.inf)
        order = np.argsort(table, axis=1, kind="stable")[:, :k]
        distances, padding = np.take_along_axis(table, order, 1), [(0, 0), (0, k - order.shape[1])]
        ids = np.where(np.isinf(distances), -1, self.ids[order])
        return np.pad(distances, padding, constant_values=np.inf), np.pad(
            ids, padding, constant_values=-1
        )


def new_rows(rng, count):
    return rng.integers(6, size=(count, WIDTH)) * (rng.random((count, WIDTH)) < 0.7) * 1.0


def new_attributes(rng, count):
    return {
        "tenant": rng.choice(
            ["a", "b", "c", *"defghijklmno"], count, p=[0.5, 0.26, *[0.24 / 13] * 13]
        ),
        "customer": rng.integers(40, size=count) * (rng.random(count) < 0.6),
        "day": DAY + rng.integers(100, size=count),
    }


def random_filter(rng, index, model, count, is_own):
    """The arguments of a search, and which rows pass for each query."""
    options, passes = {}, np.ones((count, len(model.ids)), bool)
    if rng.random() < 0.4:
        mask = rng.random(len(model.ids)) < rng.choice([0.002, 0.05, 0.5, 0.95])
        mask = model.X[:, 0] > 3 if rng.random() < 0.2 else mask
        options["where"] = [mask, rng.permutation(model.ids[mask]), index.filter(mask)][
            rng.integers(3)
        ]
        passes &= mask
    values = new_attributes(rng, count)
    for relation, test in [("same", np.equal), ("other", np.not_equal), ("before", np.less)]:
        names = [
            name
            for name in values
            if rng.random() < 0.2 and (name, relation) != ("tenant", "before")
        ]
        given = {
            name: values[name][0] if count and rng.random() < 0.3 else values[name]
            for name in names
        }
        if is_own and rng.random() < 0.7:
            given, options[relation] = {name: model.attributes[name] for name in names}, names
        elif given:
            options[relation] = given
        for name, own in given.items():
            passes &= test(model.attributes[name], np.reshape(own, (-1, 1)))
    return options, passes


def check_searches(rng, index, model, convert):
    is_own = len(model.ids) < 1300 and rng.random() < 0.2
    Q = model.X if is_own else new_rows(rng, rng.choice([1, 5, 150]))
    options, passes = random_filter(rng, index, model, len(Q), is_own)
    passes &= ~np.eye(len(Q), dtype=bool) if is_own else True
    table, k, given = (
        model.distances(Q),
        int(rng.choice([1, 7, 40])),
        None if is_own else convert(Q),
    )
    expected = model.nearest(table, k, passes)
    assert_same(index.query(given, k, pad=True, **options), expected)
    if (expected[1] >= 0).all() and len(Q):
        assert_same(index.query(given, k, **options), expected)
    elif len(Q):
        with pytest.raises(ValueError, match="lower k"):
            index.query(given, k, **options)
    assert_same([index.distances(given, expected[1])], expected[:1])
    radius = np.quantile(table, 0.01, method="lower") if table.size else 1
    passes &= table <= radius
    assert_same(
        index.query(given, k, max_distance=radius, **options), model.nearest(table, k, passes)
    )
    assert_same([index.query_radius(given, radius, count_only=True, **options)], [passes.sum(1)])
    lists = index.query_radius(given, radius, **options)
    assert [own.tolist() for own in lists] == [model.ids[row].tolist() for row in passes]


def check_contents(index, model):
    def dense(rows):
        return rows.toarray() if sp.issparse(rows) else rows

    assert (len(index), index.ids.tolist()) == (len(model.ids), model.ids.tolist())
    np.testing.assert_array_equal(dense(index.data), model.X)
    np.testing.assert_array_equal(dense(index.get(model.ids[::-7])), model.X[::-7])
    for name, values in index.attributes.items():
        assert values.tolist() == model.attributes[name].tolist()


def reloaded(rng, index, path):
    way = rng.integers(4)
    if way == 0:
        return pickle.loads(pickle.dumps(index))
    if way == 1:
        index.save(file := io.BytesIO())
        return knnrs.load(file)
    index.save(path)
    return knnrs.load(path, mmap=way == 2)


class Service:
    """An index, every model that it has followed, and what some readers have seen meanwhile."""

    def __init__(self, index, model, queries):
        self.index, self.models, self.seen, self.is_done = index, [model], [], threading.Event()
        self.readers = [threading.Thread(target=self.read, args=[queries]) for _ in range(2)]

    def read(self, queries):
        while not self.is_done.wait(0.004):
            # A model is listed before the index follows it.
            first = max(len(self.models) - 2, 0)
            try:
                found = self.index.query(queries, 5, pad=True)
            except Exception as error:
                found = error
            self.seen.append((first, found, len(self.models)))


def change(rng, service, convert, arrivals, path):
    """Makes one random change, and returns the number of rows that it has added."""
    index, model, step = service.index, service.models[-1], rng.random()
    count = int(rng.choice([1, 1, 1, 3, 20, 150, 1200]))
    some = rng.permutation(model.ids)[: count if rng.random() < 0.93 else None]
    if step < 0.6:
        X, attributes = new_rows(rng, count), new_attributes(rng, count)
        ids = rng.choice(2**40, count, replace=False) + 10**6
        replaces = step < 0.25 or len(model.ids) > 3000
        if replaces:
            ids[: len(some)] = some[:count]
        are_given = replaces or step < 0.45
        ids = ids if are_given else arrivals + np.arange(count)
        service.models.append(model.added(X, ids, attributes))
        assert_same(
            [index.add(convert(X), ids if are_given else None, attributes, replaces)], [ids]
        )
        return count
    if step < 0.8:
        service.models.append(model.kept(~np.isin(model.ids, some)))
        index.remove(some)
    elif step < 0.84:
        index.compact()
    elif step < 0.94:
        service.index = reloaded(rng, index, path)
    else:
        with pytest.raises(ValueError, match="is not in the index"):
            index.remove([*some, 2**50])
        with pytest.raises(ValueError, match="NaN"):
            index.add(np.full(WIDTH, np.nan), 2**50, new_attributes(rng, 1))
    return 0


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", KINDS)
def test_an_index_follows_its_model(kind, seed, tmp_path, monkeypatch):
    # Small indexes must take the ways that large ones do.
    monkeypatch.setattr(selection, "_FEW_ROWS", 200)
    if seed % 2:
        monkeypatch.setattr(merging, "_BRIEF", 2e4)
        monkeypatch.setattr(merging, "PATIENCE", 1)
        monkeypatch.setattr(background, "PATIENCE", 0)
    rng, (algorithm, options, convert) = np.random.default_rng([seed, len(kind)]), KINDS[kind]
    arrivals = 1500 if seed % 4 else 0
    X, ids, attributes = new_rows(rng, arrivals), np.arange(arrivals), new_attributes(rng, arrivals)
    if arrivals:
        index = knnrs.build_index(convert(X), algorithm, attributes=attributes, **options)
    else:
        index = knnrs.build_index(None, algorithm, n_columns=WIDTH, **options)
    Q = new_rows(rng, 3)
    service = Service(index, Model(X, ids, attributes, kind == "bm25"), convert(Q))
    for reader in service.readers:
        reader.start()
    try:
        for _ in range(40):
            arrivals += change(rng, service, convert, arrivals, tmp_path / "index")
            check_searches(rng, service.index, service.models[-1], convert)
            check_contents(service.index, service.models[-1])
    finally:
        service.is_done.set()
        for reader in service.readers:
            reader.join()
    answers = [model.nearest(model.distances(Q), 5) for model in service.models]
    assert service.seen
    for first, found, last in service.seen:
        assert any(np.array_equal(found, answer) for answer in answers[first:last]), found
