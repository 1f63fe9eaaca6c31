"""What every estimator with an index shares: its parameters, its fit, and the checks of queries."""

import math
import operator
from collections.abc import Callable
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple, cast

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import assert_all_finite, check_is_fitted, validate_data
from typing_extensions import Self

from .. import _knnrs
from .._index import INDEXES, Index, build_index
from .._index.by_name import AUTOMATIC, option_names
from .._input import (
    Rows,
    aligned,
    as_rows,
    check_length,
    column_names,
    is_frame,
    is_sparse,
    refuse_lazy,
)
from .._input.row_labels import RowLabels, loaded_labels, stored_labels
from .._metrics import PRECOMPUTED, Metric, Space, fit_space, traits_of
from .._metrics.catalog import CATALOG
from .._metrics.mixed import as_cells
from .._metrics.spec import is_function
from .._predict.source import Search, Source
from .._predict.weighting import KERNELS
from .._runtime import as_n_jobs, warn, writing
from .._sklearn_compat import HasMethods, Interval, StrOptions
from .fitted import Fitted, column_attributes, detached, publish
from .migration import Versioned
from .targets import RowWeights, check_target_given, group_labels, group_numbers

Constraints = dict[str, list[Any]]

COUNT = Interval(Integral, 1, None, closed="left")
RADIUS = Interval(Real, 0, None, closed="both")
KERNEL_CONSTRAINTS: Constraints = {
    "weights": [StrOptions(KERNELS), callable, None],
    "bandwidth": [Interval(Real, 0, None, closed="neither"), None],
}
_NAME_OF_P = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}


class Training(NamedTuple):
    """Training rows as they were given and as the core takes them, and any fit that they join."""

    X: Any
    rows: Rows
    space: Space
    earlier: Fitted | None = None


class Ready(NamedTuple):
    """A fit together with the parameters of one moment: all that a query needs."""

    source: Source
    predictor: Any


def checked_rows(model: Any, X: Any, space: Space, convert: Callable[[Any], Any]) -> Any:
    """`X` once converted, if it has the columns that the model was fitted on."""
    # scikit-learn's check costs many times a search, so it runs only if it may speak.
    is_array = type(X) is np.ndarray and X.ndim == 2 and len(X) and not space.columns
    if is_array and X.shape[1] == model.n_features_in_ and "feature_names_in_" not in vars(model):
        return convert(X)
    names, is_table = (vars(model).get("feature_names_in_"), is_frame(X))
    is_checked = is_table or (space.columns and not is_sparse(X))
    if is_checked:
        refuse_lazy(X, "X")
        if not is_table or names is None or column_names(X) != names.tolist():
            table = X if is_table else as_cells(X, "X")
            validate_data(model, table, reset=False, skip_check_array=True)
    rows = convert(X)
    if not is_checked and (rows.shape[1] != model.n_features_in_ or names is not None):
        if space.spec.is_precomputed and isinstance(rows, np.ndarray):
            assert_all_finite(rows, input_name="X")  # scikit-learn's checks expect this first.
        validate_data(model, rows, reset=False, skip_check_array=True)
    check_length(rows)
    return rows


def can_grow(model: Any) -> bool:
    """A new row would add a column of precomputed distances."""
    return bool(model.metric != "precomputed")


