"""Lets a GPU run rounds of k-means++ ahead of the host, which checks each of them in float64."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from scrygpu._kernels.kmeans.passes import Workspace
from scrygpu._kernels.kmeans.rounds import LOG_LINE, MOST_ROUNDS, Rounds
from scrygpu._kernels.neighbors.distances import DevicePoints
from scrygpu._runtime.gpu import GpuDevice
from scrygpu._runtime.program import HostArray, Program

# The list has room for two rounds whatever they find.
_SURE_TO_FIT = 2


class Guess(NamedTuple):
    """A round as the GPU ran it. Its bounds hold if all the earlier winners were right."""

    trials: HostArray
    gains: HostArray
    """An interval for each trial, to within ``error``, which is relative."""
    error: float
    winner: int
    closer: HostArray
    """At least the rows that the winner brings closer, in any order."""


class Speculation:
    def __init__(self, gpu: GpuDevice, rows: DevicePoints, work: Workspace) -> None:
        self._gpu, self._rounds, self._listed = gpu, Rounds(gpu, rows, work), work.listed

    def guesses(
        self, squares: HostArray, weights: HostArray, fractions: HostArray
    ) -> Iterator[Guess]:
        """Yield a round for each line of ``fractions``, but stop at one whose list was cut short.

        The workspace must hold the intervals around ``squares``. The GPU lowers them a batch of
        rounds ahead of what has been yielded, so that it works while the caller does.
        """
        gpu, rounds, count = self._gpu, self._rounds, fractions.shape[1]
        gpu.write(rounds.estimates, squares)
        program = Program(gpu)
        rounds.record(program, count, 61 - math.frexp(squares @ weights)[1])
        done, size = 0, self._launch(program, fractions[:_SURE_TO_FIT])
        while size:
            words, (total, _) = gpu.read(rounds.log[:size], rounds.counters)
            (listed,) = gpu.read(self._listed[:total])
            log, done = words.view(LOG_LINE)[:, 0], done + size
            # Lists mostly shrink from round to round.
            fitting = max(_SURE_TO_FIT, size * len(squares) * 3 // max(1, 2 * int(total)))
            size = min(fitting, 3 * size, MOST_ROUNDS) if total == len(listed) else 0
            size = self._launch(program, fractions[done : done + size])
            starts, gains = log["list_start"].tolist(), log["gains"][:, :count].astype(np.float64)
            lines = zip(log["trials"], gains, log["winner"].tolist(), strict=True)
            for line, start, end in zip(lines, starts, [*starts[1:], total], strict=True):
                if end > len(listed):
                    return
                closer = listed[start:end].astype(np.intp)
                yield Guess(line[0][:count], line[1], rounds.gain_error, line[2], closer)

    def _launch(self, program: Program, fractions: HostArray) -> int:
        """Start a round for each line of ``fractions``, and return how many those are."""
        if size := len(fractions):
            log = np.zeros(size, LOG_LINE)
            whole = np.ldexp(fractions, 64).astype(np.uint64)
            log["gains"].view(np.uint64)[:, : fractions.shape[1], 0] = whole
            self._gpu.write(self._rounds.log[:size], log.view(np.int32).reshape(size, -1))
            self._gpu.write(self._rounds.counters, np.zeros(2, np.int32))
            program.run(size)
            self._gpu.flush()
        return size
