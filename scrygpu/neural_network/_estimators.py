"""The MLP estimators. scikit-learn validates and initialises; training and prediction are ours."""

from functools import partial
from typing import Any, Self

from sklearn import neural_network as plain
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import validate_data

from scrygpu._errors import warn
from scrygpu._estimator import DEVICE_CONSTRAINT, DropIn, unchanged_on_error
from scrygpu._runtime.program import HostArray
from scrygpu.neural_network._objective import placed_objective
from scrygpu.neural_network._optimizer import optimizer_from_plain, optimizer_to_plain
from scrygpu.neural_network._overflow import fit_or_redo_on_cpu
from scrygpu.neural_network._predict import predict_outputs
from scrygpu.neural_network._trainer import fit_stochastic


class _DeviceMLP(DropIn):
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train on ``X`` and ``y``. Ctrl-C keeps the model so far; an error keeps the old one."""
        with unchanged_on_error(self):
            super().fit(X, y, sample_weight=sample_weight)
        return self

    def _fit_stochastic(self, X: Any, y: Any, sample_weight: Any, *scratch: Any) -> None:
        *lists, _layer_units, incremental = scratch
        # scikit-learn has set gradient arrays aside, which our flat buffer replaces.
        for unused in lists:
            unused.clear()
        op = f"{type(self).__name__}.{'partial_fit' if incremental else 'fit'}"
        fit_or_redo_on_cpu(
            self, op, partial(fit_stochastic, self, X, y, sample_weight, incremental)
        )

    def _fit_lbfgs(self, X: Any, y: Any, sample_weight: Any, *scratch: Any) -> None:
        attempt = partial(self._attempt_lbfgs, X, y, sample_weight, scratch)
        fit_or_redo_on_cpu(self, f"{type(self).__name__}.fit", attempt)

    def _attempt_lbfgs(
        self, X: Any, y: Any, sample_weight: Any, scratch: Any, on_cpu: bool
    ) -> None:
        objective = placed_objective(self, X, y, sample_weight, on_cpu)
        # scikit-learn drives SciPy and words its warnings, but calls our objective.
        self._loss_grad_lbfgs = objective
        try:
            super()._fit_lbfgs(X, y, sample_weight, *scratch[:-1], self._widths())
        except KeyboardInterrupt:
            if objective.best is None:
                raise
            self.loss_, packed = objective.best
            self._unpack(packed)
            warn("Training interrupted by user.")
        finally:
            del self._loss_grad_lbfgs
        self.device_ = "gpu" if objective.device.is_gpu else "cpu"

    def _widths(self) -> list[int]:
        return [len(self.coefs_[0]), *(len(bias) for bias in self.intercepts_)]

    def _forward_pass_fast(self, X: Any, check_input: bool = True) -> HostArray:
        if check_input:
            X = validate_data(self, X, accept_sparse=["csr", "csc"], reset=False)
        return predict_outputs(self, X)

    def _stored(self, state: dict[str, Any]) -> dict[str, Any]:
        if "_optimizer" in state:
            state["_optimizer"] = optimizer_to_plain(state["_optimizer"])
        return state

    def _restored(self, state: dict[str, Any]) -> dict[str, Any]:
        if "_optimizer" in state:
            state["_optimizer"] = optimizer_from_plain(state["_optimizer"])
        return state


def _has_partial_fit(estimator: Any) -> bool:
    """Ask scikit-learn, whose regressor offers the method under every solver."""
    return callable(super(_DeviceMLP, estimator).partial_fit)


class MLPClassifier(_DeviceMLP, plain.MLPClassifier):
    """A multi-layer perceptron classifier that trains on any GPU.

    It has the parameters, attributes and methods of
    :class:`sklearn.neural_network.MLPClassifier`, and with one ``random_state`` it follows the same
    loss curve, up to rounding. A GPU computes in float32, and the CPU in the dtype of ``X``.

    Parameters
    ----------
    device : {"auto", "cpu", "gpu", "gpu:N"}, default="auto"
        Where to fit and predict. "auto" follows the settings, then uses a hardware GPU for jobs
        that are large enough to gain from it.

    Attributes
    ----------
    device_ : {"cpu", "gpu"}
        Where the last fit ran.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from scrygpu import MLPClassifier
    >>> X, y = load_digits(return_X_y=True)
    >>> model = MLPClassifier((32,), learning_rate_init=0.01, tol=0.01, random_state=0)
    >>> model.fit(X / 16, y).score(X / 16, y) > 0.95
    True
    """

    __module__ = "scrygpu.neural_network"
    _parameter_constraints = plain.MLPClassifier._parameter_constraints | DEVICE_CONSTRAINT

    def __init__(
        self,
        hidden_layer_sizes: Any = (100,),
        activation: str = "relu",
        *,
        solver: str = "adam",
        alpha: float = 0.0001,
        batch_size: int | str = "auto",
        learning_rate: str = "constant",
        learning_rate_init: float = 0.001,
        power_t: float = 0.5,
        max_iter: int = 200,
        shuffle: bool = True,
        random_state: Any = None,
        tol: float = 1e-4,
        verbose: bool | int = False,
        warm_start: bool = False,
        momentum: float = 0.9,
        nesterovs_momentum: bool = True,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        n_iter_no_change: float = 10,
        max_fun: int = 15000,
        device: str = "auto",
    ) -> None:
        super().__init__(
            hidden_layer_sizes=hidden_layer_sizes,
            activation=activation,
            solver=solver,
            alpha=alpha,
            batch_size=batch_size,
            learning_rate=learning_rate,
            learning_rate_init=learning_rate_init,
            power_t=power_t,
            max_iter=max_iter,
            shuffle=shuffle,
            random_state=random_state,
            tol=tol,
            verbose=verbose,
            warm_start=warm_start,
            momentum=momentum,
            nesterovs_momentum=nesterovs_momentum,
            early_stopping=early_stopping,
            validation_fraction=validation_fraction,
            beta_1=beta_1,
            beta_2=beta_2,
            epsilon=epsilon,
            n_iter_no_change=n_iter_no_change,
            max_fun=max_fun,
        )
        self.device = device

    @available_if(_has_partial_fit)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, classes: Any = None) -> Self:
        """Train for one more epoch on ``X`` and ``y``. The first call must list all ``classes``."""
        with unchanged_on_error(self):
            super().partial_fit(X, y, sample_weight=sample_weight, classes=classes)
        return self


class MLPRegressor(_DeviceMLP, plain.MLPRegressor):
    """A multi-layer perceptron regressor that trains on any GPU.

    It has the parameters, attributes and methods of
    :class:`sklearn.neural_network.MLPRegressor`, and with one ``random_state`` it follows the same
    loss curve, up to rounding. A GPU computes in float32, and the CPU in the dtype of ``X``.

    Parameters
    ----------
    device : {"auto", "cpu", "gpu", "gpu:N"}, default="auto"
        Where to fit and predict. "auto" follows the settings, then uses a hardware GPU for jobs
        that are large enough to gain from it.

    Attributes
    ----------
    device_ : {"cpu", "gpu"}
        Where the last fit ran.

    Examples
    --------
    >>> import numpy as np
    >>> from scrygpu import MLPRegressor
    >>> X = np.linspace(-2, 2, 200)[:, None]
    >>> model = MLPRegressor(hidden_layer_sizes=(16,), solver="lbfgs", tol=1e-3, random_state=0)
    >>> model.fit(X, X[:, 0] ** 2).score(X, X[:, 0] ** 2) > 0.95
    True
    """

    __module__ = "scrygpu.neural_network"
    _parameter_constraints = plain.MLPRegressor._parameter_constraints | DEVICE_CONSTRAINT

    def __init__(
        self,
        loss: str = "squared_error",
        hidden_layer_sizes: Any = (100,),
        activation: str = "relu",
        *,
        solver: str = "adam",
        alpha: float = 0.0001,
        batch_size: int | str = "auto",
        learning_rate: str = "constant",
        learning_rate_init: float = 0.001,
        power_t: float = 0.5,
        max_iter: int = 200,
        shuffle: bool = True,
        random_state: Any = None,
        tol: float = 1e-4,
        verbose: bool | int = False,
        warm_start: bool = False,
        momentum: float = 0.9,
        nesterovs_momentum: bool = True,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        n_iter_no_change: float = 10,
        max_fun: int = 15000,
        device: str = "auto",
    ) -> None:
        super().__init__(
            loss=loss,
            hidden_layer_sizes=hidden_layer_sizes,
            activation=activation,
            solver=solver,
            alpha=alpha,
            batch_size=batch_size,
            learning_rate=learning_rate,
            learning_rate_init=learning_rate_init,
            power_t=power_t,
            max_iter=max_iter,
            shuffle=shuffle,
            random_state=random_state,
            tol=tol,
            verbose=verbose,
            warm_start=warm_start,
            momentum=momentum,
            nesterovs_momentum=nesterovs_momentum,
            early_stopping=early_stopping,
            validation_fraction=validation_fraction,
            beta_1=beta_1,
            beta_2=beta_2,
            epsilon=epsilon,
            n_iter_no_change=n_iter_no_change,
            max_fun=max_fun,
        )
        self.device = device

    @available_if(_has_partial_fit)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train for one more epoch on ``X`` and ``y``."""
        with unchanged_on_error(self):
            super().partial_fit(X, y, sample_weight=sample_weight)
        return self
