"""`neighbor_weights` and `explain`, for every classifier and regressor."""

from typing import Any

import numpy as np

from .._input import as_count
from .._input.row_labels import labels_of, one_row
from .._metrics.shares import column_shares
from .._predict.contributions import Contributions
from .._predict.explanation import Explanation
from .._predict.source import Search
from .._predict.vote import Vote
from .base import IndexedEstimator
from .fitted import detached


def checked_output(output: Any, n_outputs: int) -> int:
    if (number := as_count(output, "output", 0)) >= n_outputs:
        raise ValueError(f"output must be below the number of outputs, {n_outputs}, not {output}")
    return number


class Explaining:
    """The public methods. A model gives `_neighbor_weights` and `_explain`."""

    # A search that routes metadata must not fail because `groups` were meant for its splitter.
    __metadata_request__fit = {"groups": False}  # noqa: RUF012

    def neighbor_weights(self: Any, X: Any, *, output: int | None = None) -> Any:
        """The weight of each training row in each prediction.

        With these weights W, `W @ y` is the mean, and `W @ (y[:, None] == classes_)` is the class
        shares. A median is taken under them. A local fit's may be negative.

        Parameters
        ----------
        X : array-like of shape (m, d), or None
            `None` stands for the training rows, each without itself and its group.
        output : int, optional
            Which of several outputs is meant. It is needed only where their weights differ.

        Returns
        -------
        CSR array of shape (m, n_samples_fit_)
            Each row sums to 1, but that of a query without a voter is empty.
        """
        return detached(self)._neighbor_weights(X, output)

    def explain(self: Any, x: Any, *, output: int | None = None) -> Explanation:
        """The prediction for one query, with the training rows that it comes from.

        Parameters
        ----------
        x : a table of one row, a row of a frame, a vector, or a dict by column name
        output : int, optional
            As for `neighbor_weights`.
        """
        return detached(self)._explain(x, output)  # type: ignore[no-any-return]


def _contributions(predictor: Any, found: Search, output: Any) -> tuple[Any, Contributions]:
    """The predictor of the output that is meant, and what goes into its predictions."""
    if output is not None:
        predictor = predictor.of_output(checked_output(output, predictor.n_outputs))
    if predictor.shares_weights or predictor.n_outputs == 1:
        return predictor, predictor.contributions(found)
    each = (predictor.of_output(own).contributions(found) for own in range(predictor.n_outputs))
    first = next(each)
    if not all(np.allclose(first.weights, other.weights, 0, 1e-12) for other in each):
        raise ValueError("the neighbours have other weights in each output: choose one by output=")
    return predictor, first


class Supervised(Explaining, IndexedEstimator):
    """An estimator that predicts from the rows in its index."""

    def _neighbor_weights(self, X: Any, output: Any) -> Any:
        found, predictor = self._search(X)
        return _contributions(predictor, found, output)[1].matrix(found.n_rows)

    def _explain(self, x: Any, output: Any) -> Explanation:
        source, predictor = self._ready()
        query = source.encode(one_row(x, source.space.names))
        predictor, lists = _contributions(predictor, found := source.search(query), output)
        order = np.argsort(-lists.weights, kind="stable")
        rows, distances, weights = lists.rows[order], lists.distances[order], lists.weights[order]
        (prediction, targets), shares = predictor.explained(found, rows), None
        if isinstance(query, np.ndarray) and source.space.has_coordinates:
            shares = column_shares(source.space, query[0], source.rows()[rows])
        return Explanation(
            prediction,
            rows,
            labels_of(self._fitted.row_labels, rows),
            distances,
            weights,
            targets,
            np.zeros(targets.shape),
            shares,
            source.space.names or list(range(self.n_features_in_)),
            isinstance(predictor, Vote),
        )
