"""Host loops that Numba compiles, and what it costs to load them.

A family keeps them in ``_algorithms/<family>/*loops.py``, where `scrygpu tune` finds them.
Importing such a module imports Numba and compiles or loads its loops, so only a route that has
counted :data:`LOAD_SECONDS` does so.
"""

import importlib
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])

LOAD_SECONDS = 0.7
"""To import Numba and read loops from its cache. Jobs count it even if that has happened, so that
their route does not depend on what ran before."""


def why_unavailable() -> str | None:
    """Import Numba, and give the reason if that fails."""
    try:
        importlib.import_module("numba")
    except (ImportError, OSError) as error:  # the second is from LLVM's library
        return f"Numba cannot be imported ({error}); reinstall it with pip"
    return None


def compiled(signature: str, includes: Iterable[Path] = ()) -> Callable[[Function], Function]:
    """Compile a loop for these types. It releases the GIL, and divides by zero as NumPy does.

    ``includes`` are the other files that hold parts of it. Numba's cache watches only the loop's
    own file, so their checksum joins the name under which it is kept.
    """

    def decorate(loop: Function) -> Function:
        if sources := b"".join(path.read_bytes() for path in sorted(includes)):
            loop.__qualname__ += f"_{zlib.crc32(sources):08x}"
        numba, options = importlib.import_module("numba"), {"nogil": True, "error_model": "numpy"}
        try:
            return cast(Function, numba.njit(signature, cache=True, **options)(loop))
        except Exception:
            # The cache is unwritable or damaged. An error in the loop itself is raised again.
            return cast(Function, numba.njit(signature, **options)(loop))

    return decorate
