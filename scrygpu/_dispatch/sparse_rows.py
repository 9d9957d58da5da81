"""A sparse matrix's rows on a GPU: resident, in shards, or streamed.

To compute ``X.T @ f(X @ W)``::

    X = as_csr(X)  # any SciPy format; the user's matrix is never changed

    def build(window):  # allocate everything here, so that the window can shrink until it fits
        rows = DeviceSparseRows(gpu, X, window, columns=[y], outputs=k, transposed=True)
        return rows, gpu.empty((d, k)), gpu.empty((rows.most_rows, k)), gpu.empty((d, k))

    rows, weights, scores, total = largest_that_fits(build, *windows(X))
    gpu.write(weights, W)
    for part, block, y_part in rows.blocks():
        program, own = Program(gpu), scores[: block.shape[0]]
        sparse_matmul(program, block, weights, own)
        ...  # f, in place
        sparse_matmul(program, block.T, own, total, accumulate=part.start > 0)
        program.run()

A block is the same object in the same memory on every pass, so its program can be kept. If
``rows.is_resident``, one program can hold all the blocks. Only the three CSR arrays go up, and the
GPU sorts them into the transpose. That takes 8 bytes an entry, or 16 with the transpose and 24
while it is made. Dense operands must each fit one binding: pass wider ones in groups of columns.

**Error.** With u = 2⁻²⁴, an element of ``X @ W`` is within ``(m + 2) u (|X| @ |W|)`` of the exact
one, to first order and barring overflow and underflow. The 2 is for rounding the operands to
float32, and m is ``roundings(length)``: the row's length, but at most 1,536 for up to 2²⁵ entries.
The same holds for ``X.T`` and its columns, with one more for each block that is accumulated. Every
sum has a fixed order, so the same blocks give the same bits. Repeated entries count separately.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from scipy.sparse import csr_array, issparse

from scrygpu._kernels.sparse.product import RUN, CsrTensor, run_sums, whole_runs_of
from scrygpu._kernels.sparse.transpose import SortScratch, transpose, transpose_cost
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.gpu import GpuDevice
from scrygpu._runtime.memory import spans
from scrygpu._runtime.program import HostArray, Program

# This keeps a narrow product's dispatch short on a slow GPU.
_BLOCK_ENTRIES = 2**25
_UPLOAD_ENTRIES = 2**20
_SMALLEST_WINDOW = 2**10
_HOST_ENTRIES = 2**19
_SORTED_ENTRIES = 2**14


def as_csr(X: Any, *, canonical: bool = False) -> Any:
    """Return any sparse matrix as a CSR array of floats, which may share its memory.

    Products need no ``canonical`` form, with sorted rows and no repeats, but squares of entries do.
    So do SciPy's ``sum``, ``power`` and the like, which would otherwise sort the shared memory.
    """
    source, is_float = X.tocsr(), X.dtype in (np.float32, np.float64)
    # Not through the constructor, which may narrow the indices in a copy.
    found = csr_array(source.shape, dtype=source.dtype)
    found.indptr = source.indptr
    found.indices, found.data = source.indices[: source.nnz], source.data[: source.nnz]
    if canonical or X.dtype.itemsize < 4:  # repeats add up in their own type, as True + True does
        if source.has_canonical_format:
            found.has_canonical_format = True
        else:
            found = found.copy()
            found.sum_duplicates()
    if not is_float:
        found.data = found.data.astype(np.float64)
    return found


def without_repeats(X: Any) -> Any:
    """Return ``X`` itself, or if it is sparse and repeats an entry, a copy that holds their sums.

    scikit-learn squares repeated entries apart, and so gets their rows' lengths wrong. A matrix
    that is only unsorted keeps its order, on which the rounding of its sums depends.
    """
    # Converting any other format adds its repeats up.
    if not (issparse(X) and X.ndim == 2 and X.format in ("csr", "csc", "bsr")):
        return X
    if X.has_canonical_format or (X.format == "csr" and not _may_repeat(X)):
        return X
    summed = X.copy()
    summed.sum_duplicates()
    return summed if summed.nnz < X.nnz else X


def _may_repeat(X: Any) -> bool:
    """Whether two entries have the same position. NumPy sorts those far sooner than SciPy does."""
    for part in cut_rows(X.indptr, _SORTED_ENTRIES, X.shape[0]):
        starts = X.indptr[part.start : part.stop + 1]
        dtype = np.int32 if len(starts) * X.shape[1] < 2**31 else np.int64
        positions = (np.arange(len(starts) - 1, dtype=dtype) * X.shape[1]).repeat(np.diff(starts))
        positions += X.indices[starts[0] : starts[-1]]
        positions.sort()
        if (positions[1:] == positions[:-1]).any():
            return True
    return False


def host_blocks(
    X: Any, dtype: DTypeLike, most_rows: int | None = None
) -> Iterator[tuple[slice, Any]]:
    """Yield a CSR matrix's rows in ``dtype``, so that it is never converted whole."""
    count, width = X.shape
    # Work that grows with the width must stay small beside a block's.
    for part in cut_rows(X.indptr, max(_HOST_ENTRIES, 4 * width), most_rows or count):
        starts = X.indptr[part.start : part.stop + 1]
        # Not through the constructor or a slice, which copy the indices.
        entries, block = slice(starts[0], starts[-1]), csr_array((len(starts) - 1, width))
        block.data, block.indices = X.data[entries].astype(dtype, copy=False), X.indices[entries]
        block.indptr = starts - starts[0]
        yield part, block


