"""The centred and weighted data matrix, which is never stored, and its Gram matrix."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from scrygpu._algorithms.least_squares.deflation import Deflation, deflated_products
from scrygpu._algorithms.least_squares.streaming import (
    Terms,
    gram_in_place,
    gram_on_gpu,
    sum_over_blocks,
)
from scrygpu._dispatch.rows import DeviceMatrix
from scrygpu._runtime.errors import PrecisionLost
from scrygpu._runtime.memory import spans
from scrygpu._runtime.profile import note_float64_step
from scrygpu._runtime.program import Device, HostArray

SINGLE_NOISE, DOUBLE_NOISE = 3e-7, 1e-15
"""A Gram matrix's error in each precision, with its diagonal scaled to one, as a share of its
largest eigenvalue. They are estimates: refinement checks that it converges."""

READABLE_DTYPES = [np.dtype(code) for code in "dfe?" + np.typecodes["AllInteger"]]
"""What blocks are read from without converting X first. Anything else becomes float64."""

_SAMPLE = 127
# An upload asks for its rows in pieces of twice this many elements.
_THREADED_CAST = 2**20
# Centring after the product may cancel this share of a column's sum of squares, and no more.
_MOST_CANCELLED = 31 / 32


class OutOfRange(PrecisionLost):
    """The data holds NaN, or values whose squares overflow or vanish."""


@dataclass(frozen=True)
class Gram:
    matrix: HostArray
    cross: HostArray
    """The product with the targets."""
    squares: HostArray
    """The diagonal, to the precision of X at least."""
    noise: float
    is_provisional: bool = False
    """Whether the CPU formed it in float32, and so can form a better one at twice the cost."""
    column_noise: HostArray | None = None
    """Each column's own, where they differ. ``noise`` is then the largest."""


def sample_rows(X: Any, among: HostArray | None = None, most: int = _SAMPLE) -> HostArray:
    """Return a few evenly spaced rows, in float64."""
    count = len(X) if among is None else len(among)
    picked = np.linspace(0, count - 1, min(count, most)).astype(np.intp)
    return np.asarray(X[picked if among is None else among[picked]], np.float64)


