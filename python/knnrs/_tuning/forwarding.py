"""The methods of a search's best estimator, with its preprocessing in front of them."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._input import is_frame
from .._input.names import check_names, column_names
from .._input.row_labels import RowLabels, one_row, stored_labels
from .._predict.explanation import Explanation
from .pipelines import final_step, keeps_rows, transformed


def _if_best_has(name: str) -> Any:
    def check(search: Any) -> bool:
        if not search.refit:
            raise AttributeError(f"{name} needs a best estimator: search with refit=True")
        return hasattr(final_step(getattr(search, "best_estimator_", search.estimator)), name)

    return available_if(check)


def _forwarded(name: str) -> Any:
    def method(self: Any, X: Any = None, *arguments: Any, **options: Any) -> Any:
        check_is_fitted(self)
        model = self.best_estimator_
        if hasattr(model, name) and X is not None:
            return getattr(model, name)(X, *arguments, **options)
        return getattr(final_step(model), name)(transformed(model, X), *arguments, **options)

    method.__name__ = method.__qualname__ = name
    method.__doc__ = f"`{name}` of the best estimator, for rows that have not been preprocessed."
    return _if_best_has(name)(method)


class Forwarding:
    predict = _forwarded("predict")
    predict_proba = _forwarded("predict_proba")
    predict_set = _forwarded("predict_set")
    predict_interval = _forwarded("predict_interval")
    predict_quantiles = _forwarded("predict_quantiles")
    neighbor_weights = _forwarded("neighbor_weights")
    kneighbors = _forwarded("kneighbors")
    radius_neighbors = _forwarded("radius_neighbors")

    # Of the training table, if it was a frame. Preprocessing may hide these from the last step.
    _frame: dict[str, Any] | None = None

    def _remember_frame(self, X: Any, model: Any) -> None:
        self._frame = None
        if is_frame(X) and final_step(model) is not model:
            labels = stored_labels(RowLabels.of(X), len(X)) if keeps_rows(model) else None
            library = type(X).__module__.partition(".")[0]
            self._frame = {"library": library, "names": column_names(X), "labels": labels}

    def _as_at_fit(self, x: Any) -> Any:
        """One query in a table of the kind that the preprocessing was fitted on."""
        table = one_row(x, self._frame["names"] if self._frame else None)
        if not self._frame or is_frame(table):
            return table
        import narwhals.stable.v2 as nw

        check_names(column_names(table), names := self._frame["names"], "x")
        if len(cells := np.array(table, object)[0]) != len(names):
            raise ValueError(f"x has {len(cells)} columns, but there were {len(names)} at fit")
        columns = {name: [cell] for name, cell in zip(names, cells, strict=True)}
        return nw.from_dict(columns, backend=self._frame["library"]).to_native()

    @_if_best_has("explain")  # type: ignore[untyped-decorator]
    def explain(self: Any, x: Any, **options: Any) -> Explanation:
        """`explain` of the best estimator, for a row that has not been preprocessed."""
        check_is_fitted(self)
        model = self.best_estimator_
        if (final := final_step(model)) is model:
            return model.explain(x, **options)  # type: ignore[no-any-return]
        found: Explanation = final.explain(transformed(model, self._as_at_fit(x)), **options)
        if self._frame and self._frame["labels"] is not None:
            found = replace(found, labels=self._frame["labels"][found.rows])
        with suppress(AttributeError):  # A step may not know what its columns are called.
            found = replace(found, columns=model[:-1].get_feature_names_out().tolist())
        return found
