"""The plan that lets training steps repeat on a device with no word from the host."""

import numpy as np
from numpy.typing import DTypeLike

from scrygpu._runtime.cost import Cost
from scrygpu._runtime.program import Device, DeviceArray, HostArray, Program
from scrygpu._runtime.shaders import shader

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
        sources: DeviceArray | None = None,
    ) -> None:
        """``shape`` is (models, steps, batch size); ``slots`` sizes the two partial sums.

        ``sources`` gives each sample's row of X, if that is not the sample's own number.
        """
        models, steps, batch_size = shape
        self.device, self.sources = device, sources
        self.order = device.zeros(shape, np.intp)
        self.plan = device.zeros((models, steps, len(SETTING)), dtype)
        self.cursor = device.zeros((models,), np.intp)
        self.sums = device.zeros((models, sum(slots)), dtype)

        current = device.zeros((1 + (sources is not None), models, batch_size), np.intp)
        self.rows, self.samples = current[0], current[-1]
        """The current minibatch, as rows of X and as numbers of targets and weights."""
        self.settings = device.zeros((models, len(SETTING)), dtype)
        """The settings of the current step."""
        self.losses = self.sums[:, : slots[0]]
        self.squares = self.sums[:, slots[0] :]
        self.history = device.zeros((models, steps + 1, 2), dtype)
        """From index 1 on, each step's weighted loss and its sum of squared weights."""

    def load(self, order: HostArray, settings: HostArray) -> None:
        """Store (models, rows) row numbers and (models, steps, settings), and rewind."""
        models, steps, batch_size = self.order.shape
        flat_order = self.order.reshape((models, steps * batch_size))
        self.device.write(flat_order, _padded(order, steps * batch_size))
        # An epsilon that rounded to zero would divide zero by zero wherever there is no gradient.
        epsilons = settings[..., SETTING["epsilon"]]
        np.maximum(epsilons, np.finfo(self.plan.dtype).tiny, out=epsilons)
        self.device.write(self.plan, _padded(settings, steps))
        self.device.write(self.cursor, np.zeros(models, np.intp))


def set_dropout_keys(settings: HostArray, seed: int, counters: HostArray) -> None:
    """Give each step a key that depends on nothing but the seed and its counter (SplitMix64)."""
    x = (counters.astype(np.uint64) + np.uint64(seed << 32)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        x = (x ^ (x >> shift)) * np.uint64(multiplier)
    settings[:, SETTING["key_high"]], settings[:, SETTING["key_low"]] = x >> 48, (x >> 32) & 0xFFFF


def next_minibatch_cost(batch_size: int) -> Cost:
    return Cost(memory_bytes=8 * batch_size, dispatches=1)


def next_minibatch(program: Program, plan: StepPlan) -> None:
    """Record the turn from one step to the next. It must also run once before the first."""
    if not program.on_gpu:
        program.call(_next_minibatch_numpy, plan)
        return
    models, steps, batch_size = plan.order.shape
    names = ("order", "plan", "sums", "cursor", "rows", "samples", "sources", "settings", "history")
    program.dispatch(
        shader("next_minibatch", step_settings=STEP_SETTINGS, shared_rows=plan.sources is not None),
        {name: getattr(plan, name) for name in names},
        models,
        next_minibatch_cost(batch_size) * models,
        batch_size=batch_size,
        steps=steps,
        loss_slots=plan.losses.shape[1],
        square_slots=plan.squares.shape[1],
    )


def _next_minibatch_numpy(plan: StepPlan) -> None:
    now = int(plan.cursor[0])
    np.add.reduceat(plan.sums, (0, plan.losses.shape[1]), 1, None, plan.history[:, now])
    if now < plan.order.shape[1]:
        plan.samples[...] = plan.order[:, now]
        if plan.sources is not None:
            plan.sources.take(plan.samples, 0, plan.rows, "clip")
        plan.settings[...] = plan.plan[:, now]
    plan.cursor.fill(now + 1)


def _padded(values: HostArray, length: int) -> HostArray:
    if values.shape[1] == length:
        return values
    padded = np.zeros((len(values), length, *values.shape[2:]), values.dtype)
    padded[:, : values.shape[1]] = values
    return padded
