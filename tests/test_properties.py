"""Seeded random cases. `SEEDS=0:20000 pytest tests/test_properties.py` is a long fuzz."""

import json
import os
import pickle

import numpy as np
import pytest
import reference
import scipy.sparse as sp
from hard_data import KINDS
from metric_cases import CASES, Case, numbers
from reference import assert_same, nearest
from test_saving import INDEXES

import knnrs

each_seed = pytest.mark.parametrize(
    "seed", range(*map(int, os.getenv("SEEDS", "0:250").split(":")))
)
NORMS = [
    Case(
        name,
        numbers,
        lambda Q, X, name=name, p=2: reference.distances(Q, X, name, p),
        extra=extra,
        atol=1e-15,
    )
    for name, extra in [
        ("euclidean", {}),
        ("manhattan", {}),
        ("chebyshev", {}),
        ("cosine", {}),
        ("minkowski", {"p": 2.5}),
    ]
]


def strided(X):
    wide = np.zeros((2 * len(X), 2 * X.shape[1]), X.dtype)
    wide[::2, ::-2] = X
    return wide[::2, ::-2]


def unaligned(X):
    copy = np.frombuffer(bytes(1) + X.tobytes(), X.dtype, offset=1)
    return copy.reshape(X.shape)


LAYOUTS = [np.ascontiguousarray, np.asfortranarray, strided, unaligned, np.ndarray.tolist]
LAYOUTS.append(lambda X: X.astype(X.dtype.newbyteorder()))


def pick(rng, options):
    return options[rng.integers(len(options))]


def size(rng, most):
    """Small ones as often as large."""
    return int(most ** rng.random())


def draw_rows(rng, case, n, d):
    X = case.data(rng, n, d)
    if case.data is numbers and rng.random() < 0.7:
        X = pick(rng, list(KINDS.values()))(rng, n, d)
    dtype = np.dtype(pick(rng, ["f8", "f8", "f4", "f2", "i8", "i2", "u1", "?"]))
    if dtype.kind != "f":
        X = np.abs(np.nan_to_num(3.0 * X)) % 200 // (150 if dtype.kind == "b" else 1)
    return np.clip(X, -6e4, 6e4).astype(dtype) if dtype == "f2" else X.astype(dtype)


