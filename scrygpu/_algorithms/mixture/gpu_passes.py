"""EM's passes over the rows on a GPU. The host factors the covariances between them, in float64."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from scrygpu._algorithms.mixture.host_passes import Answer, HostPasses, typical_row
from scrygpu._algorithms.mixture.model import (
    EXTRA_COUNT,
    Densities,
    Mixture,
    SingularCovarianceError,
    densities_of,
)
from scrygpu._algorithms.mixture.whitening import LARGEST, OUT_OF_RANGE, Whitening, split
from scrygpu._dispatch.rows import DeviceMatrix, DeviceRows, Picked
from scrygpu._kernels.mixture import passes as kernels
from scrygpu._kernels.mixture.passes import Components, Layout, Sums
from scrygpu._kernels.products.padding import aligned, row_pitch
from scrygpu._runtime.errors import PrecisionLost
from scrygpu._runtime.gpu import GpuDevice
from scrygpu._runtime.memory import ceil_div, largest_that_fits
from scrygpu._runtime.precision import largest_magnitude
from scrygpu._runtime.program import HostArray, Program
from scrygpu._runtime.tensor import Tensor

_BLOCK_ELEMENTS = 2**24
# Moments whose terms exceed the variances by more are taken again, whitened by the new estimate.
_MOST_AMPLIFICATION = 64
_MOST_PASSES = 6
# Stands for the log of a weight of zero.
_LEAST_CONSTANT = -1e38
# The kernels clamp whitened values, so a log density below this is not a true one.
_LEAST_LOG = -1e29
# Narrower columns underflow when they are whitened and weighted, and would lose their means.
_LEAST_SPREAD, _SAMPLE = 2.0**-100, 64


class GpuPasses:
    """Keeps X on a GPU, or streams it if it does not fit. Float64 goes as two float32 halves."""

    rounding = 2.0**-24

    def __init__(
        self, gpu: GpuDevice, X: Any, kind: str, count: int, means: HostArray | None = None
    ) -> None:
        """Give a fitted model's ``means`` to ask for answers, and none to take steps."""
        fits = means is None
        self._gpu, self._X, self._kind = gpu, X, kind
        (rows, width), is_split = X.shape, X.dtype != np.float32
        peak = X.largest_magnitude() if isinstance(X, DeviceMatrix) else largest_magnitude(X)
        if peak > LARGEST:
            raise PrecisionLost(OUT_OF_RANGE)
        self._origin = typical_row(X if means is None else means) if is_split else np.zeros(width)
        if fits and not isinstance(X, DeviceMatrix):
            spreads = np.ptp(X[:: 1 + rows // _SAMPLE], axis=0)
            if ((spreads > 0) & (spreads < _LEAST_SPREAD)).any():
                raise PrecisionLost(OUT_OF_RANGE)
        self._layout = layout = Layout(kind, count, width, is_split)
        self._model = Components(gpu, layout)
        self._whitening = Components(gpu, layout) if fits else self._model
        self._constants = gpu.empty((count, 2))
        room = min(_BLOCK_ELEMENTS, gpu.max_elements // 2, gpu.free_elements() // 4)
        most = max(1, room // layout.elements_per_row(fits))

        def allocate(window: int) -> tuple[Any, ...]:
            on_gpu, block = _device_rows(gpu, X, self._origin, window), min(window, most)
            blocks = ceil_div(rows, block) + ceil_div(rows, window) + len(on_gpu.shards)
            outputs: tuple[Sums | Tensor, Tensor]
            if fits:
                totals = gpu.zeros((kernels.total_count(rows) + blocks,))
                outputs = Sums(gpu, layout, block), totals
            else:
                outputs = gpu.empty((block,), np.int32), gpu.empty((block,))
            return on_gpu, gpu.empty((block, count)), outputs

        self._rows, self._shares, self._outputs = largest_that_fits(allocate, rows)
        self._programs: dict[int, Program] = {}

    def step(self, mixture: Mixture, ridge: float) -> tuple[float, Mixture]:
        """Return the mean log-likelihood under ``mixture``, and the mixture that follows it."""
        model = densities_of(mixture)
        whitening = Whitening(model, self._origin)
        peak, dropped = self._load(model, whitening, np.zeros(len(model.means)))
        for _ in range(_MOST_PASSES):
            total, (counts, firsts, seconds) = self._sums(whitening)
            moments = whitening.moments(counts, firsts, seconds)
            with contextlib.suppress(SingularCovarianceError):
                found = Mixture.estimate(self._kind, moments, ridge)
                lost = whitening.amplification(counts + EXTRA_COUNT, seconds, densities_of(found))
                lost = lost.mean(axis=1) if self._kind == "spherical" else lost
                if lost.max() <= _MOST_AMPLIFICATION:
                    return peak + (total + counts @ dropped) / len(self._X), found
            widened = moments._replace(scatters=moments.scatters + whitening.rounding_of(seconds))
            try:
                rough = densities_of(Mixture.estimate(self._kind, widened, ridge))
            except SingularCovarianceError:
                break
            whitening = Whitening(rough._replace(means=moments.means), self._origin)
        raise PrecisionLost("a component has collapsed beyond float32's reach; raise reg_covar")

    def answer(self, model: Densities, what: Answer, out: HostArray) -> HostArray:
        """Fill ``out`` as the host's passes would. They get the rows that float32 leaves open."""
        whitening = Whitening(model, self._origin)
        peak, _ = self._load(model, whitening, whitening.error_bounds())
        labels, scores = self._outputs
        for part, x in self._blocks():
            program, count = Program(self._gpu), x.shape[0]
            shares = self._shares[:count]
            kernels.squares(program, aligned(program, x), self._model, shares)
            kernels.posteriors(program, shares, self._constants, scores, labels)
            program.run()
            wanted = {"labels": [], "scores": [scores[:count]], "probabilities": [shares]}[what]
            found = self._gpu.read(labels[:count], *wanted)
            with np.errstate(over="ignore"):
                out[part] = found[1] + np.float64(peak) if what == "scores" else found[-1]
            if len(doubtful := part.start + np.flatnonzero(found[0] == kernels.DOUBTFUL)):
                on_host = HostPasses(self._X[doubtful], self._kind, len(model.means))
                out[doubtful] = on_host.answer(model, what, out[doubtful])
        return out

    def _load(
        self, model: Densities, whitening: Whitening, bounds: HostArray
    ) -> tuple[float, HostArray]:
        """Upload a model. Return what was taken off its constants, and what their rounding took."""
        if not np.isfinite(peak := float(model.constants.max())):
            raise PrecisionLost("the weights or precisions are not all positive; fit the model")
        constants = np.maximum(model.constants - peak, _LEAST_CONSTANT)
        self._model.write(whitening.high, whitening.low, whitening.factors)
        self._gpu.write(self._constants, np.stack([constants, bounds], axis=1))
        return peak, constants - constants.astype(np.float32)

    def _sums(self, whitening: Whitening) -> tuple[float, tuple[HostArray, HostArray, HostArray]]:
        """Return the loaded model's log-likelihood, and its components' sums in this whitening."""
        (sums, totals), place = self._outputs, 0
        self._whitening.write(whitening.high, whitening.low, whitening.factors)
        sums.clear()
        for part, x in self._blocks():
            if (program := self._programs.get(part.start)) is None:
                program, shares = Program(self._gpu), self._shares[: x.shape[0]]
                rows = aligned(program, x)
                kernels.squares(program, rows, self._model, shares)
                kernels.posteriors(program, shares, self._constants, totals[place:])
                sums.add(program, rows, self._whitening, shares)
                if rows is x:  # or it would keep its copy
                    self._programs[part.start] = program
            program.run()
            place += kernels.total_count(x.shape[0])
        logs, rounded, dropped = self._gpu.read(totals, *sums.total)
        whole = rounded + dropped.astype(np.float64)
        if not (logs.min() > _LEAST_LOG and np.isfinite(whole).all()):
            raise PrecisionLost("some rows are too far from every component for float32; clip X")
        return float(logs.sum(dtype=np.float64)), sums.unpack(whole)

    def _blocks(self) -> Iterator[tuple[slice, Tensor]]:
        yield from self._rows.blocks(self._shares.shape[0])


def _device_rows(gpu: GpuDevice, X: Any, origin: HostArray, window: int) -> DeviceRows:
    if X.dtype == np.float32:
        return DeviceRows(gpu, X, window)
    width, pitch = X.shape[1], row_pitch(X.shape[1])

    def load(rows: Picked) -> list[HostArray]:
        gaps = X[rows] - origin
        halves = np.zeros((len(gaps), 2, pitch), np.float32)
        halves[:, 0, :width], halves[:, 1, :width] = split(gaps)
        return [halves.reshape(len(gaps), -1)]

    return DeviceRows(gpu, np.broadcast_to(0, (len(X), 2 * pitch)), window, load)
