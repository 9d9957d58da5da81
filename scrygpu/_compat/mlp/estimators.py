"""The MLP estimators. scikit-learn validates and initialises; training and prediction are ours."""

from typing import Any, Self

import numpy as np
from sklearn import neural_network as plain
from sklearn.callback import CallbackSupportMixin
from sklearn.metrics import accuracy_score
from sklearn.preprocessing import LabelBinarizer
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import validate_data

from scrygpu._algorithms.mlp.optimizer import optimizer_from_plain, optimizer_to_plain
from scrygpu._compat.base import DEVICE_CONSTRAINT, DropIn, unchanged_on_error
from scrygpu._compat.legacy import fit_context, forget_fit_requests
from scrygpu._compat.mlp import fitting as _fitting
from scrygpu._compat.mlp import options as _options
from scrygpu._compat.mlp.predict import predict_outputs
from scrygpu._compat.mlp.together import NETWORKS
from scrygpu._runtime.program import HostArray


class _DeviceMLP(CallbackSupportMixin, DropIn):
    _shared_fits = NETWORKS

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Train on ``X`` and ``y``. Ctrl-C keeps the model so far; an error keeps the old one.

        With ``early_stopping=True``, ``X_val``, ``y_val`` and ``sample_weight_val`` take the place
        of a split of the training set.
        """
        with unchanged_on_error(self):
            self._checked_fit(X, y, sample_weight, (X_val, y_val, sample_weight_val))
        return self

    @fit_context(prefer_skip_nested_validation=True)
    def _checked_fit(self, X: Any, y: Any, sample_weight: Any, validation: tuple[Any, ...]) -> None:
        _fitting.fit(self, X, y, sample_weight, False, validation)

    def _fit(self, X: Any, y: Any, sample_weight: Any = None, incremental: bool = False) -> Self:
        """Where scikit-learn's ``partial_fit`` leads."""
        _fitting.fit(self, X, y, sample_weight, incremental)
        return self

    def _check_solver(self) -> bool:
        return bool(self.solver == "adamw" or super()._check_solver())

    def _forward_pass_fast(self, X: Any, check_input: bool = True) -> HostArray:
        for known, outputs in vars(self).get("_known_outputs", ()):
            if X is known:
                return np.array(outputs)
        if check_input:
            X = validate_data(self, X, accept_sparse=["csr", "csc"], reset=False)
        return predict_outputs(self, X)

    def to_sklearn(self) -> Any:
        """Return an equal, plain scikit-learn estimator, or name the parameter that forbids it."""
        converted = super().to_sklearn()
        forget_fit_requests(converted, ("X_val", "y_val", "sample_weight_val"))
        return converted

    def _sklearn_state(self) -> dict[str, Any]:
        return _options.as_sklearn_state(super()._sklearn_state())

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


def _are_integer_labels(y: Any) -> bool:
    return type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind == "i"


