"""Says so when MLflow's autolog, which wraps scikit-learn's classes, cannot see a fit of ours."""

import contextlib
import functools
import sys
import warnings
from collections.abc import Iterator
from contextvars import ContextVar

_is_watched = ContextVar("scrygpu_autolog", default=True)


@contextlib.contextmanager
def unwatched() -> Iterator[None]:
    """Give no warning for the block's fits, which serve a call that autolog does record."""
    token = _is_watched.set(False)
    try:
        yield
    finally:
        _is_watched.reset(token)


def warn_if_unrecorded() -> None:
    autologging = sys.modules.get("mlflow.utils.autologging_utils")
    if autologging and _is_watched.get() and not autologging.autologging_is_disabled("sklearn"):
        _warn()


@functools.cache
def _warn() -> None:
    warnings.warn(
        "MLflow's autolog does not see the fits of estimators imported from scrygpu. Import "
        "them from sklearn and call scrygpu.accel.install(), or log scrygpu.to_sklearn(model) "
        "with mlflow.sklearn.log_model.",
        UserWarning,
        stacklevel=2,
    )
