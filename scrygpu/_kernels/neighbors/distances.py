"""Distances on the tiled core: whole matrices, and filters that store no distance at all.

The NumPy forms of ``propose`` and ``prune`` say plainly what the shaders do. Searches on the CPU
use ``_algorithms/neighbors/host_scan.py``, which applies the same rule in a way that suits a cache.
"""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from scrygpu._kernels.products.padding import is_aligned, padded_zeros, write_padded
from scrygpu._kernels.products.tiles import (
    HALF,
    MEDIUM,
    Tile,
    choose_tile,
    default_tile,
    dispatch_tiles,
    load_operands,
)
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.gpu import GpuDevice
from scrygpu._runtime.program import Device, DeviceArray, HostArray, Program
from scrygpu._runtime.shaders import shader

_FORMS = {1.0: "manhattan", 2.0: "squares", math.inf: "chebyshev"}
# pow takes far longer than a load, and a deeper tile of it is slow to compile.
_POWER_TILE = Tile(32, 32, depth=8, blocks=1)


@dataclass(frozen=True)
class DevicePoints:
    """Scaled coordinates, and each point's (low, slack) terms of the error bound."""

    coordinates: DeviceArray
    terms: DeviceArray

    @classmethod
    def empty(cls, device: Device, count: int, width: int) -> Self:
        return cls(padded_zeros(device, (count, width)), device.empty((count, 2)))

    @property
    def width(self) -> int:
        return int(self.coordinates.shape[1])

    def __len__(self) -> int:
        return int(self.coordinates.shape[0])

    def __getitem__(self, rows: slice) -> Self:
        return type(self)(self.coordinates[rows], self.terms[rows])

    def write(self, device: Device, coordinates: HostArray, terms: HostArray) -> None:
        if device.is_gpu:
            write_padded(device, self.coordinates, coordinates)
        else:
            device.write(self.coordinates, coordinates)
        device.write(self.terms, terms)


class Shortlists:
    """For each query, the rows whose score is at most its limit. A count may pass the capacity.

    If unequal distances are at least ``gap`` apart, and each point's slack is at most a fifth of
    that, the lists break ties themselves, for the earlier row.
    """

    def __init__(self, device: Device, queries: int, capacity: int, gap: float = 0.0) -> None:
        self.capacity, self.gap = capacity, gap
        self.limits = device.empty((queries,))
        self.counts = device.zeros((queries,), np.intp)
        self.rows = device.zeros((queries, capacity), np.intp)
        self.bounds = device.empty((queries, capacity, 2))
        """Each entry's score, and that plus its row's slack."""

    @property
    def tensors(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("limits", "counts", "rows", "bounds")}


class PairList:
    """One list for all queries, of (2 * query + is surely within the limit, row)."""

    gap = 0.0

    def __init__(self, device: Device, queries: int, capacity: int) -> None:
        self.capacity = capacity
        self.limits = device.empty((queries,))
        self.counts = device.zeros((1,), np.intp)
        self.pairs = device.empty((capacity, 2), np.intp)

    @property
    def tensors(self) -> dict[str, Any]:
        return {"limits": self.limits, "counts": self.counts, "pairs": self.pairs}

    def keys(self, gpu: Device, rows: int) -> HostArray | None:
        """Fetch ``2 * (query * rows + row) + is sure`` for each pair, unless some found no room."""
        (count,) = gpu.read(self.counts)[0].view(np.uint32)
        if count > self.capacity:
            return None
        marked, numbers = gpu.read(self.pairs[: int(count)])[0].astype(np.int64).T
        keys: HostArray = 2 * ((marked >> 1) * rows + numbers) + (marked & 1)
        return keys


def scan_cost(queries: int, rows: int, width: int) -> Cost:
    return Cost(2 * queries * rows * (width + 8), 4 * (queries + rows) * width, dispatches=1)


def form_cost(form: str, queries: int, rows: int, width: int) -> Cost:
    return scan_cost(queries, rows, width) * {"product": 1, "minkowski": 10}.get(form, 2)


def filter_form(gpu: GpuDevice, p: float, queries: int, rows: int) -> tuple[str, Tile]:
    """Return how a kernel that stores no distance folds a pair of elements, and its tile."""
    if p == 2:
        # The narrow tile would serve only a search's first round, and cost a compilation.
        return "product", default_tile(gpu, choose_tile(1, queries, max(rows, MEDIUM.cols)))
    # The other forms wait for arithmetic and not for memory, so the large tile gains nothing.
    return (_FORMS[p], MEDIUM) if p in _FORMS else ("minkowski", _POWER_TILE)


def power_sums(
    program: Program, p: float, a: DeviceArray, b: DeviceArray, out: DeviceArray
) -> None:
    """Record ``out[i, j] = sum(abs(a[i] - b[j]) ** p)``, or the maximum if p is infinite.

    Differences do not cancel as |a|² - 2ab + |b|² does, so equal rows give exactly zero.
    """
    if not program.on_gpu:
        program.call(lambda: np.copyto(out, _power_sums_numpy(p, a, b)))
        return
    # Three levels of sums leave no registers for the large tile.
    tile = HALF if out.shape[1] <= HALF.cols else MEDIUM
    _scan(program, "power_sums", tile, p, _FORMS.get(p, "minkowski"), a, b, {"out": out})


