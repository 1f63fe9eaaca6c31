"""What the estimators that learn a distance from a raw table share."""

from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import Any, ClassVar

from sklearn.utils.validation import check_is_fitted, validate_data
from tqdm.auto import tqdm
from typing_extensions import Self

from .._estimators.base import Constraints
from .._estimators.fitted import detached, publish
from .._estimators.migration import Versioned
from .._estimators.targets import check_target_given
from .._input import Floats, check_length, computed, is_frame, refuse_lazy
from .._knnrs import Options
from .._metrics.mixed import Columns, as_cells
from .._runtime import as_n_jobs


class TableLearner(Versioned):
    """Its fit is one frozen value, `_learnt`, which can give and take a plain `state`."""

    _parameter_constraints: ClassVar[Constraints] = {
        "n_jobs": [Integral, None],
        "random_state": ["random_state"],
        "verbose": ["verbose"],
    }
    _learnt_type: ClassVar[Any]

    def _fit(self, X: Any, y: Any, *others: Any) -> Self:
        """Runs `_learn` with the parameters as they are now, and publishes the result."""
        model = detached(self)
        model._validate_params()
        check_target_given(model, y)
        publish(self, model._learn(*computed(X, y, *others)))
        return self

    @contextmanager
    def _bar(self, total: int) -> Iterator[Any]:
        """Gives a function that counts one stage of a fit, which may take fewer than `total`."""
        with tqdm(total=total, desc="knnrs", disable=not self.verbose) as bar:
            yield bar.update
            bar.update(total - bar.n)

    @property
    def _options(self) -> Options:
        return Options(as_n_jobs(self.n_jobs))

    def _snapshot(self) -> Self:
        """A fitted copy, which no other thread can change."""
        check_is_fitted(model := detached(self))
        return model

    def _numbers(self, X: Any, columns: Columns) -> Floats:
        """The cells of a table that has the columns of the one at fit."""
        refuse_lazy(X, "X")
        table = X if is_frame(X) else as_cells(X, "X")
        validate_data(self, table, reset=False, skip_check_array=True)
        check_length(numbers := columns.encode(X if isinstance(X, list) else table, "X"))
        return numbers

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return state | {"_learnt": state["_learnt"].state()} if "_learnt" in state else state

    def _restored(self, state: dict[str, Any]) -> dict[str, Any]:
        stored = state.get("_learnt")
        return state | {"_learnt": self._learnt_type.from_state(stored)} if stored else state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags
