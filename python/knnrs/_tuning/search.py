"""Grid search for the price of one neighbour search a fold."""

import time
from numbers import Integral
from typing import Any, ClassVar, NamedTuple

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.model_selection import ParameterGrid, check_cv
from sklearn.utils import get_tags, indexable
from typing_extensions import Self

from .. import _sklearn_compat as compat
from .._estimators.base import Constraints
from .._estimators.migration import Versioned
from .._estimators.targets import check_target_given, group_labels, group_numbers
from .._input import computed
from .._sklearn_compat import BaseSearchCV, StrOptions
from .candidates import Candidate, grouped
from .default_grid import DefaultGrid
from .fold import Fold, Part
from .forwarding import Forwarding
from .pipelines import final_step, is_routing, keeps_rows, with_step_names
from .progress import Progress


class _Task(NamedTuple):
    X: Any
    y: Any
    routed: Any
    splits: list[Any]
    groups: Any


class NeighborsSearchCV(Forwarding, Versioned, BaseSearchCV):
    """A stand-in for `GridSearchCV` that searches for neighbours once in each fold.

    Candidates that share a fold, their preprocessing and a metric are all scored from one search at
    their largest k. Any other candidate is fitted and scored in the ordinary way. Once
    fitted, it has the best estimator's methods, such as `explain` and `kneighbors`, and takes their
    queries through any preprocessing.

    Parameters
    ----------
    estimator : estimator
        A knnrs classifier or regressor, bare or at the end of a `Pipeline`.
    param_grid : dict or list of dicts, optional
        By default it tries a range of k, the kernels, p = 1 and 2, and raw against standardised
        columns, and an integer `cv` shuffles. If the largest k wins, larger ones are tried. A table
        with text or dates is searched under "gower". If `best_params_["standardize"]` is true,
        `best_estimator_` is a `Pipeline` with a scaler.
    cv : int, splitter, iterable or "loo", default=5
        "loo" is leave-one-out from one search, scored once on the pooled predictions. Given
        `groups`, each row is left out with its whole group. It is an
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
        own = {"scoring": scoring, "n_jobs": n_jobs, "refit": refit, "cv": cv, "verbose": verbose}
        own.update(error_score=error_score, return_train_score=return_train_score)
        super().__init__(estimator, pre_dispatch=pre_dispatch, **own)
        self.param_grid, self.random_state = param_grid, random_state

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

    def _default_grid(self, task: _Task) -> DefaultGrid:
        X, y, routed, splits, groups = task
        weights = routed.estimator.fit.get("sample_weight")
        counted = np.broadcast_to(
            weights is None or np.asarray(weights) != 0, compat._num_samples(X)
        )
        left_out = 1 if groups is None else np.bincount(groups).max()
        rows = min(counted.sum() - left_out if s is None else counted[s[0]].sum() for s in splits)
        return DefaultGrid.of(self.estimator, X, y, int(rows), may_scale=splits[0] is not None)

    def _model(self, setting: dict[str, Any], default: DefaultGrid | None) -> Any:
        if default:
            return default.model(setting)
        return clone(self.estimator).set_params(**clone(setting, safe=False))

    def _data(self, model: Any, X: Any, y: Any, routed: Any, at: Any) -> tuple[Any, Any, Any, Any]:
        """A split's training rows, targets and fit parameters, and the parts to score on."""

        def part(name: str, rows: Any, train: Any) -> Part:
            if rows is None:
                return Part(name, X, y, routed.scorer.score, leave_out=name == "test")
            params = compat._check_method_params(X, routed.scorer.score, rows)
            own_X, own_y = compat._safe_split(model, X, y, rows, train)
            return Part(name, own_X, own_y, params)

        train, test = (None, None) if at is None else map(np.asarray, at)
        training = part("train", train, None)
        parts = [part("test", test, train), *[training] * bool(self.return_train_score)]
        return (
            training.X,
            training.y,
            compat._check_method_params(X, routed.estimator.fit, train),
            parts,
        )

    @compat._fit_context(prefer_skip_nested_validation=False)  # type: ignore[untyped-decorator]
    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Score every candidate on every split, then fit the best on all the rows.

        `params` are `groups` for the splitter, and the estimator's own, such as `sample_weight`.
        The best estimator is given the groups too.
        """
        check_target_given(self, y)
        X, y = indexable(*computed(X, y))
        params, groups = compat._check_method_params(X, params), None
        if (given := params.get("groups")) is not None and isinstance(self.cv, str):
            del params["groups"]
            groups = group_numbers(group_labels(given, compat._num_samples(X)))
        routed = self._get_routed_params_for_fit(params)
        splits = self._splits(X, y, routed.splitter.split)
        task = _Task(X, y, routed, splits, groups)
        default = self._default_grid(task) if self.param_grid is None else None
        progress = Progress(self, X, y, params.get("sample_weight"))
        with progress.fit():
            results, metric = self._search(task, default, progress)
            self._keep_best(results, metric)
            if self.refit:
                model = self._model(self.best_params_, default)
                with progress.refit(model):
                    self._refit(model, X, y, routed.estimator.fit, given)
            scorer = self._get_scorers()[0]
            self.cv_results_, self.n_splits_ = results, len(splits)
            self.scorer_ = getattr(scorer, "_scorers", scorer)
        return self

    def _search(self, task: _Task, default: DefaultGrid | None, progress: Progress) -> Any:
        """The `cv_results_`, and the name of the score that decides."""
        (X, y, routed, splits, groups), (scorer, metric) = task, self._get_scorers()
        metadata = {*routed.estimator.fit, *routed.scorer.score}
        how = self.scoring, scorer, self.error_score, self.n_jobs, progress, groups

        def evaluated(settings: list[dict[str, Any]]) -> list[dict[str, Any]]:
            models = (self._model(setting, default) for setting in settings)
            candidates = [Candidate(n, settings[n], m, metadata) for n, m in enumerate(models)]
            for candidate in candidates if splits[0] is None else ():
                candidate.check_leave_one_out()
            by_split: list[dict[int, Any]] = [{} for _ in splits]
            # A table of distances is split by its columns too.
            for alike in grouped(candidates, "is_pairwise"):
                for split, found in zip(splits, by_split, strict=True):
                    found |= Fold(*self._data(alike[0].model, X, y, routed, split), *how).run(alike)
            return [found[number] for number in range(len(settings)) for found in by_split]

        settings = list(ParameterGrid(default.grid if default else self.param_grid))
        if not settings:
            raise ValueError("No fits were performed: param_grid has no candidates")
        with progress.search(len(splits) * len(settings), may_grow=bool(default)):
            outcomes = evaluated(settings)
            compat._warn_or_raise_about_fit_failures(outcomes, self.error_score)
            self.multimetric_ = any(isinstance(each["test_scores"], dict) for each in outcomes)
            previous = -np.inf
            while True:
                if callable(self.scoring):
                    compat._insert_error_scores(outcomes, self.error_score)
                if callable(self.scoring) and self.multimetric_:
                    self._check_refit_for_multimetric(outcomes[0]["test_scores"])
                    metric = self.refit
                results = self._format_results(settings, len(splits), outcomes)
                if not default or f"rank_test_{metric}" not in results:
                    return results, metric
                best = results[f"rank_test_{metric}"].argmin()
                score, spread = (results[f"{kind}_test_{metric}"][best] for kind in ("mean", "std"))
                grid = default.further(settings[best], default.largest_k(settings))
                # On noise a larger k always wins, by less and less.
                if not grid or not score > previous + 0.1 * spread:
                    return results, metric
                more, previous = list(ParameterGrid(grid)), score
                progress.expect_more(len(splits) * len(more))
                settings, outcomes = settings + more, outcomes + evaluated(more)

    def _keep_best(self, results: Any, metric: Any) -> None:
        if self.refit or not self.multimetric_:
            self.best_index_ = self._select_best_index(self.refit, metric, results)
            self.best_params_ = results["params"][self.best_index_]
            if not callable(self.refit):
                self.best_score_ = results[f"mean_test_{metric}"][self.best_index_]

    def _refit(self, model: Any, X: Any, y: Any, fit_params: Any, groups: Any) -> None:
        start, final = time.perf_counter(), final_step(model)
        # Where metadata is routed, a pipeline's steps get only what they have asked for.
        is_reachable = final is model or (keeps_rows(model) and not is_routing())
        if groups is not None and is_reachable and hasattr(final, "neighbor_weights"):
            fit_params = {**fit_params, "groups": groups}
        model.fit(X, y, **with_step_names(model, fit_params))
        self.best_estimator_, self.refit_time_ = model, time.perf_counter() - start
        self._remember_frame(X, model)
        self.__dict__.pop("feature_names_in_", None)
        if hasattr(model, "feature_names_in_"):
            self.feature_names_in_ = model.feature_names_in_

    def __sklearn_tags__(self) -> Any:
        tags, final = super().__sklearn_tags__(), final_step(self.estimator)
        if hasattr(final, "fit"):  # It may be "passthrough", for the grid to fill.
            tags.target_tags = get_tags(final).target_tags
        return tags
