"""scikit-learn's optimiser objects, which hold the state between fits and apply the schedules."""

import math
from typing import Any

from scrygpu._algorithms.mlp.optimizer import Optimizer, bias_correction
from scrygpu._compat.mlp.private import names


def optimizer_for(e: Any, resume: bool) -> Any:
    """Return the estimator's own optimiser if it can be resumed, and otherwise a new one."""
    # SGD's state would train on without the weight decay that was asked for.
    wanted = names.Adam if e.solver == "adamw" else (names.Adam, names.SGD)
    if resume and isinstance(getattr(e, "_optimizer", None), wanted):
        return e._optimizer
    rate = e.learning_rate_init
    if e.solver == "sgd":
        return names.SGD([], rate, e.learning_rate, e.momentum, e.nesterovs_momentum, e.power_t)
    return names.Adam([], rate, e.beta_1, e.beta_2, e.epsilon)


def describe(e: Any, state: Any) -> Optimizer:
    """Return what the trainer needs to know of one of these objects."""
    s, rate = state, learning_rate(e, state)
    if isinstance(s, names.SGD):
        kernel = "nesterov" if s.nesterov else "sgd"
        return Optimizer(kernel, e.alpha, rate, s.momentum, [s.velocities])
    decay = e.weight_decay if e.solver == "adamw" else 0.0
    kernel = "adamw" if decay else "adam"
    return Optimizer(kernel, e.alpha, rate, s.beta_1, [s.ms, s.vs], s.beta_2, s.epsilon, decay, s.t)


def learning_rate(e: Any, state: Any) -> float:
    """Return the next epoch's rate. Beyond ``max_iter`` epochs, a cosine schedule stays level."""
    rate: float = state.learning_rate if isinstance(state, names.SGD) else state.learning_rate_init
    if e.learning_rate != "cosine":
        return rate
    epoch = min(getattr(state, "annealed_epochs", 0), e.max_iter - 1)
    return rate * ((1 + math.cos(math.pi * epoch / e.max_iter)) / 2)


def count_steps(state: Any, optimizer: Optimizer) -> None:
    """Leave Adam's count and rate as its own steps would have."""
    if isinstance(state, names.Adam) and state.t != optimizer.steps_taken:
        state.t = optimizer.steps_taken
        state.learning_rate = optimizer.rate * bias_correction(state.beta_1, state.beta_2, state.t)


def store_moments(state: Any, moments: list[Any]) -> None:
    own = ("velocities",) if isinstance(state, names.SGD) else ("ms", "vs")
    vars(state).update(zip(own, moments, strict=True))


def stored(state: dict[str, Any]) -> dict[str, Any]:
    """Describe an estimator's optimiser without naming its private class, for a pickle."""
    if "_optimizer" in state and not names.missing:
        solver = "sgd" if isinstance(state["_optimizer"], names.SGD) else "adam"
        state["_optimizer"] = {"solver": solver, "attributes": dict(vars(state["_optimizer"]))}
    return state


def restored(state: dict[str, Any]) -> dict[str, Any]:
    """Undo :func:`stored`. Where the classes have moved, ``partial_fit`` begins a new optimiser."""
    if isinstance(state.get("_optimizer"), dict):
        plain = state.pop("_optimizer")
        if not names.missing:
            state["_optimizer"] = (names.SGD if plain["solver"] == "sgd" else names.Adam)([])
            vars(state["_optimizer"]).update(plain["attributes"])
    return state
