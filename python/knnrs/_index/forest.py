"""The randomised k-d forest."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .. import _knnrs
from .._input import Array, Floats, optional_counts
from .._metrics import DEFAULT_METRIC, Capabilities, Space
from .approximate import ApproximateIndex, Built, PartitionBuilder
from .draws import CHOICES, as_map, bucket_target, principal_components, rotation, table_count


class ForestBuilder(PartitionBuilder):
    name = "kd_forest"

    @staticmethod
    def takes(metric: Capabilities) -> bool:
        return metric.suits_buckets and not metric.counts_mismatches

    def draw(self, space: Space, rows: Array, sample: Floats, rng: Any) -> dict[str, Any]:
        n_trees = self.params["n_trees"]
        trees = table_count(n_trees or CHOICES, "n_trees", rows)
        storage = "all" if n_trees else "nearest"
        # Trees that each hold every row spend their few splits best on few components.
        reduction = principal_components(sample, 16 if n_trees else 48, rng)
        return {
            "storage": storage,
            "reduction": reduction,
            "rotations": np.array([rotation(rng, len(reduction[1]))[:16] for _ in range(trees)]),
            "leaf_size": int(1.4 * len(rows) / bucket_target(len(rows), storage)) + 1,
        }

    def given_probes(self, draws: Mapping[str, Any]) -> int | None:
        return optional_counts(max_leaves=self.params["max_leaves"])["max_leaves"]

    def partition(self, draws: Any, training: dict[str, Any]) -> Built:
        rotations = [as_map([weights, np.zeros(len(weights))]) for weights in draws["rotations"]]
        trees = as_map(draws["reduction"]), rotations, draws["leaf_size"]
        return _knnrs.forest_index(training, trees, self.options)


class KDForest(ApproximateIndex, builder=ForestBuilder):
    """Approximate search in several median-split trees, tuned to a recall.

    Each tree splits a random rotation of the data's leading principal components. A query visits
    its own leaves, then the leaves of all trees in one order, nearest centre first.

    Parameters
    ----------
    X : array-like of shape (n, d)
    metric, p, metric_params, ids, attributes, n_columns, dtype, n_jobs, verbose
        As for `BruteForce`, but one of `VALID_METRICS["kd_forest"]`, with `p` 1, 2 or infinite.
    recall : float, default=0.9
        The share of returned rows that should be no farther than the true k-th distance. On
        queries drawn like the rows it is at least this less 0.01, whatever `k` they ask for.
    k : int, default=10
        The number of neighbours to choose the cheapest setting for.
    n_trees : int, optional
        Given, each tree holds every row. By default there are 16, and a row is stored in the one or
        two of its leaves whose centres are nearest.
    max_leaves : int, optional
        The leaves to visit, in all trees together. Given, it is obeyed whatever the recall.
    random_state : int, numpy generator or None, default=0

    Attributes
    ----------
    recall_ : float
        As measured on a sample of the rows, for `k`. It is 1 where exact search is cheaper and is
        used instead, which the `repr` shows.
    n_trees_, max_leaves_ : int
        As given or tuned. `max_leaves_` is 0 under exact search.

    Examples
    --------
    >>> import knnrs
    >>> knnrs.KDForest([[0, 0], [3, 4], [1, 0]])
    KDForest(3 rows, 2 columns, metric='euclidean', exact search)
    """

    def __init__(
        self,
        X: Any,
        *,
        metric: Any = DEFAULT_METRIC,
        p: float = 2,
        metric_params: Mapping[str, Any] | None = None,
        recall: float = 0.9,
        k: int = 10,
        n_trees: int | None = None,
        max_leaves: int | None = None,
        random_state: Any = 0,
        ids: Any = None,
        attributes: Any = None,
        n_columns: int | None = None,
        dtype: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        counts = optional_counts(n_trees=n_trees, max_leaves=max_leaves)
        builder = ForestBuilder(
            recall=recall, k=k, random_state=random_state, n_jobs=n_jobs, verbose=verbose, **counts
        )
        space, rows = self._training(builder, X, metric, p, metric_params, empty=(n_columns, dtype))
        self._build(builder, space, rows, ids, attributes)

    @property
    def n_trees_(self) -> int:
        return self._tables_in_use("rotations")

    @property
    def max_leaves_(self) -> int:
        return self._probes

    def _setting(self) -> str:
        return f"n_trees={self.n_trees_}, max_leaves={self.max_leaves_}"
