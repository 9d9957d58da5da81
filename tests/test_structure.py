"""The layers of docs/internals/architecture.md, and the rules for shaders."""

import ast
import re
from pathlib import Path

import pytest

import scrygpu
from scrygpu._runtime.shaders import SHADER_FOLDER, kernel_files

PACKAGE = Path(scrygpu.__file__).parent
SOURCES = sorted(PACKAGE.rglob("*.py"))
KERNELS = kernel_files()
# From the bottom up. Every other module is an estimator's, and lies above all of these.
LAYERS = [
    {"_errors", "_config"},
    {"_runtime"},
    {"_kernels", "_precision", "_host"},
    {"_vetting", "_measuring"},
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


def with_includes(path):
    """A template's text with every branch and include, and no comments or other tags."""
    text = re.sub(r"{{.*?}}", "X", path.read_text())
    text = re.sub(
        r'{% include "(.+?)" %}', lambda m: with_includes(next(SHADER_FOLDER.rglob(m[1]))), text
    )
    return re.sub(r"{%.*?%}|//.*", "", text)


def plain_broadcasts(wgsl):
    """List the uses of plain workgroup memory by which only some threads may write it.

    Metal's compiler assumes that a barrier leaves that memory alone. So where one branch stores a
    value, it can move the other branch's load ahead of the barrier.
    """
    declared = dict(re.findall(r"var<workgroup>\s+(\w+)\s*:\s*([^;]+);", wgsl))
    plain = {name: kind for name, kind in declared.items() if "atomic<" not in kind}
    found = [f"{name} is no array" for name, kind in plain.items() if not kind.startswith("array")]
    if not plain:
        return found
    names = "|".join(name.replace("X", r"\w+") for name in plain)
    found += [f"{name} is passed on" for name in re.findall(rf"[(,=]\s*&\s*({names})\b", wgsl)]
    branches = []
    for text, end in re.findall(r"([^{};]*)([{};])", wgsl):
        store = re.match(rf"\s*({names})\[(.*?)\][\w.]*\s*([-+*/%&|^]?=(?!=)|\+\+|--)", text)
        if store and (any(branches) or not re.search(r"\b[a-z]", store[2])):
            found.append(f"{store[1]} is written by some threads")
        if end == "{":
            branches.append(bool(re.match(r"\s*(if|else|switch)\b", text)))
        elif end == "}":
            branches.pop()
    return found


@pytest.mark.parametrize("path", KERNELS, ids=lambda path: path.stem)
def test_no_kernel_broadcasts_through_plain_workgroup_memory(path):
    """Use an atomic, or have every thread store an element of its own."""
    assert not plain_broadcasts(with_includes(path))


@pytest.mark.parametrize(
    ("kind", "body", "is_refused"),
    [
        ("u32", "if i == 0u { x = 1u; } workgroupBarrier(); use(x);", True),
        ("array<u32, 4>", "if i < gap { for (;;) { x[i] += x[i + gap]; } }", True),
        ("array<vec2<u32>, 4>", "if i > 0u { f(); } else { x[at[i]].y = 1u; }", True),
        ("array<u32, 4>", "x[0u] = 1u;", True),
        ("array<u32, 4>", "let all = workgroupUniformLoad(&x[0]);", True),
        ("array<u32, 4>", "if i > 0u { own += x[i - 1u]; } x[i] = own;", False),
        (
            "atomic<u32>",
            "if i == 0u { atomicStore(&x, 1u); } use(workgroupUniformLoad(&x));",
            False,
        ),
    ],
)
def test_broadcasts_are_recognised(kind, body, is_refused):
    assert bool(plain_broadcasts(f"var<workgroup> x: {kind}; fn main() {{ {body} }}")) == is_refused


def test_every_public_name_resolves():
    assert all(getattr(scrygpu, name).__doc__ for name in scrygpu.__all__)
