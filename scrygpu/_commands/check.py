"""`scrygpu check`: every kernel against its NumPy form, as a report to paste into a bug."""

import math
import warnings
from collections import Counter
from typing import Any

import numpy as np

from scrygpu._commands.check_cases import Case, cases
from scrygpu._commands.info import family_label, print_adapter, print_versions
from scrygpu._dispatch.vetting import Failure, Verdict, on_trial, rejection, remember
from scrygpu._kernels.families import most_specific_family
from scrygpu._runtime.adapters import Adapter, find_adapter
from scrygpu._runtime.config import overridden
from scrygpu._runtime.errors import DeviceFaultError, ShaderError, StrictFaultError
from scrygpu._runtime.gpu import open_device
from scrygpu._runtime.profile import profile
from scrygpu._runtime.shaders import Shader, kernel_files

_LIMITS = (
    "max-buffer-size",
    "max-compute-workgroup-storage-size",
    "max-storage-buffers-per-shader-stage",
)


def check(device: str) -> int:
    """Return 1 if any case fails. The verdict replaces that of the brief check on first use."""
    print_versions()
    adapter = find_adapter(device)
    print_adapter(adapter)
    print("       " + ", ".join(f"{name} {adapter.limits[name]:,}" for name in _LIMITS), end="\n\n")
    failed, ran, all_cases = 0, {"mark_finished"}, list(cases())
    failures: dict[str, Failure] = {}
    with on_trial(adapter), overridden(strict=True, memory_limit=None):
        for case in all_cases:
            # The name comes first, so that a report which a driver cuts off shows where.
            print(f"{case.name:<36}", end="", flush=True)
            own, remark = _outcome(case, adapter, ran)
            word = "NOT RUN" if own is None else "FAILED" if own else "ok"
            print(f"{word:<8}{remark}", flush=True)
            failed += word != "ok"
            for family, failure in (own or {}).items():
                # Wrong numbers outrank a rejection, which no job could miss.
                if family not in failures or failure.rejected < failures[family].rejected:
                    failures[family] = failure
    kernels = {path.stem for path in kernel_files()}
    print(f"\n{len(all_cases) - failed} of {len(all_cases)} checks passed.", end=" ")
    print(f"They ran {len(ran & kernels)} of the {len(kernels)} kernels.")
    remember(adapter, failures)
    if failures:
        print(f"Barred until they pass, or the driver changes: {_listed(failures)}.")
        print('device="auto" will send the jobs that need them elsewhere.')
    return int(bool(failed))


def _listed(failures: Verdict) -> str:
    return ", ".join(map(family_label, failures))


def _outcome(case: Case, adapter: Adapter, ran: set[str]) -> tuple[Verdict | None, str]:
    """Return what the case holds against the adapter, and a remark. Adds its kernels to ``ran``.

    A full or a lost device says nothing about its arithmetic, and gives None.
    """
    rejections: list[ShaderError] = []
    gave_up = False
    binds, before = Counter[Shader](), Counter[Shader]()
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        expected = _as_arrays(case.run("cpu"))
        try:
            gpu = open_device(adapter)
            gpu.on_rejection = lambda _, error: rejections.append(error)
            binds, before = gpu.binds, gpu.binds.copy()
            with profile() as counted:
                found = _as_arrays(case.run(f"gpu:{adapter.index}"))
        except Exception as error:
            rejections += [error] if isinstance(error, ShaderError) else []
            gave_up = isinstance(error, DeviceFaultError | StrictFaultError)
            passed, remark = False, f"{type(error).__name__}: {' '.join(str(error).split())[:400]}"
        else:
            passed, remark = _compared(case, found, expected)
            passed, remark = (passed, remark) if counted.dispatches else (False, "no shader ran")
    kernels = {code.name for code in binds - before}
    ran |= kernels
    if rejections:
        return rejection(rejections[0]), remark
    if gave_up or not kernels:
        return None, remark
    failure = Failure(f"{case.name} fails in `scrygpu check`")
    return {} if passed else {most_specific_family(kernels): failure}, remark


def _as_arrays(results: Any) -> list[Any]:
    return [np.asarray(x, float) for x in (results if isinstance(results, tuple) else [results])]


def _compared(case: Case, found: list[Any], expected: list[Any]) -> tuple[bool, str]:
    """WGSL lets a compiler assume that NaN and infinity never occur, so they earn only a note."""
    worst, special = 0.0, 0
    for own, right in zip(found, expected, strict=True):
        if own.shape != right.shape:
            return False, f"shape {own.shape}, expected {right.shape}"
        ordinary = np.isfinite(right) & case.finite_inputs
        worst = max(worst, _error(own[ordinary], right[ordinary], elementwise=case.elementwise))
        alike = np.isclose(own, right, case.tolerance, 1e-30, equal_nan=True)
        special += int((~alike & ~ordinary).sum())
    note = f"; note: {special} values differ at NaN or infinity" if special else ""
    return worst <= case.tolerance, f"error {worst:.1e}, allowed {case.tolerance:.0e}{note}"


def _error(found: Any, expected: Any, *, elementwise: bool) -> float:
    """The largest difference, beside its own expected value or else the largest one."""
    if not np.isfinite(found).all():
        return math.inf
    sizes = np.abs(expected)
    scale = np.maximum(sizes if elementwise else sizes.max(initial=0), 1e-30)
    return float((np.abs(found - expected) / scale).max(initial=0))
