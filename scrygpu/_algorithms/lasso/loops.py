"""Compiled coordinate descent on ½‖b − Aw‖² + l1‖w‖₁ + ½ l2‖w‖², given AᵀA.

The loops keep ``gradient``, which is Aᵀ(b − Aw), in step with ``w``. The method is the covariance
update of Friedman, Hastie and Tibshirani (2010), with the gap safe rule of Fercoq, Gramfort and
Salmon (2015).
"""

import math

import numpy as np

from scrygpu._runtime.jit import compiled
from scrygpu._runtime.program import HostArray

_GAP_ROUNDING = 4 * float(np.finfo(np.float64).eps)


@compiled("UniTuple(f8, 2)(f8[::1], f8, f8[::1], f8[::1], f8, f8, b1)")
def duality_gap(
    cross: HostArray,
    b_squares: float,
    w: HostArray,
    gradient: HostArray,
    l1: float,
    l2: float,
    positive: bool,
) -> tuple[float, float]:
    """Return the gap, and the factor that makes the residual a feasible point of the dual."""
    steepest, along, explained, norm = l1, 0.0, 0.0, 0.0
    for j in range(len(w)):
        slope = gradient[j] - l2 * w[j]
        steepest = max(steepest, slope if positive else abs(slope))
        along += slope * w[j]
        explained += cross[j] * w[j]
        norm += abs(w[j])
    factor = l1 / steepest
    # Primal minus dual, arranged so that the large ‖b‖² drops out as the factor nears one.
    gap = 0.5 * (1 - factor) ** 2 * (b_squares - explained - along) + l1 * norm - factor * along
    return gap, factor


@compiled("i8(i8[::1])")
def _draw(state: HostArray) -> int:
    """Advance Marsaglia's 32-bit xorshift generator, and return its low 31 bits."""
    bits = state[0] ^ (state[0] << 13) & 0xFFFFFFFF
    bits ^= bits >> 17
    state[0] = bits ^ (bits << 5) & 0xFFFFFFFF
    return int(state[0] & 0x7FFFFFFF)


@compiled("void(f8[:, ::1], f8[::1], i8[::1], f8[::1])")
def _apply(gram: HostArray, gradient: HostArray, rows: HostArray, steps: HostArray) -> None:
    """Take four steps off the gradient in one pass, and set them to zero."""
    a, b, c, d = gram[rows[0]], gram[rows[1]], gram[rows[2]], gram[rows[3]]
    p, q, r, s = steps[0], steps[1], steps[2], steps[3]
    for j in range(len(gradient)):
        gradient[j] -= (p * a[j] + q * b[j]) + (r * c[j] + s * d[j])
    for k in range(4):
        steps[k] = 0


@compiled("f8(f8[:, ::1], f8[::1], f8[::1], f8[::1], i8[::1], i8[::1], f8, f8, b1)")
def _sweep(
    gram: HostArray,
    diagonal: HostArray,
    w: HostArray,
    gradient: HostArray,
    active: HostArray,
    state: HostArray,
    l1: float,
    l2: float,
    positive: bool,
) -> float:
    """Update each active coordinate. Return the largest step over the largest coefficient."""
    rows, steps, waiting = np.zeros(4, np.int64), np.zeros(4), 0
    largest_step = largest = 0.0
    for turn in range(len(active)):
        j = active[_draw(state) % len(active) if state[0] else turn]
        if diagonal[j] == 0:
            continue
        pull = gradient[j] + diagonal[j] * w[j]
        for k in range(waiting):
            pull -= steps[k] * gram[rows[k], j]
        excess = (pull if positive else abs(pull)) - l1
        new = math.copysign(excess, pull) / (diagonal[j] + l2) if excess > 0 else 0.0
        step, w[j] = new - w[j], new
        largest_step, largest = max(largest_step, abs(step)), max(largest, abs(new))
        if step:
            rows[waiting], steps[waiting], waiting = j, step, (waiting + 1) % 4
            if not waiting:
                _apply(gram, gradient, rows, steps)
    _apply(gram, gradient, rows, steps)
    return largest_step / largest if largest else 0.0


@compiled("i8(f8[:, ::1], f8[::1], f8[::1], f8[::1], i8[::1], f8, f8, f8, f8)")
def _screen(
    gram: HostArray,
    diagonal: HostArray,
    w: HostArray,
    gradient: HostArray,
    active: HostArray,
    l1: float,
    l2: float,
    gap: float,
    factor: float,
) -> int:
    """Zero the coefficients that the gap proves zero. Move the rest forward, and count them."""
    radius, kept = math.sqrt(2 * gap), 0
    for turn in range(len(active)):
        j = active[turn]
        slack = l1 - factor * abs(gradient[j] - l2 * w[j])
        if diagonal[j] and slack <= radius * math.sqrt(diagonal[j] + l2):
            active[kept], active[turn] = j, active[kept]
            kept += 1
    for j in active[kept:]:
        if w[j]:
            for k in range(len(w)):
                gradient[k] += w[j] * gram[j, k]
            w[j] = 0
    return kept


@compiled(
    "Tuple((i8, i8, f8, b1))(f8[:, ::1], f8[::1], f8[::1], f8, f8[::1], f8[::1], i8[::1], i8[::1],"
    " f8, f8, b1, f8, b1, f8, i8)"
)
def descend(
    gram: HostArray,
    diagonal: HostArray,
    cross: HostArray,
    b_squares: float,
    w: HostArray,
    gradient: HostArray,
    active: HostArray,
    state: HostArray,
    l1: float,
    l2: float,
    positive: bool,
    tol: float,
    screens: bool,
    pause: float,
    most: int,
) -> tuple[int, int, float, bool]:
    """Sweep until the steps and the gap are within ``tol``, or the steps are below ``pause``.

    A ``state`` of zero takes the coordinates in order, and any other draws them. If ``most`` is
    zero, the gap is only checked. Return the number of sweeps, how many coordinates are left at the
    front of ``active``, the last step, and whether it converged.
    """
    done, step = 0, 0.0
    while True:
        if done < most:
            step = _sweep(gram, diagonal, w, gradient, active, state, l1, l2, positive)
            done += 1
        if step <= tol:
            gap, factor = duality_gap(cross, b_squares, w, gradient, l1, l2, positive)
            if gap <= tol * b_squares:
                return done, len(active), step, True
            if screens:
                gap = abs(gap) + _GAP_ROUNDING * b_squares
                active = active[: _screen(gram, diagonal, w, gradient, active, l1, l2, gap, factor)]
        if done == most or step < pause:
            return done, len(active), step, False
