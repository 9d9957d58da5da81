"""Reports a fit, and each of its epochs, to scikit-learn's callbacks."""

from typing import Any

from scrygpu._sklearn import callback_context, has_callbacks
from scrygpu.neural_network._held_out import Snapshot


class Reporter:
    """A snapshot is taken only if a callback's hook asks for ``fitted_estimator``."""

    def __init__(self, estimator: Any, X: Any, y: Any, sample_weight: Any, epochs: int) -> None:
        metadata = None if sample_weight is None else {"sample_weight": sample_weight}
        self._about = {"estimator": estimator, "X": X, "y": y, "metadata": metadata}
        self._fit = callback_context(estimator, epochs) if has_callbacks(estimator) else None
        self._epoch: Any = None
        self._epochs_left = epochs
        if self._fit is not None:
            self._fit.call_on_fit_task_begin(**self._about)

    def begin_epoch(self, snapshot: Snapshot) -> None:
        # A fit that starts again on the CPU goes on from its open epoch, up to the announced total.
        if self._fit is not None and self._epoch is None and self._epochs_left:
            self._epoch, self._epochs_left = self._fit.subcontext("epoch"), self._epochs_left - 1
            self._epoch.call_on_fit_task_begin(**self._about, reconstruction_attributes=snapshot)

    def end_epoch(self, snapshot: Snapshot | None) -> bool:
        """Return whether a callback has asked to stop."""
        epoch, self._epoch = self._epoch, None
        if epoch is None:
            return False
        return bool(epoch.call_on_fit_task_end(**self._about, reconstruction_attributes=snapshot))

    def end_fit(self) -> None:
        self.end_epoch(None)
        if self._fit is not None:
            self._fit.call_on_fit_task_end(**self._about, reconstruction_attributes={})
