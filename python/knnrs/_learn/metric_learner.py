"""The learnt distance alone, as a transformer."""

from typing import Any, ClassVar

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from typing_extensions import Self

from .._estimators.base import COUNT, Constraints
from .._estimators.fitted import column_attributes
from .._estimators.targets import RowWeights, group_labels, group_numbers
from .._input import Floats, as_seed
from .._sklearn_compat import StrOptions
from .base import TableLearner
from .columns import read_table
from .distance import LearntDistance
from .examples import Examples, Table, learning_targets
from .training import SPREAD_SAMPLE, STAGES, Learner

_MOST_COMPONENTS = 1024


class MetricLearner(ClassNamePrefixFeaturesOutMixin, TransformerMixin, TableLearner):
    """Map the rows of a raw table to points, so that rows with similar targets lie close together.

    Each column adds a vector to a row's point. For a category that is a vector of its own; for a
    number or a date it moves along a path, which bends at the column's quantiles. The Euclidean
    distance between the points suits any estimator or index.

    Parameters
    ----------
    n_components : int, optional
        The number of coordinates of a point. By default it is as many as are of use, up to 32.
    target : {"auto", "classes", "numeric"}, default="auto"
        "auto" takes text, booleans and whole numbers of few kinds for classes.
    n_jobs : int, optional
        The number of threads; by default, one for each core. Learning uses up to eight.
    random_state : int, RandomState or None, default=0
        The same seed gives the same model, on any number of threads.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    n_components_ : int
    feature_importances_ : ndarray of shape (d,)
        Each column's share of the points' variance. They sum to 1.

    Examples
    --------
    >>> import knnrs
    >>> from sklearn.datasets import load_wine
    >>> knnrs.MetricLearner(2).fit_transform(*load_wine(return_X_y=True)).shape
    (178, 2)
    """

    _parameter_constraints: ClassVar[Constraints] = {
        **TableLearner._parameter_constraints,
        "n_components": [COUNT, None],
        "target": [StrOptions({"auto", "classes", "numeric"})],
    }
    _learnt_type = LearntDistance
    __metadata_request__fit = {"groups": False}  # noqa: RUF012

    def __init__(
        self,
        n_components: int | None = None,
        *,
        target: str = "auto",
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.n_components, self.target = n_components, target
        self.n_jobs, self.random_state, self.verbose = n_jobs, random_state, verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Learn the map from classes or numeric targets.

        Parameters
        ----------
        X : array or frame of shape (n, d)
            It may hold numbers, categories, text labels, dates and gaps.
        y : array-like of shape (n,) or (n, n_outputs)
        sample_weight : array-like of shape (n,), optional
            How much each row counts. A row of weight 0 takes no part.
        groups : array-like of shape (n,), optional
            Rows of one group, such as one customer, never stand in for each other. Give these if
            predictions will be for new groups.
        """
        return self._fit(X, y, sample_weight, groups)

    def _learn(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> dict[str, Any]:
        if (axes := self.n_components and int(self.n_components)) and axes > _MOST_COMPONENTS:
            raise ValueError(f"n_components must be at most {_MOST_COMPONENTS}, not {axes}")
        columns, numbers = read_table(X)
        targets, count = learning_targets(y, len(numbers), self.target), len(numbers)
        rows = (
            RowWeights.of(sample_weight, count).values,
            group_numbers(group_labels(groups, count)),
        )
        examples = Examples.of(Table(columns, numbers, *targets, *rows))
        learner = Learner(examples, axes, False, as_seed(self.random_state), self._options)
        with self._bar(STAGES) as on_stage:
            learner.train(on_stage)
            distance = learner.distance(keeps_axes=bool(axes))
        return column_attributes(X, numbers) | {
            "_learnt": distance,
            "n_components_": distance.axes,
            "feature_importances_": distance.importances(examples.places[:SPREAD_SAMPLE], 1),
        }

    def transform(self, X: Any) -> Floats:
        """The point of each row of `X`, in an array of shape (m, n_components_)."""
        distance = (model := self._snapshot())._learnt
        places = distance.encoding.places(model._numbers(X, distance.encoding.columns))
        return np.asarray(distance.embed(places, model._options)[0], np.float64)

    @property
    def _n_features_out(self) -> Any:
        return self.n_components_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
