"""The variables that put a pack to use, and keep every cache inside the run's own folder."""

import ctypes
import os
import shutil
from pathlib import Path

from benchmarks.offline import LIBRARIES, ROOT

SITE = "site-packages"
# Where cloud images mount NVIDIA's driver. The loaders do not look there by themselves.
NVIDIA = Path("/usr/local/nvidia")
_MANIFESTS = {
    "VK_DRIVER_FILES": "share/vulkan/icd.d/nvidia_icd.json",
    "VK_ICD_FILENAMES": "share/vulkan/icd.d/nvidia_icd.json",  # older loaders' name for it
    "__EGL_VENDOR_LIBRARY_FILENAMES": "share/glvnd/egl_vendor.d/10_nvidia.json",
}
_CACHES = (
    "CUDA_CACHE_PATH",
    "JOBLIB_TEMP_FOLDER",
    "PYTHONPYCACHEPREFIX",
    "SCRYGPU_CACHE_DIR",
    "TMPDIR",
    "XDG_CACHE_HOME",
    "XDG_RUNTIME_DIR",  # without it, some builds of Mesa make a folder in /tmp
    "__GL_SHADER_DISK_CACHE_PATH",
)
_UNWANTED = ("CI", "PYTEST_ADDOPTS", "PYTHONDONTWRITEBYTECODE", "SCRYGPU_", "PIP_")


def make_environment(pack: Path, work: Path) -> dict[str, str]:
    variables = {
        name: value
        for name, value in os.environ.items()
        if not any(name.startswith(x) if x.endswith("_") else name == x for x in _UNWANTED)
    }
    for name in _CACHES:
        (folder := work / "caches" / name.strip("_").lower()).mkdir(0o700, parents=True)
        variables[name] = str(folder)
    lend_missing_libraries(pack / LIBRARIES, work / LIBRARIES)
    return variables | {
        "LD_LIBRARY_PATH": _joined(variables.get("LD_LIBRARY_PATH"), work / LIBRARIES),
        "PYTHONPATH": _joined(ROOT, work / SITE, variables.get("PYTHONPATH")),
        "PYTHONUNBUFFERED": "1",
        "PYTHONFAULTHANDLER": "1",
        # The machine's own plugins may not suit the pack's pytest.
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }


def lend_missing_libraries(packed: Path, folder: Path) -> None:
    """The machine's own libraries suit its driver, so the pack's must not hide them."""
    folder.mkdir()
    for library in packed.glob("*"):
        try:
            ctypes.CDLL(library.name)
        except OSError:
            shutil.copyfile(library, folder / library.name)


def naming_nvidia(variables: dict[str, str]) -> dict[str, str] | None:
    """The variables with NVIDIA's mounted driver named outright, or None if there is none."""
    found = {name: str(NVIDIA / file) for name, file in _MANIFESTS.items()}
    found = {name: path for name, path in found.items() if Path(path).is_file()}
    libraries = _joined(variables["LD_LIBRARY_PATH"], NVIDIA / "lib64", NVIDIA / "lib")
    return variables | found | {"LD_LIBRARY_PATH": libraries} if found else None


def _joined(*folders: Path | str | None) -> str:
    return os.pathsep.join(str(folder) for folder in folders if folder)