def propose(
    program: Program,
    p: float,
    queries: DevicePoints,
    rows: DevicePoints,
    numbers: DeviceArray,
    lists: Shortlists | PairList,
) -> None:
    """Record appending the rows that score at most a query's limit, in no particular order.

    They are listed by their ``numbers``, and left out if those are negative.
    """
    if not program.on_gpu:
        program.call(_propose_numpy, p, queries, rows, numbers, lists)
        return
    tensors = {"query_terms": queries.terms, "row_terms": rows.terms, "numbers": numbers}
    tensors |= lists.tensors
    form, tile = filter_form(program.gpu, p, len(queries), len(rows))
    variant = {"per_query": isinstance(lists, Shortlists)}
    params = {"gap": lists.gap, "capacity": lists.capacity}
    _scan(
        program,
        "propose",
        tile,
        p,
        form,
        queries.coordinates,
        rows.coordinates,
        tensors,
        variant,
        params,
    )


def prune(program: Program, query_terms: DeviceArray, lists: Shortlists, k: int) -> None:
    """Record lowering each limit to the k-th upper bound, and dropping the entries above it.

    A list that has overflowed keeps its count, and takes nothing more.
    """
    if not program.on_gpu:
        program.call(_prune_numpy, query_terms, lists, k)
        return
    queries = query_terms.shape[0]
    program.dispatch(
        shader("prune"),
        lists.tensors | {"query_terms": query_terms},
        queries,
        Cost(queries * (2e4 + 100 * lists.capacity), 12 * lists.rows.size, dispatches=1),
        k=k,
        capacity=lists.capacity,
        gap=lists.gap,
    )


def _scan(
    program: Program,
    name: str,
    tile: Tile,
    p: float,
    form: str,
    a: DeviceArray,
    b: DeviceArray,
    tensors: dict[str, Any],
    variant: dict[str, Any] | None = None,
    params: dict[str, Any] | None = None,
) -> None:
    (m, k), n = a.shape, b.shape[0]
    out, tile = tensors.get("out"), _POWER_TILE if form == "minkowski" else tile
    loaders, operands = load_operands(program, tile, a[None], b.mT[None], b_along_depth=True)
    aligned_out = loaders[0].aligned and out is not None and is_aligned(out)
    dispatch_tiles(
        program,
        shader(
            name,
            tile=tile,
            operands=loaders,
            form=form,
            aligned_out=aligned_out,
            **(variant or {}),
        ),
        operands | tensors,
        tile.covering(m, n),
        form_cost(form, m, n, k),
        m=m,
        n=n,
        k=k,
        power=p if form == "minkowski" else 0,
        **(params or {}),
    )


def _power_sums_numpy(p: float, a: HostArray, b: HostArray) -> HostArray:
    gaps = np.abs(a[:, None] - b)
    sums: HostArray = gaps.max(axis=2) if p == math.inf else (gaps**p).sum(axis=2)
    return sums


def _propose_numpy(
    p: float,
    queries: DevicePoints,
    rows: DevicePoints,
    numbers: DeviceArray,
    lists: Shortlists | PairList,
) -> None:
    if p == 2:
        scores = -2 * queries.coordinates @ rows.coordinates.T
    else:
        scores = _power_sums_numpy(p, queries.coordinates, rows.coordinates) ** (
            1 if p == math.inf else 1 / p
        )
    scores += rows.terms[:, 0]
    uppers = scores + rows.terms[:, 1]
    passing = (scores <= lists.limits[:, None]) & (numbers >= 0)
    if isinstance(lists, Shortlists) and lists.gap:
        passing &= (scores <= lists.limits[:, None] - lists.gap) | (numbers <= lists.rows[:, :1])
    for i, j in zip(*np.nonzero(passing), strict=True):
        counter = i if isinstance(lists, Shortlists) else 0
        place = lists.counts[counter]
        lists.counts[counter] += 1
        if place < lists.capacity and isinstance(lists, Shortlists):
            lists.rows[i, place], lists.bounds[i, place] = numbers[j], (scores[i, j], uppers[i, j])
        elif place < lists.capacity and isinstance(lists, PairList):
            sure = uppers[i, j] + queries.terms[i, 1] <= lists.limits[i]
            lists.pairs[place] = 2 * i + sure, numbers[j]


def _prune_numpy(query_terms: HostArray, lists: Shortlists, k: int) -> None:
    for i, count in enumerate(lists.counts):
        if count > lists.capacity:
            lists.limits[i] = np.finfo(np.float32).min
        elif count >= k:
            scores, uppers = lists.bounds[i, :count].T
            if lists.gap:
                kth, half = np.sort(scores)[k - 1], lists.gap / 2
                sides = (scores > kth - half).astype(int) + (scores > kth + half)
                lists.limits[i] = kth + half
                stay = np.lexsort((lists.rows[i, :count], sides))[:k][::-1]
            else:
                lists.limits[i] = min(lists.limits[i], np.sort(uppers)[k - 1] + query_terms[i, 1])
                stay = np.flatnonzero(scores <= lists.limits[i])
            for table in (lists.rows, lists.bounds):
                table[i, : len(stay)] = table[i, stay]
            lists.counts[i] = len(stay)
