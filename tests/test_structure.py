"""The layers of docs/internals/architecture.md, and the rules for shaders."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import scrygpu
from scrygpu._compat.registry import ADDED, REGISTRY
from scrygpu._runtime.shaders import SHADER_FOLDER, kernel_files

PACKAGE = Path(scrygpu.__file__).parent
SOURCES = sorted(PACKAGE.rglob("*.py"))
KERNELS = kernel_files()
PUBLIC = {entry.module for entry in (REGISTRY | ADDED).values()}
# From the bottom up.
LAYERS = [
    {"_runtime"},
    {"_kernels"},
    {"_dispatch"},
    {"_algorithms"},
    {"ops"},
    {"_compat", "_notebook"},
    PUBLIC,
    {"accel"},
    {"__init__"},
    {"_commands"},
    {"__main__"},
]
MODULES = {path: path.relative_to(PACKAGE).with_suffix("").parts for path in SOURCES}
FAMILIES = {path.name for path in (PACKAGE / "_algorithms").glob("[a-z]*")} | {"search"}


def layer(name):
    return next(i for i, names in enumerate(LAYERS) if name in names)


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def our_imports(path):
    """The files that a file imports, also inside functions."""
    for root, *rest in imports(path):
        while root == "scrygpu":
            place = PACKAGE.joinpath(*rest)
            found = [f for f in (place.with_suffix(".py"), place / "__init__.py") if f in MODULES]
            if found:
                yield found[0]
                break
            rest.pop()


each_source = pytest.mark.parametrize("path", SOURCES, ids=lambda path: "/".join(MODULES[path]))


@each_source
def test_imports_point_down_and_never_sideways(path):
    own = MODULES[path]
    for other in map(MODULES.get, our_imports(path)):
        assert layer(other[0]) <= layer(own[0]), other
        assert not (own[0] in PUBLIC and other[0] in PUBLIC), other
        if own[0] == other[0] == "_compat" and other[1] in FAMILIES:
            assert own[1] == other[1], other
        if own[0] == "_algorithms" and other[0] == "_dispatch":
            assert other[1] in ("rows", "sparse_rows"), other


def test_imports_have_no_cycles():
    graph = {path: set(our_imports(path)) for path in SOURCES}
    assert len(list(TopologicalSorter(graph).static_order())) == len(SOURCES)


@each_source
def test_libraries_stay_in_their_layers(path):
    own = MODULES[path]
    for root, *rest in imports(path):
        if root in ("wgpu", "numba"):
            assert own[0] == "_runtime"
        elif root == "sklearn":
            assert layer(own[0]) >= layer("_compat")
            # Every other private name is looked up lazily, through PrivateNames.
            is_private = any(re.match("_[a-z]", name) for name in rest)
            assert not is_private or rest[:2] == ["utils", "_param_validation"], rest


@each_source
def test_only_execute_falls_back(path):
    """Above it, a handler of a GPU's fault may only raise."""
    if layer(MODULES[path][0]) > layer("_dispatch") and MODULES[path][0] != "_commands":
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ExceptHandler) and not isinstance(node.body[-1], ast.Raise):
                assert not re.search("DeviceFault|DeviceLost|ShaderError", ast.unparse(node.type))


@pytest.mark.parametrize("family", sorted(FAMILIES))
def test_each_family_runs_a_shader_in_the_quick_tests(family):
    tests = (Path(__file__).parent / family).glob("test_*.py")
    assert any("pytest.mark.quick_gpu" in path.read_text() for path in tests)


def test_no_wgsl_lives_in_python():
    assert not [path for path in SOURCES if "@compute" in path.read_text()]


def test_templates_use_only_includes_loops_and_conditionals():
    text = "".join(path.read_text() for path in SHADER_FOLDER.rglob("*.wgsl"))
    allowed = {"include", "for", "endfor", "if", "elif", "else", "endif"}
    assert set(re.findall(r"{%-? (\w+)", text)) == allowed


def with_includes(path):
    """A template's text with every branch and include, and no comments or other tags."""
    text = re.sub(r"{{.*?}}", "X", path.read_text())
    loaders = (f'{{% include "lib/{file.name}" %}}' for file in SHADER_FOLDER.rglob("tile_load_*"))
    text = text.replace('{% include "lib/tile_load_" ~ x.source ~ ".wgsl" %}', "".join(loaders))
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