class IndexedEstimator(Versioned):
    """An estimator that keeps its training rows in an index."""

    _parameter_constraints: ClassVar[Constraints] = {
        "algorithm": [StrOptions({*AUTOMATIC, *INDEXES})],
        "leaf_size": [COUNT],
        "p": [Interval(Real, 0, None, closed="right"), None],
        "metric": [StrOptions(set(CATALOG)), callable, HasMethods("pairwise")],
        "metric_params": [dict, None],
        "n_jobs": [Integral, None],
        "recall": [Interval(Real, 0, 1, closed="right")],
        "index_params": [dict, None],
        "random_state": ["random_state"],
        "verbose": ["verbose"],
    }

    # The class of `Fitted.learnt`.
    _learnt_type: ClassVar[Any] = None
    _parameters: ClassVar[Any]
    _fitted: Fitted

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        cls._parameters = operator.attrgetter(*cls._parameter_constraints)

    def __init__(self, metric: Metric, p: Any, params: Any, n_jobs: Any, verbose: bool) -> None:
        self.metric, self.p, self.metric_params = metric, p, params
        self.n_jobs, self.verbose = n_jobs, verbose

    def _set_index_params(self, *given: Any) -> None:
        self.algorithm, self.leaf_size, self.recall, self.index_params, self.random_state = given

    def _fit(self, *data: Any) -> Self:
        """Runs `_learn` with the parameters as they are now, and publishes the result."""
        publish(self, detached(self)._primed(None, False, *data))
        return self

    def _partial_fit(self, *data: Any) -> Self:
        with writing(self):
            model = detached(self)
            earlier = vars(model).get("_fitted")
            publish(self, model._primed(earlier, True, *data), earlier)
        return self

    def _primed(self, *arguments: Any) -> dict[str, Any]:
        """`_learn`, with the predictor made too, since that may find fault with a parameter."""
        attributes = self._learn(*arguments)
        self._prime(attributes["_fitted"])
        return attributes

    def _learn(self, earlier: Fitted | None, is_partial: bool, *data: Any) -> dict[str, Any]:
        """The attributes after a fit, or after rows have been added to an `earlier` one."""
        return self._indexed(self._training(earlier, *data))

    def _training(self, earlier: Fitted | None, X: Any, y: Any = None) -> Training:
        """Checks the parameters, and converts rows to fit or to add."""
        check_target_given(self, y)
        if earlier:
            if X is None:
                raise ValueError("X is None: pass the rows to add")
            source = self._ready().source
            rows = checked_rows(self, X, source.space, source.encode)
            return Training(X, rows, source.space, earlier)
        self._check_params()
        if isinstance(X, Index):  # As in scikit-learn, a tree brings its metric.
            rows = X._snapshot.rows(X._options)
            check_length(rows)
            rows = as_rows(rows) if isinstance(rows, np.ndarray) else rows
            return Training(None, rows, X._snapshot.space)
        metric, params = self._effective_metric()
        if hasattr(type(X), "query_radius"):  # One of scikit-learn's own.
            metric, params = next(part for part in X.__getstate__() if is_function(part)), {}
            X = X.data
        elif isinstance(X, BaseEstimator):
            check_is_fitted(X)
            if isinstance(X, IndexedEstimator) and X._fitted.source.space.columns:
                raise TypeError("a gower estimator keeps only numbers: pass the table")
            X = X._fit_X
        if "p" in (self.metric_params or ()) and self.p is not None:
            warn(
                "Parameter p is found in metric_params. The corresponding parameter from __init__ "
                "is ignored.",
                SyntaxWarning,
            )
        space, rows = fit_space(X, _knnrs.Options(as_n_jobs(self.n_jobs)), metric, 2, params)
        return Training(X, rows, space)

    def _check_params(self) -> None:
        self._validate_params()
        is_weighted = getattr(self, "weights", None) not in (None, "uniform")
        if is_weighted and traits_of(self.metric).is_signed:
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

    def _indexed(
        self, training: Training, k: Any = None, weights: RowWeights | None = None, **parts: Any
    ) -> dict[str, Any]:
        """The attributes that hold these rows, with an index that is planned for `k` neighbours.

        `parts` are further fields of `Fitted`. A model that has `groups` among them predicts.
        """
        (X, rows, space, earlier), attributes = training, {}
        k, weights = k or getattr(self, "n_neighbors", None), weights or RowWeights()
        if "groups" in parts:
            parts["groups"] = group_labels(parts["groups"], len(rows), earlier)
            before = (earlier.n_rows, earlier.row_labels) if earlier else ()
            parts["row_labels"] = RowLabels.of(X, *before)
        groups = group_numbers(parts.get("groups"))
        if earlier:
            index, at_choice = self._grown_index(earlier, X, k)
        else:
            index, at_choice = self._built_index(rows, space, k), len(rows)
            metric, params = self._effective_metric()
            attributes = column_attributes(X, rows)
            attributes.update(effective_metric_=metric, effective_metric_params_=params)
        source = Source(index, weights.excluded, self.n_jobs, self.verbose, groups)
        fitted = Fitted(source, len(index), at_choice, weights, **parts)
        return {**attributes, "_fitted": fitted, "index_": index, "n_samples_fit_": fitted.n_rows}

    def _built_index(self, rows: Rows, space: Space, k: int | None) -> Index:
        algorithm = self.algorithm
        if space.is_sparse and algorithm not in ("auto", "brute"):
            warn("cannot use tree with sparse input: using brute force")
            algorithm = "brute"
        return build_index(rows, algorithm, metric=space, **self._index_options(algorithm, k))

    def _index_options(self, algorithm: str, k: int | None) -> dict[str, Any]:
        options = {"leaf_size": self.leaf_size, "random_state": self.random_state}
        if algorithm not in AUTOMATIC:
            options["recall"] = self.recall
            options = {name: options[name] for name in option_names(algorithm) & set(options)}
        if clash := {"metric", "p", "metric_params"} & set(self.index_params or ()):
            raise ValueError(f"give {clash.pop()} to the estimator itself, not in index_params")
        return {"k": k or 10, "n_jobs": self.n_jobs, **options, **(self.index_params or {})}

    def _grown_index(self, earlier: Fitted, X: Any, k: int | None) -> tuple[Index, int]:
        """The index with more rows, and how many there were when it was chosen."""
        if len(earlier.source.index_) != earlier.n_rows:
            raise ValueError("index_ has gained rows behind this estimator's back: fit it again")
        index = earlier.source.index_._with_rows(X)
        space, core = index._snapshot.space, index._snapshot.core
        # The index that suited the first few rows may not suit them all.
        is_chosen = self.algorithm in AUTOMATIC and not self.index_params and not space.is_sparse
        if is_chosen and len(index) >= 2 * earlier.rows_at_choice:
            return self._built_index(core.rows(), space, k), len(index)
        return index, earlier.rows_at_choice

    def _predictor(self, fitted: Fitted) -> Any:
        """What turns neighbours into predictions, under the present parameters."""
        return fitted.learnt

    def _prime(self, fitted: Fitted) -> Ready:
        """Makes what queries need, from parameters that have been checked and can't change."""
        source = fitted.source._replace(n_jobs=self.n_jobs, verbose=self.verbose)
        ready = Ready(source, self._predictor(fitted))
        fitted.cache["ready"] = self._parameters(self), ready
        return ready

    def _ready(self) -> Ready:
        """Follows any change of parameters, but those of the index wait for the next fit."""
        if "_fitted" not in vars(self):
            check_is_fitted(self)
        params, ready = self._fitted.cache.get("ready", ((), None))
        if ready and all(map(operator.is_, params, self._parameters(self))):
            return cast(Ready, ready)
        model = detached(self)
        model._check_params()
        return model._prime(model._fitted)

    def _search(self, X: Any) -> tuple[Search, Any]:
        """The search for the rows of `X`, or for `None` the training rows; and the predictor."""
        source, predictor = self._ready()
        queries = None if X is None else checked_rows(self, X, source.space, source.encode)
        return source.search(queries), predictor

    def _calibration(self, make: Callable[[], Any]) -> Any:
        """What `make` gives, kept for as long as the fit and the parameters stay the same."""
        ready, cache = self._ready(), self._fitted.cache
        made_for, calibration = cache.get("calibration", (None, None))
        if made_for is not ready:
            cache["calibration"] = ready, (calibration := make())
        return calibration

    def _variant(self, params: dict[str, Any], **source: Any) -> Any:
        """A copy that shares the fit, with other checked parameters and fields of its `Source`."""
        fitted = replace(self._fitted, source=self._fitted.source._replace(**source))
        model = detached(self, **params, _fitted=fitted)
        model._prime(fitted)
        return model

    @property
    def _fit_X(self) -> Any:  # Private in scikit-learn, but many programs read it.
        return self._fitted.source.index_.data

    def __sklearn_is_fitted__(self) -> bool:
        return "_fitted" in vars(self)

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if fitted := state.get("_fitted"):
            names = "rows_at_choice", "target_form", "expects_more", "groups"
            state["_fitted"] = {
                **{name: getattr(fitted, name) for name in names},
                "row_labels": stored_labels(fitted.row_labels, fitted.n_rows),
                "weights": fitted.weights._asdict(),
                "learnt": fitted.learnt and fitted.learnt._asdict(),
            }
        return state

    def _restored(self, state: dict[str, Any]) -> dict[str, Any]:
        if stored := state.get("_fitted"):
            weights, learnt = (
                kind and kind(**{name: aligned(value) for name, value in stored[key].items()})
                for key, kind in [("weights", RowWeights), ("learnt", self._learnt_type)]
            )
            groups, labels = group_numbers(stored.get("groups")), stored.get("row_labels")
            source = Source(state["index_"], weights.excluded, groups=groups)
            parts = {"learnt": learnt, "weights": weights, "row_labels": loaded_labels(labels)}
            state["_fitted"] = Fitted(source, state["n_samples_fit_"], **{**stored, **parts})
        return state

    def __sklearn_tags__(self) -> Any:
        tags, metric = super().__sklearn_tags__(), traits_of(self.metric)
        tags.input_tags.sparse, tags.input_tags.string = metric.takes_sparse, metric.takes_mixed
        tags.input_tags.pairwise = metric is PRECOMPUTED
        tags.input_tags.positive_only = not metric.takes_negative
        tags.input_tags.allow_nan = metric.takes_missing
        return tags
