"""Solves dual problems on a GPU, in float32, until float64 finds that they meet their tol."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

import numpy as np

from scrygpu._algorithms.svm.dual import (
    STOPPED,
    Data,
    Dual,
    Solution,
    Wave,
    solution,
    uncentred,
    waves,
)
from scrygpu._algorithms.svm.points import Points, centre_of
from scrygpu._algorithms.svm.refinement import Refinement
from scrygpu._kernels.products.padding import padded_zeros, row_pitch
from scrygpu._kernels.svm import smo
from scrygpu._kernels.svm.matrix import ROUNDING, entry_bounds, sum_roundings
from scrygpu._runtime.errors import PrecisionLost, Unsupported
from scrygpu._runtime.gpu import GpuDevice
from scrygpu._runtime.host import parallel_map, repeatable_map, until_abandoned
from scrygpu._runtime.memory import largest_that_fits, spans
from scrygpu._runtime.precision import largest_magnitude
from scrygpu._runtime.program import HostArray, Program
from scrygpu._runtime.tensor import Tensor

_MOST_REFINEMENTS = 8
_ROUNDS_TO_A_READBACK = (4, 32)
# The GPU aims below tol, so that its rounding seldom calls for another refinement.
_AIM = 0.75
_RANGE = 1e16
_CHECKED_SIDE = 384
_UPLOADED_VALUES = 2**18
_SLOW = "its iterations are too many to gain from a GPU; scale X, or lower C"
_ROUGH = "float32 cannot reach tol with this C and kernel; scale X, lower C or raise tol"


def solve(gpu: GpuDevice, data: Data, duals: Sequence[Dual]) -> list[Solution]:
    """Solve the problems together, with as large a cache of kernel rows as memory allows."""
    free, is_given = gpu.free_elements(), data.kernel.name == "precomputed"
    pitch = 0 if is_given else row_pitch(data.X.shape[1])

    def capacity_for(wave: Wave) -> int:
        if wave.columns * pitch > gpu.max_elements:
            return 0
        # A quarter is left for the problems' own state.
        room = min(gpu.max_elements, free * 3 // 4 - wave.columns * (pitch + 2 * len(wave.places)))
        capacity = min(wave.columns, room // wave.columns)
        return 0 if is_given and capacity < wave.columns else capacity

    found: dict[int, Solution] = {}
    for wave in waves(data, duals, capacity_for, smo.WORKING_SET):
        rows = _Rows(gpu, data, wave, capacity_for(wave))
        state_of_one = 8 * max(len(duals[i].target) for i in wave.numbers) + 6 * smo.WORKING_SET
        most = min(smo.MOST_PROBLEMS, max(1, gpu.free_elements() // state_of_one))
        for batch in wave.batches(duals, rows.cache.capacity, rows.cache.working_set, most):
            found.update(zip(batch, rows.solve([duals[i] for i in batch]), strict=True))
        del rows
    return [found[number] for number in range(len(duals))]


class _Rows:
    """A wave's rows and their cache on the GPU."""

    def __init__(self, gpu: GpuDevice, data: Data, wave: Wave, capacity: int) -> None:
        self._gpu, self._data, self._wave, self._numbers = gpu, data, wave, wave.rows
        kernel, least = data.kernel, min(wave.columns, smo.LEAST_WORKING_SET)
        self._centre = centre_of(kernel, data.X, also_linear=True)
        if kernel.name == "precomputed":
            self._points, self.cache = None, smo.Cache(gpu, wave.edges, wave.columns)
            self._magnitudes = self._upload_matrix()
            self._errors = ROUNDING * self._magnitudes
        else:
            width = data.X.shape[1]
            self._points = padded_zeros(gpu, (wave.columns, width))
            norms = self._upload_rows(self._points)
            bounds = entry_bounds(kernel, norms, norms.max(), sum_roundings(width))
            self._errors, self._magnitudes = bounds
            self.cache = largest_that_fits(partial(smo.Cache, gpu, wave.edges), capacity, least)

    def solve(self, duals: Sequence[Dual]) -> list[Solution]:
        problems = [self._refinement(dual) for dual in duals]
        for _ in range(_MOST_REFINEMENTS):
            if unsolved := [problem for problem in problems if not problem.is_solved]:
                self._refine(unsolved)
        if not all(problem.is_solved for problem in problems):
            raise PrecisionLost(_ROUGH)
        found = [solution(p.dual, p.coef, p.residual, p.iterations) for p in problems]
        if self._data.kernel.name != "linear" or self._centre is None:
            return found
        rows = (self._numbers[self._wave.columns_of(dual)] for dual in duals)
        return [
            uncentred(s, self._data.X, r, self._centre) for s, r in zip(found, rows, strict=True)
        ]

    def _upload_rows(self, target: Tensor) -> HostArray:
        """Prepare and upload the rows a piece at a time, and return their norms."""
        (kernel, X, _), squares = self._data, []
        for own in spans(len(self._numbers), 1 + _UPLOADED_VALUES // X.shape[1]):
            points = Points(kernel, X, self._centre, np.float32, self._numbers[own])
            points.check_range()
            points.put(self._gpu, room=target[own])
            squares.append(points.squares)
        return np.sqrt(np.concatenate(squares))

    def _upload_matrix(self) -> HostArray:
        """Fill the cache with a precomputed kernel, and return each row's largest magnitude."""
        numbers, cache = self._numbers, self.cache
        magnitudes = np.zeros(len(numbers))
        for own in spans(len(numbers), max(1, 2**20 // len(numbers))):
            block = self._data.X[np.ix_(numbers[own], numbers)]
            np.maximum(magnitudes, np.abs(block).max(axis=0), out=magnitudes)
            if magnitudes.max() > _RANGE:
                raise PrecisionLost("the kernel's values are beyond float32's range; scale them")
            self._gpu.write(cache.values[own], block)
        self._gpu.write(cache.slots, np.broadcast_to(np.arange(len(numbers)), cache.slots.shape))
        return magnitudes + 1e-30

    def _refinement(self, dual: Dual) -> Refinement:
        if max(largest_magnitude(dual.target), dual.epsilon) > _RANGE:
            raise PrecisionLost("the values of y are beyond float32's range; rescale them")
        columns = self._wave.columns_of(dual)
        entries = self._errors[columns], self._magnitudes[columns]
        return Refinement(dual, entries, partial(self._products, self._numbers[columns]))

    def _products(
        self, rows: HostArray, wanted: HostArray, support: HostArray, weights: HostArray
    ) -> HostArray:
        kernel, X, _ = self._data
        if kernel.name == "precomputed":
            return np.asarray(X[np.ix_(rows[wanted], rows[support])] @ weights.T)
        # Most of the wanted rows are support vectors, and are prepared once.
        listed = np.r_[support, np.setdiff1d(wanted, support)]
        places = np.empty(len(rows), np.intp)
        places[listed] = np.arange(len(listed))
        points = Points(kernel, X, self._centre, rows=rows[listed])
        out = np.zeros((len(wanted), len(weights)))

        def add_up(own: slice) -> None:
            left = points.as_left(places[wanted[own]])
            for columns in until_abandoned(spans(len(support), _CHECKED_SIDE)):
                out[own] += points.block(left, columns) @ weights[:, columns].T

        repeatable_map(add_up, spans(len(wanted), _CHECKED_SIDE))
        return out

    def _refine(self, problems: Sequence[Refinement]) -> None:
        layout = self._wave.layout([problem.dual for problem in problems])
        records = np.zeros(len(problems), smo.PROBLEM)
        for name, values in zip(smo.PROBLEM.names or (), layout.T, strict=False):
            records[name] = values
        records["epsilon"] = [problem.dual.epsilon for problem in problems]
        records["tol"] = [min(_AIM * problem.dual.tol, _RANGE) for problem in problems]
        records["noise"] = [16 * ROUNDING * problem.gap for problem in problems]
        records["noise_factor"] = [8 * ROUNDING * p.magnitudes.max() for p in problems]
        bounds = np.concatenate([problem.bounds() for problem in problems])
        variables = np.concatenate([problem.variables() for problem in problems])
        state = smo.State.put(self._gpu, records, bounds, variables)

        iterations = self._iterate(state, layout, problems)
        (variables,) = self._gpu.read(state.variables)
        if not np.isfinite(variables).all():
            raise PrecisionLost(_ROUGH)

        def accept(number: int) -> None:
            own = slice(layout[number, 0], layout[number, 0] + layout[number, 1])
            problems[number].accept(bounds[own], variables[own], int(iterations[number]))

        parallel_map(accept, range(len(problems)))

    def _iterate(
        self, state: smo.State, layout: HostArray, problems: Sequence[Refinement]
    ) -> HostArray:
        """Run rounds until every problem is done, and return their iterations."""
        program = Program(self._gpu)
        smo.select(program, state, self.cache.working_set)
        if self._points is not None:
            problems_of_class = Counter(c for pair in layout[:, 3:5].tolist() for c in set(pair))
            most = max(problems_of_class.values()) * self.cache.working_set
            most = min(self.cache.capacity, most)
            smo.load_rows(program, self._data.kernel, self._points, self.cache, state, most)
        least_curvature = max(1e-30, ROUNDING * float(np.median(self._magnitudes)))
        smo.optimize(program, self.cache, state, least_curvature)

        before = np.array([problem.iterations for problem in problems])
        limits = np.array([problem.dual.max_iter for problem in problems])
        rounds, most_rounds = _ROUNDS_TO_A_READBACK
        while True:
            program.run(rounds)
            _, iterations, is_done, _ = self._gpu.read(state.statuses)[0].T
            if (before + iterations > limits).any():
                raise Unsupported(STOPPED)
            if is_done.all():
                return np.asarray(iterations)
            if (before + iterations > 500 * layout[:, 1] + 200_000).any():
                raise PrecisionLost(_SLOW)
            rounds = min(most_rounds, rounds + rounds // 2)
