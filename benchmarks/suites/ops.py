"""Each family of ops on operands that are already on their device, and the cost of a tiny call."""

import time
import timeit
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks import plain_ops as plain
from benchmarks.job import Contender, Job, Settings, Trial
from benchmarks.op_cases import Case, cases
from scrygpu import ops, to_device

TOLERANCE = 5e-5  # room for another order of summation, but not for TF32


def jobs(settings: Settings) -> Iterator[Job]:
    # A GPU's operands must outgrow its cache.
    rows = 32 if settings.quick else 32768 if settings.gpu else 4096
    calls = 1 if settings.quick else 20
    for name, case in cases(rows).items():
        shapes = ", ".join(" x ".join(map(str, x.shape)) for x in case.operands)
        contenders = [
            Contender("NumPy", partial(_numpy, name, rows), TOLERANCE),
            *settings.scrygpu(
                partial(_scrygpu, name, rows, calls),
                cpu_tolerance=TOLERANCE,
                gpu_tolerance=TOLERANCE,
            ),
            *settings.torch(partial(_torch, name, rows, calls), tolerance=TOLERANCE),
        ]
        yield Job(
            name,
            f"{case.what}; {shapes}",
            contenders,
            repeats=3,
            flops=case.flops,
            bytes_moved=case.bytes_moved,
            shares_processes=True,
        )
    yield Job(
        "overhead",
        "six ops on 8 x 8 NumPy arrays under 'auto', and the microseconds that each adds",
        [
            Contender(name, partial(_tiny_calls, 10 * calls, with_ops=name != "NumPy"), TOLERANCE)
            for name in ("NumPy", "scrygpu cpu")
        ],
        repeats=3,
        shares_processes=True,
    )


def _numpy(name: str, rows: int) -> Trial:
    case = cases(rows)[name]
    return _trial(case, case.numpy, np.array)


def _scrygpu(name: str, rows: int, calls: int, device: str) -> Trial:
    case = cases(rows)[name]
    function = partial(case.scrygpu, device=device)
    if device == "cpu":
        return _trial(case, function, np.array)
    return _trial(case, function, partial(to_device, device=device), queued_calls=calls)


def _torch(name: str, rows: int, calls: int, device: str) -> Trial:
    import torch

    torch.set_float32_matmul_precision("highest")
    torch.backends.cudnn.allow_tf32 = False
    case = cases(rows)[name]
    return _trial(
        case,
        partial(case.torch, torch),
        partial(torch.tensor, device=device),
        lambda x: x.cpu().numpy(),
        queued_calls=0 if device == "cpu" else calls,
    )


def _trial(
    case: Case,
    function: Callable[..., Any],
    upload: Callable[[NDArray[Any]], Any],
    download: Callable[[Any], NDArray[Any]] = np.asarray,
    *,
    queued_calls: int = 0,
) -> Trial:
    """A GPU also gets `queued_calls` in a row, which hide the wait for a single result."""
    rng = np.random.default_rng(0)
    values = [operand.draw(rng) for operand in case.operands]
    operands = cache(lambda: [upload(x) for x in values])
    if not queued_calls:
        operands()  # a GPU's cold run uploads them, since that starts the device

    def finish(step: Callable[[], Any], calls: int = 1) -> tuple[Any, ...]:
        for _ in range(calls):
            result = step()
        results = result if isinstance(result, tuple) else (result,)
        download(results[-1][(-1,) * results[-1].ndim])  # waits for the device
        return results

    def call() -> Any:
        return function(*operands())

    def restore() -> None:
        if case.in_place:
            operands.cache_clear()
            finish(lambda: operands()[-1])

    def answer(results: tuple[Any, ...]) -> NDArray[Any]:
        # An odd stride reaches every tile, and every position within one.
        thinned = np.concatenate([download(x).ravel()[::13] for x in results])
        restore()
        return thinned

    def queued_seconds(step: Callable[[], Any]) -> float:
        start = time.perf_counter()
        finish(step, queued_calls)
        return (time.perf_counter() - start) / queued_calls

    def notes(_: Any) -> dict[str, float]:
        restore()  # the answer is still to be read from the operands of the timed run
        seconds, moved = queued_seconds(call), case.bytes_moved or 0
        unit = "GFLOP/s" if case.flops else "GB/s"
        figures = {f"queued {unit}": (case.flops or moved) / seconds / 1e9}
        if case.beside_copy:
            source, target = operands()[0], upload(values[0])

            def copy() -> Any:
                target[...] = source
                return target

            finish(copy)  # compiles it
            bandwidth = 2 * values[0].nbytes / queued_seconds(copy)
            figures["a copy's GB/s"] = bandwidth / 1e9
            figures["share of a copy's"] = moved / seconds / bandwidth
        return figures

    return Trial(partial(finish, call), answer, notes if queued_calls else None)


def _tiny_calls(count: int, *, with_ops: bool) -> Trial:
    x, places = np.random.default_rng(0).random((8, 8), np.float32), np.arange(8)[::-1]
    pairs: dict[str, tuple[Callable[[], Any], Callable[[], Any]]] = {
        "add": (lambda: np.add(x, x), lambda: ops.add(x, x)),
        "sum": (lambda: np.sum(x, 1), lambda: ops.sum(x, 1)),
        "matmul": (lambda: np.matmul(x, x), lambda: ops.matmul(x, x)),
        "take": (lambda: np.take(x, places, 0), lambda: ops.take(x, places, 0)),
        "softmax": (lambda: plain.softmax(x), lambda: ops.softmax(x)),
        "rms_norm": (lambda: plain.rms_norm(x, x[0]), lambda: ops.rms_norm(x, x[0])),
    }

    def microseconds(call: Callable[[], Any]) -> float:
        return min(timeit.repeat(call, number=count, repeat=3)) / count * 1e6

    def added(_: Any) -> dict[str, float]:
        return {
            f"{name} us": microseconds(ours) - microseconds(numpy)
            for name, (numpy, ours) in pairs.items()
        }

    return Trial(
        lambda: [pair[with_ops]() for pair in pairs.values()],
        lambda results: np.concatenate([result.ravel() for result in results]),
        added if with_ops else None,
    )