def windows(X: Any) -> tuple[int, int]:
    """The largest and the smallest window worth trying. A window counts entries plus rows."""
    whole = int(X.nnz + X.shape[0])
    return whole, min(whole, _SMALLEST_WINDOW)


def upload_cost(X: Any, *, transposed: bool = False) -> Cost:
    sent = Cost(transfer_bytes=8 * X.nnz + 4 * X.shape[0])
    return sent + transpose_cost(X.nnz, X.shape[1]) if transposed else sent


class DeviceSparseRows:
    """The rows of the CSR matrix ``X`` on a GPU, up to ``window`` entries plus rows at a time.

    If that is all of them, they are resident: they go up once, in as many blocks as bindings
    demand. If not, the blocks stream through one set of buffers. A row is never split. Everything
    is allocated here and uploaded later, so that ``largest_that_fits`` can choose the window.

    ``columns`` are arrays with an item for each row, which travel with the rows. ``outputs`` is
    the width of the dense operands: a block has at most ``most_rows`` rows, so few that
    ``(most_rows, outputs)`` fits a binding. ``values(entries)`` gives a slice of the entries as
    the GPU is to have them, by default ``X.data[entries]``. They must lie within float32's range.
    """

    def __init__(
        self,
        gpu: GpuDevice,
        X: Any,
        window: int | None = None,
        *,
        columns: Sequence[HostArray] = (),
        outputs: int = 1,
        transposed: bool = False,
        values: Callable[[slice], HostArray] | None = None,
        most_rows: int | None = None,
    ) -> None:
        self.gpu, (self.count, self.width) = gpu, X.shape
        self._X, self._columns, self._values = X, columns, values or X.data.__getitem__
        whole = windows(X)[0]
        self.is_resident = window is None or window >= whole
        widest = max(1, outputs, *(column[:1].size for column in columns))
        tallest = max(1, min(most_rows or self.count, (gpu.max_elements - 1) // widest))
        self.parts = cut_rows(
            X.indptr, min(window or whole, gpu.max_elements, _BLOCK_ENTRIES), tallest
        )
        """The rows of each block."""
        starts = [X.indptr[part.start : part.stop + 1] for part in self.parts]
        sizes = [(len(own) - 1, int(own[-1] - own[0])) for own in starts]
        self.most_rows, most_entries = map(max, zip((0, 0), *sizes, strict=True))
        sums = run_sums(gpu, most_entries, outputs)

        def allocate(rows: int, nnz: int) -> tuple[CsrTensor, list[Any]]:
            block = CsrTensor.empty(gpu, (rows, self.width), nnz, sums)
            other = CsrTensor.empty(gpu, (self.width, rows), nnz, sums) if transposed else None
            own = [gpu.empty((rows, *column.shape[1:]), column.dtype) for column in columns]
            return replace(block, transposed=other), own

        shared = None if self.is_resident else allocate(self.most_rows, most_entries)
        self._blocks = []
        for own, (rows, nnz) in zip(starts, sizes, strict=True):
            block, beside = shared or allocate(rows, nnz)
            block = block.resized(rows, nnz, has_whole_runs=bool(np.diff(own).max() >= RUN))
            self._blocks.append((block, *(column[:rows] for column in beside)))
        self._scratch = SortScratch.empty(gpu, most_entries, self.width) if transposed else None
        self._is_uploaded = False

    def blocks(self) -> Iterator[tuple[Any, ...]]:
        """Yield (rows, their :class:`CsrTensor`, their columns...).

        A streamed block is overwritten by the next, so run its work before asking for that.
        """
        for part, held in zip(self.parts, self._blocks, strict=True):
            if not self._is_uploaded:
                self._upload(part, *held)
            yield part, *held
        if self.is_resident:
            self._is_uploaded, self._scratch = True, None

    def _upload(self, part: slice, block: CsrTensor, *columns: Any) -> None:
        gpu, X = self.gpu, self._X
        first = int(X.indptr[part.start])
        starts = X.indptr[part.start : part.stop + 1] - first
        gpu.write(block.starts[: len(starts)], starts)
        if block.has_whole_runs:
            gpu.write(block.whole_runs[: block.nnz // RUN], whole_runs_of(starts))
        gpu.write(block.indices[: block.nnz], X.indices[first : first + block.nnz])
        # In pieces, because conversions make copies.
        for piece in spans(block.nnz, _UPLOAD_ENTRIES):
            entries = slice(first + piece.start, first + piece.stop)
            gpu.write(block.values[piece], self._values(entries))
        for column, source in zip(columns, self._columns, strict=True):
            gpu.write(column, source[part])
        if self._scratch is not None:
            program = Program(gpu)
            transpose(program, block, self._scratch)
            program.run()


def cut_rows(starts: HostArray, most: int, most_rows: int) -> list[slice]:
    """Cut the rows into blocks of up to ``most`` entries plus rows, or else of one row."""
    count, first, parts = len(starts) - 1, 0, []
    sizes = starts + np.arange(count + 1)
    while first < count:
        end = int(np.searchsorted(sizes, sizes[first] + most, "right")) - 1
        parts.append(slice(first, min(max(end, first + 1), first + most_rows)))
        first = parts[-1].stop
    return parts
