"""The part of a run that lists the adapters, for people and in a JSON file for the later parts."""

import os
import sys
from pathlib import Path

from benchmarks.files import write_json


def main() -> int:
    # If there is no driver, this makes the Vulkan loader say why.
    os.environ.setdefault("VK_LOADER_DEBUG", "error,warn")
    import scrygpu
    from scrygpu._commands.info import info

    found = [{"name": str(a), "kind": a.kind, "backend": a.backend} for a in scrygpu.devices()]
    write_json(Path(sys.argv[1]), {"adapters": found})
    return info() or int(not found)


if __name__ == "__main__":
    sys.exit(main())
