"""Measures a GPU machine that has no network: scripts/gpu-pack, and then scripts/gpu-run there.

Both start before anything is installed, so these modules import only the standard library.
"""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
DEFAULT_PACK = ROOT / "build" / "gpu-pack"
# What a pack holds.
WHEELS, LIBRARIES, FASHION_MNIST, CONTENTS = "wheels", "lib", "fashion-mnist", "contents.json"
