"""Two pytest options that show whether the shaders would run on other drivers."""

import hashlib
from dataclasses import replace
from pathlib import Path

import pytest

from scrygpu._runtime import adapters, shaders

DEFAULT_LIMITS = {
    "max-bind-groups": 4,
    "max-bindings-per-bind-group": 1000,
    "max-buffer-size": 2**28,
    "max-compute-invocations-per-workgroup": 256,
    "max-compute-workgroup-size-x": 256,
    "max-compute-workgroup-size-y": 256,
    "max-compute-workgroup-size-z": 64,
    "max-compute-workgroup-storage-size": 2**14,
    "max-compute-workgroups-per-dimension": 65535,
    "max-immediate-size": 0,
    "max-storage-buffer-binding-size": 2**27,
    "max-storage-buffers-per-shader-stage": 8,
    "max-uniform-buffer-binding-size": 2**16,
    "max-uniform-buffers-per-shader-stage": 12,
    "min-storage-buffer-offset-alignment": 256,
    "min-uniform-buffer-offset-alignment": 256,
}
"""What WebGPU promises a compute shader on every adapter."""


def pytest_addoption(parser):
    parser.addoption(
        "--default-limits",
        action="store_true",
        help="hold the native adapter to WebGPU's default limits, and run only the tests on it",
    )
    parser.addoption(
        "--dump-shaders",
        type=Path,
        metavar="FOLDER",
        help="write every shader variant that the tests render there, for scripts/dawn",
    )


def pytest_configure(config):
    patches = pytest.MonkeyPatch()
    config.add_cleanup(patches.undo)
    if config.option.default_limits:
        assert not adapters.are_listed()
        patches.setattr(adapters, "_describe", held_to_defaults(adapters._describe))
    if folder := config.option.dump_shaders:
        dump_shaders(patches, folder.resolve())


def held_to_defaults(describe):
    def held(native):
        adapter = describe(native)
        return replace(adapter, limits=adapter.limits | DEFAULT_LIMITS, features=frozenset())

    return held


def dump_shaders(patches, folder):
    """Write each variant, and under rendered/ an empty file for each template that was used."""
    parse, loader = shaders._parse, shaders._templates().loader
    load = loader.get_source

    def parse_and_dump(name, source):
        digest = hashlib.sha256(source.encode()).hexdigest()[:12]
        (folder / f"{name}.{digest}.wgsl").write_text(source, encoding="utf-8")
        return parse(name, source)

    def load_and_mark(environment, name):
        found = load(environment, name)
        mark = folder / "rendered" / Path(found[1]).relative_to(shaders.SHADER_FOLDER)
        mark.parent.mkdir(parents=True, exist_ok=True)
        mark.touch()
        return found

    patches.setattr(shaders, "_parse", parse_and_dump)
    patches.setattr(loader, "get_source", load_and_mark)


def pytest_collection_modifyitems(config, items):
    def is_wanted(item):
        if not config.option.default_limits:
            return not item.get_closest_marker("default_limits")
        params = item.callspec.params if hasattr(item, "callspec") else {}
        return params.get("backend", "native") == "native" and params.get("device") != "cpu"

    config.hook.pytest_deselected(items=[item for item in items if not is_wanted(item)])
    items[:] = filter(is_wanted, items)
