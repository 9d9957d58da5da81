"""Renders the WGSL templates, and reads from each what it expects to be given."""

import functools
import re
import struct
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import jinja2

_PACKAGE = Path(__file__).resolve().parent.parent
_INSTALLED = _PACKAGE / "_shaders"
SHADER_FOLDER = _INSTALLED if _INSTALLED.is_dir() else _PACKAGE.parent / "shaders"

_STORAGE = re.compile(r"@binding\((\d+)\) var<storage, (read|read_write)> (\w+):")
_PARAMS = re.compile(r"struct Params \{(.*?)\}", re.DOTALL)
_FIELD = re.compile(r"^\s*(\w+): (\w+),", re.MULTILINE)
# Each type's layout in a uniform buffer. The last three are declared in lib/common.wgsl.
_FORMATS = {"u32": "I", "i32": "i", "f32": "f", "View": "4I", "Axes": "8I", "Words": "256I"}
_VECTORS = frozenset({"View", "Axes", "Words"})


@dataclass(frozen=True)
class Binding:
    number: int
    name: str
    writable: bool


@dataclass(frozen=True, eq=False)
class Shader:
    """One variant of a kernel. Its ``Params`` struct is the uniform at binding 0."""

    name: str
    source: str
    bindings: tuple[Binding, ...]
    fields: tuple[tuple[str, str], ...]

    @property
    def source_with_stored_params(self) -> str:
        return self.source.replace("var<uniform>", "var<storage, read>")

    def pack(self, values: Mapping[str, Any]) -> bytes:
        """Lay ``values`` out as the shader's ``Params``."""
        flat = []
        for name, kind in self.fields:
            if kind in _VECTORS:
                # Negative strides wrap, as the shader's index arithmetic does.
                flat += [value % 2**32 for value in values[name]]
            else:
                flat.append(values[name])
        return self._layout.pack(*flat)

    @functools.cached_property
    def _layout(self) -> struct.Struct:
        layout = "<"
        for _, kind in self.fields:
            layout += "x" * (-struct.calcsize(layout) % 16) * (kind in _VECTORS) + _FORMATS[kind]
        return struct.Struct(layout + "x" * (-struct.calcsize(layout) % 16))


@functools.cache
def shader(name: str, **variant: Hashable) -> Shader:
    """Render ``shaders/<family>/<name>.wgsl``. A variant chooses code, and never a size."""
    return _parse(name, _templates().get_template(f"{name}.wgsl").render(variant))


@functools.cache
def _parse(name: str, source: str) -> Shader:
    """Cached, so that variants with equal text are one object and share a pipeline."""
    (params,) = _PARAMS.findall(source)
    bindings = (
        Binding(int(number), variable, access == "read_write")
        for number, access, variable in _STORAGE.findall(source)
    )
    return Shader(name, source, tuple(bindings), tuple(_FIELD.findall(params)))


def kernel_files() -> list[Path]:
    """Every kernel's template. Names are unique across the families' folders."""
    return [path for folder in _folders() for path in sorted(folder.glob("*.wgsl"))]


def _folders() -> list[Path]:
    """Each of these may have a lib/ of pieces, which any kernel can include."""
    families = (path for path in sorted(SHADER_FOLDER.iterdir()) if path.name != "lib")
    return [SHADER_FOLDER, *filter(Path.is_dir, families)]


@functools.cache
def _templates() -> "jinja2.Environment":
    import jinja2

    return jinja2.Environment(
        loader=jinja2.FileSystemLoader(_folders()),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
    )
