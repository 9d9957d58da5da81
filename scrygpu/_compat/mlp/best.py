"""The best parameters so far, kept as scikit-learn keeps ``coefs_`` in ``_best_coefs``."""

from typing import Any

from scrygpu._algorithms.mlp.architecture import PARAMETER_LISTS

_BEST_NAMES = {name: f"_best_{name.removesuffix('_')}" for name in PARAMETER_LISTS}


def is_best(estimator: Any) -> bool:
    """Whether the parameters are the best ones' very lists, so that a warm start moves both.

    That is so after early stopping. Otherwise short warm fits could never leave a plateau.
    """
    return estimator.coefs_ is getattr(estimator, "_best_coefs", None)


def mark_as_best(estimator: Any) -> None:
    state = vars(estimator)
    state.update({best: state[name] for name, best in _BEST_NAMES.items() if name in state})


def forget_parameters(estimator: Any) -> None:
    """Remove parameters that training has left behind, so that nothing can answer from them."""
    for name in (*_BEST_NAMES, *_BEST_NAMES.values()):
        vars(estimator).pop(name, None)


def restore_best(estimator: Any) -> None:
    state = vars(estimator)
    state.update({name: state[best] for name, best in _BEST_NAMES.items() if name in state})
