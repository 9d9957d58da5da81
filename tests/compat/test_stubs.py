"""The stubs follow the registry. `python scripts/stubs.py` writes them again."""

import ast
import inspect
from pathlib import Path

import pytest

import scrygpu
from scrygpu._compat.registry import REGISTRY

PACKAGE = Path(scrygpu.__file__).parent


def named(nodes, name):
    (found,) = (node for node in nodes if getattr(node, "name", None) == name)
    return found


@pytest.mark.parametrize("entry", REGISTRY.values(), ids=REGISTRY)
def test_a_stub_has_what_scrygpu_adds(entry):
    stub = named(ast.parse((PACKAGE / f"{entry.module}.pyi").read_text()).body, entry.name)
    added = ["device"] if entry.threshold else []
    if inspect.isclass(entry.ours):
        stub, added = named(stub.body, "__init__"), entry.ours._added_parameters
    assert {argument.arg for argument in stub.args.kwonlyargs} >= set(added)


def test_the_packages_stub_has_every_export():
    *_, exports = ast.parse((PACKAGE / "__init__.pyi").read_text()).body
    assert sorted(ast.literal_eval(exports.value)) == sorted(scrygpu.__all__)
