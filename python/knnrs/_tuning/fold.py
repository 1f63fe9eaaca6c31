"""Fitting and scoring every candidate on one split, with nothing done twice."""

import copy
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

from sklearn.base import clone

from .._estimators import LocallyWeightedRegressor
from .._estimators.base import IndexedEstimator
from .._predict.source import Search
from .._sklearn_compat import _BaseScorer, _MultimetricScorer, _PassthroughScorer, _score
from .candidates import Candidate, grouped
from .pipelines import fit_earlier_steps, with_final_step, with_step_names
from .progress import Progress
from .quick_scores import quick_scores

# Longer lists than this, in all, are searched again for each candidate instead of being stored.
_MOST_STORED = 2**25


@dataclass
class Part:
    """Rows to score on."""

    name: str
    X: Any
    y: Any
    score_params: dict[str, Any]
    # `X` after the earlier steps of a pipeline.
    transformed: Any = None
    leave_out: bool = False


@dataclass
class Fold:
    """One split. `run` gives each candidate's result in the form of scikit-learn's searches."""

    X: Any
    y: Any
    fit_params: dict[str, Any]
    parts: list[Part]
    scoring: Any
    scorer: Any
    error_score: Any
    n_jobs: int | None
    progress: Progress
    # For leave-one-out: the number of each row's group, if it is left out with its group.
    groups: Any = None

    def run(self, candidates: list[Candidate]) -> dict[int, dict[str, Any]]:
        self._results: dict[int, dict[str, Any]] = {
            each.number: {"fit_time": 0.0, "score_time": 0.0, "fit_error": None}
            for each in candidates
        }
        for group in grouped(candidates, "earlier_key"):
            self._run_group(group)
        return self._results

    @contextmanager
    def _timing(self, numbers: list[int], key: str) -> Iterator[None]:
        """Divides the time taken between the candidates that it served."""
        start = time.perf_counter()
        try:
            yield
        finally:
            seconds = time.perf_counter() - start
            for number in numbers:
                self._results[number][key] += seconds / len(numbers)

    @contextmanager
    def _fitting(self, candidates: list[Candidate]) -> Iterator[None]:
        """Times a step of the candidates' fit, and gives them the error score if it fails."""
        try:
            with self._timing([candidate.number for candidate in candidates], "fit_time"):
                yield
        except Exception:
            if self.error_score == "raise":
                raise
            for candidate in candidates:
                result, score = self._results[candidate.number], self.error_score
                if isinstance(self.scorer, _MultimetricScorer):
                    score = dict.fromkeys(self.scorer._scorers, score)
                result["fit_error"] = traceback.format_exc()
                result.update({f"{part.name}_scores": score for part in self.parts})

    def _evaluating(self, candidates: list[Candidate]) -> Any:
        weights = self.fit_params.get("sample_weight")
        return self.progress.evaluations(len(candidates), self.X, self.y, weights)

    def _run_group(self, group: list[Candidate]) -> None:
        """Candidates with the same preprocessing."""
        earlier, training = None, (self.X, self.y, self.fit_params)
        parts = [replace(part, transformed=part.X) for part in self.parts]
        if group[0].is_split:
            with self._fitting(group):
                earlier, training = fit_earlier_steps(group[0].model, *training)
            if earlier is None:
                with self._evaluating(group):
                    return
            for part in parts:
                part.transformed = None
                # If this fails, so will each scorer, with scikit-learn's usual warning.
                with suppress(Exception):
                    part.transformed = earlier.predict(copy.deepcopy(part.X))
        for family in grouped(group, "family_key"):
            with self._evaluating(family):
                if models := self._fit_family(family, *training):
                    for part in parts:
                        self._score_family(family, models, earlier, part)

    def _fit_family(self, family: list[Candidate], X: Any, y: Any, params: Any) -> dict[int, Any]:
        """Fits one candidate, and makes the others from it. Leaves out those that fail."""
        models, fitted = {}, None
        # The largest k goes first, so that the index is chosen for it.
        for candidate in sorted(family, key=lambda c: -((c.free or {}).get("n_neighbors") or 0)):
            with self._fitting([candidate]):
                if fitted is None or candidate.free is None:
                    model = clone(candidate.final)
                    if isinstance(model, IndexedEstimator):
                        model.n_jobs = self.n_jobs or model.n_jobs
                    model.fit(X, y, **with_step_names(model, params))
                    fitted = model
                else:
                    model = fitted._variant(candidate.free)
                models[candidate.number] = model
        return models

    def _score_family(
        self, family: list[Candidate], models: dict[int, Any], earlier: Any, part: Part
    ) -> None:
        key, left = f"{part.name}_scores", dict(models)
        timed = list(models) if part.name == "test" else []
        if part.leave_out or (family[0].free is not None and part.transformed is not None):
            with self._timing(timed, "score_time"):
                for number, scores in self._share_search(left, part, family[0].free).items():
                    self._results[number][key] = scores
        scorers = getattr(self.scorer, "_scorers", {None: self.scorer}).values()
        # A function of the user's own may look at the pipeline, or at the raw rows.
        needs_steps = part.transformed is None or not all(
            isinstance(scorer, _BaseScorer | _PassthroughScorer) for scorer in scorers
        )
        for candidate in (candidate for candidate in family if candidate.number in left):
            model, X = left[candidate.number], part.transformed
            if needs_steps and earlier is not None:
                model, X = with_final_step(earlier, model), part.X
            with self._timing([candidate.number] if timed else [], "score_time"):
                scores = _score(model, X, part.y, self.scorer, part.score_params, self.error_score)
            self._results[candidate.number][key] = scores

    def _share_search(self, left: dict[int, Any], part: Part, free: Any) -> dict[int, Any]:
        """Scores what it can and removes that from `left`. The others there get a source that
        answers these rows from one search, and if need be leaves each row out."""
        first, scores = next(iter(left.values())), {}
        source = first._ready().source._replace(groups=self.groups)
        found = source.search(None)
        try:
            found = found if part.leave_out else first._search(part.transformed)[0]
            scores = quick_scores(left, found, part.y, part.score_params, self.scoring)
            for number in scores:
                del left[number]
            if free and len(left) > 1:
                found = _cached(list(left.values()), found)
        except (TypeError, ValueError):
            # Bad test rows: each scorer will fail on them in the usual way.
            if not part.leave_out:
                return scores
        if left:
            known = source.rows() if found.leaves_out else found.queries, found
            left.update({number: model._variant({}, known=known) for number, model in left.items()})
        return scores


def _cached(models: list[Any], found: Search) -> Search:
    """The search with stored lists that serve as many of the models as they can."""
    is_local = isinstance(models[0], LocallyWeightedRegressor)
    if is_local and models[0]._fitted.learnt.order is not None and found.source.groups is None:
        return found  # On one column there is no search to share.
    most = min(found.most_neighbors, _MOST_STORED // len(found))
    sizes = [model.n_neighbors_ if is_local else model.n_neighbors for model in models]
    k = max((int(size) for size in sizes if size and size <= most), default=0)
    return found.cached(k, with_ties=is_local) if k else found
