"""Mamba's recurrence, for x and dt (batch, time, channel), A (channel, state), and B and C."""

import math

import numpy as np

from scrygpu._kernels.arrays.copy import copy
from scrygpu._kernels.products.tiles import dispatch_tiles
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.memory import ceil_div, spans
from scrygpu._runtime.program import HostArray, Program
from scrygpu._runtime.shaders import shader
from scrygpu._runtime.tensor import Tensor

MOST_STATES = 2**16
"""With more, even a chunk of a few steps would pass Mesa's limit on loops."""

_SUMMARISE, _CARRY, _EMIT = range(3)
_BUSY_THREADS = 2**16
_SHORTEST_CHUNK = 32
# Keeps a thread's loops within Mesa's limit.
_MOST_STEPS = 2**15
_HOST_BLOCK = 2**16


def selective_scan(
    program: Program, operands: dict[str, Tensor], out: Tensor, last_state: Tensor | None = None
) -> None:
    """Record the scan, from the "state" in ``operands`` if any: (batch, channel, state)."""
    (batch, length, channels), states = out.shape, operands["A"].shape[1]
    if states == 0:
        return
    blocks = ceil_div(states, 16)
    # Chunks do the work twice, so there are only as many as it takes to fill the GPU.
    chunk = max(_SHORTEST_CHUNK, math.isqrt(length), ceil_div(out.size, _BUSY_THREADS))
    chunk = min(chunk, max(1, _MOST_STEPS // blocks))
    chunks = ceil_div(length, chunk)
    has_summaries = chunks > 1 or "state" in operands or last_state is not None
    shape = (batch, chunks + 1, 2, 16 * blocks, channels) if has_summaries else (1,)
    summaries = program.gpu.zeros(shape)
    if "state" in operands:
        copy(program, operands["state"], summaries[:, 0, 0, :states].mT)
    tensors = operands | {"out": out, "summaries": summaries}
    for phase in (_SUMMARISE, _CARRY, _EMIT) if chunks > 1 else (_EMIT,):
        size = batch * channels * (4 * blocks if phase == _CARRY else chunks)
        dispatch_tiles(
            program,
            shader("selective_scan"),
            tensors,
            ceil_div(size, 256),
            Cost(20 * out.size * states * (phase != _CARRY), 12 * out.size, dispatches=1),
            phase=phase,
            size=size,
            length=length,
            channels=channels,
            states=states,
            chunk=chunk,
            chunks=chunks,
            has_summaries=has_summaries,
        )
    if last_state is not None:
        copy(program, summaries[:, -1, 0, :states].mT, last_state)


def selective_scan_numpy(
    x: HostArray,
    dt: HostArray,
    rates: HostArray,
    entry: HostArray,
    readout: HostArray,
    state: HostArray | None = None,
) -> tuple[HostArray, HostArray]:
    """Return y and the last state. ``rates``, ``entry`` and ``readout`` are A, B and C."""
    out = np.empty(x.shape, np.result_type(x, dt, rates, entry, readout))
    if state is None:
        state = np.zeros((len(x), *rates.shape), out.dtype)
    x, dt, entry, readout, y = (values.swapaxes(0, 1) for values in (x, dt, entry, readout, out))
    for part in spans(len(x), max(1, _HOST_BLOCK // max(1, state.size))):
        states = np.exp(dt[part, ..., None] * rates, dtype=out.dtype)
        inputs = (dt[part] * x[part])[..., None] * entry[part, :, None]
        for decay, added in zip(states, inputs, strict=True):
            state = np.add(np.multiply(decay, state, decay), added, decay)
        y[part] = np.matmul(states, readout[part, ..., None])[..., 0]
    return out, state
