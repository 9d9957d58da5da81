"""An exponential for compiled loops, which LLVM vectorises. Importing this imports Numba."""

import math

from scrygpu._runtime.intrinsics import shifted_to_exponent, subroutine

# Adding this rounds to a whole number, and leaves that plus float64's bias in the lowest bits.
_ROUNDER = 1.5 * 2**52 + 1023
_LOG2_E = 1 / math.log(2)
# The first part is short, so that its product with a whole number is exact.
_LN2_HIGH, _LN2_LOW = 0.693145751953125, 1.4286068203094173e-06
_TAYLOR = tuple(1 / math.factorial(n) for n in range(13, 1, -1))
_EXP_RANGE = 700.0


@subroutine("contract")
def exp_parts(x: float) -> tuple[float, float]:
    """Return a power of two and p, with exp(x) = power * (1 + p). libm's exp is not vectorised."""
    x = _EXP_RANGE if x > _EXP_RANGE else x
    x = -_EXP_RANGE if x < -_EXP_RANGE else x
    rounded = x * _LOG2_E + _ROUNDER
    whole = rounded - _ROUNDER
    rest = x - whole * _LN2_HIGH - whole * _LN2_LOW
    series = 0.0
    for term in _TAYLOR:
        series = series * rest + term
    return shifted_to_exponent(rounded), series * rest * rest + rest


@subroutine("contract")
def exp(x: float) -> float:
    power, p = exp_parts(x)
    return power * p + power
