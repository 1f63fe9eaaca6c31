from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias, final

import numpy as np
from numpy.typing import NDArray
from typing_extensions import Self

_Array = NDArray[Any]
_Floats = NDArray[np.float64]
_Integers = NDArray[np.int64]

__all__ = [
    "Hashes",
    "Index",
    "LocalModel",
    "Metric",
    "Options",
    "RecallTarget",
    "Sparse",
    "Summary",
    "Weighting",
    "__version__",
    "coordinates",
    "flat_index",
    "forest_index",
    "function_index",
    "idf",
    "losses",
    "merge",
    "metrics",
    "precomputed_index",
    "predict",
    "predict_from_weights",
    "prefers_tree",
    "simd_level",
    "simd_levels",
    "soft_loss",
    "split",
    "tree_index",
]

__version__: str

def simd_level() -> str: ...
def simd_levels() -> list[str]: ...
def split(flat: _Array, starts: _Integers) -> _Array: ...

@final
class Options:
    def __new__(
        cls, n_jobs: int | None, progress: Callable[[int], object] | None = None
    ) -> Self: ...

@final
class Sparse:
    def __new__(
        cls,
        values: _Floats,
        columns: _Array,
        starts: _Array,
        width: int,
        is_graph: bool,
        options: Options,
    ) -> Self: ...
    @property
    def shape(self) -> tuple[int, int]: ...
    def __len__(self) -> int: ...
    def arrays(self) -> tuple[_Floats, _Integers, _Integers]: ...

_Rows: TypeAlias = _Array | Sparse

def metrics() -> list[dict[str, Any]]: ...
def idf(count: float, holders: _Floats) -> _Floats: ...

@final
class Metric:
    def __new__(
        cls, name: str, width: int, params: Sequence[tuple[str, _Floats]] = ...
    ) -> Self: ...
    def fitted(self, rows: _Array, options: Options) -> Metric: ...
    def check(self, rows: _Array, name: str, options: Options) -> None: ...
    def pairwise(self, x: _Rows, y: _Rows, options: Options) -> _Floats: ...

@final
class Index:
    @property
    def shape(self) -> tuple[int, int]: ...
    @property
    def sizes(self) -> list[int]: ...
    def segments_to_keep(self, more: int, pinned: int) -> int: ...
    def rows(self, kept: int = 0, more: _Rows | None = None) -> Any: ...
    def followed_by(self, kept: int, later: Index) -> Index: ...
    def excluding(self, flags: _Array, count: int) -> Index: ...
    def other_groups(self, groups: _Integers, largest: int) -> Index: ...
    def cached(self, queries: _Rows | None, k: int, with_ties: bool, options: Options) -> Index: ...
    def describe_tree(
        self, search: tuple[list[float], int] | None, options: Options
    ) -> tuple[list[tuple[int, float]], list[int], list[int]]: ...
    def nearest(self, queries: Any, k: Any, with_distances: bool, options: Options) -> Any: ...
    def within(
        self,
        queries: _Rows | None,
        radii: _Floats,
        with_distances: bool,
        nearest_first: bool,
        options: Options,
    ) -> tuple[_Floats | None, _Integers, _Integers]: ...
    def count(self, queries: _Rows | None, radii: _Floats, options: Options) -> _Integers: ...
    def pairs(self, radius: float, options: Options) -> _Integers: ...

def flat_index(rows: _Rows, metric: Metric, copy: bool, options: Options) -> Index: ...
def tree_index(
    rows: _Array,
    metric: Metric,
    options: Options,
    *,
    leaf_size: int | None = None,
    max_depth: int | None = None,
    max_leaves: int | None = None,
    split: str = "spread",
    eps: float = 0.0,
    boxsize: Sequence[float] | None = None,
    random_state: int = 0,
) -> Index: ...
def precomputed_index(table: _Rows, options: Options) -> Index: ...
def function_index(
    rows: _Rows, function: Callable[[Any], _Floats], has_missing: bool, options: Options
) -> Index: ...
def prefers_tree(rows: _Array, metric: Metric, k: int, options: Options) -> bool: ...

@final
class Weighting:
    def __new__(cls, kernel: str, bandwidth: float | None, row_weights: _Floats | None) -> Self: ...
    def weigh(self, distances: _Floats, k: int, options: Options) -> _Floats: ...
    def radii(self, nearest: _Floats) -> _Floats: ...

@final
class Summary:
    def __new__(
        cls,
        kind: str,
        table: _Array,
        outputs: int,
        numbers: _Floats | None = None,
        left_out: _Floats | None = None,
    ) -> Self: ...

def predict(
    index: Index,
    queries: _Rows | None,
    k: int | None,
    radii: _Floats | None,
    weighting: Weighting,
    summary: Summary,
    options: Options,
) -> tuple[_Floats, bool]: ...
def predict_from_weights(
    rows: _Integers,
    weights: _Floats,
    starts: _Integers,
    weighting: Weighting,
    summary: Summary,
    options: Options,
) -> tuple[_Floats, bool]: ...

@final
class LocalModel:
    def __new__(cls, parts: Mapping[str, Any]) -> Self: ...
    def predict(
        self,
        index: Index,
        queries: _Rows | None,
        points: _Array,
        k: int | None,
        radii: _Floats | None,
        options: Options,
    ) -> _Floats: ...
    def predict_on_line(
        self, queries: _Floats, k: int | None, own: _Integers | None, options: Options
    ) -> _Floats: ...

def merge(
    parts: Sequence[tuple[_Floats, _Integers]], k: int, options: Options
) -> tuple[_Floats, _Integers, _Integers]: ...
def losses(
    index: Index,
    queries: _Rows | None,
    series: list[tuple[Weighting, Summary, list[int]]],
    truth: _Floats,
    weights: _Floats | None,
    options: Options,
) -> _Floats: ...
def soft_loss(
    rows: _Array,
    targets: _Floats,
    are_classes: bool,
    anchors: _Integers,
    lists: _Integers,
    point: _Floats,
    options: Options,
) -> tuple[_Floats, _Floats]: ...

_Map = tuple[_Floats, _Floats]
_Built = tuple[Index, dict[str, Any] | None]

@final
class RecallTarget:
    def __new__(
        cls, recall: float, k: int, probes: int | None, storage: str, seed: int, tuned: Any
    ) -> Self: ...

@final
class Hashes:
    def __new__(
        cls,
        reduction: _Map | None,
        projections: _Map,
        family: str,
        width: float,
        corners: int,
        tables: int,
    ) -> Self: ...
    def hash(self, rows: _Array, metric: Metric, options: Options) -> _Integers: ...
    def build(
        self, rows: _Array, metric: Metric, target: RecallTarget, options: Options
    ) -> _Built: ...

def forest_index(
    rows: _Array,
    metric: Metric,
    reduction: _Map,
    rotations: list[_Map],
    leaf_size: int,
    target: RecallTarget,
    options: Options,
) -> _Built: ...
def coordinates(rows: _Array, metric: Metric, options: Options) -> _Floats: ...
