"""Says so when MLflow's autolog, which wraps scikit-learn's classes, cannot see a fit of ours."""

import functools
import sys
import warnings


def warn_if_unrecorded() -> None:
    autologging = sys.modules.get("mlflow.utils.autologging_utils")
    if autologging and not autologging.autologging_is_disabled("sklearn"):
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
