"""Tries a few kernels on an adapter before it is first trusted, and remembers what has failed."""

import contextlib
import functools
import hashlib
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from scrygpu._kernels.arrays.elementwise import elementwise
from scrygpu._kernels.arrays.formula import Formula, evaluate, typed
from scrygpu._kernels.arrays.indexing import scatter_add, scatter_add_numpy
from scrygpu._kernels.families import EVERY_KERNEL, Needs, family_of
from scrygpu._kernels.network_ops.normalize import softmax, softmax_numpy
from scrygpu._kernels.products.matmul import Epilogue, matmul
from scrygpu._runtime import adapters, fork, profile, records
from scrygpu._runtime.adapters import Adapter
from scrygpu._runtime.config import overridden, setting
from scrygpu._runtime.errors import (
    DeviceError,
    FallbackWarning,
    ShaderError,
    StrictFaultError,
    warn,
)
from scrygpu._runtime.gpu import GpuDevice, open_device
from scrygpu._runtime.program import HostArray, Program
from scrygpu._runtime.shaders import SHADER_FOLDER
from scrygpu._runtime.tensor import Tensor

VETTING_VARIANTS = 4
"""How many shaders the brief check compiles, which is nearly all of its time."""


class Failure(NamedTuple):
    reason: str
    rejected: bool = False
    """Whether the driver refused a shader. Otherwise it ran one, and gave wrong numbers."""


Verdict = Mapping[str, Failure]
"""What went wrong on an adapter, by family of kernels."""

PASSED: Verdict = {}
_verdicts: dict[Adapter, Verdict | None] = {}
_on_trial: set[Adapter] = set()
_lock = fork.new_lock()


def verdict(adapter: Adapter) -> Verdict | None:
    """None if the adapter has not been checked."""
    if adapter not in _verdicts:
        _verdicts.setdefault(adapter, _saved_verdict(adapter))
    return _verdicts[adapter]


def remember(adapter: Adapter, failures: Verdict) -> None:
    _verdicts[adapter] = failures
    records.save("check", _identity(adapter), {"failures": dict(failures)})


@contextlib.contextmanager
def on_trial(adapter: Adapter) -> Iterator[None]:
    """Use an adapter whatever its verdict, and hold no rejected shader against it."""
    _on_trial.add(adapter)
    _verdicts[adapter] = PASSED
    try:
        yield
    finally:
        _on_trial.remove(adapter)
        del _verdicts[adapter]


def objection(adapter: Adapter, needs: Needs, *, to_rejected: bool = True) -> str | None:
    """Say so if a job needs a family that has failed on this adapter.

    A rejection cannot pass unnoticed, so it is no reason to refuse a job that may not meet it.
    """
    for family, (reason, rejected) in (verdict(adapter) or PASSED).items():
        meets_it = to_rejected and needs.get(family) if rejected else family in needs
        if meets_it or family == EVERY_KERNEL:
            which = "its" if family == EVERY_KERNEL else f"its {family}"
            return f"{adapter} failed scrygpu's check of {which} kernels ({reason})"
    return None


def warn_of(complaint: str, consequence: str) -> None:
    """Warn of an :func:`objection` once, or under ``strict`` raise."""
    advice = "Update its driver, or run `scrygpu check` for a report."
    if setting("strict"):
        raise StrictFaultError(f"{complaint}, and strict=True is set. {advice}")
    warn(f"{complaint}, {consequence}. {advice}", FallbackWarning)


def hardware() -> list[Adapter]:
    """The adapters that "auto" may use, best first."""
    return [adapter for adapter in adapters.devices() if adapter.kind != "software"]


def open_as_asked(adapter: Adapter, needs: Needs) -> GpuDevice:
    """For an adapter that the user named, which is used even if it has given wrong numbers."""
    gpu = open_vetted(adapter)
    if gpu is None:
        raise DeviceError(f"{objection(adapter, needs)}, so it cannot be used.")
    if complaint := objection(adapter, needs, to_rejected=False):
        warn_of(complaint, "so its results may be wrong")
    return gpu


def open_vetted(adapter: Adapter) -> GpuDevice | None:
    """Open the adapter, and check it if it has no verdict. None if it runs no shader."""
    try:
        gpu = open_device(adapter)
    except ShaderError as error:
        # Opening a device compiles its first shader.
        remember(adapter, {EVERY_KERNEL: Failure(f"no shader runs: {error}", rejected=True)})
        return None
    if verdict(adapter) is None:
        # The check is no part of the user's job, so it is outside their profile and their limit.
        with _lock, profile.paused(), overridden(memory_limit=None), np.errstate(all="ignore"):
            if verdict(adapter) is None:
                remember(adapter, _brief_check(gpu))
    if adapter not in _on_trial:
        gpu.on_rejection = _note_rejection
    return gpu


def rejection(error: ShaderError) -> Verdict:
    return {family_of(error.kernel): Failure(str(error), rejected=True)}


def _note_rejection(adapter: Adapter, error: ShaderError) -> None:
    known = verdict(adapter)
    if known is not None and adapter not in _on_trial and family_of(error.kernel) not in known:
        # Another process may have found more since this one read the record.
        remember(adapter, {**rejection(error), **known, **(_saved_verdict(adapter) or PASSED)})


def _saved_verdict(adapter: Adapter) -> Verdict | None:
    saved = records.load("check", _identity(adapter))
    with contextlib.suppress(AttributeError, KeyError, TypeError):
        return {family: Failure(*failure) for family, failure in saved["failures"].items()}
    return None


def _identity(adapter: Adapter) -> tuple[str, ...]:
    return *adapter.identity, f"shaders {_shaders_digest()}"


@functools.cache
def _shaders_digest() -> str:
    sources = (path.read_bytes() for path in sorted(SHADER_FOLDER.rglob("*.wgsl")))
    return hashlib.sha256(b"".join(sources)).hexdigest()[:16]


def _brief_check(gpu: GpuDevice) -> Verdict:
    """Tiles with barriers, a tree in workgroup memory, extreme values, and atomics with a carry."""
    rng = np.random.default_rng(0)
    a, b = (rng.standard_normal(shape, np.float32) for shape in ((70, 36), (36, 68)))
    # All finite, since WGSL lets a compiler assume that NaN and infinity never occur.
    edges = np.array([-50, -3, -1e-6, 0, 1e-6, 0.5, 50, 88], np.float32)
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
        "normalize": (softmax, [b.reshape(1, -1, 1)], softmax_numpy(b.reshape(1, -1, 1), 1)),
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
    failures: dict[str, Failure] = {}
    for kernel, (record, inputs, expected) in trials.items():
        # A lost or a full device says nothing about its arithmetic, so those errors pass.
        try:
            found = _result(gpu, record, inputs, expected.shape)
        except ShaderError as error:
            failures |= rejection(error)
            continue
        if not np.allclose(found, expected, 1e-4, 1e-5 * (kernel != "normalize")):
            failures[family_of(kernel)] = Failure(f"{kernel} gives wrong numbers")
    return failures


def _result(
    gpu: GpuDevice, record: Callable[..., None], inputs: list[HostArray], shape: tuple[int, ...]
) -> Any:
    tensors: list[Tensor] = [*map(gpu.put, inputs), gpu.empty(shape)]
    program = Program(gpu)
    record(program, *tensors)
    program.run()
    return gpu.read(tensors[-1])[0]
