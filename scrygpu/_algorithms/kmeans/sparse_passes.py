"""K-means' passes over sparse rows, whose products with the centres a GPU stores block by block."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from scrygpu._algorithms.kmeans.passes import Block, GpuPasses
from scrygpu._algorithms.kmeans.sparse_matrix import SparseMatrix, row_sums, without_empty_columns
from scrygpu._dispatch.sparse_rows import DeviceSparseRows, windows
from scrygpu._kernels.kmeans import passes as kernels
from scrygpu._kernels.kmeans.passes import MOST_TRIALS, Workspace
from scrygpu._kernels.neighbors.distances import DevicePoints
from scrygpu._kernels.products.padding import row_pitch
from scrygpu._kernels.sparse.product import roundings, sparse_matmul
from scrygpu._runtime.gpu import GpuDevice
from scrygpu._runtime.memory import largest_that_fits, spans
from scrygpu._runtime.program import HostArray, Program
from scrygpu._runtime.tensor import Tensor

_EPS, _TINY = 2.0**-23, 2.0**-126
_MOST_PRODUCTS = 2**24
_PIECE = 2**16
# Entries are scaled to lie below 2**20, and centres clipped to this.
_REACH = 2.0**40
# The share of a squared distance that a product's error may take, of the promised 1e-5 of its root.
_TOLERANCE = 1.8e-5


class SparseScaler:
    """Scales sparse rows and centres by a power of two, and bounds their products' error."""

    unbounded = 2.0**124

    def __init__(self, X: SparseMatrix) -> None:
        values = X.csr.data
        largest = max(values.max(initial=0), -values.min(initial=0))
        self.scale = math.ldexp(1, min(20 - math.frexp(largest)[1], 400))
        longest = int(X.lengths.max())
        self.floor = 8 * (longest + 4) * _TINY
        self.roundings = np.minimum(X.lengths, roundings(longest)) + 4.0
        """That a term of each row's product meets, with those of the casts."""
        self._typical = float(self.roundings @ self.roundings / self.roundings.sum())
        with np.errstate(under="ignore"):
            self.sizes = row_sums(X.csr, np.square(values * self.scale))
        # 2 m |x| |c| is at most (m² / typical) |x|² + typical |c|², so a long row pays for itself.
        self.row_terms = self._terms(self.sizes, np.square(self.roundings) / self._typical, False)

    def centres(self, values: HostArray) -> tuple[HostArray, HostArray]:
        """Return the scaled centres' squared lengths, and which of them must be clipped."""
        with np.errstate(over="ignore", under="ignore"):
            scaled = np.multiply(values, self.scale, dtype=np.float64)
            sizes = np.einsum("ij,ij->i", scaled, scaled)
        far = sizes > _REACH**2
        sizes[far] = np.square(scaled[far].clip(-_REACH, _REACH)).sum(axis=1)
        return sizes, far

    def centre_terms(self, sizes: HostArray, far: Any) -> HostArray:
        return self._terms(sizes, self._typical, far)

    def _terms(self, sizes: HostArray, times: Any, far: Any) -> HostArray:
        error = (1.01 * times + 32) * _EPS * sizes + self.floor
        terms = np.column_stack([sizes - error, np.where(far, self.unbounded, 2 * error)])
        return terms.astype(np.float32)


