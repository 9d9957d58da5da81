"""What support vector machines need of scikit-learn, and when only its own code can serve."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from scipy.sparse import issparse

from scrygpu._compat.private import PrivateNames
from scrygpu._compat.steps import plain_class
from scrygpu._dispatch.route import SPARSE
from scrygpu._kernels.svm.matrix import Kernel

names = PrivateNames(
    libsvm_fit="svm._libsvm:fit",
    set_verbosity="svm._libsvm:set_verbosity_wrap",
    dense_fit="svm:SVC._dense_fit",
    dense_predict="svm:SVC._dense_predict",
    dense_decision_function="svm:SVC._dense_decision_function",
    validate_for_predict="svm:SVC._validate_for_predict",
)

CALLABLE = "a callable kernel is CPU-only; pass its matrix as 'precomputed' to use the GPU"
_REPLACED = ("_dense_fit", "_dense_predict", "_dense_decision_function", "_dense_predict_proba")


def why_plain(e: Any, X: Any) -> str | None:
    """Give the reason why only scikit-learn can serve this SVC or SVR."""
    if callable(e.kernel):
        return CALLABLE
    # scikit-learn's own take no other library's arrays, so array_api_dispatch changes nothing.
    return (SPARSE if issparse(X) else names.missing) or why_bypassed(e, *_REPLACED)


def why_bypassed(e: Any, *methods: str) -> str | None:
    """Give the reason to leave a call to scikit-learn, if one of these methods is overridden."""
    plain = plain_class(type(e))
    for name in methods:
        if name in vars(e) or getattr(type(e), name, None) is not getattr(plain, name, None):
            return f"it overrides {name}, which scrygpu would bypass; use {plain.__name__} itself"
    return None


@contextlib.contextmanager
def replacing(e: Any, **methods: Callable[..., Any]) -> Iterator[None]:
    """Have scikit-learn's code call these in place of a working copy's own methods."""
    vars(e).update(methods)
    try:
        yield
    finally:
        for name in methods:
            del vars(e)[name]


def kernel_of(e: Any) -> Kernel:
    return Kernel.of(e.kernel, e._gamma, e.degree, e.coef0)
