"""Fixtures for the devices, and the rule that CI may not skip a test."""

import functools
import os
import tempfile
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import scrygpu
from scrygpu._dispatch import measuring as _measuring
from scrygpu._dispatch import placement as _placement
from scrygpu._dispatch import vetting as _vetting
from scrygpu._runtime import adapters, records, tuning
from scrygpu._runtime.adapters import install_hint
from scrygpu._runtime.cost import GPU_RATES, Rates
from scrygpu._runtime.cpu import CPU
from scrygpu._runtime.gpu import open_device
from scrygpu._runtime.shaders import kernel_files

pytest_plugins = ["portability_plugin", "sampling_plugin"]

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

os.environ.pop("SCRYGPU_DEVICE", None)
# The tests neither read nor change what the user has tuned. Their workers share one folder.
if "PYTEST_XDIST_WORKER" not in os.environ:
    _CACHE = tempfile.TemporaryDirectory(prefix="scrygpu-tests-")
    os.environ["SCRYGPU_CACHE_DIR"] = _CACHE.name
pytest.register_assert_rewrite("support")

# These folders' tests with the `gpu` fixture compile most of the shader variants.
MANY_VARIANTS = {"glm", "kmeans", "least_squares", "neighbors", "ops", "search", "trees"}


def adapter_for(backend):
    """The best adapter of the platform's own API ("native"), or the OpenGL one."""
    for adapter in scrygpu.devices():
        if adapter.backend.startswith("OpenGL") == (backend == "opengl"):
            return adapter
    return pytest.skip(f"There is no {backend} adapter. {install_hint()}")


@pytest.fixture(autouse=True)
def _no_global_seed():
    """One test's np.random.seed must not keep a later test's unseeded fits out of a batch."""
    if np.random.get_bit_generator().seed_seq is None:
        np.random.set_bit_generator(np.random.MT19937())


@pytest.fixture(scope="session")
def gpu():
    """The open device that device="gpu" uses."""
    return open_device(adapter_for("native"))


@pytest.fixture(
    scope="session", params=["cpu", "native", pytest.param("opengl", marks=pytest.mark.slow)]
)
def backend(request):
    """Each device that kernels run on."""
    return CPU if request.param == "cpu" else open_device(adapter_for(request.param))


@pytest.fixture(params=["cpu", "gpu"])
def device(request):
    """Each ``device`` argument. The test fails unless shaders ran on "gpu", and none on "cpu"."""
    if request.param == "gpu":
        request.getfixturevalue("gpu")
    with scrygpu.profile() as p:
        yield request.param
    assert (p.dispatches > 0) == (request.param == "gpu"), p


@pytest.fixture
def records_folder(tmp_path, monkeypatch):
    """An empty cache folder, as on a machine where scrygpu has never run."""
    monkeypatch.setenv("SCRYGPU_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(_vetting, "_verdicts", {})
    monkeypatch.setattr(_measuring, "_tried", set())
    monkeypatch.setattr(records, "_unsaved", {})
    tuning.forget()
    yield tmp_path / "cache"
    tuning.forget()


@pytest.fixture
def machine(monkeypatch, records_folder):
    """Installs a made-up adapter that has passed its check, beside a CPU of stated rates.

    An open one has compiled every kernel. A measurement finds ``speed``, or else its kind's rates.
    """
    from support import made_up_adapter

    def install(kind, backend="Vulkan", *, is_open=False, speed=None, cpu=None):
        card, cpu = made_up_adapter(kind, backend), cpu or Rates(150e9, 20e9, 5e-6)
        compiled = [path.stem for path in kernel_files()] * 9 * is_open
        monkeypatch.setattr(adapters, "_found", [(card, None)])
        monkeypatch.setitem(_vetting._verdicts, card, _vetting.PASSED)
        monkeypatch.setattr(_placement, "is_open", lambda _: is_open)
        monkeypatch.setattr(_placement, "compiled_kernels", lambda _: compiled)
        monkeypatch.setattr(
            _vetting, "open_device", lambda a: SimpleNamespace(is_gpu=True, kind="gpu", adapter=a)
        )
        monkeypatch.setattr(_measuring, "_brief_gpu_rates", lambda _: speed or GPU_RATES[kind])
        monkeypatch.setattr(tuning, "cpu_rates", functools.cache(lambda: cpu))
        monkeypatch.setattr("scrygpu._compat.gram_routes.CPU_RATES", cpu)
        return card

    return install


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Keep few estimators' GPU cases among the quick tests, and only a sample of each grid."""
    from sampling_plugin import beyond_sample

    for item in items:
        on_gpu = hasattr(item, "callspec") and item.callspec.params.get("device") == "gpu"
        if item.path.parent.name in MANY_VARIANTS and not config.option.default_limits:
            on_gpu = on_gpu or "gpu" in item.fixturenames
        if on_gpu and not item.get_closest_marker("quick_gpu"):
            item.add_marker(pytest.mark.slow)
    quick = [item for item in items if not item.get_closest_marker("slow")]
    for item in () if config.option.default_limits else beyond_sample(quick):
        item.add_marker(pytest.mark.slow)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if os.environ.get("CI") and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"A skipped test fails CI: {report.longrepr}"
    return report
