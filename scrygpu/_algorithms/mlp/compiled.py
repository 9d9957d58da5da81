"""Training steps on the CPU as one compiled loop, and when that repays loading Numba."""

import importlib
import math
import sys
import time
from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from scipy.sparse import issparse

from scrygpu._algorithms.mlp import schedule
from scrygpu._algorithms.mlp.problem import Problem
from scrygpu._kernels.mlp.losses import Loss, lowest_exponent
from scrygpu._kernels.mlp.minibatch import StepPlan
from scrygpu._kernels.mlp.optimizers import flush_floors
from scrygpu._runtime import jit
from scrygpu._runtime.cpu import CPU
from scrygpu._runtime.host import (
    address_space_left,
    parallel_map,
    single_threaded_blas,
    thread_count,
)
from scrygpu._runtime.memory import ceil_div
from scrygpu._runtime.program import HostArray

_LOOPS = f"{__package__}.loops"
# LLVM ends the process if an allocation fails.
_ADDRESS_SPACE_TO_LOAD = 2**29
_NAP_SECONDS = 5e-5
# The share of their time that threads may sleep, before fewer of them are tried.
_CROWDED = 0.1
_BURSTS_TO_STAY = 8
# What NumPy's form of a float32 step takes beyond the compiled one: for each layer, parameter and
# value of a layer, and for each multiply-add, which threads share better.
_LAYER_SECONDS, _PARAMETER_SECONDS, _VALUE_SECONDS, _PRODUCT_SECONDS = 20e-6, 1.5e-9, 1e-9, 4e-12
_MODELS_TO_A_CALL = 8
# In a longer minibatch, BLAS shares out the products as well as the compiled step does.
_ROWS_THAT_GAIN = 256
# So that a fit which stops just after loading has still kept up with scikit-learn.
_MARGIN = 1.5


def first_compiled_epoch(
    problem: Problem, rows: int, batch_size: int, epochs: tuple[int, int], fits: int
) -> float:
    """After how many epochs a fit changes to compiled steps, which is infinite if it never does.

    ``epochs`` are the fewest and the most that it can take, and ``fits`` such fits share the price
    of loading. One that may stop too soon first runs until waiting has cost more than loading.
    The two forms round differently, so nothing but the job has a say.
    """
    a = problem.architecture
    if not a.is_fused(training=True) or max(a.widths) > np.iinfo(np.int32).max:
        return math.inf
    # Sparse rows are neither gathered nor multiplied in full.
    dense = a.widths[issparse(problem.X) :]
    products = 3 * sum(m * n for m, n in pairwise(dense))
    per_row = _VALUE_SECONDS * sum(dense) + _PRODUCT_SECONDS * products
    step = _PARAMETER_SECONDS * a.size + per_row * min(batch_size, _ROWS_THAT_GAIN)
    step *= problem.dtype.itemsize / 4
    step += _LAYER_SECONDS * a.depth / min(fits, _MODELS_TO_A_CALL)
    to_repay = math.ceil(_MARGIN * jit.LOAD_SECONDS / (fits * step * rows / batch_size))
    if to_repay <= epochs[0]:
        return 0
    return to_repay if 2 * to_repay <= epochs[1] else math.inf


def why_unavailable() -> str | None:
    if _LOOPS not in sys.modules and address_space_left() < _ADDRESS_SPACE_TO_LOAD:
        return "the address-space limit leaves no room to load Numba; raise it (ulimit -v)"
    return jit.why_unavailable()


