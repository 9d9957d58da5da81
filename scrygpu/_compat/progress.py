"""Reports a fit and its tasks, such as epochs, to scikit-learn's callbacks (1.9 and later).

A hook must get the user's own estimator, and find the fit so far in it. But a fit fills a working
copy. So the estimator borrows the copy's attributes for as long as a hook runs.
"""

import contextlib
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any

from scrygpu._compat.private import SKLEARN_VERSION
from scrygpu._compat.steps import lending_state

HAS_CALLBACKS = SKLEARN_VERSION >= (1, 9)

if HAS_CALLBACKS:
    from sklearn.callback import CallbackSupportMixin, with_callbacks
else:

    class CallbackSupportMixin:  # type: ignore[no-redef]
        """Adds nothing, since this scikit-learn has no callbacks."""


__all__ = ["CALLBACK_STATE", "CallbackSupportMixin", "Reporter", "Snapshot", "has_callbacks"]

CALLBACK_STATE = (
    "_skl_callbacks",
    "_skl_callbacks_to_teardown",
    "_callback_fit_ctx",
    "_parent_callback_ctx",
)
"""The attributes in which scikit-learn keeps an estimator's callbacks."""

Snapshot = Callable[[], dict[str, Any]]
"""Returns the attributes that the model would have if its fit ended now."""


def has_callbacks(estimator: Any) -> bool:
    return HAS_CALLBACKS and bool(getattr(estimator, "_skl_callbacks", None))


@dataclass
class _Task:
    name: str
    context: Any = None
    """None once the task has ended, or if the hooks are not to hear of it."""
    stops: bool = False
    subtasks: list["_Task"] = field(default_factory=list)
    reached: int = 0
    """How many of the subtasks the current route has begun."""


class Reporter:
    """Calls the hooks, once for each task, even if a second route does the task again.

    A snapshot is taken only if a hook asks for ``fitted_estimator``. With no callbacks, every
    method returns at once.
    """

    def __init__(self, estimator: Any, X: Any, y: Any, sample_weight: Any) -> None:
        metadata = None if sample_weight is None else {"sample_weight": sample_weight}
        self._estimator, self._about = estimator, {"X": X, "y": y, "metadata": metadata}
        self.has_callbacks = has_callbacks(estimator)
        self.working_copy: Any = None
        """What the hooks find in the estimator."""
        self._running: list[_Task] = []
        self._callback_state: dict[str, Any] = {}
        self._logged: set[tuple[Hashable, ...]] = set()

    @property
    def has_logged(self) -> bool:
        """Whether a route has printed, so that the next must go on with its log."""
        return bool(self._logged)

    def logs(self, *place: Hashable) -> bool:
        """Say whether to print the line of a ``verbose`` log that has this place in the fit.

        The answer is yes only once, so that a second route does not repeat the first one's lines.
        """
        is_new = place not in self._logged
        self._logged.add(place)
        return is_new

    @contextlib.contextmanager
    def reporting(self, working_copy: Any, subtasks: int | None = 0) -> Iterator[None]:
        """Report the beginning and the end of the fit that the block does, and tear down."""
        if not self.has_callbacks:
            yield
            return
        self.working_copy = working_copy
        try:
            with self._lent() as estimator:
                context = CallbackSupportMixin._init_callback_context(
                    estimator, max_subtasks=subtasks
                )
            self._running = [fit := _Task("fit", context)]
            self._call(context.call_on_fit_task_begin, None)
            yield
            self.working_copy = working_copy
            self._close(fit, dict)
        finally:
            try:
                with self._lent() as estimator:
                    with_callbacks(lambda _: None)(estimator)
            finally:
                vars(working_copy).update(self._callback_state)

    def restart(self, working_copy: Any) -> None:
        """Follow a new route. Tasks already reported get the same answers, with no hook run."""
        if self._running:
            self.working_copy, self._running[0].reached = working_copy, 0
            del self._running[1:]

    def begin(self, name: str, snapshot: Snapshot | None = None, subtasks: int = 0) -> None:
        """Begin a subtask of the innermost running task, unless that has this name itself."""
        if not self._running or (parent := self._running[-1]).name == name:
            return
        if parent.reached == len(parent.subtasks):
            parent.subtasks.append(new := _Task(name))
            if parent.context and parent.context.max_subtasks not in range(parent.reached + 1):
                new.context = parent.context.subcontext(name, max_subtasks=subtasks)
                self._call(new.context.call_on_fit_task_begin, snapshot)
        task = parent.subtasks[parent.reached]
        parent.reached, task.reached = parent.reached + 1, 0
        self._running.append(task)

    def end(self, name: str, snapshot: Snapshot | None = None) -> bool:
        """End the innermost running task if it has this name. Say if a callback asks to stop."""
        if not self._running or self._running[-1].name != name:
            return False
        return self._close(self._running.pop(), snapshot)

    def _close(self, task: _Task, snapshot: Snapshot | None) -> bool:
        if task.context:
            # A route that failed may have got further than the one that served.
            for unfinished in task.subtasks[-1:]:
                self._close(unfinished, None)
            context, task.context = task.context, None
            task.stops = bool(self._call(context.call_on_fit_task_end, snapshot))
        return task.stops

    def _call(self, hook: Callable[..., Any], snapshot: Snapshot | None) -> Any:
        with self._lent() as estimator:
            return hook(estimator=estimator, **self._about, reconstruction_attributes=snapshot)

    @contextlib.contextmanager
    def _lent(self) -> Iterator[Any]:
        """Between hooks the copy has no callbacks, or scikit-learn's fit would tear them down."""
        state = vars(self.working_copy)
        state.update(self._callback_state)
        try:
            with lending_state(self.working_copy, self._estimator) as estimator:
                yield estimator
        finally:
            self._callback_state = {k: state.pop(k) for k in CALLBACK_STATE if k in state}
