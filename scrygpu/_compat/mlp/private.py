"""What the MLP relies on of scikit-learn's private names.

It also keeps ``_optimizer``, ``_random_state``, ``_label_binarizer``, ``_best_coefs``,
``_best_intercepts`` and ``_no_improvement_count`` as scikit-learn does, so that ``to_sklearn()``
can go on training.
"""

import sys
import warnings

from sklearn import neural_network as plain

from scrygpu._compat.private import SKLEARN_VERSION, PrivateNames

HAS_CALLBACKS = SKLEARN_VERSION >= (1, 9)
_FOR_CALLBACKS = {
    "callback_teardown": "callback._callback_support:callback_management_context",
    "callback_context": "callback:CallbackSupportMixin._init_callback_context",
}

names = PrivateNames(
    Adam="neural_network._stochastic_optimizers:AdamOptimizer",
    SGD="neural_network._stochastic_optimizers:SGDOptimizer",
    check_lbfgs_result="utils.optimize:_check_optimize_result",
    is_first_partial_fit="utils.multiclass:_check_partial_fit_first_call",
    initialize="neural_network:MLPClassifier._initialize",
    validate_labels="neural_network:MLPClassifier._validate_input",
    validate_targets="neural_network:MLPRegressor._validate_input",
    **_FOR_CALLBACKS if HAS_CALLBACKS else {},
)


def warn_as_sklearn(message: str, category: type[Warning] = UserWarning) -> None:
    """Give one of scikit-learn's own warnings from its module, which users' filters may name."""
    module = sys.modules[plain.MLPClassifier.__module__]
    registry = vars(module).setdefault("__warningregistry__", {})
    warnings.warn_explicit(message, category, str(module.__file__), 1, module.__name__, registry)
