"""What every estimator with an index shares: its parameters, its fit, and the checks of queries."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager
from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple, cast

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils._param_validation import HasMethods, Interval, StrOptions
from sklearn.utils.validation import assert_all_finite, check_is_fitted, validate_data

from .. import _knnrs
from .._index import Index, build_index
from .._index.auto import AUTOMATIC, INDEXES, OPTIONS
from .._input import Array, Rows, aligned, check_length, is_frame, is_sparse, refuse_lazy
from .._metrics import PRECOMPUTED, VALID_METRICS, Metric, Space, fit_space, traits_of
from .._metrics.mixed import as_cells
from .._metrics.spec import is_function
from .._runtime import Hidden, as_n_jobs, core_options
from .._sparse import same_rows

Constraints = dict[str, list[Any]]

COUNT = Interval(Integral, 1, None, closed="left")
RADIUS = Interval(Real, 0, None, closed="both")
_NAME_OF_P = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}


class Rehearsal(NamedTuple):
    """Queries that cross-validation will put to many variants of one fitted estimator."""

    rows: Rows
    # Whether they are the training rows, to be predicted each without itself.
    leave_out: bool
    # Their stored neighbour lists, if any, and the largest k that those serve.
    lists: _knnrs.Index | None = None
    k: int = 0


class Training(NamedTuple):
    """Training rows as they were given, and as the core takes them."""

    X: Any
    rows: Rows
    space: Space


def checked_rows(model: Any, X: Any, space: Space, convert: Callable[[Any], Any]) -> Any:
    """`X` once converted, if it has the columns that the model was fitted on."""
    is_checked = is_frame(X) or (space.columns and not is_sparse(X))
    if is_checked:
        refuse_lazy(X, "X")
        table = X if is_frame(X) else as_cells(X, "X")
        validate_data(model, table, reset=False, skip_check_array=True)
    rows = convert(X)
    # scikit-learn's check costs many times a search, so it runs only if it will speak.
    has_names = "feature_names_in_" in model.__dict__
    if not is_checked and (rows.shape[1] != model.n_features_in_ or has_names):
        if space.spec.is_precomputed and isinstance(rows, np.ndarray):
            assert_all_finite(rows, input_name="X")  # scikit-learn's checks expect this first.
        validate_data(model, rows, reset=False, skip_check_array=True)
    check_length(rows)
    return rows


def can_grow(model: Any) -> bool:
    """A new row would add a column of precomputed distances."""
    return bool(model.metric != "precomputed")


class IndexedEstimator(BaseEstimator):
    """An estimator that keeps its training rows in an index."""

    _parameter_constraints: ClassVar[Constraints] = {
        "algorithm": [StrOptions({*AUTOMATIC, *INDEXES})],
        "leaf_size": [COUNT],
        "p": [Interval(Real, 0, None, closed="right"), None],
        "metric": [
            StrOptions({*VALID_METRICS["brute"], "pyfunc"}),
            callable,
            HasMethods("pairwise"),
        ],
        "metric_params": [dict, None],
        "n_jobs": [Integral, None],
        "recall": [Interval(Real, 0, 1, closed="right")],
        "index_params": [dict, None],
        "random_state": ["random_state"],
        "verbose": ["verbose"],
    }

    algorithm: str
    leaf_size: int
    p: float | None
    metric: Metric
    metric_params: dict[str, Any] | None
    n_jobs: int | None
    recall: float
    index_params: dict[str, Any] | None
    random_state: Any
    verbose: bool

    index_: Index
    n_features_in_: int
    _hidden: Hidden | None
    _rehearsal: Rehearsal | None = None
    # Each training row's group, if a row is to be left out together with its group.
    _groups: Array | None = None
    # Whether a parameter has been set since the fit.
    _changed = False

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name in self._parameter_constraints and "index_" in self.__dict__:
            self._changed = True

    def _keep(self, arguments: dict[str, Any]) -> None:
        """Stores a constructor's arguments, given as its `locals()`."""
        for name, value in arguments.items():
            if name != "self":
                setattr(self, name, value)

    def _training(self, X: Any, y: Any = None, is_more: bool = False) -> Training:
        """Checks the parameters, and converts rows to fit or, if they are more, to add."""
        if y is None and self.__sklearn_tags__().target_tags.required:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        if is_more:
            if X is None:
                raise ValueError("X is None: pass the rows to add")
            return Training(X, cast(Rows, self._queries(X)), self.index_._space)
        self._check_params()
        if isinstance(X, Index):  # As in scikit-learn, a tree brings its metric.
            return Training(None, X._encoded(), X._space)
        metric, params = self._effective_metric()
        if hasattr(type(X), "query_radius"):  # One of scikit-learn's own.
            metric, params = next(part for part in X.__getstate__() if is_function(part)), {}
            X = X.data
        elif isinstance(X, BaseEstimator):
            check_is_fitted(X)
            if isinstance(X, IndexedEstimator) and X.index_._space.columns:
                raise TypeError(
                    "a gower estimator keeps numbers in place of its table: pass the table"
                )
            X = X._fit_X
        if "p" in (self.metric_params or ()) and self.p is not None:
            warnings.warn(
                "Parameter p is found in metric_params. The corresponding parameter from __init__ "
                "is ignored.",
                SyntaxWarning,
                stacklevel=4,
            )
        space, rows = fit_space(X, metric, 2, params, _knnrs.Options(as_n_jobs(self.n_jobs)))
        return Training(X, rows, space)

    def _check_params(self) -> None:
        self._validate_params()
        if traits_of(self.metric).is_signed and getattr(self, "weights", None) not in (
            None,
            "uniform",
        ):
            raise ValueError("an inner product can be negative, so it takes weights='uniform' only")

    def _effective_metric(self) -> tuple[Metric, dict[str, Any]]:
        params = dict(self.metric_params or {})
        if self.metric not in ("minkowski", "p"):
            return self.metric, params
        p = params.pop("p", self.p)
        if p in _NAME_OF_P and params.get("w") is None:
            params.pop("w", None)
            return _NAME_OF_P[p], params
        return "minkowski", {"p": p, "w": None, **params}

    def _fit_index(self, training: Training, k: int | None, hidden: Hidden | None = None) -> None:
        """Builds the index. If that fails, nothing is changed."""
        X, rows, space = training
        index = self._built_index(rows, space, k)
        validate_data(self, X if is_frame(X) else rows, skip_check_array=True)
        self.index_, self._hidden, self._changed = index, hidden, False
        self.effective_metric_, self.effective_metric_params_ = self._effective_metric()
        self.n_samples_fit_ = self._rows_at_choice = len(index)

    def _built_index(self, rows: Rows, space: Space, k: int | None) -> Index:
        algorithm = self.algorithm
        if space.is_sparse and algorithm not in ("auto", "brute"):
            warnings.warn("cannot use tree with sparse input: using brute force", stacklevel=5)
            algorithm = "brute"
        return build_index(rows, algorithm, metric=space, **self._index_options(algorithm, k))

    def _index_options(self, algorithm: str, k: int | None) -> dict[str, Any]:
        options = {"leaf_size": self.leaf_size, "random_state": self.random_state}
        if algorithm in OPTIONS:
            options["recall"] = self.recall
            options = {name: options[name] for name in OPTIONS[algorithm] & set(options)}
        if clash := {"metric", "p", "metric_params"} & set(self.index_params or ()):
            raise ValueError(f"give {clash.pop()} to the estimator itself, not in index_params")
        return {"k": k or 10, "n_jobs": self.n_jobs, **options, **(self.index_params or {})}

    def _planned_k(self) -> int | None:
        return getattr(self, "n_neighbors", None)

    def _add_rows(self, training: Training) -> None:
        if len(self.index_) != self.n_samples_fit_:
            raise ValueError("index_ has gained rows behind this estimator's back: fit it again")
        index, turns = self.index_._grown(training.X), self.index_._adding
        # The index that suited the first few rows may not suit them all.
        is_chosen = self.algorithm in AUTOMATIC and not self.index_params
        if is_chosen and len(index) >= 2 * self._rows_at_choice and not index._space.is_sparse:
            index = self._built_index(index._encoded(), index._space, self._planned_k())
            index._adding, self._rows_at_choice = turns, len(index)
        self.index_, self.n_samples_fit_ = index, len(index)

    @property
    def _fit_X(self) -> Any:  # Private in scikit-learn, but many programs read it.
        return self.index_.data

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({name: aligned(value) for name, value in state.items()})

    def __sklearn_is_fitted__(self) -> bool:
        return "index_" in self.__dict__

    def _queries(self, X: Any) -> Rows | None:
        """The rows of `X`, checked against those at fit. `None` stands for the training rows."""
        if "index_" not in self.__dict__:
            check_is_fitted(self)
        if self._changed:
            self._check_params()
            self._retune()
            self._changed = False
        if X is None:
            return None
        rows: Rows = checked_rows(self, X, self.index_._space, self.index_._encode)
        if (rehearsal := self._rehearsal) and same_rows(rows, rehearsal.rows):
            return None if rehearsal.leave_out else rehearsal.rows
        return rows

    def _searcher(self, queries: Rows | None, k: int | None = None) -> _knnrs.Index:
        """The index, or stored lists that give the same `k` neighbours of these queries."""
        stored = self._rehearsal
        is_stored = stored and queries is (None if stored.leave_out else stored.rows)
        if stored and stored.lists and is_stored and k is not None and k <= stored.k:
            return stored.lists
        core = self.index_._layers.searcher(queries)
        if queries is None and self._groups is not None:
            return core.other_groups(self._groups, np.bincount(self._groups).max())
        return core

    def _retune(self) -> None:
        """Follows a change of parameters. Those of the index wait for the next fit."""

    def _count(self, queries: Rows | None) -> int:
        return self.n_samples_fit_ if queries is None else len(queries)

    def _visible_rows(self) -> int:
        return self.n_samples_fit_ - (self._hidden[1] if self._hidden else 0)

    def _options(self, queries: Rows | None) -> AbstractContextManager[_knnrs.Options]:
        return core_options(self.n_jobs, self.verbose, self._count(queries), self._hidden)

    def _visible(self) -> Array:
        """The numbers of the rows that can be neighbours."""
        return np.flatnonzero(~self._hidden[0]) if self._hidden else np.arange(self.n_samples_fit_)

    def __sklearn_tags__(self) -> Any:
        tags, metric = super().__sklearn_tags__(), traits_of(self.metric)
        tags.input_tags.sparse, tags.input_tags.string = metric.takes_sparse, metric.takes_mixed
        tags.input_tags.pairwise = metric is PRECOMPUTED
        tags.input_tags.positive_only = not metric.takes_negative
        tags.input_tags.allow_nan = metric.takes_missing
        return tags
