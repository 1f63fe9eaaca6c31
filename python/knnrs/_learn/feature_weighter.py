"""Learning a scale for each column."""

from dataclasses import replace
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn.feature_selection import SelectorMixin
from typing_extensions import Self

from .._estimators.base import COUNT, Constraints
from .._estimators.fitted import column_attributes
from .._input import Array, Floats, as_seed
from .._sklearn_compat import Interval, StrOptions, _check_feature_names_in
from .base import TableLearner
from .columns import read_table
from .encoding import Encoding
from .examples import Table, learning_targets, standardised
from .linear_parts import LinearParts
from .scales import COARSE_POOL, Objective


class FeatureWeighter(SelectorMixin, TableLearner):
    """Learn a scale for each column that makes Euclidean neighbours predict well.

    It minimises a smooth leave-one-out loss over short neighbour lists. Columns may be in any
    units. Those that don't help get a scale of exactly 0, and `transform` leaves them out.

    It also takes a raw frame. A column's 32 commonest categories, and its gaps, then become
    indicators with scales of their own, and a date also gives its hour, weekday and season. A
    missing number is replaced by the median. `get_feature_names_out` names the parts that are kept.

    Parameters
    ----------
    n_neighbors : int, default=30
        The length of the lists.
    target : {"auto", "classes", "numeric"}, default="auto"
        "auto" takes text, booleans and whole numbers of few kinds for classes.
    max_iter : int, default=12
        The most rounds, among a sample of the rows and then among all. Each round searches for
        neighbours once, and improves the scales on those lists.
    max_samples : int, default=10000
        The most rows whose loss is measured. Every row can be their neighbour.
    n_jobs : int, optional
    random_state : int, RandomState or None, default=0
        Seeds the choice of those rows.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    weights_ : ndarray of shape (d,)
        What each column is multiplied by, in its own units; or the largest scale of its parts.
    feature_importances_ : ndarray of shape (d,)
        The scales of the standardised columns, as shares that sum to 1.
    n_iter_ : int

    Examples
    --------
    >>> import knnrs, numpy as np
    >>> X = np.random.default_rng(0).random((500, 3)) * [1, 1000, 1]
    >>> knnrs.FeatureWeighter().fit(X, X[:, 0] > X[:, 2]).get_support()
    array([ True, False,  True])
    """

    _parameter_constraints: ClassVar[Constraints] = {
        "n_neighbors": [Interval(Integral, 2, None, closed="left")],
        "target": [StrOptions({"auto", "classes", "numeric"})],
        "max_iter": [COUNT],
        "max_samples": [Interval(Integral, 2, None, closed="left")],
        **TableLearner._parameter_constraints,
    }
    _learnt_type = LinearParts

    def __init__(
        self,
        n_neighbors: int = 30,
        *,
        target: str = "auto",
        max_iter: int = 12,
        max_samples: int = 10_000,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.n_neighbors, self.target, self.max_iter = n_neighbors, target, max_iter
        self.max_samples, self.n_jobs = max_samples, n_jobs
        self.random_state, self.verbose = random_state, verbose

    def fit(self, X: Any, y: Any) -> Self:
        """Learn the scales from classes or numeric targets, of one or several outputs."""
        return self._fit(X, y)

    def _learn(self, X: Any, y: Any) -> dict[str, Any]:
        columns, numbers = read_table(X)
        targets, are_classes = learning_targets(y, len(numbers), self.target)
        rows = Table(columns, numbers, targets, are_classes).distinct()[0]
        # Equal distances go by row number, so equal rows must not lie together.
        rows = np.random.default_rng(as_seed(self.random_state)).permutation(rows)
        parts = LinearParts.of(Encoding.of(columns, numbers), numbers)
        standard, factors = (
            np.empty((len(rows), len(parts.parts)), np.float32),
            np.empty(len(parts.parts)),
        )
        for at, part in enumerate(parts.parts):
            standard[:, at], factors[at] = standardised(parts.values(part, numbers)[rows])
        if not factors.any():
            raise ValueError("every column of X is constant, so there is nothing to weigh")
        targets = targets[rows]
        if not are_classes:
            targets = np.column_stack([standardised(column)[0] for column in targets.T])
        objective = Objective(standard, targets, are_classes, self.n_neighbors, self.n_jobs)
        point, rounds = self._optimise(objective, np.append(factors > 0, 10.0))
        scales, weights = np.sqrt(point[:-1]) * factors, np.zeros(numbers.shape[1])
        np.maximum.at(weights, parts.owners, scales)
        importances = np.sqrt(np.bincount(parts.owners, point[:-1], len(weights)))
        kept = [
            part._replace(scale=own)
            for part, own in zip(parts.parts, scales.tolist(), strict=True)
            if own
        ]
        return column_attributes(X, numbers) | {
            "_learnt": replace(parts, parts=kept),
            "n_iter_": rounds,
            "feature_importances_": importances / importances.sum(),
            "weights_": weights,
        }

    def _optimise(self, objective: Objective, point: Floats) -> tuple[Floats, int]:
        everyone = np.arange(len(objective.rows), dtype=np.int64)
        # Columns are judged on other rows than they were fitted on, where there are enough.
        anchors, judges = everyone[: self.max_samples], everyone[-self.max_samples :]
        coarse, rounds = COARSE_POOL * objective.k, 0
        pools = [coarse] * (len(everyone) > 2 * coarse) + [len(everyone)]
        with self._bar(len(pools) * self.max_iter) as on_round:
            for pool in pools:
                objective.pool = pool
                point, rounds = objective.descend(anchors, point, self.max_iter, on_round)
            return objective.prune(judges, point), rounds

    def _get_support_mask(self) -> Array:
        return np.asarray(self._snapshot().weights_ > 0)

    def transform(self, X: Any) -> Floats:
        """The columns whose scale is above 0, or their parts, each multiplied by its scale."""
        learnt = (model := self._snapshot())._learnt
        numbers = model._numbers(X, learnt.encoding.columns)
        return np.column_stack([learnt.values(part, numbers) * part.scale for part in learnt.parts])

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The names of what `transform` gives, such as "age", "age missing" and "city=Oslo"."""
        learnt = (model := self._snapshot())._learnt
        names = _check_feature_names_in(model, input_features)
        return np.array([learnt.name(part, names) for part in learnt.parts], object)

    def inverse_transform(self, X: Any) -> Floats:
        """The columns in their own units again, with zeros for those that were left out."""
        kept = self._get_support_mask()
        if not self._learnt.are_columns:
            raise ValueError("categories, dates and gaps can't be restored from their scaled parts")
        return np.asarray(super().inverse_transform(X) / np.where(kept, self.weights_, 1))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
