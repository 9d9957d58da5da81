"""Whole rounds of k-means++ on a GPU, which follow one another without the host."""

import numpy as np

from scrygpu._kernels.kmeans.passes import GAIN_ERROR, MOST_TRIALS, Workspace, bound_gains
from scrygpu._kernels.neighbors.distances import DevicePoints
from scrygpu._kernels.products.padding import row_pitch
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.memory import ceil_div
from scrygpu._runtime.program import Device, Program
from scrygpu._runtime.shaders import shader

MOST_ROUNDS = 64
DISPATCHES = 5
"""In a round."""

LOG_LINE = np.dtype(
    [
        ("trials", np.int32, MOST_TRIALS),
        ("gains", np.float32, (MOST_TRIALS, 2)),
        ("winner", np.int32),
        ("list_start", np.int32),
    ]
)
"""What a round reports. Until it has run, ``gains`` holds its fractions times 2**64, as uint64."""


class Rounds:
    """The memory in which rounds run, beside that of the rows' :class:`Workspace`."""

    def __init__(self, gpu: Device, rows: DevicePoints, work: Workspace) -> None:
        self.rows, self.work, pitch = rows, work, row_pitch(rows.width)
        self.estimates = gpu.empty((len(rows),))
        """Each row's squared distance from its closest seed."""
        self.counters = gpu.empty((2,), np.int32)
        """How many rows have been listed, and how many rounds logged."""
        self.log = gpu.empty((MOST_ROUNDS, LOG_LINE.itemsize // 4), np.int32)
        self._sums = gpu.empty((ceil_div(len(rows), 256), 2), np.int32)
        # One buffer, because a kernel has only eight.
        both = gpu.empty((MOST_TRIALS * (pitch + 2),))
        self._trials = DevicePoints(
            both[: MOST_TRIALS * pitch].reshape((MOST_TRIALS, pitch))[:, : rows.width],
            both[MOST_TRIALS * pitch :].reshape((MOST_TRIALS, 2)),
        )
        self._seed = gpu.empty((rows.width + 2,))
        self._runs = ceil_div(len(rows), work.run)
        self.gain_error = GAIN_ERROR + (ceil_div(self._runs, 8) + 8) * 2.0**-23
        """Of the logged gains, relative."""

    def record(self, program: Program, count: int, shift: int) -> None:
        """Record a round of ``count`` trials. The rows' shares times 2**shift sum to under 2**62.

        It logs its trials, their gains and the winner, and appends to the workspace's list the rows
        that the winner may bring closer. The draws are float32's, and so only likely to be right.
        """
        rows, work, trials = self.rows, self.work, self._trials[:count]
        gains = work.gains[: self._runs * count * 2].reshape((self._runs, count, 2))
        tensors = {
            "x": rows.coordinates,
            "row_terms": rows.terms,
            "closest": work.closest,
            "weights": work.weights,
            "gains": gains,
            "estimates": self.estimates,
            "sums": self._sums,
            "counters": self.counters,
            "log": self.log,
            "trials": trials.coordinates,
            "trial_terms": trials.terms,
            "seed": self._seed,
            "marks": work.marks,
            "listed": work.listed,
        }
        params = {"rows": len(rows), "width": rows.width, "shift": shift, "count": count}
        params |= {"runs": self._runs, "capacity": work.listed.size}
        blocks, small = self._sums.shape[0], Cost(dispatches=1)
        light = small + Cost(memory_bytes=8 * len(rows))
        program.dispatch(shader("sum_shares"), tensors, blocks, light, **params)
        program.dispatch(shader("draw_trials"), tensors, count, small, **params)
        bound_gains(program, rows, trials, work.closest, work.weights, gains, work.run, work.marks)
        program.dispatch(shader("pick_trial"), tensors, 1, small, **params)
        # Only the first few rounds read more than a quarter of the rows.
        cost = light + Cost(memory_bytes=len(rows) * rows.width)
        program.dispatch(shader("adopt_seed"), tensors, blocks, cost, **params)
