"""A float32 Gram matrix that resolves weak directions, because the strong ones are taken out first.

With Z = XP and R = X − ZW, for any thin P and W, XᵀX = RᵀR + RᵀZW + WᵀZᵀR + WᵀZᵀZW. Only the first
product is large, and if ZW is most of X, its rounding is small beside X's weak directions.
"""

from typing import Any, NamedTuple

import numpy as np

from scrygpu._algorithms.least_squares.streaming import Terms, sum_over_blocks
from scrygpu._runtime.program import HostArray


class Deflation(NamedTuple):
    """All in float32."""

    shift: HostArray
    onto: HostArray
    """P, which gives the shifted rows' scores along the strong directions."""
    back: HostArray
    """W, which gives what the scores explain."""


def deflated_products(X: Any, b: HostArray, deflation: Deflation) -> Terms:
    """Return XᵀX, Xᵀb and the sums of the shifted float32 X, and R's sums of squares."""
    (shift, onto, back), count = deflation, len(deflation.back)

    def terms(part: slice) -> Terms:
        given, targets = X[part], b[part]
        rest = np.empty(given.shape, np.float32)
        thin = np.ones((len(given), count + b.shape[1] + 1), np.float32)
        thin[:, count:-1] = targets

        def deflate(piece: slice) -> Terms:
            x = np.subtract(given[piece], shift, out=rest[piece])
            thin[piece, :count] = scores = x @ onto
            x -= scores @ back
            return [thin[piece].T @ x]

        (mixed,) = sum_over_blocks(deflate, *given.shape, heavy=False)
        wide = thin.astype(np.float64)
        return rest.T @ rest, mixed, wide.T @ wide[:, :count]

    matrix, mixed, small = sum_over_blocks(terms, *X.shape, heavy=True)
    left, explained = matrix.diagonal().copy(), small @ back
    half = back.T @ (mixed[:count] + explained[:count] / 2)
    matrix += half + half.T
    mixed += explained
    return matrix, mixed[count:-1].T, mixed[-1], left