def middle(sample: HostArray) -> HostArray:
    """Return each column's median as one of its values, so that a constant centres to zero."""
    median: HostArray = np.sort(sample, axis=0)[len(sample) // 2]
    return median


def is_near_origin(sample: HostArray) -> bool:
    """Whether centring after a product would cancel less than one digit in every column."""
    with np.errstate(all="ignore"):
        return bool((np.square(sample.mean(axis=0)) <= 0.9 * np.square(sample).mean(axis=0)).all())


class Design:
    """A = √w (X − mean) and b = √w (y − its mean), read a block of rows at a time.

    One pass gives the Gram matrix and the mean: the rows are shifted by a guess, and the small
    remainder is taken off afterwards. Each column of b has been multiplied by its ``b_scale``.
    """

    def __init__(
        self, X: Any, y: HostArray | None, weights: HostArray | None, *, centred: bool
    ) -> None:
        self.X: Any = X if isinstance(X, DeviceMatrix) else np.asarray(X)
        self.centred = centred
        self.length, self.width = X.shape
        self.roots = np.ones(len(X)) if weights is None else np.sqrt(weights)
        self.weighted = weights is not None
        self.total_weight = len(X) if weights is None else float(weights.sum())
        self.b, self.y_mean = self._centre(np.empty((len(X), 0)) if y is None else y)
        self.b_scale, self.b_norms = _bring_into_range(self.b)
        self.shift, self.remainder = np.zeros((2, self.width))
        self._grams: dict[tuple[str, bool, bool], tuple[Gram, HostArray, HostArray]] = {}

    @property
    def shape(self) -> tuple[int, int]:
        return self.length, self.width

    @property
    def is_on_device(self) -> bool:
        return isinstance(self.X, DeviceMatrix)

    @property
    def mean(self) -> HostArray:
        """The columns' means, once :meth:`gram` has run."""
        mean: HostArray = self.shift + self.remainder
        return mean

    def fetch(self) -> Any:
        """Return X on the host, to which it comes down once."""
        if self.is_on_device:
            note_float64_step("this needs float64, so X is downloaded once; nothing to change")
            self.X = np.asarray(self.X)
        return self.X

    def sum(self, terms: Callable[[HostArray, slice], Terms], *, heavy: bool) -> list[HostArray]:
        """Add up ``terms(block, its rows)`` over all blocks, in float64."""
        self.fetch()
        return sum_over_blocks(lambda part: terms(self.block(part), part), *self.shape, heavy=heavy)

    def block(self, part: slice) -> HostArray:
        """Return these rows of A, less the remainder of the centring."""
        self.fetch()
        if not (self.weighted or self.shift.any()):
            return np.asarray(self.X[part], np.float64)
        block: HostArray = np.subtract(self.X[part], self.shift)
        if self.weighted:
            block *= self.roots[part, None]
        return block

    def gram(self, device: Device, *, single: bool, deflation: Deflation | None = None) -> Gram:
        """Return AᵀA and Aᵀb. A GPU, or the CPU if ``single``, multiplies in float32.

        Each is formed once. It holds for the shift that it was formed with, which comes back too.
        """
        key = (device.name, single, deflation is None)
        if self.is_on_device and self.X.gpu is not device:
            self.X = np.asarray(self.X)
        if key not in self._grams:
            gram = self._form_deflated(deflation) if deflation else self._form_gram(device, single)
            self._grams[key] = gram, self.shift, self.remainder
        gram, self.shift, self.remainder = self._grams[key]
        return gram

    def _form_gram(self, device: Device, single: bool) -> Gram:
        sample = sample_rows(self.X, np.flatnonzero(self.roots) if self.weighted else None)
        with np.errstate(all="ignore"):
            # Float64 can spare a digit, and is then spared a copy of every block.
            if self.centred and (single or not is_near_origin(sample)):
                self.shift = middle(sample)
            sizes = np.abs(sample - self.shift).max(axis=0) * self.roots.max()
        for last_try in (False, True):
            matrix, cross, squares, sums = self._sweep(device, single, sizes, self.b, self.roots)
            self.remainder = sums / self.total_weight * self.centred
            cancelled = self.total_weight * np.square(self.remainder)
            well_centred = (cancelled <= _MOST_CANCELLED * squares).all()
            if last_try or (well_centred and (not single or stayed_in_range(sizes, squares))):
                break
            self.shift, sizes = self.mean, np.sqrt(squares)
            if self.is_on_device:
                self.shift = self.shift.astype(np.float32).astype(np.float64)
        matrix -= np.outer(self.total_weight * self.remainder, self.remainder)
        squares = np.maximum(squares - cancelled, 0)
        if single:
            self._drop_needless_shift(squares)
        noise = SINGLE_NOISE if single else DOUBLE_NOISE
        return Gram(matrix, cross, squares, noise, is_provisional=single and not device.is_gpu)

    def _form_deflated(self, deflation: Deflation) -> Gram:
        """Form the matrix of unweighted float32 rows on the CPU, or raise PrecisionLost."""
        with np.errstate(all="ignore"):
            matrix, cross, sums, left = deflated_products(self.X, self.b, deflation)
            remainder = sums / self.length * self.centred
            matrix -= np.outer(self.length * remainder, remainder)
        squares = matrix.diagonal().copy()
        varies = (squares != 0) | (sums != 0)
        if not (np.isfinite(squares.sum() + cross.sum()) and (squares[varies] > 1e-12).all()):
            raise PrecisionLost("these values go beyond the range of float32; scale X")
        self.shift, self.remainder = deflation.shift.astype(np.float64), remainder
        self._drop_needless_shift(squares)
        # The product's rounding, and then that of the subtraction, which averages out over rows.
        share = np.maximum(left / np.where(varies, squares, np.inf), 1e-8)
        noise = SINGLE_NOISE * (share + np.sqrt(share * self.width / self.length) / 2)
        return Gram(matrix, cross, squares, noise.max(), is_provisional=True, column_noise=noise)

    def _drop_needless_shift(self, squares: HostArray) -> None:
        """Spare the float64 passes a subtraction, if it costs less than a digit to make it last."""
        if (self.total_weight * np.square(self.mean) <= 9 * squares).all():
            self.shift, self.remainder = np.zeros(self.width), self.mean

    def products(self, directions: HostArray) -> Terms:
        """Return AᵀZ and ZᵀZ for Z = A @ directions, in float64."""

        def terms(block: HostArray, part: slice) -> Terms:
            z = self.times(block, part, directions)
            return block.T @ z, z.T @ z, self.roots[part] @ z

        back, own, sums = self.sum(terms, heavy=directions.shape[1] > 16)
        # Along a null direction Z is all rounding, and so does not add up to zero.
        back -= np.outer(self.remainder, sums)
        return back, own

    def gram_along(self, directions: HostArray) -> HostArray:
        """Return ZᵀZ alone."""

        def terms(block: HostArray, part: slice) -> Terms:
            return [(z := self.times(block, part, directions)).T @ z]

        return self.sum(terms, heavy=True)[0]

    def gradient(self, coefficients: HostArray, targets: HostArray) -> HostArray:
        """Return Aᵀ(b − A @ coefficients) for these columns of b, in float64."""

        def terms(block: HostArray, part: slice) -> Terms:
            residual = self.b[part, targets] - self.times(block, part, coefficients)
            return block.T @ residual, self.roots[part] @ residual

        back, sums = self.sum(terms, heavy=len(targets) > 16)
        # The sums are only rounding, but a solve magnifies them by the condition number squared.
        return np.asarray(back - np.outer(self.remainder, sums))

    def _needs_only_a_shift(self, sizes: HostArray) -> bool:
        moderate = ((sizes == 0) | ((sizes > 1e-6) & (sizes < 1e12))).all()
        exact = np.array_equal(self.shift, self.shift.astype(np.float32))
        return bool(self.X.dtype == np.float32 and not self.weighted and moderate and exact)

    def times(self, block: HostArray, part: slice, directions: HostArray) -> HostArray:
        """Return these rows of A @ directions, given their :meth:`block`."""
        product: HostArray = block @ directions
        product -= self.roots[part, None] * (self.remainder @ directions)
        return product

    def _centre(self, values: HostArray) -> tuple[HostArray, HostArray]:
        """Centre and weigh whole columns. The second round takes off the first one's rounding."""
        centred, mean = np.array(values, np.float64), np.zeros(values.shape[1])
        with np.errstate(all="ignore"):
            shares = np.square(self.roots) / self.total_weight
            for _ in range(2 * self.centred):
                centred -= (step := shares @ centred)
                mean += step
            if self.weighted:
                centred *= self.roots[:, None]
        return centred, mean

    def _sweep(
        self, device: Device, single: bool, sizes: HostArray, b: HostArray, roots: HostArray
    ) -> Terms:
        """Return the blocks' Gram matrix, their product with ``b``, and their columns' sums."""
        if not single:
            matrix, cross, sums = self.sum(
                lambda a, part: (a.T @ a, a.T @ b[part], roots[part] @ a), heavy=True
            )
            squares = matrix.diagonal().copy()
        else:
            sweep = partial(self._sweep_in_float32, device, sizes, b, roots)
            with np.errstate(all="ignore"):
                plain = not self.is_on_device and self._needs_only_a_shift(sizes)
                matrix, cross, squares, sums = sweep(plain=plain)
                # Rows that the sample missed may have squares beyond float32's range.
                is_lost = np.isinf(squares) | ((squares == 0) & (sums != 0))
                if plain and is_lost.any() and np.isfinite(sums).all():
                    matrix, cross, squares, sums = sweep(plain=False)
        parts = spans(self.length, _SAMPLE)
        vanished = squares.max() < 1e-200 and any(self.block(part).any() for part in parts)
        if vanished or not (np.isfinite(squares).all() and np.isfinite(self.b_norms).all()):
            raise OutOfRange("the squares of these values go beyond the range of floats; scale X")
        return matrix, cross, squares, sums

    def _sweep_in_float32(
        self, device: Device, sizes: HostArray, b: HostArray, roots: HostArray, *, plain: bool
    ) -> Terms:
        scale, b_scale = _to_unit(sizes), _to_unit(np.abs(b).max(axis=0, initial=0))
        narrow_shift, shifts_on_gpu = self.shift.astype(np.float32), plain and device.is_gpu

        def narrowed(part: slice) -> tuple[HostArray, HostArray, Terms]:
            """These rows of A and b in float32, and their columns' squares and sums in float64."""
            shape = part.stop - part.start, self.width
            x = self.X[part] if shifts_on_gpu else np.empty(shape, np.float32)

            def convert(piece: slice) -> Terms:
                rows = slice(part.start + piece.start, part.start + piece.stop)
                if plain:
                    given = self.X[rows]
                    if not shifts_on_gpu:  # A float32 shift rounds no more than a cast would.
                        np.subtract(given, narrow_shift, out=x[piece])
                    sums = roots[rows] @ given.astype(np.float64) - len(given) * self.shift
                    return np.zeros(self.width), sums
                block = self.block(rows)
                np.multiply(block, scale, out=x[piece])
                return np.einsum("ij,ij->j", block, block), roots[rows] @ block

            moments = sum_over_blocks(convert, *x.shape, heavy=False, worth_threads=_THREADED_CAST)
            y = np.multiply(b[part], b_scale, out=np.empty(b[part].shape, np.float32))
            return x, y, moments

        def terms(part: slice) -> Terms:
            x, y, moments = narrowed(part)
            return x.T @ x, x.T @ y, *moments

        def load(part: slice) -> tuple[HostArray, HostArray]:
            x, y, own = narrowed(part)
            moments[...] += own
            return x, y

        if self.is_on_device:
            unit = _to_unit(roots.max())
            right = np.c_[b * b_scale, roots * unit]
            matrix, cross = gram_in_place(self.X, self.shift, scale / unit, right)
            squares, sums = matrix.diagonal() / scale / scale, cross[:, -1] / scale / unit
            cross = cross[:, :-1]
        elif device.is_gpu:
            squares, sums = moments = np.zeros((2, self.width))
            shift = narrow_shift if plain and narrow_shift.any() else None
            matrix, cross = gram_on_gpu(device, self, load, b.shape[1], shift)
        else:
            matrix, cross, squares, sums = sum_over_blocks(terms, *self.shape, heavy=True)
        if plain:
            return matrix, cross / b_scale, matrix.diagonal().copy(), sums
        matrix /= scale
        matrix /= scale[:, None]
        return matrix, cross / scale[:, None] / b_scale, squares, sums


def _bring_into_range(b: HostArray) -> tuple[HostArray, HostArray]:
    """Scale columns in place if their squares would overflow or vanish. Return scales and norms."""
    scale = np.ones(b.shape[1])
    with np.errstate(all="ignore"):
        squares = np.einsum("ij,ij->j", b, b)
        if not ((squares > 1e-60) & (squares < 1e60)).all():
            scale = _to_unit(np.abs(b).max(axis=0))
            b *= scale
            squares = np.einsum("ij,ij->j", b, b)
    return scale, np.sqrt(squares)


def _to_unit(sizes: HostArray) -> HostArray:
    """Return the powers of two that bring these sizes near one."""
    factors: HostArray = np.ldexp(1.0, np.clip(-np.frexp(sizes)[1], -500, 500))
    return factors


def stayed_in_range(sizes: HostArray, squares: HostArray) -> bool:
    """Whether columns that were scaled for ``sizes`` kept their squares within float32's range."""
    scaled = np.sqrt(squares) * _to_unit(sizes)
    return bool(((scaled == 0) | ((scaled > 1e-9) & (scaled < 1e15))).all())
