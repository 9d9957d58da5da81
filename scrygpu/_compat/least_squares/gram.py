"""Places a job that rests on a Gram matrix, and repeats it in float64 if float32 falls short."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from scrygpu._algorithms.least_squares.design import (
    Design,
    Gram,
    OutOfRange,
    TransposedDesign,
)
from scrygpu._dispatch.legacy import Job, build_on, fall_back
from scrygpu._kernels.least_squares.gram import gram_cost
from scrygpu._runtime.cost import CPU_RATES, Cost
from scrygpu._runtime.cpu import CPU
from scrygpu._runtime.errors import PrecisionLost
from scrygpu._runtime.program import Device

Result = TypeVar("Result")

# Narrower than this, reading X again to refine costs more than a float32 product saves.
_SINGLE_PAYS_FROM = 96


def gram_job(op: str, length: int, width: int, itemsize: int, host_columns: int) -> Job:
    """``host_columns`` is how many vectors the host multiplies X by, to refine a GPU's result."""
    job = Job(op, "gram", gram_cost(length, width), itemsize)
    job.cost += Cost(transfer_bytes=4 * length * width, readbacks=1 + length * width / 2**24)
    # The cast reads X once more than the CPU's own method does, and so does each refinement.
    host = Cost(8 * length * width * host_columns, 3 * itemsize * length * width)
    job.host_seconds = CPU_RATES.seconds(host)
    return job


def _single_pays(design: Design) -> bool:
    return design.width >= _SINGLE_PAYS_FROM and not isinstance(design, TransposedDesign)


def from_gram(
    op: str,
    requested: str,
    device: Device,
    design: Design,
    finish: Callable[[Gram], Result],
    check_finite: Callable[[], None],
) -> tuple[Result, Device]:
    """Return ``finish(gram)`` and the device that served. Raises if float64 falls short too."""

    def attempt(on: Device) -> tuple[Result, Device]:
        single = on.is_gpu or (design.X.dtype == np.float32 and _single_pays(design))
        try:
            return finish(design.gram(on, single=single)), on
        except PrecisionLost as error:
            # Bad input gets its error first, with no talk of devices.
            if isinstance(error, OutOfRange):
                check_finite()
            if on.is_gpu:
                fall_back(op, requested, f"in float32, {error}")
            elif not single:
                raise
        return finish(design.gram(CPU, single=False)), CPU

    return build_on(device, op, attempt)
