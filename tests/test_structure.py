"""The layers of docs/internals/architecture.md, and the rules for shaders."""

import ast
import re
from pathlib import Path

import pytest

import scrygpu
from scrygpu._runtime.shaders import SHADER_FOLDER

PACKAGE = Path(scrygpu.__file__).parent
SOURCES = sorted(PACKAGE.rglob("*.py"))
# From the bottom up. Every other module is an estimator's, and lies above all of these.
LAYERS = [
    {"_errors", "_config"},
    {"_runtime"},
    {"_kernels", "_precision", "_host"},
    {"_vetting"},
    {"_placement"},
    {"_distances", "_linalg"},
    {"ops"},
]


def layer(module):
    return next((i for i, names in enumerate(LAYERS) if module in names), len(LAYERS))


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


@pytest.mark.parametrize("path", SOURCES, ids=lambda path: str(path.relative_to(PACKAGE)))
def test_imports_point_down(path):
    own = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
    for root, *rest in imports(path):
        if root == "scrygpu" and not rest:
            assert layer(own) == len(LAYERS)
        elif root == "scrygpu":
            assert layer(rest[0]) <= layer(own), rest
        elif root == "wgpu":
            assert own == "_runtime"
        elif root == "sklearn":
            assert layer(own) == len(LAYERS)
            assert own == "_sklearn" or not any(re.match("_[a-z]", name) for name in rest), rest


def test_no_wgsl_lives_in_python():
    assert not [path for path in SOURCES if "@compute" in path.read_text()]


def test_templates_use_only_includes_loops_and_conditionals():
    text = "".join(path.read_text() for path in SHADER_FOLDER.rglob("*.wgsl"))
    allowed = {"include", "for", "endfor", "if", "elif", "else", "endif"}
    assert set(re.findall(r"{%-? (\w+)", text)) == allowed


def test_every_public_name_resolves():
    assert all(getattr(scrygpu, name).__doc__ for name in scrygpu.__all__)
