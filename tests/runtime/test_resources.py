"""The host's threads and memory, each adapter's budget, and which entries are one card."""

import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import ThreadpoolController

import scrygpu
from scrygpu import ops
from scrygpu.__main__ import main
from scrygpu._runtime import adapters, memory
from scrygpu._runtime import host as _host
from scrygpu._runtime.gpu import GpuDevice

GIB = 2**30


@pytest.fixture
def host(monkeypatch):
    """A Windows machine of 12 GiB."""
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=12 * GIB))
    monkeypatch.setattr(memory, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(memory, "_CGROUP_LIMITS", ())
    monkeypatch.setitem(sys.modules, "resource", None)


def test_the_hosts_memory_is_finite_on_windows_and_a_container_lowers_it(
    host, monkeypatch, tmp_path
):
    assert memory.memory_bytes() == 12 * GIB
    monkeypatch.setattr(memory, "_CGROUP_LIMITS", [tmp_path / "limit"])
    for text, expected in [("max", 12 * GIB), (str(GIB), GIB)]:
        (tmp_path / "limit").write_text(text)
        assert memory.memory_bytes() == expected


@pytest.mark.parametrize(
    ("kind", "gib"), [("discrete", 4), ("integrated", 2.5), ("software", 2.5), ("unknown", 2)]
)
def test_each_kind_of_adapter_has_a_budget(gpu, monkeypatch, kind, gib):
    monkeypatch.setattr(memory, "memory_bytes", lambda: 15 * GIB // 2)
    monkeypatch.setattr("scrygpu._runtime.gpu.Driver", lambda _: None)
    assert GpuDevice(replace(gpu.adapter, kind=kind)).budget == gib * GIB


def test_the_budget_cuts_work_and_a_limit_overrides_it_both_ways(gpu, monkeypatch):
    x = np.arange(2**18, dtype=np.float32)
    scrygpu.to_device(x[:1], "gpu").numpy()
    held = gpu.held_bytes
    monkeypatch.setattr(gpu, "budget", held + x.nbytes // 2)
    with scrygpu.profile() as p, scrygpu.config_context(strict=True):
        assert_array_equal(ops.negative(x, device="gpu"), -x)
    assert 0 < p.peak_device_bytes <= gpu.budget
    with pytest.raises(
        scrygpu.DeviceError, match=r"default budget of .* set a larger memory_limit"
    ):
        scrygpu.to_device(x, "gpu")
    with scrygpu.config_context(memory_limit=held + 2 * x.nbytes):
        assert_array_equal(scrygpu.to_device(x, "gpu").numpy(), x)
    with scrygpu.config_context(memory_limit=100), pytest.raises(MemoryError, match="limit=100 l"):
        scrygpu.to_device(x[:1000], "gpu")


@pytest.mark.parametrize(
    ("value", "threads"),
    [("3", 3), (" 2,1", 2), ("64", 8), ("", 8), ("0", 8), ("-1", 8), ("many", 8)],
)
def test_omp_num_threads_serves_where_no_blas_is_known(monkeypatch, value, threads):
    monkeypatch.setattr(_host, "_blas", lambda: ThreadpoolController().select(user_api="none"))
    monkeypatch.setattr(_host, "core_count", lambda: 8)
    monkeypatch.setenv("OMP_NUM_THREADS", value)
    assert _host.thread_count() == threads
    assert _host.parallel_map(abs, [-1, -2]) == [1, 2]


def entry(name, backend, ids=(0, 0), kind="DiscreteGPU", driver="1"):
    info = {"device": name, "backend_type": backend, "adapter_type": kind, "description": driver}
    info |= {"vendor": "", "vendor_id": ids[0], "device_id": ids[1]}
    return SimpleNamespace(info=info, limits={"max-storage-buffer-binding-size": GIB}, features=())


RTX, TI = ("NVIDIA GeForce RTX 3060", (0x10DE, 1)), ("NVIDIA GeForce RTX 3060 Ti", (0x10DE, 2))
RADEON, INTEL = (0x1002, 3), (0x8086, 4)


def on_windows(*cards):
    return [entry(name, api, ids) for api in ("Vulkan", "D3D12") for name, ids in cards]


MACHINES = {
    "one card": (
        [*on_windows(RTX), entry(f"{RTX[0]}/PCIe/SSE2", "OpenGL", kind="Unknown")],
        [None, 0, 0],
    ),
    "two identical cards": (on_windows(RTX, RTX), [None, None, 0, 1]),
    "two cards of nearly one name": (
        [*on_windows(RTX, TI), entry(f"{TI[0]}/PCIe/SSE2", "OpenGL", kind="Unknown")],
        [None, None, 0, 1, 1],
    ),
    "a laptop": (
        [
            *on_windows(RTX),
            entry("Intel(R) UHD Graphics 620 (KBL GT2)", "Vulkan", INTEL, "IntegratedGPU"),
            entry("Mesa Intel(R) UHD Graphics 620 (KBL GT2)", "OpenGL", kind="IntegratedGPU"),
            entry("Microsoft Basic Render Driver", "D3D12", (0x1414, 5), "CPU"),
        ],
        [None, 0, None, 2, None],
    ),
    "two Vulkan drivers": (
        [
            entry("AMD Radeon RX 6800 (RADV NAVI21)", "Vulkan", RADEON, driver="Mesa 25"),
            entry("AMD Radeon RX 6800", "Vulkan", RADEON, driver="2024.Q4"),
            entry("AMD Radeon RX 6800 (radeonsi, navi21, LLVM 19)", "OpenGL", kind="Unknown"),
        ],
        [None, 0, 0],
    ),
    "a card that only OpenGL reaches": (
        [*on_windows(RTX), entry("NVIDIA GeForce GT 430/PCIe/SSE2", "OpenGL", kind="Unknown")],
        [None, 0, None],
    ),
    "a Mac with two cards": ([entry("AMD FirePro D500", "Metal")] * 2, [None, None]),
}


@pytest.mark.parametrize("name", MACHINES)
def test_entries_say_which_are_one_card(records_folder, monkeypatch, capsys, name):
    natives, expected = MACHINES[name]
    monkeypatch.setattr(adapters, "_found", None)
    monkeypatch.setattr(adapters, "_enumerate", lambda: natives)
    assert [adapter.name for adapter in scrygpu.devices()] == [n.info["device"] for n in natives]
    assert [adapter.same_card_as for adapter in scrygpu.devices()] == expected
    assert main(["info"]) == 0
    printed = capsys.readouterr().out
    for adapter in scrygpu.devices():
        said = f"gpu:{adapter.index}  {adapter}\n       the same card as gpu:{adapter.same_card_as}"
        assert (said in printed) == (adapter.same_card_as is not None)


def test_limits_on_blas_may_end_in_any_order():
    import scipy.linalg  # noqa: F401 (it loads SciPy's BLAS)

    blas = ThreadpoolController().select(user_api="blas")

    def threads():
        return sorted(library.num_threads for library in blas.lib_controllers)

    with blas.limit(limits=2):
        before, first, second = threads(), _host.one_blas_pool(), _host.single_threaded_blas()
        first.__enter__()
        assert threads() == [1] * (len(before) - 1) + before[-1:]
        second.__enter__()
        first.__exit__(None, None, None)
        assert set(threads()) <= {1}
        second.__exit__(None, None, None)
        assert threads() == before