class SparseProducts:
    """Sparse rows on a GPU, and room for a block's products with up to ``count`` centres."""

    def __init__(
        self, gpu: GpuDevice, X: Any, scaler: SparseScaler, count: int, window: int
    ) -> None:
        self._gpu, self._scaler, width = gpu, scaler, X.shape[1]
        self._panel = min(count, max(1, gpu.max_elements // width))
        self._panels = [gpu.empty((width * self._panel,)) for _ in spans(count, self._panel)]
        pitch, share = row_pitch(count), window / windows(X)[0]
        self.rows = DeviceSparseRows(
            gpu,
            X,
            window,
            columns=[scaler.row_terms],
            outputs=pitch,
            values=lambda entries: X.data[entries] * scaler.scale,
            most_rows=max(1, int(share * min(X.shape[0], _MOST_PRODUCTS // pitch))),
        )
        self._products = gpu.empty((self.rows.most_rows * pitch,))

    def place(self, centres: HostArray) -> None:
        """Upload centres, which have only the rows' columns, as the columns of a matrix."""
        for part, panel in self._views(len(centres), centres.shape[1]):
            values = np.empty(panel.shape, np.float32)
            with np.errstate(over="ignore", under="ignore"):
                for piece in spans(len(values), max(1, _PIECE // values.shape[1])):
                    scaled = np.multiply(centres[part, piece], self._scaler.scale, dtype=np.float64)
                    values[piece] = scaled.clip(-_REACH, _REACH, out=scaled).T
            self._gpu.write(panel, values)

    def multiply(self, program: Program, block: Any, count: int) -> Tensor:
        """Record a block's products with the ``count`` placed centres, and return padded rows."""
        shape = block.shape[0], row_pitch(count)
        out = self._products[: math.prod(shape)].reshape(shape)
        for part, panel in self._views(count, block.shape[1]):
            sparse_matmul(program, block, panel, out[:, part])
        return out

    def _views(self, count: int, width: int) -> Iterator[tuple[slice, Tensor]]:
        for part, panel in zip(spans(count, self._panel), self._panels, strict=False):
            shape = width, part.stop - part.start
            yield part, panel[: math.prod(shape)].reshape(shape)


class SparsePasses(GpuPasses):
    """To the dense kernels, the stored products are rows, and the unit vectors their centres."""

    def _open(self, count: int, seeding: bool) -> None:
        gpu, self._scaler = self._gpu, SparseScaler(self.X)
        self._used, self._columns = without_empty_columns(self.X.csr)
        room = max(count, seeding * MOST_TRIALS)
        self._centres = DevicePoints(gpu.put(np.eye(MOST_TRIALS)), gpu.empty((room, 2)))

        def build(window: int) -> tuple[SparseProducts, list[Workspace]]:
            products = SparseProducts(gpu, self._used, self._scaler, room, window)
            rows = products.rows
            sizes = [p.stop - p.start for p in rows.parts] if rows.is_resident else [rows.most_rows]
            return products, [Workspace(gpu, size, MOST_TRIALS, seeding) for size in sizes]

        self._products, works = largest_that_fits(build, *windows(self._used))
        self._shared = works[0]
        if self._products.rows.is_resident:
            blocks = zip(self._products.rows.blocks(), works, strict=True)
            self._resident = [(part, DevicePoints(*own), work) for (part, *own), work in blocks]

    def _streamed(self) -> Iterator[Block]:
        for part, block, terms in self._products.rows.blocks():
            yield part, DevicePoints(block, terms), self._shared

    def _place(self, centres: HostArray) -> DevicePoints:
        self._products.place(centres[:, self._columns])
        return self._with_terms(self._scaler.centre_terms(*self._scaler.centres(centres)))

    def _place_rows(self, rows: HostArray) -> DevicePoints:
        self._products.place(self._used[rows].toarray())
        return self._with_terms(self._scaler.centre_terms(self._scaler.sizes[rows], False))

    def _with_terms(self, terms: HostArray) -> DevicePoints:
        count = len(terms)
        self._gpu.write(self._centres.terms[:count], terms)
        return DevicePoints(self._centres.coordinates[:count, :count], self._centres.terms[:count])

    def _operand(self, program: Program, rows: DevicePoints, placed: DevicePoints) -> DevicePoints:
        count = placed.terms.shape[0]
        products = self._products.multiply(program, rows.coordinates, count)
        return DevicePoints(products[:, :count], rows.terms)

    def _record_assign(
        self, program: Program, rows: DevicePoints, placed: DevicePoints, *outputs: Any
    ) -> None:
        kernels.assign_products(program, self._operand(program, rows, placed), placed, *outputs)

    def _settle(self, rows: HostArray, centres: HostArray) -> HostArray:
        return np.asarray(self.X.nearest_centres(rows, centres))


def sparse_distances(gpu: GpuDevice, X: SparseMatrix, centres: HostArray, dtype: Any) -> HostArray:
    """Return the distances from rows to centres. The host measures rows that a product spoils."""
    scaler, (used, columns), count = SparseScaler(X), without_empty_columns(X.csr), len(centres)
    products = largest_that_fits(
        lambda window: SparseProducts(gpu, used, scaler, count, window), *windows(used)
    )
    products.place(centres[:, columns])
    sizes, far = scaler.centres(centres)
    out, spoilt = np.empty((len(X), count), dtype), np.full(len(X), far.any())
    reaches, lengths = 2 * _EPS / _TOLERANCE * scaler.roundings * np.sqrt(scaler.sizes), sizes**0.5
    for part, block, _ in products.rows.blocks():
        program = Program(gpu)
        result = products.multiply(program, block, count)
        program.run()
        found = gpu.read(result)[0][:, :count]
        for piece in spans(len(found), max(1, _PIECE // count)):
            rows = slice(part.start + piece.start, part.start + piece.stop)
            squares = sizes - 2 * found[piece]
            squares += scaler.sizes[rows, None]
            least = reaches[rows, None] * lengths + 100 * scaler.floor / _TOLERANCE
            spoilt[rows] |= (squares < least).any(axis=1)
            with np.errstate(over="ignore", under="ignore"):
                out[rows] = np.sqrt(np.abs(squares, out=squares), out=squares) / scaler.scale
    if len(left := np.flatnonzero(spoilt)):
        X.measure(left, centres, out)
    return out
