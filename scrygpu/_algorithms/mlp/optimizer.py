"""The host's side of SGD and Adam: their schedules, and their state between fits.

The state lives in scikit-learn's own optimiser objects, which also apply the learning-rate rules.
"""

import copy
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from scrygpu._compat.legacy import AdamOptimizer, SGDOptimizer
from scrygpu._kernels.mlp.minibatch import IDLE_STEP, SETTING
from scrygpu._runtime.program import HostArray

_CLASSES = {"adam": AdamOptimizer, "sgd": SGDOptimizer}


class Optimizer:
    """Works on a copy of the estimator's optimiser, so that a failed fit leaves that as it was."""

    def __init__(self, estimator: Any, resume: bool) -> None:
        e = estimator
        # SGD's state would train on without the weight decay that was asked for.
        wanted = AdamOptimizer if e.solver == "adamw" else (AdamOptimizer, SGDOptimizer)
        if resume and isinstance(getattr(e, "_optimizer", None), wanted):
            self.state = copy.copy(e._optimizer)
        elif e.solver != "sgd":
            self.state = AdamOptimizer([], e.learning_rate_init, e.beta_1, e.beta_2, e.epsilon)
        else:
            self.state = SGDOptimizer(
                [],
                e.learning_rate_init,
                e.learning_rate,
                e.momentum,
                e.nesterovs_momentum,
                e.power_t,
            )
        self.alpha = estimator.alpha
        is_adam = isinstance(self.state, AdamOptimizer)
        self._is_adam, self._decay = is_adam, e.weight_decay if e.solver == "adamw" else 0.0
        if is_adam:
            self.kernel = "adamw" if self._decay else "adam"
        else:
            self.kernel = "nesterov" if self.state.nesterov else "sgd"
        self._horizon = e.max_iter if e.learning_rate == "cosine" else None
        self._moment_names = ("ms", "vs") if is_adam else ("velocities",)
        # Adam's kernel sees the gradient times this, and so keeps its mean in units of the second.
        self._gradient_scale = math.sqrt(1 - self.state.beta_2) if is_adam else 1.0
        self._mean_unit = float(1 - self.state.beta_1) / self._gradient_scale if is_adam else 1.0

    @property
    def moments(self) -> list[list[HostArray]]:
        """For each moment, its array for every weight and bias. They are empty at first."""
        first, *others = (getattr(self.state, name) for name in self._moment_names)
        return [[array / self._mean_unit for array in first], *others]

    @moments.setter
    def moments(self, moments: list[list[HostArray]]) -> None:
        for array in moments[0]:
            np.multiply(array, self._mean_unit, array)
        for name, arrays in zip(self._moment_names, moments, strict=True):
            setattr(self.state, name, arrays)

    def numbers(self) -> dict[str, float]:
        """What :func:`plan_steps` needs to know of the coming steps."""
        s, shared = self.state, {"gradient_scale": self._gradient_scale, "alpha": self.alpha}
        if not self._is_adam:
            return shared | {
                "rate": s.learning_rate * self._annealing,
                "momentum": s.momentum,
                "carry": s.momentum if s.nesterov else 1.0,
            }
        rate = s.learning_rate_init * self._annealing
        return shared | {
            "steps_taken": s.t,
            "shrink": rate * self._decay,
            "rate": rate * self._mean_unit,
            "momentum": s.beta_1,
            "square_momentum": s.beta_2,
            "epsilon": s.epsilon,
        }

    def count_steps(self, count: int) -> None:
        if self._is_adam and count:
            s = self.state
            s.t += count
            correction = _bias_correction(s.beta_1, s.beta_2, s.t)
            s.learning_rate = self._annealing * s.learning_rate_init * correction

    def end_epoch(self, rows_seen: int) -> None:
        self.state.iteration_ends(rows_seen)
        if self._horizon:
            self.state.annealed_epochs = getattr(self.state, "annealed_epochs", 0) + 1

    @property
    def _annealing(self) -> float:
        """The cosine schedule's factor. Calls of partial_fit beyond the horizon keep the last."""
        if not self._horizon:
            return 1.0
        epoch = min(getattr(self.state, "annealed_epochs", 0), self._horizon - 1)
        return (1 + math.cos(math.pi * epoch / self._horizon)) / 2


def plan_steps(optimizers: Sequence[Optimizer], batch_weights: HostArray) -> HostArray:
    """Return (models, steps, settings), given each minibatch's total sample weight.

    A minibatch that weighs nothing is skipped.
    """
    each = [optimizer.numbers() for optimizer in optimizers]
    columns = np.array([list(own.values()) for own in each], float).T[..., None]
    values = dict(zip(each[0], columns, strict=True))
    live = batch_weights != 0
    values["scale"] = values.pop("gradient_scale") / np.where(live, batch_weights, 1)
    values["decay"] = values.pop("alpha") * values["scale"]
    if "steps_taken" in values:
        step = np.maximum(values.pop("steps_taken") + live.cumsum(axis=1), 1)
        correction = _bias_correction(values["momentum"], values["square_momentum"], step)
        values["rate"] = values["rate"] * correction
    settings = np.zeros((*live.shape, len(SETTING)))
    for name, value in values.items():
        settings[..., SETTING[name]] = value
    settings[~live] = IDLE_STEP
    return settings


def _bias_correction(beta_1: Any, beta_2: Any, step: Any) -> Any:
    return (1 - beta_2**step) ** 0.5 / (1 - beta_1**step)


def optimizer_to_plain(state: Any) -> dict[str, Any]:
    """Describe an optimiser without naming its private class, for a pickle."""
    solver = next(name for name, kind in _CLASSES.items() if isinstance(state, kind))
    return {"solver": solver, "attributes": dict(vars(state))}


def optimizer_from_plain(plain: dict[str, Any]) -> Any:
    state = _CLASSES[plain["solver"]]([])
    vars(state).update(plain["attributes"])
    return state
