"""Grid search for the price of one neighbour search a fold."""

from __future__ import annotations

import time
from numbers import Integral
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from sklearn.base import is_classifier
from sklearn.model_selection import ParameterGrid, check_cv
from sklearn.model_selection._search import BaseSearchCV
from sklearn.model_selection._validation import (
    _insert_error_scores,
    _warn_or_raise_about_fit_failures,
)
from sklearn.utils import get_tags, indexable
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.metaestimators import _safe_split
from sklearn.utils.validation import _check_method_params, _num_features, _num_samples
from tqdm.auto import tqdm

from .._estimators.base import Constraints
from .._input import is_sparse
from .candidates import Candidate, automatic_grid, configure, final_step, with_step_names
from .fold import Fold, Part

if TYPE_CHECKING:
    from typing_extensions import Self


class NeighborsSearchCV(BaseSearchCV):
    """A stand-in for `GridSearchCV` that searches for neighbours once in each fold.

    Candidates that share a fold, their preprocessing and a metric are all scored from one search at
    their largest k. Any other candidate is fitted and scored in the ordinary way.

    Parameters
    ----------
    estimator : estimator
        A knnrs classifier or regressor, bare or at the end of a `Pipeline`.
    param_grid : dict or list of dicts, optional
        By default it tries a range of k, the kernels, p = 1 and 2, and raw against standardised
        columns, and an integer `cv` shuffles. If `best_params_["standardize"]` is true,
        `best_estimator_` is a `Pipeline` with a `StandardScaler`.
    cv : int, splitter, iterable or "loo", default=5
        "loo" is leave-one-out from one search, scored once on the pooled predictions. It is an
        error where an earlier step learns from the rows, and the default grid then does not scale.
    scoring, refit, error_score, return_train_score
        As for `GridSearchCV`.
    n_jobs : int, optional
        Threads for the searches. By default, the estimator's own setting.
    verbose : bool, default=False
        Show a progress bar.
    pre_dispatch
        Accepted for programs written for `GridSearchCV`; no processes are started.
    random_state : int, RandomState or None, default=0
        Seeds the shuffle that goes with the default grid.

    Attributes
    ----------
    cv_results_, best_params_, best_score_, best_index_, best_estimator_, scorer_, n_splits_
        As for `GridSearchCV`. Shared time is divided between the candidates that shared it.

    Examples
    --------
    >>> import knnrs
    >>> from sklearn.datasets import load_wine
    >>> search = knnrs.NeighborsSearchCV(knnrs.KNeighborsClassifier())
    >>> search.fit(*load_wine(return_X_y=True)).best_params_["standardize"]
    True
    """

    _parameter_constraints: ClassVar[Constraints] = {
        **BaseSearchCV._parameter_constraints,
        "param_grid": [dict, list, None],
        "cv": ["cv_object", StrOptions({"loo"})],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        estimator: Any,
        param_grid: Any = None,
        *,
        cv: Any = 5,
        scoring: Any = None,
        refit: Any = True,
        n_jobs: int | None = None,
        verbose: bool = False,
        pre_dispatch: Any = "2*n_jobs",
        error_score: Any = np.nan,
        return_train_score: bool = False,
        random_state: Any = 0,
    ) -> None:
        super().__init__(
            estimator,
            scoring=scoring,
            n_jobs=n_jobs,
            refit=refit,
            cv=cv,
            verbose=verbose,
            pre_dispatch=pre_dispatch,
            error_score=error_score,
            return_train_score=return_train_score,
        )
        self.param_grid = param_grid
        self.random_state = random_state

    def _splits(self, X: Any, y: Any, split_params: dict[str, Any]) -> list[Any]:
        """The training and test rows of each split. Leave-one-out has one split, `None`."""
        if isinstance(self.cv, str):
            return [None]
        cv = check_cv(self.cv, y, classifier=is_classifier(self.estimator))
        if self.param_grid is None and isinstance(self.cv, Integral | None):
            cv = type(cv)(cv.n_splits, shuffle=True, random_state=self.random_state)
        splits = list(cv.split(X, y, **split_params))
        if not splits:
            raise ValueError("No fits were performed: cv gave no splits")
        return splits

    def _settings(self, X: Any, splits: list[Any], fit_params: Any) -> list[dict[str, Any]]:
        grid = self.param_grid
        if grid is None:
            weights = fit_params.get("sample_weight")
            counted = np.broadcast_to(weights is None or np.asarray(weights) != 0, _num_samples(X))
            rows = min(counted.sum() - 1 if s is None else counted[s[0]].sum() for s in splits)
            is_table = len(X.shape if hasattr(X, "shape") else np.shape(X)) == 2
            scaling = is_table and not is_sparse(X) and splits[0] is not None
            grid = automatic_grid(
                self.estimator, int(rows), _num_features(X) if is_table else 1, scaling
            )
        settings = list(ParameterGrid(grid))
        if not settings:
            raise ValueError("No fits were performed: param_grid has no candidates")
        return settings

    def _data(self, X: Any, y: Any, routed: Any, split: Any) -> tuple[Any, Any, Any, list[Part]]:
        """A split's training rows, targets and fit parameters, and the parts to score on."""

        def part(name: str, rows: Any, train: Any) -> Part:
            if rows is None:
                return Part(name, X, y, routed.scorer.score, leave_out=name == "test")
            params = _check_method_params(X, routed.scorer.score, rows)
            own_X, own_y = _safe_split(self.estimator, X, y, rows, train)
            return Part(name, own_X, own_y, params)

        train, test = (None, None) if split is None else map(np.asarray, split)
        training = part("train", train, None)
        parts = [part("test", test, train), *[training] * bool(self.return_train_score)]
        return training.X, training.y, _check_method_params(X, routed.estimator.fit, train), parts

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Score every candidate on every split, then fit the best on all the rows.

        `params` are `groups` for the splitter, and the estimator's own, such as `sample_weight`.
        """
        self._validate_params()
        if y is None and self.__sklearn_tags__().target_tags.required:
            raise ValueError("NeighborsSearchCV requires y to be passed, but the target y is None.")
        scorer, refit_metric = self._get_scorers()
        X, y = indexable(X, y)
        routed = self._get_routed_params_for_fit(_check_method_params(X, params))
        splits = self._splits(X, y, routed.splitter.split)
        settings = self._settings(X, splits, routed.estimator.fit)
        candidates = [Candidate(n, self._model(setting)) for n, setting in enumerate(settings)]
        for candidate in candidates if splits[0] is None else ():
            candidate.check_leave_one_out()

        total = len(splits) * len(candidates)
        with tqdm(total=total, unit="fit", desc="knnrs", disable=not self.verbose) as bar:
            how = self.scoring, scorer, self.error_score, self.n_jobs, bar.update
            by_split = [Fold(*self._data(X, y, routed, s), *how).run(candidates) for s in splits]
        outcomes = [outcome for each in zip(*by_split, strict=True) for outcome in each]
        _warn_or_raise_about_fit_failures(outcomes, self.error_score)
        if callable(self.scoring):
            _insert_error_scores(outcomes, self.error_score)
        self.multimetric_ = isinstance(outcomes[0]["test_scores"], dict)
        if callable(self.scoring) and self.multimetric_:
            self._check_refit_for_multimetric(outcomes[0]["test_scores"])
            refit_metric = self.refit
        results = self._format_results(settings, len(splits), outcomes)
        self._keep_best(results, refit_metric, X, y, routed.estimator.fit)
        self.cv_results_, self.n_splits_ = results, len(splits)
        self.scorer_ = getattr(scorer, "_scorers", scorer)
        return self

    def _model(self, setting: dict[str, Any]) -> Any:
        return configure(self.estimator, setting, automatic=self.param_grid is None)

    def _keep_best(self, results: Any, metric: Any, X: Any, y: Any, fit_params: Any) -> None:
        if self.refit or not self.multimetric_:
            self.best_index_ = self._select_best_index(self.refit, metric, results)
            self.best_params_ = results["params"][self.best_index_]
            if not callable(self.refit):
                self.best_score_ = results[f"mean_test_{metric}"][self.best_index_]
        if self.refit:
            start, model = time.perf_counter(), self._model(self.best_params_)
            model.fit(X, y, **with_step_names(model, fit_params))
            self.best_estimator_, self.refit_time_ = model, time.perf_counter() - start
            self.__dict__.pop("feature_names_in_", None)
            if hasattr(model, "feature_names_in_"):
                self.feature_names_in_ = model.feature_names_in_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags = get_tags(final_step(self.estimator)).target_tags
        return tags
