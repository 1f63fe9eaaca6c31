"""Merges that no call can afford happen behind the calls, and keep the index like a fresh one."""

import gc
import threading
import time
import weakref

import numpy as np
import pytest
import scipy.sparse as sp
from reference import assert_same

import knnrs
from knnrs._index import background, merging


def wait_until(is_so):
    deadline = time.monotonic() + 60
    while not is_so():
        assert time.monotonic() < deadline
        time.sleep(0.005)


@pytest.fixture
def gate(monkeypatch):
    """Nothing is affordable, and a merge in the background waits until the gate is set."""
    event, merged = threading.Event(), background.merged
    monkeypatch.setattr(merging.Merge, "is_affordable", lambda *_: False)
    monkeypatch.setattr(background, "merged", lambda *given: event.wait() and merged(*given))
    yield event
    event.set()


def test_calls_go_on_during_a_merge_and_none_is_lost(Index, gate, rng):
    X, ids = rng.random((3300, 3)), rng.permutation(3300)
    index = Index(X[:3000], ids=ids[:3000], attributes={"n": ids[:3000] % 5})
    index.remove(ids[:1000])
    merge = index._merging
    index.add(X[3000:], ids[3000:], {"n": ids[3000:] % 5})
    index.remove(ids[[1000, 3000]])
    index.add(X[1000], ids[1000], {"n": ids[1000] % 5})
    before = index.query(X, 3, same={"n": ids % 5})
    assert merge.is_alive()
    gate.set()
    merge.join()
    assert (index._snapshot.core.sizes[0], index._snapshot.n_removed) == (2000, 2)
    assert_same(index.query(X, 3, same={"n": ids % 5}), before)
    assert_same([index.get(np.delete(ids[1000:], 2000))], [np.delete(X[1000:], 2000, 0)])


def test_a_merge_does_not_keep_its_index_alive(gate, rng):
    index = knnrs.KDTree(rng.random((20_000, 3)))
    index.remove(range(5000))
    reference, merge = weakref.ref(index), index._merging
    del index
    gc.collect()
    wait_until(lambda: reference() is None)
    gate.set()
    merge.join()


def test_an_idle_tree_becomes_one_segment(rng):
    index = knnrs.KDTree(rng.random((20_000, 3)))
    index.add([2, 2, 2])
    index.remove(7)
    wait_until(lambda: index._snapshot.core.sizes == [20_000])
    assert index.query([2, 2, 2])[1] == 20_000


def test_a_program_ends_and_forks_during_a_merge(run_python):
    code = """
        import os, warnings
        warnings.simplefilter("ignore")
        index = knnrs.KDTree(np.random.default_rng(0).random((1_000_000, 3)))
        for start in range(0, 64_000, 1000):
            index.remove(range(start, start + 1000))
        assert index._merging.is_alive()
        if hasattr(os, "fork"):
            if not os.fork():
                index.add([2, 2, 2])
                index.compact()
                os._exit(int(index.query([2, 2, 2])[1][0] != 1_000_000))
            assert os.wait()[1] == 0
        index.add([2, 2, 2])
        print(len(index))
    """
    assert run_python(code) == "936001"


@pytest.mark.parametrize("kind", [knnrs.LSH, knnrs.KDForest])
@pytest.mark.parametrize("metric", ["euclidean", "inner_product"])
def test_the_recall_holds_while_the_rows_are_replaced_by_other_topics(kind, metric, rng):
    mixing, centres = rng.standard_normal((16, 96)), rng.standard_normal((80, 16))

    def draw(count, topics):
        return np.float32(
            (centres[rng.choice(topics, count)] + rng.normal(size=(count, 16))) @ mixing
        )

    index, drifts = kind(draw(24_000, range(40)), metric=metric), []
    for start in range(0, 24_000, 3000):
        index.add(
            draw(3000, range(40, 80) if start else range(40)),
            range(start, start + 3000),
            replace=True,
        )
        wait_until(lambda: not index._running())
        # Queries like all the rows, the first of them on the new topics.
        Q = np.r_[draw(start // 8, range(40, 80)), draw(3000 - start // 8, range(40))]
        truth = knnrs.BruteForce(index.data, metric=metric).query(Q, 10)[0][:, -1:]
        hits = index.query(Q, 10)[0] <= truth
        assert 0.89 <= hits.mean() < 0.999, start
        if start == 3000:
            fresh = kind(index.data, metric=metric).query(Q, 10)[0] <= truth
            assert hits[:375].mean() >= fresh[:375].mean() - 0.02
        assert (index._snapshot.core.sizes, index._snapshot.n_removed) == ([24_000], 0)
        drifts.append(index._snapshot.drift)
    assert max(drifts) > 0  # Some merges have only filled the buckets.
    index.compact()
    fresh = kind(index.data, ids=index.ids, metric=metric)
    assert_same(index.query(Q, 10), fresh.query(Q, 10))


def test_bm25_follows_its_documents_and_vocabulary_without_a_rebuild(rng, monkeypatch):
    # Later documents are longer, and have new words.
    counts = rng.poisson(np.linspace(0.02, 0.3, 4400)[:, None], (4400, 90))
    counts[:4000, 60:], Q = 0, sp.csr_array(rng.poisson(0.06, (60, 90)))
    index = knnrs.BruteForce(sp.csr_array(counts[:4000, :60]), metric="bm25")
    built, build = [], knnrs._knnrs.flat_index
    with monkeypatch.context() as patch:
        patch.setattr(
            knnrs._knnrs, "flat_index", lambda X, *a: built.append(len(X)) or build(X, *a)
        )
        for row in counts[4000:]:
            index.add(sp.csr_array(row[None, : max(60, np.flatnonzero(row)[-1] + 1)]))
        index.remove(range(100))
    assert max(built) <= 400
    fresh = knnrs.BruteForce(sp.csr_array(counts[100:]), ids=range(100, 4400), metric="bm25")
    assert_same(index.query(Q, 20), fresh.query(Q, 20))
    assert_same(index.query(Q[:, :60], 20), fresh.query(Q * (np.arange(90) < 60), 20))
    assert_same(index.query(None, 2), fresh.query(None, 2))
    with pytest.raises(ValueError, match="59 columns"):
        index.query(Q[:, :59])
