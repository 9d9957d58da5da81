"""Multi-layer perceptrons that train on any GPU."""

from typing import Any, Self

from sklearn import neural_network as plain
from sklearn.utils.metaestimators import available_if

from scrygpu._compat.base import DropIn
from scrygpu._compat.forwarding import forward_missing_names
from scrygpu._compat.mlp import fitting, optimizers, options, predict
from scrygpu._compat.mlp.together import NETWORKS
from scrygpu._compat.private import SKLEARN_VERSION
from scrygpu._compat.progress import CallbackSupportMixin

forward_missing_names(__name__)

_SHARED_DOCSTRING = """With one ``random_state`` it follows scikit-learn's loss curve, up to
    rounding. A GPU computes in float32, and the CPU in the dtype of ``X``.

    Attributes
    ----------
    normalization_weights_ : list of ndarray
        With ``normalization``, each hidden layer's row of gains, and for "layer" of offsets.

    Parameters
    ----------
    activation : str
        Also "gelu" (the tanh form) or "silu".
    solver : str
        Also "adamw", which is Adam with ``weight_decay``.
    learning_rate : str
        Also "cosine", which anneals toward zero over ``max_iter`` epochs.
    dropout : float or sequence of float, default=0.0
        The share of each hidden layer's outputs to drop in training, or one for each layer.
    normalization : {"layer", "rms"} or None, default=None
        Normalise each hidden layer's sums before the activation.
    residual : bool, default=False
        Add a hidden layer's input to its output, where that comes from a hidden layer as wide.
    weight_decay : float, default=0.0
        For "adamw": each step shrinks the weights by this times the learning rate.
    scoring : str, callable or None, default=None
        What early stopping watches: "loss", a scorer or its name, or by default ``score``."""


class _MLP(DropIn):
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
        given = {"X_val": X_val, "y_val": y_val, "sample_weight_val": sample_weight_val}
        return fitting.fit(self, X, y, sample_weight=sample_weight, **given)

    def predict(self, X: Any) -> Any:
        """Return the predicted classes or values for ``X``."""
        return predict.predict(self, X)

    def to_sklearn(self) -> Any:
        """Return an equal, plain scikit-learn estimator, or name the parameter that forbids it."""
        return options.without_our_requests(super().to_sklearn())

    def _sklearn_state(self) -> dict[str, Any]:
        return options.as_sklearn_state(super()._sklearn_state())

    def _stored(self, state: dict[str, Any]) -> dict[str, Any]:
        return optimizers.stored(state)

    def _restored(self, state: dict[str, Any]) -> dict[str, Any]:
        return optimizers.restored(options.with_current_names(state))


class MLPClassifier(_MLP, plain.MLPClassifier, CallbackSupportMixin):
    __doc__ = f"""A multi-layer perceptron classifier that trains on any GPU.

    {_SHARED_DOCSTRING}
    class_weight : dict, "balanced" or None, default=None
        Multiplies the weight of each class's samples.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from scrygpu import MLPClassifier
    >>> X, y = load_digits(return_X_y=True)
    >>> model = MLPClassifier((32,), learning_rate_init=0.01, tol=0.01, random_state=0)
    >>> model.fit(X / 16, y).score(X / 16, y) > 0.95
    True
    """

    _added_parameters = options.CLASSIFIER_DEFAULTS
    _parameter_constraints = options.CLASSIFIER_CONSTRAINTS

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = self.class_weight is None
        return tags

    def predict_proba(self, X: Any) -> Any:
        """Return each class's probability for ``X``, in the order of ``classes_``."""
        return predict.predict_proba(self, X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> Any:
        """Return the accuracy on ``X`` and ``y``."""
        return predict.accuracy(y, self.predict(X), sample_weight)

    if SKLEARN_VERSION >= (1, 7):

        @available_if(options.is_stochastic)
        def partial_fit(
            self, X: Any, y: Any, sample_weight: Any = None, classes: Any = None
        ) -> Self:
            """Train for one more epoch. The first call must list all ``classes``."""
            return fitting.fit(
                self, X, y, "partial_fit", sample_weight=sample_weight, classes=classes
            )

    else:

        @available_if(options.is_stochastic)
        def partial_fit(
            self, X: Any, y: Any, classes: Any = None, *, sample_weight: Any = None
        ) -> Self:
            """Train for one more epoch. The first call must list all ``classes``."""
            return fitting.fit(
                self, X, y, "partial_fit", sample_weight=sample_weight, classes=classes
            )


class MLPRegressor(_MLP, plain.MLPRegressor, CallbackSupportMixin):
    __doc__ = f"""A multi-layer perceptron regressor that trains on any GPU.

    {_SHARED_DOCSTRING}
    loss : str, default="squared_error"
        Also "absolute_error", "huber" or "quantile".
    quantile : float, default=0.5
        Which quantile ``loss="quantile"`` estimates.
    delta : float, default=1.0
        The residual at which ``loss="huber"`` turns from squared to linear.

    Examples
    --------
    >>> import numpy as np
    >>> from scrygpu import MLPRegressor
    >>> X = np.linspace(-2, 2, 200)[:, None]
    >>> model = MLPRegressor(hidden_layer_sizes=(16,), solver="lbfgs", tol=1e-3, random_state=0)
    >>> model.fit(X, X[:, 0] ** 2).score(X, X[:, 0] ** 2) > 0.95
    True
    """

    _added_parameters = options.REGRESSOR_DEFAULTS
    _parameter_constraints = options.REGRESSOR_CONSTRAINTS

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train for one more epoch on ``X`` and ``y``."""
        return fitting.fit(self, X, y, "partial_fit", sample_weight=sample_weight)