class MLPClassifier(_DeviceMLP, plain.MLPClassifier):
    """A multi-layer perceptron classifier that trains on any GPU.

    It has the parameters, attributes and methods of
    :class:`sklearn.neural_network.MLPClassifier`, and with one ``random_state`` it follows the same
    loss curve, up to rounding. A GPU computes in float32, and the CPU in the dtype of ``X``.

    Parameters
    ----------
    activation : also "gelu" (the tanh form) or "silu"
    solver : also "adamw", which is Adam with ``weight_decay``
    learning_rate : also "cosine", which anneals toward zero over ``max_iter`` epochs
    dropout : float or sequence of float, default=0.0
        The share of each hidden layer's outputs to drop in training, or one for each layer.
    normalization : {"layer", "rms"} or None, default=None
        Normalise each hidden layer's sums before the activation.
    residual : bool, default=False
        Add a hidden layer's input to its output, where that comes from a hidden layer as wide.
    weight_decay : float, default=0.0
        For "adamw": each step shrinks the weights by this times the learning rate.
    scoring : str, callable or None, default=None
        What early stopping watches: "loss", a scorer or its name, or by default ``score``.
    class_weight : dict, "balanced" or None, default=None
        Multiplies the weight of each class's samples.
    device : {"auto", "cpu", "gpu", "gpu:N"}, default="auto"
        Where to fit and predict. "auto" follows the settings, then uses a hardware GPU for jobs
        that are large enough to gain from it.

    Attributes
    ----------
    device_ : {"cpu", "gpu"}
        Where the last fit ran.
    normalization_weights_ : list of ndarray
        With ``normalization``, each hidden layer's row of gains, and for "layer" of offsets.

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
    _parameter_constraints = (
        plain.MLPClassifier._parameter_constraints
        | _options.CLASSIFIER_CONSTRAINTS
        | DEVICE_CONSTRAINT
    )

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
        dropout: Any = 0.0,
        normalization: str | None = None,
        residual: bool = False,
        weight_decay: float = 0.0,
        scoring: Any = None,
        class_weight: Any = None,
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
        self.dropout = dropout
        self.normalization = normalization
        self.residual = residual
        self.weight_decay = weight_decay
        self.scoring = scoring
        self.class_weight = class_weight
        self.device = device

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = self.class_weight is None
        return tags

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> Any:
        """Return the accuracy on ``X`` and ``y``, as scikit-learn's method does."""
        predicted = self.predict(X)
        # accuracy_score's checks take longer than a small network's forward pass.
        plain_labels = _are_integer_labels(y) and _are_integer_labels(predicted)
        if plain_labels and sample_weight is None and len(y) == len(predicted):
            return int(np.count_nonzero(y == predicted)) / len(y)
        return accuracy_score(y, predicted, sample_weight=sample_weight)

    def _validate_input(self, X: Any, y: Any, incremental: bool, reset: bool) -> Any:
        is_plain = _are_integer_labels(y) and not (incremental or self.warm_start)
        if not is_plain or len(classes := np.unique(y)) < 2:
            return super()._validate_input(X, y, incremental, reset)
        X, y = validate_data(
            self,
            X,
            y,
            accept_sparse=["csr", "csc"],
            multi_output=True,
            dtype=(np.float64, np.float32),
            reset=reset,
        )
        # Given all of y, the binariser would find its classes four times over.
        self._label_binarizer = LabelBinarizer().fit(classes)
        self.classes_ = self._label_binarizer.classes_
        return X, y[:, None] == (classes if len(classes) > 2 else classes[1:])

    def _predict(self, X: Any, check_input: bool = True) -> Any:
        if self._label_binarizer.y_type_ != "multiclass" or self._label_binarizer.sparse_input_:
            return super()._predict(X, check_input)
        # The binariser would check the outputs again, which takes longer than a small network.
        outputs = self._forward_pass_fast(X, check_input)
        return self._label_binarizer.classes_.take(outputs.argmax(axis=1), mode="clip")

    @available_if(_has_partial_fit)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, classes: Any = None) -> Self:
        """Train for one more epoch on ``X`` and ``y``. The first call must list all ``classes``."""
        _options.check_again(self)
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
    activation : also "gelu" (the tanh form) or "silu"
    solver : also "adamw", which is Adam with ``weight_decay``
    learning_rate : also "cosine", which anneals toward zero over ``max_iter`` epochs
    dropout : float or sequence of float, default=0.0
        The share of each hidden layer's outputs to drop in training, or one for each layer.
    normalization : {"layer", "rms"} or None, default=None
        Normalise each hidden layer's sums before the activation.
    residual : bool, default=False
        Add a hidden layer's input to its output, where that comes from a hidden layer as wide.
    weight_decay : float, default=0.0
        For "adamw": each step shrinks the weights by this times the learning rate.
    scoring : str, callable or None, default=None
        What early stopping watches: "loss", a scorer or its name, or by default ``score``.
    loss : also "absolute_error", "huber" or "quantile"
    quantile : float, default=0.5
        Which quantile ``loss="quantile"`` estimates.
    delta : float, default=1.0
        The residual at which ``loss="huber"`` turns from squared to linear.
    device : {"auto", "cpu", "gpu", "gpu:N"}, default="auto"
        Where to fit and predict. "auto" follows the settings, then uses a hardware GPU for jobs
        that are large enough to gain from it.

    Attributes
    ----------
    device_ : {"cpu", "gpu"}
        Where the last fit ran.
    normalization_weights_ : list of ndarray
        With ``normalization``, each hidden layer's row of gains, and for "layer" of offsets.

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
    _parameter_constraints = (
        plain.MLPRegressor._parameter_constraints
        | _options.REGRESSOR_CONSTRAINTS
        | DEVICE_CONSTRAINT
    )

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
        dropout: Any = 0.0,
        normalization: str | None = None,
        residual: bool = False,
        weight_decay: float = 0.0,
        scoring: Any = None,
        quantile: float = 0.5,
        delta: float = 1.0,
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
        self.dropout = dropout
        self.normalization = normalization
        self.residual = residual
        self.weight_decay = weight_decay
        self.scoring = scoring
        self.quantile = quantile
        self.delta = delta
        self.device = device

    @available_if(_has_partial_fit)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train for one more epoch on ``X`` and ``y``."""
        _options.check_again(self)
        with unchanged_on_error(self):
            super().partial_fit(X, y, sample_weight=sample_weight)
        return self
