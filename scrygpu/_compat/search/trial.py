"""One candidate on one fold: its callbacks, its scores and the record that the search expects."""

import contextlib
import time
import traceback
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import sklearn
from joblib.logger import short_format_time

from scrygpu._compat import side_table
from scrygpu._compat.search.backend import Task
from scrygpu._compat.search.candidates import Sharing, configured, last_step, replacement_of
from scrygpu._compat.search.prefixes import intercepted
from scrygpu._compat.search.private import metrics_of, names
from scrygpu._compat.shared_fit import Fit

_LINE = 80
_ARGUMENTS = {
    *("train", "test", "parameters", "split_progress", "candidate_progress", "scorer", "verbose"),
    *("fit_params", "score_params", "error_score", "return_train_score", "return_times"),
    *("return_n_test_samples", "return_parameters"),
}
_OF_A_SEARCH = {
    "split_progress",
    "candidate_progress",
    "return_n_test_samples",
    "return_parameters",
}
_CALLBACK_ARGUMENTS = {"caller", "callback_ctx", "callback_params"}  # since scikit-learn 1.9

Scoring = Callable[[str], tuple[Any, Any, Any, dict[str, Any]]]
"""For "test" or "train", gives the estimator, X, y and parameters to call the scorer with."""


def why_unreadable(task: Task) -> str | None:
    """Give the reason why a :class:`Trial` cannot stand in for this task, if there is one."""
    call, args, request = task
    if names.missing:
        return names.missing
    if call is names.fit_and_predict and len(args) == 7 and not request:
        return None
    of_cross_validation = _ARGUMENTS - _OF_A_SEARCH | {"return_estimator"}
    is_known = call is names.fit_and_score and len(args) == 3
    if is_known and request.keys() - _CALLBACK_ARGUMENTS in (_ARGUMENTS, of_cross_validation):
        return None
    return f"scrygpu does not know the tasks of scikit-learn {sklearn.__version__}; upgrade scrygpu"


def request_of(task: Task) -> dict[str, Any]:
    """Return what a task asks for, under the names of the arguments of ``_fit_and_score``."""
    call, args, request = task
    if call is names.fit_and_predict:
        request = dict(zip(("train", "test", "fit_params", "method"), args[3:], strict=True))
        request |= {"verbose": 0, "return_train_score": False, "return_estimator": True}
    return request | {"parameters": request.get("parameters") or {}}


