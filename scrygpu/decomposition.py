"""Principal component analysis on any GPU, with float64's answers."""

from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from sklearn import decomposition as plain
from sklearn.utils import assert_all_finite, check_array
from sklearn.utils.extmath import svd_flip
from sklearn.utils.validation import check_is_fitted, validate_data

from scrygpu._algorithms.least_squares.design import (
    READABLE_DTYPES,
    Design,
    Gram,
    is_near_origin,
    sample_rows,
)
from scrygpu._algorithms.least_squares.principal_axes import principal_axes
from scrygpu._compat.base import DEVICE_CONSTRAINT, DropIn, unchanged_on_error, why_not_dense
from scrygpu._compat.fitted_floats import get_float64, result_dtype, set_floats
from scrygpu._compat.least_squares.gram import from_gram, gram_job
from scrygpu._compat.legacy import infer_dimension
from scrygpu._compat.linear_prediction import affine_map
from scrygpu._dispatch.legacy import leave_to_sklearn, place
from scrygpu._runtime.errors import PrecisionLost
from scrygpu._runtime.profile import note_decision
from scrygpu._runtime.program import HostArray

__all__ = ["PCA"]

# Past this, with fewer rows than features, the covariance matrix costs more than the data.
_WIDEST_COVARIANCE = 2048
# Below this share of the variance, what the components leave is not found by subtraction.
_LITTLE_LEFT = 1e-3
# A float32 SVD loses the usual features beside one with this many times their variance.
_MOST_DOMINANT = 1e6


