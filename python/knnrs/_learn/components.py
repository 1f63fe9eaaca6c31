"""Neighbourhood components analysis."""

import time
from typing import Any

import numpy as np
import scipy.optimize
import sklearn.neighbors
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data
from threadpoolctl import threadpool_limits
from typing_extensions import Self

from .. import _knnrs
from .._estimators.fitted import detached, publish
from .._estimators.migration import Versioned
from .._input import Array, Floats
from .._runtime import warn


class NeighborhoodComponentsAnalysis(Versioned, sklearn.neighbors.NeighborhoodComponentsAnalysis):
    """Learn a linear map under which a row's neighbours are likely to be of its class.

    It has the objective, the parameters and the attributes of scikit-learn's class, but needs
    memory only in proportion to the rows. Its time still grows with their square, so beyond some
    50,000 rows, and for raw frames or numeric targets, use `MetricLearner`.

    Parameters
    ----------
    n_components : int, optional
        The number of coordinates that rows are mapped to. By default, that of the columns.
    init : {"auto", "pca", "lda", "identity", "random"} or ndarray, default="auto"
        The map to start from. "auto" is the first of "lda", "pca" and "identity" that can reduce
        the columns to `n_components`.
    warm_start : bool, default=False
        Start from the map of the last fit.
    max_iter : int, default=50
        The most iterations of L-BFGS.
    tol : float, default=1e-5
        The tolerance at which it stops.
    callback : callable, optional
        Is given the flattened map and the number of each iteration.
    verbose : int, default=0
        Print the objective whenever it is evaluated.
    random_state : int, RandomState or None, default=None
        Seeds "pca" and "random".

    Attributes
    ----------
    components_ : ndarray of shape (n_components, d)
    n_iter_ : int
    random_state_ : RandomState

    Examples
    --------
    >>> import knnrs
    >>> from sklearn.datasets import load_iris
    >>> knnrs.NeighborhoodComponentsAnalysis(2).fit_transform(*load_iris(return_X_y=True)).shape
    (150, 2)
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Learn the map from numeric rows and their classes."""
        model = detached(self)
        model._learn(X, y)
        publish(self, {name: value for name, value in vars(model).items() if name.endswith("_")})
        return self

    def _learn(self, X: Any, y: Any) -> None:
        self._validate_params()
        X, y = validate_data(self, X, y, ensure_min_samples=2)
        check_classification_targets(y)
        classes, init = np.unique(y, return_inverse=True)[1], self._checked_start(X.shape[1])
        self.random_state_, self.n_iter_, start = (
            check_random_state(self.random_state),
            0,
            time.time(),
        )
        first = np.ravel(self._initialize(X, classes, init))
        # Distances come from products, which lose least if the rows are centred.
        given = X - X.mean(axis=0, dtype=np.float64), classes, -1.0
        options = {
            "tol": self.tol,
            "callback": self._callback,
            "options": {"maxiter": self.max_iter},
        }
        # Idle BLAS threads spin for a while, and would take the cores from ours.
        with threadpool_limits(1, "blas"):
            found = scipy.optimize.minimize(
                self._loss_grad_lbfgs, first, given, "L-BFGS-B", True, **options
            )
        self.components_ = found.x.reshape(-1, X.shape[1])
        if self.verbose and not found.success:
            warn(
                f"[{type(self).__name__}] NCA did not converge: {found.message}", ConvergenceWarning
            )
        self._report(f"Training took {time.time() - start:8.2f}s.")

    def _checked_start(self, width: int) -> Any:
        """`init`, if it and `n_components` suit the rows. Programs match scikit-learn's words."""
        preferred = "The preferred dimensionality of the projected space `n_components` "
        preferred += f"({self.n_components})"
        if (self.n_components or 0) > width:
            raise ValueError(
                f"{preferred} cannot be greater than the given data dimensionality ({width})!"
            )
        if (
            self.warm_start
            and (known := getattr(self, "components_", np.empty((0, width))).shape[1]) != width
        ):
            raise ValueError(
                f"The new inputs dimensionality ({width}) does not match the input dimensionality "
                f"of the previously learned transformation ({known})."
            )
        if isinstance(self.init, str):
            return self.init
        outputs, inputs = (init := check_array(self.init)).shape
        given = "of the given linear transformation `init`"
        if inputs != width:
            raise ValueError(
                f"The input dimensionality ({inputs}) {given} must match the dimensionality of the "
                f"given inputs `X` ({width})."
            )
        if outputs > inputs:
            raise ValueError(
                f"The output dimensionality ({outputs}) {given} cannot be greater than its input "
                f"dimensionality ({inputs})."
            )
        if self.n_components not in (None, outputs):
            raise ValueError(
                f"{preferred} does not match the output dimensionality {given} ({outputs})!"
            )
        return init

    def _report(self, *lines: str) -> None:
        for line in lines if self.verbose else ():
            print(f"[{type(self).__name__}] {line}".rstrip(), flush=True)

    def _loss_grad_lbfgs(
        self, flat: Floats, X: Array, classes: Array, sign: float = 1
    ) -> tuple[float, Floats]:
        """The objective and its gradient. As in scikit-learn, `classes` may be a table that says
        which rows are of the same class."""
        if not self.n_iter_:
            self.n_iter_, header = 1, f"{'Iteration':>10} {'Objective Value':>20} {'Time(s)':>10}"
            self._report("", header, "-" * len(header))
        start, points = time.time(), np.asarray(X @ flat.reshape(-1, X.shape[1]).T, np.float64, "C")
        if not np.abs(points).max() < 1e140:
            raise ValueError("X has values so large that squared distances overflow: scale it down")
        numbers = (classes.argmax(axis=1) if classes.ndim > 1 else classes).astype(np.float64)
        objective, by_points = _knnrs.component_objective(points, numbers, _knnrs.Options(None))
        self._report(f"{self.n_iter_:>10} {objective:>20.6e} {time.time() - start:>10.2f}")
        return sign * objective, sign * (by_points.T @ X).ravel()