@dataclass
class Trial:
    number: int
    estimator: Any
    """A clone that is this trial's own."""
    sharing: Sharing
    request: dict[str, Any]
    """The keyword arguments of scikit-learn's ``_fit_and_score``."""
    fold: int
    prefixes: tuple[Hashable, ...]
    """The keys of its earlier steps on this fold."""
    plain_kind: type | None = None
    """The class of its last step, while that has ours in its place."""

    @property
    def data_key(self) -> Hashable:
        """Is equal for trials whose last steps get the same data."""
        return self.fold, self.sharing.preparation

    @property
    def parts(self) -> tuple[str, ...]:
        return ("test", "train") if self.request["return_train_score"] else ("test",)

    def configure(self) -> None:
        configured(self.estimator, self.request["parameters"])
        if self.request["verbose"] > 9:
            _print_line(f"[CV{self._progress}] START {self._described}", "")

    def make_ours(self) -> None:
        """Under accel, give the last step our class, whose instances can hold a batch's state."""
        last = last_step(self.estimator)[0]
        if ours := replacement_of(last):
            if not sklearn.get_config()["skip_parameter_validation"]:
                last._validate_params()  # ours would accept more
            self.plain_kind, last.__class__ = type(last), ours

    def make_plain(self) -> None:
        """Undo :meth:`make_ours`, before the user's code sees the model."""
        if self.plain_kind:
            last = last_step(self.estimator)[0]
            last.__class__, self.plain_kind = self.plain_kind, None
            side_table.set_aside(last)

    def report_fit(self, stack: contextlib.ExitStack, X: Any, y: Any, metadata: Any) -> None:
        """Tell the callbacks that the fit begins, and when ``stack`` closes that it ends."""
        context = self.request.get("callback_ctx")
        if context is None:
            return
        about = {"estimator": self.request["caller"], "X": X, "y": y}
        stack.callback(context.call_on_fit_task_end, **about, metadata=metadata["on_fit_task_end"])
        if last_step(self.estimator)[0] is self.estimator:
            stack.enter_context(context.propagate_callback_context(self.estimator))
        context.call_on_fit_task_begin(**about, metadata=metadata["on_fit_task_begin"])

    def report_last_step(self, stack: contextlib.ExitStack) -> None:
        """Let a pipeline's last step report in its place, since the earlier ones are shared."""
        context, last = self.request.get("callback_ctx"), last_step(self.estimator)[0]
        if context is not None and last is not self.estimator and hasattr(last, "set_callbacks"):
            stack.enter_context(context.propagate_callback_context(last))

    def predictions(self, fit: Fit, X: Any, y: Any) -> Any:
        """Return a finished fit's predictions, with scikit-learn's columns for missing classes."""
        if fit.error:
            raise fit.error
        rest = (self.request[name] for name in ("train", "test", "fit_params", "method"))
        with intercepted(self.estimator, "fit", lambda *_, **__: None):
            return names.fit_and_predict(self.estimator, X, y, *rest)

    def record(self, fit: Fit, scoring: Scoring) -> dict[str, Any]:
        """Score a finished fit."""
        scorer, error_score = self.request["scorer"], self.request["error_score"]
        record: dict[str, Any] = {"fit_error": None, "n_test_samples": len(self.request["test"])}
        record |= {"fit_time": fit.seconds["fit"], "score_time": fit.seconds["score"]}
        if fit.error and error_score == "raise":
            raise fit.error
        if fit.error:
            record |= {"fit_error": "".join(traceback.format_exception(fit.error)), "score_time": 0}
        for part in self.parts:
            if fit.error:
                metrics = metrics_of(scorer)
                scores = error_score if metrics is None else dict.fromkeys(metrics, error_score)
            else:
                start = time.perf_counter()
                estimator, X, y, params = scoring(part)
                scores = names.score_or_warn(estimator, X, y, scorer, params, error_score)
                record["score_time"] += (time.perf_counter() - start) * (part == "test")
            record[f"{part}_scores"] = scores
        if self.request.get("return_estimator"):
            record["estimator"] = self.estimator
        if self.request["verbose"] > 1:
            self._print_end(record)
        return record

    @property
    def _progress(self) -> str:
        shown = [("split_progress", 2), ("candidate_progress", 9)]
        pairs = (self.request.get(name) for name, level in shown if self.request["verbose"] > level)
        return ";".join(f" {place + 1}/{count}" for place, count in filter(None, pairs))

    @property
    def _described(self) -> str:
        return ", ".join(f"{k}={v}" for k, v in sorted(self.request["parameters"].items()))

    def _print_end(self, record: dict[str, Any]) -> None:
        """Print the scores in scikit-learn's layout, which people search their logs for."""

        def both(name: str | None) -> str:
            scores = {part: record[f"{part}_scores"] for part in reversed(self.parts)}
            values = {part: x if name is None else x[name] for part, x in scores.items()}
            return "(" + ", ".join(f"{part}={value:.3f}" for part, value in values.items()) + ")"

        text, test = self._described and f"{self._described};", record["test_scores"]
        if self.request["verbose"] > 2 and isinstance(test, dict):
            text += "".join(f" {name}: {both(name)}" for name in sorted(test))
        elif self.request["verbose"] > 2:
            text += f", score={both(None) if len(self.parts) > 1 else format(test, '.3f')}"
        seconds = short_format_time(record["fit_time"] + record["score_time"])
        _print_line(f"[CV{self._progress}] END ", f"{text} total time={seconds}")


def _print_line(left: str, right: str) -> None:
    print(left + right.rjust(_LINE - len(left), "."))  # noqa: T201
