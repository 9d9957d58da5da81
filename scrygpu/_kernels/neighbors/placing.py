"""Prepares rows for a search on the GPU, so that the host need only send them as they are."""

import math
from typing import Protocol

from scrygpu._kernels.neighbors.distances import DevicePoints
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.memory import ceil_div
from scrygpu._runtime.program import Program
from scrygpu._runtime.shaders import shader
from scrygpu._runtime.tensor import Tensor

_COLUMNS_PER_THREAD = 8


class Bound(Protocol):
    """The constants of the error bound, as a ``Scaler`` has them."""

    reach: float
    error: float
    floor: float
    unbounded: float


def place_points(
    program: Program,
    p: float,
    bound: Bound,
    source: Tensor,
    centre: Tensor,
    places: Tensor,
    first_row: int,
    out: DevicePoints,
    numbers: Tensor,
) -> None:
    """Record ``out[places[i]] = source[i] - centre``, clipped and with its terms.

    That place in ``numbers`` gets ``first_row + i``. The CPU's form is ``Scaler.points``.
    """
    count, width = source.shape
    lanes = min(256, 1 << (ceil_div(width, _COLUMNS_PER_THREAD) - 1).bit_length())
    program.dispatch(
        shader("place_points"),
        {"source": source, "centre": centre, "places": places, "numbers": numbers} | vars(out),
        ceil_div(count * lanes, 256),
        Cost(3 * source.size, 8 * source.size + 64 * count, dispatches=1),
        count=count,
        width=width,
        lanes=lanes,
        first_row=first_row,
        power=0 if p == math.inf else p,
        reach=bound.reach,
        error=bound.error,
        floor=bound.floor,
        unbounded=bound.unbounded,
    )
