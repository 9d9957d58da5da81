"""The host's side of SGD and Adam: the numbers that govern each step."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from scrygpu._kernels.mlp.minibatch import IDLE_STEP, SETTING
from scrygpu._runtime.program import HostArray


@dataclass
class Optimizer:
    kernel: str
    """One of "sgd", "nesterov", "adam" and "adamw"."""
    alpha: float
    rate: float
    """The learning rate, which a schedule may change between epochs."""
    momentum: float
    moments: Sequence[Sequence[HostArray]]
    """Each moment's array for every weight and bias, to start from. Empty ones are zero."""
    square_momentum: float = 0.0
    epsilon: float = 0.0
    weight_decay: float = 0.0
    steps_taken: int = 0

    @property
    def gradient_scale(self) -> float:
        """What the kernel multiplies the gradient by."""
        return math.sqrt(1 - self.square_momentum)

    @property
    def mean_unit(self) -> float:
        """The unit in which the kernel keeps the first moment."""
        return float(1 - self.momentum) / self.gradient_scale if "adam" in self.kernel else 1.0

    def numbers(self) -> dict[str, float]:
        """Return what :func:`plan_steps` needs to know of the coming steps."""
        shared = {
            "gradient_scale": self.gradient_scale,
            "alpha": self.alpha,
            "rate": self.rate * self.mean_unit,
            "momentum": self.momentum,
        }
        if "adam" not in self.kernel:
            return shared | {"carry": self.momentum if self.kernel == "nesterov" else 1.0}
        return shared | {
            "steps_taken": self.steps_taken,
            "shrink": self.rate * self.weight_decay,
            "square_momentum": self.square_momentum,
            "epsilon": self.epsilon,
        }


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
        correction = bias_correction(values["momentum"], values["square_momentum"], step)
        values["rate"] = values["rate"] * correction
    settings = np.zeros((*live.shape, len(SETTING)))
    for name, value in values.items():
        settings[..., SETTING[name]] = value
    settings[~live] = IDLE_STEP
    return settings


def bias_correction(beta_1: Any, beta_2: Any, step: Any) -> Any:
    return (1 - beta_2**step) ** 0.5 / (1 - beta_1**step)
