"""Runs the compiled iterations on the host's threads."""

import itertools
import time
from typing import Any

import numpy as np

from scrygpu._algorithms.tsne.descent import Sums
from scrygpu._kernels.tsne.forces import Step, gradient_factor
from scrygpu._kernels.tsne.tree import curve_table, node_count, opening_ratio
from scrygpu._runtime.cpu import CPU
from scrygpu._runtime.host import parallel_map, thread_count, until_abandoned
from scrygpu._runtime.memory import ceil_div
from scrygpu._runtime.program import HostArray

_BLOCKS_PER_THREAD = 4
_PAUSE_SECONDS = 2e-5


class CompiledOptimizer:
    """Creating one loads Numba. See ``loops.State`` for the arrays."""

    def __init__(self, joint: Any, start: HostArray) -> None:
        from scrygpu._algorithms.tsne import loops
        from scrygpu._runtime.vectors import WIDTH

        self._loops, (rows, self._components) = loops, start.shape
        planes, blocks = ceil_div(self._components, 2), ceil_div(rows, loops.BLOCK)
        padded, spare = blocks * loops.BLOCK, (0, WIDTH)
        self._map, self._velocity, self._gains = CPU.zeros((3, planes, rows, 2))
        for axis in range(self._components):
            self._map[axis // 2, :, axis % 2] = start[:, axis]
        self._sums, self._totals = np.zeros((blocks, 3)), np.zeros(2)
        self._arrays = (
            joint.indptr.astype(np.int64),
            np.pad(joint.indices.astype(np.int32, copy=False), spare),
            np.pad(joint.data, spare),
            self._map,
            self._velocity,
            self._gains,
            np.minimum(np.arange(padded, dtype=np.int32), rows - 1),
            CPU.zeros((node_count(rows), 4)),
            CPU.zeros((6, padded)),
            self._sums,
            self._totals,
            curve_table(self._components),
        )
        self.restart()

    def restart(self) -> None:
        self._velocity[...], self._gains[...] = 0, 1

    def advance(self, step: Step, iterations: int) -> Sums:
        loops, factor = self._loops, gradient_factor(self._components)
        settings = np.array(
            [*step[:3], opening_ratio(step.angle, grouped=True), factor], np.float32
        )
        counters = np.zeros(loops.COUNTERS, np.int64)

        def work(_: int) -> None:
            for _ in until_abandoned(itertools.count()):
                outcome = loops.work(*self._arrays, settings, counters, iterations)
                if outcome == loops.FINISHED:
                    return
                if outcome == loops.WAITING:
                    time.sleep(_PAUSE_SECONDS)

        threads = min(thread_count(), ceil_div(len(self._sums), _BLOCKS_PER_THREAD))
        parallel_map(work, range(threads))
        _, log_similarity, squared_gradient = self._sums.sum(axis=0)
        return Sums(float(log_similarity), float(self._totals[0]), float(squared_gradient))

    def read(self) -> HostArray:
        return np.ascontiguousarray(np.hstack(list(self._map))[:, : self._components])