class CompiledSteps:
    """Runs a plan's steps on a trainer's own buffers, so it can take over after any epoch."""

    def __init__(
        self,
        problem: Problem,
        X: Any,
        loss: Loss,
        solver: str,
        state: Sequence[HostArray],
        plan: StepPlan,
    ) -> None:
        """``state`` is the parameters and then the moments, each with a row for each model."""
        a, dtype, loops = problem.architecture, problem.dtype, importlib.import_module(_LOOPS)
        self._plan, self._dtype, (models, _, batch_size) = plan, dtype, plan.order.shape
        self._schedule = own = schedule.Schedule(a, batch_size, sparse=issparse(X))
        self._tile = max(schedule.TILE, *a.widths[1:])
        self._throttle = _Throttle()
        self._counters = np.zeros(models * loops.COUNTERS, np.int64)
        self._work, blas = loops.WORK[f"f{dtype.itemsize}"]
        is_softmax, none = a.loss == "softmax", np.zeros(0, dtype)
        options = (
            a.depth,
            schedule.ACTIVATIONS.index(a.activation),
            schedule.LOSSES.index(a.loss),
            schedule.SOLVERS.index(solver),
            int(issparse(X)),
            int(loss.weights is not None),
        )
        sources = np.arange(X.shape[0]) if problem.sources is None else problem.sources
        self._arguments = (
            blas,
            options,
            np.array([loss.floor, lowest_exponent(dtype), loss.shape, *flush_floors(dtype)]),
            (own.tasks, own.operations),
            (state[0], state[1], state[-1]),
            CPU.empty((models, own.memory), dtype),
            (plan.order, plan.plan),
            _flat_rows(X, sources, dtype),
            (
                np.ascontiguousarray(loss.targets if is_softmax else none, np.int64),
                np.ascontiguousarray(none if is_softmax else loss.targets, dtype).ravel(),
                np.ascontiguousarray(none if loss.weights is None else loss.weights, dtype),
            ),
        )

    def run(self, steps: slice, count: int) -> None:
        """Take these of the plan's steps, which all have ``count`` samples, and log them."""
        models, kinds = len(self._plan.order), self._schedule.operations[:, 0]
        log = np.zeros((models, steps.stop - steps.start, len(kinds)))
        self._counters[:] = 0
        threads = self._throttle.allow(min(thread_count(), models * self._schedule.most_threads))
        # Threads start on different models, and share one only when no other is left.
        starts = [ceil_div(models * thread, threads) % models for thread in range(threads)]
        start = time.perf_counter()
        asleep = sum(parallel_map(partial(self._take_part, steps.start, count, log), starts))
        seconds = time.perf_counter() - start
        if count == self._plan.order.shape[2]:
            self._throttle.record(seconds / log.shape[1], asleep > _CROWDED * threads * seconds)
        with np.errstate(all="ignore"):
            for column, kind in enumerate((schedule.LOSS, schedule.UPDATE_WEIGHTS)):
                # A running sum has one order, whatever the array's shape.
                self._plan.history[:, steps, column] = log[..., kinds == kind].cumsum(2)[..., -1]

    def _take_part(self, first_step: int, count: int, log: HostArray, model: int) -> float:
        """Work until no task is left, and return the seconds spent asleep."""
        asleep = 0.0
        given = (first_step, count, self._counters, log, CPU.empty((self._tile,), self._dtype))
        with single_threaded_blas():
            while (model := self._work(model, *given, *self._arguments)) >= 0:
                start = time.perf_counter()
                time.sleep(_NAP_SECONDS)  # which frees a core for the thread that is awaited
                asleep += time.perf_counter() - start
        return asleep


class _Throttle:
    """Halves the threads while other programs take their cores, if that proves faster."""

    def __init__(self) -> None:
        self._halvings, self._bursts_to_stay = 0, 0
        self._to_beat: float | None = None

    def allow(self, threads: int) -> int:
        return max(1, threads >> self._halvings)

    def record(self, step_seconds: float, is_crowded: bool) -> None:
        """Take the pace of a burst of steps, and whether its threads slept for much of it."""
        to_beat, self._to_beat = self._to_beat, None
        if to_beat is not None and step_seconds > to_beat:
            self._halvings, self._bursts_to_stay = self._halvings - 1, _BURSTS_TO_STAY // 2
        elif is_crowded and (to_beat is not None or not self._bursts_to_stay):
            self._halvings, self._to_beat = self._halvings + 1, step_seconds
        elif to_beat is not None:
            self._bursts_to_stay = _BURSTS_TO_STAY
        elif self._bursts_to_stay:
            self._bursts_to_stay -= 1
        else:
            self._halvings = max(0, self._halvings - 1)


def _flat_rows(X: Any, sources: HostArray, dtype: np.dtype[Any]) -> tuple[Any, ...]:
    """Return the values, CSR's columns and row starts, each sample's row, and dense strides."""
    if issparse(X):
        X = X if X.has_sorted_indices else X.sorted_indices()
        parts = ((X.data, dtype), (X.indices, np.int32), (X.indptr, np.int64))
        return *(np.ascontiguousarray(*part) for part in parts), sources, 0, 0
    if X.dtype != dtype or not X.flags.aligned or min(X.strides) < 0:
        X = np.array(X, dtype, order="C")
    strides = [stride // X.itemsize for stride in X.strides]
    span = 1 + sum((size - 1) * stride for size, stride in zip(X.shape, strides, strict=True))
    values = as_strided(X, (span,), (X.itemsize,), writeable=False)
    return values, np.zeros(0, np.int32), np.zeros(0, np.int64), sources, *strides
