"""A fit that outgrows float32, or whose GPU gives up part of the way, starts again on the CPU."""

from collections.abc import Callable
from typing import Any

import numpy as np

from scrygpu._compat.base import checkpoint
from scrygpu._dispatch.legacy import fall_back, give_up_on_gpu
from scrygpu._runtime.errors import DeviceFaultError, DeviceMemoryError, PrecisionLost
from scrygpu._runtime.profile import note_decision

_REASON = "training went beyond float32's range, so it was done again in float64"


Float32OverflowError = PrecisionLost


class Start:
    """The state of an estimator that is about to train, to which it can go back."""

    def __init__(self, estimator: Any) -> None:
        self._estimator, self._restore = estimator, checkpoint(estimator)
        self._draws = estimator._random_state.get_state(legacy=False)

    def restore(self) -> None:
        self._restore()
        self._estimator._random_state.set_state(self._draws)


def fit_or_redo_on_cpu(estimator: Any, op: str, fit: Callable[[bool], None]) -> None:
    """Call ``fit(on_cpu=False)``, and if a GPU gives up, ``fit(True)`` from the same start."""
    start = Start(estimator)
    try:
        fit(False)
        return
    except Float32OverflowError:
        refusal = None
    except DeviceMemoryError as error:
        refusal = f"the device's memory ran out during training. {error}"
    except DeviceFaultError as error:
        refusal = str(error)
    start.restore()
    if refusal:
        give_up_on_gpu(op, refusal)
        fit(True)
    else:
        redo_on_cpu(estimator, op, fit)


def redo_on_cpu(estimator: Any, op: str, fit: Callable[[bool], None]) -> None:
    fit(True)
    # If float64 diverges as well, that is what the user needs to hear, not that a GPU gave up.
    if np.isfinite(getattr(estimator, "loss_", 0)) and all(
        np.isfinite(w).all() for w in estimator.coefs_
    ):
        fall_back(op, estimator.device, _REASON)
    else:
        note_decision(op, "cpu", _REASON)
