"""Locality-sensitive hashing."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from .. import _knnrs
from .._input import Array, Floats, Integers, as_real, optional_counts
from .._metrics import DEFAULT_METRIC, Space
from .approximate import ApproximateIndex, Built, PartitionBuilder
from .draws import CHOICES, bucket_target, table_count
from .hash_families import FAMILIES, MOST_HASHES, Draws, default_width, draw, hashes_needed


def _numbers(values: Any, name: str, shape: tuple[int | None, ...]) -> Floats:
    array = np.array(values, np.float64)
    axes = list(zip(shape, ("n_tables", "n_hashes", "d"), strict=False))
    fits = array.shape == tuple(want or n for want, n in zip(shape, array.shape, strict=False))
    if not (fits and array.ndim == len(shape) and array.size and np.isfinite(array).all()):
        wanted = ", ".join(str(n or axis) for n, axis in axes)
        raise ValueError(f"{name} must be finite and of shape ({wanted}), not {array.shape}")
    return array


def _family(family: Any, metric: str, is_stable: bool, is_given: bool) -> str:
    """`is_stable`: a width or offsets were given. `is_given`: projections were."""
    if family == "auto":
        usual = "hyperplane" if is_given else "cross_polytope"
        family = "pstable" if is_stable else "coordinate" if metric == "hamming" else usual
    if family not in FAMILIES:
        raise ValueError(f"unknown family {family!r}: use 'auto' or one of {FAMILIES}")
    if metric == "hamming" and family != "coordinate":
        raise ValueError(f"family={family!r} can't hash categories: use family='coordinate'")
    if family == "cross_polytope" and is_given:
        raise ValueError("family='cross_polytope' draws its own rotations: leave out projections")
    return str(family)


class HashBuilder(PartitionBuilder):
    name = "lsh"

    def draw(self, space: Space, rows: Array, sample: Floats, rng: Any) -> dict[str, Any]:
        params = self.params
        is_given, has_width = params["projections"] is not None, params["width"] is not None
        is_stable = has_width or params["offsets"] is not None
        family = _family(params["family"], space.spec.name, is_stable, is_given)
        if has_width and family != "pstable":
            raise ValueError(f"width belongs to family='pstable', not to {family!r}: leave one out")
        storage = "nearest"
        if is_given or params["n_tables"] or params["n_probes"]:
            storage = "all"
        elif params["n_hashes"] or family == "coordinate" or has_width:
            storage = "first"
        if is_given:
            return {"storage": storage, **self._given(space, family, rows)._asdict()}
        if (params["n_hashes"] or 0) > MOST_HASHES:
            raise ValueError(f"n_hashes = {params['n_hashes']}, but the limit is {MOST_HASHES}")
        buckets, tables = bucket_target(len(rows), storage), CHOICES
        if storage != "nearest":
            tables = table_count(params["n_tables"], "n_tables", rows)
        metric = "manhattan" if space.spec.p == 1 else space.spec.name
        shape = tables, params["n_hashes"], buckets
        draws = draw(family, metric, sample, rng, shape, params["width"])
        if params["n_hashes"] is None and family != "cross_polytope":
            plain = _knnrs.Metric("euclidean", sample.shape[1])
            tried = draws.first(1).core().hash(sample, plain, self.options)
            draws = draws.first(tables, hashes_needed(tried[:, 0], buckets))
        return {"storage": storage, **draws._asdict()}

    def _given(self, space: Space, family: str, rows: Array) -> Draws:
        params, spec = self.params, space.spec
        weights, offsets = params["projections"], params["offsets"]
        shifts = np.zeros(weights.shape[:2]) if offsets is None else offsets
        table_count(len(weights), "n_tables", rows)
        is_angular = spec.name == "cosine" and family == "hyperplane" and not shifts.any()
        if not ((spec.traits.compares_rows and not spec.params) or is_angular):
            raise ValueError(
                f"hashes of the raw rows don't suit metric={spec.given['metric']!r}, unless they "
                "are hyperplanes through the origin under 'cosine': leave out projections"
            )
        width = params["width"] or default_width(rows[:512].astype(np.float64), weights)
        return Draws(family, None, weights[:, :, None], shifts[:, :, None], width)

    def given_probes(self, draws: Mapping[str, Any]) -> int | None:
        probes = self.params["n_probes"]
        return None if probes is None else int(min(probes * len(draws["weights"]), 2**32))

    def partition(self, draws: Any, training: dict[str, Any]) -> Built:
        return Draws.of(draws).core().build(training, self.options)


class LSH(ApproximateIndex, builder=HashBuilder):
    """Approximate search by multi-table, multi-probe hashing, tuned to a recall.

    A query probes its own buckets, then the buckets of all tables in one order, nearest centre
    first. Their rows are united, and ranked by true distance. With the options below left alone, a
    row is hashed in 16 tables, and stored in the one or two buckets whose centres are nearest.

    Parameters
    ----------
    X : array-like of shape (n, d)
    metric, p, metric_params, recall, k, random_state
        As for `KDForest`, and "hamming" too.
    ids, attributes, n_columns, dtype, n_jobs, verbose
        As for `BruteForce`.
    family : str, default="auto"
        - "hyperplane": 1 where `r·x + b >= 0`, and otherwise 0
        - "pstable": `floor((r·x + b) / width)`, with Gaussian r, or Cauchy for "manhattan"
        - "coordinate": the value of one column, for categories
        - "cross_polytope": the nearest signed axis after a random rotation

        "auto" takes "coordinate" for "hamming", and otherwise "cross_polytope". A family is drawn
        on the leading principal components unless `n_hashes` or `width` is given.
    n_tables : int, optional
    n_hashes : int, optional
        Hashes that make up a table's key.
    width : float, optional
        Of a "pstable" slab.
    n_probes : int, optional
        Buckets to probe for each table. Given, it is obeyed whatever the recall.
    projections : array-like of shape (n_tables, n_hashes, d), optional
        Your own r, which apply to the raw rows.
    offsets : array-like of shape (n_tables, n_hashes), optional
        Your own b. They are 0 if only `projections` are given.

    Attributes
    ----------
    recall_ : float
        As for `KDForest`.
    family_, n_tables_, n_hashes_, n_probes_
        As given or tuned. `n_probes_` may be fractional, and is 0 under exact search.

    Examples
    --------
    >>> import knnrs
    >>> index = knnrs.LSH([[1, 2], [3, -4]], projections=[[[0, 1]]])
    >>> index.hash([[5, 5], [5, -5]]).ravel()
    array([1, 0])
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
        family: str = "auto",
        n_tables: int | None = None,
        n_hashes: int | None = None,
        width: float | None = None,
        n_probes: int | None = None,
        projections: Any = None,
        offsets: Any = None,
        random_state: Any = 0,
        ids: Any = None,
        attributes: Any = None,
        n_columns: int | None = None,
        dtype: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        own: dict[str, Any] = optional_counts(
            n_tables=n_tables, n_hashes=n_hashes, n_probes=n_probes
        )
        if width is not None and not 0 < as_real(width, "width") < math.inf:
            raise ValueError(f"width must be a finite number above 0, not {width}")
        own.update(family=family, width=width, n_jobs=n_jobs, verbose=verbose)
        builder = HashBuilder(recall=recall, k=k, random_state=random_state, **own)
        space, rows = self._training(builder, X, metric, p, metric_params, empty=(n_columns, dtype))
        if projections is None and offsets is not None:
            raise ValueError("offsets go with projections: give both, or neither")
        if projections is not None:
            projections = _numbers(projections, "projections", (n_tables, n_hashes, rows.shape[1]))
        if offsets is not None:
            offsets = _numbers(offsets, "offsets", projections.shape[:2])
        builder.params.update(projections=projections, offsets=offsets)
        self._build(builder, space, rows, ids, attributes)

    @property
    def family_(self) -> str:
        return str(self._details.draws["family"])

    @property
    def n_tables_(self) -> int:
        return self._tables_in_use("offsets")

    @property
    def n_hashes_(self) -> int:
        return int(self._details.draws["offsets"].shape[1])

    @property
    def n_probes_(self) -> float:
        return self._probes / self.n_tables_

    def hash(self, X: Any) -> Integers:
        """The hashes of each row, as an array of shape (rows, n_tables, n_hashes)."""
        space, (draws, _, metric) = self._snapshot.space, self._details
        rows: Any = space.encode(X, "X", self._options)
        if rows.shape[1] != self.shape[1]:
            raise ValueError(f"X has {rows.shape[1]} columns, but the index has {self.shape[1]}")
        hashes = Draws.of(draws).first(self.n_tables_).core()
        return hashes.hash(rows, metric, self._options)

    def _setting(self) -> str:
        tables = f"family={self.family_!r}, n_tables={self.n_tables_}, n_hashes={self.n_hashes_}"
        return f"{tables}, n_probes={self.n_probes_:g}"
