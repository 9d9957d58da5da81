"""Kernel matrices from the tiled core, and bounds on their rounding.

docs/internals/kernel-machines.md derives the bounds.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from scrygpu._kernels.products.padding import is_aligned
from scrygpu._kernels.products.tiles import MEDIUM, dispatch_tiles, load_operands
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.memory import ceil_div
from scrygpu._runtime.program import HostArray, Program
from scrygpu._runtime.shaders import shader
from scrygpu._runtime.tensor import Tensor

ROUNDING = 2.0**-24
MOST_FEATURES = 2**16
_KINDS = ("linear", "poly", "sigmoid", "rbf", "rbf less one")
# Of the tanh that is built on WGSL's exp.
_TANH_ROUNDINGS = 32
# What flushing products to zero can lose.
_UNDERFLOW = 1e-32


class Kernel(NamedTuple):
    """One of "linear", "poly", "rbf", "sigmoid" and "precomputed", with the parameters it uses."""

    name: str
    gamma: float = 1.0
    degree: float = 1
    coef0: float = 0.0

    @classmethod
    def of(cls, name: str, gamma: float, degree: float, coef0: float) -> "Kernel":
        """Drop the parameters that this kernel ignores, so that equal kernels compare equal."""
        if name in ("linear", "precomputed"):
            return cls(name)
        degree = float(degree) if name == "poly" else 1
        return cls(name, float(gamma), degree, 0.0 if name == "rbf" else float(coef0))

    @property
    def is_definite(self) -> bool:
        """Whether every matrix of it is positive semidefinite. A precomputed one is taken to be."""
        return self.name != "sigmoid" and (self.coef0 >= 0 or self.degree == 0)

    @property
    def variant(self) -> dict[str, Any]:
        """Differences, unlike products, keep their digits in a steep kernel."""
        form = "squares" if self.name == "rbf" else "product"
        return {"form": form, "activation": "identity", "slope_of": None}

    def params(self, *, less_one: bool) -> dict[str, Any]:
        name = "rbf less one" if less_one and self.name == "rbf" else self.name
        return {"kind": _KINDS.index(name), "degree": int(self.degree), "coef0": self.coef0}

    def gpu_problem(self, width: int) -> str | None:
        if width > MOST_FEATURES and self.name != "precomputed":
            return f"a GPU takes up to {MOST_FEATURES:,} features; reduce them, as PCA does"
        if self.degree % 1 or self.degree > 2**16:
            return f"degree={self.degree:g} is CPU-only; a small whole number can use the GPU"
        if abs(self.coef0) > 1e30:
            return "coef0 is beyond float32's range; rescale it"
        return None


LINEAR = Kernel("linear")


def sum_roundings(width: int) -> int:
    """The most roundings that a term of the tiled core's long sum goes through."""
    return min(width, 64) + min(ceil_div(width, 64), 32) + ceil_div(width, 2048) + 4


@np.errstate(over="ignore", invalid="ignore")
def entry_bounds(
    kernel: Kernel, norms: HostArray, other_norm: float, roundings: int
) -> tuple[HostArray, HostArray]:
    """Bound the error and the magnitude of each row's float32 entries, with RBF's less one.

    The norms are those of the scaled rows, and the greatest among the columns.
    """
    if kernel.name == "rbf":
        reach = norms + other_norm
        magnitude = np.minimum(1, reach**2)
        # WGSL's exp(-x) is within 3 + 2x steps, and small arguments take a series.
        arithmetic = roundings * np.minimum(1 / math.e, reach**2) + np.minimum(8, 24 * reach**2)
        return ROUNDING * (arithmetic + 2 * reach * np.minimum(1, reach)) + _UNDERFLOW, magnitude
    reach = norms * other_norm + abs(kernel.coef0)
    error = roundings * ROUNDING * reach + _UNDERFLOW
    if kernel.name == "sigmoid":
        magnitude = np.minimum(1, reach)
        return error + _TANH_ROUNDINGS * ROUNDING * magnitude, magnitude
    degree, reach = kernel.degree, reach + error
    magnitude = reach**degree
    return degree * magnitude * (error / reach + ROUNDING) + _UNDERFLOW, magnitude


def matrix_cost(kernel: Kernel, m: float, n: float, width: int) -> Cost:
    flops = m * n * ((3 if kernel.name == "rbf" else 2) * width + 20)
    return Cost(flops, 4 * (m * n + (m + n) * width), dispatches=1)


def kernel_matrix(
    program: Program, kernel: Kernel, a: Tensor, b: Tensor, out: Tensor, *, less_one: bool = False
) -> None:
    """Record the kernel of each row of ``a`` with each of ``b``, both scaled by √gamma."""
    (m, k), n = a.shape, b.shape[0]
    loaders, operands = load_operands(program, MEDIUM, a[None], b.mT[None], b_along_depth=True)
    variant = kernel.variant | {"operands": loaders, "aligned_out": is_aligned(out)}
    dispatch_tiles(
        program,
        shader("kernel_matrix", tile=MEDIUM, **variant),
        operands | {"out": out},
        MEDIUM.covering(m, n),
        matrix_cost(kernel, m, n, k),
        m=m,
        n=n,
        k=k,
        **kernel.params(less_one=less_one),
    )
