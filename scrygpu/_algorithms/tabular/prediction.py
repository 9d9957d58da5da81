"""Each member's outputs for new rows, a chunk at a time."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from scrygpu._algorithms.mlp.architecture import Architecture
from scrygpu._algorithms.mlp.layout import Layout
from scrygpu._algorithms.mlp.network import Network
from scrygpu._runtime.host import repeatable_map
from scrygpu._runtime.memory import ceil_div, largest_that_fits, spans
from scrygpu._runtime.program import Device, HostArray, Program

_CPU_ROWS = 512
_GPU_ROWS = 2**14

Finish = Callable[[slice, HostArray], None]
"""Takes some rows' places and their (members, rows, outputs) in float64, from any thread."""


def predict(
    device: Device,
    architecture: Architecture,
    parameters: Sequence[HostArray],
    X: HostArray,
    finish: Finish,
) -> None:
    """``parameters`` have the architecture's shapes, after an axis of members."""
    if device.is_gpu:
        attempt = partial(_on_gpu, device, architecture, parameters, X, finish)
        largest_that_fits(attempt, _GPU_ROWS, 8)
        return
    # In float64, so that a row's answer does not depend on the rows beside it. The levels' table
    # may be large, and is only looked up.
    exact = [*(np.asarray(x, np.float64) for x in parameters[:-1]), parameters[-1]]

    def serve(rows: slice) -> None:
        x, members, program = X[rows].astype(np.float64), len(exact[0]), Program(device)
        raw = np.empty((members, len(x), architecture.widths[-1]))
        network = Network(device, architecture, exact, len(x), np.float64)
        network.forward(program, np.broadcast_to(x, (members, *x.shape)), raw)
        program.run()
        finish(rows, raw)

    repeatable_map(serve, spans(len(X), _CPU_ROWS))


def _on_gpu(
    gpu: Any,
    architecture: Architecture,
    parameters: Sequence[HostArray],
    X: HostArray,
    finish: Finish,
    size: int,
) -> None:
    """With room for fewer rows, there is room for as many times fewer members, which take turns."""
    layout, members, rows = Layout(architecture, gpu), len(parameters[0]), min(size, len(X))
    together = min(members, ceil_div(members * size * 8, _GPU_ROWS))
    flat = gpu.empty((together, layout.size))
    network = Network(gpu, architecture, layout.views(flat), rows, np.float32)
    x, out = gpu.empty((rows, X.shape[1])), gpu.empty((together, rows, architecture.widths[-1]))
    for part in spans(len(X), rows):
        count, found = part.stop - part.start, []
        gpu.write(x[:count], X[part])
        for group in spans(members, together):
            if together < members or not part.start:
                for place, member in enumerate(range(group.start, group.stop)):
                    layout.store(flat[place], [values[member] for values in parameters])
            program, shared = Program(gpu), x[:count].broadcast_to((together, count, X.shape[1]))
            network.forward(program, shared, out[:, :count])
            program.run()
            found.append(gpu.read(out)[0][: group.stop - group.start, :count])
        finish(part, np.concatenate(found, dtype=np.float64))
