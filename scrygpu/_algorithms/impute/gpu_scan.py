"""Finds each gap's donors on a GPU, which scores a bounded block of pairs at a time."""

from collections.abc import Iterator

import numpy as np

from scrygpu._algorithms.impute.gaps import Gaps, Nearest, choose
from scrygpu._algorithms.impute.host_scan import HostScan
from scrygpu._algorithms.impute.scaling import Scaler
from scrygpu._algorithms.neighbors.metric import WIDEST
from scrygpu._dispatch.rows import DeviceRows, Picked
from scrygpu._kernels.impute.donors import (
    MOST_NEIGHBORS,
    distances_cost,
    list_donors,
    listing_cost,
    masked_distances,
)
from scrygpu._kernels.products.padding import padded_zeros
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.gpu import GpuDevice
from scrygpu._runtime.memory import ceil_div, largest_that_fits, round_up, spans
from scrygpu._runtime.profile import note_float64_step
from scrygpu._runtime.program import HostArray, Program
from scrygpu._runtime.tensor import Tensor

_SCORES = 2**24
_MOST_ROWS = 2**18
_ENTRIES = 2**20
# A gap whose list overflows gets one this many times as long, and then goes to the host.
_SECOND_TRY = 32
_CROWDED = "float32 cannot tell some rows' donors apart; nothing to change"


def gpu_cost(queries: int, gaps: int, rows: int, width: int, k: int) -> Cost:
    moved = Cost(
        transfer_bytes=8 * (queries + rows) * width + 4 * gaps * _capacity(k),
        readbacks=ceil_div(gaps * _capacity(k), _ENTRIES),
        dispatches=2 * queries * rows / _SCORES,
    )
    return distances_cost(queries, rows, width) + listing_cost(gaps, rows) + moved


def gpu_problem(width: int, k: int) -> str | None:
    if width > WIDEST:
        return f"the GPU takes up to {WIDEST:,} features, not {width:,}; reduce them to use it"
    if k > MOST_NEIGHBORS:
        return f"the GPU takes up to {MOST_NEIGHBORS} neighbours; lower n_neighbors to use it"
    return None


def _capacity(k: int) -> int:
    return 2 * k + 13


