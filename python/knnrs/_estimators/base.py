"""What every estimator with an index shares: its parameters, its fit, and the checks of queries."""

from __future__ import annotations

import math
import warnings
from contextlib import AbstractContextManager
from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils._param_validation import HasMethods, Interval, StrOptions
from sklearn.utils.validation import check_is_fitted, validate_data

from .. import _knnrs
from .._index import Index, build_index
from .._index.auto import AUTOMATIC, INDEXES, OPTIONS
from .._input import Array, Rows
from .._metrics import VALID_METRICS, VALID_METRICS_SPARSE, Metric, Space, fit_space
from .._runtime import Hidden, as_n_jobs, core_options
from .._sparse import same_rows

Constraints = dict[str, list[Any]]

COUNT = Interval(Integral, 1, None, closed="left")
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


class IndexedEstimator(BaseEstimator):
    """An estimator that keeps its training rows in an index."""

    _parameter_constraints: ClassVar[Constraints] = {
        "algorithm": [StrOptions({*AUTOMATIC, *INDEXES})],
        "leaf_size": [COUNT],
        "p": [Interval(Real, 0, None, closed="right"), None],
        "metric": [StrOptions(set(VALID_METRICS["brute"])), callable, HasMethods("pairwise")],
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

    def _training(self, X: Any, y: Any = None) -> Training:
        """Checks the parameters, converts the rows, and lets the metric learn from them."""
        self._check_params()
        if y is None and self.__sklearn_tags__().target_tags.required:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        if "p" in (self.metric_params or ()) and self.p is not None:
            warnings.warn(
                "Parameter p is found in metric_params. The corresponding parameter from __init__ "
                "is ignored.",
                SyntaxWarning,
                stacklevel=3,
            )
        metric, params = self._effective_metric()
        space, rows = fit_space(X, metric, 2, params, _knnrs.Options(as_n_jobs(self.n_jobs)))
        return Training(X, rows, space)

    def _check_params(self) -> None:
        self._validate_params()
        if self.metric == "inner_product" and getattr(self, "weights", None) not in (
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
        (X, rows, space), algorithm = training, self.algorithm
        if space.is_sparse and algorithm not in ("auto", "brute"):
            warnings.warn("cannot use tree with sparse input: using brute force", stacklevel=3)
            algorithm = "brute"
        options = {"leaf_size": self.leaf_size, "random_state": self.random_state}
        if algorithm in OPTIONS:
            options["recall"] = self.recall
            options = {name: options[name] for name in OPTIONS[algorithm] & set(options)}
        if clash := {"metric", "p", "metric_params"} & set(self.index_params or ()):
            raise ValueError(f"give {clash.pop()} to the estimator itself, not in index_params")
        options.update(metric=space, n_jobs=self.n_jobs)
        options = {"k": k or 10, **options, **(self.index_params or {})}
        index = build_index(rows, algorithm, **options)
        validate_data(self, X if hasattr(X, "columns") else rows, skip_check_array=True)
        self.index_, self._hidden, self._changed = index, hidden, False
        self.effective_metric_, self.effective_metric_params_ = self._effective_metric()
        self.n_samples_fit_ = len(index)

    def __sklearn_is_fitted__(self) -> bool:
        return "index_" in self.__dict__

    def _queries(self, X: Any) -> Rows | None:
        """The rows of `X`, checked against those at fit. `None` stands for the training rows."""
        state = self.__dict__
        if "index_" not in state:
            check_is_fitted(self)
        if self._changed:
            self._check_params()
            self._retune()
            self._changed = False
        if X is None:
            return None
        if is_frame := hasattr(X, "columns"):
            validate_data(self, X, reset=False, skip_check_array=True)
        rows = self.index_._encode(X)
        # scikit-learn's check costs many times a search, so it runs only if it will speak.
        if not is_frame and (rows.shape[1] != self.n_features_in_ or "feature_names_in_" in state):
            validate_data(self, rows, reset=False, skip_check_array=True)
        if not len(rows):
            raise ValueError(f"X has 0 sample(s) (shape={rows.shape}): pass at least one row")
        if (rehearsal := self._rehearsal) and same_rows(rows, rehearsal.rows):
            return None if rehearsal.leave_out else rehearsal.rows
        return rows

    def _searcher(self, queries: Rows | None, k: int | None) -> _knnrs.Index:
        """The index, or stored lists that give the same `k` neighbours of these queries."""
        stored = self._rehearsal
        if not stored or not stored.lists or k is None or k > stored.k:
            return self.index_._core
        is_stored = queries is (None if stored.leave_out else stored.rows)
        return stored.lists if is_stored else self.index_._core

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
        tags, name = super().__sklearn_tags__(), self.metric if isinstance(self.metric, str) else ""
        tags.input_tags.sparse = not name or name in (*VALID_METRICS_SPARSE["brute"], "minkowski")
        tags.input_tags.pairwise = name == "precomputed"
        tags.input_tags.positive_only = name in ("precomputed", "kl", "jensenshannon", "bm25")
        tags.input_tags.allow_nan = name in ("nan_euclidean", "gower")
        tags.input_tags.string = name == "gower"
        return tags
