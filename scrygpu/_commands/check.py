"""`scrygpu check`: every kernel against its NumPy form, as a report to paste into a bug."""

import math
import warnings
from typing import Any

import numpy as np

from scrygpu._commands.check_cases import Case, cases
from scrygpu._commands.info import print_adapter, print_versions
from scrygpu._config import overridden
from scrygpu._runtime.adapters import find_adapter
from scrygpu._runtime.gpu import is_open, open_device
from scrygpu._runtime.profile import profile
from scrygpu._runtime.shaders import SHADER_FOLDER
from scrygpu._vetting import PASSED, assume_sound, remember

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
    failed, compiled, all_cases = [], set(), list(cases())
    with assume_sound(adapter), overridden(strict=True, memory_limit=None):
        for case in all_cases:
            # The name comes first, so that a report which a driver cuts off shows where.
            print(f"{case.name:<36}", end="", flush=True)
            passed, remark = _outcome(case, f"gpu:{adapter.index}")
            print(f"{'ok' if passed else 'FAILED':<8}{remark}", flush=True)
            failed += [] if passed else [case.name]
            if is_open(adapter):
                compiled |= open_device(adapter).driver.compiled_names
    kernels = {path.stem for path in SHADER_FOLDER.glob("*.wgsl")}
    print(f"\n{len(all_cases) - len(failed)} of {len(all_cases)} checks passed.", end=" ")
    print(f"They ran {len(compiled & kernels)} of the {len(kernels)} kernels.")
    remember(adapter, f"{failed[0]} fails in `scrygpu check`" if failed else PASSED)
    if failed:
        print('device="auto" will leave this adapter out until it passes, or its driver changes.')
    return int(bool(failed))


def _outcome(case: Case, device: str) -> tuple[bool, str]:
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        expected = _as_arrays(case.run("cpu"))
        try:
            with profile() as counted:
                found = _as_arrays(case.run(device))
        except Exception as error:
            return False, f"{type(error).__name__}: {' '.join(str(error).split())[:400]}"
        if not counted.dispatches:
            return False, "no shader ran"
        pairs = zip(found, expected, strict=True)
        worst = max(_error(*pair, elementwise=case.elementwise) for pair in pairs)
    return worst <= case.tolerance, f"error {worst:.1e}, allowed {case.tolerance:.0e}"


def _as_arrays(results: Any) -> list[Any]:
    return [np.asarray(x, float) for x in (results if isinstance(results, tuple) else [results])]


def _error(found: Any, expected: Any, *, elementwise: bool) -> float:
    """The largest difference, beside its own expected value or else the largest one."""
    finite = np.isfinite(expected)
    if found.shape != expected.shape or not np.isfinite(found[finite]).all():
        return math.inf
    if not np.array_equal(found[~finite], expected[~finite], equal_nan=True):
        return math.inf
    sizes = np.abs(expected[finite])
    scale = np.maximum(sizes if elementwise else sizes.max(initial=0), 1e-30)
    return float((np.abs(found[finite] - expected[finite]) / scale).max(initial=0))