@each_seed
def test_any_exact_index_metric_type_and_layout(seed):
    rng = np.random.default_rng(seed)
    case, n, m, d = pick(rng, CASES + 4 * NORMS), size(rng, 6000), size(rng, 200), 1 + size(rng, 90)
    X, Q = np.split(draw_rows(rng, case, n + m, d), [n])
    Q[::3] = X[rng.integers(n, size=len(Q[::3]))]
    options, layout = case.options(d), pick(rng, LAYOUTS)
    table = knnrs.pairwise_distances(Q.astype(float), X.astype(float), **options)
    if case in NORMS:
        np.testing.assert_allclose(table[:4], case.distances(Q[:4], X), 1e-11, case.atol)
    kinds = [knnrs.BruteForce, knnrs.BallTree]
    if case.metric in knnrs.KDTree.valid_metrics and case.extra.get("p", 1) >= 1:
        kinds += [lambda X, **options: knnrs.KDTree(X, size(rng, 200), **options)] * 2
    # Gower's distance reads booleans as categories, which differ from numbers where constant.
    form = layout if case.metric != "gower" else lambda X: layout(X.astype(float))
    first, *later = np.split(X, np.unique(rng.integers(max(n - n // 4, 1), n + 1, rng.integers(3))))
    index = pick(rng, kinds)(form(first), n_jobs=pick(rng, [1, 2, 3]), **options)
    for rows in later:
        index.add(form(rows) if len(rows) else rows)
    index = pickle.loads(pickle.dumps(index)) if rng.random() < 0.2 else index
    assert_same(index.query(form(Q), k := size(rng, n + 0.99)), nearest(table, k))
    radii = np.nan_to_num(table[np.arange(m), rng.integers(n, size=m)])
    found, distances = index.query_radius(form(Q), radii, True, sort_results=True)
    inside = np.where(table <= radii[:, None], table, np.nan)
    for rows, own, expected in zip(found, distances, inside, strict=True):
        assert_same(
            [own, rows], [part[0] for part in nearest(expected[None], np.isfinite(expected).sum())]
        )


@each_seed
def test_any_approximate_index_gives_k_rows_with_true_distances(seed):
    rng = np.random.default_rng(seed)
    cases = [case for case in CASES + NORMS if case.metric in knnrs.VALID_METRICS["kd_forest"]]
    case = pick(rng, [case for case in cases if case.extra.get("p", 1) in (1, 2, np.inf)])
    n, d = 1 + size(rng, 1500), 1 + size(rng, 40)
    X, Q = np.split(draw_rows(rng, case, n + 20, d), [n])
    Index, own = pick(rng, [(knnrs.LSH, "n_probes"), (knnrs.KDForest, "max_leaves")])
    index = Index(X, k=size(rng, 30), **{own: size(rng, 9)}, **case.options(d))
    distances, rows = index.query(Q, k := size(rng, n + 0.99))
    table = knnrs.pairwise_distances(Q, X, **case.options(d))
    assert_same([distances], [np.take_along_axis(table, rows, axis=1)])
    assert all(len(set(own)) == k for own in rows.tolist())
    assert np.all(np.diff(distances) >= 0)


@each_seed
def test_any_sparse_rows_with_any_weights(seed):
    rng = np.random.default_rng(seed)
    metric = pick(rng, sorted({*knnrs.VALID_METRICS_SPARSE["brute"]} - {"precomputed"}))
    n, d, stored = size(rng, 80_000), size(rng, 3000), size(rng, 100_000)
    values = rng.integers(3, size=stored) if rng.random() < 0.5 else rng.standard_normal(stored)
    places = rng.integers(n + 9, size=stored), rng.zipf(1.2, stored) % d
    X = sp.csr_array((np.abs(values) if metric == "bm25" else values, places), (n + 9, d))
    weights = np.r_[1, rng.random(n - 1) < pick(rng, [0.1, 0.9, 1])]
    model = knnrs.KNeighborsRegressor(metric=metric).fit(X[:n], np.zeros(n), weights)
    table = np.where(weights > 0, knnrs.pairwise_distances(X[n:], X[:n], metric), np.inf)
    assert_same(model.kneighbors(X[n:], k := size(rng, weights.sum() + 0.99)), nearest(table, k))


@each_seed
def test_a_spoilt_sparse_matrix_is_refused_or_means_what_it_says(seed):
    rng = np.random.default_rng(seed)
    X = sp.csr_array(rng.poisson(0.7, (6, 5)) + np.eye(6, 5)).asformat(
        pick(rng, ["csr", "csc", "bsr"])
    )
    part = pick(rng, ["indices", "indptr", "data"])
    array = getattr(X, part)
    if rng.random() < 0.3:
        setattr(X, part, array[: rng.integers(len(array))])
    else:
        array[rng.integers(len(array))] = pick(rng, [-1, 0, 1, 4, 5, 6, 2**31 - 1, -(2**31)])
    try:
        found = knnrs.pairwise_distances(X, metric="manhattan")
    except ValueError as error:
        assert "malformed" in str(error)  # noqa: PT017
    else:
        np.testing.assert_allclose(
            found, reference.distances(X.toarray(), X.toarray(), "manhattan")
        )


def spoil(value, rng):
    """Changes one leaf or branch of a tree of JSON values."""
    keys = (
        list(value)
        if isinstance(value, dict)
        else range(len(value))
        if isinstance(value, list)
        else ()
    )
    if not keys or rng.random() < 0.1:
        return pick(
            rng,
            [None, 0, 1, -1, 2.5, 10**18, 10**30, np.nan, np.inf, "", "lsh", [], {}, [[1]], True],
        )
    key = pick(rng, keys)
    value[key] = spoil(value[key], rng)
    return value


@each_seed
def test_a_spoilt_file_is_refused_or_gives_a_working_index(seed, tmp_path):
    rng, path = np.random.default_rng(seed), tmp_path / "index.npz"
    pick(rng, list(INDEXES.values()))[0]().save(path)
    with np.load(path) as file:
        arrays = dict(file)
    state, name = json.loads(arrays.pop("index").tobytes()), pick(rng, list(arrays))
    array = arrays[name]
    if rng.random() < 0.5:
        state = spoil(state, rng)
    elif rng.random() < 0.5 and array.size:
        array.flat[rng.integers(array.size)] = pick(
            rng, [0, 77, *[np.nan, np.inf, -1e30] * (array.dtype.kind == "f")]
        )
    else:
        arrays[name] = pick(
            rng,
            [array[:-1], array[..., :-1], array[:0], array[None], array.T, array.sum(), array > 0],
        )
    np.savez(path, index=np.frombuffer(json.dumps(state).encode(), np.uint8), **arrays)
    try:
        index = knnrs.load(path)
    except ValueError as error:
        assert "not a whole knnrs index" in str(error)  # noqa: PT017
    else:
        if index.params["metric"] == "precomputed":  # A graph may have lost its entries.
            rows = np.concatenate([[0], *index.query_radius(None, 1)])
        else:
            rows = index.query(None, 2)[1].reshape(len(index), 2)
        assert 0 <= rows.min() <= rows.max() < len(index)
