"""Reports a fit, and each of its epochs, to scikit-learn's callbacks."""

from typing import Any

from scrygpu._compat.legacy import callback_context, has_callbacks
from scrygpu._compat.mlp.held_out import Snapshot


class Reporter:
    """A snapshot is taken only if a callback's hook asks for ``fitted_estimator``."""

    def __init__(self, estimator: Any, X: Any, y: Any, sample_weight: Any, epochs: int) -> None:
        metadata = None if sample_weight is None else {"sample_weight": sample_weight}
        self._about = {"estimator": estimator, "X": X, "y": y, "metadata": metadata}
        self._fit = callback_context(estimator, epochs) if has_callbacks(estimator) else None
        self._epoch: Any = None
        self._epochs, self._done = epochs, 0
        self._answers: list[bool] = []
        if self._fit is not None:
            self._fit.call_on_fit_task_begin(**self._about)

    def rewind(self) -> None:
        """The fit starts again. Epochs already reported get the same answers, with no hook run."""
        self._done = 0

    def begin_epoch(self, snapshot: Snapshot) -> None:
        if self._fit is None or self._epoch is not None:
            return
        if len(self._answers) == self._done < self._epochs:
            self._epoch = self._fit.subcontext("epoch")
            self._epoch.call_on_fit_task_begin(**self._about, reconstruction_attributes=snapshot)

    def end_epoch(self, snapshot: Snapshot | None) -> bool:
        """Return whether a callback has asked to stop."""
        if self._done == len(self._answers):
            if self._epoch is None:
                return False
            epoch, self._epoch = self._epoch, None
            stop = epoch.call_on_fit_task_end(**self._about, reconstruction_attributes=snapshot)
            self._answers.append(bool(stop))
        self._done += 1
        return self._answers[self._done - 1]

    def end_fit(self) -> None:
        self._done = len(self._answers)
        self.end_epoch(None)
        if self._fit is not None:
            self._fit.call_on_fit_task_end(**self._about, reconstruction_attributes={})
