"""t-SNE's schedule and stopping rule, which are scikit-learn's, over any device's iterations."""

import math
import time
from collections.abc import Callable
from typing import NamedTuple, Protocol

from scrygpu._kernels.tsne.forces import Step
from scrygpu._runtime.program import HostArray

_EARLY_MOMENTUM, _LATE_MOMENTUM = 0.5, 0.8


class Sums(NamedTuple):
    """What an iteration adds up, of the map as it found it."""

    log_similarity: float
    """The sum of p log q, where q is not yet divided by the normaliser."""
    normaliser: float
    squared_gradient: float
    """After the gains are applied."""


class Optimizer(Protocol):
    """A map, with the velocity and the gain of each coordinate."""

    def restart(self) -> None:
        """Set the velocities to zero and the gains to one."""

    def advance(self, step: Step, iterations: int) -> Sums:
        """Iterate, and return the last iteration's sums."""

    def read(self) -> HostArray: ...


class Schedule(NamedTuple):
    components: int
    learning_rate: float
    exaggeration: float
    angle: float
    max_iter: int
    patience: int
    min_grad_norm: float
    early_iterations: int = 250
    check_every: int = 50

    @property
    def final_angle(self) -> float:
        """For the last divergence, whose error goes with its square. Walks in 3D grow as a cube."""
        return min(self.angle, 0.25 if self.components > 2 else 0.125)


class Result(NamedTuple):
    embedding: HostArray
    divergence: float
    last_iteration: int


Log = Callable[[int, str, int, str], None]
"""Takes a line's level of verbosity, its kind, its iteration and its text."""


def descend(optimizer: Optimizer, entropy: float, plan: Schedule, log: Log) -> Result:
    """Run the exaggerated stage and then the plain one. ``entropy`` is that of the affinities."""

    def divergence(sums: Sums, factor: float) -> float:
        return factor * (math.log(factor * sums.normaliser) - entropy - sums.log_similarity)

    def stage(step: Step, done: int, end: int, patience: int) -> tuple[int, float]:
        optimizer.restart()
        best, best_at, last, error = math.inf, done, done, math.nan
        while done < end:
            began, count = (
                time.perf_counter(),
                min(end - done, plan.check_every - done % plan.check_every),
            )
            sums = optimizer.advance(step, count)
            done += count
            last, error = done - 1, divergence(sums, step.exaggeration)
            if done % plan.check_every:
                break
            norm, about = math.sqrt(sums.squared_gradient), f"Iteration {done}:"
            took = f"({plan.check_every} iterations in {time.perf_counter() - began:.3f}s)"
            log(2, "check", done, f"{about} error = {error:.7f}, gradient norm = {norm:.7f} {took}")
            if error < best:
                best, best_at = error, last
            elif last - best_at > patience:
                cause = f"did not make any progress during the last {patience} episodes"
                log(2, "stop", done, f"{about} {cause}. Finished.")
                break
            if norm <= plan.min_grad_norm:
                log(2, "stop", done, f"{about} gradient norm {norm:f}. Finished.")
                break
        return last, error

    early = Step(plan.exaggeration, _EARLY_MOMENTUM, plan.learning_rate, plan.angle)
    last, error = stage(early, 0, plan.early_iterations, plan.early_iterations)
    about = f"KL divergence after {last + 1} iterations"
    log(1, "early", 0, f"{about} with early exaggeration: {error:f}")
    late = Step(1.0, _LATE_MOMENTUM, plan.learning_rate, plan.angle)
    last, _ = stage(late, last + 1, plan.max_iter, plan.patience)
    standing_still = Step(1.0, 0.0, 0.0, plan.final_angle)
    # Rounding can take a perfect map's divergence below zero.
    error = max(divergence(optimizer.advance(standing_still, 1), 1.0), 0.0)
    log(1, "final", 0, f"KL divergence after {last + 1} iterations: {error:f}")
    return Result(optimizer.read(), error, last)
