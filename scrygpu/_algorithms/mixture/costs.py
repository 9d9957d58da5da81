"""What a mixture's fit and predictions cost on a GPU, and on the CPU."""

from typing import Any

from scrygpu._algorithms.kmeans import costs as kmeans
from scrygpu._algorithms.mixture.model import MATRIX_KINDS
from scrygpu._algorithms.mixture.pruning import is_worth_pruning
from scrygpu._algorithms.mixture.starts import KMEANS_MAX_ITER
from scrygpu._kernels.mixture.passes import Layout
from scrygpu._runtime.cost import Cost

# Nobody knows how many iterations a start takes, so this counts on few.
_LIKELY_ITERATIONS = 20
# The host's passes over an element of a block in the cache, and over a responsibility.
_ELEMENT_SECONDS, _SHARE_SECONDS = 4e-10, 5e-9
# To check a value of X, and split it if it is float64.
_UPLOAD_SECONDS_PER_BYTE = 3e-10
_STEP_SECONDS = 5e-4


def predict_costs(X: Any, kind: str, count: int, outputs: int) -> tuple[Cost, Cost]:
    """``outputs`` counts the values that come back for each row."""
    layout = Layout(kind, count, X.shape[1], X.dtype != "float32")
    on_gpu = _upload(X) + layout.expectation_cost(len(X)) + _factoring(layout)
    on_gpu += Cost(transfer_bytes=4 * len(X) * outputs, readbacks=1)
    return on_gpu, _expectation_on_cpu(len(X), layout)


def fit_costs(
    X: Any, kind: str, count: int, max_iter: int, starts: int, *, by_kmeans: bool
) -> tuple[Cost, Cost]:
    rows, layout = len(X), Layout(kind, count, X.shape[1], X.dtype != "float32")
    on_gpu = layout.expectation_cost(rows) + layout.sums_cost(rows) + _factoring(layout)
    # On the CPU, most pairs are too far apart to enter the moments, or even to be measured.
    is_pruned = kind == "full" and is_worth_pruning(rows, count, layout.width)
    on_cpu = _expectation_on_cpu(rows, layout) * (0.8 if is_pruned else 1.6)
    steps = starts * min(max_iter, _LIKELY_ITERATIONS)
    on_gpu, on_cpu = (on_gpu + Cost(readbacks=1)) * steps + _upload(X), on_cpu * steps
    if by_kmeans:
        start_on_gpu, start_on_cpu = kmeans.fit_costs(X, count, KMEANS_MAX_ITER, starts, True)
        return on_gpu + start_on_gpu, on_cpu + start_on_cpu
    return on_gpu, on_cpu


def _upload(X: Any) -> Cost:
    nbytes = X.size * X.itemsize
    return Cost(transfer_bytes=nbytes, host_seconds=nbytes * _UPLOAD_SECONDS_PER_BYTE)


def _factoring(layout: Layout) -> Cost:
    """The host's work on the parameters in a step, beyond what the CPU's route also does."""
    size = layout.count * layout.width ** (1 + (layout.kind in MATRIX_KINDS))
    products = 2e-10 * size * layout.width * (layout.kind == "full")
    return Cost(transfer_bytes=24 * size, host_seconds=_STEP_SECONDS + 2e-8 * size + products)


def _expectation_on_cpu(rows: int, layout: Layout) -> Cost:
    count, width = layout.count, layout.width
    whitened = {"full": count, "tied": 1}.get(layout.kind, 0)
    flops = rows * width * (1.4 * width * whitened + 4 * count * (layout.kind != "full"))
    seconds = rows * (_ELEMENT_SECONDS * width * (2 + whitened) + _SHARE_SECONDS * count)
    return Cost(flops=2 * flops, host_seconds=seconds)
