"""LinearRegression and Ridge."""

from functools import partial
from typing import Any, Self

import numpy as np
from sklearn import linear_model as plain
from sklearn.utils import assert_all_finite, check_array
from sklearn.utils.validation import validate_data

from scrygpu._algorithms.least_squares.design import (
    READABLE_DTYPES,
    Design,
    Gram,
    TransposedDesign,
)
from scrygpu._algorithms.least_squares.solvers import Solution, minimum_norm, ridge
from scrygpu._compat.base import DEVICE_CONSTRAINT, DropIn, unchanged_on_error, why_not_dense
from scrygpu._compat.fitted_floats import result_dtype, set_floats
from scrygpu._compat.least_squares.gram import from_gram, gram_job
from scrygpu._compat.least_squares.together import RIDGES
from scrygpu._compat.legacy import check_sample_weight, validate_parameters
from scrygpu._compat.linear_prediction import linear_scores
from scrygpu._dispatch.legacy import leave_to_sklearn, place
from scrygpu._runtime.errors import PrecisionLost
from scrygpu._runtime.profile import note_decision
from scrygpu._runtime.program import HostArray

# Refinement multiplies X by each target's coefficients, about this many times.
_REFINING_PASSES = 3


class _LeastSquares(DropIn):
    _input_dtype: Any = "numeric"

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the coefficients. An error keeps the earlier fit."""
        return self._fit_sharing({}, X, y, sample_weight)

    def _fit_sharing(
        self, designs: dict[bool, Design], /, X: Any, y: Any, sample_weight: Any = None
    ) -> Self:
        """Fits of the same data that share ``designs`` share their Gram matrices."""
        op = f"{type(self).__name__}.fit"
        with unchanged_on_error(self):
            validate_parameters(self)
            self.device_, self._float64 = "cpu", {}
            if reason := why_not_dense(X) or why_not_dense(y) or self._unsupported():
                leave_to_sklearn(op, self.device, reason)
                return super().fit(X, y, sample_weight=sample_weight)  # type: ignore[no-any-return]
            # The pass that forms the Gram matrix notices NaN, which saves a pass here.
            X, y = validate_data(
                self,
                X,
                y,
                dtype=self._input_dtype,
                y_numeric=True,
                multi_output=True,
                ensure_all_finite=False,
            )
            if X.dtype not in READABLE_DTYPES:
                X = check_array(X, dtype=np.float64)
            weights = (
                None
                if sample_weight is None
                else check_sample_weight(sample_weight, X, dtype=np.float64)
            )
            self._fit_dense(op, X, y, weights, designs)
        return self

    def predict(self, X: Any) -> Any:
        """Return the fitted values, in the dtype that scikit-learn would."""
        return linear_scores(self, "predict", X, partial(super().predict, X))

    def _fit_dense(
        self,
        op: str,
        X: HostArray,
        y: HostArray,
        weights: HostArray | None,
        designs: dict[bool, Design],
    ) -> None:
        dtype, targets = result_dtype(X), y.reshape(len(y), -1)
        if (weights is not None and weights.min() < 0) or not self._accepts(targets.shape[1]):
            self._fit_by_sklearn(X, y, weights)  # which words the error
            return
        kind, centred = TransposedDesign if X.shape[1] > len(X) else Design, self.fit_intercept
        if centred not in designs:
            designs[centred] = kind(X, targets, weights, centred=centred)
        design = designs[centred]
        passes = _REFINING_PASSES * targets.shape[1]
        device = place(
            gram_job(op, design.length, design.width, dtype.itemsize, passes), self.device
        )
        solve = partial(self._solve, design, itemsize=dtype.itemsize)
        check = partial(assert_all_finite, X, estimator_name=type(self).__name__, input_name="X")
        try:
            solution, device = from_gram(op, self.device, device, design, solve, check)
        except PrecisionLost as error:
            note_decision(op, "cpu", f"{error}; using scikit-learn's solver")
            self._fit_by_sklearn(X, y, weights)
            return
        coef = solution.coefficients.T
        intercept = design.y_mean - coef @ design.mean
        self._finish(solution, dtype, coef, intercept, y.ndim)
        if not self.fit_intercept:
            self.intercept_ = 0.0
        self.device_ = device.kind

    def _fit_by_sklearn(self, X: HostArray, y: HostArray, weights: HostArray | None) -> None:
        """In float64, whatever the input."""
        model = self._plain_class()(**self._plain_params() | {"copy_X": False})
        model.fit(np.array(X, np.float64), y, sample_weight=weights)
        fitted = {name: value for name, value in vars(model).items() if name.endswith("_")}
        self.__dict__.update(fitted)
        floats = {name: fitted[name] for name in ("coef_", "singular_") if name in fitted}
        floats |= {"intercept_": model.intercept_} if self.fit_intercept else {}
        set_floats(self, result_dtype(X), **floats)

    def _unsupported(self) -> str | None:
        return "positive=True has no GPU kernel" if self.positive else None

    def _accepts(self, targets: int) -> bool:
        return True

    def _solve(self, design: Design, gram: Gram, itemsize: int) -> Solution:
        raise NotImplementedError

    def _finish(
        self,
        solution: Solution,
        dtype: np.dtype[Any],
        coef: HostArray,
        intercept: HostArray,
        ndim: int,
    ) -> None:
        raise NotImplementedError


class LinearRegression(_LeastSquares, plain.LinearRegression):
    """Ordinary least squares from one pass over the rows, on any GPU.

    It has the parameters, attributes and methods of :class:`sklearn.linear_model.LinearRegression`,
    and gives its float64 answer on every device: the minimum-norm one, if columns are collinear.

    Parameters
    ----------
    device : {"auto", "cpu", "gpu", "gpu:N"}, default="auto"
        Where to form the Gram matrix.

    Attributes
    ----------
    device_ : {"cpu", "gpu"}
        Where the last fit ran.

    Examples
    --------
    >>> from scrygpu import LinearRegression
    >>> model = LinearRegression().fit([[0, 0], [1, 1], [2, 2]], [1, 3, 5])
    >>> model.coef_.round(6), model.rank_
    (array([1., 1.]), 1)
    """

    __module__ = "scrygpu.linear_model"
    _parameter_constraints = plain.LinearRegression._parameter_constraints | DEVICE_CONSTRAINT

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        tol: float = 1e-6,
        n_jobs: int | None = None,
        positive: bool = False,
        device: str = "auto",
    ) -> None:
        super().__init__(
            fit_intercept=fit_intercept, copy_X=copy_X, tol=tol, n_jobs=n_jobs, positive=positive
        )
        self.device = device

    def _solve(self, design: Design, gram: Gram, itemsize: int) -> Solution:
        return minimum_norm(design, gram, self.tol, itemsize)

    def _finish(
        self,
        solution: Solution,
        dtype: np.dtype[Any],
        coef: HostArray,
        intercept: HostArray,
        ndim: int,
    ) -> None:
        if ndim == 1:
            coef, intercept = coef[0], intercept[0]
        set_floats(
            self, dtype, coef_=coef, intercept_=intercept, singular_=solution.singular_values
        )
        self.rank_ = solution.rank


class Ridge(_LeastSquares, plain.Ridge):
    """Least squares with an L2 penalty, from one pass over the rows, on any GPU.

    It has the parameters, attributes and methods of :class:`sklearn.linear_model.Ridge`, and gives
    its float64 answer on every device. The solvers "auto" and "cholesky" have a GPU kernel.

    Parameters
    ----------
    device : {"auto", "cpu", "gpu", "gpu:N"}, default="auto"
        Where to form the Gram matrix.

    Attributes
    ----------
    device_ : {"cpu", "gpu"}
        Where the last fit ran.

    Examples
    --------
    >>> from scrygpu import Ridge
    >>> Ridge(alpha=2).fit([[0], [1], [2]], [0, 2, 4]).coef_.round(6)
    array([1.])
    """

    __module__ = "scrygpu.linear_model"
    _shared_fits = RIDGES
    _parameter_constraints = plain.Ridge._parameter_constraints | DEVICE_CONSTRAINT
    _input_dtype = READABLE_DTYPES

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-4,
        solver: str = "auto",
        positive: bool = False,
        random_state: Any = None,
        device: str = "auto",
    ) -> None:
        super().__init__(
            alpha,
            fit_intercept=fit_intercept,
            copy_X=copy_X,
            max_iter=max_iter,
            tol=tol,
            solver=solver,
            positive=positive,
            random_state=random_state,
        )
        self.device = device

    def _unsupported(self) -> str | None:
        if self.solver not in ("auto", "cholesky"):
            return f"solver={self.solver!r} has no GPU kernel"
        alphas = np.asarray(self.alpha, float)
        if not (np.isfinite(alphas) & (alphas >= 0)).all():
            return "a negative or infinite alpha has no GPU kernel"
        return super()._unsupported()

    def _accepts(self, targets: int) -> bool:
        return np.size(self.alpha) in (1, targets)

    def _solve(self, design: Design, gram: Gram, itemsize: int) -> Solution:
        alphas = np.broadcast_to(np.ravel(np.asarray(self.alpha, float)), design.b.shape[1:])
        return ridge(design, gram, alphas, itemsize)

    def _finish(
        self,
        solution: Solution,
        dtype: np.dtype[Any],
        coef: HostArray,
        intercept: HostArray,
        ndim: int,
    ) -> None:
        # A single column of targets gives a flat coef_ here, unlike in LinearRegression.
        coef, intercept = (
            coef[0] if len(coef) == 1 else coef,
            intercept[0] if ndim == 1 else intercept,
        )
        set_floats(self, dtype, coef_=coef, intercept_=intercept)
        self.n_iter_, self.solver_ = None, "cholesky"
