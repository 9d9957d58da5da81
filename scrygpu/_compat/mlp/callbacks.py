"""Reports a fit, and each of its epochs, to scikit-learn's callbacks.

A hook must get the user's own estimator, and find the fit so far in it. But a fit fills a working
copy. So the estimator borrows the copy's attributes for as long as a hook runs.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from scrygpu._compat.mlp.private import HAS_CALLBACKS, names
from scrygpu._compat.steps import lending_state

if HAS_CALLBACKS:
    from sklearn.callback import CallbackSupportMixin
else:

    class CallbackSupportMixin:  # type: ignore[no-redef]
        """Adds nothing, since this scikit-learn has no callbacks."""


__all__ = ["CallbackSupportMixin", "Reporter", "Snapshot"]

Snapshot = Callable[[], dict[str, Any]]
"""Reads the current weights back, and returns them as the estimator's attributes."""


class Reporter:
    """Calls the hooks. A snapshot is taken only if one of them asks for ``fitted_estimator``."""

    def __init__(self, estimator: Any, X: Any, y: Any, sample_weight: Any) -> None:
        metadata = None if sample_weight is None else {"sample_weight": sample_weight}
        self._estimator, self._about = estimator, {"X": X, "y": y, "metadata": metadata}
        self.has_callbacks = HAS_CALLBACKS and bool(getattr(estimator, "_skl_callbacks", None))
        self._working_copy: Any = None
        self._epoch: Any = None
        self._answers: list[bool] = []

    @contextlib.contextmanager
    def reporting(self, working_copy: Any, epochs: int) -> Iterator[None]:
        """Report the beginning and the end of the fit that the block does, and tear down."""
        self.restart(working_copy)
        self._epochs = epochs * self.has_callbacks
        if not self.has_callbacks:
            yield
            return
        try:
            with lending_state(self._working_copy, self._estimator) as estimator:
                self._fit = names.callback_context(estimator, max_subtasks=epochs)
                self._fit.call_on_fit_task_begin(estimator=estimator, **self._about)
            yield
            self._working_copy, self._done = working_copy, len(self._answers)
            self.end_epoch(None)
            self._call(self._fit.call_on_fit_task_end, {})
        finally:
            with (
                lending_state(self._working_copy, self._estimator) as estimator,
                names.callback_teardown(estimator),
            ):
                pass

    def restart(self, working_copy: Any) -> None:
        """Follow a new route. Epochs already reported get the same answers, with no hook run."""
        self._working_copy, self._done = working_copy, 0

    def begin_epoch(self, snapshot: Snapshot) -> None:
        if self._epoch is None and len(self._answers) == self._done < self._epochs:
            self._epoch = self._fit.subcontext("epoch")
            self._call(self._epoch.call_on_fit_task_begin, snapshot)

    def end_epoch(self, snapshot: Snapshot | None) -> bool:
        """Return whether a callback has asked to stop."""
        if self._done == len(self._answers):
            if self._epoch is None:
                return False
            epoch, self._epoch = self._epoch, None
            self._answers.append(bool(self._call(epoch.call_on_fit_task_end, snapshot)))
        self._done += 1
        return self._answers[self._done - 1]

    def _call(self, hook: Callable[..., Any], snapshot: Any) -> Any:
        with lending_state(self._working_copy, self._estimator) as estimator:
            return hook(estimator=estimator, **self._about, reconstruction_attributes=snapshot)
