"""The supported metrics, and their float64 values, which have the last word."""

import functools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np

from scrygpu._algorithms.neighbors.matrix import Matrix, fetched, on_host
from scrygpu._algorithms.neighbors.views import UnitRows
from scrygpu._runtime.host import parallel_map
from scrygpu._runtime.memory import spans
from scrygpu._runtime.program import HostArray

WIDEST = 2**18
"""The most features for which float32's bound is proven, and Mesa's loops run to their end."""

_POWERS = {
    **dict.fromkeys(("euclidean", "l2", "sqeuclidean", "cosine"), 2.0),
    **dict.fromkeys(("manhattan", "cityblock", "l1"), 1.0),
    **dict.fromkeys(("chebyshev", "infinity"), math.inf),
}
_SCIPY_NAMES = {1.0: "cityblock", 2.0: "euclidean", math.inf: "chebyshev"}
_HIGHEST_GPU_POWER = 10
_RIGHT_ANGLE = 2.0**-48
_PIECE = 2**15
_TASK = 2**21
# A query with this many differences to measure gets a call of its own, and is not copied for each.
_WORTH_A_CALL = 2**12


@dataclass(frozen=True)
class Metric:
    """The Minkowski distance of power ``p``, or for p = 2 its square or the cosine distance."""

    p: float = 2.0
    squared: bool = False
    cosine: bool = False
    """Half the squared distance between unit vectors, which is 1 - cos without the cancellation."""

    @staticmethod
    def parse(name: Any, params: Mapping[str, Any]) -> "Metric | None":
        """Return the metric that scikit-learn means by these, or None if we do not have it."""
        given = {key: value for key, value in params.items() if value is not None}
        if not isinstance(name, str):
            return None
        if name == "minkowski":
            p = given.pop("p", 2)
            return Metric(float(p)) if isinstance(p, Real) and float(p) > 0 and not given else None
        if name not in _POWERS or given:
            return None
        return Metric(_POWERS[name], name in ("sqeuclidean", "cosine"), name == "cosine")

    def gpu_problem(self, width: int) -> str | None:
        """Say why no GPU can measure rows of this width, if none can."""
        if width > WIDEST:
            return f"the GPU takes up to {WIDEST:,} features, not {width:,}; reduce them to use it"
        if self.p == math.inf or 1 <= self.p <= _HIGHEST_GPU_POWER:
            return None
        return f"p={self.p:g} is CPU-only; the GPU takes p from 1 to {_HIGHEST_GPU_POWER}, or inf"

    @property
    def least(self) -> float:
        """The shortest distance whose power keeps all its digits."""
        return math.pow(1e-280, 1 if self.p == math.inf else 1 / self.p)

    def embed(self, values: Matrix, *, as_queries: bool, lazily: bool = False) -> Any:
        """Return the coordinates that the other methods take: for the cosine, unit vectors."""
        if not self.cosine:
            return values
        units = UnitRows(on_host(values), as_queries)
        return units if lazily else units[:]

    def may_vanish(self, values: HostArray) -> bool:
        """Whether these values can differ, from each other or from zero, by less than ``least``."""
        floor = self.least * 2.0**54
        smallest = np.finfo(values.dtype).smallest_subnormal if values.dtype.kind == "f" else 1
        if smallest >= np.float64(floor):
            return False
        small = np.count_nonzero(np.abs(values) < np.float64(floor))
        return bool(small > np.count_nonzero(values == 0))

    def between_all(self, queries: HostArray, rows: HostArray) -> HostArray:
        """Measure the (queries, rows) distances, from differences."""
        distances = self._cdist(queries, rows)
        if len(redo := self._out_of_range(distances, queries, rows)):
            i, j = np.divmod(redo, len(rows))
            distances[i, j] = self._pair_by_pair(queries, i, rows, j)
        return distances

    def between_pairs(self, queries: Any, i: HostArray, rows: Any, j: HostArray) -> HostArray:
        """Measure from ``queries[i]`` to ``rows[j]``, bit for bit as ``between_all``."""
        if not len(i):
            return np.empty(0)
        (queries, i), (rows, j) = fetched(queries, i), fetched(rows, j)
        distances, width = np.empty(len(i)), max(1, rows.shape[1])

        def fill(task: slice) -> None:
            left, right, out = i[task], j[task], distances[task]
            runs = np.count_nonzero(left[1:] != left[:-1]) + 1
            by_query = len(left) * width >= _WORTH_A_CALL * runs
            measure = self._query_by_query if by_query else self._pair_by_pair
            out[...] = measure(queries, left, rows, right)

        parallel_map(fill, spans(len(i), max(1, _TASK // width)))
        return distances

    def _query_by_query(self, queries: Any, i: HostArray, rows: Any, j: HostArray) -> HostArray:
        distances, most = np.empty(len(i)), min(len(i), max(4, 2 * _PIECE // rows.shape[1]))
        pick_query, pick_row = _Picker(queries, most), _Picker(rows, most)
        cdist = self._scipy_cdist()
        for part in spans(len(i), most):
            own, block, out = i[part], pick_row(j[part]), distances[part]
            starts = [0, *(np.flatnonzero(own[1:] != own[:-1]) + 1).tolist()]
            for query, (start, stop) in zip(
                pick_query(own[starts])[:, None], pairwise([*starts, len(own)]), strict=True
            ):
                out[start:stop] = cdist(query, block[start:stop])
        if self.cosine:
            _cosines(distances)
        if len(redo := self._out_of_range(distances)):
            distances[redo] = self._pair_by_pair(queries, i[redo], rows, j[redo])
        return distances

    def _pair_by_pair(self, queries: Any, i: HostArray, rows: Any, j: HostArray) -> HostArray:
        distances, most = np.empty(len(i)), min(len(i), max(1, _PIECE // max(1, rows.shape[1])))
        pick_query, pick_row = _Picker(queries, most), _Picker(rows, most)
        with np.errstate(over="ignore", invalid="ignore"):
            for part in spans(len(i), most):
                differences = pick_row(j[part])
                differences -= pick_query(i[part])
                distances[part] = self._lengths(differences)
        return distances

    def from_power_sums(self, sums: HostArray, scale: float) -> HostArray:
        """Turn sums of p-th powers, of coordinates times ``scale``, into distances, in place."""
        if self.p == 2 and not self.squared:
            np.sqrt(sums, sums)
        elif self.p not in _SCIPY_NAMES:
            np.power(sums, 1 / self.p, sums)
        if scale != 1:
            with np.errstate(over="ignore", under="ignore"):
                for _ in range(1 + self.squared):
                    sums /= scale
        return _halve(sums) if self.cosine else sums

    def from_measured_sums(self, sums: HostArray) -> HostArray:
        """Turn sums of p-th powers into distances, in place, just as ``between_all`` would."""
        return _cosines(sums) if self.cosine else self.from_power_sums(sums, 1)

    def _lengths(self, vectors: HostArray) -> HostArray:
        origin = np.zeros((1, vectors.shape[1]))
        lengths: HostArray = self._cdist(origin, vectors)[0]
        if len(redo := self._out_of_range(lengths)) and vectors[redo].any():
            # The powers overflowed or vanished, though the length itself may be fine.
            largest = np.abs(vectors[redo]).max(axis=1, initial=0)
            usable = (largest > 0) & np.isfinite(largest)
            redo, largest = redo[usable], largest[usable]
            if not len(redo):
                return lengths
            with np.errstate(over="ignore", under="ignore"):
                lengths[redo] = self._cdist(origin, vectors[redo] / largest[:, None])[0] * largest
        return lengths

    def _out_of_range(self, distances: HostArray, *operands: HostArray) -> HostArray:
        """Return the places of the distances whose powers may have overflowed or vanished."""
        if self.squared or not 1 < self.p < math.inf:
            return np.empty(0, np.intp)
        suspect = distances < self.least
        # Copies of a row give many zeros, which a look at the operands can clear at once.
        many = operands and np.count_nonzero(suspect) > sum(map(len, operands)) // 4
        if many and not any(map(self.may_vanish, operands)):
            return np.flatnonzero(distances == np.inf)
        return np.flatnonzero(suspect | (distances == np.inf))

    def _cdist(self, a: HostArray, b: HostArray) -> HostArray:
        distances = self._scipy_cdist()(np.asarray(a, np.float64), np.asarray(b, np.float64))
        return _cosines(distances) if self.cosine else distances

    def _scipy_cdist(self) -> Callable[[HostArray, HostArray], HostArray]:
        # At the top, this import would double the time that `import scrygpu` takes.
        from scipy.spatial.distance import cdist

        if self.p not in _SCIPY_NAMES:
            return functools.partial(cdist, metric="minkowski", p=self.p)
        name = "sqeuclidean" if self.squared else _SCIPY_NAMES[self.p]
        return functools.partial(cdist, metric=name)


def _cosines(squares: HostArray) -> HostArray:
    # Rows at right angles are common, and must tie at exactly 1 despite their rounding.
    np.copyto(squares, 2, where=np.abs(squares - 2) <= _RIGHT_ANGLE)
    return _halve(squares)


def _halve(squares: HostArray) -> HostArray:
    """Turn squared distances between unit vectors into cosine distances, in place."""
    np.minimum(squares, 4, out=squares)
    squares *= 0.5
    return squares


class _Picker:
    """Copies up to ``most`` rows into one float64 block. New blocks would each fault pages in."""

    def __init__(self, values: Any, most: int) -> None:
        self._values = values
        self._wide = np.empty((most, values.shape[1]))
        self._own = (
            self._wide if values.dtype == np.float64 else np.empty_like(self._wide, values.dtype)
        )

    def __call__(self, rows: HostArray) -> HostArray:
        wide = self._wide[: len(rows)]
        # `take` is several times as quick as indexing, but copies an array that is not C-ordered.
        if isinstance(self._values, np.ndarray) and self._values.flags.c_contiguous:
            wide[...] = self._values.take(rows, 0, self._own[: len(rows)], "clip")
        else:
            wide[...] = self._values[rows]
        return wide
