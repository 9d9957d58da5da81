"""A pytest plugin that hands our estimators to one of scikit-learn's test modules.

Only that module's imports are redirected, so scikit-learn itself and our subclasses of it go on
seeing the real classes. The outcome of every case goes to a JSON file.
"""

import builtins
import importlib
import json
import sys
from pathlib import Path

import pytest
from threadpoolctl import threadpool_limits

import scrygpu
from scrygpu._compat.registry import REGISTRY


class StandIn:
    """Passes for a module, but gives out replacements for some of its attributes."""

    def __init__(self, module, replacements):
        vars(self).update(replacements, __wrapped__=module)

    def __getattr__(self, name):
        return getattr(self.__wrapped__, name)

    def __setattr__(self, name, value):
        setattr(self.__wrapped__, name, value)


def redirect_imports(test_module, names):
    """Make ``test_module`` get our class for each of these names in the registry."""
    packages = {}
    for name in names:
        packages.setdefault(REGISTRY[name].module, {})[name] = REGISTRY[name].ours
    stand_ins = {
        package: StandIn(importlib.import_module(f"sklearn.{package}"), replacements)
        for package, replacements in packages.items()
    }
    everything = [StandIn(sys.modules["sklearn"], stand_ins), *stand_ins.values()]
    # The silhouettes' tests import them from this subpackage.
    everything.append(
        StandIn(importlib.import_module("sklearn.metrics.cluster"), packages.get("metrics", {}))
    )
    by_module = {stand_in.__wrapped__: stand_in for stand_in in everything}
    real_import = builtins.__import__

    def redirected(name, globals=None, locals=None, fromlist=(), level=0):
        module = real_import(name, globals, locals, fromlist, level)
        if globals and globals.get("__name__") == test_module:
            return by_module.get(module, module)
        return module

    builtins.__import__ = redirected


class Recorder:
    def __init__(self, path):
        self.path, self.cases = path, {}

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item):
        case = self.cases[item.name] = {"outcome": "passed", "error": ""}
        self.current = case
        with scrygpu.profile() as p:
            result = yield
        case.update(fitted=bool(p.decisions), dispatched=p.dispatches > 0)
        return result

    def pytest_runtest_logreport(self, report):
        # scikit-learn's own expected failures are reported as skipped.
        if not report.passed and self.current["outcome"] != "failed":
            self.current.update(outcome=report.outcome, error=report.longreprtext)

    def pytest_sessionfinish(self):
        self.path.write_text(json.dumps(self.cases))


def pytest_addoption(parser):
    parser.addoption("--swap-in", help="the test module")
    parser.addoption("--swap", action="append", help="a name in the registry, such as KMeans")
    parser.addoption("--outcomes", type=Path, help="the JSON file to write")


def pytest_sessionstart(session):
    options = session.config.option
    threadpool_limits(1)  # scikit-learn's conftest has just claimed every core
    redirect_imports(options.swap_in, options.swap)
    session.config.pluginmanager.register(Recorder(options.outcomes))
