"""Tries a few kernels on an adapter before it is first trusted, and remembers the verdict."""

import contextlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from scrygpu._config import overridden, setting
from scrygpu._errors import DeviceError, FallbackWarning, warn
from scrygpu._kernels.elementwise import elementwise
from scrygpu._kernels.formula import Formula, evaluate, typed
from scrygpu._kernels.indexing import scatter_add, scatter_add_numpy
from scrygpu._kernels.matmul import Epilogue, matmul
from scrygpu._kernels.normalize import softmax, softmax_numpy
from scrygpu._runtime import adapters, fork, profile, records
from scrygpu._runtime.adapters import Adapter
from scrygpu._runtime.gpu import GpuDevice, open_device
from scrygpu._runtime.program import HostArray, Program
from scrygpu._runtime.tensor import Tensor

VETTING_SECONDS = 1.0
"""What placement allows for the check, while an adapter has no verdict."""

PASSED = ""
_verdicts: dict[Adapter, str | None] = {}
_warned: set[tuple[Adapter, str]] = set()
_lock = fork.new_lock()


def verdict(adapter: Adapter) -> str | None:
    """What went wrong on this adapter, "" if nothing did, or None if it has not been checked."""
    if adapter not in _verdicts:
        found = records.load("check", adapter.identity).get("failure")
        _verdicts.setdefault(adapter, found if isinstance(found, str) else None)
    return _verdicts[adapter]


def remember(adapter: Adapter, failure: str) -> None:
    _verdicts[adapter] = failure
    records.save("check", adapter.identity, {"failure": failure})


@contextlib.contextmanager
def assume_sound(adapter: Adapter) -> Iterator[None]:
    """Let the full check use an adapter whatever its verdict."""
    _verdicts[adapter] = PASSED
    try:
        yield
    finally:
        del _verdicts[adapter]


def candidates() -> Iterator[Adapter]:
    """The hardware adapters that "auto" may use, best first."""
    for adapter in adapters.devices():
        if adapter.kind != "software" and verdict(adapter):
            _warn_once(adapter, 'so device="auto" leaves it out')
        elif adapter.kind != "software":
            yield adapter


def open_if_sound(adapter: Adapter) -> GpuDevice | None:
    """For "auto": open the adapter, unless it fails its check."""
    gpu = _opened_and_vetted(adapter)
    if verdict(adapter):
        _warn_once(adapter, 'so device="auto" leaves it out')
        return None
    return gpu


def open_as_asked(adapter: Adapter) -> GpuDevice:
    """For an adapter that the user named, which is used even if it fails its check."""
    gpu = _opened_and_vetted(adapter)
    if gpu is None:
        raise DeviceError(_complaint(adapter, "so it cannot be used"))
    if verdict(adapter):
        if setting("strict"):
            raise DeviceError(_complaint(adapter, "and strict=True is set"))
        _warn_once(adapter, "so its results may be wrong")
    return gpu


def _opened_and_vetted(adapter: Adapter) -> GpuDevice | None:
    try:
        gpu = open_device(adapter)
    except DeviceError:
        raise
    except adapters.driver_error() as error:
        # Opening a device compiles its first shader.
        remember(adapter, f"no shader runs: {_in_brief(error)}")
        return None
    if verdict(adapter) is None:
        # The check is no part of the user's job, so it is outside their profile and their limit.
        with _lock, profile.paused(), overridden(memory_limit=None), np.errstate(all="ignore"):
            if verdict(adapter) is None:
                remember(adapter, _first_failure(gpu))
    return gpu


def _in_brief(error: Exception) -> str:
    return " ".join(str(error).split())[:200]


def _complaint(adapter: Adapter, consequence: str) -> str:
    return (
        f"{adapter} failed scrygpu's check of its kernels ({verdict(adapter)}), {consequence}. "
        "Update its driver, or run `scrygpu check` for a report."
    )


def _warn_once(adapter: Adapter, consequence: str) -> None:
    if (adapter, consequence) not in _warned:
        _warned.add((adapter, consequence))
        warn(_complaint(adapter, consequence), FallbackWarning)


def _first_failure(gpu: GpuDevice) -> str:
    """Tiles with barriers, a tree in workgroup memory, special values, and atomics with a carry."""
    rng = np.random.default_rng(0)
    a, b = (rng.standard_normal(shape, np.float32) for shape in ((70, 37), (37, 67)))
    edges = np.array([np.nan, np.inf, -np.inf, 0, 1e-6, -3, 50, 88], np.float32)
    places = rng.integers(5, size=len(a))
    formula = Formula(
        (("tanh", (0,)), ("exp", (0,)), ("multiply", (1, 2)), ("maximum", (3, 0))), (4,)
    )
    trials: dict[str, tuple[Callable[..., None], list[HostArray], HostArray]] = {
        "matmul": (
            lambda p, x, y, out: matmul(p, x, y, out, Epilogue(activation="relu")),
            [a[None], b[None]],
            np.maximum(a.astype(float) @ b, 0)[None],
        ),
        "softmax": (softmax, [b.reshape(1, -1, 1)], softmax_numpy(b.reshape(1, -1, 1), 1)),
        "elementwise": (
            lambda p, x, out: elementwise(p, formula, typed(formula, ("float32",)), [x], [out]),
            [edges],
            evaluate(formula, [edges.astype(float)])[0],
        ),
        "scatter_add": (
            partial(scatter_add, first_row=0, length=5),
            [a, places],
            scatter_add_numpy(a, places, 5),
        ),
    }
    for name, (record, inputs, expected) in trials.items():
        try:
            found = _result(gpu, record, inputs, expected.shape)
        except DeviceError:
            raise  # a lost or a full device says nothing about its arithmetic
        except gpu.driver.errors as error:
            return f"{name} does not run: {_in_brief(error)}"
        if not np.allclose(found, expected, 1e-4, 1e-5 * (name != "softmax"), equal_nan=True):
            return f"{name} gives wrong numbers"
    return PASSED


def _result(
    gpu: GpuDevice, record: Callable[..., None], inputs: list[HostArray], shape: tuple[int, ...]
) -> Any:
    tensors: list[Tensor] = [*map(gpu.put, inputs), gpu.empty(shape)]
    program = Program(gpu)
    record(program, *tensors)
    program.run()
    return gpu.read(tensors[-1])[0]