class GpuScan:
    """Holds the donors on a GPU, or streams them through it."""

    def __init__(self, gpu: GpuDevice, table: HostArray, k: int) -> None:
        self.gpu, self.table, self.k = gpu, table, k
        self._scaler = Scaler(table)
        self._bound = self._scaler.bound_of_differences()
        self._host: HostScan | None = None
        self._bits: dict[int, HostArray] = {}
        self._rows, self._scores = largest_that_fits(self._allocate, len(table))

    def nearest(self, gaps: Gaps) -> Nearest:
        out, left = Nearest.none(len(gaps.rows), self.k), np.ones(len(gaps.queries), bool)
        for capacity in (_capacity(self.k), _SECOND_TRY * _capacity(self.k)):
            if left.any():
                own = Gaps.of(gaps.queries[left])
                places = np.flatnonzero(left[gaps.rows])
                left[left] = self._search(own, capacity, out, places)
        if left.any():
            note_float64_step(_CROWDED)
            self._host = self._host or HostScan(self.table, self.k)
            out.put(left[gaps.rows], self._host.nearest(Gaps.of(gaps.queries[left])))
        return out

    def _allocate(self, window: int) -> tuple[DeviceRows, Tensor]:
        gpu, table, scaler = self.gpu, self.table, self._scaler

        def load(rows: Picked) -> list[HostArray]:
            return [_interleaved(*scaler.coordinates(table[rows], np.float32))]

        shape = np.broadcast_to(np.float32(0), (len(table), 2 * table.shape[1]))
        rows = DeviceRows(gpu, shape, window, load)
        width = min(rows.shards[0].shape[0], _MOST_ROWS)
        # The scores take a share of what is left, so that queries and lists have room too.
        most = min(_SCORES, gpu.max_elements, gpu.free_elements() // 2)
        height = max(1, min(most // round_up(width, 4), round_up(len(table), 64)))
        scores = padded_zeros(gpu, (height // 64 * 64 or height, width))
        gpu.empty((table.shape[1], 4 * _capacity(self.k) + ceil_div(width, 32)))
        return rows, scores

    def _search(self, gaps: Gaps, capacity: int, out: Nearest, places: HostArray) -> HostArray:
        """Fill these places of ``out``, and return the queries with a list that overflowed."""
        crowded, first = np.zeros(len(gaps.queries), bool), 0
        loads = np.cumsum(np.bincount(gaps.rows) * (capacity + 4) + 2 * self.table.shape[1])
        while first < len(crowded):
            spent = loads[first - 1] if first else 0
            most = max(1, int(np.searchsorted(loads, spent + _ENTRIES)) - first)
            own, found, overflowed = largest_that_fits(
                lambda size, start=first: self._batch(gaps.queries[start : start + size], capacity),  # type: ignore[misc]
                most,
            )
            rows = slice(first, first + len(own.queries))
            out.put(places[gaps.within(rows)], found)
            crowded[first + own.rows[overflowed]], first = True, rows.stop
        return crowded

    def _batch(self, queries: HostArray, capacity: int) -> tuple[Gaps, Nearest, HostArray]:
        gaps = Gaps.of(queries)
        nearest, overflowed = Nearest.none(len(gaps.rows), self.k), np.zeros(len(gaps.rows), bool)
        for first, lists in self._lists(gaps, capacity):
            overflowed |= lists[:, 0] > capacity
            owners, places = np.nonzero(np.arange(capacity) < (lists[:, 0] * ~overflowed)[:, None])
            donors, held = first + lists[owners, 1 + places].astype(np.intp), nearest.donors >= 0
            owners = np.concatenate([np.nonzero(held)[0], owners])
            donors = np.concatenate([nearest.donors[held], donors])
            nearest = choose(gaps, self.table, owners, donors, self.k)
        return gaps, nearest, overflowed

    def _lists(self, gaps: Gaps, capacity: int) -> Iterator[tuple[int, HostArray]]:
        """Yield the first row of each block of donors, and the gaps' lists from it."""
        gpu, bound, (height, width) = self.gpu, self._bound, self._scores.shape
        coordinates, present = self._scaler.coordinates(gaps.queries, np.float32)
        lists = gpu.empty((len(gaps.rows), 1 + capacity), np.int32)
        bits = gpu.empty((self.table.shape[1], ceil_div(width, 32)), np.int32)
        ((_, queries),) = DeviceRows(gpu, _interleaved(coordinates, present)).blocks()
        where = gpu.put(np.column_stack([gaps.rows, gaps.columns]))
        slacks = gpu.put(bound.slacks(coordinates)[gaps.rows])
        for rows, block in self._rows.blocks(width):
            gpu.write(bits, self._bits_of(rows, bits.shape[1]))
            program = Program(gpu)
            for part in spans(len(gaps.queries), height):
                own, scores = (
                    gaps.within(part),
                    self._scores[: part.stop - part.start, : block.shape[0]],
                )
                masked_distances(program, queries[part], block, scores)
                list_donors(
                    program,
                    scores,
                    bits,
                    where[own],
                    slacks[own],
                    lists[own],
                    first_query=part.start,
                    k=self.k,
                    factor=bound.factor,
                    trusted=bound.trusted,
                )
            program.run()
            yield rows.start, gpu.read(lists)[0]

    def _bits_of(self, rows: slice, words: int) -> HostArray:
        """Return, for each feature, a bit for each of these rows that has it."""
        if rows.start not in self._bits:
            present = np.zeros((self.table.shape[1], 32 * words), bool)
            present[:, : rows.stop - rows.start] = ~np.isnan(self.table[rows]).T
            self._bits[rows.start] = np.packbits(present, axis=1, bitorder="little").view(np.int32)
        return self._bits[rows.start]


def _interleaved(coordinates: HostArray, present: HostArray) -> HostArray:
    return np.stack([coordinates, present], axis=2, dtype=np.float32).reshape(len(present), -1)
