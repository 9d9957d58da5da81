"""Runs a test module of the installed scikit-learn on our estimators, and judges the result."""

import importlib.util
import json
import os
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import sklearn

from scrygpu._compat.registry import REGISTRY


class Expected(NamedTuple):
    """Why a case fails, some words of its error, and the devices on which it does."""

    reason: str
    error: str
    devices: tuple[str, ...] = ("cpu", "gpu")


@dataclass(frozen=True)
class Suite:
    module: str
    least_share: float
    """Of the cases that fit one of our estimators, how many must pass."""
    failures: dict[str, Expected] = field(default_factory=dict)
    """By the name of a case, or of a function for all of its cases."""
    slow_on: tuple[str, ...] = ("cpu", "gpu")
    also_swap: tuple[str, ...] = ()
    """Estimators from other packages than the module's own."""
    sample_on_gpu: str = ""
    """A ``-k`` expression, where all the cases would take a software driver too long."""

    @property
    def swap(self):
        """The names that the module gets ours for: all that the registry has in its package."""
        package = self.module.split(".")[1]
        return [*(e.name for e in REGISTRY.values() if e.module == package), *self.also_swap]


class Case(NamedTuple):
    name: str
    outcome: str
    """"passed", "failed" or "skipped"."""
    error: str
    fitted: bool
    """Whether one of our estimators got as far as choosing a device."""
    dispatched: bool


def run(module, swap, device, folder, sample="", *, sample_grids=False):
    """Run the module in a pytest of its own, where scikit-learn's skips break no rule of ours."""
    outcomes, root = folder / "outcomes.json", Path(sklearn.__file__).parent
    (folder / "pytest.ini").write_text("[pytest]\n")
    command = [sys.executable, "-m", "pytest", importlib.util.find_spec(module).origin]
    command += ["-c", "pytest.ini", f"--confcutdir={root}", f"--basetemp={folder / 'tmp'}"]
    command += ["-q", "--tb=short", "-p", "no:cacheprovider", "-p", "upstream_plugin"]
    command += [f"--swap-in={module}", f"--outcomes={outcomes}", *(f"--swap={n}" for n in swap)]
    command += ["-k", sample, *["-p", "sampling_plugin", "--sample-grids"] * sample_grids]
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    search_path = filter(None, [*map(str, Path(__file__).parents[:2]), env.get("PYTHONPATH")])
    env |= {
        "PYTHONPATH": os.pathsep.join(search_path),
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "SCRYGPU_DEVICE": device,
        "SKLEARN_RUN_FLOAT32_TESTS": "1",
        "SKLEARN_SKIP_NETWORK_TESTS": "1",
    }
    done = subprocess.run(
        command, cwd=folder, env=env, capture_output=True, text=True, timeout=1200, check=False
    )
    # Status 1 means failed cases. Any other means a crash, or that nothing was collected.
    assert done.returncode in (0, 1), f"status {done.returncode}\n{done.stdout}\n{done.stderr}"
    assert outcomes.exists(), f"{done.stdout}\n{done.stderr}"
    return [Case(name, **case) for name, case in json.loads(outcomes.read_text()).items()]


def counts(cases):
    fitted = [case for case in cases if case.fitted and case.outcome != "skipped"]
    return {
        "cases": len(cases),
        "skipped by scikit-learn": sum(case.outcome == "skipped" for case in cases),
        "fitted ours": len(fitted),
        "of those passed": sum(case.outcome == "passed" for case in fitted),
        "of those dispatched shaders": sum(case.dispatched for case in fitted),
    }


def complaints(suite, device, cases, *, is_sample=False):
    """Return every way in which the cases differ from what the suite expects.

    A sample may lack a listed case, and its share of passes is not the module's.
    """
    listed = {name: known for name, known in suite.failures.items() if device in known.devices}
    found, seen = [], set()
    for case in cases:
        key = case.name if case.name in listed else case.name.partition("[")[0]
        known = listed.get(key)
        seen.add(key)
        if case.outcome == "failed" and not (known and known.error in case.error):
            found.append(f"{case.name} failed in a way that is not listed:\n{case.error}")
        elif case.outcome == "passed" and known:
            found.append(f"{case.name} passed, but is listed as failing: {known.reason}")
    missing = set() if is_sample else listed.keys() - seen
    found += [f"{name} is listed as failing, but does not exist" for name in missing]

    *_, fitted, passed, dispatched = counts(cases).values()
    if not fitted:
        found.append("No case fitted one of our estimators")
    elif passed < suite.least_share * fitted and not is_sample:
        found.append(f"Only {passed} of {fitted} cases passed, under {suite.least_share:.0%}")
    if (dispatched > 0) != (device == "gpu"):
        found.append(f"{dispatched} cases dispatched shaders with device={device!r}")
    return found
