"""float16, int8 and packed bits are stored as they came, and give the answers of float64."""

import numpy as np
import pytest
from metric_cases import CASES
from reference import assert_same
from scipy.spatial.distance import cdist

import knnrs
from knnrs._index import INDEXES

PACKED = {"metric_params": {"packed": True}}


def rows(dtype, rng, shape=(1500, 20)):
    if dtype == "int8":
        return rng.integers(-128, 128, shape, dtype)
    X = (rng.standard_normal(shape) * 10.0 ** rng.integers(-7, 3, shape)).astype(dtype)
    X[:2, 0] = 65504, -65504
    return X


@pytest.mark.parametrize("algorithm", sorted(INDEXES))
@pytest.mark.parametrize("dtype", ["float16", "int8"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
def test_a_narrow_type_is_kept(algorithm, dtype, metric, rng, tmp_path):
    X, Q = np.split(rows(dtype, rng), [1400])
    index = knnrs.build_index(np.asfortranarray(X[:1300]), algorithm, metric=metric)
    index.add(X[1300:].astype(float))
    index.save(tmp_path / "index")
    for own in (index, knnrs.load(tmp_path / "index", mmap=True)):
        assert_same([own.data, own.get([9, 1399])], [X, X[[9, 1399]]])
        assert_same(
            own.query(Q, 5), knnrs.BruteForce(X * np.ones(1), metric=metric).query(Q.tolist(), 5)
        )


@pytest.mark.parametrize("case", CASES, ids=str)
def test_float16_under_every_metric(case, rng):
    X, options = case.data(rng, 1500, 7).astype(np.float16), case.options(7)
    found, expected = (
        knnrs.BruteForce(own, **options).query(own[:50], 4) for own in (X, X * np.ones(1))
    )
    assert_same(found, expected)


def test_a_type_widens_only_as_far_as_it_must(Index):
    index = Index(np.int8([[-128]]))
    for row, dtype in [([[7.0]], "i1"), (np.uint8([[200]]), "f2"), (np.float32([[0.1]]), "f4")]:
        index.add(row)
        assert index.data.dtype == dtype
    assert index.data.ravel().tolist() == [-128, 7, 200, np.float32(0.1)]
    with pytest.raises(ValueError, match="infinity at row 1"):
        Index(np.float16([[1], [np.inf]]))


@pytest.mark.parametrize("metric", ["hamming", "jaccard", "yule"])
@pytest.mark.parametrize("width", [1, 7, 48])
def test_packed_bits(metric, width, rng, tmp_path):
    bits = rng.random((2030, 8 * width)) < 0.4
    X, Q = np.split(np.packbits(bits, 1), [2000])
    index = knnrs.build_index(X[:1900], metric=metric, **PACKED)
    index.add(X[1900:].tolist())
    index.save(tmp_path / "index")
    table = np.nan_to_num(cdist(bits[2000:], bits[:2000], metric))
    order = np.argsort(table, kind="stable")[:, :9]
    for own in (index, knnrs.load(tmp_path / "index")):
        assert_same([own.data, own.query(Q, 9)[1]], [X, order])
        np.testing.assert_allclose(own.distances(Q, own.ids), table, 1e-15)


def test_packed_bits_in_lsh_and_an_estimator(rng):
    X = rng.integers(256, size=(500, 8), dtype=np.uint8)
    expected = knnrs.BruteForce(np.unpackbits(X, 1), metric="hamming").query(None, 5)
    assert_same(knnrs.LSH(X, metric="hamming", **PACKED).query(None, 5), expected)
    assert_same(knnrs.NearestNeighbors(metric="hamming", **PACKED).fit(X).kneighbors(), expected)
    for bad in ([[0.5]], [[256]], np.int8([[-1]]), [[True]], [[np.nan]]):
        with pytest.raises(ValueError, match="bytes from 0 to 255"):
            knnrs.BruteForce([[1]], metric="hamming", **PACKED).query(bad)
