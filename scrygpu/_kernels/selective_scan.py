"""Mamba's recurrence, for x and dt (batch, time, channel), A (channel, state), and B and C."""

import math

import numpy as np

from scrygpu._runtime.cost import Cost
from scrygpu._runtime.memory import spans
from scrygpu._runtime.program import HostArray, Program
from scrygpu._runtime.shaders import shader
from scrygpu._runtime.tensor import Tensor

_SUMMARISE, _CARRY, _EMIT = range(3)
_BUSY_THREADS = 2**16
_SHORTEST_CHUNK = 32
# Keeps a thread's loops within Mesa's limit.
_MOST_STEPS = 2**15
_HOST_BLOCK = 2**16


def selective_scan(program: Program, operands: dict[str, Tensor], out: Tensor) -> None:
    (batch, length, channels), states = out.shape, operands["A"].shape[1]
    if states == 0:
        return
    blocks = -(-states // 16)
    # Chunks do the work twice, so there are only as many as it takes to fill the GPU.
    chunk = max(_SHORTEST_CHUNK, math.isqrt(length), -(-out.size // _BUSY_THREADS))
    chunk = min(chunk, max(1, _MOST_STEPS // blocks))
    chunks = -(-length // chunk)
    shape = (batch, chunks, 4 * blocks, channels, 8) if chunks > 1 else (8,)
    tensors = operands | {"out": out, "summaries": program.gpu.empty(shape)}
    for phase in (_SUMMARISE, _CARRY, _EMIT) if chunks > 1 else (_EMIT,):
        size = batch * channels * (4 * blocks if phase == _CARRY else chunks)
        program.dispatch(
            shader("selective_scan"),
            tensors,
            -(-size // 256),
            Cost(20 * out.size * states * (phase != _CARRY), 12 * out.size, dispatches=1),
            phase=phase,
            size=size,
            length=length,
            channels=channels,
            states=states,
            chunk=chunk,
            chunks=chunks,
        )


def selective_scan_numpy(
    x: HostArray, dt: HostArray, rates: HostArray, entry: HostArray, readout: HostArray
) -> HostArray:
    """``rates``, ``entry`` and ``readout`` are A, B and C."""
    out = np.empty(x.shape, np.result_type(x, dt, rates, entry, readout))
    state = np.zeros((len(x), *rates.shape), out.dtype)
    x, dt, entry, readout, y = (values.swapaxes(0, 1) for values in (x, dt, entry, readout, out))
    for part in spans(len(x), max(1, _HOST_BLOCK // max(1, state.size))):
        states = np.exp(dt[part, ..., None] * rates, dtype=out.dtype)
        inputs = (dt[part] * x[part])[..., None] * entry[part, :, None]
        for decay, added in zip(states, inputs, strict=True):
            state = np.add(np.multiply(decay, state, decay), added, decay)
        y[part] = np.matmul(states, readout[part, ..., None])[..., 0]
    return out
