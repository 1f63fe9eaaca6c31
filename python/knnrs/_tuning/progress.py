"""Telling the progress bar, and scikit-learn's callbacks, how far a search has come."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from tqdm.auto import tqdm


class Progress:
    """The tasks are those of `GridSearchCV`: a search of many evaluations, and then a refit."""

    def __init__(self, search: Any, X: Any, y: Any, sample_weight: Any) -> None:
        self._search, self._started = search, 0
        self._whole = self._data(X, y, sample_weight)
        self._root: Any = None
        self._evaluations: Any = None
        # scikit-learn has callbacks from 1.9 on.
        if hasattr(search, "_init_callback_context"):
            self._root = search._init_callback_context(max_subtasks=1 + (search.refit is not False))

    def _data(self, X: Any, y: Any, weights: Any) -> dict[str, Any]:
        metadata = None if weights is None else {"sample_weight": weights}
        return {"estimator": self._search, "X": X, "y": y, "metadata": metadata}

    @contextmanager
    def _tasks(self, contexts: list[Any], data: dict[str, Any]) -> Iterator[None]:
        for context in contexts:
            context.call_on_fit_task_begin(**data)
        yield
        for context in contexts:
            context.call_on_fit_task_end(**data)

    def fit(self) -> Any:
        return self._tasks([self._root] if self._root else [], self._whole)

    @contextmanager
    def search(self, total: int, may_grow: bool) -> Iterator[None]:
        contexts = []
        if self._root and self._root._callbacks:
            most = None if may_grow else total
            self._evaluations = self._root.subcontext("search", None, most, False)
            contexts.append(self._evaluations)
        self._bar = tqdm(total=total, unit="fit", desc="knnrs", disable=not self._search.verbose)
        with self._bar, self._tasks(contexts, {"estimator": self._search}):
            yield

    def expect_more(self, count: int) -> None:
        self._bar.total = (self._bar.total or 0) + count

    @contextmanager
    def evaluations(self, count: int, X: Any, y: Any, sample_weight: Any) -> Iterator[None]:
        """For some candidates that are fitted and scored together, on one split."""
        numbers = range(self._started, self._started + count) if self._evaluations else ()
        contexts = [self._evaluations.subcontext("candidate-split-evaluation", n) for n in numbers]
        self._started += count
        with self._tasks(contexts, self._data(X, y, sample_weight)):
            yield
        self._bar.update(count)

    @contextmanager
    def refit(self, model: Any) -> Iterator[None]:
        contexts = [self._root.subcontext("refit-with-best-params")] if self._root else []
        passing_on = contexts[0].propagate_callback_context(model) if contexts else nullcontext()
        with passing_on, self._tasks(contexts, self._whole):
            yield
