"""What k-means' work costs on a GPU, and on the CPU."""

import math
from typing import Any

from scrygpu._dispatch.sparse_rows import upload_cost
from scrygpu._kernels.kmeans.passes import assign_cost, trial_cost
from scrygpu._kernels.kmeans.rounds import DISPATCHES, MOST_ROUNDS
from scrygpu._kernels.sparse.product import sparse_matmul_cost
from scrygpu._runtime.cost import Cost

# Nobody knows how many iterations a start takes, so these count on few.
_LIKELY_ITERATIONS = 20
# scikit-learn's sparse loops take a nanosecond or more for a term, or this many of BLAS's flops.
_FLOPS_PER_TERM = 60
# The host's passes over an entry of X, and over an element of the centres.
_ENTRY_SECONDS, _ELEMENT_SECONDS = 2e-8, 6e-9


def dense_costs(X: Any, work: Cost) -> tuple[Cost, Cost]:
    cost = work + Cost(transfer_bytes=4 * X.size + 20 * len(X))
    return cost, cost.on_cpu(X.itemsize)


def predict_costs(X: Any, count: int) -> tuple[Cost, Cost]:
    return dense_costs(X, assign_cost(len(X), count, X.shape[1]) + Cost(readbacks=1))


def fit_costs(X: Any, count: int, max_iter: int, starts: int, seeding: bool) -> tuple[Cost, Cost]:
    rows, width = X.shape
    step = assign_cost(rows, count, width) + Cost(transfer_bytes=rows, readbacks=1)
    cost = step * min(max_iter + 1, _LIKELY_ITERATIONS)
    if seeding:
        cost += (trial_cost(rows, width) + Cost(dispatches=DISPATCHES - 1)) * (count - 1)
        batches = math.log(count) + count // MOST_ROUNDS
        # The host measures about log(count) distances for each row, as slowly as a transfer.
        cost += Cost(transfer_bytes=2 * rows * width * math.log(count), readbacks=2 * batches)
    return dense_costs(X, cost * starts)


def sparse_predict_costs(X: Any, count: int, *, distances: bool = False) -> tuple[Cost, Cost]:
    on_gpu = _sparse_set_up(X) + _sparse_pass(X, count)
    if not distances:
        return on_gpu, Cost(flops=_FLOPS_PER_TERM * X.nnz * count)
    size = X.shape[0] * count
    # SciPy's product is vectorised, and so several times as quick as scikit-learn's own loop.
    on_cpu = Cost(flops=_FLOPS_PER_TERM * X.nnz * count / 4)
    return on_gpu + Cost(transfer_bytes=4 * size, host_seconds=size * _ELEMENT_SECONDS / 2), on_cpu


def sparse_fit_costs(
    X: Any, count: int, max_iter: int, starts: int, seeding: bool
) -> tuple[Cost, Cost]:
    iterations = min(max_iter + 1, _LIKELY_ITERATIONS)
    on_gpu = _sparse_pass(X, count) * iterations + Cost(host_seconds=3 * _ENTRY_SECONDS * X.nnz)
    terms = X.nnz * count * iterations
    if seeding:
        trials = 2 + int(math.log(count))
        on_gpu += (_sparse_pass(X, trials) + _sparse_pass(X, 1)) * (count - 1)
        terms += X.nnz * trials * (count - 1)
    return _sparse_set_up(X) + on_gpu * starts, Cost(flops=_FLOPS_PER_TERM * terms * starts)


def _sparse_set_up(X: Any) -> Cost:
    return upload_cost(X) + Cost(host_seconds=_ENTRY_SECONDS * X.nnz)


def _sparse_pass(X: Any, count: int) -> Cost:
    rows, width = X.shape
    placing = Cost(transfer_bytes=4 * min(width, X.nnz) * count + rows)
    choosing = Cost(memory_bytes=4 * rows * count, dispatches=1, readbacks=1)
    on_host = Cost(host_seconds=_ELEMENT_SECONDS * width * count)
    return sparse_matmul_cost(rows, X.nnz, count) + placing + choosing + on_host
