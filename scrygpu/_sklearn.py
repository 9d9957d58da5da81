"""Every private name of scikit-learn that we rely on, so that an upgrade has one place to look."""

from typing import Any

from sklearn import get_config
from sklearn.neural_network._stochastic_optimizers import AdamOptimizer, SGDOptimizer
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.validation import _check_sample_weight as check_sample_weight
from sklearn.utils.validation import _num_samples as count_rows

__all__ = [
    "PRIVATE_METHODS",
    "AdamOptimizer",
    "SGDOptimizer",
    "StrOptions",
    "check_sample_weight",
    "count_rows",
    "request_owner",
    "validate_parameters",
]

_MLP = ("_fit_lbfgs", "_fit_stochastic", "_forward_pass_fast", "_loss_grad_lbfgs", "_unpack")
PRIVATE_METHODS = {
    "MLPClassifier": _MLP,
    "MLPRegressor": _MLP,
    "NearestNeighbors": ("_fit",),
    "KNeighborsClassifier": ("_fit",),
    "KNeighborsRegressor": ("_fit",),
}
"""The private methods that our subclasses override or call. A test checks that they exist.

The MLP also keeps ``_optimizer``, ``_random_state``, ``_label_binarizer``, ``_best_coefs``,
``_best_intercepts`` and ``_no_improvement_count`` as scikit-learn does, so that ``to_sklearn()``
can go on training. Neighbour searches read ``_fit_X``, and stand in for ``_tree`` under
``_fit_method``.
"""


def validate_parameters(estimator: Any) -> None:
    """What scikit-learn's own ``fit`` methods begin with."""
    if not get_config()["skip_parameter_validation"]:
        estimator._validate_params()


def request_owner(estimator: object) -> object:
    """The estimator that these metadata requests refer back to. In a clone, it is the original."""
    return getattr(getattr(estimator, "_metadata_request", None), "owner", estimator)