class PCA(DropIn, plain.PCA):
    """Principal component analysis from the centred covariance, on any GPU.

    It has the parameters, attributes, methods and signs of :class:`sklearn.decomposition.PCA`. The
    data is centred before any product, so float32 input far from the origin comes out right.

    Parameters
    ----------
    device : {"auto", "cpu", "gpu", "gpu:N"}, default="auto"
        Where to form the covariance, and to transform float32 data.

    Attributes
    ----------
    device_ : {"cpu", "gpu"}
        Where the last fit ran.

    Examples
    --------
    >>> from scrygpu import PCA
    >>> PCA(n_components=1).fit([[0, 0], [3, 4], [6, 8]]).components_.round(6)
    array([[0.6, 0.8]])
    """

    __module__ = "scrygpu.decomposition"
    _parameter_constraints = plain.PCA._parameter_constraints | DEVICE_CONSTRAINT

    def __init__(
        self,
        n_components: Any = None,
        *,
        copy: bool = True,
        whiten: bool = False,
        svd_solver: str = "auto",
        tol: float = 0.0,
        iterated_power: int | str = "auto",
        n_oversamples: int = 10,
        power_iteration_normalizer: str = "auto",
        random_state: Any = None,
        device: str = "auto",
    ) -> None:
        super().__init__(
            n_components,
            copy=copy,
            whiten=whiten,
            svd_solver=svd_solver,
            tol=tol,
            iterated_power=iterated_power,
            n_oversamples=n_oversamples,
            power_iteration_normalizer=power_iteration_normalizer,
            random_state=random_state,
        )
        self.device = device

    def inverse_transform(self, X: Any) -> Any:
        """Map components back to the original features."""
        check_is_fitted(self)
        if why_not_dense(X):
            return super().inverse_transform(X)
        X = check_array(X, input_name="X", dtype=[np.float64, np.float32])
        weights = get_float64(self, "components_")
        if X.shape[1] != len(weights):
            raise ValueError(f"X has {X.shape[1]} columns, but PCA has {len(weights)} components.")
        if self.whiten:
            weights = weights * np.sqrt(get_float64(self, "explained_variance_"))[:, None]
        return self._map("inverse_transform", X, weights, get_float64(self, "mean_"))

    def _transform(self, X: Any, xp: Any, x_is_centered: bool = False) -> Any:
        if reason := why_not_dense(X):
            leave_to_sklearn("PCA.transform", self.device, reason, fitted=True)
            return super()._transform(X, xp, x_is_centered)
        weights = get_float64(self, "components_").T
        if self.whiten:
            least = np.finfo(self.explained_variance_.dtype).eps
            weights = weights / np.maximum(np.sqrt(get_float64(self, "explained_variance_")), least)
        return self._map("transform", X, weights, -get_float64(self, "mean_") @ weights)

    def _map(self, method: str, X: HostArray, weights: HostArray, bias: HostArray) -> HostArray:
        dtype = np.result_type(result_dtype(X), self.components_.dtype)
        return affine_map(self, method, X, weights, bias, dtype)

    def _fit(self, X: Any) -> tuple[Any, ...]:
        with unchanged_on_error(self):
            self.device_, self._float64 = "cpu", {}
            if reason := why_not_dense(X):
                leave_to_sklearn("PCA.fit", self.device, reason)
                return tuple(super()._fit(X))
            # The pass that forms the covariance notices NaN, which saves a pass here.
            X = validate_data(self, X, dtype=READABLE_DTYPES, ensure_all_finite=False)
            scores = None if self._fit_by_covariance(X) else self._fit_by_sklearn(X)
        # As scikit-learn's: with no left singular vectors, fit_transform goes on to _transform.
        return scores, self.singular_values_, self.components_, X, False, np

    def _fit_by_covariance(self, X: HostArray) -> bool:
        """Fit, unless one of scikit-learn's solvers has to, or would be quicker."""
        (rows, width), asked = X.shape, self.n_components
        most = min(X.shape)
        count = int(asked) if isinstance(asked, Integral) else most
        if count > most or (asked == "mle" and rows < width):
            return False  # scikit-learn words the error
        itemsize = result_dtype(X).itemsize
        job = gram_job("PCA.fit", rows, width, itemsize, count if itemsize == 8 else 0)
        job.unsupported, job.prefers_cpu = (
            self._unsupported(rows, width),
            self._quicker(rows, width, count),
        )
        if job.unsupported or job.prefers_cpu:
            job.cpu_method = "scikit-learn's solver"
        device = place(job, self.device)
        if job.cpu_method and not device.is_gpu:
            return False

        design = Design(X, None, None, centred=True)
        # Where scikit-learn would take a float64 covariance at its word, so may we.
        plain_covariance = self.svd_solver == "covariance_eigh" or (
            self.svd_solver == "auto" and width <= 1000 and rows >= 10 * width
        )

        def decompose(gram: Gram) -> tuple[HostArray, HostArray, float]:
            total = float(gram.squares.sum())

            def wanted(values: HostArray) -> int:
                kept = count
                if not isinstance(asked, Integral | str | None):
                    kept = int(np.count_nonzero(np.cumsum(values) <= asked * total)) + 2
                # The noise variance will be the sum of the others, so they must be right too.
                return most if total - values[:kept].sum() < 2 * _LITTLE_LEFT * total else kept

            return *principal_axes(
                design, gram, wanted, itemsize, thorough=not plain_covariance
            ), total

        check = partial(assert_all_finite, X, estimator_name="PCA", input_name="X")
        try:
            found, device = from_gram("PCA.fit", self.device, device, design, decompose, check)
        except PrecisionLost as error:
            note_decision("PCA.fit", "cpu", f"{error}; using scikit-learn's solver")
            return False
        values, axes, total = found
        self._keep(X, design.mean, values[:most], axes, total)
        self.device_ = device.kind
        return True

    def _unsupported(self, rows: int, width: int) -> str | None:
        if self.svd_solver in ("arpack", "randomized"):
            return f"svd_solver={self.svd_solver!r} has no GPU kernel"
        if rows == 1 or width > max(rows, _WIDEST_COVARIANCE):
            return f"a covariance does not suit {rows:,} rows of {width:,} features"
        return None

    def _quicker(self, rows: int, width: int, count: int) -> str | None:
        if self.svd_solver == "covariance_eigh":
            return None
        if rows < width:
            return "with fewer rows than features, an SVD is quicker than a covariance"
        # About sixteen thin products with X, against one square one and an eigensolver.
        sketch, exact = 32 * rows * width * (count + 10), (rows + 30 * width) * width**2
        sketched = self.svd_solver == "auto" and width > 500 and (width > 1000 or rows < 10 * width)
        return (
            "a few components of wide data are quicker to sketch"
            if sketched and sketch < exact
            else None
        )

    def _keep(
        self, X: HostArray, mean: HostArray, values: HostArray, axes: HostArray, total: float
    ) -> None:
        """Choose the number of components, and set the fitted attributes."""
        rows, count = len(X), self.n_components
        with np.errstate(invalid="ignore"):
            variances, shares = values / (rows - 1), values / total
        if count == "mle":
            count = infer_dimension(variances, rows)
        elif not isinstance(count, Integral | None):
            count = min(len(values), int(np.count_nonzero(np.cumsum(shares) <= count)) + 1)
        count = len(values) if count is None else count
        left_over = 0.0
        if count < len(values):
            # The total is exact, but where next to nothing is left its rounding would be all of it.
            rest = total - values[:count].sum()
            left_over = (rest if rest > _LITTLE_LEFT * total else values[count:].sum()) / (
                len(values) - count
            )
        set_floats(
            self,
            result_dtype(X),
            mean_=mean,
            components_=svd_flip(None, axes[:count].copy(), u_based_decision=False)[1],
            explained_variance_=variances[:count],
            explained_variance_ratio_=shares[:count],
            singular_values_=np.sqrt(values[:count]),
            noise_variance_=left_over / (rows - 1),
        )
        self.n_samples_, self.n_components_ = rows, count
        self._fit_svd_solver = "covariance_eigh" if self.svd_solver == "auto" else self.svd_solver

    def _fit_by_sklearn(self, X: HostArray) -> HostArray | None:
        """Fit, and return the left singular vectors."""
        dtype, mean = result_dtype(X), np.zeros(X.shape[1])
        widen = centre_first = False
        if dtype == np.float32:
            sample = sample_rows(X)
            widen = _has_dominant_feature(sample)
            # scikit-learn's float32 mean is too rough for data far from the origin.
            centre_first = widen or not is_near_origin(sample)
        if centre_first:
            assert_all_finite(X, estimator_name="PCA", input_name="X")
            mean = X.mean(axis=0, dtype=np.float64)
            X = np.subtract(X, mean, out=np.empty_like(X, np.float64 if widen else dtype))
        model = self._plain_class()(**self._plain_params() | {"copy": not centre_first})
        scores, *_ = model._fit(X)
        fitted = {name: value for name, value in vars(model).items() if name.endswith("_")}
        self.__dict__.update(fitted, _fit_svd_solver=model._fit_svd_solver)
        floats = {k: x for k, x in fitted.items() if widen and np.result_type(x).kind == "f"}
        set_floats(self, dtype, **floats | {"mean_": mean + model.mean_})
        return None if scores is None else np.asarray(scores, dtype)


def _has_dominant_feature(sample: HostArray) -> bool:
    with np.errstate(all="ignore"):
        variances = sample.var(axis=0)
        varying = variances[variances > 0]
        return bool(len(varying) and varying.max() > _MOST_DOMINANT * np.median(varying))
