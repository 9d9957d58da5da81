"""Imports wgpu, sparing cffi most of the parsing that it would do for it.

cffi has no public way to do so. This uses its parser's ``_parse`` and ``_declarations``.
"""

import copy
import functools
import importlib
import re
import types
from typing import Any

# A fifth of wgpu's header gives each function a pointer type, which nothing in it or wgpu-py uses.
_UNUSED_TYPEDEFS = re.compile(r"^typedef .*\(\*WGPUProc\w+\).*\n", re.MULTILINE)


@functools.cache
def load_wgpu() -> Any:
    """Return the ``wgpu`` module, with its native library loaded."""
    parser_class = importlib.import_module("cffi.cparser").Parser
    parse = parser_class._parse

    def parse_less(parser: Any, source: str) -> Any:
        """cffi puts every typedef that it knows before each type's name. Only those named count."""
        named = {f"typedef {word}" for word in re.findall(r"\w+", source)}
        narrowed = copy.copy(parser)
        narrowed._declarations = named & parser._declarations.keys()
        return parse(narrowed, _UNUSED_TYPEDEFS.sub("", source))

    # wgpu makes its parser and reads the header while it is imported.
    parser_class._parse = parse_less
    try:
        parser = importlib.import_module("wgpu.backends.wgpu_native").ffi._parser
    finally:
        parser_class._parse = parse
    parser._parse = types.MethodType(parse_less, parser)
    return importlib.import_module("wgpu")
