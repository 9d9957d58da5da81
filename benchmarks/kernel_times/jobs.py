"""The jobs whose kernels are timed, the most telling first."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from numpy.typing import NDArray

import scrygpu
from benchmarks import op_cases
from benchmarks.data import Blobs, Dataset, FashionMNIST, NoisyTable
from benchmarks.job import relative_error
from benchmarks.suites.matmul import TOLERANCE
from scrygpu._kernels.products import matmul, tiles
from scrygpu._runtime.gpu import GpuDevice
from scrygpu._runtime.program import Program

Run = Callable[[], object]


@dataclass(frozen=True)
class KernelJob:
    name: str
    description: str
    prepare: Callable[[GpuDevice], Run]
    """Loads the data, and returns the function that does the work once."""
    calls: int = 1
    """How many times to do it, after once that is not counted."""
    flops: float | None = None
    bytes_moved: float | None = None
    by_dispatch: bool = False
    """Whether dispatches of one shader keep their own rows, as those of a training step do."""
    exact_costs: bool = True
    """False where the work depends on the data, so that a dispatch's cost is only a bound."""


def all_jobs(quick: bool, fashion_mnist: Path | None) -> Iterator[KernelJob]:
    calls = 1 if quick else 10
    one = op_cases.Operand((1,))
    add = partial(_op, scrygpu.ops.add, [one, one])
    yield KernelJob("floor", "adding one number: the least that a timed pass takes", add, calls)

    fashion = FashionMNIST(fashion_mnist, 400 if quick else 60_000, "float32")
    network = {"hidden_layer_sizes": (256, 128), "max_iter": 2, "random_state": 0}
    text = f"(256, 128), batches of 200, 2 epochs of {fashion}"
    yield KernelJob("mlp", text, partial(_fit, "MLPClassifier", network, fashion), by_dispatch=True)

    # A product that fills any GPU, one that barely does, and the first layer of that network.
    shapes = [(128, 32, 128)] if quick else [(4096,) * 3, (1024,) * 3, (200, 784, 256)]
    defaults = [value for value in vars(tiles).values() if isinstance(value, tiles.Tile)]
    candidates = dict.fromkeys(chain(defaults, *tiles.CANDIDATE_TILES.values()))
    for m, k, n in shapes:
        for tile in (None, *candidates):
            name = f"matmul.{m}x{k}x{n}.{tile.name if tile else 'chosen'}"
            text = "with this tile" if tile else "with the tile that scrygpu chooses"
            yield KernelJob(name, text, partial(_product, m, k, n, tile), calls, 2 * m * k * n)

    queries = 20 if quick else 10_000
    text = f"the 10 nearest rows for {queries:,} queries, on {fashion}"
    yield KernelJob("neighbors", text, partial(_neighbors, fashion, queries))

    k = 8 if quick else 256
    blobs = Blobs(1_000 if quick else 500_000, 64, k, "float32")
    options = {"n_clusters": k, "max_iter": 5, "tol": 0, "random_state": 0}
    text = f"k-means++ and 5 iterations, k = {k}, on {blobs}"
    yield KernelJob("kmeans", text, partial(_fit, "KMeans", options, blobs))

    wide = Blobs(1_000, 64, 10, "float32") if quick else fashion
    yield KernelJob("gram", f"Ridge on {wide}", partial(_fit, "Ridge", {}, wide))

    table, trees = NoisyTable(2_000 if quick else 1_000_000, 50), 1 if quick else 10
    options = {"max_iter": trees, "early_stopping": False, "random_state": 0}
    fit = partial(_fit, "HistGradientBoostingClassifier", options, table)
    yield KernelJob("boosting", f"{trees} trees of 31 leaves on {table}", fit, exact_costs=False)

    for name, case in op_cases.cases(32 if quick else 32768).items():
        shapes_text = ", ".join(" x ".join(map(str, x.shape)) for x in case.operands)
        text, op = f"{case.what}; {shapes_text}", partial(_op, case.scrygpu, case.operands)
        yield KernelJob(f"ops.{name}", text, op, calls, case.flops, case.bytes_moved)


def _fit(name: str, options: dict[str, Any], data: Dataset | NoisyTable, gpu: GpuDevice) -> Run:
    X, y = data.load()
    return lambda: getattr(scrygpu, name)(**options, device=gpu.name).fit(X, y)


def _neighbors(data: Dataset, queries: int, gpu: GpuDevice) -> Run:
    X, _ = data.load()
    wanted = 0.8 * X[:queries] + 0.2 * X[::-1][:queries]
    model = scrygpu.NearestNeighbors(n_neighbors=10, device=gpu.name)
    return lambda: model.fit(X).kneighbors(wanted)


def _op(function: Callable[..., Any], operands: list[op_cases.Operand], gpu: GpuDevice) -> Run:
    rng = np.random.default_rng(0)
    resident = [scrygpu.to_device(x.draw(rng), device=gpu.name) for x in operands]
    return partial(function, *resident, device=gpu.name)


@cache
def _operands(m: int, k: int, n: int) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    rng = np.random.default_rng(0)
    return rng.standard_normal((m, k), np.float32), rng.standard_normal((k, n), np.float32)


def _product(m: int, k: int, n: int, tile: tiles.Tile | None, gpu: GpuDevice) -> Run:
    """The answer is checked here, since nothing else runs most tiles at these sizes."""
    a, b = _operands(m, k, n)
    program, out = Program(gpu), gpu.empty((1, m, n))
    record = partial(matmul.matmul, program, gpu.put(a)[None], gpu.put(b)[None], out)
    if tile is None:
        record()
    else:
        with mock.patch.object(matmul, "tuned", return_value=tile):
            record()
    program.run()
    (product,) = gpu.read(out[0])
    # An odd stride reaches every tile, and every position within one.
    error = relative_error(product[::7, ::7], a[::7] @ b[:, ::7])
    if not error <= TOLERANCE:
        raise ArithmeticError(f"the product's error is {error:.1e}, above {TOLERANCE:.1e}")
    return program.run
