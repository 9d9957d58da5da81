"""t-SNE's iterations on a GPU: recorded once for each stage, and read back only for their sums."""

from typing import Any

import numpy as np

from scrygpu._algorithms.tsne.descent import Sums
from scrygpu._kernels.tsne import forces, tree
from scrygpu._kernels.tsne.forces import Step
from scrygpu._runtime.errors import Unsupported
from scrygpu._runtime.gpu import GpuDevice
from scrygpu._runtime.program import HostArray, Program

EXACT_ROWS = 12_288
"""Up to here, all pairs take less time than the tree's two dozen dispatches."""

_TOO_LONG = "the tree's walks are too long for a GPU at this angle; raise angle to use the GPU"


class GpuOptimizer:
    def __init__(self, gpu: GpuDevice, joint: Any, start: HostArray, *, exact: bool) -> None:
        self._gpu, rows = gpu, len(start)
        self._map = forces.Map.upload(gpu, start, exact=exact)
        self._shards = forces.upload_affinities(gpu, joint)
        self._tree = None if exact else tree.Tree.empty(gpu, rows, start.shape[1])
        self._programs: dict[Step, Program] = {}

    def restart(self) -> None:
        shape = self._map.points.shape
        self._gpu.write(self._map.velocity, np.zeros(shape, np.float32))
        self._gpu.write(self._map.gains, np.ones(shape, np.float32))

    def advance(self, step: Step, iterations: int) -> Sums:
        if step not in self._programs:
            self._programs[step] = self._record(step)
        self._programs[step].run(iterations)
        sums, (normaliser, gave_up) = self._gpu.read(self._map.sums, self._map.totals)
        if gave_up:
            raise Unsupported(_TOO_LONG)
        log_similarity, squared_gradient = sums.sum(axis=0, dtype=np.float64)
        return Sums(float(log_similarity), float(normaliser), float(squared_gradient))

    def read(self) -> HostArray:
        return np.ascontiguousarray(self._gpu.read(self._map.points)[0][:, : self._map.components])

    def _record(self, step: Step) -> Program:
        program = Program(self._gpu)
        if self._tree:
            tree.build(program, self._map.points, self._tree)
            forces.repel_by_tree(program, self._map, self._tree, step.angle)
        else:
            forces.repel_exactly(program, self._map)
        forces.attract(program, self._map, self._shards)
        forces.move(program, self._map, step)
        return program
