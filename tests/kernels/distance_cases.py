"""Cases for the distance kernels. Small whole numbers keep every score exact, ties included."""

import math

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from scrygpu._kernels.neighbors import distances as kernels
from scrygpu._kernels.neighbors.distances import DevicePoints, PairList, Shortlists

FIRST_ROW = 1000


def sums_of_powers(p, a, b):
    gaps = np.abs(a[:, None] - b)
    return gaps.max(axis=2) if p == math.inf else (gaps**p).sum(axis=2)


def power_sums(bench, p, m, k, n):
    a, b = bench.normal(m, k), bench.normal(n, k)
    b[-1] = a[0]
    (out,) = bench.outputs((m, n))
    kernels.power_sums(bench.program, p, bench.put_inside_nans(a), bench.put_inside_nans(b), out)
    assert_allclose(*bench.run(out), sums_of_powers(p, a, b), rtol=4e-6)


def points(bench, count, width):
    """Points that start inside their buffers, with their coordinates and terms."""
    coordinates, terms = (bench.rng.integers(4, size=(count + 1, n)) * 1.0 for n in (width, 2))
    own = DevicePoints.empty(bench.device, count + 1, width)
    own.write(bench.device, coordinates, terms)
    return own[1:], coordinates[1:], terms[1:]


def proposed(bench, p, m, k, n, lists):
    """Record propose, and return the scores, upper bounds, limits and queries' slack."""
    (queries, a, query_terms), (rows, b, terms) = points(bench, m, k), points(bench, n, k)
    if p == 2:
        scores = terms[:, 0] - 2 * a @ b.T
    else:
        scores = terms[:, 0] + sums_of_powers(p, a, b) ** (1 if p == math.inf else 1 / p)
    # A root is rounded, so no score may sit on its limit.
    limits = np.sort(scores, axis=1)[:, min(n // 4, 20)] + (1e-4 if p == 3 else 0)
    bench.device.write(lists.limits, limits)
    numbers = bench.device.put(np.arange(FIRST_ROW - 1, FIRST_ROW + n))[1:]
    kernels.propose(bench.program, p, queries, rows, numbers, lists)
    return scores, scores + terms[:, 1], limits[:, None], query_terms[:, 1:]


def shortlists(bench, p, m, k, n, capacity):
    lists = Shortlists(bench.device, m, capacity)
    scores, uppers, limits, _ = proposed(bench, p, m, k, n, lists)
    counts, rows, bounds = bench.run(lists.counts, lists.rows, lists.bounds)
    assert_array_equal(counts, (scores <= limits).sum(axis=1))
    i, place = np.nonzero(np.arange(capacity) < counts[:, None])
    j = rows[i, place] - FIRST_ROW
    assert len(np.unique(i * n + j)) == len(i)
    assert (scores <= limits)[i, j].all()
    assert_allclose(bounds[i, place], np.c_[scores[i, j], uppers[i, j]], rtol=2e-6 * (p == 3))


def pair_list(bench, p, m, k, n, capacity):
    lists = PairList(bench.device, m, capacity)
    scores, uppers, limits, slack = proposed(bench, p, m, k, n, lists)
    (count,), pairs = bench.run(lists.counts, lists.pairs)
    total = (scores <= limits).sum()
    assert count == total if total <= capacity else capacity < count <= total
    (i, sure), j = np.divmod(pairs[:count, 0], 2), pairs[:count, 1] - FIRST_ROW
    assert len(np.unique(i * n + j)) == min(total, capacity)
    assert (scores <= limits)[i, j].all()
    assert_array_equal(sure, (uppers + slack <= limits)[i, j])


def prune(bench, k, capacity, spread):
    counts = np.array([0, k - 1, k, (k + capacity) // 2, capacity, capacity, capacity + 1])
    queries, _, terms = points(bench, len(counts), 1)
    scores = bench.rng.integers(-spread, spread, (len(counts), capacity)) / 4
    bounds = np.stack([scores, scores + bench.rng.integers(3, size=scores.shape)], axis=2)
    limits = np.array([1e9] * 5 + [-1, 1e9])
    lists, rows = Shortlists(bench.device, len(counts), capacity), np.indices(scores.shape)[1]
    for name, values in {
        "counts": counts,
        "limits": limits,
        "rows": rows,
        "bounds": bounds,
    }.items():
        bench.device.write(getattr(lists, name), values)
    kernels.prune(bench.program, queries.terms, lists, k)
    results = bench.run(lists.counts, lists.limits, lists.rows, lists.bounds)
    for i, (count, limit, kept, kept_bounds) in enumerate(zip(*results, strict=True)):
        if counts[i] > capacity:
            assert count == counts[i]
            assert limit < -1e38
            continue
        want, stay = limits[i], np.arange(counts[i])
        if counts[i] >= k:
            want = min(want, np.sort(bounds[i, stay, 1])[k - 1] + terms[i, 1])
            stay = stay[scores[i, stay] <= want]
        assert limit == want
        assert_array_equal(np.sort(kept[:count]), stay)
        assert_array_equal(kept_bounds[:count], bounds[i, kept[:count]])


def ties(bench, m, n, k):
    """Two rounds with a gap leave the first k of a stable sort, but for the rows left out."""
    (queries, a, _), (rows, b, _) = points(bench, m, 3), points(bench, n, 3)
    squares, numbers = np.square(b).sum(axis=1), bench.rng.permutation(n) - n // 10
    lows = squares - bench.rng.random(n) / 5
    bench.device.write(rows.terms, np.c_[lows, np.full(n, 0.2)])
    lists, placed = Shortlists(bench.device, m, n, gap=1.0), bench.device.put(numbers)
    bench.device.write(lists.limits, np.full(m, 1e30))
    for part in (slice(0, n // 2), slice(n // 2, n)):
        kernels.propose(bench.program, 2, queries, rows[part], placed[part], lists)
        kernels.prune(bench.program, queries.terms, lists, k)
    counts, found = bench.run(lists.counts, lists.rows)
    order = np.argsort(numbers)[n // 10 :]
    want = np.argsort((squares - 2 * a @ b.T)[:, order], axis=1, kind="stable")[:, :k]
    assert_array_equal(counts, k)
    assert_array_equal(found[:, 0], want[:, -1])
    assert_array_equal(np.sort(found[:, :k]), np.sort(want))


POWERS = (2, 1, math.inf, 3)
ENTRIES = [
    # Medium tiles in every form, then narrow ones, and sums that reach the third level.
    *((power_sums, p, 65, 67, 70) for p in POWERS),
    *((power_sums, 2, *shape) for shape in [(1, 1, 1), (65, 17, 17), (3, 4200, 33)]),
    (power_sums, math.inf, 3, 4200, 33),
    *((shortlists, p, 65, 17, 70, 70) for p in POWERS),
    *((pair_list, p, 65, 17, 70, 5000) for p in POWERS),
    (shortlists, 2, 1, 1, 1, 1),
    # Lists that overflow.
    (shortlists, 2, 65, 3, 130, 7),
    (pair_list, 2, 65, 3, 130, 50),
    *((ties, 9, 300, k) for k in (1, 70)),
    # Large tiles.
    (shortlists, 2, 1020, 9, 2045, 60),
    (pair_list, 2, 1020, 9, 2045, 60_000),
    *((prune, *s) for s in [(1, 1, 9), (5, 64, 3), (5, 130, 10**6), (700, 3000, 500)]),
]
