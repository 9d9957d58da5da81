"""What the MLP relies on of scikit-learn's private names.

It also keeps ``_optimizer``, ``_random_state``, ``_label_binarizer``, ``_best_coefs``,
``_best_intercepts`` and ``_no_improvement_count`` as scikit-learn does, so that ``to_sklearn()``
can go on training.
"""

import functools

from sklearn.neural_network import MLPClassifier

from scrygpu._compat import sklearn_warnings
from scrygpu._compat.private import PrivateNames

names = PrivateNames(
    Adam="neural_network._stochastic_optimizers:AdamOptimizer",
    SGD="neural_network._stochastic_optimizers:SGDOptimizer",
    check_lbfgs_result="utils.optimize:_check_optimize_result",
    is_first_partial_fit="utils.multiclass:_check_partial_fit_first_call",
    initialize="neural_network:MLPClassifier._initialize",
    validate_labels="neural_network:MLPClassifier._validate_input",
    validate_targets="neural_network:MLPRegressor._validate_input",
)

warn_as_sklearn = functools.partial(sklearn_warnings.warn_as_sklearn, MLPClassifier)
