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
    "Sparse",
    "Summary",
    "Weighting",
    "__version__",
    "coordinates",
    "describe_tree",
    "forest",
    "idf",
    "losses",
    "merge",
    "metrics",
    "predict",
    "predict_from_weights",
    "prefers_tree",
    "simd_level",
    "simd_levels",
    "soft_loss",
    "split",
]

__version__: str

def simd_level() -> str: ...
def simd_levels() -> list[str]: ...
def split(flat: _Array, starts: _Integers) -> _Array: ...

@final
class Options:
    def __new__(
        cls,
        n_jobs: int | None,
        hidden: tuple[_Array, int] | None = None,
        progress: Callable[[int], object] | None = None,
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
    @staticmethod
    def joined(parts: Sequence[Sparse]) -> Sparse: ...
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

def describe_tree(
    index: Index, search: tuple[list[float], int] | None, options: Options
) -> tuple[list[tuple[int, float]], list[int], list[int]]: ...
def prefers_tree(rows: _Array, metric: Metric, k: int, options: Options) -> bool: ...

@final
class Index:
    @staticmethod
    def brute(rows: _Rows, metric: Metric, copy: bool, options: Options) -> Index: ...
    @staticmethod
    def kd_tree(
        rows: _Array, metric: Metric, tree: Mapping[str, Any], options: Options
    ) -> Index: ...
    @staticmethod
    def stack(layers: Sequence[Index], rows: _Rows | None) -> Index: ...
    @staticmethod
    def precomputed(table: _Rows, options: Options) -> Index: ...
    @staticmethod
    def custom(
        rows: _Rows, function: Callable[[Any], _Floats], has_missing: bool, options: Options
    ) -> Index: ...
    @property
    def shape(self) -> tuple[int, int]: ...
    def other_groups(self, groups: _Integers, largest: int) -> Index: ...
    def rows(self) -> _Array: ...
    def nearest(self, queries: Any, k: Any, with_distances: bool, options: Options) -> Any: ...
    def within(
        self,
        queries: _Rows | None,
        radii: _Floats,
        with_distances: bool,
        nearest_first: bool,
        options: Options,
    ) -> tuple[_Floats | None, _Integers, _Integers]: ...
    def record(self, queries: _Rows | None, k: int, with_ties: bool, options: Options) -> Index: ...
    def count(self, queries: _Rows | None, radii: _Floats, options: Options) -> _Integers: ...
    def pairs(self, radius: float, options: Options) -> _Integers: ...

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
        self, rows: _Array, metric: Metric, promise: Mapping[str, Any], options: Options
    ) -> _Built: ...

def forest(
    rows: _Array,
    metric: Metric,
    reduction: _Map,
    rotations: list[_Map],
    leaf_size: int,
    promise: Mapping[str, Any],
    options: Options,
) -> _Built: ...
def coordinates(rows: _Array, metric: Metric, options: Options) -> _Floats: ...
