"""The plan that lets training steps repeat on a device with no word from the host."""

import math
from dataclasses import replace
from itertools import accumulate

import numpy as np
from numpy.typing import DTypeLike

from scrygpu._runtime.memory import round_up
from scrygpu._runtime.program import Device, DeviceArray, HostArray

STEP_SETTINGS = (
    "scale",  # multiplies the loss's gradient: it divides by the minibatch's total weight
    "decay",  # times a weight, is the gradient of its L2 penalty
    "rate",  # the learning rate, with Adam's bias correction
    "momentum",  # how much of the velocity, or of Adam's mean, is kept
    "carry",  # SGD: how much of the new velocity moves the parameters
    "square_momentum",  # Adam: the same for the mean of squares
    "epsilon",
    "shrink",  # AdamW: the share of each weight that decays away
    "key_high",  # dropout's key, in halves that float32 holds exactly
    "key_low",
)
"""The numbers that govern one model in one step. The host works them out in float64."""

SETTING = {name: column for column, name in enumerate(STEP_SETTINGS)}

IDLE_STEP = np.array([name.endswith("momentum") or name == "epsilon" for name in SETTING], float)
"""Settings under which a step has no gradient, and changes no parameter and no moment."""


class StepPlan:
    """Row numbers and settings for up to ``steps`` steps of each model, with a cursor into them."""

    def __init__(
        self,
        device: Device,
        shape: tuple[int, int, int],
        slots: tuple[int, int],
        dtype: DTypeLike,
        sources: tuple[HostArray, DeviceArray] | None = None,
    ) -> None:
        """``shape`` is (models, steps, batch size); ``slots`` sizes the two partial sums.

        ``sources`` gives each sample's row of X, on the host and on the device, if that is not the
        sample's own number.
        """
        (models, steps, batch_size), (loss_slots, square_slots) = shape, slots
        self.device = device
        self._host_sources = None if sources is None else sources[0]
        self.sources: DeviceArray = None if sources is None else sources[1]
        self.order, self.plan = _in_one_buffer(
            device, (shape, np.intp), ((models, steps, len(SETTING)), dtype)
        )
        # Kernels expect the settings at the start of their buffer.
        self.settings, self.cursors, self._current = _in_one_buffer(
            device,
            ((models, len(SETTING)), dtype),
            ((models, square_slots + 1) if device.is_gpu else (1,), np.intp),
            ((1 + (sources is not None), models, batch_size), np.intp),
        )
        self.rows, self.samples = self._current[0], self._current[-1]
        """The current minibatch, as rows of X and as numbers of targets and weights."""
        history = ((models, steps, 2), dtype)
        if device.is_gpu:
            # Odd and even steps leave their squares apart, because each is logged a step later.
            self.history, self.losses, self.squares = _in_one_buffer(
                device, history, ((models, loss_slots), dtype), ((2, models, square_slots), dtype)
            )
        else:
            self.history, self._sums = (
                device.zeros(*history),
                device.zeros((models, sum(slots)), dtype),
            )
            self.losses, self.squares = np.split(self._sums, [loss_slots], axis=1)

    def load(self, order: HostArray, settings: HostArray) -> None:
        """Store (models, rows) row numbers and (models, steps, settings), and begin the first."""
        _, steps, batch_size = self.order.shape
        order = _padded(order, steps * batch_size)
        self.device.write(self.order.reshape(order.shape), order)
        # An epsilon that rounded to zero would divide zero by zero wherever there is no gradient.
        epsilons = settings[..., SETTING["epsilon"]]
        np.maximum(epsilons, np.finfo(self.plan.dtype).tiny, out=epsilons)
        self.device.write(self.plan, _padded(settings, steps))
        self.device.write(self.settings, settings[:, 0])
        self.device.write(self.cursors, np.zeros(self.cursors.shape, np.intp))
        first = order[None, :, :batch_size]
        if self._host_sources is not None:
            first = np.concatenate([self._host_sources[first], first])
        self.device.write(self._current, first)

    def logs(self, steps: int) -> list[DeviceArray]:
        """Return what to read back for :meth:`sums`, once this many steps have run."""
        return [self.history, *([self.squares[(steps - 1) % 2]] if self.device.is_gpu else [])]

    @staticmethod
    def sums(steps: int, history: HostArray, last_squares: HostArray | None = None) -> HostArray:
        """Return (models, steps, 2): each step's weighted loss, and its sum of squared weights."""
        if last_squares is not None:
            history[:, steps - 1, 1] = _workgroup_sum(last_squares)
        return history[:, :steps]

    def turn_on_cpu(self) -> None:
        """Log a step and begin the next, as shaders/mlp/lib/turn_step.wgsl does on a GPU."""
        now = int(self.cursors[0])
        np.add.reduceat(self._sums, (0, self.losses.shape[1]), 1, None, self.history[:, now])
        self.cursors[0] = now = now + 1
        if now < self.order.shape[1]:
            self.samples[...] = self.order[:, now]
            if self.sources is not None:
                self.sources.take(self.samples, 0, self.rows, "clip")
            self.settings[...] = self.plan[:, now]


def set_dropout_keys(settings: HostArray, seed: int, counters: HostArray) -> None:
    """Give each step a key that depends on nothing but the seed and its counter (SplitMix64)."""
    x = (counters.astype(np.uint64) + np.uint64(seed << 32)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        x = (x ^ (x >> shift)) * np.uint64(multiplier)
    settings[:, SETTING["key_high"]], settings[:, SETTING["key_low"]] = x >> 48, (x >> 32) & 0xFFFF


def _in_one_buffer(device: Device, *arrays: tuple[tuple[int, ...], DTypeLike]) -> list[DeviceArray]:
    """Allocate arrays by shape and dtype. On a GPU they share a buffer, and so a binding."""
    if not device.is_gpu:
        return [device.zeros(*array) for array in arrays]
    ends = list(accumulate(math.prod(shape) for shape, _ in arrays))
    memory = device.zeros((ends[-1],))
    return [
        replace(
            memory[end - math.prod(shape) : end].reshape(shape),
            dtype=np.dtype(np.float32 if np.dtype(dtype).kind == "f" else np.int32),
        )
        for end, (shape, dtype) in zip(ends, arrays, strict=True)
    ]


def _workgroup_sum(terms: HostArray) -> HostArray:
    """Sum each row in a workgroup's order, so that no bit depends on where a readback falls."""
    with np.errstate(all="ignore"):
        rounds = _padded(terms, round_up(terms.shape[1], 256)).reshape(len(terms), -1, 256)
        sums: HostArray = rounds.cumsum(axis=1)[:, -1]
        while (half := sums.shape[1] // 2) > 0:
            sums = sums[:, :half] + sums[:, half:]
    return sums[:, 0]


def _padded(values: HostArray, length: int) -> HostArray:
    if values.shape[1] == length:
        return values
    padded = np.zeros((len(values), length, *values.shape[2:]), values.dtype)
    padded[:, : values.shape[1]] = values
    return padded
